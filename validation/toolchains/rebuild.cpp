#include "validation/toolchains/rebuild.h"

#include <fnmatch.h>

#include <filesystem>
#include <sstream>

#include "backends/cuda/target.h"
#include "evidence/record/sources.h"
#include "support/text.h"
#include "validation/toolchains/compiler.h"
#include "validation/toolchains/hip_commands.h"
#include "validation/toolchains/loaded.h"

namespace assay::harness {
namespace {

namespace fs = std::filesystem;

bool matches(const std::string& word, std::initializer_list<const char*> patterns) {
  return std::ranges::any_of(
      patterns, [&](const char* each) { return ::fnmatch(each, word.c_str(), FNM_EXTMATCH) == 0; });
}

/// Flags for the preprocessor, with their paths from here. Throws an Error for one that might run a
/// program or write a file, as -wrapper, -fplugin and -MF do.
Words harmless_flags(const Words& flags, const fs::path& folder, Language language) {
  Words kept;
  for (size_t at = 0; at < flags.size(); ++at) {
    std::string word = flags[at];
    if (matches(word, {"-Xlinker", "-Xptxas", "-[lL]"})) {
      ++at;
      continue;
    }
    if (matches(word, {"-[lL]*", "-Wl,*", "-Xlinker=*", "-Xptxas=*", "[!-]*.@(a|o|so*)"})) continue;
    const bool takes_a_value = matches(
        word, {"-[IDU]", "-@(isystem|iquote|idirafter|include|imacros|arch|gencode|maxrregcount)"});
    const auto add = [&](std::string text) {
      const size_t path = text.starts_with("-D") ? std::string::npos : text.find("./");
      if (path != std::string::npos && text.find('/') > path)
        text.insert(path, folder.string() + '/');
      // nvcc hands its flags to a shell, and any driver reads more flags from an @file.
      const bool is_read_again =
          matches(text, {"@*", "-[IDU]@*"}) ||
          (language == Language::cuda && text.find_first_of("$`\\\"';&|<>\n") != std::string::npos);
      if (is_read_again) fail("the flag '{}' is not known to be harmless", printable(text));
      kept.push_back(std::move(text));
    };
    const bool is_harmless =
        takes_a_value || is_source_file(word) ||
        matches(word, {"-[IDUO]*", "-@(isystem|iquote|idirafter)*", "-g?([0-3])", "-w", "-pthread",
                       "-pedantic", "-W+([-+=a-z0-9])", "-m!(llvm*)", "-@(G|ftz=*|fmad=*|prec-*)",
                       "-?(-)@(std|arch|gencode|maxrregcount|rdc|offload-arch)=+([][a-z0-9_+=,])",
                       "-?(-)@(use_fast_math|expt-+([-a-z])|extended-lambda)",
                       "-f?(no-)@(*math*|*zeros|fp-contract=*|wrapv|unroll*|tree-*|openmp*(-simd))",
                       "-f?(no-)@(strict-*|*signed-char|exceptions|rtti|PIC|pic|inline*|builtin*)",
                       "-f?(no-)@(omit-frame-pointer|permissive|visibility=*)"});
    if (!is_harmless || (word.starts_with("-f") && contains(word, '/')) ||
        (language == Language::cuda && matches(word, {"-[fgmO]*[ (]*"})))
      fail("the flag '{}' is not known to be harmless", printable(word));
    add(word);
    if (takes_a_value && at + 1 < flags.size()) {
      if (flags[++at].starts_with('-')) fail("the flag '{}' lacks its value", word);
      add(flags[at]);
    }
  }
  return kept;
}

/// Files that the loader, or Python, is now told to take before those that the record names.
void check_search_paths(EvidenceAudit& result, const Record& record) {
  for (const SourceRecord& source : record.sources) {
    const fs::path path = source.path;
    std::error_code unseen;
    const bool is_top_module =
        source.role == "module" && !fs::exists(path.parent_path() / "__init__.py", unseen);
    if (source.role != "library" && !is_top_module) continue;
    std::istringstream folders(environment(is_top_module ? "PYTHONPATH" : "LD_LIBRARY_PATH"));
    for (std::string folder; std::getline(folders, folder, ':');) {
      const std::string rival = folder / path.filename();
      if (!fs::exists(rival, unseen)) continue;
      if (!is_current({source.role, rival, source.hash}))
        result.faults.push_back(
            fmt::format("it is stale: {} may take the place of {}", rival, source.path));
      break;
    }
  }
}

void preprocess_again(EvidenceAudit& result, const Record& record, const BuildRecord& build,
                      const std::string& kernel) {
  const Language language = language_of(build.kernel);
  const auto program = Compiler::find(language);
  if (!program) fail("this machine has no compiler for it");
  const std::string target = language == Language::cuda ? cuda::target_named(build.target).name()
                             : language == Language::hip
                                 ? std::string(emulator::amd_target(build.target).name)
                                 : "";
  const TemporaryDirectory directory;
  const Words flags = harmless_flags(build.flags, fs::absolute(kernel).parent_path(), language);
  const Compiler compiler(*program, language, {kernel, "", flags}, target, directory);
  const bool is_alike = compiler.platform() == build.platform;
  const auto stale = [&](const std::string& why) {
    result.faults.push_back(fmt::format("it is stale: {} {}", build.kernel, why));
  };
  try {
    const Preprocessed text = compiler.preprocess("unit");
    for (const std::string& file : text.own_files) {
      if (file != compiler.source() &&
          first_unknown({source_of("header", fs::proximate(file))}, record.sources) != nullptr)
        return stale("now includes " + short_path(file));
    }
    if (!is_alike)
      fail("only its own headers were compared, as the compiler or the processor is another");
    if (compiler.commands().options != build.options)
      return stale("would be compiled with other options, which the environment gives");
    if (text.portable_hash != build.preprocessed)
      return stale("is another text once it is preprocessed");
    result.lines.push_back(fmt::format("preprocessed {}: unchanged", build.kernel));
  } catch (const CompileFailure& failure) {
    const std::string error = first_error(failure.result.output);
    if (!is_alike || is_shortage(failure.result.output)) fail("{}", error);
    stale("no longer compiles: " + error);
  }
}

}  // namespace

void check_build(EvidenceAudit& result, const Record& record, const BuildRecord& build,
                 const std::string& kernel) {
  for (const std::string& path : build.absent) {
    const fs::path place = fs::path(kernel).parent_path() / path;
    if (std::error_code unseen; fs::exists(place, unseen))
      result.faults.push_back(fmt::format("it is stale: {} is new, and {} would load it",
                                          short_path(place), build.kernel));
  }
  if (result.faults.empty()) check_search_paths(result, record);
  if (build.preprocessed.empty()) return;
  try {
    preprocess_again(result, record, build, kernel);
  } catch (const Error& error) {
    result.lines.push_back(
        fmt::format("preprocessed {}: not compared: {}", build.kernel, error.what()));
  }
}

}  // namespace assay::harness
