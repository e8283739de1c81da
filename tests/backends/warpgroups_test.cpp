// Hopper's rules: what ptxas makes of them, and when they pack an operand or keep it in 8 bits.
// The gate checks each one's values. On an H100 these run there.
#include "tests/common/cuda.h"

namespace assay::test {
namespace {

class CudaWarpgroups : public Cuda {};

const std::string large =
    "dim M = 16..4096 step 16\ndim N = 16..4096 step 16\ndim K = 16..4096 step 16";
const std::string long_heads = "dim H = 1..64\ndim T = 1..4096\ndim D = 128";
const std::string narrow_sums = "allow narrow_accumulate\n";

Executable on_hopper(const std::string& text, const std::string& rule = "") {
  return planned(text, {.backend = "cuda",
                        .target = "sm_90",
                        .may_fall_back = false,
                        .on = "emulator",
                        .only_rule = rule});
}

TEST_F(CudaWarpgroups, NeitherSpillNorAreSerialised) {
  const std::string long_depth =
      "dim M = 1..4096\ndim N = 8..4096 step 8\ndim K = 16..99999 step 16";
  const std::vector<std::pair<std::string, std::vector<std::string>>> cases = {
      {product_graph("bf16", "NN", large),
       {"matmul.wgmma.128x256", "matmul.wgmma.128x128", "matmul.wgmma.64x128"}},
      {product_graph("f16", "TT", long_depth), {"matmul.wgmma.128x256"}},
      {narrow_sums + product_graph("f8e4m3", "NT", large), {"matmul.wgmma.128x256"}},
      {narrow_sums + product_graph("f8e5m2", "NT", long_depth), {"matmul.wgmma.128x256"}},
      {attention_graph("bf16", long_heads),
       {"attention.wgmma.128x128", "attention.wgmma.128x64", "attention.wgmma.64x128"}},
      {attention_graph("f16", "dim H = 2\ndim T = 1..99999\ndim D = 128"),
       {"attention.wgmma.128x128"}},
      {narrow_sums + attention_graph("f8e4m3", long_heads), {"attention.wgmma.128x128"}}};
  for (const auto& [text, rules] : cases) {
    for (const std::string& rule : rules) {
      SCOPED_TRACE(rule);
      SCOPED_TRACE(text);
      Executable executable = on_hopper(text, "cuda." + rule);
      ASSERT_TRUE(executable.plan.is_proved());
      load_kernels(executable, Cache());
      const gpu::CompiledKernel& kernel = executable.binaries.at(0).back().compiled.value();
      EXPECT_EQ(kernel.spill_bytes + kernel.stack_bytes, 0);
      EXPECT_FALSE(kernel.serialises_products);
      // With fewer, the consumers would wait for ever for registers that the block never had.
      if (rule.find(".128x") != std::string::npos) {
        EXPECT_EQ(kernel.registers, (40 + 2 * 232) / 3);
      }
    }
  }
}

TEST_F(CudaWarpgroups, AProductThatIsReadTooSoonIsSerialised) {
  const Executable executable = on_hopper(product_graph("bf16", "NN", large));
  const GeneratedKernel& built = executable.plan.steps.at(0).generated.back();
  std::string source = built.source;
  const std::string wait = "await_products<0>();";
  source.erase(source.find(wait), wait.size());
  EXPECT_TRUE(cuda::Toolchain::find(cuda::target_named("sm_90"))
                  ->compile(built.symbol, source, Cache())
                  .serialises_products);
}

TEST_F(CudaWarpgroups, PackOnlyWhatNoTensorMapCanRead) {
  const auto packings = [](const std::string& text) {
    const Executable executable = on_hopper(text, "cuda.matmul.wgmma.128x128");
    EXPECT_TRUE(executable.plan.is_proved());
    return executable.plan.steps.at(0).kernels().size() - 1;
  };
  for (const std::string layout : {"NN", "NT", "TN", "TT"})
    EXPECT_EQ(packings(product_graph("f16", layout, large)), 0);
  EXPECT_EQ(packings(product_graph("f16", "NN", "dim M = 1..99\ndim N = 64\ndim K = 1..99")), 1);
  EXPECT_EQ(packings("input a: f16[64, 64] align 2\ny = matmul(a, a)\noutput y"), 2);
  EXPECT_EQ(packings(product_graph("f8e4m3", "NT", large)), 2);
  EXPECT_EQ(packings(narrow_sums + product_graph("f8e4m3", "NT", large)), 0);
  EXPECT_EQ(packings(narrow_sums + product_graph("f8e4m3", "NN", large)), 1);
}

TEST_F(CudaWarpgroups, LeaveWideHeadsAndManyAxesToTheOthers) {
  const auto rule = [](const std::string& text) {
    return on_hopper(text).plan.steps.at(0).rule.id;
  };
  EXPECT_EQ(rule(attention_graph("f16", long_heads)), "cuda.attention.wgmma.128x128");
  EXPECT_EQ(rule(attention_graph("f16", "dim H = 64\ndim T = 4096\ndim D = 1..129")),
            "cuda.attention.mma");
  EXPECT_EQ(rule("input a: f16[2, 1, 2, 1, 999, 2048]\ninput b: f16[2, 1, 2, 2048, 1024]\ny = "
                 "matmul(a, b)\noutput y"),
            "cuda.matmul.mma");
}

TEST_F(CudaWarpgroups, MatchTheOracleWithoutPacking) {
  const std::string sizes = "dim M = 8..264 step 8\ndim N = 8..264 step 8\ndim K = 8..520 step 8";
  const auto expect_to_pass = [](const std::string& text, const std::string& rule) {
    Executable executable = planned(
        text, {.backend = "cuda", .target = "sm_90", .may_fall_back = false, .only_rule = rule});
    EXPECT_TRUE(passes(checked(executable, 8))) << text;
  };
  for (const std::string layout : {"NN", "NT", "TN", "TT"})
    expect_to_pass(product_graph("f16", layout, sizes), "cuda.matmul.wgmma.128x256");
  expect_to_pass(product_graph("f8e4m3", "NT", sizes) + ": f32", "cuda.matmul.wgmma.64x128");
  expect_to_pass(product_graph("bf16", "NT", "dim M = 3\ndim N = 8\ndim K = 40000"),
                 "cuda.matmul.wgmma.64x128");
  expect_to_pass(attention_graph("bf16", "dim H = 2\ndim T = 1..520\ndim D = 128"),
                 "cuda.attention.wgmma.128x128");
  expect_to_pass(
      "dim S = 1..33000\ninput q: f16[3, 64]\ninput k: f16[S, 64]\ninput v: f16[S, 8]\ny = "
      "attention(q, k, "
      "v)\noutput y",
      "cuda.attention.wgmma.64x128");
}

}  // namespace
}  // namespace assay::test
