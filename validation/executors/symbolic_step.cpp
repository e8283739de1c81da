#include "validation/executors/symbolic_step.h"

#include "emulator/cuda/embedded.h"

namespace assay {

SymbolicRun run_step_symbolically(Accelerator& accelerator, DeviceSession& session, size_t number,
                                  const Ports& ports, const Leaves& leaves, const Tensor& result,
                                  const SymbolicRequest& request) {
  emulator::Device& device = emulator::device_of(accelerator.emulated_context());
  const auto elements_of = [](const Port& port) {
    return emulator::symbolic_tensor(name_of(port.type), byte_size(port.type), port.bytes());
  };
  const auto start_of = [](const Port& port, gpu::Address origin) {
    return origin + port.span().first * byte_size(port.type);
  };
  const DeviceSession::Copies copies = session.copies_for(number, leaves, result);
  SymbolicRun run;
  device.start_symbols({request.values, request.most_steps});
  try {
    for (size_t position = 0; position + 1 < ports.size(); ++position) {
      const Port& port = ports[position];
      if (request.fixed.contains(position)) continue;
      device.take_as_symbols(start_of(port, copies.operands.at(port.node).origin),
                             elements_of(port), position);
    }
    const Port& port = ports.back();
    device.poison(start_of(port, copies.result.origin), port.bytes());
    if (!session.launch_on(copies, number, leaves, result)) run.lack = "it stops on a bad value";
    run.terms.resize(ports.size());
    run.terms.back() = device.terms_at(start_of(port, copies.result.origin), elements_of(port));
  } catch (const symbolic::TooManyTerms&) {
    run.lack = emulator::past_the_limit;
  } catch (const UnsupportedInstruction& lack) {
    run.lack = lack.what();
  } catch (const KernelFault& fault) {
    run = {fault.what(), true};
  }
  run.trace = device.stop_symbols();
  emulator::clear_errors(accelerator.emulated_context());
  if (run.lack.empty()) run.lack = run.trace.leak;
  return run;
}

}  // namespace assay
