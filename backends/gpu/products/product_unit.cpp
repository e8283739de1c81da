#include "backends/gpu/products/product_unit.h"

#include <algorithm>

namespace assay::gpu {

WaveSums::WaveSums(BlockLowering& out, Type sum_type, LaneLayout own_rows, LaneLayout own_columns)
    : type(sum_type),
      rows(std::move(own_rows)),
      columns(std::move(own_columns)),
      buffer(out.registers(type, {rows.count, columns.count})) {
  for_each(out, [&](const Index& row, const Index& column) {
    out.put(buffer, {row, column}, out.literal(type, 0));
  });
}

void WaveSums::for_each(BlockLowering& out,
                        const std::function<void(const Index&, const Index&)>& body) const {
  out.unrolled(rows.count, [&](const Index& row) {
    out.unrolled(columns.count, [&](const Index& column) { body(row, column); });
  });
}

void WaveSums::store_part(
    BlockLowering& out, const Index& first_row, int64_t row_count, const Index& first_column,
    int64_t column_count,
    const std::function<Access(const Index&, const Index&, int64_t)>& place) const {
  out.unrolled(row_count, [&](const Index& row) {
    out.unrolled(column_count / columns.run, [&](const Index& run) {
      const Index column = run * columns.run;
      out.store_vector(place(rows.at(row), columns.at(column), columns.run), columns.run,
                       [&](const Index& offset) {
                         return out.get(buffer, {first_row + row, first_column + column + offset});
                       });
    });
  });
}

kernel::Terms Placement::at(const WaveSums& sums, const Index& row, const Index& column,
                            const Index& k, int64_t depth) const {
  kernel::Terms terms = corner;
  terms.first[row_axis] = terms.first[row_axis] + sums.rows.at(row);
  terms.first[column_axis] = terms.first[column_axis] + sums.columns.at(column);
  terms.first[depth_axis] = terms.first[depth_axis] + k;
  terms.counts[depth_axis] = depth;
  return terms;
}

RuleDeclaration ProductUnit::declaration(const Machine& machine, Pattern pattern,
                                         std::string_view variant) const {
  RuleDeclaration declared = declare(
      fmt::format("{}.{}.{}{}", machine.backend, name_of(pattern), name(), variant), {pattern});
  declared.operand_types = operand_types();
  if (pattern == Pattern::attention) std::erase_if(declared.operand_types, is_integer);
  amend(declared);
  return declared;
}

bool ProductUnit::may_be_long(const Region& region, const Size& extent) const {
  return region.may_sum_more_than(reproducible_run * terms_in_a_rounding(), extent,
                                  operand_type(region));
}

kernel::CarriedSums ProductUnit::carried(BlockLowering& out, int sums, const Index& steps,
                                         int64_t depth) const {
  constexpr int64_t roundings_in_a_run = 128;
  const int64_t run =
      out.region.reproducible ? reproducible_run : roundings_in_a_run * terms_in_a_rounding();
  return {out, sums, steps, std::max<int64_t>(run / depth, 1), true};
}

void ProductUnit::add_product_of_sums(BlockLowering& out, const WaveSums& sums,
                                      const WaveSums& left, const Slab& right,
                                      const Placement& place) const {
  const int64_t rows = left.rows.extent();
  const Type type = right.tile.type;
  const int64_t run_bytes = std::min(left.columns.threads * byte_size(type), bank_line_bytes / 2);
  const Tile passed(out, {type, rows * out.thread_count() / out.machine.wave, left.columns.extent(),
                          true, run_bytes, 1, left.rows.run});
  const Slab own{passed, 0, floor_div(out.thread(), out.machine.wave) * rows};
  left.store_rows(out, 0, left.rows.count, [&](const Index& row, const Index& k, int64_t width) {
    return own.at(row, k, width);
  });
  out.wave_barrier();
  add_product(out, sums, own, right, passed.depth, place);
  out.wave_barrier();
}

Drain::Drain(BlockLowering& out, int64_t columns, int64_t width)
    : out_(out),
      columns_(columns),
      width_(width),
      threads_across_(std::min(columns / width, out.machine.wave)),
      row_(out.thread_axis(out.machine.wave / threads_across_)),
      column_(out.thread_axis(threads_across_)) {}

void Drain::run(const WaveSums& sums,
                const std::function<void(const Index&, const Index&, const Elements&)>& use) const {
  const int64_t wave = out_.machine.wave;
  // A slice of the rows at a time needs less memory than the tiles had.
  const int64_t own_rows = std::clamp(16 / sums.rows.threads, sums.rows.run, sums.rows.count);
  const int64_t rows = own_rows * sums.rows.threads;
  const int64_t run_bytes =
      std::min(sums.columns.run * sums.columns.threads * byte_size(sums.type), bank_line_bytes);
  const bool reuses_tiles = !out_.has_pipelines();
  const int slices =
      out_.shared(sums.type, {out_.thread_count() / wave, rows, columns_},
                  swizzle_for(sums.type, columns_, run_bytes, sums.rows.run), reuses_tiles ? 1 : 0);
  const auto at = [&](const Index& row, const Index& column, int64_t width) {
    return BlockLowering::vector(slices, {floor_div(out_.thread(), wave), row, column}, width);
  };
  if (reuses_tiles) {
    if (out_.machine.copies_asynchronously) out_.synchronise(kernel::Synchronise::Kind::await);
    out_.barrier();
  }
  const int held = out_.registers(sums.type, {width_});
  const int64_t threads_down = wave / threads_across_;
  const int64_t own_columns = columns_ / sums.columns.threads;
  const auto pass_on = [&](const Index& slice, const Index& part) {
    sums.store_part(out_, slice * own_rows, own_rows, part * own_columns, own_columns, at);
    out_.wave_barrier();
    out_.loop(rows / threads_down, [&](const Index& down) {
      out_.loop(columns_ / (threads_across_ * width_), [&](const Index& across) {
        const Index row = down * threads_down + row_;
        const Index column = (across * threads_across_ + column_) * width_;
        out_.copy(at(row, column, width_), BlockLowering::vector(held, {0}, width_));
        use(slice * rows + row, part * columns_ + column,
            [&](const Index& place) { return out_.get(held, {place}); });
      });
    });
    out_.wave_barrier();
  };
  out_.unrolled(sums.rows.count / own_rows, [&](const Index& slice) {
    out_.unrolled(sums.columns.count / own_columns,
                  [&](const Index& part) { pass_on(slice, part); });
  });
}

}  // namespace assay::gpu
