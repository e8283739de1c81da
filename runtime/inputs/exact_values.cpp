#include "runtime/inputs/exact_values.h"

#include "oracle/algebra/ring.h"
#include "oracle/encoding.h"
#include "support/text.h"

namespace assay {
namespace {

using Kind = Domain::Kind;

/// As 1.23457E+20 does, which is how a spreadsheet saves a long number once it has rounded it.
bool leaves_digits_out(const std::string& number) {
  const size_t mark = number.find_first_of("eE");
  if (mark == std::string::npos || number.find_first_of("*^(") != std::string::npos) return false;
  const size_t point = std::min(number.find('.'), mark - 1);
  return oracle::rational_in(number.substr(mark + 1)) > mark - 1 - point;
}

std::string element_name(const Input& input, const Tensor& tensor, int64_t position) {
  return input.name + extents_text(indices_of(position, tensor.shape));
}

}  // namespace

CellReader exact_cells(const Graph& graph, const Domain& domain) {
  return [ring = oracle::Ring(domain, graph.values.get())](const std::string& cell) {
    if (cell.empty()) fail("it is empty");
    const std::string number = with_plain_marks(cell);
    const oracle::RingElement value = ring.parse(number);
    if (leaves_digits_out(number))
      fail("{} may have been rounded; write all of its digits", printable(cell));
    return static_cast<long double>(ring.store(value));
  };
}

Tensor from_integers(const Graph& graph, const Input& input, const Tensor& integers) {
  const Node& node = graph[input.node];
  const oracle::Ring ring(node.domain, graph.values.get());
  const auto modulus = node.domain.word_modulus();
  const bool is_stored = modulus && integers.type == node.type;
  Tensor stored = is_stored ? integers : allocate(node.type, integers.shape);
  Cursor cursor(integers.shape, integers.strides);
  for (int64_t at = 0, count = integers.count(); at < count; ++at, cursor.advance()) {
    const WideInt value = oracle::wrapped(integers.bits(cursor.offset()), integers.type);
    try {
      const bool is_residue = modulus && value >= 0 && value < *modulus;
      const uint64_t word = is_residue ? static_cast<uint64_t>(value)
                                       : ring.store(ring.parse(fmt::format("{}", value)));
      if (!is_stored) stored.set_bits(at, word);
    } catch (const Error& error) {
      fail("{}: {}", element_name(input, integers, at), error.what());
    }
  }
  return stored;
}

void check_exact_range(const Graph& graph, const Input& input, const Tensor& tensor,
                       const DimValues& dims) {
  const oracle::Ring ring(graph[input.node].domain, graph.values.get());
  const auto text_of = [&](const Limit& limit) {
    return limit.number.empty() ? std::to_string(limit.size.evaluate(dims)) : limit.number;
  };
  const std::array ends = {text_of(input.range->first), text_of(input.range->second)};
  for (const int side : {-1, 1}) {
    const std::string& text = ends[side < 0 ? 0 : 1];
    if (text.ends_with("inf")) continue;
    const mpq_class end = oracle::rational_in(text);
    for (int64_t at = 0, count = tensor.count(); at < count; ++at) {
      const oracle::RingElement value = ring.load(tensor.bits(tensor.offset_of(at)));
      if (side * sgn(ring.lifted(value) - end) <= 0) continue;
      throw Error(
          graph.source, input.place,
          fmt::format("{} is {}, outside the declared {}..{}", element_name(input, tensor, at),
                      printable(ring.text(value)), ends[0], ends[1]));
    }
  }
}

ExactOutput exact_output(const Graph& graph, const Domain& domain, const Tensor& tensor) {
  const oracle::Ring ring(domain, graph.values.get());
  ExactOutput output;
  if (domain.kind == Kind::integer || domain.kind == Kind::zp)
    output.integers = allocate(domain.kind == Kind::zp ? Type::u64 : Type::i64, tensor.shape);
  for (int64_t at = 0, count = tensor.count(); at < count; ++at) {
    const oracle::RingElement value = ring.load(tensor.bits(tensor.offset_of(at)));
    output.texts.push_back(ring.text(value));
    if (const auto* padic = std::get_if<oracle::Padic>(&value);
        padic != nullptr && padic->digits < domain.exponent && *padic != oracle::Padic{})
      ++output.short_of_digits;
    if (!output.integers) continue;
    const auto& number = std::get<mpz_class>(value);
    output.integers->set_bits(at, number < 0 ? 0 - number.get_ui() : number.get_ui());
    if (!(domain.kind == Kind::zp ? number.fits_ulong_p() : number.fits_slong_p()))
      output.integers.reset();
  }
  return output;
}

}  // namespace assay
