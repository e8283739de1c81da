// The shape of one warp's memory request: its lanes' addresses relative to the first lane's.
// Kernels repeat a few shapes, so all that follows from a shape is worked out once.
#pragma once

#include <unordered_map>

#include "emulator/machine/lanes.h"

namespace assay::emulator {

using Deltas = std::array<int32_t, widest_warp>;  ///< Zero for lanes that take no part.

struct Cost {
  uint16_t actual = 0;
  uint16_t least = 0;
};

/// Bytes that lie together, from the first lane's address.
struct ByteStretch {
  int64_t begin = 0;
  int64_t end = 0;
};

struct AddressPattern : std::enable_shared_from_this<AddressPattern> {
  Deltas deltas{};
  Mask lanes = 0;
  uint32_t bytes = 0;  ///< For each lane.
  int32_t lowest = 0;
  int32_t highest = 0;
  uint32_t spacing = 0;      ///< All the deltas, or-ed: their common alignment.
  Mask repeats = 0;          ///< Lanes whose address an earlier lane has too.
  bool contiguous = false;   ///< A whole warp, each lane right after the one before.
  bool is_disjoint = false;  ///< No two lanes share a byte.
  // A bit for each eight lanes.
  uint8_t contiguous_octets = 0;
  uint8_t uniform_octets = 0;
  std::vector<ByteStretch> stretches;  ///< All its bytes, with a gap between any two.

  // By the first lane's address modulo 32; zero until they are asked for.
  std::array<Cost, 32> sector_costs{};
  std::array<Cost, 4> bank_costs{};
};

struct MemoryRegion;

/// The lanes of one request that fall in one region.
struct Span {
  MemoryRegion* region = nullptr;
  AddressPattern* pattern = nullptr;
  int64_t base = 0;  ///< The first lane's offset in the region.

  [[nodiscard]] Mask lanes() const { return pattern->lanes; }
  [[nodiscard]] int64_t offset(int lane) const { return base + pattern->deltas[lane]; }
  bool operator==(const Span&) const = default;
};

Cost count_sectors(const AddressPattern& pattern, uint32_t first_address);
Cost count_wavefronts(const AddressPattern& pattern, uint32_t first_address);

class Patterns {
 public:
  AddressPattern* intern(const Deltas& deltas, Mask lanes, uint32_t bytes, int width);
  [[nodiscard]] size_t size() const { return known_.size(); }
  void clear() { known_.clear(); }

 private:
  std::unordered_multimap<uint64_t, std::shared_ptr<AddressPattern>> known_;
};

}  // namespace assay::emulator
