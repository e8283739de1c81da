// The evidence record: what was asked, what ran, what held, and what is not claimed.
// Every command makes one. docs/commands.md describes its JSON.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "contracts/capability.h"
#include "contracts/contract.h"

namespace assay {

enum class Verdict : uint8_t { pass, fail, error, unsupported, inconclusive };

constexpr std::string_view name_of(Verdict verdict) {
  constexpr std::array names = {"pass", "fail", "error", "unsupported", "inconclusive"};
  return names[static_cast<size_t>(verdict)];
}

constexpr int exit_status(Verdict verdict) {
  return verdict == Verdict::inconclusive ? 3 : static_cast<int>(verdict);
}

using NamedDims = std::vector<std::pair<std::string, int64_t>>;

struct Finding {
  enum class Kind : uint8_t { mismatch, unwritten_output, input_modified, out_of_bounds, crash };

  Kind kind = Kind::mismatch;
  std::string message;
  NamedDims dims;
  size_t step = 0;
};

constexpr std::string_view name_of(Finding::Kind kind) {
  constexpr std::array names = {"mismatch", "unwritten_output", "input_modified", "out_of_bounds",
                                "crash"};
  return names[static_cast<size_t>(kind)];
}

struct StepRecord {
  std::string result;  ///< The name of the value that it writes.
  std::string type;    ///< With its shape, as in "f32[M, 64]".
  std::string memory;  ///< Where that value lives.
  std::vector<std::string> operators;
  std::string rule;
  std::string backend;
  std::vector<std::pair<std::string, double>> costs;  ///< Of each rule that applies, in seconds.
  std::string source_hash;
  std::vector<Obligation> obligations;
  std::vector<RequiredEvidence> required_evidence;
  int64_t elements_checked = 0;
  std::optional<double> bound_used;
  std::optional<double> seconds;
};

/// The whole graph's error on one case, against f64 arithmetic. A measurement, not a bound.
struct EndToEnd {
  double greatest_error = 0;
  double greatest_value = 0;
};

struct Record {
  Verdict verdict = Verdict::pass;
  std::string command;
  std::string message;  ///< Why the verdict is error, unsupported or inconclusive.
  std::string graph;
  std::string graph_hash;
  Contract contract;
  std::string backend;
  std::string target;
  std::string toolchain;
  bool executed = false;
  int threads = 1;
  uint64_t seed = 0;
  int64_t cases = 0;
  NamedDims dims;  ///< At which times, costs and the end-to-end error were taken.
  NamedDims least_dims;
  NamedDims greatest_dims;
  std::vector<Finding> findings;
  std::vector<Unsupported> unsupported;
  std::vector<StepRecord> steps;
  std::optional<int64_t> temporary_bytes;
  std::optional<EndToEnd> end_to_end;
  std::vector<std::string> non_claims;
  std::vector<std::string> files;  ///< That the command wrote.
  std::optional<double> compile_seconds;
  std::optional<double> check_seconds;
  std::optional<double> median_seconds;
};

std::string to_json(const Record& record);
std::string to_text(const Record& record);

/// One backend on one target, as `assay backends` shows it.
struct BackendRecord {
  Capabilities capabilities;
  std::vector<RuleDeclaration> rules;
  std::string toolchain;
};

std::string to_json(const std::vector<BackendRecord>& backends,
                    const std::vector<std::string>& operators);
std::string to_text(const std::vector<BackendRecord>& backends,
                    const std::vector<std::string>& operators);

}  // namespace assay
