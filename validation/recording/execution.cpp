#include "validation/recording/execution.h"

#include "backends/gpu/printer.h"
#include "planner/passes/transfers.h"
#include "support/hash.h"

namespace assay {
namespace {

std::vector<KernelRecord> record_kernels(const Step& step, std::span<const KernelBinary> binaries,
                                         const DimValues& dims) {
  const std::vector<KernelCall> calls = calls_of(step, dims);
  std::vector<KernelRecord> records;
  for (const GeneratedKernel& built : step.generated) {
    const kernel::Kernel& kernel = **built.proof.kernel;
    KernelRecord record{built.symbol, digest({built.source}),
                        calls.empty() ? 0 : calls[records.size()].tasks, kernel.block_threads(),
                        kernel.shared_offsets().back()};
    if (!binaries.empty()) {
      const gpu::CompiledKernel& compiled = *binaries[records.size()].compiled;
      record.shared_bytes = compiled.shared_bytes.value_or(record.shared_bytes);
      record.registers = compiled.registers;
      record.spill_bytes = compiled.spill_bytes;
      record.stack_bytes = compiled.stack_bytes;
    }
    records.push_back(record);
  }
  return records;
}

}  // namespace

void record_execution(Record& record, const Executable& executable, const DimValues& dims) {
  if (executable.execution_target() == ExecutionTarget::host) return;
  const Plan& plan = executable.plan;
  ExecutionRecord execution = executable.accelerator->describe();
  const DeviceMemory memory = device_memory(plan, dims);
  for (const auto& [home, block] : memory.homes)
    execution.allocations.emplace_back(block.name, block.bytes.last - block.bytes.first);
  for (size_t i = 0; i < memory.workspaces.size(); ++i)
    execution.allocations.emplace_back(fmt::format("workspace {}", i), memory.workspaces[i]);
  for (const auto& [value, to_device, before] : plan.transfers) {
    const MemorySpan bytes = bytes_around_origin(plan.values[value], dims);
    execution.transfers.push_back(
        {plan.values[value].name, to_device, before, bytes.last - bytes.first});
  }
  execution.synchronisation = {
      "kernels and transfers run in order, on one stream",
      "the host waits for each transfer, and for the device at the end of a run"};
  for (size_t number = 0; number < plan.steps.size(); ++number) {
    const Step& step = plan.steps[number];
    if (!step.on_device) continue;
    record.steps[number].kernels = record_kernels(
        step,
        executable.binaries.empty() ? std::span<const KernelBinary>() : executable.binaries[number],
        dims);
    const std::vector<const Lowered*> kernels = step.kernels();
    if (std::any_of(kernels.begin(), kernels.end(),
                    [](const Lowered* each) { return kernel::can_fault(each->kernel); }))
      execution.synchronisation.push_back(
          fmt::format("the host waits for step {}, which checks its indices or divisors", number));
  }
  record.execution = execution;
}

void record_traffic(Record& record, const DeviceSession& session) {
  for (size_t number = 0; number < record.steps.size(); ++number) {
    std::vector<KernelRecord>& kernels = record.steps[number].kernels;
    for (size_t position = 0; position < kernels.size(); ++position)
      kernels[position].traffic = session.traffic()[number][position];
  }
}

std::vector<std::string> execution_non_claims(const Executable& executable) {
  switch (executable.execution_target()) {
    case ExecutionTarget::emulator:
      return {"not run on a GPU", executable.accelerator->unrun_code()};
    case ExecutionTarget::device:
      return {
          "races, and out-of-bounds accesses that changed no result: --on emulator looks for them",
          "any other GPU or driver"};
    default: return {};
  }
}

}  // namespace assay
