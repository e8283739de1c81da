// The CUDA backend on random graphs, and on every target with kernels that waste nothing.
#include "tests/common/cuda.h"

#include "backends/cuda/backend.h"
#include "backends/gpu/rules/rules.h"
#include "tests/common/tools.h"
#include "validation/cases/case.h"
#include "validation/recording/execution.h"
#include "validation/recording/recording.h"

namespace assay::test {
namespace {

TEST_F(Cuda, MatchesTheOracleOnRandomGraphs) {
  expect_random_graphs_to_pass(1000, 1, is_full_run() ? 300 : 10, "cuda", {"sm_80", "sm_75"});
}

/// The kernels that the rules choose for large sizes, run at sizes that the emulator can afford.
std::vector<KernelRecord> counted(const std::string& text, const std::string& target,
                                  const DimValues& dims, const std::string& rule) {
  Executable executable = planned(text, {.backend = "cuda", .target = target, .on = "emulator"});
  EXPECT_EQ(executable.plan.steps.at(0).rule.id, rule);
  Record record = record_plan(executable, Cache());
  EXPECT_EQ(record.verdict, Verdict::pass) << to_text(record);
  load_kernels(executable, Cache());
  Session session(executable, dims, 1);
  const Graph& graph = executable.graph();
  session.run(session.bind(laid_inputs(graph, {dims}), allocate_outputs(graph, dims)));
  record_execution(record, executable, dims);
  record_traffic(record, *session.device());
  return record.steps.at(0).kernels;
}

void expect_no_waste(const std::vector<KernelRecord>& kernels) {
  for (const KernelRecord& kernel : kernels) {
    EXPECT_EQ(kernel.stack_bytes, 0);
    EXPECT_GT(kernel.traffic->shared_requests, 0);
    EXPECT_EQ(kernel.traffic->bank_conflicts, 0);
    EXPECT_EQ(kernel.traffic->sectors, kernel.traffic->least_sectors);
  }
}

void expect_lean_products(const std::string& target, const std::string& type) {
  SCOPED_TRACE(type);
  const std::string unit = type == "f32" || type == "f64" ? "tiled" : "mma";
  const bool has_warpgroups = target == "sm_90" && type.ends_with("16");
  for (const std::string layout : {"NN", "NT", "TN", "TT"}) {
    if (layout != "NN" && !is_full_run()) break;
    SCOPED_TRACE(layout);
    const std::string dims =
        "dim M = 16..4096 step 16\ndim N = 16..4096 step 16\ndim K = 16..4096 step 16";
    expect_no_waste(counted(product_graph(type, layout, dims), target, {128, 128, 512},
                            "cuda.matmul." + (has_warpgroups ? "wgmma.128x256" : unit)));
  }
  for (const int depth : {64, 128}) {
    if (type == "i8" || (depth == 128 && !is_full_run())) break;
    SCOPED_TRACE(depth);
    const std::string dims = fmt::format("dim H = 1..64\ndim T = 1..4096\ndim D = {}", depth);
    expect_no_waste(counted(attention_graph(type, dims), target, {1, 256, depth},
                            "cuda.attention." + (has_warpgroups ? "wgmma.128x128" : unit)));
  }
}

using CudaProducts = CudaWith<cuda::Target>;

TEST_P(CudaProducts, NeitherSpillNorConflictNorWasteASector) {
  const cuda::Target& target = GetParam();
  ASSAY_NEEDS(cuda::Toolchain::find(target)->has_target(), "a newer NVRTC");
  for (const std::string type : {"f16", "f32", "bf16", "tf32", "i8", "f64"}) {
    const bool offered = target.capability >= 80 || (type != "bf16" && type != "tf32");
    if (offered && (is_full_run() || target.capability == 80 || type == "f16"))
      expect_lean_products(target.name(), type);
  }
}

INSTANTIATE_TEST_SUITE_P(On, CudaProducts, testing::ValuesIn(cuda::all_targets()),
                         [](const auto& each) { return each.param.name(); });

TEST_F(Cuda, CountsTheSectorsThatAStrideWastes) {
  const std::vector<KernelRecord> kernels = counted(
      "input x: f32[4096] strides [8]\ny = x + 1\noutput y", "sm_80", {}, "cuda.elementwise");
  EXPECT_EQ(kernels.at(0).traffic->sectors, 4096 + 512);
  EXPECT_EQ(kernels.at(0).traffic->least_sectors, 512 + 512);
}

}  // namespace
}  // namespace assay::test
