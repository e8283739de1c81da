#include "backends/cuda/toolchain.h"

#include <array>
#include <filesystem>
#include <map>
#include <mutex>

#include "backends/cuda/driver.h"
#include "backends/cuda/warpgroups/instructions.h"
#include "backends/gpu/printer.h"
#include "support/hash.h"
#include "support/installation.h"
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
  for (const std::string& toolkit : packaged_toolkits()) directories.emplace_back(toolkit + "/lib");
  return directories;
}

int version_of(const Library& library) {
  int major = 0;
  int minor = 0;
  library.call<int>("nvrtcVersion", &major, &minor);
  return 1000 * major + 10 * minor;
}

struct Nvrtc {
  Library library;
  std::string hash;  ///< Of its files, as they were when they were loaded.
};

std::optional<Nvrtc> open_nvrtc(const std::string& name) {
  const std::optional<Library> library = Library::open(name);
  if (!library || library->find("nvrtcGetSupportedArchs") == nullptr) return std::nullopt;
  // NVRTC asks the loader for its other half by name, which finds it outside the loader's own
  // directories only if it is loaded already.
  const std::string other_half = "libnvrtc-builtins.so." + version_text(version_of(*library));
  std::optional<Library> builtins =
      Library::open(fs::canonical(library->path()).replace_filename(other_half));
  if (!builtins) builtins = Library::open(other_half);
  return Nvrtc{*library,
               digest({file_hash(library->path()), builtins ? file_hash(builtins->path()) : ""})};
}

/// Loading it takes a while, and it does not expect to be unloaded.
const std::optional<Nvrtc>& loaded(const std::string& name) {
  static std::mutex mutex;
  static std::map<std::string, std::optional<Nvrtc>> libraries;
  const std::lock_guard lock(mutex);
  if (!libraries.contains(name)) libraries.emplace(name, open_nvrtc(name));
  return libraries.at(name);
}

/// The variables that NVRTC and the NVVM in it read, such as NVRTC_APPEND_FLAGS.
std::vector<std::string> compiler_variables() {
  std::vector<std::string> entries = Environment().entries();
  std::erase_if(entries, [](const std::string& entry) {
    return !entry.starts_with("NVRTC") &&
           entry.substr(0, entry.find('=')).find("NVVM") == std::string::npos;
  });
  return entries;
}

/// The number before these words in ptxas's report.
int64_t reported(const std::string& report, std::string_view words) {
  const size_t end = report.rfind(words);  // Its warnings come first, and may have the words too.
  if (end == std::string::npos) fail("ptxas did not report its{}:\n{}", words, report);
  return std::stol(report.substr(report.find_last_not_of("0123456789", end - 1) + 1));
}

}  // namespace

std::vector<std::string> library_names(const std::string& stem, const char* variable) {
  if (const std::string chosen = environment(variable); !chosen.empty()) return {chosen};
  std::vector<std::string> names;
  for (const fs::path& directory : library_directories()) {
    for (const char* ending : {".so.13", ".so.12"}) names.push_back(directory / (stem + ending));
  }
  return names;
}

Toolchain::Toolchain(Library library, std::string library_hash, const Target& target)
    : library_(library),
      library_hash_(std::move(library_hash)),
      capability_(target.capability),
      options_{"--gpu-architecture=" + target.name(),
               "--std=c++17",
               "--fmad=false",
               "--generate-line-info",
               "--disable-warnings",
               "--ptxas-options=-v"} {
  // From 12.9 it would answer from the driver's cache, which does not keep ptxas's report.
  if (version_number() >= 12090) options_.emplace_back("--no-cache");
}

std::optional<Toolchain> Toolchain::find(const Target& target,
                                         const std::function<bool(const Toolchain&)>& suitable) {
  std::optional<Toolchain> first;
  for (const std::string& name : library_names("libnvrtc", "ASSAY_NVRTC")) {
    const std::optional<Nvrtc>& nvrtc = loaded(name);
    if (!nvrtc) continue;
    Toolchain found(nvrtc->library, nvrtc->hash, target);
    if (!suitable || suitable(found)) return found;
    if (!first) first = std::move(found);
  }
  return first;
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

int Toolchain::version_number() const { return version_of(library_); }

std::string Toolchain::version() const { return "NVRTC " + version_text(version_number()); }

std::string Toolchain::identity() const {
  return fmt::format("{} {} {} {}", version(), library_hash_, join(options_, " "),
                     join(compiler_variables(), " "));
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
  if (needs_sm_90a(source)) options.front() = "--gpu-architecture=sm_90a";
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
  // Flags from the environment may name headers, of which NVRTC gives no list.
  if (products.size() < kinds.size() || !environment("NVRTC_APPEND_FLAGS").empty()) {
    const Stopwatch watch;
    products = run(symbol, source);
    if (assembles_) reported(products[0], " registers");  // An answer without them is not kept.
    for (size_t i = 0; i < kinds.size(); ++i) cache.write(kinds[i] + key, products[i]);
    log_debug(fmt::format("compiled {} as {} in {}", symbol, key, duration_text(watch.seconds())));
  }
  if (!assembles_) return {symbol, products[1]};
  const std::string& report = products[0];
  // The groups trade registers, and would wait for ever for any that the block was not given.
  constexpr int traded_registers = (40 + 2 * 232) / 3;
  if (products[1].find("setmaxnreg") != std::string::npos &&
      reported(report, " registers") < traded_registers)
    fail("this NVRTC gave {} fewer than the {} registers that it needs", symbol, traded_registers);
  return {
      symbol,
      products[1],
      products[2],
      reported(report, " registers"),
      reported(report, " bytes spill stores") + reported(report, " bytes spill loads"),
      reported(report, " bytes stack frame"),
      std::nullopt,
      report.find("(C75") != std::string::npos  // The codes of ptxas's notes on wgmma.
  };
}

std::string translation_unit(const std::string& kernels) {
  static const std::string dialect = std::string(prelude) + product_instructions();
  return gpu::with_prelude(dialect, kernels);
}

bool needs_sm_90a(const std::string& source) { return source.find("wgmma.") != std::string::npos; }

}  // namespace assay::cuda
