#include "runtime/devices/device_session.h"

#include "backends/gpu/printer.h"
#include "planner/passes/transfers.h"

namespace assay {
DeviceSession::DeviceSession(const Executable& executable, const DimValues& dims,
                             bool weak_addresses)
    : executable_(executable),
      accelerator_(*executable.accelerator),
      dims_(dims),
      weak_addresses_(weak_addresses) {
  for (const Step& step : executable.plan.steps) {
    calls_.push_back(step.on_device ? calls_of(step, dims) : std::vector<KernelCall>{});
    traffic_.emplace_back(step.kernels().size());
  }
  const DeviceMemory planned = device_memory(executable.plan, dims);
  for (const auto& [home, block] : planned.homes)
    homes_[home] = allocate(block.bytes, block.alignment);
  for (const int64_t bytes : planned.workspaces) workspaces_.push_back(allocate({0, bytes}));
  fault_flag_ = allocate({0, sizeof(int)});
}

DeviceSession::Memory DeviceSession::allocate(MemorySpan bytes, int64_t alignment) {
  constexpr int64_t unit = Stored::device_alignment;
  const int64_t lead =
      (unit - 1 - bytes.first) / unit * unit + (weak_addresses_ ? alignment % unit : 0);
  Memory memory;
  accelerator_.watch(
      [&] { memory.allocation = accelerator_.driver().allocate(lead + bytes.last); });
  memory.origin = *memory.allocation + lead;
  return memory;
}

gpu::Address DeviceSession::origin_of(size_t value) const {
  const Stored& stored = executable_.plan.values[value];
  return homes_.at({stored.home, stored.position}).origin;
}

void DeviceSession::copy(bool to_device, const Tensor& tensor, gpu::Address origin) {
  const MemorySpan span = tensor.byte_span();
  accelerator_.watch([&] {
    gpu::Driver& driver = accelerator_.driver();
    to_device
        ? driver.upload(origin + span.first, tensor.data + span.first, span.last - span.first)
        : driver.download(tensor.data + span.first, origin + span.first, span.last - span.first);
  });
}

void DeviceSession::upload(size_t value, const Tensor& from) { copy(true, from, origin_of(value)); }
void DeviceSession::download(size_t value, const Tensor& to) { copy(false, to, origin_of(value)); }

void DeviceSession::synchronise() {
  accelerator_.watch([&] { accelerator_.driver().synchronise(); });
}

bool DeviceSession::launch(size_t number, const std::vector<Placed>& buffers,
                           const std::vector<Memory>& workspaces) {
  gpu::Driver& driver = accelerator_.driver();
  for (size_t position = 0; position < calls_[number].size(); ++position) {
    const KernelCall& call = calls_[number][position];
    const kernel::Kernel& kernel =
        **executable_.plan.steps[number].generated[position].proof.kernel;
    if (call.tasks == 0) continue;
    gpu::Launch launch{call.tasks, kernel.block_threads(), kernel.shared_offsets().back()};
    for (size_t i = 0; i < buffers.size(); ++i) {
      const auto& [layout, origin] = buffers[i];
      launch.arguments.push_back(origin + call.offset_in(i, *layout));
      ensure(launch.arguments.back() % kernel.buffers[i].alignment == 0,
             "a buffer is as aligned as its kernel assumes");
    }
    for (size_t i = 0; i < workspaces_of(executable_.plan.steps[number]).size(); ++i)
      launch.arguments.push_back(workspaces[i].origin);
    launch.arguments.insert(launch.arguments.end(), call.arguments.begin(), call.arguments.end());
    int fault = 0;
    const int64_t flag_bytes = kernel::can_fault(kernel) ? sizeof fault : 0;
    if (flag_bytes > 0) launch.arguments.push_back(fault_flag_.origin);
    if (!call.maps.empty()) launch.arguments.push_back(call.tasks);
    for (const auto& [buffer, map] : call.maps)
      launch.maps.emplace_back(map).address = launch.arguments[buffer];
    launch.persistent = kernel.persistent;
    traffic_[number][position] = accelerator_.watch([&] {
      driver.upload(fault_flag_.origin, &fault, flag_bytes);
      driver.launch(executable_.binaries[number][position].on_device, launch);
      driver.download(&fault, fault_flag_.origin, flag_bytes);
    });
    if (fault != 0) return false;
  }
  return true;
}

bool DeviceSession::run_step(size_t number, const std::vector<Tensor>& values) {
  const Step& step = executable_.plan.steps[number];
  std::vector<Placed> buffers;
  for (const View& view : step.region.views) {
    const size_t value = step.reads.at(view.source);
    buffers.emplace_back(&values[value], origin_of(value));
  }
  buffers.emplace_back(&values[step.writes], origin_of(step.writes));
  return launch(number, buffers, workspaces_);
}

DeviceSession::Copies DeviceSession::copies_for(size_t number, const Leaves& leaves,
                                                const Tensor& result) {
  const Step& step = executable_.plan.steps[number];
  const auto copied = [&](const Tensor& tensor, size_t value) {
    Memory memory = allocate(tensor.byte_span(), executable_.plan.values[value].alignment);
    copy(true, tensor, memory.origin);
    return memory;
  };
  Copies copies;
  for (const auto& [node, value] : step.reads)
    copies.operands[node] = copied(leaves.at(node), value);
  copies.result = copied(result, step.writes);
  return copies;
}

bool DeviceSession::launch_on(const Copies& copies, size_t number, const Leaves& leaves,
                              const Tensor& result) {
  const Step& step = executable_.plan.steps[number];
  std::vector<Memory> workspaces;
  for (const int64_t bytes : evaluate(workspaces_of(step), dims_))
    workspaces.push_back(allocate({0, bytes}));

  std::vector<Placed> buffers;
  buffers.reserve(step.region.views.size());
  for (const View& view : step.region.views)
    buffers.emplace_back(&leaves.at(view.source), copies.operands.at(view.source).origin);
  buffers.emplace_back(&result, copies.result.origin);
  return launch(number, buffers, workspaces);
}

bool DeviceSession::run_alone(size_t number, const Leaves& leaves, const Tensor& result) {
  const Copies copies = copies_for(number, leaves, result);
  if (!launch_on(copies, number, leaves, result)) return false;
  copy(false, result, copies.result.origin);
  return true;
}

}  // namespace assay
