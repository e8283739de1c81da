// What follows a convolution's sums: its bias, a batch norm, a residual and an activation. Their
// parts that depend on the channel alone are worked out beforehand, with the packing of the
// weights.
#pragma once

#include "backends/cpu/matmul/panels.h"

namespace assay::cpu {

/// Of the iteration space of a convolution or a pooling.
enum WindowAxis : size_t { image_axis, row_axis, column_axis, channel_axis, tap_axis };

class WindowEpilogue {
 public:
  /// Each of a step's kernels makes one, before any workspace of its own.
  WindowEpilogue(Lowering& out, kernel::Buffer::Role role);

  [[nodiscard]] static bool has_channel_terms(const Region& region);
  /// In the earlier kernel, for one vector of channels.
  void compute_channel_terms(const kernel::Index& channel, const kernel::Index& count);
  /// Asks for the memory that `finish` will read and write there.
  void prefetch(const Site& site);
  /// Writes one vector of the result, from its sums.
  void finish(const Site& site, kernel::Value sums);

 private:
  [[nodiscard]] kernel::Access place(size_t number, const kernel::Index& channel,
                                     const kernel::Index& count) const;

  Lowering& out_;
  std::vector<size_t> channel_terms_;
  int workspace_ = 0;
};

}  // namespace assay::cpu
