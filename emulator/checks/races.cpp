#include "emulator/checks/races.h"

#include <algorithm>

#include "emulator/checks/findings.h"
#include "emulator/checks/lifetimes.h"
#include "emulator/checks/ordering.h"
#include "emulator/symbolic/symbols.h"

namespace assay::emulator {
namespace {

constexpr size_t longest_log = 1 << 20;
constexpr size_t smallest_pruned_set = 128;

bool is_cached(const MemoryTraits& load) {
  return load.strength == Strength::weak && !load.uncached;
}

/// Whether the later one waits for the earlier by itself, once it is issued after it.
bool is_pipelined(const AsyncOperation& earlier, const AsyncOperation* later, bool is_same_warp,
                  Space space) {
  // No thread reaches tensor memory but to free it, which waits for loads and stores.
  if (later == nullptr) return space == Space::tensor && earlier.agent != Agent::tensor_core;
  if (later->agent == Agent::tensor_core) return earlier.agent == Agent::tensor_core;
  // CUTLASS has a warp load what it stored, with no wait.
  return space == Space::tensor && earlier.agent != Agent::tensor_core && is_same_warp;
}

bool goes_by_proxy(Agent agent) {
  return agent == Agent::bulk_copy || agent == Agent::bulk_store || agent == Agent::product ||
         agent == Agent::tensor_core;
}

}  // namespace

struct History::Access {
  Warp& warp;
  const DecodedInstruction& step;
  const Span& span;
  Strength strength;
  bool writes;
  const AsyncOperation* operation;
  Mask unchanged = 0;
  bool raced = false;
  bool after_atomics = false;
  /// An operation's pieces all get one answer about an earlier access, so the last is kept.
  std::array<std::optional<Epoch>, 2> cleared;

  /// The lane whose clocks count for that piece of the span.
  [[nodiscard]] int lane_of(int piece) const {
    return operation != nullptr ? static_cast<int>(operation->thread - warp.first_thread) : piece;
  }
};

History::History(GridRun& run, const MemoryRegion& region)
    : run_(run),
      footprint_(run, region),
      shared_(region.space != Space::global),
      is_private_(shared_ && run.cluster_blocks == 1),
      zone_bits_(static_cast<int>(std::bit_width(region.size / zones))) {
  if (!shared_ && run.speculation != Speculation::none)
    claims_.emplace(run.speculation, region.size);
}

void History::merge(const History& other) {
  footprint_.merge(other.footprint_);
  if (claims_ && other.claims_) claims_->merge(*other.claims_);
}

template <class Visit>
inline void History::visit_zones(const Span& span, const Visit& visit) const {
  const AddressPattern& pattern = *span.pattern;
  const auto first = static_cast<uint64_t>(span.base + pattern.lowest) >> zone_bits_;
  const auto last =
      static_cast<uint64_t>(span.base + pattern.highest + pattern.bytes - 1) >> zone_bits_;
  Mask mask = ~Mask{0} << first % 64;
  for (size_t word = first / 64; word < last / 64; ++word, mask = ~Mask{0}) visit(word, mask);
  visit(last / 64, mask & ~Mask{0} >> (63 - last % 64));
}

template <class Visit>
void History::visit_cells(const AddressPattern& pattern, int64_t base, Mask lanes,
                          const Visit& visit) {
  const int cell_bits = std::countr_zero(base | pattern.spacing | pattern.bytes | uint64_t{16});
  uint64_t number = (base + pattern.lowest) >> page_bits;
  Page* current = &page(number, cell_bits);
  if ((base + pattern.highest) >> page_bits == static_cast<int64_t>(number) &&
      pattern.bytes == 1U << current->cell_bits) {
    // Each lane has one cell, and all are in one page.
    Cell* const cells = current->cells.data();
    const int bits = current->cell_bits;
    const int64_t first = base - static_cast<int64_t>(number << page_bits);
    for (const int lane : each(lanes)) visit(cells[(first + pattern.deltas[lane]) >> bits], lane);
    return;
  }
  for (const int lane : each(lanes)) {
    uint64_t offset = base + pattern.deltas[lane];
    for (const uint64_t end = offset + pattern.bytes; offset < end;
         offset += uint64_t{1} << current->cell_bits) {
      if (offset >> page_bits != number) current = &page(number = offset >> page_bits, cell_bits);
      visit(current->cells[(offset & low_bits(page_bits)) >> current->cell_bits], lane);
    }
  }
}

History::Page& History::page(uint64_t number, int cell_bits) {
  auto& [recent_number, found] = recent_pages_[number % recent_pages_.size()];
  if (found == nullptr || recent_number != number) {
    recent_number = number;
    found = &pages_[number];
    if (found->cells.empty()) {
      *found = {std::vector<Cell>(size_t{1} << (page_bits - cell_bits)), cell_bits};
    }
  }
  if (found->cell_bits > cell_bits) split(*found, cell_bits);
  return *found;
}

void History::split(Page& page, int cell_bits) {
  const int ratio_bits = page.cell_bits - cell_bits;
  std::vector<Cell> cells(page.cells.size() << ratio_bits);
  for (size_t index = 0; index < cells.size(); ++index) {
    cells[index] = page.cells[index >> ratio_bits];
    if ((index & low_bits(ratio_bits)) == 0) continue;
    for (Epoch* set : {&cells[index].writes, &cells[index].reads, &cells[index].replaced}) {
      if (empty(*set) || !set->is_access_set()) continue;
      const uint32_t copy = new_access_set();
      access_sets_[copy] = access_sets_[set->access_set()];
      *set = Epoch::of_access_set(set->time(), copy);
    }
  }
  page = {std::move(cells), cell_bits};
}

uint32_t History::new_access_set() {
  uint32_t number = access_sets_used_;
  if (!spare_access_sets_.empty()) {
    number = spare_access_sets_.back();
    spare_access_sets_.pop_back();
  } else if (++access_sets_used_ > access_sets_.size()) {
    access_sets_.emplace_back();
  }
  access_sets_[number].epochs.clear();
  return number;
}

void History::clear(Epoch& set) {
  if (set.is_access_set() && !empty(set)) spare_access_sets_.push_back(set.access_set());
  set = {};
}

void History::forget() {
  forgotten_ = run_.clock;
  written_ = logged_ = {};
  log_.clear();
  access_sets_used_ = 0;
  spare_access_sets_.clear();
}

inline Epoch History::epoch_of(const Warp& warp, const DecodedInstruction& step,
                               const AsyncOperation* operation) const {
  const uint32_t number = run_.code.index(blamed(run_.code, step, warp.call));
  if (operation != nullptr)
    return {operation->time, operation->thread, operation->strength, number};
  Strength strength = step.detail->memory.strength;
  if (shared_ && strength == Strength::block && (is_private_ || step.detail->memory.in_cluster))
    strength = Strength::device;
  return {run_.clock, warp.first_thread, strength, number};
}

uint32_t History::block_of(Epoch epoch) const {
  return is_private_ ? 0 : run_.block_at(epoch.time());
}

uint64_t History::agent_of(Epoch epoch) const {
  return is_async(epoch.time()) ? run_.operation_at(epoch.time()).keys[0] : 0;
}

/// Whether all that will race with `added` races with `kept` too: its block is over, and the
/// kernel has no way to come after it.
bool History::stands_for(Epoch kept, Epoch added) const {
  return !shared_ && !run_.code.orders_blocks && kept.strength() <= added.strength() &&
         run_.finished[run_.block_at(kept.time())];
}

void History::add(Epoch& set, Epoch added, Time barrier) {
  if (empty(set)) {
    set = added;
  } else if (set.is_access_set()) {
    add_to_access_set(access_sets_[set.access_set()], added, barrier);
  } else if (!stands_for(set, added)) {
    const Epoch kept = set;
    if ((kept.thread() == added.thread() || kept.time() < barrier) &&
        added.strength() <= kept.strength() && block_of(kept) == block_of(added) &&
        agent_of(kept) == agent_of(added)) {
      set = added;
      return;
    }
    set = Epoch::of_access_set(added.time(), new_access_set());
    AccessSet& access_set = access_sets_[set.access_set()];
    access_set.epochs.assign({kept, added});
    access_set.weakest = std::min(kept.strength(), added.strength());
    access_set.strongest = std::max(kept.strength(), added.strength());
  }
}

void History::add_to_access_set(AccessSet& access_set, Epoch added, Time barrier) {
  std::vector<Epoch>& epochs = access_set.epochs;
  if (stands_for(epochs.front(), added)) return;
  const uint32_t block = block_of(added);
  const auto is_peer = [&](Epoch epoch) {
    return epoch.time() >= barrier && epoch.strength() <= added.strength() &&
           block_of(epoch) == block;
  };
  const Epoch last = epochs.back();
  if (last.thread() == added.thread() && last.strength() == added.strength() && is_peer(last) &&
      agent_of(last) == agent_of(added)) {
    epochs.back() = added;
    return;
  }
  // Where only the block's barrier orders warps, nothing comes after two warps but not a third.
  if (!run_.code.orders_threads && epochs.size() > 1) {
    const Epoch other = epochs[epochs.size() - 2];
    if ((last.thread() ^ other.thread()) >= static_cast<uint32_t>(run_.width) && is_peer(last) &&
        is_peer(other)) {
      return;
    }
  }
  if (epochs.size() == epochs.capacity() && epochs.size() >= smallest_pruned_set) {
    const auto who = [&](Epoch epoch) {
      return std::tuple(block_of(epoch), epoch.thread(), epoch.strength(), agent_of(epoch));
    };
    std::sort(epochs.begin(), epochs.end(), [&](Epoch left, Epoch right) {
      return std::pair(who(left), right.time()) < std::pair(who(right), left.time());
    });
    epochs.erase(std::unique(epochs.begin(), epochs.end(),
                             [&](Epoch left, Epoch right) { return who(left) == who(right); }),
                 epochs.end());
    epochs.reserve(2 * epochs.size());
  }
  epochs.push_back(added);
  access_set.weakest = std::min(access_set.weakest, added.strength());
  access_set.strongest = std::max(access_set.strongest, added.strength());
}

bool History::are_atomic(const Access& access, Epoch earlier, uint32_t block) const {
  const Strength weaker = std::min(earlier.strength(), access.strength);
  if (weaker != Strength::block) return weaker == Strength::device;
  const uint32_t own = access.warp.block->serial;
  const auto reaches = [](Strength strength, const DecodedInstruction& step) {
    return strength == Strength::device || step.detail->memory.in_cluster;
  };
  return block == own ||
         (run_.in_one_cluster(block, own) && reaches(access.strength, access.step) &&
          reaches(earlier.strength(), run_.code.steps[earlier.step()]));
}

/// Of an earlier access that is ordered before this one.
std::optional<Conflict> History::proxy_conflict(const Access& access, int lane,
                                                const EarlierAccess& other, Epoch earlier) const {
  const Warp& warp = access.warp;
  if (access.operation == nullptr) {
    const bool is_stale =
        access.step.detail->memory.reads_map && !shared_ &&
        lanes_after(warp, bit(lane), event_key(ClockEvent::tensor_map_fence), other.time + 1) == 0;
    return is_stale ? std::optional(Conflict::stale_map) : std::nullopt;
  }
  // Neither cuda::memcpy_async nor Triton has a fence before a copy overwrites shared memory.
  if (access.writes || is_async(other.time) || !goes_by_proxy(access.operation->agent) ||
      access.span.region->space == Space::tensor || (!shared_ && other.block != warp.block->serial))
    return std::nullopt;
  // CUTLASS and Triton have wgmma read what cp.async wrote, with no fence.
  if (run_.code.details[earlier.step()].opcode.starts_with("cp.") ||
      crosses_proxies(other, warp, lane))
    return std::nullopt;
  return Conflict::other_proxy;
}

std::optional<Conflict> History::conflict(const Access& access, int piece, Epoch earlier,
                                          bool is_read) const {
  const Warp& warp = access.warp;
  const int lane = access.lane_of(piece);
  const MemoryTraits& traits = access.step.detail->memory;
  const uint32_t block = is_private_ ? warp.block->serial : run_.block_at(earlier.time());
  const bool same_block = block == warp.block->serial;
  const Strength needed = same_block ? Strength::block : Strength::device;
  if (are_atomic(access, earlier, block)) return std::nullopt;
  if (traits.non_coherent && !shared_ && access.strength == Strength::weak) {
    return Conflict::non_coherent;
  }
  if (access.after_atomics && earlier.strength() >= needed && !is_async(earlier.time()))
    return std::nullopt;
  if (!is_read && has(access.unchanged, piece) && earlier.strength() == Strength::weak) {
    return std::nullopt;
  }
  if (shared_ && run_.code.lanes_may_compete && access.writes && same_block &&
      access.operation == nullptr &&
      earlier.step() == epoch_of(warp, access.step, nullptr).step()) {
    note_competition(warp, access.step);
    return std::nullopt;
  }
  EarlierAccess other{block, earlier.thread(), earlier.time(), is_read, shared_};
  const bool cached = !access.writes && is_cached(traits);
  if (is_ordered(other, warp, lane, cached)) return proxy_conflict(access, lane, other, earlier);
  if (is_async(other.time)) {
    const bool is_same_warp = same_block && other.thread / warp.width == warp.number;
    const bool follows = is_pipelined(run_.operation_at(other.time), access.operation, is_same_warp,
                                      access.span.region->space);
    --other.time;
    if (follows && is_ordered(other, warp, lane, false)) return std::nullopt;
    return Conflict::unordered;
  }
  if (run_.cluster_blocks > 1 &&
      run_.code.details[earlier.step()].opcode.starts_with("mbarrier.init") &&
      has_run_before(other, warp))
    return std::nullopt;
  if (cached && is_ordered(other, warp, lane, false)) {
    const auto line = first_cached_.find(access.span.offset(piece) >> line_bits);
    if (line != first_cached_.end() && is_ordered_by_ticket(other, warp, lane, line->second)) {
      return std::nullopt;
    }
    return Conflict::stale_line;
  }
  return same_block && earlier.time() < warp.block->bare_barrier_time ? Conflict::bare_barrier
                                                                      : Conflict::unordered;
}

void History::check(Access& access, int lane, Epoch set, bool of_reads) const {
  if (access.raced) return;
  std::span<const Epoch> epochs(&set, 1);
  if (set.is_access_set()) {
    const AccessSet& access_set = access_sets_[set.access_set()];
    if (std::min(access_set.weakest, access.strength) == Strength::device) return;
    if (!of_reads && has(access.unchanged, lane) && access_set.strongest == Strength::weak) return;
    epochs = access_set.epochs;
  }
  for (const Epoch earlier : epochs) {
    std::optional<Epoch>& cleared = access.cleared[of_reads ? 1 : 0];
    if (cleared == earlier) continue;
    const std::optional<Conflict> why = conflict(access, lane, earlier, of_reads);
    if (!why && access.operation != nullptr && access.unchanged == 0) cleared = earlier;
    if (!why) continue;
    // A replaced write is checked as a read is, since its value gives it no excuse.
    const auto* detail = run_.code.steps[earlier.step()].detail;
    const bool wrote = !of_reads || (detail && detail->memory.bytes > 0 && !detail->memory.loads);
    access.raced = report_race({access.warp, access.step, access.lane_of(lane), access.writes,
                                *access.span.region, access.span.offset(lane), access.operation},
                               earlier, wrote, *why);
    if (access.raced) return;
  }
}

void History::check_writes(Access& access, int lane, const Cell& cell) const {
  // What comes after an atomic's result comes after the atomics that made it.
  const Epoch last = cell.replaced;
  access.after_atomics = access.strength == Strength::weak && !empty(last) &&
                         !last.is_access_set() && last.strength() != Strength::weak &&
                         !conflict(access, lane, last, true);
  check(access, lane, cell.writes, false);
  access.after_atomics = false;
}

void History::spread_log() {
  for (const LoggedRead& read : log_) {
    visit_cells(*read.pattern, read.base, read.pattern->lanes, [&](Cell& cell, int lane) {
      add(cell.reads, read.epoch.in_lane(lane), read.barrier);
    });
  }
  log_.clear();
  logged_ = {};
}

inline Mask History::early_lanes(const Warp& warp, const Span& span,
                                 const AsyncOperation* operation) const {
  if (shared_ || !run_.launch.dependent) return 0;
  const Mask lanes = operation != nullptr
                         ? bit(static_cast<int>(operation->thread - warp.first_thread))
                         : span.lanes();
  const Mask early = lanes & ~lanes_after(warp, lanes, event_key(ClockEvent::dependency_wait));
  return operation != nullptr && early != 0 ? span.lanes() : early;
}

void History::note_cached_lines(const Span& span) {
  int64_t previous = -1;
  for (const int lane : each(span.lanes())) {
    const int64_t line = span.offset(lane) >> line_bits;
    if (line != previous) first_cached_.try_emplace(line, run_.clock);
    previous = line;
  }
}

[[gnu::noinline]] void History::check_read(Warp& warp, const DecodedInstruction& step,
                                           const Span& span, Epoch epoch,
                                           const AsyncOperation* operation) {
  Access access{warp, step, span, epoch.strength(), false, operation};
  visit_cells(*span.pattern, span.base, span.lanes(), [&](const Cell& cell, int lane) {
    if (!empty(cell.writes)) check_writes(access, lane, cell);
  });
}

void History::read(Warp& warp, const DecodedInstruction& step, const Span& span,
                   const AsyncOperation* operation) {
  const Epoch epoch = epoch_of(warp, step, operation);
  footprint_.read(step, epoch.step(), *span.pattern, span.base, early_lanes(warp, span, operation));
  if (claims_)
    return claims_->read(operation == nullptr ? &warp : nullptr, step.detail->memory, span);
  if (log_.size() == longest_log) spread_log();
  Mask near_writes = 0;
  visit_zones(span, [&](size_t word, Mask mask) {
    near_writes |= written_[word] & mask;
    logged_[word] |= mask;
  });
  if (shared_) note_visit(warp, span, epoch);
  if (run_.code.counts && run_.code.orders_blocks && !shared_ && is_cached(step.detail->memory)) {
    note_cached_lines(span);
  }
  log_.push_back({span.pattern, span.base, epoch, warp.block->barrier_time});
  if (near_writes != 0) check_read(warp, step, span, epoch, operation);
}

[[gnu::noinline]] void History::write_cell(Access& access, int lane, Cell& cell, Epoch epoch) {
  Warp& warp = access.warp;
  const DecodedInstruction& step = access.step;
  const Span& span = access.span;
  const bool weak = epoch.strength() == Strength::weak;
  if (!empty(cell.reads)) check(access, lane, cell.reads, true);
  if (empty(cell.writes)) {
    cell.writes = epoch.in_lane(lane);
    return;
  }
  check_writes(access, lane, cell);
  if (!weak) {
    clear(cell.replaced);
    if (step.detail->memory.observes) cell.replaced = epoch.in_lane(lane);
  }
  if (has(access.unchanged, lane) && !empty(cell.replaced))
    check(access, lane, cell.replaced, true);
  if (weak && !has(access.unchanged, lane)) {
    // Program order does not reach between the lanes of one instruction.
    if (run_.settings.lockstep && has(span.pattern->repeats, lane) && !access.raced) {
      const Epoch other = cell.writes.is_access_set()
                              ? access_sets_[cell.writes.access_set()].epochs.back()
                              : cell.writes;
      access.raced = report_race({warp, step, lane, true, *span.region, span.offset(lane)}, other,
                                 true, Conflict::unordered);
    }
    clear(cell.replaced);
    std::swap(cell.replaced, empty(cell.reads) ? cell.writes : cell.reads);
    clear(cell.writes);
    clear(cell.reads);
  }
  add(cell.writes, epoch.in_lane(lane), warp.block->barrier_time);
}

void History::write(Warp& warp, const DecodedInstruction& step, const Span& span, Mask lanes,
                    Mask unchanged, const AsyncOperation* operation) {
  const Epoch epoch = epoch_of(warp, step, operation);
  footprint_.write(step, epoch.step(), *span.pattern, span.base,
                   early_lanes(warp, span, operation));
  if (claims_) return claims_->write(operation == nullptr ? &warp : nullptr, span);
  Mask near_reads = 0;
  visit_zones(span, [&](size_t word, Mask mask) {
    near_reads |= logged_[word] & mask;
    written_[word] |= mask;
  });
  if (near_reads != 0) spread_log();
  const bool weak = epoch.strength() == Strength::weak;
  Access access{warp, step, span, epoch.strength(), true, operation, weak ? unchanged : 0};
  if (shared_) note_visit(warp, span, epoch);
  visit_cells(*span.pattern, span.base, lanes, [&](Cell& cell, int lane) {
    if (empty(cell.reads) && empty(cell.writes)) [[likely]] {
      cell.writes = epoch.in_lane(lane);
    } else {
      write_cell(access, lane, cell, epoch);
    }
  });
}

}  // namespace assay::emulator
