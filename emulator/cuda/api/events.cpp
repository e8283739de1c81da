// Events. A record is a piece of its stream's work, so it is unfinished until the host has waited.
// In a capture it is only a place in the graph, from which another stream may go on.
#include <algorithm>
#include <chrono>
#include <iterator>

#include "emulator/cuda/api/captures.h"
#include "emulator/cuda/api/streams.h"
#include "emulator/cuda/entries.h"

namespace assay::emulator::cuda {
namespace {

constexpr unsigned without_timing = 2;
constexpr unsigned between_processes = 4;

void create_event_with_flags(Event** event, unsigned flags) {
  // HIP's higher flags choose how far a record's fence reaches.
  require(flags < 2 * between_processes || current_settings().amd != nullptr);
  require((flags & between_processes) == 0 || (flags & without_timing) != 0);
  at(event) = driver().events.make(&current(), flags);
}

void create_event(Event** event) { create_event_with_flags(event, 0); }

void destroy_event(Event* event) { driver().events.erase(event); }

/// The one flag of a record or a wait makes it a node of the graph that is being captured.
void check_flags(unsigned flags, const Stream& stream) {
  constexpr unsigned external = 1;
  if (flags == 0) return;
  require(flags == external && stream.position.capture != nullptr);
  lack("events as nodes of a graph are not emulated");
}

void record_with_flags(Event* handle, Stream* in, unsigned flags) {
  Event& event = driver().events.get(handle);
  Stream& stream = stream_to_use(in);
  require(event.context == stream.context, ApiStatus::invalid_handle);
  check_flags(flags, stream);
  event.was_captured = stream.position.capture != nullptr;
  if (!event.was_captured) take_turn(stream);
  event.position = stream.position;
  event.position.not_ready.clear();
  const auto now = std::chrono::steady_clock::now().time_since_epoch();
  event.seconds = std::chrono::duration<double>(now).count();
}

void record_event(Event* event, Stream* stream) { record_with_flags(event, stream, 0); }

/// Waiting for a captured event brings a stream into the capture.
void follow_into_capture(Stream& stream, const StreamPosition& awaited) {
  Capture& capture = *awaited.capture;
  check_valid(capture);
  if (&stream == stream.context->default_stream) {
    spoil(capture, "the legacy default stream waits for a captured event",
          ApiStatus::capture_implicit);
  }
  if (stream.position.capture != nullptr && stream.position.capture != &capture) {
    stream.position.capture->invalidated = true;
    spoil(capture, stream.name + " waits for an event of another capture",
          ApiStatus::capture_merge);
  }
  stream.position.capture = &capture;
  std::ranges::copy(awaited.nodes, std::back_inserter(stream.position.nodes));
}

void make_stream_wait(Stream* handle, Event* awaited, unsigned flags) {
  const Event& event = driver().events.get(awaited);
  Stream& stream = stream_to_use(handle);
  check_flags(flags, stream);
  if (event.position.capture != nullptr) return follow_into_capture(stream, event.position);
  require(!event.was_captured);
  if (stream.position.capture == nullptr) {
    extend(stream, start_of_next(stream));
    extend(stream, event.position.clock);
  } else if (event.seconds) {
    spoil(*stream.position.capture,
          stream.name + " waits for an event that was recorded outside the capture",
          ApiStatus::capture_isolation);
  }
}

/// A captured record never happens, not even when its graph runs.
Event& event_to_ask(Event* handle) {
  Event& event = driver().events.get(handle);
  if (event.position.capture != nullptr)
    spoil(*event.position.capture, "the host asks about a captured event",
          ApiStatus::captured_event);
  require(!event.was_captured);
  return event;
}

void wait_for_event(Event* handle) {
  const Event& event = event_to_ask(handle);
  check_safe_beside_captures("a wait for an event");
  wait_for(event.position.clock);
}

void query_event(Event* handle) {
  StreamPosition& position = event_to_ask(handle).position;
  check_safe_beside_captures("a query of an event");
  query(position, position.clock);
}

double time_of(const Event& event) {
  if (!event.seconds || (event.flags & without_timing) != 0)
    throw ApiFailure{ApiStatus::invalid_handle};
  return *event.seconds;
}

/// A constant would be more plainly false, but programs divide by this and loop until it grows.
void get_elapsed_time(float* milliseconds, Event* first, Event* second) {
  current();
  require(milliseconds != nullptr);
  const Event& start = event_to_ask(first);
  Event& end = event_to_ask(second);
  const double seconds = time_of(end) - time_of(start);
  Clock both = start.position.clock;
  driver().timeline.join(both, end.position.clock);
  query(end.position, both);
  *milliseconds = static_cast<float>(seconds * 1e3);
  note("times between events are the emulator's own, and say nothing of a GPU's speed");
}

}  // namespace

std::vector<EntryPoint> event_entries() {
  return {
      driver_call<create_event_with_flags>("cuEventCreate"),
      driver_call<destroy_event>("cuEventDestroy cuEventDestroy_v2"),
      driver_call<record_event>("cuEventRecord"),
      driver_call<record_with_flags>("cuEventRecordWithFlags"),
      driver_call<make_stream_wait>("cuStreamWaitEvent"),
      driver_call<wait_for_event>("cuEventSynchronize"),
      driver_call<query_event>("cuEventQuery"),
      driver_call<get_elapsed_time>("cuEventElapsedTime cuEventElapsedTime_v2"),

      runtime_call<create_event>("cudaEventCreate"),
      runtime_call<create_event_with_flags>("cudaEventCreateWithFlags"),
      runtime_call<destroy_event>("cudaEventDestroy"),
      runtime_call<record_event>("cudaEventRecord"),
      runtime_call<record_with_flags>("cudaEventRecordWithFlags"),
      runtime_call<make_stream_wait>("cudaStreamWaitEvent"),
      runtime_call<wait_for_event>("cudaEventSynchronize"),
      runtime_call<query_event>("cudaEventQuery"),
      runtime_call<get_elapsed_time>("cudaEventElapsedTime cudaEventElapsedTime_v2"),
  };
}

}  // namespace assay::emulator::cuda
