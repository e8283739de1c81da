// The emulator's side of a user's kernel, in the kernel's process: it puts a call's buffers on the
// device, watches the launches, and makes the reply. A launcher in C++ and a Python function both
// stand on it. A process has one, since it has one driver.
#pragma once

#include <set>

#include "emulator/cuda/activity.h"
#include "emulator/device.h"
#include "validation/executors/comparisons.h"

namespace assay::harness {

class CudaServer {
 public:
  /// Loads the shim libraries in `directory`, for a target such as sm_80 or gfx90a. Throws Error.
  CudaServer(const std::string& directory, const std::string& target);
  CudaServer(const CudaServer&) = delete;
  CudaServer& operator=(const CudaServer&) = delete;
  ~CudaServer() = default;

  /// From now on, a fault is sent there at once, and ends the process. Earlier ones are dropped.
  void reply_to(int descriptor);

  /// `request` must live until `end`. Without `places_buffers`, they are the caller's business.
  /// Gives the kernel's pointer for each buffer.
  std::vector<uint64_t> begin(const CallRequest& request, bool places_buffers = true);
  /// The kernel has made an output itself. That is laid out as the buffer is, from `address`.
  void adopt(size_t buffer, emulator::Address address);
  /// Waits for the device. With `has_results`, the reply has the buffers' contents.
  Reply end(bool has_results = true);
  /// What the reply holds so far. A fault's reply has its candidates too.
  Reply& reply() { return reply_; }

  /// Those of a traced call. Its launcher's may be added to its kernels'.
  ComparisonTable& comparisons() { return comparisons_; }

  static Reply idle_lines();

 private:
  /// An allocation stays from call to call while it fits, as under a caching allocator.
  struct Held {
    emulator::Address address = 0;
    int64_t bytes = 0;
    int64_t offset = 0;
    bool is_on_demand = false;
    std::set<int64_t> pages;  ///< Those that were touched, if it is filled on demand.
    emulator::Address adopted = 0;

    [[nodiscard]] emulator::Address result() const { return adopted != 0 ? adopted : address; }
  };

  [[nodiscard]] bool is_sampled() const { return request_->instruction_budget > 0; }
  void observe(const emulator::Activity& activity);
  void count(const emulator::KernelRun& run);
  void adjust(emulator::GridLaunch& launch);
  [[nodiscard]] bool is_sure(emulator::FaultKind kind) const;
  [[noreturn]] void stop(Reply last) const;
  void place(Held& held, const BufferMessage& buffer);
  [[nodiscard]] Contents contents_of(const Held& held, const BufferMessage& buffer) const;
  [[nodiscard]] Contents pages_of(const Held& held, const BufferMessage& buffer) const;

  void start_observing();
  void start_symbols();
  /// For each buffer. The rest of the trace goes in the reply.
  std::vector<std::vector<uint32_t>> take_terms();
  void add_observations();

  ComparisonTable comparisons_;
  int channel_ = -1;
  const CallRequest* request_ = nullptr;
  Reply reply_;
  std::vector<Held> held_;
  std::set<std::string> told_;
  size_t pages_touched_ = 0;
  bool may_be_stale_ = false;  ///< Memory holds defined values that a whole run would have changed.
};

}  // namespace assay::harness
