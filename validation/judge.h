// Holds one result against the oracle, and says what is wrong with it.
#pragma once

#include "validation/outcome.h"

namespace assay {

/// A tensor that an executor saw computed.
struct Observation {
  enum class Author : uint8_t {
    /// Where the function is undefined it may give anything, and at a kink any subgradient.
    user,
    assay,
    oracle,  ///< Its results are correctly rounded.
  };

  size_t step = 0;  ///< Of a plan; or the output of a user's kernel.
  std::string name;
  oracle::Subgraph expected;  ///< On the operands that the kernel really received.
  Tensor got;
  std::optional<uint64_t> poison;  ///< The bits of an element that was not written.
  Author author = Author::user;
  double longest_chain = HUGE_VAL;                   ///< See Precision.
  std::optional<std::vector<oracle::Stretch>> only;  ///< The parts that a partial case wrote.

  /// As "y[0, 32]".
  [[nodiscard]] std::string element_name(int64_t position) const;
};

/// An output of the whole graph. `choices` has the values that the kernel was free to choose.
Observation observe_output(const Graph& graph, const Port& port, const Case& call,
                           const std::vector<Tensor>& inputs, const Tensor& got,
                           const std::map<NodeId, Tensor>& choices = {});

struct Failure {
  Finding::Kind kind = Finding::Kind::mismatch;
  std::string message;
  size_t step = 0;
  std::optional<oracle::Mismatch> element;
  std::vector<int64_t> wrong;  ///< Positions in the observed tensor.
  Variant variant = Variant::plain;
  std::optional<Observation> observed;
  std::optional<Case> isolated;  ///< The one step that failed, on the operands that it had.
  bool is_final = false;         ///< It has spoiled a GPU's context, so nothing can be run again.
  // Of a user's kernel's mismatch.
  Finding::Cause cause = Finding::Cause::unknown;
  std::string evidence;  ///< For the cause, as a clause.
  bool names_a_constant = false;
  std::vector<harness::Loss> losses;
  std::optional<long double> reference_value;  ///< What PyTorch gives for the element.
  bool needs_random_values = false;            ///< A right kernel might fail on simpler ones too.
};

Failure wrong_elements(const Observation& observed, const oracle::Mismatch& first,
                       std::vector<int64_t> all);

/// These elements are at fault. `what` follows the name of the first.
Failure failure_in(const Observation& observed, Finding::Kind kind, std::vector<int64_t> wrong,
                   const std::string& what);

inline bool depends_on_values(Finding::Kind kind) {
  return kind == Finding::Kind::mismatch || kind == Finding::Kind::nondeterminism;
}

class Judge {
 public:
  /// With `full_comparison`, no product is judged by Freivalds' test.
  Judge(const Graph& graph, const Contract& contract, int threads, bool full_comparison = true)
      : model_(graph, contract),
        users_model_(model_.for_a_user(graph)),
        threads_(threads),
        full_comparison_(full_comparison) {}

  /// Throws a DomainError if the operands leave an operator no result.
  std::optional<Failure> operator()(const Observation& observed, const Case& call,
                                    StepOutcome& tally) const;
  /// To about 53 bits, for explaining and not for verdicts. It throws likewise.
  [[nodiscard]] Tensor approximate(const oracle::Subgraph& subgraph) const;
  [[nodiscard]] const oracle::ErrorModel& model() const { return model_; }
  [[nodiscard]] const oracle::ErrorModel& users_model() const { return users_model_; }
  [[nodiscard]] int threads() const { return threads_; }

 private:
  bool passes_at_random(const Observation& observed, StepOutcome& tally) const;
  std::optional<Failure> compare(const Observation& observed, const Case& call,
                                 StepOutcome& tally) const;
  std::optional<Failure> compare_with_exact(const Observation& observed, const Case& call,
                                            StepOutcome& tally) const;

  oracle::ErrorModel model_;
  oracle::ErrorModel users_model_;
  int threads_;
  bool full_comparison_;
};

}  // namespace assay
