// HIP: Clang builds it for the emulator, and AMD's own compiler, if it is there, judges the source.
#include "backends/hip/toolchain.h"
#include "support/hash.h"
#include "validation/toolchains/hip_commands.h"
#include "validation/toolchains/source_builder.h"
#include "validation/toolchains/toolchain.h"

namespace assay::harness {
namespace {

bool mentions(const std::string& library, std::string_view symbol) {
  return map_file(library).bytes.find(symbol) != std::string_view::npos;
}

class HipBuilder final : public SourceBuilder {
 public:
  using SourceBuilder::SourceBuilder;

 private:
  [[nodiscard]] const emulator::AmdTarget& amd() const {
    return emulator::amd_target(built_.target);
  }

  void build_variants() override {
    std::optional<ProcessResult> failure;
    try {
      read_sources();
      // Past the driver, which would link a runtime of its own for the launcher's comparisons.
      add(Variant::plain,
          {"-Xclang", "-fsanitize-coverage-type=1", "-Xclang", "-fsanitize-coverage-trace-pc",
           "-Xclang", "-fsanitize-coverage-trace-cmp"});
    } catch (const CompileFailure& thrown) {
      if (is_shortage(thrown.result.output)) fail_with(thrown.result);
      failure = thrown.result;
    }
    const auto [outcome, text] = amd_verdict(!failure);
    if (outcome == AmdVerdict::Outcome::rejected) fail_with({.output = text});
    const bool compiled = outcome == AmdVerdict::Outcome::compiled;
    if (compiled)
      built_.toolchain = fmt::format("{}, and for the emulator {}", text, built_.toolchain);
    if (failure) {
      if (!compiled && !blames_our_headers(failure->output)) fail_with(*failure);
      built_.unsupported = {"kernel", "hip", Reason::instruction,
                            "the emulator's HIP headers lack something that the source uses: " +
                                built_.with_short_paths(first_error(failure->output))};
      return;
    }
    built_.non_claims.push_back(
        compiled ? fmt::format("AMD's machine code: {} compiled the source for {}, but that code "
                               "was not run; the source was emulated, in waves of {}",
                               text, built_.target, amd().wave_size)
                 : fmt::format("AMD's machine code: the source was not compiled for {}, since {}; "
                               "it was only emulated, in waves of {}",
                               built_.target, built_.with_short_paths(text), amd().wave_size));
    const std::string& library = built_.binaries[Variant::plain].path;
    if (built_.target == "gfx90a" &&
        (mentions(library, "mfma.f16") || mentions(library, "mfma.bf16")))
      built_.non_claims.emplace_back(
          "subnormals in a 16-bit MFMA: gfx90a flushes them to zero, and the emulator does not");
  }

  AmdVerdict amd_verdict(bool emulable) {
    const std::optional<std::string> hipcc = hip::find_hipcc();
    if (!hipcc) return {.text = "hipcc was not found"};
    const Commands commands =
        commands_of({*hipcc, "-###", "--offload-arch=" + built_.target, "-x", "hip", "-c",
                     "/dev/null", "-fuse-cuid=none", "-o", "/dev/null/object"});
    const std::string key = "hipcc-" + digest({built_.key, commands.options, commands.programs});
    // Only then does the key cover every header.
    if (const auto kept = emulable ? cache_.read(key) : std::nullopt; kept && !kept->empty())
      return {static_cast<AmdVerdict::Outcome>(kept->front()), kept->substr(1)};
    AmdVerdict verdict =
        compile_for_target(*hipcc, amd(), compiler_.unit("amd"), compiler_.flags(), emulable);
    if (emulable && verdict.outcome == AmdVerdict::Outcome::compiled)
      keep(key, static_cast<char>(verdict.outcome) + verdict.text);
    return verdict;
  }

  [[nodiscard]] Words with_device_code() const override {
    const std::string ptx = built_.directory->file("device.ptx");
    ProcessResult result =
        compiler_.run(compiler_.device_words_for(compiler_.unit("plain")) + Words{"-S", "-o", ptx});
    if (result.status != 0) throw CompileFailure{std::move(result)};
    write_file(ptx, {read_file(ptx, SIZE_MAX) + '\0'});
    return {"-Xclang", "-fcuda-include-gpubinary", "-Xclang", ptx};
  }

  void blame(const ProcessResult& failure) override { fail_with(failure); }
};

}  // namespace

void aim_at_hip(UserKernel& built, const Graph& graph) {
  const std::string& target = built.source.target;
  built.signature = signature_text(graph, built.source.entry, Language::hip);
  built.on_emulator = true;
  built.backend = "hip";
  built.target = emulator::amd_target(target.empty() ? emulator::usual_amd_target : target).name;
}

void build_hip_source(UserKernel& built, const Graph& graph, std::string_view /*bytes*/,
                      const Cache& cache) {
  aim_at_hip(built, graph);
  build_with<HipBuilder>(built, graph, cache,
                         "Clang 17 or later was not found; install it, or set ASSAY_CLANG");
}

}  // namespace assay::harness
