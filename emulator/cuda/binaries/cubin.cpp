#include "emulator/cuda/binaries/cubin.h"

#include <elf.h>

#include <algorithm>
#include <cstring>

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

}  // namespace

std::map<std::string, Resources> resources_in(std::string_view cubin) {
  const auto header = read<Elf64_Ehdr>(cubin, 0);
  if (!cubin.starts_with(ELFMAG)) fail("the cubin is no ELF file");
  const auto section = [&](uint64_t number) {
    return read<Elf64_Shdr>(cubin, header.e_shoff + number * sizeof(Elf64_Shdr));
  };
  const auto content = [&](const Elf64_Shdr& of) {
    return part_of(cubin, of.sh_offset, of.sh_size);
  };
  std::map<std::string, Resources> found;
  for (uint64_t number = 0; number < header.e_shnum; ++number) {
    const Elf64_Shdr info = section(number);
    if (name_at(content(section(header.e_shstrndx)), info.sh_name) != ".nv.info") continue;
    const Elf64_Shdr symbols = section(info.sh_link);
    for (uint64_t at = 0; at < info.sh_size;) {
      const auto attribute = read<Attribute>(content(info), at);
      at += sizeof attribute;
      if (attribute.format != Attribute::with_payload) continue;
      if (attribute.kind == Attribute::registers || attribute.kind == Attribute::frame_bytes) {
        const auto [index, value] = read<Measure>(content(info), at);
        const auto symbol = read<Elf64_Sym>(content(symbols), index * sizeof(Elf64_Sym));
        Resources& resources = found[std::string(
            without_caller(name_at(content(section(symbols.sh_link)), symbol.st_name)))];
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
