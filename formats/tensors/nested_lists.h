// A tensor as JSON's nested lists, whose numbers may have any length and may be strings.
// JSON libraries turn a long integer into a double, or refuse it, so the lists are read here.
#pragma once

#include "domains/tensor/size.h"
#include "formats/tensors/csv.h"

namespace assay {

struct NestedLists {
  Extents shape;  ///< It ends at the first empty list.
  std::vector<long double> values;
};

/// `name` stands for the text in messages.
NestedLists parse_nested_lists(std::string_view text, const std::string& name,
                               const CellReader& read_cell);

/// Each element is a string, so that no reader rounds it. Their texts need no escapes.
std::string nested_lists_text(const Extents& shape, const std::vector<std::string>& elements);

}  // namespace assay
