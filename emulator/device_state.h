// What a Device holds, for the files that implement it.
#pragma once

#include "emulator/decode/program.h"
#include "emulator/machine/memory.h"
#include "emulator/shadow/cells.h"
#include "emulator/shadow/shadows.h"
#include "emulator/symbolic/symbols.h"
#include "support/error.h"

namespace assay::emulator {

struct Device::State {
  DeviceSettings settings;
  Memory memory;
  std::map<const Program*, std::unique_ptr<Program>> programs;
  std::optional<ShadowValues> shadows;
  std::optional<Symbols> symbols;

  /// The host's code may do anything with what it sees, and no term follows that.
  void show_to_host(const MemoryRegion& region) {
    if (!symbols || !region.has_terms || !symbols->leak.empty()) return;
    symbols->leak = fmt::format("the host, PyTorch or a library reads {}", describe(region));
  }
  void show_host_memory() {
    for (const auto& [address, region] : memory.host_regions()) show_to_host(region);
  }

  [[nodiscard]] Program& loaded(const Program* program) const {
    const auto found = programs.find(program);
    if (found == programs.end()) fail("this module is not loaded");
    return *found->second;
  }

  void free_variables(const Program& program) {
    for (const auto& [place, address] : program.addresses) memory.free(*memory.near(address));
  }

  uint64_t transfers_left_undone = 0;

  bool leaves_undone(Address address, size_t bytes) {
    if (bytes <= settings.largest_transfer) return false;
    memory.holding(address, bytes, false);
    ++transfers_left_undone;
    return true;
  }

  /// Makes bytes defined, and returns them for the host to write.
  std::byte* overwrite(Address to, size_t bytes) {
    MemoryRegion& region = memory.holding(to, bytes);
    region.fingerprint.reset();
    forget_cells(region, static_cast<int64_t>(to - region.address), bytes);
    if (bytes == region.size) region.define_all();
    region.set_states(to - region.address, bytes, defined);
    return region.data + (to - region.address);
  }
};

}  // namespace assay::emulator
