#include "emulator/instructions/matrix/tensor_core.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "emulator/machine/lanes.h"

namespace assay::emulator {
namespace {

constexpr int most_terms = 32;
constexpr int most_rows = 32;

using Floats = float __attribute__((vector_size(32)));
using Integers = int32_t __attribute__((vector_size(32)));

constexpr int32_t exponent_field = 0x7f800000;
constexpr int32_t field_of(int exponent) { return (exponent + 127) << 23; }

int least_exponent(Kind kind) { return 1 - format_of(kind).bias(); }

float accumulate_block(const Adder& adder, const float* a, const float* b, int b_stride, int count,
                       float c, Kind input, Kind output) {
  // A product is not normalised: its exponent is the sum of its factors'.
  const auto exponent = [](float value, Kind kind) {
    return std::max(std::ilogb(value), least_exponent(kind));
  };
  double plain = c;
  for (int index = 0; index < count; ++index) plain += double{a[index]} * b[index * b_stride];
  if (!std::isfinite(plain)) return canonical(static_cast<float>(plain));

  int largest = c == 0 ? -1000 : exponent(c, output);
  for (int index = 0; index < count; ++index) {
    if (a[index] == 0 || b[index * b_stride] == 0) continue;
    largest = std::max(largest, exponent(a[index], input) + exponent(b[index * b_stride], input));
  }
  if (largest == -1000) return 0;
  const double scale = std::ldexp(1.0, adder.fraction_bits - largest);
  double total = 0.0 + std::trunc(c * scale);
  for (int index = 0; index < count; ++index) {
    total += std::trunc(double{a[index]} * b[index * b_stride] * scale);
  }
  total /= scale;
  if (output == Kind::f16)
    return half_value(encode(total, format_of(output), RoundingMode::nearest));
  if (std::abs(total) >= 0x1p128) return std::copysign(INFINITY, static_cast<float>(total));
  const uint64_t bits = encode(total, format_of(output), RoundingMode::inward);
  return std::bit_cast<float>(static_cast<uint32_t>(bits & ~low_bits(23 - adder.sum_bits)));
}

/// Where a term stands once the even pairs have been put before the odd ones.
int place_in_f16_products(int term, int count) {
  return term / 2 % 2 * (count / 2) + term / 4 * 2 + term % 2;
}

float accumulate_through_f16(const Adder& adder, const float* a, const float* b, int b_stride,
                             int count, float c, Kind output) {
  std::array<float, most_terms> left{};
  std::array<float, most_terms> right{};
  for (int term = 0; term < count; ++term) {
    left[place_in_f16_products(term, count)] = a[term];
    right[place_in_f16_products(term, count)] = b[term * b_stride];
  }
  const float total = c + accumulate({count / 2, adder.fraction_bits}, left.data(), right.data(), 1,
                                     count, 0, Kind::f16, output);
  return output == Kind::f16 ? half_value(encode(total, format_of(output), RoundingMode::nearest))
                             : canonical(total);
}

bool accumulate_tile_through_f16(const Adder& adder, const float* a, const float* b, int rows,
                                 int count, float* c) {
  std::array<float, most_rows * most_terms> left{};
  std::array<float, most_terms * tile_columns> right{};
  std::array<float, most_rows * tile_columns> sums{};
  for (int term = 0; term < count; ++term) {
    const int place = place_in_f16_products(term, count);
    for (int row = 0; row < rows; ++row) left[row * count + place] = a[row * count + term];
    std::copy_n(b + term * tile_columns, tile_columns, &right[place * tile_columns]);
  }
  if (!accumulate_tile({count / 2, adder.fraction_bits}, left.data(), right.data(), rows, count,
                       sums.data(), Kind::f16))
    return false;
  for (int at = 0; at < rows * tile_columns; ++at) c[at] = canonical(c[at] + sums[at]);
  return true;
}

/// Writes the power of two that stands for each value's exponent, or 0 for a zero. False if one
/// is outside the range in which products and their scales are exact in f32.
[[gnu::always_inline]] inline bool find_magnitudes(const float* values, int count, int least,
                                                   int reach, float* magnitudes) {
  const int32_t floor = field_of(least);
  const int32_t low = field_of(-reach);
  const int32_t high = field_of(reach);
  int32_t outside = 0;
#pragma omp simd reduction(| : outside)
  for (int index = 0; index < count; ++index) {
    const auto bits = std::bit_cast<int32_t>(values[index]);
    const int32_t field = bits & exponent_field;
    const int32_t nonzero = (bits & INT32_MAX) != 0 ? -1 : 0;
    outside |= ((field - low) | (high - field)) & nonzero;
    magnitudes[index] = std::bit_cast<float>((field < floor ? floor : field) & nonzero);
  }
  return outside >= 0;
}

}  // namespace

Adder adder_of(int compute_capability, Kind input) {
  const int bits = input == Kind::tf32 ? 32 : input == Kind::f16 || input == Kind::bf16 ? 16 : 8;
  if (bits == 8 && compute_capability < 90) return {16, 13, 13};
  if (bits == 8 && compute_capability < 120) return {16, 25, 23, true};
  if (compute_capability < 75) return {4, 23};
  return compute_capability >= 90 ? Adder{256 / bits, 25} : Adder{128 / bits, 24};
}

float accumulate(const Adder& adder, const float* a, const float* b, int b_stride, int count,
                 float c, Kind input, Kind output) {
  if (adder.through_f16) return accumulate_through_f16(adder, a, b, b_stride, count, c, output);
  for (int first = 0; first < count; first += adder.terms) {
    c = accumulate_block(adder, a + first, b + first * b_stride, b_stride,
                         std::min(adder.terms, count - first), c, input, output);
  }
  return c;
}

ASSAY_CLONED bool accumulate_tile(const Adder& adder, const float* a, const float* b, int rows,
                                  int count, float* c, Kind input) {
  if (adder.through_f16) return accumulate_tile_through_f16(adder, a, b, rows, count, c);
  // The sum of a longer block may not fit in 32 bits.
  if (adder.terms > 16) return false;
  alignas(32) std::array<float, most_rows * most_terms> a_magnitudes;
  std::array<Floats, most_terms> b_magnitudes;
  std::array<Floats, most_terms> b_rows;
  std::array<Floats, most_rows> scratch;
  const int least = least_exponent(input);
  if (!find_magnitudes(a, rows * count, least, 36, a_magnitudes.data()) ||
      !find_magnitudes(b, count * tile_columns, least, 36,
                       reinterpret_cast<float*>(&b_magnitudes)) ||
      !find_magnitudes(c, rows * tile_columns, -126, 99, reinterpret_cast<float*>(&scratch))) {
    return false;
  }
  std::memcpy(b_rows.data(), b, count * sizeof(Floats));
  const int terms = std::min(adder.terms, count);
  const int32_t shift = adder.fraction_bits << 23;
  const int32_t smallest = field_of(-100);  // For a block of zeros, whose scale would overflow.
  for (int first = 0; first < count; first += terms) {
    for (int row = 0; row < rows; ++row) {
      const float* const values = a + row * count + first;
      const float* const magnitudes = &a_magnitudes[row * count + first];
      Floats sum;
      std::memcpy(&sum, c + row * tile_columns, sizeof sum);
      Integers largest = reinterpret_cast<Integers>(sum) & exponent_field;
#pragma GCC unroll 4
      for (int term = 0; term < terms; ++term) {
        const auto product =
            reinterpret_cast<Integers>(magnitudes[term] * b_magnitudes[first + term]);
        largest = largest > product ? largest : product;
      }
      largest = largest > smallest ? largest : smallest;
      const auto scale = reinterpret_cast<Floats>((field_of(127) - largest) + shift);
      Integers total{};
#pragma GCC unroll 4
      for (int term = 0; term < terms; ++term) {
        total += __builtin_convertvector(values[term] * b_rows[first + term] * scale, Integers);
      }
      // With the accumulator, the sum may need all 32 bits for its magnitude.
      using Naturals = uint32_t __attribute__((vector_size(32)));
      const Integers carried = __builtin_convertvector(sum * scale, Integers);
      const Integers negative = total < -carried;
      const auto signs = reinterpret_cast<Naturals>(negative);
      const Naturals size =
          ((reinterpret_cast<Naturals>(total) + reinterpret_cast<Naturals>(carried)) ^ signs) -
          signs;
      // Truncate: `top` is exact, and tells how many bits too many there are.
      const Floats top = __builtin_convertvector(reinterpret_cast<Integers>(size >> 8), Floats);
      Integers excess = (reinterpret_cast<Integers>(top) >> 23) - (127 - 8 + adder.sum_bits);
      excess = excess > 0 ? excess : 0;
      const auto kept = reinterpret_cast<Integers>(size >> reinterpret_cast<Naturals>(excess));
      const auto unit = reinterpret_cast<Floats>(largest - shift + (excess << 23));
      sum = __builtin_convertvector((kept ^ negative) - negative, Floats) * unit;
      std::memcpy(c + row * tile_columns, &sum, sizeof sum);
    }
  }
  return true;
}

}  // namespace assay::emulator
