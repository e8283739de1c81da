// Operators on complex numbers. A real operand counts as one with no imaginary part.
#include "graph/definitions.h"

namespace assay {
namespace {

using enum Primitive;

Formula real(Formula z) { return z.with(z.builder->real(z.id)); }
Formula imag(Formula z) { return z.with(z.builder->imaginary(z.id)); }
Formula complex(Formula re, Formula im) { return re.with(re.builder->complex(re.id, im.id)); }

Formula conj(Formula z) { return is_complex(z->type) ? complex(real(z), -imag(z)) : z; }

Formula abs_squared(Formula z) {
  const Formula of_real = apply(square, real(z));
  return is_complex(z->type) ? of_real + apply(square, imag(z)) : of_real;
}

/// Zero is moved to 1, where the angle is 0 too and has a slope.
Formula arg(Formula z) {
  const Formula zero = apply(eq, z, z.number(0));
  return apply(atan2, apply(where, zero, z.number(0), imag(z)),
               apply(where, zero, z.number(1), real(z)));
}

Formula over_size(Formula z, Formula size) {
  return z / apply(where, apply(eq, size, z.number(0)), z.number(1), size);
}

Formula unit_phase(Formula z) { return over_size(z, apply(abs, z)); }

Formula total(Formula x) {
  return x.reshaped({element_count(x->shape)}).reduced(Reduction::sum, 0).reshaped({});
}

Formula l2_normalize(Formula z) {
  const Formula squares = total(abs_squared(z));
  return z / apply(sqrt, apply(where, apply(eq, squares, z.number(0)), z.number(1), squares));
}

Formula turn(Formula angle) { return complex(apply(cos, angle), apply(sin, angle)); }

NodeId rotate_phase(const Call& call) { return (operand(call) * turn(operand(call, "angle"))).id; }

NodeId quantize_phase(const Call& call) {
  const Formula z = operand(call);
  const int64_t parts = call.integer("k", 0);
  if (parts < 1) fail("k must be at least 1");
  const Formula step = z.number("pi") / z.number(Size(parts));
  const Formula angle = arg(z);
  const Formula size = apply(floor, apply(abs, angle) / step + z.number("0.5")) * step;
  return (apply(abs, z) * turn(apply(where, apply(lt, angle, z.number(0)), -size, size))).id;
}

Formula hermitian_inner(const Call& call) {
  return total(conj(operand(call, "a")) * operand(call, "b"));
}

Operator of_one(const std::string& name, Formula (*formula)(Formula), const std::string& summary) {
  return {name, "x", [=](const Call& call) { return formula(operand(call)).id; }, summary};
}

}  // namespace

std::vector<Operator> complex_operators() {
  return {
      {"complex", "real, imag",
       [](const Call& call) { return complex(operand(call, "real"), operand(call, "imag")).id; },
       "real + i imag."},
      of_one("real", real, "The real part."),
      of_one("imag", imag, "The imaginary part."),
      of_one("conj", conj, "The complex conjugate."),
      of_one("abs_squared", abs_squared, "real(x)^2 + imag(x)^2."),
      of_one("arg", arg, "The angle, from -pi to pi. It is 0 at 0."),
      of_one("unit_phase", unit_phase, "x / abs(x), and 0 at 0."),
      of_one("l2_normalize", l2_normalize, "x over the Euclidean norm of all of it, and 0 at 0."),
      {"rotate_phase", "x, angle", rotate_phase, "x e^(i angle)."},
      {"quantize_phase", "x, k", quantize_phase,
       "x turned to the nearest multiple of pi / k, with halves away from 0."},
      {"hermitian_inner", "a, b", [](const Call& call) { return hermitian_inner(call).id; },
       "The sum of conj(a) b over all elements."},
      {"berry_phase", "a, b", [](const Call& call) { return (-imag(hermitian_inner(call))).id; },
       "-imag(hermitian_inner(a, b))."},
  };
}

}  // namespace assay
