#include "emulator/cuda/blas/matrices.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "emulator/cuda/api/streams.h"
#include "emulator/instructions/arithmetic/formats.h"
#include "emulator/machine/lanes.h"
#include "support/text.h"

namespace assay::emulator::cuda {
namespace {

/// No narrower NaN widens to it.
constexpr uint64_t undefined_bits = 0x7ff8'0000'0000'0a55;
/// So many multiply-adds take as long as emulating an instruction does.
constexpr uint64_t operations_in_an_instruction = 64;

size_t bytes_of(DataType type) {
  switch (type) {
    case DataType::f64: return 8;
    case DataType::f32:
    case DataType::i32: return 4;
    case DataType::f16:
    case DataType::bf16: return 2;
    case DataType::i8:
    case DataType::e4m3:
    case DataType::e5m2: return 1;
  }
  lack(fmt::format("cuBLAS is not emulated for the data type {}", static_cast<int>(type)));
}

Format narrow_format(DataType type) {
  return type == DataType::f16    ? Format{5, 10}
         : type == DataType::bf16 ? Format{8, 7}
         : type == DataType::e5m2 ? Format{5, 2}
                                  : Format{4, 3, false};
}

template <class Number>
Number number_at(const void* data) {
  Number number{};
  std::memcpy(&number, data, sizeof number);
  return number;
}

double element_at(const void* data, DataType type) {
  switch (type) {
    case DataType::f64: return number_at<double>(data);
    case DataType::f32: return number_at<float>(data);
    case DataType::i32: return number_at<int32_t>(data);
    case DataType::i8: return number_at<int8_t>(data);
    case DataType::f16: return half_value(number_at<uint16_t>(data));
    case DataType::bf16: return std::bit_cast<float>(uint32_t{number_at<uint16_t>(data)} << 16);
    case DataType::e4m3:
    case DataType::e5m2: break;
  }
  return value_of(number_at<uint8_t>(data), narrow_format(type));
}

uint64_t bits_for(double value, DataType type) {
  if (type == DataType::f64) return std::bit_cast<uint64_t>(value);
  if (type == DataType::f32) return std::bit_cast<uint32_t>(static_cast<float>(value));
  if (type != DataType::i32 && type != DataType::i8)
    return encode(value, narrow_format(type), RoundingMode::nearest, bytes_of(type) == 1);
  // Sums wrap, and bytes saturate.
  const double limit = type == DataType::i8 ? 128 : 0x1p52;
  return std::isnan(value) ? 0 : std::llrint(std::clamp(value, -limit, limit - 1));
}

/// Gives each element's place among the values, and its offset.
template <class Visit>
void for_each_element(const DeviceMatrix& matrix, const Visit& visit) {
  for (int64_t column = 0; column < matrix.columns; ++column) {
    for (int64_t row = 0; row < matrix.rows; ++row)
      visit(column * matrix.rows + row, row * matrix.row_stride + column * matrix.column_stride);
  }
}

/// Adds to four columns of the result, over a stretch of its rows and of the depth.
ASSAY_CLONED void add_panel(const double* a, const double* b, double* c, int64_t rows,
                            int64_t depth, int64_t height, int64_t full_depth) {
  for (int64_t step = 0; step < depth; ++step, a += height) {
    const double b0 = b[step];
    const double b1 = b[full_depth + step];
    const double b2 = b[2 * full_depth + step];
    const double b3 = b[3 * full_depth + step];
#pragma omp simd
    for (int64_t row = 0; row < rows; ++row) {
      c[row] += a[row] * b0;
      c[height + row] += a[row] * b1;
      c[2 * height + row] += a[row] * b2;
      c[3 * height + row] += a[row] * b3;
    }
  }
}

Elements product_of(const Elements& a, Elements b, int64_t rows, int64_t depth, int64_t columns) {
  // A tile of `a` stays in the second-level cache, and four columns of the result in the first.
  constexpr int64_t tile_rows = 256;
  constexpr int64_t tile_depth = 128;
  const int64_t padded = (columns + 3) / 4 * 4;
  b.resize(padded * depth);
  Elements c(padded * rows);
  for (int64_t row = 0; row < rows; row += tile_rows) {
    for (int64_t step = 0; step < depth; step += tile_depth) {
      for (int64_t column = 0; column < padded; column += 4)
        add_panel(&a[step * rows + row], &b[column * depth + step], &c[column * rows + row],
                  std::min(tile_rows, rows - row), std::min(tile_depth, depth - step), rows, depth);
    }
  }
  c.resize(columns * rows);
  return c;
}

}  // namespace

DataType scale_type_of(int compute_type, DataType result) {
  // cublasComputeType_t starts here, in pairs. Older programs pass a data type.
  constexpr int first = 64;
  if (compute_type < first) return static_cast<DataType>(compute_type);
  switch ((compute_type - first) / 2) {
    case 0: return DataType::f16;
    case 3: return DataType::f64;
    case 4: return DataType::i32;
    default: return result == DataType::f64 ? DataType::f64 : DataType::f32;
  }
}

DeviceMatrix DeviceMatrix::by_columns(Address start, DataType type, int64_t rows, int64_t columns,
                                      int64_t pitch) {
  require(rows >= 0 && columns >= 0 && pitch >= std::max<int64_t>(rows, 1));
  return {start, type, rows, columns, 1, pitch};
}

DeviceMatrix DeviceMatrix::vector(Address start, DataType type, int64_t count, int64_t stride) {
  const DeviceMatrix matrix{start, type, std::max<int64_t>(count, 0), 1, stride};
  return stride < 0 && count > 0 ? matrix.moved((1 - count) * stride) : matrix;
}

DeviceMatrix DeviceMatrix::transposed() const {
  return {start, type, columns, rows, column_stride, row_stride};
}

DeviceMatrix DeviceMatrix::moved(int64_t elements) const {
  return {start + elements * bytes_of(type), type, rows, columns, row_stride, column_stride};
}

std::string DeviceMatrix::key() const {
  return fmt::format("[{} {} {} {} {} {}]", start, static_cast<int>(type), rows, columns,
                     row_stride, column_stride);
}

BlasScalar BlasScalar::at(Address address, DataType type, bool is_on_device) {
  require(address != 0 && bytes_of(type) > 0);
  if (is_on_device) return {0, DeviceMatrix::vector(address, type, 1, 1)};
  if (Device::is_device_address(address)) {
    reject(FaultKind::out_of_bounds,
           "cuBLAS is given a scalar on the device, but its pointer mode is the host's");
  }
  return {element_at(pointer_to(address), type)};
}

std::string BlasScalar::key() const {
  return on_device ? on_device->key() : fmt::format("[{:a}]", value);
}

BlasMemory::Span BlasMemory::reach(const DeviceMatrix& matrix, bool writes) {
  const auto size = static_cast<int64_t>(bytes_of(matrix.type));
  const DeviceMatrix lying = matrix.row_stride == 1 ? matrix
                             : matrix.column_stride == 1 || matrix.columns == 1
                                 ? matrix.transposed()
                                 : matrix;
  const __int128_t extent = __int128_t{lying.columns - 1} * lying.column_stride * size;
  const Address first = matrix.start + static_cast<Address>(std::min<__int128_t>(extent, 0));
  const __int128_t bytes = std::max(extent, -extent) + __int128_t{lying.rows} * size;
  const std::optional<Allocation> allocation = current().device->find(first);
  const char* deed = writes ? "writes" : "reads";
  if (!allocation) {
    reject(FaultKind::out_of_bounds,
           fmt::format("{} {} at {:#x}, which is not in device memory", call_, deed, first));
  }
  const uint64_t offset = first - allocation->address;
  if (bytes > allocation->bytes - offset) {
    reject(FaultKind::out_of_bounds,
           fmt::format("out of bounds: {} {} {} bytes from offset {} of {}, but there are only {}",
                       call_, deed, bytes, offset, allocation->name, allocation->bytes));
  }
  std::vector<ByteRange>& ranges = ranges_[{allocation->address, writes}];
  const int64_t pitch = std::abs(lying.column_stride);
  if (pitch == lying.rows) ranges.push_back({offset, offset + static_cast<uint64_t>(bytes)});
  for (int64_t column = 0; column < lying.columns && pitch != lying.rows; ++column)
    ranges.push_back(
        {offset + column * pitch * size, offset + (column * pitch + lying.rows) * size});
  operations_ += matrix.rows * matrix.columns * 8;
  return {first, static_cast<size_t>(bytes)};
}

Elements BlasMemory::load(const DeviceMatrix& matrix) {
  if (matrix.rows == 0 || matrix.columns == 0) return {};
  Device& device = *current().device;
  const auto [first, bytes] = reach(matrix, false);
  const auto size = static_cast<int64_t>(bytes_of(matrix.type));
  const auto lead = static_cast<int64_t>(matrix.start - first);
  const std::byte* data = device.data(first, bytes, false) + lead;
  Elements values(matrix.rows * matrix.columns);
  for_each_element(matrix, [&](int64_t place, int64_t offset) {
    values[place] = element_at(data + offset * size, matrix.type);
  });
  if (device.is_defined(first, bytes)) return values;
  const std::vector<Definedness> states = device.definedness(first, bytes);
  for_each_element(matrix, [&](int64_t place, int64_t offset) {
    if (std::count(&states[lead + offset * size], &states[lead + offset * size] + size,
                   Definedness::defined) != size)
      values[place] = std::bit_cast<double>(undefined_bits);
  });
  return values;
}

double BlasMemory::load(const BlasScalar& scalar) {
  return scalar.on_device ? load(*scalar.on_device)[0] : scalar.value;
}

Address BlasMemory::load_pointer(Address table, int64_t index) {
  const DeviceMatrix entry = DeviceMatrix::vector(table, DataType::f64, 1, 1).moved(index);
  const auto [first, bytes] = reach(entry, false);
  return number_at<Address>(current().device->data(first, bytes, false));
}

void BlasMemory::store(const DeviceMatrix& matrix, const Elements& values) {
  if (values.empty()) return;
  Device& device = *current().device;
  const auto [first, bytes] = reach(matrix, true);
  const auto size = static_cast<int64_t>(bytes_of(matrix.type));
  const auto lead = static_cast<int64_t>(matrix.start - first);
  std::byte* data = device.data(first, bytes, true) + lead;
  std::vector<Definedness> states = device.definedness(first, bytes);
  for_each_element(matrix, [&](int64_t place, int64_t offset) {
    const uint64_t bits = bits_for(values[place], matrix.type);
    std::memcpy(data + offset * size, &bits, size);
    const bool is_undefined = std::bit_cast<uint64_t>(values[place]) << 1 == undefined_bits << 1;
    std::fill_n(&states[lead + offset * size], size,
                is_undefined ? Definedness::computed_undefined : Definedness::defined);
  });
  device.set_definedness(first, states);
}

Elements BlasMemory::multiply_add(double alpha, const DeviceMatrix& a, const DeviceMatrix& b,
                                  double beta, const DeviceMatrix& c) {
  Elements left = alpha == 0 ? Elements() : load(a);
  Elements result = product_of(left, alpha == 0 ? Elements() : load(b), c.rows,
                               alpha == 0 ? 0 : a.columns, c.columns);
  operations_ += c.rows * c.columns * a.columns;
  left = beta == 0 ? Elements() : load(c);
  for (size_t at = 0; at < result.size(); ++at)
    result[at] = alpha * result[at] + (beta == 0 ? 0 : beta * left[at]);
  return result;
}

LaunchReport BlasMemory::finish() {
  LaunchReport report;
  report.counters.warp_instructions = operations_ / operations_in_an_instruction;
  for (auto& [whose, ranges] : ranges_) {
    AllocationUse& use = report.usage.accesses.emplace_back();
    use = {.allocation = whose.first, .writes = whose.second};
    std::ranges::sort(ranges, {}, &ByteRange::begin);
    for (const ByteRange range : ranges) use.bytes.append(range);
    report.allocations_used.push_back(whose.first);
  }
  return report;
}

void store_on_host(Address address, DataType type, double value) {
  require(address != 0 && !Device::is_device_address(address));
  const uint64_t bits = bits_for(value, type);
  std::memcpy(pointer_to(address), &bits, bytes_of(type));
}

void submit_blas(std::string_view call, Stream* stream, std::string key,
                 std::function<void(BlasMemory&)> work) {
  note("cuBLAS's own results: its calls ran on the host, and were rounded once");
  const auto run = [call, key = std::move(key), work = std::move(work)] {
    const auto compute = [&] {
      BlasMemory memory(call);
      work(memory);
      return memory.finish();
    };
    ++current_activity().host_operations;
    LaunchReport report =
        key.empty() ? compute() : unless_repeated(std::string(call) + key, compute);
    return StreamOperation{std::string(call), std::move(report.usage)};
  };
  submit(stream, {.run = run, .kind = NodeKind::kernel});
}

int blas_status_of(ApiStatus status) {
  switch (status) {
    case ApiStatus::success: return 0;
    case ApiStatus::invalid_handle: return 1;
    case ApiStatus::invalid_value: return 7;
    case ApiStatus::not_supported: return 15;
    default: return 13;
  }
}

}  // namespace assay::emulator::cuda
