// Graphs that are captured from streams, and replayed in the order of capture.
// Graphs built or edited node by node are not emulated.
#include "emulator/cuda/entries.h"
#include "emulator/cuda/streams.h"

namespace assay::emulator::cuda {
namespace {

void begin_capture(Stream* handle) {
  Stream& stream = stream_from(handle);
  require(stream.position.capture == nullptr, Status::illegal_state);
  if (&stream == current().default_stream) lack("capturing a default stream is not emulated");
  stream.position.capture = driver().graphs.make();
}

void end_capture(Stream* handle, Graph** result) {
  Graph* graph = stream_from(handle).position.capture;
  require(graph != nullptr, Status::illegal_state);
  const auto release = [&](auto& object) {
    if (object.position.capture == graph) object.position = {std::move(object.position.clock)};
  };
  driver().streams.for_each(release);
  driver().events.for_each(release);
  at(result) = graph;
}

void is_capturing(Stream* stream, int* active) {
  at(active) = stream_from(stream).position.capture != nullptr ? 1 : 0;
}

/// Copies the nodes of `part`, on lines of their own, to come after `last`. Adds them to it.
void append(Graph& graph, const Graph& part, std::vector<size_t>& last) {
  const size_t first = graph.nodes.size();
  std::map<Line, Line> lines;
  for (Node node : part.nodes) {
    node.line = lines.try_emplace(node.line, driver().timeline.new_line()).first->second;
    for (size_t& earlier : node.after) earlier += first;
    if (node.after.empty()) node.after = last;
    graph.nodes.push_back(std::move(node));
  }
  for (size_t node = first; node < graph.nodes.size(); ++node) last.push_back(node);
}

void instantiate(Graph** executable, Graph* graph) {
  Graph made;
  std::vector<size_t> none;
  append(made, driver().graphs.get(graph), none);
  at(executable) = driver().graphs.make(std::move(made));
}

/// A launch comes after the stream's work, and after the graph's last launch.
void launch(Graph* executable, Stream* handle) {
  Graph& graph = driver().graphs.get(executable);
  Stream& stream = stream_from(handle);
  if (stream.position.capture != nullptr)
    return append(*stream.position.capture, graph, stream.position.nodes);
  Timeline& timeline = driver().timeline;
  timeline.join(graph.last_launch, start_of_next(stream));
  std::vector<Turn> turns(graph.nodes.size(), {0, graph.last_launch, "a graph in " + stream.name});
  for (size_t number = 0; number < turns.size(); ++number) {
    Turn& turn = turns[number];
    for (const size_t earlier : graph.nodes[number].after)
      timeline.join(turn.clock, turns[earlier].clock);
    timeline.advance(turn.line = graph.nodes[number].line, turn.clock);
    timeline.join(graph.last_launch, turn.clock);
  }
  extend(stream, graph.last_launch);
  // While a function of the host's runs, another thread may destroy the graph.
  const std::vector<Node> nodes = graph.nodes;
  for (size_t number = 0; number < nodes.size(); ++number) {
    if (current_or_null()->sticky == Status::success) perform(nodes[number].work, turns[number]);
  }
}

void check_graph(Graph* graph) { driver().graphs.get(graph); }

void destroy(Graph* graph) { driver().graphs.erase(graph); }

}  // namespace

std::vector<Entry> graph_entries() {
  return {
      driver_call<begin_capture>("cuStreamBeginCapture cuStreamBeginCapture_v2"),
      driver_call<end_capture>("cuStreamEndCapture"),
      driver_call<is_capturing>("cuStreamIsCapturing"),
      driver_call<instantiate>(
          "cuGraphInstantiate cuGraphInstantiate_v2 cuGraphInstantiateWithFlags"),
      driver_call<check_graph>("cuGraphUpload"),
      driver_call<launch>("cuGraphLaunch"),
      driver_call<destroy>("cuGraphDestroy cuGraphExecDestroy"),

      runtime_call<begin_capture>("cudaStreamBeginCapture"),
      runtime_call<end_capture>("cudaStreamEndCapture"),
      runtime_call<is_capturing>("cudaStreamIsCapturing"),
      runtime_call<instantiate>("cudaGraphInstantiate cudaGraphInstantiateWithFlags"),
      runtime_call<check_graph>("cudaGraphUpload"),
      runtime_call<launch>("cudaGraphLaunch"),
      runtime_call<destroy>("cudaGraphDestroy cudaGraphExecDestroy"),
  };
}

}  // namespace assay::emulator::cuda
