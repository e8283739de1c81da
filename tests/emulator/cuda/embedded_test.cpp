// The driver API in this process, as assay's own host code uses it.
#include "emulator/cuda/embedded.h"

#include <dlfcn.h>

#include <numeric>

#include "emulator/cuda/exec.h"
#include "tests/emulator/cuda/calls.h"

namespace assay::emulator::cuda {
namespace {

using testing::ElementsAre;
using testing::Field;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr const char* increment_ptx = R"(
.version 7.0
.target sm_80
.address_size 64
.visible .entry increment(.param .u64 values) {
  .reg .u32 %r<2>;
  .reg .u64 %a<2>;
  ld.param.u64 %a0, [values];
  mov.u32 %r0, %tid.x;
  mad.wide.u32 %a1, %r0, 4, %a0;
  ld.global.u32 %r1, [%a1];
  add.u32 %r1, %r1, 1;
  st.global.u32 [%a1], %r1;
  ret;
})";

/// A context with the kernel loaded, and room for four values.
class Session {
 public:
  Session() {
    LoadedModule* module = nullptr;
    EXPECT_EQ(call("cuInit", 0U), ApiStatus::success);
    EXPECT_EQ(call("cuCtxCreate_v2", &context, 0U, 0), ApiStatus::success);
    EXPECT_EQ(call("cuModuleLoadData", &module, increment_ptx), ApiStatus::success);
    EXPECT_EQ(call("cuModuleGetFunction", &function, module, "increment"), ApiStatus::success);
    EXPECT_EQ(call("cuMemAlloc_v2", &values, bytes), ApiStatus::success);
  }
  ~Session() { EXPECT_EQ(call("cuCtxDestroy_v2", context), ApiStatus::success); }
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;

  void clear() const {
    EXPECT_EQ(call("cuMemsetD32_v2", values, 0U, size_t{4}), ApiStatus::success);
  }

  ApiStatus launch(unsigned threads, unsigned shared_bytes = 0) {
    void* argument = &values;
    return call("cuLaunchKernel", function, 1U, 1U, 1U, threads, 1U, 1U, shared_bytes, nullptr,
                &argument, nullptr);
  }

  [[nodiscard]] std::array<int, 4> read() const {
    std::array<int, 4> result{};
    EXPECT_EQ(call("cuMemcpyDtoH_v2", result.data(), values, bytes), ApiStatus::success);
    return result;
  }

  [[nodiscard]] std::vector<Fault> findings() const { return take_activity(context).findings; }

  static constexpr size_t bytes = 16;
  void* context = nullptr;
  void* function = nullptr;
  Address values = 0;
};

auto is_one(FaultKind kind) { return ElementsAre(Field(&Fault::kind, kind)); }

TEST(Embedded, RunsAKernelAndKeepsItsCounters) {
  Session session;
  session.clear();
  ASSERT_EQ(session.launch(3), ApiStatus::success);
  EXPECT_THAT(session.read(), ElementsAre(1, 1, 1, 0));
  const Activity activity = take_activity(session.context);
  EXPECT_THAT(activity.findings, IsEmpty());
  ASSERT_THAT(activity.kernels, ElementsAre(Field(&KernelRun::name, "increment")));
  EXPECT_EQ(activity.kernels[0].counters.memory.global_requests, 2);
  EXPECT_THAT(take_activity(session.context).kernels, IsEmpty());
}

TEST(Embedded, AFaultSticksToItsOwnContext) {
  Session sound;
  {
    Session faulty;
    faulty.clear();
    EXPECT_EQ(faulty.launch(5), ApiStatus::success);
    EXPECT_EQ(call("cuCtxSynchronize"), ApiStatus::illegal_address);
    EXPECT_EQ(faulty.launch(1), ApiStatus::illegal_address);
    EXPECT_THAT(faulty.findings(), is_one(FaultKind::out_of_bounds));
    EXPECT_NE(&device_of(faulty.context), &device_of(sound.context));
  }
  sound.clear();
  EXPECT_EQ(sound.launch(4), ApiStatus::success);
  EXPECT_THAT(sound.findings(), IsEmpty());
}

TEST(Embedded, AnyUndefinedByteThatTheHostReadsIsAFinding) {
  Session session;
  std::ignore = session.read();
  EXPECT_THAT(session.findings(), is_one(FaultKind::uninitialized_read));
}

TEST(Embedded, SharedMemoryPastTheUsualLimitMustBeAskedFor) {
  Session session;
  session.clear();
  const auto allow = [&](int bytes) {
    return call("cuFuncSetAttribute", session.function, FunctionAttribute::dynamic_shared_limit,
                bytes);
  };
  EXPECT_EQ(session.launch(1, 60000), ApiStatus::invalid_value);
  EXPECT_THAT(session.findings(), is_one(FaultKind::invalid_launch));
  EXPECT_EQ(allow(1 << 20), ApiStatus::invalid_value);
  EXPECT_EQ(allow(60000), ApiStatus::success);
  EXPECT_EQ(session.launch(1, 60000), ApiStatus::success);
}

TEST(Embedded, AttributesAndModulesFollowTheContextsSettings) {
  const Session session;
  int minor = 0;
  void* module = nullptr;
  device_of(session.context).settings().compute_capability = 75;
  EXPECT_EQ(call("cuDeviceGetAttribute", &minor, DeviceAttribute::minor, 0), ApiStatus::success);
  EXPECT_EQ(minor, 5);
  EXPECT_EQ(call("cuModuleLoadData", &module, increment_ptx), ApiStatus::no_binary);
  EXPECT_THAT(take_activity(session.context).unsupported,
              ElementsAre(Field(&UnsupportedFeature::message, HasSubstr("sm_75"))));
}

TEST(Embedded, StaleHandlesAreErrors) {
  void* context = nullptr;
  void* function = nullptr;
  {
    const Session session;
    context = session.context;
    function = session.function;
  }
  EXPECT_EQ(call("cuCtxSetCurrent", context), ApiStatus::invalid_context);
  EXPECT_EQ(call("cuFuncLoad", function), ApiStatus::invalid_handle);
  EXPECT_EQ(call("cuEventDestroy_v2", function), ApiStatus::invalid_handle);
}

TEST(Embedded, ABoxOfRowsStaysInItsAllocation) {
  const Session session;
  std::array<char, 16> host{};
  std::iota(host.begin(), host.end(), 0);
  DriverCopy2d copy{
      .from = {.x = 1,
               .type = DriverMemory::host,
               .host = reinterpret_cast<Address>(&host),
               .pitch = 4},
      .to = {.x = 4, .type = DriverMemory::device, .device = session.values, .pitch = 8},
      .width = 1,
      .height = 2};
  session.clear();
  EXPECT_EQ(call("cuMemcpy2D_v2", &copy), ApiStatus::success);
  EXPECT_THAT(session.read(), ElementsAre(0, 1, 0, 5));
  for (const size_t height : {size_t{3}, (size_t{1} << 61) + 1}) {
    copy.height = height;
    EXPECT_EQ(call("cuMemcpy2D_v2", &copy), ApiStatus::invalid_value);
    EXPECT_THAT(session.findings(), is_one(FaultKind::out_of_bounds));
  }
}

TEST(Embedded, TheVersionPicksAFunctionsForm) {
  for (const auto& [version, symbol] : std::map<int, std::string>{
           {11000, "cuCtxCreate_v2"}, {12000, "cuCtxCreate_v3"}, {13000, "cuCtxCreate_v4"}}) {
    void* function = nullptr;
    EXPECT_EQ(call("cuGetProcAddress", "cuCtxCreate", &function, version, uint64_t{0}),
              ApiStatus::success);
    EXPECT_EQ(function, driver_entry(symbol));
  }
}

TEST(Embedded, LeavesTheRealNamesToTheRealDriver) {
  EXPECT_EQ(::dlsym(RTLD_DEFAULT, "cuInit"), nullptr);
  EXPECT_EQ(driver_entry("cudaMalloc"), nullptr);
}

TEST(StandIns, ExportAllThatIsImplemented) {
  const auto open = [](const char* name) {
    return ::dlopen((shim_directory() + name).c_str(), RTLD_NOW | RTLD_LOCAL);
  };
  void* driver_library = open("/libcuda.so.1");
  void* runtime_library = open("/libcudart.so.13");
  void* hip_library = open("/libassay_hip.so.1");
  void* blas_library = open("/libassay_blas.so.1");
  ASSERT_TRUE(driver_library != nullptr && blas_library != nullptr && runtime_library != nullptr &&
              hip_library != nullptr);
  for (const std::string_view symbol : implemented_symbols()) {
    void* library = driver_entry(symbol) != nullptr ? driver_library : runtime_library;
    if (symbol.starts_with("hip") || symbol.starts_with("__hip")) library = hip_library;
    if (symbol.starts_with("cublas")) library = blas_library;
    if (symbol.starts_with("assay")) library = driver_library;
    EXPECT_NE(::dlsym(library, std::string(symbol).c_str()), nullptr) << symbol;
  }
}

}  // namespace
}  // namespace assay::emulator::cuda
