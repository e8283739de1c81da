#include "validation/cases.h"

#include <algorithm>
#include <cmath>

#include "validation/sizes.h"

namespace assay {
namespace {

constexpr double usual_work = 1e7;
constexpr double most_work = 3e8;
constexpr double work_in_a_second = 1.5e7;
constexpr double longest_row_tried = 4.2e6;
/// The oracle as a backend may need its exact path, which is about this much slower.
constexpr double scalar_slowdown = 30;
/// The filter multiplies f64 in long double, which has no vectors.
constexpr double wide_slowdown = 10;
/// How many multiply-adds of a product take as long as one element: in the filter, and on the
/// emulator.
constexpr double filtered_products = 200;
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

Budget budget_for(const Plan& plan, bool emulated) {
  const auto is_scalar = [](const Step& step) { return step.is_oracle(); };
  return {usual_work, most_work, emulated ? emulated_products : filtered_products,
          most_work / longest_row_tried,
          std::all_of(plan.steps.begin(), plan.steps.end(), is_scalar) ? scalar_slowdown : 1};
}

}  // namespace

Sweep sweep_cases(const Graph& graph, const Plan& plan, const FixedDims& fixed, uint64_t seed,
                  std::optional<int64_t> count, bool emulated) {
  Random random(seed);
  Sizes sizes(graph, fixed, budget_for(plan, emulated), tiles_of(plan), random);
  Sweep sweep;
  const DimValues large = sizes.largest_valid();
  const std::vector<DimValues> edges = sizes.edge_sizes();
  const size_t designs = design_names.size();
  // Small tensors hold few rows of each design, and are cheap, so they get each several times.
  constexpr double work_per_node = 2000;
  const double one_round =
      static_cast<double>(designs) *
      (sizes.work(large) + work_per_node * static_cast<double>(graph.nodes.size()));
  const size_t at_one_size =
      designs * static_cast<size_t>(std::clamp(usual_work / one_round, 1.0, 8.0));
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
    Case next{large, Design::typical, random.bits()};
    // The designs that give the most power come first, for a check of few cases.
    if (at_large < at_one_size && (number < 4 || number % 2 == 0 || at_edges == edges.size())) {
      next.design = static_cast<Design>(at_large++ % designs);
    } else {
      next.dims = at_edges < edges.size() ? edges[at_edges] : sizes.random_size().value_or(large);
      // Every other one has no tolerance, so that no tail goes unseen.
      next.design = at_edges % 2 == 0
                        ? Design::integers
                        : static_cast<Design>(random.below(static_cast<int64_t>(designs)));
      at_edges += 1;
    }
    next.costly = sizes.work(next.dims) > sizes.budget().usual;
    next.seconds = seconds_at(next.dims);
    sweep.cases.push_back(next);
  }
  for (size_t spare = 0; !count && spare < 2 * designs; ++spare) {
    sweep.spares.push_back({large, static_cast<Design>(spare % designs), random.bits(),
                            sizes.work(large) > sizes.budget().usual, seconds_at(large)});
  }
  sweep.skips_undefined_sizes = sizes.skips_undefined();
  return sweep;
}

DimValues affordable_dims(const Graph& graph, const Plan& plan, const FixedDims& fixed) {
  return sweep_cases(graph, plan, fixed, 0, 1, true).cases.front().dims;
}

}  // namespace assay
