#include "validation/toolchains/build.h"

#include <atomic>
#include <filesystem>
#include <fstream>
#include <mutex>
#include <sstream>

#include "backends/cuda/target.h"
#include "backends/hip/toolchain.h"
#include "evidence/record/sources.h"
#include "graph/dims.h"
#include "support/hash.h"
#include "support/parallel.h"
#include "support/process.h"
#include "support/text.h"
#include "validation/executors/protocol.h"
#include "validation/toolchains/compiler.h"
#include "validation/toolchains/hip.h"
#include "validation/toolchains/loaded.h"
#include "validation/toolchains/ptxas.h"
#include "validation/toolchains/symbols.h"

namespace assay::harness {
namespace {

namespace fs = std::filesystem;

constexpr int most_attempts = 3;
constexpr size_t most_message_bytes = 8000;

bool mentions(const std::string& library, std::string_view symbol) {
  return map_file(library).bytes.find(symbol) != std::string_view::npos;
}

bool may_pass_32_bits(const Graph& graph) {
  const size_t count = graph.dims.size();
  const DimValues tops = nearest_dims(graph, FixedDims(count), DimValues(count, int64_t{1} << 40));
  const auto is_huge = [&](const auto& end) {
    return elements(graph[end.node].shape, tops) * sizeof(double) > INT32_MAX;
  };
  return std::ranges::any_of(graph.inputs, is_huge) || std::ranges::any_of(graph.outputs, is_huge);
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

/// The inputs that a linker's --dependency-file names, each again as a target on a line of its own.
std::set<std::string> linker_inputs(const std::string& listing) {
  std::set<std::string> files;
  std::ifstream lines(listing);
  for (std::string line; std::getline(lines, line);) {
    if (!line.ends_with(':')) continue;
    line.pop_back();
    std::error_code unseen;
    // LLVM's escapes spaces, and GNU's does not.
    if (!fs::exists(line, unseen)) std::erase(line, '\\');
    if (fs::is_regular_file(line, unseen) && !is_runtime_library(line))
      files.insert(whole_path(line));
  }
  return files;
}

/// With each path from the kernel's folder, so that they serve in any copy of the checkout.
Words portable_flags(const KernelSource& source) {
  Words flags = source.flags;
  const Words searching = {"-I", "-L", "-isystem", "-iquote", "-idirafter"};
  for (size_t at = 0; at < flags.size(); ++at) {
    std::string& flag = flags[at];
    const auto prefix = std::ranges::find_if(
        searching, [&](const std::string& each) { return flag.starts_with(each) && flag != each; });
    std::error_code unseen;
    if (prefix != searching.end()) {
      flag = *prefix + path_from_kernel(flag.substr(prefix->size()), source.path);
    } else if ((at > 0 && contains(searching, flags[at - 1])) ||
               fs::is_regular_file(flag, unseen)) {
      flag = path_from_kernel(flag, source.path);
    }
  }
  return flags;
}

class Builder {
 public:
  Builder(const Graph& graph, UserKernel& built, std::string compiler, const Cache& cache)
      : graph_(graph),
        built_(built),
        cache_(cache),
        compiler_(std::move(compiler), built.language, built.source, built.target,
                  *built.directory) {}

  /// Returns false, and keeps nothing, if a file changed meanwhile.
  bool run() {
    built_.files[compiler_.source()] = built_.source.path;
    built_.sources = {source_of("kernel", built_.source.path)};
    built_.toolchain = compiler_.release();
    built_.has_machine_code = compiler_.makes_machine_code();
    try {
      is_hip() ? build_for_hip() : build_all();
      if (built_.unsupported) return true;
      if (!is_settled()) return false;
    } catch (const CompileFailure& failure) {
      blame(failure.result);
      return true;
    }
    for (const auto& [key, content] : fresh_) cache_.write(key, content);
    record_build();
    return true;
  }

 private:
  [[nodiscard]] bool is_cuda() const { return built_.language == Language::cuda; }
  [[nodiscard]] bool is_hip() const { return built_.language == Language::hip; }
  [[nodiscard]] const emulator::AmdTarget& amd() const {
    return emulator::amd_target(built_.target);
  }

  void build_all() {
    read_sources();
    add(Variant::plain, {});
    if (built_.on_emulator) return;
    if (may_pass_32_bits(graph_)) add_wrapping();
    const Abilities can = abilities_of(built_.binaries[Variant::plain].path);
    std::vector<Variant> checked = {Variant::addresses};
    if (can.llvm_openmp) {
      built_.non_claims.emplace_back("races: the detector knows GCC's OpenMP only");
    } else if (can.gnu_threads) {
      checked.push_back(Variant::threads);
    }
    if (can.openmp_tasks)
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

  void build_for_hip() {
    std::optional<ProcessResult> failure;
    try {
      build_all();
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

  /// Compiles the device's half of HIP source. Returns the flags that put it into the host's.
  [[nodiscard]] Words with_device_code() const {
    const std::string ptx = built_.directory->file("device.ptx");
    ProcessResult result =
        compiler_.run(compiler_.device_words_for(compiler_.unit("plain")) + Words{"-S", "-o", ptx});
    if (result.status != 0) throw CompileFailure{std::move(result)};
    write_file(ptx, {read_file(ptx, SIZE_MAX) + '\0'});
    return {"-Xclang", "-fcuda-include-gpubinary", "-Xclang", ptx};
  }

  /// The source is at fault only if the compiler can build an empty one.
  void blame(const ProcessResult& failure) {
    if (failure.timed_out || is_shortage(failure.output) || is_hip()) fail_with(failure);
    const ProcessResult trial = compiler_.build_nothing();
    if (trial.status == 0) fail_with(failure);
    built_.unsupported = {
        "kernel", built_.backend, Reason::no_toolchain,
        "the compiler cannot build even an empty source: " + first_error(trial.output)};
  }

  [[noreturn]] void fail_with(const ProcessResult& result) const {
    std::string output = built_.with_short_paths(result.output);
    if (is_shortage(output))
      fail("{} cannot be built on this machine:\n{}", built_.source.path,
           output.substr(0, most_message_bytes));
    // Our own file, which includes theirs, is of no interest.
    for (size_t at = 0; (at = output.find(built_.directory->path())) != std::string::npos;) {
      const size_t start = output.rfind('\n', at) + 1;
      output.erase(start, std::min(output.find('\n', at), output.size() - 1) + 1 - start);
    }
    // ptxas names a temporary file before each of its messages.
    for (size_t at = 0; (at = output.find(".ptx, line ")) != std::string::npos;) {
      const size_t start = output.rfind('\n', at) + 1;
      output.replace(start, std::min(output.find(';', at), output.size() - 1) + 1 - start, "ptxas");
    }
    const bool is_ptxas = output.find("ptxas") != std::string::npos;
    fail("{} {}{}:\n{}", built_.source.path,
         result.timed_out ? "took too long to compile" : "does not compile",
         is_cuda() && is_ptxas ? " for " + built_.target : "",
         output.substr(0, most_message_bytes));
  }

  void read_sources() {
    constexpr size_t most_header_bytes = 1 << 20;
    text_ = compiler_.preprocess("unit");
    size_t bytes = 0;
    for (const std::string& file : text_.own_files) {
      const auto [entry, fresh] = built_.files.emplace(file, fs::proximate(file));
      if (!fresh) continue;
      SourceRecord& header = built_.sources.emplace_back(source_of("header", entry->second));
      bytes += header.text.size();
      if (bytes > most_header_bytes) header.text.clear();
    }
    built_.record = {built_.source.path,   built_.target,
                     compiler_.platform(), compiler_.commands().options,
                     text_.portable_hash,  portable_flags(built_.source)};
    built_.key =
        digest({text_.hash, hashes_of_sources(), built_.record.platform, built_.record.options,
                compiler_.commands().programs, join(compiler_.words_for("", {}), "\n"),
                built_.signature, signature_check(graph_, built_.source.entry, built_.language)});
  }

  [[nodiscard]] std::string hashes_of_sources() const {
    return join(built_.sources, "", [](const SourceRecord& each) { return each.hash; });
  }

  /// The key has nothing of what the linker or the assembler reads, so such a build is not kept.
  [[nodiscard]] bool may_cache() const { return linked_.empty() && !text_.embeds_files; }

  void keep(const std::string& key, std::string_view content) {
    const std::scoped_lock lock(mutex_);
    fresh_[key] = content;
  }

  /// Whether all that was built and hashed is of one state of the files.
  [[nodiscard]] bool is_settled() const {
    const auto has_changed = [&](const std::set<std::string>& files) {
      return std::ranges::any_of(
          files, [&](const std::string& file) { return has_changed_since(file, built_.began); });
    };
    if (has_changed(text_.own_files) || has_changed(text_.system_files) || has_changed(linked_) ||
        !std::ranges::all_of(built_.sources, is_current))
      return false;
    // A file that is new may have come before one of those.
    return !has_compiled_ || compiler_.preprocess("unit").hash == text_.hash;
  }

  void record_build() {
    built_.source_hash = digest({hashes_of_sources(), text_.portable_hash, built_.record.options});
    if (!may_cache())
      built_.key = digest({built_.key, file_hash(built_.binaries[Variant::plain].path)});
    for (const fs::path library : linked_) {
      for (const std::string& flag : built_.source.flags) {
        if (!flag.starts_with("-L")) continue;
        const fs::path rival = flag.substr(2) / library.filename();
        if (std::error_code unseen; fs::exists(rival, unseen)) break;
        built_.record.absent.push_back(path_from_kernel(rival, built_.source.path));
      }
    }
  }

  /// Compiles with the check of the signature. That cannot see an entry in a namespace.
  void link(const std::string& name, const Words& flags, bool checks) {
    const std::string check =
        checks ? signature_check(graph_, built_.source.entry, built_.language) : "";
    has_compiled_ = true;
    const ProcessResult first =
        compiler_.run(compiler_.words_for(compiler_.unit(name, check), flags));
    if (first.status == 0) return;
    ProcessResult alone = checks && !is_shortage(first.output)
                              ? compiler_.run(compiler_.words_for(compiler_.unit(name), flags))
                              : first;
    if (alone.status != 0) throw CompileFailure{std::move(alone)};
    if (first.output.find(signature_marker) != std::string::npos) {
      fail("{}: {} does not match the graph file, which asks for\n  {};", built_.source.path,
           built_.source.entry, built_.signature);
    }
    built_.non_claims.emplace_back("that the entry's parameters match the graph file");
    unchecked_ = true;
  }

  void link_plain(const Words& flags) {
    const std::string listing = built_.directory->file("linked");
    const std::string flag = "--dependency-file=" + listing;
    link("plain", flags + Words{"-Xlinker", is_cuda() ? '"' + flag + '"' : flag}, true);
    if (!fs::exists(listing)) fail("{}: its linker did not list its inputs", built_.source.path);
    linked_ = linker_inputs(listing);
    const std::string workspace = whole_path(built_.directory->path());
    std::erase_if(linked_, [&](const std::string& file) { return file.starts_with(workspace); });
    for (const std::string& file : linked_)
      built_.sources.push_back(source_of("library", short_path(file)));
  }

  /// Returns its notes, if it has any.
  std::string add(Variant variant, const Words& extra) {
    const std::string name(name_of(variant));
    const std::string library = built_.directory->file(name + ".so");
    const Words flags = extra + compiler_.library_words();
    // A sanitizer defines macros of its own.
    const bool is_sanitized = variant == Variant::addresses || variant == Variant::threads;
    const std::string key =
        "user-" + digest({built_.key, join(flags, "\n"),
                          is_sanitized ? compiler_.preprocess(name, extra).hash : ""});
    // What the compiler writes beside the library is kept with it.
    const std::string_view notes_ending = contains(extra, "--coverage")          ? ".gcno"
                                          : contains(extra, "-fdump-rtl-expand") ? ".expand"
                                                                                 : "";
    const auto kept = may_cache() ? cache_.read(key) : std::nullopt;
    auto notes = kept && !notes_ending.empty() ? cache_.read(key + "-notes") : std::string();
    if (kept && notes) {
      write_file(library, {*kept});
    } else {
      const Words words = flags + (is_hip() ? with_device_code() : Words{}) + Words{"-o", library};
      variant == Variant::plain ? link_plain(words) : link(name, words, false);
      notes = "";
      for (const auto& entry : fs::directory_iterator(built_.directory->path())) {
        const std::string file = entry.path().filename();
        if (!notes_ending.empty() && file.starts_with(name) && file.ends_with(notes_ending))
          *notes += map_file(entry.path()).bytes;
      }
      if (may_cache() && !notes_ending.empty()) keep(key + "-notes", *notes);
      if (may_cache() && !unchecked_) keep(key, map_file(library).bytes);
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
        compiler_.run({threads ? "-print-file-name=libtsan.so" : "-print-file-name=libasan.so"})
            .output;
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
  UserKernel& built_;
  const Cache& cache_;
  Compiler compiler_;
  Preprocessed text_;
  std::set<std::string> linked_;  ///< But for the runtime's libraries.
  std::mutex mutex_;
  std::map<std::string, std::string>
      fresh_;  ///< For the cache, once the build is known to be good.
  std::atomic<bool> has_compiled_ = false;
  bool unchecked_ = false;
};

void take_library(UserKernel& built, std::string_view bytes) {
  if (!bytes.starts_with("\177ELF")) fail("{}: this is not a shared library", built.source.path);
  if (!built.source.flags.empty())
    fail("{} is compiled already, so -I, -D and --cflags would do nothing", built.source.path);
  built.key = built.source_hash = digest({bytes});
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

void take_python(UserKernel& built, std::string_view bytes) {
  if (!built.source.flags.empty())
    fail("{} is Python, so -I, -D and --cflags would do nothing", built.source.path);
  built.source_hash = digest({bytes});
  built.binaries[Variant::plain].path = built.source.path;
  built.files[fs::absolute(built.source.path).lexically_normal()] = built.source.path;
  built.toolchain = "Python";
  try {
    built.python = std::make_shared<PythonHost>(built.source.path, built.source.entry,
                                                built.directory->file(python_log));
  } catch (const NoPython& lack) {
    built.unsupported = {"kernel", built.backend, Reason::no_toolchain, lack.what()};
    return;
  }
  if (!built.python->has_read_the_file()) built.record.platform = digest({"a caller's function"});
  settle_python_target(built, built.python->has_triton());
}

}  // namespace

bool is_shortage(const std::string& message) {
  Words signs = {"cannot start a process",
                 "would start no more threads",
                 "too many open files",
                 "out of memory",
                 "Killed signal",
                 "File size limit exceeded",
                 "bad_alloc"};
  for (const int code : {ENOSPC, EDQUOT, EFBIG, EROFS, ENOMEM, EMFILE, ENFILE, EAGAIN})
    signs.push_back(std::generic_category().message(code));
  std::istringstream lines(message);
  for (std::string line; std::getline(lines, line);) {
    const auto is_said = [&](const std::string& sign) {
      return line.find(sign) != std::string::npos;
    };
    // A compiler indents the source that it quotes.
    if (!line.starts_with(' ') && std::ranges::any_of(signs, is_said)) return true;
  }
  return false;
}

void settle_python_target(UserKernel& built, bool launches) {
  const std::string& target = built.source.target;
  built.on_emulator = launches;
  built.backend = launches ? "cuda" : "cpu";
  built.target = launches ? cuda::target_named(target.empty() ? "sm_80" : target).name() : "";
  built.non_claims = {"what it reads as it runs, other than modules and libraries",
                      "sizes that are too large to run whole, and so 32-bit overflow"};
  if (!launches) built.non_claims.emplace_back("stray accesses and races that changed no result");
}

std::string UserKernel::with_short_paths(std::string text) const {
  for (const auto& [real, shown] : files) {
    for (size_t at = text.find(real); at != std::string::npos;
         at = text.find(real, at + shown.size()))
      text.replace(at, real.size(), shown);
  }
  return text;
}

UserKernel build(const Graph& graph, const KernelSource& source, const Cache& cache) {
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
  const FileTime began = FileTime::clock::now();
  const MappedFile file = map_file(source.path);
  UserKernel built{source, language_of(source.path)};
  built.began = began;
  built.sources = {source_of("kernel", source.path, file.bytes)};
  built.record.kernel = source.path;
  built.directory = std::make_shared<TemporaryDirectory>();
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
  if (language == Language::hip && built.language == Language::library) {
    built.unsupported = {"kernel", "hip", Reason::no_kernel,
                         "the emulator does not run AMD's machine code; give the .hip source"};
  } else if (built.language == Language::library) {
    take_library(built, file.bytes);
    if (built.on_emulator) assemble_library(built, file.bytes, cache);
  } else if (const auto compiler = Compiler::find(built.language)) {
    for (int attempt = 0; attempt < most_attempts; ++attempt) {
      UserKernel made = built;
      made.began = FileTime::clock::now();
      made.directory = std::make_shared<TemporaryDirectory>();
      if (Builder(graph, made, *compiler, cache).run()) return made;
    }
    throw Interference(source.path + " or a file that it needs kept changing while it was built");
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
