// Compensated summation. A float sum that takes term after term errs in proportion to its length.
// So after each short run of terms, the running sum is carried into a total without any error.
#pragma once

#include "kernel/builders/builder.h"

namespace assay::kernel {

/// Runs the body after the last step of each whole run.
void after_each_run(Builder& builder, const Index& step, int64_t run,
                    const std::function<void()>& body);

/// The total of a running sum that is in a variable.
class CarriedSum {
 public:
  explicit CarriedSum(Value running);

  /// Adds the running sum to the total, and restarts it from what that addition rounded away.
  void carry() const;
  /// The running sum is its owner's to scale.
  void scale_total(Value factor) const;
  [[nodiscard]] Value total() const { return total_; }
  /// Leaves the whole sum in the running one. Nothing may be carried after this.
  void finish() const;

 private:
  Value running_;
  Value total_;
};

/// The same for a scratch buffer of running sums, which take their terms in so many `steps`.
/// Nothing is done unless the steps are more than one run.
class CarriedSums {
 public:
  using Visit = std::function<void(const Access&)>;

  /// These carry nothing.
  CarriedSums() = default;
  /// The buffer's last axis holds whole vectors. `in_registers` unrolls every loop over it.
  CarriedSums(Builder& builder, int running, const Index& steps, int64_t run,
              bool in_registers = false);

  void after(const Index& step) const;
  /// Of one vector of the running sums.
  void scale_total(const Access& running, Value factor) const;
  /// Of the vectors that `walk` visits, or else of all.
  void finish(const std::function<void(const Visit&)>& walk = {}) const;

 private:
  void if_long(const std::function<void()>& body) const;
  void for_each(const Visit& body, const Shape& outer = {}) const;
  [[nodiscard]] Access total_of(Access running) const;

  Builder* builder_ = nullptr;
  int running_ = 0;
  int totals_ = 0;
  Index steps_;
  int64_t run_ = 0;
  bool in_registers_ = false;
};

}  // namespace assay::kernel
