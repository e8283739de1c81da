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

struct Lifetimes {
  std::vector<size_t> starting, ending;
};

/// For each step, the temporaries that are live from it on, and those that are live until it. A
/// group's slices go through its steps again and again, so what enters or leaves it is live in all.
std::vector<Lifetimes> lifetimes(const Plan& plan) {
  std::vector<const DepthFirstGroup*> groups(plan.steps.size());
  for (const DepthFirstGroup& group : plan.groups)
    std::ranges::fill(std::span(groups).subspan(group.first, group.end - group.first), &group);
  const std::vector<size_t> last = last_readers(plan);
  std::vector<Lifetimes> found(plan.steps.size());
  for (size_t number = 0; number < plan.steps.size(); ++number) {
    const DepthFirstGroup* group = groups[number];
    const auto crosses = [&](size_t value) {
      return group != nullptr && !group->local_strides.contains(value);
    };
    const auto is_temporary = [&](size_t at) { return plan.values[at].home == Stored::Home::slot; };
    if (const size_t value = plan.steps[number].writes; is_temporary(value))
      found[crosses(value) ? group->first : number].starting.push_back(value);
    for (const auto& [node, value] : plan.steps[number].reads) {
      if (is_temporary(value) && last[value] == number)
        found[crosses(value) ? group->end - 1 : number].ending.push_back(value);
    }
  }
  return found;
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
  Extents sizes;
  std::multimap<int64_t, size_t> free_slots;
  for (const auto& [starting, ending] : lifetimes(plan)) {
    for (const size_t at : starting) {
      Stored& value = plan.values[at];
      const int64_t needed = bytes_of(value, typical);
      // The smallest that is large enough, or else the largest, which then grows.
      auto best = free_slots.lower_bound(needed);
      if (best == free_slots.end() && !free_slots.empty()) --best;
      value.position = best == free_slots.end() ? sizes.size() : free_slots.extract(best).mapped();
      sizes.resize(std::max(sizes.size(), value.position + 1));
      sizes[value.position] = std::max(sizes[value.position], needed);
    }
    for (const size_t at : ending)
      free_slots.emplace(sizes[plan.values[at].position], plan.values[at].position);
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
