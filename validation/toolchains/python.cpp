// A Python function, which a process of its own holds. That process sees the emulated GPU.
#include <filesystem>

#include "backends/cuda/target.h"
#include "emulator/cuda/exec.h"
#include "support/hash.h"
#include "validation/toolchains/toolchain.h"

namespace assay::harness {

namespace {

std::string target_of(const KernelSource& source) {
  return cuda::target_named(source.target.empty() ? "sm_80" : source.target).name();
}

}  // namespace

std::shared_ptr<PythonHost> start_python(const UserKernel& built, bool on_device) {
  const KernelSource& source = built.source;
  std::vector<std::string> words = {on_device ? "" : emulator::shim_directory(),
                                    target_of(source),
                                    source.python.function,
                                    source.path,
                                    source.entry,
                                    source.task};
  words.insert(words.end(), source.task_dims.begin(), source.task_dims.end());
  return std::make_shared<PythonHost>(source.path, words, built.directory->file(python_log),
                                      source.python, !on_device);
}

void take_python(UserKernel& built, const Graph& /*graph*/, std::string_view bytes,
                 const Cache& /*cache*/) {
  if (!built.source.flags.empty())
    fail("{} is Python, so -I, -D and --cflags would do nothing", built.source.path);
  built.source_hash = digest({bytes});
  built.binaries[Variant::plain].path = built.source.path;
  built.files[std::filesystem::absolute(built.source.path).lexically_normal()] = built.source.path;
  built.toolchain = "Python";
  const KernelSource& source = built.source;
  try {
    built.python = start_python(built, false);
  } catch (const NoPython& lack) {
    built.unsupported = {"kernel", built.backend, Reason::no_toolchain, lack.what()};
    return;
  }
  if (!source.python.function.empty()) built.record.platform = digest({"a caller's function"});
  built.takes_cuda_tensors = built.python->has_cuda_tensors();
  settle_python_target(built, true);
}

void settle_python_target(UserKernel& built, bool launches) {
  built.on_emulator = launches;
  built.backend = launches ? "cuda" : "cpu";
  built.target = launches ? target_of(built.source) : "";
  built.non_claims = {"the data files and environment variables that it reads as it runs"};
  if (!launches)
    built.non_claims.emplace_back("out-of-bounds accesses and races that changed no result");
  if (!launches || !built.takes_cuda_tensors)
    built.non_claims.emplace_back("sizes that are too large to run whole, and so 32-bit overflow");
}

}  // namespace assay::harness
