#include "backends/cpu/target.h"

#include <unistd.h>

#include <algorithm>
#include <array>

#include "support/error.h"
#include "support/text.h"

#if defined(__x86_64__)
#include <cpuid.h>
#define ASSAY_CPU_HAS(feature) (__builtin_cpu_supports(feature) != 0)
#else
#define ASSAY_CPU_HAS(feature) false
#endif

namespace assay::cpu {

namespace {

/// The first word of CPUID's leaf 7.1, which not every compiler's __builtin_cpu_supports knows.
enum class Extension : uint8_t { avx_vnni = 4, avx512_bf16 = 5 };

bool has([[maybe_unused]] Extension extension) {
#if defined(__x86_64__)
  std::array<unsigned, 4> words{};
  auto& [a, b, c, d] = words;
  return __get_cpuid_count(7, 1, &a, &b, &c, &d) != 0 &&
         (a >> static_cast<int>(extension) & 1) != 0;
#else
  return false;
#endif
}

Target on_this_machine(Target target) {
  const auto take = [](int name, int64_t least, int64_t most, int64_t& value) {
    if (const int64_t found = ::sysconf(name); found > 0) value = std::clamp(found, least, most);
  };
  take(_SC_NPROCESSORS_ONLN, 1, 64, target.cores);
  target.threads = target.cores;
  take(_SC_LEVEL2_CACHE_SIZE, 256 << 10, 2 << 20, target.second_level_bytes);
  // A large one is shared by many cores, or by other machines.
  take(_SC_LEVEL3_CACHE_SIZE, 4 << 20, 32 << 20, target.last_level_bytes);
  return target;
}

std::vector<Target> find_targets() {
  // Every processor with AVX2 and FMA has F16C too.
  Target avx2{"avx2", 32, 16, true, {"-mavx2", "-mfma", "-mf16c"}};
  avx2.runs_here = ASSAY_CPU_HAS("avx2") && ASSAY_CPU_HAS("fma");
  Target avx512{"avx512",
                64,
                32,
                true,
                {"-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl", "-mfma", "-mf16c"}};
  avx512.runs_here = avx2.runs_here && ASSAY_CPU_HAS("avx512f") && ASSAY_CPU_HAS("avx512bw") &&
                     ASSAY_CPU_HAS("avx512dq") && ASSAY_CPU_HAS("avx512vl");
  const auto extend = [](Target& target, bool Target::*feature, bool present, const char* flag) {
    target.*feature = target.runs_here && present;
    if (target.*feature) target.flags.emplace_back(flag);
  };
  extend(avx2, &Target::adds_pair_products, has(Extension::avx_vnni), "-mavxvnni");
  extend(avx512, &Target::adds_pair_products, ASSAY_CPU_HAS("avx512vnni"), "-mavx512vnni");
  extend(avx512, &Target::adds_half_products, ASSAY_CPU_HAS("avx512ifma"), "-mavx512ifma");
  extend(avx512, &Target::adds_bf16_products, has(Extension::avx512_bf16), "-mavx512bf16");
  return {on_this_machine(avx512), on_this_machine(avx2), on_this_machine({"portable"})};
}

}  // namespace

const std::vector<Target>& all_targets() {
  static const std::vector<Target> targets = find_targets();
  return targets;
}

const Target& target_named(const std::string& name) {
  std::vector<std::string> names;
  for (const Target& target : all_targets()) {
    if (name.empty() ? target.runs_here : target.name == name) return target;
    names.push_back(target.name);
  }
  fail("the cpu backend has no target '{}'; it has {}", printable(name), join(names));
}

}  // namespace assay::cpu
