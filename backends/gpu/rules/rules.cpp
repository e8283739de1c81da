#include "backends/gpu/rules/rules.h"

#include <algorithm>

#include "backends/gpu/printer.h"

namespace assay::gpu {

Backend make_backend(const Machine& machine, const std::string& target, ProductUnits matrix_units,
                     std::string (*translation_unit)(const std::string&)) {
  matrix_units.insert(matrix_units.begin(), scalar_unit());
  std::vector<Rule> rules;
  const auto add = [&](const std::vector<Rule>& family) {
    rules.insert(rules.end(), family.begin(), family.end());
  };
  add(elementwise_rules(machine));
  add(row_rules(machine));
  for (const auto& unit : matrix_units) {
    add(matmul_rules(machine, unit));
    if (unit->takes_attention()) add(attention_rules(machine, unit));
  }
  rules.push_back(matmul_rules(machine, modular_unit()).front());
  add(recomputed_attention_rules(machine));
  add(index_rules(machine));
  return {{.backend = machine.backend,
           .target = target,
           .reproducible_floats = true,
           .primitives = lowered_primitives(),
           .has_own_memory = true,
           .stores_narrow = true},
          rules,
          [translation_unit](const kernel::CheckedKernel& kernel, const std::string& rule) {
            const PrintedKernel printed = print_kernel(kernel, rule);
            return std::pair(printed.symbol, translation_unit(printed.text));
          }};
}

double memory_seconds(const Region& region, const Machine& machine, const DimValues& typical) {
  return bytes_moved(region, typical) / machine.bytes_per_second;
}

double memory_seconds(const Region& region, size_t axis, const Machine& machine,
                      const DimValues& typical) {
  // Threads along an axis of a few elements spill over to the next, which is taken to waste as
  // much.
  const double neighbours = std::max(elements({region.iteration_space[axis]}, typical), 1.0);
  const auto bytes = [&](const View& view) {
    const double size = byte_size(view.type);
    const bool scattered = view.shape[axis] != 1 && view.strides[axis] != 1;
    return elements(view.shape, typical) *
           (scattered ? sector_bytes : std::max(size, sector_bytes / neighbours));
  };
  double total = bytes(region.result);
  for (const View& view : region.views) total += bytes(view);
  return total / machine.bytes_per_second;
}

size_t best_axis(size_t count, const Region& region, const Machine& machine,
                 const DimValues& typical) {
  size_t best = 0;
  for (size_t axis = 1; axis < count; ++axis) {
    if (memory_seconds(region, axis, machine, typical) <=
        memory_seconds(region, best, machine, typical))
      best = axis;
  }
  return best;
}

}  // namespace assay::gpu
