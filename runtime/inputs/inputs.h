// Tensors that a user gives for a graph's inputs: found, held to their declarations, and laid out.
// Errors point at the declaration.
#pragma once

#include <map>
#include <string>

#include "domains/tensor/tensor.h"
#include "formats/language/graph_file.h"
#include "graph/dims.h"

namespace assay {

/// By the input's position.
using GivenInputs = std::map<size_t, Tensor>;

/// Checks the name and the type, and adds the tensor. `origin` says where it came from.
void give_input(GivenInputs& given, const Graph& graph, const std::string& name, Tensor tensor,
                const std::string& origin);

/// Adds a tensor that holds the input's own storage already.
void give_stored(GivenInputs& given, const Graph& graph, size_t position, const Tensor& tensor);

/// Adds each input that is not given yet and is in the file, under its `from` name or its own.
void give_weights(GivenInputs& given, const Graph& graph, const std::string& path);

/// Adds the tensors that a model holds. It is an Error if another is given for one of them.
void give_own_weights(GivenInputs& given, const Specification& specification);

/// The named dims, and those that the given shapes settle.
FixedDims dims_from(const Graph& graph, const GivenInputs& given,
                    const std::map<std::string, int64_t>& named);

/// Every input must be given, and every dim settled, but for dims that only strides use.
DimValues dims_to_run(const Graph& graph, const GivenInputs& given, const FixedDims& fixed);

/// Checks the declared range, and returns the values in the declared layout: the tensor itself
/// where it has that layout and no output overwrites it, or else a copy.
Tensor as_declared(const Graph& graph, size_t position, const Tensor& tensor,
                   const DimValues& dims);
/// For an input that is overwritten where it is. It must have the declared strides.
Tensor as_lent(const Graph& graph, size_t position, const Tensor& tensor, const DimValues& dims);
/// Refuses a `lent` input whose memory overlaps another's.
void require_apart(const Graph& graph, const std::vector<Tensor>& inputs,
                   const std::set<size_t>& lent);

/// Uninitialised; empty for an output that goes `into` an input.
std::vector<Tensor> allocate_outputs(const Graph& graph, const DimValues& dims);

/// An output as users get it: complex if it was declared so, and without nonzero's unused rows.
Tensor as_delivered(const Graph& graph, size_t position, Tensor output);

}  // namespace assay
