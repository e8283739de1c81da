#include "validation/cases/sizes.h"

#include <algorithm>
#include <cmath>

#include "graph/recurrence.h"
#include "oracle/recurrences.h"
#include "planner/region.h"
#include "support/text.h"
#include "validation/cases/conforming.h"

namespace assay {
namespace {

/// What the oracle spends on a node of an exact domain, beyond the work of a plain one.
double exact_work(const Graph& graph, const Node& node, const DimValues& dims) {
  const Node& first = node.operands.empty() ? node : graph[node.operands[0]];
  const Domain& domain = first.domain.has_handles() ? first.domain : node.domain;
  const double bits = domain.exponent * std::log2(static_cast<double>(domain.base) + 1);
  const double size = domain.kind == Domain::Kind::gf ? 1 + domain.exponent * domain.exponent / 64.0
                                                      : 1 + std::pow(bits / 512, 1.5);
  const double step = domain.has_handles() ? 50 * size : 0.1;
  const double count = elements(first.shape, dims);
  if (node.op == Op::contract) return count * elements({node.shape.back()}, dims) * step;
  if (node.op == Op::algebra && node.algebra() <= Algebra::solve) {
    // Fractions grow as they are eliminated.
    const double order = elements({first.shape.back()}, dims);
    return (count + elements(node.shape, dims)) * order * std::max(step, 1.0) *
           (domain.is_ordered() ? order : 1);
  }
  const bool inverts = node.op == Op::algebra || divides_exactly(node);
  return std::max(count, elements(node.shape, dims)) * (inverts ? 200 * size : 4 * step);
}

}  // namespace

double longest_row(const Graph& graph, const DimValues& dims) {
  double longest = 0;
  for (const Node& node : graph.nodes) {
    if (!contains(std::array{Op::reduce, Op::scan, Op::argsort, Op::contract}, node.op)) continue;
    const Shape& operand = graph[node.operands[0]].shape;
    const size_t axis =
        node.op == Op::contract ? operand.size() - 1 : static_cast<size_t>(node.axis());
    longest = std::max(longest, elements({operand[axis]}, dims));
  }
  return longest;
}

Sizes::Sizes(const Graph& graph, const FixedDims& fixed, const Budget& budget,
             std::set<int64_t> tiles, Random& random)
    : graph_(graph), fixed_(fixed), budget_(budget), edges_(std::move(tiles)), random_(random) {
  for (int power = 0; power <= 32; ++power) edges_.insert(int64_t{1} << power);
  const double least = work(at(DimValues(fixed.size(), 1)));
  budget_.usual = std::max(budget.usual, 1.5 * least);
  budget_.most = std::max(budget.most, 1.5 * least);
}

DimValues Sizes::at(const DimValues& wanted) const { return nearest_dims(graph_, fixed_, wanted); }

double Sizes::work(const DimValues& dims) const {
  const auto count = [&](const Shape& shape) { return elements(shape, dims); };
  double total = 0;
  try {
    for (const Node& node : graph_.nodes) {
      if (node.op == Op::contract)
        total +=
            count(node.shape) * count({graph_[node.operands[0]].shape.back()}) / budget_.products;
      if (node.domain.is_exact() || node.op == Op::algebra)
        total += exact_work(graph_, node, dims) / budget_.slowdown;
      if (node.op == Op::factor)
        total += count(node.shape) * count({graph_[node.operands[0]].shape.back()}) * 2;
      // On a GPU, each element of these goes through a whole line.
      if (node.op == Op::argsort || node.op == Op::scatter) {
        const Shape& walked = graph_[node.operands.back()].shape;
        total += count(node.shape) * count({walked[static_cast<size_t>(node.axis())]}) * 10 /
                 budget_.products;
      }
      if (!node.is_index_map()) total += count(node.shape) / (node.op == Op::input ? 2 : 1);
    }
    for (const NodeId id : needed_recurrences(graph_))
      total += oracle::recurrence_work(graph_, graph_[id], dims);
    const auto add_span = [&](const auto& end) {
      const MemorySpan span =
          footprint(evaluate(graph_[end.node].shape, dims), evaluate(end.layout.strides, dims));
      total += static_cast<double>(span.last - span.first) * budget_.span_weight;
    };
    std::for_each(graph_.inputs.begin(), graph_.inputs.end(), add_span);
    std::for_each(graph_.outputs.begin(), graph_.outputs.end(), add_span);
    // A row goes to one thread and cannot be sampled, so a long one costs more than its length.
    return std::max(total * budget_.slowdown, longest_row(graph_, dims) * budget_.row_weight);
  } catch (const Error&) {
    return HUGE_VAL;
  }
}

bool Sizes::is_valid(const DimValues& dims) {
  try {
    check_dims(graph_, dims);
    for (const Input& input : graph_.inputs) {
      const Allowed allowed = allowed_values(graph_, input, dims);
      const bool no_value = is_float(graph_[input.node].type)
                                ? allowed.low > allowed.high
                                : std::ceil(allowed.low) > allowed.high;
      if (no_value && element_count(evaluate(graph_[input.node].shape, dims)) > 0) {
        throw Error(graph_.source, input.place,
                    "the range holds no value at " + dims_text(graph_, dims));
      }
      if (const std::string cause = unkeepable_promise(graph_, input, dims); !cause.empty())
        throw Error(graph_.source, input.place, cause + " at " + dims_text(graph_, dims));
    }
    return true;
  } catch (const Error& error) {
    if (!first_refusal_) first_refusal_ = error;
    // Where a fixed dim's range follows a free one, some sizes are not the graph's at all.
    skips_undefined_ = skips_undefined_ || !graph_.requirements.empty();
    return false;
  }
}

DimValues Sizes::shrunk(DimValues wanted, std::optional<size_t> kept, double share) const {
  while (work(at(wanted)) > share * budget_.usual) {
    std::optional<size_t> largest;
    for (size_t dim = 0; dim < wanted.size(); ++dim) {
      if (dim != kept && !fixed_[dim] && wanted[dim] > 2 &&
          (!largest || wanted[dim] > wanted[*largest]))
        largest = dim;
    }
    if (!largest) break;
    wanted[*largest] /= 2;
  }
  return at(wanted);
}

DimValues Sizes::tops() const { return at(DimValues(fixed_.size(), int64_t{1} << 32)); }

std::optional<DimValues> Sizes::random_size() {
  constexpr int attempts = 200;
  for (int attempt = 0; attempt < attempts; ++attempt) {
    DimValues wanted = tops();
    for (int64_t& value : wanted) value = random_.below((value >> random_.below(4)) + 1);
    if (DimValues dims = shrunk(wanted); is_valid(dims)) return dims;
  }
  return std::nullopt;
}

DimValues Sizes::largest_valid() {
  if (DimValues dims = shrunk(tops()); is_valid(dims)) return dims;
  if (const auto dims = random_size()) return *dims;
  for (int64_t value = 4096; value >= 0; --value) {
    if (DimValues dims = at(DimValues(fixed_.size(), value)); is_valid(dims)) return dims;
  }
  throw Error(*first_refusal_);
}

std::vector<int64_t> Sizes::candidates(size_t dim) const {
  const DimRange smallest = range_of(graph_.dims[dim], at(DimValues(fixed_.size(), 0)));
  if (!smallest.values.empty()) return smallest.values;
  const DimRange range{smallest.low, tops()[dim], smallest.step};
  std::set<int64_t> values = {range.low, range.nearest(range.low + range.step), range.high};
  for (const int64_t edge : edges_) {
    if (edge < range.low || edge > range.high) continue;
    values.insert({range.nearest(edge - 1), range.nearest(edge), range.nearest(edge + range.step)});
  }
  return {values.begin(), values.end()};
}

std::vector<DimValues> Sizes::edge_sizes(double share) {
  std::vector<std::vector<int64_t>> all(fixed_.size());
  for (size_t dim = 0; dim < all.size(); ++dim) {
    if (!fixed_[dim]) all[dim] = candidates(dim);
  }
  std::vector<std::vector<int64_t>> untried = all;
  std::vector<DimValues> sizes;
  const auto add = [&](const DimValues& dims) {
    if (work(dims) > budget_.most || !is_valid(dims)) return false;
    if (!contains(sizes, dims)) sizes.push_back(dims);
    // Next to an empty axis a size is hardly tried at all.
    for (size_t dim = 0; dim < all.size(); ++dim) {
      if (!contains(dims, 0)) std::erase(untried[dim], dims[dim]);
    }
    return true;
  };
  if (std::all_of(all.begin(), all.end(), [](const auto& values) { return values.empty(); }))
    return {};
  add(at(DimValues(all.size(), 0)));
  for (size_t focus = 0; focus < all.size(); ++focus) {
    while (!untried[focus].empty()) {
      const int64_t value = random_.pick(untried[focus]);
      std::erase(untried[focus], value);
      constexpr int attempts = 4;
      for (int attempt = 0; attempt < attempts; ++attempt) {
        DimValues wanted(all.size());
        for (size_t dim = 0; dim < all.size(); ++dim) {
          if (!all[dim].empty())
            wanted[dim] =
                std::max<int64_t>(random_.pick(untried[dim].empty() ? all[dim] : untried[dim]), 1);
          // A range that follows the focus must be able to reach its value, and the reverse.
          if (attempt > 0 && dim < focus && graph_.dims[focus].high.mentions(static_cast<int>(dim)))
            wanted[dim] = value;
        }
        wanted[focus] = value;
        const DimValues dims = shrunk(wanted, focus, share);
        if (dims[focus] == value && add(dims)) break;
      }
    }
  }
  return sizes;
}

}  // namespace assay
