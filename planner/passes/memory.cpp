#include "planner/passes/memory.h"

#include <algorithm>

#include "planner/passes/passes.h"
#include "planner/passes/transfers.h"

namespace assay {
namespace {

/// Kernels with an iteration space read an element for the last time before they write at its
/// index.
bool reads_only_where_it_writes(const Step& step, size_t input) {
  if (step.updates_in_place()) return true;
  const View& result = step.region.result;
  return std::all_of(step.region.views.begin(), step.region.views.end(), [&](const View& view) {
    return step.reads.at(view.source) != input ||
           (step.lowered && step.region.has_iteration_space() &&
            step.region.pattern != Pattern::recomputed_attention && view.digits.empty() &&
            !(step.region.has_window() && &view == &step.region.views[step.region.window.input]) &&
            view.offset == 0 && view.shape == result.shape && view.strides == result.strides);
  });
}

}  // namespace

int64_t bytes_of(const Stored& value, const DimValues& dims) {
  return (element_count(value.shape) * byte_size(value.type)).evaluate(dims);
}

std::vector<size_t> last_readers(const Plan& plan) {
  std::vector<size_t> last(plan.values.size());
  for (size_t number = 0; number < plan.steps.size(); ++number) {
    for (const auto& [node, value] : plan.steps[number].reads) last[value] = number;
  }
  return last;
}

std::set<size_t> unsafe_in_place(const Plan& plan) {
  const std::vector<size_t> last = last_readers(plan);
  std::set<size_t> unsafe;
  for (size_t number = 0; number < plan.steps.size(); ++number) {
    const Step& step = plan.steps[number];
    const Stored& value = plan.values[step.writes];
    if (value.home != Stored::Home::input) continue;
    const size_t input = value.position;
    if (last[input] > number || !reads_only_where_it_writes(step, input)) unsafe.insert(input);
  }
  return unsafe;
}

void note_aliases(Plan& plan) {
  for (Step& step : plan.steps) {
    const Stored& value = plan.values[step.writes];
    const std::vector<View>& views = step.region.views;
    for (size_t i = 0; i < views.size() && step.lowered && value.home == Stored::Home::input; ++i) {
      if (step.reads.at(views[i].source) != value.position) continue;
      step.lowered->kernel.buffers[i].alias = views.size();
      for (Lowered& earlier : step.lowered->before) earlier.kernel.buffers[i].alias = views.size();
    }
  }
}

void assign_slots(Plan& plan, const DimValues& typical) {
  const std::vector<size_t> last = last_readers(plan);
  Extents sizes;
  std::multimap<int64_t, size_t> free_slots;
  for (size_t number = 0; number < plan.steps.size(); ++number) {
    const Step& step = plan.steps[number];
    if (Stored& value = plan.values[step.writes]; value.home == Stored::Home::slot) {
      const int64_t needed = bytes_of(value, typical);
      // The smallest that is large enough, or else the largest, which then grows.
      auto best = free_slots.lower_bound(needed);
      if (best == free_slots.end() && !free_slots.empty()) --best;
      value.position = best == free_slots.end() ? sizes.size() : free_slots.extract(best).mapped();
      sizes.resize(std::max(sizes.size(), value.position + 1));
      sizes[value.position] = std::max(sizes[value.position], needed);
    }
    for (const auto& [node, read] : step.reads) {
      const Stored& value = plan.values[read];
      if (value.home == Stored::Home::slot && last[read] == number) {
        free_slots.emplace(sizes[value.position], value.position);
      }
    }
  }
  plan.slot_count = sizes.size();
}

Extents slot_bytes(const Plan& plan, const DimValues& dims) {
  Extents bytes(plan.slot_count);
  for (const Step& step : plan.steps) {
    const Stored& value = plan.values[step.writes];
    if (value.home == Stored::Home::slot) {
      bytes[value.position] = std::max(bytes[value.position], bytes_of(value, dims));
    }
  }
  return bytes;
}

bool protect_inputs(Planning& planning) {
  std::set<size_t> unsafe = unsafe_in_place(planning.plan);
  if (unsafe.empty()) return false;
  planning.protected_inputs.merge(unsafe);
  ensure(unsafe.empty(), "a copy at the very end is safe");
  return true;
}

void allocate_memory(Planning& planning) {
  Plan& plan = planning.plan;
  note_aliases(plan);
  assign_slots(plan, planning.options.typical);
  if (plan.complete) plan.transfers = plan_transfers(plan);
}

}  // namespace assay
