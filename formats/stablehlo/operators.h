// One operation of a StableHLO module as its translation sees it, and the table of translations.
#pragma once

#include <functional>

#include "formats/models/idioms.h"
#include "formats/stablehlo/text.h"

namespace assay::models {

struct HloCall {
  Translation& add;
  const HloOperation& text;
  Values operands;
  Type type;      ///< Of its first result, as the text declares it.
  Extents shape;  ///< Likewise.
  /// What its region returns, as terms such as "add(a0,a1)", with a; between them.
  std::string region;

  const ModelValue& operator[](size_t operand) const;
};

using HloOperators = std::map<std::string_view, std::function<Values(const HloCall&)>>;

const HloOperators& hlo_operators();

}  // namespace assay::models
