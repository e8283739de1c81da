// cuTensorMapEncode* and its like. Programs often ignore their codes, so a refusal is a finding.
#include <fmt/core.h>

#include <cstring>

#include "emulator/cuda/entries.h"
#include "emulator/tensor_map.h"

namespace assay::emulator::cuda {
namespace {

/// What each way to encode a map is given.
struct MapArguments {
  uint32_t type;
  uint32_t axes;
  Address address;
  const uint64_t* sizes;
  const uint64_t* strides;
  const uint32_t* steps;
  uint32_t interleave;
  uint32_t swizzle;
  uint32_t fill;
};

void require_of_map(bool holds, std::string_view cause) {
  if (holds) return;
  reject(FaultKind::invalid_launch, fmt::format("invalid tensor map: {}", cause),
         ApiStatus::invalid_value);
}

/// A number that its field cannot hold becomes one that the map's own rules refuse.
template <class Field>
Field or_zero(uint64_t value) {
  return value <= std::numeric_limits<Field>::max() ? static_cast<Field>(value) : 0;
}

TensorMap map_of(const MapArguments& given) {
  using enum MapElement;
  constexpr std::array elements = {u8,
                                   u16,
                                   u32,
                                   s32,
                                   u64,
                                   s64,
                                   f16,
                                   float32,
                                   float64,
                                   bf16,
                                   float32_flushed,
                                   tf32,
                                   tf32_flushed,
                                   packed_4,
                                   padded_4,
                                   padded_6};
  const int capability = current_settings().compute_capability;
  if (capability < 90) lack("a tensor map needs sm_90 or later; try `--target sm_90`");
  require_of_map(given.axes - 1 < most_tensor_axes, "it must have from 1 to 5 axes");
  require_of_map(
      given.type < elements.size() && given.interleave < 3 && given.swizzle < 7 && given.fill < 2,
      "its type, interleave, swizzle or fill is unknown");
  require_of_map(capability >= 100 || (elements[given.type] < packed_4 && given.swizzle < 4),
                 "its type or swizzle needs sm_100 or later");
  require_of_map(given.sizes != nullptr && given.steps != nullptr &&
                     (given.strides != nullptr || given.axes == 1),
                 "its sizes or strides are null");
  TensorMap map{.address = given.address,
                .mark = TensorMap::signature,
                .last_axis = static_cast<uint8_t>(given.axes - 1),
                .element = elements[given.type],
                .interleave = static_cast<uint8_t>(given.interleave),
                .swizzle_mode = static_cast<uint8_t>(std::min(given.swizzle, 3U)),
                .atomicity = static_cast<TensorMap::Atomicity>(std::max(given.swizzle, 3U) - 3),
                .fills_with_nan = static_cast<uint8_t>(given.fill)};
  for (uint32_t axis = 0; axis < given.axes; ++axis) {
    require_of_map(given.sizes[axis] <= uint64_t{1} << 32, "an axis has more than 2^32 elements");
    // No coordinate reaches the last of 2^32.
    map.sizes[axis] = std::min<uint64_t>(given.sizes[axis], UINT32_MAX);
    map.steps[axis] = or_zero<uint8_t>(given.steps[axis]);
    if (axis > 0) map.strides[axis - 1] = given.strides[axis - 1];
  }
  return map;
}

void store(void* to, const TensorMap& map) {
  require_of_map(to != nullptr && reinterpret_cast<uintptr_t>(to) % tensor_map_alignment == 0,
                 "the CUtensorMap must be aligned to 64 bytes");
  const std::optional<std::string> cause = map.objection();
  require_of_map(!cause, cause.value_or(""));
  std::memset(to, 0, tensor_map_bytes);
  std::memcpy(to, &map, sizeof map);
}

void encode_tiles(void* to, uint32_t type, uint32_t axes, Address address, const uint64_t* sizes,
                  const uint64_t* strides, const uint32_t* box, const uint32_t* steps,
                  uint32_t interleave, uint32_t swizzle, uint32_t /*promotion*/, uint32_t fill) {
  TensorMap map = map_of({type, axes, address, sizes, strides, steps, interleave, swizzle, fill});
  require_of_map(box != nullptr, "its box is null");
  for (uint32_t axis = 0; axis < axes; ++axis) map.box[axis] = or_zero<uint16_t>(box[axis]);
  store(to, map);
}

void set_corners(TensorMap& map, int axis, int lower, int upper, int bits) {
  const int limit = 1 << (bits - 1);
  require_of_map(std::min(lower, upper) >= -limit && std::max(lower, upper) < limit,
                 fmt::format("its corners must be from {} to {}", -limit, limit - 1));
  require_of_map(int64_t{map.sizes[axis + 1]} + upper > lower, "its corners enclose no pixel");
  map.lower[axis] = static_cast<int16_t>(lower);
  map.upper[axis] = static_cast<int16_t>(upper);
}

void encode_columns(void* to, uint32_t type, uint32_t axes, Address address, const uint64_t* sizes,
                    const uint64_t* strides, const int* lower, const int* upper, uint32_t channels,
                    uint32_t pixels, const uint32_t* steps, uint32_t interleave, uint32_t swizzle,
                    uint32_t /*promotion*/, uint32_t fill) {
  TensorMap map = map_of({type, axes, address, sizes, strides, steps, interleave, swizzle, fill});
  require_of_map(lower != nullptr && upper != nullptr, "its corners are null");
  map.mode = TensorMap::Mode::columns;
  map.box = {or_zero<uint16_t>(channels), or_zero<uint16_t>(pixels)};
  for (int axis = 0; axis < map.last_axis - 1; ++axis)
    set_corners(map, axis, lower[axis], upper[axis], 16 / (map.last_axis - 1));
  store(to, map);
}

void encode_wide_columns(void* to, uint32_t type, uint32_t axes, Address address,
                         const uint64_t* sizes, const uint64_t* strides, int lower, int upper,
                         uint32_t channels, uint32_t pixels, const uint32_t* steps,
                         uint32_t interleave, uint32_t has_128_pixels, uint32_t swizzle,
                         uint32_t /*promotion*/, uint32_t fill) {
  TensorMap map = map_of({type, axes, address, sizes, strides, steps, interleave, swizzle, fill});
  map.mode = TensorMap::Mode::wide_columns;
  map.box = {or_zero<uint16_t>(channels), or_zero<uint16_t>(has_128_pixels != 0 ? 128 : pixels)};
  set_corners(map, 0, lower, upper, 16);
  store(to, map);
}

void replace_address(void* known, Address address) {
  require_of_map(known != nullptr, "the CUtensorMap is null");
  TensorMap map;
  std::memcpy(&map, known, sizeof map);
  map.address = address;
  store(known, map);
}

}  // namespace

std::vector<EntryPoint> tensor_map_entries() {
  return {
      driver_call<encode_tiles>("cuTensorMapEncodeTiled"),
      driver_call<encode_columns>("cuTensorMapEncodeIm2col"),
      driver_call<encode_wide_columns>("cuTensorMapEncodeIm2colWide"),
      driver_call<replace_address>("cuTensorMapReplaceAddress"),
  };
}

}  // namespace assay::emulator::cuda
