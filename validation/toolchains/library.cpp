// A shared library that the user has built: for the host, or with CUDA's PTX in it.
#include <filesystem>

#include "support/hash.h"
#include "validation/toolchains/ptxas.h"
#include "validation/toolchains/toolchain.h"

namespace assay::harness {

void take_library(UserKernel& built, const Graph& graph, std::string_view bytes,
                  const Cache& cache) {
  const auto holds = [&](std::string_view section) {
    return bytes.find(section) != std::string_view::npos;
  };
  if (holds(".nv_fatbin")) {
    aim_at_cuda(built, graph);
  } else if (holds(".hip_fatbin")) {
    aim_at_hip(built, graph);
    built.unsupported = {"kernel", "hip", Reason::no_kernel,
                         "the emulator does not run AMD's machine code; give the .hip source"};
    return;
  } else {
    aim_at_host(built, graph, Language::library);
  }
  if (!bytes.starts_with("\177ELF")) fail("{}: this is not a shared library", built.source.path);
  if (!built.source.flags.empty())
    fail("{} is compiled already, so -I, -D and --cflags would do nothing", built.source.path);
  built.key = built.source_hash = digest({bytes});
  built.binaries[Variant::plain].path = std::filesystem::absolute(built.source.path);
  built.non_claims = {
      "that the entry's parameters match the graph file, which a library does not say"};
  if (built.on_emulator) return assemble_library(built, bytes, cache);
  built.non_claims.insert(
      built.non_claims.end(),
      {"out-of-bounds reads that reach no guard page and change no result, and any such access to "
       "the library's own memory: only a source can run under AddressSanitizer",
       "races that changed no result: only a source can run under the race detector",
       "which lines ran"});
}

}  // namespace assay::harness
