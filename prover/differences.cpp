#include "prover/differences.h"

#include "support/text.h"

namespace assay::prover {
namespace {

constexpr size_t most_shown_parts = 3;
constexpr int shown_depth = 3;

std::string shown_rational(const Rational& value) {
  const std::string exact = value.str();
  return exact.size() <= 7 ? exact : fmt::format("{:.9g}", value.convert_to<double>());
}

template <class Item, class Text>
std::string first_few(std::span<const Item> items, std::string_view separator, const Text& text) {
  std::string made;
  for (size_t at = 0; at < std::min(items.size(), most_shown_parts); ++at)
    made.append(at == 0 ? "" : separator).append(text(items[at]));
  return items.size() > most_shown_parts ? made.append(separator) + "..." : made;
}

}  // namespace

std::optional<int64_t> position_of(const ProofInput& input, uint32_t element) {
  const int64_t offset = element + footprint(input.shape, input.strides).first;
  if (input.strides == dense_strides(input.shape)) return offset;
  Cursor cursor(input.shape, input.strides);
  for (int64_t position = 0; position < element_count(input.shape); ++position, cursor.advance()) {
    if (cursor.offset() == offset) return position;
  }
  return std::nullopt;
}

std::string element_name(const std::string& tensor, const Extents& shape, int64_t position) {
  return shape.empty() ? tensor : tensor + extents_text(indices_of(position, shape));
}

std::string FormPrinter::variable_text(symbolic::Term term) const {
  const symbolic::TermNode& node = algebra_.terms[term];
  if (node.op != symbolic::Operator::input) return "?";
  const ProofInput& input = inputs_[node.words[0]];
  const std::optional<int64_t> position = position_of(input, node.words[1]);
  return position ? element_name(input.name, input.shape, *position) : "a gap in " + input.name;
}

std::string FormPrinter::atom_text(Atom atom, int depth) const {
  const std::span<const uint32_t> words = algebra_.words(atom);
  const auto inner = [&](Polynomial p) { return text(p, depth - 1); };
  switch (algebra_.kind(atom)) {
    case AtomKind::variable: return variable_text(words[0]);
    case AtomKind::pi: return "pi";
    case AtomKind::base: return '(' + inner(words[0]) + ')';
    case AtomKind::log: return "log(" + inner(words[0]) + ')';
    case AtomKind::maximum: return "max(" + first_few(words, ", ", inner) + ')';
    case AtomKind::floor: return "floor(" + inner(words[0]) + ')';
    case AtomKind::choice: return "where(" + first_few(words, ", ", inner) + ')';
    case AtomKind::function: {
      const auto op = static_cast<symbolic::Operator>(words[2]);
      const bool has_two = op == symbolic::Operator::function && words[1] != RealAlgebra::zero;
      return fmt::format(
          "{}({}{})",
          op == symbolic::Operator::function ? symbolic::function_names[words[3]] : "bitcast",
          inner(words[0]), has_two ? ", " + inner(words[1]) : "");
    }
    case AtomKind::is_positive: return '(' + inner(words[0]) + " > 0)";
    case AtomKind::is_zero: return '(' + inner(words[0]) + " == 0)";
    case AtomKind::has_value:
      return fmt::format("({} == {})", variable_text(words[0]), algebra_.rational(words[1]).str());
  }
  return "";
}

std::string FormPrinter::text(const Addend& addend, int depth) const {
  std::vector<std::string> above;
  std::string below;
  for (const Polynomial exponent : algebra_.exponents(addend.monomial)) {
    if (exponent != RealAlgebra::zero) above.push_back("exp(" + text(exponent, depth - 1) + ')');
  }
  for (const auto [atom, halves] : algebra_.powers(addend.monomial)) {
    std::string factor = (halves % 2 != 0 ? "sqrt" : "") + atom_text(atom, depth);
    const int count = std::abs(halves % 2 != 0 ? halves : halves / 2);
    if (count > 1) factor += fmt::format("^{}", count);
    if (halves > 0) above.push_back(factor);
    if (halves < 0) below += " / " + factor;
  }
  const Rational& factor = algebra_.rational(addend.coefficient);
  if (above.empty() || abs(factor) != 1) above.insert(above.begin(), shown_rational(abs(factor)));
  return (factor < 0 ? "-" : "") + join(above, " * ") + below;
}

std::string FormPrinter::text(Polynomial p, int depth) const {
  if (p == RealAlgebra::zero) return "0";
  if (depth <= 0) return "...";
  std::string made =
      first_few(algebra_.addends(p), " + ", [&](const Addend& each) { return text(each, depth); });
  for (size_t at = 0; (at = made.find("+ -", at)) != std::string::npos;) made.replace(at, 3, "- ");
  return made;
}

std::vector<Polynomial> FormPrinter::parts_of(Monomial m) const {
  std::vector<Polynomial> parts;
  for (const Polynomial exponent : algebra_.exponents(m)) {
    if (exponent != RealAlgebra::zero) parts.push_back(exponent);
  }
  for (const Power& power : algebra_.powers(m)) {
    const AtomKind kind = algebra_.kind(power.atom);
    if (kind == AtomKind::variable || kind == AtomKind::has_value) continue;
    const std::span<const uint32_t> words = algebra_.words(power.atom);
    parts.insert(parts.end(), words.begin(),
                 kind == AtomKind::function ? words.begin() + 2 : words.end());
  }
  return parts;
}

std::string FormPrinter::difference_within(Polynomial kernel, Polynomial graph, int depth) const {
  std::vector<Addend> extra;
  std::vector<Addend> lacking;
  const std::span<const Addend> own = algebra_.addends(kernel);
  const std::span<const Addend> wanted = algebra_.addends(graph);
  const auto order = [](const Addend& each) { return std::pair(each.monomial, each.coefficient); };
  std::ranges::set_difference(own, wanted, std::back_inserter(extra), {}, order, order);
  std::ranges::set_difference(wanted, own, std::back_inserter(lacking), {}, order, order);
  const auto some = [&](const std::vector<Addend>& all) {
    return text(all[0], shown_depth) +
           (all.size() > 1 ? fmt::format(", and {} more", counted(all.size() - 1, "term")) : "");
  };
  if (extra.empty()) return "lacks " + some(lacking);
  if (lacking.empty()) return "has the extra term " + some(extra);
  // Two addends that differ in one part, such as a divisor, are told by that part.
  std::vector<Polynomial> one = parts_of(extra[0].monomial);
  std::vector<Polynomial> other = parts_of(lacking[0].monomial);
  const std::vector<Polynomial> all = one;
  std::erase_if(one, [&](Polynomial p) { return contains(other, p); });
  std::erase_if(other, [&](Polynomial p) { return contains(all, p); });
  if (one.size() == 1 && other.size() == 1 && depth > 0 && algebra_.addends(other[0]).size() > 1)
    return fmt::format("has a part, for {}, that {}", text(other[0], 2),
                       difference_within(one[0], other[0], depth - 1));
  const auto same = std::ranges::find(extra, lacking[0].monomial, &Addend::monomial);
  return fmt::format("has {} where the graph has {}",
                     text(same != extra.end() ? *same : extra[0], shown_depth),
                     text(lacking[0], shown_depth));
}

std::string FormPrinter::difference(Polynomial kernel, Polynomial graph) const {
  return difference_within(kernel, graph, shown_depth);
}

std::string FormPrinter::breach(const Proviso& proviso) const {
  const std::string subject = text(proviso.subject, shown_depth);
  switch (proviso.kind) {
    case Proviso::Kind::nonzero: return fmt::format("has no value where {} is 0", subject);
    case Proviso::Kind::not_negative:
      return fmt::format("has no value where {} is negative", subject);
    case Proviso::Kind::finite: return fmt::format("has no value where {} has none", subject);
  }
  return "";
}

std::optional<std::string> FormPrinter::unfollowed(Polynomial p) const {
  std::set<Polynomial> seen = {p};
  for (std::vector<Polynomial> open = {p}; !open.empty();) {
    const std::span<const Addend> addends = algebra_.addends(open.back());
    open.pop_back();
    for (const Addend& each : addends) {
      for (const Power& power : algebra_.powers(each.monomial)) {
        const std::span<const uint32_t> words = algebra_.words(power.atom);
        const AtomKind kind = algebra_.kind(power.atom);
        const auto op = kind == AtomKind::variable   ? algebra_.terms[words[0]].op
                        : kind == AtomKind::function ? static_cast<symbolic::Operator>(words[2])
                                                     : symbolic::Operator::none;
        if (op == symbolic::Operator::unknown)
          return printable(algebra_.terms.texts()[algebra_.terms[words[0]].words[0]], 200);
        if (op == symbolic::Operator::arbitrary) return "an integer that no term follows";
        if (op == symbolic::Operator::encoded) return "arithmetic on a float's bits";
        if (op == symbolic::Operator::function &&
            symbolic::function_names[words[3]] == "rounded_sum")
          return "a sum that rounds on purpose";
      }
      for (const Polynomial part : parts_of(each.monomial)) {
        if (seen.insert(part).second) open.push_back(part);
      }
    }
  }
  return std::nullopt;
}

}  // namespace assay::prover
