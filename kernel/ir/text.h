// The IR as text for a person to read. Nothing parses it.
#pragma once

#include "kernel/ir/ir.h"

namespace assay::kernel {

std::string to_text(const Kernel& kernel);

}  // namespace assay::kernel
