#include "emulator/machine/pattern.h"

#include <algorithm>
#include <cstring>
#include <span>

namespace assay::emulator {
namespace {

constexpr int sector_bytes = 32;
constexpr int banks = 32;
constexpr int bank_bytes = 4;

/// A set of at most a few hundred numbers, for one use.
class SmallSet {
 public:
  /// Whether it is new.
  bool insert(int64_t value) {
    for (size_t slot = static_cast<uint64_t>(value) * 0x9e3779b97f4a7c15 >> 56;;
         slot = (slot + 1) % size) {
      if (!has(used_[slot / 64], slot % 64)) {
        used_[slot / 64] |= bit(slot % 64);
        values_[slot] = value;
        return true;
      }
      if (values_[slot] == value) return false;
    }
  }

 private:
  static constexpr size_t size = 256;
  std::array<Mask, size / 64> used_{};
  std::array<int64_t, size> values_;
};

void find_stretches(AddressPattern& pattern) {
  Deltas sorted;
  size_t count = 0;
  for (const int lane : each(pattern.lanes)) sorted[count++] = pattern.deltas[lane];
  const std::span starts(sorted.data(), count);
  std::ranges::sort(starts);
  pattern.is_disjoint = true;
  std::vector<ByteStretch>& stretches = pattern.stretches;
  for (const int64_t start : starts) {
    if (stretches.empty() || start > stretches.back().end) stretches.push_back({start, start});
    pattern.is_disjoint &= start == stretches.back().end;
    stretches.back().end = start + pattern.bytes;
  }
}

void classify_octets(AddressPattern& pattern, int width) {
  for (int octet = 0; octet < width / octet_lanes; ++octet) {
    const int32_t* const deltas = &pattern.deltas[octet * octet_lanes];
    const auto steps_by = [&](int64_t step) {
      for (int lane = 1; lane < octet_lanes; ++lane) {
        if (deltas[lane] != deltas[0] + lane * step) return 0;
      }
      return 1;
    };
    pattern.contiguous_octets |= steps_by(pattern.bytes) << octet;
    pattern.uniform_octets |= steps_by(0) << octet;
  }
}

}  // namespace

Cost count_sectors(const AddressPattern& pattern, uint32_t first_address) {
  SmallSet sectors;
  Cost cost;
  const Mask distinct = pattern.lanes & ~pattern.repeats;
  for (const int lane : each(distinct)) {
    const int64_t address = int64_t{first_address % sector_bytes} + pattern.deltas[lane];
    cost.actual += sectors.insert(address >> 5) ? 1 : 0;
  }
  cost.least = (std::popcount(distinct) * pattern.bytes + sector_bytes - 1) / sector_bytes;
  return cost;
}

// A request is served in phases of at most 128 bytes: 32 lanes of up to 4 bytes, 16 of 8, or 8
// of 16. Within a phase, each bank gives one word in a pass, to any number of lanes.
Cost count_wavefronts(const AddressPattern& pattern, uint32_t first_address) {
  const int words = static_cast<int>(std::bit_ceil(pattern.bytes) + bank_bytes - 1) / bank_bytes;
  const int phase_lanes = banks / words;
  Cost cost;
  for (int base = 0; base < widest_warp; base += phase_lanes) {
    const Mask phase = pattern.lanes & low_bits(phase_lanes) << base;
    if (phase == 0) continue;
    SmallSet seen;
    std::array<uint16_t, banks> load{};
    for (const int lane : each(phase)) {
      // Wide accesses are aligned, so they collide exactly when their first words do.
      const int64_t word = (int64_t{first_address % bank_bytes} + pattern.deltas[lane]) >> 2;
      if (seen.insert(word)) ++load[word & (banks - 1)];
    }
    cost.actual += *std::max_element(load.begin(), load.end());
    ++cost.least;
  }
  return cost;
}

AddressPattern* Patterns::intern(const Deltas& deltas, Mask lanes, uint32_t bytes, int width) {
  uint64_t hash = lanes * 0x9e3779b97f4a7c15 + bytes;
  for (int lane = 0; lane < width; lane += 2) {
    uint64_t pair = 0;
    std::memcpy(&pair, &deltas[lane], sizeof pair);
    hash = std::rotl(hash, 7) + pair * 0xbf58476d1ce4e5b9;
  }
  for (auto [entry, end] = known_.equal_range(hash); entry != end; ++entry) {
    AddressPattern& known = *entry->second;
    if (known.lanes == lanes && known.bytes == bytes &&
        std::equal(deltas.begin(), deltas.begin() + width, known.deltas.begin())) {
      return &known;
    }
  }

  AddressPattern& pattern = *known_.emplace(hash, std::make_shared<AddressPattern>())->second;
  std::copy_n(deltas.begin(), width, pattern.deltas.begin());
  pattern.lanes = lanes;
  pattern.bytes = bytes;
  pattern.contiguous = lanes == low_bits(width);
  SmallSet seen;
  for (const int lane : each(lanes)) {
    pattern.lowest = std::min(pattern.lowest, deltas[lane]);
    pattern.highest = std::max(pattern.highest, deltas[lane]);
    pattern.spacing |= deltas[lane];
    if (!seen.insert(deltas[lane])) pattern.repeats |= bit(lane);
    if (deltas[lane] != static_cast<int32_t>(lane * bytes)) pattern.contiguous = false;
  }
  find_stretches(pattern);
  classify_octets(pattern, width);
  return &pattern;
}

}  // namespace assay::emulator
