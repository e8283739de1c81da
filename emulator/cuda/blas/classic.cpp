// cuBLAS's handles, and its common routines on real numbers.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "emulator/cuda/api/streams.h"
#include "emulator/cuda/api/work.h"
#include "emulator/cuda/blas/matrices.h"
#include "support/error.h"

namespace assay::emulator::cuda {
namespace {

struct BlasHandle {
  Stream* stream = nullptr;
  int scalars_are_on_device = 0;
  // These choose among ways to round, and the host's is at least as exact as any.
  int math_mode = 0;
  int atomics_mode = 0;

  [[nodiscard]] BlasScalar scalar(Address address, DataType type) const {
    return BlasScalar::at(address, type, scalars_are_on_device != 0);
  }
};

Handles<BlasHandle>& blas_handles() {
  static auto* const handles = new Handles<BlasHandle>;
  return *handles;
}

void create_blas(BlasHandle** handle) { at(handle) = blas_handles().make(); }

void destroy_blas(BlasHandle* handle) { blas_handles().erase(handle); }

void check_blas(BlasHandle* handle) { blas_handles().get(handle); }

template <class Value, Value BlasHandle::*part>
void set_part(BlasHandle* handle, Value value) {
  blas_handles().get(handle).*part = value;
}

template <class Value, Value BlasHandle::*part>
void get_part(BlasHandle* handle, Value* value) {
  at(value) = blas_handles().get(handle).*part;
}

void get_blas_version(BlasHandle* /*handle*/, int* version) { at(version) = api_version * 10; }

void get_blas_property(int which, int* value) { at(value) = which == 0 ? api_version / 1000 : 0; }

const char* blas_status_name(int status) {
  switch (status) {
    case 0: return "CUBLAS_STATUS_SUCCESS";
    case 1: return "CUBLAS_STATUS_NOT_INITIALIZED";
    case 7: return "CUBLAS_STATUS_INVALID_VALUE";
    case 13: return "CUBLAS_STATUS_EXECUTION_FAILED";
    default: return "CUBLAS_STATUS_NOT_SUPPORTED";
  }
}

void move_matrix_in(int rows, int columns, int size, Address from, int from_pitch, Address to,
                    int to_pitch, Stream* stream) {
  require(rows >= 0 && columns >= 0 && size > 0 && from_pitch >= rows && to_pitch >= rows);
  const auto bytes = [&](int elements) { return static_cast<size_t>(elements) * size; };
  const CopyExtent extent{bytes(rows), static_cast<size_t>(columns), 1};
  submit(stream, copy_work(RuntimeCopy3d{{.memory = {from, bytes(from_pitch)}},
                                         {.memory = {to, bytes(to_pitch)}},
                                         extent,
                                         CopyKind::inferred}));
  if (stream_from(stream).position.capture == nullptr &&
      !(current().device->find(from) && current().device->find(to)))
    wait_for_stream(stream_from(stream));
}

void move_matrix(int rows, int columns, int size, Address from, int from_pitch, Address to,
                 int to_pitch) {
  move_matrix_in(rows, columns, size, from, from_pitch, to, to_pitch, nullptr);
  wait_for_stream(stream_from(nullptr));
}

void move_vector_in(int count, int size, Address from, int from_stride, Address to, int to_stride,
                    Stream* stream) {
  move_matrix_in(1, count, size, from, from_stride, to, to_stride, stream);
}

void move_vector(int count, int size, Address from, int from_stride, Address to, int to_stride) {
  move_matrix(1, count, size, from, from_stride, to, to_stride);
}

/// As it is after its operation.
DeviceMatrix operand_of(int operation, Address start, DataType type, int rows, int columns,
                        int pitch) {
  require(operation >= 0 && operation <= 2);
  if (operation == 0) return DeviceMatrix::by_columns(start, type, rows, columns, pitch);
  // NOLINTNEXTLINE(readability-suspicious-call-argument): it lies transposed.
  return DeviceMatrix::by_columns(start, type, columns, rows, pitch).transposed();
}

struct Batch {
  int count = 1;
  std::array<int64_t, 3> strides{};
  bool has_tables = false;  ///< Each matrix's address is that of a table of addresses.
};

void submit_products(std::string_view call, const BlasHandle& handle, const BlasScalar& alpha,
                     const std::array<DeviceMatrix, 3>& matrices, const BlasScalar& beta,
                     const Batch& batch = {}) {
  require(batch.count >= 0);
  std::string key =
      fmt::format("{}{}{} {}", alpha.key(), beta.key(), batch.count, batch.has_tables);
  for (size_t at = 0; at < 3; ++at) key += matrices[at].key() + std::to_string(batch.strides[at]);
  submit_blas(call, handle.stream, key, [=](BlasMemory& memory) {
    for (int item = 0; item < batch.count; ++item) {
      std::array<DeviceMatrix, 3> own;
      for (size_t at = 0; at < 3; ++at) {
        own[at] = matrices[at].moved(item * batch.strides[at]);
        if (batch.has_tables) own[at].start = memory.load_pointer(matrices[at].start, item);
      }
      memory.store(own[2], memory.multiply_add(memory.load(alpha), own[0], own[1],
                                               memory.load(beta), own[2]));
    }
  });
}

void gemm_of_any(BlasHandle* given, int a_operation, int b_operation, int m, int n, int k,
                 Address alpha, Address a, DataType a_type, int a_pitch, Address b, DataType b_type,
                 int b_pitch, Address beta, Address c, DataType c_type, int c_pitch,
                 int compute_type, const Batch& batch) {
  const BlasHandle& handle = blas_handles().get(given);
  const DataType scale = scale_type_of(compute_type, c_type);
  submit_products(
      "cuBLAS's gemm", handle, handle.scalar(alpha, scale),
      {operand_of(a_operation, a, a_type, m, k, a_pitch),
       operand_of(b_operation, b, b_type, k, n, b_pitch), operand_of(0, c, c_type, m, n, c_pitch)},
      handle.scalar(beta, scale), batch);
}

void gemm_ex(BlasHandle* handle, int a_operation, int b_operation, int m, int n, int k,
             Address alpha, Address a, DataType a_type, int a_pitch, Address b, DataType b_type,
             int b_pitch, Address beta, Address c, DataType c_type, int c_pitch, int compute_type) {
  gemm_of_any(handle, a_operation, b_operation, m, n, k, alpha, a, a_type, a_pitch, b, b_type,
              b_pitch, beta, c, c_type, c_pitch, compute_type, {});
}

void gemm_ex_in_f32(BlasHandle* handle, int a_operation, int b_operation, int m, int n, int k,
                    Address alpha, Address a, DataType a_type, int a_pitch, Address b,
                    DataType b_type, int b_pitch, Address beta, Address c, DataType c_type,
                    int c_pitch) {
  gemm_of_any(handle, a_operation, b_operation, m, n, k, alpha, a, a_type, a_pitch, b, b_type,
              b_pitch, beta, c, c_type, c_pitch, static_cast<int>(DataType::f32), {});
}

void gemm_batched_ex(BlasHandle* handle, int a_operation, int b_operation, int m, int n, int k,
                     Address alpha, Address a, DataType a_type, int a_pitch, Address b,
                     DataType b_type, int b_pitch, Address beta, Address c, DataType c_type,
                     int c_pitch, int count, int compute_type) {
  gemm_of_any(handle, a_operation, b_operation, m, n, k, alpha, a, a_type, a_pitch, b, b_type,
              b_pitch, beta, c, c_type, c_pitch, compute_type, {count, {}, true});
}

void gemm_strided_ex(BlasHandle* handle, int a_operation, int b_operation, int m, int n, int k,
                     Address alpha, Address a, DataType a_type, int a_pitch, int64_t a_stride,
                     Address b, DataType b_type, int b_pitch, int64_t b_stride, Address beta,
                     Address c, DataType c_type, int c_pitch, int64_t c_stride, int count,
                     int compute_type) {
  gemm_of_any(handle, a_operation, b_operation, m, n, k, alpha, a, a_type, a_pitch, b, b_type,
              b_pitch, beta, c, c_type, c_pitch, compute_type,
              {count, {a_stride, b_stride, c_stride}});
}

/// alpha x + beta y.
void submit_blend(std::string_view call, const BlasHandle& handle, const BlasScalar& alpha,
                  const DeviceMatrix& x, const BlasScalar& beta, const DeviceMatrix& y,
                  const DeviceMatrix& result) {
  submit_blas(call, handle.stream, "", [=](BlasMemory& memory) {
    Elements total(result.rows * result.columns);
    for (const auto& [scalar, matrix] : {std::pair(alpha, x), std::pair(beta, y)}) {
      const double factor = memory.load(scalar);
      const Elements values = factor == 0 ? Elements() : memory.load(matrix);
      for (size_t at = 0; at < values.size(); ++at) total[at] += factor * values[at];
    }
    memory.store(result, total);
  });
}

/// The host waits for a result that is its own.
void submit_reduction(std::string_view call, BlasHandle* given, const DeviceMatrix& x,
                      const DeviceMatrix& y, Address result, DataType type,
                      double (*reduce)(const Elements&, const Elements&)) {
  const BlasHandle handle = blas_handles().get(given);
  submit_blas(call, handle.stream, "", [=](BlasMemory& memory) {
    const double value = reduce(memory.load(x), memory.load(y));
    if (handle.scalars_are_on_device == 0) return store_on_host(result, type, value);
    memory.store(DeviceMatrix::vector(result, type, 1, 1), {value});
  });
  if (handle.scalars_are_on_device == 0) wait_for_stream(stream_from(handle.stream));
}

double dot_of(const Elements& x, const Elements& y) {
  return std::inner_product(x.begin(), x.end(), y.begin(), 0.0);
}

double norm_of(const Elements& x, const Elements& /*unused*/) { return std::sqrt(dot_of(x, x)); }

double sum_of_magnitudes(const Elements& x, const Elements& /*unused*/) {
  return std::accumulate(x.begin(), x.end(), 0.0,
                         [](double total, double each) { return total + std::abs(each); });
}

double place_of_largest(const Elements& x, const Elements& /*unused*/) {
  const auto largest = std::ranges::max_element(x, {}, [](double each) { return std::abs(each); });
  return x.empty() ? 0 : static_cast<double>(largest - x.begin() + 1);
}

/// The routines whose names say their one type.
template <DataType type>
struct Typed {
  static constexpr int compute_type = static_cast<int>(type);

  static DeviceMatrix vector(Address start, int count, int stride) {
    return DeviceMatrix::vector(start, type, count, stride);
  }

  static void gemm(BlasHandle* handle, int a_operation, int b_operation, int m, int n, int k,
                   Address alpha, Address a, int a_pitch, Address b, int b_pitch, Address beta,
                   Address c, int c_pitch) {
    gemm_ex(handle, a_operation, b_operation, m, n, k, alpha, a, type, a_pitch, b, type, b_pitch,
            beta, c, type, c_pitch, compute_type);
  }

  static void gemm_batched(BlasHandle* handle, int a_operation, int b_operation, int m, int n,
                           int k, Address alpha, Address a, int a_pitch, Address b, int b_pitch,
                           Address beta, Address c, int c_pitch, int count) {
    gemm_batched_ex(handle, a_operation, b_operation, m, n, k, alpha, a, type, a_pitch, b, type,
                    b_pitch, beta, c, type, c_pitch, count, compute_type);
  }

  static void gemm_strided(BlasHandle* handle, int a_operation, int b_operation, int m, int n,
                           int k, Address alpha, Address a, int a_pitch, int64_t a_stride,
                           Address b, int b_pitch, int64_t b_stride, Address beta, Address c,
                           int c_pitch, int64_t c_stride, int count) {
    gemm_strided_ex(handle, a_operation, b_operation, m, n, k, alpha, a, type, a_pitch, a_stride, b,
                    type, b_pitch, b_stride, beta, c, type, c_pitch, c_stride, count, compute_type);
  }

  static void gemv(BlasHandle* given, int operation, int m, int n, Address alpha, Address a,
                   int pitch, Address x, int x_stride, Address beta, Address y, int y_stride) {
    const BlasHandle& handle = blas_handles().get(given);
    if (operation != 0) std::swap(m, n);
    submit_products("cuBLAS's gemv", handle, handle.scalar(alpha, type),
                    {operand_of(operation, a, type, m, n, pitch), vector(x, n, x_stride),
                     vector(y, m, y_stride)},
                    handle.scalar(beta, type));
  }

  static void ger(BlasHandle* given, int m, int n, Address alpha, Address x, int x_stride,
                  Address y, int y_stride, Address a, int pitch) {
    const BlasHandle& handle = blas_handles().get(given);
    submit_products("cuBLAS's ger", handle, handle.scalar(alpha, type),
                    {vector(x, m, x_stride), vector(y, n, y_stride).transposed(),
                     operand_of(0, a, type, m, n, pitch)},
                    {1});
  }

  static void geam(BlasHandle* given, int a_operation, int b_operation, int m, int n, Address alpha,
                   Address a, int a_pitch, Address beta, Address b, int b_pitch, Address c,
                   int c_pitch) {
    const BlasHandle& handle = blas_handles().get(given);
    submit_blend("cuBLAS's geam", handle, handle.scalar(alpha, type),
                 operand_of(a_operation, a, type, m, n, a_pitch), handle.scalar(beta, type),
                 operand_of(b_operation, b, type, m, n, b_pitch),
                 operand_of(0, c, type, m, n, c_pitch));
  }

  static void axpy(BlasHandle* given, int n, Address alpha, Address x, int x_stride, Address y,
                   int y_stride) {
    const BlasHandle& handle = blas_handles().get(given);
    submit_blend("cuBLAS's axpy", handle, handle.scalar(alpha, type), vector(x, n, x_stride), {1},
                 vector(y, n, y_stride), vector(y, n, y_stride));
  }

  static void scal(BlasHandle* given, int n, Address alpha, Address x, int stride) {
    const BlasHandle& handle = blas_handles().get(given);
    const DeviceMatrix all = vector(x, stride > 0 ? n : 0, stride);
    submit_blend("cuBLAS's scal", handle, handle.scalar(alpha, type), all, {}, {}, all);
  }

  static void copy(BlasHandle* given, int n, Address x, int x_stride, Address y, int y_stride) {
    submit_blend("cuBLAS's copy", blas_handles().get(given), {1}, vector(x, n, x_stride), {}, {},
                 vector(y, n, y_stride));
  }

  static void dot(BlasHandle* handle, int n, Address x, int x_stride, Address y, int y_stride,
                  Address result) {
    submit_reduction("cuBLAS's dot", handle, vector(x, n, x_stride), vector(y, n, y_stride), result,
                     type, dot_of);
  }

  template <auto function, DataType result_type = type>
  static void reduce(BlasHandle* handle, int n, Address x, int stride, Address result) {
    submit_reduction("a reduction of cuBLAS's", handle, vector(x, stride > 0 ? n : 0, stride), {},
                     result, result_type, function);
  }
};

}  // namespace

std::vector<EntryPoint> blas_entries() {
  using Half = Typed<DataType::f16>;
  using Single = Typed<DataType::f32>;
  using Double = Typed<DataType::f64>;
  return {
      blas_call<create_blas>("cublasCreate_v2 cublasLtCreate"),
      blas_call<destroy_blas>("cublasDestroy_v2 cublasLtDestroy"),
      blas_call<check_blas>("cublasSetWorkspace_v2 cublasSetSmCountTarget"),
      blas_call<set_part<Stream*, &BlasHandle::stream>>("cublasSetStream_v2"),
      blas_call<get_part<Stream*, &BlasHandle::stream>>("cublasGetStream_v2"),
      blas_call<set_part<int, &BlasHandle::scalars_are_on_device>>("cublasSetPointerMode_v2"),
      blas_call<get_part<int, &BlasHandle::scalars_are_on_device>>("cublasGetPointerMode_v2"),
      blas_call<set_part<int, &BlasHandle::math_mode>>("cublasSetMathMode"),
      blas_call<get_part<int, &BlasHandle::math_mode>>("cublasGetMathMode"),
      blas_call<set_part<int, &BlasHandle::atomics_mode>>("cublasSetAtomicsMode"),
      blas_call<get_part<int, &BlasHandle::atomics_mode>>("cublasGetAtomicsMode"),
      blas_call<get_blas_version>("cublasGetVersion_v2"),
      blas_call<get_blas_property>("cublasGetProperty cublasLtGetProperty"),
      unguarded("cublasGetStatusName cublasGetStatusString cublasLtGetStatusName "
                "cublasLtGetStatusString",
                blas_status_name),
      blas_call<move_vector>("cublasSetVector cublasGetVector"),
      blas_call<move_vector_in>("cublasSetVectorAsync cublasGetVectorAsync"),
      blas_call<move_matrix>("cublasSetMatrix cublasGetMatrix"),
      blas_call<move_matrix_in>("cublasSetMatrixAsync cublasGetMatrixAsync"),

      blas_call<gemm_ex>("cublasGemmEx"),
      blas_call<gemm_ex_in_f32>("cublasSgemmEx"),
      blas_call<gemm_batched_ex>("cublasGemmBatchedEx"),
      blas_call<gemm_strided_ex>("cublasGemmStridedBatchedEx"),
      blas_call<Half::gemm>("cublasHgemm"),
      blas_call<Half::gemm_batched>("cublasHgemmBatched"),
      blas_call<Half::gemm_strided>("cublasHgemmStridedBatched"),
      blas_call<Single::gemm>("cublasSgemm_v2"),
      blas_call<Single::gemm_batched>("cublasSgemmBatched"),
      blas_call<Single::gemm_strided>("cublasSgemmStridedBatched"),
      blas_call<Single::gemv>("cublasSgemv_v2"),
      blas_call<Single::ger>("cublasSger_v2"),
      blas_call<Single::geam>("cublasSgeam"),
      blas_call<Single::axpy>("cublasSaxpy_v2"),
      blas_call<Single::scal>("cublasSscal_v2"),
      blas_call<Single::copy>("cublasScopy_v2"),
      blas_call<Single::dot>("cublasSdot_v2"),
      blas_call<Single::reduce<norm_of>>("cublasSnrm2_v2"),
      blas_call<Single::reduce<sum_of_magnitudes>>("cublasSasum_v2"),
      blas_call<Single::reduce<place_of_largest, DataType::i32>>("cublasIsamax_v2"),
      blas_call<Double::gemm>("cublasDgemm_v2"),
      blas_call<Double::gemm_batched>("cublasDgemmBatched"),
      blas_call<Double::gemm_strided>("cublasDgemmStridedBatched"),
      blas_call<Double::gemv>("cublasDgemv_v2"),
      blas_call<Double::ger>("cublasDger_v2"),
      blas_call<Double::geam>("cublasDgeam"),
      blas_call<Double::axpy>("cublasDaxpy_v2"),
      blas_call<Double::scal>("cublasDscal_v2"),
      blas_call<Double::copy>("cublasDcopy_v2"),
      blas_call<Double::dot>("cublasDdot_v2"),
      blas_call<Double::reduce<norm_of>>("cublasDnrm2_v2"),
      blas_call<Double::reduce<sum_of_magnitudes>>("cublasDasum_v2"),
      blas_call<Double::reduce<place_of_largest, DataType::i32>>("cublasIdamax_v2"),
  };
}

}  // namespace assay::emulator::cuda
