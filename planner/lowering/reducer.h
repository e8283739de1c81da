// The running state of one reduction in each lane of a vector.
// It writes the IR that takes a term, merges two states, and reductions the lanes into one.
#pragma once

#include "graph/graph.h"
#include "kernel/builders/modular.h"
#include "kernel/builders/summation.h"

namespace assay {

class Reducer {
 public:
  /// Starts at the reduction's identity. `type` is that of the terms.
  Reducer(kernel::Builder& builder, Reduction reduction, Type type, kernel::Modulus modulus = {});

  /// `terms` has the reduced axis last. Along it each lane is `lane_step` further than the last.
  /// Lanes from `count` on are left as they are: no value would be neutral in them all.
  void take(kernel::Value term, const kernel::Terms& terms, int lane_step,
            const kernel::Index& count);
  /// If this is a sum of floats, gives it a total to `carry` into until `finish`. See CarriedSum.
  void compensate();
  void carry() const;
  void finish() const;
  /// The best or total so far, and for argmax its position. Assign changes them.
  [[nodiscard]] std::vector<kernel::Value> state() const;
  void merge(const std::vector<kernel::Value>& other_state,
             const std::optional<kernel::Terms>& terms = {});
  /// Merges the state as `moved` gives it, from other lanes or threads.
  void reduction(const std::function<kernel::Value(kernel::Value)>& moved);
  /// Leaves the result of all lanes in every lane.
  void fold_lanes();
  [[nodiscard]] kernel::Value result() const {
    return reduction_ == Reduction::argmax ? position_ : value_;
  }

 private:
  void combine(kernel::Value value, kernel::Value position, std::optional<kernel::Value> live,
               const std::optional<kernel::Terms>& terms);

  kernel::Builder& builder_;
  Reduction reduction_;
  kernel::Modulus modulus_;
  kernel::Value value_;
  kernel::Value position_;
  std::optional<kernel::CarriedSum> carried_;
};

}  // namespace assay
