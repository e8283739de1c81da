// An executor runs one case, reports the faults of memory and ordering that it sees, and hands each
// result to the judge. The engine asks what it can do, and never which language or device it has.
#pragma once

#include <variant>

#include "runtime/executable.h"
#include "runtime/obstructions.h"
#include "validation/function/shadow_judge.h"
#include "validation/proof/symbolic_run.h"
#include "validation/toolchains/build.h"

namespace assay {

/// Streamed cases share so many times the time limit of a small one.
inline constexpr double streaming_patience = 2.5;

struct ExecutorTraits {
  size_t steps = 0;  ///< That it has a tally for.
  /// Its speed is measured in instructions, and some 30 million take a second.
  bool is_emulated = false;
  /// The kernel runs in a process of its own, on memory that the case alone decides.
  bool is_isolated = false;
  bool keeps_state = false;      ///< A case may leave something behind for the next.
  bool runs_huge_cases = false;  ///< On sparse memory.
  NarrowIndices narrow_indices = NarrowIndices::none;
  std::set<Variant> variants = {Variant::plain};
  double timeout_seconds = 0;  ///< For a small case. A large one gets more.
  /// What a case's work costs, beside a user's kernel in a process of its own.
  double relative_cost = 1;
  double call_seconds = 0;         ///< What the least call is taken to cost.
  bool is_only_on_device = false;  ///< Its plain variant is on a real GPU.
  bool sees_reads = false;         ///< In a traced call.
};

struct CaseResult {
  std::optional<Failure> failure;
  std::optional<Unsupported> unsupported;
  std::optional<DomainError> undefined;  ///< Why the inputs left an operator without a result.
  int64_t undefined_steps =
      0;  ///< Of a plan. They took generated operands, so that it could go on.
  std::vector<Obstructed::Entry> obstructions;  ///< Why sections do not glue.
  harness::Completion extent = harness::Completion::whole;
  uint64_t instructions = 0;
  int64_t compared = 0;              ///< Elements, in a partial case.
  std::vector<Tensor> outputs;       ///< Of a whole case.
  std::map<NodeId, Tensor> choices;  ///< That a user's kernel made. See choices/choices.h.
  std::vector<Tensor> values;        ///< Of a plan: its inputs and outputs, as they were judged.
  std::set<std::string> notes;       ///< What went unchecked.
  // Of a traced call.
  std::vector<harness::ComparisonSite> comparisons;
  std::vector<double> lesser_floats;
  std::vector<double> greater_floats;
  std::vector<harness::Literal> literals;
  std::map<size_t, std::vector<int64_t>> unread;  ///< By input, the positions of such elements.
  // Of one with shadow values.
  ShadowRun shadows;
  double shadow_work = 0;  ///< In the plain instructions that would take as long.
  SymbolicRun symbolic;
};

/// How to make the same kernel again.
using Origin = std::variant<harness::KernelSource, CompileOptions>;

class Executor {
 public:
  explicit Executor(ExecutorTraits own) : traits(std::move(own)) {}
  virtual ~Executor() = default;
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;

  const ExecutorTraits traits;

  /// Another of the same kernel, with no state. Its time limits are these times `patience`.
  [[nodiscard]] virtual std::unique_ptr<Executor> fresh(double patience) const = 0;
  /// The same under other ranges or permissions, which must outlive it.
  [[nodiscard]] virtual std::unique_ptr<Executor> under(const Specification& /*other*/) const {
    return fresh(1);
  }
  [[nodiscard]] virtual Ports ports(const Case& call) const = 0;
  /// Throws a DomainError if the inputs leave an operator without a result.
  virtual CaseResult run(const Case& call, const Judge& judge,
                         std::vector<StepOutcome>& tallies) = 0;
  /// In one of an autotuner's configurations. It sets how many of those there are.
  virtual SymbolicRun run_symbolically(const Case& call, const SymbolicRequest& request,
                                       int64_t candidate, int64_t& candidates) = 0;
  /// Ends its processes. Gives the lines that no case ran, if it can tell.
  virtual decltype(Outcome::idle_lines) finish() { return std::nullopt; }

  [[nodiscard]] virtual Origin origin() const = 0;
  [[nodiscard]] virtual std::string source_hash() const = 0;
};

}  // namespace assay
