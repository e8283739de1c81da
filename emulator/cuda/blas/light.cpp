// cuBLASLt's matmul, with its descriptors and its usual epilogues.
#include <cmath>
#include <cstring>
#include <numbers>

#include "emulator/cuda/blas/matrices.h"
#include "support/error.h"
#include "support/text.h"

namespace assay::emulator::cuda {
namespace {

enum class MatmulAttribute : int {
  compute_type,
  scale_type,
  pointer_mode,
  a_operation,
  b_operation,
  epilogue = 7,
  bias,
  bias_stride = 10,
  auxiliary,
  auxiliary_pitch,
  auxiliary_stride,
  multiprocessors = 15,  ///< It steers only speed.
  a_scale = 17,
  b_scale,
  c_scale,
  d_scale,
  auxiliary_type = 22,
  fast_accumulation = 25,  ///< It only permits rounding.
  bias_type,
};

enum class LayoutAttribute : int { type, order, rows, columns, pitch, batch_count, batch_stride };

/// The parts of a cublasLtEpilogue_t.
enum EpilogueBit : uint64_t {
  with_relu = 2,
  with_bias = 4,
  with_relu_gradient = 8,
  with_bias_gradient = 16,
  with_gelu = 32,
  with_gelu_gradient = 64,
  with_auxiliary = 128,
  with_sums_of_a = 256,
  with_sums_of_b = 512,
};

/// A descriptor of any kind. What was never set is zero.
struct Descriptor {
  std::map<int, uint64_t> values;

  template <class Value = int64_t, class Attribute>
  [[nodiscard]] Value get(Attribute attribute, Value otherwise = {}) const {
    const auto found = values.find(static_cast<int>(attribute));
    return found == values.end() ? otherwise : static_cast<Value>(found->second);
  }

  /// -1 stands for the usual one.
  [[nodiscard]] DataType type(MatmulAttribute attribute, DataType otherwise) const {
    return get<int>(attribute, -1) == -1 ? otherwise : get<DataType>(attribute);
  }

  [[nodiscard]] std::string key() const {
    return join(values, " ",
                [](auto entry) { return fmt::format("{}={}", entry.first, entry.second); }) +
           ';';
  }
};

struct HeuristicResult {
  std::array<uint64_t, 8> algorithm;
  size_t workspace_bytes;
  int status;
  float waves;
  std::array<int, 4> reserved;
};

Handles<Descriptor>& descriptors() {
  static auto* const handles = new Handles<Descriptor>;
  return *handles;
}

Descriptor& descriptor_from(const void* handle) {
  if (descriptors().find(handle) == nullptr && handle != nullptr)
    lack("cuBLASLt is emulated only for the descriptors that its Create functions make");
  return descriptors().get(handle, ApiStatus::invalid_value);
}

void create_preference(Descriptor** made) { at(made) = descriptors().make(); }

void create_matmul(Descriptor** made, unsigned compute_type, unsigned scale_type) {
  at(made) = descriptors().make(std::map<int, uint64_t>{{0, compute_type}, {1, scale_type}});
}

void create_layout(Descriptor** made, unsigned type, uint64_t rows, uint64_t columns,
                   uint64_t pitch) {
  at(made) = descriptors().make(
      std::map<int, uint64_t>{{0, type}, {2, rows}, {3, columns}, {4, pitch}, {5, 1}});
}

void destroy_descriptor(Descriptor* handle) {
  if (handle != nullptr) descriptors().erase(handle);
}

void set_value(Descriptor* handle, int attribute, const std::byte* value, size_t bytes) {
  require(bytes <= sizeof(uint64_t));
  std::memcpy(&(descriptor_from(handle).values[attribute] = 0), &at(value), bytes);
}

void get_value(Descriptor* handle, int attribute, std::byte* value, size_t bytes, size_t* written) {
  const auto kept = descriptor_from(handle).get<uint64_t>(attribute);
  require(bytes <= sizeof kept);
  if (bytes > 0) std::memcpy(&at(value), &kept, bytes);
  offer(written, bytes);
}

void find_algorithm(void* /*handle*/, void* /*matmul*/, void* /*a*/, void* /*b*/, void* /*c*/,
                    void* /*d*/, void* /*preference*/, int room, HeuristicResult* results,
                    int* count) {
  require(room > 0);
  at(results) = {.waves = 1};
  at(count) = 1;
}

void check_all_are_known(const Descriptor& matmul, const std::array<Descriptor, 4>& layouts) {
  constexpr std::array known = {0,  1,  2,  3,  4,  7,  8,  10, 11, 12,
                                13, 15, 17, 18, 19, 20, 22, 25, 26};
  for (const auto& [attribute, value] : matmul.values) {
    if (value != 0 && !contains(known, attribute))
      lack(fmt::format("attribute {} of cuBLASLt's matmul is not emulated", attribute));
  }
  const auto epilogue = matmul.get<uint64_t>(MatmulAttribute::epilogue);
  if ((epilogue & with_auxiliary) != 0 && (epilogue & (with_relu | with_relu_gradient)) != 0)
    lack("cuBLASLt's masks for ReLU are not emulated");
  if (matmul.get(MatmulAttribute::pointer_mode) > 1)
    lack("cuBLASLt's vectors of alphas are not emulated");
  for (const Descriptor& layout : layouts) {
    if (layout.get(LayoutAttribute::order) > 1 || layout.values.rbegin()->first > 6)
      lack("cuBLASLt is emulated only for matrices that lie by rows or by columns");
  }
}

DeviceMatrix matrix_in(const Descriptor& layout, Address start, int64_t item,
                       int64_t operation = 0) {
  using enum LayoutAttribute;
  const bool by_rows = layout.get(order) == 1;
  const DeviceMatrix lying =
      DeviceMatrix::by_columns(start, layout.get<DataType>(type),
                               layout.get(by_rows ? columns : rows),
                               layout.get(by_rows ? rows : columns), layout.get(pitch))
          .moved(item * layout.get(batch_stride));
  return by_rows != (operation != 0) ? lying.transposed() : lying;
}

/// cuBLASLt's GELU is the one with tanh. It returns the value, or else the derivative.
double gelu_of(double x, bool is_derivative) {
  constexpr double cubic = 0.044715;
  const double scale = std::sqrt(2 / std::numbers::pi);
  const double curve = std::tanh(scale * (x + cubic * x * x * x));
  if (!is_derivative) return x * (1 + curve) / 2;
  return (1 + curve) / 2 + x * (1 - curve * curve) * scale * (1 + 3 * cubic * x * x) / 2;
}

Elements row_sums(const Elements& values, int64_t rows) {
  Elements sums(rows);
  for (size_t at = 0; at < values.size(); ++at) sums[at % rows] += values[at];
  return sums;
}

struct LightMatmul {
  Descriptor matmul;
  std::array<Descriptor, 4> layouts;
  std::array<Address, 4> addresses;
  BlasScalar alpha;
  BlasScalar beta;

  [[nodiscard]] DeviceMatrix matrix(size_t which, int64_t item) const {
    const auto operation = which == 0 ? MatmulAttribute::a_operation : MatmulAttribute::b_operation;
    return matrix_in(layouts[which], addresses[which], item, which < 2 ? matmul.get(operation) : 0);
  }

  double scale(BlasMemory& memory, MatmulAttribute which) const {
    const auto address = matmul.get<Address>(which);
    return address == 0 ? 1 : memory.load(BlasScalar::at(address, DataType::f32, true));
  }

  void run(BlasMemory& memory, int64_t item) const {
    using enum MatmulAttribute;
    const auto parts = matmul.get<uint64_t>(epilogue);
    const DeviceMatrix d = matrix(3, item);
    const bool is_fp8 = d.type == DataType::e4m3 || d.type == DataType::e5m2;
    const DataType usual_type = is_fp8 ? DataType::bf16 : d.type;
    const auto biases = [&](int64_t count) {
      return DeviceMatrix::vector(matmul.get<Address>(bias), matmul.type(bias_type, usual_type),
                                  count, 1)
          .moved(item * matmul.get(bias_stride));
    };
    const auto kept = [&] {
      return DeviceMatrix::by_columns(matmul.get<Address>(auxiliary),
                                      matmul.type(auxiliary_type, usual_type), d.rows, d.columns,
                                      matmul.get(auxiliary_pitch))
          .moved(item * matmul.get(auxiliary_stride));
    };
    Elements values = memory.multiply_add(
        memory.load(alpha) * scale(memory, a_scale) * scale(memory, b_scale), matrix(0, item),
        matrix(1, item), memory.load(beta) * scale(memory, c_scale), matrix(2, item));
    const Elements added = (parts & with_bias) != 0 ? memory.load(biases(d.rows)) : Elements();
    for (size_t at = 0; at < values.size() && !added.empty(); ++at)
      values[at] += added[at % d.rows];
    if ((parts & with_gelu) != 0 && (parts & with_auxiliary) != 0) memory.store(kept(), values);
    const Elements inputs = (parts & with_gelu_gradient) != 0 ? memory.load(kept()) : Elements();
    for (size_t at = 0; at < values.size(); ++at) {
      if ((parts & with_relu) != 0 && values[at] < 0) values[at] = 0;
      if ((parts & with_gelu) != 0) values[at] = gelu_of(values[at], false);
      if (!inputs.empty()) values[at] *= gelu_of(inputs[at], true);
    }
    if ((parts & with_bias_gradient) != 0) memory.store(biases(d.rows), row_sums(values, d.rows));
    if ((parts & (with_sums_of_a | with_sums_of_b)) != 0) {
      const DeviceMatrix summed =
          (parts & with_sums_of_a) != 0 ? matrix(0, item) : matrix(1, item).transposed();
      memory.store(biases(summed.rows), row_sums(memory.load(summed), summed.rows));
    }
    const double last_factor = scale(memory, d_scale);
    for (double& value : values) value *= last_factor;
    memory.store(d, values);
  }
};

void light_matmul(void* /*handle*/, Descriptor* description, Address alpha, Address a,
                  Descriptor* a_layout, Address b, Descriptor* b_layout, Address beta, Address c,
                  Descriptor* c_layout, Address d, Descriptor* d_layout, const void* /*algorithm*/,
                  Address /*workspace*/, size_t /*workspace_bytes*/, Stream* stream) {
  const Descriptor& matmul = descriptor_from(description);
  const std::array layouts = {descriptor_from(a_layout), descriptor_from(b_layout),
                              descriptor_from(c_layout != nullptr ? c_layout : d_layout),
                              descriptor_from(d_layout)};
  check_all_are_known(matmul, layouts);
  const auto type = matmul.get<DataType>(MatmulAttribute::scale_type);
  const bool is_on_device = matmul.get(MatmulAttribute::pointer_mode) == 1;
  const BlasScalar first = BlasScalar::at(alpha, type, is_on_device);
  const BlasScalar second = BlasScalar::at(beta, type, is_on_device);
  const LightMatmul work{matmul, layouts, {a, b, c, d}, first, second};
  const auto shape = [&](size_t which) {
    return std::pair(work.matrix(which, 0).rows, work.matrix(which, 0).columns);
  };
  require(shape(0).second == shape(1).first && shape(2) == shape(3) &&
          shape(3) == std::pair(shape(0).first, shape(1).second));
  std::string key = matmul.key() + first.key() + second.key();
  for (size_t which = 0; which < 4; ++which)
    key += layouts[which].key() + work.matrix(which, 0).key();
  submit_blas("cuBLASLt's matmul", stream, key, [work](BlasMemory& memory) {
    for (int64_t item = 0; item < work.layouts[3].get(LayoutAttribute::batch_count); ++item)
      work.run(memory, item);
  });
}

size_t light_version() { return size_t{api_version} * 10; }

size_t light_runtime_version() { return api_version; }

}  // namespace

std::vector<EntryPoint> light_blas_entries() {
  return {
      unguarded("cublasLtGetVersion", light_version),
      unguarded("cublasLtGetCudartVersion cublasGetCudartVersion", light_runtime_version),
      blas_call<create_matmul>("cublasLtMatmulDescCreate"),
      blas_call<create_layout>("cublasLtMatrixLayoutCreate"),
      blas_call<create_preference>("cublasLtMatmulPreferenceCreate"),
      blas_call<destroy_descriptor>(
          "cublasLtMatmulDescDestroy cublasLtMatrixLayoutDestroy cublasLtMatmulPreferenceDestroy"),
      blas_call<set_value>("cublasLtMatmulDescSetAttribute cublasLtMatrixLayoutSetAttribute "
                           "cublasLtMatmulPreferenceSetAttribute"),
      blas_call<get_value>("cublasLtMatmulDescGetAttribute cublasLtMatrixLayoutGetAttribute "
                           "cublasLtMatmulPreferenceGetAttribute"),
      blas_call<find_algorithm>("cublasLtMatmulAlgoGetHeuristic"),
      blas_call<light_matmul>("cublasLtMatmul"),
  };
}

}  // namespace assay::emulator::cuda
