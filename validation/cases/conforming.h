// Brings generated or shrunk inputs within what the graph promises beyond their ranges: order, a
// matrix's structure, finite scales inside blocks of bytes, and garbage.
#pragma once

#include <set>

#include "validation/cases/case.h"

namespace assay {

/// Whether the input's elements depend on their places or on each other, so that no pattern that
/// repeats can stand for them.
bool has_structure(const Graph& graph, size_t input);

/// Why no values keep the input's promises at these sizes. Empty if some do.
std::string unkeepable_promise(const Graph& graph, const Input& input, const DimValues& dims);

/// Changes the inputs at the positions `own`, and as little as it can. If they are `fresh` from
/// the generator, their scales are drawn too. The others may be missing, where nothing needs them.
void conform(const Graph& graph, const Case& call, const GivenInputs& inputs,
             const std::set<size_t>& own, bool fresh);

/// The same for all the inputs that a case holds, which it copies first. Those at the positions
/// `kept` stay as they are.
void conform(const Graph& graph, Case& call, const std::set<size_t>& kept);

/// Throws an Error if the graph itself lets this case's garbage reach an output.
void require_unread_garbage(const Graph& graph, const Case& call);

}  // namespace assay
