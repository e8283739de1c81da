// A real GPU's side of a user's kernel, in the kernel's process. It does for whole calls what
// CudaServer does on the emulator. Nothing watches the kernel here, so a stray write shows only if
// it lands in the poison around a buffer, in an input, or in no memory at all.
#pragma once

#include "backends/cuda/driver.h"
#include "validation/executors/protocol.h"

namespace assay::harness {

class DeviceServer {
 public:
  /// Opens the first GPU. Throws Error.
  DeviceServer();

  /// From now on, a fault is sent there at once, and ends the process.
  void reply_to(int descriptor) { channel_ = descriptor; }
  /// `request` must live until `end`. Without `places_buffers`, they are the caller's business.
  /// Gives the kernel's pointer for each buffer.
  std::vector<uint64_t> begin(const CallRequest& request, bool places_buffers = true);
  /// The kernel has made an output itself. That is laid out as the buffer is, from `address`.
  void adopt(size_t buffer, gpu::Address address) { held_.at(buffer).result = address; }
  /// Waits for the device. With `has_results`, the reply has the buffers' contents.
  Reply end(bool has_results = true);
  Reply& reply() { return reply_; }

  /// A fault of the kernel's is a finding. Any other error means that it cannot run here.
  [[noreturn]] void stop_for(const gpu::DriverError& error) const;

 private:
  /// An allocation stays from call to call while it fits, as under a caching allocator.
  struct Held {
    std::shared_ptr<const gpu::Address> allocation;
    int64_t lead = 0;  ///< The poisoned bytes before the buffer.
    int64_t bytes = 0;
    gpu::Address result = 0;

    [[nodiscard]] gpu::Address start() const { return *allocation + lead; }
  };

  [[noreturn]] void stop(Reply last) const;
  void place(Held& held, const BufferMessage& buffer);
  std::string read(gpu::Address address, int64_t bytes);
  Contents contents_of(const Held& held, const BufferMessage& buffer);

  cuda::Driver driver_;
  int channel_ = -1;
  const CallRequest* request_ = nullptr;
  Reply reply_;
  std::vector<Held> held_;
};

}  // namespace assay::harness
