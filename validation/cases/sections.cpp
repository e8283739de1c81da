#include "validation/cases/sections.h"

#include <cmath>
#include <set>
#include <unordered_map>

#include "graph/gluing.h"

namespace assay {
namespace {

/// An input, and an offset in it.
using Element = std::pair<size_t, int64_t>;

/// Finds the elements of inputs that an element of a node is computed from.
class Tracer {
 public:
  Tracer(const Graph& graph, const DimValues& dims, const std::vector<Tensor>& inputs)
      : graph_(graph), dims_(dims), inputs_(inputs) {
    shapes_.reserve(graph.nodes.size());
    for (const Node& node : graph.nodes) shapes_.push_back(evaluate(node.shape, dims));
    for (const auto& gluing : graph.gluings) owners_[gluing->glued] = &gluing->matching->owners;
  }

  /// In an order that is the same wherever the formula is. Empty if the trail is lost.
  std::vector<Element> origins(NodeId id, int64_t position) {
    constexpr int64_t most_steps = 1 << 14;
    std::vector<Element> found;
    const int64_t last = std::max<int64_t>(steps_left_ - most_steps, 0);
    for (open_ = {{id, position}}; !open_.empty(); --steps_left_) {
      const auto [node, at] = open_.back();
      open_.pop_back();
      if (steps_left_ == last || !follow(node, at, found)) return {};
    }
    return found;
  }

 private:
  bool follow(NodeId id, int64_t position, std::vector<Element>& found) {
    const Node& node = graph_[id];
    switch (node.op) {
      case Op::input:
        found.emplace_back(node.input(), inputs_[node.input()].offset_of(position));
        break;
      case Op::constant:
      case Op::size: break;
      case Op::call:
      case Op::reshape:
      case Op::cast:
      case Op::elementwise:
        for (const NodeId source : node.sources()) open_.emplace_back(source, position);
        break;
      default: return follow_indices(id, indices_of(position, shapes_[id]));
    }
    return true;
  }

  bool follow_indices(NodeId id, Extents index) {
    const Node& node = graph_[id];
    if (node.operands.empty()) return false;
    const NodeId first = node.operands[0];
    switch (node.op) {
      case Op::slice:
        index[node.axis()] =
            node.slice().start.evaluate(dims_) + index[node.axis()] * node.slice().step;
        break;
      case Op::broadcast:
        for (size_t axis = 0; axis < index.size(); ++axis) index[axis] %= shapes_[first][axis];
        break;
      case Op::transpose: {
        const Extents own = index;
        for (size_t axis = 0; axis < own.size(); ++axis)
          index[node.permutation()[axis]] = own[axis];
        break;
      }
      case Op::concat:
        for (const NodeId part : node.operands) {
          if (index[node.axis()] < shapes_[part][node.axis()]) return visit(part, index);
          index[node.axis()] -= shapes_[part][node.axis()];
        }
        return false;
      case Op::gather: index[node.axis()] = looked_up(id, index[node.axis()]); break;
      case Op::reduce: return visit_line(first, index, node.axis());
      case Op::contract:
        return visit_line(first, index, index.size() - 1) &&
               visit_line(node.operands[1], index, index.size() - 2);
      default: return false;
    }
    return visit(first, index);
  }

  /// -1 if the index is not a constant.
  [[nodiscard]] int64_t looked_up(NodeId gather, int64_t position) const {
    if (owners_.contains(gather)) return (*owners_.at(gather))[position];
    const Node& index = graph_[graph_[gather].operands[1]];
    return index.op == Op::table ? index.table().read<int32_t>(position) : -1;
  }

  bool visit(NodeId id, const Extents& index) {
    int64_t position = 0;
    for (size_t axis = 0; axis < index.size(); ++axis) {
      if (index[axis] < 0) return false;
      position = position * shapes_[id][axis] + index[axis];
    }
    open_.emplace_back(id, position);
    return true;
  }

  bool visit_line(NodeId id, Extents index, size_t axis) {
    constexpr int64_t longest_line = 4096;
    if (shapes_[id][axis] > longest_line) return false;
    for (index[axis] = 0; index[axis] < shapes_[id][axis]; ++index[axis]) visit(id, index);
    return true;
  }

  const Graph& graph_;
  const DimValues& dims_;
  const std::vector<Tensor>& inputs_;
  std::vector<Extents> shapes_;
  std::map<NodeId, const Entries*> owners_;
  std::vector<std::pair<NodeId, int64_t>> open_;
  int64_t steps_left_ = int64_t{1} << 28;
};

/// Whether either input may hold any value of the other.
bool are_alike(const Graph& graph, const Input& one, const Input& other) {
  const auto same = [](const Limit& a, const Limit& b) {
    return a.number == b.number && a.size == b.size;
  };
  const auto both = [](double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); };
  return graph[one.node].type == graph[other.node].type &&
         graph[one.node].domain == graph[other.node].domain &&
         std::ranges::equal(one.specials, other.specials, both) &&
         one.range.has_value() == other.range.has_value() &&
         (!one.range || (same(one.range->first, other.range->first) &&
                         same(one.range->second, other.range->second)));
}

/// Elements that must be equal for all sections to agree.
struct Ties {
  std::vector<Element> elements;
  std::vector<std::pair<int32_t, int32_t>> pairs;
};

Ties ties_of(const Graph& graph, const DimValues& dims, const std::vector<Tensor>& inputs) {
  Ties ties;
  std::vector<std::unordered_map<int64_t, int32_t>> numbers(inputs.size());
  const auto number_of = [&](const Element& element) {
    const auto [entry, fresh] =
        numbers[element.first].try_emplace(element.second, ties.elements.size());
    if (fresh) ties.elements.push_back(element);
    return entry->second;
  };
  Tracer tracer(graph, dims, inputs);
  std::set<NodeId> seen = {-1};
  for (const auto& gluing : graph.gluings) {
    if (!seen.insert(gluing->same).second) continue;
    const Matching& matching = *gluing->matching;
    const int64_t width = element_count(evaluate(gluing->stalk, dims));
    for (int64_t at = 0; at < std::ssize(matching.left) * width; ++at) {
      const auto left = tracer.origins(gluing->all, matching.left[at / width] * width + at % width);
      const auto right =
          tracer.origins(gluing->all, matching.right[at / width] * width + at % width);
      for (size_t i = 0; i < left.size() && left.size() == right.size(); ++i) {
        if (left[i] == right[i] ||
            !are_alike(graph, graph.inputs[left[i].first], graph.inputs[right[i].first]))
          continue;
        const int32_t one = number_of(left[i]);
        ties.pairs.emplace_back(one, number_of(right[i]));
      }
    }
  }
  return ties;
}

}  // namespace

void relate_sections(const Graph& graph, const DimValues& dims, Distribution distribution,
                     uint64_t seed, const GivenInputs& given, const std::vector<Tensor>& inputs) {
  if (graph.gluings.empty() || given.size() == inputs.size() || distribution == Distribution::wide)
    return;
  const Ties ties = ties_of(graph, dims, inputs);
  Partition equal(std::ssize(ties.elements));
  for (const auto& [one, other] : ties.pairs) equal.merge(one, other);
  const auto bits_of = [&](int32_t number) {
    return inputs[ties.elements[number].first].bits(ties.elements[number].second);
  };
  const auto is_given = [&](int32_t number) { return given.contains(ties.elements[number].first); };
  const auto count = static_cast<int32_t>(ties.elements.size());
  std::vector<uint64_t> values(ties.elements.size());
  for (int32_t number = 0; number < count; ++number) {
    if (const int32_t first = equal.first_of(number); first == number || is_given(number))
      values[first] = bits_of(number);
  }
  std::vector<int32_t> changed;
  for (int32_t number = 0; number < count; ++number) {
    if (!is_given(number) && bits_of(number) != values[equal.first_of(number)])
      changed.push_back(number);
  }
  if (static_cast<int>(distribution) % 2 == 1 && !changed.empty()) {
    // One keeps its own value. Faults gather at the ends.
    Random random(seed);
    const int64_t last = std::ssize(changed) - 1;
    const int64_t kept = random.one_in(2) ? random.below(last + 1) : random.below(2) * last;
    changed.erase(changed.begin() + kept);
  }
  for (const int32_t number : changed) {
    const auto [input, offset] = ties.elements[number];
    inputs[input].set_bits(offset, values[equal.first_of(number)]);
  }
}

bool are_given(const Graph& graph, const std::vector<NodeId>& nodes, const GivenInputs& given) {
  for (std::set<NodeId> open(nodes.begin(), nodes.end()); !open.empty();) {
    const Node& node = graph[open.extract(std::prev(open.end())).value()];
    if (node.op == Op::input && !given.contains(node.input())) return false;
    for (const NodeId source : node.sources()) open.insert(source);
  }
  return true;
}

}  // namespace assay
