// The pieces that the HTML report is made of: tables, lists and badges, and its larger sections.
// A section with nothing to show is empty.
#pragma once

#include "evidence/record/record.h"
#include "evidence/reports/markup.h"

namespace assay::html {

using Cells = std::vector<Markup>;

Markup table(const std::vector<std::string>& headings, const std::vector<Cells>& rows);
Markup bullets(const std::vector<std::string>& lines);
Markup folded(const std::string& summary, const Markup& body);
Markup badge(std::string_view tone, std::string_view text);
Markup badge(Verdict verdict);
std::string_view tone_of(Verdict verdict);

/// The lines around a finding's own.
Markup excerpts(const Record& record, const Finding& finding);
/// Each file whose text the record holds, with the offending lines and those that never ran.
Markup listings(const Record& record);

Markup obligation_matrix(const Record& record);
Markup support_matrix(const Record& record);

}  // namespace assay::html
