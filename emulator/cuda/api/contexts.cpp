// Contexts: each thread's stack of them, the primary one that the runtime uses, and their limits.
// Also the recording of faults, which go to the current context.
#include <algorithm>
#include <utility>

#include "emulator/cuda/api/captures.h"
#include "emulator/cuda/api/streams.h"
#include "emulator/cuda/entries.h"
#include "support/text.h"

namespace assay::emulator::cuda {
namespace {

/// Has no destructor, so that it still works in the program's own static destructors.
struct ContextStack {
  std::array<Context*, 256> contexts;
  size_t depth;
};
thread_local ContextStack stack;

Context& live(Context* handle) { return driver().contexts.get(handle, ApiStatus::invalid_context); }

Context* make_context(unsigned flags) {
  return driver().contexts.make(std::make_unique<Device>(driver().settings), flags);
}

void forget_objects_of(const Context* context) {
  DriverState& state = driver();
  finish(*context);
  const auto belongs = [&](const auto& object) { return object.context == context; };
  state.kernels.erase_if([&](const ModuleKernel& kernel) { return belongs(*kernel.module); });
  state.modules.erase_if(belongs);
  state.libraries.for_each([&](CodeLibrary& library) { library.modules.erase(context); });
  state.streams.for_each([&](const Stream& stream) {
    if (belongs(stream)) abandon_capture(stream);
  });
  state.streams.erase_if(belongs);
  state.events.erase_if(belongs);
  state.waited = true;
}

void push(Context* context) {
  require(stack.depth < stack.contexts.size(), ApiStatus::out_of_memory);
  stack.contexts[stack.depth] = &live(context);
  ++stack.depth;
}

void pop(Context** popped) {
  require(stack.depth > 0, ApiStatus::invalid_context);
  offer(popped, stack.contexts[--stack.depth]);
}

void set_current(Context* context) {
  if (context != nullptr) live(context);
  if (stack.depth > 0) --stack.depth;
  if (context != nullptr) push(context);
}

void get_current(Context** context) { at(context) = current_or_null(); }

void create_context(Context** context, unsigned flags, int device) {
  check_ordinal(device);
  require(context != nullptr);
  push(*context = make_context(flags));
}

void create_v3(Context** context, void* /*affinity*/, int count, unsigned flags, int device) {
  if (count != 0) lack("contexts with a share of the device are not emulated");
  create_context(context, flags, device);
}

void create_v4(Context** context, const ContextParameters* parameters, unsigned flags, int device) {
  const ContextParameters given = parameters != nullptr ? *parameters : ContextParameters{};
  if (given.graphics != nullptr) lack("contexts that are shared with graphics are not emulated");
  create_v3(context, nullptr, given.affinity_count, flags, device);
}

void destroy_context(Context* context) {
  require(&live(context) != driver().primary, ApiStatus::invalid_context);
  if (current_or_null() == context) --stack.depth;
  forget_objects_of(context);
  driver().contexts.erase(context);
}

/// The handle stays valid, since other threads may have it current.
void reset_primary(int device) {
  check_ordinal(device);
  Context* primary = driver().primary;
  if (primary == nullptr) return;
  forget_objects_of(primary);
  *primary = {.device = std::make_unique<Device>(driver().settings),
              .flags = primary->flags,
              .activity = std::move(primary->activity)};
}

void retain_primary(Context** context, int device) {
  check_ordinal(device);
  at(context) = &primary_context();
  ++driver().primary_uses;
}

void release_primary(int device) {
  check_ordinal(device);
  require(driver().primary_uses > 0, ApiStatus::invalid_context);
  if (--driver().primary_uses == 0 && !driver().runtime_uses_primary) reset_primary(device);
}

void set_primary_flags(int device, unsigned flags) {
  check_ordinal(device);
  primary_context().flags = flags;
}

void get_primary_state(int device, unsigned* flags, int* active) {
  check_ordinal(device);
  const DriverState& state = driver();
  at(flags) = state.primary != nullptr ? state.primary->flags : 0;
  at(active) = state.primary_uses > 0 || state.runtime_uses_primary ? 1 : 0;
}

Context& current_even_if_faulted() { return live(current_or_null()); }

void get_context_device(int* device) {
  current_even_if_faulted();
  at(device) = 0;
}

void get_flags(unsigned* flags) { at(flags) = current_even_if_faulted().flags; }

void set_flags(unsigned flags) { current_even_if_faulted().flags = flags; }

void get_api_version(Context* /*context*/, unsigned* version) { at(version) = 3020; }

void get_no_preference(int* preference) { at(preference) = 0; }

/// The device's own settings hold the two that a kernel can run into.
size_t& value_of(DeviceLimit limit) {
  Context& context = current();
  const auto kept = [&](size_t usual) -> size_t& {
    return context.limits.try_emplace(limit, usual).first->second;
  };
  switch (limit) {
    case DeviceLimit::stack: return context.device->settings().stack_bytes;
    case DeviceLimit::heap: return context.device->settings().heap_bytes;
    case DeviceLimit::printf_buffer: return kept(1 << 20);
    case DeviceLimit::nested_wait_depth:
      require(current_settings().compute_capability < 90, ApiStatus::unsupported_limit);
      return kept(2);
    case DeviceLimit::pending_nested_launches: return kept(2048);
    case DeviceLimit::l2_fetch: return kept(64);
    case DeviceLimit::persisting_l2: return kept(0);
  }
  throw ApiFailure{ApiStatus::unsupported_limit};
}

void get_limit(size_t* value, DeviceLimit limit) { at(value) = value_of(limit); }

void set_limit(DeviceLimit limit, size_t value) {
  constexpr size_t most_local_bytes = 512 << 10;
  const Context& context = current();
  size_t& kept = value_of(limit);
  if (limit == DeviceLimit::stack) require(value <= most_local_bytes);
  if (limit == DeviceLimit::heap)
    require(value <= context.device->limits().memory_bytes, ApiStatus::out_of_memory);
  // Each has its size from its first use. A launcher that is called again may repeat itself.
  const bool is_fixed = (limit == DeviceLimit::heap && context.has_used_heap) ||
                        (limit == DeviceLimit::printf_buffer && context.has_printed);
  require(!is_fixed || value == kept);
  kept = value;
}

void initialize(unsigned flags) {
  require(flags == 0);
  driver().initialized = true;
}

void use_primary() {
  driver().runtime_uses_primary = true;
  set_current(&primary_context());
}

void set_device(int device) {
  check_ordinal(device);
  use_primary();
}

/// The driver keeps no log, so there is never anything to call it with.
void register_logger(void* /*callback*/, void* /*data*/, void** handle) {
  offer(handle, &driver());
}

void unregister_logger() {}

void reset_device() { reset_primary(0); }

}  // namespace

DriverState& driver() {
  static auto* const state = new DriverState;
  return *state;
}

Context* current_or_null() {
  return stack.depth == 0 ? nullptr : driver().contexts.find(stack.contexts[stack.depth - 1]);
}

Context& current() {
  Context& context = current_even_if_faulted();
  require(context.sticky == ApiStatus::success, context.sticky);
  return context;
}

Context& primary_context() {
  if (driver().primary == nullptr) driver().primary = make_context(0);
  return *driver().primary;
}

TemporaryContext::TemporaryContext() : pushed_(current_or_null() == nullptr) {
  if (pushed_) push(&primary_context());
}

TemporaryContext::~TemporaryContext() {
  if (pushed_) --stack.depth;
}

void enter_runtime() {
  driver().initialized = true;
  if (current_or_null() == nullptr) use_primary();
}

DeviceSettings& current_settings() {
  Context* context = current_or_null();
  return context != nullptr ? context->device->settings() : driver().settings;
}

Activity& current_activity() {
  Context* context = current_or_null();
  return context != nullptr ? context->activity : driver().activity;
}

void reject(FaultKind kind, std::string message, ApiStatus status) {
  current_activity().findings.push_back({.kind = kind, .message = std::move(message)});
  throw ApiFailure{status};
}

void lack(std::string message, ApiStatus status) {
  current_activity().unsupported.push_back({.message = std::move(message)});
  throw ApiFailure{status};
}

void note(std::string text) {
  std::vector<std::string>& notes = current_activity().notes;
  if (!contains(notes, text)) notes.push_back(std::move(text));
}

bool record(Fault finding) {
  if (const Waiver* waiver = waiver_for(current_settings().waivers, finding)) {
    note(waiver_note(*waiver));
    return false;
  }
  current_activity().findings.push_back(std::move(finding));
  return true;
}

LaunchReport unless_repeated(const std::string& key, const std::function<LaunchReport()>& work) {
  Context& context = current();
  const bool skips = driver().hosting.has_value() && driver().hosting->skips_repeats;
  return skips ? context.repeats.run(*context.device, key, work) : work();
}

void without_the_lock(const std::function<void()>& function) {
  driver().mutex.unlock();
  function();
  driver().mutex.lock();
}

std::vector<EntryPoint> context_entries() {
  return {
      driver_call<initialize, Precondition::any_time>("cuInit"),
      driver_call<register_logger, Precondition::any_time>(
          "cuLogsRegisterCallback cudaLogsRegisterCallback"),
      driver_call<unregister_logger, Precondition::any_time>(
          "cuLogsUnregisterCallback cudaLogsUnregisterCallback"),
      driver_call<create_context>("cuCtxCreate_v2"),
      driver_call<create_v3>("cuCtxCreate_v3"),
      driver_call<create_v4>("cuCtxCreate_v4"),
      driver_call<destroy_context>("cuCtxDestroy cuCtxDestroy_v2 cuCtxDetach"),
      driver_call<push>("cuCtxPushCurrent cuCtxPushCurrent_v2"),
      driver_call<pop>("cuCtxPopCurrent cuCtxPopCurrent_v2"),
      driver_call<set_current>("cuCtxSetCurrent"),
      driver_call<get_current>("cuCtxGetCurrent"),
      driver_call<get_context_device>("cuCtxGetDevice cuCtxGetDevice_v2"),
      driver_call<get_flags>("cuCtxGetFlags"),
      driver_call<set_flags>("cuCtxSetFlags"),
      driver_call<get_api_version>("cuCtxGetApiVersion"),
      driver_call<get_limit>("cuCtxGetLimit"),
      driver_call<set_limit>("cuCtxSetLimit"),
      driver_call<get_no_preference>("cuCtxGetCacheConfig cuCtxGetSharedMemConfig"),
      driver_call<take_hint>("cuCtxSetCacheConfig cuCtxSetSharedMemConfig "
                             "cuCtxResetPersistingL2Cache cuProfilerStart cuProfilerStop"),
      driver_call<retain_primary>("cuDevicePrimaryCtxRetain"),
      driver_call<release_primary>("cuDevicePrimaryCtxRelease cuDevicePrimaryCtxRelease_v2"),
      driver_call<reset_primary>("cuDevicePrimaryCtxReset cuDevicePrimaryCtxReset_v2"),
      driver_call<set_primary_flags>("cuDevicePrimaryCtxSetFlags cuDevicePrimaryCtxSetFlags_v2"),
      driver_call<get_primary_state>("cuDevicePrimaryCtxGetState"),

      runtime_call<set_device>("cudaSetDevice cudaInitDevice"),
      runtime_call<get_context_device>("cudaGetDevice"),
      runtime_call<reset_device>("cudaDeviceReset"),
      runtime_call<get_flags>("cudaGetDeviceFlags"),
      runtime_call<set_flags>("cudaSetDeviceFlags"),
      runtime_call<get_limit>("cudaDeviceGetLimit"),
      runtime_call<set_limit>("cudaDeviceSetLimit"),
      runtime_call<get_no_preference>("cudaDeviceGetCacheConfig cudaDeviceGetSharedMemConfig"),
      runtime_call<take_hint>("cudaDeviceSetCacheConfig cudaDeviceSetSharedMemConfig "
                              "cudaCtxResetPersistingL2Cache cudaProfilerStart cudaProfilerStop"),
  };
}

}  // namespace assay::emulator::cuda
