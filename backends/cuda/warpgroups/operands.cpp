#include "backends/cuda/warpgroups/operands.h"

#include <algorithm>
#include <numeric>

#include "backends/gpu/products/matmul_parts.h"
#include "kernel/math/math.h"
#include "planner/passes/operand_types.h"

namespace assay::cuda {
namespace {

using namespace gpu;

/// Whether a tensor map can step by it, at every size that the graph declares.
bool is_mappable(const Region& region, const Size& byte_stride) {
  const Extents& least = region.declared_dims.front();
  const Extents& greatest = region.declared_dims.back();
  const Size known = byte_stride.substitute([&](int dim) {
    const auto at = static_cast<size_t>(dim);
    return least[at] == greatest[at] ? Size(least[at]) : Size::symbol(dim);
  });
  return known != 0 && kernel::is_multiple(known, vector_bytes) &&
         std::ranges::all_of(known.terms(),
                             [](const Size::Term& term) { return term.coefficient > 0; });
}

/// A workspace has the view's batches, then rows, and then whole vectors.
template <class Item>
std::vector<Item> in_packed_order(const MappedOperand& operand,
                                  const std::vector<Item>& along_view) {
  std::vector<Item> items(along_view.begin(),
                          along_view.begin() + static_cast<ptrdiff_t>(operand.batches));
  items.push_back(along_view[operand.along_depth ? operand.line_axis : operand.depth_axis]);
  items.push_back(along_view[operand.along_depth ? operand.depth_axis : operand.line_axis]);
  return items;
}

Shape packed_shape(const MappedOperand& operand, const Shape& view) {
  const int64_t width = vector_bytes / byte_size(operand.type);
  Shape shape = in_packed_order(operand, view);
  shape.back() = ceil_div(shape.back(), width) * width;
  return shape;
}

/// Each operand's view or workspace. Every kernel of a step declares them all.
std::vector<int> declare_sources(BlockLowering& out, const MappedOperands& operands,
                                 const MappedOperand* written) {
  std::vector<int> sources;
  for (const MappedOperand& each : operands) {
    sources.push_back(each.is_packed
                          ? out.workspace(each.type, packed_shape(each, out.shape_of(each.view)),
                                          &each == written ? Role::output : Role::input)
                          : static_cast<int>(each.view));
  }
  return sources;
}

Lowered pack(const Region& region, const Machine& machine, const MappedOperands& operands,
             size_t which, const DimValues& typical) {
  const MappedOperand& operand = operands[which];
  const View& view = region.views[operand.view];
  BlockLowering out(region, machine, Role::input);
  const int packed = declare_sources(out, operands, &operand)[which];
  const Shape shape = out.buffer(packed).shape;
  const int64_t width = vector_bytes / std::max(byte_size(operand.type), byte_size(view.type));
  std::vector<size_t> axes(view.shape.size());
  std::iota(axes.begin(), axes.end(), 0);
  axes = in_packed_order(operand, axes);
  out.for_each_vector(
      shape, evaluate(packed_shape(operand, view.shape), typical), shape.size() - 1, width,
      [&](const Site& site) {
        Access from{static_cast<int>(operand.view), Shape(view.shape.size()), axes.back(),
                    out.shape_of(operand.view)[axes.back()] - site.indices.back(), width};
        for (size_t at = 0; at < axes.size(); ++at) from.indices[axes[at]] = site.indices[at];
        const int held = out.registers(view.type, {width});
        out.copy(from, BlockLowering::vector(held, {0}, width));
        out.store_vector(
            BlockLowering::vector(packed, site.indices, width), width, [&](const Index& place) {
              const bool is_product = region.pattern == Pattern::matmul;
              if (view.type == operand.type && (!is_product || unchanged_type(region, which)))
                return out.get(held, {place});
              const Value loaded = out.fetched(operand.view, held, {place});
              return is_product ? operand_as(out, which, loaded, operand.type)
                                : kernel::cast(loaded, operand.type);
            });
      });
  return out.lowered();
}

}  // namespace

MappedOperand::MappedOperand(const Region& region, size_t view_number, size_t lines, size_t depth,
                             Type tile_type, bool converts)
    : view(view_number),
      line_axis(lines),
      depth_axis(depth),
      type(tile_type),
      batches(region.result.shape.size() - (region.pattern == Pattern::matmul ? 3 : 2)) {
  const View& given = region.views[view];
  // wgmma transposes only 16-bit tiles.
  along_depth = given.strides[depth] == 1 || given.strides[lines] != 1 || !is_half(type);
  const size_t contiguous = along_depth ? depth : lines;
  is_packed = converts || given.strides[contiguous] != 1 || given.alignment % vector_bytes != 0;
  for (size_t axis = 0; axis < given.shape.size(); ++axis) {
    if (axis != contiguous && (given.shape[axis] != 1 || axis == lines || axis == depth))
      is_packed = is_packed || !is_mappable(region, given.strides[axis] * byte_size(type));
  }
}

double packing_seconds(const Region& region, const Machine& machine, const MappedOperands& operands,
                       const DimValues& typical) {
  double seconds = 0;
  for (const MappedOperand& each : operands) {
    if (!each.is_packed) continue;
    const View& view = region.views[each.view];
    const bool is_scattered =
        view.strides[each.along_depth ? each.depth_axis : each.line_axis] != 1;
    const auto bytes = static_cast<double>((is_scattered ? sector_bytes : byte_size(view.type)) +
                                           byte_size(each.type));
    seconds += launch_seconds + elements(view.shape, typical) * bytes / machine.bytes_per_second;
  }
  return seconds;
}

PipelinedLowering::PipelinedLowering(const Region& lowered, const Machine& target,
                                     MappedOperands operands, int64_t groups)
    : BlockLowering(lowered, target),
      group_row(thread_axis(groups) * kernel::group_rows),
      wave_row(group_row + thread_axis(4) * 16),
      operands_(std::move(operands)),
      sources_(declare_sources(*this, operands_, nullptr)) {
  for (size_t view = 0; view <= region.views.size(); ++view) {
    for (const Index& size : shape_of(view)) limit(size, longest_mapped_axis);
  }
}

int PipelinedLowering::pipeline(int64_t stages, const std::vector<TileSize>& tiles) {
  kernel::Pipeline made{stages};
  for (const auto& [which, lines, depth] : tiles) {
    const MappedOperand& operand = operands_[which];
    const int64_t row_length = kernel::panel_row_bytes / byte_size(operand.type);
    const Shape shape = {stages, (operand.along_depth ? depth : lines) / row_length,
                         operand.along_depth ? lines : depth, row_length};
    tiles_[which] = add_buffer(
        {Role::shared, operand.type, shape, row_major_strides(shape), kernel::panel_alignment});
    const size_t last = buffer(sources_[which]).shape.size() - 1;
    made.tiles.push_back({sources_[which], tiles_[which],
                          !operand.is_packed    ? operand.line_axis
                          : operand.along_depth ? last - 1
                                                : last,
                          !operand.is_packed    ? operand.depth_axis
                          : operand.along_depth ? last
                                                : last - 1,
                          operand.along_depth});
  }
  made.barriers = shared(Type::u64, {2, stages});
  return add_pipeline(std::move(made));
}

Shape PipelinedLowering::tile_corner(size_t operand, Shape corner, const Index& line,
                                     const Index& k) const {
  const MappedOperand& mapped = operands_[operand];
  for (size_t axis = 0; axis < corner.size(); ++axis) {
    if (shape_of(mapped.view)[axis] == 1) corner[axis] = 0;
  }
  corner[mapped.line_axis] = line;
  corner[mapped.depth_axis] = k;
  return mapped.is_packed ? in_packed_order(mapped, corner) : corner;
}

WaveSums PipelinedLowering::start_sums(int64_t columns) {
  return {*this,
          Type::f32,
          {2, 1, 8, floor_div(lane(), 4)},
          {columns / 4, 2, 4, kernel::remainder(thread(), 4)}};
}

kernel::Terms PipelinedLowering::group_terms(const Placement& wave, int64_t columns,
                                             int64_t depth) const {
  kernel::Terms terms = wave.corner;
  terms.first[wave.row_axis] = terms.first[wave.row_axis] - wave_row + group_row;
  terms.counts[wave.row_axis] = kernel::group_rows;
  terms.counts[wave.column_axis] = columns;
  terms.counts[wave.depth_axis] = depth;
  return terms;
}

Lowered PipelinedLowering::with_packing(const DimValues& typical) {
  std::vector<Lowered> kernels;
  for (size_t which = 0; which < operands_.size(); ++which) {
    if (operands_[which].is_packed)
      kernels.push_back(pack(region, machine, operands_, which, typical));
  }
  kernels.push_back(lowered());
  return in_order(std::move(kernels));
}

Type warpgroup_type(const Region& region) {
  const std::optional<Type> fp8 = fp8_operand_type(region);
  return fp8 && region.may_sum_narrow ? *fp8 : *region.operand_type;
}

RuleDeclaration declare_warpgroup_rule(Pattern pattern, int64_t rows, int64_t columns) {
  RuleDeclaration rule =
      declare(fmt::format("cuda.{}.wgmma.{}x{}", name_of(pattern), rows, columns), {pattern},
              Layouts::tensor_maps);
  rule.operand_types = {Type::f16, Type::bf16, Type::f8e4m3, Type::f8e5m2};
  return rule;
}

}  // namespace assay::cuda
