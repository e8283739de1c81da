#include "symbolic/terms.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "symbolic/tables.h"

namespace assay::symbolic {
namespace {

constexpr uint32_t integer_functions = 4;

WholeRange hull(std::initializer_list<Whole> ends) {
  const WholeRange range{std::min(ends), std::max(ends)};
  return range.is_bounded() ? range : WholeRange{};
}

WholeRange product_range(const WholeRange& a, const WholeRange& b) {
  const auto size = [](const WholeRange& range) {
    return static_cast<double>(std::max(-range.least, range.greatest));
  };
  if (size(a) * size(b) > 0x1p120) return {};
  return hull(
      {a.least * b.least, a.least * b.greatest, a.greatest * b.least, a.greatest * b.greatest});
}

WholeRange comparison_range(Operator op, const WholeRange& a, const WholeRange& b) {
  if (op == Operator::equal) return {0, a.greatest < b.least || b.greatest < a.least ? 0 : 1};
  return {a.greatest < b.least ? 1 : 0, a.least >= b.greatest ? 0 : 1};
}

}  // namespace

Whole TermNode::integer() const {
  return Whole{static_cast<int32_t>(words[2])} * (Whole{1} << 64) +
         (uint64_t{words[1]} << 32 | words[0]);
}

double TermNode::number() const {
  return std::bit_cast<double>(uint64_t{words[1]} << 32 | words[0]);
}

bool commutes(const TermNode& node) {
  return node.op == Operator::add || node.op == Operator::multiply ||
         node.op == Operator::maximum || node.op == Operator::equal ||
         (node.op == Operator::function && node.words[2] + 1 < integer_functions);
}

WholeRange range_of_bits(int bits, bool is_signed) {
  const Whole least = is_signed ? -(Whole{1} << (bits - 1)) : 0;
  return {least, least + (Whole{1} << bits) - 1};
}

TermTable::TermTable(std::vector<InputValues> inputs, size_t most)
    : inputs_(std::move(inputs)),
      most_(std::min(most, size_t{1} << term_bits)),
      nodes_(1),
      slots_(1024) {
  integer(0);
  integer(1);
}

const InputValues& TermTable::values_of(Term input) const {
  return inputs_[nodes_[input].words[0]];
}

WholeRange TermTable::range(Term term) const {
  const TermNode& node = nodes_[term];
  if (node.op == Operator::integer) return {node.integer(), node.integer()};
  const auto found = node.is_integer ? ranges_.find(term) : ranges_.end();
  return found == ranges_.end() ? WholeRange{} : found->second;
}

uint32_t TermTable::text_number(const std::string& text) {
  const auto [entry, is_new] = text_numbers_.try_emplace(text, texts_.size());
  if (is_new) texts_.push_back(text);
  return entry->second;
}

Term TermTable::unknown(const std::string& origin) {
  return make(Operator::unknown, text_number(origin), size());
}

Term TermTable::arbitrary(int32_t least, int32_t greatest) {
  return make(Operator::arbitrary, least, greatest, size());
}

Term TermTable::integer(Whole value) {
  return intern({Operator::integer,
                 true,
                 true,
                 {static_cast<uint32_t>(value), static_cast<uint32_t>(value >> 32),
                  static_cast<uint32_t>(value >> 64)}});
}

Term TermTable::number(double value, Encoding encoding) {
  if (std::abs(value) <= 0x1p64 && value == std::floor(value))
    return integer(static_cast<Whole>(value));
  const auto bits = std::bit_cast<uint64_t>(value);
  return make(Operator::number, static_cast<uint32_t>(bits), bits >> 32,
              static_cast<uint32_t>(encoding));
}

Term TermTable::literal(const std::string& text) {
  return make(Operator::literal, text_number(text));
}

bool TermTable::gives_an_integer(const TermNode& node) const {
  const auto is_integer = [&](Term term) { return nodes_[term].is_integer; };
  switch (node.op) {
    case Operator::input: return inputs_.at(node.words[0]).are_integers;
    case Operator::function: return node.words[2] < integer_functions;
    case Operator::arbitrary:
    case Operator::integer:
    case Operator::floor:
    case Operator::wrap:
    case Operator::encoded:
    case Operator::quotient:
    case Operator::less:
    case Operator::equal: return true;
    case Operator::negate:
    case Operator::absolute:
    case Operator::add:
    case Operator::multiply:
    case Operator::maximum:
    case Operator::select: return std::ranges::all_of(node.operands(), is_integer);
    default: return false;
  }
}

WholeRange TermTable::range_of(const TermNode& node) const {
  const auto [first, second, third] = node.words;
  const WholeRange a = arity(node.op) > 0 ? range(first) : WholeRange{};
  const WholeRange b = arity(node.op) > 1 ? range(second) : WholeRange{};
  const bool are_bounded = a.is_bounded() && b.is_bounded();
  switch (node.op) {
    case Operator::arbitrary: return {static_cast<int32_t>(first), static_cast<int32_t>(second)};
    case Operator::input: {
      const InputValues& values = inputs_[first];
      WholeRange all{static_cast<Whole>(values.least), static_cast<Whole>(values.greatest)};
      for (const int64_t other : values.others) all = hull({all.least, all.greatest, other});
      return all;
    }
    case Operator::negate: return {-a.greatest, -a.least};
    case Operator::absolute: return {0, std::max(-a.least, a.greatest)};
    case Operator::wrap: return range_of_bits(static_cast<int>(second), third != 0);
    case Operator::encoded: return range_of_bits(8 * bytes_in(Encoding(second)), false);
    case Operator::add:
      return are_bounded ? hull({a.least + b.least, a.greatest + b.greatest}) : WholeRange{};
    case Operator::multiply: return are_bounded ? product_range(a, b) : WholeRange{};
    case Operator::quotient:
      if (!are_bounded || b.least <= 0) return {};
      return hull({floor_quotient(a.least, b.least), floor_quotient(a.least, b.greatest),
                   floor_quotient(a.greatest, b.least), floor_quotient(a.greatest, b.greatest)});
    case Operator::maximum: return {std::max(a.least, b.least), std::max(a.greatest, b.greatest)};
    case Operator::less:
    case Operator::equal: return are_bounded ? comparison_range(node.op, a, b) : WholeRange{0, 1};
    case Operator::function:
      if (!commutes(node) || !are_bounded || std::min(a.least, b.least) < 0) return {};
      return hull({0, a.greatest + b.greatest});
    case Operator::select:
      return {std::min(b.least, range(third).least), std::max(b.greatest, range(third).greatest)};
    default: return {};
  }
}

Term TermTable::simplified_selection(Term condition, Term a, Term b) {
  const auto is_negation = [&](Term term) {
    const TermNode& node = nodes_[term];
    return node.op == Operator::select && node.words[1] == zero && node.words[2] == one;
  };
  if (condition == one || a == b) return a;
  if (condition == zero) return b;
  if (a == one && b == zero) return condition;
  if (is_negation(condition)) return select(nodes_[condition].words[0], b, a);
  // Within an arm, the condition is known.
  const auto decides = [&](Term arm) {
    return nodes_[arm].op == Operator::select && nodes_[arm].words[0] == condition;
  };
  if (a == condition || decides(a))
    return select(condition, a == condition ? one : nodes_[a].words[1], b);
  if (b == condition || decides(b))
    return select(condition, a, b == condition ? zero : nodes_[b].words[2]);
  return no_term;
}

Term TermTable::simplified(const TermNode& node) {
  const auto [a, b, c] = node.words;
  if (arity(node.op) == 0) return no_term;
  if (node.op == Operator::select) return simplified_selection(a, b, c);
  const TermNode first = nodes_[a];
  const auto is_whole = [&](Term term) { return nodes_[term].op == Operator::integer; };
  if (std::ranges::all_of(node.operands(), is_whole)) {
    const std::optional<Whole> value =
        whole_result(node, {first.integer(), arity(node.op) > 1 ? nodes_[b].integer() : 0});
    if (value) return integer(*value);
  }
  switch (node.op) {
    case Operator::negate: return first.op == Operator::negate ? first.words[0] : no_term;
    case Operator::floor: return first.is_integer ? a : no_term;
    case Operator::add: return a == zero ? b : no_term;
    case Operator::multiply:
      if (a == zero && (nodes_[b].op == Operator::input || range(b).is_bounded())) return zero;
      return a == one ? b : no_term;
    case Operator::equal:
      if ((a != zero && a != one) || !range(b).is_within({0, 1})) return no_term;
      return a == one ? b : negation(b);
    case Operator::divide: return b == one ? a : no_term;
    case Operator::decoded:
      return first.op == Operator::encoded && first.words[1] == b ? first.words[0] : no_term;
    case Operator::wrap:
      if (range(a).is_within(range_of_bits(static_cast<int>(b), c != 0))) return a;
      if (first.op == Operator::wrap && first.words[1] >= b)
        return make(node.op, first.words[0], b, c);
      break;
    case Operator::quotient:
      if (b == one) return a;
      break;
    default: return no_term;
  }
  // A piece of one of two constants is one of two constants.
  if (first.op != Operator::select || !is_whole(first.words[1]) || !is_whole(first.words[2]))
    return no_term;
  const Term taken = make(node.op, first.words[1], b, c);
  return select(first.words[0], taken, make(node.op, first.words[2], b, c));
}

Term TermTable::make(Operator op, uint32_t a, uint32_t b, uint32_t c) {
  TermNode node{op, false, false, {a, b, c}};
  if (commutes(node) && a > b) std::swap(node.words[0], node.words[1]);
  if (const Term simpler = simplified(node)) return simpler;
  node.is_constant =
      op >= Operator::integer &&
      std::ranges::all_of(node.operands(), [&](Term term) { return nodes_[term].is_constant; });
  node.is_integer = gives_an_integer(node);
  if (!node.is_integer || op == Operator::integer) return intern(node);
  const WholeRange values = range_of(node);
  if (values.least == values.greatest) return integer(values.least);
  const Term term = intern(node);
  ranges_.try_emplace(term, values);
  return term;
}

size_t TermTable::slot_of(const TermNode& node) const {
  uint64_t hash = static_cast<uint8_t>(node.op);
  for (const uint32_t word : node.words) hash = std::rotl((hash ^ word) * 0x9e3779b97f4a7c15, 29);
  for (size_t slot = hash;; ++slot) {
    const Term held = slots_[slot &= slots_.size() - 1];
    if (held == no_term || (nodes_[held].op == node.op && nodes_[held].words == node.words))
      return slot;
  }
}

Term TermTable::intern(const TermNode& node) {
  Term& slot = slots_[slot_of(node)];
  if (slot != no_term) return slot;
  if (size() == most_) throw TooManyTerms{};
  slot = size();
  nodes_.push_back(node);
  if (2 * size() > slots_.size()) {
    slots_.assign(4 * slots_.size(), no_term);
    for (Term term = 1; term < size(); ++term) slots_[slot_of(nodes_[term])] = term;
  }
  return size() - 1;
}

std::vector<bool> terms_behind(std::span<const TermNode> nodes, std::span<const Term> roots) {
  std::vector<bool> needed(roots.empty() ? 0 : std::ranges::max(roots) + 1);
  for (const Term root : roots) needed[root] = true;
  for (Term term = needed.size(); term-- > 1;) {
    if (!needed[term]) continue;
    for (const Term operand : nodes[term].operands()) needed[operand] = true;
  }
  return needed;
}

}  // namespace assay::symbolic
