#include "planner/passes/rewrites.h"

#include <cmath>
#include <map>

#include "planner/passes/passes.h"
#include "support/text.h"

namespace assay {
namespace {

using enum Primitive;
using Floats = Rewrite::Floats;

Template operator+(const Template& a, const Template& b) { return Template::of(add, {a, b}); }
Template operator-(const Template& a, const Template& b) { return Template::of(sub, {a, b}); }
Template operator*(const Template& a, const Template& b) { return Template::of(mul, {a, b}); }
Template operator/(const Template& a, const Template& b) { return Template::of(div, {a, b}); }
Template operator-(const Template& a) { return Template::of(neg, {a}); }
Template size_of(const Template& a) { return Template::of(abs, {a}); }
Template fused(const Template& a, const Template& b, const Template& c) {
  return Template::of(add, {a, b, c});
}

/// Whether many elements share the divisor, and its reciprocal is as near as a normal number is.
bool has_shared_divisor(const Region& region, const Term& term) {
  // The reciprocal itself must stay as it is.
  if (region.terms[term.operands[0]].op == Op::constant) return false;
  const Term& divisor = region.terms[term.operands[1]];
  // A softmax's is at least 1, and a square root has half of the exponents.
  if (term.node->family == OperatorFamily::softmax) return true;
  if (divisor.op == Op::elementwise && divisor.node->primitive() == sqrt)
    return divisor.node->literal || region.pattern == Pattern::reduction || region.has_window();
  if (divisor.op != Op::constant) return false;
  // A short number such as 3 has exact quotients, which its reciprocal would spoil.
  constexpr size_t long_spelling = 8;
  int exponent = 0;
  const double value = std::abs(nearest_value<double>(divisor.node->constant()));
  const bool is_power_of_two = std::frexp(value, &exponent) == 0.5;
  return std::isnormal(value) && std::abs(exponent) < 16 &&
         (is_power_of_two || divisor.node->constant().size() >= long_spelling);
}

class Rewriter {
 public:
  Rewriter(Region& region, const Contract& contract, const std::vector<Rewrite>& rewrites)
      : region_(region), contract_(contract), rewrites_(rewrites) {}

  void run() {
    const std::vector<Term> given = std::exchange(region_.terms, {});
    std::vector<int> uses(given.size());
    for (const Term& term : given) {
      for (const size_t operand : term.operands) ++uses[operand];
    }
    std::vector<size_t> places;
    for (Term term : given) {
      for (size_t& operand : term.operands) operand = places[operand];
      const size_t place = simplified(add(std::move(term)));
      uses_[place] += uses[places.size()];
      places.push_back(place);
    }
    keep_only_what_makes(places.back());
  }

 private:
  using Bindings = std::map<int, size_t>;

  size_t add(Term term) {
    region_.terms.push_back(std::move(term));
    uses_.push_back(0);
    return uses_.size() - 1;
  }

  size_t simplified(size_t at) {
    const Term term = region_.terms[at];
    const Type type = is_float(term.type) ? region_.working : term.type;
    for (const Rewrite& rewrite : rewrites_) {
      Bindings bindings;
      if (!matches(rewrite.from, at, bindings) || !contains(rewrite.domains(), type) ||
          (is_float(type) && rewrite.floats == Floats::same_reals && contract_.reproducible) ||
          (rewrite.pays && !rewrite.pays(region_, term)))
        continue;
      if (!contains(region_.rewrites, std::pair(&rewrite, type)))
        region_.rewrites.emplace_back(&rewrite, type);
      return built(rewrite.to, term.type, bindings);
    }
    return at;
  }

  [[nodiscard]] bool matches(const Template& pattern, size_t at, Bindings& bindings) const {
    const Term& term = region_.terms[at];
    const Node& wanted = pattern.node;
    if (wanted.op == Op::input) return bindings.try_emplace(wanted.input(), at).first->second == at;
    if (term.op != wanted.op || term.operands.size() != pattern.operands.size()) return false;
    if (term.op == Op::constant)
      return term.node->constant() == wanted.constant() ||
             term.node->constant() == wanted.constant() + ".0";
    // A term that another needs too would be computed twice.
    if (term.node->primitive() != wanted.primitive() || uses_[at] > 1) return false;
    for (size_t i = 0; i < term.operands.size(); ++i) {
      if (!matches(pattern.operands[i], term.operands[i], bindings)) return false;
    }
    return true;
  }

  size_t built(const Template& expression, Type type, const Bindings& bindings) {
    if (expression.node.op == Op::input) return bindings.at(expression.node.input());
    Term term{expression.node.op, type, {}, 0, &expression.node};
    for (const Template& operand : expression.operands)
      term.operands.push_back(built(operand, type, bindings));
    return simplified(add(std::move(term)));
  }

  void keep_only_what_makes(size_t root) {
    std::vector<Term> all = std::exchange(region_.terms, {});
    std::map<size_t, size_t> places = {{root, 0}};
    for (size_t at = root + 1; at-- > 0;) {
      for (const size_t operand : places.contains(at) ? all[at].operands : std::vector<size_t>{})
        places[operand];
    }
    for (auto& [at, place] : places) {
      place = region_.terms.size();
      for (size_t& operand : all[at].operands) operand = places.at(operand);
      region_.terms.push_back(std::move(all[at]));
    }
  }

  Region& region_;
  const Contract& contract_;
  const std::vector<Rewrite>& rewrites_;
  std::vector<int> uses_;
};

}  // namespace

std::vector<Type> Rewrite::domains() const {
  std::vector<Type> types;
  if (floats != Floats::nothing) types = {Type::f64, Type::f32};
  if (integers)
    std::ranges::copy_if(all_types, std::back_inserter(types),
                         [](Type type) { return is_integer(type) && !is_nibble(type); });
  return types;
}

// Each keeps all its variables: a term that is dropped may be a region's reduction, or may trap.
const std::vector<Rewrite>& all_rewrites() {
  static const std::vector<Rewrite> rewrites = [] {
    const Template a = Template::variable(0);
    const Template b = Template::variable(1);
    const Template c = Template::variable(2);
    const Template zero = Template::number("0");
    const Template one = Template::number("1");
    using enum Floats;
    return std::vector<Rewrite>{
        {"add_zero", a + zero, a, nothing, true},  // -0 + 0 is +0.
        {"subtract_zero", a - zero, a, same_bits, true},
        {"times_one", a * one, a, same_bits, true},
        {"one_times", one * a, a, same_bits, true},
        {"negate_twice", -(-a), a, same_bits, true},
        {"add_negated", a + -b, a - b, same_bits, true},
        {"subtract_negated", a - -b, a + b, same_bits, true},
        {"abs_of_abs", size_of(size_of(a)), size_of(a), same_bits, true},
        {"abs_of_negated", size_of(-a), size_of(a), same_bits, false},
        {"common_factor", a * b + a * c, a * (b + c), nothing, true},
        {"multiply_add", a * b + c, fused(a, b, c), same_reals},
        {"add_product", c + a * b, fused(a, b, c), same_reals},
        {"reciprocal", a / b, a * (one / b), same_reals, false, has_shared_divisor},
    };
  }();
  return rewrites;
}

void apply_rewrites(Region& region, const Contract& contract,
                    const std::vector<Rewrite>& rewrites) {
  if (!region.terms.empty()) Rewriter(region, contract, rewrites).run();
}

void apply_all_rewrites(Planning& planning) {
  for (Step& step : planning.plan.steps) {
    Region& region = step.region;
    // Attention that is recomputed must come to the very same scores, whose maximum another step
    // has taken. And the rewrites are proved for the plain types only.
    if (!step.offered && !planning.options.backends.empty() &&
        region.pattern != Pattern::recomputed_attention && region.domains.empty())
      apply_rewrites(region, planning.options.contract, all_rewrites());
  }
}

}  // namespace assay
