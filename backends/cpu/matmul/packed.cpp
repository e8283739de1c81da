// The general matrix product: packed panels, and a tile of sums in registers.
#include <bit>

#include "backends/cpu/matmul/packed_operands.h"
#include "backends/cpu/matmul/packed_schedule.h"
#include "backends/cpu/matmul/panels.h"

namespace assay::cpu {
namespace {

using kernel::Access;
using kernel::Index;
using kernel::Value;
using Left = PackedSchedule::Left;

/// A step is one instruction's worth of a sum's terms. A band is the rows of one register tile, and
/// a panel its columns.
class PackedKernel {
 public:
  PackedKernel(const Region& region, const Target& target, const DimValues& typical,
               bool transposed, std::optional<Type> narrow, const ScheduleVariant& variant)
      : target_(target),
        transposed_(transposed),
        group_(PackedOperands::group_of(narrow)),
        problem_(region, target, typical, transposed),
        schedule_(schedule_for(region, variant)),
        tile_(schedule_.tile),
        out_(region, target, {.transposed = transposed, .padded = group_ > 1}),
        lanes_(out_.lanes()),
        panel_(tile_.vectors * lanes_),
        block_steps_(schedule_.block_depth / group_),
        first_row_(out_.grid_axis(ceil_div(out_.rows(), schedule_.block_rows)) *
                   schedule_.block_rows),
        first_column_(out_.grid_axis(ceil_div(out_.columns(), schedule_.block_columns)) *
                      schedule_.block_columns),
        height_(part_of(out_.rows(), first_row_, schedule_.block_rows)),
        panels_(ceil_div(part_of(out_.columns(), first_column_, schedule_.block_columns), panel_)),
        blocks_(max(ceil_div(out_.depth(), schedule_.block_depth), 1)),
        factors_(out_, narrow),
        prefetches_result_(!problem_.result_along_rows &&
                           is_worth_prefetching(region.result, target, typical)) {}

  Lowered lower() {
    const int64_t most_panels = schedule_.block_columns / panel_;
    if (schedule_.keeps_right) right_ = declare_kept_right(out_, kernel::Buffer::Role::input);
    const bool keeps_sums = blocks_ != 1 || problem_.result_along_rows;
    sums_ = out_.scratch(factors_.sums(), {keeps_sums ? most_panels : 1,
                                           keeps_sums ? schedule_.block_rows : tile_.rows, panel_});
    Shape earlier = out_.iteration_space();
    earlier.back() = blocks_ - 1;
    carried_ = out_.add_reduction({"the sum of the blocks", earlier, earlier.size() - 1});
    // Each block's sum is one term of the running sums, unless they make one chain.
    const int64_t run =
        out_.region.reproducible ? reproducible_run / schedule_.block_depth : terms_in_a_run;
    if (out_.may_be_long() &&
        out_.region.may_sum_more_than(run * schedule_.block_depth,
                                      out_.region.iteration_space.back(), factors_.sums()))
      totals_ = {out_, sums_, blocks_, run};
    if (panel_ * problem_.element_bytes >= 2 * line_bytes) bypass_cache_if_large(out_, target_);
    out_.loop(blocks_, [&](const Index& block) {
      block_ = block;
      first_k_ = block * schedule_.block_depth;
      steps_ = ceil_div(part_of(out_.depth(), first_k_, schedule_.block_depth), group_);
      if (schedule_.packs_right && !schedule_.keeps_right)
        factors_.while_reading(1, [&] { pack_right(most_panels); });
      if (factors_.left_offset()) sum_offsets(most_panels);
      if (schedule_.left == Left::by_block) factors_.while_reading(0, [&] { pack_left_block(); });
      out_.loop(ceil_div(height_, tile_.rows), [&](const Index& band) {
        if (schedule_.left == Left::by_band)
          factors_.while_reading(0, [&] { pack_left_band(band); });
        needs_care_ = factors_.needs_care();
        out_.loop(panels_, [&](const Index& panel) {
          multiply(band, panel, [&](const Index& i, const Index& j) {
            return Access{sums_,
                          {keeps_sums ? panel : 0, keeps_sums ? band * tile_.rows + i : i, j},
                          2,
                          lanes_};
          });
        });
      });
      out_.when(blocks_ - 2 - block, [&] { totals_.after(block); });
    });
    out_.loop(problem_.result_along_rows ? panels_ : 0, [&](const Index& panel) {
      out_.transposed_epilogue(first_row_, height_, first_column_ + panel * panel_, panel_,
                               [&](const Index& i, const Index& j) {
                                 return Access{sums_, {panel, i, j}, 2, lanes_};
                               });
    });
    return schedule_.keeps_right ? in_order({pack_right_once(), out_.lowered()}) : out_.lowered();
  }

 private:
  [[nodiscard]] PackedSchedule schedule_for(const Region& region,
                                            const ScheduleVariant& variant) const {
    PackedSchedule schedule(problem_, target_, group_, variant);
    // The contract says where a run ends, and a block must end there too.
    if (region.reproducible &&
        region.may_sum_more_than(reproducible_run, region.iteration_space.back(), region.working))
      schedule.block_depth =
          static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(schedule.block_depth)));
    return schedule;
  }

  /// The elements from `first` on, for a vector that goes no further than a block does.
  [[nodiscard]] Index count_along_depth(const Index& first) const {
    const int64_t width = lanes_ * group_;
    const bool whole =
        schedule_.block_depth % width == 0 && out_.depth().constant().value_or(1) % width == 0;
    return whole ? width : out_.depth() - first;
  }

  void multiply(const Index& band, const Index& panel, const Product::Sums& sum_at) {
    const Index row = first_row_ + band * tile_.rows;
    const Index column = first_column_ + panel * panel_;
    const auto terms_at = [&](const Index& k, int64_t count, std::optional<int> reduction) {
      return [=, this](int64_t i, int64_t vector) {
        kernel::Terms terms = out_.terms(row + i, column + vector * lanes_, k,
                                         Product::Lanes::columns, lanes_, reduction);
        terms.counts.back() = count;
        return terms;
      };
    };
    const auto initial = [&](int64_t, int64_t vector) {
      return factors_.left_offset() ? out_.load({offsets_, {panel, vector * lanes_}, 1, lanes_})
                                    : out_.literal(factors_.sums(), 0);
    };
    const auto take = [&](const Accumulators& sums, const Index& step,
                          std::optional<int> reduction) {
      sums.add_outer_product([&](int64_t i) { return left(band, i, step); },
                             [&](int64_t vector) { return right(panel, vector, step); },
                             terms_at(first_k_ + step * group_, group_, reduction));
    };
    const Accumulators sums(out_, tile_, initial,
                            std::bind_front(&PackedOperands::multiply_add, &factors_));
    // Otherwise each block starts from zero, which errs less.
    const bool in_one_chain = out_.region.reproducible;
    const auto add_earlier_blocks = [&] {
      out_.when(block_ - 1, [&] {
        sums.for_each([&](int64_t i, int64_t vector, Value sum) {
          const Value kept = out_.load(sum_at(i, vector * lanes_));
          out_.assign(sum, in_one_chain ? kept : sum + kept,
                      terms_at(block_ - 1, 1, carried_)(i, vector));
        });
      });
    };
    if (in_one_chain) add_earlier_blocks();
    if (prefetches_result_)
      out_.when(block_ + 1 - blocks_,
                [&] { out_.prefetch_result(row, tile_.rows, column, panel_); });
    for_each_step(band, panel, [&](const Index& step) { take(sums, step, {}); });
    if (needs_care_) {
      const int again = out_.another_product_reduction();
      out_.allow_skips(again);
      out_.when_any(*needs_care_, [&] {
        const Accumulators careful(out_, tile_, initial, PackedOperands::multiply_add_with_care);
        out_.loop(steps_, [&](const Index& step) { take(careful, step, again); });
        sums.assign(careful);
      });
    }
    if (!in_one_chain) add_earlier_blocks();
    sums.for_each(
        [&](int64_t i, int64_t vector, Value sum) { out_.store(sum_at(i, vector * lanes_), sum); });
    out_.when(block_ + 1 - blocks_, [&] {
      totals_.finish([&](const auto& each) {
        out_.loop(tile_.rows, [&](const Index& i) {
          for (int64_t j = 0; j < panel_; j += lanes_) each(sum_at(i, j));
        });
      });
      if (problem_.result_along_rows) return;
      out_.epilogue(row, tile_.rows, column, panel_, sum_at,
                    interleaving(out_.region, target_, tile_.vectors) > 1);
    });
  }

  /// In runs, between which the next block's source is asked for, a few cache lines at a time.
  void for_each_step(const Index& band, const Index& panel,
                     const std::function<void(const Index&)>& take) {
    const int64_t bands = schedule_.block_rows / tile_.rows;
    const bool has_digits = schedule_.left == Left::in_place && problem_.left_run > 1 &&
                            block_steps_ % problem_.left_run == 0;
    const bool prefetches =
        schedule_.packs_right &&
        (schedule_.keeps_right || problem_.right_along_columns || problem_.right_along_depth) &&
        out_.region.given_bytes > static_cast<double>(target_.second_level_bytes) / 2;
    if (!has_digits && !prefetches) return out_.loop(steps_, take);
    const int64_t run =
        has_digits ? problem_.left_run
                   : std::clamp<int64_t>(std::bit_floor(static_cast<uint64_t>(bands)), 4, 16);
    const int64_t most_runs = (block_steps_ + run - 1) / run;
    const bool whole = has_digits || (block_steps_ % run == 0 &&
                                      out_.depth().constant().value_or(1) % (run * group_) == 0);
    const int64_t most_panels = schedule_.block_columns / panel_;
    out_.rounds(ceil_div(steps_, run), [&](const Index& number) {
      if (prefetches)
        prefetch_next_block((band * most_panels + panel) * most_runs + number,
                            bands * most_panels * most_runs);
      if (schedule_.left == Left::in_place && !has_digits && !schedule_.has_few_rows)
        prefetch_next_band(band, panel, number, run);
      if (has_digits) return for_each_digit(number * run, 1, run, take);
      out_.loop(whole ? run : min(steps_ - number * run, run),
                [&](const Index& step) { take(number * run + step); });
    });
  }

  void for_each_digit(const Index& first, size_t place, int64_t run,
                      const std::function<void(const Index&)>& take) {
    if (run == 1) return take(first);
    constexpr int64_t most_unrolled = 7;
    const int64_t extent = out_.left_digits()[place].extent;
    if (extent == run && run <= most_unrolled) {
      for (int64_t step = 0; step < run; ++step) take(first + step);
      return;
    }
    out_.loop(extent, [&](const Index& digit) {
      for_each_digit(first + digit * (run / extent), place + 1, run / extent, take);
    });
  }

  /// Its rows are too short, within a block, for the processor to foresee them.
  void prefetch_next_band(const Index& band, const Index& panel, const Index& number, int64_t run) {
    out_.when(panel + 1 - panels_, [&] {
      for (int64_t i = 0; i < tile_.rows; ++i) {
        for (int64_t k = 0; k < run; k += line_bytes / problem_.element_bytes)
          out_.prefetch_operand(0, first_row_ + (band + 1) * tile_.rows + i,
                                first_k_ + number * run + k, false);
      }
    });
  }

  /// Asks for one of so many pieces. After a task's last block comes the first of the next task.
  void prefetch_next_block(const Index& piece, int64_t pieces) {
    if (schedule_.keeps_right) {
      const int64_t each = (schedule_.block_columns * block_steps_ + pieces - 1) / pieces;
      for (int64_t at = 0; at < each; at += line_bytes / byte_size(factors_.held()))
        out_.prefetch(kept_right(schedule_.block_columns / panel_, 0, piece * each + at), false);
      return;
    }
    const bool along_depth = out_.lies_along_depth(1);
    const int64_t lines = along_depth ? schedule_.block_columns : schedule_.block_depth;
    const int64_t length = along_depth ? schedule_.block_depth : schedule_.block_columns;
    const int64_t per_cache_line = line_bytes / problem_.right_bytes;
    // One more, since a line of the operand may start anywhere in one of the cache.
    const int64_t cache_lines = (length + per_cache_line - 1) / per_cache_line + 1;
    const int64_t parts = std::clamp<int64_t>(pieces / lines, 1, (cache_lines + 1) / 2);
    const int64_t at_once = std::min<int64_t>((cache_lines + parts - 1) / parts, 16);
    const Index line = floor_div(piece, parts);
    const auto fetch = [&](const Index& column, const Index& k) {
      for (int64_t i = 0; i < at_once; ++i) {
        const Index offset = (kernel::remainder(piece, parts) * at_once + i) * per_cache_line;
        out_.prefetch_operand(1, column + (along_depth ? line : offset),
                              k + (along_depth ? offset : line));
      }
    };
    out_.when(lines - 1 - line, [&] {
      out_.when(blocks_ - 2 - block_,
                [&] { fetch(first_column_, first_k_ + schedule_.block_depth); });
      out_.when(block_ + 1 - blocks_, [&] {
        out_.when(out_.columns() - 1 - first_column_ - schedule_.block_columns,
                  [&] { fetch(first_column_ + schedule_.block_columns, 0); });
      });
    });
  }

  Value right(const Index& panel, int64_t vector, const Index& step) {
    if (schedule_.keeps_right) return out_.load(kept_right(panel, step, vector * lanes_));
    if (schedule_.packs_right)
      return out_.load({right_, {panel, step, vector * lanes_}, 2, lanes_});
    const Index column = first_column_ + panel * panel_ + vector * lanes_;
    return factors_.read(1, column, first_k_ + step, false,
                         out_.count_at(out_.columns(), column, panel_));
  }

  void pack_right(int64_t most_panels) {
    const bool along_depth = out_.lies_along_depth(1);
    // One more step keeps the panels from all falling into the same sets of the cache.
    right_ =
        out_.scratch(factors_.held(), {most_panels, rounded_up(block_steps_, lanes_) + 1, panel_});
    const auto read = [&](const Index& offset, const Index& step) {
      const Index column = first_column_ + offset;
      const Index k = first_k_ + step * group_;
      return factors_.read(
          1, column, k, along_depth,
          along_depth ? count_along_depth(k) : out_.count_at(out_.columns(), column, panel_));
    };
    copy_panels(out_, {tile_.vectors, panels_, steps_, along_depth, read,
                       [&](const Index& panel, const Index& step, const Index& j) {
                         return Access{right_, {panel, step, j}, 2, lanes_};
                       }});
  }

  /// Blocks lie in the order in which they are used.
  int declare_kept_right(Lowering& out, kernel::Buffer::Role role) const {
    return add_workspace(
        out, role, factors_.held(),
        {ceil_div(problem_.columns, schedule_.block_columns),
         ceil_div(problem_.depth, schedule_.block_depth), schedule_.block_columns / panel_,
         rounded_up(block_steps_, lanes_), panel_});
  }

  [[nodiscard]] Access kept_right(const Index& panel, const Index& step, const Index& j) const {
    return {right_,
            {floor_div(first_column_, schedule_.block_columns), block_, panel, step, j},
            4,
            lanes_};
  }

  [[nodiscard]] Lowered pack_right_once() const {
    const Region& region = out_.region;
    PackingKernel out(region, target_);
    const int kept = declare_kept_right(out, kernel::Buffer::Role::output);
    const Shape shape = out.buffer(kept).shape;
    const Index across = out.grid_axis(shape[0]);
    const Index down = out.grid_axis(shape[1]);
    const size_t k_axis = region.iteration_space.size() - 1;
    const size_t side = transposed_ ? 0 : 1;
    const Site corner = Site{Shape(k_axis + 1, 0)}
                            .moved(k_axis - 2 + side, across * schedule_.block_columns)
                            .moved(k_axis, down * schedule_.block_depth);
    const MatrixBlock block{corner, k_axis - 2 + side, k_axis, problem_.columns, problem_.depth};
    const bool along_depth = out_.lies_along_depth(1);
    const auto read = [&](const Index& column, const Index& step) {
      TermValues known;
      return out.term(region.terms[region.core_term()].operands[side],
                      block.site(out, column, step, along_depth), known);
    };
    copy_panels(out, {tile_.vectors, shape[2], shape[3], along_depth, read,
                      [&](const Index& panel, const Index& step, const Index& j) {
                        return Access{kept, {across, down, panel, step, j}, 4, lanes_};
                      }});
    return out.packing();
  }

  /// The sums start from the negated products of the left operand's offset.
  void sum_offsets(int64_t most_panels) {
    offsets_ = out_.scratch(factors_.sums(), {most_panels, panel_});
    out_.loop(panels_, [&](const Index& panel) {
      std::vector<Value> totals;
      totals.reserve(tile_.vectors);
      for (int64_t vector = 0; vector < tile_.vectors; ++vector)
        totals.push_back(out_.variable(out_.literal(factors_.sums(), 0)));
      out_.loop(steps_, [&](const Index& step) {
        int64_t vector = 0;
        for (const Value total : totals)
          out_.assign(total, factors_.multiply_add(*factors_.left_offset(),
                                                   right(panel, vector++, step), total));
      });
      int64_t vector = 0;
      for (const Value total : totals)
        out_.store({offsets_, {panel, lanes_ * vector++}, 1, lanes_}, -total);
    });
  }

  Value left(const Index& band, int64_t i, const Index& step) {
    if (schedule_.left == Left::in_place)
      return out_.left(first_row_ + band * tile_.rows + i, first_k_ + step);
    if (schedule_.left == Left::by_band) return out_.load({left_, {i, step}});
    return out_.load({left_,
                      {floor_div(band, bands_together()), step,
                       kernel::remainder(band, bands_together()) * tile_.rows + i}});
  }

  void pack_left_band(const Index& band) {
    left_ = out_.scratch(factors_.held(), {tile_.rows, block_steps_ + lanes_});
    out_.loop(tile_.rows, [&](const Index& i) {
      const Index row = first_row_ + band * tile_.rows + i;
      out_.loop(ceil_div(steps_, lanes_), [&](const Index& vector) {
        const Index k = first_k_ + vector * (lanes_ * group_);
        if (problem_.left_along_depth) out_.prefetch_operand(0, row + tile_.rows, k);
        out_.store({left_, {i, vector * lanes_}, 1, lanes_},
                   factors_.read(0, row, k, true, count_along_depth(k)));
      });
    });
  }

  [[nodiscard]] int64_t bands_together() const { return std::max<int64_t>(lanes_ / tile_.rows, 1); }

  /// Each group of bands gets its steps one after another.
  void pack_left_block() {
    const int64_t rows = bands_together() * tile_.rows;
    const int64_t width = rounded_up(rows, lanes_);
    left_ = out_.scratch(factors_.held(),
                         {ceil_div(schedule_.block_rows, rows), block_steps_ + 1, width});
    constexpr int64_t steps_ahead = 8;
    out_.loop(steps_, [&](const Index& step) {
      out_.loop(ceil_div(height_, rows), [&](const Index& group) {
        for (int64_t i = 0; i < width; i += lanes_) {
          const Index row = first_row_ + group * rows + i;
          const Index k = first_k_ + step * group_;
          for (int64_t term = 0; term < group_; ++term)
            out_.prefetch_operand(0, row, k + steps_ahead + term);
          out_.store({left_, {group, step, i}, 2, lanes_},
                     factors_.read(0, row, k, false, out_.rows() - row));
        }
      });
    });
  }

  const Target& target_;
  bool transposed_;
  int64_t group_;
  Problem problem_;
  PackedSchedule schedule_;
  RegisterTile tile_;
  Product out_;
  int64_t lanes_, panel_, block_steps_;
  Index first_row_, first_column_, height_, panels_, blocks_;
  PackedOperands factors_;
  bool prefetches_result_;
  Index block_, first_k_, steps_;  ///< Of the block in hand.
  int left_ = 0, right_ = 0, sums_ = 0, offsets_ = 0;
  int carried_ = 0;
  kernel::CarriedSums totals_;
  std::optional<Value> needs_care_;
};

Rule packed_rule(const Target& target, RuleDeclaration declaration, bool transposed,
                 const ScheduleVariant& variant = {}) {
  const bool in_words = !declaration.operand_types.empty();
  const auto narrow = [in_words](const Region& region) {
    return in_words ? region.operand_type : std::nullopt;
  };
  return {
      std::move(declaration),
      [=, &target](const Region& region, const DimValues& typical) {
        const Problem problem(region, target, typical, transposed);
        const PackedSchedule schedule(problem, target, PackedOperands::group_of(narrow(region)),
                                      variant);
        // Of two that are nearly alike, the one that writes its result as it goes is the
        // faster.
        const int64_t widened =
            schedule.keeps_right ? problem.element_bytes - problem.right_bytes : 0;
        return problem.seconds(schedule.steps) * (transposed ? 1.05 : 1) +
               static_cast<double>(widened * problem.columns * problem.depth) * seconds_per_byte +
               memory_seconds(region, typical);
      },
      [=, &target](const Region& region, const DimValues& typical) {
        return PackedKernel(region, target, typical, transposed, narrow(region), variant).lower();
      }};
}

}  // namespace

std::vector<Rule> packed_matmul_rules(const Target& target) {
  RuleDeclaration narrow = declare("cpu.matmul.narrow", {Pattern::matmul});
  narrow.operand_types = {Type::i8, Type::u8};
  if (target.adds_bf16_products) narrow.operand_types.push_back(Type::bf16);
  std::vector<Rule> rules = rules_by_schedule([&](const ScheduleVariant& variant) {
    return packed_rule(target, reproducing(declare("cpu.matmul.packed", {Pattern::matmul})), false,
                       variant);
  });
  rules.push_back(
      packed_rule(target, reproducing(declare("cpu.matmul.turned", {Pattern::matmul})), true));
  rules.push_back(packed_rule(target, narrow, false));
  return rules;
}

}  // namespace assay::cpu
