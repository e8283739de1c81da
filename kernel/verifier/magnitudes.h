// no_value_overflow: bounds on a kernel's values, in exact arithmetic, from its IR and its loops.
// Sums of products of residues must be true integers, and each reduction must meet its premises.
#pragma once

#include <optional>

#include "contracts/obligation.h"
#include "kernel/ir/ir.h"

namespace assay::kernel {

/// Proved or refuted; nothing for a kernel that has no residues to compute with.
std::optional<Obligation> check_magnitudes(const Kernel& kernel);

}  // namespace assay::kernel
