#include "emulator/checks/claims.h"

#include "emulator/machine/machine.h"

namespace assay::emulator {
namespace {

constexpr size_t fewest_first_accesses = 64;
/// Later ones are not kept, and to make one of them again ends the speculation.
constexpr size_t most_first_accesses = 1 << 16;

}  // namespace

size_t FirstAccesses::slot_of(const Warp* warp, const Span& span) const {
  const uint64_t hash = (span.region->address + span.base) * 0x9e3779b97f4a7c15 >> 32;
  for (size_t slot = hash;; ++slot) {
    slot &= entries_.size() - 1;
    const Entry& entry = entries_[slot];
    if (entry.generation != generation_ || (entry.warp == warp && entry.span == span)) return slot;
  }
}

void FirstAccesses::add(const Warp& warp, const Span& span) {
  if (count_ == most_first_accesses) return;
  if (2 * ++count_ > entries_.size()) {
    std::vector<Entry> old(std::max(2 * entries_.size(), fewest_first_accesses));
    old.swap(entries_);
    for (const Entry& entry : old) {
      if (entry.generation == generation_) entries_[slot_of(entry.warp, entry.span)] = entry;
    }
  }
  entries_[slot_of(&warp, span)] = {&warp, span, generation_};
}

bool FirstAccesses::has(const Warp& warp, const Span& span) const {
  return count_ > 0 && entries_[slot_of(&warp, span)].generation == generation_;
}

void FirstAccesses::clear() {
  ++generation_;
  count_ = 0;
}

template <class Visit>
void Claims::visit_lines(const Span& span, const Visit& visit) {
  if (lines_.empty()) lines_.resize(bytes_ / line_bytes / page_lines + 1);
  for (const ByteStretch& stretch : span.pattern->stretches) {
    const uint64_t end = span.base + stretch.end;
    for (uint64_t at = span.base + stretch.begin; at < end;) {
      const uint64_t line = at / line_bytes;
      const uint64_t count = std::min(end - at, line_bytes - at % line_bytes);
      std::unique_ptr<Page>& page = lines_[line / page_lines];
      if (!page) page = std::make_unique<Page>();
      visit((*page)[line % page_lines], low_bits(static_cast<int>(count)) << at % line_bytes);
      at += count;
    }
  }
}

Claims::Line Claims::use(const Span& span, bool writes) {
  Line before;
  visit_lines(span, [&](Line& line, Mask bytes) {
    before.used |= line.used & bytes;
    before.shared |= line.shared & bytes;
    before.written |= line.written & bytes;
    line.used |= bytes;
    if (writes) line.written |= bytes;
  });
  return before;
}

void Claims::read_bytes(const Warp* owner, const MemoryTraits& traits, const Span& span) {
  const Line before = use(span, false);
  if (owner != nullptr && span.pattern->is_disjoint) {
    FirstAccesses& firsts = owner->run->first_accesses;
    if (before.used == 0) return firsts.add(*owner, span);
    // These two may miss even the thread's own write.
    const bool may_be_stale = before.written != 0 && (traits.non_coherent || traits.reads_map);
    if (before.shared == 0 && !may_be_stale && firsts.has(*owner, span)) return;
  }
  if (before.written != 0) throw Misspeculation{};
  visit_lines(span, [](Line& line, Mask bytes) { line.shared |= bytes; });
}

void Claims::write(const Warp* owner, const Span& span) {
  if (!span.pattern->is_disjoint) throw Misspeculation{};
  const Line before = use(span, true);
  if (!marks_reads()) {
    if (was_read_ || before.used != 0) throw Misspeculation{Speculation::private_bytes};
  } else if (before.used == 0) {
    if (owner != nullptr) owner->run->first_accesses.add(*owner, span);
  } else if (owner == nullptr || before.shared != 0 ||
             !owner->run->first_accesses.has(*owner, span)) {
    throw Misspeculation{};
  }
}

void Claims::merge(const Claims& other) {
  was_read_ |= other.was_read_;
  if (lines_.empty()) lines_.resize(other.lines_.size());
  if (was_read_ && !lines_.empty()) throw Misspeculation{Speculation::private_bytes};
  for (size_t number = 0; number < other.lines_.size(); ++number) {
    if (!other.lines_[number]) continue;
    if (!lines_[number]) lines_[number] = std::make_unique<Page>();
    Mask contested = 0;
    for (size_t at = 0; at < page_lines; ++at) {
      Line& line = (*lines_[number])[at];
      const Line& added = (*other.lines_[number])[at];
      contested |= (line.written & added.used) | (line.used & added.written);
      line.used |= added.used;
      line.written |= added.written;
    }
    if (contested != 0) throw Misspeculation{};
  }
}

}  // namespace assay::emulator
