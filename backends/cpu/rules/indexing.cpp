// Gather, scatter and concat. An index that is out of range stops the kernel with a fault
// before it is used.
#include "backends/cpu/rules/rules.h"

namespace assay::cpu {
namespace {

using kernel::Index;
using kernel::Value;

enum IndexingOperand : size_t { data, indices, updates };

size_t axis_of(const Lowering& out) { return static_cast<size_t>(out.region.core->axis()); }

/// The last axis, unless the result is contiguous along another.
size_t row_axis_of(const Lowering& out) {
  const View& result = out.region.result;
  for (size_t axis = result.shape.size(); axis-- > 0 && result.strides.back() != 1;) {
    if (result.strides[axis] == 1 && result.shape[axis] != 1) return axis;
  }
  return result.shape.size() - 1;
}

/// A task for each index of all axes but the row's, which starts at 0.
Site row_tasks(Lowering& out, std::optional<size_t> skipped = {}) {
  const Shape shape = out.result_shape();
  Site row{Shape(shape.size(), 0)};
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (axis != skipped && axis != row_axis_of(out)) row.indices[axis] = out.grid_axis(shape[axis]);
  }
  return row;
}

/// Copies a view's row at `from` to the result's at `to`.
void copy_row(Lowering& out, size_t view, const Site& from, const Site& to) {
  const size_t along = row_axis_of(out);
  const Index length = out.shape_of(view)[along];
  out.loop(ceil_div(length, out.lanes()), [&](const Index& vector) {
    const Index offset = vector * out.lanes();
    const auto lanes_at = [&](const Site& site) {
      return Site{site.moved(along, site.indices[along] + offset).indices, along,
                  out.count_at(length, offset, out.lanes())};
    };
    out.write(lanes_at(to), out.read(view, lanes_at(from)));
  });
}

void gather(Lowering& out) {
  const Site row = row_tasks(out);
  const size_t along = row_axis_of(out);
  if (axis_of(out) != along && out.indexes_slices())
    return copy_row(out, data, out.looked_up(row), row);
  out.loop(out.result_shape()[along], [&](const Index& position) {
    const Site site = row.moved(along, position);
    out.write(site, out.read(data, out.looked_up(site)));
  });
}

/// Only the named slices are written. Every task has met every index before its first store, so a
/// fault leaves the result as it was.
void replace_slices(Lowering& out) {
  const size_t axis = axis_of(out);
  const Site row = row_tasks(out, axis);
  const Index count = out.shape_of(updates)[axis];
  out.keep_old_result();
  out.loop(count, [&](const Index& position) { out.looked_up(row.moved(axis, position)); });
  out.loop(count, [&](const Index& position) {
    const Site from = row.moved(axis, position);
    const Site to = out.looked_up(from);
    axis == row_axis_of(out) ? out.write(to, out.read(updates, from))
                             : copy_row(out, updates, from, to);
  });
}

/// A task updates one strip along the axis in scratch memory, so duplicates come in ascending
/// order, nothing is rounded early, and the result is written once.
void scatter(Lowering& out) {
  if (out.region.is_in_place && out.indexes_slices()) return replace_slices(out);
  const size_t axis = axis_of(out);
  const Shape shape = out.result_shape();
  const size_t along = row_axis_of(out);
  const bool across = axis != along && out.indexes_slices();
  Site strip = row_tasks(out, axis);
  // A strip of slices is a few cache lines wide.
  const int64_t most_width = 4 * int64_t{out.lanes()};
  Index width = 1;
  if (across) {
    strip = strip.moved(along, out.grid_axis(ceil_div(shape[along], most_width)) * most_width);
    width = min(shape[along] - strip.indices[along], most_width);
  } else if (axis != along) {
    strip = strip.moved(along, out.grid_axis(shape[along]));
  }
  const Type type = out.computed(out.region.core->type);
  const Type held = type == Type::boolean ? Type::u8 : type;
  const int line = out.scratch(held, {shape[axis], across ? min(shape[along], most_width) : 1});
  /// Goes across the strip at `position`, and across the scratch memory at `kept_at`.
  const auto for_each_vector = [&](const Index& position, const Index& kept_at, const auto& use) {
    const Site site = strip.moved(axis, position);
    if (!across) return use(site, kernel::Access{line, {kept_at, 0}});
    out.loop(ceil_div(width, out.lanes()), [&](const Index& vector) {
      const Index offset = vector * out.lanes();
      const Index count = out.count_at(shape[along], strip.indices[along] + offset, out.lanes());
      use(Site{site.moved(along, strip.indices[along] + offset).indices, along, count},
          kernel::Access{line, {kept_at, offset}, 1, count});
    });
  };
  out.loop(shape[axis], [&](const Index& position) {
    for_each_vector(position, position, [&](const Site& site, const kernel::Access& kept) {
      if (across) out.prefetch(out.access(out.region.views.size(), site));
      out.store(kept, convert(out.read(data, site), held));
    });
  });
  const bool adds = out.region.pattern == Pattern::scatter_add;
  const int reduction = adds ? out.reduction(0, Order::ascending) : 0;
  out.loop(out.shape_of(updates)[axis], [&](const Index& position) {
    const Index target = out.looked_up(strip.moved(axis, position)).indices[axis];
    for_each_vector(position, target, [&](const Site& site, const kernel::Access& kept) {
      const Value update = convert(out.read(updates, site), held);
      if (!adds) return out.store(kept, update);
      out.store(kept, modulus_of(out.region.core->domain).add(out.load(kept), update),
                out.terms_at(reduction, site));
    });
  });
  out.loop(shape[axis], [&](const Index& position) {
    for_each_vector(position, position, [&](const Site& site, const kernel::Access& kept) {
      out.write(site, out.load(kept));
    });
  });
}

void concat(Lowering& out) {
  const size_t axis = axis_of(out);
  const Site row = row_tasks(out);
  Index start = 0;
  for (size_t part = 0; part < out.region.views.size(); ++part) {
    const Index length = out.shape_of(part)[axis];
    if (axis == row_axis_of(out)) {
      copy_row(out, part, row, row.moved(axis, start));
    } else {
      const Index within = row.indices[axis] - start;
      out.when(min(within, length - 1 - within),
               [&] { copy_row(out, part, row.moved(axis, within), row); });
    }
    start = start + length;
  }
}

double indexing_seconds(const Region& region, const DimValues& typical) {
  // What no index names is neither read nor written.
  const auto twice = [&](const View& view) {
    return 2 * elements(view.shape, typical) * byte_size(view.type) * seconds_per_byte;
  };
  return region.is_in_place && region.views[indices].shape.size() == 1
             ? twice(region.views[updates])
             : memory_seconds(region, typical);
}

}  // namespace

std::vector<Rule> index_rules(const Target& target) {
  const auto rule = [&target](const std::string& id, Pattern pattern, void (*build)(Lowering&)) {
    return Rule{with_residues(reproducing(declare(id, {pattern}))), indexing_seconds,
                [&target, build](const Region& region, const DimValues&) {
                  Lowering out(region, target.vector_bytes, target.fuses);
                  build(out);
                  return out.lowered();
                }};
  };
  return {rule("cpu.gather", Pattern::gather, gather),
          rule("cpu.scatter_add", Pattern::scatter_add, scatter),
          rule("cpu.scatter", Pattern::scatter, scatter),
          rule("cpu.concat", Pattern::concat, concat)};
}

}  // namespace assay::cpu
