#include "domains/tensor/size.h"

#include <algorithm>
#include <cstdlib>
#include <limits>

#include "support/error.h"
#include "support/text.h"

namespace assay {
namespace {

using Atom = Size::Atom;
using Term = Size::Term;

constexpr size_t most_atoms = 1024;

int64_t narrowed(__int128_t value) {
  constexpr int64_t limit = std::numeric_limits<int64_t>::max();
  if (value > limit || value < -limit) fail("a size does not fit in 64 bits");
  return static_cast<int64_t>(value);
}

template <class Item, class Compare>
std::strong_ordering compare_lists(const std::vector<Item>& left, const std::vector<Item>& right,
                                   Compare compare) {
  if (left.size() != right.size()) return right.size() <=> left.size();
  for (size_t i = 0; i < left.size(); ++i) {
    if (const auto order = compare(left[i], right[i]); order != 0) return order;
  }
  return std::strong_ordering::equal;
}

std::strong_ordering compare_atoms(const Atom& left, const Atom& right) {
  if (left.kind != right.kind) return left.kind <=> right.kind;
  if (left.symbol != right.symbol) return left.symbol <=> right.symbol;
  return compare_lists(left.operands, right.operands,
                       [](const Size& a, const Size& b) { return a <=> b; });
}

std::strong_ordering compare_factors(const Term& left, const Term& right) {
  return compare_lists(left.factors, right.factors, compare_atoms);
}

size_t atom_count(const Size& size) {
  size_t count = 0;
  for (const Term& term : size.terms()) {
    for (const Atom& atom : term.factors) {
      ++count;
      for (const Size& operand : atom.operands) count += atom_count(operand);
    }
  }
  return count;
}

int64_t combine(Atom::Kind kind, int64_t left, int64_t right) {
  if (kind == Atom::Kind::minimum) return std::min(left, right);
  if (kind == Atom::Kind::maximum) return std::max(left, right);
  if (right == 0) fail("a size is divided by zero");
  return left / right - (left % right != 0 && (left < 0) != (right < 0) ? 1 : 0);
}

Size extreme(Atom::Kind kind, const Size& left, const Size& right) {
  if (const auto gap = (left - right).constant()) return right + combine(kind, *gap, 0);
  return Size(Term{1, {Atom{kind, 0, {std::min(left, right), std::max(left, right)}}}});
}

/// The term divided by another, if that leaves no remainder.
std::optional<Term> divided(Term term, const Term& divisor) {
  if (term.coefficient % divisor.coefficient != 0) return std::nullopt;
  term.coefficient /= divisor.coefficient;
  for (const Atom& factor : divisor.factors) {
    const auto found = std::find_if(term.factors.begin(), term.factors.end(), [&](const Atom& own) {
      return compare_atoms(own, factor) == 0;
    });
    if (found == term.factors.end()) return std::nullopt;
    term.factors.erase(found);
  }
  return term;
}

std::string atom_text(const Atom& atom, const std::function<std::string(int)>& name) {
  if (atom.kind == Atom::Kind::symbol) return name(atom.symbol);
  const char* function = atom.kind == Atom::Kind::quotient  ? "floor_div"
                         : atom.kind == Atom::Kind::minimum ? "min"
                                                            : "max";
  return fmt::format("{}({}, {})", function, atom.operands[0].text(name),
                     atom.operands[1].text(name));
}

}  // namespace

Size::Size(int64_t value) : Size(Term{narrowed(value), {}}) {}

Size::Size(Term term) {
  if (term.coefficient == 0) return;
  std::sort(term.factors.begin(), term.factors.end(),
            [](const Atom& left, const Atom& right) { return compare_atoms(left, right) < 0; });
  terms_.push_back(std::move(term));
}

Size Size::symbol(int number) { return Size(Term{1, {Atom{Atom::Kind::symbol, number, {}}}}); }

std::optional<int64_t> Size::constant() const {
  if (terms_.empty()) return 0;
  if (terms_.front().factors.empty()) return terms_.front().coefficient;
  return std::nullopt;
}

bool Size::mentions(int symbol) const {
  for (const Term& term : terms_) {
    for (const Atom& atom : term.factors) {
      if (atom.kind == Atom::Kind::symbol && atom.symbol == symbol) return true;
      for (const Size& operand : atom.operands) {
        if (operand.mentions(symbol)) return true;
      }
    }
  }
  return false;
}

int64_t Size::coefficient(int symbol) const {
  for (const Term& term : terms_) {
    if (term.factors.size() == 1 && term.factors[0].kind == Atom::Kind::symbol &&
        term.factors[0].symbol == symbol) {
      return term.coefficient;
    }
  }
  return 0;
}

bool Size::is_polynomial() const {
  return std::all_of(terms_.begin(), terms_.end(), [](const Term& term) {
    return std::all_of(term.factors.begin(), term.factors.end(),
                       [](const Atom& atom) { return atom.kind == Atom::Kind::symbol; });
  });
}

int64_t Size::evaluate(const std::vector<int64_t>& symbols) const {
  int64_t total = 0;
  for (const Term& term : terms_) {
    int64_t product = term.coefficient;
    for (const Atom& atom : term.factors) {
      const int64_t factor = atom.kind == Atom::Kind::symbol
                                 ? symbols.at(static_cast<size_t>(atom.symbol))
                                 : combine(atom.kind, atom.operands[0].evaluate(symbols),
                                           atom.operands[1].evaluate(symbols));
      product = narrowed(__int128_t{product} * factor);
    }
    total = narrowed(__int128_t{total} + product);
  }
  return total;
}

Size Size::substitute(const std::function<Size(int)>& replacement) const {
  const auto replaced = [&](const Atom& atom) {
    if (atom.kind == Atom::Kind::symbol) return replacement(atom.symbol);
    const Size left = atom.operands[0].substitute(replacement);
    const Size right = atom.operands[1].substitute(replacement);
    return atom.kind == Atom::Kind::quotient ? floor_div(left, right)
                                             : extreme(atom.kind, left, right);
  };
  Size total;
  for (const Term& term : terms_) {
    Size product = term.coefficient;
    for (const Atom& atom : term.factors) product = product * replaced(atom);
    total = total + product;
  }
  return total;
}

std::string Size::text(const std::function<std::string(int)>& name) const {
  std::string shown;
  for (const Term& term : terms_) {
    const bool negative = term.coefficient < 0;
    shown += shown.empty() ? (negative ? "-" : "") : (negative ? " - " : " + ");
    std::vector<std::string> factors;
    if (std::abs(term.coefficient) != 1 || term.factors.empty()) {
      factors.push_back(std::to_string(std::abs(term.coefficient)));
    }
    for (const Atom& atom : term.factors) factors.push_back(atom_text(atom, name));
    shown += join(factors, "*");
  }
  return shown.empty() ? "0" : shown;
}

std::string Size::text() const {
  return text([](int symbol) { return '$' + std::to_string(symbol); });
}

Size operator+(const Size& left, const Size& right) {
  Size sum = left;
  for (const Term& term : right.terms_) {
    const auto place =
        std::lower_bound(sum.terms_.begin(), sum.terms_.end(), term,
                         [](const Term& a, const Term& b) { return compare_factors(a, b) < 0; });
    if (place == sum.terms_.end() || compare_factors(*place, term) != 0) {
      sum.terms_.insert(place, term);
      continue;
    }
    place->coefficient = narrowed(__int128_t{place->coefficient} + term.coefficient);
    if (place->coefficient == 0) sum.terms_.erase(place);
  }
  if (atom_count(sum) > most_atoms) fail("a size expands to more than {} factors", most_atoms);
  return sum;
}

Size operator*(const Size& left, const Size& right) {
  Size product;
  for (const Term& one : left.terms_) {
    for (const Term& other : right.terms_) {
      Term term{narrowed(__int128_t{one.coefficient} * other.coefficient), one.factors};
      term.factors.insert(term.factors.end(), other.factors.begin(), other.factors.end());
      product = product + Size(std::move(term));
    }
  }
  return product;
}

std::strong_ordering operator<=>(const Size& left, const Size& right) {
  return compare_lists(left.terms_, right.terms_, [](const Term& a, const Term& b) {
    const auto order = compare_factors(a, b);
    return order != 0 ? order : a.coefficient <=> b.coefficient;
  });
}

Size operator-(const Size& left, const Size& right) { return left + right * -1; }

Size floor_div(const Size& numerator, const Size& denominator) {
  if (denominator == 0) fail("a size is divided by zero");
  if (numerator == denominator) return 1;
  Size whole;
  Size rest;
  for (const Term& term : numerator.terms()) {
    const auto quotient =
        denominator.terms().size() == 1 ? divided(term, denominator.terms()[0]) : std::nullopt;
    (quotient ? whole : rest) = quotient ? whole + Size(*quotient) : rest + Size(term);
  }
  if (rest == 0) return whole;
  if (rest.constant() && denominator.constant()) {
    return whole + combine(Atom::Kind::quotient, *rest.constant(), *denominator.constant());
  }
  return whole + Size(Term{1, {Atom{Atom::Kind::quotient, 0, {rest, denominator}}}});
}

Size ceil_div(const Size& numerator, int64_t denominator) {
  return floor_div(numerator + (denominator - 1), denominator);
}

Size min(const Size& left, const Size& right) { return extreme(Atom::Kind::minimum, left, right); }

Size max(const Size& left, const Size& right) { return extreme(Atom::Kind::maximum, left, right); }

Size element_count(const Shape& shape) {
  Size count = 1;
  for (const Size& extent : shape) count = count * extent;
  return count;
}

double elements(const Shape& shape, const std::vector<int64_t>& symbols) {
  double count = 1;
  for (const Size& extent : shape) count *= static_cast<double>(std::abs(extent.evaluate(symbols)));
  return count;
}

Shape row_major_strides(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis > 1; --axis) {
    strides[axis - 2] = strides[axis - 1] * shape[axis - 1];
  }
  return strides;
}

Extents evaluate(const Shape& shape, const std::vector<int64_t>& symbols) {
  Extents extents;
  extents.reserve(shape.size());
  for (const Size& size : shape) extents.push_back(size.evaluate(symbols));
  return extents;
}

}  // namespace assay
