// Factorisations. Their results are not unique or not well conditioned, so they are judged by their
// residuals, and a subgraph that has one at its root has nothing else but index maps.
#pragma once

#include "oracle/oracle.h"

namespace assay::oracle {

inline bool is_factorisation(const Subgraph& subgraph) {
  return (*subgraph.graph)[subgraph.root].op == Op::factor &&
         !subgraph.leaves.contains(subgraph.root);
}

/// A matrix may be so near to having no answer that an algorithm in f64 stops, or one in the
/// working type.
enum class Wariness : uint8_t { none, f64, working };

/// Writes one right answer, found in long double. Throws a DomainError if there is none, or if the
/// matrix is that near.
void factorise(const Subgraph& subgraph, const ErrorModel& error_model, const Tensor& result,
               Wariness wariness);

struct Residuals {
  std::string fault;  ///< The first condition that does not hold. Empty if all do.
  double bound_used = 0;
};

/// If `sensitivity` is given, also tries the wrong results that it has not rejected yet. The
/// results may have been rounded once more at the end, to `stored`.
Residuals judge_factors(const Subgraph& subgraph, const ErrorModel& error_model, const Tensor& got,
                        Sensitivity* sensitivity = nullptr, const Precision& stored = {});

}  // namespace assay::oracle
