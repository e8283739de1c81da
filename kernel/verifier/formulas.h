// Formulas about one instance of a kernel's statement: one task, one thread, and one round of each
// loop around it. Two instances share the kernel's parameters, and nothing else.
#pragma once

#include "kernel/verifier/access_analysis.h"
#include "kernel/verifier/solver.h"

namespace assay::kernel {

/// The index, along one axis, of the element or the term that a query is about.
IntegerTerm element(size_t axis);

/// Declares the symbols of the instances a and b, and states the premises. Those bound distinct
/// symbols, and admit 0 for each, so they can always hold together.
Questions questions_about(const Kernel& kernel);

class Instance {
 public:
  Instance(const Kernel& kernel, char letter) : kernel_(kernel), letter_(letter) {}

  [[nodiscard]] SmtConstant name(int symbol) const;
  [[nodiscard]] IntegerTerm term(const Index& index) const;
  [[nodiscard]] Formula not_negative(const Index& slack) const;
  [[nodiscard]] Formula happens(const Binders& scopes) const;
  /// And the footprint is not empty.
  [[nodiscard]] Formula happens(const Footprint& box) const;
  /// It happens, and the footprint holds the element.
  [[nodiscard]] Formula touches(const Footprint& box) const;
  /// The two instances give each of the scopes' symbols the same value.
  [[nodiscard]] Formula agrees(const Instance& other, const Binders& scopes) const;

 private:
  [[nodiscard]] IntegerTerm term(const Size::Atom& atom) const;

  const Kernel& kernel_;
  char letter_;
};

/// Those of one kind.
Binders only(Binder::Kind kind, Binders scopes);

}  // namespace assay::kernel
