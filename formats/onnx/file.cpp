#include "formats/onnx/file.h"

#include <bit>
#include <charconv>
#include <filesystem>
#include <protozero/pbf_reader.hpp>

#include "formats/models/translation.h"
#include "formats/tensors/mapped.h"
#include "support/text.h"

namespace assay::models {
namespace {

namespace fs = std::filesystem;
using protozero::pbf_wire_type;

/// One field of a message. The numbers in this file are those of onnx.proto.
class Field {
 public:
  explicit Field(protozero::pbf_reader& reader) : reader_(reader) {}

  std::string_view bytes() {
    expect(pbf_wire_type::length_delimited);
    const protozero::data_view view = reader_.get_view();
    return {view.data(), view.size()};
  }
  std::string text() { return std::string(bytes()); }
  int64_t integer() {
    expect(pbf_wire_type::varint);
    return reader_.get_int64();
  }

  /// A list may be packed, or be a field for each element.
  void add_to(Extents& integers) {
    if (!is_packed()) return integers.push_back(integer());
    for (const int64_t each : reader_.get_packed_int64()) integers.push_back(each);
  }
  void add_to(std::string& elements, pbf_wire_type wire) {
    if (is_packed()) {
      elements += bytes();
      return;
    }
    expect(wire);
    const bool is_wide = wire == pbf_wire_type::fixed64;
    const uint64_t bits = is_wide ? reader_.get_fixed64() : reader_.get_fixed32();
    elements.append(reinterpret_cast<const char*>(&bits), is_wide ? 8 : 4);
  }
  void skip() { reader_.skip(); }

 private:
  [[nodiscard]] bool is_packed() const {
    return reader_.wire_type() == pbf_wire_type::length_delimited;
  }
  void expect(pbf_wire_type wire) const {
    if (reader_.wire_type() != wire) fail("it is not ONNX, or it is damaged: a field is mistyped");
  }

  protozero::pbf_reader& reader_;
};

/// `read` takes each field or skips it.
void for_each_field(std::string_view message, const std::function<void(uint32_t, Field)>& read) {
  try {
    for (protozero::pbf_reader reader(message.data(), message.size()); reader.next();)
      read(reader.tag(), Field(reader));
  } catch (const protozero::end_of_buffer_exception&) {
    fail("it is truncated, or it is not ONNX: a field runs past the end");
  } catch (const protozero::exception&) {
    fail("it is not ONNX, or it is damaged: a field cannot be read");
  }
}

/// The last field of that number, which is the one that counts.
std::optional<std::string_view> field_of(std::string_view message, uint32_t number) {
  std::optional<std::string_view> found;
  for_each_field(message, [&](uint32_t tag, Field field) {
    if (tag != number) return field.skip();
    found = field.bytes();
  });
  return found;
}

std::string text_of(std::string_view message, uint32_t number) {
  return std::string(field_of(message, number).value_or(""));
}

std::optional<int64_t> integer_of(std::string_view message, uint32_t number) {
  std::optional<int64_t> found;
  for_each_field(message, [&](uint32_t tag, Field field) {
    if (tag != number) return field.skip();
    found = field.integer();
  });
  return found;
}

std::string qualified(const std::string& domain, const std::string& name) {
  return domain.empty() || domain == "ai.onnx" ? name : domain + '.' + name;
}

void add_attribute(OnnxAttributes& attributes, std::string_view message) {
  OnnxAttribute& read = attributes[text_of(message, 1)] = {};
  std::string floats;
  for_each_field(message, [&](uint32_t tag, Field field) {
    switch (tag) {
      case 2:
      case 7: return field.add_to(floats, pbf_wire_type::fixed32);
      case 3:
      case 8: return field.add_to(read.integers);
      case 4:
      case 9: return read.texts.push_back(field.text());
      case 5: read.tensor = field.bytes(); return;
      case 6: read.graph = field.bytes(); return;
      case 21: read.reference = field.text(); return;
      default: return field.skip();
    }
  });
  for (size_t at = 0; at + sizeof(float) <= floats.size(); at += sizeof(float)) {
    float real = 0;
    std::memcpy(&real, &floats[at], sizeof real);
    read.reals.push_back(real);
  }
  // Some writers leave a zero out.
  const int64_t type = integer_of(message, 20).value_or(0);
  if (type == 1) read.reals.resize(1);
  if (type == 2) read.integers.resize(1);
  if (type == 3) read.texts.resize(1);
}

OnnxNode node_in(std::string_view message) {
  OnnxNode node{text_of(message, 3), qualified(text_of(message, 7), text_of(message, 4)),
                text_of(message, 8)};
  for_each_field(message, [&](uint32_t tag, Field field) {
    switch (tag) {
      case 1: return node.inputs.push_back(field.text());
      case 2: return node.outputs.push_back(field.text());
      case 5: return add_attribute(node.attributes, field.bytes());
      default: return field.skip();
    }
  });
  return node;
}

OnnxPort port_in(std::string_view message) {
  const std::string_view tensor = field_of(field_of(message, 2).value_or(""), 1).value_or("");
  OnnxPort port{text_of(message, 1), integer_of(tensor, 1).value_or(0)};
  const auto shape = field_of(tensor, 2);
  if (!shape) return port;
  std::vector<OnnxPort::Extent>& extents = port.shape.emplace();
  for_each_field(*shape, [&](uint32_t tag, Field field) {
    if (tag != 1) return field.skip();
    const std::string_view extent = field.bytes();
    const auto value = integer_of(extent, 1);
    extents.push_back({value >= 0 ? value : std::nullopt, text_of(extent, 2)});
  });
  return port;
}

/// Nothing for an opset of another domain.
std::optional<int64_t> own_opset(std::string_view message) {
  return qualified(text_of(message, 1), "").empty() ? integer_of(message, 2) : std::nullopt;
}

OnnxFunction function_in(std::string_view message) {
  OnnxFunction function;
  for_each_field(message, [&](uint32_t tag, Field field) {
    switch (tag) {
      case 4: return function.inputs.push_back(field.text());
      case 5: return function.outputs.push_back(field.text());
      case 7: return function.nodes.push_back(node_in(field.bytes()));
      case 9:
        if (const auto version = own_opset(field.bytes())) function.opset = version;
        return;
      case 11: return add_attribute(function.defaults, field.bytes());
      default: return field.skip();
    }
  });
  return function;
}

size_t count_in(const std::map<std::string, std::string>& place, const std::string& key,
                size_t fallback) {
  if (!place.contains(key)) return fallback;
  const std::string& digits = place.at(key);
  size_t count = 0;
  const auto [end, problem] = std::from_chars(digits.data(), digits.data() + digits.size(), count);
  if (problem != std::errc() || end != digits.data() + digits.size())
    fail("the {} of its external data is '{}'", key, printable(digits));
  return count;
}

/// A download cache keeps each file of a folder as a link into one store. So a link may leave the
/// folder, but only for the one that the model's own file is in.
bool is_beside(const fs::path& model, const fs::path& file) {
  std::error_code missing;
  const fs::path real = fs::weakly_canonical(file, missing);
  const fs::path folder = fs::canonical(fs::absolute(model).parent_path(), missing);
  const fs::path inside = real.lexically_relative(folder);
  return (!inside.empty() && *inside.begin() != "..") ||
         (fs::is_symlink(model, missing) && fs::is_symlink(file, missing) &&
          real.parent_path() == fs::canonical(model, missing).parent_path());
}

}  // namespace

Type onnx_type(int64_t number) {
  static const std::map<int64_t, Type> types = {
      {1, Type::f32},     {2, Type::u8},     {3, Type::i8},      {4, Type::u16},   {5, Type::i16},
      {6, Type::i32},     {7, Type::i64},    {9, Type::boolean}, {10, Type::f16},  {11, Type::f64},
      {12, Type::u32},    {13, Type::u64},   {14, Type::c64},    {15, Type::c128}, {16, Type::bf16},
      {17, Type::f8e4m3}, {19, Type::f8e5m2}};
  if (types.contains(number)) return types.at(number);
  beyond("assay has no {}", number == 0   ? "sequences, maps or optional values"
                            : number == 8 ? "strings"
                                          : fmt::format("type like ONNX's number {}", number));
}

void OnnxGraph::read_graph(std::string_view message) {
  for_each_field(message, [&](uint32_t tag, Field field) {
    switch (tag) {
      case 1: return nodes.push_back(node_in(field.bytes()));
      case 5: {
        const std::string_view stored = field.bytes();
        if (!initializers.emplace(text_of(stored, 8), stored).second)
          fail("two initializers are called '{}'", printable(text_of(stored, 8)));
        return;
      }
      case 11: return inputs.push_back(port_in(field.bytes()));
      case 12: return outputs.push_back(port_in(field.bytes()));
      case 15: beyond("assay has no sparse initializers");
      default: return field.skip();
    }
  });
}

void OnnxFile::read_model() {
  if (file_.bytes.starts_with("version https://git-lfs"))
    fail("it is a Git LFS pointer, and not the model itself");
  bool has_opsets = false;
  for_each_field(file_.bytes, [&](uint32_t tag, Field field) {
    switch (tag) {
      case 7: return read_graph(field.bytes());
      case 8:
        has_opsets = true;
        opset = own_opset(field.bytes()).value_or(opset);
        return;
      case 25: {
        const std::string_view message = field.bytes();
        functions[{qualified(text_of(message, 10), text_of(message, 1)), text_of(message, 13)}] =
            function_in(message);
        return;
      }
      default: return field.skip();
    }
  });
  if (outputs.empty() || !has_opsets)
    fail("it is truncated, or it is not ONNX: it has no {}", has_opsets ? "outputs" : "opset");
}

Tensor OnnxFile::external(const std::map<std::string, std::string>& place, Type type,
                          const Extents& shape) {
  const std::string location = place.contains("location") ? place.at("location") : "";
  const fs::path relative(location);
  const fs::path path = fs::path(files[0]).parent_path() / relative;
  if (location.empty() || contains(location, '\0') || relative.is_absolute() ||
      contains(relative, "..") || !is_beside(files[0], path))
    fail("its external data, '{}', is not in the model's folder", printable(location));
  if (!others_.contains(path)) {
    others_[path] = map_file(path);
    files.push_back(path);
  }
  const MappedFile& file = others_[path];
  const size_t offset = count_in(place, "offset", 0);
  const size_t length = count_in(place, "length", element_count(shape) * byte_size(type));
  if (offset > file.bytes.size() || length > file.bytes.size() - offset)
    fail("{} is truncated: it has {} bytes, and the tensor has {} from byte {} on", path.string(),
         file.bytes.size(), length, offset);
  return mapped_tensor(file, file.bytes.substr(offset, length), type, shape);
}

Tensor OnnxFile::tensor(std::optional<std::string_view> part) {
  const std::string_view message = part.value_or(file_.bytes);
  if (!read_.contains(message.data())) read_.emplace(message.data(), decoded(message));
  return read_.at(message.data());
}

Tensor OnnxFile::decoded(std::string_view message) {
  Extents shape;
  Extents integers;
  std::string elements;
  std::map<std::string, std::string> place;
  for_each_field(message, [&](uint32_t tag, Field field) {
    switch (tag) {
      case 1: return field.add_to(shape);
      case 4: return field.add_to(elements, pbf_wire_type::fixed32);
      case 10: return field.add_to(elements, pbf_wire_type::fixed64);
      case 5:
      case 7:
      case 11: return field.add_to(integers);
      case 13: {
        const std::string_view entry = field.bytes();
        place[text_of(entry, 1)] = text_of(entry, 2);
        return;
      }
      default: return field.skip();
    }
  });
  const auto number = integer_of(message, 2);
  if (!number) fail("it is no tensor: it has no type");
  const Type type = onnx_type(*number);
  if (std::ranges::any_of(shape, [](int64_t extent) { return extent < 0; }))
    fail("its shape is {}", extents_text(shape));
  if (integer_of(message, 14) == 1) return external(place, type, shape);
  if (const auto raw = field_of(message, 9)) return mapped_tensor(file_, *raw, type, shape);
  for (const int64_t& each : integers)
    elements.append(reinterpret_cast<const char*>(&each), std::min(byte_size(type), 8));
  const auto held = std::make_shared<std::string>(std::move(elements));
  return mapped_tensor({held, *held, false}, *held, type, shape);
}

}  // namespace assay::models

namespace assay {

Tensor read_tensor_proto(const std::string& path) {
  models::OnnxFile file(path);
  try {
    return file.tensor();
  } catch (const Error& error) {
    fail("{}: {}", path, error.what());
  }
}

}  // namespace assay
