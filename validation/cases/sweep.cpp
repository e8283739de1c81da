#include "validation/cases/sweep.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "validation/cases/sizes.h"

namespace assay {
namespace {

constexpr double usual_work = 1e7;
constexpr double most_work = 3e8;
constexpr double most_limited_work = 4e7;
constexpr double work_in_a_second = 1.5e7;
constexpr double longest_row_tried = 4.2e6;
/// The oracle as a backend may need its exact path, which is about this much slower.
constexpr double scalar_slowdown = 30;
/// The interval evaluator multiplies f64 in long double, which has no vectors.
constexpr double wide_slowdown = 10;
/// How many multiply-adds of a product take as long as one element: in the interval evaluator, and
/// on the emulator.
constexpr double evaluated_products = 200;
constexpr double emulated_products = 20;

void collect_divisors(const Size& size, std::set<int64_t>& tiles) {
  for (const Size::Term& term : size.terms()) {
    for (const Size::Atom& atom : term.factors) {
      if (atom.kind == Size::Atom::Kind::quotient)
        tiles.insert(atom.operands[1].constant().value_or(1));
      for (const Size& operand : atom.operands) collect_divisors(operand, tiles);
    }
  }
}

void collect_divisors(const kernel::Kernel& kernel, std::set<int64_t>& tiles) {
  for (const kernel::GridAxis& axis : kernel.grid) collect_divisors(axis.extent, tiles);
  for_each_statement(kernel.body, [&](const kernel::Statement& statement) {
    if (const auto* loop = std::get_if<kernel::Loop>(&statement.what))
      collect_divisors(loop->extent, tiles);
  });
}

/// What the kernels divide their extents by.
std::set<int64_t> tiles_of(const Plan& plan) {
  std::set<int64_t> tiles;
  for (const Step& step : plan.steps) {
    for (const Lowered* each : step.kernels()) collect_divisors(each->kernel, tiles);
  }
  return tiles;
}

Budget budget_for(const Plan& plan, const SweepOptions& options) {
  const auto is_scalar = [](const Step& step) { return step.is_oracle(); };
  return {usual_work, options.limits_cost ? most_limited_work : most_work,
          options.emulated ? emulated_products : evaluated_products, most_work / longest_row_tried,
          std::all_of(plan.steps.begin(), plan.steps.end(), is_scalar) ? scalar_slowdown : 1};
}

/// The most terms that the oracle must go through for one result, however few results are sampled.
double longest_walk(const Graph& graph, const DimValues& dims) {
  double longest = longest_row(graph, dims);
  for (const Node& node : graph.nodes) {
    if (node.op != Op::scatter_add) continue;
    const Shape& updates = graph[node.operands.back()].shape;
    longest = std::max(longest, elements({updates[static_cast<size_t>(node.axis())]}, dims));
  }
  return longest;
}

/// A kernel takes a free dim as a parameter, so the same one can be checked on shorter rows. Each
/// dim keeps its last bits, and with them its tails.
FixedDims with_short_rows(const Graph& graph, const FixedDims& fixed) {
  constexpr double longest_row_kept = 1 << 18;
  constexpr int64_t last_bits = 64;
  DimValues dims = nearest_dims(graph, fixed, DimValues(fixed.size(), 0));
  const auto halves = [&](size_t dim) {
    DimValues smaller = dims;
    smaller[dim] = dims[dim] / (2 * last_bits) * last_bits + dims[dim] % last_bits;
    smaller = nearest_dims(graph, FixedDims(fixed.size()), smaller);
    try {
      check_dims(graph, smaller);
    } catch (const Error&) {
      return false;
    }
    if (dims[dim] < 2 * last_bits || longest_walk(graph, smaller) >= longest_walk(graph, dims))
      return false;
    dims = smaller;
    return true;
  };
  for (bool halved = true; std::exchange(halved, false);) {
    for (size_t dim = 0; dim < dims.size() && longest_walk(graph, dims) > longest_row_kept; ++dim)
      halved = halves(dim) || halved;
  }
  FixedDims shorter = fixed;
  for (size_t dim = 0; dim < dims.size(); ++dim) {
    if (fixed[dim]) shorter[dim] = dims[dim];
  }
  return shorter;
}

/// Drops the cases past a budget for what sampling cannot shorten: drawing the inputs, and going
/// along the longest row.
void drop_unaffordable(const Graph& graph, Sweep& sweep) {
  constexpr size_t least_cases = 3;
  constexpr double drawn_in_a_second = 2e8;
  constexpr double terms_in_a_second = 2e6;
  double seconds_left = 20;
  const auto is_unaffordable = [&](const Case& each) {
    seconds_left -= longest_walk(graph, each.dims) / terms_in_a_second;
    for (const Input& input : graph.inputs)
      seconds_left -= elements(graph[input.node].shape, each.dims) / drawn_in_a_second;
    return seconds_left < 0;
  };
  const auto affordable = [&](const std::vector<SweepCase>& cases) {
    return static_cast<size_t>(std::ranges::find_if(cases, is_unaffordable) - cases.begin());
  };
  sweep.cases.resize(std::max(affordable(sweep.cases), least_cases));
  sweep.spares.resize(affordable(sweep.spares));
}

/// Puts first a size at which the most dims differ from `large` and are odd, so that even two cases
/// move each dim and meet its tails.
void put_ragged_first(std::vector<DimValues>& edges, const DimValues& large) {
  const auto raggedness = [&](const DimValues& dims) {
    size_t score = 0;
    for (size_t dim = 0; dim < dims.size(); ++dim) {
      if (dims[dim] != large[dim])
        score += 2 * dims.size() + (dims[dim] > 1 ? 1 + dims[dim] % 2 : 0);
    }
    return score;
  };
  const auto best = std::ranges::max_element(edges, {}, raggedness);
  if (best != edges.end()) std::rotate(edges.begin(), best, best + 1);
}

}  // namespace

Sweep sweep_cases(const Graph& graph, const Plan& plan, const SweepOptions& options) {
  const std::optional<int64_t>& count = options.count;
  const FixedDims fixed =
      options.limits_cost ? with_short_rows(graph, options.fixed) : options.fixed;
  Random random(options.seed);
  Sizes sizes(graph, fixed, budget_for(plan, options), tiles_of(plan), random);
  Sweep sweep;
  const DimValues large = sizes.largest_valid();
  // A dim's tail, or a kind of value, shows as well beside smaller dims. Sizes that are all fixed
  // stay as they are.
  constexpr size_t least_large_cases = 3;
  const double least = sizes.work(sizes.at(DimValues(large.size(), 1)));
  const double share = options.limits_cost
                           ? (least + (sizes.budget().usual - least) / 32) / sizes.budget().usual
                           : 1;
  DimValues modest = options.limits_cost ? sizes.shrunk(large, {}, share) : large;
  if (!sizes.is_valid(modest)) modest = large;
  std::vector<DimValues> edges = sizes.edge_sizes(share);
  put_ragged_first(edges, large);
  for (size_t dim = 0; dim < large.size(); ++dim) {
    if (std::ranges::any_of(edges, [&](const DimValues& dims) { return dims[dim] != large[dim]; }))
      sweep.varying.push_back(dim);
  }
  const size_t distributions = distribution_names.size();
  // Small tensors hold few rows of each distribution, and are cheap, so they get each several
  // times.
  constexpr double work_per_node = 2000;
  const double one_round =
      static_cast<double>(distributions) *
      (sizes.work(large) + work_per_node * static_cast<double>(graph.nodes.size()));
  const size_t at_one_size =
      distributions * static_cast<size_t>(std::clamp(usual_work / one_round, 1.0, 8.0));
  const auto total =
      static_cast<size_t>(count.value_or(static_cast<int64_t>(at_one_size + edges.size())));
  const auto seconds_at = [&](const DimValues& dims) {
    const bool is_wide = graph.working_type() == Type::f64 && graph.has(Op::contract);
    const double work = sizes.work(dims) / sizes.budget().slowdown * (is_wide ? wide_slowdown : 1);
    return static_cast<int64_t>(std::clamp(work / work_in_a_second, 1.0, 1e9));
  };
  size_t at_large = 0;
  size_t at_edges = 0;
  while (sweep.cases.size() < total) {
    const size_t number = sweep.cases.size();
    SweepCase next{{large, Distribution::typical, random.bits()}};
    // The distributions that give the most sensitivity come first, for a check of few cases.
    if (at_large < at_one_size && (number % 2 == 0 || at_edges == edges.size())) {
      if (at_large >= least_large_cases) next.dims = modest;
      next.distribution = static_cast<Distribution>(at_large++ % distributions);
    } else {
      next.dims = at_edges < edges.size() ? edges[at_edges] : sizes.random_size().value_or(large);
      // Every other one has no tolerance, so that no tail goes unseen.
      next.distribution =
          at_edges % 2 == 0
              ? Distribution::integers
              : static_cast<Distribution>(random.below(static_cast<int64_t>(distributions)));
      at_edges += 1;
    }
    next.costly = sizes.work(next.dims) > sizes.budget().usual;
    next.seconds = seconds_at(next.dims);
    sweep.cases.push_back(next);
  }
  for (size_t spare = 0; !count && spare < 2 * distributions; ++spare) {
    sweep.spares.push_back(
        {{large, static_cast<Distribution>(spare % distributions), random.bits()},
         sizes.work(large) > sizes.budget().usual,
         seconds_at(large)});
  }
  if (options.limits_cost && !count) drop_unaffordable(graph, sweep);
  sweep.skips_undefined_sizes = sizes.skips_undefined();
  return sweep;
}

DimValues affordable_dims(const Graph& graph, const Plan& plan, const FixedDims& fixed) {
  return sweep_cases(graph, plan, {.fixed = fixed, .count = 1, .emulated = true})
      .cases.front()
      .dims;
}

}  // namespace assay
