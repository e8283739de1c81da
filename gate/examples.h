// Graphs that put a backend's declarations to the test: each kind of step, each primitive and each
// cast, in a given type. And graphs with one right answer, on which all backends must agree.
#pragma once

#include <string>
#include <vector>

#include "contracts/capability.h"

namespace assay::gate {

/// Empty where the language has no such step in that type.
std::vector<std::string> examples_of(const RuleDeclaration& rule, Pattern pattern, Type type);
/// The domains of word residues in which to try a rule: one for each way of reducing and
/// multiplying.
std::vector<Domain> residue_domains(const RuleDeclaration& rule);
std::vector<std::string> residue_examples(Pattern pattern, const Domain& domain);
/// Every primitive on residues, and the casts to and from them.
std::vector<std::string> residue_arithmetic_examples(const Domain& domain);

std::string primitives_example(const Capabilities& declared, Type type);
std::vector<std::string> cast_examples(Type from);
/// Restricts, compares and glues.
std::string sheaf_example(Type type, const Domain& domain = {});

/// By name. Each is reproducible, or on small whole numbers has one result in any order of sums.
std::vector<std::pair<std::string, std::string>> agreed_examples();

}  // namespace assay::gate
