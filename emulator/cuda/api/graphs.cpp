// Graphs that are captured from streams, and replayed in the order of capture.
// Graphs built or edited node by node are not emulated.
#include "emulator/cuda/api/captures.h"
#include "emulator/cuda/api/streams.h"
#include "emulator/cuda/entries.h"

namespace assay::emulator::cuda {
namespace {

/// An executable graph has lines of its own. No flag matters: they are for priorities, uploads,
/// and allocations and launches within a graph, which are not emulated.
void instantiate(CapturedGraph** executable, CapturedGraph* graph) {
  CapturedGraph made{driver().graphs.get(graph).nodes};
  std::map<StreamLine, StreamLine> lines;
  for (GraphNode& node : made.nodes)
    node.line = lines.try_emplace(node.line, driver().timeline.new_line()).first->second;
  at(executable) = driver().graphs.make(std::move(made));
}

/// A launch comes after the stream's work, and after the graph's last launch.
void launch(CapturedGraph* executable, Stream* handle) {
  CapturedGraph& graph = driver().graphs.get(executable);
  Stream& stream = stream_to_use(handle);
  check_not_capturing(stream, "the launch of a graph");
  Timeline& timeline = driver().timeline;
  timeline.join(graph.last_launch, start_of_next(stream));
  std::vector<Turn> turns(graph.nodes.size(), {0, graph.last_launch, "a graph in " + stream.name});
  for (size_t number = 0; number < turns.size(); ++number) {
    Turn& turn = turns[number];
    for (const size_t earlier : graph.nodes[number].after)
      timeline.join(turn.clock, turns[earlier].clock);
    timeline.advance(turn.line = graph.nodes[number].line, turn.clock);
    timeline.join(graph.last_launch, turn.clock);
    stream.context->hazards.end_overlap(turn.line);
  }
  extend(stream, graph.last_launch);
  // While a function of the host's runs, another thread may destroy the graph.
  const std::vector<GraphNode> nodes = graph.nodes;
  for (size_t number = 0; number < nodes.size(); ++number) {
    if (current_or_null()->sticky == ApiStatus::success) perform(nodes[number].work, turns[number]);
  }
}

void check_graph(CapturedGraph* graph) { driver().graphs.get(graph); }

void destroy_graph(CapturedGraph* graph) { driver().graphs.erase(graph); }

void destroy_executable(CapturedGraph* graph) {
  check_safe_beside_captures("the destruction of an executable graph");
  destroy_graph(graph);
}

}  // namespace

std::vector<EntryPoint> graph_entries() {
  return {
      driver_call<instantiate>(
          "cuGraphInstantiate cuGraphInstantiate_v2 cuGraphInstantiateWithFlags"),
      driver_call<check_graph>("cuGraphUpload"),
      driver_call<launch>("cuGraphLaunch"),
      driver_call<destroy_graph>("cuGraphDestroy"),
      driver_call<destroy_executable>("cuGraphExecDestroy"),

      runtime_call<instantiate>("cudaGraphInstantiate cudaGraphInstantiateWithFlags"),
      runtime_call<check_graph>("cudaGraphUpload"),
      runtime_call<launch>("cudaGraphLaunch"),
      runtime_call<destroy_graph>("cudaGraphDestroy"),
      runtime_call<destroy_executable>("cudaGraphExecDestroy"),
  };
}

}  // namespace assay::emulator::cuda
