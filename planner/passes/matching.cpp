#include "planner/passes/matching.h"

#include <cmath>
#include <map>

#include "kernel/ir/ranges.h"
#include "support/text.h"

namespace assay {
namespace {

Size settled(const Graph& graph, const FixedDims& fixed, const Size& size) {
  return size.substitute([&](int dim) {
    const auto& value = fixed[static_cast<size_t>(dim)];
    return value ? Size(*value) : graph.size_of_dim(static_cast<size_t>(dim));
  });
}

class Matcher {
 public:
  Matcher(const Graph& own, const Graph& graph, const FixedDims& fixed)
      : own_(own), graph_(graph), fixed_(fixed) {}

  std::optional<Occurrence> at(NodeId root) {
    if (own_.outputs.size() != 1 || own_[own_.outputs[0].node].op == Op::input ||
        !pair(own_.outputs[0].node, root))
      return std::nullopt;
    Occurrence found;
    for (const Input& input : own_.inputs) {
      if (!pairs_.contains(input.node)) return std::nullopt;
      found.operands.push_back(pairs_.at(input.node));
    }
    // A dim that no shape settles, such as a pitch, takes its least value.
    for (size_t dim = 0; dim < own_.dims.size(); ++dim)
      found.dims.push_back(dims_.try_emplace(dim, translated(own_.dims[dim].low)).first->second);
    const auto is_alike = [&](const auto& pair) {
      return alike(own_[pair.first], graph_[pair.second]);
    };
    return std::ranges::all_of(pairs_, is_alike) ? std::optional(found) : std::nullopt;
  }

 private:
  [[nodiscard]] Size theirs(const Size& size) const {
    return graph_.plain(settled(graph_, fixed_, graph_.plain(size)));
  }
  [[nodiscard]] Size translated(const Size& size) const {
    return own_.plain(size).substitute([&](int dim) { return dims_.at(static_cast<size_t>(dim)); });
  }

  /// Pairs the nodes by structure, and reads the dims off the inputs' shapes.
  bool pair(NodeId mine, NodeId other) {
    if (const auto [entry, fresh] = pairs_.try_emplace(mine, other); !fresh)
      return entry->second == other;
    const Node& wanted = own_[mine];
    const Node& node = graph_[other];
    if (wanted.type != node.type || wanted.domain != node.domain ||
        wanted.shape.size() != node.shape.size())
      return false;
    for (size_t axis = 0; wanted.op == Op::input && axis < node.shape.size(); ++axis) {
      for (size_t dim = 0; dim < own_.dims.size(); ++dim) {
        if (own_.plain(wanted.shape[axis]) == Size::symbol(static_cast<int>(dim)))
          dims_.try_emplace(dim, theirs(node.shape[axis]));
      }
    }
    if (wanted.op == Op::input) return !node.literal;
    if (wanted.op == Op::recurrence) return false;  // Its body is not among its operands.
    const std::vector<NodeId> sources = wanted.sources();
    const std::vector<NodeId> others = node.sources();
    return std::ranges::equal(sources, others, [&](NodeId a, NodeId b) { return pair(a, b); });
  }

  [[nodiscard]] bool alike(Node wanted, Node node) const {
    for (Size& extent : wanted.shape) extent = translated(extent);
    for (Size& extent : node.shape) extent = theirs(extent);
    if (wanted.op == Op::input) return wanted.shape == node.shape;
    const auto rewrite = [](Node& each, const auto& in_common_terms) {
      if (auto* slice = std::get_if<Slice>(&each.attributes))
        slice->start = in_common_terms(slice->start);
      if (each.op != Op::size) return;
      const Size size = in_common_terms(each.size());
      if (size.constant()) each.op = Op::constant;
      each.attributes = size.constant() ? Attributes(Constant{size.text()}) : Attributes(size);
    };
    rewrite(wanted, [&](const Size& size) { return translated(size); });
    rewrite(node, [&](const Size& size) { return theirs(size); });
    return wanted.signature() == node.signature();
  }

  const Graph& own_;
  const Graph& graph_;
  const FixedDims& fixed_;
  std::map<NodeId, NodeId> pairs_;
  std::map<size_t, Size> dims_;
};

/// The inputs whose infinities and NaN may reach a node.
std::vector<const Input*> float_inputs_behind(const Graph& graph, NodeId root) {
  std::vector<bool> reaches(graph.nodes.size());
  reaches[root] = true;
  std::vector<const Input*> inputs;
  for (NodeId id = root; id >= 0; --id) {
    const Node& node = graph[id];
    if (!reaches[id] || !is_float(node.type)) continue;
    if (node.op == Op::input) inputs.push_back(&graph.inputs[node.input()]);
    for (const NodeId source : node.sources()) reaches[source] = true;
  }
  return inputs;
}

bool declares(const Input& input, double special) {
  const auto is_it = [&](double each) {
    return each == special || (std::isnan(each) && std::isnan(special));
  };
  const auto is_end = [&](const Limit& end) {
    return !end.number.empty() && end.value({}) == special;
  };
  return std::ranges::any_of(input.specials, is_it) ||
         (input.range && (is_end(input.range->first) || is_end(input.range->second)));
}

/// Whether the graph's promises for a node's finite values are within those of the offer's input.
/// Where neither promises anything, the values themselves are looked at before each call.
bool is_within(const Offer& offer, const Input& declared, const Graph& graph, const Node& node) {
  if (!declared.range && !is_float(node.type)) return true;
  const Input* given = node.op == Op::input ? &graph.inputs[node.input()] : nullptr;
  if (given == nullptr || !given->range) return !declared.range;
  const auto is_number = [](const std::pair<Limit, Limit>& range) {
    return !range.first.number.empty() && !range.second.number.empty();
  };
  if (!is_number(*given->range)) return !declared.range;
  if (declared.range && !is_number(*declared.range)) return false;
  return std::ranges::is_sorted(
      std::array{declared.range ? declared.range->first.value({}) : -offer.undeclared_reach,
                 given->range->first.value({}), given->range->second.value({}),
                 declared.range ? declared.range->second.value({}) : offer.undeclared_reach});
}

}  // namespace

std::optional<Occurrence> find_occurrence(const Offer& offer, const Graph& graph,
                                          const FixedDims& fixed, NodeId root) {
  return Matcher(*offer.graph, graph, fixed).at(root);
}

std::string objection(const Offer& offer, const Occurrence& found, const Graph& graph,
                      const FixedDims& fixed, const Contract& contract) {
  const Graph& own = *offer.graph;
  if (!std::ranges::includes(contract.permissions, offer.contract.permissions) ||
      (contract.reproducible && !offer.contract.reproducible) ||
      byte_size(own.working_type()) < byte_size(graph.working_type()))
    return "it was checked under a looser contract than the graph's";
  const auto translated = [&](const Size& size) {
    return own.plain(size).substitute(
        [&](int dim) { return found.dims[static_cast<size_t>(dim)]; });
  };
  const auto holds = [&](const Size& slack) { return is_never_negative(graph, slack); };
  for (size_t position = 0; position < offer.least.size(); ++position) {
    const Dim& dim = own.dims[position];
    const Size& size = found.dims[position];
    const Size steps = size - translated(dim.low);
    const auto one = settled(graph, fixed, size).constant();
    if (!dim.values.empty() && !(one && contains(dim.values, *one))) {
      return fmt::format("it was checked for {} = {}, and here that is {}", dim.name,
                         extents_text(dim.values), graph.text(size));
    }
    if (holds(size - offer.least[position]) && holds(offer.greatest[position] - size) &&
        holds(steps) && holds(translated(dim.high) - size) &&
        kernel::is_multiple(settled(graph, fixed, steps), dim.step))
      continue;
    return fmt::format("it was checked for {} = {}..{}{}, and here that is {}", dim.name,
                       offer.least[position], offer.greatest[position],
                       dim.step == 1 ? "" : fmt::format(" step {}", dim.step), graph.text(size));
  }
  for (size_t position = 0; position < own.inputs.size(); ++position) {
    const Input& declared = own.inputs[position];
    const NodeId operand = found.operands[position];
    if (!is_within(offer, declared, graph, graph[operand]))
      return fmt::format("it was checked on a range of '{}' that the graph does not promise",
                         declared.name);
    const Input* given =
        graph[operand].op == Op::input ? &graph.inputs[graph[operand].input()] : nullptr;
    if (declared.promises != Promises{} &&
        (given == nullptr || given->promises != declared.promises))
      return fmt::format("it was checked with '{}' {}, which the graph does not promise",
                         declared.name, join(declared.promises.words(), " "));
    std::vector<const Input*> behind = float_inputs_behind(graph, operand);
    if (given != nullptr && declared.range && !contains(behind, given)) behind.push_back(given);
    for (const Input* input : behind) {
      if (input->garbage) return fmt::format("'{}' holds garbage", input->name);
      for (const double special : input->specials) {
        if (!declares(declared, special))
          return fmt::format("it was not checked on {} in '{}', and '{}' may hold that", special,
                             declared.name, input->name);
      }
    }
  }
  return "";
}

}  // namespace assay
