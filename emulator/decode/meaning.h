// What a step means over the reals, apart from the bits that it gives. Shadow values and terms
// interpret it.
#pragma once

#include <string_view>

#include "emulator/ptx/types.h"

namespace assay::emulator {

struct Meaning {
  enum class Operation : uint8_t {
    bits,  ///< Nothing of floats. `Propagation` says how it moves their bits.
    // The handlers of these five move the cells.
    itself,  ///< Copies in bulk, and matrices.
    shuffle,
    load,
    store,
    atomic,
    // `from` says whether the operands of these are signed.
    integer_add,
    integer_subtract,
    integer_multiply_add,  ///< With no third operand, a product.
    integer_minimum,
    integer_maximum,
    integer_quotient,
    integer_remainder,
    integer_dot_product,
    integer_product,  ///< Of matrices in registers. Its handler makes the terms.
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
  std::string_view function_name;

  [[nodiscard]] bool is_an_access() const {
    return operation >= Operation::load && operation <= Operation::atomic;
  }
  [[nodiscard]] bool moves_its_cells() const {
    return operation >= Operation::itself && operation <= Operation::atomic;
  }
};

}  // namespace assay::emulator
