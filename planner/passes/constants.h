// Finds the work that depends on frozen weights alone, so that a program can do it once.
#pragma once

#include <set>

#include "planner/plan.h"

namespace assay {

bool has_no_dims(const Shape& sizes);

/// Whether the input can keep one value, in one layout, at every size.
bool can_be_frozen(const Graph& graph, size_t input);

/// For each node, whether it is the same at every call. Without frozen inputs, none is.
std::vector<bool> constant_nodes(const Graph& graph, const std::set<size_t>& frozen);

/// The stored values that one of a step's kernels loads.
std::set<size_t> values_loaded(const Step& step, const Lowered& lowered);

}  // namespace assay
