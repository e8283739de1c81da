// Which bytes of a tensor a copy through a tensor map pairs with which bytes of shared memory.
#pragma once

#include <vector>

#include "emulator/machine/access.h"
#include "emulator/tensor_map.h"

namespace assay::emulator {

/// Of at most 16 bytes.
struct BoxPiece {
  uint32_t shared_offset = 0;  ///< From the start of the box, before the swizzle.
  Address address = 0;
  uint32_t bytes = 0;  ///< That are within the tensor.
};

enum class BoxMode : uint8_t { tile, four_rows, columns };

struct BoxRequest {
  BoxMode mode = BoxMode::tile;
  std::vector<int64_t> coordinates;
  std::vector<int64_t> filter_offsets;  ///< For columns.
};

/// Stops the launch unless there is a valid one at that generic address.
TensorMap load_tensor_map(Warp& warp, const DecodedInstruction& step, int lane, uint64_t address);

/// The bytes of the tensor that make 16 of shared memory.
inline uint32_t piece_bytes_of(const TensorMap& map) {
  return map.is_padded() ? 2 * map.element_bits() : 16;
}

/// One for each 16 bytes of the box in shared memory.
std::vector<BoxPiece> pieces_of_box(const TensorMap& map, const BoxRequest& request);

}  // namespace assay::emulator
