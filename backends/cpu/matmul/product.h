// What the rules for matrix products share. Each leaves a tile of finished sums in scratch memory,
// from which one epilogue writes the result, for any strides and any batch axes.
#pragma once

#include <algorithm>

#include "backends/cpu/rules/rules.h"

namespace assay::cpu {

inline int64_t rounded_up(int64_t value, int64_t step) { return (value + step - 1) / step * step; }

/// The size of equal blocks, each a multiple of `step` and about `most` at most, that cover
/// `extent`.
inline int64_t even_block(int64_t extent, int64_t most, int64_t step) {
  const int64_t blocks = (extent + most - 1) / most;
  return rounded_up((extent + blocks - 1) / blocks, step);
}

/// What schedules and costs need to know of a product, at the typical sizes. If it is `transposed`,
/// its operands have changed places, and so have its rows and its columns.
struct Problem {
  int64_t rows = 1, columns = 1, depth = 1;
  double batches;
  int64_t lanes;
  int64_t element_bytes;
  int64_t right_bytes = 0;                             ///< As stored.
  bool left_is_plain = false, right_is_plain = false;  ///< They need no conversion.
  /// Which way each is contiguous.
  bool left_along_depth = false, left_along_rows = false;
  bool right_along_columns = false, right_along_depth = false;
  bool result_along_rows = false;
  bool right_is_constant = false;  ///< One matrix of floats, the same at every call.
  bool left_rows_collide = false;  ///< They are whole pages apart.
  bool left_has_digits = false, right_has_digits = false;
  int64_t left_run = 1;  ///< The terms that share the first digit of the depth.

  Problem(const Region& region, const Target& target, const DimValues& typical,
          bool transposed = false);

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
  struct Manner {
    Order order = Order::ascending;
    bool transposed = false;
    bool padded = false;  ///< It takes zeros beyond the depth.
    int64_t lanes = 0;    ///< For a multiplier with lanes of its own.
  };
  enum class Lanes : uint8_t { rows, columns, depth, none };
  /// Where the vector of sums at an offset in rows and columns is.
  using Sums = std::function<kernel::Access(const kernel::Index&, const kernel::Index&)>;

  Product(const Region& lowered, const Target& target, const Manner& manner);

  [[nodiscard]] const kernel::Index& rows() const { return iteration_space()[line_axis(0)]; }
  [[nodiscard]] const kernel::Index& columns() const { return iteration_space()[line_axis(1)]; }
  [[nodiscard]] const kernel::Index& depth() const { return iteration_space()[k_axis_]; }
  [[nodiscard]] Type type() const { return computed(region.terms[product_].type); }

  /// Whether its sums need compensation.
  [[nodiscard]] bool may_be_long() const {
    return region.may_sum_more_than(region.reproducible ? reproducible_run : longest_plain_product,
                                    region.iteration_space[k_axis_], type());
  }

  [[nodiscard]] const Shape& batch() const { return batch_; }
  [[nodiscard]] int product_reduction() const { return reduction_; }
  /// For a rule that goes through all the terms once more.
  int another_product_reduction() { return reduction(product_, Order::tree, true); }

  /// One vector of the product's terms, or of those of another reduction over the same results.
  [[nodiscard]] kernel::Terms terms(const kernel::Index& row, const kernel::Index& column,
                                    const kernel::Index& k, Lanes lanes, const kernel::Index& count,
                                    std::optional<int> other = {}) const {
    return terms_at(other.value_or(reduction_), site(row, column, k, lanes, count));
  }

  /// A tile that hangs over the edge repeats the last row or column, and its sums are dropped.
  kernel::Value left(const kernel::Index& row, const kernel::Index& k, Lanes lanes = Lanes::none,
                     const kernel::Index& count = 1) {
    return factor(0, operand_site(0, row, k, lanes, count));
  }
  kernel::Value right(const kernel::Index& k, const kernel::Index& column, Lanes lanes,
                      const kernel::Index& count) {
    return factor(1, operand_site(1, column, k, lanes, count));
  }

  /// Either operand: side 0 is the left, whose lines are rows.
  kernel::Value operand(size_t side, const kernel::Index& line, const kernel::Index& k,
                        bool along_depth, const kernel::Index& count) {
    return factor(side, operand_site(side, line, k, lanes_on(side, along_depth), count));
  }
  /// The same as it is in memory, for an operand with a `stored_type`.
  [[nodiscard]] kernel::Access operand_access(size_t side, const kernel::Index& line,
                                              const kernel::Index& k, bool along_depth,
                                              const kernel::Index& count) const {
    return access(view_of(side), operand_site(side, line, k, lanes_on(side, along_depth), count));
  }
  /// If strides walk the operand, and its conversions change no value.
  [[nodiscard]] std::optional<Type> stored_type(size_t side) const;
  /// Whether an operand is best read along the depth, and not across its lines.
  [[nodiscard]] bool lies_along_depth(size_t side) const;
  [[nodiscard]] const std::vector<RadixDigit>& left_digits() const {
    return region.views[view_of(0)].digits.at(k_axis_);
  }
  void prefetch_operand(size_t side, const kernel::Index& line, const kernel::Index& k,
                        bool nearest = true);
  void prefetch_result(const kernel::Index& row, int64_t height, const kernel::Index& column,
                       int64_t width);

  /// A loop, but a branch if it has one round at most. Its step may then be longer than that of the
  /// loop around it, which would mislead the verifier's search for who takes an element.
  void rounds(const kernel::Index& extent, const std::function<void(const kernel::Index&)>& body) {
    range_of(extent).high <= 1 ? when(extent - 1, [&] { body(0); }) : loop(extent, body);
  }

  /// Finishes at most `height` by `width` elements from (row, column) on.
  void epilogue(const kernel::Index& row, int64_t height, const kernel::Index& column,
                int64_t width, const Sums& sums, bool interleaves = false);
  /// For a result that lies along the rows. All of the `height` rows exist.
  void transposed_epilogue(const kernel::Index& row, const kernel::Index& height,
                           const kernel::Index& column, int64_t width, const Sums& sums);

 private:
  [[nodiscard]] size_t graph_side(size_t side) const { return transposed_ ? 1 - side : side; }
  [[nodiscard]] size_t line_axis(size_t side) const { return k_axis_ - 2 + graph_side(side); }
  [[nodiscard]] size_t view_of(size_t side) const { return region.operand_view(graph_side(side)); }
  static Lanes lanes_on(size_t side, bool along_depth) {
    return along_depth ? Lanes::depth : side == 0 ? Lanes::rows : Lanes::columns;
  }

  [[nodiscard]] Site site(const kernel::Index& row, const kernel::Index& column,
                          const kernel::Index& k, Lanes lanes, const kernel::Index& count) const;
  [[nodiscard]] Site operand_site(size_t side, const kernel::Index& line, const kernel::Index& k,
                                  Lanes lanes, const kernel::Index& count) const;
  kernel::Value factor(size_t side, const Site& at);
  void finish_at(const Site& at, kernel::Value sums);

  bool transposed_;
  size_t k_axis_;
  size_t product_;
  int reduction_;
  Shape batch_;
};

/// A task's share of a right operand that is read where it lies. The longer its runs are, the
/// better the processor foresees them.
inline int64_t streamed_columns(const Problem& problem, const Target& target, int64_t most,
                                int64_t step) {
  const int64_t shares =
      problem.batches >= static_cast<double>(target.threads) ? 1 : target.threads;
  return even_block(problem.columns,
                    std::clamp<int64_t>((problem.columns + shares - 1) / shares, 128, most), step);
}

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
