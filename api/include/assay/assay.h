// assay's public C++ API: build a graph, compile it, run it, and check it.
// Everything here keeps working in later releases. See docs/reference/cpp-api.md.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#define ASSAY_API __attribute__((visibility("default")))

namespace assay::api {

/// Bad input, or a graph that could not be compiled into a checked program.
class ASSAY_API Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A row-major tensor.
struct Array {
  std::string type;  ///< As in graph files: "f32", "i64", "bool", ...
  std::vector<int64_t> shape;
  const void* data = nullptr;
  std::shared_ptr<const void> owner;  ///< Keeps `data` alive. Your own arrays need none.
};

using Arrays = std::map<std::string, Array>;

/// A graph, as its text. Mistakes in it are reported when it is compiled or checked.
class ASSAY_API Graph {
 public:
  /// `name` stands for the text in messages.
  explicit Graph(std::string text = "", std::string name = "graph");
  /// An .onnx or .mlir file has no text here, and is read when it is compiled or checked.
  static Graph load(const std::string& path);

  /// These add statements, and return the new name for use in shapes and calls.
  std::string dim(const std::string& name, int64_t low, int64_t high);
  std::string input(const std::string& name, const std::string& type,
                    const std::vector<std::string>& shape);
  /// For example, call("softmax", {x}, {{"axis", "0"}}).
  std::string call(const std::string& operator_name, const std::vector<std::string>& operands,
                   const std::map<std::string, std::string>& attributes = {});
  /// Without a type, the output has the value's.
  void output(const std::string& name, const std::string& value, const std::string& type = "");

  [[nodiscard]] const std::string& text() const { return text_; }
  [[nodiscard]] const std::string& name() const { return name_; }

 private:
  void add(const std::string& statement);

  std::string text_;
  std::string name_;
};

/// The command line's flags of the same names.
struct Options {
  std::string backend = "auto";
  std::string target;
  bool fallback = true;
  std::map<std::string, int64_t> dims;
  uint64_t seed = 0;
  std::optional<int64_t> cases;
  std::optional<int> threads;
  std::string on;
  bool full_comparison = false;
  bool prove = false;
};

struct Report {
  std::string verdict;  ///< pass, fail, unsupported or inconclusive.
  std::string text;     ///< As the command line prints it.
  std::string json;     ///< The evidence record.
};

/// A compiled graph that has passed its check. Copies share one program, which runs one call at a
/// time.
class ASSAY_API Program {
 public:
  /// Takes every input. An output declared `into` is returned too, and the input is left as it is.
  [[nodiscard]] Arrays run(const Arrays& inputs) const;
  [[nodiscard]] const Report& evidence() const;

 private:
  struct State;
  explicit Program(std::shared_ptr<State> state);
  friend Program compile(const Graph& graph, const Options& options);

  std::shared_ptr<State> state_;
};

/// Checks the graph over its sizes, unless the cache has that evidence. Throws unless it passes.
ASSAY_API Program compile(const Graph& graph, const Options& options = {});

/// Like `assay check`. Inputs that are not given are generated.
ASSAY_API Report check(const Graph& graph, const Options& options = {}, const Arrays& inputs = {});

/// A kernel of your own, in a file that `assay check --kernel` takes.
struct KernelFile {
  std::string path;
  std::string entry = "launch";
  std::vector<std::string> flags;  ///< For its compiler, a word each.
  double timeout_seconds = 10;
  std::string output = "assay-out";  ///< Where a counterexample goes.
};

/// Like `assay check --kernel`. The kernel runs in a process of its own.
ASSAY_API Report check_kernel(const Graph& graph, const KernelFile& kernel,
                              const Options& options = {}, const Arrays& inputs = {});

/// Like `assay replay`.
ASSAY_API Report replay(const std::string& counterexample);

}  // namespace assay::api
