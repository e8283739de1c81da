// Values that a graph leaves to a user's kernel: a factorisation's factors, and a dropout's mask.
// They are read back from the kernel's results, and held to conditions of their own. The results
// are then judged as functions of them.
#pragma once

#include "runtime/call.h"
#include "validation/judge.h"

namespace assay {

struct KernelChoices {
  Leaves values;
  std::optional<Failure> failure;
  /// It counts only if every result is right for these values, which then are what the kernel used.
  std::optional<Failure> implausible;
};

bool leaves_choices(const Graph& graph);

/// `results` has an observation of each output. Throws an Error if the outputs do not show a choice
/// that they depend on, and a DomainError if this case's values hide one.
KernelChoices read_choices(std::vector<Observation> results, const Judge& judge,
                           std::vector<StepOutcome>& tallies);

/// Each adds one value to `found`. The leaves of `results` hold those of the nodes before it.
void read_factors(NodeId packed, const std::vector<Observation>& results, const Judge& judge,
                  std::vector<StepOutcome>& tallies, KernelChoices& found);
void read_mask(const FreeMask& mask, const std::vector<Observation>& results, const Judge& judge,
               std::vector<StepOutcome>& tallies, KernelChoices& found);

/// Why no case was large enough to judge the rate of a mask that this output shows. Empty if one
/// was.
std::string doubt_about_masks(const StepOutcome& tally);

}  // namespace assay
