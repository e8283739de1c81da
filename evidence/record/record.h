// The evidence record: what was asked, what ran, what held, and what is not claimed.
// Every command makes one. docs/reference/evidence.md describes its JSON.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "contracts/capability.h"
#include "contracts/contract.h"

namespace assay {

enum class Verdict : uint8_t { pass, fail, error, unsupported, inconclusive };

inline constexpr std::array verdict_names = {"pass", "fail", "error", "unsupported",
                                             "inconclusive"};

constexpr std::string_view name_of(Verdict verdict) {
  return verdict_names[static_cast<size_t>(verdict)];
}

constexpr int exit_status(Verdict verdict) {
  return verdict == Verdict::inconclusive ? 3 : static_cast<int>(verdict);
}

using NamedDims = std::vector<std::pair<std::string, int64_t>>;

/// Where kernels ran. Compiled, emulated and run on a device are different claims.
enum class ExecutionTarget : uint8_t { none, host, emulator, device };

inline constexpr std::array execution_target_names = {"none", "host", "emulator", "device"};

constexpr std::string_view name_of(ExecutionTarget execution_target) {
  return execution_target_names[static_cast<size_t>(execution_target)];
}

/// A file that the evidence is about. evidence/record/sources.h makes these.
struct SourceRecord {
  std::string role;  ///< docs/reference/evidence.md lists them.
  std::string path;  ///< As the user gave it.
  std::string hash;
  std::string text;           ///< Only of a small source.
  std::string from_evidence;  ///< Its path from the folder that the record was written to.
};

struct Location {
  std::string path;
  int64_t line = 0;

  bool operator==(const Location&) const = default;
};

/// Where a result is wrong. The last axis gives the columns, and the others the rows.
struct WrongMap {
  std::string value;
  NamedDims dims;
  std::vector<int64_t> shape;
  int64_t cell_rows = 1;  ///< The rows, and the columns, that one cell stands for.
  int64_t cell_columns = 1;
  std::vector<std::vector<int64_t>> counts;  ///< Of wrong elements, in each cell.
};

struct Finding {
  enum class Kind : uint8_t {
    mismatch,
    unwritten_output,
    input_modified,
    out_of_bounds,
    misaligned,
    race,
    uninitialized_read,
    barrier_divergence,
    invalid_launch,
    crash,
    timeout,
    nondeterminism,
    obstruction  ///< The kernels did right, and the sections that were given do not glue.
  };

  /// Of a mismatch: whether it would be there without any rounding too.
  enum class Cause : uint8_t { unknown, function, rounding };

  /// The numbers are text, since they may be infinite, NaN or wider than a double.
  struct Element {
    std::string output;
    std::vector<int64_t> indices;
    std::string got, expected, least, greatest;
  };

  struct Obstruction {
    std::string kind;
    std::string cover;
    std::vector<std::string> opens;
    std::vector<int64_t> index;                   ///< Of the first element that is at fault.
    std::vector<std::vector<int64_t>> positions;  ///< Of that element, in each of two sections.
    std::vector<std::string> values;
    int64_t count = 0;  ///< Of all that are.
  };

  Kind kind = Kind::mismatch;
  std::string message;
  NamedDims dims;
  size_t step = 0;
  // The rest is for a user's kernel.
  std::string pattern;  ///< Of the wrong elements.
  std::optional<Element> element;
  std::vector<std::string> details;
  std::vector<std::string> permissions;  ///< Under which it passes.
  std::string hint;                      ///< The same, as a sentence.
  std::string counterexample;            ///< Its directory.
  // These are for any kernel.
  std::vector<Location> locations;    ///< The offending lines, the chief one first.
  std::optional<WrongMap> wrong_map;  ///< Of the first case that failed.
  std::optional<Obstruction> obstruction;
  std::optional<Cause> cause;  ///< Every new mismatch has one.
};

inline constexpr std::array<std::string_view, 3> cause_names = {"unknown", "function", "rounding"};

inline constexpr std::array<std::string_view, 13> finding_names = {
    "mismatch", "unwritten_output",   "input_modified",     "out_of_bounds",  "misaligned",
    "race",     "uninitialized_read", "barrier_divergence", "invalid_launch", "crash",
    "timeout",  "nondeterminism",     "obstruction"};

constexpr std::string_view name_of(Finding::Kind kind) {
  return finding_names[static_cast<size_t>(kind)];
}

/// What the emulator counted in one launch. A request is one wave's one memory instruction.
struct Traffic {
  uint64_t instructions = 0;
  uint64_t global_requests = 0;
  uint64_t sectors = 0;
  uint64_t least_sectors = 0;  ///< What the same bytes would take if they lay together.
  uint64_t shared_requests = 0;
  uint64_t bank_conflicts = 0;
};

/// One of a step's kernels on a GPU.
struct KernelRecord {
  std::string symbol;
  std::string source_hash;
  int64_t blocks = 0;
  int64_t threads = 0;
  int64_t shared_bytes = 0;
  /// These three are known once it is compiled.
  std::optional<int64_t> registers, spill_bytes, stack_bytes;
  std::optional<Traffic> traffic;
};

struct TransferRecord {
  std::string value;
  bool to_device = false;
  size_t before = 0;  ///< The step that follows it; the number of steps if none does.
  int64_t bytes = 0;
};

/// How a plan uses its GPU.
struct ExecutionRecord {
  std::string device;
  std::string driver;
  std::string code;                                          ///< "ptx" or "cubin".
  std::vector<std::pair<std::string, int64_t>> allocations;  ///< Each name and its bytes.
  std::vector<TransferRecord> transfers;
  std::vector<std::string> synchronisation;
};

/// One element's distance from its true value, and the most that the contract admitted there.
struct ErrorSample {
  double error = 0;
  double bound = 0;
};

/// How often a step that compares sections on their overlaps found each answer.
struct Agreement {
  int64_t compatible = 0;
  int64_t incompatible = 0;
};

/// How the cases too large to compare element by element were judged, by Freivalds' test.
struct RandomisedCheck {
  int64_t cases = 0;
  int64_t rounds = 0;            ///< In each.
  double error_probability = 0;  ///< At most, that a wrong result passed.
};

/// Which tiles of a p-adic product one run skipped: those whose two least valuations add up to the
/// precision. docs/internals/modular.md describes the fields.
struct SkipCertificate {
  uint64_t prime = 0;
  int64_t precision = 0;
  std::vector<int64_t> shape;  ///< Batches, rows, columns and depth.
  std::vector<int64_t> tile;   ///< Rows, columns and depth.
  std::string left_digest, right_digest, output_digest;
  /// Two decimal digits for each tile: by batch, then across the depth, then along it.
  std::string left_valuations, right_valuations;
  int64_t evaluated_terms = 0;
  int64_t skipped_terms = 0;
  std::optional<int64_t> least_skipped_sum;
  std::optional<int64_t> margin;
};

/// Where the obligations hold that a symbolic run proved.
struct ProofRecord {
  std::vector<NamedDims> sizes;
  std::vector<NamedDims> too_large;    ///< Those that were wanted too.
  bool is_thorough = false;            ///< The sizes are those of `--prove`.
  std::vector<std::string> constants;  ///< Each rounded one, and the real that it stands for.
  double seconds = 0;
};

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
  std::vector<KernelRecord> kernels;
  std::vector<std::string> rewrites;  ///< Those that made what it computes.
  std::vector<std::string> reads;     ///< Inputs, and results of earlier steps.
  int64_t line = 0;                   ///< In the graph file.
  std::vector<ErrorSample> errors;    ///< The worst element for each size of bound.
  std::optional<Agreement> agreement;
  std::optional<RandomisedCheck> randomised;
  std::optional<SkipCertificate> skips;
  std::optional<ProofRecord> proof;
};

/// A case that was too large to run as the others do.
struct PartialCase {
  NamedDims dims;
  std::string extent;
  int64_t elements_checked = 0;
};

/// What was asked of the search for a fault in a user's kernel.
struct SearchRecord {
  std::optional<int64_t> cases;
  NamedDims fixed_dims;
  std::vector<std::string> given_inputs;
  double timeout_seconds = 0;
};

/// What went into a user's kernel besides its sources. Relative paths start at the kernel's folder.
struct BuildRecord {
  std::string kernel;  ///< The path of one of the sources.
  std::string target;
  /// A hash of the compiler's release and the processor. The next two compare only where it does.
  std::string platform;
  std::string options;       ///< A hash of what the compiler adds to any command line.
  std::string preprocessed;  ///< A hash of the source as the compiler saw it, less its paths.
  std::vector<std::string> flags;
  std::vector<std::string> absent;  ///< Where a library or a module was looked for in vain.

  bool operator==(const BuildRecord&) const = default;
};

struct UserKernelRecord {
  std::string file;
  std::string entry;
  std::vector<std::string> flags;
  std::string source_hash;
  std::vector<std::pair<std::string, int64_t>> sanitizers;  ///< Each, and the cases under it.
  int64_t without_tolerance = 0;                            ///< Elements that had to be exact.
  std::vector<PartialCase> partial_cases;
  std::optional<std::map<std::string, std::set<int64_t>>> lines_never_run;
  std::optional<SearchRecord> search;
  std::vector<std::string> waivers;
  int64_t shadowed = 0;  ///< Elements whose shadow values were judged.
};

/// What a check's cases gave one input, in words.
struct CoveredInput {
  std::string name;
  std::string values;
  std::string layout;
};

/// The whole graph's error on one case, against f64 arithmetic. A measurement, not a bound.
struct EndToEnd {
  double greatest_error = 0;
  double greatest_value = 0;
};

/// What a backend that the planner could choose from declares.
struct SupportRecord {
  std::string backend;
  std::string target;
  std::string unavailable;  ///< Why, if it is.
  /// Each kind of step, with the types in which some rule covers it.
  std::vector<std::pair<std::string, std::vector<std::string>>> patterns;
};

/// One thing that the gate decided.
struct GateItem {
  std::string id;
  std::string kind;  ///< rule, capability, rewrite, agreement, theorems or lowering.
  std::string backend;
  std::string target;
  Verdict verdict = Verdict::pass;
  std::string message;
  ExecutionTarget executed_on = ExecutionTarget::none;
  std::vector<Obligation> obligations;
  std::vector<Finding> findings;
  int64_t cases = 0;
  NamedDims least_dims;
  NamedDims greatest_dims;
  std::vector<std::string> supports;  ///< A line for each thing that it shows to be supported.
  std::string evidence;               ///< The hash of its own record.
  bool reused = false;
  double seconds = 0;
};

struct GateRecord {
  std::string policy;  ///< In one line.
  std::string plan_hash;
  int64_t shard = 1;
  int64_t shards = 1;
  int64_t total = 0;  ///< The items of all shards.
  std::vector<GateItem> items;
  std::vector<std::string> lost;  ///< What the baseline supported, and this does not.
};

/// What a record's JSON says of itself, and whether that is true.
struct Seal {
  std::string hash;
  std::string signer;  ///< The public key, in hex, whose signature holds; empty if there is none.
  std::string fault = "it has no seal";  ///< Why it does not hold.

  [[nodiscard]] bool holds() const { return fault.empty(); }
  [[nodiscard]] bool is_signed_by(const std::string& public_key) const {
    return holds() && !signer.empty() && signer == public_key;
  }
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
  ExecutionTarget executed_on = ExecutionTarget::none;
  int threads = 1;
  uint64_t seed = 0;
  int64_t cases = 0;
  NamedDims dims;  ///< At which times, costs and the end-to-end error were taken.
  NamedDims least_dims;
  NamedDims greatest_dims;
  std::vector<Finding> findings;
  std::vector<Unsupported> unsupported;
  std::vector<StepRecord> steps;
  std::optional<ExecutionRecord> execution;
  std::optional<UserKernelRecord> kernel;
  std::optional<int64_t> temporary_bytes;
  std::optional<EndToEnd> end_to_end;
  std::vector<std::string> non_claims;
  std::vector<std::string> files;  ///< That the command wrote.
  std::optional<double> compile_seconds;
  std::optional<double> check_seconds;
  std::optional<double> median_seconds;
  std::vector<SourceRecord> sources;
  std::vector<std::pair<std::string, std::string>> inputs;  ///< Each name and its type.
  std::vector<SupportRecord> support;
  std::optional<GateRecord> gate;  ///< Its items' findings are in `findings` too.
  std::vector<BuildRecord> builds;
  std::vector<SourceRecord> installed;  ///< What users' kernels loaded of packages and the system.
  std::vector<CoveredInput> covered;
  std::vector<std::string> exhaustive;  ///< What was swept whole, such as "every size of N".
  // These are known of a record that was read. A new one takes this build's.
  std::string assay_version;
  std::string assay_source_hash;
  Seal seal;
};

/// Of the choices behind a record: its graph, contract and target, and each step's rule.
std::string plan_hash(const Record& record);

/// Sealed, and not signed.
std::string to_json(const Record& record);
/// These throw an Error for what is not a record. A seal that does not hold is told in `seal`.
Record parse_record(std::string_view text, const std::string& name);
Record read_record(const std::string& path);

std::string to_text(const Record& record);
/// The part of that for a record of a user's kernel.
std::string kernel_text(const Record& record);
/// And for a gate's.
std::string gate_text(const Record& record);
std::string dims_text(const NamedDims& dims);
std::string coverage_text(const Record& record);

/// What `assay exec` saw of a program.
struct ProgramRecord {
  struct Fault {
    Finding::Kind kind;
    std::string message;
    std::string kernel;
    uint64_t occurrences = 1;
  };

  Verdict verdict = Verdict::pass;
  std::string target;
  int exit_status = 0;
  uint64_t kernels = 0;
  std::vector<Fault> findings;
  std::vector<Unsupported> unsupported;
  std::vector<std::string> non_claims;
  std::vector<std::string> waivers;
  bool was_interrupted = false;
};

std::string to_json(const ProgramRecord& record);
std::string to_text(const ProgramRecord& record);

/// One backend on one target, as `assay backends` shows it.
struct BackendRecord {
  Capabilities capabilities;
  std::vector<RuleDeclaration> rules;
  std::string toolchain;
  ExecutionTarget runs_on = ExecutionTarget::host;
  std::string device;
  bool is_default = false;  ///< Its backend takes this target if none is named.
};

struct ToolRecord {
  std::string name;
  std::string needed_for;
  std::string found;   ///< Its path or its version. Empty if it is missing.
  std::string remedy;  ///< How to get it.
};

std::string to_json(const std::vector<BackendRecord>& backends,
                    const std::vector<ToolRecord>& tools,
                    const std::vector<std::string>& operators);
std::string to_text(const std::vector<BackendRecord>& backends,
                    const std::vector<ToolRecord>& tools,
                    const std::vector<std::string>& operators);

}  // namespace assay
