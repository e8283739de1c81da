#include "planner/fusion/fusion.h"

#include <map>
#include <numeric>
#include <set>
#include <utility>

#include "graph/rounding.h"
#include "planner/fusion/block_products.h"
#include "planner/fusion/recomputed_attention.h"
#include "planner/fusion/strides.h"
#include "planner/fusion/whole_windows.h"
#include "planner/fusion/windows.h"
#include "support/text.h"

namespace assay {
namespace {

// Compile time grows faster than a kernel's length.
constexpr size_t most_nodes_fused = 256;
constexpr size_t most_open_operands = 24;

std::optional<Pattern> own_pattern(const Node& node) {
  if (node.is(Composite::attention)) return Pattern::attention;
  if (node.op == Op::gather) return Pattern::gather;
  if (node.op == Op::scatter_add) return Pattern::scatter_add;
  if (node.op == Op::concat) return Pattern::concat;
  if (node.op == Op::scatter) return Pattern::scatter;
  if (node.op == Op::argsort) return Pattern::sort;
  if (node.op == Op::nonzero) return Pattern::nonzero;
  if (node.op == Op::factor || node.op == Op::algebra) return Pattern::factor;
  if (node.op == Op::recurrence) return Pattern::recurrence;
  return std::nullopt;
}

bool has_no_operands(const Node& node) { return node.operands.empty() && !node.is_given(); }

/// Whether it has a value of any size, which only the oracle holds, or may have no result.
bool is_beyond_kernels(const Graph& graph, const Node& node) {
  const auto has_handles = [&](NodeId id) { return graph[id].domain.has_handles(); };
  return node.domain.has_handles() || std::ranges::any_of(node.operands, has_handles) ||
         divides_exactly(node);
}

bool multiplies_integers(const Node& node) {
  return node.op == Op::contract && node.domain.kind == Domain::Kind::integer;
}

/// The values that are stored so that a fallback takes no more than it must, so that a check can
/// choose a divisor, and so that no float's rounding is fused with what is compared exactly.
std::vector<NodeId> edges_of_domains(const Graph& graph, NodeId user, bool has_floats) {
  std::vector<NodeId> edges;
  const Node& node = graph[user];
  for (NodeId id : node.is_index_map() ? std::vector<NodeId>{} : node.operands) {
    while (graph[id].is_index_map()) id = graph[id].operands[0];
    if (graph[id].operands.empty()) continue;
    if (divides_exactly(node) || multiplies_integers(node) || multiplies_integers(graph[id]) ||
        is_beyond_kernels(graph, node) != is_beyond_kernels(graph, graph[id]) ||
        (has_floats && graph.involves_domain(user) != graph.involves_domain(id)))
      edges.push_back(id);
  }
  return edges;
}

}  // namespace

/// One region, as it grows. Nodes are visited from last to first, so all of a node's users inside
/// the region are known when its own turn comes.
class Fuser::Growth {
 public:
  Growth(Fuser& fuser, Region& region) : fuser_(fuser), graph_(fuser.graph_), region_(region) {}

  /// `head` is the root, or what the root reshapes. If `load`, it is read rather than computed.
  void grow(NodeId head, bool load) {
    region_.iteration_space = region_.result.shape;
    const Use whole{identity(), false};
    follows_windows_ = !load && fuser_.follows_windows(head);
    wanted_[head] = {{whole}, fuser_.uses_[static_cast<size_t>(head)]};
    std::vector<std::pair<NodeId, Demand>> visited;
    while (!wanted_.empty()) {
      auto entry = wanted_.extract(std::prev(wanted_.end()));
      const bool is_head = entry.key() == head;
      const bool full = visited.size() >= most_nodes_fused || wanted_.size() >= most_open_operands;
      if (!(is_head ? !load : !fuser_.must_be_loaded(entry.key())) ||
          !absorb(entry.key(), entry.mapped(), full && !is_head)) {
        entry.mapped().view = fuser_.window_view_of(entry.key());
        entry.mapped().is_window = entry.mapped().view.has_value();
        if (!entry.mapped().view) entry.mapped().view = fuser_.view_of(entry.key());
        for (const NodeId passed : chain_to(entry.key(), entry.mapped().view->source)) note(passed);
      } else {
        note(entry.key());
      }
      visited.emplace_back(entry.key(), std::move(entry.mapped()));
    }
    drop_windows_past_loads(visited);
    region_.result = in_frame(region_.result, whole.mapping, region_.iteration_space.size());
    for (auto each = visited.rbegin(); each != visited.rend(); ++each) {
      for (const Use& use : each->second.uses)
        terms_[{each->first, use}] = term_for(each->first, use, each->second);
    }
    ensure(terms_.at({head, whole}) + 1 == region_.terms.size(), "the result is the last term");
    if (windows_) return arrange_windows(region_, *windows_);
    put_axes_in_order(head);
    simplify_iteration_space(region_);
  }

  void note(NodeId id) { note_operator(region_, graph_[id]); }

 private:
  struct Use {
    Mapping mapping;
    bool factor;  ///< On the way to a matmul's operand, where only loads and conversions may be.
    auto operator<=>(const Use&) const = default;
  };
  struct Demand {
    std::set<Use> uses;
    int own_uses = 0;  ///< By nodes that nothing outside this region computes too.
    std::optional<View> view;
    bool is_window = false;
  };

  /// A step may not both load a node and pass over it, in a window's way or in its index: it is
  /// checked on any values of what it loads.
  void drop_windows_past_loads(std::vector<std::pair<NodeId, Demand>>& visited) {
    const auto is_loaded = [&](NodeId id) {
      return std::ranges::any_of(visited, [&](const auto& each) {
        return each.second.view && each.second.view->source == id;
      });
    };
    const std::function<bool(NodeId, NodeId)> passes_a_load = [&](NodeId id, NodeId source) {
      return id != source &&
             (is_loaded(id) || std::ranges::any_of(graph_[id].operands, [&](NodeId operand) {
                return passes_a_load(operand, source);
              }));
    };
    for (bool changed = true; std::exchange(changed, false);) {
      for (auto& [id, demand] : visited) {
        if (!demand.is_window || !passes_a_load(id, demand.view->source)) continue;
        demand.view = fuser_.view_of(id);
        demand.is_window = false;
        changed = true;
      }
    }
  }

  [[nodiscard]] Mapping identity() const {
    Mapping mapping;
    for (const Size& extent : region_.iteration_space)
      mapping.push_back(extent == 1 ? -1 : static_cast<int>(mapping.size()));
    return mapping;
  }

  [[nodiscard]] std::vector<NodeId> chain_to(NodeId id, NodeId source) const {
    std::vector<NodeId> chain;
    for (; id != source; id = graph_[id].operands[0]) chain.push_back(id);
    return chain;
  }

  /// The iteration space's axes along which a node with this mapping would be computed again and
  /// again.
  [[nodiscard]] std::vector<int> missing(const Mapping& mapping) const {
    std::vector<int> axes;
    for (const int axis : identity()) {
      if (axis >= 0 && !contains(mapping, axis)) axes.push_back(axis);
    }
    return axes;
  }

  int new_axis(const Size& extent) {
    region_.iteration_space.push_back(extent);
    return static_cast<int>(region_.iteration_space.size()) - 1;
  }

  void anchor(Pattern pattern, const Node& node, int axis) {
    region_.pattern = pattern;
    region_.core = &node;
    axis_ = axis;
  }

  /// Whether a reduction over `extent`, whose result has this mapping, fits the iteration space.
  [[nodiscard]] bool reduction_fits(const Mapping& result, const Size& extent) const {
    const std::vector<int> lacking = missing(result);
    if (region_.pattern == Pattern::reduction) {
      return region_.iteration_space[static_cast<size_t>(axis_)] == extent &&
             lacking == (extent == 1 ? std::vector<int>{} : std::vector{axis_});
    }
    return region_.pattern == Pattern::elementwise &&
           (lacking.empty() ||
            (lacking.size() == 1 &&
             region_.iteration_space[static_cast<size_t>(lacking[0])] == extent));
  }

  /// Claims the region's one loop for a node that needs it. Returns false if it is taken.
  bool claim_axis(const Node& node, const Mapping& mapping) {
    const std::vector<int> lacking = missing(mapping);
    const bool unclaimed = region_.pattern == Pattern::elementwise && lacking.empty();
    const Shape& operand = graph_[node.operands[0]].shape;
    switch (node.op) {
      case Op::call: {
        Mapping reduced = mapping;
        reduced[node.axis()] = -1;
        return reduction_fits(reduced, operand[node.axis()]);
      }
      case Op::reduce:
        if (!reduction_fits(mapping, operand[node.axis()])) return false;
        sums_one_new_axis_ = region_.pattern == Pattern::elementwise && lacking.empty() &&
                             node.reduction() == Reduction::sum && is_float(node.type);
        if (region_.pattern == Pattern::elementwise) {
          anchor(Pattern::reduction, node,
                 lacking.empty() ? new_axis(operand[node.axis()]) : lacking[0]);
        }
        return true;
      case Op::scan:
        if (unclaimed)
          anchor(Pattern::scan, node,
                 mapping[node.axis()] >= 0 ? mapping[node.axis()] : new_axis(1));
        return unclaimed;
      case Op::contract:
        if (!unclaimed) return lacking.empty() && claim_blocks(node, mapping);
        anchor(Pattern::matmul, node, new_axis(operand.back()));
        product_axes_ = mapping;
        return true;
      default: return lacking.size() <= 1 || is_by_channel(mapping);
    }
  }

  /// Whether the region's one reduction is over this product's batch.
  bool claim_blocks(const Node& product, const Mapping& mapping) {
    if (!fuser_.takes_block_products_ || region_.pattern != Pattern::reduction ||
        !sums_one_new_axis_ || mapping[0] != axis_)
      return false;
    const auto factors =
        narrow_factors_of(graph_, product, [&](NodeId id) { return fuser_.must_be_loaded(id); });
    if (!factors) return false;
    for (const NodeId factor : *factors) fuser_.set_apart(factor);
    product_axes_ = {mapping[1], mapping[2], axis_};
    region_.block_operand = graph_[(*factors)[1]].type;
    anchor(Pattern::block_matmul, product, new_axis(graph_[product.operands[0]].shape.back()));
    return true;
  }

  /// The rules for windows compute such a value once for each channel.
  [[nodiscard]] bool is_by_channel(const Mapping& mapping) const {
    return follows_windows_ && std::ssize(mapping) - std::ranges::count(mapping, -1) <= 1;
  }

  bool absorb_windows(NodeId id, const Demand& demand) {
    const Use& use = *demand.uses.begin();
    if (demand.own_uses != fuser_.uses_[static_cast<size_t>(id)] || demand.uses.size() > 1 ||
        use.factor || region_.pattern != Pattern::elementwise || !missing(use.mapping).empty())
      return false;
    const WholeWindows& whole = fuser_.layouts_.windows.at(id);
    anchor(whole.pattern, graph_[id], -1);
    windows_ = {&whole, use.mapping, fuser_.view_of(whole.input)};
    if (whole.given->weight) windows_->weight = fuser_.view_of(*whole.given->weight);
    if (whole.given->bias) windows_->bias = fuser_.view_of(*whole.given->bias);
    return true;
  }

  bool absorb(NodeId id, const Demand& demand, bool full) {
    const Node& node = graph_[id];
    if (fuser_.layouts_.windows.contains(id)) return absorb_windows(id, demand);
    if (node.is_given() || own_pattern(node) || node.op == Op::slice) return false;
    if (node.op == Op::reshape && !only_moves_ones(graph_[node.operands[0]].shape, node.shape))
      return false;
    const bool own = demand.own_uses == fuser_.uses_[static_cast<size_t>(id)];
    const bool factor = std::any_of(demand.uses.begin(), demand.uses.end(),
                                    [](const Use& use) { return use.factor; });
    const bool free = node.is_index_map() || is_conversion(node);
    // A product of residues reads its operands many times, so they are reduced beforehand.
    if (factor && (!free || (is_conversion(node) && node.domain.is_exact()))) return false;
    if (!free && is_for_preparing(id, demand)) return false;
    const bool must_stay_narrow = factor && region_.pattern == Pattern::block_matmul;
    if (full && !has_no_operands(node) && !node.is_index_map() && !must_stay_narrow) return false;
    if (!free && !node.literal && !has_no_operands(node) &&
        (!own || demand.uses.size() > 1 || !claim_axis(node, demand.uses.begin()->mapping))) {
      return false;
    }
    const std::vector<NodeId> sources = node.sources();
    for (size_t i = 0; i < sources.size(); ++i) {
      Demand& theirs = wanted_[sources[i]];
      theirs.own_uses += own ? 1 : 0;
      for (const Use& use : demand.uses) theirs.uses.insert(operand_use(node, i, use));
    }
    return true;
  }

  [[nodiscard]] bool is_for_preparing(NodeId id, const Demand& demand) const {
    return fuser_.constants_[static_cast<size_t>(id)] &&
           !fuser_.constants_[static_cast<size_t>(region_.root)] && !graph_[id].literal &&
           !has_no_operands(graph_[id]) && !is_by_channel(demand.uses.begin()->mapping);
  }

  [[nodiscard]] Use operand_use(const Node& node, size_t operand, const Use& use) const {
    const Shape& shape = graph_[node.sources()[operand]].shape;
    Mapping mapping = use.mapping;
    if (node.op == Op::reduce)
      mapping[node.axis()] =
          region_.pattern == Pattern::block_matmul ? product_axes_.back() : axis_;
    if (node.op == Op::contract) mapping[mapping.size() - 1 - operand] = axis_;
    return {through(node, shape, mapping), use.factor || node.op == Op::contract};
  }

  size_t term_for(NodeId id, const Use& use, const Demand& demand) {
    const Node& node = graph_[id];
    Term term{node.op, node.type, {}, 0, &node};
    if (demand.view) {
      term = {Op::input, node.type, {}, region_.views.size()};
      region_.views.push_back(in_frame(*demand.view, use.mapping, region_.iteration_space.size()));
    } else if (windows_ && &node == region_.core) {
      return add_window_terms(region_, *windows_);
    } else {
      const std::vector<NodeId> sources = node.sources();
      for (size_t i = 0; i < sources.size(); ++i)
        term.operands.push_back(terms_.at({sources[i], operand_use(node, i, use)}));
      if (node.is_index_map() || node.op == Op::call) return term.operands[0];
      if (node.op == Op::iota) {
        const int axis = use.mapping[node.axis()];
        if (axis < 0) term.op = Op::size;  // The only index is 0.
        term.which = static_cast<size_t>(std::max(axis, 0));
      }
    }
    term.domain = node.domain;
    region_.terms.push_back(term);
    return region_.terms.size() - 1;
  }

  void put_axes_in_order(NodeId head) {
    if (region_.pattern == Pattern::elementwise) {
      const std::vector<AxisOrder>& orders = fuser_.layouts_.orders;
      if (!orders.empty() && !orders[static_cast<size_t>(head)].empty())
        reorder_iteration_space(region_, orders[static_cast<size_t>(head)]);
      return;
    }
    std::vector<int> last = {axis_};
    if (region_.pattern == Pattern::matmul)
      last.insert(last.begin(), product_axes_.end() - 2, product_axes_.end());
    if (region_.pattern == Pattern::block_matmul)
      last.insert(last.begin(), product_axes_.begin(), product_axes_.end());
    std::vector<int> order(region_.iteration_space.size());
    std::iota(order.begin(), order.end(), 0);
    std::erase_if(order, [&](int axis) { return contains(last, axis); });
    order.insert(order.end(), last.begin(), last.end());
    reorder_iteration_space(region_, order);
  }

  Fuser& fuser_;
  const Graph& graph_;
  Region& region_;
  std::map<NodeId, Demand> wanted_;
  std::map<std::pair<NodeId, Use>, size_t> terms_;
  int axis_ = -1;
  Mapping product_axes_;
  bool sums_one_new_axis_ = false;
  bool follows_windows_ = false;
  std::optional<WindowOperands> windows_;
};

Fuser::Fuser(const Graph& graph, std::optional<Type> narrow, std::vector<bool> constants)
    : graph_(graph),
      working_(graph.working_type()),
      narrow_(narrow),
      uses_(graph.nodes.size()),
      read_(graph.nodes.size()),
      apart_(graph.nodes.size()),
      constants_(std::move(constants)) {
  for (const Output& output : graph.outputs) ++uses_[static_cast<size_t>(output.node)];
  // The rules for products of plain integers take no residues either.
  const bool has_floats = std::ranges::any_of(graph.nodes, [](const Node& node) {
    return (is_float(node.type) && !node.literal) ||
           (node.op == Op::contract && !node.domain.is_exact());
  });
  for (size_t id = graph.nodes.size(); id-- > 0;) {
    if (uses_[id] == 0) continue;
    for (const NodeId edge : edges_of_domains(graph, static_cast<NodeId>(id), has_floats))
      set_apart(edge);
    for (const NodeId source : graph.nodes[id].sources()) ++uses_[static_cast<size_t>(source)];
  }
}

View Fuser::stored(NodeId id) const {
  const Node& node = graph_[id];
  if (node.op == Op::input) {
    return {id, node.type, node.shape, graph_.inputs[node.input()].layout.strides};
  }
  const bool narrowed =
      node.type == narrow_ && node.is_operator_result() && may_be_stored_narrow(node);
  const bool is_of_its_type =
      node.op == Op::cast || node.op == Op::table ||
      (node.op == Op::elementwise && node.primitive() == Primitive::bitcast);
  const bool real = is_float(node.type) && !is_of_its_type && !narrowed;
  const bool has_order = !layouts_.orders.empty() && node.op != Op::table;
  return {
      id, real ? working_ : node.type, node.shape,
      strides_in(has_order ? layouts_.orders[static_cast<size_t>(id)] : AxisOrder(), node.shape)};
}

void Fuser::find_recomputed_attention(const DimValues& typical) {
  for (NodeId id = 0; id < std::ssize(graph_.nodes); ++id) {
    if (uses_[static_cast<size_t>(id)] == 0 || !ends_a_chain(graph_, id, typical)) continue;
    chains_.insert(id);
    set_apart(id);
  }
}

bool Fuser::must_be_loaded(NodeId id) const {
  return is_read(id) || graph_[id].is_given() || apart_[static_cast<size_t>(id)];
}

bool Fuser::can_be_passed(NodeId id) const {
  return !must_be_loaded(id) && !layouts_.windows.contains(id);
}

bool Fuser::follows_windows(NodeId id) const {
  if (layouts_.windows.empty()) return false;
  std::map<NodeId, int> open = {{id, 0}};  // Each with its uses on the way.
  for (size_t seen = 0; !open.empty() && seen < most_nodes_fused; ++seen) {
    const auto [next, uses] = *open.rbegin();
    open.erase(next);
    const Node& node = graph_[next];
    if (next != id && (must_be_loaded(next) || uses != uses_[static_cast<size_t>(next)])) continue;
    if (layouts_.windows.contains(next)) return true;
    if (node.op != Op::elementwise && node.op != Op::cast) continue;
    for (const NodeId operand : node.operands) ++open[operand];
  }
  return false;
}

View Fuser::reading(NodeId id) {
  read_[static_cast<size_t>(id)] = true;
  return stored(id);
}

View Fuser::view_of(NodeId id) {
  std::vector<NodeId> maps;
  for (; graph_[id].is_index_map() && can_be_passed(id); id = graph_[id].operands[0])
    maps.push_back(id);
  View view = stored(id);
  for (auto each = maps.rbegin(); each != maps.rend(); ++each) {
    view = mapped_view(view, graph_[*each]).value_or(stored(*each));
  }
  read_[static_cast<size_t>(view.source)] = true;
  return view;
}

std::optional<View> Fuser::window_view_of(NodeId id) {
  if (!reads_windows_ || graph_[id].domain.is_exact()) return std::nullopt;
  std::vector<NodeId> maps;
  for (; (graph_[id].is_index_map() || is_regular_gather(graph_, id)) && can_be_passed(id);
       id = graph_[id].operands[0])
    maps.push_back(id);
  if (std::ranges::all_of(maps, [&](NodeId map) { return graph_[map].is_index_map(); }))
    return std::nullopt;
  std::optional<View> view = stored(id);
  for (; graph_[maps.back()].is_index_map(); maps.pop_back())
    view = mapped_view(*view, graph_[maps.back()]).value_or(stored(maps.back()));
  for (; view && !maps.empty(); maps.pop_back()) view = window_view(*view, graph_, maps.back());
  if (view) read_[static_cast<size_t>(view->source)] = true;
  return view;
}

Region Fuser::computing(NodeId root, Type type, const Shape& strides) {
  Region region{
      .root = root, .working = working_, .result = {root, type, graph_[root].shape, strides}};
  if (chains_.contains(root)) {
    grow_recomputed_attention(region, graph_, [&](NodeId id) { return view_of(id); });
    return region;
  }
  Growth growth(*this, region);
  // Dense memory is the same under any shape, so what a reshape reads is written in its place.
  NodeId head = root;
  bool own = true;
  const bool dense = strides == row_major_strides(graph_[root].shape);
  while (dense && own && graph_[head].op == Op::reshape && !layouts_.windows.contains(head)) {
    growth.note(head);
    head = graph_[head].operands[0];
    own = uses_[static_cast<size_t>(head)] == 1 && !must_be_loaded(head) &&
          graph_[head].op != Op::factor;
    region.result.shape = graph_[head].shape;
    region.result.strides = row_major_strides(region.result.shape);
  }
  if (const auto pattern = own_pattern(graph_[head]); pattern && own) {
    growth.note(head);
    region.pattern = *pattern;
    region.core = &graph_[head];
    for (const NodeId operand : graph_[head].operands) region.views.push_back(view_of(operand));
    return region;
  }
  // The root is what this region makes, so it cannot be read here, whoever else reads it.
  const bool root_is_read = is_read(root);
  read_[static_cast<size_t>(root)] = apart_[static_cast<size_t>(root)] = false;
  growth.grow(head, !own);
  if (root_is_read) read_[static_cast<size_t>(root)] = true;
  return region;
}

Region Fuser::copying(NodeId root, Type type, const Shape& strides) {
  Region region{
      .root = root, .working = working_, .result = {root, type, graph_[root].shape, strides}};
  read_[static_cast<size_t>(root)] = true;
  Growth(*this, region).grow(root, true);
  return region;
}

}  // namespace assay
