// Rewrites of a region's terms. Each is one object, which the rewriter applies and the solver
// proves. The oracle never sees them: a step is still judged by the graph as it was written.
#pragma once

#include <functional>

#include "contracts/contract.h"
#include "planner/region.h"
#include "support/cache.h"

namespace assay {

/// A tree of elementwise terms. `node` is a constant, a primitive, or the input numbered `axis`,
/// which stands for any term.
struct Template {
  Node node;
  std::vector<Template> operands;

  static Template variable(int number) { return {{.attributes = InputPosition{number}}}; }
  static Template number(std::string text) {
    return {{.op = Op::constant, .attributes = Constant{std::move(text)}}};
  }
  static Template of(Primitive primitive, std::vector<Template> operands) {
    return {{.op = Op::elementwise, .attributes = primitive}, std::move(operands)};
  }
};

struct Rewrite {
  /// What it claims of floats.
  enum class Floats : uint8_t {
    nothing,
    same_bits,
    same_reals,  ///< It changes rounding, which only `contract bounded` permits.
  };

  std::string name;
  Template from;
  Template to;
  Floats floats = Floats::nothing;
  bool integers = false;
  /// Whether it is worth doing at the term that matches. It is right either way.
  std::function<bool(const Region&, const Term&)> pays;

  /// The types, as they are computed in, for which it is enabled under some contract.
  [[nodiscard]] std::vector<Type> domains() const;
};

/// In the order in which they are tried.
const std::vector<Rewrite>& all_rewrites();

/// The region refers to the rewrites from then on.
void apply_rewrites(Region& region, const Contract& contract, const std::vector<Rewrite>& rewrites);

/// rewrites_hold, for values of one type.
Obligation prove(const Rewrite& rewrite, Type type, const Cache& cache);

}  // namespace assay
