#include "validation/toolchains/source_builder.h"

#include <filesystem>
#include <fstream>
#include <sstream>

#include "evidence/record/sources.h"
#include "support/hash.h"
#include "support/text.h"
#include "validation/executors/protocol.h"
#include "validation/toolchains/loaded.h"

namespace assay::harness {
namespace {

namespace fs = std::filesystem;

constexpr size_t most_message_bytes = 8000;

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

/// Of the list of what this very library was linked with.
std::string linked_key(const std::string& key, std::string_view library) {
  return "linked-" + digest({key, library});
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

}  // namespace

SourceBuilder::SourceBuilder(const Graph& graph, UserKernel& built, std::string compiler,
                             const Cache& cache)
    : graph_(graph),
      built_(built),
      cache_(cache),
      compiler_(std::move(compiler), built.language, built.source, built.target, *built.directory) {
}

bool SourceBuilder::run() {
  built_.files[compiler_.source()] = built_.source.path;
  built_.sources = {source_of("kernel", built_.source.path)};
  built_.toolchain = compiler_.release();
  built_.has_machine_code = compiler_.makes_machine_code();
  try {
    build_variants();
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

void SourceBuilder::blame(const ProcessResult& failure) {
  if (failure.timed_out || is_shortage(failure.output)) fail_with(failure);
  const ProcessResult trial = compiler_.build_nothing();
  if (trial.status == 0) fail_with(failure);
  built_.unsupported = {
      "kernel", built_.backend, Reason::no_toolchain,
      "the compiler cannot build even an empty source: " + first_error(trial.output)};
}

void SourceBuilder::fail_with(const ProcessResult& result) const {
  std::string output = built_.with_short_paths(result.output);
  if (is_shortage(output))
    fail("{} cannot be built on this machine:\n{}", built_.source.path,
         output.substr(0, most_message_bytes));
  // Our own file, which includes theirs, is of no interest, unless theirs ends in mid-statement.
  std::string in_ours;
  for (size_t at = 0; (at = output.find(built_.directory->path())) != std::string::npos;) {
    const size_t start = output.rfind('\n', at) + 1;
    const size_t length = std::min(output.find('\n', at), output.size() - 1) + 1 - start;
    if (const size_t error = output.find("error", at); in_ours.empty() && error < start + length)
      in_ours = output.substr(error, start + length - error);
    output.erase(start, length);
  }
  if (!in_ours.empty() && output.find("error") == std::string::npos)
    output = fmt::format("{}: at its end, where a brace or a semicolon may be missing: {}",
                         built_.source.path, in_ours);
  // ptxas names a temporary file before each of its messages.
  for (size_t at = 0; (at = output.find(".ptx, line ")) != std::string::npos;) {
    const size_t start = output.rfind('\n', at) + 1;
    output.replace(start, std::min(output.find(';', at), output.size() - 1) + 1 - start, "ptxas");
  }
  const bool is_ptxas = output.find("ptxas") != std::string::npos;
  fail("{} {}{}:\n{}", built_.source.path,
       result.timed_out ? "took too long to compile" : "does not compile",
       is_ptxas && built_.on_emulator ? " for " + built_.target : "",
       output.substr(0, most_message_bytes));
}

void SourceBuilder::read_sources() {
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

std::string SourceBuilder::hashes_of_sources() const {
  return join(built_.sources, "", [](const SourceRecord& each) { return each.hash; });
}

void SourceBuilder::keep(const std::string& key, std::string_view content) {
  const std::scoped_lock lock(mutex_);
  fresh_[key] = content;
}

bool SourceBuilder::is_settled() const {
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

void SourceBuilder::record_build() {
  built_.source_hash = digest({hashes_of_sources(), text_.portable_hash, built_.record.options});
  built_.passing = passing_in(map_file(built_.binaries[Variant::plain].path).bytes);
  if (std::ranges::count(built_.passing, 'f') > static_cast<ptrdiff_t>(most_floats_by_value))
    fail("{}: at most {} floats may go by value", built_.source.path, most_floats_by_value);
  built_.key = digest({built_.key, linked_hashes_});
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

Words SourceBuilder::linker_words(const Words& flags) const {
  Words words;
  for (const std::string& flag : flags) words = words + Words{"-Xlinker", for_linker(flag)};
  return words;
}

void SourceBuilder::link(const std::string& name, const Words& given, bool checks) {
  // Only what the entry reaches is kept, so the rest may need libraries that are not here. Its name
  // in C++ stays too, for the message about extern "C".
  const std::string exports = built_.directory->file(name + ".exports");
  write_file(exports,
             {fmt::format("{{ global: {0}; _Z{1}{0}*; {2}; local: *; }};\n", built_.source.entry,
                          built_.source.entry.size(), passing_symbol)});
  const std::string to_host = built_.language == Language::cuda ? "-Xcompiler=" : "";
  const Words flags = given + Words{to_host + "-ffunction-sections", to_host + "-fdata-sections"} +
                      linker_words({"--gc-sections", "-zlazy", "--version-script=" + exports});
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

std::set<std::string> SourceBuilder::inputs_listed_in(const std::string& listing) const {
  std::set<std::string> files = linker_inputs(listing);
  const std::string workspace = whole_path(built_.directory->path());
  std::erase_if(files, [&](const std::string& file) { return file.starts_with(workspace); });
  return files;
}

void SourceBuilder::note_linked(std::set<std::string> files) {
  linked_ = std::move(files);
  linked_hashes_.clear();
  std::erase_if(built_.sources, [](const SourceRecord& each) { return each.role == "library"; });
  for (const std::string& file : linked_) {
    const SourceRecord& source =
        built_.sources.emplace_back(source_of("library", short_path(file)));
    linked_hashes_ += fmt::format("{} {}\n", source.hash, file);
  }
}

void SourceBuilder::link_plain(const Words& flags) {
  const std::string listing = built_.directory->file("linked");
  link("plain", flags + linker_words({"--dependency-file=" + listing}), true);
  if (!fs::exists(listing)) fail("{}: its linker did not list its inputs", built_.source.path);
  note_linked(inputs_listed_in(listing));
}

bool SourceBuilder::links_as_before(const std::string& hashes) {
  if (hashes.empty()) return true;
  std::set<std::string> before;
  std::istringstream lines(hashes);
  for (std::string line; std::getline(lines, line);) {
    std::error_code unseen;
    if (!fs::is_regular_file(*before.insert(line.substr(digest_length + 1)).first, unseen))
      return false;
  }
  // Only the linker knows where it would find each library now, and an empty source is quick to
  // link.
  const std::string listing = built_.directory->file("linked-again");
  if (compiler_.link_nothing(linker_words({"--dependency-file=" + listing})).status != 0 ||
      !std::ranges::includes(before, inputs_listed_in(listing)))
    return false;
  note_linked(std::move(before));
  return linked_hashes_ == hashes;
}

std::string SourceBuilder::add(Variant variant, const Words& extra) {
  const std::string name(name_of(variant));
  const std::string library = built_.directory->file(name + ".so");
  const Words flags = extra + compiler_.library_words();
  // A sanitizer defines macros of its own.
  const bool is_sanitized =
      variant == Variant::addresses || variant == Variant::threads || variant == Variant::traced;
  const std::string key =
      "user-" + digest({built_.key, linked_hashes_, join(flags, "\n"),
                        is_sanitized ? compiler_.preprocess(name, extra).hash : ""});
  // What the compiler writes beside the library is kept with it.
  const std::string_view notes_ending = contains(extra, "--coverage")          ? ".gcno"
                                        : contains(extra, "-fdump-rtl-expand") ? ".expand"
                                                                               : "";
  const auto kept = may_cache() ? cache_.read(key) : std::nullopt;
  auto notes = kept && !notes_ending.empty() ? cache_.read(key + "-notes") : std::string();
  const auto links_alike = [&] {
    const auto hashes =
        variant == Variant::plain ? cache_.read(linked_key(key, *kept)) : std::string();
    return hashes && links_as_before(*hashes);
  };
  if (kept && notes && links_alike()) {
    write_file(library, {*kept});
  } else {
    const Words words = flags + with_device_code() + Words{"-o", library};
    variant == Variant::plain ? link_plain(words) : link(name, words, false);
    notes = "";
    for (const auto& entry : fs::directory_iterator(built_.directory->path())) {
      const std::string file = entry.path().filename();
      if (!notes_ending.empty() && file.starts_with(name) && file.ends_with(notes_ending))
        *notes += map_file(entry.path()).bytes;
    }
    if (may_cache() && !notes_ending.empty()) keep(key + "-notes", *notes);
    if (may_cache() && variant == Variant::plain)
      keep(linked_key(key, map_file(library).bytes), linked_hashes_);
    if (may_cache() && !unchecked_) keep(key, map_file(library).bytes);
  }
  built_.binaries[variant].path = library;
  return *notes;
}

}  // namespace assay::harness
