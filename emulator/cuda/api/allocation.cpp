// Device, pitched, managed, pinned and registered memory, and questions about pointers.
// Freeing what was not allocated is a finding, as well as an error code.
#include "emulator/cuda/api/allocation.h"

#include <fmt/core.h>
#include <sys/mman.h>

#include <algorithm>

#include "emulator/cuda/api/captures.h"
#include "emulator/cuda/api/streams.h"
#include "emulator/cuda/entries.h"

namespace assay::emulator::cuda {
namespace {

constexpr size_t pitch_alignment = 512;

std::string next_name(std::string_view kind) {
  return fmt::format("{} {}", kind, ++current().allocations_made);
}

/// With a gap after it, so that a kernel that overruns it does not land in the next.
Address allocate_host(size_t bytes, Allocator allocator, unsigned flags) {
  constexpr size_t gap = size_t{1} << 20;
  Context& context = current();
  check_safe_beside_captures("an allocation");
  require(bytes <= context.device->limits().memory_bytes, ApiStatus::out_of_memory);
  void* pages = ::mmap(nullptr, bytes + gap, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  require(pages != MAP_FAILED, ApiStatus::out_of_memory);
  std::shared_ptr<void> owner(pages, [bytes](void* start) { ::munmap(start, bytes + gap); });
  const Address address = context.device->map_host(
      pages, bytes,
      next_name(allocator == Allocator::managed ? "managed allocation" : "pinned allocation"));
  context.buffers[address] = {allocator, flags, std::move(owner)};
  return address;
}

void allocate(Address* address, size_t bytes) {
  if (bytes > 0) check_safe_beside_captures("an allocation");
  current();
  at(address) = bytes == 0 ? 0 : allocate_device(bytes);
}

void driver_allocate(Address* address, size_t bytes) {
  require(bytes > 0);
  allocate(address, bytes);
}

size_t product(size_t left, size_t right) {
  size_t result = 0;
  require(!__builtin_mul_overflow(left, right, &result), ApiStatus::out_of_memory);
  return result;
}

void allocate_pitched(Address* address, size_t* pitch, size_t width, size_t height) {
  const size_t units = width / pitch_alignment + (width % pitch_alignment != 0 ? 1 : 0);
  at(pitch) = product(units, pitch_alignment);
  allocate(address, product(*pitch, height));
}

void driver_allocate_pitched(Address* address, size_t* pitch, size_t width, size_t height,
                             unsigned element_bytes) {
  require(element_bytes == 4 || element_bytes == 8 || element_bytes == 16);
  allocate_pitched(address, pitch, width, height);
}

void allocate_3d(PitchedPointer* result, CopyExtent extent) {
  at(result) = {.width = extent.width, .height = extent.height};
  allocate_pitched(&result->address, &result->pitch, extent.width,
                   product(extent.height, extent.depth));
}

void allocate_managed(Address* address, size_t bytes, unsigned flags) {
  constexpr unsigned attached_globally = 1;
  constexpr unsigned attached_to_host = 2;
  require(flags == attached_globally || flags == attached_to_host);
  at(address) = bytes == 0 ? 0 : allocate_host(bytes, Allocator::managed, flags);
}

void allocate_pinned_with_flags(Address* address, size_t bytes, unsigned flags) {
  // Portable, mapped and write-combined. HIP has more, for placement and coherence.
  require(flags < 8 || current_settings().amd != nullptr);
  at(address) = bytes == 0 ? 0 : allocate_host(bytes, Allocator::pinned, flags);
}

void allocate_pinned(Address* address, size_t bytes) {
  allocate_pinned_with_flags(address, bytes, 0);
}

template <bool pinned>
void free_memory(Address address) {
  current();
  check_safe_beside_captures("a free");
  if (address == 0) return;
  synchronize();
  check_free(address, pinned);
  release(address);
}

void register_host(Address address, size_t bytes, unsigned flags) {
  Context& context = current();
  require(address != 0 && bytes > 0 && !Device::is_device_address(address));
  require(flags < 2 * registered_read_only);
  check_safe_beside_captures("a registration of memory");
  const auto next = context.buffers.lower_bound(address);
  const bool overlaps = context.device->find(address) ||
                        (next != context.buffers.end() && next->first - address < bytes);
  require(!overlaps, ApiStatus::already_registered);
  context.device->map_host(pointer_to(address), bytes, next_name("registered range"));
  context.device->set_read_only(address, (flags & registered_read_only) != 0);
  context.buffers[address] = {Allocator::registered, flags};
}

void unregister_host(Address address) {
  const auto found = current().buffers.find(address);
  require(found != current().buffers.end() && found->second.allocator == Allocator::registered,
          ApiStatus::not_registered);
  check_safe_beside_captures("the end of a registration");
  synchronize();
  release(address);
}

struct Pointee {
  Allocation allocation;
  ApiAllocation buffer;
};

std::optional<Pointee> pointee_of(Address address) {
  const Context& context = current();
  const std::optional<Allocation> allocation = context.device->find(address);
  if (!allocation) return std::nullopt;
  const auto found = context.buffers.find(allocation->address);
  if (found != context.buffers.end()) return Pointee{*allocation, found->second};
  const bool managed_variable = !Device::is_device_address(address);
  return Pointee{*allocation, {managed_variable ? Allocator::managed : Allocator::device}};
}

Pointee known_pointee(Address address) {
  const std::optional<Pointee> pointee = pointee_of(address);
  if (!pointee) throw ApiFailure{ApiStatus::invalid_value};
  return *pointee;
}

void get_device_pointer(Address* on_device, Address on_host, unsigned flags) {
  require(flags == 0 && known_pointee(on_host).buffer.allocator != Allocator::device);
  at(on_device) = on_host;
}

void get_host_flags(unsigned* flags, Address address) {
  at(flags) = known_pointee(address).buffer.flags;
}

void get_range(Address* start, size_t* bytes, Address address) {
  const Allocation allocation = known_pointee(address).allocation;
  offer(start, allocation.address);
  offer(bytes, allocation.bytes);
}

void describe_pointer(PointerAttributes* attributes, Address address) {
  const std::optional<Pointee> pointee = pointee_of(address);
  if (!pointee) {
    constexpr int no_device = -2;
    at(attributes) = {.device = no_device, .host_pointer = address};
  } else if (pointee->buffer.allocator == Allocator::device) {
    at(attributes) = {RuntimeMemory::device, 0, address, 0};
  } else {
    const bool managed = pointee->buffer.allocator == Allocator::managed;
    at(attributes) = {managed ? RuntimeMemory::managed : RuntimeMemory::host, 0, address, address};
  }
}

/// Memory that the driver does not know has zero for every attribute.
void write_attribute(void* value, PointerAttribute attribute, Address address) {
  PointerAttributes facts;
  describe_pointer(&facts, address);
  const Allocation range = pointee_of(address).value_or(Pointee{}).allocation;
  const bool known = facts.type != RuntimeMemory::unregistered;
  const bool managed = facts.type == RuntimeMemory::managed;
  const auto give = [&]<class Value>(Value given) { at(static_cast<Value*>(value)) = given; };
  using enum PointerAttribute;
  switch (attribute) {
    case context: return give(known ? &current() : nullptr);
    case memory_type: return give(managed ? RuntimeMemory::device : facts.type);
    case device_pointer: return give(facts.device_pointer);
    case host_pointer: return give(known ? facts.host_pointer : 0);
    case is_managed: return give(managed ? 1 : 0);
    case device_ordinal: return give(facts.device);
    case range_start: return give(range.address);
    case range_size: return give(range.bytes);
  }
  lack(fmt::format("pointer attribute {} is not emulated", static_cast<int>(attribute)));
}

void get_pointer_attribute(void* value, PointerAttribute attribute, Address address) {
  known_pointee(address);
  write_attribute(value, attribute, address);
}

void get_pointer_attributes(unsigned count, const PointerAttribute* attributes, void** values,
                            Address address) {
  for (unsigned index = 0; index < count; ++index) {
    write_attribute(at(values + index), at(attributes + index), address);
  }
}

/// Where managed memory lies changes no result.
void advise(Address address, size_t bytes) {
  const auto [allocation, buffer] = known_pointee(address);
  require(buffer.allocator == Allocator::managed &&
          bytes <= allocation.bytes - (address - allocation.address));
}

}  // namespace

Address allocate_device(size_t bytes) {
  Context& context = current();
  Device& device = *context.device;
  const size_t memory = device.limits().memory_bytes;
  if (bytes > memory - std::min(memory, device.allocated_bytes())) {
    note(out_of_memory_note);
    throw ApiFailure{ApiStatus::out_of_memory};
  }
  const Address address = device.allocate(bytes, {.name = next_name("allocation")});
  context.buffers[address] = {};
  return address;
}

void release(Address address) {
  Context& context = current();
  if (ApiAllocation& buffer = context.buffers[address]; !buffer.graphs.expired()) {
    buffer.is_freed = true;
    return;
  }
  context.hazards.forget(address);
  context.repeats.forget(address);
  if (Pool* pool = driver().pools.find(context.buffers[address].pool))
    pool->bytes -= context.device->find(address).value_or(Allocation{}).bytes;
  context.device->free(address);
  context.buffers.erase(address);
}

void check_free(Address address, bool pinned) {
  const auto found = current().buffers.find(address);
  if (found == current().buffers.end() || found->second.is_freed) {
    reject(FaultKind::out_of_bounds,
           fmt::format("invalid free: {:#x} was already freed, or starts no allocation", address));
  }
  const Allocator allocator = found->second.allocator;
  if (allocator == Allocator::registered || (allocator == Allocator::pinned) != pinned) {
    reject(FaultKind::out_of_bounds, fmt::format("invalid free: {:#x} is not {} memory", address,
                                                 pinned ? "pinned" : "device or managed"));
  }
}

std::optional<Allocator> allocator_at(Address address) {
  const std::optional<Pointee> pointee = pointee_of(address);
  return pointee ? std::optional(pointee->buffer.allocator) : std::nullopt;
}

std::vector<EntryPoint> allocation_entries() {
  return {
      driver_call<driver_allocate>("cuMemAlloc_v2"),
      driver_call<free_memory<false>>("cuMemFree_v2"),
      driver_call<free_memory<true>>("cuMemFreeHost"),
      driver_call<driver_allocate_pitched>("cuMemAllocPitch_v2"),
      driver_call<allocate_managed>("cuMemAllocManaged"),
      driver_call<allocate_pinned>("cuMemAllocHost_v2"),
      driver_call<allocate_pinned_with_flags>("cuMemHostAlloc"),
      driver_call<register_host>("cuMemHostRegister cuMemHostRegister_v2"),
      driver_call<unregister_host>("cuMemHostUnregister"),
      driver_call<get_device_pointer>("cuMemHostGetDevicePointer_v2"),
      driver_call<get_host_flags>("cuMemHostGetFlags"),
      driver_call<get_range>("cuMemGetAddressRange_v2"),
      driver_call<get_pointer_attribute>("cuPointerGetAttribute"),
      driver_call<get_pointer_attributes>("cuPointerGetAttributes"),
      driver_call<advise>("cuMemAdvise cuMemAdvise_v2 cuMemPrefetchAsync cuMemPrefetchAsync_v2"),

      runtime_call<allocate>("cudaMalloc"),
      runtime_call<allocate_3d>("cudaMalloc3D"),
      runtime_call<allocate_pitched>("cudaMallocPitch"),
      runtime_call<allocate_managed>("cudaMallocManaged"),
      runtime_call<allocate_pinned>("cudaMallocHost"),
      runtime_call<allocate_pinned_with_flags>("cudaHostAlloc"),
      runtime_call<free_memory<false>>("cudaFree"),
      runtime_call<free_memory<true>>("cudaFreeHost"),
      runtime_call<register_host>("cudaHostRegister"),
      runtime_call<unregister_host>("cudaHostUnregister"),
      runtime_call<get_device_pointer>("cudaHostGetDevicePointer"),
      runtime_call<get_host_flags>("cudaHostGetFlags"),
      runtime_call<describe_pointer>("cudaPointerGetAttributes"),
      runtime_call<advise>(
          "cudaMemAdvise cudaMemAdvise_v2 cudaMemPrefetchAsync cudaMemPrefetchAsync_v2"),
  };
}

}  // namespace assay::emulator::cuda
