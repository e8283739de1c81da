// The interval evaluator: evaluates a subgraph in interval arithmetic, a box at a time, giving each
// element's enclosure and what the contract admits for it. Callers must round upward.
#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <vector>

#include "oracle/fast/contraction.h"
#include "oracle/fast/demand.h"
#include "oracle/fast/rows.h"

namespace assay::oracle {

/// Operands of products, kept for the next box that needs the same lines. Safe across threads.
template <class Real>
class LineCache {
 public:
  /// One set of lines for each batch in the box.
  using Entry = std::shared_ptr<const std::vector<FactorLines<Real>>>;

  explicit LineCache(int64_t most_elements) : room_(most_elements) {}
  Entry find(size_t vertex, const Box& box);
  /// Drops the oldest entries to make room.
  void keep(size_t vertex, const Box& box, Entry lines);
  void clear();

 private:
  struct Kept {
    size_t vertex;
    Box box;
    Entry lines;
  };
  std::deque<Kept> kept_;
  int64_t room_;
  std::mutex mutex_;
};

template <class Real>
class IntervalEvaluator {
 public:
  /// If `dropping` names a reduction, that one leaves out its first term: a mutant, to see
  /// whether the bounds would notice.
  IntervalEvaluator(const Subgraph& subgraph, const ErrorModel& error_model, NodeId dropping = -1);

  [[nodiscard]] const std::vector<Vertex>& vertices() const { return vertices_; }

  /// The root within `box`. Its deferred errors are not charged, and it is not yet cast to the
  /// subgraph's type.
  EstimateBlock<Real> evaluate(const Box& box);
  /// For a root that is a product: its two operands within the box.
  std::array<typename LineCache<Real>::Entry, 2> factors(const Box& box);
  /// For when the leaves have changed.
  void forget_operands() {
    rows_.clear();
    columns_.clear();
  }

 private:
  class Pass;

  const Subgraph& subgraph_;
  const ErrorModel& error_model_;
  NodeId dropping_;
  std::vector<Vertex> vertices_;
  std::vector<Interval<Real>> constants_;
  // Boxes come in row-major order, so a left operand is soon done with, and a right one recurs.
  LineCache<Real> rows_{int64_t{1} << 19};
  LineCache<Real> columns_{int64_t{1} << 23};
};

}  // namespace assay::oracle
