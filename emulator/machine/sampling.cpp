#include "emulator/machine/sampling.h"

#include <cstring>

namespace assay::emulator {
namespace {

/// Their cost is taken for that of all.
constexpr size_t trial_blocks = 8;
/// Neighbours are taken together, since a later step may need several of them.
constexpr size_t neighbours = 4;
/// A sample gains little from more than this share of the budget.
constexpr uint64_t parts_of_the_budget = 4;

void keep_only(MemoryRegion& region, const ByteRanges& kept) {
  const Zeroed states = std::exchange(region.states, Zeroed(region.size));
  const uint8_t fresh = std::exchange(region.fresh, 0);
  for (const auto& [begin, end] : kept.all()) {
    for (uint64_t at = begin; at < end; ++at)
      region.states.get()[at] = states.get() == nullptr ? defined : states.get()[at] ^ fresh;
  }
}

/// Whether the grid seems meant to fill the allocation, but too short to, as after `n / BLOCK`.
/// The part that it leaves would look like that of a block which was left out.
bool may_fall_short(GridRun& run, const AllocationUse& use) {
  const uint64_t size = run.memory.near(use.allocation)->size;
  const auto reach = static_cast<double>(run.most_written_by_a_block[use.allocation]) *
                     static_cast<double>(run.launch.grid.count());
  const bool has_the_end = std::ranges::any_of(use.bytes.all(), [&](const auto& range) {
    const auto& [begin, end] = range;
    return end == size;
  });
  return !has_the_end && reach < static_cast<double>(size) && 2 * reach > static_cast<double>(size);
}

}  // namespace

bool BlockSample::applies_to(const GridRun& run) {
  const GridLaunch& launch = run.launch;
  return launch.instruction_budget > 0 && launch.only_blocks.empty() && !launch.cooperative &&
         run.cluster_blocks == 1 && !run.code.waits && launch.grid.count() > trial_blocks;
}

uint64_t BlockSample::next() {
  const uint64_t total = run_.launch.grid.count();
  if (!runs_all_.value_or(false) && taken_.size() % neighbours == 0) {
    cursor_ = taken_.empty() ? total - neighbours / 2
                             : static_cast<uint64_t>(random_.below(static_cast<int64_t>(total)));
  }
  while (taken_.contains(cursor_ % total)) ++cursor_;
  if (!runs_all_.value_or(false)) taken_.insert(cursor_ % total);
  return cursor_++ % total;
}

void BlockSample::measure_last_block() {
  std::vector<AllocationUse> uses;
  for (const auto& use : run_.uses.all()) {
    if (use->history) use->history->footprint().list(run_, *use->region, uses);
  }
  for (const AllocationUse& use : uses) {
    if (!use.writes || use.atomic) continue;
    uint64_t total = 0;
    for (const auto& [begin, end] : use.bytes.all()) total += end - begin;
    uint64_t& most = run_.most_written_by_a_block[use.allocation];
    most = std::max(most, total - std::exchange(written_[use.allocation], total));
  }
}

bool BlockSample::is_enough() {
  if (!runs_all_) measure_last_block();
  if (runs_all_.value_or(false) || taken_.size() < trial_blocks) return false;
  const uint64_t spent = run_.work_so_far();
  const uint64_t budget = run_.launch.instruction_budget;
  if (!runs_all_) runs_all_ = spent / taken_.size() <= budget / run_.launch.grid.count();
  return !*runs_all_ && spent > budget / parts_of_the_budget;
}

void forget_what_was_left_out(GridRun& run) {
  std::map<Address, ByteRanges> final_bytes;
  // The sample may have missed the only blocks that use some argument.
  for (size_t at = 0; at + sizeof(Address) <= run.parameters.size; at += sizeof(Address)) {
    Address address = 0;
    std::memcpy(&address, run.parameters.data + at, sizeof address);
    const MemoryRegion* region = run.memory.near(address);
    if (region != nullptr && region->live && !run.uses.has(*region) && !region->read_only)
      final_bytes[region->address];
  }
  for (const bool atomic : {false, true}) {
    for (const AllocationUse& use : run.report.usage.accesses) {
      if (use.writes && use.atomic == atomic)
        final_bytes[use.allocation] = atomic || may_fall_short(run, use) ? ByteRanges{} : use.bytes;
    }
  }
  for (const auto& [address, kept] : final_bytes) {
    if (MemoryRegion& region = *run.memory.near(address); region.live) keep_only(region, kept);
  }
}

}  // namespace assay::emulator
