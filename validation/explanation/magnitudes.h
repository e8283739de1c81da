// From which magnitude a failure comes, if it needs large values.
#pragma once

#include "validation/check.h"

namespace assay {

/// Says so in the finding, with the `in` clauses under which a whole search finds nothing.
void add_passing_range(Finding& finding, const Engine& failed, const Search& search);

}  // namespace assay
