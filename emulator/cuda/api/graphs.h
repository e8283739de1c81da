// The handles of a graph's nodes, which are made when a program first asks for them.
#pragma once

#include "emulator/cuda/state.h"

namespace assay::emulator::cuda {

NodeHandle* handle_of(WorkGraph& graph, size_t number);

/// With its nodes' handles.
void destroy_graph(WorkGraph* graph);

}  // namespace assay::emulator::cuda
