#include "evidence/record/document.h"

#include <cmath>
#include <filesystem>

#include "support/error.h"
#include "support/files.h"
#include "support/hash.h"
#include "support/text.h"

namespace assay {
namespace {

namespace fs = std::filesystem;

constexpr size_t most_record_bytes = 64 << 20;
constexpr size_t most_depth = 32;
constexpr size_t most_keys = 4096;
constexpr size_t most_values = 4'000'000;
constexpr std::string_view hash_name = "blake2b-256";

/// Reads a text before a value is built from it. Readers disagree on which of two equal keys
/// counts, so one of them could show what was never sealed.
class Screen {
 public:
  explicit Screen(const std::string& name) : name_(name) {}

  bool null() { return value(); }
  bool boolean(bool /*unused*/) { return value(); }
  bool number_integer(int64_t /*unused*/) { return value(); }
  bool number_unsigned(uint64_t /*unused*/) { return value(); }
  bool number_float(double /*unused*/, const std::string& /*unused*/) { return value(); }
  bool string(const std::string& /*unused*/) { return value(); }
  bool binary(const Json::binary_t& /*unused*/) { return value(); }
  bool start_array(size_t size) { return start_object(size); }
  bool end_array() { return end_object(); }

  bool start_object(size_t /*unused*/) {
    keys_.emplace_back();
    if (keys_.size() > most_depth) fail("{}: nested more than {} deep", name_, most_depth);
    return value();
  }
  bool end_object() {
    keys_.pop_back();
    return true;
  }
  bool key(const std::string& key) {
    if (!keys_.back().insert(key).second)
      fail("{}: the key '{}' appears twice in one object", name_, printable(key));
    if (keys_.back().size() > most_keys)
      fail("{}: an object has more than {} keys", name_, most_keys);
    return true;
  }
  [[noreturn]] bool parse_error(size_t /*unused*/, const std::string& /*unused*/,
                                const std::exception& error) {
    const std::string_view what = error.what();
    fail("{}: not JSON: {}", name_, printable(what.substr(what.find("] ") + 2), 200));
  }

 private:
  bool value() {
    if (++values_ > most_values) fail("{}: holds more than {} values", name_, most_values);
    return true;
  }

  const std::string& name_;
  std::vector<std::set<std::string>> keys_;
  size_t values_ = 0;
};

/// Paths and messages may hold bytes that are not UTF-8.
std::string dumped(const Json& json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

/// The same for every way to indent a value, order its keys and spell its numbers.
void add_canonical(std::string& text, const Json& json) {
  if (json.is_number_float() && std::isfinite(json.get<double>())) {
    const double number = json.get<double>();
    text += number == std::trunc(number) ? fmt::format("{:.0f}", number + 0.0)
                                         : fmt::format("{}", number);
    return;
  }
  if (!json.is_structured() || json.empty()) {
    text += dumped(json, -1);
    return;
  }
  std::vector<std::pair<std::string_view, const Json*>> members;
  for (auto each = json.begin(); each != json.end(); ++each)
    members.emplace_back(json.is_object() ? std::string_view(each.key()) : "", &*each);
  if (json.is_object()) std::ranges::sort(members);
  text += json.is_object() ? '{' : '[';
  for (const auto& [key, member] : members) {
    if (json.is_object()) text += dumped(key, -1) + ':';
    add_canonical(text, *member);
    text += ',';
  }
  text.back() = json.is_object() ? '}' : ']';
}

std::string canonical_hash(const Json& json) {
  std::string text;
  add_canonical(text, json);
  return content_hash(text);
}

/// The prefix keeps a signature from serving for anything else that the key signs.
std::string signed_message(const std::string& hash) { return "assay evidence " + hash; }

std::string taken_from(Json& object, const char* key) {
  const auto found = object.find(key);
  if (found == object.end() || !found->is_string()) return "";
  std::string text = *found;
  if (!text.empty()) object.erase(found);
  return text;
}

}  // namespace

Json parse_document(std::string_view text, const std::string& name) {
  if (text.size() > most_record_bytes)
    fail("{}: larger than the limit of {} MiB", name, most_record_bytes >> 20);
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff"))
    fail("{}: the file is in UTF-16; save it as UTF-8", name);
  // The parser would take it for the end, and pass over whatever follows.
  if (contains(text, '\0')) fail("{}: not JSON: it holds a zero byte", name);
  Screen screen(name);
  Json::sax_parse(text, &screen);
  Json json = Json::parse(text);
  if (!json.is_object()) fail("{}: not an evidence record: expected a JSON object", name);
  return json;
}

std::string text_of(const Json& json) { return dumped(json, 2) + '\n'; }

std::string sealed_text(Json json, const std::optional<SigningKey>& key) {
  // The signer is under the hash, so that a signature cannot be taken off unseen.
  json["seal"] = {{"algorithm", hash_name}};
  if (key) json["seal"]["public_key"] = key->public_key();
  const std::string hash = canonical_hash(json);
  json["seal"]["hash"] = hash;
  if (key) json["seal"]["signature"] = key->sign(signed_message(hash));
  return text_of(json);
}

Seal seal_in(Json json) {
  const auto found = json.find("seal");
  if (found == json.end() || !found->is_object()) return {};
  Seal seal{taken_from(*found, "hash"), "", ""};
  const std::string signature = taken_from(*found, "signature");
  if (canonical_hash(json) != seal.hash)
    return {seal.hash, "", "it was changed after it was sealed"};
  const std::string signer = taken_from(*found, "public_key");
  if (taken_from(*found, "algorithm") != hash_name || !found->empty()) {
    seal.fault = "its seal is of an unknown kind";
  } else if (signature.empty()) {
    if (!signer.empty()) seal.fault = "its signature was removed";
  } else if (signature_holds(signed_message(seal.hash), signature, signer)) {
    seal.signer = signer;
  } else {
    seal.fault = "its signature does not match it";
  }
  return seal;
}

std::string resealed(std::string_view json, const std::string& path,
                     const std::optional<SigningKey>& key) {
  Json document = Json::parse(json);
  // A source that is a link keeps its own name, so that pointing it elsewhere is a change.
  const auto folder_of = [](const std::string& file) {
    std::error_code unknown;
    return fs::weakly_canonical(fs::absolute(file, unknown).parent_path(), unknown);
  };
  if (!path.empty() && document.contains("sources")) {
    for (Json& source : document["sources"]) {
      const std::string file = source["path"];
      source["from_evidence"] =
          (folder_of(file) / fs::path(file).filename()).lexically_proximate(folder_of(path));
    }
  }
  return sealed_text(std::move(document), key);
}

Seal seal_of(std::string_view json, const std::string& name) {
  return seal_in(parse_document(json, name));
}

std::string read_evidence(const std::string& path) { return read_file(path, most_record_bytes); }

}  // namespace assay
