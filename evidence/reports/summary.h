// What follows from a record, in the words that the terminal's text and every report share.
// All of it is plain text: a renderer escapes it.
#pragma once

#include "evidence/record/record.h"

namespace assay {

/// How one step of a record fared.
enum class Standing : uint8_t { pass, fail, inconclusive, unsupported, not_run };

constexpr std::string_view name_of(Standing standing) {
  constexpr std::array names = {"pass", "fail", "inconclusive", "unsupported", "not run"};
  return names[static_cast<size_t>(standing)];
}

Standing standing_of(const Record& record, size_t step);
/// Whether another backend took it than the one that was asked for.
bool is_fallback(const Record& record, const StepRecord& step);

/// What the record is about, as "softmax.cu against softmax.assay".
std::string subject_of(const Record& record);
/// What follows the verdict.
std::string reason_of(const Record& record);
/// As "cuda (sm_80)".
std::string backend_text(const std::string& backend, const std::string& target);
std::string execution_target_text(ExecutionTarget execution_target);
std::string seal_text(const Seal& seal);
/// As "12.5%", or "31" and a multiplication sign for what is far past its bound.
std::string share_text(double share);
/// Each as "M=1..300" or "N=64".
std::vector<std::string> dim_ranges(const NamedDims& least, const NamedDims& greatest);
uint64_t elements_checked(const Record& record);

/// What a finding says beside its message, a line each. `shrunk` if its case is the smallest.
std::vector<std::string> finding_lines(const Finding& finding, bool shrunk);
/// The values and layouts that a check covered. Inputs that are alike share a line.
std::vector<std::string> covered_lines(const Record& record);
/// Those among them that tell of proofs for all input values.
std::vector<std::string> proof_lines(const Record& record);
/// The claims that hold only at some sizes, and those sizes.
std::vector<std::string> proved_lines(const std::vector<Obligation>& obligations);
std::string finding_text(const Finding& finding, bool shrunk);
/// Whether the record's findings are of the smallest failing case.
bool is_shrunk(const Record& record);
std::string unsupported_text(const Unsupported& unsupported);
std::string obligation_text(const Obligation& obligation);

/// Its id, and where it ran if that does not say.
std::string item_name(const GateItem& item);
/// Its message, its findings and the obligations that fall short, a line each.
std::vector<std::string> item_lines(const GateItem& item);

/// How many obligations have each status.
std::map<Status, size_t> obligation_tally(const Record& record);

/// A gate's items, with a row for each backend and target, and a column for each kind.
struct GateTally {
  struct Cell {
    size_t passed = 0;
    size_t total = 0;

    /// As "12" if all passed, and else as "11 of 12".
    [[nodiscard]] std::string text() const;
  };

  explicit GateTally(const GateRecord& gate);
  /// With its headings.
  [[nodiscard]] std::vector<std::vector<std::string>> table() const;

  std::vector<std::string> kinds;
  std::map<std::string, std::map<std::string, Cell>> rows;
  Cell all;
  size_t reused = 0;
};

SupportRecord support_of(const Capabilities& capabilities,
                         const std::vector<RuleDeclaration>& rules);

}  // namespace assay
