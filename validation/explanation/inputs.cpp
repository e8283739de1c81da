#include "validation/explanation/inputs.h"

#include "oracle/encoding.h"
#include "oracle/fast/demand.h"
#include "support/text.h"

namespace assay {
namespace {

constexpr size_t most_values_shown = 12;

/// Such as "1", "0" and "0 (30 times)". It stops once there are too many to show.
std::vector<std::string> runs_of(const Tensor& tensor) {
  std::vector<std::string> runs;
  for (int64_t at = 0, end = 0; at < tensor.count() && runs.size() <= most_values_shown; at = end) {
    while (end < tensor.count() && tensor.bits(end) == tensor.bits(at)) ++end;
    const std::string value =
        oracle::value_text(oracle::value_at<long double>(tensor, at), tensor.type);
    if (end - at > 3) {
      runs.push_back(fmt::format("{} ({} times)", value, end - at));
    } else {
      runs.insert(runs.end(), end - at, value);
    }
  }
  return runs;
}

/// By leaf, the part that the first wrong element is computed from.
std::map<NodeId, oracle::Box> parts_behind(const Failure& failure) {
  if (!failure.observed || failure.wrong.empty()) return {};
  const Graph& graph = *failure.observed->expected.graph;
  if (graph.has(Op::recurrence) || graph.has(Op::algebra)) return {};
  const std::vector<oracle::Vertex> vertices = oracle::vertices_of(failure.observed->expected);
  const Extents& shape = vertices.back().shape;
  const auto boxes = oracle::demands(
      vertices, {indices_of(std::ranges::min(failure.wrong), shape), Extents(shape.size(), 1)});
  std::map<NodeId, oracle::Box> parts;
  for (size_t at = 0; at < vertices.size(); ++at) {
    if (const auto& box = boxes[at]; box && vertices[at].leaf != nullptr)
      parts[vertices[at].id] = *box;
  }
  return parts;
}

/// As "[3, 0:64]".
std::string box_text(const oracle::Box& box) {
  std::vector<std::string> axes;
  for (size_t axis = 0; axis < box.first.size(); ++axis) {
    const int64_t first = box.first[axis];
    axes.push_back(box.extent[axis] == 1 ? std::to_string(first)
                                         : fmt::format("{}:{}", first, first + box.extent[axis]));
  }
  return '[' + join(axes) + ']';
}

}  // namespace

std::vector<std::string> input_lines(const Subject& subject, const Counterexample& found) {
  const Graph& graph = subject.graph();
  const Failure& failure = *found.result.failure;
  const Ports ports = subject.executor.ports(found.calls.back());
  const bool shows_floats = depends_on_values(failure.kind);
  std::optional<std::map<NodeId, oracle::Box>> parts;
  std::vector<std::string> lines;
  for (const auto& [position, whole] : found.calls.back().inputs) {
    const Port& port = ports[position];
    const bool are_places = !is_float(whole.type) && !graph[port.node].domain.is_exact();
    if (graph[port.node].domain.has_handles() || !whole.is_dense() || !(shows_floats || are_places))
      continue;
    std::string name = port.name;
    std::vector<std::string> runs = runs_of(whole);
    if (runs.size() > most_values_shown && !parts) parts = parts_behind(failure);
    if (runs.size() > most_values_shown && parts->contains(port.node)) {
      const oracle::Box& box = parts->at(port.node);
      Tensor part = whole;
      part.data += offset_at(box.first, whole.strides) * byte_size(whole.type);
      part.shape = box.extent;
      name += box_text(box);
      runs = runs_of(dense_copy(part));
    }
    if (runs.size() > most_values_shown) {
      if (!are_places) continue;
      runs.resize(most_values_shown);
      runs.emplace_back("...");
    }
    lines.push_back(fmt::format("{} = [{}]", name, join(runs)));
  }
  return lines;
}

}  // namespace assay
