// Which real number a rounded constant in a kernel stands for. Whatever this chooses, the proof is
// of the kernel with that number in the constant's place, and the record lists both.
#pragma once

#include <optional>

#include "symbolic/terms.h"

namespace assay::prover {

/// Of a constant term. NaN if it has no value that is known.
long double approximate_value(const symbolic::TermTable& terms, symbolic::Term constant);
std::string constant_text(const symbolic::TermTable& terms, symbolic::Term constant);

class ConstantMatcher {
 public:
  /// `precision` is the graph's working type's, in bits.
  ConstantMatcher(symbolic::TermTable& terms, std::span<const symbolic::Term> graph_roots,
                  int precision);

  /// Of a number, or of a root, an exponential or a logarithm of one. A threshold must be the
  /// nearest float, since one more would move an input to its other side.
  symbolic::Term match(symbolic::Term constant, bool is_a_threshold);

 private:
  /// A constant of the graph, or its reciprocal.
  struct Candidate {
    symbolic::Term term = symbolic::TermTable::one;
    bool is_inverted = false;
    long double value = 1;
  };

  symbolic::Term product(std::initializer_list<Candidate> factors, int twos, bool is_negative);

  symbolic::TermTable& terms_;
  int precision_;
  std::vector<Candidate> candidates_;
  std::vector<Candidate> changes_of_base_;
};

}  // namespace assay::prover
