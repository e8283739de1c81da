#include "emulator/checks/copies.h"

#include <cstring>

#include "emulator/checks/findings.h"

namespace assay::emulator {
namespace {

/// The lane of a request that comes too soon.
struct Intrusion {
  Warp& warp;
  const DecodedInstruction& step;
  const Span& span;
  int lane;
  bool writes;
};

void report_intrusion(const Intrusion& intrusion, const Actor& copier) {
  GridRun& run = *intrusion.warp.run;
  const MemoryRegion& region = *intrusion.span.region;
  const Actor who = actor(intrusion.warp, intrusion.lane, intrusion.step);
  report(run, FaultKind::race, who, copier, [&] {
    return fmt::format(
        "race on {} memory: {} {} {} before {} has waited for its asynchronous copy {} it ({})",
        name(region.space), thread_text(run, who), intrusion.writes ? "writes" : "reads",
        element_text(run, region, intrusion.span.offset(intrusion.lane), intrusion.step),
        thread_text(run, copier, copier.block != who.block),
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
      report_intrusion({warp, step, span, lane, writes}, actor(copier, other, *copy.step));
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

}  // namespace

void check_copies_in_flight(Warp& warp, const DecodedInstruction& step, const Span& span,
                            bool writes) {
  const ThreadBlock& block = span.region->owner != nullptr ? *span.region->owner : *warp.block;
  if (block.copies_in_flight == 0 || !warp.run->settings.check_races) return;
  const Space space = span.region->space;
  if (space == Space::shared ? !touches_bytes_in_flight(span) : space != Space::global || !writes) {
    return;
  }
  for (const Warp& copier : block.warps) {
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

}  // namespace assay::emulator
