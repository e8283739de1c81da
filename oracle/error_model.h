// A contract as numbers: how large each kind of rounding error may be in a given graph.
// Everything that the bounds take from the contract comes through here.
#pragma once

#include <algorithm>
#include <cmath>
#include <memory>
#include <optional>

#include "contracts/contract.h"
#include "graph/freedoms.h"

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

/// Beyond it an exponential overflows f16, in which a softmax's weights may be kept.
inline constexpr double greatest_safe_exponent = 11;

/// The fraction bits that Ada's and Hopper's tensor cores keep of a sum of 8-bit floats' products.
inline constexpr int fp8_sum_bits = 13;

/// What may add a sum's terms. Each errs more than the one before.
enum class Adder : uint8_t { ordinary, tensor_core, fp8_tensor_core };

struct ErrorModel {
  Contract contract;
  Precision working;
  Precision accumulating;
  std::optional<Precision> fp8_sums;  ///< If they may be coarser than other sums.
  std::optional<Precision> stored;    ///< Of intermediates, under `allow narrow`.
  Type narrowest;                     ///< Of the graph's float inputs.
  bool wide = false;                  ///< The graph computes in f64.
  /// By node, for a user's kernel. assay's own take none of these.
  std::shared_ptr<const std::vector<NodeFreedom>> freedoms;
  // These are as in the contract, but where a function is judged apart from its rounding.
  bool narrows_operands = true;     ///< Of products, as graph/rounding.h says.
  double library_roundings = 8;     ///< 4 ulp.
  double most_rescales = HUGE_VAL;  ///< Of one term of a softmax.

  ErrorModel(const Graph& graph, Contract promised);

  /// The same for a user's kernel. At a tie or a kink, its derivative may be any subgradient too.
  [[nodiscard]] ErrorModel for_a_user(const Graph& graph) const;
  [[nodiscard]] bool is_for_a_user() const { return freedoms != nullptr; }
  [[nodiscard]] NodeFreedom freedom_at(NodeId id) const {
    return freedoms ? (*freedoms)[static_cast<size_t>(id)] : NodeFreedom{};
  }

  [[nodiscard]] Adder adder_of(const Graph& graph, const Node& product) const;
  [[nodiscard]] const Precision& sums_of(Adder adder) const {
    return adder == Adder::fp8_tensor_core && fp8_sums ? *fp8_sums : accumulating;
  }

  /// The relative error of a library function.
  [[nodiscard]] double library() const { return library_roundings * working.unit; }
  /// How far off the operands of a backward stable result may be, as a share of them.
  [[nodiscard]] double perturbation() const { return 4 * working.unit; }
  /// Whether a subnormal input of this type may be read as zero. Fast math flushes f32's.
  [[nodiscard]] bool flushes(Type type) const {
    return is_float(type) && (contract.allows(Permission::ftz) ||
                              (approximates() && (type == Type::f32 || type == Type::bf16)));
  }
  [[nodiscard]] bool may_skip_cast(NodeId id) const {
    return contract.allows(Permission::eager) && freedom_at(id).is_optional_cast;
  }
  /// The unit roundoff of a softmax's own intermediates, if they may be narrow; or else 0.
  [[nodiscard]] double inner_unit() const { return is_for_a_user() && stored ? stored->unit : 0; }
  /// What a kernel may round the node's value to. `output` is the type in which it is returned, if
  /// it is.
  [[nodiscard]] std::optional<Precision> storage_of(const Node& node, NodeId id,
                                                    std::optional<Type> output) const;
  /// The GPU's f32 intrinsics are allowed.
  [[nodiscard]] bool approximates() const { return contract.allows(Permission::approx) && !wide; }
};

}  // namespace assay::oracle
