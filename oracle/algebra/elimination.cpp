#include "oracle/algebra/elimination.h"

#include <numeric>

namespace assay::oracle {
namespace {

/// What elimination asks of a Ring, for a prime below 2^63.
struct WordField {
  uint64_t p;

  [[nodiscard]] static uint64_t load(uint64_t word) { return word; }
  [[nodiscard]] static uint64_t store(uint64_t value) { return value; }
  [[nodiscard]] static uint64_t whole(uint64_t number) { return number; }
  [[nodiscard]] static bool is_zero(uint64_t a) { return a == 0; }
  [[nodiscard]] uint64_t negate(uint64_t a) const { return subtract_mod(0, a, p); }
  [[nodiscard]] uint64_t multiply(uint64_t a, uint64_t b) const { return multiply_mod(a, b, p); }
  [[nodiscard]] uint64_t inverse(uint64_t a) const { return *inverse_mod(a, p); }
  void add_product(uint64_t& sum, uint64_t a, uint64_t b) const {
    sum = add_mod(sum, multiply(a, b), p);
  }
};

const Padic* padic_in(const RingElement& value) { return std::get_if<Padic>(&value); }
const Padic* padic_in(uint64_t /*residue*/) { return nullptr; }

/// One matrix, with its right sides as further columns.
template <class Field>
class Elimination {
 public:
  using Element = decltype(std::declval<Field>().whole(0));

  Elimination(const Field& field, const std::vector<Tensor>& operands, int64_t batch)
      : field_(field),
        columns_(static_cast<size_t>(operands[0].shape.back())),
        rows_(static_cast<size_t>(operands[0].shape.rbegin()[1])),
        unknowns_(columns_),
        determinant_(field.whole(1)) {
    std::iota(unknowns_.begin(), unknowns_.end(), 0);
    for (const Tensor& operand : operands) {
      const int64_t width = operand.shape.back();
      int64_t offset = batch * std::ssize(rows_) * width;
      for (std::vector<Element>& row : rows_) {
        for (int64_t left = width; left > 0; --left)
          row.push_back(field.load(operand.bits(offset++)));
      }
    }
    for (; bring_pivot(); ++rank_) clear_below();
  }

  [[nodiscard]] uint64_t determinant() const {
    // Each term of what is left takes one entry from each row.
    Element product = determinant_;
    for (size_t row = rank_; row < rows_.size(); ++row)
      product = field_.multiply(product, vaguest_in(row));
    return field_.store(product);
  }

  [[nodiscard]] uint64_t rank() const {
    if (!is_settled())
      fail("the rank is at least {}, and what is left cannot be told from zero", rank_);
    return rank_;
  }

  void solve(const Tensor& result, int64_t batch) {
    if (rank_ < columns_)
      fail("the matrix {}", is_settled() ? "is singular" : "cannot be told from a singular one");
    const auto width = static_cast<size_t>(result.shape.back());
    for (size_t row = rank_; row-- > 0;) {
      std::vector<Element>& own = rows_[row];
      for (size_t later = row + 1; later < rank_; ++later)
        add_multiple(own, field_.negate(own[later]), rows_[later], columns_);
      const Element scale = field_.inverse(own[row]);
      const size_t first = (static_cast<size_t>(batch) * rank_ + unknowns_[row]) * width;
      for (size_t side = 0; side < width; ++side) {
        Element& entry = own[columns_ + side];
        entry = field_.multiply(entry, scale);
        result.set_bits(static_cast<int64_t>(first + side), field_.store(entry));
      }
    }
  }

 private:
  /// Of the row's entries that are left, all of which count as zero, the one of least precision.
  [[nodiscard]] Element vaguest_in(size_t row) const {
    Element vaguest = field_.whole(0);
    for (size_t column = rank_; column < columns_; ++column) {
      if (is_larger(rows_[row][column], vaguest)) vaguest = rows_[row][column];
    }
    return vaguest;
  }

  [[nodiscard]] bool is_settled() const {
    for (size_t row = rank_; row < rows_.size(); ++row) {
      if (field_.store(vaguest_in(row)) != 0) return false;
    }
    return true;
  }

  static bool is_larger(const Element& a, const Element& b) {
    return padic_in(a) != nullptr && padic_in(a)->valuation < padic_in(b)->valuation;
  }

  [[nodiscard]] std::optional<std::pair<size_t, size_t>> best_pivot() const {
    std::optional<std::pair<size_t, size_t>> best;
    for (size_t column = rank_; column < columns_; ++column) {
      for (size_t row = rank_; row < rows_.size(); ++row) {
        const Element& entry = rows_[row][column];
        if (field_.is_zero(entry)) continue;
        if (!best || is_larger(entry, rows_[best->first][best->second])) best = {row, column};
        if (padic_in(entry) == nullptr) return best;
      }
    }
    return best;
  }

  bool bring_pivot() {
    const auto pivot = best_pivot();
    if (!pivot) return false;
    const auto [row, column] = *pivot;
    std::swap(rows_[rank_], rows_[row]);
    std::swap(unknowns_[rank_], unknowns_[column]);
    for (std::vector<Element>& each : rows_) std::swap(each[rank_], each[column]);
    determinant_ = field_.multiply(determinant_, rows_[rank_][rank_]);
    if ((row == rank_) != (column == rank_)) determinant_ = field_.negate(determinant_);
    return true;
  }

  void clear_below() {
    const Element scale = field_.negate(field_.inverse(rows_[rank_][rank_]));
    for (size_t row = rank_ + 1; row < rows_.size(); ++row)
      add_multiple(rows_[row], field_.multiply(rows_[row][rank_], scale), rows_[rank_], rank_ + 1);
  }

  void add_multiple(std::vector<Element>& row, const Element& factor,
                    const std::vector<Element>& other, size_t first) const {
    // A factor that only cannot be told from zero still costs digits.
    if (padic_in(factor) == nullptr && field_.is_zero(factor)) return;
    for (size_t column = first; column < row.size(); ++column)
      field_.add_product(row[column], factor, other[column]);
  }

  const Field& field_;
  size_t columns_;
  std::vector<std::vector<Element>> rows_;
  std::vector<size_t> unknowns_;  ///< Which one each column belongs to, after the swaps.
  size_t rank_ = 0;
  Element determinant_;  ///< Of the pivots so far.
};

template <class Field>
void eliminate_in(Algebra wanted, const Field& field, const std::vector<Tensor>& operands,
                  const Tensor& result) {
  const Extents batches(operands[0].shape.begin(), operands[0].shape.end() - 2);
  for (int64_t batch = 0, count = element_count(batches); batch < count; ++batch) {
    try {
      Elimination<Field> matrix(field, operands, batch);
      if (wanted == Algebra::solve) {
        matrix.solve(result, batch);
      } else {
        result.set_bits(batch, wanted == Algebra::det ? matrix.determinant() : matrix.rank());
      }
    } catch (const Error& error) {
      if (batches.empty()) throw;
      fail("at {}: {}", extents_text(indices_of(batch, batches)), error.what());
    }
  }
}

}  // namespace

void eliminate(Algebra wanted, const Ring& field, const std::vector<Tensor>& operands,
               const Tensor& result) {
  const auto p = field.domain().word_modulus();
  p ? eliminate_in(wanted, WordField{*p}, operands, result)
    : eliminate_in(wanted, field, operands, result);
}

}  // namespace assay::oracle
