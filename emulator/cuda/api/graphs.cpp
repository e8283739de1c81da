// Graphs, whether captured or built node by node, and their launches. Nodes run one after another,
// but only their dependencies order them for the check of races.
#include "emulator/cuda/api/graphs.h"

#include <algorithm>
#include <span>

#include "emulator/cuda/api/captures.h"
#include "emulator/cuda/api/streams.h"
#include "emulator/cuda/api/work.h"

namespace assay::emulator::cuda {
namespace {

using Nodes = std::span<NodeHandle* const>;

Work no_work() {
  return {.run = [] { return StreamOperation{}; }};
}

size_t number_in(const WorkGraph& graph, const NodeHandle* handle) {
  const NodeHandle& node = driver().nodes.get(handle, ApiStatus::invalid_value);
  require(node.graph == &graph);
  return node.number;
}

GraphNode& node_of(const NodeHandle* handle) {
  const NodeHandle& node = driver().nodes.get(handle, ApiStatus::invalid_value);
  return node.graph->nodes[node.number];
}

WorkGraph& graph_from(const WorkGraph* handle) {
  return driver().graphs.get(handle, ApiStatus::invalid_value);
}

std::vector<size_t> numbers_in(const WorkGraph& graph, NodeHandle* const* nodes, size_t count) {
  require(nodes != nullptr || count == 0);
  std::vector<size_t> numbers;
  numbers.reserve(count);
  for (const NodeHandle* node : Nodes(nodes, count)) numbers.push_back(number_in(graph, node));
  return numbers;
}

void create_graph(WorkGraph** graph, unsigned flags) {
  require(flags == 0);
  current().has_had_streams = true;
  at(graph) = driver().graphs.make();
}

void clone_graph(WorkGraph** clone, WorkGraph* graph) {
  at(clone) = driver().graphs.make(graph_from(graph).nodes);
}

Work driver_kernel(const KernelNodeParameters* given) {
  return kernel_work(Precondition::driver, at(given));
}
Work runtime_kernel(const KernelNodeParameters* given) {
  return kernel_work(Precondition::runtime, at(given));
}
Work driver_copy(const DriverCopy3d* given) { return copy_work(at(given)); }
Work runtime_copy(const RuntimeCopy3d* given) { return copy_work(at(given)); }
Work plain_copy(Address to, Address from, size_t bytes, CopyKind kind) {
  return copy_work(to, from, bytes, kind);
}
Work node_fill(const FillNodeParameters* given) { return fill_work(at(given)); }
Work host_function(const HostNodeParameters* given) {
  require(at(given).function != nullptr);
  return host_work([call = *given] { call.function(call.data); });
}

/// The three entry points of each kind of node. Each ends in the arguments of `make`.
template <auto make>
struct NodeCalls;

template <class... Parameters, Work (*make)(Parameters...)>
struct NodeCalls<make> {
  static void add(NodeHandle** node, WorkGraph* handle, NodeHandle* const* after, size_t count,
                  Parameters... arguments) {
    WorkGraph& graph = graph_from(handle);
    require(node != nullptr);
    std::vector<size_t> earlier = numbers_in(graph, after, count);
    graph.nodes.emplace_back(make(arguments...), std::move(earlier));
    *node = handle_of(graph, graph.nodes.size() - 1);
  }

  static void set(NodeHandle* node, Parameters... arguments) {
    replace(node_of(node), make(arguments...));
  }

  static void set_in_executable(WorkGraph* handle, NodeHandle* node, Parameters... arguments) {
    WorkGraph& executable = graph_from(handle);
    const NodeHandle& original = driver().nodes.get(node, ApiStatus::invalid_value);
    require(original.graph == executable.original && original.number < executable.nodes.size());
    replace(executable.nodes[original.number], make(arguments...));
  }

  static void replace(GraphNode& node, Work work) {
    require(node.work.kind == work.kind);
    node.work = std::move(work);
  }
};

/// The child's nodes are copied in, and the node that stands for it comes after them all.
void add_child(NodeHandle** node, WorkGraph* handle, NodeHandle* const* after, size_t count,
               WorkGraph* child) {
  WorkGraph& graph = graph_from(handle);
  require(node != nullptr);
  std::vector<GraphNode> inner = graph_from(child).nodes;
  const size_t start = graph.nodes.size();
  GraphNode end{no_work(), {start}, start};
  end.work.kind = NodeKind::child;
  graph.nodes.emplace_back(no_work(), numbers_in(graph, after, count), std::nullopt, true);
  for (GraphNode& each : inner) {
    for (size_t& earlier : each.after) earlier += start + 1;
    each.after.push_back(start);
    end.after.push_back(graph.nodes.size());
    graph.nodes.emplace_back(std::move(each.work), std::move(each.after), std::nullopt, true);
  }
  graph.nodes.push_back(std::move(end));
  *node = handle_of(graph, graph.nodes.size() - 1);
}

void add_edges(WorkGraph* handle, NodeHandle* const* from, NodeHandle* const* to, size_t count) {
  WorkGraph& graph = graph_from(handle);
  const std::vector<size_t> sources = numbers_in(graph, from, count);
  const std::vector<size_t> targets = numbers_in(graph, to, count);
  for (size_t edge = 0; edge < count; ++edge) {
    const size_t target = graph.nodes[targets[edge]].start.value_or(targets[edge]);
    graph.nodes[target].after.push_back(sources[edge]);
  }
}

void add_edges_with_data(WorkGraph* graph, NodeHandle* const* from, NodeHandle* const* to,
                         const uint64_t* data, size_t count) {
  if (data != nullptr && std::count(data, data + count, 0) != static_cast<ptrdiff_t>(count))
    lack("programmatic edges of a graph are not emulated");
  add_edges(graph, from, to, count);
}

/// CUDA 13 gave the old name to the form with data. No address is as low as a count.
void add_edges_in_either_form(WorkGraph* graph, NodeHandle* const* from, NodeHandle* const* to,
                              Address data_or_count, size_t count) {
  constexpr Address lowest_address = 1 << 16;
  if (from == nullptr) return;
  if (data_or_count > 0 && data_or_count < lowest_address)
    return add_edges(graph, from, to, data_or_count);
  add_edges_with_data(graph, from, to, static_cast<uint64_t*>(pointer_to(data_or_count)), count);
}

template <bool only_roots>
void list_nodes(WorkGraph* handle, NodeHandle** nodes, size_t* count) {
  WorkGraph& graph = graph_from(handle);
  const size_t room = nodes == nullptr ? SIZE_MAX : at(count);
  if (nodes != nullptr) std::fill_n(nodes, room, nullptr);
  at(count) = 0;
  for (size_t number = 0; number < graph.nodes.size() && *count < room; ++number) {
    const GraphNode& node = graph.nodes[number];
    if (node.is_inner || (only_roots && !graph.nodes[node.start.value_or(number)].after.empty()))
      continue;
    if (nodes != nullptr) nodes[*count] = handle_of(graph, number);
    ++*count;
  }
}

void get_kind(NodeHandle* node, NodeKind* kind) { at(kind) = node_of(node).work.kind; }

/// Each node after all that it depends on. Fails on a cycle.
std::vector<size_t> order_of(const std::vector<GraphNode>& nodes) {
  std::vector<std::vector<size_t>> followers(nodes.size());
  std::vector<size_t> awaited(nodes.size());
  std::set<size_t> ready;
  for (size_t number = 0; number < nodes.size(); ++number) {
    for (const size_t earlier : nodes[number].after) followers[earlier].push_back(number);
    awaited[number] = nodes[number].after.size();
    if (awaited[number] == 0) ready.insert(number);
  }
  std::vector<size_t> order;
  while (!ready.empty()) {
    for (const size_t later : followers[order.emplace_back(ready.extract(ready.begin()).value())]) {
      if (--awaited[later] == 0) ready.insert(later);
    }
  }
  require(order.size() == nodes.size());
  return order;
}

/// An executable graph has lines of its own: a node goes on along that of a node before it, if it
/// is the first to. No flag matters, since a graph's allocations are never given to another.
void instantiate(WorkGraph** executable, WorkGraph* graph) {
  WorkGraph made{driver().graphs.get(graph).nodes};
  made.original = graph;
  made.order = order_of(made.nodes);
  made.lines.resize(made.nodes.size());
  std::vector<bool> is_followed(made.nodes.size());
  for (const size_t number : made.order) {
    const std::vector<size_t>& after = made.nodes[number].after;
    const auto open = std::ranges::find_if(after, [&](size_t at) { return !is_followed[at]; });
    made.lines[number] = open == after.end() ? driver().timeline.new_line() : made.lines[*open];
    if (open != after.end()) is_followed[*open] = true;
  }
  at(executable) = driver().graphs.make(std::move(made));
}

void instantiate_with_parameters(WorkGraph** executable, WorkGraph* graph,
                                 InstantiateParameters* parameters) {
  instantiate(executable, graph);
  at(parameters).result = 0;
}

void update(WorkGraph* handle, WorkGraph* newer, int* result) {
  constexpr int topology_changed = 2;
  WorkGraph& executable = graph_from(handle);
  const std::vector<GraphNode>& nodes = graph_from(newer).nodes;
  const auto is_alike = [](const GraphNode& one, const GraphNode& other) {
    return one.work.kind == other.work.kind && one.after == other.after;
  };
  at(result) = std::ranges::equal(executable.nodes, nodes, is_alike) ? 0 : topology_changed;
  require(*result == 0, ApiStatus::graph_update_failed);
  executable.nodes = nodes;
}

/// A launch comes after the stream's work, and after the graph's last launch.
void launch(WorkGraph* executable, Stream* handle) {
  WorkGraph& graph = driver().graphs.get(executable);
  require(graph.original != nullptr);
  Stream& stream = stream_to_use(handle);
  check_not_capturing(stream, "the launch of a graph");
  Timeline& timeline = driver().timeline;
  timeline.join(graph.last_launch, start_of_next(stream));
  std::vector<Turn> turns(graph.nodes.size(), {0, graph.last_launch, "a graph in " + stream.name});
  for (const size_t number : graph.order) {
    Turn& turn = turns[number];
    for (const size_t earlier : graph.nodes[number].after)
      timeline.join(turn.clock, turns[earlier].clock);
    timeline.advance(turn.line = graph.lines[number], turn.clock);
    timeline.join(graph.last_launch, turn.clock);
    stream.context->hazards.end_overlap(turn.line);
  }
  extend(stream, graph.last_launch);
  // While a function of the host's runs, another thread may destroy the graph.
  const std::vector<GraphNode> nodes = graph.nodes;
  for (const size_t number : std::vector(graph.order)) {
    if (current_or_null()->sticky == ApiStatus::success) perform(nodes[number].work, turns[number]);
  }
}

void check_graph(WorkGraph* graph) { driver().graphs.get(graph); }

void destroy_executable(WorkGraph* graph) {
  check_safe_beside_captures("the destruction of an executable graph");
  destroy_graph(graph);
}

/// A graph's allocations count in their pool.
void get_graph_memory(int device, int /*attribute*/, uint64_t* bytes) {
  check_ordinal(device);
  at(bytes) = 0;
}

template <Precondition api, auto make>
void add_kind(std::vector<EntryPoint>& entries, std::string_view add, std::string_view set,
              std::string_view set_in_executable) {
  entries.push_back(driver_call<NodeCalls<make>::add, api>(add));
  entries.push_back(driver_call<NodeCalls<make>::set, api>(set));
  entries.push_back(driver_call<NodeCalls<make>::set_in_executable, api>(set_in_executable));
}

}  // namespace

NodeHandle* handle_of(WorkGraph& graph, size_t number) {
  NodeHandle*& handle = graph.handles[number];
  if (handle == nullptr) handle = driver().nodes.make(&graph, number);
  return handle;
}

void destroy_graph(WorkGraph* graph) {
  for (const auto& [number, node] : driver().graphs.get(graph).handles) driver().nodes.erase(node);
  driver().graphs.erase(graph);
}

std::vector<EntryPoint> graph_entries() {
  std::vector<EntryPoint> all = {
      driver_call<create_graph>("cuGraphCreate"),
      driver_call<clone_graph>("cuGraphClone"),
      driver_call<NodeCalls<no_work>::add>("cuGraphAddEmptyNode"),
      driver_call<add_child>("cuGraphAddChildGraphNode"),
      driver_call<add_edges>("cuGraphAddDependencies"),
      driver_call<add_edges_with_data>("cuGraphAddDependencies_v2"),
      driver_call<list_nodes<false>>("cuGraphGetNodes"),
      driver_call<list_nodes<true>>("cuGraphGetRootNodes"),
      driver_call<get_kind>("cuGraphNodeGetType"),
      driver_call<instantiate>(
          "cuGraphInstantiate cuGraphInstantiate_v2 cuGraphInstantiateWithFlags"),
      driver_call<instantiate_with_parameters>("cuGraphInstantiateWithParams"),
      driver_call<update>("cuGraphExecUpdate_v2"),
      driver_call<check_graph>("cuGraphUpload"),
      driver_call<launch>("cuGraphLaunch"),
      driver_call<destroy_graph>("cuGraphDestroy"),
      driver_call<destroy_executable>("cuGraphExecDestroy"),

      runtime_call<create_graph>("cudaGraphCreate"),
      runtime_call<clone_graph>("cudaGraphClone"),
      runtime_call<NodeCalls<no_work>::add>("cudaGraphAddEmptyNode"),
      runtime_call<add_child>("cudaGraphAddChildGraphNode"),
      runtime_call<add_edges_in_either_form>("cudaGraphAddDependencies"),
      runtime_call<add_edges_with_data>("cudaGraphAddDependencies_v2"),
      runtime_call<list_nodes<false>>("cudaGraphGetNodes"),
      runtime_call<list_nodes<true>>("cudaGraphGetRootNodes"),
      runtime_call<get_kind>("cudaGraphNodeGetType"),
      runtime_call<instantiate>("cudaGraphInstantiate cudaGraphInstantiateWithFlags"),
      runtime_call<instantiate_with_parameters>("cudaGraphInstantiateWithParams"),
      runtime_call<update>("cudaGraphExecUpdate"),
      runtime_call<check_graph>("cudaGraphUpload"),
      runtime_call<launch>("cudaGraphLaunch"),
      runtime_call<destroy_graph>("cudaGraphDestroy"),
      runtime_call<destroy_executable>("cudaGraphExecDestroy"),
      runtime_call<get_graph_memory>("cudaDeviceGetGraphMemAttribute"),
      runtime_call<take_hint>("cudaDeviceGraphMemTrim cudaDeviceSetGraphMemAttribute"),
  };
  using enum Precondition;
  add_kind<driver, driver_kernel>(
      all, "cuGraphAddKernelNode cuGraphAddKernelNode_v2",
      "cuGraphKernelNodeSetParams cuGraphKernelNodeSetParams_v2",
      "cuGraphExecKernelNodeSetParams cuGraphExecKernelNodeSetParams_v2");
  add_kind<driver, driver_copy>(all, "cuGraphAddMemcpyNode", "cuGraphMemcpyNodeSetParams",
                                "cuGraphExecMemcpyNodeSetParams");
  add_kind<driver, node_fill>(all, "cuGraphAddMemsetNode", "cuGraphMemsetNodeSetParams",
                              "cuGraphExecMemsetNodeSetParams");
  add_kind<driver, host_function>(all, "cuGraphAddHostNode", "cuGraphHostNodeSetParams",
                                  "cuGraphExecHostNodeSetParams");
  add_kind<runtime, runtime_kernel>(all, "cudaGraphAddKernelNode", "cudaGraphKernelNodeSetParams",
                                    "cudaGraphExecKernelNodeSetParams");
  add_kind<runtime, runtime_copy>(all, "cudaGraphAddMemcpyNode", "cudaGraphMemcpyNodeSetParams",
                                  "cudaGraphExecMemcpyNodeSetParams");
  add_kind<runtime, plain_copy>(all, "cudaGraphAddMemcpyNode1D", "cudaGraphMemcpyNodeSetParams1D",
                                "cudaGraphExecMemcpyNodeSetParams1D");
  add_kind<runtime, node_fill>(all, "cudaGraphAddMemsetNode", "cudaGraphMemsetNodeSetParams",
                               "cudaGraphExecMemsetNodeSetParams");
  add_kind<runtime, host_function>(all, "cudaGraphAddHostNode", "cudaGraphHostNodeSetParams",
                                   "cudaGraphExecHostNodeSetParams");
  return all;
}

}  // namespace assay::emulator::cuda
