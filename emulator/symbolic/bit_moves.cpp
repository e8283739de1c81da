// Shifts, masks, permutations and extensions. The step's own function shows where each bit goes,
// so they need no second definition.
#include "emulator/symbolic/symbols.h"
#include "symbolic/functions.h"

namespace assay::emulator {
namespace {

using symbolic::Term;
using symbolic::TermTable;
using SourceWay = BitSource::Way;

/// Only the first so many operands are moved. The others say how.
size_t moving_operands(const Detail& detail) {
  switch (detail.spread) {
    case Propagation::moved: return 1;
    case Propagation::bitwise:
    case Propagation::both:
    case Propagation::either:
    case Propagation::merged: return 2;
    case Propagation::table: return 3;
    default: return 0;
  }
}

/// Flips each free bit, once among zeros and once among ones. A bit of the result depends on three
/// at most, so those are all its cases.
std::optional<BitSources> probe(const Detail& detail, const std::array<uint64_t, 8>& fixed) {
  const uint64_t all = low_bits(detail.out[0].bits);
  const auto result = [&](bool among_ones, int flipped) {
    std::array<uint64_t, 4> in{};
    for (size_t index = 0; index < detail.in.size(); ++index) {
      in[index] = (fixed[2 * index + 1] | (among_ones ? ~fixed[2 * index] : 0)) &
                  low_bits(detail.in[index].bits);
    }
    if (flipped >= 0) in[flipped / 64] ^= bit(flipped % 64);
    return detail.scalar(detail, {in[0], in[1], in[2], in[3]}) & all;
  };
  const uint64_t of_zeros = result(false, -1);
  const uint64_t of_ones = result(true, -1);
  BitSources sources;
  for (const int to : each(of_zeros)) sources[to].bit = 1;
  uint64_t taken = 0;
  for (size_t index = 0; index < detail.in.size(); ++index) {
    for (const int position : each(~fixed[2 * index] & low_bits(detail.in[index].bits))) {
      const int from = static_cast<int>(64 * index) + position;
      const uint64_t changed = result(false, from) ^ of_zeros;
      if (changed != (result(true, from) ^ of_ones) || (changed & taken) != 0) return std::nullopt;
      taken |= changed;
      for (const int to : each(changed)) {
        sources[to] = {has(of_zeros, to) ? SourceWay::inverted : SourceWay::copied,
                       static_cast<uint8_t>(from)};
      }
    }
  }
  return (of_zeros ^ of_ones) == taken ? std::optional(sources) : std::nullopt;
}

class MovedBits {
 public:
  MovedBits(TermTable& terms, const std::vector<SymbolicValue>& operands, const BitSources& sources,
            int bits)
      : terms_(terms), operands_(operands), sources_(sources), bits_(bits) {}

  SymbolicValue value() {
    SymbolicValue made(0, (bits_ + 7) / 8);
    for (int at = 0; at < made.size; ++at) {
      const std::optional<SymbolicValue> byte = bits_ % 8 == 0 ? byte_at(at) : std::nullopt;
      if (!byte) return computed();
      made.put(at, *byte);
    }
    return made;
  }

 private:
  /// A constant in the second of four bytes is an exponent, so there are two 16-bit floats.
  SymbolicValue computed() {
    const bool is_a_pair = bits_ == 32 && sources_[8].way == SourceWay::constant &&
                           run_at(8) >= 8 && constant_at(8, 8) != 0;
    if (!is_a_pair)
      return value_of_term(terms_, sum(), symbolic::Encoding::integer, (bits_ + 7) / 8);
    BitSources upper;
    std::copy_n(&sources_[16], 16, upper.begin());
    SymbolicValue made(0, 4);
    made.put(0, MovedBits(terms_, operands_, sources_, 16).value());
    made.put(2, MovedBits(terms_, operands_, upper, 16).value());
    return made;
  }

  /// How many bits from `first` on are all constants, or neighbours in one operand.
  [[nodiscard]] int run_at(int first) const {
    const BitSource& start = sources_[first];
    int length = 1;
    for (; first + length < bits_ && sources_[first + length].way == start.way; ++length) {
      if (start.way != SourceWay::constant &&
          (sources_[first + length].bit != start.bit + length || (start.bit + length) % 64 == 0))
        break;
    }
    return length;
  }

  [[nodiscard]] uint64_t constant_at(int first, int length) const {
    uint64_t value = 0;
    for (int at = 0; at < length; ++at) value |= uint64_t{sources_[first + at].bit} << at;
    return value;
  }

  /// If it is a constant, a byte of an operand, or the top of a float with a new sign.
  std::optional<SymbolicValue> byte_at(int at) {
    const BitSource& start = sources_[8 * at];
    const BitSource& top = sources_[8 * at + 7];
    const int length = run_at(8 * at);
    if (start.way == SourceWay::constant && length >= 8)
      return SymbolicValue(constant_at(8 * at, 8), 1);
    if (start.way != SourceWay::copied || start.bit % 8 != 0 || length < 7) return std::nullopt;
    SymbolicValue byte = operands_[start.bit / 64].part(start.bit % 64 / 8, 1);
    if (length >= 8) return byte;
    const SymbolicByte old = byte.bytes[0];
    const bool is_forced = top.way == SourceWay::constant;
    if (!old.tops_a_float() || (!is_forced && top.bit != start.bit + 7)) return std::nullopt;
    Term term = is_forced ? terms_.make(symbolic::Operator::absolute, old.term) : old.term;
    if (!is_forced || top.bit == 1) term = terms_.negate(term);
    byte.bytes[0] = SymbolicByte::of(term, old.index, old.encoding());
    byte.bits = is_forced ? (byte.bits & 0x7f) | top.bit << 7 : byte.bits ^ 0x80;
    return byte;
  }

  Term sum() {
    Term total = TermTable::zero;
    for (int first = 0, end = 0; first < bits_; first = end) {
      const BitSource& start = sources_[first];
      const int length = run_at(first);
      end = first + length;
      if (start.way == SourceWay::constant) {
        total = terms_.add(total, terms_.integer(constant_at(first, length) << first));
        continue;
      }
      const bool extends =
          end < bits_ && std::all_of(&sources_[end], &sources_[bits_ - 1] + 1, [&](BitSource each) {
            return each.way == start.way && each.bit == start.bit + length - 1;
          });
      const int from = start.bit % 64;
      const SymbolicValue bytes =
          operands_[start.bit / 64].part(from / 8, (from % 8 + length + 7) / 8);
      const bool is_a_sign =
          length == 1 && from % 8 == 7 && bytes.bytes[0].tops_a_float() && varies(terms_, bytes);
      Term field = is_a_sign ? has_a_sign(terms_, bytes.bytes[0].term)
                             : terms_.shift_right(low_bits_term(terms_, bytes), from % 8);
      if (start.way == SourceWay::inverted) {
        field = length == 1 ? terms_.negation(terms_.wrap(field, 1, false))
                            : terms_.subtract(terms_.integer(-1), field);
      }
      if (end < bits_) field = terms_.wrap(field, length, extends);
      total = terms_.add(total, terms_.shift_left(field, first));
      if (extends) break;
    }
    return total;
  }

  TermTable& terms_;
  const std::vector<SymbolicValue>& operands_;
  const BitSources& sources_;
  int bits_;
};

}  // namespace

std::optional<SymbolicValue> moved_bits(Warp& warp, const DecodedInstruction& step, int lane) {
  const Detail& detail = *step.detail;
  Symbols& symbols = *warp.run->symbols;
  const size_t moving = moving_operands(detail);
  if (moving == 0) return std::nullopt;
  std::vector<SymbolicValue> operands;
  std::array<uint64_t, 8> fixed{};
  for (size_t index = 0; index < detail.in.size(); ++index) {
    const SymbolicValue& value = operands.emplace_back(read_value(warp, detail.in[index], lane));
    if (index >= moving && varies(symbols.terms, value)) return std::nullopt;
    for (int at = 0; at < value.size; ++at) {
      if (index >= moving || value.bytes[at].is_constant())
        fixed[2 * index] |= uint64_t{0xff} << 8 * at;
    }
    fixed[2 * index + 1] = value.bits & fixed[2 * index];
  }
  const auto [entry, is_new] = symbols.moves.try_emplace({&detail, fixed});
  if (is_new) entry->second = probe(detail, fixed);
  if (!entry->second) return std::nullopt;
  return MovedBits(symbols.terms, operands, *entry->second, detail.out[0].bits).value();
}

}  // namespace assay::emulator
