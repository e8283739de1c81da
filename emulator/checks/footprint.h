// The bytes of one region that a launch uses, a bit for each, whichever thread it was.
// They outlive the launch as accesses, which are held against the work of other streams.
#pragma once

#include <unordered_map>

#include "emulator/machine/pattern.h"
#include "emulator/report.h"

namespace assay::emulator {

struct MemoryRegion;
struct GridRun;

class UsedBytes {
 public:
  UsedBytes(const GridRun& run, const MemoryRegion& region);

  /// `blamed` is the number of the step that a finding would name. The lanes in `early` have not
  /// waited for the kernel ahead of a dependent launch.
  void read(const DecodedInstruction& step, uint32_t blamed, const AddressPattern& pattern,
            int64_t base, Mask early) {
    was_read_ = true;
    if (traces_reads_) mark(false, step, blamed, pattern, base, early);
  }
  void write(const DecodedInstruction& step, uint32_t blamed, const AddressPattern& pattern,
             int64_t base, Mask early) {
    if (traces_writes_) mark(true, step, blamed, pattern, base, early);
  }

  [[nodiscard]] bool traces_reads() const { return traces_reads_; }
  void merge(const UsedBytes& other);

  void list(const GridRun& run, const MemoryRegion& region,
            std::vector<AllocationUse>& accesses) const;

 private:
  static constexpr uint64_t page_bytes = 4096;
  using Page = std::array<Mask, page_bytes / 64>;

  /// The accesses of one kind.
  struct Trail {
    std::unordered_map<uint64_t, Page> pages;
    uint64_t recent_number = UINT64_MAX;
    Page* recent = nullptr;
    std::vector<bool> steps;
    bool has_stores = false;

    void set(uint64_t begin, uint64_t end);
    void add(const DecodedInstruction& step, uint32_t blamed, const AddressPattern& pattern,
             int64_t base, Mask lanes);
    void merge(const Trail& other);
    [[nodiscard]] ByteRanges ranges() const;
  };

  void mark(bool writes, const DecodedInstruction& step, uint32_t blamed,
            const AddressPattern& pattern, int64_t base, Mask early);

  bool traces_writes_;
  bool traces_reads_;
  bool was_read_ = false;
  /// By whether they write, and are atomic.
  using Trails = std::array<std::array<Trail, 2>, 2>;
  Trails trails_;
  Trails early_trails_;
};

}  // namespace assay::emulator
