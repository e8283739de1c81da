// A Python function, which a process of its own holds. It may launch Triton's kernels on the
// emulator.
#include <filesystem>

#include "backends/cuda/target.h"
#include "support/hash.h"
#include "validation/toolchains/toolchain.h"

namespace assay::harness {

void take_python(UserKernel& built, const Graph& /*graph*/, std::string_view bytes,
                 const Cache& /*cache*/) {
  if (!built.source.flags.empty())
    fail("{} is Python, so -I, -D and --cflags would do nothing", built.source.path);
  built.source_hash = digest({bytes});
  built.binaries[Variant::plain].path = built.source.path;
  built.files[std::filesystem::absolute(built.source.path).lexically_normal()] = built.source.path;
  built.toolchain = "Python";
  try {
    built.python =
        std::make_shared<PythonHost>(built.source.path, built.source.entry,
                                     built.directory->file(python_log), built.source.python);
  } catch (const NoPython& lack) {
    built.unsupported = {"kernel", built.backend, Reason::no_toolchain, lack.what()};
    return;
  }
  if (!built.python->has_read_the_file()) built.record.platform = digest({"a caller's function"});
  settle_python_target(built, built.python->has_triton());
}

void settle_python_target(UserKernel& built, bool launches) {
  const std::string& target = built.source.target;
  built.on_emulator = launches;
  built.backend = launches ? "cuda" : "cpu";
  built.target = launches ? cuda::target_named(target.empty() ? "sm_80" : target).name() : "";
  built.non_claims = {"the data files and environment variables that it reads as it runs",
                      "sizes that are too large to run whole, and so 32-bit overflow"};
  if (!launches)
    built.non_claims.emplace_back("out-of-bounds accesses and races that changed no result");
}

}  // namespace assay::harness
