#include "emulator/instructions/matrix/registers.h"

namespace assay::emulator {
namespace {

Shadow undefined_part(const Warp& warp, const Spot& spot) {
  if (!has(warp.doubtful(spot.word), spot.lane)) return {};
  Shadow shadow = shadow_of(warp, spot.word, spot.lane);
  shadow.bits = shadow.bits >> spot.shift & low_bits(spot.bits);
  return shadow;
}

/// Calls `visit` with each element's place in row-major order and in the fragment.
template <class Visit>
void for_each_sum(const Sums& sums, int columns, const Visit& visit) {
  for (int row = 0; row < sums.rows; ++row) {
    for (int column = 0; column < columns; ++column)
      visit(row * columns + column, sums.at(row, column));
  }
}

/// The same for 32-bit sums, with only the word.
template <class Visit>
void for_each_word(const Warp& warp, const Sums& sums, int columns, const Visit& visit) {
  const Operand* word = sums.words;
  for (int left = 0; left < columns; left += 8) {
    for (int top = 0; top < sums.rows; top += 8, word += 2) {
      for (int odd = 0; odd < 2; ++odd) {
        uint32_t* const row = warp.row(word[odd].low);
#pragma GCC unroll 32
        for (int lane = 0; lane < run_lanes; ++lane)
          visit((top + lane / 4) * columns + left + lane % 4 * 2 + odd, row[lane]);
      }
    }
  }
}

std::span<const Operand> words_of(const Sums& sums, int columns) {
  return {sums.words, static_cast<size_t>(sums.rows) * columns * sums.type.bits / 1024};
}

}  // namespace

ProductFactor load_factor(const Warp& warp, const DecodedInstruction& step, const Factor& factor,
                          int depth, PtxType type, int shift) {
  ProductFactor loaded(*warp.run, factor.rows, depth, type);
  for (int row = 0; row < factor.rows; ++row) {
    for (int term = 0; term < depth; ++term) {
      Spot spot = factor.at(row, term);
      spot.shift += shift;
      spot.bits = type.bits;
      const uint64_t bits = bits_at(warp, spot);
      loaded.values[row * depth + term] = factor_value(bits, type);
      loaded.spoil(row, undefined_part(warp, spot));
      if (!loaded.shadows.empty()) {
        ShadowCells cells = cells_leaving(warp, spot.word, spot.lane);
        ShadowCell& own = cells[spot.shift / 16];
        // An element's first byte is its cell's first.
        if (spot.shift % 16 >= 8) std::swap(own.bytes[0], own.bytes[1]);
        loaded.set_shadow(warp, step, row * depth + term, &own, bits);
      }
    }
  }
  return loaded;
}

ProductSums load_sums(const Warp& warp, const Sums& sums, int columns) {
  ProductSums loaded(*warp.run, sums.rows, columns, sums.type);
  const bool is_defined = std::ranges::all_of(
      words_of(sums, columns), [&](const Operand& word) { return warp.doubtful(word) == 0; });
  if (is_defined && sums.type.bits == 32 && loaded.sums.empty()) {
    for_each_word(warp, sums, columns,
                  [&](int index, uint32_t word) { loaded.bits[index] = word; });
    return loaded;
  }
  for_each_sum(sums, columns, [&](int index, const Spot& spot) {
    loaded.bits[index] = bits_at(warp, spot);
    loaded.spoil(index, undefined_part(warp, spot));
    if (loaded.sums.empty()) return;
    loaded.sums[index].add(operand_in(*warp.run,
                                      &cells_leaving(warp, spot.word, spot.lane)[spot.shift / 16],
                                      bits_at(warp, spot), sums.type.kind));
  });
  return loaded;
}

void mark_sums(Warp& warp, const DecodedInstruction& step, const Sums& sums,
               const ProductSums& results) {
  for (const Operand& word : words_of(sums, results.columns)) warp.undefined[word.low] = 0;
  if (results.undefined.empty() && results.sums.empty()) return;
  for_each_sum(sums, results.columns, [&](int index, const Spot& spot) {
    if (!results.undefined.empty() && results.undefined[index].bits != 0) {
      Shadow shadow = results.undefined[index].smeared();
      shadow.bits = low_bits(spot.bits) << spot.shift;
      shadow |= shadow_of(warp, spot.word, spot.lane);
      set_shadow(warp, spot.word, spot.lane, shadow);
    }
    if (results.sums.empty()) return;
    const uint64_t bits = bits_at(warp, spot);
    const Kind kind = sums.type.kind;
    ShadowCells cells = cells_of(warp, spot.word, spot.lane);
    put_float(&cells[spot.shift / 16], bits, kind,
              results.sums[index].rounded(warp, step, value_in(bits, kind), kind));
    set_cells(warp, spot.word, spot.lane, cells);
  });
}

void store_sums(Warp& warp, const DecodedInstruction& step, const Sums& sums,
                const ProductSums& results) {
  if (sums.type.bits == 32) {
    for_each_word(warp, sums, results.columns,
                  [&](int index, uint32_t& word) { word = results.bits[index]; });
  } else {
    for_each_sum(sums, results.columns,
                 [&](int index, const Spot& spot) { put(warp, spot, results.bits[index]); });
  }
  mark_sums(warp, step, sums, results);
}

}  // namespace assay::emulator
