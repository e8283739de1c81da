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
using Doubles = double __attribute__((vector_size(64)));
using Longs = int64_t __attribute__((vector_size(64)));

constexpr int32_t exponent_field = 0x7f800000;
constexpr int32_t field_of(int exponent) { return (exponent + 127) << 23; }

int least_exponent(Kind kind) { return 1 - format_of(kind).bias(); }

float truncated(double total, int fraction_bits) {
  if (std::abs(total) >= 0x1p128) return std::copysign(INFINITY, static_cast<float>(total));
  auto near = static_cast<float>(total);
  if (std::abs(double{near}) > std::abs(total)) near = std::nextafter(near, 0.0F);
  return std::bit_cast<float>(std::bit_cast<uint32_t>(near) &
                              ~static_cast<uint32_t>(low_bits(23 - fraction_bits)));
}

float accumulate_block(const Adder& adder, const float* a, const float* b, int b_stride, int count,
                       float c, FactorKinds input, Kind output, int term_scale) {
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
    largest = std::max(
        largest, exponent(a[index], input.a) + exponent(b[index * b_stride], input.b) + term_scale);
  }
  if (largest == -1000) return 0;
  const double scale = std::ldexp(1.0, adder.fraction_bits - largest);
  double total = 0.0 + std::trunc(c * scale);
  const double scale_of_terms = std::ldexp(scale, term_scale);
  for (int index = 0; index < count; ++index) {
    total += std::trunc(double{a[index]} * b[index * b_stride] * scale_of_terms);
  }
  total /= scale;
  if (output == Kind::f16)
    return half_value(encode(total, format_of(output), RoundingMode::nearest));
  return truncated(total, adder.sum_bits);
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

Adder async_adder_of(int compute_capability, Kind input) {
  if (input < Kind::e4m3) return adder_of(compute_capability, input);
  return compute_capability < 100 ? Adder{32, 13, 13} : Adder{32, 25};
}

float accumulate_groups(std::span<const ScaledGroup> groups, float c) {
  constexpr int fraction_bits = 35;
  double plain = c;
  int largest = std::max(std::ilogb(c), least_exponent(Kind::f32));
  for (const ScaledGroup& group : groups) {
    plain += group.value;
    largest = std::max(largest, group.exponent);
  }
  if (!std::isfinite(plain)) return canonical(static_cast<float>(plain));
  const double scale = std::ldexp(1.0, fraction_bits - largest);
  double total = 0.0 + std::trunc(c * scale);
  for (const ScaledGroup& group : groups) total += std::trunc(group.value * scale);
  return truncated(total / scale, 23);
}

float accumulate(const Adder& adder, const float* a, const float* b, int b_stride, int count,
                 float c, FactorKinds input, Kind output, int scale) {
  if (adder.through_f16) return accumulate_through_f16(adder, a, b, b_stride, count, c, output);
  for (int first = 0; first < count; first += adder.terms) {
    c = accumulate_block(adder, a + first, b + first * b_stride, b_stride,
                         std::min(adder.terms, count - first), c, input, output, scale);
  }
  return c;
}

ASSAY_CLONED bool accumulate_tile(const Adder& adder, const float* a, const float* b, int rows,
                                  int count, float* c, FactorKinds input) {
  if (adder.through_f16) return accumulate_tile_through_f16(adder, a, b, rows, count, c);
  alignas(32) std::array<float, most_rows * most_terms> a_magnitudes;
  std::array<Floats, most_terms> b_magnitudes;
  std::array<Floats, most_terms> b_rows;
  std::array<Floats, most_rows> scratch;
  if (!find_magnitudes(a, rows * count, least_exponent(input.a), 36, a_magnitudes.data()) ||
      !find_magnitudes(b, count * tile_columns, least_exponent(input.b), 36,
                       reinterpret_cast<float*>(&b_magnitudes)) ||
      !find_magnitudes(c, rows * tile_columns, -126, 99, reinterpret_cast<float*>(&scratch))) {
    return false;
  }
  std::memcpy(b_rows.data(), b, count * sizeof(Floats));
  const int terms = std::min(adder.terms, count);
  const int32_t shift = adder.fraction_bits << 23;
  const auto kept_bits = static_cast<int64_t>(~low_bits(52 - adder.sum_bits));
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
      // Sixteen terms fit in 32 bits, and their total with the accumulator in a double.
      Doubles total =
          __builtin_convertvector(__builtin_convertvector(sum * scale, Integers), Doubles);
      for (int start = 0; start < terms; start += 16) {
        Integers part{};
#pragma GCC unroll 4
        for (int term = start; term < std::min(terms, start + 16); ++term)
          part += __builtin_convertvector(values[term] * b_rows[first + term] * scale, Integers);
        total += __builtin_convertvector(part, Doubles);
      }
      const auto kept = reinterpret_cast<Doubles>(reinterpret_cast<Longs>(total) & kept_bits);
      sum = __builtin_convertvector(kept, Floats) * reinterpret_cast<Floats>(largest - shift);
      std::memcpy(c + row * tile_columns, &sum, sizeof sum);
    }
  }
  return true;
}

}  // namespace assay::emulator
