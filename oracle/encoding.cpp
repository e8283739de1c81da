#include "oracle/encoding.h"

#include <fmt/core.h>

#include <climits>

namespace assay::oracle {
namespace {

/// For the formats that C++ has no type for.
uint64_t narrow_bits(double value, Type type) {
  const FloatFormat format = format_of(type);
  if (format.is_scale) return std::isnan(value) ? 0xff : std::ilogb(value) - format.min_exponent;
  const int fraction_bits = format.precision - 1;
  const uint64_t sign_bit = uint64_t{1} << (bit_size(type) - 1);
  const uint64_t sign = std::signbit(value) ? sign_bit : 0;
  const uint64_t infinite = sign_bit - (uint64_t{1} << fraction_bits);
  if (std::isnan(value))
    return format.saturates ? sign_bit - 1 : infinite | uint64_t{1} << (fraction_bits - 1);
  if (std::isinf(value)) return sign | infinite;
  const int exponent = std::max(value == 0 ? INT_MIN : std::ilogb(value), format.min_exponent);
  // A normal number's hidden bit carries into the exponent field.
  const auto significand =
      static_cast<uint64_t>(std::scalbn(std::abs(value), fraction_bits - exponent));
  return sign |
         ((static_cast<uint64_t>(exponent - format.min_exponent) << fraction_bits) + significand);
}

}  // namespace

WideInt wrapped(WideInt value, Type type) {
  if (type == Type::boolean) return value != 0 ? 1 : 0;
  const WideInt low_bits = value & ((WideInt{1} << bit_size(type)) - 1);
  return low_bits > greatest_value(type) ? low_bits + 2 * least_value(type) : low_bits;
}

void store_value(const Tensor& tensor, int64_t offset, long double value) {
  switch (tensor.type) {
    case Type::f64: return tensor.write(offset, static_cast<double>(value));
    case Type::f32: return tensor.write(offset, static_cast<float>(value));
    case Type::f16:
    case Type::f8e4m3:
    case Type::f8e5m2:
    case Type::f8e8m0:
    case Type::f6e2m3:
    case Type::f6e3m2:
    case Type::f4e2m1:
      return tensor.set_bits(offset, narrow_bits(static_cast<double>(value), tensor.type));
    case Type::bf16:
      return tensor.set_bits(offset, std::bit_cast<uint32_t>(static_cast<float>(value)) >> 16);
    case Type::i4: return tensor.set_bits(offset, static_cast<uint64_t>(to_wide_int(value) & 15));
    default: return tensor.set_bits(offset, static_cast<uint64_t>(to_wide_int(value)));
  }
}

double greatest_finite(FloatFormat format) {
  // In f8e4m3, NaN takes the place of what would be the greatest number.
  const bool lacks_the_last = format.saturates && format.has_nan && !format.is_scale;
  return std::ldexp(2 - std::ldexp(lacks_the_last ? 2.0 : 1.0, 1 - format.precision),
                    format.max_exponent);
}

uint64_t pattern_of(long double value, Type type) {
  uint64_t bits = 0;
  const Tensor cell{.type = type, .data = reinterpret_cast<std::byte*>(&bits)};
  store_value(cell, 0, value);
  return cell.bits(0);
}

long double value_of_pattern(uint64_t bits, Type type) {
  return value_at<long double>({.type = type, .data = reinterpret_cast<std::byte*>(&bits)}, 0);
}

std::string value_text(long double value, Type type) {
  if (std::isnan(value)) return "nan";
  if (type == Type::f64 || std::isinf(value)) return fmt::format("{}", static_cast<double>(value));
  if (is_float(type)) return fmt::format("{}", static_cast<float>(value));
  return fmt::format("{}", static_cast<WideInt>(value));
}

}  // namespace assay::oracle
