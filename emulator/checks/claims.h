// Checks a launch's speculation for one allocation, with a few bits for each byte.
// It may give up on a launch that has no race, and never passes one that has.
#pragma once

#include "emulator/checks/speculation.h"
#include "emulator/machine/memory.h"
#include "emulator/machine/pattern.h"

namespace assay::emulator {

/// The accesses that the warps of the running cluster made to bytes that nobody had used. The same
/// warp with the same span has each lane at the same bytes again.
class FirstAccesses {
 public:
  void add(const Warp& warp, const Span& span);
  [[nodiscard]] bool has(const Warp& warp, const Span& span) const;
  void clear();

 private:
  struct Entry {
    const Warp* warp = nullptr;
    Span span;
    uint64_t generation = 0;
  };

  /// Of the entry that has them, or of the free one that would.
  [[nodiscard]] size_t slot_of(const Warp* warp, const Span& span) const;

  std::vector<Entry> entries_;
  size_t count_ = 0;
  uint64_t generation_ = 1;  ///< Entries of earlier ones are free.
};

/// Its members throw Misspeculation.
class Claims {
 public:
  Claims(Speculation speculation, size_t bytes) : speculation_(speculation), bytes_(bytes) {}

  [[nodiscard]] bool marks_reads() const { return speculation_ != Speculation::private_regions; }

  /// `owner` is the warp whose lanes make the access, or null for an asynchronous agent.
  void read(const Warp* owner, const MemoryTraits& traits, const Span& span) {
    if (marks_reads()) return read_bytes(owner, traits, span);
    if (!lines_.empty()) throw Misspeculation{Speculation::private_bytes};
    was_read_ = true;
  }
  void write(const Warp* owner, const Span& span);
  /// Adds those of other blocks.
  void merge(const Claims& other);

 private:
  static constexpr uint64_t line_bytes = 64;
  static constexpr uint64_t page_lines = 1024;

  /// A bit for each byte.
  struct Line {
    Mask used = 0;
    Mask shared = 0;  ///< It may have been read by more than one thread.
    Mask written = 0;
  };
  using Page = std::array<Line, page_lines>;

  template <class Visit>
  void visit_lines(const Span& span, const Visit& visit);
  /// Marks the bytes as used, and gives all the bits that any of them had.
  Line use(const Span& span, bool writes);
  void read_bytes(const Warp* owner, const MemoryTraits& traits, const Span& span);

  Speculation speculation_;
  size_t bytes_;
  bool was_read_ = false;  ///< With no bytes marked.
  std::vector<std::unique_ptr<Page>> lines_;
};

}  // namespace assay::emulator
