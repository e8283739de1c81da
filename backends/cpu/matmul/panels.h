// Copies a product's right operand into panels: a few vectors of its columns, step after step.
#pragma once

#include "backends/cpu/rules/rules.h"

namespace assay::cpu {

struct PanelCopy {
  int64_t vectors = 1;  ///< In a panel.
  kernel::Index panels, steps;
  bool along_depth = false;  ///< How the operand lies. It is then transposed in registers.
  /// A vector from a column of the panels and a step on: of steps if `along_depth`, or of columns.
  std::function<kernel::Value(const kernel::Index& column, const kernel::Index& step)> read;
  /// Along the depth, whole vectors of steps are stored.
  std::function<kernel::Access(const kernel::Index& panel, const kernel::Index& step,
                               const kernel::Index& column)>
      place;
};

void copy_panels(kernel::Builder& out, const PanelCopy& copy);

/// A block of a matrix that lies along two axes of a site. Past its edges come any of its values.
struct MatrixBlock {
  Site corner;
  size_t column_axis = 0, depth_axis = 0;
  kernel::Index columns, depth;  ///< Of the whole matrix.

  /// Where PanelCopy::read finds its vector.
  [[nodiscard]] Site site(const kernel::Builder& out, const kernel::Index& column,
                          const kernel::Index& step, bool along_depth) const;
};

/// The builder of a kernel that runs before a step's last, and leaves the result alone.
class PackingKernel : public Lowering {
 public:
  PackingKernel(const Region& lowered, const Target& target);

  /// It is constant if all that it has read is.
  Lowered packing();
};

}  // namespace assay::cpu
