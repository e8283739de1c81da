// The search for assay's own kernels. Their addresses and barriers are proved and their tiles
// known, so a short sweep is enough: each case runs the whole plan, and then each step alone.
#pragma once

#include "validation/check.h"

namespace assay {

void sweep_search(Engine& engine, const Executable& executable);

}  // namespace assay
