// Gather, scatter-add and concat. An index that is out of range stops the kernel with a fault
// before it is used.
#include "backends/cpu/rules.h"

namespace assay::cpu {
namespace {

using kernel::Index;
using kernel::Value;

enum Operand : size_t { data, indices, updates };

size_t axis_of(const Lowering& out) { return static_cast<size_t>(out.region.core->axis); }

Index index_at(Lowering& out, const Index& position) {
  return out.bind(out.read(indices, {{position}}), out.shape_of(data)[axis_of(out)]);
}

/// A task for each index of all axes but the last, which starts at 0.
Site row_tasks(Lowering& out, std::optional<size_t> skipped = {}) {
  const Shape shape = out.result_shape();
  Site row{Shape(shape.size(), 0)};
  for (size_t axis = 0; axis + 1 < shape.size(); ++axis) {
    if (axis != skipped) row.indices[axis] = out.grid_axis(shape[axis]);
  }
  return row;
}

/// Copies a view's row at `from` to the result's at `to`.
void copy_row(Lowering& out, size_t view, const Site& from, const Site& to) {
  const size_t last = from.indices.size() - 1;
  const Index length = out.shape_of(view)[last];
  out.loop(ceil_div(length, out.lanes()), [&](const Index& vector) {
    const Index offset = vector * out.lanes();
    const auto lanes_at = [&](const Site& site) {
      return Site{site.moved(last, site.indices[last] + offset).indices, last,
                  out.count_at(length, offset, out.lanes())};
    };
    out.write(lanes_at(to), out.read(view, lanes_at(from)));
  });
}

void gather(Lowering& out) {
  const size_t axis = axis_of(out);
  const Site row = row_tasks(out);
  if (axis + 1 < row.indices.size()) {
    return copy_row(out, data, row.moved(axis, index_at(out, row.indices[axis])), row);
  }
  out.loop(out.result_shape()[axis], [&](const Index& position) {
    out.write(row.moved(axis, position), out.read(data, row.moved(axis, index_at(out, position))));
  });
}

/// A task sums one strip along the axis in scratch memory, so duplicates add in ascending order,
/// nothing is rounded early, and the result is written once.
void scatter_add(Lowering& out) {
  const size_t axis = axis_of(out);
  const Shape shape = out.result_shape();
  const size_t last = shape.size() - 1;
  Site strip = row_tasks(out, axis);
  if (axis != last) {
    const Index first = out.grid_axis(ceil_div(shape[last], out.lanes())) * out.lanes();
    strip = {strip.moved(last, first).indices, last, out.count_at(shape[last], first, out.lanes())};
  }
  const Index width = axis != last ? min(shape[last], out.lanes()) : 1;
  const int sums = out.scratch(out.computed(out.region.core->type), {shape[axis], width});
  const auto sum_at = [&](const Index& position) {
    return kernel::Access{
        sums, {position, 0}, axis != last ? std::optional<size_t>(1) : std::nullopt, width};
  };
  out.loop(shape[axis], [&](const Index& position) {
    out.store(sum_at(position), out.read(data, strip.moved(axis, position)));
  });
  const int fold = out.fold(0, Order::ascending);
  out.loop(out.shape_of(indices)[0], [&](const Index& position) {
    const kernel::Access sum = sum_at(index_at(out, position));
    const Site site = strip.moved(axis, position);
    const Value update = out.read(updates, site);
    out.store(sum, out.load(sum) + update, out.terms_at(fold, site));
  });
  out.loop(shape[axis], [&](const Index& position) {
    out.write(strip.moved(axis, position), out.load(sum_at(position)));
  });
}

void concat(Lowering& out) {
  const size_t axis = axis_of(out);
  const Site row = row_tasks(out);
  Index start = 0;
  for (size_t part = 0; part < out.region.views.size(); ++part) {
    const Index length = out.shape_of(part)[axis];
    if (axis + 1 == row.indices.size()) {
      copy_row(out, part, row, row.moved(axis, start));
    } else {
      const Index within = row.indices[axis] - start;
      out.when(min(within, length - 1 - within),
               [&] { copy_row(out, part, row.moved(axis, within), row); });
    }
    start = start + length;
  }
}

}  // namespace

std::vector<Rule> index_rules(const Target& target) {
  const auto rule = [&target](const std::string& id, Pattern pattern, void (*build)(Lowering&)) {
    return Rule{declare(id, {pattern}), memory_seconds,
                [&target, build](const Region& region, const DimValues&) {
                  Lowering out(region, target.vector_bytes, target.fuses);
                  build(out);
                  return out.lowered();
                }};
  };
  return {rule("cpu.gather", Pattern::gather, gather),
          rule("cpu.scatter_add", Pattern::scatter_add, scatter_add),
          rule("cpu.concat", Pattern::concat, concat)};
}

}  // namespace assay::cpu
