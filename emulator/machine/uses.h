// What one thread of a launch keeps about the allocations that it has used.
#pragma once

#include "emulator/checks/races.h"

namespace assay::emulator {

struct RegionUse {
  MemoryRegion* region = nullptr;
  std::unique_ptr<History> history;  ///< Null if nothing can race here.
  uint64_t first_block = 0;          ///< How many had started, on all threads, at its first use.
  bool is_written = false;
  std::vector<bool> saved_pages;  ///< Those that are known to be in the undo log.
};

class RegionUses {
 public:
  /// Adds it if it is new.
  [[gnu::always_inline]] RegionUse& of(GridRun& run, MemoryRegion& region) {
    RegionUse*& recent = recent_[(region.address >> 40) % recent_.size()];
    if (recent == nullptr || recent->region != &region) [[unlikely]]
      recent = &find_or_add(run, region);
    return *recent;
  }
  [[nodiscard]] bool has(const MemoryRegion& region) const { return by_region_.contains(&region); }

  /// In the order of their first uses.
  [[nodiscard]] const std::vector<std::unique_ptr<RegionUse>>& all() const { return all_; }

  /// Adds those of another thread. Throws Misspeculation.
  void merge(GridRun& run, const RegionUses& other);

 private:
  RegionUse& find_or_add(GridRun& run, MemoryRegion& region);

  std::vector<std::unique_ptr<RegionUse>> all_;
  std::unordered_map<const MemoryRegion*, RegionUse*> by_region_;
  std::array<RegionUse*, 32> recent_{};
};

}  // namespace assay::emulator
