#include "domains/tensor/type.h"

#include <bit>

namespace assay {
namespace {

constexpr std::array names = {"f64",    "f32",    "f16",    "bf16",   "f8e4m3", "f8e5m2",
                              "f8e8m0", "f6e2m3", "f6e3m2", "f4e2m1", "i8",     "i16",
                              "i32",    "i64",    "u8",     "u16",    "u32",    "u64",
                              "i4",     "u4",     "bool",   "c64",    "c128"};

}  // namespace

std::string_view name_of(Type type) { return names[static_cast<size_t>(type)]; }

std::vector<std::string> type_names() { return {names.begin(), names.end()}; }

std::optional<Type> type_named(std::string_view name) {
  for (size_t position = 0; position < names.size(); ++position) {
    if (names[position] == name) return static_cast<Type>(position);
  }
  return std::nullopt;
}

Type integer_type(int bytes, bool is_signed) {
  const auto first = static_cast<int>(is_signed ? Type::i8 : Type::u8);
  return static_cast<Type>(first + std::countr_zero(static_cast<unsigned>(bytes)));
}

std::optional<Type> promoted(Type left, Type right) {
  if (left == right || right == Type::boolean) return left;
  if (left == Type::boolean) return right;
  if (is_complex(left) || is_complex(right))
    return complex_type(*promoted(part_type(left), part_type(right)));
  if (is_nibble(left) || is_nibble(right))
    return promoted(is_nibble(left) ? Type::i8 : left, is_nibble(right) ? Type::i8 : right);
  // A scale has the range of an f32.
  if (left == Type::f8e8m0 || right == Type::f8e8m0) {
    const Type other = left == Type::f8e8m0 ? right : left;
    return other == Type::f64 || other == Type::bf16 ? other : Type::f32;
  }
  if (is_minifloat(left) && is_minifloat(right)) return Type::f16;
  if (is_float(left) != is_float(right)) return is_float(left) ? left : right;
  if (is_half(left) && is_half(right)) return Type::f32;
  if (is_signed_integer(left) == is_signed_integer(right)) {
    return byte_size(left) > byte_size(right) ? left : right;
  }
  const Type with_sign = is_signed_integer(left) ? left : right;
  const Type without = is_signed_integer(left) ? right : left;
  if (byte_size(with_sign) > byte_size(without)) return with_sign;
  if (without == Type::u64) return std::nullopt;
  return integer_type(2 * byte_size(without), true);
}

}  // namespace assay
