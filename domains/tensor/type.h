// The element types, described: their names, sizes, ranges and floating-point formats.
// No arithmetic lives here.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace assay {

enum class Type : uint8_t {
  f64,
  f32,
  f16,
  bf16,
  f8e4m3,
  f8e5m2,
  f8e8m0,
  // In memory, an element of fewer than 8 bits has the low bits of a byte to itself.
  f6e2m3,
  f6e3m2,
  f4e2m1,
  i8,
  i16,
  i32,
  i64,
  u8,
  u16,
  u32,
  u64,
  i4,
  u4,
  boolean,
  // Files and graphs' authors see these two. Kernels and the oracle see pairs of reals.
  c64,
  c128,
};

/// The types that kernels and the oracle handle.
inline constexpr std::array all_types = {
    Type::f64,    Type::f32,    Type::f16,    Type::bf16,   Type::f8e4m3, Type::f8e5m2,
    Type::f8e8m0, Type::f6e2m3, Type::f6e3m2, Type::f4e2m1, Type::i8,     Type::i16,
    Type::i32,    Type::i64,    Type::u8,     Type::u16,    Type::u32,    Type::u64,
    Type::i4,     Type::u4,     Type::boolean};

/// Holds a value of any integer type.
using WideInt = __int128_t;

/// A binary format.
struct FloatFormat {
  int precision;           ///< Significant bits, the hidden one included.
  int min_exponent;        ///< The least normal number is 2^min_exponent.
  int max_exponent;        ///< Every finite number is below 2^(max_exponent + 1).
  bool saturates = false;  ///< It has no infinities: what is too large becomes its greatest number.
  bool has_nan = true;     ///< If not, NaN becomes its greatest number too.
  /// Only powers of two, with no sign, no zero and no subnormals. Less becomes the least of them.
  bool is_scale = false;
};

constexpr bool is_float(Type type) { return type <= Type::f4e2m1; }
constexpr bool is_signed_integer(Type type) {
  return (type >= Type::i8 && type <= Type::i64) || type == Type::i4;
}
constexpr bool is_integer(Type type) { return type >= Type::i8 && type <= Type::u4; }
/// These are only stored. Arithmetic on them is done in i8.
constexpr bool is_nibble(Type type) { return type == Type::i4 || type == Type::u4; }
constexpr bool is_half(Type type) { return type == Type::f16 || type == Type::bf16; }
constexpr bool is_fp8(Type type) { return type == Type::f8e4m3 || type == Type::f8e5m2; }
constexpr bool is_minifloat(Type type) { return type >= Type::f8e4m3 && type <= Type::f4e2m1; }
constexpr bool is_complex(Type type) { return type >= Type::c64; }

/// The type of a complex number's parts. Any other type is its own.
constexpr Type part_type(Type type) {
  return !is_complex(type) ? type : type == Type::c64 ? Type::f32 : Type::f64;
}
/// The narrowest complex type whose parts are at least as wide as `part`.
constexpr Type complex_type(Type part) {
  return part_type(part) == Type::f64 ? Type::c128 : Type::c64;
}

constexpr int byte_size(Type type) {
  constexpr std::array sizes = {8, 4, 2, 2, 1, 1, 1, 1, 1, 1, 1, 2,
                                4, 8, 1, 2, 4, 8, 1, 1, 1, 8, 16};
  return sizes[static_cast<size_t>(type)];
}

constexpr int bit_size(Type type) {
  if (type == Type::f6e2m3 || type == Type::f6e3m2) return 6;
  return type == Type::f4e2m1 || is_nibble(type) ? 4 : 8 * byte_size(type);
}

/// For a float type.
constexpr FloatFormat format_of(Type type) {
  constexpr std::array<FloatFormat, 10> formats = {{{53, -1022, 1023},
                                                    {24, -126, 127},
                                                    {11, -14, 15},
                                                    {8, -126, 127},
                                                    {4, -6, 8, true},
                                                    {3, -14, 15},
                                                    {1, -127, 127, true, true, true},
                                                    {4, 0, 2, true, false},
                                                    {3, -2, 4, true, false},
                                                    {2, 0, 2, true, false}}};
  return formats[static_cast<size_t>(type)];
}

/// For an integer type or bool.
constexpr WideInt least_value(Type type) {
  return is_signed_integer(type) ? -(WideInt{1} << (bit_size(type) - 1)) : 0;
}
constexpr WideInt greatest_value(Type type) {
  return type == Type::boolean ? 1 : least_value(type) + (WideInt{1} << bit_size(type)) - 1;
}

std::string_view name_of(Type type);
/// In the order of the enumeration, the complex ones included.
std::vector<std::string> type_names();
std::optional<Type> type_named(std::string_view name);

/// The integer type of `bytes` bytes.
Type integer_type(int bytes, bool is_signed);

/// The type of a result computed from both. None holds both a u64 and a signed integer.
std::optional<Type> promoted(Type left, Type right);

}  // namespace assay
