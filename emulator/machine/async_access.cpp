#include "emulator/machine/async_access.h"

namespace assay::emulator {

AsyncOperation start_operation(Warp& warp, int lane, Agent agent, std::array<uint64_t, 2> keys,
                               Strength strength) {
  GridRun& run = *warp.run;
  const AsyncOperation operation{run.tick() - 1, warp.first_thread + lane, agent, strength, keys};
  if (run.settings.check_races) run.operations.push_back(operation);
  return operation;
}

void AsyncAccess::add(const MemoryLocation& place, uint32_t bytes, bool writes, bool is_unchanged) {
  constexpr int64_t farthest = int64_t{1} << 30;
  if (count_ == run_lanes || place.region != first_.region || bytes != bytes_ ||
      writes != writes_ || std::abs(place.offset - first_.offset) >= farthest)
    finish();
  if (count_ == 0) {
    first_ = place;
    bytes_ = bytes;
    writes_ = writes;
  }
  if (is_unchanged) unchanged_ |= bit(count_);
  deltas_[count_++] = static_cast<int32_t>(place.offset - first_.offset);
}

void AsyncAccess::finish() {
  if (count_ == 0) return;
  GridRun& run = *warp_.run;
  run.report.counters.async_work += count_ * (1 + bytes_ / 64);
  const Span span{first_.region, run.patterns.intern(deltas_, low_bits(count_), bytes_, run.width),
                  first_.offset};
  if (writes_) {
    admit_write(warp_, step_, span);
    note_write(warp_, step_, span, unchanged_, &operation_);
  } else {
    note_read(warp_, step_, span, &operation_);
  }
  count_ = 0;
  unchanged_ = 0;
  deltas_ = {};
}

}  // namespace assay::emulator
