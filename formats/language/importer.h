// Reads the `def` and `import` statements of a graph file, and of the files that it imports.
// Each file is read once, however often it is named.
#pragma once

#include "formats/language/expression.h"
#include "formats/language/graph_file.h"

namespace assay {

inline constexpr size_t largest_graph_file = size_t{16} << 20;

class Importer {
 public:
  /// For the graph file at `path`. With `saved`, no file is opened.
  Importer(const std::string& path, const Imports* saved);

  /// Reads the line if it is a def or an import, and else takes nothing and returns false.
  bool read_statement(Tokens& tokens, Namespace& names);
  /// The defs that a file passes on: its own and its imports', but for names that start with `_`.
  const Definitions& import(const std::string& written);

  [[nodiscard]] const Imports& imported() const { return imported_; }

 private:
  struct File {
    std::string key;   ///< Its path from the graph file's folder, or a library's name in <>.
    std::string path;  ///< Where it is opened.
  };

  std::string text_of(const File& file);
  Definitions definitions_in(const Source& source, bool shipped);

  const Imports* saved_;
  Imports imported_;
  std::vector<File> open_;  ///< The graph file first, and the one that is being read last.
  std::map<std::string, Definitions> read_;
  size_t bytes_ = 0;
};

[[noreturn]] void fail_on_statement(const Tokens& tokens, const Token& first);

}  // namespace assay
