#include "validation/toolchains/ptxas.h"

#include <algorithm>
#include <filesystem>

#include "emulator/cuda/binaries/images.h"
#include "support/hash.h"
#include "validation/toolchains/compiler.h"
#include "validation/toolchains/symbols.h"

namespace assay::harness {
namespace {

using emulator::cuda::Architecture;

constexpr double ptxas_seconds = 1200;

/// Fat binaries lie one after another, each with 16 bytes of header that end in the rest's length.
std::vector<std::string_view> fat_binaries(std::string_view section) {
  constexpr size_t header_bytes = 16;
  std::vector<std::string_view> images;
  for (size_t at = 0; (at = section.find("\x50\xed\x55\xba")) != std::string_view::npos;) {
    section.remove_prefix(at);
    if (section.size() < header_bytes) break;
    uint64_t length = 0;
    section.copy(reinterpret_cast<char*>(&length), sizeof length, header_bytes - sizeof length);
    if (length > section.size() - header_bytes) break;
    images.push_back(section.substr(0, header_bytes + length));
    section.remove_prefix(images.back().size());
  }
  return images;
}

}  // namespace

void assemble_library(const UserKernel& built, std::string_view library, const Cache& cache) {
  const auto nvcc = Compiler::find(Language::cuda);
  const auto ptxas = nvcc
                         ? find_program(std::filesystem::canonical(*nvcc).replace_filename("ptxas"))
                         : std::nullopt;
  if (!ptxas) return;
  const int capability = std::stoi(built.target.substr(3));
  for (const std::string_view image : fat_binaries(elf_section(library, ".nv_fatbin"))) {
    if (emulator::cuda::machine_code_for(image, capability)) continue;
    const std::vector<Architecture> all = emulator::cuda::ptx_architectures(image);
    const auto newest = std::ranges::max_element(all, {}, [&](const Architecture& each) {
      return each.runs_on(capability) ? each.number : 0;
    });
    if (newest == all.end() || !newest->runs_on(capability)) continue;
    const std::string target =
        built.target + (newest->reach == Architecture::Reach::later ? "" : "a");
    const std::string ptx = emulator::cuda::ptx_text(image, newest - all.begin());
    const std::string key = "ptxas-" + digest({program_fingerprint(*ptxas), target, ptx});
    if (cache.read(key)) continue;
    const std::string file = built.directory->file("library.ptx");
    write_file(file, {ptx});
    const ProcessResult result =
        run_process({*ptxas, "-arch=" + target, file, "-o", file + ".cubin"}, ptxas_seconds);
    const auto says = [&](const char* text) {
      return result.output.find(text) != std::string::npos;
    };
    if (result.status == 0) cache.write(key, "");
    // An older toolkit does not know the PTX's version or the target, and a driver links what
    // is left unresolved.
    if (result.status == 0 || result.timed_out || says("Unsupported .version") ||
        says("gpu-name") || says("Unresolved extern"))
      continue;
    fail("{} cannot be built for {}:\n{}", built.source.path, built.target,
         result.output.substr(0, 8000));
  }
}

}  // namespace assay::harness
