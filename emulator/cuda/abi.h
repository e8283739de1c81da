// The codes and structures that CUDA's driver and runtime share with their callers.
// Declared here because assay builds with no toolkit; a test holds them against its headers.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "emulator/device.h"

namespace assay::emulator::cuda {

inline constexpr int api_version = 13000;

/// CUresult and cudaError_t, which agree wherever both have a code.
enum class ApiStatus : int {
  success = 0,
  invalid_value = 1,
  out_of_memory = 2,
  not_initialized = 3,
  invalid_configuration = 9,
  invalid_pitch = 12,
  invalid_symbol = 13,
  invalid_direction = 21,
  missing_configuration = 52,
  invalid_device_function = 98,
  invalid_device = 101,
  invalid_image = 200,
  invalid_context = 201,
  no_binary = 209,
  unsupported_limit = 215,
  invalid_ptx = 218,
  file_not_found = 301,
  invalid_handle = 400,
  illegal_state = 401,
  not_found = 500,
  not_ready = 600,
  illegal_address = 700,
  launch_out_of_resources = 701,
  launch_timeout = 702,
  failed_assertion = 710,
  already_registered = 712,
  not_registered = 713,
  misaligned_address = 716,
  launch_failed = 719,
  cooperative_launch_too_large = 720,
  not_permitted = 800,
  not_supported = 801,
  capture_unsupported = 900,
  capture_invalidated = 901,
  capture_merge = 902,
  capture_unmatched = 903,
  capture_unjoined = 904,
  capture_isolation = 905,
  capture_implicit = 906,
  captured_event = 907,
  capture_wrong_thread = 908,
  graph_update_failed = 910,
  invalid_cluster_size = 912,
  unknown = 999,
};

/// The attributes that are not zero on the emulator.
enum class DeviceAttribute : int {
  threads_per_block = 1,
  block_x = 2,
  block_y = 3,
  block_z = 4,
  grid_x = 5,
  grid_y = 6,
  grid_z = 7,
  shared_per_block = 8,
  constant_memory = 9,
  warp_size = 10,
  max_pitch = 11,
  registers_per_block = 12,
  clock_rate = 13,
  texture_alignment = 14,
  copy_overlap = 15,
  multiprocessors = 16,
  can_map_host_memory = 19,
  concurrent_kernels = 31,
  memory_clock_rate = 36,
  memory_bus_width = 37,
  l2_cache_size = 38,
  threads_per_multiprocessor = 39,
  copy_engines = 40,
  unified_addressing = 41,
  texture_pitch_alignment = 51,
  major = 75,
  minor = 76,
  shared_per_multiprocessor = 81,
  registers_per_multiprocessor = 82,
  managed_memory = 83,
  concurrent_managed_access = 89,
  host_pointer_for_registered_memory = 91,
  cooperative_launch = 95,
  shared_per_block_opt_in = 97,
  host_register = 99,
  blocks_per_multiprocessor = 106,
  reserved_shared_per_block = 111,
  memory_pools = 115,
  cluster_launch = 120,
  tensor_maps = 127,
  end = 148,
};

enum class FunctionAttribute : int {
  threads_per_block = 0,
  shared_bytes = 1,
  constant_bytes = 2,
  local_bytes = 3,
  registers = 4,
  ptx_version = 5,
  binary_version = 6,
  dynamic_shared_limit = 8,
  carveout = 9,
  needs_a_cluster = 10,
  cluster_x = 11,
  cluster_y = 12,
  cluster_z = 13,
  allows_large_clusters = 14,
  cluster_scheduling = 15,
  end = 16,
};

enum class DeviceLimit : unsigned {
  stack = 0,
  printf_buffer = 1,
  heap = 2,
  nested_wait_depth = 3,
  pending_nested_launches = 4,
  l2_fetch = 5,
  persisting_l2 = 6,
};

enum class CaptureMode : int { global = 0, local_to_thread = 1, relaxed = 2 };
enum class CaptureStatus : int { none = 0, active = 1, invalidated = 2 };

enum class PointerAttribute : int {
  context = 1,
  memory_type = 2,
  device_pointer = 3,
  host_pointer = 4,
  is_managed = 8,
  device_ordinal = 9,
  range_start = 11,
  range_size = 12,
};

/// CUmemorytype.
enum class DriverMemory : int { host = 1, device = 2, array = 3, unified = 4 };

/// cudaMemoryType.
enum class RuntimeMemory : int { unregistered = 0, host = 1, device = 2, managed = 3 };

enum class CopyKind : int {
  host_to_host = 0,
  host_to_device = 1,
  device_to_host = 2,
  device_to_device = 3,
  inferred = 4,
};

struct FunctionAttributes {
  size_t shared_bytes = 0;
  size_t constant_bytes = 0;
  size_t local_bytes = 0;
  int threads_per_block = 0;
  int registers = 0;
  int ptx_version = 0;
  int binary_version = 0;
  int cache_mode = 0;
  int dynamic_shared_limit = 0;
  int carveout = 0;
  int needs_a_cluster = 0;
  Dim3 cluster{0, 0, 0};
  int cluster_scheduling = 0;
  int allows_large_clusters = 0;
  std::array<int, 16> reserved{};
};

/// CUDA 13 follows these with reserved words, which CUDA 12 has no room for.
struct PointerAttributes {
  RuntimeMemory type = RuntimeMemory::unregistered;
  int device = 0;
  Address device_pointer = 0;
  Address host_pointer = 0;
};

struct LaunchAttribute {
  /// Streams have some of these too.
  enum Id : int {
    nothing = 0,
    access_policy = 1,
    cooperative = 2,
    waiting_policy = 3,
    cluster_dimension = 4,
    cluster_scheduling = 5,
    programmatic_serialization = 6,
    programmatic_event = 7,
    priority = 8,
    memory_domain_map = 9,
    memory_domain = 10,
    preferred_cluster_dimension = 11,
    completion_event = 12,
    device_updatable = 13,
    carveout = 14,
    nvlink_scheduling = 16,
  };

  Id id;
  alignas(8) std::array<uint32_t, 16> value;
};

struct Stream;

/// CUlaunchConfig with `unsigned`, cudaLaunchConfig_t with `size_t`.
template <class Size>
struct LaunchConfiguration {
  Dim3 grid;
  Dim3 block;
  Size shared_bytes;
  Stream* stream;
  const LaunchAttribute* attributes;
  unsigned attribute_count;
};

/// The words of cuLaunchKernel's last argument.
enum class LaunchExtra : uintptr_t { end = 0, buffer = 1, buffer_size = 2, end_in_hip = 3 };

enum class JitOption : int {
  info_log = 3,
  info_log_size = 4,
  error_log = 5,
  error_log_size = 6,
};

/// CUctxCreateParams.
struct ContextParameters {
  const void* affinities;
  int affinity_count;
  const void* graphics;
};

/// The start of CUmemPoolProps and cudaMemPoolProps.
struct PoolProperties {
  static constexpr int on_device = 1;

  int allocation_type;
  int handle_types;
  int location;
};

struct CopyExtent {
  size_t width;
  size_t height;
  size_t depth;
};

struct PitchedPointer {
  Address address;
  size_t pitch;
  size_t width;
  size_t height;
};

/// cudaGraphNodeType.
enum class NodeKind : int {
  kernel = 0,
  copy = 1,
  fill = 2,
  host = 3,
  child = 4,
  empty = 5,
  allocation = 10,
  free = 11,
};

/// cudaKernelNodeParams, and the start of the driver's.
struct KernelNodeParameters {
  const void* function;
  Dim3 grid;
  Dim3 block;
  unsigned shared_bytes;
  void** arguments;
  void** extra;
};

struct FillNodeParameters {
  Address to;
  size_t pitch;
  unsigned value;
  unsigned element_bytes;
  size_t width;
  size_t height;
};

struct HostNodeParameters {
  void (*function)(void*);
  void* data;
};

struct InstantiateParameters {
  uint64_t flags;
  Stream* upload_stream;
  void* node_at_fault;
  int result;
};

struct DriverCopy2d {
  struct Side {
    size_t x;
    size_t y;
    DriverMemory type;
    Address host;
    Address device;
    void* array;
    size_t pitch;
  };
  Side from;
  Side to;
  size_t width;
  size_t height;
};

struct DriverCopy3d {
  struct Side {
    CopyExtent position;
    size_t level;
    DriverMemory type;
    Address host;
    Address device;
    void* array;
    void* reserved;
    size_t pitch;
    size_t height;
  };
  Side from;
  Side to;
  CopyExtent extent;
};

struct RuntimeCopy3d {
  struct Side {
    void* array;
    CopyExtent position;
    PitchedPointer memory;
  };
  Side from;
  Side to;
  CopyExtent extent;
  CopyKind kind;
};

}  // namespace assay::emulator::cuda
