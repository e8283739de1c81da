#include "runtime/harness/build.h"

#include <filesystem>
#include <fstream>

#include "backends/cuda/target.h"
#include "backends/hip/toolchain.h"
#include "emulator/cuda/exec.h"
#include "graph/dims.h"
#include "runtime/harness/hip.h"
#include "runtime/harness/protocol.h"
#include "support/hash.h"
#include "support/parallel.h"
#include "support/process.h"
#include "support/text.h"

namespace assay::harness {
namespace {

namespace fs = std::filesystem;
using Words = std::vector<std::string>;

constexpr double compiler_seconds = 1200;
constexpr size_t most_source_bytes = 64 << 20;
constexpr size_t most_message_bytes = 8000;

Words operator+(Words left, const Words& right) {
  left.insert(left.end(), right.begin(), right.end());
  return left;
}

bool mentions(const std::string& library, std::string_view symbol) {
  return map_file(library).bytes.find(symbol) != std::string_view::npos;
}

std::optional<std::string> find_compiler(Language language) {
  if (language == Language::hip) return find_clang();
  Words names = {"g++", "c++", "clang++"};
  if (language == Language::cuda)
    names = {"nvcc", environment("CUDA_HOME", "/usr/local/cuda") + "/bin/nvcc"};
  const std::string chosen = environment(language == Language::cuda ? "ASSAY_NVCC" : "ASSAY_CXX");
  for (const std::string& name : chosen.empty() ? names : Words{chosen}) {
    if (auto path = find_program(name)) return path;
  }
  return std::nullopt;
}

/// What -march=native depends on.
std::string processor_features() {
  std::ifstream lines("/proc/cpuinfo");
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with("flags") || line.starts_with("Features")) return line;
  }
  return "";
}

bool may_pass_32_bits(const Graph& graph) {
  const size_t count = graph.dims.size();
  const DimValues tops = nearest_dims(graph, FixedDims(count), DimValues(count, int64_t{1} << 40));
  const auto is_vast = [&](const auto& end) {
    return elements(graph[end.node].shape, tops) * sizeof(double) > INT32_MAX;
  };
  return std::ranges::any_of(graph.inputs, is_vast) || std::ranges::any_of(graph.outputs, is_vast);
}

/// From GCC's RTL, in which SI is 32 bits and DI is 64. A vector's lanes may be indices too.
NarrowIndices narrow_indices_in(const std::string& rtl) {
  const auto widens = [&](const std::string& how) {
    for (size_t at = rtl.find(how); at != std::string::npos; at = rtl.find(how, at + 1)) {
      const size_t operand = at + how.size();
      const size_t mode = rtl.find(':', rtl.find('(', operand));
      if (rtl.compare(operand, 2, "DI") != 0 && rtl[operand] != 'V') continue;
      if (std::string_view(rtl).substr(mode, rtl.find(' ', mode) - mode).ends_with("SI"))
        return true;
    }
    return false;
  };
  const auto has = [&](const char* text) { return rtl.find(text) != std::string::npos; };
  // A mask widens too, and a gather takes its indices as they are.
  if (!has("(insn") || widens("(zero_extend:") || has("[0xffffffff]")) return NarrowIndices::any;
  return widens("(sign_extend:") || has("UNSPEC_VSIB") || has("GATHER") ? NarrowIndices::only_signed
                                                                        : NarrowIndices::none;
}

/// Thrown where HIP source does not compile for the emulator.
struct NotEmulable {
  ProcessResult result;
};

class Builder {
 public:
  Builder(const Graph& graph, BuiltKernel& built, std::string compiler, const Cache& cache)
      : graph_(graph),
        built_(built),
        cache_(cache),
        compiler_(std::move(compiler)),
        path_(fs::absolute(built.source.path).lexically_normal()) {
    if (path_.find_first_of("\"\n") != std::string::npos)
      fail("{}: a kernel's path cannot hold a quote or a line break", printable(path_, 200));
    for (const std::string& flag : built.source.flags) {
      if (built.on_emulator && flag.find_first_of("$`") != std::string::npos) {
        fail("{} hands its flags to a shell, so '{}' cannot hold $ or `",
             is_hip() ? "hipcc" : "nvcc", printable(flag));
      }
    }
    flags_ = is_hip() ? without_targets(built.source.flags) : built.source.flags;
  }

  void run() {
    built_.files[path_] = built_.source.path;
    const std::string version = compile({"--version"}).output;
    const size_t line = is_cuda() ? version.find("release") : 0;
    built_.toolchain = (is_cuda() ? "nvcc " : "") + version.substr(std::min(line, version.size()),
                                                                   version.find('\n', line) - line);
    if (is_hip()) return run_for_hip();
    read_dependencies();
    add(Variant::plain, {});
    if (is_cuda()) return;
    if (may_pass_32_bits(graph_)) add_wrapping();
    const std::string& plain = built_.binaries[Variant::plain].path;
    std::vector<Variant> checked = {Variant::addresses};
    if (mentions(plain, "__kmpc_")) {
      built_.non_claims.emplace_back("races: the detector knows GCC's OpenMP only");
    } else if (mentions(plain, "GOMP_") || mentions(plain, "pthread_create") ||
               mentions(plain, "thrd_create") || mentions(plain, "_M_start_thread")) {
      checked.push_back(Variant::threads);
    } else {
      built_.has_one_thread = true;
    }
    if (mentions(plain, "GOMP_task"))
      built_.non_claims.emplace_back("races between OpenMP tasks, which the detector ran at once");
    for (const Variant variant : checked) built_.binaries[variant];
    parallel_for(std::ssize(checked), 1, default_threads(), [&](int64_t first, int64_t last, int) {
      for (int64_t i = first; i < last; ++i) add_sanitized(checked[i]);
    });
    for (const Variant variant : checked) {
      if (!built_.binaries[variant].path.empty()) continue;
      built_.binaries.erase(variant);
      built_.non_claims.emplace_back(
          variant == Variant::threads
              ? "races: the compiler has no ThreadSanitizer"
              : "stray reads near a buffer: the compiler has no AddressSanitizer");
    }
    built_.gcov = find_program(environment("ASSAY_GCOV", "gcov")).value_or("");
  }

 private:
  [[nodiscard]] bool is_cuda() const { return built_.language == Language::cuda; }
  [[nodiscard]] bool is_hip() const { return built_.language == Language::hip; }
  [[nodiscard]] const emulator::AmdTarget& amd() const {
    return emulator::amd_target(built_.target);
  }

  void run_for_hip() {
    std::optional<ProcessResult> failure;
    try {
      read_dependencies();
      add(Variant::plain, {});
    } catch (const NotEmulable& thrown) {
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

  [[nodiscard]] AmdVerdict amd_verdict(bool emulable) const {
    const std::optional<std::string> hipcc = hip::find_hipcc();
    if (!hipcc) return {.text = "hipcc was not found"};
    const std::string key =
        "hipcc-" + digest({key_, built_.target, program_fingerprint(*hipcc), join(flags_, "\n")});
    // Only then does the key cover every header.
    if (const auto kept = emulable ? cache_.read(key) : std::nullopt; kept && !kept->empty())
      return {static_cast<AmdVerdict::Outcome>(kept->front()), kept->substr(1)};
    AmdVerdict verdict = compile_for_target(*hipcc, amd(), unit("amd"), flags_, emulable);
    if (emulable && verdict.outcome == AmdVerdict::Outcome::compiled)
      cache_.write(key, static_cast<char>(verdict.outcome) + verdict.text);
    return verdict;
  }

  /// Compiles the device's half of HIP source. Returns the flags that put it into the host's.
  [[nodiscard]] Words with_device_code() const {
    const std::string ptx = built_.directory->file("device.ptx");
    const ProcessResult result =
        compile(clang_words(amd(), Side::device, unit("plain")) + Words{"-S", "-o", ptx} + flags_);
    if (result.status != 0) fail_to_compile(result);
    write_file(ptx, {read_file(ptx, SIZE_MAX) + '\0'});
    return {"-Xclang", "-fcuda-include-gpubinary", "-Xclang", ptx};
  }

  [[nodiscard]] ProcessResult compile(const Words& words) const {
    return run_process(Words{compiler_} + words, compiler_seconds);
  }

  /// A file that includes the user's, so that no path of theirs is on nvcc's command line.
  [[nodiscard]] std::string unit(const std::string& name, const std::string& after = "") const {
    std::string file = built_.directory->file(name + (is_hip()                         ? ".hip"
                                                      : is_cuda()                      ? ".cu"
                                                      : built_.language == Language::c ? ".c"
                                                                                       : ".cpp"));
    write_file(file, {fmt::format("#include \"{}\"\n{}", path_, after)});
    return file;
  }

  /// The user's flags come after these, and so override them.
  [[nodiscard]] Words words_for(const std::string& file, const Words& extra) const {
    const Words& given = flags_;
    if (is_hip()) return clang_words(amd(), Side::host, file) + extra + given;
    const auto unless_given = [&](const char* prefix, const std::string& flag) {
      const auto matches = [&](const std::string& word) {
        return word.starts_with(prefix) || word.starts_with(std::string("-") + prefix);
      };
      return std::ranges::any_of(given, matches) ? Words{} : Words{flag};
    };
    if (is_cuda()) {
      return Words{file, "-lineinfo", "--expt-relaxed-constexpr", "--extended-lambda",
                   "-Xcompiler=-fPIC"} +
             unless_given("-std", "-std=c++17") +
             unless_given("-arch", fmt::format("-gencode=arch=compute_{0},code=compute_{0}",
                                               cuda::target_named(built_.target).capability)) +
             extra + given;
    }
    const Words language = built_.language == Language::c ? Words{"-x", "c", file, "-x", "none"}
                                                          : Words{"-std=gnu++20", file};
    return language + Words{"-O2", "-march=native", "-fopenmp", "-fPIC"} + extra + given;
  }

  [[noreturn]] void fail_to_compile(const ProcessResult& result) const {
    if (is_hip()) throw NotEmulable{result};
    fail_with(result);
  }

  [[noreturn]] void fail_with(const ProcessResult& result) const {
    std::string output = built_.with_short_paths(result.output);
    // Our own file, which includes theirs, is of no interest.
    for (size_t at = 0; (at = output.find(built_.directory->path())) != std::string::npos;) {
      const size_t start = output.rfind('\n', at) + 1;
      output.erase(start, std::min(output.find('\n', at), output.size() - 1) + 1 - start);
    }
    fail("{} {}:\n{}", built_.source.path,
         result.timed_out ? "took too long to compile" : "does not compile",
         output.substr(0, most_message_bytes));
  }

  /// The cache's key covers every header, and the source's hash those that are the user's own.
  void read_dependencies() {
    const auto listing_of = [&](const Words& words) {
      const std::string file = built_.directory->file("headers");
      const ProcessResult result = compile(words + Words{"-M", "-MF", file});
      if (result.status != 0) fail_to_compile(result);
      return read_file(file, most_source_bytes);
    };
    std::string listing = listing_of(words_for(unit("unit"), {}));
    if (is_hip()) listing += listing_of(clang_words(amd(), Side::device, unit("unit")) + flags_);
    const std::string toolkit = is_hip() ? fs::canonical(emulator::stand_in_directory())
                                         : fs::canonical(compiler_).parent_path().parent_path();
    std::string all =
        program_fingerprint(compiler_) + (built_.on_emulator ? "" : processor_features());
    std::string own(map_file(path_).bytes);
    for (const std::string& word : split_listing(listing)) {
      if (!fs::is_regular_file(word) || word.starts_with(built_.directory->path())) continue;
      const std::string file = fs::absolute(word).lexically_normal();
      const std::string hash = digest({map_file(file).bytes});
      all += hash;
      const bool foreign =
          (file.starts_with("/usr/") &&
           !file.starts_with(fs::path(path_).parent_path().string())) ||
          (built_.on_emulator && fs::canonical(file).string().starts_with(toolkit + '/'));
      if (!foreign && built_.files.emplace(file, fs::proximate(file)).second) own += hash;
    }
    built_.source_hash = digest({own});
    key_ = digest({all, own, path_, signature_check(graph_, built_.source.entry, built_.language)});
  }

  /// The words of a rule for make.
  static Words split_listing(const std::string& text) {
    Words words(1);
    for (size_t at = 0; at < text.size(); ++at) {
      const bool escapes = (text[at] == '\\' || text[at] == '$') && at + 1 < text.size() &&
                           std::string_view(" #$").find(text[at + 1]) != std::string_view::npos;
      if (escapes) {
        words.back() += text[++at];
      } else if (text[at] == ' ' || text[at] == '\n') {
        words.emplace_back();
      } else {
        words.back() += text[at];
      }
    }
    return words;
  }

  /// What is linked in from elsewhere is not in the key.
  [[nodiscard]] bool may_cache() const {
    return std::ranges::none_of(built_.source.flags, [](const std::string& word) {
      return !word.starts_with('-') || word.starts_with("-l") || word.starts_with("-Wl") ||
             word.starts_with("-Xlinker");
    });
  }

  /// Compiles with the check of the signature. That cannot see an entry in a namespace.
  void link(const std::string& name, const Words& flags, bool checks) {
    const std::string check =
        checks ? signature_check(graph_, built_.source.entry, built_.language) : "";
    const ProcessResult first = compile(words_for(unit(name, check), flags));
    if (first.status == 0) return;
    const ProcessResult alone = checks ? compile(words_for(unit(name), flags)) : first;
    if (alone.status != 0) fail_to_compile(alone);
    if (first.output.find(signature_marker) != std::string::npos) {
      fail("{}: {} does not match the graph file, which asks for\n  {};", built_.source.path,
           built_.source.entry, built_.signature);
    }
    built_.non_claims.emplace_back("that the entry's parameters match the graph file");
    unchecked_ = true;
  }

  /// Returns its notes, if it has any.
  std::string add(Variant variant, const Words& extra) {
    const std::string name(name_of(variant));
    const std::string library = built_.directory->file(name + ".so");
    const Words flags = extra + (is_cuda() ? Words{"-shared", "-cudart=none"} : Words{"-shared"});
    const std::string key =
        "user-" + digest({key_, built_.signature, join(words_for("", flags), "\n")});
    // What the compiler writes beside the library is kept with it.
    const std::string_view notes_ending = contains(extra, "--coverage")          ? ".gcno"
                                          : contains(extra, "-fdump-rtl-expand") ? ".expand"
                                                                                 : "";
    const auto kept = may_cache() ? cache_.read(key) : std::nullopt;
    auto notes = kept && !notes_ending.empty() ? cache_.read(key + "-notes") : std::string();
    if (kept && notes) {
      write_file(library, {*kept});
    } else {
      link(name, flags + (is_hip() ? with_device_code() : Words{}) + Words{"-o", library},
           variant == Variant::plain);
      notes = "";
      for (const auto& entry : fs::directory_iterator(built_.directory->path())) {
        const std::string file = entry.path().filename();
        if (!notes_ending.empty() && file.starts_with(name) && file.ends_with(notes_ending))
          *notes += map_file(entry.path()).bytes;
      }
      if (!notes_ending.empty()) cache_.write(key + "-notes", *notes);
      if (!unchecked_) cache_.write(key, map_file(library).bytes);
    }
    built_.binaries[variant].path = library;
    return *notes;
  }

  /// Only a kernel that widens a 32-bit integer is worth the time of 2^31 elements.
  void add_wrapping() {
    const bool has_rtl = built_.toolchain.find("clang") == std::string::npos;
    built_.narrow_indices = narrow_indices_in(
        add(Variant::wrapping, has_rtl ? Words{"-fwrapv", "-fdump-rtl-expand"} : Words{"-fwrapv"}));
  }

  void add_sanitized(Variant variant) {
    const bool threads = variant == Variant::threads;
    const std::string answer =
        compile({threads ? "-print-file-name=libtsan.so" : "-print-file-name=libasan.so"}).output;
    const std::string runtime = answer.substr(0, answer.find('\n'));
    if (!runtime.starts_with('/') || !fs::exists(runtime)) return;
    built_.binaries[variant].sanitizer = runtime;
    if (threads) {
      add(variant, {"-g", "-fsanitize=thread", "-Wno-tsan",
                    "-Wl,--wrap=" + join(split_words(std::string(wrapped_openmp)), ",--wrap=")});
      return;
    }
    // With less optimisation, a stray read whose value is dropped is still made. Variables start as
    // a pattern, so that one which was never set spoils the result.
    built_.coverage_notes =
        add(variant, {"-g", "-O1", "-fsanitize=address,alignment", "-fno-omit-frame-pointer",
                      "-ftrivial-auto-var-init=pattern", "--coverage", "-fprofile-update=single"});
  }

  const Graph& graph_;
  BuiltKernel& built_;
  const Cache& cache_;
  std::string compiler_;
  std::string path_;
  Words flags_;
  std::string key_;
  bool unchecked_ = false;
};

void take_library(BuiltKernel& built, std::string_view bytes) {
  if (!bytes.starts_with("\177ELF")) fail("{}: this is not a shared library", built.source.path);
  if (!built.source.flags.empty())
    fail("{} is compiled already, so -I, -D and --cflags would do nothing", built.source.path);
  built.source_hash = digest({bytes});
  built.binaries[Variant::plain].path = fs::absolute(built.source.path);
  built.non_claims = {
      "that the entry's parameters match the graph file, which a library does not say"};
  if (built.on_emulator) return;
  built.non_claims.insert(
      built.non_claims.end(),
      {"stray reads that reach no guard page and change no result, and any stray access to the "
       "library's own memory: only a source can run under AddressSanitizer",
       "races that changed no result: only a source can run under the race detector",
       "which lines ran"});
}

void take_python(BuiltKernel& built, std::string_view bytes) {
  if (!built.source.flags.empty())
    fail("{} is Python, so -I, -D and --cflags would do nothing", built.source.path);
  built.source_hash = digest({bytes});
  built.binaries[Variant::plain].path = built.source.path;
  built.files[fs::absolute(built.source.path).lexically_normal()] = built.source.path;
  built.python = std::make_shared<PythonHost>(built.source.path, built.source.entry);
  built.toolchain = "Python";
  settle_python_venue(built, built.python->has_triton());
}

}  // namespace

void settle_python_venue(BuiltKernel& built, bool launches) {
  const std::string& target = built.source.target;
  built.on_emulator = launches;
  built.backend = launches ? "cuda" : "cpu";
  built.target = launches ? cuda::target_named(target.empty() ? "sm_80" : target).name() : "";
  built.non_claims = {"the modules that it imports, which its hash does not cover",
                      "sizes that are too large to run whole, and so 32-bit overflow"};
  if (!launches) built.non_claims.emplace_back("stray accesses and races that changed no result");
}

std::string BuiltKernel::with_short_paths(std::string text) const {
  for (const auto& [real, shown] : files) {
    for (size_t at = text.find(real); at != std::string::npos;
         at = text.find(real, at + shown.size()))
      text.replace(at, real.size(), shown);
  }
  return text;
}

BuiltKernel build(const Graph& graph, const KernelSource& source, const Cache& cache) {
  const std::string& entry = source.entry;
  const auto is_letter = [](unsigned char each) { return std::isalnum(each) != 0 || each == '_'; };
  if (entry.empty() || std::isdigit(entry[0]) != 0 || !std::ranges::all_of(entry, is_letter))
    fail("--entry '{}' is not the name of a C function", printable(entry));
  if (!source.path.ends_with(".py") && parameter_names(graph).size() > most_arguments)
    fail("a kernel may take at most {} parameters", most_arguments);
  const auto check_port = [&](const auto& end) {
    if (!graph[end.node].domain.has_handles()) return;
    throw Error(
        graph.source, end.place,
        fmt::format("a kernel's pointer cannot hold {}; it can hold mod, gf, and zp below 2^63",
                    graph[end.node].type_name()));
  };
  std::ranges::for_each(graph.inputs, check_port);
  std::ranges::for_each(graph.outputs, check_port);
  const MappedFile file = map_file(source.path);
  BuiltKernel built{source, language_of(source.path)};
  if (built.language == Language::python) {
    take_python(built, file.bytes);
    return built;
  }
  const auto holds = [&](std::string_view section) {
    return built.language == Language::library &&
           file.bytes.find(section) != std::string_view::npos;
  };
  const Language language = holds(".nv_fatbin")    ? Language::cuda
                            : holds(".hip_fatbin") ? Language::hip
                                                   : built.language;
  built.signature = signature_text(graph, entry, language);
  built.on_emulator = language == Language::cuda || language == Language::hip;
  if (language == Language::cuda) {
    built.backend = "cuda";
    built.target = cuda::target_named(source.target.empty() ? "sm_80" : source.target).name();
  } else if (language == Language::hip) {
    built.backend = "hip";
    built.target =
        emulator::amd_target(source.target.empty() ? emulator::usual_amd_target : source.target)
            .name;
  } else if (!source.target.empty()) {
    fail("a host kernel takes no --target; --cflags can give another -march");
  }
  built.directory = std::make_shared<TemporaryDirectory>();
  if (language == Language::hip && built.language == Language::library) {
    built.unsupported = {"kernel", "hip", Reason::no_kernel,
                         "the emulator does not run AMD's machine code; give the .hip source"};
  } else if (built.language == Language::library) {
    take_library(built, file.bytes);
  } else if (const auto compiler = find_compiler(built.language)) {
    Builder(graph, built, *compiler, cache).run();
  } else {
    built.unsupported = {"kernel", built.backend, Reason::no_toolchain,
                         language == Language::hip
                             ? "Clang 17 or later was not found; install it, or set ASSAY_CLANG"
                         : language == Language::cuda
                             ? "nvcc was not found; install the CUDA toolkit, or set ASSAY_NVCC"
                             : "no C++ compiler was found; install g++ or set ASSAY_CXX"};
  }
  return built;
}

std::vector<std::string> split_words(const std::string& text) {
  Words words;
  bool inside = false;
  char quote = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    if (quote == 0 && std::isspace(static_cast<unsigned char>(letter)) != 0) {
      inside = false;
      continue;
    }
    if (!std::exchange(inside, true)) words.emplace_back();
    if (letter == '\\' && quote != '\'' && at + 1 < text.size()) {
      words.back() += text[++at];
    } else if (letter == quote || (quote == 0 && (letter == '"' || letter == '\''))) {
      quote = quote == 0 ? letter : '\0';
    } else {
      words.back() += letter;
    }
  }
  if (quote != 0) fail("'{}' has a quote that is not closed", printable(text));
  return words;
}

}  // namespace assay::harness
