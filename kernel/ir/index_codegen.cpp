#include "kernel/ir/index_codegen.h"

#include <algorithm>
#include <bit>

#include "kernel/ir/listing.h"

namespace assay::kernel {
namespace {

using Kind = IndexExpression::Kind;

long double magnitude(const Range& range) { return std::max(-range.low, range.high); }
bool fits(long double size) { return size < INT32_MAX; }
bool is_power_of_two(int64_t number) { return std::has_single_bit(static_cast<uint64_t>(number)); }

std::string_view name_of(Width width) {
  return width == Width::narrow ? "int" : width == Width::wide ? "i64" : "u64";
}

IndexExpression applied(Kind kind, IndexExpression left, int64_t number = 0) {
  IndexExpression made{.kind = kind, .number = number};
  made.operands.push_back(std::move(left));
  return made;
}

IndexExpression applied(Kind kind, IndexExpression left, IndexExpression right) {
  IndexExpression made = applied(kind, std::move(left));
  made.operands.push_back(std::move(right));
  return made;
}

IndexExpression converted(IndexExpression value, Width width) {
  IndexExpression made = applied(Kind::converted, std::move(value));
  made.declared = width;
  return made;
}

IndexExpression signed_again(IndexExpression value) {
  return value.width() == Width::wrapping ? converted(std::move(value), Width::wide) : value;
}

/// The coefficient times the factors.
struct Piece {
  int64_t coefficient;
  std::vector<IndexExpression> factors;
  long double size;  ///< Of any partial product.
};

/// Without its sign, and at least this wide from the first multiplication on.
IndexExpression product_of(Piece piece, Width width) {
  const int64_t size = std::abs(piece.coefficient);
  std::optional<IndexExpression> product;
  if (size != 1 || piece.factors.empty() || piece.factors[0].width() < width)
    product = {Kind::number, width, size};
  for (IndexExpression& factor : piece.factors)
    product = product ? applied(Kind::product, std::move(*product), std::move(factor)) : factor;
  return *product;
}

/// The pieces that fit in an int together come first, so no partial sum overflows.
IndexExpression sum_of(std::vector<Piece> pieces, Width widest) {
  std::optional<IndexExpression> sum;
  const auto add = [&](Piece& piece, Width width) {
    const bool negative = piece.coefficient < 0;
    IndexExpression product = product_of(std::move(piece), width);
    if (sum) {
      sum = applied(negative ? Kind::difference : Kind::sum, std::move(*sum), std::move(product));
    } else {
      sum = negative ? applied(Kind::negated, std::move(product)) : std::move(product);
    }
  };
  std::vector<Piece*> later;
  long double total = 0;
  for (Piece& piece : pieces) {
    if (!fits(total + piece.size)) {
      later.push_back(&piece);
      continue;
    }
    total += piece.size;
    add(piece, Width::narrow);
  }
  for (Piece* piece : later) add(*piece, widest);
  return sum.value_or(IndexExpression{});
}

/// In parentheses, if it is a sum, or if `tight` and it is any other infix.
std::string operand_text(const IndexExpression& value, bool tight) {
  const bool loose =
      value.kind >= Kind::negated && value.kind <= (tight ? Kind::product : Kind::difference);
  return loose ? '(' + value.text() + ')' : value.text();
}

}  // namespace

Width IndexExpression::width() const {
  if (kind <= Kind::converted) return declared;
  Width widest = fits(static_cast<long double>(number)) ? Width::narrow : Width::wide;
  for (const IndexExpression& operand : operands) widest = std::max(widest, operand.width());
  return widest;
}

std::string IndexExpression::text() const {
  const auto call = [&](std::string_view name, const std::string& second) {
    return fmt::format("{}({}, {})", name, operands[0].text(), second);
  };
  const auto with_bits = [&](std::string_view symbol, const auto& second) {
    return fmt::format("({} {} {})", operand_text(operands[0], true), symbol, second);
  };
  switch (kind) {
    case Kind::number:
      return std::to_string(number) + std::array{"", "LL", "ULL"}[static_cast<size_t>(declared)];
    case Kind::symbol: return symbol_name(static_cast<int>(number));
    case Kind::converted: return fmt::format("{}({})", name_of(declared), operands[0].text());
    case Kind::negated: return '-' + operand_text(operands[0], true);
    case Kind::sum: return operands[0].text() + " + " + operand_text(operands[1], false);
    case Kind::difference: return operands[0].text() + " - " + operand_text(operands[1], false);
    case Kind::product:
      return operand_text(operands[0], false) + " * " + operand_text(operands[1], true);
    case Kind::quotient:
      return is_power_of_two(number)
                 ? with_bits(">>", std::countr_zero(static_cast<uint64_t>(number)))
                 : call("floor_div", std::to_string(number));
    case Kind::remainder:
      return is_power_of_two(number) ? with_bits("&", number - 1)
                                     : call("floor_mod", std::to_string(number));
    case Kind::minimum: return call("least", operands[1].text());
    case Kind::maximum: return call("most", operands[1].text());
    case Kind::exclusive_or: break;
  }
  return with_bits("^", operand_text(operands[1], true));
}

IndexCodegen::IndexCodegen(const Kernel& kernel) : kernel_(kernel) {
  for (const Parameter& parameter : kernel.parameters) {
    if (parameter.is_extent) ranges_.declare_extent(parameter.symbol);
  }
  for (const auto* axes : {&kernel.grid, &kernel.threads}) {
    for (const GridAxis& axis : *axes) ranges_.declare(axis.symbol, axis.extent);
  }
  for_each_statement(kernel.body, [&](const Statement& statement) {
    if (const auto* loop = std::get_if<Loop>(&statement.what))
      ranges_.declare(loop->symbol, loop->extent);
    if (const auto* bind = std::get_if<Bind>(&statement.what))
      ranges_.declare(bind->symbol, bind->limit);
  });
}

Width IndexCodegen::width_of(int symbol) const {
  const bool narrow = kernel_.narrow_indices && fits(ranges_.of(Size::Atom{.symbol = symbol}).high);
  return narrow ? Width::narrow : Width::wide;
}

std::string IndexCodegen::declaration(int symbol) const {
  return fmt::format("{} {}", name_of(width_of(symbol)), symbol_name(symbol));
}

std::string IndexCodegen::loop_header(const Loop& loop) const {
  return fmt::format("for ({0} = 0; {1} < {2}; ++{1}) {{", declaration(loop.symbol),
                     symbol_name(loop.symbol), of(loop.extent).text());
}

bool IndexCodegen::is_data(const Index& index) const {
  return std::ranges::any_of(kernel_.parameters, [&](const Parameter& each) {
    return !each.is_extent && index == Index::symbol(each.symbol) * index.coefficient(each.symbol);
  });
}

IndexExpression IndexCodegen::narrowed(IndexExpression value, const Range& range) const {
  const bool narrows =
      kernel_.narrow_indices && value.width() == Width::wide && fits(magnitude(range));
  return narrows ? converted(std::move(value), Width::narrow) : value;
}

IndexExpression IndexCodegen::factor(const Size::Atom& atom) const {
  using Atom = Size::Atom::Kind;
  if (atom.kind == Atom::symbol) return {Kind::symbol, width_of(atom.symbol), atom.symbol};
  return narrowed(
      atom.kind == Atom::quotient
          ? applied(Kind::quotient, of(atom.operands[0]), atom.operands[1].constant().value_or(0))
          : applied(atom.kind == Atom::minimum ? Kind::minimum : Kind::maximum,
                    of(atom.operands[0]), of(atom.operands[1])),
      ranges_.of(atom));
}

IndexExpression IndexCodegen::sum(const Index& index, Width widest) const {
  std::vector<Piece> pieces;
  const Remainders split(index);
  for (const auto& [coefficient, dividend, divisor] : split.parts) {
    const auto most = static_cast<long double>(divisor);
    pieces.push_back({coefficient,
                      {narrowed(applied(Kind::remainder, of(dividend), divisor), {0, most})},
                      static_cast<long double>(std::abs(coefficient)) * most});
  }
  for (const Size::Term& term : split.rest.terms()) {
    Piece piece{term.coefficient, {}, static_cast<long double>(std::abs(term.coefficient))};
    for (const Size::Atom& atom : term.factors) {
      piece.factors.push_back(factor(atom));
      piece.size *= std::max(magnitude(ranges_.of(atom)), 1.0L);
    }
    pieces.push_back(std::move(piece));
  }
  return sum_of(std::move(pieces), widest);
}

IndexExpression IndexCodegen::wrapped(const Index& index) const {
  const bool is_symbol = index.terms().size() == 1 && index.terms()[0].coefficient == 1 &&
                         index.terms()[0].factors.size() == 1;
  return signed_again(sum(index, is_symbol ? Width::wide : Width::wrapping));
}

IndexExpression IndexCodegen::offset(const Access& access) const {
  const Buffer& buffer = kernel_.buffers[static_cast<size_t>(access.buffer)];
  const Shape& indices = access.indices;
  std::optional<IndexExpression> total;
  const auto add = [&](IndexExpression part) {
    total = total ? applied(Kind::sum, std::move(*total), std::move(part)) : std::move(part);
  };
  Index linear;
  const Swizzle& swizzle = buffer.swizzle;
  const size_t plain = indices.size() - (swizzle.period > 1 ? 1 : 0);
  for (size_t axis = 0; axis < plain; ++axis) {
    if (buffer.strides[axis].constant()) {
      linear = linear + indices[axis] * buffer.strides[axis];
    } else if (indices[axis] != 0) {
      // Each such product is kept whole, so that the compiler can hoist it.
      add(applied(Kind::product, converted(of(indices[axis]), Width::wrapping),
                  wrapped(buffer.strides[axis])));
    }
  }
  if (linear != 0) add(sum(linear, Width::wrapping));
  if (swizzle.period > 1) {
    const Index mask = remainder(floor_div(indices[plain - 1], swizzle.rows), swizzle.period);
    add(applied(Kind::exclusive_or, of(indices.back()), of(mask * swizzle.run)));
  }
  return signed_again(total.value_or(IndexExpression{}));
}

}  // namespace assay::kernel
