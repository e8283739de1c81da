// The search for a user's kernel, of which nothing is known: many drawn cases, under sanitizers and
// at huge sizes too. On the emulator it holds each to a number of instructions, by halving its
// sizes.
#pragma once

#include "validation/cases/random_cases.h"
#include "validation/check.h"

namespace assay {

/// The examples are its first case, or else the given inputs if every one is given.
void random_search(Engine& engine, const DrawOptions& options);

}  // namespace assay
