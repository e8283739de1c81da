// Matrix products with so few rows or columns that packing would cost more than it saves.
#include <bit>

#include "backends/cpu/matmul/product.h"
#include "kernel/builders/lanes.h"

namespace assay::cpu {
namespace {

using kernel::Index;
using kernel::Value;
using Lanes = Product::Lanes;

constexpr int64_t most_skinny_rows = 4;

/// From any cache the processor fetches fast enough by itself, and hints would only slow it down.
bool comes_from_memory(const Region& region, const Target& target) {
  return region.given_bytes > static_cast<double>(target.last_level_bytes);
}

/// Into how many parts the cores divide the depth, so that each reads whole rows of the right
/// operand. It follows from the cores and not the threads, which change no result.
int64_t depth_parts(const Region& region, const Problem& problem, const Target& target) {
  constexpr int64_t least_depth = 128;
  constexpr int64_t least_terms = 1 << 16;
  const Shape& space = region.iteration_space;
  if (region.reproducible || space.size() > 3 || !space.back().constant() ||
      problem.rows > most_skinny_rows || !is_float(region.core->type))
    return 1;
  return std::max<int64_t>(std::min({target.cores, problem.depth / least_depth,
                                     problem.depth * problem.columns / least_terms}),
                           1);
}

/// The second kernel of a product whose depth is in parts.
Lowered add_parts(const Region& region, const Target& target, int64_t parts) {
  constexpr int64_t width = 4096;
  Lowering out(region, target.vector_bytes, target.fuses);
  const Shape& space = out.iteration_space();
  const int partial =
      add_workspace(out, kernel::Buffer::Role::input, region.working, {parts, space[0], space[1]});
  const int reduction = out.add_reduction({"the sum of the parts", {space[0], space[1], parts}, 2});
  const Index row = out.grid_axis(space[0]);
  const Index first = out.grid_axis(ceil_div(space[1], width)) * width;
  out.loop(ceil_div(part_of(space[1], first, width), out.lanes()), [&](const Index& vector) {
    const Index column = first + vector * out.lanes();
    const Site site{{row, column, 0}, 1, out.count_at(space[1], column, out.lanes())};
    const Value sum = out.variable(out.literal(region.working, 0));
    out.loop(parts, [&](const Index& part) {
      out.assign(sum, sum + out.load({partial, {part, row, column}, 2, site.count}),
                 out.terms_at(reduction, site.moved(2, part)));
    });
    TermValues known = {{region.core_term(), sum}};
    out.write(site, out.term(region.terms.size() - 1, site, known));
  });
  return out.lowered();
}

/// For a few rows: the right operand streams past once, a few of its rows at a time, unpacked.
Lowered lower_streaming(const Region& region, const Target& target, const DimValues& typical) {
  const Problem problem(region, target, typical);
  // Rows that are taken together lie far apart, so each is the next part of a long stream. The
  // processor foresees a few of those better than any hint does.
  const bool spreads = !region.reproducible && region.iteration_space.back().constant();
  Product out(region, target, {spreads ? Order::tree : Order::ascending});
  const int64_t lanes = out.lanes();
  const int64_t height = std::min(problem.rows, most_skinny_rows);
  const int64_t parts = depth_parts(region, problem, target);
  const int64_t width = parts > 1 ? even_block(problem.columns, 4096 / height, lanes)
                                  : streamed_columns(problem, target, 8192 / height, lanes);
  const int64_t span = (problem.depth + parts - 1) / parts;
  const Index part = out.grid_axis(parts);
  const Index depth = parts > 1 ? part_of(out.depth(), part * span, span) : out.depth();
  const bool prefetches =
      !spreads && comes_from_memory(region, target) && width * problem.element_bytes < 8192;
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
  const auto take_terms = [&](const Index& first_k, int64_t terms, const Index& gap) {
    std::vector<Value> lefts;
    lefts.reserve(terms * height);
    for (int64_t at = 0; at < terms * height; ++at)
      lefts.push_back(out.left(first_row + at % height, first_k + gap * (at / height)));
    out.loop(vectors, [&](const Index& vector) {
      const Index column = first_column + vector * lanes;
      const Accumulators tile(out, {height, 1}, [&](int64_t i, int64_t) {
        return out.load(sum_at(i, vector * lanes));
      });
      for (int64_t k = 0; k < terms; ++k) {
        tile.add_outer_product(
            [&](int64_t i) { return lefts[static_cast<size_t>(k * height + i)]; },
            [&](int64_t) {
              if (terms > 1 && prefetches)
                out.prefetch_operand(1, column, first_k + k + terms, false);
              return out.right(first_k + gap * k, column, Lanes::columns,
                               out.count_at(out.columns(), column, lanes));
            },
            [&](int64_t i, int64_t) {
              return out.terms(first_row + i, column, first_k + gap * k, Lanes::columns, lanes);
            });
      }
      tile.for_each(
          [&](int64_t i, int64_t, Value sum) { out.store(sum_at(i, vector * lanes), sum); });
    });
  };
  int64_t together = std::min<int64_t>(target.registers * 5 / 8 / height, 8);
  // The contract says where a run ends.
  if (region.reproducible)
    together = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(together)));
  const int64_t run = region.reproducible ? reproducible_run : terms_in_a_product_run;
  kernel::CarriedSums carried;
  if (out.may_be_long())
    carried = {out, sums, ceil_div(parts > 1 ? span : depth, together), run / together};
  const Index groups = floor_div(depth, together);
  out.loop(groups, [&](const Index& group) {
    take_terms(part * span + group * (spreads ? 1 : together), together, spreads ? groups : 1);
    carried.after(group);
  });
  out.loop(depth - groups * together,
           [&](const Index& k) { take_terms(part * span + groups * together + k, 1, 1); });
  carried.finish();
  if (parts == 1) {
    out.epilogue(first_row, height, first_column, width, sum_at);
    return out.lowered();
  }
  out.leave_result_alone();
  const int partial = add_workspace(out, kernel::Buffer::Role::output, region.working,
                                    {parts, out.rows(), out.columns()});
  out.loop(part_of(out.rows(), first_row, height), [&](const Index& i) {
    out.loop(vectors, [&](const Index& vector) {
      const Index column = first_column + vector * lanes;
      out.store(
          {partial, {part, first_row + i, column}, 2, out.count_at(out.columns(), column, lanes)},
          out.load(sum_at(i, vector * lanes)));
    });
  });
  return in_order({out.lowered(), add_parts(region, target, parts)});
}

double streaming_cost(const Problem& problem, const Target& /*target*/) {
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
  return {std::min<int64_t>({problem.rows, target.registers / 2 / columns, 4}), columns};
}

/// For a few rows or columns, with both operands contiguous along K: the lanes share each sum.
Lowered lower_dots(const Region& region, const Target& target, const DimValues& typical) {
  const bool transposed = Problem(region, target, typical).columns == 1;
  const Problem problem(region, target, typical, transposed);
  const RegisterTile tile = dot_tile(problem, target);
  Product out(region, target, {Order::tree, transposed});
  const int64_t lanes = out.lanes();
  // As above, each of a tile's columns then continues a long stream.
  const bool spreads = out.columns().constant() && problem.columns >= 256;
  const bool prefetches = !spreads && comes_from_memory(region, target);
  const int64_t width = spreads ? even_block(problem.columns, 64, lanes) : lanes;
  const Index first_column = out.grid_axis(ceil_div(out.columns(), width)) * width;
  const auto place = [&](const Index& group, int64_t j) {
    return spreads ? j * (width / tile.vectors) + group : group * tile.vectors + j;
  };
  const Index first_row = out.grid_axis(ceil_div(out.rows(), tile.rows)) * tile.rows;
  const int sums = out.scratch(out.type(), {tile.rows, width});
  const auto sum_at = [&](const Index& i, const Index& j) {
    return kernel::Access{sums, {i, j}, 1, lanes};
  };
  const Value zero = out.literal(out.type(), 0);
  for (int64_t i = 0; i < tile.rows && !spreads; ++i) out.store(sum_at(i, 0), zero);
  out.loop(
      ceil_div(spreads ? width : min(out.columns() - first_column, lanes), tile.vectors),
      [&](const Index& group) {
        const Accumulators dots(out, tile, [&](int64_t, int64_t) { return zero; });
        const auto take_terms = [&](const Index& k, const Index& count) {
          // Idle lanes are zeroed on both sides: a conversion or a repeated element could fill
          // them.
          const auto live = [&](Value factor) {
            return count == lanes ? factor : select(out.lanes_below(count), factor, zero);
          };
          dots.add_outer_product(
              [&](int64_t i) {
                if (prefetches && problem.rows > tile.rows)
                  out.prefetch_operand(0, first_row + tile.rows + i, k, false);
                return live(out.left(first_row + i, k, Lanes::depth, count));
              },
              [&](int64_t j) {
                if (prefetches && problem.columns > tile.vectors)
                  out.prefetch_operand(1, first_column + (group + 1) * tile.vectors + j, k, false);
                return live(out.right(k, first_column + place(group, j), Lanes::depth, count));
              },
              [&](int64_t i, int64_t j) {
                return out.terms(first_row + i, first_column + place(group, j), k, Lanes::depth,
                                 count);
              });
        };
        const Index whole = floor_div(out.depth(), lanes);
        std::vector<kernel::CarriedSum> carried;
        if (out.may_be_long())
          dots.for_each([&](int64_t, int64_t, Value dot) { carried.emplace_back(dot); });
        out.loop(whole, [&](const Index& step) {
          take_terms(step * lanes, lanes);
          if (carried.empty()) return;
          // Twice a reduction's run, since these steps are quicker beside the carrying.
          after_each_run(out, step, 2 * terms_in_a_run,
                         [&] { std::ranges::for_each(carried, &kernel::CarriedSum::carry); });
        });
        out.loop(min(out.depth() - whole * lanes, 1),
                 [&](const Index&) { take_terms(whole * lanes, out.depth() - whole * lanes); });
        std::ranges::for_each(carried, &kernel::CarriedSum::finish);
        dots.for_each([&](int64_t i, int64_t j, Value dot) {
          out.store({sums, {i, place(group, j)}}, lane_sum(dot));
        });
      });
  out.epilogue(first_row, tile.rows, first_column, width, sum_at);
  return out.lowered();
}

double dots_cost(const Problem& problem, const Target& target) {
  const RegisterTile tile = dot_tile(problem, target);
  const auto per_load = [&](bool contiguous) {
    const bool has_digits = problem.left_has_digits || problem.right_has_digits;
    return contiguous
               ? 2.0
               : (has_digits ? steps_to_find_digits : 2.0) * static_cast<double>(problem.lanes);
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

std::vector<Rule> skinny_matmul_rules(const Target& target) {
  return {
      matmul_rule(target,
                  reproducing(declare("cpu.matmul.streaming", {Pattern::matmul},
                                      Layouts::right_rows_contiguous)),
                  streaming_cost, lower_streaming),
      matmul_rule(target, declare("cpu.matmul.dots", {Pattern::matmul}), dots_cost, lower_dots)};
}

}  // namespace assay::cpu
