// Holds the values that do not fit in a word, so that tensors can hold handles to them.
// Each value is kept once: equal handles are equal values, and copying a handle copies the value.
#pragma once

#include <cstdint>
#include <deque>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

namespace assay {

/// Values are runs of bytes here, and stay until the table goes. Threads may share it.
class ValueTable {
 public:
  static constexpr size_t most_bytes = size_t{8} << 30;

  /// The empty run has the handle 0.
  uint64_t handle_of(std::string_view bytes);
  [[nodiscard]] std::string bytes_of(uint64_t handle) const;

 private:
  [[nodiscard]] std::string_view entry(uint64_t number) const;
  [[nodiscard]] size_t slot_for(std::string_view bytes) const;

  mutable std::mutex mutex_;
  std::deque<std::string> blocks_;  ///< Each is reserved once, so entries never move.
  std::vector<std::string_view> entries_;
  std::vector<uint32_t> slots_;  ///< An open hash table of entries' numbers, counted from 1.
  size_t bytes_ = 0;
};

}  // namespace assay
