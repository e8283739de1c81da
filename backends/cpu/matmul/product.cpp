#include "backends/cpu/matmul/product.h"

#include "kernel/builders/lanes.h"
#include "planner/passes/operand_types.h"

namespace assay::cpu {

using kernel::Index;
using kernel::Value;

Problem::Problem(const Region& region, const Target& target, const DimValues& typical,
                 bool transposed)
    : batches(
          elements({region.iteration_space.begin(), region.iteration_space.end() - 3}, typical)),
      lanes(lanes_of(region, target)),
      element_bytes(Lowering::lane_bytes(region)) {
  const size_t k = region.iteration_space.size() - 1;
  const size_t m = transposed ? k - 1 : k - 2;
  const size_t n = transposed ? k - 2 : k - 1;
  const auto extent = [&](size_t axis) {
    return std::max<int64_t>(region.iteration_space[axis].evaluate(typical), 1);
  };
  rows = extent(m);
  columns = extent(n);
  depth = extent(k);
  const size_t left_side = transposed ? 1 : 0;
  const View& left = region.views[region.operand_view(left_side)];
  const View& right = region.views[region.operand_view(1 - left_side)];
  const auto is_plain = [&](size_t side, const View& view) {
    return region.terms[region.terms[region.core_term()].operands[side]].op == Op::input &&
           (!is_float(view.type) || view.type == region.working);
  };
  left_is_plain = is_plain(left_side, left);
  right_is_plain = is_plain(1 - left_side, right);
  left_along_depth = left.strides[k] == 1;
  left_along_rows = left.strides[m] == 1;
  right_along_columns = right.strides[n] == 1;
  right_along_depth = right.strides[k] == 1;
  result_along_rows =
      region.result.strides[m] == 1 && region.result.strides[n] != 1 && rows > 1 && columns > 1;
  left_has_digits = !left.digits.empty();
  right_has_digits = !right.digits.empty();
  if (left.digits.contains(k)) left_run = depth / left.digits.at(k).front().extent;
  constexpr int64_t page_bytes = 4096;
  left_rows_collide = !left_has_digits &&
                      left.strides[m].evaluate(typical) % (page_bytes / byte_size(left.type)) == 0;
  right_bytes = byte_size(right.type);
  right_is_constant =
      right.is_constant && !right_has_digits && is_float(region.core->type) &&
      element_count(right.shape) == region.iteration_space[n] * region.iteration_space[k] &&
      element_count(right.shape) != 0;
}

Product::Product(const Region& lowered, const Target& target, const Manner& manner)
    : Lowering(lowered, target.vector_bytes, target.fuses,
               manner.lanes == 0 ? 0 : target.vector_bytes / static_cast<int>(manner.lanes)),
      transposed_(manner.transposed),
      k_axis_(iteration_space().size() - 1),
      product_(region.core_term()),
      reduction_(reduction(product_, manner.order, manner.padded)) {
  for (size_t axis = 0; axis + 2 < k_axis_; ++axis)
    batch_.push_back(grid_axis(iteration_space()[axis]));
}

Site Product::site(const Index& row, const Index& column, const Index& k, Lanes lanes,
                   const Index& count) const {
  Site at{batch_, std::nullopt, count};
  at.indices.insert(at.indices.end(), {transposed_ ? column : row, transposed_ ? row : column, k});
  if (lanes != Lanes::none)
    at.lane_axis = lanes == Lanes::depth ? k_axis_ : line_axis(lanes == Lanes::rows ? 0 : 1);
  return at;
}

Site Product::operand_site(size_t side, const Index& line, const Index& k, Lanes lanes,
                           const Index& count) const {
  const Index& lines = iteration_space()[line_axis(side)];
  const bool across = lanes == (side == 0 ? Lanes::rows : Lanes::columns);
  const bool is_within = lines.constant() && range_of(lines - 1 - line).low >= 0;
  const Index kept = across || is_within ? line : min(line, lines - 1);
  return side == 0 ? site(kept, 0, k, lanes, count) : site(0, kept, k, lanes, count);
}

Value Product::factor(size_t side, const Site& at) {
  TermValues known;
  return term(region.terms[product_].operands[graph_side(side)], at, known);
}

bool Product::lies_along_depth(size_t side) const {
  const Shape& strides = region.views[view_of(side)].strides;
  const bool along = strides[k_axis_] == 1;
  const bool across = strides[line_axis(side)] == 1;
  return side == 0 ? along || !across : along && !across;
}

std::optional<Type> Product::stored_type(size_t side) const {
  return region.views[view_of(side)].digits.empty() ? unchanged_type(region, graph_side(side))
                                                    : std::nullopt;
}

void Product::prefetch_operand(size_t side, const Index& line, const Index& k, bool nearest) {
  prefetch(
      access(view_of(side), site(side == 0 ? line : 0, side == 0 ? 0 : line, k, Lanes::none, 1)),
      nearest);
}

void Product::prefetch_result(const Index& row, int64_t height, const Index& column,
                              int64_t width) {
  loop(height, [&](const Index& i) {
    for (int64_t j = 0; j < width; j += line_bytes / byte_size(region.result.type))
      prefetch(access(region.views.size(), site(row + i, column + j, 0, Lanes::none, 1)));
  });
}

void Product::finish_at(const Site& at, Value sums) {
  TermValues known = {{product_, reduced(convert(sums, type()))}};
  write(at, term(region.terms.size() - 1, at, known));
}

void Product::epilogue(const Index& row, int64_t height, const Index& column, int64_t width,
                       const Sums& sums, bool interleaves) {
  const auto part = [](const Index& extent, const Index& first, int64_t most) {
    return extent.constant().value_or(1) % most == 0 && extent.constant() &&
                   kernel::is_multiple(first, most)
               ? most
               : min(extent - first, most);
  };
  const Index within = part(columns(), column, width);
  loop(part(rows(), row, height), [&](const Index& i) {
    const auto finish = [&](const Index& vector, const Index& count) {
      finish_at(site(row + i, column + vector * lanes(), 0, Lanes::columns, count),
                load(sums(i, vector * lanes())));
    };
    if (interleaves) {
      return interleaved(width / lanes(), [&](int64_t vector) {
        finish(vector, within == width ? lanes() : columns() - column - vector * lanes());
      });
    }
    loop(ceil_div(within, lanes()), [&](const Index& vector) {
      finish(vector, count_at(columns(), column + vector * lanes(), lanes()));
    });
  });
}

void Product::transposed_epilogue(const Index& row, const Index& height, const Index& column,
                                  int64_t width, const Sums& sums) {
  const Index within = min(columns() - column, width);
  loop(ceil_div(within, lanes()), [&](const Index& vector) {
    rounds(ceil_div(height, lanes()), [&](const Index& down) {
      const Index first = down * lanes();
      std::vector<Value> lines;
      lines.reserve(static_cast<size_t>(lanes()));
      for (int i = 0; i < lanes(); ++i)
        lines.push_back(load(sums(min(first + i, height - 1), vector * lanes())));
      const int square = scratch(lines[0].type, {lanes(), lanes()});
      int64_t place = 0;
      for (const Value transposed : transposed(lines))
        store({square, {place++, 0}, 1, lanes()}, transposed);
      loop(min(within - vector * lanes(), lanes()), [&](const Index& j) {
        finish_at(site(row + first, column + vector * lanes() + j, 0, Lanes::rows, height - first),
                  load({square, {j, 0}, 1, lanes()}));
      });
    });
  });
}

}  // namespace assay::cpu
