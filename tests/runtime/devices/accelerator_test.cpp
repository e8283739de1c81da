// The host's side of a GPU: planned transfers, every error of the driver, and broken kernels.
#include "emulator/cuda/embedded.h"
#include "tests/common/cuda.h"

namespace assay::test {
namespace {

using Kind = Finding::Kind;
using Wait = kernel::Synchronise::Kind;

const CompileOptions emulated{.backend = "cuda", .target = "sm_80", .on = "emulator"};
constexpr const char* doubling = "input x: f32[40]\ny = x + x\noutput y";

int failure = 0;

/// A GPU of a later generation than the target, which so gets PTX. It is the emulator, but for one
/// entry point, which returns `status`.
CompileOptions on_mock_gpu(const std::string& failing = "", int status = 0) {
  failure = status;
  const cuda::EntryPoints entry_points = [failing](const std::string& name) {
    return name == failing ? reinterpret_cast<void*>(+[] { return failure; })
                           : emulator::driver_entry(name);
  };
  return {.backend = "cuda", .target = "sm_80", .find_gpu = [entry_points](const std::string&) {
            return cuda::FoundDevice{entry_points, {{"Mock", 90, "CUDA 13.0"}}};
          }};
}

Record checked_text(const std::string& text, const CompileOptions& options) {
  Executable executable = planned(text, options);
  return checked(executable);
}

void expect_finding(const Record& record, Kind kind, const std::string& saying) {
  ASSERT_EQ(record.verdict, Verdict::fail) << to_text(record);
  EXPECT_EQ(name_of(record.findings.at(0).kind), name_of(kind)) << to_text(record);
  EXPECT_THAT(record.findings.at(0).message, HasSubstr(saying));
}

TEST_F(Cuda, SaysWhereItRan) {
  const Record on_device = checked_text(doubling, on_mock_gpu());
  EXPECT_TRUE(passes(on_device));
  EXPECT_EQ(on_device.executed_on, ExecutionTarget::device);
  EXPECT_THAT(on_device.non_claims, testing::Not(testing::Contains("not run on a GPU")));

  CompileOptions too_new = on_mock_gpu();
  too_new.target = "sm_100";
  EXPECT_EQ(planned(doubling, too_new).execution_target(), ExecutionTarget::emulator);
  too_new.on = "device";
  const Record refused = checked_text(doubling, too_new);
  EXPECT_EQ(refused.verdict, Verdict::unsupported);
  EXPECT_EQ(refused.unsupported.at(0).reason, Reason::no_device);
}

TEST_F(Cuda, IsWhatAutoPicksOnlyWithAGpu) {
  CompileOptions options = on_mock_gpu();
  options.backend = "auto";
  options.target = "";
  EXPECT_EQ(planned(doubling, options).plan.steps.at(0).backend, "cuda");
  options.find_gpu = [](const std::string&) { return cuda::FoundDevice{}; };
  EXPECT_EQ(planned(doubling, options).plan.steps.at(0).backend, "cpu");
}

TEST_F(Cuda, NamesTheDriversCallThatFailed) {
  constexpr int out_of_memory = 2;
  for (const std::string call :
       {"cuInit", "cuDeviceGet", "cuCtxCreate_v2", "cuCtxPushCurrent_v2", "cuModuleLoadData",
        "cuModuleGetFunction", "cuFuncSetAttribute", "cuMemAlloc_v2", "cuMemcpyHtoD_v2",
        "cuLaunchKernel", "cuMemcpyDtoH_v2"}) {
    EXPECT_THAT(error_of([&] { checked_text(doubling, on_mock_gpu(call, out_of_memory)); }),
                HasSubstr(call + " failed with CUDA_ERROR_OUT_OF_MEMORY"));
  }
}

TEST_F(Cuda, TakesAKernelsFaultOnADeviceForAFinding) {
  for (const auto& [status, kind] : {std::pair{700, Kind::out_of_bounds},
                                     {716, Kind::misaligned},
                                     {702, Kind::timeout},
                                     {719, Kind::crash}})
    expect_finding(checked_text(doubling, on_mock_gpu("cuMemcpyDtoH_v2", status)), kind, "CUDA_");
  expect_finding(checked_text(doubling, on_mock_gpu("cuLaunchKernel", 701)), Kind::invalid_launch,
                 "cuLaunchKernel");
  // A launch that does nothing, and says that all is well.
  expect_finding(checked_text(doubling, on_mock_gpu("cuLaunchKernel", 0)), Kind::unwritten_output,
                 "y[0]");
}

/// A GPU has no rule that solves, so the middle step runs on the host.
constexpr const char* mixed =
    "input x: f32[9, 33]\ninput k: i32[4]\ninput m: f32[4, 4]\na = index_select(x, k)\n"
    "b = solve(m, a)\ny = concat(b, x)\noutput y";

TEST_F(Cuda, PlansTheTransfersAroundAFallback) {
  const Record record = checked_text(mixed, emulated);
  EXPECT_TRUE(passes(record));
  std::vector<std::string> transfers;
  for (const TransferRecord& each : record.execution->transfers)
    transfers.push_back(fmt::format("{} {} {}", each.value, each.to_device, each.bytes));
  EXPECT_THAT(transfers, testing::ElementsAre("x true 1188", "k true 16", "a false 528",
                                              "b true 528", "y false 1716"));
}

TEST_F(Cuda, MissesNoDroppedTransfer) {
  const size_t count = planned(mixed, emulated).plan.transfers.size();
  for (size_t dropped = 0; dropped < count; ++dropped) {
    Executable executable = planned(mixed, emulated);
    std::vector<Transfer>& transfers = executable.plan.transfers;
    transfers.erase(transfers.begin() + static_cast<ptrdiff_t>(dropped));
    EXPECT_EQ(checked(executable).verdict, Verdict::fail) << dropped;
  }
}

TEST_F(Cuda, ExplainsAnIndexThatIsOutOfRange) {
  EXPECT_THAT(error_of([] {
                compute("input x: f32[3]\ninput k: i32[2]\ny = index_select(x, k)\noutput y",
                        {{"x", {1, 2, 3}}, {"k", {0, 3}}}, "cuda");
              }),
              HasSubstr("out of range"));
}

/// The check of a graph, when every wait of one kind in its kernel does nothing.
Record without(Wait dropped, const std::string& text) {
  Executable executable = planned(text, emulated);
  change_each<kernel::Synchronise>(executable.plan.steps.at(0).lowered->kernel.body,
                                   [&](kernel::Synchronise& each) {
                                     if (each.kind == dropped) each = {Wait::await, 8};
                                   });
  rebuild(executable);
  return checked(executable);
}

TEST_F(Cuda, FindsTheRaceInAKernelThatDoesNotWait) {
  const std::string product = product_graph("f16", "NN", "dim M = 64\ndim N = 128\ndim K = 256");
  for (const Wait dropped : {Wait::task, Wait::wave, Wait::await})
    expect_finding(without(dropped, product), Kind::race, "shared memory");
  expect_finding(without(Wait::task, "input x: f32[3, 4000]\ny = softmax(x)\noutput y"), Kind::race,
                 "shared memory");
}

}  // namespace
}  // namespace assay::test
