// Tensor maps that a kernel makes or changes itself.
#include "emulator/checks/findings.h"
#include "emulator/checks/ordering.h"
#include "emulator/instructions/arithmetic/primitives.h"
#include "emulator/machine/access.h"
#include "emulator/tensor_map.h"

namespace assay::emulator {
namespace {

enum MapField : uint32_t {
  address_field,
  rank_of_tensor,
  element_field,
  interleave_field,
  swizzle_field,
  atomicity_field,
  fill_field,
  // These have one value for each axis.
  box_field,
  size_field,
  stride_field,
  step_field,
};

void set_field(TensorMap& map, MapField field, uint64_t axis, uint64_t value) {
  // One that does not fit is as invalid as the greatest that does.
  const auto byte = static_cast<uint8_t>(std::min<uint64_t>(value, UINT8_MAX));
  switch (field) {
    case address_field:
      map.address = value;
      map.mark = TensorMap::signature;
      break;
    case rank_of_tensor: map.last_axis = byte; break;
    case element_field: map.element = static_cast<MapElement>(byte % 16); break;
    case interleave_field: map.interleave = byte; break;
    case swizzle_field: map.swizzle_mode = byte; break;
    case atomicity_field: map.atomicity = static_cast<TensorMap::Atomicity>(byte % 4); break;
    case fill_field: map.fills_with_nan = byte; break;
    case box_field: map.box[axis] = std::min<uint64_t>(value, UINT16_MAX); break;
    case size_field: map.sizes[axis] = value; break;
    case stride_field:
      if (axis < map.strides.size()) map.strides[axis] = value;
      break;
    case step_field: map.steps[axis] = byte; break;
  }
}

MemoryLocation locate_map(Warp& warp, const DecodedInstruction& step, int lane, size_t input,
                          Space space, bool writes) {
  require_defined(warp, step, step.detail->in[input], bit(lane), "an address");
  const MemoryRequest request{.space = space,
                              .bytes = tensor_map_bytes,
                              .writes = writes,
                              .alignment = tensor_map_alignment};
  return locate_address(warp, step, request, lane, warp.get(step.detail->in[input], lane));
}

/// The inputs are the map's address, the axis and the value.
void replace_field(Warp& warp, const DecodedInstruction& step, Mask lanes) {
  const Detail& detail = *step.detail;
  require_defined(warp, step, detail.in[2], lanes, "a tensor map");
  for (const int lane : each(lanes)) {
    const MemoryLocation place = locate_map(warp, step, lane, 0, detail.memory.space, true);
    const Span span = span_at(warp, lane, place, tensor_map_bytes);
    admit_write(warp, step, span);
    TensorMap map;
    std::memcpy(&map, place.data(), sizeof map);
    set_field(map, static_cast<MapField>(detail.mode), warp.get(detail.in[1], lane),
              warp.get(detail.in[2], lane));
    const bool is_unchanged = std::equal(place.data(), place.data() + sizeof map,
                                         reinterpret_cast<const std::byte*>(&map));
    std::memcpy(place.data(), &map, sizeof map);
    note_write(warp, step, span, is_unchanged ? bit(lane) : 0);
  }
}

void publish_map(Warp& warp, const DecodedInstruction& step, Mask lanes) {
  order_lanes(warp, lanes);
  const MemoryLocation to = locate_map(warp, step, 0, 0, Space::global, true);
  const MemoryLocation from = locate_map(warp, step, 0, 1, Space::shared, false);
  note_read(warp, step, span_at(warp, 0, from, tensor_map_bytes));
  const Span span = span_at(warp, 0, to, tensor_map_bytes);
  admit_write(warp, step, span);
  move_bytes(*warp.run, to, from, tensor_map_bytes);
  note_write(warp, step, span, 0);
  order_lanes(warp, lanes);
}

void decode_map_update(Decoder& decoder) {
  if (decoder.take("cp_fenceproxy")) {
    for (const char* modifier :
         {"global", "shared::cta", "tensormap::generic", "release", "sync", "aligned"})
      decoder.require({modifier});
    decoder.require({"cta", "cluster", "gpu", "sys"});
    decoder.supported_if(decoder.immediate(2) == tensor_map_bytes);
    decoder.emit(publish_map, {},
                 {decoder.address(0, Space::global), decoder.address(1, Space::shared)},
                 Flow::aligned);
    return;
  }
  for (const char* modifier : {"replace", "tile", "b1024"}) decoder.require({modifier});
  const uint32_t field =
      decoder.require({"global_address", "rank", "elemtype", "interleave_layout", "swizzle_mode",
                       "swizzle_atomicity", "fill_mode", "box_dim", "global_dim", "global_stride",
                       "element_stride"});
  const Space space = decoder.space();
  const uint64_t axis = field >= box_field ? decoder.immediate(1) : 0;
  if (axis >= most_tensor_axes) decoder.reject("a tensor map has at most 5 axes");
  const Operand value = decoder.source(field >= box_field ? 2 : 1, decoder.type());
  Detail& detail =
      decoder.emit(replace_field, {}, {decoder.address(0, space), decoder.constant(axis), value});
  detail.mode = field;
  detail.memory.space = space;
}

}  // namespace

void add_tensor_map_opcodes(Opcodes& table) { table["tensormap"] = decode_map_update; }

}  // namespace assay::emulator
