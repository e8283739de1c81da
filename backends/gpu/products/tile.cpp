#include "backends/gpu/products/tile.h"

#include <algorithm>

namespace assay::gpu {

kernel::Swizzle swizzle_for(Type type, int64_t row_length, int64_t run_bytes, int64_t row_step) {
  if (run_bytes == 0) return {};
  const int64_t runs_in_line = bank_line_bytes / run_bytes;
  const int64_t period =
      std::clamp<int64_t>(row_length * byte_size(type) / run_bytes, 1, runs_in_line);
  // Short rows share a line of banks, and need no telling apart.
  return {run_bytes / byte_size(type), row_step * runs_in_line / period, period};
}

Tile::Tile(BlockLowering& out, const TileShape& shape) : TileShape(shape) {
  const int64_t columns = along_depth ? depth : lines;
  buffer = out.shared(type, {stages, along_depth ? lines : depth, columns},
                      swizzle_for(type, columns, swizzle_bytes, row_step));
}

TileLoader::TileLoader(BlockLowering& out, const Tile& tile, TileSource source)
    : out_(out),
      tile_(tile),
      source_(std::move(source)),
      width_(vector_bytes /
             std::max(byte_size(tile.type), byte_size(out.region.views[source_.view].type))),
      rows_(tile.along_depth ? tile.lines : tile.depth),
      columns_(tile.along_depth ? tile.depth : tile.lines),
      rows_at_once_(out.thread_count() * width_ / columns_) {
  ensure(rows_at_once_ > 0, "the threads cover a row of a tile at once");
  const Shape& shape = out.shape_of(source_.view);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) source_.indices[axis] = 0;
  }
  if (source_.convert || !out.machine.copies_asynchronously) {
    waiting_ = out.registers(out.region.views[source_.view].type,
                             {ceil_div(rows_, rows_at_once_), width_});
  }
}

void TileLoader::for_each_vector(
    const std::function<void(const Index&, const Index&, const Index&)>& body) const {
  const int64_t vectors = columns_ / width_;
  out_.unrolled((rows_ + rows_at_once_ - 1) / rows_at_once_, [&](const Index& step) {
    const Index row = step * rows_at_once_ + floor_div(out_.thread(), vectors);
    out_.when(rows_ - 1 - row,
              [&] { body(step, row, kernel::remainder(out_.thread(), vectors) * width_); });
  });
}

void TileLoader::start(const Index& stage, const Index& first_line, const Index& first_k) const {
  const size_t row_axis = tile_.along_depth ? source_.line_axis : source_.depth_axis;
  const size_t column_axis = tile_.along_depth ? source_.depth_axis : source_.line_axis;
  Shape corner = source_.indices;
  corner[source_.line_axis] = first_line;
  corner[source_.depth_axis] = first_k;
  const Index rows_left = out_.shape_of(source_.view)[row_axis] - corner[row_axis];
  const Index columns_left = out_.shape_of(source_.view)[column_axis] - corner[column_axis];
  const auto load = [&](bool whole) {
    for_each_vector([&](const Index& step, const Index& row, const Index& column) {
      Access from{static_cast<int>(source_.view), corner, column_axis, width_, width_};
      from.indices[row_axis] = corner[row_axis] + row;
      from.indices[column_axis] = corner[column_axis] + column;
      if (!whole) from.count = min(columns_left - column, (rows_left - row) * width_);
      const Access to = waiting_
                            ? BlockLowering::vector(*waiting_, {step, 0}, width_)
                            : BlockLowering::vector(tile_.buffer, {stage, row, column}, width_);
      out_.add({kernel::Copy{from, to, !waiting_}});
    });
  };
  // Most tiles are whole, and pay nothing for the edges.
  const Index spare = min(rows_left - rows_, columns_left - columns_);
  out_.when(spare, [&] { load(true); });
  out_.when(-1 - spare, [&] { load(false); });
}

void TileLoader::finish(const Index& stage) const {
  if (!waiting_) return;
  for_each_vector([&](const Index& step, const Index& row, const Index& column) {
    const Access to = BlockLowering::vector(tile_.buffer, {stage, row, column}, width_);
    if (!source_.convert) return out_.copy(BlockLowering::vector(*waiting_, {step, 0}, width_), to);
    out_.store_vector(to, width_, [&](const Index& place) {
      return source_.convert(out_.fetched(source_.view, *waiting_, {step, place}));
    });
  });
}

}  // namespace assay::gpu
