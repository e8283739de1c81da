// Where a warp's registers hold the elements of a matrix, and the way from there to a product.
#pragma once

#include "emulator/instructions/matrix/product.h"

namespace assay::emulator {

/// Where one element of a fragment is.
struct Spot {
  Operand word;  ///< Two words, for f64.
  int lane = 0;
  int shift = 0;
  int bits = 0;
};

/// A, or B with its columns as rows.
struct Factor {
  const Operand* words;
  int rows;
  PtxType type;

  [[nodiscard]] Spot at(int row, int depth) const {
    const int each_lane = std::max(32 / type.bits, 1);
    const int tile = depth / (4 * each_lane) * (rows / 8) + row / 8;
    const int lane = row % 8 * 4 + depth / each_lane % 4;
    if (type.bits == 64) return {{words[2 * tile].low, words[2 * tile + 1].low, 64}, lane, 0, 64};
    return {words[tile], lane, depth % each_lane * type.bits, type.bits};
  }
};

/// C or D. Each lane has two neighbours in a row of each 8 by 8 tile.
struct Sums {
  const Operand* words;
  int rows;
  PtxType type;

  [[nodiscard]] Spot at(int row, int column) const {
    const int tile = column / 8 * (rows / 8) + row / 8;
    const int lane = row % 8 * 4 + column % 8 / 2;
    const int index = 2 * tile + column % 2;
    if (type.bits == 64) return {{words[2 * index].low, words[2 * index + 1].low, 64}, lane, 0, 64};
    return type.bits == 32 ? Spot{words[index], lane, 0, 32}
                           : Spot{words[tile], lane, column % 2 * 16, 16};
  }
};

inline uint64_t bits_at(const Warp& warp, const Spot& spot) {
  return warp.get(spot.word, spot.lane) >> spot.shift & low_bits(spot.bits);
}

inline void put(Warp& warp, const Spot& spot, uint64_t bits) {
  const uint64_t others = warp.get(spot.word, spot.lane) & ~(low_bits(spot.bits) << spot.shift);
  warp.set(spot.word, spot.lane, others | (bits & low_bits(spot.bits)) << spot.shift);
}

/// Each element is a `type`, `shift` bits up in what the fragment's own type holds.
ProductFactor load_factor(const Warp& warp, const DecodedInstruction& step, const Factor& factor,
                          int depth, PtxType type, int shift = 0);

ProductSums load_sums(const Warp& warp, const Sums& sums, int columns);

/// Gives the results, which the registers hold already, their definedness and their shadows.
void mark_sums(Warp& warp, const DecodedInstruction& step, const Sums& sums,
               const ProductSums& results);

void store_sums(Warp& warp, const DecodedInstruction& step, const Sums& sums,
                const ProductSums& results);

}  // namespace assay::emulator
