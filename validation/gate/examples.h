// Graphs that put a backend's declarations to the test: each kind of step, each primitive and each
// cast, in a given type. And graphs with one right answer, on which all backends must agree.
#pragma once

#include <string>
#include <vector>

#include "contracts/capability.h"

namespace assay::gate {

/// Empty where the language has no such step in that type.
std::vector<std::string> examples_of(const RuleDeclaration& rule, Pattern pattern, Type type);
std::string primitives_example(const Capabilities& declared, Type type);
std::vector<std::string> cast_examples(Type from);

/// By name. On small whole numbers, each has one result whatever the order of its sums.
std::vector<std::pair<std::string, std::string>> exact_examples();

}  // namespace assay::gate
