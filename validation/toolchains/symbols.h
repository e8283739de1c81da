// Reads a section of a shared library, and what it can do with the symbols that it imports.
// A damaged file gives nothing, and never a crash.
#pragma once

#include <string>
#include <string_view>

namespace assay::harness {

/// Empty if there is none of that name.
std::string_view elf_section(std::string_view library, std::string_view name);

/// What a library can do, by the functions that it imports. One that does not say may do anything.
struct Abilities {
  bool gnu_threads = false;  ///< Those of libgomp, POSIX, C or C++: the race detector knows them.
  bool llvm_openmp = false;
  bool openmp_tasks = false;
  bool any_threads = true;
  bool looks_outside = true;  ///< At a file, a library or a variable that it picks as it runs.
};

Abilities abilities_of(const std::string& library);

}  // namespace assay::harness
