// A record for people and for their tools: a page, a pull request's comment, JUnit XML and SARIF.
// In each of them, whatever the record holds stays text.
#pragma once

#include "evidence/record/record.h"

namespace assay {

enum class ReportFormat : uint8_t { html, markdown, junit, sarif };

/// These throw an Error that lists the choices.
ReportFormat format_named(const std::string& name);
ReportFormat format_of_file(const std::string& path);

std::string to_report(const Record& record, ReportFormat format);

std::string to_html(const Record& record);
std::string to_markdown(const Record& record);
std::string to_junit(const Record& record);
std::string to_sarif(const Record& record);

}  // namespace assay
