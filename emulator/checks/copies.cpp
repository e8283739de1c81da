#include "emulator/checks/copies.h"

#include <cstring>

#include "emulator/checks/findings.h"
#include "emulator/checks/ordering.h"

namespace assay::emulator {
namespace {

constexpr uint32_t word_bytes = 4;

/// The lane of a request that comes too soon.
struct Intrusion {
  Warp& warp;
  const DecodedInstruction& step;
  const Span& span;
  int lane;
  bool writes;
};

void report_intrusion(const Intrusion& intrusion, const Actor& copier, bool on_mbarrier) {
  GridRun& run = *intrusion.warp.run;
  const MemoryRegion& region = *intrusion.span.region;
  const Actor who = actor(intrusion.warp, intrusion.lane, intrusion.step);
  report(run, FaultKind::race, who, copier, [&] {
    const std::string owner = thread_text(run, copier, false);
    return fmt::format(
        "race on {} memory: {} {} {} {} asynchronous copy {} it ({})", name(region.space),
        thread_text(run, who), intrusion.writes ? "writes" : "reads",
        element_text(run, region, intrusion.span.offset(intrusion.lane), intrusion.step),
        on_mbarrier ? fmt::format("with no wait at the mbarrier for {}'s", owner)
                    : fmt::format("before {} has waited for its", owner),
        region.space == Space::shared ? "into" : "from",
        other_line_text(run, *copier.step, intrusion.step));
  });
}

/// Reports the first lane of `span` that shares a byte with one side of a copy.
bool report_overlap(Warp& warp, const DecodedInstruction& step, const Span& span, bool writes,
                    const Warp& copier, const PendingCopy& copy, const AddressPattern& side,
                    int64_t base) {
  const AddressPattern& pattern = *span.pattern;
  if (span.base + pattern.lowest >= base + side.highest + side.bytes ||
      base + side.lowest >= span.base + pattern.highest + pattern.bytes) {
    return false;
  }
  for (const int lane : each(span.lanes())) {
    for (const int other : each(copy.lanes & side.lanes)) {
      const int64_t distance = span.offset(lane) - base - side.deltas[other];
      if (distance >= side.bytes || -distance >= pattern.bytes) continue;
      report_intrusion({warp, step, span, lane, writes}, actor(copier, other, *copy.step), false);
      return true;
    }
  }
  return false;
}

bool touches_bytes_in_flight(const Span& span) {
  for (const int lane : each(span.lanes())) {
    const uint8_t* const states = span.region->states.get() + span.offset(lane);
    if (std::memchr(states, in_flight, span.pattern->bytes) != nullptr) return true;
  }
  return false;
}

const CopyCompletion* completion_at(const ThreadBlock& block, const MemoryRegion& region,
                                    int64_t offset) {
  if (region.space == Space::shared) return &block.copied_words[offset / word_bytes];
  const auto found = block.bulk_sources.find((region.address + offset) / bulk_piece_bytes);
  return found != block.bulk_sources.end() ? &found->second : nullptr;
}

}  // namespace

void check_copies_in_flight(Warp& warp, const DecodedInstruction& step, const Span& span,
                            bool writes) {
  if (warp.block->copies_in_flight == 0 || !warp.run->settings.check_races) return;
  const Space space = span.region->space;
  if (space == Space::shared ? !touches_bytes_in_flight(span) : space != Space::global || !writes) {
    return;
  }
  for (const Warp& copier : warp.block->warps) {
    for (const PendingCopy& copy : copier.copies) {
      const auto reported = [&](const AddressPattern& side, int64_t base) {
        return report_overlap(warp, step, span, writes, copier, copy, side, base);
      };
      if (space == Space::shared && reported(*copy.pattern, copy.base)) return;
      for (const PendingCopy::Source& source : copy.sources) {
        if (source.region == span.region && reported(*source.pattern, source.base)) return;
      }
    }
  }
}

void expect_completion(ThreadBlock& block, int64_t offset, uint32_t bytes,
                       const CopyCompletion& completion) {
  block.copied_words.resize(block.shared.size / word_bytes + 1);
  std::fill_n(block.copied_words.begin() + offset / word_bytes, bytes / word_bytes, completion);
}

void check_completions(Warp& warp, const DecodedInstruction& step, const Span& span, bool writes) {
  const ThreadBlock& block = *warp.block;
  const MemoryRegion& region = *span.region;
  if (region.space != Space::shared && (region.space != Space::global || !writes)) return;
  for (const int lane : each(span.lanes())) {
    for (uint32_t byte = 0; byte < span.pattern->bytes; byte += word_bytes) {
      const CopyCompletion* const copy = completion_at(block, region, span.offset(lane) + byte);
      if (copy == nullptr || copy->time == 0 ||
          lanes_after(warp, bit(lane), copy->key, copy->time) != 0) {
        continue;
      }
      return report_intrusion({warp, step, span, lane, writes},
                              {block.serial, copy->thread, copy->step}, true);
    }
  }
}

}  // namespace assay::emulator
