// What a step means over the reals, apart from the bits that it gives. Shadow values interpret it.
#pragma once

#include "emulator/ptx/types.h"

namespace assay::emulator {

struct Meaning {
  enum class Operation : uint8_t {
    bits,    ///< Nothing of floats. `Propagation` says how it moves their bits.
    itself,  ///< Its handler moves the shadows: memory, shuffles and matrices.
    compare_integers,
    compare,
    classify,  ///< Whether it is finite, NaN or the like.
    convert,   ///< From one float to another. So is a flush, and a choice between a float and NaN.
    from_integer,
    to_integral,  ///< Or to an integer.
    add,
    subtract,
    multiply,
    divide,
    fused,
    root,
    reciprocal,
    reciprocal_root,
    minimum,
    maximum,
    saturate,
    rectify,
    copy_sign,
    exp2,
    log2,
    sine,
    cosine,
    tanh,
    library,  ///< `function` has it.
  };

  Operation operation = Operation::bits;
  Kind from = Kind::f32;  ///< Of the operands.
  Kind to = from;
  bool approximates = false;
  double (*function)(double, double) = nullptr;
};

}  // namespace assay::emulator
