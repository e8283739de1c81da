// Turns a counterexample into a finding: what is wrong, where, and what the failure depends on.
// Each thing that it says about a cause, it has tried.
#pragma once

#include "validation/shrink.h"

namespace assay {

/// Unless it `experiments`, it runs nothing.
Finding explain(const Subject& subject, const Counterexample& found, bool experiments = true);

/// Which elements of the output were wrong; empty if the failure has none.
std::string pattern_in(const Failure& failure);
/// The same, for a picture.
std::optional<WrongMap> wrong_map_of(const Graph& graph, const Case& call, const Failure& failure);

}  // namespace assay
