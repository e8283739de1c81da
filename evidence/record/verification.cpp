#include "evidence/record/verification.h"

#include <climits>
#include <filesystem>

#include "evidence/record/seal.h"
#include "evidence/record/sources.h"
#include "evidence/reports/summary.h"
#include "support/error.h"
#include "support/hash.h"
#include "support/text.h"

namespace assay {
namespace {

namespace fs = std::filesystem;
using Paths = std::vector<fs::path>;

Paths existing(const Paths& candidates) {
  Paths found;
  for (const fs::path& path : candidates) {
    std::error_code missing;
    const auto is_it = [&](const fs::path& other) { return fs::equivalent(path, other, missing); };
    if (fs::is_regular_file(path, missing) && std::ranges::none_of(found, is_it))
      found.push_back(path);
  }
  return found;
}

Paths first_existing(const Paths& candidates) {
  Paths found = existing(candidates);
  found.resize(std::min<size_t>(found.size(), 1));
  return found;
}

/// The longest end of the source's path that is a file in the folder.
Paths places_in(const fs::path& folder, const SourceRecord& source) {
  Paths candidates;
  for (std::string_view rest = source.path;; rest.remove_prefix(rest.find('/') + 1)) {
    if (!rest.starts_with('/') && rest.size() < PATH_MAX) candidates.push_back(folder / rest);
    if (rest.find('/') == std::string_view::npos) return first_existing(candidates);
  }
}

/// Where the evidence and the working directory point to different files, either may be the one
/// that is meant, so both must hold. A whole path comes later: a copied checkout has its own files.
Paths places_near(const fs::path& evidence, const SourceRecord& source) {
  const fs::path path = source.path;
  const Paths found = existing({evidence / source.from_evidence, path.is_relative() ? path : ""});
  return found.empty() ? first_existing({evidence / path, evidence / path.filename()}) : found;
}

void check_signer(EvidenceAudit& result, const Seal& seal, const std::string& public_key) {
  if (seal.signer.empty()) {
    result.lines.emplace_back(
        "signature: none, so anyone could have made this record, or changed it and sealed it "
        "again");
    if (!public_key.empty()) result.faults.emplace_back("it is not signed, and a key was given");
    return;
  }
  result.lines.push_back("signature: holds, by the key " + seal.signer);
  if (public_key.empty()) {
    result.lines.emplace_back(
        "  without --key this proves nothing about who made it: anyone can sign with a key of "
        "their own");
  } else if (!seal.is_signed_by(public_key)) {
    result.faults.push_back("it is signed by another key than " + public_key);
  }
}

void check_source(EvidenceAudit& result, SourceRecord source, const Paths& places) {
  if (places.empty()) {
    result.lines.push_back(
        fmt::format("{} {}: missing (--sources DIR says where to look)", source.role, source.path));
    result.faults.push_back(fmt::format("it is stale: {} is missing", source.path));
  }
  for (const fs::path& place : places) {
    source.path = place;
    const bool current = is_current(source);
    const std::string shown = place.lexically_normal();
    result.lines.push_back(
        fmt::format("{} {}: {}", source.role, shown, current ? "unchanged" : "changed"));
    if (!current) result.faults.push_back(fmt::format("it is stale: {} has changed", shown));
  }
}

/// Another machine has its packages elsewhere, so only those that are here can be compared.
void check_packages(EvidenceAudit& result, const Record& record) {
  size_t absent = 0;
  for (const SourceRecord& file : record.installed) {
    if (file.role != "package") continue;
    if (existing({file.path}).empty()) {
      ++absent;
    } else if (!is_current(file)) {
      result.faults.push_back(fmt::format("it is stale: {} has changed", file.path));
      return;
    }
  }
  if (absent > 0)
    result.lines.push_back("not compared: " + counted(absent, "file") +
                           " of installed packages, which this machine does not have there");
}

}  // namespace

EvidenceAudit verify_evidence(const std::string& path, const std::string& public_key,
                              const std::string& folder, const BuildCheck& check_build) {
  if (!folder.empty() && !fs::is_directory(folder)) fail("{}: not a directory", folder);
  const std::string text = read_evidence(path);
  const Seal seal = seal_of(text, path);
  // Nothing in such a file can be believed, and so none of the paths that it names is opened.
  if (!seal.holds()) return {{}, {fmt::format("{} cannot be trusted: {}", path, seal.fault)}};
  EvidenceAudit result{{"seal: holds, " + seal.hash}};
  check_signer(result, seal, public_key);
  if (!result.faults.empty()) return result;
  const Record record = parse_record(text, path);
  const auto places_of = [&](const SourceRecord& source) {
    if (folder.empty()) return places_near(fs::path(path).parent_path(), source);
    const Paths places = places_in(folder, source);
    // One that the system provides is in no checkout.
    const bool may_be_outside = source.role == "library" && source.path.starts_with('/');
    return places.empty() && may_be_outside ? existing({source.path}) : places;
  };
  for (const SourceRecord& source : record.sources) check_source(result, source, places_of(source));
  check_packages(result, record);
  for (const BuildRecord& build : record.builds) {
    const auto kernel = std::ranges::find(record.sources, build.kernel, &SourceRecord::path);
    if (kernel == record.sources.end() || !result.faults.empty() || !check_build) continue;
    for (const fs::path& place : places_of(*kernel)) check_build(result, record, build, place);
  }
  if (record.kernel && record.builds.empty() && record.unsupported.empty())
    result.lines.emplace_back(
        "it does not say what else went into its kernel, so a gate checks that kernel again");
  if (record.assay_source_hash != source_digest())
    result.lines.push_back(fmt::format(
        "made by another build of assay ({}), whose own kernels may differ from this one's",
        record.assay_version));
  result.lines.push_back(fmt::format("it records the verdict `{}` of {}", name_of(record.verdict),
                                     subject_of(record)));
  return result;
}

}  // namespace assay
