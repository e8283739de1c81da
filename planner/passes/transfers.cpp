#include "planner/passes/transfers.h"

#include <set>

namespace assay {

std::vector<Transfer> plan_transfers(const Plan& plan) {
  std::vector<Transfer> transfers;
  // A value that no step writes is an input.
  std::vector<bool> made_on_device(plan.values.size());
  std::set<size_t> copied;
  const auto need = [&](size_t value, bool on_device, size_t before) {
    if (made_on_device[value] != on_device && copied.insert(value).second)
      transfers.push_back({value, on_device, before});
  };
  for (size_t number = 0; number < plan.steps.size(); ++number) {
    const Step& step = plan.steps[number];
    for (const auto& [node, value] : step.reads) need(value, step.on_device, number);
    // A tensor comes back with its gaps, so the device must have what they hold.
    const Stored& result = plan.values[step.writes];
    if (step.on_device && result.strides != row_major_strides(result.shape))
      transfers.push_back({step.writes, true, number});
    made_on_device[step.writes] = step.on_device;
  }
  for (const size_t value : plan.outputs) need(value, false, plan.steps.size());
  return transfers;
}

Shape workspaces_of(const Step& step) {
  const auto sizes_in = [&](const Lowered& lowered) {
    Shape sizes;
    for (size_t i = step.region.views.size() + 1; i < lowered.kernel.buffers.size(); ++i) {
      const kernel::Buffer& buffer = lowered.kernel.buffers[i];
      if (buffer.is_argument())
        sizes.push_back(lowered.in_dims(element_count(buffer.shape) * byte_size(buffer.type)));
    }
    return sizes;
  };
  Shape sizes = sizes_in(*step.lowered);
  for (const Lowered& earlier : step.lowered->before)
    ensure(sizes_in(earlier) == sizes, "a step's kernels agree on its workspaces");
  return sizes;
}

MemorySpan bytes_around_origin(const Stored& value, const DimValues& dims) {
  return Tensor{value.type, evaluate(value.shape, dims), evaluate(value.strides, dims)}.byte_span();
}

DeviceMemory device_memory(const Plan& plan, const DimValues& dims) {
  DeviceMemory memory;
  const auto include = [&](const Stored& value) {
    const MemorySpan bytes = bytes_around_origin(value, dims);
    const std::string name = value.home == Stored::Home::slot
                                 ? fmt::format("slot {}", value.position)
                             : value.home == Stored::Home::input ? plan.values[value.position].name
                                                                 : value.name;
    MemorySpan& held = memory.homes
                           .try_emplace({value.home, value.position},
                                        DeviceMemory::Block{name, bytes, value.alignment})
                           .first->second.bytes;
    held = {std::min(held.first, bytes.first), std::max(held.last, bytes.last)};
  };
  for (const Step& step : plan.steps) {
    if (!step.on_device) continue;
    for (const auto& [node, value] : step.reads) include(plan.values[value]);
    include(plan.values[step.writes]);
    const Extents sizes = evaluate(workspaces_of(step), dims);
    memory.workspaces.resize(std::max(memory.workspaces.size(), sizes.size()));
    for (size_t i = 0; i < sizes.size(); ++i)
      memory.workspaces[i] = std::max(memory.workspaces[i], sizes[i]);
  }
  return memory;
}

}  // namespace assay
