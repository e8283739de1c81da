// What the queries and the printers take for granted about a kernel: names that are declared and in
// scope, linear indices, matching ranks and types, and no barrier that the data could skip.
#pragma once

#include <optional>
#include <string>

#include "kernel/ir/ir.h"

namespace assay::kernel {

/// The first rule that the kernel breaks, if any.
std::optional<std::string> ill_formedness(const Kernel& kernel);

}  // namespace assay::kernel
