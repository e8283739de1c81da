// Gather, scatter, sort and concat. An index that is out of range raises the kernel's fault flag,
// and its thread stops before using it.
#include "backends/gpu/rules/rules.h"

namespace assay::gpu {
namespace {

enum IndexingOperand : size_t { data, indices, updates };

size_t axis_of(const Region& region) { return static_cast<size_t>(region.core->axis()); }

void for_each_result_vector(BlockLowering& out, const DimValues& typical, int64_t width,
                            const std::function<void(const Site&)>& body) {
  const Shape shape = out.result_shape();
  out.for_each_vector(shape, evaluate(out.region.result.shape, typical), shape.size() - 1, width,
                      body);
}

Lowered gather(const Region& region, const Machine& machine, const DimValues& typical) {
  BlockLowering out(region, machine);
  const int64_t width = axis_of(region) + 1 == region.result.shape.size() || !out.indexes_slices()
                            ? 1
                            : vector_width(region);
  for_each_result_vector(out, typical, width, [&](const Site& site) {
    out.write_vector(site, width, out.read_vector(data, out.looked_up(site), width));
  });
  return out.lowered();
}

/// Copies the data, and adds the updates to it with atomics. A result of a narrow type is summed
/// in a workspace, so that nothing is rounded early.
Lowered scatter_add(const Region& region, const Machine& machine, const DimValues& typical) {
  const Type sum_type = is_float(region.core->type) ? region.working : region.core->type;
  const Type type = word_type(sum_type);
  const bool direct = region.result.type == type && sum_type == type;
  const auto totals = [&](BlockLowering& out, Role role) {
    return direct ? static_cast<int>(region.views.size())
                  : out.workspace(type, Shape(out.result_shape()), role);
  };
  const int64_t width = std::min(vector_width(region), vector_bytes / byte_size(type));

  BlockLowering start(region, machine, direct ? Role::output : Role::input);
  const int started = totals(start, Role::output);
  for_each_result_vector(start, typical, width, [&](const Site& site) {
    start.store_vector({started, site.indices, site.lane_axis, site.count}, width,
                       start.read_vector(data, site, width));
  });

  BlockLowering adding(region, machine, direct ? Role::totals : Role::input);
  const int added = totals(adding, Role::totals);
  const Shape shape = adding.shape_of(updates);
  const int reduction = adding.reduction(0, Order::any);
  adding.for_each_vector(
      shape, evaluate(region.views[updates].shape, typical), shape.size() - 1, 1,
      [&](const Site& site) {
        const Value update = convert(adding.read(updates, {site.indices}), type);
        adding.add({kernel::AtomicAdd{
            {added, adding.looked_up(site).indices}, update.id, adding.terms_at(reduction, site)}});
      });
  if (direct) return in_order({start.lowered(), adding.lowered()});

  BlockLowering end(region, machine);
  const int ended = totals(end, Role::input);
  for_each_result_vector(end, typical, width, [&](const Site& site) {
    const int held = end.registers(type, {width});
    end.copy({ended, site.indices, site.lane_axis, site.count, width},
             BlockLowering::vector(held, {0}, width));
    end.write_vector(site, width,
                     [&](const Index& place) { return convert(end.get(held, {place}), sum_type); });
  });
  return in_order({start.lowered(), adding.lowered(), end.lowered()});
}

/// Each thread goes through all the updates of its line, so that the last one wins.
Lowered scatter(const Region& region, const Machine& machine, const DimValues& typical) {
  BlockLowering out(region, machine);
  const size_t axis = axis_of(region);
  for_each_result_vector(out, typical, 1, [&](const Site& vector) {
    const Site site{vector.indices};
    const Value value = out.variable(out.read(data, site));
    out.loop(out.shape_of(updates)[axis], [&](const Index& position) {
      const Site update = site.moved(axis, position);
      const Index apart = out.looked_up(update).indices[axis] - site.indices[axis];
      out.when(min(apart, 0 - apart), [&] { out.assign(value, out.read(updates, update)); });
    });
    out.write(site, value);
  });
  return out.lowered();
}

/// One kernel counts the keys that come before each key, and the next finds each rank's key. No
/// thread waits for another, but the work is quadratic in the length of a line.
Lowered sort(const Region& region, const Machine& machine, const DimValues& typical) {
  const size_t axis = axis_of(region);
  BlockLowering counting(region, machine, Role::input);
  const Shape shape = counting.result_shape();
  const int counts = counting.workspace(Type::i64, shape, Role::output);
  for_each_result_vector(counting, typical, 1, [&](const Site& vector) {
    const Site site{vector.indices};
    const Value key = counting.read(data, site);
    const Value own = counting.index(Type::i64, site.indices[axis]);
    const Value rank = counting.variable(own.like(0));
    counting.loop(shape[axis], [&](const Index& position) {
      const Value other = counting.read(data, site.moved(axis, position));
      const Value if_earlier = own.like(1) - convert(sorts_before(key, other), Type::i64);
      const Value if_later = convert(sorts_before(other, key), Type::i64);
      counting.assign(
          rank, rank + select(counting.index(Type::i64, position) < own, if_earlier, if_later));
    });
    counting.put(counts, site.indices, rank);
  });

  BlockLowering placing(region, machine);
  const int ranks = placing.workspace(Type::i64, Shape(placing.result_shape()), Role::input);
  for_each_result_vector(placing, typical, 1, [&](const Site& vector) {
    const Site site{vector.indices};
    const Value wanted = placing.index(Type::i64, site.indices[axis]);
    const Value found = placing.variable(wanted);
    placing.loop(placing.result_shape()[axis], [&](const Index& position) {
      const Value rank = placing.get(ranks, site.moved(axis, position).indices);
      placing.assign(found, select(rank == wanted, placing.index(Type::i64, position), found));
    });
    placing.write(site, found);
  });
  return in_order({counting.lowered(), placing.lowered()});
}

Lowered concat(const Region& region, const Machine& machine, const DimValues& typical) {
  BlockLowering out(region, machine);
  const size_t axis = axis_of(region);
  // No vector may span two parts.
  int64_t width = vector_width(region);
  for (const View& part : region.views) {
    while (axis + 1 == part.shape.size() && !kernel::is_multiple(part.shape[axis], width))
      width /= 2;
  }
  for_each_result_vector(out, typical, width, [&](const Site& site) {
    Index start = 0;
    for (size_t part = 0; part < region.views.size(); ++part) {
      const Index length = out.shape_of(part)[axis];
      const Index within = site.indices[axis] - start;
      out.when(min(within, length - 1 - within), [&] {
        out.write_vector(site, width, out.read_vector(part, site.moved(axis, within), width));
      });
      start = start + length;
    }
  });
  return out.lowered();
}

}  // namespace

std::vector<Rule> index_rules(const Machine& machine) {
  const auto rule = [&machine](Pattern pattern,
                               Lowered (*lower)(const Region&, const Machine&, const DimValues&)) {
    return Rule{declare(fmt::format("{}.{}", machine.backend, name_of(pattern)), {pattern}),
                [&machine](const Region& region, const DimValues& typical) {
                  return launch_seconds + memory_seconds(region, machine, typical);
                },
                [&machine, lower](const Region& region, const DimValues& typical) {
                  return lower(region, machine, typical);
                }};
  };
  return {rule(Pattern::gather, gather), rule(Pattern::scatter_add, scatter_add),
          rule(Pattern::scatter, scatter), rule(Pattern::sort, sort),
          rule(Pattern::concat, concat)};
}

}  // namespace assay::gpu
