#include "emulator/cuda/binaries/images.h"

#include <lz4.h>
#include <zstd.h>

#include <charconv>
#include <cstdint>
#include <cstring>

#include "emulator/cuda/binaries/cubin.h"
#include "support/error.h"

namespace assay::emulator::cuda {
namespace {

constexpr std::string_view wrapper_magic = "\xb1\x43\x62\x46";
constexpr std::string_view fat_magic = "\x50\xed\x55\xba";
constexpr std::string_view elf_magic = "\177ELF";

/// What nvcc's start-up code registers.
struct Wrapper {
  uint32_t magic;
  uint32_t version;
  const void* image;
  const void* const* linked_images;  ///< In version 2, and ending in null.
};

struct FatHeader {
  uint32_t magic;
  uint16_t version;
  uint16_t header_bytes;
  uint64_t body_bytes;
};

/// NVIDIA does not document this layout; it is read off the files that nvcc writes.
struct EntryHeader {
  static constexpr uint16_t ptx = 1;
  static constexpr uint16_t cubin = 2;
  static constexpr uint64_t lz4 = 0x2000;
  static constexpr uint64_t zstd = 0x8000;
  static constexpr uint64_t exact = 0x100000;
  static constexpr uint64_t family = 0x200000;

  uint16_t kind;
  uint16_t version;
  uint32_t header_bytes;
  uint64_t padded_bytes;
  uint32_t compressed_bytes;
  uint32_t options_offset;
  uint32_t code_version;
  uint32_t architecture;
  uint64_t name;
  uint64_t flags;
  uint64_t reserved;
  uint64_t plain_bytes;
};

struct FatEntry {
  EntryHeader header;
  std::string_view payload;
};

/// Removes and returns the first `count` bytes.
std::string_view take(std::string_view& bytes, uint64_t count) {
  if (count > bytes.size()) fail("the fat binary is cut short");
  const std::string_view taken = bytes.substr(0, count);
  bytes.remove_prefix(count);
  return taken;
}

template <class Header>
Header take_header(std::string_view& bytes) {
  Header header{};
  std::string_view(take(bytes, sizeof header))
      .copy(reinterpret_cast<char*>(&header), sizeof header);
  if (header.header_bytes < sizeof header) fail("the fat binary has a malformed header");
  take(bytes, header.header_bytes - sizeof header);
  return header;
}

std::vector<FatEntry> entries_of(std::string_view image, uint16_t kind) {
  const auto fat = take_header<FatHeader>(image);
  std::vector<FatEntry> entries;
  for (std::string_view body = take(image, fat.body_bytes); !body.empty();) {
    const auto header = take_header<EntryHeader>(body);
    const std::string_view payload = take(body, header.padded_bytes);
    if (header.kind == kind) entries.push_back({header, payload});
  }
  return entries;
}

std::string expanded(FatEntry entry) {
  constexpr uint64_t most_bytes = uint64_t{1} << 30;
  const EntryHeader& header = entry.header;
  if ((header.flags & (EntryHeader::lz4 | EntryHeader::zstd)) == 0) {
    return std::string(entry.payload);
  }
  const std::string_view packed = take(entry.payload, header.compressed_bytes);
  if (header.plain_bytes > most_bytes || packed.size() > most_bytes) {
    fail("the fat binary holds more than 1 GiB of code");
  }
  std::string text(header.plain_bytes, '\0');
  const size_t length =
      (header.flags & EntryHeader::zstd) != 0
          ? ZSTD_decompress(text.data(), text.size(), packed.data(), packed.size())
          : static_cast<size_t>(LZ4_decompress_safe(packed.data(), text.data(),
                                                    static_cast<int>(packed.size()),
                                                    static_cast<int>(text.size())));
  if (length != text.size()) fail("the fat binary's compressed code is damaged");
  return text;
}

/// Malformed text gives architecture 0, which leaves the complaint to the machine's parser.
Architecture target_of(std::string_view ptx) {
  for (size_t at = ptx.find(".target"); at != std::string_view::npos;
       at = ptx.find(".target", at + 1)) {
    const size_t line = ptx.rfind('\n', at) + 1;
    const size_t name = ptx.find("sm_", at);
    if (ptx.substr(line, at - line).find("//") != std::string_view::npos) continue;
    if (name == std::string_view::npos) break;
    Architecture target;
    const char* end = ptx.data() + ptx.size();
    const char* suffix = std::from_chars(ptx.data() + name + 3, end, target.number).ptr;
    if (suffix != end && *suffix == 'a') target.reach = Architecture::Reach::exact;
    if (suffix != end && *suffix == 'f') target.reach = Architecture::Reach::family;
    return target;
  }
  return {};
}

/// Reads no further than the first byte that differs, since the text may be shorter.
bool starts_with(const void* address, std::string_view magic) {
  return std::strncmp(static_cast<const char*>(address), magic.data(), magic.size()) == 0;
}

}  // namespace

bool Architecture::runs_on(int compute_capability) const {
  switch (reach) {
    case Reach::later: return number <= compute_capability;
    case Reach::family:
      return number <= compute_capability && number / 10 == compute_capability / 10;
    case Reach::exact: break;
  }
  return number == compute_capability;
}

std::vector<std::string_view> images_at(const void* address) {
  if (starts_with(address, elf_magic)) return {cubin_at(address)};
  const auto* bytes = static_cast<const char*>(address);
  if (starts_with(address, fat_magic)) {
    FatHeader header{};
    std::memcpy(&header, address, sizeof header);
    return {std::string_view(bytes, header.header_bytes + header.body_bytes)};
  }
  if (!starts_with(address, wrapper_magic)) return {bytes};

  const auto& wrapper = *static_cast<const Wrapper*>(address);
  if (wrapper.version != 2 || *wrapper.linked_images == nullptr) return images_at(wrapper.image);
  // The linked image holds only machine code, but its parts still hold their PTX.
  std::vector<std::string_view> parts;
  for (const void* const* part = wrapper.linked_images; *part != nullptr; ++part) {
    parts.push_back(images_at(*part).front());
  }
  return parts;
}

std::vector<Architecture> ptx_architectures(std::string_view image) {
  if (image.starts_with(elf_magic)) {
    const std::optional<std::string> ptx = ptx_in(image);
    return ptx ? std::vector{target_of(*ptx)} : std::vector<Architecture>();
  }
  if (!image.starts_with(fat_magic)) return {target_of(image)};
  std::vector<Architecture> architectures;
  for (const auto& [header, payload] : entries_of(image, EntryHeader::ptx)) {
    Architecture& architecture = architectures.emplace_back();
    architecture.number = static_cast<int>(header.architecture);
    if ((header.flags & EntryHeader::exact) != 0) architecture.reach = Architecture::Reach::exact;
    if ((header.flags & EntryHeader::family) != 0) architecture.reach = Architecture::Reach::family;
  }
  return architectures;
}

std::string ptx_text(std::string_view image, size_t index) {
  if (image.starts_with(elf_magic)) return ptx_in(image).value_or("");
  std::string text = image.starts_with(fat_magic)
                         ? expanded(entries_of(image, EntryHeader::ptx).at(index))
                         : std::string(image);
  text.resize(std::strlen(text.c_str()));
  return text;
}

std::optional<std::string> machine_code_for(std::string_view image, int compute_capability) {
  if (image.starts_with(elf_magic)) return std::string(image);
  if (!image.starts_with(fat_magic)) return std::nullopt;
  std::optional<FatEntry> best;
  for (const FatEntry& entry : entries_of(image, EntryHeader::cubin)) {
    const bool exact = (entry.header.flags & EntryHeader::exact) != 0;
    const Architecture architecture{
        static_cast<int>(entry.header.architecture),
        exact ? Architecture::Reach::exact : Architecture::Reach::family};
    if (architecture.runs_on(compute_capability) &&
        (!best || entry.header.architecture > best->header.architecture))
      best = entry;
  }
  return best ? std::optional(expanded(*best)) : std::nullopt;
}

}  // namespace assay::emulator::cuda
