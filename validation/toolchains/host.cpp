// C and C++: a library as it would ship, and one under each sanitizer that can tell something.
#include <filesystem>

#include "graph/dims.h"
#include "support/parallel.h"
#include "support/text.h"
#include "validation/executors/protocol.h"
#include "validation/toolchains/source_builder.h"
#include "validation/toolchains/symbols.h"
#include "validation/toolchains/toolchain.h"

namespace assay::harness {
namespace {

namespace fs = std::filesystem;

bool may_pass_32_bits(const Graph& graph) {
  const size_t count = graph.dims.size();
  const DimValues tops = nearest_dims(graph, FixedDims(count), DimValues(count, int64_t{1} << 40));
  const auto is_huge = [&](const auto& end) {
    return elements(graph[end.node].shape, tops) * sizeof(double) > INT32_MAX;
  };
  return std::ranges::any_of(graph.inputs, is_huge) || std::ranges::any_of(graph.outputs, is_huge);
}

/// From GCC's RTL, in which SI is 32 bits and DI is 64. A vector's lanes may be indices too.
NarrowIndices narrow_indices_in(const std::string& rtl) {
  const auto widens = [&](const std::string& how) {
    for (size_t at = rtl.find(how); at != std::string::npos; at = rtl.find(how, at + 1)) {
      const size_t operand = at + how.size();
      const size_t mode = rtl.find(':', rtl.find('(', operand));
      if (rtl.compare(operand, 2, "DI") != 0 && rtl[operand] != 'V') continue;
      if (std::string_view(rtl).substr(mode, rtl.find(' ', mode) - mode).ends_with("SI"))
        return true;
    }
    return false;
  };
  const auto has = [&](const char* text) { return rtl.find(text) != std::string::npos; };
  // A mask widens too, and a gather takes its indices as they are.
  if (!has("(insn") || widens("(zero_extend:") || has("[0xffffffff]")) return NarrowIndices::any;
  return widens("(sign_extend:") || has("UNSPEC_VSIB") || has("GATHER") ? NarrowIndices::only_signed
                                                                        : NarrowIndices::none;
}

class HostBuilder final : public SourceBuilder {
 public:
  using SourceBuilder::SourceBuilder;

 private:
  void build_variants() override {
    read_sources();
    add(Variant::plain, {});
    if (may_pass_32_bits(graph_)) add_wrapping();
    const Abilities can = abilities_of(built_.binaries[Variant::plain].path);
    std::vector<Variant> checked = {Variant::addresses};
    if (is_gcc()) {
      checked.push_back(Variant::traced);
    } else {
      built_.non_claims.emplace_back("a search by coverage: that needs GCC");
    }
    if (can.llvm_openmp) {
      built_.non_claims.emplace_back("races: the detector knows GCC's OpenMP only");
    } else if (can.gnu_threads) {
      checked.push_back(Variant::threads);
    }
    if (can.openmp_tasks)
      built_.non_claims.emplace_back("races between OpenMP tasks, which the detector ran at once");
    for (const Variant variant : checked) built_.binaries[variant];
    parallel_for(std::ssize(checked), 1, default_threads(), [&](int64_t first, int64_t last, int) {
      for (int64_t i = first; i < last; ++i)
        checked[i] == Variant::traced ? add_traced() : add_sanitized(checked[i]);
    });
    for (const Variant variant : checked) {
      if (!built_.binaries[variant].path.empty()) continue;
      built_.binaries.erase(variant);
      built_.non_claims.emplace_back(
          variant == Variant::threads
              ? "races: the compiler has no ThreadSanitizer"
              : "out-of-bounds reads near a buffer: the compiler has no AddressSanitizer");
    }
    built_.gcov = find_program(environment("ASSAY_GCOV", "gcov")).value_or("");
  }

  [[nodiscard]] bool is_gcc() const { return built_.toolchain.find("clang") == std::string::npos; }

  /// The kernel's AddressSanitizer has no runtime, and calls ours for each load.
  void add_traced() {
    add(Variant::traced,
        {"-O1", "-fsanitize-coverage=trace-cmp", "-fsanitize=kernel-address",
         "--param=asan-instrumentation-with-call-threshold=0", "--param=asan-instrument-writes=0",
         "--param=asan-stack=0", "--param=asan-globals=0"});
  }

  /// Only a kernel that widens a 32-bit integer is worth the time of 2^31 elements.
  void add_wrapping() {
    built_.narrow_indices = narrow_indices_in(add(
        Variant::wrapping, is_gcc() ? Words{"-fwrapv", "-fdump-rtl-expand"} : Words{"-fwrapv"}));
  }

  void add_sanitized(Variant variant) {
    const bool threads = variant == Variant::threads;
    const std::string answer =
        compiler_.run({threads ? "-print-file-name=libtsan.so" : "-print-file-name=libasan.so"})
            .output;
    const std::string runtime = answer.substr(0, answer.find('\n'));
    if (!runtime.starts_with('/') || !fs::exists(runtime)) return;
    built_.binaries[variant].sanitizer = runtime;
    if (threads) {
      add(variant, {"-g", "-fsanitize=thread", "-Wno-tsan",
                    "-Wl,--wrap=" + join(split_words(std::string(wrapped_openmp)), ",--wrap=")});
      return;
    }
    // With less optimisation, an out-of-bounds read whose value is dropped is still made. Variables
    // start as a pattern, so that one which was never set spoils the result.
    built_.coverage_notes =
        add(variant, {"-g", "-O1", "-fsanitize=address,alignment", "-fno-omit-frame-pointer",
                      "-ftrivial-auto-var-init=pattern", "--coverage", "-fprofile-update=single"});
  }
};

}  // namespace

void aim_at_host(UserKernel& built, const Graph& graph, Language language) {
  built.signature = signature_text(graph, built.source.entry, language);
  if (!built.source.target.empty())
    fail("a host kernel takes no --target; --cflags can give another -march");
}

void build_host_source(UserKernel& built, const Graph& graph, std::string_view /*bytes*/,
                       const Cache& cache) {
  aim_at_host(built, graph, built.language);
  build_with<HostBuilder>(built, graph, cache,
                          "no C++ compiler was found; install g++ or set ASSAY_CXX");
}

}  // namespace assay::harness
