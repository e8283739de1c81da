#include "planner/fusion/recomputed_attention.h"

#include <map>

#include "planner/fusion/strides.h"
#include "planner/rule.h"
#include "support/text.h"

namespace assay {
namespace {

/// Scores with no more rows or columns than this are as cheap to keep as a tile of them.
constexpr int64_t longest_kept = 128;
constexpr size_t most_terms = 128;

class RecomputedRegion {
 public:
  RecomputedRegion(Region& region, const Graph& graph, std::function<View(NodeId)> view_of)
      : region_(region), graph_(graph), view_of_(std::move(view_of)) {}

  /// Returns whether it has taken in attention's scores.
  bool grow() {
    const Node& root = graph_[region_.root];
    const Shape& matrix = graph_[root.operands[0]].shape;
    const auto rank = static_cast<int>(matrix.size());
    rows_ = rank - 2;
    columns_ = rank + 2;
    region_.pattern = Pattern::recomputed_attention;
    region_.core = &root;
    region_.iteration_space = root.shape;
    region_.iteration_space.insert(region_.iteration_space.end(), {1, 1, matrix.back()});
    Mapping whole;
    for (int axis = 0; axis < rank; ++axis) whole.push_back(axis);
    region_.result = in_frame(region_.result, whole, region_.iteration_space.size());
    Term last{root.op, root.type, {term_for(root.operands[0], with(whole, 1, columns_))}, 0, &root};
    if (root.op == Op::contract)
      last.operands.push_back(load(root.operands[1], with(whole, 2, columns_)));
    region_.terms.push_back(last);
    note_operator(region_, root);
    return has_scores_;
  }

 private:
  /// With another axis of the iteration space in this place from the end.
  static Mapping with(Mapping mapping, size_t from_end, int axis) {
    mapping[mapping.size() - from_end] = axis;
    return mapping;
  }

  size_t add(Term term) {
    region_.terms.push_back(std::move(term));
    return region_.terms.size() - 1;
  }

  size_t load(NodeId id, const Mapping& mapping) {
    region_.views.push_back(in_frame(view_of_(id), mapping, region_.iteration_space.size()));
    return add({Op::input, graph_[id].type, {}, region_.views.size() - 1});
  }

  size_t term_for(NodeId id, Mapping mapping) {
    for (size_t axis = 0; axis < mapping.size(); ++axis) {
      if (graph_[id].shape[axis] == 1) mapping[axis] = -1;
    }
    if (const auto known = terms_.find({id, mapping}); known != terms_.end()) return known->second;
    const size_t term = computed(id, mapping);
    return terms_[{id, mapping}] = term;
  }

  size_t computed(NodeId id, const Mapping& mapping) {
    const Node& node = graph_[id];
    const bool spans = contains(mapping, rows_) && contains(mapping, columns_);
    if (++visited_ > most_terms || node.op == Op::input) return load(id, mapping);
    if (node.op == Op::call && spans) return term_for(node.call().body, mapping);
    if (node.op == Op::transpose || node.op == Op::broadcast ||
        (node.op == Op::reshape && only_moves_ones(graph_[node.operands[0]].shape, node.shape)))
      return term_for(node.operands[0], through(node, graph_[node.operands[0]].shape, mapping));
    Term term{node.op, node.type, {}, 0, &node};
    if (node.op == Op::iota && mapping[static_cast<size_t>(node.axis())] >= 0) {
      term.which = static_cast<size_t>(mapping[static_cast<size_t>(node.axis())]);
    } else if (node.literal || (spans && (node.op == Op::elementwise || node.op == Op::cast))) {
      for (const NodeId operand : node.operands)
        term.operands.push_back(term_for(operand, mapping));
    } else if (node.op == Op::contract && is_inner_product(node, mapping)) {
      const int depth = rows_ + 2 + products_++;
      term.which = static_cast<size_t>(depth);
      region_.iteration_space[term.which] = graph_[node.operands[0]].shape.back();
      term.operands = {load(node.operands[0], with(mapping, 1, depth)),
                       load(node.operands[1], with(mapping, 2, depth))};
      has_scores_ = has_scores_ || node.family >= OperatorFamily::attention;
    } else {
      return load(id, mapping);
    }
    note_operator(region_, node);
    return add(term);
  }

  [[nodiscard]] bool is_inner_product(const Node& node, const Mapping& mapping) const {
    const auto [low, high] = std::minmax(mapping[mapping.size() - 2], mapping.back());
    return low == rows_ && high == columns_ && is_float(node.type) && !node.is_causal() &&
           products_ < 2;
  }

  Region& region_;
  const Graph& graph_;
  std::function<View(NodeId)> view_of_;
  std::map<std::pair<NodeId, Mapping>, size_t> terms_;
  int rows_ = 0;
  int columns_ = 0;
  int products_ = 0;
  size_t visited_ = 0;
  bool has_scores_ = false;
};

}  // namespace

std::vector<InnerProduct> inner_products(const Region& recomputed) {
  std::vector<InnerProduct> products;
  for (size_t at = 0; at + 1 < recomputed.terms.size(); ++at) {
    const Term& term = recomputed.terms[at];
    if (term.op != Op::contract) continue;
    InnerProduct& made =
        products.emplace_back(InnerProduct{at, term.which, recomputed.terms[term.operands[0]].which,
                                           recomputed.terms[term.operands[1]].which});
    if (recomputed.views[made.along_rows].shape[RecomputedAxes(recomputed).rows] == 1)
      std::swap(made.along_rows, made.along_columns);
  }
  return products;
}

double recomputed_steps(const Region& recomputed, const DimValues& typical) {
  const RecomputedAxes axes(recomputed);
  Shape scores(recomputed.iteration_space.begin(),
               recomputed.iteration_space.begin() + static_cast<ptrdiff_t>(axes.features));
  scores.push_back(recomputed.iteration_space[axes.columns]);
  const Size each = recomputed.iteration_space[axes.features] +
                    recomputed.iteration_space[axes.first_depth] +
                    recomputed.iteration_space[axes.first_depth + 1];
  return elements(scores, typical) * (elements({each}, typical) + term_steps(recomputed));
}

bool ends_a_chain(const Graph& graph, NodeId root, const DimValues& typical) {
  const Node& node = graph[root];
  const bool reduces = node.op == Op::reduce && node.axis() + 1 == std::ssize(node.shape) &&
                       (node.reduction() == Reduction::sum || node.reduction() == Reduction::max);
  if ((!reduces && node.op != Op::contract) || !is_float(node.type) || node.shape.size() < 2)
    return false;
  const Shape& matrix = graph[node.operands[0]].shape;
  if (std::min(elements({matrix[matrix.size() - 2]}, typical),
               elements({matrix.back()}, typical)) <= longest_kept)
    return false;
  const auto unread = [&](NodeId id) {
    return View{id, graph[id].type, graph[id].shape, graph[id].shape};
  };
  Region trial{.root = root, .result = unread(root)};
  return RecomputedRegion(trial, graph, unread).grow();
}

void grow_recomputed_attention(Region& region, const Graph& graph,
                               const std::function<View(NodeId)>& view_of) {
  RecomputedRegion(region, graph, view_of).grow();
}

}  // namespace assay
