#include "validation/executors/device_server.h"

#include <unistd.h>

#include <algorithm>

#include "runtime/devices/accelerator.h"

namespace assay::harness {
namespace {

/// On each side of a buffer.
constexpr int64_t guard_bytes = 1 << 16;

gpu::EntryPoints real_driver() {
  gpu::FoundDevice found = find_real_gpu("cuda");
  if (!found.device) fail("there is no GPU for it: {}", found.why_not);
  return std::move(found.entry_points);
}

/// Whole elements of it end where the buffer starts, and start where it ends.
std::string poison_beside(const BufferMessage& buffer, int64_t bytes) {
  std::string poison(static_cast<size_t>(bytes), '\0');
  for (int64_t at = 0; at < bytes; ++at)
    poison[at] = static_cast<char>(buffer.poison >> 8 * (at % buffer.element_bytes));
  return poison;
}

}  // namespace

DeviceServer::DeviceServer() : driver_(real_driver()) {}

std::vector<uint64_t> DeviceServer::begin(const CallRequest& request, bool places_buffers) try {
  request_ = &request;
  reply_ = {};
  if (request.sparse) stop({.extent = Completion::abandoned});
  held_.resize(places_buffers ? request.buffers.size() : 0);
  std::vector<uint64_t> pointers;
  for (size_t i = 0; i < held_.size(); ++i) {
    const BufferMessage& buffer = request.buffers[i];
    if (!buffer.is_held) place(held_[i], buffer);
    pointers.push_back(buffer.is_held ? 0 : held_[i].start() + buffer.origin);
  }
  // A copy from pageable memory may return before it has landed, and another stream would not wait.
  driver_.synchronise();
  return pointers;
} catch (const gpu::DriverError& error) {
  stop_for(error);
}

Reply DeviceServer::end(bool has_results) try {
  driver_.synchronise();
  for (size_t i = 0; i < held_.size() && has_results; ++i)
    reply_.buffers.push_back(contents_of(held_[i], request_->buffers[i]));
  request_ = nullptr;
  return std::move(reply_);
} catch (const gpu::DriverError& error) {
  stop_for(error);
}

void DeviceServer::stop_for(const gpu::DriverError& error) const {
  if (error.cause == gpu::DriverError::Cause::environment) stop({.unsupported = error.what()});
  stop({.fault_kind = std::string(name_of(assay::kind_of(error.cause))), .fault = error.what()});
}

void DeviceServer::stop(Reply last) const {
  last.candidates = reply_.candidates;
  last.candidate = reply_.candidate;
  send_reply(std::move(last), channel_);
  ::_exit(0);
}

void DeviceServer::place(Held& held, const BufferMessage& buffer) {
  const int64_t lead = guard_bytes + ((buffer.offset - buffer.origin) & (guard_bytes - 1));
  if (!held.allocation || held.bytes != buffer.bytes || held.lead != lead) {
    held = {};
    held = {driver_.allocate(lead + buffer.bytes + guard_bytes), lead, buffer.bytes};
  }
  held.result = held.start();
  driver_.upload(*held.allocation, poison_beside(buffer, lead).data(), lead);
  driver_.upload(held.start(), buffer.content.data(), buffer.bytes);
  driver_.upload(held.start() + buffer.bytes, poison_beside(buffer, guard_bytes).data(),
                 guard_bytes);
}

std::string DeviceServer::read(gpu::Address address, int64_t bytes) {
  std::string content(static_cast<size_t>(bytes), '\0');
  driver_.download(content.data(), address, bytes);
  return content;
}

Contents DeviceServer::contents_of(const Held& held, const BufferMessage& buffer) {
  if (buffer.is_held) return {};
  for (const int64_t first : {buffer.bytes, -guard_bytes}) {
    const std::string guard = read(held.start() + first, guard_bytes);
    const auto changed = std::ranges::mismatch(guard, poison_beside(buffer, guard_bytes)).in1;
    if (changed == guard.end()) continue;
    const int64_t element =
        (first + (changed - guard.begin()) + guard_bytes - buffer.origin) / buffer.element_bytes -
        guard_bytes / buffer.element_bytes;
    stop({.fault_kind = "out_of_bounds",
          .fault = fmt::format("it writes {0}[{1}], which is outside {0}", buffer.name, element)});
  }
  std::string bytes = read(held.result, buffer.bytes);
  if (buffer.access != Direction::read) return {{{0, std::move(bytes)}}};
  if (bytes == buffer.content) return {};
  stop({.fault_kind = "input_modified",
        .fault = fmt::format("it writes {}, which is an input", buffer.name)});
}

}  // namespace assay::harness
