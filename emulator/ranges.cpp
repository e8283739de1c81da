#include "emulator/ranges.h"

#include <algorithm>

namespace assay::emulator {

void ByteRanges::append(ByteRange range) {
  if (range.begin == range.end) return;
  if (ranges_.empty() || ranges_.back().end < range.begin) {
    ranges_.push_back(range);
  } else {
    ranges_.back().end = std::max(ranges_.back().end, range.end);
  }
}

std::vector<ByteRange>::const_iterator ByteRanges::reaching(uint64_t offset) const {
  return std::ranges::upper_bound(ranges_, offset, {}, &ByteRange::end);
}

bool ByteRanges::covers(ByteRange range) const {
  const auto found = reaching(range.begin);
  return found != ranges_.end() && found->begin <= range.begin && range.end <= found->end;
}

bool ByteRanges::covers(const ByteRanges& other) const {
  return std::ranges::all_of(other.ranges_, [&](ByteRange range) { return covers(range); });
}

std::optional<uint64_t> ByteRanges::first_shared(const ByteRanges& other) const {
  if (other.ranges_.size() < ranges_.size()) return other.first_shared(*this);
  for (const ByteRange range : ranges_) {
    const auto found = other.reaching(range.begin);
    if (found == other.ranges_.end()) break;
    if (found->begin < range.end) return std::max(found->begin, range.begin);
  }
  return std::nullopt;
}

}  // namespace assay::emulator
