// What the processes that held a user's kernel have loaded so far: libraries, by the dynamic
// loader's own log, and Python's modules, by the list that python/assay/_imports.py writes.
#pragma once

#include "validation/toolchains/build.h"

namespace assay::harness {

struct Loaded {
  /// Those of the build, and then the user's libraries and modules. One that was written after the
  /// build began has a hash that no file has, since nothing shows which content ran.
  std::vector<SourceRecord> sources;
  std::vector<SourceRecord> installed;
  BuildRecord build;
  /// The kernel, or else the library, that may start threads; empty if none can.
  std::string starter_of_threads;
  bool library_starts_threads = false;
  /// It may read a file, a library or a variable that no hash here covers.
  bool looks_outside = true;
};

Loaded loaded_by(const UserKernel& built);

/// Starts a process, which loads the kernel and calls nothing.
Loaded load_once(const UserKernel& built);

/// Whether it belongs to the C or C++ library or to the compiler, by its name.
bool is_runtime_library(const std::string& path);

/// Whether the file, or the link to it, was written or replaced at that time or later.
bool has_changed_since(const std::string& path, FileTime moment);

/// From the working directory if it lies in there, and else whole.
std::string short_path(const std::string& path);

/// Starting with "./" or "../" from the kernel's folder, if it moves with the user's checkout.
std::string path_from_kernel(const std::string& path, const std::string& kernel);

}  // namespace assay::harness
