// A normal form has its term's value, and its provisos hold only where the term has one. Both are
// evaluated here with no code of the prover's.
#include "prover/normal_form/normaliser.h"

#include <gtest/gtest.h>

#include <cmath>
#include <numbers>

#include "support/process.h"
#include "support/random.h"
#include "symbolic/case_splits.h"
#include "symbolic/functions.h"

namespace assay::test {
namespace {

using prover::AtomKind;
using prover::NormalForm;
using prover::Normaliser;
using prover::Polynomial;
using prover::Proviso;
using prover::RealAlgebra;
using symbolic::Operator;
using symbolic::Term;
using symbolic::TermTable;

constexpr int elements_of_each = 3;
const std::vector<symbolic::InputValues> kinds_of_input = {
    {false, -4, 4}, {false, 0, 2}, {true, -128, 127}, {true, 0, 3, {-100}}};

/// Multiples of a quarter, so that ties and zeros are common and sums are exact.
struct Point {
  std::array<std::array<long double, elements_of_each>, 4> values;
  /// Set once a rounding error here could have turned a comparison or a floor.
  bool is_in_doubt = false;

  explicit Point(Random& random) {
    for (int at = 0; at < elements_of_each; ++at) {
      values[0][at] = static_cast<long double>(random.below(33) - 16) / 4 * (random.below(5) > 0);
      values[1][at] = static_cast<long double>(random.below(9)) / 4;
      values[2][at] = static_cast<long double>(random.below(256) - 128);
      values[3][at] = random.below(5) == 0 ? -100 : static_cast<long double>(random.below(4));
    }
  }

  long double sharp(long double value) {
    is_in_doubt |= value != 0 && std::abs(value) < 1e-7L;
    return value;
  }
  long double floor(long double value) {
    sharp(value - std::nearbyint(value));
    return std::floor(value);
  }
};

/// NaN where it has no value.
long double value_of_term(const TermTable& terms, Term term, Point& point) {
  const symbolic::TermNode& node = terms[term];
  const auto at = [&](size_t index) { return value_of_term(terms, node.words[index], point); };
  if (node.op == Operator::input) return point.values[node.words[0]][node.words[1]];
  if (node.op == Operator::integer) return static_cast<long double>(node.integer());
  if (node.op == Operator::number) return node.number();
  if (node.op == Operator::literal) return std::numbers::pi_v<long double>;
  const long double a = at(0);
  if (std::isnan(a)) return NAN;
  if (node.op == Operator::select) return at(a != 0 ? 1 : 2);
  const long double b = arity(node.op) > 1 ? at(1) : 0;
  if (std::isnan(b)) return NAN;
  point.is_in_doubt |= std::max(std::abs(a), std::abs(b)) > 1e6L;
  switch (node.op) {
    case Operator::negate: return -a;
    case Operator::absolute: return std::abs(a);
    case Operator::floor: return point.floor(a);
    case Operator::root: return std::sqrt(point.sharp(a));
    case Operator::exp: return point.is_in_doubt |= std::abs(a) > 12, std::exp(a);
    case Operator::log: return point.sharp(a) > 0 ? std::log(a) : NAN;
    case Operator::wrap: {
      const long double modulus = std::ldexp(1.0L, static_cast<int>(node.words[1]));
      const long double low = a - modulus * std::floor(a / modulus);
      return node.words[2] != 0 && 2 * low >= modulus ? low - modulus : low;
    }
    case Operator::add: return a + b;
    case Operator::multiply: return a * b;
    case Operator::divide: return point.sharp(b) != 0 ? a / b : NAN;
    case Operator::quotient: return b != 0 ? std::floor(a / b) : NAN;
    case Operator::maximum: return std::max(a, b);
    case Operator::less: return point.sharp(b - a) > 0;
    case Operator::equal: return point.sharp(b - a) == 0;
    default: return std::sin(a);
  }
}

/// What has no value is given an arbitrary one, which must then not matter.
long double value_of_form(const RealAlgebra& algebra, Polynomial p, Point& point) {
  const auto of = [&](Polynomial other) { return value_of_form(algebra, other, point); };
  const auto of_atom = [&](prover::Atom atom) -> long double {
    const std::span<const uint32_t> words = algebra.words(atom);
    switch (algebra.kind(atom)) {
      case AtomKind::variable: return value_of_term(algebra.terms, words[0], point);
      case AtomKind::pi: return std::numbers::pi_v<long double>;
      case AtomKind::base: return point.sharp(of(words[0]));
      case AtomKind::log: return point.sharp(of(words[0])) > 0 ? std::log(of(words[0])) : 0.7L;
      case AtomKind::maximum: {
        long double greatest = -HUGE_VALL;
        for (const Polynomial member : words) greatest = std::max(greatest, of(member));
        return greatest;
      }
      case AtomKind::floor: return point.floor(of(words[0]));
      case AtomKind::choice: return of(words[of(words[0]) != 0 ? 1 : 2]);
      case AtomKind::function: return std::sin(of(words[0]));
      case AtomKind::is_positive: return point.sharp(of(words[0])) > 0;
      case AtomKind::is_zero: return point.sharp(of(words[0])) == 0;
      default:
        return value_of_term(algebra.terms, words[0], point) ==
               algebra.rational(words[1]).convert_to<double>();
    }
  };
  long double total = 0;
  for (const auto [m, c] : algebra.addends(p)) {
    const auto [first, second] = algebra.exponents(m);
    long double product =
        algebra.rational(c).convert_to<long double>() * std::exp(of(first) + of(second));
    for (const auto [atom, halves] : algebra.powers(m)) {
      const long double power = std::pow(of_atom(atom), halves / 2.0L);
      product *= std::isfinite(power) ? power : 0.7L;
    }
    point.is_in_doubt |= !(std::abs(product) < 1e8L);
    total += product;
  }
  return total;
}

class RandomTerms {
 public:
  RandomTerms(TermTable& terms, Random& random) : terms_(terms), random_(random) {}

  Term truth(int depth) {
    const bool of_integers = random_.below(3) == 0;
    const Term a = of_integers ? integer(depth - 1) : real(depth - 1);
    const Term b = random_.below(2) == 0 ? terms_.integer(random_.below(3))
                   : of_integers         ? integer(depth - 1)
                                         : real(depth - 1);
    const Term test = random_.below(3) == 0 ? terms_.equal(a, b) : terms_.less(a, b);
    if (depth < 2 || random_.below(3) > 0)
      return random_.below(2) == 0 ? test : terms_.negation(test);
    return applied(terms_, random_.pick(std::vector{"and", "or", "xor"}), test, truth(depth - 1));
  }

  Term integer(int depth) {
    if (depth <= 0) return random_.below(4) == 0 ? terms_.integer(random_.below(9) - 4) : input(2);
    const Term a = integer(depth - 1);
    const Term b = integer(depth - 1 - random_.below(2));
    switch (random_.below(9)) {
      case 0: return terms_.subtract(a, b);
      case 1: return terms_.multiply(a, b);
      case 2: return terms_.wrap(a, 1 + random_.below(8), random_.below(2) == 0);
      case 3: return terms_.shift_right(a, random_.below(5));
      case 4: return truncated_quotient(terms_, a, terms_.integer(1 + random_.below(7)));
      case 5: return terms_.minimum(a, b);
      case 6: return terms_.select(truth(depth - 1), a, b);
      case 7: return truth(depth - 1);
      default: return terms_.add(a, terms_.shift_left(b, random_.below(9)));
    }
  }

  /// Earlier ones come again, so that things cancel.
  Term real(int depth) {
    if (!made_.empty() && random_.below(4) == 0) return random_.pick(made_);
    return made_.emplace_back(fresh_real(depth));
  }

 private:
  Term input(int first) {
    const int64_t kind = first + random_.below(2);
    return terms_.make(Operator::input, kind, random_.below(elements_of_each));
  }

  Term fresh_real(int depth) {
    if (depth <= 0) {
      if (random_.below(3) > 0) return input(0);
      return random_.below(8) == 0 ? terms_.literal("pi")
                                   : terms_.number(static_cast<double>(random_.below(25) - 8) / 4);
    }
    const Term a = real(depth - 1);
    const Term b = real(depth - 1 - random_.below(2));
    switch (random_.below(15)) {
      case 11:
        return terms_.add(
            TermTable::one,
            applied(terms_, "exp", terms_.subtract(terms_.minimum(a, b), terms_.maximum(a, b))));
      case 0:
      case 1: return terms_.add(a, b);
      case 2: return terms_.subtract(a, b);
      case 3:
      case 4: return terms_.multiply(a, b);
      case 5: return terms_.divide(a, b);
      case 6: return terms_.maximum(a, b);
      case 7: return terms_.minimum(a, b);
      case 8: return terms_.select(truth(depth - 1), a, b);
      case 9: return terms_.select(terms_.less(a, b), a, b);
      case 10: return integer(depth - 1);
      default:
        return applied(terms_,
                       random_.pick(std::vector{"exp", "log", "sqrt", "exp", "log", "sqrt", "abs",
                                                "floor", "exp2", "log2", "tanh", "sin"}),
                       a);
    }
  }

  TermTable& terms_;
  Random& random_;
  std::vector<Term> made_;
};

bool provisos_hold(const RealAlgebra& algebra, std::span<const Proviso> provisos, Point& point) {
  return std::ranges::all_of(provisos, [&](const Proviso& each) {
    const long double subject = point.sharp(value_of_form(algebra, each.subject, point));
    return point.sharp(value_of_form(algebra, each.guard, point)) == 0 ||
           (each.kind == Proviso::Kind::nonzero ? subject != 0 : subject >= 0);
  });
}

TEST(Normaliser, KeepsTheValuesOfRandomTerms) {
  const int rounds = environment("ASSAY_FULL").empty() ? 1000 : 20'000;
  int compared = 0;
  int undefined = 0;
  for (int round = 0; round < rounds; ++round) {
    Random random(round);
    TermTable terms(kinds_of_input, 1 << 16);
    const Term term = RandomTerms(terms, random).real(2 + round % 3);
    const Term split = with_selection_outside(terms, term);
    RealAlgebra algebra(terms, 300'000);
    std::optional<Normaliser> forms;
    try {
      forms.emplace(algebra, std::array{split});
    } catch (const prover::TooMuchWork&) {
      continue;
    }
    const NormalForm& form = (*forms)[split];
    for (int tried = 0; tried < 4 && form.kind == NormalForm::Kind::finite; ++tried) {
      Point point(random);
      const long double before = value_of_term(terms, term, point);
      const long double after = value_of_form(algebra, form.value, point);
      const bool has_a_value = provisos_hold(algebra, forms->provisos(form), point);
      if (point.is_in_doubt) continue;
      ASSERT_EQ(has_a_value, !std::isnan(before)) << "round " << round;
      ++(has_a_value ? compared : undefined);
      if (!has_a_value) continue;
      ASSERT_NEAR(before, after, 1e-6 * std::max(1.0L, std::abs(before))) << "round " << round;
      if (std::abs(before) > 1e-6L) {
        ASSERT_NE(form.signs & (before > 0 ? prover::positive_sign : prover::negative_sign), 0)
            << round;
      }
    }
  }
  EXPECT_GT(compared, 2 * rounds);
  EXPECT_GT(undefined, rounds / 10);
}

class Identities : public testing::Test {
 protected:
  TermTable terms{kinds_of_input, 1 << 16};
  const Term x = terms.make(Operator::input, 0, 0);
  const Term y = terms.make(Operator::input, 0, 1);
  const Term n = terms.make(Operator::input, 2, 0);
  const Term index = terms.make(Operator::input, 3, 0);

  Term of(const char* name, Term a) { return applied(terms, name, a); }

  bool proves(Term kernel, Term graph) {
    RealAlgebra algebra(terms, 1'000'000);
    Normaliser forms(algebra, std::array{kernel, graph});
    return forms[kernel].kind == NormalForm::Kind::finite &&
           forms.difference(forms[kernel], forms[graph]) == RealAlgebra::zero &&
           forms.further_provisos(forms[kernel], forms[graph]).empty();
  }
};

TEST_F(Identities, AShiftLeavesASoftmaxAlone) {
  const auto share = [&](Term first_shift, Term second_shift) {
    const Term own = of("exp", terms.subtract(x, first_shift));
    return terms.divide(own, terms.add(own, of("exp", terms.subtract(y, second_shift))));
  };
  const Term top = terms.maximum(x, y);
  EXPECT_TRUE(proves(share(top, top), share(TermTable::zero, TermTable::zero)));
  EXPECT_TRUE(proves(share(y, y), share(top, top)));
  EXPECT_FALSE(proves(share(top, y), share(top, top)));
}

TEST_F(Identities, ADivisionCancelsOnlyWhereTheGraphDividesToo) {
  const Term back = terms.multiply(terms.divide(y, x), x);
  EXPECT_FALSE(proves(back, y));
  EXPECT_TRUE(proves(y, back));
  EXPECT_TRUE(proves(terms.select(terms.equal(x, TermTable::zero), y, back), y));
  EXPECT_FALSE(proves(terms.multiply(of("sqrt", x), of("sqrt", x)), x));
  EXPECT_FALSE(proves(of("exp", of("log", x)), x));
  EXPECT_TRUE(proves(of("log", of("exp", x)), x));
}

TEST_F(Identities, ALogarithmThatIsNotTakenStaysInItsExponential) {
  const Term is_zero = terms.equal(x, TermTable::zero);
  const Term kernel = of("exp", terms.select(is_zero, TermTable::zero, of("log", x)));
  RealAlgebra algebra(terms, 1'000'000);
  const Normaliser forms(algebra, std::array{kernel});
  Random random(0);
  Point point(random);
  point.values[0][0] = 0;
  EXPECT_EQ(value_of_form(algebra, forms[kernel].value, point), 1);
}

TEST_F(Identities, ZeroTimesAnUnknownOrAnInfinityIsNotZero) {
  EXPECT_FALSE(proves(terms.add(x, terms.multiply(TermTable::zero, terms.unknown("a load"))), x));
  const Term lowest = terms.number(-HUGE_VAL);
  EXPECT_FALSE(proves(terms.add(x, terms.multiply(TermTable::zero, lowest)), x));
  EXPECT_TRUE(proves(terms.add(terms.maximum(lowest, x), of("exp", terms.add(lowest, y))), x));
}

TEST_F(Identities, IntegersWrap) {
  const Term square = terms.multiply(n, n);
  const Term late = terms.wrap(terms.add(square, n), 8, true);
  EXPECT_TRUE(proves(terms.wrap(terms.add(terms.wrap(square, 8, false), n), 8, true), late));
  EXPECT_FALSE(proves(terms.add(square, n), late));
}

TEST_F(Identities, ASmallIntegerHasOneOfItsValues) {
  const Term is_ignored = terms.equal(index, terms.integer(-100));
  EXPECT_TRUE(proves(terms.select(terms.less(index, TermTable::zero), x, y),
                     terms.select(is_ignored, x, y)));
  EXPECT_FALSE(proves(terms.select(terms.less(index, TermTable::one), x, y),
                      terms.select(is_ignored, x, y)));
}

}  // namespace
}  // namespace assay::test
