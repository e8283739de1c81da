#include "validation/toolchains/compiler.h"

#include <gnu/libc-version.h>

#include <filesystem>
#include <fstream>
#include <sstream>

#include "backends/hip/toolchain.h"
#include "emulator/cuda/exec.h"
#include "support/hash.h"
#include "support/installation.h"
#include "support/text.h"
#include "validation/toolchains/hip_commands.h"

namespace assay::harness {
namespace {

namespace fs = std::filesystem;

constexpr double compiler_seconds = 1200;

/// What -march=native depends on.
std::string processor_features() {
  std::ifstream lines("/proc/cpuinfo");
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with("flags") || line.starts_with("Features")) return line;
  }
  return "";
}

bool is_file(const std::string& path) {
  std::error_code unseen;
  return fs::is_regular_file(path, unseen);
}

/// As in `# 12 "file.h" 1 3`.
struct LineMarker {
  std::string_view quoted;
  bool enters = false;
  bool is_system = false;

  static std::optional<LineMarker> in(std::string_view line) {
    const size_t open = line.find('"');
    const size_t close = line.rfind('"');
    if (!line.starts_with("# ") || open == close || line.find_first_not_of("# 0123456789") != open)
      return std::nullopt;
    const std::string_view flags = line.substr(close + 1);
    return {{line.substr(open, close + 1 - open), contains(flags, '1'), contains(flags, '3')}};
  }

  [[nodiscard]] std::string file() const {
    std::string name;
    for (size_t at = 1; at + 1 < quoted.size(); ++at) {
      const bool is_escaped = quoted[at] == '\\';
      if (is_escaped) ++at;
      if (is_escaped && std::isdigit(static_cast<unsigned char>(quoted[at])) != 0) {
        name += static_cast<char>(std::stoi(std::string(quoted.substr(at, 3)), nullptr, 8));
        at += 2;
      } else {
        name += quoted[at];
      }
    }
    return name;
  }
};

/// Reads what the preprocessor wrote.
class Scanner {
 public:
  Scanner(std::string workspace, std::string toolkit)
      : workspace_(std::move(workspace)), toolkit_(std::move(toolkit)) {}

  void add(std::string_view text) {
    std::string_view file;
    while (!text.empty()) {
      const std::string_view line = text.substr(0, text.find('\n'));
      text.remove_prefix(std::min(text.size(), line.size() + 1));
      const auto marker = line.starts_with('#') ? LineMarker::in(line) : std::nullopt;
      if (marker && marker->file().starts_with(workspace_)) continue;
      exact_.append(line).push_back('\n');
      if (!marker) {
        add_code(line, file);
        continue;
      }
      file = marker->quoted;
      if (marker->enters) add_file(marker->file(), marker->is_system);
    }
  }

  void add_file(const std::string& name, bool is_system = false) {
    if (!seen_.insert(name).second || !is_file(name)) return;
    const std::string path = whole_path(name);
    const fs::path real = fs::canonical(path);
    if (toolkit_.empty() && real.filename() == "cuda_runtime.h") toolkit_ = real.parent_path();
    // This decides only which files a record shows. The hashes cover them all.
    const bool is_foreign = (is_system && path.starts_with("/usr/")) ||
                            path.starts_with("/usr/include/") ||
                            (!toolkit_.empty() && real.string().starts_with(toolkit_ + '/'));
    (is_foreign ? made_.system_files : made_.own_files).insert(path);
  }

  Preprocessed finish() {
    made_.hash = content_hash(exact_);
    made_.portable_hash = content_hash(portable_);
    return made_;
  }

 private:
  void add_code(std::string_view line, std::string_view file) {
    for (const std::string_view directive : {".incbin", ".include"}) {
      for (size_t at = line.find(directive); at != std::string_view::npos;
           at = line.find(directive, at + 1))
        add_embedded(line.substr(at + directive.size()));
    }
    // __FILE__ differs from one checkout to the next.
    for (size_t at = 0; !file.empty() && (at = line.find(file)) != std::string_view::npos;) {
      portable_ += line.substr(0, at);
      line.remove_prefix(at + file.size());
    }
    const size_t start = line.find_first_not_of(" \t\r");
    if (start != std::string_view::npos) portable_.append(line.substr(start)).push_back('\n');
  }

  /// From the rest of the string, in which a macro may have put the name in pieces.
  void add_embedded(std::string_view rest) {
    const size_t start = rest.find_first_not_of(" \"\\");
    if (start == 0) return;
    made_.embeds_files = true;
    if (start != std::string_view::npos)
      add_file(std::string(rest.substr(start, rest.find_first_of("\"\\", start) - start)));
  }

  std::string workspace_;
  std::string toolkit_;
  std::string exact_;
  std::string portable_;
  std::set<std::string> seen_;
  Preprocessed made_;
};

/// A driver quotes its commands as for a shell, but does not always close its quotes.
Words loosely_split(std::string line) {
  std::erase(line, '"');
  std::istringstream stream(line);
  return {std::istream_iterator<std::string>(stream), {}};
}

bool has_flag(const Words& given, const std::string& prefix) {
  return std::ranges::any_of(given, [&](const std::string& word) {
    return word.starts_with(prefix) || word.starts_with('-' + prefix);
  });
}

}  // namespace

bool is_source_file(const std::string& flag) {
  return !flag.starts_with('-') && !flag.starts_with('@') &&
         contains(Words{".c", ".cc", ".cpp", ".cxx", ".cu", ".hip", ".S"},
                  fs::path(flag).extension().string());
}

std::string whole_path(const std::string& path) {
  const fs::path plain = fs::absolute(path).lexically_normal();
  std::error_code unseen;
  return fs::equivalent(path, plain, unseen) ? plain
                                             : fs::weakly_canonical(fs::absolute(path), unseen);
}

Commands commands_of(const Words& dry_run) {
  Commands made;
  std::string programs = program_fingerprint(dry_run[0]);
  std::istringstream lines(run_process(dry_run, compiler_seconds).output);
  for (std::string line; std::getline(lines, line);) {
    // nvcc's commands start with "#$ ", and those of GCC and Clang with a space.
    if (!line.starts_with("#$ ") && !line.starts_with(' ')) continue;
    const Words words = loosely_split(line.substr(line.find(' ')));
    if (words.empty() || contains(words[0], '=')) continue;
    if (const auto program = find_program(words[0])) {
      programs += program_fingerprint(*program);
      if (made.first_program.empty()) made.first_program = *program;
    }
    for (const std::string& word : words) {
      if (!contains(word, '/')) {
        made.options += word + ' ';
      } else if (is_file(word)) {
        programs += program_fingerprint(word);
      }
    }
  }
  made.options = content_hash(made.options);
  made.programs = content_hash(programs);
  return made;
}

std::optional<std::string> Compiler::find(Language language) {
  if (language == Language::hip) return hip::find_clang();
  if (language == Language::cuda) return find_nvcc();
  const Words names = {"g++", "c++", "clang++"};
  const std::string chosen = environment("ASSAY_CXX");
  for (const std::string& name : chosen.empty() ? names : Words{chosen}) {
    if (auto path = find_program(name)) return path;
  }
  return std::nullopt;
}

Compiler::Compiler(std::string program, Language language, const KernelSource& source,
                   std::string target, const TemporaryDirectory& directory)
    : program_(std::move(program)),
      language_(language),
      source_(whole_path(source.path)),
      target_(std::move(target)),
      flags_(language == Language::hip ? without_targets(source.flags) : source.flags),
      directory_(directory) {
  const bool is_cuda = language == Language::cuda;
  if (source_.find_first_of("\"\n") != std::string::npos)
    fail("{}: a kernel's path cannot hold a quote or a line break", printable(source_, 200));
  for (const std::string& flag : source.flags) {
    if ((is_cuda || language == Language::hip) && flag.find_first_of("$`") != std::string::npos) {
      fail("{} hands its flags to a shell, so '{}' cannot hold $ or `", is_cuda ? "nvcc" : "hipcc",
           printable(flag));
    }
  }
  const std::string version = run({"--version"}).output;
  const size_t line = is_cuda ? version.find("release") : 0;
  release_ = (is_cuda ? "nvcc " : "") +
             version.substr(std::min(line, version.size()), version.find('\n', line) - line);
  commands_ = commands_of(Words{program_} +
                          (is_cuda ? Words{"--dryrun", "--keep", "--keep-dir=/dev/null", "-x", "cu"}
                                   : Words{"-###", "-x", language == Language::c ? "c" : "c++"}) +
                          Words{"/dev/null", "-shared", "-o", "/dev/null/library"});
}

std::string Compiler::platform() const {
  // nvcc preprocesses with the host's compiler, and HIP's headers are assay's own.
  const bool has_host = language_ == Language::cuda && !commands_.first_program.empty();
  return digest({release_, ::gnu_get_libc_version(),
                 has_host
                     ? run_process({commands_.first_program, "--version"}, compiler_seconds).output
                 : language_ == Language::hip ? std::string(source_digest())
                                              : processor_features()});
}

ProcessResult Compiler::run(const Words& words) const {
  return run_process(Words{program_} + words, compiler_seconds);
}

std::string Compiler::extension() const {
  return language_ == Language::hip    ? ".hip"
         : language_ == Language::cuda ? ".cu"
         : language_ == Language::c    ? ".c"
                                       : ".cpp";
}

std::string Compiler::unit(const std::string& name, const std::string& after) const {
  std::string file = directory_.file(name + extension());
  write_file(file, {fmt::format("#include \"{}\"\n{}", source_, after)});
  return file;
}

Words Compiler::architecture_words(const Words& given) const {
  const std::string number = target_.substr(target_.find('_') + 1);
  const std::string flags = join(given, " ") + ' ';
  const auto mentions = [&](const std::string& text) {
    return flags.find(text) != std::string::npos;
  };
  if (!has_flag(given, "-arch") && !has_flag(given, "-gpu-architecture")) {
    // Code for sm_90a is not for plain sm_90, and the user's own flag has ptxas judge it.
    if (mentions("sm_" + number + 'a') || mentions("sm_" + number + 'f'))
      return {fmt::format("-gencode=arch=compute_{0},code=compute_{0}", number)};
    const bool has_own_instructions = std::stoi(number) >= 90;
    return {fmt::format("-gencode=arch=compute_{0},code=[compute_{0},sm_{0}]",
                        has_own_instructions ? number + 'a' : number)};
  }
  if (mentions("sm_" + number)) return {};
  // The driver would compile the newest PTX that the target can take.
  for (int older = std::stoi(number); older >= 50; --older) {
    if (mentions(fmt::format("sm_{} ", older)) || mentions(fmt::format("compute_{} ", older)))
      return {fmt::format("-gencode=arch=compute_{},code={}", older, target_)};
  }
  return {};
}

bool Compiler::makes_machine_code() const {
  return language_ == Language::cuda &&
         join(architecture_words(flags_) + flags_).find(target_) != std::string::npos;
}

Words Compiler::words_for(const std::string& file, const Words& extra) const {
  return words_for(file, extra, flags_);
}

Words Compiler::words_for(const std::string& file, const Words& extra, const Words& given) const {
  if (language_ == Language::hip)
    return clang_words(emulator::amd_target(target_), Side::host, file) + extra + given;
  if (language_ == Language::cuda) {
    return Words{file, "-lineinfo", "--expt-relaxed-constexpr", "--extended-lambda",
                 "-Xcompiler=-fPIC"} +
           (has_flag(given, "-std") ? Words{} : Words{"-std=c++17"}) + architecture_words(given) +
           extra + given;
  }
  const Words language =
      language_ == Language::c ? Words{"-x", "c", file, "-x", "none"} : Words{"-std=gnu++20", file};
  return language + Words{"-O2", "-march=native", "-fopenmp", "-fPIC"} + extra + given;
}

Words Compiler::device_words_for(const std::string& file) const {
  return clang_words(emulator::amd_target(target_), Side::device, file) + flags_;
}

Words Compiler::library_words() const {
  return language_ == Language::cuda ? Words{"-shared", "-cudart=none"} : Words{"-shared"};
}

Preprocessed Compiler::preprocess(const std::string& name, const Words& extra) const {
  const TemporaryDirectory outputs(directory_.path());
  // The time of day would make each text differ from the last.
  const Words quiet = {"-w", "-U__TIME__", "-U__DATE__", "-U__TIMESTAMP__"};
  const auto must_run = [&](const Words& words) {
    ProcessResult result = run(words + quiet);
    if (result.status != 0) throw CompileFailure{std::move(result)};
  };
  const std::string file = unit(name + "-text");
  if (language_ == Language::cuda) {
    // Its -E gives one of its passes, and its -M makes them all.
    must_run(words_for(file, extra) +
             Words{"-M", "-MF", outputs.file("list"), "--keep", "--keep-dir", outputs.path()});
  } else {
    Words others;
    Words given;
    for (size_t at = 0; at < flags_.size(); ++at) {
      const bool is_included = at > 0 && flags_[at - 1] == "-include";
      (is_source_file(flags_[at]) && !is_included ? others : given).push_back(flags_[at]);
    }
    int count = 0;
    const auto keep = [&](const Words& words) {
      must_run(words + Words{"-E", "-o", outputs.file(fmt::format("{}.ii", ++count))});
    };
    for (const std::string& each : Words{file} + others) keep(words_for(each, extra, given));
    if (language_ == Language::hip)
      keep(clang_words(emulator::amd_target(target_), Side::device, file) + given);
  }
  std::set<fs::path> texts;
  for (const fs::path& each : fs::directory_iterator(outputs.path())) {
    if (each.extension() == ".ii" || each.extension() == ".i") texts.insert(each);
  }
  if (texts.empty())
    throw CompileFailure{{.status = 1, .output = "its preprocessor wrote nothing"}};
  Scanner scanner(directory_.path(), language_ == Language::hip
                                         ? fs::canonical(emulator::shim_directory()).string()
                                         : "");
  for (const fs::path& text : texts) scanner.add(map_file(text).bytes);
  // Another source, a file of more flags, a plugin or a profile. The linker names its own.
  for (const std::string& flag : flags_) {
    const std::string named = flag.substr(flag.find_last_of("@=,") + 1);
    if (!flag.starts_with("-D") && !named.ends_with(".a") && !named.ends_with(".o") &&
        named.find(".so") == std::string::npos)
      scanner.add_file(named);
  }
  Preprocessed made = scanner.finish();
  made.system_files.erase(source_);
  made.own_files.insert(source_);
  return made;
}

ProcessResult Compiler::link_nothing(const Words& extra) const {
  // nvcc hands such a file straight to the host's compiler.
  const std::string file =
      directory_.file(language_ == Language::cuda ? "empty.cpp" : "empty" + extension());
  write_file(file, {"int nothing;\n"});
  Words given = flags_;
  std::erase_if(given, is_source_file);
  return run(words_for(file, library_words() + extra + Words{"-o", file + ".so"}, given));
}

ProcessResult Compiler::build_nothing() const {
  const std::string file = directory_.file("nothing" + extension());
  write_file(file, {"int nothing;\n"});
  return run(words_for(file, library_words() + Words{"-o", file + ".so"}, {}));
}

}  // namespace assay::harness
