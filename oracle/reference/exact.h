// The exact path: one element at a time, straight from the definitions, at rising precision
// until the question is decided. Slow, and the last word on every value.
#pragma once

#include <memory>
#include <string>
#include <utility>

#include "oracle/subgraph.h"

namespace assay::oracle {

/// One thread's evaluator. It remembers values between questions.
class Exact {
 public:
  explicit Exact(const Subgraph& subgraph);
  ~Exact();
  Exact(const Exact&) = delete;
  Exact& operator=(const Exact&) = delete;

  /// The root's element at this row-major position, plus `shift`, cast to the subgraph's type.
  long double result(int64_t position, long double shift = 0);

  /// Whether some answer was still open at 4,096 bits, and was taken for a tie.
  [[nodiscard]] bool guessed() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// The nearest long doubles at or below, and at or above, a constant.
std::pair<long double, long double> enclose_constant(const std::string& text);

}  // namespace assay::oracle
