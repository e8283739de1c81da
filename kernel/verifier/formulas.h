// SMT-LIB text, in linear integer arithmetic, about what happens in one run of a kernel's site.
// Two runs share the kernel's parameters, and nothing else.
#pragma once

#include <set>
#include <string>

#include "kernel/verifier/access_analysis.h"

namespace assay::kernel {

using Formula = std::string;

inline const Formula always = "true";
inline const Formula never = "false";

/// These fold the two constants away, so that a trivial query never reaches the solver.
Formula all_of(const std::vector<Formula>& formulas);
Formula any_of(const std::vector<Formula>& formulas);
Formula negation(const Formula& formula);

/// The index, along one axis, of the element or the term that a query is about.
std::string element(size_t axis);

/// Declares the symbols of the runs a, b and c, and states the premises. Those bound distinct
/// symbols from below, so they can always hold together.
std::string declarations_for(const Kernel& kernel);

class Instance {
 public:
  Instance(const Kernel& kernel, char letter) : kernel_(kernel), letter_(letter) {}

  [[nodiscard]] std::string name(int symbol) const;
  [[nodiscard]] std::string term(const Index& index) const;
  [[nodiscard]] Formula not_negative(const Index& slack) const;
  [[nodiscard]] Formula happens(const Binders& scopes) const;
  /// And the box is not empty.
  [[nodiscard]] Formula happens(const Footprint& box) const;
  /// It happens, and the box holds the element.
  [[nodiscard]] Formula touches(const Footprint& box) const;
  /// The two runs give each of the scopes' symbols the same value.
  [[nodiscard]] Formula agrees(const Instance& other, const Binders& scopes) const;

 private:
  [[nodiscard]] std::string term(const Size::Atom& atom) const;

  const Kernel& kernel_;
  char letter_;
};

/// Those of one kind.
Binders only(Binder::Kind kind, Binders scopes);

}  // namespace assay::kernel
