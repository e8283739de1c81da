// Turns a counterexample into a finding: what is wrong, where, and what the failure depends on.
// Each thing that it says about a cause, it has tried.
#pragma once

#include "validation/shrink.h"

namespace assay {

/// Unless it `experiments`, it runs nothing.
Finding explain(const Subject& subject, const Counterexample& found, bool experiments = true);

/// The fewest further permissions under which the outputs of these calls are admitted.
std::vector<std::vector<Permission>> permissions_for(const Subject& subject, const Case& call,
                                                     const CaseResult& result);

/// As "behaves as TF32; passes with `allow tf32`".
std::string permission_text(const std::vector<Permission>& permissions);

/// Which elements of the output were wrong; empty if the failure has none.
std::string pattern_in(const Failure& failure);
/// The same, for a picture.
std::optional<WrongMap> wrong_map_of(const Graph& graph, const Case& call, const Failure& failure);

}  // namespace assay
