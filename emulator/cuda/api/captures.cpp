#include "emulator/cuda/api/captures.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "emulator/cuda/api/graphs.h"
#include "emulator/cuda/api/streams.h"
#include "emulator/cuda/entries.h"

namespace assay::emulator::cuda {
namespace {

thread_local CaptureMode mode_of_this_thread = CaptureMode::global;

[[noreturn]] void reject_capture(std::string_view cause, ApiStatus status) {
  reject(FaultKind::invalid_launch, fmt::format("invalid capture: {}", cause), status);
}

/// If there are any. Only the first fault of a capture is a finding.
void spoil_all(const std::vector<Capture*>& captures, std::string_view cause, ApiStatus status) {
  if (captures.empty()) return;
  const bool is_news = !std::ranges::all_of(captures, &Capture::invalidated);
  for (Capture* capture : captures) capture->invalidated = true;
  if (is_news) reject_capture(cause, status);
  throw ApiFailure{status};
}

template <class Predicate>
std::vector<Capture*> captures_where(Predicate predicate) {
  std::vector<Capture*> found;
  driver().captures.for_each([&](Capture& capture) {
    if (predicate(capture)) found.push_back(&capture);
  });
  return found;
}

/// The captures that work in this stream would wait for without saying so.
std::vector<Capture*> implicitly_awaited_by(const Stream& stream) {
  if (&stream != stream.context->default_stream) return {};
  return captures_where([&](const Capture& capture) {
    bool blocks = false;
    driver().streams.for_each([&](const Stream& other) {
      blocks |= other.position.capture == &capture && other.context == stream.context &&
                is_blocking(other);
    });
    return blocks;
  });
}

void check_mode(CaptureMode mode) {
  require(mode >= CaptureMode::global && mode <= CaptureMode::relaxed);
}

void begin(Stream* handle, CaptureMode mode) {
  Stream& stream = stream_from(handle);
  check_mode(mode);
  require(stream.position.capture == nullptr, ApiStatus::illegal_state);
  if (&stream == stream.context->default_stream)
    reject_capture("the legacy default stream cannot be captured", ApiStatus::capture_unsupported);
  stream.position.capture =
      driver().captures.make(&stream, mode, std::this_thread::get_id(), ++driver().captures_made);
  stream.position.capture->graph = driver().graphs.make();
}

void begin_globally(Stream* handle) { begin(handle, CaptureMode::global); }

/// Whether the stream in which it began has come after every node.
bool is_joined(const Capture& capture) {
  const std::vector<GraphNode>& nodes = capture.graph->nodes;
  std::vector<bool> awaited(nodes.size());
  for (const size_t last : capture.origin->position.nodes) awaited[last] = true;
  for (size_t number = nodes.size(); number-- > 0;) {
    if (!awaited[number]) return false;
    for (const size_t earlier : nodes[number].after) awaited[earlier] = true;
  }
  return true;
}

void end(Stream* handle, WorkGraph** result) {
  const Stream& stream = stream_from(handle);
  at(result) = nullptr;
  require(stream.position.capture != nullptr, ApiStatus::illegal_state);
  Capture& capture = *stream.position.capture;
  if (capture.origin != &stream) {
    spoil(capture,
          fmt::format("it began in {}, but is ended in {}", capture.origin->name, stream.name),
          ApiStatus::capture_unmatched);
  }
  if (capture.mode != CaptureMode::relaxed && capture.thread != std::this_thread::get_id())
    spoil(capture, "another thread ends it than began it", ApiStatus::capture_wrong_thread);
  const bool invalidated = capture.invalidated;
  const bool joined = is_joined(capture);
  if (joined && !invalidated) *result = std::exchange(capture.graph, nullptr);
  abandon_capture(stream);
  require(!invalidated, ApiStatus::capture_invalidated);
  if (!joined) {
    reject_capture(
        fmt::format("it ends before {} has waited for all the work that was forked from it",
                    stream.name),
        ApiStatus::capture_unjoined);
  }
}

void get_status(Stream* handle, CaptureStatus* status) {
  const Stream& stream = stream_from(handle);
  require(implicitly_awaited_by(stream).empty(), ApiStatus::capture_implicit);
  const Capture* capture = stream.position.capture;
  at(status) = capture == nullptr     ? CaptureStatus::none
               : capture->invalidated ? CaptureStatus::invalidated
                                      : CaptureStatus::active;
}

void get_status_and_id(Stream* handle, CaptureStatus* status, uint64_t* id) {
  get_status(handle, status);
  if (*status == CaptureStatus::active) offer(id, stream_from(handle).position.capture->id);
}

void get_details(Stream* handle, CaptureStatus* status, uint64_t* id, WorkGraph** graph,
                 const void** nodes, size_t* count) {
  get_status_and_id(handle, status, id);
  if (*status != CaptureStatus::active) return;
  const StreamPosition& position = stream_from(handle).position;
  Capture& capture = *position.capture;
  capture.last_told.clear();
  for (const size_t node : position.nodes)
    capture.last_told.push_back(handle_of(*capture.graph, node));
  offer(graph, capture.graph);
  offer(nodes, static_cast<const void*>(capture.last_told.data()));
  offer(count, position.nodes.size());
}

void get_details_with_edges(Stream* handle, CaptureStatus* status, uint64_t* id, WorkGraph** graph,
                            const void** nodes, const void** edges, size_t* count) {
  require(edges == nullptr || nodes != nullptr);
  offer(edges, static_cast<const void*>(nullptr));
  get_details(handle, status, id, graph, nodes, count);
}

void exchange_mode(CaptureMode* mode) {
  check_mode(at(mode));
  std::swap(*mode, mode_of_this_thread);
}

}  // namespace

void spoil(Capture& capture, std::string_view cause, ApiStatus status) {
  if (!std::exchange(capture.invalidated, true)) reject_capture(cause, status);
  throw ApiFailure{status};
}

void check_valid(const Capture& capture) {
  require(!capture.invalidated, ApiStatus::capture_invalidated);
}

void check_safe_beside_captures(std::string_view deed) {
  check_not_in_callback();
  if (mode_of_this_thread == CaptureMode::relaxed) return;
  const std::vector<Capture*> forbidding = captures_where([](const Capture& capture) {
    if (capture.thread == std::this_thread::get_id()) return capture.mode != CaptureMode::relaxed;
    return capture.mode == CaptureMode::global && mode_of_this_thread == CaptureMode::global;
  });
  if (forbidding.empty()) return;
  spoil_all(forbidding,
            fmt::format("{} is made while {} is being captured, in a mode that is not relaxed",
                        deed, forbidding.front()->origin->name),
            ApiStatus::capture_unsupported);
}

void check_not_capturing(const Stream& stream, std::string_view deed) {
  if (stream.position.capture == nullptr) return;
  spoil(*stream.position.capture, fmt::format("{} cannot be captured in {}", deed, stream.name),
        ApiStatus::capture_unsupported);
}

void check_not_capturing(const Context& context, std::string_view deed) {
  spoil_all(
      captures_where([&](const Capture& capture) { return capture.origin->context == &context; }),
      fmt::format("{} is made while a stream is being captured", deed),
      ApiStatus::capture_unsupported);
}

void check_usable(const Stream& stream) {
  if (stream.position.capture != nullptr) check_valid(*stream.position.capture);
  spoil_all(implicitly_awaited_by(stream),
            "the legacy default stream is used while a blocking stream is being captured",
            ApiStatus::capture_implicit);
}

void abandon_capture(const Stream& origin) {
  const Capture* capture = origin.position.capture;
  if (capture == nullptr || capture->origin != &origin) return;
  const auto release = [&](auto& object) {
    if (object.position.capture == capture) object.position = {std::move(object.position.clock)};
  };
  driver().streams.for_each(release);
  driver().events.for_each(release);
  if (capture->graph != nullptr) destroy_graph(capture->graph);
  driver().captures.erase(capture);
}

std::vector<EntryPoint> capture_entries() {
  return {
      driver_call<begin_globally>("cuStreamBeginCapture"),
      driver_call<begin>("cuStreamBeginCapture_v2"),
      driver_call<end>("cuStreamEndCapture"),
      driver_call<get_status>("cuStreamIsCapturing"),
      driver_call<get_status_and_id>("cuStreamGetCaptureInfo"),
      driver_call<get_details>("cuStreamGetCaptureInfo_v2"),
      driver_call<get_details_with_edges>("cuStreamGetCaptureInfo_v3"),
      driver_call<exchange_mode>("cuThreadExchangeStreamCaptureMode"),

      runtime_call<begin>("cudaStreamBeginCapture"),
      runtime_call<end>("cudaStreamEndCapture"),
      runtime_call<get_status>("cudaStreamIsCapturing"),
      runtime_call<get_details>("cudaStreamGetCaptureInfo_v2"),
      runtime_call<get_details_with_edges>("cudaStreamGetCaptureInfo cudaStreamGetCaptureInfo_v3"),
      runtime_call<exchange_mode>("cudaThreadExchangeStreamCaptureMode"),
  };
}

}  // namespace assay::emulator::cuda
