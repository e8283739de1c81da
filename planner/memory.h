// Decides where a plan's values live: which share a slot, and which overwrite an input in place.
// A value is live from the step that writes it to the last that reads it.
#pragma once

#include "planner/plan.h"

namespace assay {

/// For each value, the last step that reads it; 0 if none does.
std::vector<size_t> last_readers(const Plan& plan);

/// An output declared `into` an input is first written aside, and copied at the very end. Where
/// nothing can see the difference, this writes it in place and removes the copy.
void write_in_place(Plan& plan, const Graph& graph);

/// Gives each temporary value a slot that no other uses while it is live.
void assign_slots(Plan& plan, const DimValues& typical);

}  // namespace assay
