// Decides whether undefined bytes that reach the host are a fault.
// Right programs copy some: the unused end of a buffer, and the padding of structs.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "emulator/device.h"

namespace assay::emulator::cuda {

/// Whether the undefined bytes that kernels stored were only moved, and lie just where an array of
/// structs has padding.
bool looks_like_padding(std::span<const Definedness> bytes);

/// Gathers the rows of one transfer to the host, from one allocation of the current context.
class OutputCheck {
 public:
  void add(Address row, size_t bytes, const Uninitialized& undefined);

  /// Records a finding or a note if either is due. `route` is such as "a copy to the host".
  void report(std::string_view route) const;

 private:
  [[nodiscard]] std::vector<Definedness> definedness() const;

  std::vector<Address> rows_;
  size_t row_bytes_ = 0;
  Uninitialized total_;
};

/// For managed or pinned memory that the last launch stored undefined values into.
void check_host_output(Address allocation);

}  // namespace assay::emulator::cuda
