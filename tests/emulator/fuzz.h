// What the fuzzers do with a text: load it, decode its kernels, and run each for a moment.
// Only an Error may come of that, never a crash, a hang or a Bug.
#pragma once

#include "emulator/device.h"
#include "support/error.h"

namespace assay::emulator {

/// Whether the text was accepted.
inline bool try_module(std::string text) {
  Device device({.compute_capability = 120, .loop_budget = 200});
  try {
    const Module module = device.load(std::move(text));
    for (const std::string& name : device.kernel_names(module)) {
      const PtxKernel& kernel = *device.kernel(module, name);
      std::vector<Address> pointers(kernel.parameter_bytes / sizeof(Address) + 1);
      for (size_t index = 0; index < std::min<size_t>(pointers.size(), 4); ++index) {
        pointers[index] = device.allocate(4096);
        device.fill(pointers[index], std::as_bytes(std::span("\1\0\0")), 2048);
      }
      const auto bytes = std::as_bytes(std::span(pointers));
      device.launch(kernel, {{2}, {64}, 256, {bytes.begin(), bytes.end()}});
    }
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace assay::emulator
