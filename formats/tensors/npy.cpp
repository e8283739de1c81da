#include "formats/tensors/npy.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <map>

#include "domains/tensor/minifloat.h"
#include "formats/tensors/mapped.h"
#include "support/error.h"
#include "support/text.h"

namespace assay {
namespace {

constexpr std::string_view magic = "\x93NUMPY";

/// The narrow floats have the codes that the package ml_dtypes gives them.
std::string type_code(Type type) {
  const bool is_unknown_to_numpy =
      type == Type::bf16 || is_nibble(type) || (is_minifloat(type) && type != Type::f8e5m2);
  const char kind = is_unknown_to_numpy       ? 'V'
                    : is_complex(type)        ? 'c'
                    : is_float(type)          ? 'f'
                    : type == Type::boolean   ? 'b'
                    : is_signed_integer(type) ? 'i'
                                              : 'u';
  return fmt::format("{}{}", kind, byte_size(type));
}

std::string_view without_blanks(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
}

/// What follows `'key':` in the header, which is a Python dict.
std::string_view field(std::string_view header, std::string_view key) {
  for (const char quote : {'\'', '"'}) {
    const size_t at = header.find(fmt::format("{0}{1}{0}", quote, key));
    if (at == std::string_view::npos) continue;
    const std::string_view rest = without_blanks(header.substr(at + key.size() + 2));
    if (rest.starts_with(':')) return without_blanks(rest.substr(1));
  }
  fail("the header has no '{}'", key);
}

Extents shape_in(std::string_view text) {
  if (!text.starts_with('(')) fail("the header's shape is not a tuple");
  Extents shape;
  for (text = without_blanks(text.substr(1)); !text.starts_with(')');) {
    int64_t extent = -1;
    const char* end = std::from_chars(text.data(), text.data() + text.size(), extent).ptr;
    if (extent < 0) fail("the header's shape is not made of sizes");
    shape.push_back(extent);
    text = without_blanks(text.substr(static_cast<size_t>(end - text.data())));
    if (text.starts_with('L')) text = without_blanks(text.substr(1));  // Python 2 wrote these.
    if (!text.starts_with(',') && !text.starts_with(')')) fail("the header's shape is malformed");
    if (text.starts_with(',')) text = without_blanks(text.substr(1));
  }
  return shape;
}

Tensor byte_swapped(const Tensor& tensor) {
  Tensor copy = dense_copy(tensor);
  const int size = byte_size(part_type(copy.type));
  for (int64_t i = 0, count = std::ssize(copy.bytes()) / size; i < count; ++i) {
    std::reverse(copy.data + i * size, copy.data + (i + 1) * size);
  }
  return copy;
}

Tensor parse_npy(const MappedFile& file) {
  const std::string_view bytes = file.bytes;
  if (bytes.starts_with("PK")) fail("this is a zip archive (.npz or .pt), not an .npy file");
  if (!bytes.starts_with(magic)) fail("not an .npy file");
  if (bytes.size() < 12) fail("the file ends inside its header");
  if (bytes[6] < 1 || bytes[6] > 3) fail("version {} of .npy is not supported", +bytes[6]);
  const size_t start = bytes[6] == 1 ? 10 : 12;
  uint32_t length = 0;
  std::memcpy(&length, bytes.data() + 8, start - 8);
  if (length > bytes.size() - start) fail("the file ends inside its header");
  const std::string_view header = bytes.substr(start, length);

  const std::string_view quoted = field(header, "descr");
  if (!quoted.starts_with('\'') && !quoted.starts_with('"')) fail("records are not supported");
  const std::string_view descr = quoted.substr(1, quoted.find(quoted[0], 1) - 1);
  const std::string_view code =
      descr.substr(std::min(descr.find_first_not_of("<>|="), descr.size()));
  std::optional<Type> type;
  for (const std::string& name : type_names()) {
    if (!type && type_code(*type_named(name)) == code) type = type_named(name);
  }
  if (!type) fail("the element type '{}' is not supported", printable(descr));
  const std::string_view order = field(header, "fortran_order");
  if (!order.starts_with("True") && !order.starts_with("False"))
    fail("fortran_order is neither True nor False");

  Tensor tensor =
      mapped_tensor(file, bytes.substr(start + length), *type, shape_in(field(header, "shape")));
  if (descr.starts_with('>')) tensor = byte_swapped(tensor);
  if (order.starts_with("True")) {
    tensor.strides = dense_strides({tensor.shape.rbegin(), tensor.shape.rend()});
    std::reverse(tensor.strides.begin(), tensor.strides.end());
  }
  return tensor;
}

/// Converts between f32 and bf16, which is f32's upper half.
Tensor shifted(const Tensor& tensor, Type type) {
  Tensor result = allocate(type, tensor.shape);
  Cursor source(tensor.shape, tensor.strides);
  for (int64_t i = 0, count = tensor.count(); i < count; ++i, source.advance()) {
    const uint64_t bits = tensor.bits(source.offset());
    result.set_bits(i, type == Type::f32 ? bits << 16 : bits >> 16);
  }
  return result;
}

double narrow_value(uint64_t bits, Type type) {
  return is_nibble(type) ? nibble_value(bits, type) : minifloat_value(bits, type);
}

/// A minifloat as f32, and an integer of 4 bits as i8.
Tensor widened_narrow(const Tensor& tensor) {
  Tensor result = allocate(is_nibble(tensor.type) ? Type::i8 : Type::f32, tensor.shape);
  Cursor source(tensor.shape, tensor.strides);
  for (int64_t i = 0, count = tensor.count(); i < count; ++i, source.advance()) {
    const double value = narrow_value(tensor.bits(source.offset()), tensor.type);
    is_nibble(tensor.type) ? result.write(i, static_cast<int8_t>(value))
                           : result.write(i, static_cast<float>(value));
  }
  return result;
}

}  // namespace

Tensor read_npy(const std::string& path) {
  const MappedFile file = map_file(path);
  try {
    return parse_npy(file);
  } catch (const Error& error) {
    fail("{}: {}", path, error.what());
  }
}

void write_npy(const std::string& path, const Tensor& tensor) {
  const Tensor dense = tensor.type == Type::bf16 ? shifted(tensor, Type::f32)
                       : is_minifloat(tensor.type) || is_nibble(tensor.type)
                           ? widened_narrow(tensor)
                       : tensor.is_dense() ? tensor
                                           : dense_copy(tensor);
  std::string header = fmt::format(
      "{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}), }}",
      byte_size(dense.type) == 1 ? '|' : '<', type_code(dense.type),
      join(dense.shape, " ", [](int64_t extent) { return std::to_string(extent) + ','; }));
  header.append(63 - (header.size() + 10) % 64, ' ').push_back('\n');
  const std::string lead = {1, 0, static_cast<char>(header.size()),
                            static_cast<char>(header.size() >> 8)};
  write_file(path, {magic, lead, header, dense.bytes()});
}

std::optional<Tensor> as_narrow(const Tensor& tensor, Type type) {
  if (type == Type::bf16) {
    const Tensor narrow = shifted(tensor, type);
    return same_bits(shifted(narrow, Type::f32), tensor) ? std::optional(narrow) : std::nullopt;
  }
  // By their f32's bits, which tell the zeros apart.
  const auto key = [](double value) {
    return std::isnan(value) ? 0x7fc00000 : std::bit_cast<uint32_t>(static_cast<float>(value));
  };
  std::map<uint32_t, uint64_t> patterns;
  for (uint64_t bits = 0; bits < uint64_t{1} << bit_size(type); ++bits)
    patterns.emplace(key(narrow_value(bits, type)), bits);
  Tensor narrow = allocate(type, tensor.shape);
  Cursor source(tensor.shape, tensor.strides);
  for (int64_t i = 0, count = tensor.count(); i < count; ++i, source.advance()) {
    const int64_t at = source.offset();
    const auto found =
        patterns.find(key(tensor.type == Type::f32  ? tensor.read<float>(at)
                          : tensor.type == Type::i8 ? static_cast<float>(tensor.read<int8_t>(at))
                                                    : static_cast<float>(tensor.bits(at))));
    if (found == patterns.end()) return std::nullopt;
    narrow.set_bits(i, found->second);
  }
  return narrow;
}

bool is_stored_as(Type narrow, Type wide) {
  if (is_nibble(narrow)) return wide == Type::i8 || wide == Type::u8;
  return wide == Type::f32 && (narrow == Type::bf16 || is_minifloat(narrow));
}

}  // namespace assay
