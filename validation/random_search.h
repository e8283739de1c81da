// Searches for a call on which a user's kernel fails, and keeps count of what it has covered.
// On the emulator it holds each call to a number of instructions, by halving its sizes.
#pragma once

#include "evidence/record/record.h"
#include "validation/cases/random_cases.h"
#include "validation/executors/user_kernel.h"

namespace assay::search {

struct SearchOutcome : Outcome {
  std::vector<Call> history;  ///< The calls that were made, in order.
  Result last;                ///< Of the last of them.
  std::vector<PartialCase> partial;
  std::optional<harness::LinesByFile> idle_lines;
  std::set<std::string> notes;
  std::map<Variant, int64_t> calls_by_variant;
  /// For each output, why the calls cannot support a pass; empty if they can.
  std::vector<std::string> doubts;

  [[nodiscard]] bool is_conclusive() const;
};

/// It stops at the first failure. The examples are its first case, or else the given inputs if
/// every one is given.
SearchOutcome search(const Subject& subject, const DrawOptions& options, const GivenInputs& given);

/// Unless the search found a fault, a doubt makes the record's verdict `inconclusive`.
void withhold_pass(Record& record, const SearchOutcome& outcome);

}  // namespace assay::search
