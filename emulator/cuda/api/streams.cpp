#include "emulator/cuda/api/streams.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "emulator/cuda/api/captures.h"
#include "emulator/cuda/api/work.h"
#include "support/text.h"

namespace assay::emulator::cuda {
namespace {

constexpr unsigned non_blocking = 1;

thread_local bool in_callback = false;

/// The host has waited for this much.
void finish(const Clock& clock) {
  DriverState& state = driver();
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

void create_stream_with_flags(Stream** stream, unsigned flags) {
  create_with_priority(stream, flags, 0);
}

void create_stream(Stream** stream) { create_stream_with_flags(stream, 0); }

void destroy_stream(Stream* stream) {
  abandon_capture(driver().streams.get(stream));
  driver().streams.erase(stream);
}

/// What a wait for the stream waits for.
Clock end_of(const Stream& stream) {
  return &stream == stream.context->default_stream ? start_of_next(stream) : stream.position.clock;
}

Stream& stream_to_ask(Stream* handle, std::string_view deed) {
  Stream& stream = stream_to_use(handle);
  check_not_capturing(stream, deed);
  check_safe_beside_captures(deed);
  return stream;
}

void synchronize_stream(Stream* handle) {
  wait_for_stream(stream_to_ask(handle, "a wait for a stream"));
}

void query_stream(Stream* handle) {
  Stream& stream = stream_to_ask(handle, "a query of a stream");
  query(stream.position, end_of(stream));
}

void synchronize_device() {
  check_not_in_callback();
  check_not_capturing(current(), "a wait for the device");
  synchronize();
}

template <class Value, Value Stream::*part>
void get(Stream* stream, Value* value) {
  at(value) = stream_from(stream).*part;
}

void get_context(Stream* stream, Context** context, void** green_context) {
  get<Context*, &Stream::context>(stream, context);
  offer(green_context, nullptr);
}

void get_stream_device(Stream* stream, int* device) {
  stream_from(stream);
  at(device) = 0;
}

void get_priority_range(int* least, int* greatest) {
  offer(least, 0);
  offer(greatest, 0);
}

/// Which streams may use managed memory matters only to a device that the host cannot share it
/// with.
void attach_memory(Stream* stream) {
  check_not_capturing(stream_to_use(stream), "an attachment of memory");
}

/// A stream's attributes are all hints.
void set_stream_attribute(Stream* stream, LaunchAttribute::Id id, const void* value) {
  using enum LaunchAttribute::Id;
  stream_from(stream);
  require(value != nullptr &&
          contains(std::array{access_policy, waiting_policy, priority, memory_domain_map,
                              memory_domain, nvlink_scheduling},
                   id));
}

void launch_host_function(Stream* stream, void (*function)(void*), void* data) {
  require(function != nullptr);
  submit(stream, host_work([=] { function(data); }));
}

void add_callback(Stream* stream, void (*callback)(Stream*, ApiStatus, void*), void* data,
                  unsigned flags) {
  require(callback != nullptr && flags == 0);
  check_not_capturing(stream_to_use(stream), "a callback that takes a status");
  submit(stream, host_work([=] { callback(stream, ApiStatus::success, data); }));
}

}  // namespace

Work host_work(std::function<void()> function) {
  return {.run =
              [function = std::move(function)] {
                in_callback = true;
                without_the_lock(function);
                in_callback = false;
                return StreamOperation{};
              },
          .kind = NodeKind::host};
}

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

Stream& stream_to_use(Stream* handle) {
  check_not_in_callback();
  Stream& stream = stream_from(handle);
  check_usable(stream);
  return stream;
}

bool is_blocking(const Stream& stream) { return stream.flags != non_blocking; }

void check_not_in_callback() {
  if (!in_callback) return;
  reject(FaultKind::invalid_launch, "invalid call: a function that a stream runs calls CUDA",
         ApiStatus::not_permitted);
}

Clock start_of_next(const Stream& stream) {
  const Context& context = *stream.context;
  Clock clock = stream.position.clock;
  if (&stream == context.default_stream) {
    driver().timeline.join(clock, context.blocking_work);
  } else if (is_blocking(stream) && context.default_stream != nullptr) {
    driver().timeline.join(clock, context.default_stream->position.clock);
  }
  return clock;
}

void extend(Stream& stream, const Clock& clock) {
  const Timeline& timeline = driver().timeline;
  timeline.join(stream.position.clock, clock);
  timeline.join(stream.context->all_work, clock);
  if (is_blocking(stream)) timeline.join(stream.context->blocking_work, clock);
}

Turn take_turn(Stream& stream) {
  Turn turn{stream.line, start_of_next(stream), stream.name};
  driver().timeline.advance(turn.line, turn.clock);
  extend(stream, turn.clock);
  return turn;
}

void perform(const Work& work, const Turn& turn) {
  if (work.kind == NodeKind::host) {
    Clock before = turn.clock;
    --before[turn.line];
    let_host_know(before);
    work.run();
    return finish(turn.clock);
  }
  Context& context = current();
  StreamOperation operation = [&] {
    const DeviceAtWork working;
    return work.run();
  }();
  if (context.sticky != ApiStatus::success) return finish(context);
  if (!context.device->settings().check_races) return;
  const bool signals = std::ranges::any_of(operation.usage.accesses, &AllocationUse::signals);
  context.hazards.add(std::move(operation), turn);
  if (signals) let_host_know(turn.clock);
}

void submit(Stream* handle, Work work) {
  Stream& stream = stream_to_use(handle);
  if (stream.position.capture == nullptr) return perform(work, take_turn(stream));
  std::vector<GraphNode>& nodes = stream.position.capture->graph->nodes;
  std::vector<size_t> after = std::exchange(stream.position.nodes, {nodes.size()});
  nodes.push_back({std::move(work), std::move(after)});
}

void finish(const Context& context) { finish(context.all_work); }

void wait_for(const Clock& clock) {
  finish(clock);
  driver().waited = true;
  const ApiStatus fault = std::exchange(current().deferred, ApiStatus::success);
  require(fault == ApiStatus::success, fault);
}

void synchronize() { wait_for(current().all_work); }

void wait_for_stream(const Stream& stream) { wait_for(end_of(stream)); }

void query(StreamPosition& position, const Clock& clock) {
  const Timeline& timeline = driver().timeline;
  if (!timeline.has_finished(clock) && timeline.has_finished(position.not_ready)) {
    position.not_ready = clock;
    throw ApiFailure{ApiStatus::not_ready};
  }
  wait_for(clock);
}

std::vector<EntryPoint> stream_entries() {
  constexpr auto get_flags = get<unsigned, &Stream::flags>;
  constexpr auto get_id = get<uint64_t, &Stream::id>;
  constexpr auto get_priority = get<int, &Stream::priority>;
  return {
      driver_call<synchronize_device>("cuCtxSynchronize cuCtxSynchronize_v2"),
      driver_call<get_priority_range>("cuCtxGetStreamPriorityRange"),
      driver_call<create_stream_with_flags>("cuStreamCreate"),
      driver_call<create_with_priority>("cuStreamCreateWithPriority"),
      driver_call<destroy_stream>("cuStreamDestroy cuStreamDestroy_v2"),
      driver_call<synchronize_stream>("cuStreamSynchronize"),
      driver_call<query_stream>("cuStreamQuery"),
      driver_call<get_flags>("cuStreamGetFlags"),
      driver_call<get_id>("cuStreamGetId"),
      driver_call<get_priority>("cuStreamGetPriority"),
      driver_call<get<Context*, &Stream::context>>("cuStreamGetCtx"),
      driver_call<get_context>("cuStreamGetCtx_v2"),
      driver_call<get_stream_device>("cuStreamGetDevice"),
      driver_call<attach_memory>("cuStreamAttachMemAsync"),
      driver_call<set_stream_attribute>("cuStreamSetAttribute"),
      driver_call<add_callback>("cuStreamAddCallback"),
      driver_call<launch_host_function>("cuLaunchHostFunc"),

      runtime_call<synchronize_device>("cudaDeviceSynchronize cudaThreadSynchronize"),
      runtime_call<get_priority_range>("cudaDeviceGetStreamPriorityRange"),
      runtime_call<create_stream>("cudaStreamCreate"),
      runtime_call<create_stream_with_flags>("cudaStreamCreateWithFlags"),
      runtime_call<create_with_priority>("cudaStreamCreateWithPriority"),
      runtime_call<destroy_stream>("cudaStreamDestroy"),
      runtime_call<synchronize_stream>("cudaStreamSynchronize"),
      runtime_call<query_stream>("cudaStreamQuery"),
      runtime_call<get_flags>("cudaStreamGetFlags"),
      runtime_call<get_id>("cudaStreamGetId"),
      runtime_call<get_priority>("cudaStreamGetPriority"),
      runtime_call<get_stream_device>("cudaStreamGetDevice"),
      runtime_call<attach_memory>("cudaStreamAttachMemAsync"),
      runtime_call<set_stream_attribute>("cudaStreamSetAttribute"),
      runtime_call<add_callback>("cudaStreamAddCallback"),
      runtime_call<launch_host_function>("cudaLaunchHostFunc"),
  };
}

}  // namespace assay::emulator::cuda
