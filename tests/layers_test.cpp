// Each folder includes only the folders that docs/internals/architecture.md allows it.
#include <filesystem>
#include <set>
#include <sstream>

#include "support/files.h"
#include "tests/common/helpers.h"

namespace assay::test {
namespace {

namespace fs = std::filesystem;
using Folders = std::set<std::string>;

const std::map<std::string, Folders>& allowed() {
  static const std::map<std::string, Folders> table = [] {
    const auto with = [](Folders folders, const Folders& more) {
      folders.insert(more.begin(), more.end());
      return folders;
    };
    const Folders base = {"support", "domains", "graph", "contracts"};
    const Folders all = with(base, {"oracle", "kernel", "planner", "backends", "emulator",
                                    "evidence", "formats", "symbolic"});
    return std::map<std::string, Folders>{
        {"support", {}},
        {"domains", {"support"}},
        {"graph", {"support", "domains"}},
        {"contracts", {"support", "domains", "graph"}},
        {"oracle", base},
        {"kernel", {"support", "domains", "contracts"}},
        {"planner", with(base, {"kernel"})},
        {"backends", with(base, {"kernel", "planner"})},
        {"symbolic", {"support"}},
        {"prover", with(base, {"symbolic", "oracle", "kernel"})},
        {"emulator", {"support", "symbolic"}},
        {"evidence", {"support", "contracts"}},
        {"formats", base},
        {"runtime", all},
        {"validation", with(all, {"runtime", "prover"})},
        {"gate", with(all, {"runtime", "validation"})},
        {"api", with(all, {"runtime", "validation", "gate", "assay"})},
        {"cli", {"api"}},
        {"python", {"api"}}};
  }();
  return table;
}

std::vector<std::string> forbidden_includes(const std::string& folder, const std::string& text) {
  std::vector<std::string> found;
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) {
    const size_t start = line.find_first_of("\"<") + 1;
    if (!line.starts_with("#include") || line.find('/') == std::string::npos) continue;
    const std::string other = line.substr(start, line.find('/') - start);
    const bool ours = line[start - 1] == '"' || allowed().contains(other);
    if (ours && other != folder && !allowed().at(folder).contains(other)) found.push_back(line);
  }
  return found;
}

TEST(Layers, EveryIncludeIsAllowed) {
  for (const auto& [folder, others] : allowed()) {
    int files = 0;
    for (const auto& entry :
         fs::recursive_directory_iterator(fs::path(ASSAY_SOURCE_DIR) / folder)) {
      if (!entry.is_regular_file()) continue;
      ++files;
      EXPECT_THAT(forbidden_includes(folder, read_file(entry.path(), 1 << 20)), testing::IsEmpty())
          << entry.path();
    }
    EXPECT_GT(files, 0) << folder;
  }
}

// Each backend has its own of these, in its namespace.
TEST(Layers, NoTwoHeadersGiveOneNameToTwoTypes) {
  const std::set<std::string> per_backend = {"Driver", "Target", "Toolchain"};
  std::map<std::string, fs::path> homes;
  for (const auto& [folder, others] : allowed()) {
    for (const auto& entry :
         fs::recursive_directory_iterator(fs::path(ASSAY_SOURCE_DIR) / folder)) {
      if (entry.path().extension() != ".h") continue;
      std::istringstream lines(read_file(entry.path(), 1 << 20));
      for (std::string line; std::getline(lines, line);) {
        std::string keyword, name;
        std::istringstream(line) >> keyword >> name;
        if (!line.ends_with('{') || line.starts_with(' ')) continue;
        if (keyword != "struct" && keyword != "class") continue;
        if (per_backend.contains(name) || name == "ASSAY_API" || name.starts_with("alignas"))
          continue;
        const fs::path& home = homes.emplace(name, entry.path()).first->second;
        EXPECT_EQ(home, entry.path()) << name;
      }
    }
  }
  EXPECT_TRUE(homes.contains("Graph"));
}

TEST(Layers, ABackendMayNotSeeTheOracle) {
  EXPECT_EQ(forbidden_includes(
                "backends", "#include \"oracle/encoding.h\"\n#include <oracle/reference/exact.h>\n")
                .size(),
            2);
  EXPECT_EQ(forbidden_includes("oracle", "#include \"../planner/plan.h\"\n#include <sys/mman.h>\n")
                .size(),
            1);
}

}  // namespace
}  // namespace assay::test
