#include "formats/tensors/safetensors.h"

#include <cctype>
#include <nlohmann/json.hpp>
#include <set>

#include "formats/tensors/mapped.h"
#include "support/error.h"
#include "support/text.h"

namespace assay {
namespace {

using Json = nlohmann::json;

constexpr uint64_t largest_header = 100'000'000;  // The format's own limit.

Json parse_header(std::string_view text) {
  constexpr int deepest = 8;
  std::set<std::string> names;
  // A first pass that keeps nothing: with a callback, building a large object is quadratic.
  const auto watch = [&](int depth, Json::parse_event_t event, const Json& parsed) {
    if (depth > deepest) fail("the header is nested deeper than the limit of {}", deepest);
    if (depth != 1 || event != Json::parse_event_t::key) return true;
    if (!names.insert(parsed.get<std::string>()).second) {
      fail("the tensor '{}' appears twice", printable(parsed.get<std::string>()));
    }
    return false;
  };
  Json header;
  try {
    header = Json::parse(text, watch);
    header = Json::parse(text);
  } catch (const Json::exception& error) {
    fail("the header is not valid JSON: {}", printable(error.what(), 200));
  }
  if (!header.is_object()) fail("the header is not a JSON object");
  return header;
}

Extents sizes_in(const Json& entry, const char* key) {
  if (!entry.contains(key) || !entry[key].is_array()) fail("it has no list '{}'", key);
  Extents sizes;
  for (const Json& size : entry[key]) {
    if (!size.is_number_unsigned() || size.get<uint64_t>() > INT64_MAX)
      fail("'{}' is not made of sizes", key);
    sizes.push_back(size.get<int64_t>());
  }
  return sizes;
}

}  // namespace

WeightsFile::WeightsFile(std::string path) : path_(std::move(path)), file_(map_file(path_)) {
  try {
    read_header();
  } catch (const Error& error) {
    fail("{}: {}", path_, error.what());
  }
}

void WeightsFile::read_header() {
  uint64_t length = 0;
  if (file_.bytes.starts_with("version https://git-lfs"))
    fail("this is a Git LFS pointer, not the weights");
  if (file_.bytes.size() < sizeof length) fail("too short for a safetensors file");
  std::memcpy(&length, file_.bytes.data(), sizeof length);
  const std::string_view rest = file_.bytes.substr(sizeof length);
  if (length > largest_header) fail("not a safetensors file: its header's length is beyond 100 MB");
  if (length > rest.size()) fail("the file ends inside its header");
  const std::string_view data = rest.substr(length);

  const Json header = parse_header(rest.substr(0, length));
  std::map<int64_t, int64_t> spans;
  for (const auto& [name, entry] : header.items()) {
    if (name == "__metadata__") continue;
    try {
      if (!entry.contains("dtype") || !entry["dtype"].is_string()) fail("it has no 'dtype'");
      const Extents span = sizes_in(entry, "data_offsets");
      if (span.size() != 2 || span[0] > span[1]) fail("'data_offsets' is not a start and an end");
      if (span[1] > static_cast<int64_t>(data.size())) {
        fail("it ends at byte {} of the data, but the file has only {}", span[1], data.size());
      }
      if (span[0] < span[1]) {
        const auto after = spans.lower_bound(span[1]);
        if (after != spans.begin() && std::prev(after)->second > span[0])
          fail("it overlaps another tensor");
        spans[span[0]] = span[1];
      }
      entries_[name] = {
          entry["dtype"].get<std::string>(), sizes_in(entry, "shape"),
          data.substr(static_cast<size_t>(span[0]), static_cast<size_t>(span[1] - span[0]))};
    } catch (const Error& error) {
      fail("tensor '{}': {}", printable(name), error.what());
    }
  }
}

std::vector<std::string> WeightsFile::names() const {
  std::vector<std::string> all;
  all.reserve(entries_.size());
  for (const auto& [name, entry] : entries_) all.push_back(name);
  return all;
}

Tensor WeightsFile::tensor(const std::string& name) const {
  const Entry& entry = entries_.at(name);
  std::string lower = entry.type;
  for (char& letter : lower)
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  std::erase(lower, '_');
  try {
    const auto type = type_named(lower);
    if (!type) fail("the element type '{}' is not supported", printable(entry.type));
    return mapped_tensor(file_, entry.bytes, *type, entry.shape);
  } catch (const Error& error) {
    fail("{}: tensor '{}': {}", path_, printable(name), error.what());
  }
}

}  // namespace assay
