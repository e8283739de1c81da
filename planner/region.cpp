#include "planner/region.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "support/text.h"

namespace assay {
namespace {

std::vector<View*> all_views(Region& region) {
  std::vector<View*> views = {&region.result};
  for (View& view : region.views) views.push_back(&view);
  return views;
}

void drop_axis(Region& region, size_t axis) {
  std::vector<int> order(region.iteration_space.size());
  std::iota(order.begin(), order.end(), 0);
  order.erase(order.begin() + static_cast<ptrdiff_t>(axis));
  reorder_iteration_space(region, order);
}

bool can_merge(Region& region, size_t outer) {
  const size_t inner = outer + 1;
  for (const Term& term : region.terms) {
    if (term.op == Op::iota && (term.which == outer || term.which == inner)) return false;
  }
  const std::vector<View*> views = all_views(region);
  return std::all_of(views.begin(), views.end(), [&](const View* view) {
    if (view->digits.contains(outer) || view->digits.contains(inner)) return false;
    if (view->shape[outer] == 1 || view->shape[inner] == 1)
      return view->shape[outer] == view->shape[inner];
    return view->strides[outer] == view->strides[inner] * view->shape[inner];
  });
}

/// Parts an axis in two, unless some term or view cannot follow.
bool split_axis(Region& region, size_t axis, int64_t inner) {
  const auto follows = [&](const View& view) {
    return !view.digits.contains(axis) || view.digits.at(axis).back().extent == inner;
  };
  const auto counts = [&](const Term& term) { return term.op == Op::iota && term.which == axis; };
  if (!std::ranges::all_of(region.views, follows) || std::ranges::any_of(region.terms, counts))
    return false;
  std::vector<int> order(region.iteration_space.size());
  std::iota(order.begin(), order.end(), 0);
  order.insert(order.begin() + static_cast<ptrdiff_t>(axis) + 1, -1);
  reorder_iteration_space(region, order);
  region.iteration_space[axis] = floor_div(region.iteration_space[axis], inner);
  region.iteration_space[axis + 1] = inner;
  for (View* view : all_views(region)) {
    if (view->shape[axis] == 1) continue;
    view->shape[axis] = region.iteration_space[axis];
    view->shape[axis + 1] = inner;
    view->strides[axis + 1] = view->strides[axis];
    view->strides[axis] = view->strides[axis] * inner;
    if (!view->digits.contains(axis)) continue;
    std::vector<RadixDigit>& digits = view->digits[axis];
    view->strides[axis + 1] = digits.back().stride;
    digits.pop_back();
    if (digits.size() == 1) view->strides[axis] = view->digits.extract(axis).mapped()[0].stride;
  }
  return true;
}

void split_at_digits(Region& region, size_t free_axes) {
  for (size_t axis = free_axes; axis-- > 0;) {
    for (const View& view : region.views) {
      while (view.digits.contains(axis)) {
        if (!split_axis(region, axis, view.digits.at(axis).back().extent)) break;
      }
    }
  }
}

bool exceeds_at_some(const std::vector<Extents>& sizes, int64_t count, const Size& extent) {
  return std::ranges::any_of(sizes, [&](const Extents& dims) {
    try {
      return extent.evaluate(dims) > count;
    } catch (const Error&) {
      return true;  // It is beyond 64 bits.
    }
  });
}

}  // namespace

bool Region::may_exceed(int64_t count, const Size& extent) const {
  return exceeds_at_some(declared_dims, count, extent);
}

bool Region::may_sum_more_than(int64_t count, const Size& extent, Type type) const {
  return is_float(type) && exceeds_at_some(extreme_dims, count, extent);
}

size_t Region::core_term() const {
  const auto found =
      std::find_if(terms.begin(), terms.end(), [&](const Term& term) { return term.node == core; });
  ensure(found != terms.end(), "the core is among the terms");
  return static_cast<size_t>(found - terms.begin());
}

size_t Region::operand_view(size_t side) const {
  size_t at = terms[core_term()].operands[side];
  while (terms[at].op != Op::input) at = terms[at].operands[0];
  return terms[at].which;
}

std::vector<Type> Region::types() const {
  std::vector<Type> found = {result.type};
  if (core != nullptr) found.push_back(core->type);
  for (const View& view : views) found.push_back(view.type);
  for (const Term& term : terms) found.push_back(term.type);
  if (std::any_of(found.begin(), found.end(), is_float)) found.push_back(working);
  std::sort(found.begin(), found.end());
  found.erase(std::unique(found.begin(), found.end()), found.end());
  return found;
}

bool divides_exactly(const Node& node) {
  return node.op == Op::elementwise && node.domain.is_exact() &&
         (node.primitive() == Primitive::div || node.primitive() == Primitive::pow);
}

void note_domains(Region& region, const Graph& graph) {
  const auto note = [&](const Node& node) {
    if (node.domain.is_exact() && std::ranges::count(region.domains, node.domain) == 0)
      region.domains.push_back(node.domain);
  };
  note(graph[region.root]);
  for (const View& view : region.views) note(graph[view.source]);
  for (const Term& term : region.terms) {
    if (term.node != nullptr) note(*term.node);
  }
}

std::optional<Crossing> crossing_of(const Region& region) {
  for (size_t along = 0; along < region.iteration_space.size(); ++along) {
    for (size_t across = 0;
         across < region.iteration_space.size() && region.result.strides[along] == 1; ++across) {
      const Crossing crossing{along, across};
      if (std::any_of(region.views.begin(), region.views.end(),
                      [&](const View& view) { return crossing.is_made_by(view); }))
        return crossing;
    }
  }
  return std::nullopt;
}

void note_operator(Region& region, const Node& node) {
  const bool works = !node.is_index_map() && !node.operands.empty();
  const bool counts = (node.is_operator_result() || works) && !node.literal && !node.origin.empty();
  if (counts && !contains(region.operators, node.origin)) {
    region.operators.insert(region.operators.begin(), node.origin);
  }
}

void reorder_iteration_space(Region& region, const std::vector<int>& order) {
  const auto reordered = [&](const Shape& sizes, const Size& fresh) {
    Shape result;
    for (const int was : order) result.push_back(was < 0 ? fresh : sizes[static_cast<size_t>(was)]);
    return result;
  };
  region.iteration_space = reordered(region.iteration_space, 1);
  for (View* view : all_views(region)) {
    view->shape = reordered(view->shape, 1);
    view->strides = reordered(view->strides, 0);
    for (auto& [axis, digits] : std::exchange(view->digits, {}))
      view->digits[std::ranges::find(order, static_cast<int>(axis)) - order.begin()] = digits;
  }
  for (Term& term : region.terms) {
    if (term.op != Op::iota) continue;
    term.which = static_cast<size_t>(
        std::find(order.begin(), order.end(), static_cast<int>(term.which)) - order.begin());
  }
}

bool merge_axes(Region& region, size_t inner) {
  if (!can_merge(region, inner - 1)) return false;
  const auto merge = [&](Shape& shape) {
    shape[inner] = shape[inner] * std::exchange(shape[inner - 1], 1);
  };
  merge(region.iteration_space);
  for (View* view : all_views(region)) merge(view->shape);
  return true;
}

void simplify_iteration_space(Region& region) {
  const bool matmul = region.pattern == Pattern::matmul;
  if (region.pattern == Pattern::block_matmul) {
    while (region.iteration_space.size() > 4) drop_axis(region, 0);  // Their extents are 1.
    return;
  }
  const size_t fixed = matmul ? 3 : region.pattern == Pattern::elementwise ? 0 : 1;
  split_at_digits(region, region.iteration_space.size() - fixed);
  for (size_t axis = region.iteration_space.size() - fixed; axis-- > 0;) {
    if (region.iteration_space[axis] == 1) drop_axis(region, axis);
  }
  if (region.iteration_space.empty()) reorder_iteration_space(region, {-1});
  // A batch of single rows against one matrix is a matrix of rows.
  if (const size_t rank = region.iteration_space.size();
      matmul && rank > 3 && region.iteration_space[rank - 3] == 1 &&
      region.views[region.operand_view(1)].shape[rank - 4] == 1) {
    drop_axis(region, rank - 3);
  }
  // A matmul's rows may absorb its batches, but N and K stay apart.
  const size_t apart = matmul ? 2 : fixed;
  for (size_t inner = region.iteration_space.size() - apart; inner-- > 1;) {
    if (region.iteration_space[inner] != 1 && merge_axes(region, inner))
      drop_axis(region, inner - 1);
  }
}

}  // namespace assay
