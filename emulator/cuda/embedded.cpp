#include "emulator/cuda/embedded.h"

#include <utility>

#include "emulator/cuda/entries.h"
#include "support/error.h"

namespace assay::emulator {
namespace {

constexpr std::string_view wave_text =
#include "assay_wave_text.inc"
    ;
constexpr std::string_view mfma_text =
#include "assay_mfma_text.inc"
    ;

cuda::Context& context_of(void* handle) {
  const std::lock_guard lock(cuda::driver().mutex);
  cuda::Context* context = cuda::driver().contexts.find(handle);
  ensure(context != nullptr, "the context is a live one of the emulator's");
  return *context;
}

template <class... Arguments>
void call(std::string_view symbol, Arguments... arguments) {
  reinterpret_cast<cuda::ApiStatus (*)(Arguments...)>(cuda::find_entry(symbol))(arguments...);
}

}  // namespace

void* driver_entry(std::string_view symbol) {
  const bool of_driver = symbol.starts_with("cu") && !symbol.starts_with("cuda");
  return of_driver ? cuda::find_entry(symbol) : nullptr;
}

Device& device_of(void* context) { return *context_of(context).device; }

Activity take_activity(void* context) {
  const std::lock_guard lock(cuda::driver().mutex);
  return std::exchange(context_of(context).activity, {});
}

void clear_errors(void* context) {
  const std::lock_guard lock(cuda::driver().mutex);
  cuda::driver().is_spoiled = false;
  context_of(context).sticky = context_of(context).deferred = cuda::ApiStatus::success;
}

HipDevice::HipDevice(const AmdTarget& target) {
  call("cuInit", 0U);
  call("cuCtxCreate_v2", &context_, 0U, 0);
  call("cuCtxPopCurrent_v2", nullptr);
  device_of(context_).settings() = settings_for(target);
}

// NOLINTNEXTLINE(bugprone-exception-escape): the constructor has built the table of entries.
HipDevice::~HipDevice() { call("cuCtxDestroy_v2", context_); }

void* HipDevice::entry(std::string_view symbol) const {
  call("cuCtxSetCurrent", context_);
  return symbol.starts_with("hip") ? cuda::find_entry(symbol) : nullptr;
}

std::string hip_prelude(const AmdTarget& target) {
  std::string text;
  for (const auto& [name, value] : macros_of(target))
    text += fmt::format("#define {} {}\n", name, value);
  return text.append(wave_text).append(mfma_text);
}

}  // namespace assay::emulator
