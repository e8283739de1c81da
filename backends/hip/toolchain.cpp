#include "backends/hip/toolchain.h"

#include <mutex>

#include "backends/gpu/printer.h"
#include "support/hash.h"
#include "support/log.h"
#include "support/process.h"
#include "support/text.h"

namespace assay::hip {
namespace {

constexpr double compiler_seconds = 600;

constexpr std::string_view prelude =
#include "hip_prelude_text.inc"
    ;

constexpr std::string_view builtins =
#include "hip_builtins_text.inc"
    ;

/// The first whose PTX has _Float16 and __bf16.
constexpr int oldest_clang = 17;
constexpr int newest_clang = 40;

/// NVRTC reads the same source for the emulator, whose own header then comes first.
constexpr std::string_view opening =
    "#ifndef __CUDACC_RTC__\n#include <hip/hip_runtime.h>\n#pragma clang fp "
    "contract(off)\n#endif\n";

/// The code object goes to `object`, if one is made.
ProcessResult run_compiler(std::vector<std::string> command, const std::string& source,
                           std::string& object, std::string_view headers = {}) {
  // hipcc hands its words to a shell, so these files are where no user has named the path.
  const TemporaryDirectory work;
  write_file(work.file("kernel.hip"), {source});
  if (contains(command, "-nogpuinc")) {
    make_directories(work.file("hip"));
    write_file(work.file("hip/hip_runtime.h"), {builtins});
    command.insert(command.end(), {"-I", work.file("")});
  }
  if (!headers.empty()) {
    write_file(work.file("headers.pch"), {headers});
    command.insert(command.end(), {"-Xclang", "-include-pch", "-Xclang", work.file("headers.pch")});
  }
  command.insert(command.end(), {work.file("kernel.hip"), "-o", work.file("kernel.co")});
  // Clang leaves an empty folder behind each time.
  command.insert(command.begin(), {"/usr/bin/env", "TMPDIR=" + work.file("")});
  ProcessResult result = run_process(command, compiler_seconds);
  if (result.status == 0) object = map_file(work.file("kernel.co")).bytes;
  return result;
}

/// HIP's headers, precompiled, since reading them takes longer than most kernels. Empty if they
/// cannot be.
std::string parsed_headers(std::vector<std::string> command, const std::string& identity,
                           const Cache& cache) {
  static std::mutex one_at_a_time;
  const std::scoped_lock lock(one_at_a_time);
  const std::string key = "hip-headers-" + digest({identity});
  if (auto kept = cache.read(key)) return std::move(*kept);
  const TemporaryDirectory work;
  std::erase(command, "--genco");
  command.insert(command.end(),
                 {"--cuda-device-only", "-S", "-Xclang", "-emit-pch", "-include",
                  "hip/hip_runtime.h", "-x", "hip", "/dev/null", "-o", work.file("headers.pch")});
  std::string parsed;
  if (run_process(command, compiler_seconds).status == 0)
    parsed = map_file(work.file("headers.pch")).bytes;
  cache.write(key, parsed);
  return parsed;
}

/// The whole number after a key in the code object's metadata, which is MessagePack.
int64_t noted(const std::string& object, std::string_view key) {
  const size_t at = object.find(static_cast<char>(0xa0 + key.size()) + std::string(key));
  if (at == std::string::npos) fail("the code object does not give its {}", key);
  const auto byte = [&](size_t place) -> int64_t {
    return static_cast<unsigned char>(object.at(at + 1 + key.size() + place));
  };
  if (byte(0) < 0x80) return byte(0);
  if (byte(0) < 0xcc || byte(0) > 0xce) fail("the code object's {} is not a small number", key);
  int64_t value = 0;
  for (size_t place = 1; place <= size_t{1} << (byte(0) - 0xcc); ++place)
    value = value << 8 | byte(place);
  return value;
}

}  // namespace

std::optional<std::string> find_hipcc() {
  if (const std::string chosen = environment("ASSAY_HIPCC"); !chosen.empty())
    return find_program(chosen);
  if (auto path = find_program("hipcc")) return path;
  return find_program(environment("ROCM_PATH", "/opt/rocm") + "/bin/hipcc");
}

std::vector<std::string> flags_for(const Target& target) {
  return {"--offload-arch=" + target.name, "-std=c++17", "-O3", "-ffp-contract=off"};
}

std::optional<std::string> find_clang() {
  const std::string chosen = environment("ASSAY_CLANG");
  std::vector<std::string> names = {chosen};
  if (chosen.empty()) {
    names = {environment("ROCM_PATH", "/opt/rocm") + "/llvm/bin/clang++", "clang++"};
    for (int version = oldest_clang; version <= newest_clang; ++version)
      names.push_back(fmt::format("clang++-{}", version));
    std::ranges::reverse(names);
  }
  for (const std::string& name : names) {
    const std::optional<std::string> path = find_program(name);
    if (!path) continue;
    const std::string said = run_process({*path, "--print-targets"}, compiler_seconds).output;
    const std::string version = run_process({*path, "-dumpversion"}, compiler_seconds).output;
    if (said.find("nvptx64") != std::string::npos &&
        std::strtol(version.c_str(), nullptr, 10) >= oldest_clang)
      return path;
  }
  return std::nullopt;
}

Toolchain::Toolchain(std::vector<std::string> command, const Target& target, const Cache& cache)
    : command_(std::move(command)) {
  const bool has_rocm = contains(command_, "--genco");
  std::ranges::move(flags_for(target), std::back_inserter(command_));
  const std::string key = "hipcc-" + digest({identity()});
  std::optional<std::string> kept = cache.read(key);
  if (!kept) {
    const std::string_view label = has_rocm ? "HIP version: " : "clang version ";
    const std::string said =
        run_process({command_[0], flags_for(target)[0], "--version"}, compiler_seconds).output;
    const size_t at = said.find(label);
    const std::string rest = at == std::string::npos ? "" : said.substr(at + label.size());
    std::string object;
    run_compiler(command_, std::string(opening) + "__global__ void nothing() {}\n", object);
    kept = fmt::format("{}{} {}", object.empty() ? '-' : '+', has_rocm ? "hipcc" : "Clang",
                       printable(rest.substr(0, rest.find_first_of("- \n"))));
    // Clang may only lack its linker, which the key knows nothing of.
    if (has_rocm || !object.empty()) cache.write(key, *kept);
  }
  has_target_ = kept->starts_with('+');
  version_ = kept->substr(1);
}

std::optional<Toolchain> Toolchain::find(const Target& target, const Cache& cache) {
  std::optional<Toolchain> found;
  if (const auto hipcc = find_hipcc()) found = Toolchain({*hipcc, "-w", "--genco"}, target, cache);
  if (found && found->has_target()) return found;
  const auto clang = find_clang();
  if (!clang) return found;
  return Toolchain(
      {*clang, "-w", "-nogpuinc", "-nogpulib", "--cuda-device-only", "-fuse-cuid=none", "-c"},
      target, cache);
}

std::string Toolchain::identity() const {
  return fmt::format("{} {} {}", program_fingerprint(command_[0]), join(command_, " "),
                     digest({builtins}));
}

gpu::CompiledKernel Toolchain::compile(const std::string& symbol, const std::string& source,
                                       const Cache& cache) const {
  const std::string key = "hsaco-" + digest({source, identity()});
  std::string object = cache.read(key).value_or("");
  if (object.empty()) {
    const Stopwatch watch;
    const bool has_rocm = contains(command_, "--genco");
    ProcessResult result = run_compiler(
        command_, source, object, has_rocm ? parsed_headers(command_, identity(), cache) : "");
    // The compiler refuses precompiled headers once their sources have changed.
    if (result.status != 0) result = run_compiler(command_, source, object);
    if (result.status != 0)
      fail("{} failed on the generated kernel {}:\n{}", version_, symbol,
           result.output.substr(0, 2000));
    cache.write(key, object);
    log_debug(fmt::format("compiled {} as {} in {}", symbol, key, duration_text(watch.seconds())));
  }
  // A scalar register spills into a lane of a vector register, which costs no memory.
  return {symbol,
          "",
          object,
          noted(object, ".vgpr_count"),
          4 * noted(object, ".vgpr_spill_count"),
          noted(object, ".private_segment_fixed_size"),
          noted(object, ".group_segment_fixed_size")};
}

std::string translation_unit(const std::string& kernels) {
  return std::string(opening) + gpu::with_prelude(prelude, kernels);
}

}  // namespace assay::hip
