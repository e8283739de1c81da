// Whether a mismatch comes of a wrong function or of rounding, as far as experiments show.
#pragma once

#include "validation/shrink.h"

namespace assay {

/// Sets the cause of a user's kernel's mismatch, with what shows it. `first` is the case before it
/// was shrunk.
void find_cause(const Subject& subject, Counterexample& found, const Case& first);

/// The lines of a report about it.
std::vector<std::string> cause_lines(const Failure& failure);

}  // namespace assay
