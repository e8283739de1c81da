// Turns a function on one lane's values into a primitive: a vectorised loop over a warp where
// the host has AVX2, and a plain one elsewhere. Both call the same function.
#pragma once

#include <type_traits>

#include "emulator/checks/undefined.h"
#include "emulator/decode/decoder.h"

#ifdef __x86_64__
#define ASSAY_WIDE [[gnu::target("avx2,fma,bmi2"), gnu::flatten]]
#else
#define ASSAY_WIDE
#endif

namespace assay::emulator {

/// Calls the step's `scalar` for each lane.
void run_scalar(Warp& warp, const DecodedInstruction& step, Mask lanes);

/// For an operation too rare to deserve a loop of its own.
constexpr LaneOperation rare(Scalar scalar, Propagation spread = Propagation::whole) {
  return {run_scalar, scalar, spread};
}

bool has_wide_vectors();

template <class Value>
Value from_bits(uint64_t bits) {
  if constexpr (sizeof(Value) == 8) {
    return std::bit_cast<Value>(bits);
  } else {
    return std::bit_cast<Value>(static_cast<uint32_t>(bits));
  }
}

template <class Value>
auto to_bits(Value value) {
  return std::bit_cast<std::conditional_t<sizeof(Value) == 8, uint64_t, uint32_t>>(value);
}

/// Where a 64-bit function has `low` and `high` here, they give its result's words from those of
/// its two operands. That spares the loop all shuffles.
template <auto function>
struct ByWords {};

template <auto function, class Signature = decltype(function)>
struct Lanewise;

template <auto function, class Result, class... Arguments>
struct Lanewise<function, Result (*)(Arguments...)> {
  using Positions = std::index_sequence_for<Arguments...>;

  static uint64_t scalar(const Detail& /*detail*/, Inputs inputs) {
    return apply(std::array{inputs.a, inputs.b, inputs.c}, Positions());
  }

  template <size_t... position>
  static uint64_t apply(const std::array<uint64_t, 3>& bits, std::index_sequence<position...>) {
    return to_bits(function(from_bits<Arguments>(bits[position])...));
  }

  ASSAY_WIDE static void run(Warp& warp, const DecodedInstruction& step, Mask lanes) {
    if (warp.width != run_lanes || lanes != warp.all || doubtful(warp, step, Positions()) != 0)
        [[unlikely]]
      return run_any(warp, step, lanes);
    warp.undefined[step.rows[0]] = 0;
    if (sizeof(Result) == 8) warp.undefined[step.rows[1]] = 0;
    uint32_t* const values = warp.values;
    loop(values + size_t{step.rows[0]} * run_lanes, values + size_t{step.rows[1]} * run_lanes,
         values, run_lanes, step, Positions());
  }

  ASSAY_WIDE [[gnu::noinline]] static void run_any(Warp& warp, const DecodedInstruction& step,
                                                   Mask lanes) {
    if ((doubtful(warp, step, Positions()) & lanes) != 0) [[unlikely]] {
      spread_undefined(warp, step, lanes);
    } else {
      warp.undefined[step.rows[0]] &= ~lanes;
      if (sizeof(Result) == 8) warp.undefined[step.rows[1]] &= ~lanes;
    }
    const size_t width = warp.width;
    for (uint32_t* values = warp.values; lanes != 0; values += run_lanes, lanes >>= run_lanes) {
      alignas(32) std::array<uint32_t, run_lanes> low;
      alignas(32) std::array<uint32_t, run_lanes> high;
      uint32_t* const low_row = values + step.rows[0] * width;
      uint32_t* const high_row = values + step.rows[1] * width;
      const bool whole = static_cast<uint32_t>(lanes) == ~0U;
      loop(whole ? low_row : low.data(), whole ? high_row : high.data(), values, width, step,
           Positions());
      if (whole) continue;
      blend(low_row, low.data(), lanes, run_lanes);
      if (sizeof(Result) == 8) blend(high_row, high.data(), lanes, run_lanes);
    }
  }

  template <size_t... position>
  static Mask doubtful(const Warp& warp, const DecodedInstruction& step,
                       std::index_sequence<position...>) {
    return ((warp.undefined[step.rows[2 + 2 * position]] |
             (sizeof(Arguments) == 8 ? warp.undefined[step.rows[3 + 2 * position]] : 0)) |
            ...);
  }

  template <size_t... position>
  [[gnu::always_inline]] static void loop(uint32_t* low, uint32_t* high, const uint32_t* values,
                                          size_t width, const DecodedInstruction& step,
                                          std::index_sequence<position...>) {
    const std::array lows = {values + step.rows[2 + 2 * position] * width...};
    const std::array highs = {values + step.rows[3 + 2 * position] * width...};
    if constexpr (requires { ByWords<function>::low; }) {
#pragma omp simd
      for (int lane = 0; lane < run_lanes; ++lane) {
        const uint32_t a = lows.front()[lane];
        const uint32_t b = lows.back()[lane];
        const uint32_t upper =
            ByWords<function>::high(a, highs.front()[lane], b, highs.back()[lane]);
        low[lane] = ByWords<function>::low(a, b);
        high[lane] = upper;
      }
      return;
    }
#pragma omp simd
    for (int lane = 0; lane < run_lanes; ++lane) {
      const auto bits = to_bits(function(from_bits<Arguments>(
          lows[position][lane] |
          (sizeof(Arguments) == 8 ? uint64_t{highs[position][lane]} << 32 : 0))...));
      low[lane] = static_cast<uint32_t>(bits);
      if constexpr (sizeof(Result) == 8) high[lane] = bits >> 32;
    }
  }
};

template <auto function>
LaneOperation lanewise(Propagation spread = Propagation::whole) {
  return {has_wide_vectors() ? Lanewise<function>::run : run_scalar, Lanewise<function>::scalar,
          spread};
}

}  // namespace assay::emulator
