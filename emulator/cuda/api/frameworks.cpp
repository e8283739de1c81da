// assay's own additions to the driver's API, with which Python runs a framework's operators on the
// host, in the device's memory. python/assay_device/driver.py is the other end.
#include <fmt/core.h>

#include <span>

#include "emulator/cuda/api/modules.h"
#include "emulator/cuda/api/streams.h"
#include "emulator/cuda/entries.h"

namespace assay::emulator::cuda {
namespace {

struct HostAccess {
  Address start;
  size_t bytes;
  bool writes;
  bool exact;  ///< If not, it uses only some of the bytes.
};

Device& device_holding(Address address, size_t bytes) {
  Device& device = *current().device;
  const std::optional<Allocation> allocation = device.find(address);
  if (!allocation || bytes > allocation->bytes - (address - allocation->address)) {
    reject(FaultKind::out_of_bounds,
           fmt::format("a tensor of {} bytes at {:#x} was freed, or leaves its allocation", bytes,
                       address));
  }
  if (bytes > device.settings().largest_transfer) lack("the host cannot hold so large a tensor");
  return device;
}

void attach_framework(Hosting::Listener listener) {
  require(driver().hosting.has_value());
  driver().hosting->listener = listener;
}

void forgive() {
  driver().is_spoiled = false;
  current().deferred = last_error() = ApiStatus::success;
}

void get_data(Address address, size_t bytes, bool writes, std::byte** data) {
  at(data) = device_holding(address, bytes).data(address, bytes, writes);
}

void ask_if_defined(Address address, size_t bytes, bool* is_defined) {
  at(is_defined) = device_holding(address, bytes).is_defined(address, bytes);
}

void get_definedness(Address address, size_t bytes, Definedness* states) {
  std::ranges::copy(device_holding(address, bytes).definedness(address, bytes), states);
}

/// With no states, all are defined.
void put_definedness(Address address, size_t bytes, const Definedness* states, Address source) {
  Device& device = device_holding(address, bytes);
  if (states == nullptr) return device.define(address, bytes);
  device.set_definedness(address, {states, bytes},
                         device.find(source) ? std::optional(source) : std::nullopt);
}

/// The caller does the work itself, unless it is captured: a graph then calls `replay`.
void submit_operator(const char* name, const HostAccess* accesses, size_t count, Stream* stream,
                     void (*replay)()) {
  StreamOperation operation{&at(name)};
  for (const auto& [start, bytes, writes, exact] : std::span(accesses, count)) {
    const Address allocation =
        device_holding(start, bytes).find(start).value_or(Allocation{}).address;
    AllocationUse& use = operation.usage.accesses.emplace_back();
    use = {.allocation = allocation, .writes = writes, .exact = exact};
    use.bytes.append({start - allocation, start - allocation + bytes});
  }
  submit(stream, {.run =
                      [operation, replay] {
                        if (replay != nullptr) without_the_lock(replay);
                        ++current_activity().host_operations;
                        return operation;
                      },
                  .kind = NodeKind::kernel});
}

void add_note(const char* text) { note(&at(text)); }

void add_lack(const char* text) {
  current_activity().unsupported.push_back({.message = &at(text)});
}

void offer_ptx(const char* text) { ptx_of_next_cubin() = &at(text); }

}  // namespace

std::vector<EntryPoint> framework_entries() {
  return {
      runtime_call<attach_framework, Precondition::any_time>("assayAttach"),
      runtime_call<forgive>("assayForgive"),
      runtime_call<get_data>("assayGetData"),
      runtime_call<ask_if_defined>("assayIsDefined"),
      runtime_call<get_definedness>("assayGetDefinedness"),
      runtime_call<put_definedness>("assaySetDefinedness"),
      runtime_call<submit_operator>("assaySubmit"),
      runtime_call<add_note>("assayNote"),
      runtime_call<add_lack>("assayLack"),
      runtime_call<offer_ptx>("assayOfferPtx"),
  };
}

}  // namespace assay::emulator::cuda
