// The pictures of the HTML report, as inline SVG whose colours come from the page's style.
// Each is empty if the record holds nothing for it.
#pragma once

#include "evidence/record/record.h"
#include "evidence/reports/markup.h"

namespace assay {

/// The class that colours a step: pass, fail, fallback, open or idle.
std::string_view tone_of(const Record& record, size_t step);

/// A box for each step, with the operators that it fuses. With `folded`, a run of steps that need
/// no look is one box.
Markup graph_figure(const Record& record, bool folded);

/// Each sample's error, as a share of its bound, against that bound.
Markup error_figure(const Record& record);

Markup wrong_figure(const WrongMap& map);

}  // namespace assay
