// The compiler of one user's source: its command lines, and what it says that it consumes.
// Nothing here knows which files or variables a compiler reads. It asks the compiler.
#pragma once

#include <set>

#include "support/process.h"
#include "validation/toolchains/build.h"

namespace assay::harness {

using Words = std::vector<std::string>;

inline Words operator+(Words left, const Words& right) {
  left.insert(left.end(), right.begin(), right.end());
  return left;
}

/// Thrown when the compiler does not succeed.
struct CompileFailure {
  ProcessResult result;
};

struct Preprocessed {
  std::string hash;           ///< Of all the text, with its files and line numbers.
  std::string portable_hash;  ///< Of the code alone, which is the same in any folder.
  std::set<std::string> own_files;
  std::set<std::string> system_files;
  bool embeds_files = false;  ///< By an assembler's directive, so that no hash covers them.
};

/// What a compiler's driver would run, given no flags.
struct Commands {
  std::string options;   ///< A hash of their words that are no paths.
  std::string programs;  ///< A hash of the fingerprints of the programs and the files among them.
  std::string first_program;
};

Commands commands_of(const Words& dry_run);

class Compiler {
 public:
  static std::optional<std::string> find(Language language);

  /// It works in `directory`.
  Compiler(std::string program, Language language, const KernelSource& source, std::string target,
           const TemporaryDirectory& directory);

  [[nodiscard]] const std::string& source() const { return source_; }
  [[nodiscard]] const Words& flags() const { return flags_; }
  [[nodiscard]] const std::string& release() const { return release_; }
  [[nodiscard]] const Commands& commands() const { return commands_; }
  /// A hash of all but the user's files and flags that the preprocessed source depends on.
  [[nodiscard]] std::string platform() const;

  [[nodiscard]] ProcessResult run(const Words& words) const;
  /// A file that includes the user's, so that no path of theirs is on nvcc's command line.
  [[nodiscard]] std::string unit(const std::string& name, const std::string& after = "") const;
  /// The user's flags come after these, and so override them.
  [[nodiscard]] Words words_for(const std::string& file, const Words& extra) const;
  /// For the device's half of HIP source.
  [[nodiscard]] Words device_words_for(const std::string& file) const;
  [[nodiscard]] Words library_words() const;
  /// Whether ptxas makes machine code that the target can run.
  [[nodiscard]] bool makes_machine_code() const;

  /// Calls with different names may run side by side.
  [[nodiscard]] Preprocessed preprocess(const std::string& name, const Words& extra = {}) const;

  /// Of a source with nothing in it, and none of the user's flags.
  [[nodiscard]] ProcessResult build_nothing() const;
  /// The same with the user's flags, but for their other sources.
  [[nodiscard]] ProcessResult link_nothing(const Words& extra) const;

 private:
  [[nodiscard]] Words words_for(const std::string& file, const Words& extra,
                                const Words& given) const;
  [[nodiscard]] Words architecture_words(const Words& given) const;
  [[nodiscard]] std::string extension() const;

  std::string program_;
  Language language_;
  std::string source_;
  std::string target_;
  Words flags_;
  const TemporaryDirectory& directory_;
  std::string release_;
  Commands commands_;
};

/// Whether a flag is another source for the compiler.
bool is_source_file(const std::string& flag);

/// Absolute, and through the same links, unless a ".." comes after one.
std::string whole_path(const std::string& path);

}  // namespace assay::harness
