// Decides whether a kernel's terms equal its graph over the reals, at one size and for all values
// of the inputs. docs/internals/equality-proofs.md has the design.
#pragma once

#include <map>
#include <set>

#include "contracts/obligation.h"
#include "domains/tensor/tensor.h"
#include "graph/dims.h"
#include "support/cache.h"
#include "symbolic/terms.h"

namespace assay::prover {

/// Its number is its place in the list, and its elements are numbered as they lie in memory.
struct ProofInput {
  std::string name;
  NodeId node = -1;
  Extents shape;
  Extents strides;
  symbolic::InputValues values;
  std::optional<Tensor> fixed;  ///< If the kernel ran on these values, and not on symbols.
};

struct ProofOutput {
  std::string name;
  NodeId node = -1;
  Type type = Type::f32;
  Extents shape;
  std::vector<symbolic::Term> terms;  ///< The kernel's, in row-major order.
};

struct ProofProblem {
  const Graph& graph;
  DimValues dims;
  std::vector<ProofInput> inputs;
  std::vector<ProofOutput> outputs;
  /// The kernel's. They come from its process, so they may be damaged.
  std::vector<symbolic::TermNode> nodes;
  std::vector<std::string> texts;
};

/// By an input's number, and an element's position in row-major order.
using Assignment = std::map<std::pair<size_t, int64_t>, long double>;

struct ProofResult {
  Status status = Status::unknown;  ///< Or `proved`. Only a run can refute.
  bool is_too_large = false;
  std::string reason;    ///< Why it is not proved, as "y[3] lacks x[3, 64] * w[64]".
  bool differs = false;  ///< The reason is such a difference between the normal forms.
  size_t output = 0;
  std::vector<Assignment> witnesses;  ///< Values on which the two may differ.
  std::set<std::string> constants;    ///< As "1.442695 for 1 / log(2)".
  std::string exception;              ///< As "it has no value where x[0] is 0", if the graph is so.
  bool used_solver = false;
  bool solver_gave_up = false;
  int64_t work = 0;
};

/// Some 20 million of `most_work` take a second.
ProofResult prove_equal(ProofProblem problem, int64_t most_work, const Cache& cache);

/// Why these nodes have no terms in those of `leaves`. Empty if they may have.
std::string lack_of_terms(const Graph& graph, const std::vector<NodeId>& roots,
                          const std::set<NodeId>& leaves);

/// Of a float type.
std::optional<symbolic::Encoding> encoding_of(Type type);

}  // namespace assay::prover
