#include "runtime/call.h"

#include "backends/gpu/pipeline_printer.h"

namespace assay {

KernelCall::KernelCall(const Region& region, const Lowered& lowered, const DimValues& dims)
    : arguments(evaluate(lowered.arguments, dims)) {
  const kernel::Kernel& kernel = lowered.kernel;
  Extents symbols(static_cast<size_t>(kernel.symbol_count));
  for (size_t i = 0; i < kernel.parameters.size(); ++i) {
    ensure(!kernel.parameters[i].is_extent || arguments[i] >= 0, "the premises of the proofs hold");
    if (kernel.parameters[i].is_extent && arguments[i] > kernel.parameters[i].most)
      fail("an axis is longer than {}", kernel.parameters[i].most > INT32_MAX
                                            ? "the limit of 2^48 elements"
                                            : "its kernel was planned for");
    symbols[static_cast<size_t>(kernel.parameters[i].symbol)] = arguments[i];
  }
  for (size_t i = 0; i <= region.views.size(); ++i) {
    const View& view = i < region.views.size() ? region.views[i] : region.result;
    const MemorySpan span = footprint(evaluate(kernel.buffers[i].shape, symbols),
                                      evaluate(kernel.buffers[i].strides, symbols));
    const int64_t offset = span.first == span.last ? 0 : view.offset.evaluate(dims);
    offsets_.push_back(offset);
    footprints_.push_back({span.first + offset, span.last + offset});
  }
  tasks = 1;
  for (const kernel::GridAxis& axis : kernel.grid) tasks *= axis.extent.evaluate(symbols);
  scratch_bytes = evaluate(kernel.scratch_offsets(), symbols).back();
  for (const gpu::TensorMapLayout& map : gpu::tensor_maps_of(kernel))
    maps.emplace_back(map.buffer,
                      gpu::TensorMapSizes{0, byte_size(map.type), evaluate(map.sizes, symbols),
                                          evaluate(map.byte_strides, symbols), map.box_rows});
}

int64_t KernelCall::offset_in(size_t buffer, const Tensor& stored) const {
  const MemorySpan& used = footprints_[buffer];
  const MemorySpan held = footprint(stored.shape, stored.strides);
  ensure(used.first == used.last || (held.first <= used.first && used.last <= held.last),
         "a view lies inside its tensor");
  return offsets_[buffer] * byte_size(stored.type);
}

std::vector<KernelCall> calls_of(const Step& step, const DimValues& dims) {
  std::vector<KernelCall> calls;
  if (element_count(evaluate(step.region.result.shape, dims)) == 0) return calls;
  for (const Lowered* lowered : step.kernels()) calls.emplace_back(step.region, *lowered, dims);
  return calls;
}

}  // namespace assay
