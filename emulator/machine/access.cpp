#include "emulator/machine/access.h"

#include "emulator/checks/copies.h"
#include "emulator/checks/findings.h"
#include "emulator/shadow/cells.h"
#include "emulator/symbolic/symbols.h"
#include "support/text.h"

namespace assay::emulator {
namespace {

constexpr int64_t farthest_delta = int64_t{1} << 30;

/// What an address points into or strays from, and the bytes of it that may be used.
struct Target {
  MemoryRegion* region = nullptr;
  int64_t offset = 0;
  int64_t begin = 0;
  int64_t end = 0;
  const SharedVariable* variable = nullptr;

  [[nodiscard]] bool holds(int64_t from, int64_t to) const {
    return offset + from >= begin && offset + to <= end;
  }
};

inline Target shared_target(Warp& warp, uint32_t address) {
  const std::vector<SharedVariable>& variables = warp.run->code.shared;
  ThreadBlock* block = warp.block;
  if (warp.run->cluster_blocks > 1) {
    const uint32_t rank = address >> rank_shift;
    if (rank >= warp.run->cluster_blocks) return {};
    block = block->cluster->blocks[rank].get();
    address &= ~rank_field;
  }
  const uint32_t slot = (address + (1U << (shared_spacing - 2))) >> shared_spacing;
  if (slot - 1 >= variables.size()) return {};
  const SharedVariable& variable = variables[slot - 1];
  const size_t bytes = slot == 1 ? warp.run->launch.dynamic_shared_bytes : variable.bytes;
  return {&block->shared, static_cast<int32_t>(address - (slot << shared_spacing)), variable.offset,
          static_cast<int64_t>(variable.offset + bytes), &variable};
}

inline Target target_of(Warp& warp, Space space, uint64_t address) {
  if (space == Space::generic) {
    const auto window = static_cast<uint32_t>(address >> 32);
    space = window == shared_window      ? Space::shared
            : window == local_window     ? Space::local
            : window == parameter_window ? Space::parameter
                                         : Space::global;
  }
  const auto narrow = static_cast<int32_t>(address);
  MemoryRegion& parameters = warp.run->parameters;
  if (space == Space::shared) return shared_target(warp, narrow);
  if (space == Space::local) return {&warp.local, narrow, 0, warp.frame_end};
  if (space == Space::parameter)
    return {&parameters, narrow, 0, static_cast<int64_t>(parameters.size)};
  MemoryRegion* const region = warp.run->memory.near(address);
  if (region == nullptr) return {};
  if (region->needs_one_thread()) warp.run->require_no_company();
  return {region, static_cast<int64_t>(address - region->address), 0,
          region->live ? static_cast<int64_t>(region->size) : 0};
}

/// Fills in each lane's distance from `first`. False if one is 2 GiB away or more.
[[gnu::always_inline]] inline bool find_deltas(const Warp& warp, const Operand& base, Mask lanes,
                                               bool wide, Deltas& deltas) {
  const uint32_t* const low = warp.row(base.low);
  const uint32_t* const high = warp.row(base.high);
  const uint32_t first_low = low[first_lane(lanes)];
  const uint32_t first_high = high[first_lane(lanes)];
  uint32_t far = 0;
  for (int start = 0; start < warp.width; start += run_lanes) {
    const auto wanted = static_cast<uint32_t>(lanes >> start);
    int32_t* const out = &deltas[start];
    if (wanted == ~0U && !wide) {
#pragma omp simd
      for (int lane = 0; lane < run_lanes; ++lane) out[lane] = (low + start)[lane] - first_low;
      continue;
    }
    const uint32_t counts = wide ? ~0U : 0;
#pragma omp simd reduction(| : far)
    for (int lane = 0; lane < run_lanes; ++lane) {
      const uint32_t active = -(wanted >> lane & 1);
      const uint32_t own = (low + start)[lane];
      const auto delta = static_cast<int32_t>(own - first_low);
      const uint32_t upper = (high + start)[lane] - first_high - (own < first_low ? 1 : 0);
      far |= (upper ^ (delta >> 31)) & active & counts;
      out[lane] = delta & active;
    }
  }
  return far == 0;
}

[[gnu::always_inline]] inline AddressPattern* pattern_of(Warp& warp, const DecodedInstruction& step,
                                                         const MemoryRequest& request,
                                                         const Deltas& deltas, Mask lanes) {
  AddressPattern*& recent = warp.run->accessors[step.accessor].recent[request.slot].pattern;
  if (recent != nullptr && recent->lanes == lanes && recent->bytes == request.bytes) {
    int32_t difference = 0;
    for (int start = 0; start < warp.width; start += run_lanes) {
      const int32_t* const known = &recent->deltas[start];
      const int32_t* const found = &deltas[start];
      for (int lane = 0; lane < run_lanes; ++lane) difference |= known[lane] ^ found[lane];
    }
    if (difference == 0) return recent;
  }
  return recent = warp.run->patterns.intern(deltas, lanes, request.bytes, warp.width);
}

[[noreturn]] void stop_at_fault(Warp& warp, const DecodedInstruction& step,
                                const MemoryRequest& request, int lane, uint64_t address) {
  const Target target = target_of(warp, request.space, address);
  const std::string action =
      fmt::format("{} {} {}", thread_text(*warp.run, actor(warp, lane, step)),
                  request.writes ? "writes" : "reads", counted(request.bytes, "byte"));
  const auto out_of_bounds = [&](const std::string& sentence) {
    stop(warp, lane, step, FaultKind::out_of_bounds, Ending::illegal_address, sentence);
  };
  if (target.region == nullptr) {
    out_of_bounds(fmt::format(
        "out of bounds: {} at {:#x}, which is not in {} memory", action,
        request.space == Space::shared ? address & low_bits(32) : address,
        request.space == Space::generic ? std::string_view("device") : name(request.space)));
  }
  const MemoryRegion& region = *target.region;
  const std::string size = counted(target.end - target.begin, "byte");
  const std::string place = fmt::format(
      "at offset {} of {}", target.offset - target.begin,
      region.space == Space::global ? describe(region)
      : target.variable == nullptr  ? fmt::format("{} memory ({})", name(region.space), size)
      : target.variable == warp.run->code.shared.data()
          ? fmt::format("dynamic shared memory ({})", size)
          : fmt::format("{} ({})", plain_name(target.variable->name), size));
  if (!region.live) out_of_bounds(fmt::format("use after free: {} {}", action, place));
  if (!target.holds(0, request.bytes)) {
    out_of_bounds(
        fmt::format("out of bounds in {} memory: {} {}", name(region.space), action, place));
  }
  stop(warp, lane, step, FaultKind::misaligned, Ending::misaligned_address,
       fmt::format("misaligned access: {} {}, at an address that is {} past a multiple of {}",
                   action, place, address % request.boundary(), request.boundary()));
}

void require_reach(Warp& warp, const DecodedInstruction& step, const MemoryRequest& request,
                   int lane, const MemoryRegion& region) {
  if (region.owner == nullptr || region.owner == warp.block || request.space == Space::generic ||
      step.detail->opcode.find("shared::cluster") != std::string_view::npos)
    return;
  stop_misused(warp, lane, step, FaultKind::out_of_bounds,
               fmt::format("gives {} an address in another block, which needs .shared::cluster",
                           step.detail->opcode));
}

/// For lanes in several regions, in local memory, or at fault.
Span locate_lane_by_lane(Warp& warp, const DecodedInstruction& step, const MemoryRequest& request,
                         Mask lanes) {
  Deltas deltas{};
  Span span;
  Mask together = 0;
  for (const int lane : each(lanes)) {
    const uint64_t address = warp.get(request.base, lane) + request.offset;
    Target target = target_of(warp, request.space, address);
    if (!target.holds(0, request.bytes) || (address & (request.boundary() - 1)) != 0) {
      stop_at_fault(warp, step, request, lane, address);
    }
    require_reach(warp, step, request, lane, *target.region);
    if (target.region == &warp.local) target.offset += int64_t{lane} * warp.local_stride;
    if (together == 0) span = {target.region, nullptr, target.offset};
    if (target.region == span.region && std::abs(target.offset - span.base) < farthest_delta) {
      deltas[lane] = static_cast<int32_t>(target.offset - span.base);
      together |= bit(lane);
      span.region->touch(target.offset, request.bytes);
    }
  }
  span.pattern = pattern_of(warp, step, request, deltas, together);
  return span;
}

void remember(RecentAccess& recent, const Warp& warp, const Target& target, uint64_t address) {
  const AddressPattern& pattern = *recent.pattern;
  if (pattern.lanes != warp.all || target.region->in_heap || !target.region->reads.empty()) return;
  recent.region = target.region;
  recent.is_read_noted = false;
  recent.origin = address - target.offset;
  recent.lowest = recent.origin + target.begin - pattern.lowest;
  recent.range = target.end - target.begin - pattern.bytes - pattern.highest + pattern.lowest;
  recent.block = target.variable != nullptr ? warp.block : nullptr;
}

void save_pages(GridRun& run, RegionUse& use, const Span& span) {
  constexpr size_t page_bytes = UndoLog::page_bytes;
  if (use.saved_pages.empty()) use.saved_pages.resize(use.region->size / page_bytes + 1);
  for (const ByteStretch& stretch : span.pattern->stretches) {
    const size_t last = (span.base + stretch.end - 1) / page_bytes;
    for (size_t page = (span.base + stretch.begin) / page_bytes; page <= last; ++page) {
      if (use.saved_pages[page]) continue;
      run.undo.save(*use.region, page);
      use.saved_pages[page] = true;
    }
  }
}

}  // namespace

ASSAY_CLONED Span locate(Warp& warp, const DecodedInstruction& step, const MemoryRequest& request,
                         Mask lanes) {
  RecentAccess& recent = warp.run->accessors[step.accessor].recent[request.slot];
  if (Span span; lanes == warp.all && locate_as_before(warp, warp.width, recent, request, span))
      [[likely]]
    return span;
  recent.region = nullptr;
  const uint64_t address = warp.get(request.base, first_lane(lanes)) + request.offset;
  const Target target = target_of(warp, request.space, address);
  Deltas deltas;
  if (target.region != nullptr && !target.region->fill &&
      find_deltas(warp, request.base, lanes, request.space != Space::shared, deltas)) {
    AddressPattern* const pattern =
        target.region == &warp.local ? nullptr : pattern_of(warp, step, request, deltas, lanes);
    if (pattern != nullptr &&
        target.holds(pattern->lowest, int64_t{pattern->highest} + request.bytes) &&
        ((address | pattern->spacing) & (request.boundary() - 1)) == 0) {
      if (warp.run->cluster_blocks > 1)
        require_reach(warp, step, request, first_lane(lanes), *target.region);
      if (request.base.bits % 32 == 0) remember(recent, warp, target, address);
      return {target.region, pattern, target.offset};
    }
  }
  return locate_lane_by_lane(warp, step, request, lanes);
}

MemoryLocation locate_address(Warp& warp, const DecodedInstruction& step,
                              const MemoryRequest& request, int lane, uint64_t address) {
  const Target target = target_of(warp, request.space, address);
  if (!target.holds(0, request.bytes) || (address & (request.boundary() - 1)) != 0 ||
      target.region == nullptr)
    stop_at_fault(warp, step, request, lane, address);
  require_reach(warp, step, request, lane, *target.region);
  target.region->touch(target.offset, request.bytes);
  return {target.region, target.offset};
}

MemoryLocation in_block(Warp& warp, const DecodedInstruction& step, int lane,
                        const MemoryLocation& own, uint32_t rank) {
  if (rank >= warp.run->cluster_blocks) {
    stop_misused(warp, lane, step, FaultKind::out_of_bounds,
                 fmt::format("reaches for the block of rank {}, in a cluster of {}", rank,
                             warp.run->cluster_blocks));
  }
  ThreadBlock& block = *warp.block->cluster->blocks[rank];
  return {own.region->space == Space::tensor ? &block.tensor.region : &block.shared, own.offset};
}

Span span_at(Warp& warp, int lane, const MemoryLocation& place, uint32_t bytes) {
  return {place.region, warp.run->patterns.intern({}, bit(lane), bytes, warp.width), place.offset};
}

void move_bytes(const GridRun& run, const MemoryLocation& to, const MemoryLocation& from,
                uint32_t bytes) {
  std::memmove(to.data(), from.data(), bytes);
  if (run.shadows != nullptr) copy_cells(*to.region, to.offset, *from.region, from.offset, bytes);
  if (from.region->is_defined(from.offset, bytes))
    return to.region->set_states(to.offset, bytes, defined);
  if (to.region->space == Space::global) run.require_no_company();
  for (uint32_t byte = 0; byte < bytes; ++byte) {
    const uint8_t state = from.region->state(from.offset + byte);
    const auto moved = static_cast<uint8_t>(Definedness::stored_undefined);
    to.region->set_states(
        to.offset + byte, 1,
        run.settings.check_initialization ? std::clamp(state, moved, defined) : defined);
  }
}

Mask waived_strays(Warp& warp, const DecodedInstruction& step, const MemoryRequest& request,
                   Mask lanes) {
  Mask strays = 0;
  for (const int lane : each(lanes)) {
    const uint64_t address = warp.get(request.base, lane) + request.offset;
    const Target target = target_of(warp, request.space, address);
    if (target.region != nullptr && target.region->live && !target.holds(0, request.bytes))
      strays |= bit(lane);
  }
  return strays != 0 && is_waived(*warp.run, FaultKind::out_of_bounds,
                                  actor(warp, first_lane(strays), step))
             ? strays
             : 0;
}

bool note_read(Warp& warp, const DecodedInstruction& step, const Span& span,
               const AsyncOperation* operation) {
  if (warp.run->symbols != nullptr) note_plain_read(warp, step, span);
  for (const int lane : each(span.region->reads.empty() ? 0 : span.lanes()))
    std::fill_n(&span.region->reads[span.offset(lane)], span.pattern->bytes, '\1');
  if (History* const history = history_of(*warp.run, *span.region))
    history->read(warp, step, span, operation);
  if (all_defined(span)) return true;
  check_copies_in_flight(warp, step, span, false);
  return false;
}

void admit_write(Warp& warp, const DecodedInstruction& step, const Span& span) {
  MemoryRegion& region = *span.region;
  if (region.space == Space::global) {
    RegionUse& use = warp.run->uses.of(*warp.run, region);
    use.is_written = true;
    if (warp.run->settings.check_races) save_pages(*warp.run, use, span);
  }
  check_copies_in_flight(warp, step, span, true);
  if (!region.read_only && !region.constant) return;
  const int lane = first_lane(span.lanes());
  const Actor who = actor(warp, lane, step);
  if (region.constant) {
    stop(warp, lane, step, FaultKind::out_of_bounds, Ending::illegal_address,
         fmt::format("{} writes to {}, which is constant", thread_text(*warp.run, who),
                     describe(region)));
  }
  report(*warp.run, FaultKind::input_modified, who, std::nullopt, [&] {
    return fmt::format("an input is modified: {} writes {}", thread_text(*warp.run, who),
                       element_text(*warp.run, region, span.offset(lane), step));
  });
}

void note_write(Warp& warp, const DecodedInstruction& step, const Span& span, Mask unchanged,
                const AsyncOperation* operation) {
  if (span.region->space == Space::global && unchanged != span.lanes()) ++warp.run->changes;
  if (History* const history = history_of(*warp.run, *span.region)) {
    const bool compete = warp.run->code.lanes_may_compete && span.region->space == Space::shared;
    if (compete && (span.pattern->repeats & ~unchanged) != 0) note_competition(warp, step);
    history->write(warp, step, span, span.lanes() & ~(compete ? span.pattern->repeats : 0),
                   unchanged, operation);
  }
}

void set_byte_states(const Span& span, Mask lanes, uint8_t state) {
  const AddressPattern& pattern = *span.pattern;
  MemoryRegion& region = *span.region;
  if (lanes == pattern.lanes && pattern.stretches.size() <= octet_lanes) {
    for (const auto [begin, end] : pattern.stretches)
      region.set_states(span.base + begin, end - begin, state);
    return;
  }
  if (region.states.get() == nullptr || (pattern.bytes != 4 && pattern.bytes != 16)) {
    for (const int lane : each(lanes)) region.set_states(span.offset(lane), pattern.bytes, state);
    return;
  }
  uint8_t* const states = region.states.get();
  const int stored = state ^ region.fresh;
  for (const int lane : each(lanes)) {
    // Constant sizes make these single stores.
    if (pattern.bytes == 4) std::memset(states + span.offset(lane), stored, 4);
    if (pattern.bytes == 16) std::memset(states + span.offset(lane), stored, 16);
  }
}

Shadow load_shadow(const Warp& warp, const DecodedInstruction& step, const MemoryRegion& region,
                   int64_t offset, uint32_t bytes) {
  Shadow shadow{.origin = warp.run->code.index(step) + 1};
  for (uint32_t byte = 0; byte < bytes; ++byte) {
    // Reading a copy in flight is a finding already, and needs no second one.
    const uint8_t state = region.state(offset + byte);
    if (state < defined) shadow.bits |= uint64_t{0xff} << 8 * byte;
    shadow.computed |= state == static_cast<uint8_t>(Definedness::computed_undefined);
  }
  return shadow;
}

void store_shadow(Warp& warp, const DecodedInstruction& step, MemoryRegion& region, int64_t offset,
                  uint32_t bytes, const Shadow& shadow) {
  GridRun& run = *warp.run;
  region.set_states(offset, bytes, defined);
  if ((shadow.bits & low_bits(8 * bytes)) == 0 || !run.settings.check_initialization) return;
  if (region.space == Space::global) run.require_no_company();
  const Definedness state =
      shadow.computed ? Definedness::computed_undefined : Definedness::stored_undefined;
  for (uint32_t byte = 0; byte < bytes; ++byte) {
    if ((shadow.bits >> 8 * byte & 0xff) != 0) {
      region.set_states(offset + byte, 1, static_cast<uint8_t>(state));
    }
  }
  if (region.space != Space::global || !region.undefined_origin.empty()) return;
  region.undefined_origin = line_text(site_of(run.program, run.code, *step.detail));
  if (shadow.origin != 0)
    region.undefined_origin += ": the value " + origin_text(run, shadow.origin, step);
  if (region.kind == MemoryKind::host) {
    run.report.undefined_host_allocations.push_back(region.address);
  }
}

}  // namespace assay::emulator
