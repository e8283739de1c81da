#include "backends/cuda/toolchain.h"

#include <array>
#include <filesystem>

#include "backends/gpu/printer.h"
#include "support/hash.h"
#include "support/log.h"
#include "support/process.h"
#include "support/text.h"

namespace assay::cuda {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view prelude =
#include "cuda_prelude_text.inc"
    ;

/// The first is where the loader looks by itself.
std::vector<fs::path> library_directories() {
  std::vector<fs::path> directories = {""};
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH"}) {
    if (const std::string home = environment(variable); !home.empty())
      directories.push_back(fs::path(home) / "lib64");
  }
  std::error_code ignored;
  if (const auto nvcc = find_program("nvcc"))
    directories.push_back(fs::canonical(*nvcc, ignored).parent_path() / "../lib64");
  directories.emplace_back("/usr/local/cuda/lib64");
  directories.push_back(fs::read_symlink("/proc/self/exe", ignored).parent_path() /
                        "../nvrtc/nvidia/cu13/lib");
  return directories;
}

std::optional<Library> open_nvrtc() {
  if (const std::string chosen = environment("ASSAY_NVRTC"); !chosen.empty())
    return Library::open(chosen);
  for (const fs::path& directory : library_directories()) {
    for (const char* name : {"libnvrtc.so.13", "libnvrtc.so.12"}) {
      if (auto library = Library::open(directory / name)) return library;
    }
  }
  return std::nullopt;
}

/// The number before these words in ptxas's report.
int64_t reported(const std::string& report, std::string_view words) {
  const size_t end = report.find(words);
  if (end == std::string::npos) fail("ptxas did not report its{}:\n{}", words, report);
  return std::stol(report.substr(report.find_last_not_of("0123456789", end - 1) + 1));
}

}  // namespace

Toolchain::Toolchain(Library library, const Target& target)
    : library_(library),
      capability_(target.capability),
      options_{"--gpu-architecture=" + target.name(),
               "--std=c++17",
               "--fmad=false",
               "--generate-line-info",
               "--disable-warnings",
               "--ptxas-options=-v"} {}

std::optional<Toolchain> Toolchain::find(const Target& target) {
  // Loading it takes a while, and it does not expect to be unloaded.
  static const std::optional<Library> library = open_nvrtc();
  if (!library || library->find("nvrtcGetSupportedArchs") == nullptr) return std::nullopt;
  return Toolchain(*library, target);
}

std::optional<Toolchain> Toolchain::find_for_emulation() {
  std::optional<Toolchain> found = find(target_named("sm_80"));
  if (!found) return found;
  found->assembles_ = false;
  found->options_.front() = "--gpu-architecture=compute_80";
  return found;
}

bool Toolchain::has_target() const {
  int count = 0;
  if (library_.call<int>("nvrtcGetNumSupportedArchs", &count) != 0) return false;
  std::vector<int> capabilities(static_cast<size_t>(count));
  return library_.call<int>("nvrtcGetSupportedArchs", capabilities.data()) == 0 &&
         contains(capabilities, capability_);
}

std::string Toolchain::version() const {
  int major = 0;
  int minor = 0;
  library_.call<int>("nvrtcVersion", &major, &minor);
  return fmt::format("NVRTC {}.{}", major, minor);
}

std::string Toolchain::identity() const {
  return fmt::format("{} {} {}", version(), program_fingerprint(library_.path()),
                     join(options_, " "));
}

std::vector<std::string> Toolchain::run(const std::string& symbol,
                                        const std::string& source) const {
  const auto call = [&](const std::string& name, auto... arguments) {
    if (const int status = library_.call<int>(name, arguments...); status != 0)
      fail("{} failed: {}", name, library_.call<const char*>("nvrtcGetErrorString", status));
  };
  void* program = nullptr;
  call("nvrtcCreateProgram", &program, source.c_str(), (symbol + ".cu").c_str(), 0, nullptr,
       nullptr);
  const std::shared_ptr<void> owner(
      program, [&](void* made) { library_.call<int>("nvrtcDestroyProgram", &made); });
  const auto product = [&](const std::string& name, bool is_text) {
    size_t size = 0;
    call("nvrtcGet" + name + "Size", program, &size);
    std::string bytes(size, '\0');
    call("nvrtcGet" + name, program, bytes.data());
    if (is_text && !bytes.empty()) bytes.pop_back();
    return bytes;
  };
  std::vector<const char*> options;
  options.reserve(options_.size());
  for (const std::string& option : options_) options.push_back(option.c_str());
  if (library_.call<int>("nvrtcCompileProgram", program, static_cast<int>(options.size()),
                         options.data()) != 0)
    fail("{} failed on the generated kernel {}:\n{}", version(), symbol,
         product("ProgramLog", true).substr(0, 2000));
  return {product("ProgramLog", true), product("PTX", true),
          assembles_ ? product("CUBIN", false) : ""};
}

gpu::CompiledKernel Toolchain::compile(const std::string& symbol, const std::string& source,
                                       const Cache& cache) const {
  constexpr std::array kinds = {"ptxas-", "ptx-", "cubin-"};
  const std::string key = digest({source, identity()});
  std::vector<std::string> products;
  for (const char* kind : kinds) {
    if (auto kept = cache.read(kind + key)) products.push_back(std::move(*kept));
  }
  if (products.size() < kinds.size()) {
    const Stopwatch watch;
    products = run(symbol, source);
    for (size_t i = 0; i < kinds.size(); ++i) cache.write(kinds[i] + key, products[i]);
    log_debug(fmt::format("compiled {} as {} in {}", symbol, key, duration_text(watch.seconds())));
  }
  if (!assembles_) return {symbol, products[1]};
  const std::string& report = products[0];
  return {symbol,
          products[1],
          products[2],
          reported(report, " registers"),
          reported(report, " bytes spill stores") + reported(report, " bytes spill loads"),
          reported(report, " bytes stack frame")};
}

std::string translation_unit(const std::string& kernels) {
  return gpu::with_prelude(prelude, kernels);
}

}  // namespace assay::cuda
