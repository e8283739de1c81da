// Prints what is particular to a kernel with pipelines. Its body is printed twice: for the task's
// own threads, which wait for each stage, and for the producer, which does nothing but fill them.
#pragma once

#include "kernel/ir/index_codegen.h"
#include "kernel/ir/listing.h"

namespace assay::gpu {

class PipelinePrinter {
 public:
  PipelinePrinter(const kernel::Kernel& kernel, const kernel::IndexCodegen& codegen,
                  kernel::Listing& out)
      : kernel_(kernel), codegen_(codegen), out_(out) {}

  /// Those that follow the kernel's others.
  [[nodiscard]] std::vector<std::string> parameters() const;
  /// Both roles' loops over the block's tasks. `position` declares the symbols of `task`, and
  /// `body` prints the consumers' statements.
  void roles(const std::function<void()>& position, const std::function<void()>& body);

  void barrier();
  void print(const kernel::Receive& receive);
  void print(const kernel::Release& release);
  void print(const kernel::MultiplyTiles& product);
  void print(const kernel::AwaitProducts& await);

 private:
  void for_each_task(const std::function<void()>& body);
  void produce(const kernel::Block& block);
  void fill(const kernel::Receive& receive);

  const kernel::Kernel& kernel_;
  const kernel::IndexCodegen& codegen_;
  kernel::Listing& out_;
};

/// A tensor map that a launch passes. Its axes begin with the contiguous one.
struct TensorMapLayout {
  size_t buffer = 0;
  Type type = Type::f16;
  Shape sizes;
  Shape byte_strides;  ///< Of all axes but the first.
  int64_t box_rows = 0;
};

/// In the order of the kernel's parameters.
std::vector<TensorMapLayout> tensor_maps_of(const kernel::Kernel& kernel);

}  // namespace assay::gpu
