// The execution contract of a plan that uses a GPU: its memory, copies, waits and kernels.
// It is read off the plan that the runtime follows. Plans on the host have none.
#pragma once

#include "runtime/devices/device_session.h"

namespace assay {

/// With sizes and grids at these dims. The record must have its steps.
void record_execution(Record& record, const Executable& executable, const DimValues& dims);

/// The emulator's counts from the session's last run.
void record_traffic(Record& record, const DeviceSession& session);

/// What a run in this place leaves open.
std::vector<std::string> execution_non_claims(const Executable& executable);

}  // namespace assay
