#include "emulator/instructions/memory/tensor_box.h"

#include "emulator/checks/findings.h"

namespace assay::emulator {
namespace {

using Coordinates = std::array<int64_t, most_tensor_axes>;

void add_row(const TensorMap& map, const Coordinates& start, std::vector<BoxPiece>& pieces) {
  bool is_within = true;
  Address row = map.address;
  for (int axis = 1; axis <= map.last_axis; ++axis) {
    is_within = is_within && start[axis] >= 0 && start[axis] < map.sizes[axis];
    row += start[axis] * map.strides[axis - 1];
  }
  const int64_t length = int64_t{map.sizes[0]} * map.element_bits() / 8;
  const int64_t whole = piece_bytes_of(map);
  int64_t offset = start[0] * map.element_bits() / 8;
  for (uint32_t done = 0; done < map.row_bytes(); done += 16, offset += whole) {
    const int64_t bytes =
        is_within && offset >= 0 ? std::clamp<int64_t>(length - offset, 0, whole) : 0;
    pieces.push_back(
        {static_cast<uint32_t>(16 * pieces.size()), row + offset, static_cast<uint32_t>(bytes)});
  }
}

void add_tile(const TensorMap& map, const Coordinates& start, std::vector<BoxPiece>& pieces) {
  for (Coordinates at = start;;) {
    add_row(map, at, pieces);
    int axis = 1;
    for (; axis <= map.last_axis; ++axis) {
      at[axis] += map.steps[axis];
      if (at[axis] < start[axis] + map.box[axis]) break;
      at[axis] = start[axis];
    }
    if (axis > map.last_axis) return;
  }
}

/// The filter's base walks between the corners, and then on to the next image.
void add_columns(const TensorMap& map, Coordinates base, const std::vector<int64_t>& offsets,
                 std::vector<BoxPiece>& pieces) {
  for (int pixel = 0; pixel < map.box[1]; ++pixel) {
    Coordinates at = base;
    for (size_t axis = 0; axis < offsets.size(); ++axis) at[axis + 1] += offsets[axis];
    add_row(map, at, pieces);
    int axis = 1;
    for (; axis < map.last_axis; ++axis) {
      base[axis] += map.steps[axis];
      if (base[axis] < int64_t{map.sizes[axis]} + map.upper[axis - 1]) break;
      base[axis] = map.lower[axis - 1];
    }
    if (axis == map.last_axis) ++base[axis];
  }
}

}  // namespace

TensorMap load_tensor_map(Warp& warp, const DecodedInstruction& step, int lane, uint64_t address) {
  const MemoryLocation place = locate_address(
      warp, step, {.bytes = tensor_map_bytes, .alignment = tensor_map_alignment}, lane, address);
  if (place.region->space != Space::global && place.region->space != Space::parameter) {
    stop_misused(warp, lane, step, FaultKind::out_of_bounds,
                 fmt::format("uses a tensor map in {} memory; a parameter needs __grid_constant__",
                             name(place.region->space)));
  }
  TensorMap map;
  std::memcpy(&map, place.data(), sizeof map);
  if (!note_read(warp, step, span_at(warp, lane, place, tensor_map_bytes))) map.mark = 0;
  if (const auto cause = map.objection())
    stop_misused(warp, lane, step, FaultKind::crash, "uses an invalid tensor map: " + *cause);
  if (map.interleave != 0) stop_lacking(*warp.run, step, "interleaved tensor maps");
  // The ISA does not say how far apart such rows lie.
  if (map.swizzle_mode > 3 || (map.swizzle_mode != 0 && map.row_bytes() != map.swizzle().span))
    stop_lacking(*warp.run, step, "boxes whose rows are narrower than their swizzle");
  return map;
}

std::vector<BoxPiece> pieces_of_box(const TensorMap& map, const BoxRequest& request) {
  std::vector<BoxPiece> pieces;
  Coordinates start{};
  std::ranges::copy(request.coordinates, start.begin());
  switch (request.mode) {
    case BoxMode::tile: add_tile(map, start, pieces); break;
    case BoxMode::four_rows:
      for (int row = 1; row <= 4; ++row) add_row(map, {start[0], start[row]}, pieces);
      break;
    case BoxMode::columns: add_columns(map, start, request.filter_offsets, pieces); break;
  }
  return pieces;
}

}  // namespace assay::emulator
