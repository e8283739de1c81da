// What the rules for matrix products share. Each leaves a tile of finished sums in scratch memory,
// from which one epilogue writes the result, for any strides and any batch axes.
#pragma once

#include <algorithm>

#include "backends/cpu/rules.h"

namespace assay::cpu {

inline int64_t rounded_up(int64_t value, int64_t step) { return (value + step - 1) / step * step; }

/// The size of equal blocks, each a multiple of `step` and about `most` at most, that cover
/// `extent`.
inline int64_t even_block(int64_t extent, int64_t most, int64_t step) {
  const int64_t blocks = (extent + most - 1) / most;
  return rounded_up((extent + blocks - 1) / blocks, step);
}

/// What schedules and costs need to know of a product, at the typical sizes.
struct Problem {
  int64_t rows, columns, depth;
  double batches;
  int64_t lanes;
  int64_t element_bytes;
  bool left_is_plain;  ///< It needs no conversion.
  bool left_along_depth, left_along_rows, right_along_columns, right_along_depth;  ///< Contiguous.

  Problem(const Region& region, const Target& target, const DimValues& typical) {
    const size_t k = region.frame.size() - 1;
    const auto extent = [&](size_t axis) {
      return std::max<int64_t>(region.frame[axis].evaluate(typical), 1);
    };
    rows = extent(k - 2);
    columns = extent(k - 1);
    depth = extent(k);
    batches = elements({region.frame.begin(), region.frame.end() - 3}, typical);
    lanes = lanes_of(region, target);
    element_bytes = Lowering::lane_bytes(region);
    const View& left = region.views[region.factor_view(0)];
    const View& right = region.views[region.factor_view(1)];
    const Term& product = region.terms[region.core_term()];
    left_is_plain = region.terms[product.operands[0]].op == Op::input &&
                    (!is_float(left.type) || left.type == region.working);
    left_along_depth = left.strides[k] == 1;
    left_along_rows = left.strides[k - 2] == 1;
    right_along_columns = right.strides[k - 1] == 1;
    right_along_depth = right.strides[k] == 1;
  }

  /// The cost of this many vector steps for each product in the batch.
  [[nodiscard]] double seconds(double steps) const {
    return batches * steps * seconds_per_vector_step;
  }
  [[nodiscard]] static double pieces(int64_t extent, int64_t step) {
    return padded(extent, step) / static_cast<double>(step);
  }
  [[nodiscard]] static double padded(int64_t extent, int64_t step) {
    return static_cast<double>(rounded_up(extent, step));
  }
};

/// The builder of a product's kernel: its batch axes, its operands and its epilogue.
class Product : public Lowering {
 public:
  Product(const Region& lowered, const Target& target, Order order = Order::ascending)
      : Product(lowered, target, order, 0, false) {}
  /// For a multiplier with lanes of its own, which takes zeros beyond the depth.
  Product(const Region& lowered, const Target& target, int64_t lanes)
      : Product(lowered, target, Order::tree, target.vector_bytes / static_cast<int>(lanes), true) {
  }

  enum class Lanes : uint8_t { rows, columns, depth, none };

  [[nodiscard]] const kernel::Index& rows() const { return frame()[k_axis_ - 2]; }
  [[nodiscard]] const kernel::Index& columns() const { return frame()[k_axis_ - 1]; }
  [[nodiscard]] const kernel::Index& depth() const { return frame()[k_axis_]; }
  [[nodiscard]] Type type() const { return computed(region.terms[product_].type); }

  [[nodiscard]] const Shape& batch() const { return batch_; }
  [[nodiscard]] int product_fold() const { return fold_; }
  /// For a rule that goes through all the terms once more.
  int another_product_fold() { return fold(product_, Order::tree, true); }

  /// One vector of the product's terms, or of those of another fold over the same results.
  [[nodiscard]] kernel::Terms terms(const kernel::Index& row, const kernel::Index& column,
                                    const kernel::Index& k, Lanes lanes, const kernel::Index& count,
                                    std::optional<int> other = {}) const {
    return terms_at(other.value_or(fold_), site(row, column, k, lanes, count));
  }

  /// A tile that hangs over the edge repeats the last row or column, and its sums are dropped.
  kernel::Value left(const kernel::Index& row, const kernel::Index& k, Lanes lanes = Lanes::none,
                     const kernel::Index& count = 1) {
    return factor(0, site(lanes == Lanes::rows ? row : min(row, rows() - 1), 0, k, lanes, count));
  }
  kernel::Value right(const kernel::Index& k, const kernel::Index& column, Lanes lanes,
                      const kernel::Index& count) {
    return factor(
        1, site(0, lanes == Lanes::columns ? column : min(column, columns() - 1), k, lanes, count));
  }

  /// Either operand: side 0 is the left, whose lines are rows.
  kernel::Value operand(size_t side, const kernel::Index& line, const kernel::Index& k,
                        bool along_depth, const kernel::Index& count) {
    return side == 0 ? left(line, k, along_depth ? Lanes::depth : Lanes::rows, count)
                     : right(k, line, along_depth ? Lanes::depth : Lanes::columns, count);
  }
  /// Whether an operand is best read that way, and not across its lines.
  [[nodiscard]] bool lies_along_depth(size_t side) const {
    const Shape& strides = region.views[region.factor_view(side)].strides;
    const bool along = strides[k_axis_] == 1;
    const bool across = strides[k_axis_ - 2 + side] == 1;
    return side == 0 ? along || !across : along && !across;
  }

  void prefetch_right(const kernel::Index& k, const kernel::Index& column) {
    prefetch(access(region.factor_view(1), site(0, column, k, Lanes::none, 1)));
  }

  /// Finishes at most `height` by `width` elements from (row, column) on. `sums(i, j)` is where
  /// the vector at that offset is.
  void epilogue(
      const kernel::Index& row, int64_t height, const kernel::Index& column, int64_t width,
      const std::function<kernel::Access(const kernel::Index&, const kernel::Index&)>& sums) {
    loop(min(rows() - row, height), [&](const kernel::Index& i) {
      loop(ceil_div(min(columns() - column, width), lanes()), [&](const kernel::Index& vector) {
        const kernel::Index j = vector * lanes();
        const Site at =
            site(row + i, column + j, 0, Lanes::columns, count_at(columns(), column + j, lanes()));
        TermValues known = {{product_, reduced(load(sums(i, j)))}};
        write(at, term(region.terms.size() - 1, at, known));
      });
    });
  }

 private:
  Product(const Region& lowered, const Target& target, Order order, int lane_size, bool padded)
      : Lowering(lowered, target.vector_bytes, target.fuses, lane_size),
        k_axis_(frame().size() - 1),
        product_(region.core_term()),
        fold_(fold(product_, order, padded)) {
    for (size_t axis = 0; axis + 2 < k_axis_; ++axis) batch_.push_back(grid_axis(frame()[axis]));
  }

  [[nodiscard]] Site site(const kernel::Index& row, const kernel::Index& column,
                          const kernel::Index& k, Lanes lanes, const kernel::Index& count) const {
    Site at{batch_, std::nullopt, count};
    at.indices.insert(at.indices.end(), {row, column, k});
    if (lanes != Lanes::none) at.lane_axis = k_axis_ - 2 + static_cast<size_t>(lanes);
    return at;
  }

  kernel::Value factor(size_t side, const Site& at) {
    TermValues known;
    return term(region.terms[product_].operands[side], at, known);
  }

  size_t k_axis_;
  size_t product_;
  int fold_;
  Shape batch_;
};

inline Rule matmul_rule(const Target& target, RuleDeclaration declaration,
                        double (*cost)(const Problem&, const Target&),
                        Lowered (*lower)(const Region&, const Target&, const DimValues&)) {
  return {std::move(declaration),
          [&target, cost](const Region& region, const DimValues& typical) {
            return cost(Problem(region, target, typical), target) + memory_seconds(region, typical);
          },
          [&target, lower](const Region& region, const DimValues& typical) {
            return lower(region, target, typical);
          }};
}

}  // namespace assay::cpu
