// What the one emulated device says about itself: attributes, properties, name and memory.
// A feature that the emulator lacks reads as absent. Clocks and caches get round, made-up numbers.
#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <limits>

#include "emulator/amd.h"
#include "emulator/cuda/entries.h"

namespace assay::emulator::cuda {
namespace {

Limits current_limits() { return limits_of(current_settings()); }

size_t value_of(DeviceAttribute attribute) {
  const DeviceSettings& settings = current_settings();
  const Limits limits = current_limits();
  using enum DeviceAttribute;
  switch (attribute) {
    case threads_per_block: return limits.threads_per_block;
    case block_x: return limits.block.x;
    case block_y: return limits.block.y;
    case block_z: return limits.block.z;
    case grid_x: return limits.grid.x;
    case grid_y: return limits.grid.y;
    case grid_z: return limits.grid.z;
    case shared_per_block: return limits.shared_bytes;
    case shared_per_block_opt_in: return limits.shared_bytes_opt_in;
    case shared_per_multiprocessor: return limits.shared_bytes_per_multiprocessor;
    case constant_memory: return limits.constant_bytes;
    case multiprocessors: return limits.multiprocessors;
    case threads_per_multiprocessor: return limits.threads_per_multiprocessor;
    case blocks_per_multiprocessor: return limits.blocks_per_multiprocessor;
    case warp_size: return settings.warp_width;
    case major:
      return settings.amd != nullptr ? settings.amd->major : settings.compute_capability / 10;
    case minor:
      return settings.amd != nullptr ? settings.amd->minor : settings.compute_capability % 10;
    case max_pitch: return std::numeric_limits<int>::max();
    case registers_per_block:
    case registers_per_multiprocessor: return limits.registers_per_multiprocessor;
    case reserved_shared_per_block:
      return limits.shared_bytes_per_multiprocessor - limits.shared_bytes_opt_in;
    case cluster_launch:
    case tensor_maps: return settings.amd == nullptr && settings.compute_capability >= 90 ? 1 : 0;
    case copy_engines: return 2;
    case clock_rate:
    case memory_clock_rate: return 1'000'000;
    case memory_bus_width: return 256;
    case l2_cache_size: return 4 << 20;
    case texture_alignment: return 512;
    case texture_pitch_alignment: return 32;
    case copy_overlap:
    case concurrent_kernels:
    case can_map_host_memory:
    case unified_addressing:
    case managed_memory:
    case concurrent_managed_access:
    case host_pointer_for_registered_memory:
    case cooperative_launch:
    case host_register:
    case memory_pools: return 1;
    case end: break;
  }
  return 0;
}

void get_attribute(int* value, DeviceAttribute attribute, int device) {
  check_ordinal(device);
  require(static_cast<int>(attribute) > 0 && attribute < DeviceAttribute::end);
  at(value) = static_cast<int>(value_of(attribute));
}

void copy_text(char* to, int room, const std::string& text) {
  require(to != nullptr && room > 0);
  to[text.copy(to, room - 1)] = '\0';
}

void get_name(char* name, int room, int device) {
  check_ordinal(device);
  const DeviceSettings& settings = current_settings();
  copy_text(name, room,
            settings.amd != nullptr
                ? fmt::format("assay emulator ({})", settings.amd->name)
                : fmt::format("assay emulator (sm_{})", settings.compute_capability));
}

void get_bus_id(char* text, int room, int device) {
  check_ordinal(device);
  copy_text(text, room, "0000:00:00.0");
}

void get_uuid(char* uuid, int device) {
  check_ordinal(device);
  copy_text(uuid, 16, "assay emulator ");
}

/// Where a cudaDeviceProp holds an attribute, in CUDA 12 and in CUDA 13; 0 if it does not.
struct Property {
  DeviceAttribute attribute;
  size_t bytes;
  std::array<size_t, 2> offsets;
};

constexpr auto properties = std::to_array<Property>({
    {DeviceAttribute::shared_per_block, 8, {296, 296}},
    {DeviceAttribute::registers_per_block, 4, {304, 304}},
    {DeviceAttribute::warp_size, 4, {308, 308}},
    {DeviceAttribute::max_pitch, 8, {312, 312}},
    {DeviceAttribute::threads_per_block, 4, {320, 320}},
    {DeviceAttribute::block_x, 4, {324, 324}},
    {DeviceAttribute::block_y, 4, {328, 328}},
    {DeviceAttribute::block_z, 4, {332, 332}},
    {DeviceAttribute::grid_x, 4, {336, 336}},
    {DeviceAttribute::grid_y, 4, {340, 340}},
    {DeviceAttribute::grid_z, 4, {344, 344}},
    {DeviceAttribute::clock_rate, 4, {348, 0}},
    {DeviceAttribute::constant_memory, 8, {352, 352}},
    {DeviceAttribute::major, 4, {360, 360}},
    {DeviceAttribute::minor, 4, {364, 364}},
    {DeviceAttribute::texture_alignment, 8, {368, 368}},
    {DeviceAttribute::texture_pitch_alignment, 8, {376, 376}},
    {DeviceAttribute::copy_overlap, 4, {384, 0}},
    {DeviceAttribute::multiprocessors, 4, {388, 384}},
    {DeviceAttribute::can_map_host_memory, 4, {400, 392}},
    {DeviceAttribute::concurrent_kernels, 4, {576, 560}},
    {DeviceAttribute::copy_engines, 4, {600, 584}},
    {DeviceAttribute::unified_addressing, 4, {604, 588}},
    {DeviceAttribute::memory_clock_rate, 4, {608, 0}},
    {DeviceAttribute::memory_bus_width, 4, {612, 592}},
    {DeviceAttribute::l2_cache_size, 4, {616, 596}},
    {DeviceAttribute::threads_per_multiprocessor, 4, {624, 604}},
    {DeviceAttribute::shared_per_multiprocessor, 8, {640, 624}},
    {DeviceAttribute::registers_per_multiprocessor, 4, {648, 632}},
    {DeviceAttribute::managed_memory, 4, {652, 636}},
    {DeviceAttribute::concurrent_managed_access, 4, {676, 656}},
    {DeviceAttribute::host_pointer_for_registered_memory, 4, {684, 664}},
    {DeviceAttribute::cooperative_launch, 4, {688, 668}},
    {DeviceAttribute::shared_per_block_opt_in, 8, {696, 672}},
    {DeviceAttribute::blocks_per_multiprocessor, 4, {712, 688}},
    {DeviceAttribute::reserved_shared_per_block, 8, {720, 696}},
    {DeviceAttribute::host_register, 4, {728, 704}},
    {DeviceAttribute::memory_pools, 4, {744, 720}},
});

template <int major_version>
void get_properties(char* result, int device) {
  constexpr size_t uuid_offset = 256;
  constexpr size_t memory_offset = 288;
  check_ordinal(device);
  std::fill_n(&at(result), major_version == 12 ? 1032 : 1008, 0);
  get_name(result, uuid_offset, device);
  get_uuid(result + uuid_offset, device);
  const size_t memory = current_limits().memory_bytes;
  std::memcpy(result + memory_offset, &memory, sizeof memory);
  for (const Property& property : properties) {
    const size_t offset = property.offsets[major_version - 12];
    const size_t value = value_of(property.attribute);
    if (offset != 0) std::memcpy(result + offset, &value, property.bytes);
  }
}

void get_version(int* version) { at(version) = api_version; }

void get_count(int* count) { at(count) = 1; }

void get_device(int* device, int ordinal) {
  check_ordinal(ordinal);
  at(device) = 0;
}

void choose_device(int* device) { at(device) = 0; }

void get_capability(int* major, int* minor, int device) {
  get_attribute(major, DeviceAttribute::major, device);
  get_attribute(minor, DeviceAttribute::minor, device);
}

void get_total_memory(size_t* bytes, int device) {
  check_ordinal(device);
  at(bytes) = current_limits().memory_bytes;
}

void get_free_memory(size_t* free, size_t* total) {
  const Device& device = *current().device;
  const size_t bytes = device.limits().memory_bytes;
  offer(total, bytes);
  offer(free, bytes - std::min(bytes, device.allocated_bytes()));
}

void can_access_peer(int* can, int device, int peer) {
  check_ordinal(device);
  check_ordinal(peer);
  at(can) = 0;
}

void enable_peer_access() { throw ApiFailure{ApiStatus::invalid_device}; }

}  // namespace

std::vector<EntryPoint> device_entries() {
  return {
      driver_call<get_version, Precondition::any_time>("cuDriverGetVersion"),
      driver_call<get_count>("cuDeviceGetCount"),
      driver_call<get_device>("cuDeviceGet"),
      driver_call<get_name>("cuDeviceGetName"),
      driver_call<get_bus_id>("cuDeviceGetPCIBusId"),
      driver_call<get_uuid>("cuDeviceGetUuid cuDeviceGetUuid_v2"),
      driver_call<get_attribute>("cuDeviceGetAttribute"),
      driver_call<get_capability>("cuDeviceComputeCapability"),
      driver_call<get_total_memory>("cuDeviceTotalMem_v2"),
      driver_call<get_free_memory>("cuMemGetInfo_v2"),
      driver_call<can_access_peer>("cuDeviceCanAccessPeer"),

      runtime_call<get_version, Precondition::runtime_passive>(
          "cudaDriverGetVersion cudaRuntimeGetVersion"),
      runtime_call<get_count>("cudaGetDeviceCount"),
      runtime_call<choose_device>("cudaChooseDevice"),
      runtime_call<get_bus_id>("cudaDeviceGetPCIBusId"),
      runtime_call<get_attribute>("cudaDeviceGetAttribute"),
      runtime_call<get_properties<12>>("cudaGetDeviceProperties_v2"),
      runtime_call<get_properties<13>>("cudaGetDeviceProperties"),
      runtime_call<get_free_memory>("cudaMemGetInfo"),
      runtime_call<can_access_peer>("cudaDeviceCanAccessPeer"),
      runtime_call<enable_peer_access>("cudaDeviceEnablePeerAccess cudaDeviceDisablePeerAccess"),
  };
}

}  // namespace assay::emulator::cuda
