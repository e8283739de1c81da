#include "backends/cpu/matmul/valuations.h"

#include "kernel/builders/lanes.h"

namespace assay::cpu {
namespace {

using kernel::Index;
using kernel::Value;

/// Modulo 2^64. Each of Newton's steps doubles the bits that are right.
uint64_t inverse_of_odd(uint64_t odd) {
  uint64_t inverse = odd;
  while (inverse * odd != 1) inverse *= 2 - inverse * odd;
  return inverse;
}

}  // namespace

TileValuations::TileValuations(Product& out, SkippedTiles tiles, std::array<int64_t, 3> block,
                               std::array<Index, 2> place)
    : out_(out),
      tiles_(tiles),
      widths_{tiles.rows, tiles.columns},
      per_block_{block[0] / tiles.rows, block[1] / tiles.columns, block[2] / tiles.depth},
      place_(std::move(place)),
      precision_(out.region.core->domain.exponent) {
  const Type type = out.type();
  for (const size_t side : {0, 1}) {
    Shape shape(out.iteration_space().begin(), out.iteration_space().end() - 3);
    shape.push_back(ceil_div(side == 0 ? out.rows() : out.columns(), widths_[side]));
    shape.push_back(ceil_div(out.depth(), tiles.depth));
    // Only tasks write them, and there are none if the other operand has no lines.
    shape.insert(shape.begin(), min(side == 0 ? out.columns() : out.rows(), 1));
    reported_[side] =
        out.add_buffer({kernel::Buffer::Role::output, Type::u8, shape, row_major_strides(shape)});
  }
  for (const size_t side : {0, 1})
    found_[side] = out.scratch(type, {per_block_[side] + 1, per_block_[2]});
  tests_ = out.scratch(type, {precision_ + 1, 2});
  // Multiplying by an odd number's inverse takes its multiples, and only those, to the least words.
  const auto greatest = static_cast<uint64_t>(greatest_value(type));
  const uint64_t prime = out.region.core->domain.base;
  uint64_t power = 1;
  for (int exponent = 0; exponent <= precision_; ++exponent, power *= prime) {
    const uint64_t multiplier =
        prime == 2 ? (exponent == 0 ? 0 : (greatest >> exponent) + 1) : inverse_of_odd(power);
    out.store({tests_, {exponent, 0}}, out.literal(type, multiplier & greatest));
    out.store({tests_, {exponent, 1}}, out.literal(type, prime == 2 ? 0 : greatest / power));
  }
  out.cite("valuation_skip_preserves_product");
  out.cite("divisibility_by_inverse");
}

Value TileValuations::indivisible(Value residues, const Index& exponent) {
  const Value limit = out_.load({tests_, {exponent, 1}});
  return limit < residues * out_.load({tests_, {exponent, 0}});
}

Value TileValuations::least_valuation(Value residues) {
  const Value valuations = out_.variable(residues.like(precision_));
  out_.loop(precision_, [&](const Index& below) {
    out_.assign(valuations, valuations - convert(indivisible(residues, below + 1), residues.type));
  });
  Value least = valuations;
  for (int distance = out_.lanes() / 2; distance > 0; distance /= 2)
    least = lesser_of(least, exchanged(least, distance));
  return least;
}

Value TileValuations::of_tile(size_t side, const Index& line, const Index& k) {
  const Value least = out_.variable(out_.literal(out_.type(), precision_));
  const Index lines = min((side == 0 ? out_.rows() : out_.columns()) - line, widths_[side]);
  const Index terms = min(out_.depth() - k, tiles_.depth);
  const bool along_depth = out_.lies_along_depth(side);
  const auto for_each_vector = [&](const Index& run, const std::function<void(Value)>& use) {
    out_.loop(ceil_div(along_depth ? terms : lines, out_.lanes()), [&](const Index& vector) {
      const Index at = vector * out_.lanes();
      // A left tile's rows end within a vector.
      const Index count = along_depth ? out_.count_at(out_.depth(), k + at, out_.lanes())
                          : side == 0 ? lines - at
                                      : out_.count_at(out_.columns(), line + at, out_.lanes());
      use(out_.operand(side, line + (along_depth ? run : at), k + (along_depth ? at : run),
                       along_depth, count));
    });
  };
  // A tile with a unit is left at the end of that run. In others few vectors lower the valuation,
  // and the rest cost one multiplication each.
  out_.loop(along_depth ? lines : terms, [&](const Index& run) {
    out_.when_any(least.like(0) < least, [&] {
      const Index exponent = out_.bind(least, precision_ + 1);
      if (side == 1 && !along_depth) {
        for (int64_t j = 0; j < tiles_.columns; j += 64 / byte_size(out_.type()))
          out_.prefetch_operand(1, line + j, k + run + 8);
      }
      for_each_vector(run, [&](Value residues) {
        out_.when_any(indivisible(residues, exponent), [&] {
          out_.when_any(indivisible(residues, out_.bind(least, precision_ + 1)),
                        [&] { out_.assign(least, least_valuation(residues)); });
        });
      });
    });
  });
  return least;
}

void TileValuations::find(const Index& block, const Index& chunks,
                          const std::array<Index, 2>& counts) {
  for (const size_t side : {0, 1}) {
    const auto least_at = [&](const Index& chunk) {
      return kernel::Access{found_[side], {per_block_[side], chunk}};
    };
    out_.loop(chunks, [&](const Index& chunk) {
      out_.store(least_at(chunk), out_.literal(out_.type(), precision_));
    });
    out_.loop(counts[side], [&](const Index& tile) {
      out_.loop(chunks, [&](const Index& chunk) {
        const Index across = place_[side] * per_block_[side] + tile;
        const Index along = block * per_block_[2] + chunk;
        const Value valuation = of_tile(side, across * widths_[side], along * tiles_.depth);
        out_.store({found_[side], {tile, chunk}}, valuation);
        out_.store(least_at(chunk), lesser_of(valuation, out_.load(least_at(chunk))));
        // Every task that reads the tile finds the same, and the last reports it.
        const Index others = ceil_div(side == 0 ? out_.columns() : out_.rows(),
                                      per_block_[1 - side] * widths_[1 - side]);
        out_.when(place_[1 - side] + 1 - others, [&] {
          Shape indices = out_.batch();
          indices.insert(indices.begin(), 0);
          indices.insert(indices.end(), {across, along});
          out_.store({reported_[side], indices}, convert(valuation, Type::u8));
        });
      });
    });
  }
}

Value TileValuations::survives(const std::optional<Index>& left, const std::optional<Index>& right,
                               const Index& chunk) {
  const Value first = out_.load({found_[0], {left.value_or(per_block_[0]), chunk}});
  const Value sum = first + out_.load({found_[1], {right.value_or(per_block_[1]), chunk}});
  return sum < sum.like(precision_);
}

}  // namespace assay::cpu
