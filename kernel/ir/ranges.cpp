#include "kernel/ir/ranges.h"

#include <algorithm>

namespace assay::kernel {
namespace {

using AtomKind = Size::Atom::Kind;

/// Up to here a long double holds every integer, so no bound is rounded.
Range settled(Range range) {
  constexpr long double exact = 0x1p62L;
  return {std::abs(range.low) < exact ? range.low : -HUGE_VALL,
          std::abs(range.high) < exact ? range.high : HUGE_VALL};
}

Range product(const Range& a, const Range& b) {
  const auto times = [](long double x, long double y) { return x == 0 || y == 0 ? 0 : x * y; };
  const auto [low, high] = std::minmax(
      {times(a.low, b.low), times(a.low, b.high), times(a.high, b.low), times(a.high, b.high)});
  return settled({low, high});
}

std::optional<Remainders::Part> first_remainder(const Index& index) {
  for (const Size::Term& term : index.terms()) {
    if (term.factors.size() != 1 || term.factors[0].kind != AtomKind::quotient) continue;
    const Index& dividend = term.factors[0].operands[0];
    const int64_t divisor = term.factors[0].operands[1].constant().value_or(0);
    if (divisor <= 0 || term.coefficient % divisor != 0) continue;
    const int64_t coefficient = -term.coefficient / divisor;
    const Index rest = index - remainder(dividend, divisor) * coefficient;
    // Taking it out always keeps the value. It is worth it if the dividend goes with it.
    if (rest.terms().size() + 1 < index.terms().size()) return {{coefficient, dividend, divisor}};
  }
  return std::nullopt;
}

}  // namespace

Index remainder(const Index& index, int64_t divisor) {
  return index - floor_div(index, divisor) * divisor;
}

Remainders::Remainders(Index index) : rest(std::move(index)) {
  while (const auto part = first_remainder(rest)) {
    rest = rest - remainder(part->dividend, part->divisor) * part->coefficient;
    parts.push_back(*part);
  }
}

void Ranges::declare(int symbol, const Index& extent) {
  symbols_[symbol] = {0, std::max(of(extent).high - 1, 0.0L)};
}

Range Ranges::of(const Size::Atom& atom) const {
  if (atom.kind == AtomKind::symbol) {
    const auto found = symbols_.find(atom.symbol);
    return found == symbols_.end() ? Range{} : found->second;
  }
  const Range a = of(atom.operands[0]);
  const Range b = of(atom.operands[1]);
  if (atom.kind == AtomKind::minimum) return {std::min(a.low, b.low), std::min(a.high, b.high)};
  if (atom.kind == AtomKind::maximum) return {std::max(a.low, b.low), std::max(a.high, b.high)};
  if (b.low != b.high || b.low <= 0) return {};
  return {std::floor(a.low / b.low), std::floor(a.high / b.low)};
}

Range Ranges::of(const Index& index) const {
  Range sum{0, 0};
  const auto add = [&](int64_t coefficient, const Range& factor) {
    const auto scale = static_cast<long double>(coefficient);
    const Range term = product({scale, scale}, factor);
    sum = settled({sum.low + term.low, sum.high + term.high});
  };
  const Remainders split(index);
  for (const Remainders::Part& part : split.parts)
    add(part.coefficient, {0, static_cast<long double>(part.divisor - 1)});
  for (const Size::Term& term : split.rest.terms()) {
    Range factors{1, 1};
    for (const Size::Atom& atom : term.factors) factors = product(factors, of(atom));
    add(term.coefficient, factors);
  }
  return sum;
}

bool is_multiple(const Index& index, int64_t of) {
  return std::all_of(index.terms().begin(), index.terms().end(),
                     [&](const Size::Term& term) { return term.coefficient % of == 0; });
}

}  // namespace assay::kernel
