// Derives a kernel's obligations from its final IR, as SMT-LIB in linear integer arithmetic.
// Each query asks for a counterexample over all sizes, so "unsat" is a proof.
#pragma once

#include <string>
#include <vector>

#include "contracts/obligation.h"
#include "kernel/ir.h"

namespace assay::kernel {

struct Query {
  Claim claim;
  std::string fault;    ///< What a solution would be an example of.
  std::string formula;  ///< Over the symbols that `declarations` declares.
};

struct Queries {
  std::string declarations;
  std::vector<std::string> extents;  ///< The symbols to report from a counterexample.
  std::vector<Query> queries;
};

Queries queries_for(const Kernel& kernel);

}  // namespace assay::kernel
