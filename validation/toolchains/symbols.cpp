#include "validation/toolchains/symbols.h"

#include <elf.h>
#include <fnmatch.h>

#include <algorithm>
#include <vector>

#include "support/files.h"

namespace assay::harness {
namespace {

std::string_view part(std::string_view bytes, uint64_t offset, uint64_t size) {
  return offset <= bytes.size() ? bytes.substr(offset, size) : std::string_view();
}

/// What lies past the end reads as zeros.
template <class Entry>
Entry entry_at(std::string_view bytes, uint64_t offset) {
  Entry entry{};
  part(bytes, offset, sizeof entry).copy(reinterpret_cast<char*>(&entry), sizeof entry);
  return entry;
}

std::string_view name_at(std::string_view names, uint64_t offset) {
  const std::string_view rest = part(names, offset, names.size());
  return rest.substr(0, rest.find('\0'));
}

}  // namespace

std::string_view elf_section(std::string_view library, std::string_view name) {
  const auto file = entry_at<Elf64_Ehdr>(library, 0);
  const auto header = [&](uint64_t number) {
    return entry_at<Elf64_Shdr>(library, file.e_shoff + number * sizeof(Elf64_Shdr));
  };
  const auto content = [&](uint64_t number) {
    return part(library, header(number).sh_offset, header(number).sh_size);
  };
  for (uint64_t number = 0; number < file.e_shnum; ++number) {
    if (name_at(content(file.e_shstrndx), header(number).sh_name) == name) return content(number);
  }
  return {};
}

Abilities abilities_of(const std::string& library) {
  const MappedFile file = map_file(library);
  const std::string_view symbols = elf_section(file.bytes, ".dynsym");
  const std::string_view names = elf_section(file.bytes, ".dynstr");
  if (symbols.empty() || names.empty()) return {};
  std::vector<std::string_view> imported;
  for (size_t at = 0; at < symbols.size(); at += sizeof(Elf64_Sym)) {
    const auto symbol = entry_at<Elf64_Sym>(symbols, at);
    if (symbol.st_shndx == SHN_UNDEF) imported.push_back(name_at(names, symbol.st_name));
  }
  const auto imports = [&](std::initializer_list<const char*> patterns) {
    return std::ranges::any_of(imported, [&](std::string_view name) {
      return std::ranges::any_of(patterns, [text = std::string(name)](const char* pattern) {
        return ::fnmatch(pattern, text.c_str(), 0) == 0;
      });
    });
  };
  Abilities can{
      .gnu_threads = imports({"GOMP_*", "pthread_create", "thrd_create", "*_M_start_thread*"}),
      .llvm_openmp = imports({"__kmpc_*"}),
      .openmp_tasks = imports({"GOMP_task*"})};
  const bool calls_anything = imports({"dlsym", "dlvsym", "syscall"});
  can.any_threads = can.gnu_threads || can.llvm_openmp || calls_anything ||
                    imports({"GOACC_*", "clone", "__clone", "fork", "_Fork", "timer_create",
                             "aio_*", "lio_listio*", "mq_notify", "getaddrinfo_a"});
  can.looks_outside =
      calls_anything ||
      imports({"dlopen",  "dlmopen",         "*getenv",      "*environ",     "open*",  "__open*",
               "fopen*",  "freopen*",        "shm_open",     "*access",      "stat",   "stat64",
               "*xstat*", "*basic_filebuf*", "*fstream*",    "*filesystem*", "system", "popen",
               "exec*",   "posix_spawn*",    "cuModuleLoad", "*LoadFromFile"});
  return can;
}

}  // namespace assay::harness
