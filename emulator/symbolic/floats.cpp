// The terms of steps on floats. Conversions between floats and approximations are exact here.
#include <cmath>

#include "emulator/symbolic/symbols.h"
#include "symbolic/functions.h"

namespace assay::emulator {
namespace {

using symbolic::applied;
using symbolic::no_term;
using symbolic::Operator;
using symbolic::Term;
using symbolic::TermTable;

class FloatStep {
 public:
  FloatStep(Warp& warp, const DecodedInstruction& step, int lane)
      : warp_(warp),
        step_(step),
        detail_(*step.detail),
        meaning_(detail_.meaning),
        lane_(lane),
        terms_(warp.run->symbols->terms) {}

  std::optional<SymbolicValue> result() {
    using enum Meaning::Operation;
    if (!read_operands()) return std::nullopt;
    const Operand& out = detail_.out[0];
    const bool gives_a_float = meaning_.to >= Kind::f16;
    const auto encoding = gives_a_float ? encoding_of(meaning_.to) : symbolic::Encoding::integer;
    // To round to 8 bits is to quantise, which is part of the function.
    const bool is_followed = encoding && (!gives_a_float || shadowed_bits(meaning_.to) > 0);
    if (is_constant_ && (!is_followed || !gives_a_float || meaning_.operation == to_integral))
      return std::nullopt;
    Term term = is_followed ? value() : no_term;
    if (term == no_term && is_constant_) return std::nullopt;
    const int size = (out.bits + 7) / 8;
    if (term == no_term && (!gives_a_float || !is_followed)) return SymbolicValue::unknown(size);
    if (term == no_term) term = terms_.unknown(step_text(warp_, step_));
    if (meaning_.operation == to_integral && !gives_a_float) {
      term = symbolic::clamped(
          terms_, term, symbolic::range_of_bits(out.bits, meaning_.to == Kind::signed_integer));
    }
    if (gives_a_float && !is_constant_) term = as_held(terms_, term, meaning_.to);
    const SymbolicValue made = value_of_term(terms_, term, *encoding, size);
    return is_constant_ && made.bytes[0].is_constant() ? std::nullopt : std::optional(made);
  }

 private:
  /// False if they are constants, and the machine's own result is the one to go on with.
  bool read_operands() {
    bool is_finite = true;
    bool is_followed = false;
    for (size_t index = 0; index < float_operands(detail_); ++index) {
      const Operand& operand = detail_.in[index];
      if (varying_lanes(warp_, operand, bit(lane_)) != 0) is_constant_ = false;
      is_followed |= has(warp_.marked[operand.low], lane_) || !has(warp_.doubtful(operand), lane_);
    }
    if (!is_followed) return false;
    for (size_t index = 0; index < float_operands(detail_); ++index) {
      const Operand& operand = detail_.in[index];
      in_[index] = meaning_.operation == Meaning::Operation::from_integer
                       ? read_integer(warp_, operand, lane_, meaning_.from == Kind::signed_integer)
                       : float_term(terms_, read_value(warp_, operand, lane_), meaning_.from);
      const symbolic::TermNode& node = terms_[in_[index]];
      is_finite = is_finite && (node.op != Operator::number || std::isfinite(node.number()));
    }
    return is_finite || !is_constant_;
  }

  [[nodiscard]] bool is_the_integer(Term term, symbolic::Whole value) const {
    return terms_[term].op == Operator::integer && terms_[term].integer() == value;
  }

  /// Adding a constant so large that the sum has no fraction is a way to round.
  [[nodiscard]] bool rounds_on_purpose(Term magic, Term other) const {
    if (terms_[magic].op != Operator::integer || terms_[other].is_integer) return false;
    const symbolic::Whole size = std::max(terms_[magic].integer(), -terms_[magic].integer());
    return size >> (meaning_.to == Kind::f64 ? 52 : 23) == 1;
  }

  Term sum(Term a, Term b) {
    if (rounds_on_purpose(a, b)) std::swap(a, b);
    if (!rounds_on_purpose(b, a)) return terms_.add(a, b);
    return is_constant_ ? no_term : applied(terms_, "rounded_sum", a, b);
  }

  /// Whether it is min(x, 1) of a maximum with 0, as `saturate` makes it.
  [[nodiscard]] bool is_saturated(Term term) {
    if (terms_[term].op != Operator::negate) return false;
    const symbolic::TermNode outer = terms_[terms_[term].words[0]];
    if (outer.op != Operator::maximum) return false;
    const size_t at = is_the_integer(outer.words[0], -1) ? 1 : 0;
    const symbolic::TermNode negated = terms_[outer.words[at]];
    return is_the_integer(outer.words[1 - at], -1) && negated.op == Operator::negate &&
           terms_[negated.words[0]].op == Operator::maximum &&
           terms_[negated.words[0]].words[0] == TermTable::zero;
  }

  Term fused_sum(Term a, Term b, Term c) {
    // expf takes a whole exponent out of its argument so. It cancels, whichever it is.
    if (rounds_on_purpose(c, a) && is_saturated(a) && is_the_integer(b, 252) &&
        is_the_integer(c, 0xc00001))
      return terms_.add(terms_.arbitrary(-126, 126), terms_.integer(0xc00001 + 126));
    // A constant that is written as a high part and a low one is one constant.
    const symbolic::TermNode before = terms_[c];
    for (size_t side = 0; side < 2 && before.op == Operator::add; ++side) {
      const symbolic::TermNode product = terms_[before.words[side]];
      if (product.op != Operator::multiply || (product.words[0] != a && product.words[1] != a))
        continue;
      const symbolic::TermNode high = terms_[product.words[product.words[0] == a ? 1 : 0]];
      if (high.op != Operator::number || terms_[b].op != Operator::number) continue;
      const double low = terms_[b].number();
      const double whole = high.number() + low;
      if (std::abs(low) < 0x1p-23 * std::abs(whole) && whole - high.number() == low) {
        const Term constant = terms_.number(whole, symbolic::Encoding::f32);
        return terms_.add(terms_.multiply(a, constant), before.words[1 - side]);
      }
    }
    return sum(terms_.multiply(a, b), c);
  }

  /// No real is a NaN. But the term keeps its operands, since they may have no value.
  Term comparison(Term a, Term b) {
    const uint64_t outcomes = warp_.get(detail_.in[2], lane_);
    const auto is_nan = [&](Term term) {
      return terms_[term].op == Operator::number && std::isnan(terms_[term].number());
    };
    if (is_nan(a) || is_nan(b)) return terms_.integer(has(outcomes, 3) ? 1 : 0);
    if (outcomes % 8 != 0 && outcomes % 8 != 7)
      return compared(terms_, outcomes, a, b, warp_.run->code.index(step_) + 1);
    const Term first = terms_.equal(a, a);
    const Term ordered = terms_.both(first, terms_.equal(b, b));
    return outcomes % 8 == 7 ? ordered : terms_.negation(ordered);
  }

  Term classified(Term a) {
    const Term is_infinite = terms_.equal(applied(terms_, "abs", a), terms_.number(HUGE_VAL));
    const Term is_a_number = terms_.equal(a, a);
    const std::array tests = {terms_.negation(is_infinite), is_infinite, is_a_number,
                              terms_.negation(is_a_number)};
    return detail_.mode < tests.size() ? tests[detail_.mode] : no_term;
  }

  Term value() {
    using enum Meaning::Operation;
    const auto [a, b, c] = in_;
    // A conversion's mode tells of a saturation besides.
    const bool saturates_too = meaning_.to >= Kind::f16 && (detail_.mode & 6) != 0;
    switch (meaning_.operation) {
      case compare: return comparison(a, b);
      case classify: return classified(a);
      case convert: return a;
      case from_integer: return saturates_too ? no_term : a;
      case to_integral: {
        constexpr std::array names = {"round", "trunc", "floor", "ceil"};
        if (saturates_too || terms_[a].op == Operator::rounded ||
            detail_.rounding == RoundingMode::away)
          return no_term;
        return applied(terms_, names[static_cast<size_t>(detail_.rounding)], a);
      }
      case add: return sum(a, b);
      case subtract: return sum(a, terms_.negate(b));
      case multiply: return terms_.multiply(a, b);
      case divide: return terms_.divide(a, b);
      case fused: return fused_sum(a, b, c);
      case root: return applied(terms_, "sqrt", a);
      case reciprocal: return terms_.divide(TermTable::one, a);
      case reciprocal_root: return terms_.divide(TermTable::one, applied(terms_, "sqrt", a));
      case minimum: return terms_.minimum(a, b);
      case maximum: return terms_.maximum(a, b);
      case saturate: return terms_.minimum(terms_.maximum(a, TermTable::zero), TermTable::one);
      case rectify: return terms_.maximum(a, TermTable::zero);
      case copy_sign: {
        const Term size = applied(terms_, "abs", b);
        const Term below = terms_.negate(size);
        return terms_.select(has_a_sign(terms_, a), below, size);
      }
      case exp2: return applied(terms_, "exp2", a);
      case log2: return applied(terms_, "log2", a);
      case sine: return applied(terms_, "sin", a);
      case cosine: return applied(terms_, "cos", a);
      case tanh: return applied(terms_, "tanh", a);
      case library: return applied(terms_, meaning_.function_name, a, b);
      default: return no_term;
    }
  }

  Warp& warp_;
  const DecodedInstruction& step_;
  const Detail& detail_;
  const Meaning& meaning_;
  int lane_;
  TermTable& terms_;
  std::array<Term, 3> in_{TermTable::zero, TermTable::zero, TermTable::zero};
  bool is_constant_ = true;
};

}  // namespace

std::optional<SymbolicValue> float_step_result(Warp& warp, const DecodedInstruction& step,
                                               int lane) {
  return FloatStep(warp, step, lane).result();
}

}  // namespace assay::emulator
