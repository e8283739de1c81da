#include "backends/cpu/target.h"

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

Target with_vnni(Target target, bool present, const char* flag) {
  if (present) target.flags.emplace_back(flag);
  target.adds_pair_products = present;
  return target;
}

Target with_ifma(Target target, bool present) {
  if (present) target.flags.emplace_back("-mavx512ifma");
  target.adds_half_products = present;
  return target;
}

/// Not every compiler's __builtin_cpu_supports knows it.
bool has_avx_vnni() {
#if defined(__x86_64__)
  std::array<unsigned, 4> words{};
  auto& [a, b, c, d] = words;
  return __get_cpuid_count(7, 1, &a, &b, &c, &d) != 0 && (a & bit_AVXVNNI) != 0;
#else
  return false;
#endif
}

}  // namespace

const std::vector<Target>& all_targets() {
  // Every processor with AVX2 and FMA has F16C too.
  static const bool avx2 = ASSAY_CPU_HAS("avx2") && ASSAY_CPU_HAS("fma");
  static const bool avx512 = avx2 && ASSAY_CPU_HAS("avx512f") && ASSAY_CPU_HAS("avx512bw") &&
                             ASSAY_CPU_HAS("avx512dq") && ASSAY_CPU_HAS("avx512vl");
  static const std::vector<Target> targets = {
      with_ifma(
          with_vnni({"avx512",
                     64,
                     32,
                     true,
                     {"-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl", "-mfma", "-mf16c"},
                     avx512},
                    avx512 && ASSAY_CPU_HAS("avx512vnni"), "-mavx512vnni"),
          avx512 && ASSAY_CPU_HAS("avx512ifma")),
      with_vnni({"avx2", 32, 16, true, {"-mavx2", "-mfma", "-mf16c"}, avx2}, avx2 && has_avx_vnni(),
                "-mavxvnni"),
      {"portable", 16, 16, false, {}, true}};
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
