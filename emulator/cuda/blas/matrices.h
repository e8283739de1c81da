// The operands of cuBLAS's calls, which run on the host in doubles and are rounded once. Each call
// is work in a stream, is held to its operands' bounds, and passes undefined elements on.
#pragma once

#include <functional>
#include <vector>

#include "emulator/cuda/entries.h"

namespace assay::emulator::cuda {

/// cudaDataType.
enum class DataType : int {
  f32 = 0,
  f64 = 1,
  f16 = 2,
  i8 = 3,
  i32 = 10,
  bf16 = 14,
  e4m3 = 28,
  e5m2 = 29
};

/// The type of alpha and beta that goes with a cublasComputeType_t.
DataType scale_type_of(int compute_type, DataType result);

/// In the device's memory. Strides are in elements, and one of them is 1 unless it is a vector.
struct DeviceMatrix {
  Address start = 0;
  DataType type = DataType::f32;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t row_stride = 1;
  int64_t column_stride = 0;

  /// As BLAS describes one. Fails if the pitch is too small.
  static DeviceMatrix by_columns(Address start, DataType type, int64_t rows, int64_t columns,
                                 int64_t pitch);
  /// One column. With a negative stride it starts at its far end.
  static DeviceMatrix vector(Address start, DataType type, int64_t count, int64_t stride);
  [[nodiscard]] DeviceMatrix transposed() const;
  [[nodiscard]] DeviceMatrix moved(int64_t elements) const;
  [[nodiscard]] std::string key() const;
};

/// Column by column. An undefined element is a NaN with a payload of its own.
using Elements = std::vector<double>;

/// A number that is read from the host at the call, or from the device as the work runs.
struct BlasScalar {
  double value = 0;
  std::optional<DeviceMatrix> on_device;

  static BlasScalar at(Address address, DataType type, bool is_on_device);
  [[nodiscard]] std::string key() const;
};

/// What a call's work uses to reach memory.
class BlasMemory {
 public:
  explicit BlasMemory(std::string_view call) : call_(call) {}

  Elements load(const DeviceMatrix& matrix);
  double load(const BlasScalar& scalar);
  Address load_pointer(Address table, int64_t index);
  void store(const DeviceMatrix& matrix, const Elements& values);
  /// alpha a b + beta c. As in BLAS, an operand whose factor is zero is not read.
  Elements multiply_add(double alpha, const DeviceMatrix& a, const DeviceMatrix& b, double beta,
                        const DeviceMatrix& c);

  /// As a kernel would report it.
  LaunchReport finish();

 private:
  struct Span {
    Address first = 0;
    size_t bytes = 0;
  };

  Span reach(const DeviceMatrix& matrix, bool writes);

  std::string_view call_;
  std::map<std::pair<Address, bool>, std::vector<ByteRange>> ranges_;  ///< By allocation and deed.
  uint64_t operations_ = 0;
};

void store_on_host(Address address, DataType type, double value);

/// `key` has all that the work depends on, but for memory. It is empty if the work must always run.
void submit_blas(std::string_view call, Stream* stream, std::string key,
                 std::function<void(BlasMemory&)> work);

int blas_status_of(ApiStatus status);

template <auto function>
struct BlasGuarded;

template <class... Parameters, void (*function)(Parameters...)>
struct BlasGuarded<function> {
  static int call(Parameters... arguments) {
    return blas_status_of(run_call(Precondition::any_time, [&] {
      enter_runtime();
      function(arguments...);
    }));
  }
};

template <auto function>
EntryPoint blas_call(std::string_view symbols) {
  return unguarded(symbols, &BlasGuarded<function>::call);
}

}  // namespace assay::emulator::cuda
