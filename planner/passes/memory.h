// Decides where a plan's values live: which share a slot, and which overwrite an input in place.
// A value is live from the step that writes it to the last that reads it.
#pragma once

#include <set>

#include "planner/plan.h"

namespace assay {

int64_t bytes_of(const Stored& value, const DimValues& dims);

/// For each value, the last step that reads it; 0 if none does.
std::vector<size_t> last_readers(const Plan& plan);

/// The inputs that a step overwrites while they, or other elements of them, are still needed.
std::set<size_t> unsafe_in_place(const Plan& plan);

/// Tells each kernel that overwrites an input which of its buffers are one memory.
void note_aliases(Plan& plan);

/// Gives each temporary value a slot that no other uses while it is live.
void assign_slots(Plan& plan, const DimValues& typical);

}  // namespace assay
