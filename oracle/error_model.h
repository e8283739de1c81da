// A contract as numbers: how large each kind of rounding error may be in a given graph.
// Everything that the bounds take from the contract comes through here.
#pragma once

#include <algorithm>
#include <cmath>
#include <optional>

#include "contracts/contract.h"
#include "graph/graph.h"

namespace assay::oracle {

/// What rounding to one format can do.
struct Precision {
  FloatFormat format{};
  double unit = 0;     ///< The relative error of one rounding to nearest.
  double floor = 0;    ///< The absolute error of an underflow.
  double largest = 0;  ///< Anything larger may overflow.
  /// The contract admits a sum in any order. A compensated one is held to this many additions in a
  /// row, as docs/reference/contracts.md derives.
  double longest_chain = HUGE_VAL;

  /// How many of a sum's n additions may round any one of its terms.
  template <class Real>
  [[nodiscard]] Real chain(Real n) const {
    return std::min<Real>(n, longest_chain + n * unit);
  }

  /// `flushing`: an underflow may give zero rather than the nearest subnormal.
  static Precision of(Type type, bool flushing);

  /// The relative error of n roundings in a row: (1 + unit)^n - 1, or a little more.
  template <class Real>
  [[nodiscard]] Real growth(Real n) const {
    const Real first_order = n * unit;
    return first_order <= 1 ? first_order * (1 + first_order) : std::exp(first_order);
  }
};

struct ErrorModel {
  Contract contract;
  Precision working;
  Precision accumulating;
  std::optional<Precision> stored;  ///< Of intermediates, under `allow narrow`.
  Type narrowest;                   ///< Of the graph's float inputs.
  bool wide = false;                ///< The graph computes in f64.
  bool subgradients = false;        ///< At a tie or a kink, a derivative may be any subgradient.

  ErrorModel(const Graph& graph, Contract promised);

  /// The relative error of a library function: 4 ulp.
  [[nodiscard]] double library() const { return 8 * working.unit; }
  /// The GPU's f32 intrinsics are allowed.
  [[nodiscard]] bool approximates() const { return contract.allows(Permission::approx) && !wide; }
};

}  // namespace assay::oracle
