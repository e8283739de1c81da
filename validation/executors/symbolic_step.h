// One step of a plan on the emulator, with symbols for its operands.
#pragma once

#include "runtime/devices/device_session.h"
#include "validation/proof/symbolic_run.h"

namespace assay {

/// The last of `ports` is the result's. The device can be used again afterwards, whatever happened.
SymbolicRun run_step_symbolically(Accelerator& accelerator, DeviceSession& session, size_t number,
                                  const Ports& ports, const Leaves& leaves, const Tensor& result,
                                  const SymbolicRequest& request);

}  // namespace assay
