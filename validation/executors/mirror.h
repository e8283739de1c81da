// An emulated GPU whose memory mirrors the host's tensors, so that a Python function can launch
// PTX on them. Each buffer is an allocation of its own, and keeps what is known of its bytes.
#pragma once

#include <map>

#include "emulator/device.h"
#include "validation/executors/protocol.h"

namespace assay::harness {

class Mirror {
 public:
  /// Triton ends a reduction with every lane storing its own rounding of the total at one address.
  explicit Mirror(int capability)
      : device_({.compute_capability = capability, .lanes_may_compete = true}) {}

  /// Forgets every buffer.
  void start_call(uint64_t schedule, uint64_t loop_budget);
  /// Memory that must live until the next call. What may only be written starts uninitialised.
  void declare(std::span<char> host, const std::string& name, Direction access);
  /// Where a kernel finds it. If the host has changed it, all of it now counts as initialised.
  uint64_t address_of(std::span<char> host, const std::string& name);

  /// Brings back what the kernel wrote, and tells of its first fault.
  Reply launch(const std::string& ptx, const std::string& name, emulator::Dim3 grid,
               uint32_t threads, size_t shared_bytes, const std::vector<std::string>& parameters);

  /// Without pieces. It is empty unless a kernel was the last to change the buffer.
  Contents contents_of(std::span<char> host);
  [[nodiscard]] size_t most_shared_bytes() const { return device_.limits().shared_bytes_opt_in; }

 private:
  struct Held {
    std::span<char> host;
    std::string name;
    Direction access = Direction::update;
    std::string seen;  ///< The host's bytes, when the two were last the same.
    emulator::Address address = 0;
    bool is_in_use = false;  ///< By the next launch.

    [[nodiscard]] bool has_changed() const {
      return std::string_view(host.data(), host.size()) != seen;
    }
  };

  emulator::Device device_;
  std::map<const char*, Held> held_;
  std::map<std::string, emulator::Module> modules_;  ///< By their PTX.
};

}  // namespace assay::harness
