#include "validation/toolchains/hip_commands.h"

#include <filesystem>

#include "emulator/cuda/exec.h"
#include "support/error.h"
#include "support/files.h"
#include "support/process.h"
#include "support/text.h"

namespace assay::harness {
namespace {

using Words = std::vector<std::string>;
using Outcome = AmdVerdict::Outcome;

constexpr double hipcc_seconds = 1200;
/// That of the emulator's headers.
constexpr double emulated_release = 6.2;

bool mentions_any(const std::string& text, std::initializer_list<const char*> words) {
  return std::ranges::any_of(
      words, [&](const char* word) { return text.find(word) != std::string::npos; });
}

bool lacks_a_name(const std::string& error) {
  return mentions_any(error, {"file not found", "undeclared identifier", "unknown type name",
                              "no member named", "no template named"});
}

/// What follows `label`, up to the end of its line.
std::string text_after(const std::string& text, const std::string& label) {
  const size_t found = text.find(label);
  if (found == std::string::npos) return "";
  const size_t start = found + label.size();
  return text.substr(start, text.find('\n', start) - start);
}

}  // namespace

Words clang_words(const emulator::AmdTarget& target, Side side, const std::string& file) {
  Words words = {"-std=c++17",
                 "-O3",
                 "-nogpuinc",
                 "-nogpulib",
                 "-fno-crash-diagnostics",
                 "-Wno-unused-command-line-argument",
                 "-isystem",
                 emulator::shim_directory() + "/include",
                 "-include",
                 "hip/assay_language.h",
                 fmt::format("-DASSAY_HIP_TARGET=\"{}\"", target.name)};
  const auto add = [&](const Words& more) { words.insert(words.end(), more.begin(), more.end()); };
  if (side == Side::host) {
    // AMD's compiler tells the host's half that a wave has 64 lanes, whatever the target.
    add({"-x", "hip", "--cuda-host-only", "--offload-arch=gfx90a", "-no-hip-rt", "-fPIC",
         "-D__AMDGCN_WAVEFRONT_SIZE=64", "-D__AMDGCN_WAVEFRONT_SIZE__=64"});
  } else {
    // No toolkit is wanted, even if there is one.
    add({"-x", "cuda", "--cuda-device-only", "--offload-arch=sm_80", "--cuda-feature=+ptx78",
         "--cuda-path=" + std::filesystem::path(file).parent_path().string(), "-Xclang",
         "-target-sdk-version=11.8", "-gline-directives-only"});
    for (const auto& [name, value] : emulator::macros_of(target))
      words.push_back(fmt::format("-D{}={}", name, value));
  }
  add({file, "-x", "none"});
  return words;
}

Words without_targets(Words flags) {
  if (contains(flags, "-mwavefrontsize64") || contains(flags, "-mno-wavefrontsize64"))
    fail("in HIP the target decides the size of a wave, so give --target and no -mwavefrontsize64");
  std::erase_if(flags, [](const std::string& flag) {
    return flag.starts_with("--offload-arch") || flag.starts_with("--amdgpu-target");
  });
  return flags;
}

AmdVerdict compile_for_target(const std::string& hipcc, const emulator::AmdTarget& target,
                              const std::string& file, const Words& flags, bool emulable) {
  const auto run = [&](Words words) {
    words.insert(words.begin(), {hipcc, fmt::format("--offload-arch={}", target.name)});
    return run_process(words, hipcc_seconds);
  };
  const auto compile = [&](const std::string& source, Words words) {
    words.insert(words.begin(), {"-std=c++17", "--genco", source, "-o", file + ".co"});
    return run(words);
  };
  const std::string version = text_after(run({"--version"}).output, "HIP version: ");
  const std::string release = "hipcc " + printable(version.substr(0, version.find('-')));
  const ProcessResult result = compile(file, flags);
  if (result.status == 0) return {Outcome::compiled, release};
  if (result.timed_out) return {Outcome::not_tried, release + " took too long"};

  const std::string probe = file + ".probe.hip";
  write_file(probe, {"#include <hip/hip_runtime.h>\n__global__ void nothing() {}\n"});
  if (compile(probe, {}).status != 0)
    return {Outcome::not_tried, release + " compiles nothing for that target"};
  const std::string error = first_error(result.output);
  if (emulable && std::strtod(version.c_str(), nullptr) < emulated_release && lacks_a_name(error))
    return {Outcome::not_tried, fmt::format("{} is too old for this source ({})", release, error)};
  return {Outcome::rejected, result.output};
}

std::string first_error(const std::string& output) {
  const size_t at = output.find("error: ");
  if (at == std::string::npos) return printable(output, 300);
  const size_t start = output.rfind('\n', at) + 1;
  return printable(output.substr(start, output.find('\n', at) - start), 400);
}

bool blames_our_headers(const std::string& output) {
  const std::string error = first_error(output);
  // A function that only the host's <math.h> has.
  if (mentions_any(error, {"no matching function", "reference to __host__"}))
    return mentions_any(output, {"mathcalls.h"});
  return mentions_any(error,
                      {"__builtin_amdgcn", "in asm", "in backend", "include/hip/amd_detail"}) ||
         (lacks_a_name(error) &&
          mentions_any(error, {"'hip", "'roc", "'__", "cooperative_groups"}));
}

}  // namespace assay::harness
