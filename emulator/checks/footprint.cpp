#include "emulator/checks/footprint.h"

#include "emulator/machine/machine.h"

namespace assay::emulator {
namespace {

std::optional<InstructionSite> only_site(const GridRun& run, const std::vector<bool>& steps) {
  std::optional<InstructionSite> only;
  for (size_t at = 0; at < steps.size(); ++at) {
    if (!steps[at]) continue;
    InstructionSite site = site_of(run.program, run.code, run.code.details[at]);
    if (only && only->source != site.source) return std::nullopt;
    if (!only) only = std::move(site);
  }
  return only;
}

bool speaks_to_the_host(const Code& code) {
  return std::ranges::any_of(code.details, [](const Detail& detail) {
    return detail.opcode.find(".sys") != std::string_view::npos;
  });
}

}  // namespace

UsedBytes::UsedBytes(const GridRun& run, const MemoryRegion& region)
    : traces_writes_(region.space == Space::global && run.launch.tracing != Tracing::nothing),
      traces_reads_(traces_writes_ && (run.launch.tracing == Tracing::all || run.launch.dependent ||
                                       region.kind == MemoryKind::host)) {}

void UsedBytes::Trail::set(uint64_t begin, uint64_t end) {
  while (begin < end) {
    if (begin / page_bytes != recent_number) recent = &pages[recent_number = begin / page_bytes];
    const uint64_t count = std::min(end - begin, 64 - begin % 64);
    (*recent)[begin % page_bytes / 64] |= low_bits(static_cast<int>(count)) << begin % 64;
    begin += count;
  }
}

ByteRanges UsedBytes::Trail::ranges() const {
  std::vector<uint64_t> numbers;
  numbers.reserve(pages.size());
  for (const auto& entry : pages) numbers.push_back(entry.first);
  std::ranges::sort(numbers);
  ByteRanges found;
  for (const uint64_t number : numbers) {
    uint64_t start = number * page_bytes;
    const Page& page = pages.at(number);
    if (std::ranges::count(page, ~Mask{0}) == std::ssize(page)) {
      found.append({start, start + page_bytes});
      continue;
    }
    for (Mask word : page) {
      while (word != 0) {
        const int first = std::countr_zero(word);
        const int end = first + std::countr_one(word >> first);
        found.append({start + first, start + end});
        word &= ~low_bits(end);
      }
      start += 64;
    }
  }
  return found;
}

void UsedBytes::Trail::add(const DecodedInstruction& step, uint32_t blamed,
                           const AddressPattern& pattern, int64_t base, Mask lanes) {
  if (lanes == 0) return;
  if (blamed >= steps.size()) steps.resize(blamed + 1);
  steps[blamed] = true;
  has_stores |= step.detail->opcode.starts_with("st");
  if (lanes == pattern.lanes) {
    for (const ByteStretch& stretch : pattern.stretches)
      set(base + stretch.begin, base + stretch.end);
    return;
  }
  for (const int lane : each(lanes))
    set(base + pattern.deltas[lane], base + pattern.deltas[lane] + pattern.bytes);
}

void UsedBytes::Trail::merge(const Trail& other) {
  for (const auto& [number, added] : other.pages) {
    Page& page = pages[number];
    std::ranges::transform(page, added, page.begin(), std::bit_or());
  }
  steps.resize(std::max(steps.size(), other.steps.size()));
  for (size_t at = 0; at < other.steps.size(); ++at) steps[at] = steps[at] || other.steps[at];
  has_stores |= other.has_stores;
}

void UsedBytes::merge(const UsedBytes& other) {
  was_read_ |= other.was_read_;
  for (const size_t writes : {0, 1}) {
    for (const size_t atomic : {0, 1}) {
      trails_[writes][atomic].merge(other.trails_[writes][atomic]);
      early_trails_[writes][atomic].merge(other.early_trails_[writes][atomic]);
    }
  }
}

void UsedBytes::mark(bool writes, const DecodedInstruction& step, uint32_t blamed,
                     const AddressPattern& pattern, int64_t base, Mask early) {
  const bool atomic = step.detail->memory.strength == Strength::device;
  trails_[writes ? 1 : 0][atomic ? 1 : 0].add(step, blamed, pattern, base, pattern.lanes & ~early);
  early_trails_[writes ? 1 : 0][atomic ? 1 : 0].add(step, blamed, pattern, base, early);
}

void UsedBytes::list(const GridRun& run, const MemoryRegion& region,
                     std::vector<AllocationUse>& accesses) const {
  if (was_read_ && !traces_reads_) {
    accesses.push_back({.allocation = region.address, .exact = false});
    accesses.back().bytes.append({0, region.size});
  }
  for (const bool early : {true, false}) {
    for (const bool writes : {true, false}) {
      for (const bool atomic : {false, true}) {
        const Trail& trail = (early ? early_trails_ : trails_)[writes ? 1 : 0][atomic ? 1 : 0];
        if (trail.pages.empty()) continue;
        accesses.push_back({.allocation = region.address,
                            .bytes = trail.ranges(),
                            .writes = writes,
                            .atomic = atomic,
                            .signals = writes && atomic && region.kind == MemoryKind::host &&
                                       (trail.has_stores || speaks_to_the_host(run.code)),
                            .site = only_site(run, trail.steps),
                            .early = early});
      }
    }
  }
}

}  // namespace assay::emulator
