// Operators on complex numbers. A real operand counts as one with no imaginary part.
#include "graph/operators/definitions.h"

namespace assay {
namespace {

using enum Primitive;

Symbolic real(Symbolic z) { return z.with(z.builder->real(z.id)); }
Symbolic imag(Symbolic z) { return z.with(z.builder->imaginary(z.id)); }
Symbolic complex(Symbolic re, Symbolic im) { return re.with(re.builder->complex(re.id, im.id)); }

Symbolic conj(Symbolic z) { return is_complex(z->type) ? complex(real(z), -imag(z)) : z; }

Symbolic abs_squared(Symbolic z) {
  const Symbolic of_real = apply(square, real(z));
  return is_complex(z->type) ? of_real + apply(square, imag(z)) : of_real;
}

/// Zero is moved to 1, where the angle is 0 too and has a derivative.
Symbolic arg(Symbolic z) {
  const Symbolic zero = apply(eq, z, z.number(0));
  return apply(atan2, apply(where, zero, z.number(0), imag(z)),
               apply(where, zero, z.number(1), real(z)));
}

Symbolic over_size(Symbolic z, Symbolic size) {
  return z / apply(where, apply(eq, size, z.number(0)), z.number(1), size);
}

Symbolic unit_phase(Symbolic z) { return over_size(z, apply(abs, z)); }

Symbolic total(Symbolic x) {
  return x.reshaped({element_count(x->shape)}).reduced(Reduction::sum, 0).reshaped({});
}

Symbolic l2_normalize(Symbolic z) {
  const Symbolic squares = total(abs_squared(z));
  return z / apply(sqrt, apply(where, apply(eq, squares, z.number(0)), z.number(1), squares));
}

Symbolic turn(Symbolic angle) { return complex(apply(cos, angle), apply(sin, angle)); }

NodeId rotate_phase(const OperatorCall& call) {
  return (operand(call) * turn(operand(call, "angle"))).id;
}

NodeId quantize_phase(const OperatorCall& call) {
  const Symbolic z = operand(call);
  const int64_t parts = call.integer("k", 0);
  if (parts < 1) fail("k must be at least 1");
  const Symbolic step = z.number("pi") / z.number(Size(parts));
  const Symbolic angle = arg(z);
  const Symbolic size = apply(floor, apply(abs, angle) / step + z.number("0.5")) * step;
  return (apply(abs, z) * turn(apply(where, apply(lt, angle, z.number(0)), -size, size))).id;
}

Symbolic hermitian_inner(const OperatorCall& call) {
  return total(conj(operand(call, "a")) * operand(call, "b"));
}

Operator of_one(const std::string& name, Symbolic (*formula)(Symbolic),
                const std::string& summary) {
  return {name, "x", [=](const OperatorCall& call) { return formula(operand(call)).id; }, summary};
}

}  // namespace

std::vector<Operator> complex_operators() {
  return {
      {"complex", "real, imag",
       [](const OperatorCall& call) {
         return complex(operand(call, "real"), operand(call, "imag")).id;
       },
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
      {"hermitian_inner", "a, b", [](const OperatorCall& call) { return hermitian_inner(call).id; },
       "The sum of conj(a) b over all elements."},
      {"berry_phase", "a, b",
       [](const OperatorCall& call) { return (-imag(hermitian_inner(call))).id; },
       "-imag(hermitian_inner(a, b))."},
  };
}

}  // namespace assay
