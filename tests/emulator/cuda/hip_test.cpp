// HIP's entry points in this process, as assay's own host code uses them.
#include <gmock/gmock.h>

#include <numeric>

#include "emulator/cuda/embedded.h"
#include "support/library.h"

#if __has_include(<hip/hip_runtime_api.h>)
#define __HIP_PLATFORM_AMD__  // NOLINT(bugprone-reserved-identifier): AMD's header asks for it.
#include <hip/hip_runtime_api.h>

#define ASSAY_HIP_ERROR(name, code) static_assert((name) == (code));
#include "emulator/hip/assay_errors.inc"
#define ASSAY_HIP_ATTRIBUTE(name, number, meaning) \
  static_assert(hipDeviceAttribute##name == (number));
#include "emulator/hip/assay_attributes.inc"
#endif
#include "tests/common/tools.h"

namespace assay::emulator {
namespace {

using testing::ElementsAre;
using testing::Field;
using testing::IsEmpty;

constexpr int warp_size_attribute = 87;

template <class Result = int, class... Arguments>
Result call(const HipDevice& device, std::string_view symbol, Arguments... arguments) {
  return reinterpret_cast<Result (*)(Arguments...)>(device.entry(symbol))(arguments...);
}

/// Empty if there is no NVRTC.
std::string ptx_of(const std::string& source) {
  std::optional<Library> nvrtc = Library::open("libnvrtc.so.13");
  if (!nvrtc) nvrtc = Library::open("/usr/local/cuda/lib64/libnvrtc.so.13");
  if (!nvrtc) return "";
  void* program = nullptr;
  const std::array options = {"--gpu-architecture=compute_80", "--std=c++17"};
  nvrtc->call<int>("nvrtcCreateProgram", &program, source.c_str(), "k.hip", 0, nullptr, nullptr);
  const int status = nvrtc->call<int>("nvrtcCompileProgram", program, 2, options.data());
  const std::string product = status == 0 ? "nvrtcGetPTX" : "nvrtcGetProgramLog";
  size_t size = 0;
  nvrtc->call<int>(product + "Size", program, &size);
  std::string text(size, '\0');
  nvrtc->call<int>(product, program, text.data());
  nvrtc->call<int>("nvrtcDestroyProgram", &program);
  EXPECT_EQ(status, 0) << text;
  return text;
}

TEST(Hip, EachDeviceHasItsOwnTargetAndMemory) {
  const HipDevice wide(amd_target("gfx90a"));
  const HipDevice narrow(amd_target("gfx1030"));
  int lanes = 0;
  void* memory = nullptr;
  std::array<char, 64> name{};
  EXPECT_EQ(call(wide, "hipInit", 0U), 0);
  EXPECT_EQ(call(wide, "hipDeviceGetAttribute", &lanes, warp_size_attribute, 0), 0);
  EXPECT_EQ(lanes, 64);
  EXPECT_EQ(call(narrow, "hipDeviceGetAttribute", &lanes, warp_size_attribute, 0), 0);
  EXPECT_EQ(lanes, 32);
  EXPECT_EQ(call(narrow, "hipDeviceGetName", name.data(), 64, 0), 0);
  EXPECT_STREQ(name.data(), "assay emulator (gfx1030)");
  EXPECT_EQ(call(wide, "hipMalloc", &memory, size_t{4}), 0);
  EXPECT_EQ(call(narrow, "hipMemsetD8", memory, uint8_t{0}, size_t{4}), 1);
  EXPECT_EQ(call(narrow, "hipGetLastError"), 1);
  EXPECT_EQ(call(wide, "hipMemsetD8", memory, uint8_t{0}, size_t{4}), 0);
  EXPECT_STREQ(call<const char*>(wide, "hipGetErrorName", call(wide, "hipSetDevice", 1)),
               "hipErrorInvalidDevice");
  EXPECT_EQ(wide.entry("cuInit"), nullptr);
}

TEST(Hip, RunsWhatNvrtcMakesOfThePrelude) {
  const AmdTarget& target = amd_target("gfx90a");
  const std::string ptx = ptx_of(hip_prelude(target) + R"(
    extern "C" __global__ void __launch_bounds__(64) k(float* values) {
      const float own = values[threadIdx.x];
      assay_hip::Vector<_Float16, 4> a = {own, 0.0f, 0.0f, 0.0f}, b = {1.0f, 1.0f, 1.0f, 1.0f};
      assay_hip::Vector<float, 4> sums = {};
      sums = __builtin_amdgcn_mfma_f32_16x16x16f16(a, b, sums, 0, 0, 0);
      sums = __builtin_amdgcn_mfma_f32_16x16x4f32(1, 0.25f, sums, 0, 0, 0);
      values[threadIdx.x] = sums[1] + __shfl_xor(own, warpSize / 2) + __popcll(__ballot(own > 9));
    })");
  ASSAY_NEEDS(!ptx.empty(), "NVRTC");
  const HipDevice device(target);
  std::array<float, 64> values{};
  std::iota(values.begin(), values.end(), 0.0F);
  void* module = nullptr;
  void* function = nullptr;
  void* memory = nullptr;
  void* stream = nullptr;
  void* argument = static_cast<void*>(&memory);
  const auto launch = [&](unsigned blocks, unsigned shared_bytes) {
    return call(device, "hipModuleLaunchKernel", function, blocks, 1U, 1U, 64U, 1U, 1U,
                shared_bytes, stream, &argument, nullptr);
  };
  ASSERT_EQ(call(device, "hipModuleLoadData", &module, ptx.c_str()), 0);
  EXPECT_EQ(call(device, "hipModuleGetFunction", &function, module, "other"), 500);
  ASSERT_EQ(call(device, "hipModuleGetFunction", &function, module, "k"), 0);
  EXPECT_EQ(call(device, "hipStreamCreate", &stream), 0);
  EXPECT_EQ(call(device, "hipMalloc", &memory, sizeof values), 0);
  EXPECT_EQ(call(device, "hipMemcpyHtoDAsync", memory, values.data(), sizeof values, stream), 0);
  EXPECT_EQ(launch(1, 64 << 10), 0);
  EXPECT_EQ(call(device, "hipStreamSynchronize", stream), 0);
  EXPECT_EQ(call(device, "hipMemcpyDtoH", values.data(), memory, sizeof values), 0);
  for (int lane = 0; lane < 64; ++lane) {
    const int row = lane / 16 * 4 + 1;
    EXPECT_EQ(values[lane], (4 * row + 16 + 32 + 48) + 1 + (lane ^ 32) + 54) << lane;
  }
  EXPECT_THAT(take_activity(device.context()).findings, IsEmpty());
  for (const auto& [blocks, shared_bytes] : {std::pair(1U, (64U << 10) + 1), {1U << 26, 0U}}) {
    EXPECT_EQ(launch(blocks, shared_bytes), 1);
    EXPECT_THAT(take_activity(device.context()).findings,
                ElementsAre(Field(&Fault::kind, FaultKind::invalid_launch)));
  }
  EXPECT_EQ(call(device, "hipStreamDestroy", stream), 0);
  EXPECT_EQ(call(device, "hipFree", memory), 0);
  EXPECT_EQ(call(device, "hipModuleUnload", module), 0);
}

}  // namespace
}  // namespace assay::emulator
