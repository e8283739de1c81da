// What the rest of assay asks the oracle: the right result of a subgraph, whether a given result is
// within the contract, and whether the bounds were tight enough for that to mean anything.
#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>

#include "oracle/error_model.h"
#include "oracle/subgraph.h"

namespace assay::oracle {

struct CompareOptions {
  int threads = 1;
  /// Off, every element goes to the exact path. The answers are the same.
  bool evaluator = true;
  bool lists_wrong = false;  ///< Fills Comparison::all_wrong.
  /// A comparison of floats takes one in so many of the result's tiles, and at least one. As many
  /// turns in a row take each tile, and the first few take the first and the last too.
  int64_t one_in = 1;
  int64_t turn = 0;
};

/// Writes the correctly rounded result. Returns true if some question was still open at 4,096 bits
/// and was taken for a tie.
bool compute(const Subgraph& subgraph, const ErrorModel& error_model, const Tensor& result,
             const CompareOptions& settings);

/// The result to about 53 bits, as f64 where it is a float: for measuring, not for verdicts.
Tensor approximate(const Subgraph& subgraph, const ErrorModel& error_model, int threads);

/// The same with the ends of what is admitted, before the result's own rounding. All are dense f64.
struct Margins {
  Tensor exact;
  Tensor least;
  Tensor greatest;
};
Margins margins(const Subgraph& subgraph, const ErrorModel& error_model, int threads);

/// How the bounds have fared against one wrong result.
enum class MutantStatus : uint8_t { no_change, survived, killed };

/// A pass must be able to reject a result that is too large by the first share, and says so if it
/// could not reject the second.
inline constexpr double wrong_scale = 1.0 / 32;
inline constexpr double slightly_wrong_scale = 1e-4;

/// Gathered over the cases of a check.
struct Sensitivity {
  MutantStatus zeros = MutantStatus::no_change;
  MutantStatus shifted_index = MutantStatus::no_change;
  MutantStatus scale = MutantStatus::no_change;
  MutantStatus slight_scale = MutantStatus::no_change;
  std::map<NodeId, MutantStatus> dropped_term;  ///< For each reduction.
};

struct Mismatch {
  int64_t position = 0;  ///< In row-major order.
  long double got = 0;
  long double expected = 0;
  long double least = 0;  ///< Of the admitted results; above `greatest` if only NaN is.
  long double greatest = 0;
};

/// For each size of bound, in steps of a factor of 4, the element that used most of its own.
struct WorstShares {
  struct Entry {
    double share = 0;
    double bound = 0;
  };
  std::array<Entry, 64> entries{};

  void add(const WorstShares& other);
};

struct Comparison {
  int64_t wrong = 0;
  std::optional<Mismatch> first_wrong;
  double bound_used = 0;  ///< The largest error, as a share of its bound.
  WorstShares worst;
  double greatest_error = 0;
  double greatest_value = 0;
  int64_t unbounded = 0;          ///< Elements for which the contract admits any number.
  int64_t without_tolerance = 0;  ///< Elements for which it admits one number only.
  int64_t compared = 0;
  std::vector<int64_t> all_wrong;  ///< Their positions, in no order.
  int64_t sent_to_exact = 0;
  bool guessed = false;
};

/// Compares the elements that `settings` asks for. With `power`, it also tries the wrong results
/// not yet rejected.
Comparison compare(const Subgraph& subgraph, const ErrorModel& error_model, const Tensor& got,
                   const CompareOptions& settings, Sensitivity* sensitivity = nullptr);

/// Neighbours along the last axis.
struct Stretch {
  int64_t position = 0;
  int64_t length = 0;
};

/// Compares only these, and reads no more of the tensors than they depend on. It passes over those
/// that would take it past `most_work`, in elements evaluated. With `sensitivity` they are a
/// sample that must say something: it shortens them instead, and always compares one element.
Comparison compare_some(const Subgraph& subgraph, const ErrorModel& error_model, const Tensor& got,
                        const std::vector<Stretch>& stretches, double most_work,
                        Sensitivity* sensitivity = nullptr);

}  // namespace assay::oracle
