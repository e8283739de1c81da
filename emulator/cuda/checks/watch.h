// Catches the host at pinned or managed memory that unfinished work uses, by protecting its pages.
// An access to other bytes of such a page is let through, one instruction at a time.
#pragma once

#include <vector>

#include "emulator/device.h"

namespace assay::emulator::cuda {

/// Over the pages of one allocation.
class Watch {
 public:
  /// Unless it `owns_pages`, the first and the last may hold the program's other data.
  Watch(Address start, size_t bytes, bool owns_pages);
  ~Watch() { clear(); }
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;

  /// Returns whether all of its bytes could be watched.
  bool add(const AllocationUse& use);
  void clear();

  /// Whether the page of this address is to be protected.
  [[nodiscard]] bool has(Address address) const;
  /// Gives the pages of these addresses their protection again.
  bool protect(ByteRange addresses) const;  // NOLINT(modernize-use-nodiscard)
  /// Lifts it from that many pages around the address. Returns their addresses.
  [[nodiscard]] ByteRange open(Address address, size_t pages) const;

 private:
  enum class Guard : uint8_t { none, against_writes, against_all };

  ByteRange bytes_;  ///< As addresses, like the next.
  ByteRange pages_;
  std::vector<Guard> guards_;
};

/// While it lives, this thread is doing the device's work, from which no page is kept.
class DeviceAtWork {
 public:
  DeviceAtWork();
  ~DeviceAtWork();
  DeviceAtWork(const DeviceAtWork&) = delete;
  DeviceAtWork& operator=(const DeviceAtWork&) = delete;
};

}  // namespace assay::emulator::cuda
