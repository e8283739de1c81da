#include "backends/cpu/matmul/panels.h"

#include "kernel/builders/lanes.h"

namespace assay::cpu {

using kernel::Index;

void copy_panels(kernel::Builder& out, const PanelCopy& copy) {
  const int64_t lanes = out.lanes();
  const int64_t width = copy.vectors * lanes;
  if (!copy.along_depth) {
    return out.loop(copy.steps, [&](const Index& step) {
      out.loop(copy.panels, [&](const Index& panel) {
        for (int64_t j = 0; j < width; j += lanes)
          out.store(copy.place(panel, step, j), copy.read(panel * width + j, step));
      });
    });
  }
  out.loop(copy.panels, [&](const Index& panel) {
    out.loop(copy.vectors, [&](const Index& vector) {
      out.loop(ceil_div(copy.steps, lanes), [&](const Index& square) {
        std::vector<kernel::Value> lines;
        lines.reserve(static_cast<size_t>(lanes));
        for (int64_t j = 0; j < lanes; ++j)
          lines.push_back(copy.read(panel * width + vector * lanes + j, square * lanes));
        int64_t i = 0;
        for (const kernel::Value step : transposed(lines))
          out.store(copy.place(panel, square * lanes + i++, vector * lanes), step);
      });
    });
  });
}

Site MatrixBlock::site(const kernel::Builder& out, const Index& column, const Index& step,
                       bool along_depth) const {
  Site at = corner;
  at.lane_axis = along_depth ? depth_axis : column_axis;
  for (const auto& [axis, offset, extent] :
       {std::tuple(column_axis, column, columns), std::tuple(depth_axis, step, depth)}) {
    Index& index = at.indices[axis];
    index = index + offset;
    const auto left = out.range_of(extent - index).low;
    if (axis == at.lane_axis) at.count = left >= out.lanes() ? out.lanes() : extent - index;
    if (axis != at.lane_axis && left < 1) index = min(index, extent - 1);
  }
  return at;
}

PackingKernel::PackingKernel(const Region& lowered, const Target& target)
    : Lowering(lowered, target.vector_bytes, target.fuses) {
  leave_result_alone();
}

Lowered PackingKernel::packing() {
  Lowered made = lowered();
  made.is_constant = std::ranges::all_of(kernel::buffers_loaded(made.kernel), [&](size_t buffer) {
    return buffer >= region.views.size() || region.views[buffer].is_constant;
  });
  return made;
}

}  // namespace assay::cpu
