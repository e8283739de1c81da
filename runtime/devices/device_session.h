// A session's side on a GPU: the memory that the plan gives its values there, and their launches.
// Values are named by their place in the plan, and host tensors stand for their layouts.
#pragma once

#include "runtime/call.h"
#include "runtime/executable.h"

namespace assay {

class DeviceSession {
 public:
  struct Memory {
    std::shared_ptr<const gpu::Address> allocation;
    gpu::Address origin = 0;  ///< Of the element whose indices are all zero.
  };
  /// Of one step's tensors.
  struct Copies {
    std::map<NodeId, Memory> operands;
    Memory result;
  };

  /// With `weak_addresses`, inputs and outputs are aligned no better than they are declared to be.
  DeviceSession(const Executable& executable, const DimValues& dims, bool weak_addresses);

  void upload(size_t value, const Tensor& from);
  void download(size_t value, const Tensor& to);

  /// Starts the step's kernels. Returns false if one met a fault in the data.
  [[nodiscard]] bool run_step(size_t number, const std::vector<Tensor>& values);
  /// The same on copies of these tensors, each in memory that ends where it does.
  [[nodiscard]] bool run_alone(size_t number, const Leaves& leaves, const Tensor& result);
  /// Its first two parts.
  Copies copies_for(size_t number, const Leaves& leaves, const Tensor& result);
  [[nodiscard]] bool launch_on(const Copies& copies, size_t number, const Leaves& leaves,
                               const Tensor& result);
  void synchronise();

  /// For each step's kernels, what the emulator counted when they last ran.
  [[nodiscard]] const std::vector<std::vector<std::optional<Traffic>>>& traffic() const {
    return traffic_;
  }

 private:
  /// A tensor's layout, and where it is on the device.
  using Placed = std::pair<const Tensor*, gpu::Address>;

  /// The bytes [first, last) around an origin that has this alignment.
  Memory allocate(MemorySpan bytes, int64_t alignment = Stored::device_alignment);
  [[nodiscard]] gpu::Address origin_of(size_t value) const;
  void copy(bool to_device, const Tensor& tensor, gpu::Address origin);
  bool launch(size_t number, const std::vector<Placed>& buffers,
              const std::vector<Memory>& workspaces);

  const Executable& executable_;
  Accelerator& accelerator_;
  DimValues dims_;
  bool weak_addresses_;
  std::vector<std::vector<KernelCall>> calls_;
  std::map<std::pair<Stored::Home, size_t>, Memory> homes_;
  std::vector<Memory> workspaces_;
  Memory fault_flag_;
  std::vector<std::vector<std::optional<Traffic>>> traffic_;
};

}  // namespace assay
