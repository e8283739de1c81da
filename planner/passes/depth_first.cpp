// Finds the steps that can take a batch a few items at a time, so that what one step writes is
// still in the cache when the next reads it. It goes by the kernels' own accesses, not their rules.
#include <algorithm>
#include <utility>

#include "kernel/verifier/access_analysis.h"
#include "planner/passes/memory.h"
#include "planner/passes/passes.h"

namespace assay {
namespace {

/// The distance between items, if the tasks at index i of the grid's first axis touch the buffer
/// only within its i-th stretch of that many elements.
std::optional<Size> item_stride(const Lowered& lowered, const kernel::AccessAnalysis& analysis,
                                size_t number) {
  const kernel::Buffer& buffer = lowered.kernel.buffers[number];
  const Size item = Size::symbol(lowered.kernel.grid[0].symbol);
  std::vector<const kernel::Access*> accesses;
  for (const kernel::MemoryAccess& use : analysis.accesses) {
    if (std::cmp_equal(use.access->buffer, number)) accesses.push_back(use.access);
  }
  for (size_t axis = 0; axis < buffer.shape.size() && !accesses.empty(); ++axis) {
    Size span = 1;
    for (size_t other = 0; other < buffer.shape.size(); ++other) {
      if (other != axis) span = span + (buffer.shape[other] - 1) * buffer.strides[other];
    }
    const auto keeps_to_its_item = [&](const kernel::Access* access) {
      return access->indices[axis] == item && access->lane_axis != axis;
    };
    Size stride = lowered.in_dims(buffer.strides[axis]);
    if (lowered.in_dims(span) == stride && std::ranges::all_of(accesses, keeps_to_its_item))
      return stride;
  }
  return std::nullopt;
}

/// The size of the grid's first axis, if the step is one plain result that cannot fail.
std::optional<Size> batch_of(const Plan& plan, const Step& step) {
  const Stored& value = plan.values[step.writes];
  const auto can_fault = [](const Lowered* each) { return kernel::can_fault(each->kernel); };
  if (!step.lowered || step.lowered->kernel.grid.empty() || !step.region.domains.empty() ||
      value.is_constant || value.home == Stored::Home::input || step.region.result.offset != 0 ||
      std::ranges::any_of(step.kernels(), can_fault))
    return std::nullopt;
  return step.lowered->in_dims(step.lowered->kernel.grid[0].extent);
}

class Grouper {
 public:
  Grouper(const Plan& plan, const DimValues& typical, int64_t cache_bytes, size_t first)
      : plan_(plan),
        typical_(typical),
        group_{.first = first, .end = first, .cache_bytes = cache_bytes} {}

  DepthFirstGroup longest(const std::vector<size_t>& last_readers) {
    while (group_.end < plan_.steps.size() && take(plan_.steps[group_.end])) ++group_.end;
    for (const auto& [value, stride] : strides_) {
      if (plan_.values[value].home == Stored::Home::slot && last_readers[value] < group_.end)
        group_.local_strides[value] = stride;
    }
    return group_;
  }

 private:
  bool take(const Step& step) {
    const std::optional<Size> batch = batch_of(plan_, step);
    if (!batch || (!strides_.empty() && *batch != group_.batch)) return false;
    const std::vector<View>& views = step.region.views;
    const kernel::AccessAnalysis analysis(step.lowered->kernel);
    const std::optional<Size> written = item_stride(*step.lowered, analysis, views.size());
    if (!written || !first_kernels_stand_apart(step)) return false;
    for (size_t number = 0; number < views.size(); ++number) {
      const View& view = views[number];
      const size_t value = step.reads.at(view.source);
      const std::optional<Size> stride = item_stride(*step.lowered, analysis, number);
      if (strides_.contains(value) && (stride != strides_.at(value) || view.offset != 0))
        return false;
      if (!stride) shared_bytes_ += elements(view.shape, typical_) * byte_size(view.type);
    }
    // Every slice reads the weights again, so they must stay in the cache as well.
    if (shared_bytes_ > static_cast<double>(group_.cache_bytes)) return false;
    group_.batch = *batch;
    strides_[step.writes] = *written;
    return true;
  }

  /// They run once, with the first slice, so they may touch nothing that the group writes.
  [[nodiscard]] bool first_kernels_stand_apart(const Step& step) const {
    const std::vector<View>& views = step.region.views;
    const auto is_written = [&](const kernel::MemoryAccess& use) {
      const auto number = static_cast<size_t>(use.access->buffer);
      return number == views.size() ||
             (number < views.size() && strides_.contains(step.reads.at(views[number].source)));
    };
    return std::ranges::none_of(step.lowered->before, [&](const Lowered& earlier) {
      return std::ranges::any_of(kernel::AccessAnalysis(earlier.kernel).accesses, is_written);
    });
  }

  const Plan& plan_;
  const DimValues& typical_;
  DepthFirstGroup group_;
  std::map<size_t, Size> strides_;  ///< Of each value that the group writes.
  double shared_bytes_ = 0;
};

}  // namespace

void group_depth_first(Planning& planning) {
  Plan& plan = planning.plan;
  const PlanOptions& options = planning.options;
  const int64_t cache_bytes = options.backends.empty() ? 0 : options.backends[0].cache_bytes;
  const std::vector<size_t> last = last_readers(plan);
  for (size_t first = 0; first < plan.steps.size() && cache_bytes > 0;) {
    const DepthFirstGroup group = Grouper(plan, options.typical, cache_bytes, first).longest(last);
    first = std::max(group.end, first + 1);
    if (!group.slice_length(plan, options.typical)) continue;
    plan.groups.push_back(group);
    for (size_t number = group.first; number < group.end; ++number) {
      Step& step = plan.steps[number];
      if (group.local_strides.contains(step.writes))
        step.lowered->kernel.buffers[step.region.views.size()].uncached_bytes.reset();
    }
  }
}

}  // namespace assay
