// The oracle's own results: correctly rounded, or approximate for measurements.
#include <atomic>
#include <set>

#include "oracle/algebra/domains.h"
#include "oracle/factorisations/factors.h"
#include "oracle/fast/gathers.h"
#include "oracle/fast/sweep.h"
#include "oracle/oracle.h"
#include "oracle/recurrences.h"
#include "oracle/reference/exact.h"
#include "support/log.h"

namespace assay::oracle {
namespace {

/// Stores what the interval evaluator can decide of the elements marked `open`, and unmarks them.
template <class Real>
void filter_open(const Subgraph& subgraph, const ErrorModel& error_model, const Tensor& result,
                 int threads, std::vector<uint8_t>& open) {
  IntervalEvaluator<Real> evaluator(subgraph, error_model);
  const Type from = evaluator.vertices().back().node->type;
  const Extents dense = dense_strides(result.shape);
  sweep(Chunks(evaluator.vertices()), threads, [&](const Box& box) {
    const int64_t count = box.count();
    bool any_open = false;
    Walk scout(box, dense);
    for (int64_t i = 0; i < count && !any_open; ++i) any_open = open[scout.next()] != 0;
    if (!any_open) return;

    const EstimateBlock<Real> block = evaluator.evaluate(box);
    Walk source(box, block);
    Walk position(box, dense);
    Walk target(box, result.strides);
    for (int64_t i = 0; i < count; ++i) {
      const Interval<Real> exact = block[source.next()].exact;
      const Interval<Real> value =
          cast(Estimate<Real>::of(exact, exact), from, subgraph.type, error_model).exact;
      const int64_t at = position.next();
      const int64_t offset = target.next();
      if (value.has_numbers() && !value.is_point()) continue;
      store_value(result, offset, value.nan ? std::numeric_limits<Real>::quiet_NaN() : value.high);
      open[at] = 0;
    }
  });
}

/// The oracle's own factors stand for whichever a kernel might choose.
Subgraph with_factors_found(Subgraph subgraph, const ErrorModel& error_model) {
  const Graph& graph = *subgraph.graph;
  if (!graph.has(Op::factor)) return subgraph;
  std::set<NodeId> open = {subgraph.root};
  while (!open.empty()) {
    const NodeId id = open.extract(std::prev(open.end())).value();
    if (subgraph.leaves.contains(id)) continue;
    if (graph[id].op == Op::factor) {
      subgraph.leaves[id] =
          approximate({&graph, subgraph.dims, id, Type::f64, subgraph.leaves}, error_model, 1);
    } else {
      std::ranges::copy(graph[id].sources(), std::inserter(open, open.end()));
    }
  }
  return subgraph;
}

}  // namespace

bool compute(const Subgraph& subgraph, const ErrorModel& error_model, const Tensor& result,
             const CompareOptions& settings) {
  if (is_factorisation(subgraph)) {
    factorise(subgraph, error_model, result, Wariness::none);
    return false;
  }
  if (involves_domains(subgraph))
    return compute(with_domains_computed(subgraph, settings.threads), error_model, result,
                   settings);
  if ((*subgraph.graph)[subgraph.root].domain.is_exact()) {
    copy_elements(subgraph.leaves.at(subgraph.root), result);
    return false;
  }
  const Subgraph scanned = with_recurrences_computed(subgraph, error_model, false);
  if (scanned.leaves.size() > subgraph.leaves.size())
    return compute(scanned, error_model, result, settings);
  std::vector<uint8_t> open(static_cast<size_t>(result.count()), 1);
  if (settings.evaluator) {
    const bool was_double = in_sufficient_real(error_model, [&]<class Real>(Real) {
      filter_open<Real>(subgraph, error_model, result, settings.threads, open);
      return std::is_same_v<Real, double>;
    });
    // A few elements of a shallow subgraph cost less on the exact path than a second interval pass
    // does.
    const auto left = std::count(open.begin(), open.end(), 1);
    const std::vector<Vertex> vertices = vertices_of(subgraph);
    const auto products = std::count_if(vertices.begin(), vertices.end(), [](const Vertex& vertex) {
      return vertex.leaf == nullptr && vertex.node->op == Op::contract;
    });
    if (was_double && left > 0 && (products > 1 || left > result.count() / 64)) {
      filter_open<long double>(subgraph, error_model, result, settings.threads, open);
    }
  }
  std::vector<int64_t> positions;
  for (size_t at = 0; at < open.size(); ++at) {
    if (open[at] != 0) positions.push_back(static_cast<int64_t>(at));
  }
  const auto count = static_cast<int64_t>(positions.size());
  std::atomic<bool> guessed = false;
  Progress progress("rounding exactly", count);
  parallel_for(count, (count + settings.threads - 1) / settings.threads, settings.threads,
               [&](int64_t first, int64_t last, int) {
                 Exact exact(subgraph);
                 for (int64_t i = first; i < last; ++i) {
                   const int64_t position = positions[static_cast<size_t>(i)];
                   store_value(result, result.offset_of(position), exact.result(position));
                   progress.advance();
                 }
                 if (exact.guessed()) guessed = true;
               });
  return guessed;
}

Tensor approximate(const Subgraph& subgraph, const ErrorModel& error_model, int threads) {
  if (involves_domains(subgraph))
    return approximate(with_domains_computed(subgraph, threads), error_model, threads);
  const Node& root = (*subgraph.graph)[subgraph.root];
  if (root.domain.is_exact()) return dense_copy(subgraph.leaves.at(subgraph.root));
  Tensor result = allocate(is_float(subgraph.type) ? Type::f64 : subgraph.type,
                           evaluate(root.shape, subgraph.dims));
  if (is_factorisation(subgraph)) {
    factorise(subgraph, error_model, result, Wariness::f64);
    return result;
  }
  const Subgraph prepared = with_fixed_gathers_done(
      with_recurrences_computed(with_factors_found(subgraph, error_model), error_model, false),
      error_model);
  in_sufficient_real(error_model, [&]<class Real>(Real) {
    IntervalEvaluator<Real> evaluator(prepared, error_model);
    sweep(Chunks(evaluator.vertices()), threads, [&](const Box& box) {
      const EstimateBlock<Real> block = evaluator.evaluate(box);
      Walk source(box, block);
      Walk target(box, result.strides);
      for (int64_t left = box.count(); left > 0; --left) {
        const Interval<Real> value =
            leaving(block[source.next()], root.type, subgraph.type, error_model).exact;
        store_value(result, target.next(), cast_value(value.middle(), result.type));
      }
    });
  });
  return result;
}

Margins margins(const Subgraph& subgraph, const ErrorModel& error_model, int threads) {
  const Extents shape = evaluate((*subgraph.graph)[subgraph.root].shape, subgraph.dims);
  Margins made{allocate(Type::f64, shape), allocate(Type::f64, shape), allocate(Type::f64, shape)};
  const Subgraph prepared =
      with_fixed_gathers_done(with_recurrences_computed(subgraph, error_model, true), error_model);
  in_sufficient_real(error_model, [&]<class Real>(Real) {
    IntervalEvaluator<Real> evaluator(prepared, error_model);
    sweep(Chunks(evaluator.vertices()), threads, [&](const Box& box) {
      const EstimateBlock<Real> block = evaluator.evaluate(box);
      Walk source(box, block);
      Walk target(box, made.exact.strides);
      for (int64_t left = box.count(); left > 0; --left) {
        const Estimate<Real> value = block[source.next()];
        const Interval<Real> ends = charged(value, error_model);
        const int64_t at = target.next();
        made.exact.write(at, static_cast<double>(value.exact.middle()));
        made.least.write(at, ends.nan ? -HUGE_VAL : static_cast<double>(ends.low));
        made.greatest.write(at, ends.nan ? HUGE_VAL : static_cast<double>(ends.high));
      }
    });
  });
  return made;
}

}  // namespace assay::oracle
