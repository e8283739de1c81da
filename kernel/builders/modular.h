// Arithmetic on residues in u32 or u64 words, as IR, for any modulus below 2^63 and with no
// division. Each reduction is noted in the kernel, so that the verifier can test its theorem's
// premises.
#pragma once

#include "kernel/builders/builder.h"

namespace assay::kernel {

/// Without a modulus, `add` and `multiply` are those of the values' own type.
struct Modulus {
  uint64_t value = 0;

  explicit operator bool() const { return value != 0; }

  // Residues, of one type, which holds them all.
  [[nodiscard]] Value add(Value a, Value b) const;
  [[nodiscard]] Value subtract(Value a, Value b) const;
  [[nodiscard]] Value multiply(Value a, Value b) const;

  /// To the power of an unsigned integer that has at most `bits` bits.
  [[nodiscard]] Value power(Value base, Value exponent, int bits) const;
  /// The kernel stops with a fault if a `live` lane holds no unit.
  [[nodiscard]] Value inverse(Value a, Value live) const;

  /// Of any integer or bool, as `type`.
  [[nodiscard]] Value residue_of(Value integer, Type type) const;
  /// Of high * 2^w + low, for words of w bits that hold twice the modulus.
  [[nodiscard]] Value residue_of_words(Value high, Value low) const;
  /// Of an i32 or i64 times a residue, in the unsigned type of its size, which must hold twice the
  /// modulus. The sum must be exact, and at least the modulus above its type's least value.
  [[nodiscard]] Value residue_of_sum(Value sum, uint64_t weight) const;

  /// Of a number that is known now.
  [[nodiscard]] uint64_t of(WideInt number) const {
    const WideInt rest = number % value;
    return static_cast<uint64_t>(rest < 0 ? rest + value : rest);
  }
};

Value multiply_high(Value a, Value b);

}  // namespace assay::kernel
