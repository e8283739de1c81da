#include "emulator/symbolic/values.h"

#include <cmath>

#include "emulator/instructions/arithmetic/formats.h"
#include "emulator/machine/access.h"
#include "emulator/symbolic/symbols.h"

namespace assay::emulator {
namespace {

using symbolic::Encoding;
using symbolic::Operator;
using symbolic::Term;
using symbolic::TermTable;

constexpr size_t most_decoded_selections = 1024;

constexpr std::array<std::pair<Kind, Encoding>, 7> float_encodings = {
    {{Kind::f16, Encoding::f16},
     {Kind::bf16, Encoding::bf16},
     {Kind::f32, Encoding::f32},
     {Kind::tf32, Encoding::f32},
     {Kind::f64, Encoding::f64},
     {Kind::e4m3, Encoding::e4m3},
     {Kind::e5m2, Encoding::e5m2}}};

Kind kind_of(Encoding encoding) {
  return std::ranges::find(float_encodings, encoding, &std::pair<Kind, Encoding>::second)->first;
}

/// A change of sign leaves a float's lower bytes as they were.
Term without_sign(const TermTable& terms, Term term) {
  while (terms[term].op == Operator::negate || terms[term].op == Operator::absolute)
    term = terms[term].words[0];
  return term;
}

/// A bf16 is the top of an f32, so either may be read as the other. That only rounds.
Term whole_float(const TermTable& terms, const SymbolicValue& value, Encoding wanted) {
  const auto family = [](Encoding each) { return each == Encoding::bf16 ? Encoding::f32 : each; };
  const SymbolicByte& top = value.bytes[value.size - 1];
  if (!top.tops_a_float() || family(top.encoding()) != family(wanted)) return symbolic::no_term;
  for (int below = 1; below < value.size; ++below) {
    const int at = value.size - 1 - below;
    const SymbolicByte& byte = value.bytes[at];
    const bool is_cut_off =
        wanted == Encoding::f32 && at < 2 && byte.is_constant() && (value.bits & low_bits(16)) == 0;
    const bool belongs =
        byte.is_of_a_term() && byte.kind == top.kind && byte.index + below == top.index &&
        (byte.term == top.term || without_sign(terms, byte.term) == without_sign(terms, top.term));
    if (!is_cut_off && !belongs) return symbolic::no_term;
  }
  return top.term;
}

/// Within one binade a float rises by a step for each pattern. Kernels convert small integers so.
Term decoded_linearly(TermTable& terms, Term bits, Encoding encoding) {
  const symbolic::WholeRange range = terms.range(bits);
  const int fraction = format_of(kind_of(encoding)).fraction_bits;
  if (range.least >> fraction != range.greatest >> fraction) return symbolic::no_term;
  const auto first = static_cast<uint64_t>(range.least);
  const double least = value_in(first, kind_of(encoding));
  const double step = value_in(first + 1, kind_of(encoding)) - least;
  if (bytes_in(encoding) == 1 || !std::isfinite(least)) return symbolic::no_term;
  const Term above = terms.subtract(bits, terms.integer(range.least));
  const Term rise = terms.multiply(above, terms.number(step));
  return terms.add(rise, terms.number(least));
}

Term decoded(TermTable& terms, Term bits, Encoding encoding, std::map<Term, Term>& known) {
  const symbolic::TermNode node = terms[bits];
  if (node.op == Operator::integer) {
    const auto pattern = static_cast<uint64_t>(node.integer()) & low_bits(8 * bytes_in(encoding));
    return terms.number(value_in(pattern, kind_of(encoding)), encoding);
  }
  if (node.op != Operator::select || known.size() > most_decoded_selections) {
    const Term own = terms.wrap(bits, 8 * bytes_in(encoding), false);
    const Term linear = decoded_linearly(terms, own, encoding);
    return linear != symbolic::no_term
               ? linear
               : terms.make(Operator::decoded, own, static_cast<uint32_t>(encoding));
  }
  const auto [entry, is_new] = known.try_emplace(bits);
  if (!is_new) return entry->second;
  const Term taken = decoded(terms, node.words[1], encoding, known);
  return entry->second =
             terms.select(node.words[0], taken, decoded(terms, node.words[2], encoding, known));
}

bool has_a_term(const SymbolicValue& value) {
  return std::any_of(value.bytes.begin(), value.bytes.begin() + value.size,
                     [](const SymbolicByte& byte) { return byte.is_of_a_term(); });
}

bool has_an_unknown(const SymbolicValue& value) {
  return std::any_of(value.bytes.begin(), value.bytes.begin() + value.size,
                     [](const SymbolicByte& byte) { return byte.is_unknown(); });
}

/// The float whose top is the last of the first `end` bytes, in one of the two. The wider wins.
std::optional<Encoding> float_ending_at(const SymbolicValue& a, const SymbolicValue& b, int end) {
  std::optional<Encoding> widest;
  for (const SymbolicValue* each : {&a, &b}) {
    const SymbolicByte& top = each->bytes[end - 1];
    if (!top.tops_a_float()) continue;
    Encoding own = top.encoding();
    if (own == Encoding::f32 && end == 2) own = Encoding::bf16;
    if (bytes_in(own) <= end && (!widest || bytes_in(own) > bytes_in(*widest))) widest = own;
  }
  return widest;
}

}  // namespace

SymbolicValue::SymbolicValue(const ShadowCell* cells, uint64_t real, int byte_count,
                             uint64_t undefined)
    : SymbolicValue(real, byte_count) {
  for (int at = 0; at < size; ++at)
    bytes[at] = (undefined >> 8 * at & 0xff) != 0 ? SymbolicByte{} : byte_of(cells[at / 2], at % 2);
}

SymbolicValue SymbolicValue::part(int first, int count) const {
  SymbolicValue made(bits >> 8 * first & low_bits(8 * count), count);
  std::copy_n(&bytes[first], count, made.bytes.begin());
  return made;
}

void SymbolicValue::put(int first, const SymbolicValue& other) {
  const uint64_t mask = low_bits(8 * other.size) << 8 * first;
  bits = (bits & ~mask) | (other.bits << 8 * first & mask);
  std::copy_n(other.bytes.begin(), other.size, &bytes[first]);
}

ShadowCells SymbolicValue::cells() const {
  ShadowCells made;
  for (int at = 0; at < size; at += 2) made[at / 2] = cell_of_bytes(bytes[at], bytes[at + 1]);
  return made;
}

bool SymbolicValue::operator==(const SymbolicValue& other) const {
  for (int at = 0; at < size; ++at) {
    if (bytes[at] != other.bytes[at] || bytes[at].is_unknown()) return false;
    if (bytes[at].is_constant() && ((bits ^ other.bits) >> 8 * at & 0xff) != 0) return false;
  }
  return true;
}

std::optional<Encoding> encoding_of(Kind kind) {
  const auto* found = std::ranges::find(float_encodings, kind, &std::pair<Kind, Encoding>::first);
  return found == float_encodings.end() ? std::nullopt : std::optional(found->second);
}

bool varies(const TermTable& terms, const SymbolicValue& value) {
  return std::any_of(value.bytes.begin(), value.bytes.begin() + value.size,
                     [&](const SymbolicByte& byte) {
                       return !byte.is_constant() && !terms[byte.term].is_constant;
                     });
}

Mask varying_lanes(const Warp& warp, const Operand& operand, Mask lanes) {
  Mask found = 0;
  for (const int lane : each((warp.marked[operand.low] | warp.marked[operand.high]) & lanes)) {
    const SymbolicValue value(cells_of(warp, operand, lane).data(), 0, (operand.bits + 7) / 8);
    if (varies(warp.run->symbols->terms, value)) found |= bit(lane);
  }
  return found;
}

bool holds_only_floats(const SymbolicValue& value) {
  return std::all_of(
      value.bytes.begin(), value.bytes.begin() + value.size, [](const SymbolicByte& byte) {
        return byte.is_constant() || (byte.is_of_a_term() && byte.encoding() != Encoding::integer);
      });
}

SymbolicValue value_of_term(const TermTable& terms, Term term, Encoding encoding, int size) {
  const bool is_whole = terms[term].op == Operator::integer;
  if (is_whole && encoding == Encoding::integer)
    return {static_cast<uint64_t>(terms[term].integer()) & low_bits(8 * size), size};
  SymbolicValue value(0, size);
  if (is_whole) {
    const auto exact = static_cast<long double>(terms[term].integer());
    value.bits = encode(exact, format_of(kind_of(encoding)), RoundingMode::nearest);
    if (value_in(value.bits, kind_of(encoding)) == exact) return value;
  }
  // The upper bytes of a small natural number are zeros.
  const symbolic::WholeRange range =
      encoding == Encoding::integer ? terms.range(term) : symbolic::WholeRange{};
  for (int at = 0; at < size && (range.least < 0 || range.greatest >> 8 * at != 0); ++at)
    value.bytes[at] = SymbolicByte::of(term, at, encoding);
  return value;
}

Term low_bits_term(TermTable& terms, const SymbolicValue& value) {
  if (!varies(terms, value)) return terms.integer(value.bits & low_bits(8 * value.size));
  Term total = TermTable::zero;
  for (int first = 0, end = 1; first < value.size; first = end++) {
    const SymbolicByte& byte = value.bytes[first];
    const auto goes_on = [&] {
      const SymbolicByte& next = value.bytes[end];
      return byte.is_of_a_term() && next.term == byte.term && next.kind == byte.kind &&
             next.index == byte.index + end - first;
    };
    while (end < value.size && goes_on()) ++end;
    Term piece = terms.integer(value.part(first, end - first).bits);
    if (byte.is_unknown()) {
      piece = terms.arbitrary(0, 0xff);
    } else if (!byte.is_constant()) {
      const Term whole = byte.encoding() == Encoding::integer
                             ? byte.term
                             : terms.make(Operator::encoded, byte.term, byte.kind);
      piece = terms.shift_right(whole, 8 * byte.index);
      if (end < value.size) piece = terms.wrap(piece, 8 * (end - first), false);
    }
    total = terms.add(total, terms.shift_left(piece, 8 * first));
  }
  return total;
}

Term as_held(TermTable& terms, Term term, Kind kind) {
  if (!terms[term].is_integer) return term;
  const symbolic::Whole most = symbolic::Whole{2} << format_of(kind).fraction_bits;
  const auto may_move = [&](symbolic::Whole end) {
    return end > most && end < symbolic::WholeRange::unbounded;
  };
  const auto [least, greatest] = terms.range(term);
  return may_move(std::max(least, -least)) || may_move(std::max(greatest, -greatest))
             ? terms.make(Operator::rounded, term)
             : term;
}

Term float_term(TermTable& terms, const SymbolicValue& value, Kind kind) {
  const std::optional<Encoding> encoding = encoding_of(kind);
  if (!encoding) {
    if (varies(terms, value)) return terms.unknown("a float of fewer than 8 bits, or a scale");
    return terms.number(value_in(value.bits, kind));
  }
  const SymbolicValue own = value.part(0, bytes_in(*encoding));
  if (const Term whole = whole_float(terms, own, *encoding)) return as_held(terms, whole, kind);
  if (has_an_unknown(own) && !has_a_term(own))
    return terms.unknown("a value that is uninitialised, or that no term follows");
  std::map<Term, Term> known;
  return decoded(terms, low_bits_term(terms, own), *encoding, known);
}

SymbolicValue selected(TermTable& terms, Term condition, const SymbolicValue& a,
                       const SymbolicValue& b) {
  if (condition == TermTable::one || a == b) return a;
  if (condition == TermTable::zero) return b;
  SymbolicValue result = a;
  for (int end = a.size, first = 0; end > 0; end = first) {
    const std::optional<Encoding> encoding = float_ending_at(a, b, end);
    first = end - (encoding ? bytes_in(*encoding) : 1);
    while (!encoding && first > 0 && !float_ending_at(a, b, first)) --first;
    const SymbolicValue one = a.part(first, end - first);
    const SymbolicValue other = b.part(first, end - first);
    if (one == other) continue;
    const auto term_of = [&](const SymbolicValue& value) {
      return encoding ? float_term(terms, value, kind_of(*encoding)) : low_bits_term(terms, value);
    };
    const Term taken = term_of(one);
    const Term term = terms.select(condition, taken, term_of(other));
    if (term != taken)
      result.put(first,
                 value_of_term(terms, term, encoding.value_or(Encoding::integer), end - first));
  }
  return result;
}

SymbolicValue read_value(const Warp& warp, const Operand& operand, int lane) {
  return {cells_of(warp, operand, lane).data(), warp.get(operand, lane), (operand.bits + 7) / 8,
          has(warp.doubtful(operand), lane) ? shadow_of(warp, operand, lane).bits : 0};
}

Term read_integer(const Warp& warp, const Operand& operand, int lane, bool is_signed) {
  TermTable& terms = warp.run->symbols->terms;
  return terms.wrap(low_bits_term(terms, read_value(warp, operand, lane)), operand.bits, is_signed);
}

void write_value(Warp& warp, const Operand& operand, int lane, const SymbolicValue& value) {
  warp.set(operand, lane, value.bits);
  set_cells(warp, operand, lane, value.cells());
}

SymbolicValue load_value(const MemoryRegion& region, int64_t offset, int size) {
  uint64_t undefined = 0;
  for (int at = 0; at < size; ++at) {
    if (region.state(offset + at) < defined) undefined |= uint64_t{0xff} << 8 * at;
  }
  return {load_cells(region, offset, size).data(), load_bytes(region.data + offset, size), size,
          undefined};
}

void store_value(MemoryRegion& region, int64_t offset, const SymbolicValue& value) {
  std::memcpy(region.data + offset, &value.bits, value.size);
  store_cells(region, offset, value.size, value.cells());
}

}  // namespace assay::emulator
