// Matrix products with fused epilogues, for any strides and any batch axes. Each rule leaves a
// tile of finished sums in scratch memory, from which one shared epilogue writes the result.
#include <algorithm>
#include <cmath>

#include "backends/cpu/rules.h"
#include "kernel/lanes.h"

namespace assay::cpu {
namespace {

using kernel::Index;
using kernel::ReductionOrder;
using kernel::Value;

int64_t rounded_up(int64_t value, int64_t step) { return (value + step - 1) / step * step; }

/// The size of equal blocks, each a multiple of `step` and about `most` at most, that cover
/// `extent`.
int64_t even_block(int64_t extent, int64_t most, int64_t step) {
  const int64_t blocks = (extent + most - 1) / most;
  return rounded_up((extent + blocks - 1) / blocks, step);
}

/// What schedules and costs need to know of a product, at the typical sizes.
struct Problem {
  int64_t rows, columns, depth;
  double batches;
  int64_t lanes;
  int64_t element_bytes;
  bool left_is_plain;  ///< It needs no conversion.
  bool left_along_depth, left_along_rows, right_along_columns, right_along_depth;  ///< Contiguous.

  Problem(const Region& region, const Target& target, const DimValues& typical) {
    const size_t k = region.frame.size() - 1;
    const auto extent = [&](size_t axis) {
      return std::max<int64_t>(region.frame[axis].evaluate(typical), 1);
    };
    rows = extent(k - 2);
    columns = extent(k - 1);
    depth = extent(k);
    batches = elements({region.frame.begin(), region.frame.end() - 3}, typical);
    lanes = lanes_of(region, target);
    element_bytes = Lowering::lane_bytes(region);
    const View& left = region.views[region.factor_view(0)];
    const View& right = region.views[region.factor_view(1)];
    const Term& product = region.terms[region.core_term()];
    left_is_plain = region.terms[product.operands[0]].op == Op::input &&
                    (!is_float(left.type) || left.type == region.working);
    left_along_depth = left.strides[k] == 1;
    left_along_rows = left.strides[k - 2] == 1;
    right_along_columns = right.strides[k - 1] == 1;
    right_along_depth = right.strides[k] == 1;
  }

  /// The cost of this many vector steps for each product in the batch.
  [[nodiscard]] double seconds(double steps) const {
    return batches * steps * seconds_per_vector_step;
  }
  [[nodiscard]] static double padded(int64_t extent, int64_t step) {
    return static_cast<double>(rounded_up(extent, step));
  }
};

/// The builder of a product's kernel: its batch axes, its operands and its epilogue.
class Product : public Lowering {
 public:
  Product(const Region& lowered, const Target& target)
      : Lowering(lowered, target.vector_bytes, target.fuses),
        k_axis_(frame().size() - 1),
        product_(region.core_term()) {
    for (size_t axis = 0; axis + 2 < k_axis_; ++axis) batch_.push_back(grid_axis(frame()[axis]));
  }

  enum class Lanes : uint8_t { rows, columns, depth, none };

  [[nodiscard]] const Index& rows() const { return frame()[k_axis_ - 2]; }
  [[nodiscard]] const Index& columns() const { return frame()[k_axis_ - 1]; }
  [[nodiscard]] const Index& depth() const { return frame()[k_axis_]; }
  [[nodiscard]] Type type() const { return computed(region.terms[product_].type); }
  [[nodiscard]] ReductionOrder order(
      ReductionOrder::Order how = ReductionOrder::Order::sequential) const {
    return {k_axis_, depth(), how};
  }

  /// A tile that hangs over the edge repeats the last row or column, and its sums are dropped.
  Value left(const Index& row, const Index& k, Lanes lanes = Lanes::none, const Index& count = 1) {
    return factor(0, site(lanes == Lanes::rows ? row : min(row, rows() - 1), 0, k, lanes, count));
  }
  Value right(const Index& k, const Index& column, Lanes lanes, const Index& count) {
    return factor(
        1, site(0, lanes == Lanes::columns ? column : min(column, columns() - 1), k, lanes, count));
  }

  /// Finishes at most `height` by `width` elements from (row, column) on. `sums(i, j)` is where
  /// the vector at that offset is.
  void epilogue(const Index& row, int64_t height, const Index& column, int64_t width,
                const std::function<kernel::Access(const Index&, const Index&)>& sums) {
    loop(min(rows() - row, height), [&](const Index& i) {
      loop(ceil_div(min(columns() - column, width), lanes()), [&](const Index& vector) {
        const Index j = vector * lanes();
        const Site at =
            site(row + i, column + j, 0, Lanes::columns, count_at(columns(), column + j, lanes()));
        TermValues known = {{product_, load(sums(i, j))}};
        write(at, term(region.terms.size() - 1, at, known));
      });
    });
  }

 private:
  [[nodiscard]] Site site(const Index& row, const Index& column, const Index& k, Lanes lanes,
                          const Index& count) const {
    Site at{batch_, std::nullopt, count};
    at.indices.insert(at.indices.end(), {row, column, k});
    if (lanes != Lanes::none) at.lane_axis = k_axis_ - 2 + static_cast<size_t>(lanes);
    return at;
  }

  Value factor(size_t side, const Site& at) {
    TermValues known;
    return term(region.terms[product_].operands[side], at, known);
  }

  size_t k_axis_;
  size_t product_;
  Shape batch_;
};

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
    out_.loop(
        blocks,
        [&](const Index& block) {
          const Index first_k = block * schedule_.block_depth;
          const Index depth = min(out_.depth() - first_k, schedule_.block_depth);
          pack_right(first_k, depth);
          const auto left = left_reader(first_k, depth);
          out_.loop(ceil_div(height_, tile.rows), [&](const Index& band) {
            out_.loop(panels_, [&](const Index& panel) {
              const auto sum_at = [&](const Index& i, const Index& j) {
                return kernel::Access{sums, {resumes ? band : 0, panel, i, j}, 3, lanes_};
              };
              const Accumulators tile_sums(
                  out_, tile, [&](int64_t, int64_t) { return out_.literal(out_.type(), 0); });
              out_.loop(
                  depth,
                  [&](const Index& k) {
                    tile_sums.add_outer_product(
                        [&](int64_t row) { return left(band * tile.rows + row, k); },
                        [&](int64_t vector) {
                          return out_.load({right_, {panel, k, vector * lanes_}, 2, lanes_});
                        });
                  },
                  out_.order());
              out_.when(block - 1, [&] {
                tile_sums.for_each([&](int64_t row, int64_t vector, Value sum) {
                  out_.assign(sum, sum + out_.load(sum_at(row, vector * lanes_)));
                });
              });
              tile_sums.for_each([&](int64_t row, int64_t vector, Value sum) {
                out_.store(sum_at(row, vector * lanes_), sum);
              });
              out_.when(block + 1 - blocks, [&] {
                out_.epilogue(first_row_ + band * tile.rows, tile.rows,
                              first_column_ + panel * panel_, panel_, sum_at);
              });
            });
          });
        },
        out_.order());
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

constexpr int64_t most_skinny_rows = 4;

/// For a few rows: the right operand streams past once, a few of its rows at a time, unpacked.
Lowered lower_streaming(const Region& region, const Target& target, const DimValues& typical) {
  const Problem problem(region, target, typical);
  Product out(region, target);
  const int64_t lanes = out.lanes();
  const int64_t height = std::min(problem.rows, most_skinny_rows);
  const int64_t width =
      even_block(problem.columns, std::clamp<int64_t>(problem.columns / 4, 128, 1024), lanes);
  const Index first_column = out.grid_axis(ceil_div(out.columns(), width)) * width;
  const Index first_row = out.grid_axis(ceil_div(out.rows(), height)) * height;
  const int sums = out.scratch(out.type(), {height, width});
  const auto sum_at = [&](const Index& i, const Index& j) {
    return kernel::Access{sums, {i, j}, 1, lanes};
  };
  const Index vectors = ceil_div(min(out.columns() - first_column, width), lanes);
  out.loop(vectors, [&](const Index& vector) {
    for (int64_t i = 0; i < height; ++i)
      out.store(sum_at(i, vector * lanes), out.literal(out.type(), 0));
  });
  const auto take_terms = [&](const Index& first_k, int64_t terms) {
    std::vector<Value> lefts;
    for (int64_t at = 0; at < terms * height; ++at)
      lefts.push_back(out.left(first_row + at % height, first_k + at / height));
    out.loop(vectors, [&](const Index& vector) {
      const Index column = first_column + vector * lanes;
      const Accumulators tile(out, {height, 1}, [&](int64_t i, int64_t) {
        return out.load(sum_at(i, vector * lanes));
      });
      for (int64_t k = 0; k < terms; ++k) {
        tile.add_outer_product(
            [&](int64_t i) { return lefts[static_cast<size_t>(k * height + i)]; },
            [&](int64_t) {
              return out.right(first_k + k, column, Lanes::columns,
                               out.count_at(out.columns(), column, lanes));
            });
      }
      tile.for_each(
          [&](int64_t i, int64_t, Value sum) { out.store(sum_at(i, vector * lanes), sum); });
    });
  };
  const int64_t together = std::min<int64_t>(target.registers * 5 / 8 / height, 8);
  const Index groups = floor_div(out.depth(), together);
  out.loop(
      groups, [&](const Index& group) { take_terms(group * together, together); }, out.order());
  out.loop(
      out.depth() - groups * together,
      [&](const Index& k) { take_terms(groups * together + k, 1); }, out.order());
  out.epilogue(first_row, height, first_column, width, sum_at);
  return out.lowered();
}

double streaming_cost(const Problem& problem) {
  const int64_t height = std::min(problem.rows, most_skinny_rows);
  const double vectors =
      Problem::padded(problem.columns, problem.lanes) / static_cast<double>(problem.lanes);
  return problem.seconds(static_cast<double>(problem.depth) * vectors *
                         Problem::padded(problem.rows, height) *
                         (1.5 + 3.0 / static_cast<double>(height)));
}

RegisterTile dot_tile(const Problem& problem, const Target& target) {
  const int64_t columns = problem.columns >= 4  ? std::min<int64_t>(4, problem.lanes)
                          : problem.columns > 1 ? 2
                                                : 1;
  return {std::min<int64_t>({problem.rows, target.registers / 2 / columns, 8}), columns};
}

/// For a few rows or columns, with both operands contiguous along K: the lanes share each sum.
Lowered lower_dots(const Region& region, const Target& target, const DimValues& typical) {
  const RegisterTile tile = dot_tile(Problem(region, target, typical), target);
  Product out(region, target);
  const int64_t lanes = out.lanes();
  const Index first_column = out.grid_axis(ceil_div(out.columns(), lanes)) * lanes;
  const Index first_row = out.grid_axis(ceil_div(out.rows(), tile.rows)) * tile.rows;
  const int sums = out.scratch(out.type(), {tile.rows, lanes});
  const auto sum_at = [&](const Index& i, const Index& j) {
    return kernel::Access{sums, {i, j}, 1, lanes};
  };
  const Value zero = out.literal(out.type(), 0);
  for (int64_t i = 0; i < tile.rows; ++i) out.store(sum_at(i, 0), zero);
  out.loop(
      ceil_div(min(out.columns() - first_column, lanes), tile.vectors), [&](const Index& group) {
        const Accumulators dots(out, tile, [&](int64_t, int64_t) { return zero; });
        const auto take_terms = [&](const Index& k, const Index& count) {
          // Idle lanes are zeroed on both sides: a conversion or a repeated element could fill
          // them.
          const auto live = [&](Value factor) {
            return count == lanes ? factor : select(out.lanes_below(count), factor, zero);
          };
          dots.add_outer_product(
              [&](int64_t i) { return live(out.left(first_row + i, k, Lanes::depth, count)); },
              [&](int64_t j) {
                return live(
                    out.right(k, first_column + group * tile.vectors + j, Lanes::depth, count));
              });
        };
        const Index whole = floor_div(out.depth(), lanes);
        const ReductionOrder order = out.order(ReductionOrder::Order::lane_tree);
        out.loop(
            whole, [&](const Index& step) { take_terms(step * lanes, lanes); }, order);
        out.loop(
            min(out.depth() - whole * lanes, 1),
            [&](const Index&) { take_terms(whole * lanes, out.depth() - whole * lanes); }, order);
        dots.for_each([&](int64_t i, int64_t j, Value dot) {
          out.store({sums, {i, group * tile.vectors + j}}, lane_sum(dot));
        });
      });
  out.epilogue(first_row, tile.rows, first_column, lanes, sum_at);
  return out.lowered();
}

double dots_cost(const Problem& problem, const Target& target) {
  const RegisterTile tile = dot_tile(problem, target);
  const auto per_load = [&](bool contiguous) {
    return contiguous ? 2.0 : 2.0 * static_cast<double>(problem.lanes);
  };
  const double each_step = 1 +
                           per_load(problem.left_along_depth) / static_cast<double>(tile.vectors) +
                           per_load(problem.right_along_depth) / static_cast<double>(tile.rows);
  constexpr double steps_to_fold_lanes = 12;
  return problem.seconds(Problem::padded(problem.rows, tile.rows) *
                         Problem::padded(problem.columns, tile.vectors) *
                         (Problem::padded(problem.depth, problem.lanes) /
                              static_cast<double>(problem.lanes) * each_step +
                          steps_to_fold_lanes));
}

}  // namespace

std::vector<Rule> matmul_rules(const Target& target) {
  const auto rule = [&target](RuleDeclaration declaration, auto cost, auto lower) {
    return Rule{std::move(declaration),
                [&target, cost](const Region& region, const DimValues& typical) {
                  return cost(Problem(region, target, typical), target) +
                         memory_seconds(region, typical);
                },
                [&target, lower](const Region& region, const DimValues& typical) {
                  return lower(region, target, typical);
                }};
  };
  const auto lower_packed = [](const Region& region, const Target& on, const DimValues& typical) {
    return PackedKernel(region, on, typical).lower();
  };
  return {
      rule(declare("cpu.matmul.packed", {Pattern::matmul}), packed_cost, lower_packed),
      rule(
          declare("cpu.matmul.streaming", {Pattern::matmul}, Layouts::right_rows_contiguous),
          [](const Problem& problem, const Target&) { return streaming_cost(problem); },
          lower_streaming),
      rule(declare("cpu.matmul.dots", {Pattern::matmul}), dots_cost, lower_dots),
  };
}

}  // namespace assay::cpu
