// cvt. One general routine defines every conversion; the commonest have loops of their own.
#include <cmath>

#include "emulator/instructions/arithmetic/formats.h"
#include "emulator/instructions/arithmetic/lanewise.h"
#include "emulator/instructions/arithmetic/primitives.h"

namespace assay::emulator {
namespace {

enum Mode : uint32_t { to_integral = 1, saturates = 2, rectifies = 4, finite = 8 };

struct Conversion {
  PtxType to;
  PtxType from;
  RoundingMode rounding = RoundingMode::nearest;
  uint32_t mode = 0;
  bool flushes = false;
};

constexpr int tf32_padding = 13;
constexpr int scale_bias = 127;
constexpr uint64_t scale_nan = 0xff;

long double source_value(uint64_t bits, PtxType type) {
  if (type.is_integer()) {
    return type.is_signed() ? static_cast<long double>(sign_extend(bits, type.bits)) : bits;
  }
  if (type.kind == Kind::f32) return from_bits<float>(bits);
  if (type.kind == Kind::f64) return from_bits<double>(bits);
  if (type.kind != Kind::ue8m0) return value_of(bits, format_of(type.kind));
  return bits == scale_nan ? NAN : std::ldexp(1.0L, static_cast<int>(bits) - scale_bias);
}

long double integral(long double value, RoundingMode rounding) {
  return rounding == RoundingMode::inward ? std::trunc(value)
         : rounding == RoundingMode::down ? std::floor(value)
         : rounding == RoundingMode::up   ? std::ceil(value)
                                          : std::rint(value);
}

uint64_t clamped_integer(long double value, PtxType to, PtxType from) {
  if (std::isnan(value)) return from.bits == 64 || to.bits == 64 ? bit(to.bits - 1) : 0;
  const auto most = static_cast<long double>(low_bits(to.bits - (to.is_signed() ? 1 : 0)));
  value = std::clamp(value, to.is_signed() ? -most - 1 : 0, most);
  return value < 0 ? static_cast<int64_t>(value) : static_cast<uint64_t>(value);
}

/// ue8m0 is a bare exponent.
uint64_t scale_of(long double value, const Detail& detail) {
  const uint64_t most = (detail.mode & finite) != 0 ? scale_nan - 1 : scale_nan;
  if (!std::isfinite(value)) return std::isnan(value) ? scale_nan : most;
  if (value == 0) return 0;
  int exponent = 0;
  const bool exact = std::frexp(std::abs(value), &exponent) == 0.5L;
  if (exact || detail.rounding != RoundingMode::up) --exponent;
  return std::clamp<int64_t>(exponent + scale_bias, 0, static_cast<int64_t>(most));
}

uint64_t converted(const Detail& detail, Inputs in) {
  const PtxType to = detail.type;
  long double value = source_value(in.a, detail.source_type);
  if ((detail.mode & to_integral) != 0) value = integral(value, detail.rounding);
  if (to.is_integer()) return clamped_integer(value, to, detail.source_type);
  if (to.kind == Kind::ue8m0) return scale_of(value, detail);
  if ((detail.mode & saturates) != 0) value = value >= 1 ? 1 : value > 0 ? value : 0;
  if ((detail.mode & rectifies) != 0 && value <= 0) value = 0;
  if (to.kind == Kind::f64 && std::isnan(value)) return to_bits(static_cast<double>(value));
  const uint64_t bits =
      encode(value, format_of(to.kind), detail.rounding, (detail.mode & finite) != 0);
  return to.kind == Kind::tf32 ? bits << tf32_padding : bits;
}

template <class To, class From>
To cast(From value) {
  return static_cast<To>(value);
}

int32_t truncated(float value) {
  const bool fits = value >= -0x1p31F && value < 0x1p31F;
  const auto whole = static_cast<int32_t>(fits ? value : 0);
  return fits ? whole : value > 0 ? INT32_MAX : value < 0 ? INT32_MIN : 0;
}

float nearest_integral(float value) { return canonical(std::nearbyint(value)); }
float in_unit_range(float value) { return value >= 1 ? 1 : value > 0 ? value : 0; }

uint32_t tf32_away(uint32_t bits) {
  const uint32_t rounded = (bits & 0x7fffffff) > 0x7f800000 ? canonical_nan : bits + 0x1000;
  return rounded >> tf32_padding << tf32_padding;
}

Meaning meaning_of(const Conversion& conversion) {
  using Operation = Meaning::Operation;
  const auto [to, from, rounding, mode, flushes] = conversion;
  if (from.is_integer())
    return to.is_integer() ? Meaning{} : Meaning{Operation::from_integer, from.kind, to.kind};
  return {(mode & to_integral) != 0 ? Operation::to_integral
          : (mode & saturates) != 0 ? Operation::saturate
          : (mode & rectifies) != 0 ? Operation::rectify
                                    : Operation::convert,
          from.kind, to.kind};
}

/// False if the conversion has no quick form. The rounding mode is the host's in these.
bool emit_quick(Decoder& decoder, const Conversion& conversion, Operand out, Operand value) {
  const auto [to, from, rounding, mode, flushes] = conversion;
  constexpr PtxType s32{Kind::signed_integer, 32};
  constexpr PtxType u32{Kind::unsigned_integer, 32};
  const auto emit = [&](const LaneOperation& primitive, RoundingMode host = RoundingMode::nearest) {
    decoder.emit(primitive.that_means(meaning_of(conversion)), out, {value});
    round_last_step(decoder, host);
    return true;
  };
  if (from == f32 && to == f32 && mode == saturates) return emit(lanewise<in_unit_range>());
  if (from == f32 && to.kind == Kind::tf32 && mode == 0 && rounding == RoundingMode::away) {
    return emit(lanewise<tf32_away>());
  }
  if (rounding == RoundingMode::away) return false;
  if (from == f32 && mode == to_integral) {
    if (to == f32) return emit(lanewise<nearest_integral>(), rounding);
    if (to != s32) return false;
    if (rounding != RoundingMode::inward) {
      value = decoder.compute(
          lanewise<nearest_integral>().that_means({Meaning::Operation::to_integral}), {value});
      round_last_step(decoder, rounding);
    }
    emit(lanewise<truncated>());
    decoder.code().details.back().rounding = RoundingMode::inward;
    return true;
  }
  if (mode != 0) return false;
  if (to == f32 && from.is_half()) {
    decoder.move(out, widen(decoder, value, from.kind));
    return true;
  }
  if (from == f32 && to.is_half() && rounding == RoundingMode::nearest) {
    narrow(decoder, out, value, to.kind);
    return true;
  }
  if (to == f32 && from == s32) return emit(lanewise<cast<float, int32_t>>(), rounding);
  if (to == f32 && from == u32 && rounding == RoundingMode::nearest) {
    return emit(lanewise<cast<float, uint32_t>>());
  }
  if (to == f64 && from == f32) return emit(lanewise<cast<double, float>>());
  if (to == f64 && from == s32) return emit(lanewise<cast<double, int32_t>>());
  return false;
}

void emit_element(Decoder& decoder, Conversion conversion, Operand out, Operand value) {
  for (PtxType* type : {&conversion.to, &conversion.from}) {
    *type = {type->kind, static_cast<uint8_t>(type->element_bits())};
  }
  if (conversion.flushes && conversion.from == f32) value = flushed(decoder, value, Kind::f32);
  const bool flushes_result = conversion.flushes && conversion.to == f32;
  const bool extends = out.bits > conversion.to.bits;
  const Operand exact = flushes_result || extends ? decoder.temporary(conversion.to.bits) : out;
  if (!emit_quick(decoder, conversion, exact, value)) {
    Detail& detail =
        decoder.emit(rare(converted).that_means(meaning_of(conversion)), exact, {value});
    detail.type = conversion.to;
    detail.source_type = conversion.from;
    detail.rounding = conversion.rounding;
    detail.mode = conversion.mode;
  }
  if (flushes_result || extends) {
    decoder.extend(out, flushes_result ? flushed(decoder, exact, Kind::f32) : exact,
                   conversion.to.is_signed());
  }
}

/// cvt.pack: two saturated integers, below what is left of a third operand.
void decode_pack(Decoder& decoder) {
  decoder.require({"sat"});
  const PtxType type = decoder.type();
  decoder.require({"s32"});
  decoder.supported_if(type.is_integer() && type.bits <= 16);
  if (type.bits < 16) decoder.require({"b32"});
  const auto scalar = [](const Detail& detail, Inputs in) {
    const int bits = detail.type.bits;
    const auto field = [&](uint64_t value) {
      return clamped_integer(sign_extend(value, 32), detail.type, b32) & low_bits(bits);
    };
    return (in.c << bits | field(in.a)) << bits | field(in.b);
  };
  decoder.emit(rare(scalar), decoder.result(0, b32), sources(decoder, b32, type.bits < 16 ? 3 : 2))
      .type = type;
}

Conversion read_conversion(Decoder& decoder) {
  Conversion conversion{decoder.type(), decoder.type()};
  for (const PtxType type : {conversion.to, conversion.from}) {
    decoder.supported_if(type.bits >= 8 && type.bits <= 64 && (type.is_float() || type.count == 1));
  }
  decoder.supported_if(conversion.from.kind != Kind::tf32 && !decoder.has("rs"));
  if (const auto choice = decoder.choose({"rni", "rzi", "rmi", "rpi"})) {
    conversion.rounding = static_cast<RoundingMode>(*choice);
    conversion.mode = to_integral;
  } else if (decoder.take("rna")) {
    conversion.rounding = RoundingMode::away;
  } else {
    conversion.rounding = decoder.rounding().value_or(RoundingMode::nearest);
  }
  if (decoder.take("sat")) conversion.mode |= saturates;
  if (conversion.to.is_float() && decoder.take("relu")) conversion.mode |= rectifies;
  if (!conversion.to.is_integer() && decoder.take("satfinite")) conversion.mode |= finite;
  conversion.flushes = decoder.take("ftz");
  return conversion;
}

void decode_conversion(Decoder& decoder) {
  if (decoder.take("pack")) return decode_pack(decoder);
  const Conversion conversion = read_conversion(decoder);
  const PtxType to = conversion.to;
  const PtxType from = conversion.from;
  const Operand value = decoder.source(1, from);
  const Operand out = decoder.result(decoder.term(0), to, to.count == 1 || to.bits == 8);
  if (to.is_integer() && from.is_integer() && conversion.mode == 0) {
    if (to.bits <= from.bits) return decoder.extend(out, value.narrowed(to.bits), to.is_signed());
    if (out.bits == to.bits) return decoder.extend(out, value, from.is_signed());
    const Operand exact = decoder.extended(value, from.is_signed(), to.bits);
    return decoder.extend(out, exact, to.is_signed());
  }
  decoder.supported_if(from.count <= to.count);
  if (to.count == 1) return emit_element(decoder, conversion, out, value);

  // Of two separate sources, the first goes in the upper half.
  std::vector<Operand> halves;
  for (int index = 0; index < 2; ++index) {
    const Operand part = from.count == 2 ? bit_field_of(decoder, value, index, from.element_bits())
                         : index == 0    ? decoder.source(2, from)
                                         : value;
    emit_element(decoder, conversion, halves.emplace_back(decoder.temporary(to.element_bits())),
                 part);
  }
  pack(decoder, out.narrowed(to.bits), halves);
}

}  // namespace

void add_conversion_opcodes(Opcodes& table) { table["cvt"] = decode_conversion; }

}  // namespace assay::emulator
