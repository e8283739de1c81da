// Cheap bounds on indices, from the extents of their symbols.
// The builder drops the guards that they settle, and a printer sees what fits in 32 bits.
#pragma once

#include <cmath>
#include <map>
#include <vector>

#include "kernel/ir/ir.h"

namespace assay::kernel {

/// Ends included. They are infinite where nothing is known.
struct Range {
  long double low = -HUGE_VALL;
  long double high = HUGE_VALL;
};

/// What is left of `index` after whole multiples of `divisor`: in [0, divisor).
Index remainder(const Index& index, int64_t divisor);

/// An index as `rest` plus multiples of remainders, which its canonical form hides.
struct Remainders {
  struct Part {
    int64_t coefficient;
    Index dividend;
    int64_t divisor;
  };
  std::vector<Part> parts;
  Index rest;

  explicit Remainders(Index index);
};

class Ranges {
 public:
  /// The symbol is in [0, extent).
  void declare(int symbol, const Index& extent);
  void declare_extent(int symbol) { symbols_[symbol] = {0, HUGE_VALL}; }

  [[nodiscard]] Range of(const Index& index) const;
  [[nodiscard]] Range of(const Size::Atom& atom) const;

 private:
  std::map<int, Range> symbols_;
};

/// Whether every term's coefficient is a multiple, and so the index is, whatever its symbols are.
bool is_multiple(const Index& index, int64_t of);

}  // namespace assay::kernel
