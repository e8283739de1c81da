// CUDA: nvcc builds one library, whose PTX runs on the emulator.
#include "backends/cuda/target.h"
#include "validation/toolchains/source_builder.h"
#include "validation/toolchains/toolchain.h"

namespace assay::harness {
namespace {

class CudaBuilder final : public SourceBuilder {
 public:
  using SourceBuilder::SourceBuilder;

 private:
  void build_variants() override {
    read_sources();
    // The launcher tells of its comparisons. Its kernels' are the emulator's to see.
    add(Variant::plain, {"-Xcompiler=-fsanitize-coverage=trace-cmp"});
  }

  /// nvcc hands it to a shell.
  [[nodiscard]] std::string for_linker(const std::string& flag) const override {
    return '"' + flag + '"';
  }
};

}  // namespace

void aim_at_cuda(UserKernel& built, const Graph& graph) {
  built.signature = signature_text(graph, built.source.entry, Language::cuda);
  built.on_emulator = true;
  built.backend = "cuda";
  built.target =
      cuda::target_named(built.source.target.empty() ? "sm_80" : built.source.target).name();
}

void build_cuda_source(UserKernel& built, const Graph& graph, std::string_view /*bytes*/,
                       const Cache& cache) {
  aim_at_cuda(built, graph);
  build_with<CudaBuilder>(
      built, graph, cache,
      "nvcc was not found; `assay backends` says how to get it, or set ASSAY_NVCC");
}

}  // namespace assay::harness
