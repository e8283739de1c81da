// Tensors amid poison: before them, after them and in their gaps. It shows a stray write, and an
// element that was never written. An address is as badly aligned as its port allows.
#pragma once

#include "validation/cases/case.h"

namespace assay {

class Guards {
 public:
  /// The elements start as poison too. The tensor outlives the guards.
  Tensor poisoned(const Port& port, Poison poison);
  /// The name of a tensor around which something was written.
  [[nodiscard]] std::optional<std::string> damaged() const;

 private:
  struct Guarded {
    std::string name;
    Tensor tensor;
    Tensor whole;  ///< Elements, gaps and guards, as one row.
    uint64_t poison = 0;

    [[nodiscard]] bool is_intact() const;
  };

  std::vector<Guarded> guarded_;
};

void fill_with_bits(const Tensor& tensor, uint64_t bits);

}  // namespace assay
