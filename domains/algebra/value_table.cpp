#include "domains/algebra/value_table.h"

#include <algorithm>

#include "support/error.h"

namespace assay {
namespace {

// A run of up to seven bytes is its own handle, with its length in the top byte.
constexpr size_t longest_inline = 7;
constexpr uint64_t in_table = uint64_t{1} << 62;
constexpr size_t block_bytes = size_t{1} << 20;
constexpr size_t bytes_per_entry = 32;

}  // namespace

std::string_view ValueTable::entry(uint64_t number) const {
  ensure(number >= 1 && number <= entries_.size(), "a handle is one that the table gave");
  return entries_[number - 1];
}

size_t ValueTable::slot_for(std::string_view bytes) const {
  size_t slot = std::hash<std::string_view>()(bytes) % slots_.size();
  while (slots_[slot] != 0 && entry(slots_[slot]) != bytes) slot = (slot + 1) % slots_.size();
  return slot;
}

uint64_t ValueTable::handle_of(std::string_view bytes) {
  if (bytes.size() <= longest_inline) {
    uint64_t handle = uint64_t{bytes.size()} << 56;
    for (size_t i = 0; i < bytes.size(); ++i)
      handle |= uint64_t{static_cast<uint8_t>(bytes[i])} << 8 * i;
    return handle;
  }
  const std::lock_guard lock(mutex_);
  if (2 * entries_.size() >= slots_.size()) {
    slots_.assign(std::max<size_t>(1024, 2 * slots_.size()), 0);
    for (uint32_t number = 1; number <= entries_.size(); ++number)
      slots_[slot_for(entry(number))] = number;
  }
  uint32_t& number = slots_[slot_for(bytes)];
  if (number != 0) return in_table | number;
  bytes_ += bytes.size() + bytes_per_entry;
  if (bytes_ > most_bytes)
    fail("the exact values take more than the limit of {} GiB", most_bytes >> 30);
  if (blocks_.empty() || blocks_.back().capacity() - blocks_.back().size() < bytes.size())
    blocks_.emplace_back().reserve(std::max(block_bytes, bytes.size()));
  std::string& block = blocks_.back().append(bytes);
  entries_.push_back(std::string_view(block).substr(block.size() - bytes.size()));
  number = static_cast<uint32_t>(entries_.size());
  return in_table | number;
}

std::string ValueTable::bytes_of(uint64_t handle) const {
  if (handle >> 56 <= longest_inline) {
    std::string bytes(handle >> 56, '\0');
    for (size_t i = 0; i < bytes.size(); ++i) bytes[i] = static_cast<char>(handle >> 8 * i);
    return bytes;
  }
  const std::lock_guard lock(mutex_);
  return std::string(entry(handle ^ in_table));
}

}  // namespace assay
