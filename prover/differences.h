// Says in words how two normal forms differ.
#pragma once

#include "prover/normal_form/normaliser.h"
#include "prover/prover.h"

namespace assay::prover {

/// Nothing for an element that lies in a gap of the input's strides.
std::optional<int64_t> position_of(const ProofInput& input, uint32_t element);

/// As "y[3, 5]".
std::string element_name(const std::string& tensor, const Extents& shape, int64_t position);

class FormPrinter {
 public:
  FormPrinter(const RealAlgebra& algebra, const std::vector<ProofInput>& inputs)
      : algebra_(algebra), inputs_(inputs) {}

  /// These continue an element's name: "lacks x[3, 64] * w[64]".
  [[nodiscard]] std::string difference(Polynomial kernel, Polynomial graph) const;
  [[nodiscard]] std::string breach(const Proviso& proviso) const;
  /// What was not followed, if the polynomial holds such a thing.
  [[nodiscard]] std::optional<std::string> unfollowed(Polynomial p) const;

 private:
  [[nodiscard]] std::string text(Polynomial p, int depth) const;
  [[nodiscard]] std::string text(const Addend& addend, int depth) const;
  [[nodiscard]] std::string atom_text(Atom atom, int depth) const;
  [[nodiscard]] std::string variable_text(symbolic::Term term) const;
  /// The polynomials that a monomial is made of.
  [[nodiscard]] std::vector<Polynomial> parts_of(Monomial m) const;
  [[nodiscard]] std::string difference_within(Polynomial kernel, Polynomial graph, int depth) const;

  const RealAlgebra& algebra_;
  const std::vector<ProofInput>& inputs_;
};

}  // namespace assay::prover
