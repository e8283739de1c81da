// The oracle's own results: correctly rounded, or approximate for measurements.
#include <atomic>

#include "oracle/domains.h"
#include "oracle/exact.h"
#include "oracle/factors.h"
#include "oracle/gathers.h"
#include "oracle/oracle.h"
#include "oracle/sweep.h"
#include "support/log.h"

namespace assay::oracle {
namespace {

/// Stores what the filter can decide of the elements marked `open`, and unmarks them.
template <class Real>
void filter_open(const Piece& piece, const Allowance& allowance, const Tensor& result, int threads,
                 std::vector<uint8_t>& open) {
  Filter<Real> filter(piece, allowance);
  const Type from = filter.vertices().back().node->type;
  const Extents dense = dense_strides(result.shape);
  sweep(Chunks(filter.vertices()), threads, [&](const Box& box) {
    const int64_t count = box.count();
    bool any_open = false;
    Walk scout(box, dense);
    for (int64_t i = 0; i < count && !any_open; ++i) any_open = open[scout.next()] != 0;
    if (!any_open) return;

    const Block<Real> block = filter.evaluate(box);
    Walk source(box, block);
    Walk position(box, dense);
    Walk target(box, result.strides);
    for (int64_t i = 0; i < count; ++i) {
      const Interval<Real> exact = block[source.next()].exact;
      const Interval<Real> value =
          cast(Estimate<Real>::of(exact, exact), from, piece.type, allowance).exact;
      const int64_t at = position.next();
      const int64_t offset = target.next();
      if (value.has_numbers() && !value.is_point()) continue;
      store_value(result, offset, value.nan ? std::numeric_limits<Real>::quiet_NaN() : value.high);
      open[at] = 0;
    }
  });
}

}  // namespace

bool compute(const Piece& piece, const Allowance& allowance, const Tensor& result,
             const Settings& settings) {
  if (is_factorisation(piece)) {
    factorise(piece, allowance, result, false);
    return false;
  }
  if (involves_domains(piece))
    return compute(with_domains_computed(piece, settings.threads), allowance, result, settings);
  if ((*piece.graph)[piece.root].domain.is_exact()) {
    copy_elements(piece.leaves.at(piece.root), result);
    return false;
  }
  std::vector<uint8_t> open(static_cast<size_t>(result.count()), 1);
  if (settings.filter) {
    const bool was_double = in_sufficient_real(allowance, [&]<class Real>(Real) {
      filter_open<Real>(piece, allowance, result, settings.threads, open);
      return std::is_same_v<Real, double>;
    });
    // A few elements of a shallow piece cost less on the exact path than a second filter does.
    const auto left = std::count(open.begin(), open.end(), 1);
    const std::vector<Vertex> vertices = vertices_of(piece);
    const auto products = std::count_if(vertices.begin(), vertices.end(), [](const Vertex& vertex) {
      return vertex.leaf == nullptr && vertex.node->op == Op::contract;
    });
    if (was_double && left > 0 && (products > 1 || left > result.count() / 64)) {
      filter_open<long double>(piece, allowance, result, settings.threads, open);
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
                 Exact exact(piece);
                 for (int64_t i = first; i < last; ++i) {
                   const int64_t position = positions[static_cast<size_t>(i)];
                   store_value(result, result.offset_of(position), exact.result(position));
                   progress.advance();
                 }
                 if (exact.guessed()) guessed = true;
               });
  return guessed;
}

Tensor approximate(const Piece& piece, const Allowance& allowance, int threads) {
  if (involves_domains(piece))
    return approximate(with_domains_computed(piece, threads), allowance, threads);
  const Node& root = (*piece.graph)[piece.root];
  if (root.domain.is_exact()) return dense_copy(piece.leaves.at(piece.root));
  Tensor result =
      allocate(is_float(piece.type) ? Type::f64 : piece.type, evaluate(root.shape, piece.dims));
  if (is_factorisation(piece)) {
    factorise(piece, allowance, result, true);
    return result;
  }
  const Piece prepared = with_fixed_gathers_done(piece, allowance);
  in_sufficient_real(allowance, [&]<class Real>(Real) {
    Filter<Real> filter(prepared, allowance);
    sweep(Chunks(filter.vertices()), threads, [&](const Box& box) {
      const Block<Real> block = filter.evaluate(box);
      Walk source(box, block);
      Walk target(box, result.strides);
      for (int64_t left = box.count(); left > 0; --left) {
        const Interval<Real> value =
            leaving(block[source.next()], root.type, piece.type, allowance).exact;
        store_value(result, target.next(), cast_value(value.middle(), result.type));
      }
    });
  });
  return result;
}

}  // namespace assay::oracle
