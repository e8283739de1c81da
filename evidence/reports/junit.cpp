// A record as JUnit XML: a test case for each step, or for each item of a gate.
// Any verdict but a pass leaves at least one case red.
#include "evidence/reports/markup.h"
#include "evidence/reports/report.h"
#include "evidence/reports/summary.h"
#include "support/text.h"

namespace assay {
namespace {

enum class Result : uint8_t { passed, failure, error, skipped };

struct TestCase {
  std::string group;
  std::string name;
  Result result = Result::passed;
  std::string type;
  std::vector<std::string> lines;  ///< The first is the message.
  double seconds = 0;
  std::vector<Location> locations;
};

Result result_of(Verdict verdict) {
  constexpr std::array results = {Result::passed, Result::failure, Result::error, Result::skipped,
                                  Result::error};
  return results[static_cast<size_t>(verdict)];
}

void add_finding(TestCase& test, const Finding& finding, const Record& record) {
  test.result = Result::failure;
  test.type = name_of(finding.kind);
  test.lines.push_back(fmt::format("{}: {}", test.type, finding.message));
  for (const std::string& line : finding_lines(finding, is_shrunk(record)))
    test.lines.push_back(line);
  test.locations = finding.locations;
}

TestCase step_case(const Record& record, size_t number) {
  const StepRecord& step = record.steps[number];
  const Standing standing = standing_of(record, number);
  TestCase test{subject_of(record), fmt::format("step {}: {}", number, step.result)};
  if (!step.rule.empty()) test.name += " (" + step.rule + ')';
  test.seconds = step.seconds.value_or(0);
  for (const Finding& finding : record.findings) {
    if (finding.step == number) add_finding(test, finding, record);
  }
  if (standing != Standing::pass && standing != Standing::fail) {
    test.result = standing == Standing::inconclusive ? Result::error : Result::skipped;
    test.lines.push_back(test.type = name_of(standing));
  }
  for (const Obligation& obligation : step.obligations)
    test.lines.push_back(obligation_text(obligation));
  return test;
}

std::vector<TestCase> gate_cases(const GateRecord& gate) {
  std::vector<TestCase> tests;
  for (const GateItem& item : gate.items) {
    tests.push_back({item.kind, item_name(item), result_of(item.verdict),
                     std::string(name_of(item.verdict)), item_lines(item), item.seconds});
    if (!item.findings.empty()) tests.back().locations = item.findings[0].locations;
  }
  for (const std::string& line : gate.lost)
    tests.push_back({"baseline", line, Result::failure, "lost", {"support was lost: " + line}});
  return tests;
}

std::vector<TestCase> cases_of(const Record& record) {
  std::vector<TestCase> tests = record.gate ? gate_cases(*record.gate) : std::vector<TestCase>{};
  for (size_t number = 0; number < record.steps.size(); ++number)
    tests.push_back(step_case(record, number));
  for (const Finding& finding : record.findings) {
    if (record.gate || finding.step < record.steps.size()) continue;
    tests.push_back({subject_of(record), fmt::format("finding {}", tests.size() + 1)});
    add_finding(tests.back(), finding, record);
  }
  const auto is_red = [](const TestCase& test) {
    return test.result == Result::failure || test.result == Result::error;
  };
  const bool passes = record.verdict == Verdict::pass;
  if (passes ? tests.empty() : std::ranges::none_of(tests, is_red)) {
    tests.push_back(
        {subject_of(record),
         "verdict",
         record.verdict == Verdict::unsupported ? Result::error : result_of(record.verdict),
         std::string(name_of(record.verdict)),
         {reason_of(record)}});
    for (const Unsupported& each : record.unsupported)
      tests.back().lines.push_back(unsupported_text(each));
  }
  if (!record.seal.holds() && !record.seal.hash.empty())
    tests.push_back({subject_of(record), "seal", Result::error, "seal", {seal_text(record.seal)}});
  return tests;
}

Markup case_xml(const TestCase& test) {
  constexpr std::array tags = {"system-out", "failure", "error", "skipped"};
  Markup xml = markup(R"(    <testcase classname="{}" name="{}" time="{:.6f}")", test.group,
                      test.name, test.seconds);
  if (!test.locations.empty())
    xml.add(R"( file="{}" line="{}")", test.locations[0].path, test.locations[0].line);
  Markup attributes;
  if (test.result != Result::passed)
    attributes.add(R"( message="{}")", test.lines.empty() ? test.type : test.lines[0]);
  if (test.result == Result::failure || test.result == Result::error)
    attributes.add(R"( type="{}")", test.type);
  return xml.add(">\n      <{0}{1}>{2}</{0}>\n    </testcase>\n",
                 tags[static_cast<size_t>(test.result)], attributes, join(test.lines, "\n"));
}

}  // namespace

std::string to_junit(const Record& record) {
  const std::vector<TestCase> tests = cases_of(record);
  Markup body;
  double seconds = 0;
  for (const TestCase& test : tests) {
    body += case_xml(test);
    seconds += test.seconds;
  }
  const auto count = [&](Result result) {
    return std::ranges::count(tests, result, &TestCase::result);
  };
  const Markup counts = markup(R"(tests="{}" failures="{}" errors="{}" skipped="{}" time="{:.6f}")",
                               tests.size(), count(Result::failure), count(Result::error),
                               count(Result::skipped), record.check_seconds.value_or(seconds));
  Markup properties;
  const auto add = [&](const char* name, std::string_view value) {
    properties.add("      <property name=\"{}\" value=\"{}\"/>\n", name, value);
  };
  add("verdict", name_of(record.verdict));
  add("executed_on", name_of(record.executed_on));
  add("evidence", record.seal.hash);
  for (const std::string& claim : record.non_claims) add("not_claimed", claim);
  return markup(
             "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"assay\" {0}>\n"
             "  <testsuite name=\"{1}\" {0}>\n    <properties>\n{2}    </properties>\n{3}  "
             "</testsuite>\n</testsuites>\n",
             counts, subject_of(record), properties, body)
      .source();
}

}  // namespace assay
