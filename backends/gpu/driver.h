// What the runtime needs of a GPU: memory, copies and launches. CUDA's and HIP's calls for those
// differ only in name. Every failure of one is thrown as a DriverError.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "support/error.h"

namespace assay::gpu {

using Address = uint64_t;

class DriverError : public Error {
 public:
  /// All but the first are a kernel's or a launch's fault.
  enum class Cause : uint8_t {
    environment,
    invalid_launch,
    illegal_address,
    misaligned_address,
    timeout,
    crash
  };

  DriverError(Cause why, const std::string& message) : Error(message), cause(why) {}

  Cause cause;
};

/// Both vendors' drivers and runtimes number these statuses alike.
DriverError::Cause cause_of(bool launching, int status);

/// One kernel, as a toolchain made it.
struct CompiledKernel {
  std::string symbol;
  std::string portable_code;  ///< PTX.
  std::string machine_code;
  int64_t registers = 0;    ///< Of one thread.
  int64_t spill_bytes = 0;  ///< Stored and loaded.
  int64_t stack_bytes = 0;  ///< Of local memory: spills, and arrays that did not stay in registers.
  std::optional<int64_t> shared_bytes;  ///< If the code declares them, and no launch has to.
  bool serialises_products = false;     ///< The assembler added waits of its own.
};

/// A kernel on a device. It keeps its module loaded.
using Function = std::shared_ptr<void>;

/// For copies of boxes of 128-byte rows. Its axes begin with the contiguous one.
struct TensorMapSizes {
  Address address = 0;
  int element_bytes = 0;
  std::vector<int64_t> sizes;
  std::vector<int64_t> byte_strides;  ///< Of all axes but the first.
  int64_t box_rows = 0;
};

struct Launch {
  int64_t blocks = 0;
  int64_t threads = 0;
  int64_t shared_bytes = 0;
  std::vector<uint64_t> arguments;
  std::vector<TensorMapSizes> maps;  ///< They follow the arguments.
  bool persistent = false;           ///< No more blocks start than can run at once.
};

/// The function that the vendor's library exports under this name, or null.
using EntryPoints = std::function<void*(const std::string& name)>;

struct DeviceDescription {
  std::string name;
  int capability = 0;  ///< Of NVIDIA's.
  std::string driver;  ///< Such as "CUDA 13.0".
  std::string target;  ///< Of AMD's.
};

struct FoundDevice {
  EntryPoints entry_points;
  std::optional<DeviceDescription> device;
  std::string why_not;  ///< If there is no device.
};

struct Api;

/// A vendor's names for the calls.
struct Vocabulary {
  const char* vendor;
  std::string (*describe)(const Api&, int status);
  const char *allocate, *free, *upload, *download, *load, *unload, *find_kernel, *launch,
      *synchronise;
  const char *new_event, *free_event, *record_event, *await_event, *time_between;
};

/// The arguments' types must be those of the function's parameters.
struct Api {
  EntryPoints entry_points;
  const Vocabulary& names;

  template <class Result, class... Arguments>
  Result result_of(const std::string& name, Arguments... arguments) const {
    return reinterpret_cast<Result (*)(Arguments...)>(find(name))(arguments...);
  }
  template <class... Arguments>
  void call(const std::string& name, Arguments... arguments) const {
    check(name, result_of<int>(name, arguments...));
  }

 private:
  [[nodiscard]] void* find(const std::string& name) const;
  void check(const std::string& name, int status) const;
};

/// Calls are ordered, on one stream. A driver must outlive its memory and its functions.
class Driver {
 public:
  virtual ~Driver() = default;

  /// Aligned to 256 bytes. `bytes` may be 0.
  [[nodiscard]] std::shared_ptr<const Address> allocate(int64_t bytes);
  void upload(Address to, const void* from, int64_t bytes);
  /// Waits for the launches before it.
  void download(void* to, Address from, int64_t bytes);

  [[nodiscard]] virtual Function load(const CompiledKernel& kernel, int64_t shared_bytes);
  virtual void launch(const Function& function, Launch launch);
  virtual void synchronise();
  /// The device's own time for what `work` starts.
  [[nodiscard]] double seconds(const std::function<void()>& work);

 protected:
  Driver(Api api, bool machine_code) : api_(std::move(api)), machine_code_(machine_code) {}

  /// Makes the device the calling thread's, for as long as the result lives.
  [[nodiscard]] virtual std::shared_ptr<void> enter() const = 0;

  /// `more` points to the arguments that follow the launch's own.
  void start(const Function& function, Launch launch, const std::vector<void*>& more);

  template <class... Arguments>
  void call(const std::string& name, Arguments... arguments) const {
    const std::shared_ptr<void> entered = enter();
    api_.call(name, arguments...);
  }
  /// For destructors. After a kernel's fault every call fails, and that fault has been thrown.
  void release(const char* name, void* handle) const noexcept;

  Api api_;
  void* stream_ = nullptr;
  int64_t resident_blocks_ = INT32_MAX;  ///< Of a persistent launch.

 private:
  bool machine_code_;
};

}  // namespace assay::gpu
