// Lets a host kernel go all through a buffer far larger than memory. Only the chunks that it last
// touched are mapped: a fault brings in the next, on the pages of the oldest.
#pragma once

#include <atomic>
#include <mutex>

#include "validation/executors/protocol.h"

namespace assay::harness {

class MappedWindow {
 public:
  enum class Event : uint8_t {
    moved,
    none,     ///< The chunk was there, so the fault has another cause.
    wrapped,  ///< Having gone through just 2^32 elements of an output, the kernel has started over.
    futile,   ///< It keeps coming back to what it has left, or the pages cannot be had.
  };

  /// Over `bytes` of reserved addresses. A chunk is the buffer's `content`, which repeats.
  MappedWindow(char* start, int64_t bytes, const BufferMessage& buffer);
  ~MappedWindow();
  MappedWindow(const MappedWindow&) = delete;
  MappedWindow& operator=(const MappedWindow&) = delete;

  [[nodiscard]] bool holds(const char* address) const {
    return start_ <= address && address < start_ + bytes_;
  }
  /// For a signal handler, on any thread.
  Event move_to(const char* address);

  /// The share of its chunks that have been touched.
  [[nodiscard]] double progress() const;
  [[nodiscard]] bool has_reached_the_end() const { return chunks_.back().touched; }
  /// Whether the kernel came back to values of its own that were gone.
  [[nodiscard]] bool is_stale() const { return stale_; }

 private:
  enum class Held : uint8_t { pattern, zeros, lost };
  struct Chunk {
    Held held = Held::pattern;
    bool touched = false;
    bool mapped = false;
    int64_t own_slot = -1;  ///< If its pages are wanted afterwards, and so never reused.
  };

  [[nodiscard]] bool writable() const { return buffer_.access != Direction::read; }
  [[nodiscard]] int64_t length_of(int64_t chunk) const;
  [[nodiscard]] bool has_wrapped() const;
  /// Unmaps the chunk that has had its slot the longest, and returns the slot, or -1.
  int64_t vacate(int64_t for_chunk);

  char* start_;
  int64_t bytes_;
  const BufferMessage& buffer_;
  int64_t period_;
  std::vector<Chunk> chunks_;
  std::vector<int64_t> tenants_;  ///< The chunk in each slot that is reused, or -1.
  int64_t slot_count_;
  int file_ = -1;
  char* slots_ = nullptr;  ///< The same pages, where the kernel does not see them.
  int64_t moves_ = 0;
  std::atomic<int64_t> touched_ = 0;
  std::atomic<bool> stale_ = false;
  std::mutex mutex_;
};

}  // namespace assay::harness
