// Inputs from files that do not say their own type and shape: CSV, JSON and raw little-endian
// elements. The graph's declaration supplies what the file lacks.
#pragma once

#include "runtime/inputs/inputs.h"

namespace assay {

/// By its extension: .csv, .tsv or .txt, .json, and .bin or .raw.
bool is_plain_file(const std::string& path);

/// Adds an input. The dims in `named` and the inputs given so far help to settle its shape.
void give_plain_file(GivenInputs& given, const Graph& graph, const std::string& name,
                     const std::string& path, const std::map<std::string, int64_t>& named);

}  // namespace assay
