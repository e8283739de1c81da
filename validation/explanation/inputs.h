// The values of a failing case that a report should show.
#pragma once

#include "validation/shrink.h"

namespace assay {

/// A line for each input that is short, or of which few elements matter. A fault that does not
/// depend on values may still depend on lengths and indices, so integers are always shown.
std::vector<std::string> input_lines(const Subject& subject, const Counterexample& found);

}  // namespace assay
