#include "backends/gpu/products/matmul_parts.h"

#include "kernel/math/math.h"

namespace assay::gpu {

Region with_whole_operands(Region region) {
  const size_t k = region.iteration_space.size() - 1;
  for (const size_t side : {0, 1}) {
    View& view = region.views[region.operand_view(side)];
    for (const size_t axis : {k - 2 + side, k}) {
      if (std::exchange(view.shape[axis], region.iteration_space[axis]) == 1)
        view.strides[axis] = 0;
    }
  }
  return region;
}

int64_t result_width(const Region& region, Type operand_types) {
  return std::min(vector_width(region), vector_bytes / std::max(byte_size(operand_types), 4));
}

Value operand_as(BlockLowering& out, size_t side, Value loaded, Type type) {
  const std::vector<Term>& terms = out.region.terms;
  const size_t operand = terms[out.region.core_term()].operands[side];
  size_t input = operand;
  while (terms[input].op != Op::input) input = terms[input].operands[0];
  TermValues known = {{input, loaded}};
  return kernel::cast(out.term(operand, {}, known), type);
}

void finish_product(BlockLowering& out, const Site& site, int64_t width, const Elements& sums) {
  const size_t product = out.region.core_term();
  const Type type = out.computed(out.region.terms[product].type);
  out.finish_vector(
      site, width,
      {{product, [&](const Index& place) { return out.reduced(convert(sums(place), type)); }}});
}

ResultTile::ResultTile(BlockLowering& out, int64_t rows, int64_t columns, int64_t band,
                       int64_t splits)
    : band_(band) {
  const Shape& space = out.iteration_space();
  const size_t row_axis = space.size() - 3;
  for (size_t axis = 0; axis < row_axis; ++axis) corner.push_back(out.grid_axis(space[axis]));
  split = out.grid_axis(splits);
  const Index band_start = out.grid_axis(ceil_div(space[row_axis], band * rows)) * band * rows;
  const Index column = out.grid_axis(ceil_div(space[row_axis + 1], columns)) * columns;
  corner.insert(corner.end(), {band_start + out.grid_axis(band) * rows, column, 0});
  rows_left_ = space[row_axis] - corner[row_axis];
  columns_left_ = space[row_axis + 1] - column;
}

Site ResultTile::site(const Index& row, const Index& column, int64_t width) const {
  const size_t row_axis = corner.size() - 3;
  Shape indices = corner;
  indices[row_axis] = indices[row_axis] + row;
  indices[row_axis + 1] = indices[row_axis + 1] + column;
  return BlockLowering::vector_site(indices, row_axis + 1, columns_left_ - column, width);
}

}  // namespace assay::gpu
