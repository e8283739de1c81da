// The HIP backend: real code objects that do not spill, both sizes of wave, and its runtime's
// errors. The gate checks each of its rules. On an AMD GPU these run there.
#include "backends/hip/driver.h"
#include "emulator/cuda/embedded.h"
#include "tests/common/cuda.h"
#include "tests/common/tools.h"

namespace assay::test {
namespace {

class Hip : public testing::Test {
 protected:
  void SetUp() override {
    const auto lack =
        hip_accelerator("", "", find_real_gpu("hip"))->backend().capabilities.unavailable;
    ASSAY_NEEDS(!lack, "a toolchain: " + lack->message);
  }
};

void expect_no_spills(const std::string& text, const std::string& target, const std::string& rule) {
  Executable executable = planned("allow ftz\n" + text, {.backend = "hip", .target = target});
  EXPECT_THAT(executable.plan.steps.at(0).rule.id, testing::StartsWith(rule)) << text;
  ASSERT_TRUE(executable.plan.is_proved());
  load_kernels(executable, Cache());
  const gpu::CompiledKernel& kernel = executable.binaries.at(0).at(0).compiled.value();
  EXPECT_THAT(kernel.machine_code, HasSubstr("amdgcn-amd-amdhsa--" + target));
  EXPECT_GT(kernel.registers, 16);
  EXPECT_EQ(kernel.shared_bytes,
            executable.plan.steps[0].kernels()[0]->kernel.shared_offsets().back());
  EXPECT_EQ(kernel.spill_bytes + kernel.stack_bytes, 0) << target << '\n' << text;
}

TEST_F(Hip, ProductsDoNotSpill) {
  for (const std::string target : {"gfx90a", "gfx1030"}) {
    const std::string unit = target == "gfx90a" ? "mfma" : "tiled";
    for (const std::string type : {"f16", "f32", "bf16", "i8", "f64"}) {
      if (!is_full_run() && type != (target == "gfx90a" ? "f16" : "f32")) continue;
      for (const std::string layout : {"NN", "NT", "TN", "TT"}) {
        if (is_full_run() || layout == "NN")
          expect_no_spills(
              product_graph(type, layout, "dim M = 1..4096\ndim N = 1..4096\ndim K = 1..4096"),
              target, "hip.matmul." + unit);
      }
      for (const int depth : {64, 128}) {
        if (type != "i8" && (is_full_run() || depth == 64))
          expect_no_spills(
              attention_graph(type,
                              fmt::format("dim H = 1..64\ndim T = 1..4096\ndim D = {}", depth)),
              target, "hip.attention." + unit);
      }
    }
  }
}

TEST_F(Hip, MultipliesFp8AsItIsOnlyWhereTheEncodingsAgree) {
  const std::string product =
      product_graph("f8e4m3", "NT", "dim M = 1..4096\ndim N = 1..4096\ndim K = 1..4096");
  expect_no_spills(product, "gfx950", "hip.matmul.mfma_fp8");
  expect_no_spills(product, "gfx942", "hip.matmul.mfma_narrow");
}

TEST_F(Hip, KeepsSubnormalHalvesOffTheMatrixCoresThatFlushThem) {
  const std::string product = product_graph("f16", "NN", "dim M = 2048\ndim N = 2048\ndim K = 512");
  const auto rule = [](const std::string& text) {
    return planned(text, {.backend = "hip", .target = "gfx90a"}).plan.steps.at(0).rule.id;
  };
  EXPECT_EQ(rule(product), "hip.matmul.mfma");
  EXPECT_EQ(rule("allow ftz\n" + product), "hip.matmul.mfma_narrow");
}

TEST_F(Hip, MatchesTheOracleOnRandomGraphsAtBothSizesOfWave) {
  expect_random_graphs_to_pass(2000, 1, is_full_run() ? 100 : 4, "hip", {"gfx90a", "gfx1030"});
}

TEST_F(Hip, SaysWhatWasCompiledAndWhatRan) {
  const Record record = check_text("input x: f32[3, 70]\ny = softmax(x)\noutput y",
                                   {.backend = "hip", .on = "emulator"});
  EXPECT_TRUE(passes(record));
  EXPECT_EQ(record.target, "gfx90a");
  EXPECT_EQ(record.executed_on, ExecutionTarget::emulator);
  EXPECT_THAT(record.non_claims, testing::Contains(HasSubstr("compiled for gfx90a and not run")));
}

int failure = 0;

TEST_F(Hip, NamesEachCallOfTheRuntimeThatFails) {
  const emulator::HipDevice device(emulator::amd_target("gfx90a"));
  const auto message_when = [&](const std::string& failing, int status) {
    failure = status;
    return error_of([&] {
      hip::Driver driver(
          [&](const std::string& name) {
            return name == failing ? reinterpret_cast<void*>(+[] { return failure; })
                                   : device.entry(name);
          },
          false);
      const auto memory = driver.allocate(4);
      driver.upload(*memory, &status, 4);
      EXPECT_GE(driver.seconds([] {}), 0);
      driver.download(&failure, *memory, 4);
      driver.synchronise();
    });
  };
  EXPECT_EQ(message_when("", 7), "");
  for (const std::string call : {"hipInit", "hipStreamCreate", "hipMalloc", "hipMemcpyHtoD",
                                 "hipEventRecord", "hipMemcpyDtoH", "hipStreamSynchronize"})
    EXPECT_THAT(message_when(call, 2), HasSubstr(call + " failed with hipErrorOutOfMemory"));
}

}  // namespace
}  // namespace assay::test
