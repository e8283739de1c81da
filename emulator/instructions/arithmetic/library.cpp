// libm.NAME.TYPE, which PTX lacks. It stands in for AMD's math library under our HIP headers: the
// host's function, in the next wider type, rounded once.
#include <cmath>

#include "emulator/instructions/arithmetic/lanewise.h"
#include "emulator/instructions/arithmetic/primitives.h"

namespace assay::emulator {
namespace {

struct MathFunction {
  std::string_view name;
  size_t arguments;
  Scalar narrow;
  Scalar wide;
  double (*real)(double, double);
};

template <class Value, class Wider, class PtxFunction>
uint64_t rounded(const Detail& /*detail*/, Inputs inputs) {
  return to_bits(static_cast<Value>(
      PtxFunction()(Wider{from_bits<Value>(inputs.a)}, Wider{from_bits<Value>(inputs.b)})));
}

template <class PtxFunction>
constexpr MathFunction of(std::string_view name, size_t arguments, PtxFunction /*function*/) {
  return {name, arguments, rounded<float, double, PtxFunction>,
          rounded<double, long double, PtxFunction>,
          [](double a, double b) -> double { return PtxFunction()(a, b); }};
}

#define ASSAY_UNARY(name) of(#name, 1, [](auto x, auto) { return std::name(x); })
#define ASSAY_BINARY(name) of(#name, 2, [](auto x, auto y) { return std::name(x, y); })

constexpr std::array functions = {ASSAY_UNARY(exp),
                                  ASSAY_UNARY(exp2),
                                  ASSAY_UNARY(expm1),
                                  ASSAY_UNARY(log),
                                  ASSAY_UNARY(log2),
                                  ASSAY_UNARY(log10),
                                  ASSAY_UNARY(log1p),
                                  ASSAY_UNARY(logb),
                                  ASSAY_UNARY(sin),
                                  ASSAY_UNARY(cos),
                                  ASSAY_UNARY(tan),
                                  ASSAY_UNARY(asin),
                                  ASSAY_UNARY(acos),
                                  ASSAY_UNARY(atan),
                                  ASSAY_UNARY(sinh),
                                  ASSAY_UNARY(cosh),
                                  ASSAY_UNARY(tanh),
                                  ASSAY_UNARY(asinh),
                                  ASSAY_UNARY(acosh),
                                  ASSAY_UNARY(atanh),
                                  ASSAY_UNARY(erf),
                                  ASSAY_UNARY(erfc),
                                  ASSAY_UNARY(cbrt),
                                  ASSAY_UNARY(lgamma),
                                  ASSAY_UNARY(tgamma),
                                  ASSAY_BINARY(pow),
                                  ASSAY_BINARY(atan2),
                                  ASSAY_BINARY(hypot),
                                  ASSAY_BINARY(fmod),
                                  ASSAY_BINARY(remainder),
                                  of("ldexp", 2, [](auto x, auto y) {
                                    return std::ldexp(
                                        x, static_cast<int>(std::fmin(std::fmax(y, -8192), 8192)));
                                  })};

void decode_function(Decoder& decoder) {
  const auto* function = std::ranges::find_if(
      functions, [&](const MathFunction& each) { return decoder.take(each.name); });
  decoder.supported_if(function != functions.end());
  const PtxType type = decoder.type();
  decoder.supported_if(type == f32 || type == f64);
  decoder.emit(rare(type == f32 ? function->narrow : function->wide)
                   .that_means({Meaning::Operation::library, type.kind, type.kind, false,
                                function->real, function->name}),
               decoder.result(0, type), sources(decoder, type, function->arguments));
}

}  // namespace

void add_library_opcodes(Opcodes& table) { table["libm"] = decode_function; }

}  // namespace assay::emulator
