#include "emulator/cuda/journal.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <nlohmann/json.hpp>

#include "support/error.h"
#include "support/files.h"
#include "support/text.h"

namespace assay::emulator {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Dim3, x, y, z)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ThreadId, block, thread)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(SourceLine, file, line)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(InstructionSite, source, inlined_at, ptx_line)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(UnsupportedFeature, instruction, message, site)

namespace cuda {
namespace {

using Json = nlohmann::json;

Json json_of(const Fault& finding) {
  Json json{{"kind", finding.kind},       {"message", finding.message},
            {"kernel", finding.kernel},   {"site", finding.site},
            {"threads", finding.threads}, {"occurrences", finding.occurrences}};
  if (finding.other_site) json["other_site"] = *finding.other_site;
  return json;
}

Fault finding_from(const Json& json) {
  Fault finding{.kind = json.at("kind"),
                .message = json.at("message"),
                .kernel = json.at("kernel"),
                .site = json.at("site"),
                .threads = json.at("threads"),
                .occurrences = json.at("occurrences")};
  if (finding.kind < FaultKind{} || finding.kind > FaultKind::timeout) fail("an unknown kind");
  if (json.contains("other_site"))
    finding.other_site = json.at("other_site").get<InstructionSite>();
  return finding;
}

/// A fault of the host's has no site, so only its words tell it from another.
bool repeats(const Fault& one, const Fault& other) {
  const auto key = [](const Fault& finding) {
    return std::tuple(finding.kind, finding.kernel, finding.site.source, finding.site.ptx_line,
                      finding.other_site.value_or(InstructionSite{}).ptx_line,
                      finding.site.source.line == 0 ? finding.message : "");
  };
  return key(one) == key(other);
}

void merge(const Json& record, ExecResult& result) {
  constexpr size_t most_findings = 100;
  result.target = fmt::format("sm_{}", record.at("capability").get<int>());
  result.kernels += record.at("kernels").get<uint64_t>();
  for (const Json& json : record.at("findings")) {
    Fault finding = finding_from(json);
    const auto earlier = std::ranges::find_if(
        result.findings, [&](const Fault& known) { return repeats(known, finding); });
    if (earlier != result.findings.end()) {
      earlier->occurrences += finding.occurrences;
    } else if (result.findings.size() < most_findings) {
      result.findings.push_back(std::move(finding));
    }
  }
  for (UnsupportedFeature& lack : record.at("unsupported").get<std::vector<UnsupportedFeature>>()) {
    if (std::ranges::count(result.unsupported, lack.message, &UnsupportedFeature::message) == 0) {
      result.unsupported.push_back(std::move(lack));
    }
  }
  for (std::string& note : record.at("notes").get<std::vector<std::string>>()) {
    if (!contains(result.notes, note)) result.notes.push_back(std::move(note));
  }
}

}  // namespace

bool append_to_journal(const std::string& path, const Activity& activity, int compute_capability) {
  // Most lines only count a launch, and are not worth a tree.
  const auto text_of = [](const auto& items) {
    return items.empty() ? "[]" : Json(items).dump(-1, ' ', false, Json::error_handler_t::replace);
  };
  std::vector<Json> findings;
  findings.reserve(activity.findings.size());
  for (const Fault& finding : activity.findings) findings.push_back(json_of(finding));
  const std::string line =
      fmt::format(R"({{"capability":{},"kernels":{},"findings":{},"unsupported":{},"notes":{}}})"
                  "\n",
                  compute_capability, activity.kernels.size(), text_of(findings),
                  text_of(activity.unsupported), text_of(activity.notes));
  // Opened each time, since a program may close descriptors that it does not know. One write
  // keeps the lines of several processes apart.
  const Descriptor file(::open(path.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC));
  return ::write(file.get(), line.data(), line.size()) == static_cast<ssize_t>(line.size());
}

ExecResult read_journal(const std::string& path) {
  ExecResult result;
  std::ifstream lines(path);
  bool whole = lines.is_open();
  const auto only_integers = [](int /*depth*/, Json::parse_event_t, Json& value) {
    if (value.is_number_float()) fail("not an integer");
    return true;
  };
  for (std::string line; std::getline(lines, line);) {
    try {
      merge(Json::parse(line, only_integers), result);
    } catch (const Json::exception&) {
      whole = false;
    } catch (const Error&) {
      whole = false;
    }
  }
  if (!whole) result.unsupported.push_back({.message = "the record of this run was damaged"});
  return result;
}

}  // namespace cuda
}  // namespace assay::emulator
