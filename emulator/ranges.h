// A set of bytes, as ranges of offsets: what a launch or a transfer has used of an allocation.
// Most are a single range, and interleaved ones have one for each element.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace assay::emulator {

struct ByteRange {
  uint64_t begin = 0;
  uint64_t end = 0;
};

/// A set of offsets. Its ranges ascend, with a gap between any two.
class ByteRanges {
 public:
  /// `range` starts no earlier than the last one does.
  void append(ByteRange range);

  [[nodiscard]] const std::vector<ByteRange>& all() const { return ranges_; }
  [[nodiscard]] bool covers(ByteRange range) const;
  [[nodiscard]] bool covers(const ByteRanges& other) const;
  [[nodiscard]] std::optional<uint64_t> first_shared(const ByteRanges& other) const;

 private:
  /// The first that ends after `offset`.
  [[nodiscard]] std::vector<ByteRange>::const_iterator reaching(uint64_t offset) const;

  std::vector<ByteRange> ranges_;
};

}  // namespace assay::emulator
