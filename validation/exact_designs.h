// The designs, for the exact domains: greatest residues, zeros, units and non-units, high
// valuations, lost digits, and integers on both sides of a word's size.
#pragma once

#include "validation/designs.h"

namespace assay {

void fill_exact(const Tensor& tensor, const Allowed& allowed, const Role& role, Design design,
                Random random);

}  // namespace assay
