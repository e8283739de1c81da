#include "oracle/encoding.h"

#include <fmt/core.h>

namespace assay::oracle {
namespace {

uint64_t half_bits(double value) {
  const uint64_t sign = std::signbit(value) ? 0x8000 : 0;
  if (std::isnan(value)) return 0x7e00;
  if (std::isinf(value)) return sign | 0x7c00;
  const int exponent = value == 0 ? -14 : std::max(std::ilogb(value), -14);
  // A normal number's hidden bit carries into the exponent field.
  const auto significand = static_cast<uint64_t>(std::scalbn(std::abs(value), 10 - exponent));
  return sign | ((static_cast<uint64_t>(exponent + 14) << 10) + significand);
}

}  // namespace

WideInt wrapped(WideInt value, Type type) {
  if (type == Type::boolean) return value != 0 ? 1 : 0;
  const WideInt low_bits = value & ((WideInt{1} << (8 * byte_size(type))) - 1);
  return low_bits > greatest_value(type) ? low_bits + 2 * least_value(type) : low_bits;
}

void store_value(const Tensor& tensor, int64_t offset, long double value) {
  switch (tensor.type) {
    case Type::f64: return tensor.write(offset, static_cast<double>(value));
    case Type::f32: return tensor.write(offset, static_cast<float>(value));
    case Type::f16: return tensor.set_bits(offset, half_bits(static_cast<double>(value)));
    case Type::bf16:
      return tensor.set_bits(offset, std::bit_cast<uint32_t>(static_cast<float>(value)) >> 16);
    default: return tensor.set_bits(offset, static_cast<uint64_t>(static_cast<WideInt>(value)));
  }
}

double greatest_finite(FloatFormat format) {
  return std::ldexp(2 - std::ldexp(1.0, 1 - format.precision), format.max_exponent);
}

std::string value_text(long double value, Type type) {
  if (std::isnan(value)) return "nan";
  if (type == Type::f64 || std::isinf(value)) return fmt::format("{}", static_cast<double>(value));
  if (is_float(type)) return fmt::format("{}", static_cast<float>(value));
  return fmt::format("{}", static_cast<WideInt>(value));
}

}  // namespace assay::oracle
