#include "gate/manifest.h"

#include <toml++/toml.h>

#include <filesystem>

#include "emulator/waivers.h"
#include "formats/language/lexer.h"
#include "support/keys.h"
#include "support/text.h"

namespace assay::gate {
namespace {

namespace fs = std::filesystem;
using Words = std::vector<std::string>;

constexpr size_t largest_file = size_t{4} << 20;
constexpr int64_t most_cases = 1'000'000;
/// The parser recurses once for each dot of a key.
constexpr ptrdiff_t most_dots = 1000;

Place place_of(const toml::source_region& region) {
  return {std::max(static_cast<int>(region.begin.line), 1),
          std::max(static_cast<int>(region.begin.column), 1)};
}

/// One table, whose keys must all be known.
class Table {
 public:
  Table(const Source& source, const toml::node& node, std::string_view what, const Words& keys)
      : source_(source), table_(node.as_table()) {
    if (table_ == nullptr) refuse(node, fmt::format("{} must be a table", what));
    for (const auto& [key, value] : *table_) {
      if (keys.empty() || contains(keys, key.str())) continue;
      throw Error(source, place_of(key.source()),
                  fmt::format("{} has no key '{}'; it has {}{}", what, printable(key.str()),
                              join(keys), suggestion(key.str(), keys)));
    }
  }

  [[noreturn]] void refuse(const toml::node& node, const std::string& cause) const {
    throw Error(source_, place_of(node.source()), cause);
  }

  [[nodiscard]] const toml::table& all() const { return *table_; }
  [[nodiscard]] const toml::node* find(std::string_view key) const { return table_->get(key); }

  /// Runs the action if the key is there, and blames the key's value for what it refuses.
  template <class Action>
  void with(std::string_view key, Action action) const {
    if (const toml::node* node = find(key))
      at_place(source_, place_of(node->source()), [&] { action(*node); });
  }

  /// A string counts as a list of one.
  [[nodiscard]] Words texts(std::string_view key) const {
    Words words;
    const auto add = [&](const toml::node& node) {
      words.push_back(node.value_exact<std::string>().value_or(""));
      if (words.back().empty() || contains(words.back(), '\0'))
        refuse(node, fmt::format("'{}' takes text in quotes, and not empty", key));
    };
    with(key, [&](const toml::node& node) {
      if (!node.is_array()) return add(node);
      for (const toml::node& item : *node.as_array()) add(item);
    });
    return words;
  }

  [[nodiscard]] std::string text(std::string_view key, bool needed = false) const {
    if (find(key) == nullptr && needed) refuse(*table_, fmt::format("'{}' is missing", key));
    if (find(key) != nullptr && find(key)->is_array())
      refuse(*find(key), fmt::format("'{}' takes no list", key));
    return join(texts(key));
  }

  [[nodiscard]] std::optional<int64_t> number(std::string_view key, int64_t least,
                                              int64_t most) const {
    if (find(key) == nullptr) return std::nullopt;
    const auto value = find(key)->value_exact<int64_t>();
    if (!value || *value < least || *value > most)
      refuse(*find(key),
             fmt::format("'{}' must be a whole number from {} to {}", printable(key), least, most));
    return value;
  }

  [[nodiscard]] std::string path(const std::string& written) const {
    return written.empty()
               ? ""
               : (fs::path(source_.name).parent_path() / written).lexically_normal().string();
  }

  [[nodiscard]] std::string existing_file(std::string_view key) const {
    std::string file = path(text(key, true));
    if (std::error_code unseen; !fs::is_regular_file(file, unseen))
      refuse(*find(key), fmt::format("there is no file {}", printable(file, 200)));
    return file;
  }

 private:
  const Source& source_;
  const toml::table* table_;
};

void read_policy(const Source& source, const Table& table, Policy& policy) {
  table.with("require", [&](const toml::node& node) {
    for (const std::string& demand : node.is_table() ? Words{} : table.texts("require"))
      policy.require(demand);
    if (!node.is_table()) return;
    const Table claims(source, node, "require", {});
    for (const auto& [claim, status] : claims.all())
      policy.require(fmt::format("{}={}", claim.str(), claims.text(claim.str())));
  });
  table.with("executed_on", [&](const toml::node&) {
    const std::string execution_target = table.text("executed_on");
    if (execution_target != "device" && execution_target != "emulator")
      fail("executed_on is \"device\" or \"emulator\"");
    policy.needs_device = policy.needs_device || execution_target == "device";
  });
  table.with("signed_by", [&](const toml::node&) {
    const std::string key = table.text("signed_by");
    std::error_code unseen;
    policy.signer = read_public_key(fs::exists(table.path(key), unseen) ? table.path(key) : key);
  });
}

/// An entry for each solution*.py beside a task.py, anywhere under the folder.
std::vector<ManifestEntry> pairs_under(const Table& table, const ManifestEntry& shared) {
  const std::string folder = table.path(table.text("folder"));
  const toml::node& place = *table.find("folder");
  for (const char* key : {"spec", "kernel", "evidence"}) {
    if (table.find(key) != nullptr) table.refuse(place, fmt::format("a folder takes no '{}'", key));
  }
  std::set<fs::path> solutions;
  std::error_code problem;
  for (fs::recursive_directory_iterator at(folder, problem), end; at != end;
       at.increment(problem)) {
    if (at->path().filename() == "assay-out") at.disable_recursion_pending();
    if (at->path().filename().string().starts_with("solution") && at->path().extension() == ".py")
      solutions.insert(at->path());
  }
  if (problem)
    table.refuse(place, fmt::format("{}: {}", printable(folder, 200), problem.message()));
  if (solutions.empty()) table.refuse(place, printable(folder, 200) + " holds no solution*.py");
  std::vector<ManifestEntry> entries;
  for (const fs::path& solution : solutions) {
    ManifestEntry& entry = entries.emplace_back(shared);
    entry.id +=
        '/' + printable(solution.lexically_relative(folder).replace_extension().string(), 200);
    entry.spec = (solution.parent_path() / "task.py").lexically_normal();
    entry.kernel.source.path = solution.lexically_normal();
    if (!fs::is_regular_file(entry.spec, problem))
      table.refuse(place, fmt::format("there is no file {}", printable(entry.spec, 200)));
  }
  return entries;
}

std::vector<ManifestEntry> read_entries(const Source& source, const toml::node& node,
                                        const Policy& policy) {
  const Table table(
      source, node, "a lowering",
      {"id", "spec", "kernel", "entry", "include", "define", "cflags", "target", "dims", "seed",
       "cases", "timeout", "evidence", "require", "executed_on", "signed_by", "folder", "waive"});
  const bool is_folder = table.find("folder") != nullptr;
  ManifestEntry entry{.id = table.text("id", true),
                      .spec = is_folder ? "" : table.existing_file("spec"),
                      .policy = policy,
                      .line = place_of(node.source()).line};
  if (entry.id != printable(entry.id, 200))
    table.refuse(*table.find("id"), "an id has at most 200 bytes, and no control characters");
  harness::KernelSource& kernel = entry.kernel.source;
  kernel = {is_folder ? "" : table.existing_file("kernel"),
            table.text("entry"),
            {},
            table.text("target")};
  if (kernel.entry.empty()) kernel.entry = "launch";
  for (const std::string& directory : table.texts("include"))
    kernel.flags.push_back("-I" + table.path(directory));
  for (const std::string& define : table.texts("define")) kernel.flags.push_back("-D" + define);
  table.with("cflags", [&](const toml::node&) {
    for (const std::string& text : table.texts("cflags"))
      std::ranges::move(harness::split_words(text), std::back_inserter(kernel.flags));
  });
  kernel.waivers = table.texts("waive");
  table.with("waive", [&](const toml::node&) { emulator::parse_waivers(kernel.waivers); });
  table.with("dims", [&](const toml::node& given) {
    const Table dims(source, given, "dims", {});
    for (const auto& [name, value] : dims.all())
      entry.dims[std::string(name.str())] = *dims.number(name.str(), 0, INT64_MAX);
  });
  entry.seed = table.number("seed", 0, INT64_MAX);
  entry.cases = table.number("cases", 1, most_cases);
  if (const auto seconds = table.number("timeout", 1, 86400))
    entry.kernel.timeout_seconds = static_cast<double>(*seconds);
  entry.evidence = table.path(table.text("evidence"));
  read_policy(source, table, entry.policy);
  return is_folder ? pairs_under(table, entry) : std::vector{entry};
}

toml::table parsed(const Source& source) {
  Place place{1, 1};
  ptrdiff_t dots = 0;
  for (const char letter : source.text) {
    if (letter == '\n') ++place.line;
    dots = letter == '\n' ? 0 : dots + (letter == '.' ? 1 : 0);
    if (dots > most_dots)
      throw Error(source, place,
                  fmt::format("a line has more than the limit of {} dots", most_dots));
  }
  try {
    return toml::parse(source.text);
  } catch (const toml::parse_error& error) {
    throw Error(source, place_of(error.source()), std::string(error.description()));
  }
}

}  // namespace

Manifest read_manifest(const std::string& path, const Policy& policy) {
  Manifest manifest{{path, normalised_text(path, read_file(path, largest_file))}, policy};
  const Source& source = manifest.source;
  const toml::table whole = parsed(source);
  const Table top(source, whole, "a gate file", {"lowering", "policy"});
  top.with("policy", [&](const toml::node& node) {
    read_policy(source, Table(source, node, "the policy", {"require", "executed_on", "signed_by"}),
                manifest.policy);
  });
  const toml::node* lowerings = top.find("lowering");
  if (lowerings == nullptr || !lowerings->is_array_of_tables())
    top.refuse(lowerings != nullptr ? *lowerings : whole,
               "expected at least one [[lowering]], with an id, a spec and a kernel");
  std::map<std::string, int> lines;
  for (const toml::node& node : *lowerings->as_array()) {
    for (const ManifestEntry& entry : read_entries(source, node, manifest.policy)) {
      if (const auto [first, fresh] = lines.emplace(entry.id, entry.line); !fresh)
        top.refuse(node, fmt::format("line {} has the id '{}' already", first->second, entry.id));
      manifest.entries.push_back(entry);
    }
  }
  return manifest;
}

}  // namespace assay::gate
