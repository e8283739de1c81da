// Comparisons and selections.
#include "emulator/instructions/arithmetic/formats.h"
#include "emulator/instructions/arithmetic/lanewise.h"
#include "emulator/instructions/arithmetic/primitives.h"

namespace assay::emulator {
namespace {

// A comparison is the set of outcomes for which it holds.
constexpr uint32_t less = 1;
constexpr uint32_t equal = 2;
constexpr uint32_t greater = 4;
constexpr uint32_t unordered = 8;

template <class Value>
uint32_t compared(Value a, Value b, uint32_t outcomes) {
  const uint32_t outcome = a < b ? less : a > b ? greater : a == b ? equal : unordered;
  return (outcome & outcomes) != 0 ? 1 : 0;
}

struct Comparison {
  PtxType type;
  uint32_t outcomes = 0;
  bool flushes = false;
  std::optional<uint32_t> combination;
};

Operand emit_comparison(Decoder& decoder, const Comparison& comparison, Operand a, Operand b,
                        std::optional<Operand> out = std::nullopt) {
  const PtxType type = comparison.type;
  for (Operand* value : {&a, &b}) {
    if (comparison.flushes) *value = flushed(decoder, *value, type.kind);
    *value = type.is_float() ? widen(decoder, *value, type.kind)
                             : decoder.extended(*value, type.is_signed());
  }
  const bool tests_equality =
      comparison.outcomes == equal || comparison.outcomes == (less | greater);
  const Propagation spread = tests_equality ? Propagation::equality : Propagation::whole;
  const LaneOperation primitive =
      type.is_float() ? (a.wide() ? lanewise<compared<double>>() : lanewise<compared<float>>())
      : type.is_signed()
          ? (a.wide() ? lanewise<compared<int64_t>>(spread) : lanewise<compared<int32_t>>(spread))
      : a.wide() ? lanewise<compared<uint64_t>>(spread)
                 : lanewise<compared<uint32_t>>(spread);
  if (!out) out = decoder.temporary(1);
  const Meaning meaning =
      type.is_float()
          ? Meaning{Meaning::Operation::compare, a.wide() ? Kind::f64 : Kind::f32, Kind::predicate}
          : Meaning{Meaning::Operation::compare_integers, type.kind, Kind::predicate};
  decoder.emit(primitive.that_means(meaning), *out, {a, b, decoder.constant(comparison.outcomes)});
  return *out;
}

PtxType comparable_type(Decoder& decoder) {
  const PtxType type = decoder.type();
  decoder.supported_if(type.is_half() || type == f32 || type == f64 ||
                       (type.is_integer() && type.count == 1 && type.bits >= 16));
  return type;
}

Comparison read_comparison(Decoder& decoder) {
  Comparison comparison{comparable_type(decoder)};
  if (const auto relation = decoder.choose({"lo", "ls", "hi", "hs"})) {
    comparison.outcomes = std::array{less, less | equal, greater, greater | equal}[*relation];
    decoder.supported_if(comparison.type.is_integer());
    comparison.type.kind = Kind::unsigned_integer;
  } else {
    // In this order, each is one less than its set of outcomes.
    comparison.outcomes = 1 + decoder.require({"lt", "eq", "le", "gt", "ne", "ge", "num", "nan",
                                               "ltu", "equ", "leu", "gtu", "neu", "geu"});
  }
  comparison.flushes = comparison.type.is_float() && comparison.type != f64 && decoder.take("ftz");
  comparison.combination = decoder.choose({"and", "or", "xor"});
  return comparison;
}

Operand combined(Decoder& decoder, const Comparison& comparison, Operand value) {
  if (!comparison.combination) return value;
  const std::array ways = {primitives().bitwise_and, primitives().bitwise_or,
                           primitives().exclusive_or};
  return decoder.compute(ways[*comparison.combination], {value, decoder.source(3, pred)}, 1);
}

void decode_set_predicate(Decoder& decoder) {
  const Comparison comparison = read_comparison(decoder);
  const std::vector<Operand> in = sources(decoder, comparison.type, 2);
  const Operand out = decoder.result(0, pred);
  if (comparison.type.count == 1 && !comparison.combination && decoder.term(0).partner.empty()) {
    emit_comparison(decoder, comparison, in[0], in[1], out);
    return;
  }
  const auto element = [&](int index) {
    const int bits = comparison.type.element_bits();
    return emit_comparison(decoder, comparison, bit_field_of(decoder, in[0], index, bits),
                           bit_field_of(decoder, in[1], index, bits));
  };
  const Operand first = element(0);
  const Operand second =
      comparison.type.count == 2
          ? element(1)
          : decoder.compute(primitives().exclusive_or, {first, decoder.constant(1, 1)}, 1);
  const Operand p = combined(decoder, comparison, first);
  const Operand q = combined(decoder, comparison, second);
  decoder.move(out, p);
  decoder.move(decoder.partner(0), q);
}

void decode_set(Decoder& decoder) {
  PtxType type = comparable_type(decoder);
  const Comparison comparison = read_comparison(decoder);
  decoder.supported_if(type.bits <= 32 && (type.count == comparison.type.count ||
                                           (type.is_integer() && type.bits == 32)));
  const Operand whole = decoder.result(0, type);
  type.count = comparison.type.count;
  const uint64_t truth =
      type.is_float() ? encode(1, format_of(type.kind), RoundingMode::nearest) : ~uint64_t{0};
  const std::vector<Operand> in = sources(decoder, comparison.type, 2);
  for_each_element(decoder, type, whole, in, [&](Operand out, const auto& part) {
    const Operand holds =
        combined(decoder, comparison, emit_comparison(decoder, comparison, part[0], part[1]));
    decoder.emit(primitives().select, out, {decoder.constant(truth, out.bits), zero, holds});
  });
}

void decode_select(Decoder& decoder) {
  const PtxType type = comparable_type(decoder);
  std::vector<Operand> in = sources(decoder, type, 2);
  if (decoder.opcode() == "selp") {
    in.push_back(decoder.source(3, pred));
  } else {
    const PtxType tested = comparable_type(decoder);
    decoder.supported_if(tested.bits == 32 && tested.count == 1);
    const Comparison comparison{tested, greater | equal, tested == f32 && decoder.take("ftz")};
    in.push_back(emit_comparison(decoder, comparison, decoder.source(3, tested), zero));
  }
  decoder.emit(type.bits == 64 ? primitives().select_wide : primitives().select,
               decoder.result(0, type), in);
}

}  // namespace

void add_comparison_opcodes(Opcodes& table) {
  table["setp"] = decode_set_predicate;
  table["set"] = decode_set;
  table["selp"] = table["slct"] = decode_select;
}

}  // namespace assay::emulator
