// The order of two moments in a task, and how many barriers or commits surely lie between them.
// Moments compare as their paths and loop symbols do, like the digits of two numbers.
#pragma once

#include <set>

#include "kernel/verifier/formulas.h"

namespace assay::kernel {

using Synchronisations = std::set<Synchronise::Kind>;

/// A statement, in one run of the loops around it.
struct Moment {
  std::vector<StatementPosition> path;
  Instance instance;
};

/// The path to where the stretch of statements begins that holds this one and no Synchronise.
std::vector<StatementPosition> stretch_of(const std::vector<StatementPosition>& path);

/// `first` is not after `second`, and at least `count` statements of these kinds run between them.
Formula lie_between(const Moment& first, const Moment& second, const Synchronisations& kinds,
                    int64_t count);

}  // namespace assay::kernel
