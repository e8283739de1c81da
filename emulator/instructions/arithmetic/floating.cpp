// Floating-point arithmetic. f32 and f64 use the host's, under its rounding modes. f16 and bf16
// go through f32, which has enough bits that rounding twice changes nothing.
#include <cmath>

#include "emulator/instructions/arithmetic/approximate.h"
#include "emulator/instructions/arithmetic/formats.h"
#include "emulator/instructions/arithmetic/lanewise.h"
#include "emulator/instructions/arithmetic/primitives.h"

namespace assay::emulator {
namespace {

/// Single precision gives one NaN. Double precision passes payloads on.
float settled(float value) { return canonical(value); }
double settled(double value) { return value; }

template <class Real>
Real float_sum(Real a, Real b) {
  return settled(a + b);
}
template <class Real>
Real float_difference(Real a, Real b) {
  return settled(a - b);
}
template <class Real>
Real product(Real a, Real b) {
  return settled(a * b);
}
template <class Real>
Real quotient(Real a, Real b) {
  return settled(a / b);
}
template <class Real>
Real fused(Real a, Real b, Real c) {
  return settled(std::fma(a, b, c));
}
template <class Real>
Real root(Real a) {
  return settled(std::sqrt(a));
}

/// A NaN loses to a number, and -0 is less than +0.
template <class Real, bool maximum>
Real float_extreme(Real a, Real b) {
  const auto tie = from_bits<Real>(maximum ? to_bits(a) & to_bits(b) : to_bits(a) | to_bits(b));
  const Real chosen = (maximum ? a > b : a < b) || std::isnan(b) ? a : b;
  return settled(a == b ? tie : chosen);
}

float nan_if_either(float value, float a, float b) {
  return a != a || b != b ? from_bits<float>(canonical_nan) : value;
}
float clamped_to_unit(float value) { return value >= 1 ? 1 : value > 0 ? value : 0; }
float rectified(float value) { return value <= 0 ? 0 : value; }

/// Rounds to odd, which keeps all that a later rounding to fewer bits needs to know.
float fused_to_odd(float a, float b, float c) {
  const double exact = static_cast<double>(a) * b;
  const double total = exact + c;
  const double share = total - exact;
  const double lost = (exact - (total - share)) + (c - share);
  const auto rounded = static_cast<float>(total);
  const auto excess =
      static_cast<float>(((total - rounded) + lost) * std::copysign(0x1p400, total));
  const uint32_t bits = to_bits(rounded);
  const uint32_t odd = excess > 0 ? bits | 1 : excess < 0 ? (bits - 1) | 1 : bits;
  return from_bits<float>(odd);
}

template <class Real>
LaneOperation exact_operation(std::string_view name) {
  using enum Meaning::Operation;
  const auto as = [](const LaneOperation& primitive, Meaning::Operation operation) {
    return primitive.that_means({operation, sizeof(Real) == 8 ? Kind::f64 : Kind::f32});
  };
  if (name == "add") return as(lanewise<float_sum<Real>>(), add);
  if (name == "sub") return as(lanewise<float_difference<Real>>(), subtract);
  if (name == "mul") return as(lanewise<product<Real>>(), multiply);
  if (name == "div" || name == "rcp") return as(lanewise<quotient<Real>>(), divide);
  if (name == "sqrt") return as(lanewise<emulator::root<Real>>(), Meaning::Operation::root);
  if (name == "min") return as(lanewise<float_extreme<Real, false>>(), minimum);
  if (name == "max") return as(lanewise<float_extreme<Real, true>>(), maximum);
  return as(lanewise<emulator::fused<Real>>(), Meaning::Operation::fused);
}

LaneOperation exact_operation(std::string_view name, PtxType type) {
  if (type.is_half() && (name == "fma" || name == "mad"))
    return lanewise<fused_to_odd>().that_means({Meaning::Operation::fused});
  return type.kind == Kind::f64 ? exact_operation<double>(name) : exact_operation<float>(name);
}

PtxType float_type(Decoder& decoder) {
  const PtxType type = decoder.type();
  decoder.supported_if(type.is_float());
  return type;
}

/// Emits `work` on f32 or f64 values, between the steps that .ftz, .sat, .relu and a narrow or
/// packed type ask for.
void emit_framed(Decoder& decoder, PtxType type, size_t count, const ElementWork& work) {
  decoder.supported_if(type.is_half() || type.kind == Kind::f32 || type.kind == Kind::f64);
  const bool single = type.kind != Kind::f64;
  const bool flushes = single && decoder.take("ftz");
  const bool saturates = single && decoder.take("sat");
  const bool rectifies = type.is_half() && decoder.take("relu");
  const std::vector<Operand> whole = sources(decoder, type, count);
  for_each_element(decoder, type, decoder.result(0, type), whole, [&](Operand out, auto in) {
    for (Operand& value : in) {
      value = widen(decoder, flushes ? flushed(decoder, value, type.kind) : value, type.kind);
    }
    if (!flushes && !saturates && !type.is_half()) return work(out, in);
    Operand value = decoder.temporary();
    work(value, in);
    if (saturates)
      value = decoder.compute(
          lanewise<clamped_to_unit>().that_means({Meaning::Operation::saturate}), {value});
    if (rectifies)
      value =
          decoder.compute(lanewise<rectified>().that_means({Meaning::Operation::rectify}), {value});
    if (type.is_half()) {
      const Operand small = flushes ? decoder.temporary(16) : out;
      narrow(decoder, small, value, type.kind);
      value = small;
    }
    if (flushes) return flush(decoder, out, value, type.kind);
    if (!type.is_half()) decoder.move(out, value);
  });
}

void decode_rounded(Decoder& decoder, PtxType type) {
  const std::string_view name = decoder.opcode();
  const RoundingMode rounding = decoder.rounding().value_or(RoundingMode::nearest);
  decoder.supported_if(!type.is_half() || (rounding == RoundingMode::nearest && name != "div" &&
                                           name != "rcp" && name != "sqrt"));
  const size_t count = name == "fma" || name == "mad" ? 3 : name == "rcp" || name == "sqrt" ? 1 : 2;
  emit_framed(decoder, type, count, [&](Operand out, std::vector<Operand> in) {
    if (name == "rcp")
      in.insert(in.begin(), decoder.constant(bits_as({.bits = 1}, type), type.bits));
    decoder.emit(exact_operation(name, type), out, in);
    round_last_step(decoder, rounding);
  });
}

void decode_approximate(Decoder& decoder, PtxType type) {
  const std::string_view name = decoder.opcode();
  if (type.kind == Kind::f64) {
    decoder.supported_if(name == "rcp" || name == "rsqrt");
    decoder.emit(double_approximation(name, decoder.take("ftz")), decoder.result(0, type),
                 sources(decoder, type, 1));
  } else {
    decoder.supported_if(type == f32 || name == "ex2" || name == "tanh");
    emit_framed(decoder, type, name == "div" ? 2 : 1, [&](Operand out, const auto& in) {
      decoder.emit(approximation(name, type), out, in);
    });
  }
}

void decode_float_extreme(Decoder& decoder, PtxType type) {
  const bool single = type.kind != Kind::f64;
  const bool keeps_nan = single && decoder.take("NaN");
  const bool signs = single && decoder.take("xorsign");
  const bool magnitudes = single && decoder.take("abs");
  const LaneOperation primitive = exact_operation(decoder.opcode(), type);
  const auto with_sign = [](const Detail&, Inputs in) {
    return in.a == canonical_nan ? in.a : in.a | ((in.b ^ in.c) & bit(31));
  };
  emit_framed(decoder, type, decoder.count() == 4 ? 3 : 2, [&](Operand out, const auto& given) {
    std::vector<Operand> in = given;
    if (in.size() == 2 && !keeps_nan && !magnitudes) {
      decoder.emit(primitive, out, in);
      return;
    }
    for (Operand& value : in) {
      if (!magnitudes) break;
      value = decoder.compute(primitives().bitwise_and, {value, decoder.constant(low_bits(31))});
    }
    Operand best = in[0];
    for (size_t index = 1; index < in.size(); ++index) {
      const Operand chosen = decoder.compute(primitive, {best, in[index]}, out.bits);
      best = keeps_nan ? decoder.compute(
                             lanewise<nan_if_either>().that_means({Meaning::Operation::convert}),
                             {chosen, best, in[index]})
                       : chosen;
    }
    decoder.move(out, signs ? decoder.compute(rare(with_sign), {best, given[0], given[1]}) : best);
  });
}

void decode_float_sign(Decoder& decoder, PtxType type) {
  decoder.supported_if(type.is_half() || type == f32 || type == f64);
  const bool flushes = type != f64 && decoder.take("ftz");
  const bool negates = decoder.opcode() == "neg";
  const std::vector<Operand> whole = sources(decoder, type, 1);
  for_each_element(decoder, type, decoder.result(0, type), whole, [&](Operand out, const auto& in) {
    Operand value = flushes ? flushed(decoder, in[0], type.kind) : in[0];
    if (out.wide()) {
      decoder.move(out.narrowed(32), value);
      out = out.upper();
      value = value.upper();
    }
    const uint64_t sign = bit(out.bits - 1);
    decoder.emit(negates ? primitives().exclusive_or : primitives().bitwise_and, out,
                 {value, decoder.constant(negates ? sign : sign - 1)});
  });
}

void decode_copy_sign(Decoder& decoder) {
  const PtxType type = float_type(decoder);
  const auto scalar = [](const Detail& detail, Inputs in) {
    const uint64_t sign = bit(detail.type.bits - 1);
    return (in.a & sign) | (in.b & ~sign);
  };
  decoder
      .emit(
          rare(scalar, Propagation::merged).that_means({Meaning::Operation::copy_sign, type.kind}),
          decoder.result(0, type), sources(decoder, type, 2))
      .type = type;
}

void decode_test(Decoder& decoder) {
  const uint32_t test =
      decoder.require({"finite", "infinite", "number", "notanumber", "normal", "subnormal"});
  const PtxType type = float_type(decoder);
  const auto scalar = [](const Detail& detail, Inputs in) -> uint64_t {
    const int kind = detail.type.bits == 64 ? std::fpclassify(from_bits<double>(in.a))
                                            : std::fpclassify(from_bits<float>(in.a));
    // The ISA counts zeros as normal.
    const std::array answers = {
        kind != FP_NAN && kind != FP_INFINITE, kind == FP_INFINITE, kind != FP_NAN, kind == FP_NAN,
        kind == FP_NORMAL || kind == FP_ZERO,  kind == FP_SUBNORMAL};
    return answers[detail.mode] ? 1 : 0;
  };
  Detail& detail = decoder.emit(rare(scalar), decoder.result(0, pred), sources(decoder, type, 1));
  detail.type = type;
  detail.mode = test;
  detail.meaning = {Meaning::Operation::classify, type.kind, Kind::predicate};
}

}  // namespace

void decode_float_arithmetic(Decoder& decoder, PtxType type) {
  const std::string_view name = decoder.opcode();
  // A second type makes it one of the mixed-precision forms.
  decoder.supported_if(!decoder.optional_type());
  if (name == "min" || name == "max") return decode_float_extreme(decoder, type);
  if (name == "abs" || name == "neg") return decode_float_sign(decoder, type);
  if (name == "div" && type == f32 && decoder.take("full")) {
    return emit_framed(decoder, type, 2, [&](Operand out, const auto& in) {
      decoder.emit(full_range_quotient(), out, in);
    });
  }
  const bool may_approximate = name == "div" || name == "rcp" || name == "sqrt";
  if (may_approximate && decoder.take("approx")) return decode_approximate(decoder, type);
  decode_rounded(decoder, type);
}

void add_float_opcodes(Opcodes& table) {
  table["fma"] = table["rcp"] = table["sqrt"] = [](Decoder& decoder) {
    decode_float_arithmetic(decoder, float_type(decoder));
  };
  for (const char* name : {"ex2", "lg2", "sin", "cos", "tanh", "rsqrt"}) {
    table[name] = [](Decoder& decoder) {
      decoder.require({"approx"});
      decode_approximate(decoder, float_type(decoder));
    };
  }
  table["copysign"] = decode_copy_sign;
  table["testp"] = decode_test;
}

}  // namespace assay::emulator
