// A record as SARIF 2.1.0, which code scanners show at the offending lines.
// Any verdict but a pass gives at least one result whose level is `error`.
#include "evidence/record/document.h"
#include "evidence/record/locations.h"
#include "evidence/reports/markup.h"
#include "evidence/reports/report.h"
#include "evidence/reports/summary.h"
#include "support/extension.h"
#include "support/text.h"

namespace assay {
namespace {

std::string meaning_of(const std::string& rule) {
  static const std::map<std::string, std::string> meanings = {
      {"mismatch", "A result lies outside the contract's bound."},
      {"unwritten_output", "An element of an output was not written."},
      {"input_modified", "An input was changed."},
      {"out_of_bounds", "Memory outside a tensor was read or written."},
      {"misaligned", "An access needs more alignment than its address has."},
      {"race", "Two threads use the same memory, one of them writes, and nothing orders them."},
      {"uninitialized_read", "A result depends on memory that was never written."},
      {"barrier_divergence", "Not all threads reach the same barrier."},
      {"invalid_launch", "A launch asks for what the GPU does not have."},
      {"crash", "The kernel crashed."},
      {"timeout", "The kernel did not end in time."},
      {"nondeterminism", "The same call gave different results."},
      {"obstruction", "The sections over a cover do not glue."},
      {"unsupported", "A backend cannot run this."},
      {"inconclusive", "The check could not decide."},
      {"fail", "Required evidence is refuted, missing or too weak."},
      {"error", "The check could not be made."},
      {"lost", "The baseline supported something that is no longer supported."},
      {"seal", "The evidence is not as it was sealed."}};
  const auto found = meanings.find(rule);
  return found == meanings.end() ? rule : found->second;
}

Json location_json(const Location& location) {
  const auto encoded = [](unsigned char letter) {
    const bool plain = std::isalnum(letter) != 0 || contains(std::string_view("-._~/"), letter);
    return plain ? std::string(1, static_cast<char>(letter)) : fmt::format("%{:02X}", letter);
  };
  const std::string uri =
      (location.path.starts_with('/') ? "file://" : "") +
      join(location.path.substr(location.path.starts_with("./") ? 2 : 0), "", encoded);
  return {{"physicalLocation",
           {{"artifactLocation", {{"uri", uri}}},
            {"region", {{"startLine", std::max<int64_t>(location.line, 1)}}}}}};
}

class Results {
 public:
  explicit Results(const Record& record) : record_(record) {
    if (record.kernel) {
      fallback = {record.kernel->file, line_of_entry(record)};
    } else if (!record.sources.empty()) {
      fallback = {record.sources[0].path, 1};
    }
  }

  void add(std::string_view rule, const std::string& message, std::vector<Location> locations = {},
           const char* level = "error") {
    const auto index = std::ranges::find(rules_, rule) - rules_.begin();
    if (index == std::ssize(rules_)) rules_.emplace_back(rule);
    // A viewer makes a link of "[words](target)".
    std::string text;
    for (const char letter : well_formed(message)) {
      if (letter == '(' && text.ends_with(']')) text += ' ';
      text += letter;
    }
    Json result = {
        {"ruleId", rule}, {"ruleIndex", index}, {"level", level}, {"message", {{"text", text}}}};
    // GitHub refuses a result that has no place.
    std::erase_if(locations, [](const Location& each) { return each.path.empty(); });
    if (locations.empty()) locations = locations_in(message, record_);
    if (const auto blamed = location_of_error(message); blamed && locations.empty())
      locations = {*blamed};
    if (locations.empty() && !fallback.path.empty()) locations = {fallback};
    for (Location& location : locations) {
      if (is_translated(location.path)) location.line = 1;
    }
    for (const Location& location : locations)
      result[result.contains("locations") ? "relatedLocations" : "locations"].push_back(
          location_json(location));
    has_error = has_error || result["level"] == "error";
    results.push_back(std::move(result));
  }

  void add(const Finding& finding, const std::string& owner) {
    std::vector<std::string> lines = finding_lines(finding, is_shrunk(record_));
    lines.insert(lines.begin(), owner + finding.message);
    add(name_of(finding.kind), join(lines, "\n"), finding.locations);
  }

  [[nodiscard]] Json rules() const {
    Json rules = Json::array();
    for (const std::string& rule : rules_) {
      const Json meaning = {{"text", meaning_of(rule)}};
      rules.push_back({{"id", rule},
                       {"shortDescription", meaning},
                       {"fullDescription", meaning},
                       {"help", meaning},
                       {"defaultConfiguration", {{"level", "error"}}}});
    }
    return rules;
  }

  Json results = Json::array();
  bool has_error = false;
  Location fallback;  ///< For a result that names no line of its own.

 private:
  /// A step's line is in the graph that a model became, and not in the model's file.
  [[nodiscard]] bool is_translated(const std::string& path) const {
    return has_extension(path, {".onnx"}) ||
           (has_extension(path, {".mlir"}) && !record_.steps.empty());
  }

  const Record& record_;
  std::vector<std::string> rules_{finding_names.begin(), finding_names.end()};
};

void add_gate(Results& results, const Record& record) {
  const Location whole = results.fallback;
  const auto point_at = [&](const std::string& id) {
    results.fallback = location_of_lowering(record, id).value_or(whole);
  };
  for (const GateItem& item : record.gate->items) {
    point_at(item.id);
    const std::string owner = item_name(item) + ": ";
    for (const Finding& finding : item.findings) results.add(finding, owner);
    if (item.verdict == Verdict::pass || !item.findings.empty()) continue;
    results.add(name_of(item.verdict), owner + join(item_lines(item), "\n"), {},
                item.verdict == Verdict::unsupported ? "warning" : "error");
  }
  for (const std::string& line : record.gate->lost) {
    point_at(line.substr(0, line.find(": ")));
    results.add("lost", "support was lost: " + line);
  }
  results.fallback = whole;
}

}  // namespace

std::string to_sarif(const Record& record) {
  Results results(record);
  if (record.gate) {
    add_gate(results, record);
  } else {
    for (const Finding& finding : record.findings) results.add(finding, "");
  }
  for (const Unsupported& each : record.unsupported) {
    std::vector<Location> locations = locations_in(each.message, record);
    if (each.line > 0) locations.push_back({record.graph, each.line});
    results.add("unsupported", unsupported_text(each), locations,
                each.fallback.empty() ? "error" : "note");
  }
  if (record.verdict != Verdict::pass && !results.has_error)
    results.add(name_of(record.verdict), reason_of(record));
  if (!record.seal.holds() && !record.seal.hash.empty())
    results.add("seal", seal_text(record.seal));
  Json run = Json::object();
  run["tool"]["driver"] = {
      {"name", "assay"}, {"version", record.assay_version}, {"rules", results.rules()}};
  run["invocations"].push_back({{"executionSuccessful", record.verdict != Verdict::error}});
  run["results"] = std::move(results.results);
  run["properties"] = {{"verdict", name_of(record.verdict)},
                       {"executed_on", name_of(record.executed_on)},
                       {"evidence", record.seal.hash},
                       {"non_claims", record.non_claims}};
  return text_of({{"$schema", "https://json.schemastore.org/sarif-2.1.0.json"},
                  {"version", "2.1.0"},
                  {"runs", Json::array({run})}});
}

}  // namespace assay
