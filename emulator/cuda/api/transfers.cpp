// Copies and fills in one, two and three dimensions. Each becomes a box of rows.
// One that leaves its allocation is a finding, as well as an error code.
#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <span>

#include "emulator/cuda/api/allocation.h"
#include "emulator/cuda/api/captures.h"
#include "emulator/cuda/api/modules.h"
#include "emulator/cuda/api/streams.h"
#include "emulator/cuda/api/work.h"
#include "emulator/cuda/checks/outputs.h"

namespace assay::emulator::cuda {
namespace {

/// One end of a copy.
struct Box {
  Address start = 0;
  bool must_reach_device = false;  ///< If not, the address alone says where it lies.
  size_t pitch = 0;
  size_t rows_in_slice = 0;

  [[nodiscard]] Address row(size_t y, size_t z) const {
    return start + (z * rows_in_slice + y) * pitch;
  }
  [[nodiscard]] Box from(CopyExtent position) const {
    return {row(position.height, position.depth) + position.width, must_reach_device, pitch,
            rows_in_slice};
  }
};

bool is_empty(CopyExtent extent) {
  return extent.width == 0 || extent.height == 0 || extent.depth == 0;
}

/// `access` is such as "copy to".
void check(const Box& box, CopyExtent extent, std::string_view access) {
  using Wide = __uint128_t;
  const Wide rows = Wide{extent.depth - 1} * box.rows_in_slice + extent.height - 1;
  const Wide bytes = rows >> 64 != 0 ? ~Wide{0} : rows * box.pitch + extent.width;
  if (rows > 0 && box.pitch < extent.width) {
    reject(FaultKind::out_of_bounds,
           fmt::format("invalid {} {:#x}: rows of {} bytes are wider than their pitch of {}",
                       access, box.start, extent.width, box.pitch),
           ApiStatus::invalid_pitch);
  }
  const std::optional<Allocation> allocation = current().device->find(box.start);
  if (!allocation) {
    const bool device_address = Device::is_device_address(box.start);
    if (!box.must_reach_device && !device_address && box.start != 0) return;
    reject(FaultKind::out_of_bounds,
           fmt::format("invalid {} {:#x}: {}", access, box.start,
                       box.start == 0   ? "the pointer is null"
                       : device_address ? "it was freed, or lies outside every allocation"
                                        : "it is a host address where a device address is due"));
  }
  const size_t offset = box.start - allocation->address;
  if (bytes > allocation->bytes - offset) {
    reject(
        FaultKind::out_of_bounds,
        fmt::format("out of bounds: a {} {} spans {} bytes from offset {}, but there are only {}",
                    access, allocation->name, bytes, offset, allocation->bytes));
  }
}

template <class Action>
void for_each_row(CopyExtent extent, Action action) {
  for (size_t z = 0; z < extent.depth; ++z) {
    for (size_t y = 0; y < extent.height; ++y) action(y, z);
  }
}

void add_touch(StreamOperation& operation, const Box& box, CopyExtent extent, bool writes) {
  const std::optional<Allocation> allocation = current().device->find(box.start);
  if (!allocation) return;
  std::vector<Address> rows;
  for_each_row(extent, [&](size_t y, size_t z) { rows.push_back(box.row(y, z)); });
  std::ranges::sort(rows);
  AllocationUse& use = operation.usage.accesses.emplace_back();
  use = {.allocation = allocation->address, .writes = writes};
  for (const Address row : rows)
    use.bytes.append({row - use.allocation, row - use.allocation + extent.width});
}

StreamOperation copy_now(const Box& to, const Box& from, CopyExtent extent) {
  check(from, extent, "copy from");
  check(to, extent, "copy to");
  Device& device = *current().device;
  const bool to_device = Device::is_device_address(to.start);
  const bool from_device = Device::is_device_address(from.start);
  OutputCheck output;
  for_each_row(extent, [&](size_t y, size_t z) {
    const Address target = to.row(y, z);
    const Address source = from.row(y, z);
    if (to_device && from_device) {
      device.copy(target, source, extent.width);
    } else if (to_device) {
      device.write(target, pointer_to(source), extent.width);
    } else if (from_device) {
      output.add(source, extent.width, device.read(pointer_to(target), source, extent.width));
    } else {
      std::memmove(pointer_to(target), pointer_to(source), extent.width);
    }
  });
  output.report("a copy to the host");
  StreamOperation operation{"a copy"};
  add_touch(operation, from, extent, false);
  add_touch(operation, to, extent, true);
  return operation;
}

StreamOperation fill_now(const Box& box, CopyExtent extent, std::span<const std::byte> pattern) {
  check(box, extent, "fill of");
  if (box.start % pattern.size() != 0) {
    reject(FaultKind::misaligned,
           fmt::format("misaligned fill of {:#x} with {}-byte values", box.start, pattern.size()));
  }
  for_each_row(extent, [&](size_t y, size_t z) {
    current().device->fill(box.row(y, z), pattern, extent.width);
  });
  StreamOperation operation{"a fill"};
  add_touch(operation, box, extent, true);
  return operation;
}

/// Whether the host waits for a transfer. Its name is a poor guide to that.
enum class HostWaits : uint8_t { never, unless_asynchronous, always };

struct Transfer {
  Work work;
  HostWaits waits;
};

HostWaits waits_for_copy(std::optional<Allocator> to, std::optional<Allocator> from) {
  const auto is_hosts = [](std::optional<Allocator> end) {
    return end != Allocator::device && end != Allocator::managed;
  };
  // CUDA stages what it copies from pageable memory, and HIP waits.
  if (!to || (is_hosts(to) && is_hosts(from)) || (!from && current_settings().amd != nullptr))
    return HostWaits::always;
  return to == Allocator::device && from == to ? HostWaits::never : HostWaits::unless_asynchronous;
}

Transfer copy_box(Box to, Box from, CopyExtent extent) {
  if (is_empty(extent))
    return {{[] { return StreamOperation{}; }, NodeKind::copy}, HostWaits::never};
  // Not in the initialiser: GCC 12 destroys `work` twice if a later part of that throws.
  const HostWaits waits = waits_for_copy(allocator_at(to.start), allocator_at(from.start));
  return {{[=] { return copy_now(to, from, extent); }, NodeKind::copy}, waits};
}

Transfer fill_box(Box box, CopyExtent extent, const std::vector<std::byte>& pattern) {
  const bool on_device = allocator_at(box.start).value_or(Allocator::device) == Allocator::device;
  return {{[=] { return is_empty(extent) ? StreamOperation{} : fill_now(box, extent, pattern); },
           NodeKind::fill},
          on_device ? HostWaits::never : HostWaits::unless_asynchronous};
}

bool writes_device(CopyKind kind) {
  if (kind < CopyKind::host_to_host || kind > CopyKind::inferred) {
    throw ApiFailure{ApiStatus::invalid_direction};
  }
  return kind == CopyKind::host_to_device || kind == CopyKind::device_to_device;
}

bool reads_device(CopyKind kind) {
  return kind == CopyKind::device_to_host || kind == CopyKind::device_to_device;
}

Transfer copy_2d(Address to, size_t to_pitch, Address from, size_t from_pitch, size_t width,
                 size_t height, CopyKind kind) {
  return copy_box({to, writes_device(kind), to_pitch}, {from, reads_device(kind), from_pitch},
                  {width, height, 1});
}

Transfer copy(Address to, Address from, size_t bytes, CopyKind kind) {
  return copy_2d(to, 0, from, 0, bytes, 1, kind);
}

template <CopyKind kind>
Transfer copy_as(Address to, Address from, size_t bytes) {
  return copy(to, from, bytes, kind);
}

Transfer copy_between_peers(Address to, int to_device, Address from, int from_device,
                            size_t bytes) {
  check_ordinal(to_device);
  check_ordinal(from_device);
  return copy(to, from, bytes, CopyKind::device_to_device);
}

Address symbol_address(const void* shadow, size_t offset) {
  try {
    return symbol_from(shadow).address + offset;
  } catch (const ApiFailure& failure) {
    if (failure.status != ApiStatus::invalid_symbol) throw;
    reject(FaultKind::out_of_bounds,
           fmt::format("invalid copy: {} is not a variable of the device", shadow), failure.status);
  }
}

Transfer copy_to_symbol(const void* shadow, Address from, size_t bytes, size_t offset,
                        CopyKind kind) {
  require(writes_device(kind) || kind == CopyKind::inferred, ApiStatus::invalid_direction);
  return copy(symbol_address(shadow, offset), from, bytes, kind);
}

Transfer copy_from_symbol(Address to, const void* shadow, size_t bytes, size_t offset,
                          CopyKind kind) {
  require(reads_device(kind) || kind == CopyKind::inferred, ApiStatus::invalid_direction);
  return copy(to, symbol_address(shadow, offset), bytes, kind);
}

[[noreturn]] void lack_arrays() { lack("CUDA arrays are not emulated"); }

template <class Side>
Box driver_box(const Side& side, size_t rows_in_slice) {
  if (side.type == DriverMemory::array) lack_arrays();
  return {side.type == DriverMemory::host ? side.host : side.device,
          side.type == DriverMemory::device, side.pitch, rows_in_slice};
}

Transfer driver_copy_2d(const DriverCopy2d* description) {
  const auto& [from, to, width, height] = at(description);
  return copy_box(driver_box(to, 0).from({to.x, to.y, 0}),
                  driver_box(from, 0).from({from.x, from.y, 0}), {width, height, 1});
}

Transfer driver_copy_3d(const DriverCopy3d* description) {
  const auto& [from, to, extent] = at(description);
  return copy_box(driver_box(to, to.height).from(to.position),
                  driver_box(from, from.height).from(from.position), extent);
}

Box pitched_box(const PitchedPointer& memory, bool must_reach_device) {
  return {memory.address, must_reach_device, memory.pitch, memory.height};
}

Transfer copy_3d(const RuntimeCopy3d* description) {
  const auto& [from, to, extent, kind] = at(description);
  if (from.array != nullptr || to.array != nullptr) lack_arrays();
  return copy_box(pitched_box(to.memory, writes_device(kind)).from(to.position),
                  pitched_box(from.memory, reads_device(kind)).from(from.position), extent);
}

template <class Value>
Transfer fill_2d(Address to, size_t pitch, Value value, size_t width, size_t height) {
  const auto bytes = std::as_bytes(std::span(&value, 1));
  require(width <= SIZE_MAX / sizeof value);
  return fill_box({to, true, pitch}, {width * sizeof value, height, 1},
                  {bytes.begin(), bytes.end()});
}

template <class Value>
Transfer fill(Address to, Value value, size_t count) {
  return fill_2d(to, 0, value, count, 1);
}

// The runtime's value is an int, of which only the low byte counts.

Transfer fill_bytes_3d(PitchedPointer to, int value, CopyExtent extent) {
  return fill_box(pitched_box(to, true), extent, {static_cast<std::byte>(value)});
}

Transfer fill_bytes_2d(Address to, size_t pitch, int value, size_t width, size_t height) {
  return fill_bytes_3d({to, pitch}, value, {width, height, 1});
}

Transfer fill_bytes(Address to, int value, size_t bytes) {
  return fill_bytes_2d(to, 0, value, bytes, 1);
}

void start(Transfer transfer, Stream* stream, bool asynchronous) {
  if (!asynchronous && transfer.waits != HostWaits::never)
    check_not_capturing(stream_to_use(stream), "a transfer that the host waits for");
  submit(stream, std::move(transfer.work));
  driver().waited |= !asynchronous;
  if (stream_from(stream).position.capture == nullptr &&
      transfer.waits >= (asynchronous ? HostWaits::always : HostWaits::unless_asynchronous))
    wait_for_stream(stream_from(stream));
}

/// The two entry points of each transfer. The second takes a stream last.
template <auto function>
struct Forms;

template <class... Parameters, Transfer (*function)(Parameters...)>
struct Forms<function> {
  static void plain(Parameters... arguments) { start(function(arguments...), nullptr, false); }
  static void in_stream(Parameters... arguments, Stream* stream) {
    start(function(arguments...), stream, true);
  }
};

template <Precondition api, auto function>
void add(std::vector<EntryPoint>& entries, std::string_view plain, std::string_view in_stream) {
  entries.push_back(unguarded(plain, &Guarded<api, Forms<function>::plain>::call));
  entries.push_back(unguarded(in_stream, &Guarded<api, Forms<function>::in_stream>::call));
}

}  // namespace

Work copy_work(Address to, Address from, size_t bytes, CopyKind kind) {
  return copy(to, from, bytes, kind).work;
}

Work copy_work(const RuntimeCopy3d& description) { return copy_3d(&description).work; }

Work copy_work(const DriverCopy3d& description) { return driver_copy_3d(&description).work; }

Work fill_work(const FillNodeParameters& parameters) {
  const auto& [to, pitch, value, element_bytes, width, height] = parameters;
  if (element_bytes == 1) return fill_2d<uint8_t>(to, pitch, value, width, height).work;
  if (element_bytes == 2) return fill_2d<uint16_t>(to, pitch, value, width, height).work;
  require(element_bytes == 4);
  return fill_2d<uint32_t>(to, pitch, value, width, height).work;
}

std::vector<EntryPoint> transfer_entries() {
  using enum CopyKind;
  std::vector<EntryPoint> all;
  add<Precondition::driver, copy_as<inferred>>(all, "cuMemcpy", "cuMemcpyAsync");
  add<Precondition::driver, copy_as<host_to_device>>(all, "cuMemcpyHtoD_v2",
                                                     "cuMemcpyHtoDAsync_v2");
  add<Precondition::driver, copy_as<device_to_host>>(all, "cuMemcpyDtoH_v2",
                                                     "cuMemcpyDtoHAsync_v2");
  add<Precondition::driver, copy_as<device_to_device>>(all, "cuMemcpyDtoD_v2",
                                                       "cuMemcpyDtoDAsync_v2");
  add<Precondition::driver, driver_copy_2d>(all, "cuMemcpy2D_v2 cuMemcpy2DUnaligned_v2",
                                            "cuMemcpy2DAsync_v2");
  add<Precondition::driver, driver_copy_3d>(all, "cuMemcpy3D_v2", "cuMemcpy3DAsync_v2");
  add<Precondition::driver, fill<uint8_t>>(all, "cuMemsetD8_v2", "cuMemsetD8Async");
  add<Precondition::driver, fill<uint16_t>>(all, "cuMemsetD16_v2", "cuMemsetD16Async");
  add<Precondition::driver, fill<uint32_t>>(all, "cuMemsetD32_v2", "cuMemsetD32Async");
  add<Precondition::driver, fill_2d<uint8_t>>(all, "cuMemsetD2D8_v2", "cuMemsetD2D8Async");
  add<Precondition::driver, fill_2d<uint16_t>>(all, "cuMemsetD2D16_v2", "cuMemsetD2D16Async");
  add<Precondition::driver, fill_2d<uint32_t>>(all, "cuMemsetD2D32_v2", "cuMemsetD2D32Async");

  add<Precondition::runtime, copy>(all, "cudaMemcpy", "cudaMemcpyAsync");
  add<Precondition::runtime, copy_2d>(all, "cudaMemcpy2D", "cudaMemcpy2DAsync");
  add<Precondition::runtime, copy_3d>(all, "cudaMemcpy3D", "cudaMemcpy3DAsync");
  add<Precondition::runtime, copy_between_peers>(all, "cudaMemcpyPeer", "cudaMemcpyPeerAsync");
  add<Precondition::runtime, copy_to_symbol>(all, "cudaMemcpyToSymbol", "cudaMemcpyToSymbolAsync");
  add<Precondition::runtime, copy_from_symbol>(all, "cudaMemcpyFromSymbol",
                                               "cudaMemcpyFromSymbolAsync");
  add<Precondition::runtime, fill_bytes>(all, "cudaMemset", "cudaMemsetAsync");
  add<Precondition::runtime, fill_bytes_2d>(all, "cudaMemset2D", "cudaMemset2DAsync");
  add<Precondition::runtime, fill_bytes_3d>(all, "cudaMemset3D", "cudaMemset3DAsync");
  return all;
}

}  // namespace assay::emulator::cuda
