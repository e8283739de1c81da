#include "emulator/cuda/binaries/cubin.h"

#include <elf.h>

#include <algorithm>
#include <cstring>

#include "emulator/cuda/binaries/line_tables.h"
#include "emulator/cuda/binaries/link.h"
#include "support/error.h"

namespace assay::emulator::cuda {
namespace {

/// An entry of the section .nv.info. NVIDIA does not document it; its values were held against
/// what `ptxas -v` prints.
struct Attribute {
  static constexpr uint8_t with_payload = 4;
  static constexpr uint8_t frame_bytes = 0x11;
  static constexpr uint8_t registers = 0x2f;

  uint8_t format;
  uint8_t kind;
  uint16_t payload_bytes;
};

struct Measure {
  uint32_t symbol;
  uint32_t value;
};

std::string_view part_of(std::string_view bytes, uint64_t offset, uint64_t count) {
  if (offset > bytes.size() || count > bytes.size() - offset) fail("the cubin is cut short");
  return bytes.substr(offset, count);
}

template <class Value>
Value read(std::string_view bytes, uint64_t offset) {
  Value value{};
  const std::string_view part = part_of(bytes, offset, sizeof value);
  std::memcpy(&value, part.data(), part.size());
  return value;
}

std::string_view name_at(std::string_view names, uint64_t offset) {
  return part_of(names, offset, names.find('\0', offset) - offset);
}

/// Each kernel has its own copy of a function that it calls, named $kernel$function.
std::string_view without_caller(std::string_view symbol) {
  return symbol.starts_with('$') ? symbol.substr(symbol.find('$', 1) + 1) : symbol;
}

Elf64_Shdr section_of(std::string_view cubin, uint64_t number) {
  if (!cubin.starts_with(ELFMAG)) fail("the cubin is no ELF file");
  return read<Elf64_Shdr>(cubin, read<Elf64_Ehdr>(cubin, 0).e_shoff + number * sizeof(Elf64_Shdr));
}

std::string_view content_of(std::string_view cubin, const Elf64_Shdr& section) {
  return part_of(cubin, section.sh_offset, section.sh_size);
}

/// With that name, or with that and a number after it, as a linker leaves some.
std::vector<Elf64_Shdr> sections_named(std::string_view cubin, std::string_view wanted) {
  const auto header = read<Elf64_Ehdr>(cubin, 0);
  const std::string_view names = content_of(cubin, section_of(cubin, header.e_shstrndx));
  std::vector<Elf64_Shdr> found;
  for (uint64_t number = 0; number < header.e_shnum; ++number) {
    const std::string_view name = name_at(names, section_of(cubin, number).sh_name);
    if (name.starts_with(wanted) &&
        name.find_first_not_of(".0123456789", wanted.size()) == std::string_view::npos)
      found.push_back(section_of(cubin, number));
  }
  return found;
}

}  // namespace

std::string_view cubin_at(const void* address) {
  const auto* bytes = static_cast<const char*>(address);
  const auto header = read<Elf64_Ehdr>({bytes, sizeof(Elf64_Ehdr)}, 0);
  const uint64_t end = std::max(header.e_shoff + uint64_t{header.e_shnum} * sizeof(Elf64_Shdr),
                                header.e_phoff + uint64_t{header.e_phnum} * sizeof(Elf64_Phdr));
  return {bytes, end};
}

std::optional<std::string> ptx_in(std::string_view cubin) {
  std::vector<std::string> texts;
  for (const Elf64_Shdr& section : sections_named(cubin, ".nv_debug_ptx_txt"))
    std::ranges::replace(texts.emplace_back(content_of(cubin, section)), '\0', '\n');
  if (texts.size() != 1) return texts.empty() ? std::nullopt : std::optional(link_ptx(texts));
  const auto table = [&](std::string_view name) {
    const std::vector<Elf64_Shdr> found = sections_named(cubin, name);
    return found.empty() ? std::string_view() : content_of(cubin, found[0]);
  };
  return with_source_lines(texts[0], table(".debug_line"), table(".nv_debug_line_sass"));
}

std::map<std::string, Resources> resources_in(std::string_view cubin) {
  const auto content = [&](const Elf64_Shdr& section) { return content_of(cubin, section); };
  std::map<std::string, Resources> found;
  for (const Elf64_Shdr& info : sections_named(cubin, ".nv.info")) {
    const Elf64_Shdr symbols = section_of(cubin, info.sh_link);
    for (uint64_t at = 0; at < info.sh_size;) {
      const auto attribute = read<Attribute>(content(info), at);
      at += sizeof attribute;
      if (attribute.format != Attribute::with_payload) continue;
      if (attribute.kind == Attribute::registers || attribute.kind == Attribute::frame_bytes) {
        const auto [index, value] = read<Measure>(content(info), at);
        const auto symbol = read<Elf64_Sym>(content(symbols), index * sizeof(Elf64_Sym));
        Resources& resources = found[std::string(
            without_caller(name_at(content(section_of(cubin, symbols.sh_link)), symbol.st_name)))];
        uint32_t& most =
            attribute.kind == Attribute::registers ? resources.registers : resources.frame_bytes;
        most = std::max(most, value);
      }
      at += attribute.payload_bytes;
    }
  }
  return found;
}

}  // namespace assay::emulator::cuda
