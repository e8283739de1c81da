// Turns a plan, and what checking it showed, into an evidence record.
// Statuses and non-claims are derived here from what ran, and nowhere typed in.
#pragma once

#include "validation/check.h"

namespace assay {

inline constexpr std::string_view undecided_note =
    "which neighbour is nearer, where 4,096 bits could not tell a value from a tie";

/// What any record says of its graph.
Record record_graph(const Specification& specification);

/// The plan and its proofs. The verdict is `pass` if it can go on to be compiled.
Record record_plan(const Executable& executable, const Cache& cache);

/// `fixed` are the dims that the check was not asked to vary.
void record_outcome(Record& record, const Executable& executable, const Outcome& outcome,
                    const FixedDims& fixed);

/// Makes the verdict `fail`.
void record_obstructions(Record& record, const std::vector<Finding>& obstructions);

/// The part of that which holds for a user's kernel too. The record must have its steps.
void record_cases(Record& record, const Graph& graph, const Outcome& outcome,
                  const FixedDims& fixed);

}  // namespace assay
