#include <algorithm>

#include "graph/gluing.h"
#include "kernel/ir/ranges.h"
#include "planner/fusion/fusion.h"
#include "planner/passes/constants.h"
#include "planner/passes/operand_types.h"
#include "planner/passes/passes.h"
#include "support/text.h"

namespace assay {
namespace {

/// Cuts the graph into steps, and makes a stored value for what each one writes.
class Cutter {
 public:
  /// An output that goes into one of the `protected_inputs` is written aside, and copied last.
  Cutter(const Graph& graph, Plan& plan, const std::set<size_t>& protected_inputs,
         std::optional<Type> narrow, std::vector<bool> constants)
      : graph_(graph), plan_(plan), fuser_(graph, narrow, std::move(constants)) {
    for (const Input& input : graph.inputs) {
      const View held = fuser_.stored(input.node);
      homes_[input.node] =
          add({input.name, held.type, held.shape, held.strides, Stored::Home::input,
               plan.values.size(), input.layout.alignment, graph[input.node].domain});
    }
    for (size_t position = 0; position < graph.outputs.size(); ++position) {
      const Output& output = graph.outputs[position];
      const Shape& shape = graph[output.node].shape;
      const auto home = output.into ? Stored::Home::input : Stored::Home::output;
      const Layout& memory = output.into ? graph.inputs[*output.into].layout : output.layout;
      plan.outputs.push_back(add({output.name, output.type, shape, output.layout.strides, home,
                                  output.into.value_or(position), memory.alignment}));
      const bool aside = output.into && protected_inputs.contains(*output.into);
      targets_[output.node].push_back(
          aside ? add({output.name, output.type, shape, row_major_strides(shape)})
                : plan.outputs.back());
      if (aside) asides_.emplace_back(targets_[output.node].back(), position);
    }
  }

  /// Where the offer is what a node computes, it gets the node's step if the types allow.
  void offer(NodeId id, const Offer& offer, const Occurrence& found) {
    const auto is_as_declared = [&](NodeId operand, const Input& input) {
      return fuser_.stored(operand).type == (*offer.graph)[input.node].type;
    };
    if (std::ranges::equal(found.operands, offer.graph->inputs, is_as_declared) &&
        offers_.try_emplace(id, &offer, found).second)
      fuser_.set_apart(id);
  }

  /// Without typical sizes it recomputes no attention, whose order of summation is their own.
  void cut_fused(const std::optional<DimValues>& typical, bool reads_windows) {
    if (reads_windows) fuser_.read_windows();
    if (reads_windows && typical && offers_.empty()) {
      fuser_.take_whole_windows();
      fuser_.take_block_products();
    }
    if (typical) fuser_.find_recomputed_attention(*typical);
    // A check then judges the count itself, and not only whether it is zero.
    for (const auto& gluing : graph_.gluings) {
      if (gluing->differences >= 0) fuser_.set_apart(gluing->differences);
    }
    for (auto id = static_cast<NodeId>(graph_.nodes.size()); id-- > 0;) {
      std::vector<size_t> targets = targets_.contains(id) ? targets_[id] : std::vector<size_t>{};
      const bool given = graph_[id].is_given();
      if (graph_[id].op == Op::table && fuser_.is_read(id)) homes_[id] = table_for(id);
      // A factorisation's residual is judged before anything rounds it further.
      if (targets.size() == 1 && !given && !fuser_.is_read(id) && graph_[id].op != Op::factor) {
        const Stored& target = plan_.values[targets[0]];
        compute(id, target.type, target.strides, targets[0]);
        if (!fuser_.is_read(id)) continue;
        // A reshape that no strides express has to be stored densely first.
        targets.clear();
      }
      if (targets.empty() && !fuser_.is_read(id)) continue;
      if (!given) homes_[id] = home_for(id, targets);
      for (const size_t target : targets) add_step(copy_to(id, target), target);
      const View held = fuser_.stored(id);
      if (!given) compute(id, held.type, held.strides, homes_[id]);
    }
    std::reverse(plan_.steps.begin(), plan_.steps.end());
  }

  void cut_whole() {
    for (const auto& [root, targets] : targets_) {
      Region region{.root = root};
      std::set<NodeId> open = {root};
      while (!open.empty()) {
        const NodeId id = open.extract(std::prev(open.end())).value();
        const Node& node = graph_[id];
        for (const NodeId source : node.sources()) open.insert(source);
        if (node.op == Op::input) region.views.push_back(fuser_.stored(id));
        note_operator(region, node);
      }
      for (const size_t target : targets) add_step(region, target);
    }
  }

  /// Connects each step to the values that it reads, and copies the outputs that go `into` inputs.
  void finish() {
    for (Step& step : plan_.steps) {
      for (const View& view : step.region.views) step.reads[view.source] = homes_.at(view.source);
      step.region.is_in_place = scatters_in_place(step);
    }
    for (const auto& [aside, position] : asides_) {
      const NodeId node = graph_.outputs[position].node;
      const Stored& from = plan_.values[aside];
      const Stored& to = plan_.values[plan_.outputs[position]];
      Region copy{.root = node, .working = graph_.working_type(), .iteration_space = from.shape};
      copy.terms = {{Op::input, from.type}};
      copy.terms[0].domain = from.domain;
      copy.views = {{node, from.type, from.shape, from.strides}};
      copy.result = {node, to.type, to.shape, to.strides};
      simplify_iteration_space(copy);
      add_step(copy, plan_.outputs[position]);
      plan_.steps.back().reads[node] = aside;
    }
  }

 private:
  size_t add(Stored value) {
    plan_.values.push_back(std::move(value));
    return plan_.values.size() - 1;
  }

  void add_step(Region region, size_t writes) {
    note_domains(region, graph_);
    plan_.values[writes].domain = graph_[region.root].domain;
    plan_.steps.push_back({std::move(region), {}, writes});
  }

  [[nodiscard]] bool scatters_in_place(const Step& step) const {
    const Region& region = step.region;
    const Stored& value = plan_.values[step.writes];
    if (region.pattern != Pattern::scatter || value.home != Stored::Home::input) return false;
    const View& old = region.views[0];
    const auto is_of_it = [&](const View& view) {
      return step.reads.at(view.source) == value.position;
    };
    return is_of_it(old) && std::ranges::count_if(region.views, is_of_it) == 1 && old.offset == 0 &&
           old.type == region.result.type && old.shape == region.result.shape &&
           old.strides == region.result.strides;
  }

  void compute(NodeId id, Type type, const Shape& strides, size_t target) {
    const auto offered = offers_.find(id);
    if (offered == offers_.end() || offered->second.first->graph->outputs[0].type != type)
      return add_step(fuser_.computing(id, type, strides), target);
    const auto& [offer, found] = offered->second;
    Region region{.root = id, .result = {id, type, graph_[id].shape, strides}};
    for (const NodeId operand : found.operands) region.views.push_back(fuser_.reading(operand));
    for (auto node = offer->graph->nodes.rbegin(); node != offer->graph->nodes.rend(); ++node)
      note_operator(region, *node);
    add_step(std::move(region), target);
    Step& step = plan_.steps.back();
    step.offered = found;
    step.backend = offer->backend;
    step.rule = scalar_rule();
    step.rule.id = offer->id;
  }

  size_t table_for(NodeId id) {
    const View held = fuser_.stored(id);
    return add({fmt::format("(table, line {})", graph_[id].place.line), held.type, held.shape,
                held.strides, Stored::Home::table, static_cast<size_t>(id)});
  }

  Region copy_to(NodeId id, size_t target) {
    return fuser_.copying(id, plan_.values[target].type, plan_.values[target].strides);
  }

  /// Where later steps read a node: an output that holds it unrounded, which then needs no step
  /// of its own, or else a temporary.
  size_t home_for(NodeId id, std::vector<size_t>& targets) {
    const View held = fuser_.stored(id);
    for (const size_t target : targets) {
      const Stored& value = plan_.values[target];
      const bool updates_it = value.home == Stored::Home::input && graph_[id].op == Op::scatter &&
                              graph_[id].operands[0] == graph_.inputs[value.position].node;
      if ((value.home == Stored::Home::output || updates_it) && value.type == held.type &&
          value.strides == held.strides) {
        std::erase(targets, target);
        return target;
      }
    }
    const Node& node = graph_[id];
    const std::string name =
        node.name.empty() ? fmt::format("(line {})", node.place.line) : node.name;
    return add({name, held.type, held.shape, held.strides});
  }

  const Graph& graph_;
  Plan& plan_;
  Fuser fuser_;
  std::map<NodeId, size_t> homes_;
  std::map<NodeId, std::pair<const Offer*, Occurrence>> offers_;
  std::map<NodeId, std::vector<size_t>> targets_;
  std::vector<std::pair<size_t, size_t>> asides_;  ///< A value, and the output that it becomes.
};

/// Hands the cutter each offer that may serve, and reports those that match and may not.
void find_offers(Cutter& cutter, Plan& plan, const Graph& graph, const Contract& contract,
                 const Preferences& preferences) {
  for (size_t number = 0; number < preferences.offers.size(); ++number) {
    const Offer& offer = preferences.offers[number];
    for (NodeId id = 0; id < std::ssize(graph.nodes); ++id) {
      auto found = find_occurrence(offer, graph, preferences.fixed, id);
      if (!found) continue;
      found->offer = number;
      const std::string why = objection(offer, *found, graph, preferences.fixed, contract);
      if (why.empty()) cutter.offer(id, offer, *found);
      if (!why.empty())
        plan.unsupported.push_back(
            {offer.id, offer.backend, Reason::contract, why, "", graph[id].place.line});
    }
  }
}

void note_alignment(View& view, const Stored& value) {
  view.alignment = std::min(value.alignment, Stored::device_alignment);
  while (!kernel::is_multiple(view.offset * byte_size(view.type), view.alignment))
    view.alignment /= 2;
}

/// Tells each region what steers its schedule.
void note_circumstances(Planning& planning) {
  const Graph& graph = planning.graph;
  double given_bytes = 0;
  for (const Input& input : graph.inputs)
    given_bytes += elements(graph[input.node].shape, planning.options.typical) *
                   byte_size(graph[input.node].type);
  FixedDims fixed = planning.options.preferences.fixed;
  fixed.resize(graph.dims.size());
  const auto extremes = [&](const FixedDims& given) {
    return std::vector{nearest_dims(graph, given, DimValues(given.size(), 0)),
                       nearest_dims(graph, given, DimValues(given.size(), INT64_MAX))};
  };
  const std::vector<DimValues> extreme_dims = extremes(fixed);
  const std::vector<DimValues> declared_dims = extremes(FixedDims(fixed.size()));
  Plan& plan = planning.plan;
  for (Step& step : plan.steps) {
    Region& region = step.region;
    region.given_bytes = given_bytes;
    region.extreme_dims = extreme_dims;
    region.declared_dims = declared_dims;
    if (step.offered || planning.options.backends.empty()) continue;
    for (View& view : region.views) note_alignment(view, plan.values[step.reads.at(view.source)]);
    note_alignment(region.result, plan.values[step.writes]);
  }
}

}  // namespace

void partition(Planning& planning) {
  const Graph& graph = planning.graph;
  const PlanOptions& options = planning.options;
  const Contract& contract = options.contract;
  const std::span<const Backend> backends = options.backends;
  const bool narrows =
      !backends.empty() && backends.front().capabilities.stores_narrow && !contract.reproducible;
  Plan& plan = planning.plan = {};
  Cutter cutter(graph, plan, planning.protected_inputs,
                narrows ? narrow_storage(graph, contract) : std::nullopt,
                constant_nodes(graph, options.preferences.frozen));
  find_offers(cutter, plan, graph, contract, options.preferences);
  // What a user's lowering may not serve, the backend's own rules do.
  for (Unsupported& refused : plan.unsupported)
    refused.fallback = options.may_fall_back ? refused.backend : "";
  plan.complete = options.may_fall_back || plan.unsupported.empty();
  backends.empty() && !graph.has(Op::factor) && graph.gluings.empty()
      ? cutter.cut_whole()
      : cutter.cut_fused(contract.reproducible ? std::nullopt : std::optional(options.typical),
                         !backends.empty() && backends.front().reads_windows);
  cutter.finish();
  note_circumstances(planning);
}

}  // namespace assay
