// The general matrix product: packed panels, and a tile of sums in registers.
#include <cmath>

#include "backends/cpu/product.h"
#include "kernel/lanes.h"

namespace assay::cpu {
namespace {

using kernel::Index;
using kernel::Value;
using Lanes = Product::Lanes;

/// A task takes `block_rows` by `block_columns` of the result, `block_depth` terms at a time.
struct PackedSchedule {
  RegisterTile tile;
  int64_t block_rows, block_columns, block_depth;
  bool packs_left;

  PackedSchedule(const Problem& problem, const Target& target)
      : tile(RegisterTile::fitting(target, (problem.columns + problem.lanes - 1) / problem.lanes)),
        packs_left(!problem.left_is_plain || !problem.left_along_depth) {
    tile.rows = std::min(tile.rows, problem.rows);
    const int64_t panel = tile.vectors * problem.lanes;
    block_columns = even_block(problem.columns, packs_left ? 256 : 128, panel);
    block_rows = even_block(problem.rows, packs_left ? 192 : 1024, tile.rows);
    // Smaller blocks repeat more packing, but give idle threads something to do.
    const auto tasks = [&] {
      return problem.batches *
             std::ceil(static_cast<double>(problem.rows) / static_cast<double>(block_rows)) *
             std::ceil(static_cast<double>(problem.columns) / static_cast<double>(block_columns));
    };
    constexpr double enough_tasks = 16;
    while (tasks() < enough_tasks && block_columns > (packs_left ? 2 : 1) * panel)
      block_columns = rounded_up(block_columns / 2, panel);
    while (tasks() < enough_tasks && block_rows > 256)
      block_rows = rounded_up(block_rows / 2, tile.rows);
    // The packed block of the right operand stays in the second-level cache.
    constexpr int64_t packed_bytes = 512 << 10;
    block_depth =
        even_block(problem.depth,
                   std::min<int64_t>(packed_bytes / problem.element_bytes / block_columns, 1024),
                   problem.lanes);
  }
};

class PackedKernel {
 public:
  PackedKernel(const Region& region, const Target& target, const DimValues& typical)
      : problem_(region, target, typical),
        schedule_(problem_, target),
        out_(region, target),
        lanes_(out_.lanes()),
        panel_(schedule_.tile.vectors * lanes_),
        first_row_(out_.grid_axis(ceil_div(out_.rows(), schedule_.block_rows)) *
                   schedule_.block_rows),
        first_column_(out_.grid_axis(ceil_div(out_.columns(), schedule_.block_columns)) *
                      schedule_.block_columns),
        height_(min(out_.rows() - first_row_, schedule_.block_rows)),
        panels_(ceil_div(min(out_.columns() - first_column_, schedule_.block_columns), panel_)),
        right_(out_.scratch(out_.type(),
                            {schedule_.block_columns / panel_, schedule_.block_depth, panel_})) {}

  Lowered lower() {
    const Index blocks = max(ceil_div(out_.depth(), schedule_.block_depth), 1);
    const bool resumes = blocks != 1;
    const RegisterTile& tile = schedule_.tile;
    const int64_t tiles_kept = resumes ? schedule_.block_rows / tile.rows : 1;
    const int sums = out_.scratch(
        out_.type(), {tiles_kept, schedule_.block_columns / panel_, tile.rows, panel_});
    // Otherwise each block starts from zero, which errs less.
    const bool in_one_chain = out_.region.reproducible;
    Shape earlier = out_.frame();
    earlier.back() = blocks - 1;
    const int carried = out_.add_fold({"the sum of the blocks", earlier, earlier.size() - 1});
    out_.loop(blocks, [&](const Index& block) {
      const Index first_k = block * schedule_.block_depth;
      const Index depth = min(out_.depth() - first_k, schedule_.block_depth);
      pack_right(first_k, depth);
      const auto left = left_reader(first_k, depth);
      out_.loop(ceil_div(height_, tile.rows), [&](const Index& band) {
        out_.loop(panels_, [&](const Index& panel) {
          const auto sum_at = [&](const Index& i, const Index& j) {
            return kernel::Access{sums, {resumes ? band : 0, panel, i, j}, 3, lanes_};
          };
          const auto terms_at = [&](const Index& k, std::optional<int> fold) {
            return [&, k, fold](int64_t row, int64_t vector) {
              return out_.terms(first_row_ + band * tile.rows + row,
                                first_column_ + panel * panel_ + vector * lanes_, k, Lanes::columns,
                                lanes_, fold);
            };
          };
          const Accumulators tile_sums(
              out_, tile, [&](int64_t, int64_t) { return out_.literal(out_.type(), 0); });
          const auto add_earlier_blocks = [&] {
            out_.when(block - 1, [&] {
              tile_sums.for_each([&](int64_t row, int64_t vector, Value sum) {
                const Value kept = out_.load(sum_at(row, vector * lanes_));
                out_.assign(sum, in_one_chain ? kept : sum + kept,
                            terms_at(block - 1, carried)(row, vector));
              });
            });
          };
          if (in_one_chain) add_earlier_blocks();
          out_.loop(depth, [&](const Index& k) {
            tile_sums.add_outer_product(
                [&](int64_t row) { return left(band * tile.rows + row, k); },
                [&](int64_t vector) {
                  return out_.load({right_, {panel, k, vector * lanes_}, 2, lanes_});
                },
                terms_at(first_k + k, {}));
          });
          if (!in_one_chain) add_earlier_blocks();
          tile_sums.for_each([&](int64_t row, int64_t vector, Value sum) {
            out_.store(sum_at(row, vector * lanes_), sum);
          });
          out_.when(block + 1 - blocks, [&] {
            out_.epilogue(first_row_ + band * tile.rows, tile.rows, first_column_ + panel * panel_,
                          panel_, sum_at);
          });
        });
      });
    });
    return out_.lowered();
  }

 private:
  void pack_right(const Index& first_k, const Index& depth) {
    if (problem_.right_along_columns || !problem_.right_along_depth) {
      out_.loop(depth, [&](const Index& k) {
        out_.loop(panels_, [&](const Index& panel) {
          for (int64_t j = 0; j < panel_; j += lanes_) {
            const Index column = first_column_ + panel * panel_ + j;
            out_.store({right_, {panel, k, j}, 2, lanes_},
                       out_.right(first_k + k, column, Lanes::columns,
                                  out_.count_at(out_.columns(), column, panel_)));
          }
        });
      });
      return;
    }
    // A transposed operand is read along its own rows, and turned in registers.
    out_.loop(panels_, [&](const Index& panel) {
      out_.loop(schedule_.tile.vectors, [&](const Index& vector) {
        out_.loop(ceil_div(depth, lanes_), [&](const Index& step) {
          const Index k = step * lanes_;
          std::vector<Value> square;
          square.reserve(lanes_);
          for (int64_t j = 0; j < lanes_; ++j) {
            square.push_back(
                out_.right(first_k + k, first_column_ + panel * panel_ + vector * lanes_ + j,
                           Lanes::depth, out_.count_at(out_.depth(), first_k + k, lanes_)));
          }
          int64_t i = 0;
          for (const Value turned : transposed(square))
            out_.store({right_, {panel, k + i++, vector * lanes_}, 2, lanes_}, turned);
        });
      });
    });
  }

  /// Gives the left operand's element at a row and a term within the block.
  std::function<Value(const Index&, const Index&)> left_reader(const Index& first_k,
                                                               const Index& depth) {
    if (!schedule_.packs_left) {
      return [this, first_k](const Index& row, const Index& k) {
        return out_.left(first_row_ + row, first_k + k);
      };
    }
    // The copy keeps the operand's own order. One more vector in each line keeps the lines from
    // all falling into one set of the cache.
    const Index padded_height = ceil_div(height_, schedule_.tile.rows) * schedule_.tile.rows;
    if (problem_.left_along_rows && !problem_.left_along_depth) {
      const int left = out_.scratch(
          out_.type(),
          {schedule_.block_depth, rounded_up(schedule_.block_rows, 2 * lanes_) + lanes_});
      out_.loop(depth, [&](const Index& k) {
        out_.loop(ceil_div(padded_height, lanes_), [&](const Index& vector) {
          const Index row = first_row_ + vector * lanes_;
          out_.store({left, {k, vector * lanes_}, 1, lanes_},
                     out_.left(row, first_k + k, Lanes::rows, out_.rows() - row));
        });
      });
      return [this, left](const Index& row, const Index& k) { return out_.load({left, {k, row}}); };
    }
    const int left =
        out_.scratch(out_.type(), {schedule_.block_rows, schedule_.block_depth + lanes_});
    out_.loop(padded_height, [&](const Index& row) {
      out_.loop(ceil_div(depth, lanes_), [&](const Index& vector) {
        const Index k = first_k + vector * lanes_;
        out_.store(
            {left, {row, vector * lanes_}, 1, lanes_},
            out_.left(first_row_ + row, k, Lanes::depth, out_.count_at(out_.depth(), k, lanes_)));
      });
    });
    return [this, left](const Index& row, const Index& k) { return out_.load({left, {row, k}}); };
  }

  Problem problem_;
  PackedSchedule schedule_;
  Product out_;
  int64_t lanes_;
  int64_t panel_;  ///< The columns of one register tile.
  Index first_row_;
  Index first_column_;
  Index height_;
  Index panels_;
  int right_;
};

double packed_cost(const Problem& problem, const Target& target) {
  const PackedSchedule schedule(problem, target);
  const double vectors = Problem::padded(problem.columns, schedule.tile.vectors * problem.lanes) /
                         static_cast<double>(problem.lanes);
  const double row_blocks =
      std::ceil(static_cast<double>(problem.rows) / static_cast<double>(schedule.block_rows));
  const double packing = problem.right_along_columns ? 8
                         : problem.right_along_depth ? 12
                                                     : 2.0 * static_cast<double>(problem.lanes);
  const double loads = schedule.tile.vectors == 1 ? 1.3 : 1;
  return problem.seconds(
      static_cast<double>(problem.depth) * vectors *
      (loads * Problem::padded(problem.rows, schedule.tile.rows) + packing * row_blocks));
}

Lowered lower_packed(const Region& region, const Target& target, const DimValues& typical) {
  return PackedKernel(region, target, typical).lower();
}

}  // namespace

std::vector<Rule> packed_matmul_rules(const Target& target) {
  return {matmul_rule(target, reproducing(declare("cpu.matmul.packed", {Pattern::matmul})),
                      packed_cost, lower_packed)};
}

}  // namespace assay::cpu
