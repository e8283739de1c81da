#include "emulator/cuda/streams.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <utility>

#include "emulator/cuda/entries.h"

namespace assay::emulator::cuda {
namespace {

constexpr unsigned non_blocking = 1;
constexpr unsigned without_timing = 2;

/// The host has waited for this much.
void finish(const Clock& clock) {
  Driver& state = driver();
  if (!state.timeline.finish(clock)) return;
  state.contexts.for_each([&](Context& context) { context.hazards.retire(state.timeline); });
}

/// A function of the host's, or a flag in its memory, may tell it how far the work has come.
void let_host_know(const Clock& clock) {
  if (driver().timeline.has_finished(clock)) return;
  note("a missing wait for work that a callback, or a flag in host memory, may have stood in for");
  finish(clock);
}

Stream* make_stream(std::string name, uint64_t id = 0, unsigned flags = 0, int priority = 0) {
  return driver().streams.make(&current(), driver().timeline.new_line(), std::move(name), id, flags,
                               priority);
}

void create_with_priority(Stream** stream, unsigned flags, int priority) {
  require(flags <= non_blocking);
  current().has_had_streams = true;
  const uint64_t id = ++driver().streams_made;
  at(stream) = make_stream(fmt::format("stream {}", id), id, flags, priority);
}

void create_with_flags(Stream** stream, unsigned flags) { create_with_priority(stream, flags, 0); }

void create(Stream** stream) { create_with_flags(stream, 0); }

void destroy(Stream* stream) { driver().streams.erase(stream); }

/// What a wait for the stream waits for.
Clock end_of(const Stream& stream) {
  require(stream.position.capture == nullptr, Status::capture_unsupported);
  return &stream == stream.context->default_stream ? start_of_next(stream) : stream.position.clock;
}

void wait_for(const Clock& clock) {
  finish(clock);
  driver().waited = true;
  current();
}

/// Unfinished work is not ready at the first asking, so a program that ignores the answer has not
/// waited.
void query(Position& position, const Clock& clock) {
  position.was_not_ready = !position.was_not_ready && !driver().timeline.has_finished(clock);
  require(!position.was_not_ready, Status::not_ready);
  wait_for(clock);
}

void query_stream(Stream* handle) {
  Stream& stream = stream_from(handle);
  query(stream.position, end_of(stream));
}

template <class Value, Value Stream::*part>
void get(Stream* stream, Value* value) {
  at(value) = stream_from(stream).*part;
}

void get_context(Stream* stream, Context** context, void** green_context) {
  get<Context*, &Stream::context>(stream, context);
  offer(green_context, nullptr);
}

void get_device(Stream* stream, int* device) {
  stream_from(stream);
  at(device) = 0;
}

void get_priority_range(int* least, int* greatest) {
  offer(least, 0);
  offer(greatest, 0);
}

void check_stream(Stream* stream) { stream_from(stream); }

/// The function may wait for another thread that is calling us.
Work unlocked(std::function<void()> function) {
  return {.run =
              [function = std::move(function)] {
                driver().mutex.unlock();
                function();
                driver().mutex.lock();
                return Operation{};
              },
          .on_host = true};
}

void launch_host_function(Stream* stream, void (*function)(void*), void* data) {
  require(function != nullptr);
  submit(stream, unlocked([=] { function(data); }));
}

void add_callback(Stream* stream, void (*callback)(Stream*, Status, void*), void* data) {
  require(callback != nullptr);
  submit(stream, unlocked([=] { callback(stream, Status::success, data); }));
}

void create_event_with_flags(Event** event, unsigned flags) {
  at(event) = driver().events.make(&current(), flags);
}

void create_event(Event** event) { create_event_with_flags(event, 0); }

void destroy_event(Event* event) { driver().events.erase(event); }

void record(Event* handle, Stream* in) {
  Event& event = driver().events.get(handle);
  Stream& stream = stream_from(in);
  if (stream.position.capture == nullptr) extend(stream, start_of_next(stream));
  event.position = stream.position;
  event.position.was_not_ready = false;
  if (event.position.capture != nullptr) return;
  const auto now = std::chrono::steady_clock::now().time_since_epoch();
  event.seconds = std::chrono::duration<double>(now).count();
}

/// Waiting for a captured event brings a stream into the capture.
void make_stream_wait(Stream* handle, Event* event) {
  Stream& stream = stream_from(handle);
  const Position& awaited = driver().events.get(event).position;
  if (awaited.capture != nullptr) {
    stream.position.capture = awaited.capture;
    std::ranges::copy(awaited.nodes, std::back_inserter(stream.position.nodes));
    return;
  }
  extend(stream, start_of_next(stream));
  extend(stream, awaited.clock);
}

void wait_for_event(Event* event) { wait_for(driver().events.get(event).position.clock); }

void query_event(Event* event) {
  Position& position = driver().events.get(event).position;
  query(position, position.clock);
}

/// Only an event that has finished has one.
double time_of(Event* handle) {
  const Event& event = driver().events.get(handle);
  if (!event.seconds || (event.flags & without_timing) != 0) throw Failure{Status::invalid_handle};
  finish(event.position.clock);
  return *event.seconds;
}

/// A constant would be more plainly false, but programs divide by this and loop until it grows.
void get_elapsed_time(float* milliseconds, Event* start, Event* end) {
  current();
  at(milliseconds) = static_cast<float>((time_of(end) - time_of(start)) * 1e3);
  note("times between events are the emulator's own, and say nothing of a GPU's speed");
}

}  // namespace

bool& means_own_stream() {
  thread_local bool means = false;
  return means;
}

Stream& stream_from(Stream* handle) {
  Context& context = current();
  const auto number = reinterpret_cast<uintptr_t>(handle);
  if (number > 2) return driver().streams.get(handle);
  const bool own = number == 2 || (number == 0 && means_own_stream());
  context.has_had_streams |= own;
  Stream*& stream = own ? context.own_streams[std::this_thread::get_id()] : context.default_stream;
  if (stream == nullptr) stream = make_stream(own ? "a thread's own stream" : "the default stream");
  return *stream;
}

Clock start_of_next(const Stream& stream) {
  const Context& context = *stream.context;
  Clock clock = stream.position.clock;
  if (&stream == context.default_stream) {
    driver().timeline.join(clock, context.blocking_work);
  } else if (stream.flags != non_blocking && context.default_stream != nullptr) {
    driver().timeline.join(clock, context.default_stream->position.clock);
  }
  return clock;
}

void extend(Stream& stream, const Clock& clock) {
  const Timeline& timeline = driver().timeline;
  timeline.join(stream.position.clock, clock);
  timeline.join(stream.context->all_work, clock);
  if (stream.flags != non_blocking) timeline.join(stream.context->blocking_work, clock);
}

void perform(const Work& work, const Turn& turn) {
  if (work.on_host) {
    Clock before = turn.clock;
    --before[turn.line];
    let_host_know(before);
    work.run();
    return finish(turn.clock);
  }
  Context& context = current();
  Operation operation = [&] {
    const DeviceAtWork working;
    return work.run();
  }();
  if (context.sticky != Status::success) return finish(context);
  if (!context.device->settings().check_races) return;
  const bool signals = std::ranges::any_of(operation.usage.touches, &Touch::signals);
  context.hazards.add(std::move(operation), turn);
  if (signals) let_host_know(turn.clock);
}

void submit(Stream* handle, Work work) {
  Stream& stream = stream_from(handle);
  if (Graph* graph = stream.position.capture) {
    const size_t number = graph->nodes.size();
    graph->nodes.push_back(
        {std::move(work), stream.line, std::exchange(stream.position.nodes, {number})});
    return;
  }
  Turn turn{stream.line, start_of_next(stream), stream.name};
  driver().timeline.advance(turn.line, turn.clock);
  extend(stream, turn.clock);
  perform(work, turn);
}

void finish(const Context& context) { finish(context.all_work); }

void synchronize() { wait_for(current().all_work); }

void wait_for_stream(Stream* handle) { wait_for(end_of(stream_from(handle))); }

std::vector<Entry> stream_entries() {
  constexpr auto get_flags = get<unsigned, &Stream::flags>;
  constexpr auto get_id = get<uint64_t, &Stream::id>;
  constexpr auto get_priority = get<int, &Stream::priority>;
  return {
      driver_call<synchronize>("cuCtxSynchronize cuCtxSynchronize_v2"),
      driver_call<get_priority_range>("cuCtxGetStreamPriorityRange"),
      driver_call<create_with_flags>("cuStreamCreate"),
      driver_call<create_with_priority>("cuStreamCreateWithPriority"),
      driver_call<destroy>("cuStreamDestroy cuStreamDestroy_v2"),
      driver_call<wait_for_stream>("cuStreamSynchronize"),
      driver_call<query_stream>("cuStreamQuery"),
      driver_call<make_stream_wait>("cuStreamWaitEvent"),
      driver_call<get_flags>("cuStreamGetFlags"),
      driver_call<get_id>("cuStreamGetId"),
      driver_call<get_priority>("cuStreamGetPriority"),
      driver_call<get<Context*, &Stream::context>>("cuStreamGetCtx"),
      driver_call<get_context>("cuStreamGetCtx_v2"),
      driver_call<get_device>("cuStreamGetDevice"),
      driver_call<check_stream>("cuStreamAttachMemAsync cuStreamSetAttribute"),
      driver_call<add_callback>("cuStreamAddCallback"),
      driver_call<launch_host_function>("cuLaunchHostFunc"),
      driver_call<create_event_with_flags>("cuEventCreate"),
      driver_call<destroy_event>("cuEventDestroy cuEventDestroy_v2"),
      driver_call<record>("cuEventRecord cuEventRecordWithFlags"),
      driver_call<wait_for_event>("cuEventSynchronize"),
      driver_call<query_event>("cuEventQuery"),
      driver_call<get_elapsed_time>("cuEventElapsedTime cuEventElapsedTime_v2"),

      runtime_call<synchronize>("cudaDeviceSynchronize cudaThreadSynchronize"),
      runtime_call<get_priority_range>("cudaDeviceGetStreamPriorityRange"),
      runtime_call<create>("cudaStreamCreate"),
      runtime_call<create_with_flags>("cudaStreamCreateWithFlags"),
      runtime_call<create_with_priority>("cudaStreamCreateWithPriority"),
      runtime_call<destroy>("cudaStreamDestroy"),
      runtime_call<wait_for_stream>("cudaStreamSynchronize"),
      runtime_call<query_stream>("cudaStreamQuery"),
      runtime_call<make_stream_wait>("cudaStreamWaitEvent"),
      runtime_call<get_flags>("cudaStreamGetFlags"),
      runtime_call<get_id>("cudaStreamGetId"),
      runtime_call<get_priority>("cudaStreamGetPriority"),
      runtime_call<get_device>("cudaStreamGetDevice"),
      runtime_call<check_stream>("cudaStreamAttachMemAsync cudaStreamSetAttribute"),
      runtime_call<add_callback>("cudaStreamAddCallback"),
      runtime_call<launch_host_function>("cudaLaunchHostFunc"),
      runtime_call<create_event>("cudaEventCreate"),
      runtime_call<create_event_with_flags>("cudaEventCreateWithFlags"),
      runtime_call<destroy_event>("cudaEventDestroy"),
      runtime_call<record>("cudaEventRecord cudaEventRecordWithFlags"),
      runtime_call<wait_for_event>("cudaEventSynchronize"),
      runtime_call<query_event>("cudaEventQuery"),
      runtime_call<get_elapsed_time>("cudaEventElapsedTime cudaEventElapsedTime_v2"),
  };
}

}  // namespace assay::emulator::cuda
