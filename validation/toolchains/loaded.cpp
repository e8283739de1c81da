#include "validation/toolchains/loaded.h"

#include <fnmatch.h>
#include <sys/stat.h>

#include <filesystem>
#include <fstream>

#include "emulator/cuda/exec.h"
#include "evidence/record/sources.h"
#include "support/hash.h"
#include "support/text.h"
#include "validation/executors/process.h"
#include "validation/toolchains/compiler.h"
#include "validation/toolchains/symbols.h"

namespace assay::harness {
namespace {

namespace fs = std::filesystem;

/// Each path's role, or "absent".
using Roles = std::map<std::string, std::string>;

bool is_inside(const fs::path& path, const fs::path& folder) {
  const fs::path relative = path.lexically_relative(folder);
  return !relative.empty() && *relative.begin() != "..";
}

std::optional<std::string> after(const std::string& line, std::string_view label) {
  const size_t at = line.find(label);
  return at == std::string::npos ? std::nullopt : std::optional(line.substr(at + label.size()));
}

/// What glibc writes under LD_DEBUG=libs. A sanitizer's helpers write such logs too.
void read_loader_log(const fs::path& log, Roles& roles) {
  const std::string preloaded = environment("LD_PRELOAD");
  Roles found;
  std::vector<std::string> tried;
  std::string program;
  std::ifstream lines(log);
  for (std::string line; std::getline(lines, line);) {
    if (const auto path = after(line, "\tcalling init: ")) {
      const std::string name = fs::path(*path).filename();
      const bool is_users = !program.empty() || preloaded.find(name) != std::string::npos;
      const bool is_library = is_users && !is_runtime_library(*path);
      found.emplace(whole_path(*path), is_library ? "library" : "runtime");
    } else if (const auto file = after(line, "\t  trying file="); file && !program.empty()) {
      tried.push_back(*file);
    } else if (program.empty()) {
      program = after(line, "\ttransferring control: ").value_or("");
    }
  }
  if (!program.ends_with("_harness")) return;
  for (const fs::path path : tried) {
    std::error_code unseen;
    if (!fs::exists(path, unseen) && !is_runtime_library(path))
      found.emplace(whole_path(path), "absent");
  }
  roles.merge(found);
}

void read_python_log(const fs::path& log, Roles& roles) {
  std::ifstream lines(log);
  for (std::string role, path; lines >> role && lines.get() == ' ' && std::getline(lines, path);)
    roles.emplace(
        path, role != "absent" && path.find(".so") != std::string::npos && is_runtime_library(path)
                  ? "runtime"
                  : role);
}

Roles roles_in_logs(const UserKernel& built) {
  Roles roles;
  for (const fs::path& log : fs::directory_iterator(built.directory->path())) {
    if (log.stem() != "loaded") continue;
    (log.filename() == python_log ? read_python_log : read_loader_log)(log, roles);
  }
  return roles;
}

void note_abilities(Loaded& loaded, const std::string& library, const std::string& shown) {
  const Abilities can = abilities_of(library);
  loaded.looks_outside = loaded.looks_outside || can.looks_outside;
  if (!can.any_threads || loaded.library_starts_threads) return;
  loaded.starter_of_threads = shown;
  loaded.library_starts_threads = shown != loaded.build.kernel;
}

}  // namespace

bool is_runtime_library(const std::string& path) {
  const std::string name = fs::path(path).filename();
  const std::string stem = name.substr(0, name.find('.'));
  constexpr const char* stems =
      "@(crt@(i|n|begin*|end*|fastmath|offload*)|ld-linux*|linux-vdso|lib@(c|m|mvec|dl|rt|pthread|"
      "gcc|gcc_s|atomic|stdc++|c++|c++abi|gomp|omp|asan|tsan|ubsan|cudadevrt|cudart|cuda|nvidia-*)"
      "?(_nonshared))";
  return ::fnmatch(stems, stem.c_str(), FNM_EXTMATCH) == 0;
}

bool has_changed_since(const std::string& path, FileTime moment) {
  return std::ranges::any_of(std::array{::stat, ::lstat}, [&](auto read) {
    struct stat facts {};
    if (read(path.c_str(), &facts) != 0) return true;
    const FileTime changed(std::chrono::seconds(facts.st_ctim.tv_sec) +
                           std::chrono::nanoseconds(facts.st_ctim.tv_nsec));
    // A file server's clock may be ahead of ours.
    return moment <= changed && changed <= FileTime::clock::now();
  });
}

std::string short_path(const std::string& path) {
  const fs::path whole = whole_path(path);
  return is_inside(whole, fs::current_path()) ? whole.lexically_relative(fs::current_path())
                                              : whole;
}

std::string path_from_kernel(const std::string& path, const std::string& kernel) {
  std::error_code unseen;
  const fs::path folder = fs::weakly_canonical(fs::absolute(kernel).parent_path(), unseen);
  const fs::path whole = whole_path(path);
  const bool moves = fs::path(path).is_relative() || is_inside(whole, folder) ||
                     is_inside(whole, fs::current_path());
  return moves ? "./" + whole.lexically_relative(folder).string() : path;
}

Loaded loaded_by(const UserKernel& built) {
  const std::string& kernel = built.source.path;
  const bool runs_in_place = built.python || built.language == Language::library;
  if (runs_in_place && has_changed_since(kernel, built.began))
    throw Interference(kernel + " changed while it was being checked");
  Loaded loaded{built.sources, {}, built.record};
  const Roles roles = built.unsupported ? Roles{} : roles_in_logs(built);
  // A library's turn comes after those that it needs, so a log that has the kernel has them too.
  const bool is_native =
      !built.python && std::ranges::any_of(built.binaries, [&](const auto& each) {
        return roles.contains(whole_path(each.second.path));
      });
  loaded.looks_outside = !is_native;
  if (!is_native) loaded.starter_of_threads = kernel;
  if (is_native) note_abilities(loaded, built.binaries.at(Variant::plain).path, kernel);
  const fs::path workspace = whole_path(built.directory->path());
  const fs::path shims = fs::weakly_canonical(emulator::shim_directory());
  for (const auto& [path, role] : roles) {
    std::error_code unseen;
    if (role == "absent") {
      // What is there now came while the kernel ran, and is a source if it was then loaded.
      if (!fs::exists(path, unseen)) loaded.build.absent.push_back(path_from_kernel(path, kernel));
      continue;
    }
    if (is_inside(path, workspace) || fs::equivalent(path, kernel, unseen)) continue;
    const bool is_there = fs::is_regular_file(path, unseen);
    if (role == "package" || role == "runtime") {
      if (is_there) loaded.installed.push_back(source_of(role, path));
      continue;
    }
    if (is_inside(fs::weakly_canonical(path, unseen), shims)) continue;
    const std::string shown = short_path(path);
    if (is_native && is_there) note_abilities(loaded, path, shown);
    SourceRecord source = is_there ? source_of(role, shown) : SourceRecord{role, shown};
    if (has_changed_since(path, built.began)) source.hash.assign(digest_length, '0');
    const auto is_it = [&](const SourceRecord& each) {
      return each.path == shown && each.hash == source.hash;
    };
    if (std::ranges::none_of(loaded.sources, is_it)) loaded.sources.push_back(std::move(source));
  }
  return loaded;
}

Loaded load_once(const UserKernel& built) {
  if (!built.unsupported) const KernelProcess process(built, Variant::plain);
  return loaded_by(built);
}

}  // namespace assay::harness
