#include "symbolic/tables.h"

#include <algorithm>
#include <set>

namespace assay::symbolic {
namespace {

constexpr size_t most_tabulated_terms = 512;

std::optional<Whole> bitwise_result(uint32_t function, Whole a, Whole b) {
  const std::array results = {a & b, a | b, a ^ b, a};
  return function < results.size() ? std::optional(results[function]) : std::nullopt;
}

bool is_a_leaf(const TermTable& terms, const TermNode& node) {
  return node.op != Operator::integer &&
         (arity(node.op) == 0 || node.op == Operator::encoded ||
          !std::ranges::all_of(node.operands(), [&](Term term) { return terms[term].is_integer; }));
}

}  // namespace

Whole floor_quotient(Whole a, Whole b) {
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

std::optional<Whole> whole_result(const TermNode& node, const std::array<Whole, 3>& operands) {
  const auto [a, b, c] = operands;
  Whole result = 0;
  switch (node.op) {
    case Operator::integer: return node.integer();
    case Operator::negate: return -a;
    case Operator::absolute: return std::max(a, -a);
    case Operator::floor: return a;
    case Operator::wrap: {
      const int spare = 128 - static_cast<int>(node.words[1]);
      const __uint128_t top = static_cast<__uint128_t>(a) << spare;
      return node.words[2] != 0 ? static_cast<Whole>(top) >> spare
                                : static_cast<Whole>(top >> spare);
    }
    case Operator::add: result = a + b; break;
    case Operator::multiply:
      if (__builtin_mul_overflow(a, b, &result)) return std::nullopt;
      break;
    case Operator::quotient: return b == 0 ? std::nullopt : std::optional(floor_quotient(a, b));
    case Operator::maximum: return std::max(a, b);
    case Operator::less: return a < b ? 1 : 0;
    case Operator::equal: return a == b ? 1 : 0;
    case Operator::function: return bitwise_result(node.words[2], a, b);
    case Operator::select: return a != 0 ? b : c;
    default: return std::nullopt;
  }
  return WholeRange{result, result}.is_bounded() ? std::optional(result) : std::nullopt;
}

std::optional<std::vector<Whole>> possible_values(const TermTable& terms, Term term, size_t most) {
  WholeRange range = terms.range(term);
  std::vector<int64_t> others;
  if (terms[term].op == Operator::input && terms[term].is_integer) {
    const InputValues& values = terms.values_of(term);
    range = {static_cast<Whole>(values.least), static_cast<Whole>(values.greatest)};
    others = values.others;
  }
  if (range.greatest - range.least + others.size() >= most) return std::nullopt;
  std::vector<Whole> values;
  for (Whole value = range.least; value <= range.greatest; ++value) values.push_back(value);
  for (const int64_t other : others) {
    if (std::ranges::find(values, other) == values.end()) values.push_back(other);
  }
  return values;
}

std::optional<TruthTable> tabulate(const TermTable& terms, const std::vector<Term>& roots,
                                   size_t most_rows, size_t& work) {
  TruthTable table;
  std::vector<std::vector<Whole>> choices;
  size_t rows = 1;
  std::set<Term> seen;
  for (std::vector<Term> open = roots; !open.empty();) {
    const Term term = open.back();
    open.pop_back();
    if (!seen.insert(term).second) continue;
    work += 2;
    if (seen.size() > most_tabulated_terms) return std::nullopt;
    if (!is_a_leaf(terms, terms[term])) {
      open.insert(open.end(), terms[term].operands().begin(), terms[term].operands().end());
      continue;
    }
    std::optional<std::vector<Whole>> values = possible_values(terms, term, most_rows / rows);
    if (!values) return std::nullopt;
    rows *= values->size();
    table.leaves.push_back(term);
    choices.push_back(std::move(*values));
  }
  work += rows * seen.size();
  const std::vector<Term> order(seen.begin(), seen.end());
  std::vector<Whole> values(order.size());
  const auto value = [&](Term term) -> Whole& {
    return values[std::ranges::lower_bound(order, term) - order.begin()];
  };
  for (size_t number = 0; number < rows; ++number) {
    std::vector<Whole>& row = table.rows.emplace_back();
    for (size_t leaf = 0, rest = number; leaf < choices.size(); rest /= choices[leaf++].size())
      row.push_back(value(table.leaves[leaf]) = choices[leaf][rest % choices[leaf].size()]);
    for (const Term term : order) {
      if (is_a_leaf(terms, terms[term])) continue;
      std::array<Whole, 3> operands{};
      std::ranges::transform(terms[term].operands(), operands.begin(), value);
      const std::optional<Whole> result = whole_result(terms[term], operands);
      if (!result) return std::nullopt;
      value(term) = *result;
    }
    for (const Term root : roots) row.push_back(value(root));
  }
  return table;
}

}  // namespace assay::symbolic
