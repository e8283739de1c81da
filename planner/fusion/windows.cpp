#include "planner/fusion/windows.h"

#include <algorithm>
#include <charconv>
#include <utility>

#include "planner/fusion/strides.h"

namespace assay {
namespace {

/// The element at i is `offset` plus the sum of steps[axis] * i[axis].
struct Affine {
  int64_t offset = 0;
  Extents steps;

  [[nodiscard]] bool is_constant() const {
    return std::ranges::count(steps, 0) == std::ssize(steps);
  }
  /// So that no product of two overflows.
  [[nodiscard]] bool is_small() const {
    const auto small = [](int64_t number) { return -INT32_MAX <= number && number <= INT32_MAX; };
    return small(offset) && std::ranges::all_of(steps, small);
  }
};

std::optional<Affine> combined(Primitive primitive, Affine a, Affine b) {
  const bool scales = primitive == Primitive::mul;
  if (scales && a.is_constant()) std::swap(a, b);
  if (scales ? !b.is_constant() : primitive != Primitive::add && primitive != Primitive::sub)
    return std::nullopt;
  const int64_t sign = primitive == Primitive::sub ? -1 : 1;
  a.offset = scales ? a.offset * b.offset : a.offset + sign * b.offset;
  for (size_t axis = 0; axis < a.steps.size(); ++axis)
    a.steps[axis] = scales ? a.steps[axis] * b.offset : a.steps[axis] + sign * b.steps[axis];
  return a;
}

class AffineReader {
 public:
  explicit AffineReader(const Graph& graph) : graph_(graph) {}

  std::optional<Affine> of(NodeId id) {
    constexpr int most_nodes = 256;
    const Node& node = graph_[id];
    if (++visited_ > most_nodes || (node.type != Type::i64 && !node.literal) ||
        node.domain.is_exact())
      return std::nullopt;
    const std::optional<Affine> found = read(node);
    return found && found->is_small() ? found : std::nullopt;
  }

 private:
  std::optional<Affine> read(const Node& node) {
    Affine made{0, Extents(node.shape.size())};
    if (node.op == Op::iota) {
      made.steps[static_cast<size_t>(node.axis())] = 1;
      return made;
    }
    if (node.op == Op::size && node.size().constant()) return Affine{*node.size().constant()};
    if (node.op == Op::constant) {
      const char* end = node.constant().data() + node.constant().size();
      const auto [stop, problem] = std::from_chars(node.constant().data(), end, made.offset);
      return stop == end && problem == std::errc() ? std::optional(made) : std::nullopt;
    }
    if (node.op == Op::elementwise && node.operands.size() == 2) {
      const auto a = of(node.operands[0]);
      const auto b = of(node.operands[1]);
      return a && b ? combined(node.primitive(), *a, *b) : std::nullopt;
    }
    if (node.op == Op::cast && node.type == Type::i64) return of(node.operands[0]);
    const auto before = node.is_index_map() ? of(node.operands[0]) : std::nullopt;
    if (!before) return std::nullopt;
    // An index map moves steps as it does strides.
    const auto view = mapped_view({.shape = graph_[node.operands[0]].shape,
                                   .strides = {before->steps.begin(), before->steps.end()},
                                   .offset = before->offset},
                                  node);
    const auto is_fixed = [](const Size& size) { return size.constant().has_value(); };
    if (!view || !is_fixed(view->offset) || !std::ranges::all_of(view->strides, is_fixed))
      return std::nullopt;
    return Affine{view->offset.evaluate({}), evaluate(view->strides, {})};
  }

  const Graph& graph_;
  int visited_ = 0;
};

struct Index {
  int64_t offset = 0;
  std::vector<RadixDigit> digits;
};

std::optional<Index> regular_index(const Graph& graph, const Node& gather) {
  if (gather.op != Op::gather || graph[gather.operands[1]].shape.size() != 1) return std::nullopt;
  NodeId id = gather.operands[1];
  while (graph[id].op == Op::reshape) id = graph[id].operands[0];
  const auto limit = graph[gather.operands[0]].shape[static_cast<size_t>(gather.axis())].constant();
  const std::optional<Affine> affine = AffineReader(graph).of(id);
  if (!affine || !limit) return std::nullopt;
  Index index{affine->offset};
  WideInt least = affine->offset;
  WideInt greatest = least;
  for (size_t axis = 0; axis < affine->steps.size(); ++axis) {
    const int64_t extent = graph[id].shape[axis].constant().value_or(0);
    if (extent == 0) return std::nullopt;
    (affine->steps[axis] < 0 ? least : greatest) += WideInt{affine->steps[axis]} * (extent - 1);
    index.digits.push_back({extent, affine->steps[axis]});
  }
  return least >= 0 && greatest < *limit ? std::optional(index) : std::nullopt;
}

/// Leaves out digits of extent 1, and joins those that one stride walks.
void set_digits(View& view, size_t axis, const std::vector<RadixDigit>& digits) {
  std::vector<RadixDigit> kept;
  for (const RadixDigit& digit : digits) {
    if (digit.extent == 1) continue;
    if (kept.empty() || kept.back().stride != digit.stride * digit.extent) {
      kept.push_back(digit);
    } else {
      kept.back() = {kept.back().extent * digit.extent, digit.stride};
    }
  }
  view.strides[axis] = kept.size() == 1 ? kept[0].stride : 0;
  if (kept.size() > 1) view.digits[axis] = kept;
}

/// Each new axis takes whole digits or a factor of one, or else one axis of a free size as it is.
std::optional<View> reshaped(const View& view, const Shape& shape) {
  struct Run {
    Size extent;
    Size stride;
  };
  std::vector<Run> runs;
  for (size_t axis = 0; axis < view.shape.size(); ++axis) {
    if (view.digits.contains(axis)) {
      for (const RadixDigit& digit : view.digits.at(axis))
        runs.push_back({digit.extent, digit.stride});
    } else if (view.shape[axis] != 1) {
      runs.push_back({view.shape[axis], view.strides[axis]});
    }
  }
  View made{view.source, view.type, shape, Shape(shape.size(), 0), view.offset};
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (!runs.empty() && runs.back().extent == shape[axis]) {
      made.strides[axis] = runs.back().stride;
      runs.pop_back();
      continue;
    }
    std::vector<RadixDigit> digits;
    for (int64_t left = shape[axis].constant().value_or(0); left != 1;) {
      const int64_t extent = runs.empty() ? 0 : runs.back().extent.constant().value_or(0);
      const int64_t taken = std::min(left, extent);
      if (taken == 0 || std::max(left, extent) % taken != 0) return std::nullopt;
      digits.insert(digits.begin(), {taken, runs.back().stride});
      runs.back() = {extent / taken, runs.back().stride * taken};
      if (taken == extent) runs.pop_back();
      left /= taken;
    }
    set_digits(made, axis, digits);
  }
  return runs.empty() ? std::optional(made) : std::nullopt;
}

}  // namespace

bool is_regular_gather(const Graph& graph, NodeId id) {
  return regular_index(graph, graph[id]).has_value();
}

std::optional<View> window_view(View view, const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  if (node.op == Op::reshape) {
    const std::optional<View> plain = view.digits.empty() ? mapped_view(view, node) : std::nullopt;
    return plain ? plain : reshaped(view, node.shape);
  }
  if ((node.op == Op::slice || node.op == Op::gather) && view.digits.contains(node.axis()))
    return std::nullopt;
  if (node.op == Op::gather) {
    Index index = regular_index(graph, node).value();
    for (RadixDigit& digit : index.digits) digit.stride = digit.stride * view.strides[node.axis()];
    view.offset = view.offset + view.strides[node.axis()] * index.offset;
    view.shape = node.shape;
    set_digits(view, node.axis(), index.digits);
    return view;
  }
  if (node.op == Op::transpose) {
    for (auto& [was, digits] : std::exchange(view.digits, {}))
      view.digits[std::ranges::find(node.permutation(), static_cast<int>(was)) -
                  node.permutation().begin()] = digits;
  }
  return mapped_view(view, node);
}

}  // namespace assay
