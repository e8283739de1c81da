// Compiles a user's kernel into shared libraries, through the cache: one as it would ship, and for
// a host source one under each sanitizer. Nothing here loads them.
#pragma once

#include <chrono>
#include <map>
#include <optional>

#include "backends/gpu/driver.h"
#include "contracts/unsupported.h"
#include "evidence/record/record.h"
#include "support/cache.h"
#include "validation/cases/variant.h"
#include "validation/executors/python_host.h"
#include "validation/toolchains/signature.h"

namespace assay::harness {

struct KernelSource {
  std::string path;
  std::string entry;
  std::vector<std::string> flags;  ///< For its compiler, a word each.
  std::string target;              ///< Of a GPU's kernel.
  PythonCaller python;
  std::vector<std::string> waivers;
  std::string task;                    ///< If it is a solution: the file that says how to make it,
  std::vector<std::string> task_dims;  ///< and NAME=N for each of that file's integers that is set.
};

struct Binary {
  std::string path;
  std::string sanitizer;  ///< The runtime that it needs preloaded.
};

using FileTime = std::chrono::system_clock::time_point;

/// In a kernel's directory. The dynamic loader's logs lie beside it, as loaded.PID.
inline constexpr std::string_view python_log = "loaded.python";

/// A file changed while it was in use, which says nothing about the kernel.
class Interference : public Error {
 public:
  using Error::Error;
};

/// Whether a message says that the machine ran out of disk, memory or the like.
bool is_shortage(const std::string& message);

/// A real GPU that can run a kernel.
struct AttachedDevice {
  gpu::DeviceDescription description;
  std::string runtime;                 ///< CUDA's library, for a compiled launcher.
  std::shared_ptr<PythonHost> python;  ///< One that sees this GPU, for a Python kernel.
};

struct UserKernel {
  KernelSource source;
  Language language = Language::library;
  bool on_emulator = false;
  bool has_machine_code = false;  ///< For its GPU, so that its register counts are known.
  std::string backend = "cpu";
  std::string target;  ///< That the emulator plays.
  NarrowIndices narrow_indices = NarrowIndices::any;
  std::string signature;
  std::string toolchain;
  std::string source_hash;  ///< With all else that its compiler consumed.
  std::map<std::string, std::string>
      files;  ///< The user's, by their real paths, as messages name them.
  FileTime began = FileTime::clock::now();
  std::vector<SourceRecord> sources;  ///< As they were when it was built.
  BuildRecord record;
  std::string key;  ///< On this machine, builds with one key give the same binaries.
  std::map<Variant, Binary> binaries;
  std::string coverage_notes;  ///< What gcov needs for the `addresses` variant.
  std::string gcov;
  std::vector<std::string> non_claims;
  std::optional<Unsupported> unsupported;
  std::shared_ptr<TemporaryDirectory> directory;
  std::shared_ptr<PythonHost> python;  ///< If that is its language.
  bool takes_cuda_tensors = false;
  std::string passing;  ///< A Passing for each parameter, unless all tensors go by pointer.
  std::optional<AttachedDevice> device;

  /// Then that is where its plain variant runs.
  [[nodiscard]] bool is_only_on_device() const { return device && !on_emulator; }
  [[nodiscard]] bool has_reference() const { return python && python->has_reference(); }
  /// With the paths of its files as the user would write them.
  [[nodiscard]] std::string with_short_paths(std::string text) const;
};

/// Throws an Error with the compiler's message, or with the signature that the graph asks for.
UserKernel build(const Graph& graph, const KernelSource& source, const Cache& cache);

/// A Python kernel may launch a GPU's, and only a call shows whether it does.
void settle_python_target(UserKernel& built, bool launches);

/// Splits at spaces, as a shell would, but expands nothing.
std::vector<std::string> split_words(const std::string& text);

}  // namespace assay::harness
