// The `def`s that ship inside the program, from the files in library/.
// A graph can call them without importing them.
#pragma once

#include "formats/language/expression.h"

namespace assay {

/// By file name, without the extension.
const std::map<std::string, std::string>& library_texts();

const Definitions& library_definitions();

struct OperatorEntry {
  std::string name;
  std::string parameters;
  std::string summary;
  std::string library;  ///< Empty for one that is written in C++.
};

/// Every operator that a graph can call, by name. A def's summary is the comment above it.
std::vector<OperatorEntry> operator_reference();
std::string operator_reference_text();

}  // namespace assay
