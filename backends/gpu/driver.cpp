#include "backends/gpu/driver.h"

#include "support/log.h"

namespace assay::gpu {
namespace {

using Cause = DriverError::Cause;

constexpr int64_t most_blocks = INT32_MAX;

}  // namespace

Cause cause_of(bool launching, int status) {
  switch (status) {
    case 1:  // INVALID_VALUE
    case 9:  // INVALID_CONFIGURATION
      return launching ? Cause::invalid_launch : Cause::environment;
    case 701: return Cause::invalid_launch;   // LAUNCH_OUT_OF_RESOURCES
    case 700:                                 // ILLEGAL_ADDRESS
    case 717: return Cause::illegal_address;  // INVALID_ADDRESS_SPACE
    case 716: return Cause::misaligned_address;
    case 702: return Cause::timeout;
    case 710:                       // ASSERT
    case 714:                       // HARDWARE_STACK_ERROR
    case 715:                       // ILLEGAL_INSTRUCTION
    case 718:                       // INVALID_PC
    case 719: return Cause::crash;  // LAUNCH_FAILED
    default: return Cause::environment;
  }
}

void* Api::find(const std::string& name) const {
  void* function = entry_points(name);
  if (function == nullptr)
    throw DriverError(Cause::environment,
                      fmt::format("the {} driver has no {}", names.vendor, name));
  return function;
}

void Api::check(const std::string& name, int status) const {
  if (status != 0)
    throw DriverError(cause_of(name == names.launch, status),
                      fmt::format("{} failed with {}", name, names.describe(*this, status)));
}

void Driver::release(const char* name, void* handle) const noexcept {
  try {
    call(name, handle);
  } catch (const std::exception& error) {
    log_debug(error.what());
  }
}

std::shared_ptr<const Address> Driver::allocate(int64_t bytes) {
  Address address = 0;
  // CUDA refuses an empty allocation, and HIP gives null.
  call(api_.names.allocate, &address, static_cast<size_t>(std::max<int64_t>(bytes, 1)));
  return {new Address(address), [this](const Address* held) {
            release(api_.names.free, reinterpret_cast<void*>(*held));
            delete held;
          }};
}

void Driver::upload(Address to, const void* from, int64_t bytes) {
  if (bytes > 0) call(api_.names.upload, to, from, static_cast<size_t>(bytes));
}

void Driver::download(void* to, Address from, int64_t bytes) {
  if (bytes > 0) call(api_.names.download, to, from, static_cast<size_t>(bytes));
}

Function Driver::load(const CompiledKernel& kernel, int64_t /*shared_bytes*/) {
  void* module = nullptr;
  call(api_.names.load, &module,
       (machine_code_ ? kernel.machine_code : kernel.portable_code).c_str());
  std::shared_ptr<void> owner(module, [this](void* loaded) { release(api_.names.unload, loaded); });
  void* function = nullptr;
  call(api_.names.find_kernel, &function, module, kernel.symbol.c_str());
  return {owner, function};
}

void Driver::launch(const Function& function, Launch launch) {
  start(function, std::move(launch), {});
}

void Driver::start(const Function& function, Launch launch, const std::vector<void*>& more) {
  if (launch.blocks > most_blocks) {
    throw DriverError(Cause::environment,
                      fmt::format("a kernel needs {} blocks, but a launch has at most {}",
                                  launch.blocks, most_blocks));
  }
  std::vector<void*> pointers;
  pointers.reserve(launch.arguments.size());
  for (uint64_t& argument : launch.arguments) pointers.push_back(&argument);
  pointers.insert(pointers.end(), more.begin(), more.end());
  if (launch.persistent) launch.blocks = std::min(launch.blocks, resident_blocks_);
  call(api_.names.launch, function.get(), static_cast<unsigned>(launch.blocks), 1U, 1U,
       static_cast<unsigned>(launch.threads), 1U, 1U, static_cast<unsigned>(launch.shared_bytes),
       stream_, pointers.data(), nullptr);
}

void Driver::synchronise() { call(api_.names.synchronise, stream_); }

double Driver::seconds(const std::function<void()>& work) {
  const Vocabulary& names = api_.names;
  const auto event = [&] {
    void* made = nullptr;
    call(names.new_event, &made, 0U);
    return std::shared_ptr<void>(made, [&](void* held) { release(names.free_event, held); });
  };
  const std::shared_ptr<void> start = event();
  const std::shared_ptr<void> end = event();
  call(names.record_event, start.get(), stream_);
  work();
  call(names.record_event, end.get(), stream_);
  call(names.await_event, end.get());
  float milliseconds = 0;
  call(names.time_between, &milliseconds, start.get(), end.get());
  return milliseconds / 1e3;
}

}  // namespace assay::gpu
