// The structured report of a step that a backend cannot take.
// Every such step gets one, whether or not a fallback ran it.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

namespace assay {

enum class Reason : uint8_t {
  no_kernel,
  contract,
  no_toolchain,
  no_device,
  instruction,
  nonstandard_domain,
  padic_precision,
  sheaf_locality
};

inline constexpr std::array reason_names = {
    "no_kernel",   "contract",           "no_toolchain",    "no_device",
    "instruction", "nonstandard_domain", "padic_precision", "sheaf_locality"};

constexpr std::string_view name_of(Reason reason) {
  return reason_names[static_cast<size_t>(reason)];
}

struct Unsupported {
  std::string op;
  std::string backend;
  Reason reason = Reason::no_kernel;
  std::string message;
  std::string fallback;  ///< The backend that took the step; empty if none did.
  int line = 0;
};

}  // namespace assay
