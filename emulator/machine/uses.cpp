#include "emulator/machine/uses.h"

#include "emulator/machine/machine.h"

namespace assay::emulator {

[[gnu::noinline]] RegionUse& RegionUses::find_or_add(GridRun& run, MemoryRegion& region) {
  if (const auto found = by_region_.find(&region); found != by_region_.end()) return *found->second;
  RegionUse& use = *all_.emplace_back(std::make_unique<RegionUse>());
  by_region_[&region] = &use;
  use.region = &region;
  use.first_block = run.started.size() + run.blocks_elsewhere;
  if (run.settings.check_races && !region.read_only &&
      (!region.constant || run.launch.tracing == Tracing::all))
    use.history = std::make_unique<History>(run, region);
  return use;
}

void RegionUses::merge(GridRun& run, const RegionUses& other) {
  // Those that one block was the first to use come from one thread, in their order there.
  std::vector<std::pair<uint64_t, const MemoryRegion*>> firsts;
  for (const RegionUses* uses : {static_cast<const RegionUses*>(this), &other}) {
    for (const auto& use : uses->all_) firsts.emplace_back(use->first_block, use->region);
  }
  std::ranges::stable_sort(firsts, {}, [](const auto& first) { return first.first; });
  for (const auto& added : other.all_)
    find_or_add(run, *added->region).is_written |= added->is_written;

  std::unordered_map<const MemoryRegion*, size_t> places;
  for (const auto& [block, region] : firsts) {
    if (places.try_emplace(region, places.size()).second) by_region_[region]->first_block = block;
  }
  std::ranges::sort(all_, {}, [&](const auto& use) { return places[use->region]; });
  for (const auto& added : other.all_) {
    if (added->history) by_region_[added->region]->history->merge(*added->history);
  }
}

}  // namespace assay::emulator
