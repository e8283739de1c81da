#include "prover/constants.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "graph/node.h"

namespace assay::prover {
namespace {

using symbolic::Operator;
using symbolic::Term;
using symbolic::TermNode;
using symbolic::TermTable;

constexpr size_t most_graph_constants = 32;
constexpr int most_twos = 4;
constexpr int greatest_denominator = 256;
constexpr int deepest_constant = 12;

int precision_of(symbolic::Encoding encoding) {
  return std::array{64, 11, 8, 24, 53, 4, 3}[static_cast<size_t>(encoding)];
}

long double with_precision(long double value, int bits) {
  int exponent = 0;
  const long double fraction = std::frexp(value, &exponent);
  return std::ldexp(std::nearbyint(std::ldexp(fraction, bits)), exponent - bits);
}

long double value_within(const TermTable& terms, Term term, int depth) {
  const TermNode& node = terms[term];
  if (depth == 0) return NAN;
  const auto at = [&](size_t index) { return value_within(terms, node.words[index], depth - 1); };
  switch (node.op) {
    case Operator::integer: return static_cast<long double>(node.integer());
    case Operator::number: return node.number();
    case Operator::literal: return nearest_value<long double>(terms.texts()[node.words[0]]);
    case Operator::negate: return -at(0);
    case Operator::root: return std::sqrt(at(0));
    case Operator::exp: return std::exp(at(0));
    case Operator::log: return std::log(at(0));
    case Operator::add: return at(0) + at(1);
    case Operator::multiply: return at(0) * at(1);
    case Operator::divide: return at(0) / at(1);
    default: return NAN;
  }
}

}  // namespace

long double approximate_value(const TermTable& terms, Term constant) {
  return value_within(terms, constant, deepest_constant);
}

std::string constant_text(const TermTable& terms, Term constant) {
  const TermNode& node = terms[constant];
  const auto plain = [&](size_t index) { return constant_text(terms, node.words[index]); };
  const auto tight = [&](size_t index) {
    return arity(terms[node.words[index]].op) > 1 ? '(' + plain(index) + ')' : plain(index);
  };
  switch (node.op) {
    case Operator::integer: return fmt::format("{}", node.integer());
    case Operator::number:
      return symbolic::Encoding(node.words[2]) == symbolic::Encoding::f64
                 ? fmt::format("{}", node.number())
                 : fmt::format("{}", static_cast<float>(node.number()));
    case Operator::literal: return terms.texts()[node.words[0]];
    case Operator::negate: return '-' + tight(0);
    case Operator::root: return "sqrt(" + plain(0) + ')';
    case Operator::exp: return "exp(" + plain(0) + ')';
    case Operator::log: return "log(" + plain(0) + ')';
    case Operator::add: return plain(0) + " + " + plain(1);
    default: return tight(0) + (node.op == Operator::multiply ? " * " : " / ") + tight(1);
  }
}

ConstantMatcher::ConstantMatcher(TermTable& terms, std::span<const Term> graph_roots, int precision)
    : terms_(terms), precision_(precision), candidates_(1), changes_of_base_(1) {
  const std::vector<bool> needed = terms_behind(terms.nodes(), graph_roots);
  for (Term term = 1; term < needed.size() && candidates_.size() < 2 * most_graph_constants;
       ++term) {
    if (!needed[term] || !terms[term].is_constant || terms[term].op == Operator::number) continue;
    const long double value = approximate_value(terms, term);
    int exponent = 0;
    if (!std::isnormal(value) || std::abs(std::frexp(value, &exponent)) == 0.5L) continue;
    candidates_.insert(candidates_.end(), {{term, false, value}, {term, true, 1 / value}});
  }
  const Term log_of_two = terms.make(Operator::log, terms.integer(2));
  changes_of_base_.push_back({log_of_two, true, std::numbers::log2e_v<long double>});
  changes_of_base_.push_back({log_of_two, false, std::numbers::ln2_v<long double>});
}

Term ConstantMatcher::product(std::initializer_list<Candidate> factors, int twos,
                              bool is_negative) {
  Term made = terms_.integer((is_negative ? -1 : 1) * (1 << std::max(twos, 0)));
  for (const bool divides : {false, true}) {
    for (const Candidate& factor : factors) {
      if (factor.is_inverted != divides) continue;
      made = divides ? terms_.divide(made, factor.term) : terms_.multiply(made, factor.term);
    }
  }
  return terms_.divide(made, terms_.integer(1 << std::max(-twos, 0)));
}

Term ConstantMatcher::match(Term constant, bool is_a_threshold) {
  const TermNode node = terms_[constant];
  const long double value = approximate_value(terms_, constant);
  const int own =
      node.op == Operator::number ? precision_of(symbolic::Encoding(node.words[2])) : 64;
  const int bits = std::min(own, precision_);
  // A short one, such as 0.375, is meant as it is. So is any of 8 bits.
  if (!std::isnormal(value) || own < 8 || with_precision(value, bits / 2) == value) return constant;
  // The host may have rounded three times in making an f32, but only once in narrowing that.
  const bool must_be_nearest = is_a_threshold || bits < 24;
  const auto fits = [&](long double real) {
    return must_be_nearest ? with_precision(real, own) == value
                           : std::abs(real - value) <= std::ldexp(std::abs(real), 2 - bits);
  };
  const auto tried = [&](std::initializer_list<Candidate> factors, int most) {
    long double real = 1;
    for (const Candidate& factor : factors) real *= factor.value;
    const auto twos = static_cast<int>(std::lround(std::log2(std::abs(value / real))));
    const bool is_negative = (value < 0) != (real < 0);
    return std::abs(twos) <= most && fits(std::ldexp(is_negative ? -real : real, twos))
               ? product(factors, twos, is_negative)
               : symbolic::no_term;
  };
  // The simplest first. A narrow float would fit too many of the later ones by chance.
  for (const Candidate& one : candidates_) {
    if (const Term found = tried({one}, 0)) return found;
  }
  for (const Candidate& base : changes_of_base_) {
    for (const Candidate& one : candidates_) {
      if (const Term found = tried({one, base}, bits < 24 ? 0 : most_twos)) return found;
    }
  }
  if (bits < 24) return constant;
  for (const Candidate& base : changes_of_base_) {
    for (size_t first = 1; first < candidates_.size(); ++first) {
      for (size_t second = 1; second <= first; ++second) {
        if (const Term found = tried({candidates_[first], candidates_[second], base}, most_twos))
          return found;
      }
    }
  }
  for (int below = 3; below <= greatest_denominator && std::abs(value) < 0x1p12; ++below) {
    const long double above = std::nearbyint(value * below);
    if (with_precision(above / below, own) != value) continue;
    const Term top = terms_.number(static_cast<double>(above));
    return terms_.divide(top, terms_.integer(below));
  }
  return constant;
}

}  // namespace assay::prover
