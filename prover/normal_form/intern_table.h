// Gives each different run of words a number, from 0 up. A run stays where it is.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <span>
#include <vector>

namespace assay::prover {

template <class Word>
class InternTable {
 public:
  std::span<const Word> operator[](uint32_t number) const { return runs_[number]; }
  [[nodiscard]] size_t size() const { return runs_.size(); }

  uint32_t intern(std::span<const Word> words) {
    uint32_t& slot = slot_of(words);
    if (slot != 0) return slot - 1;
    if (blocks_.empty() || blocks_.back().size() + words.size() > blocks_.back().capacity())
      blocks_.emplace_back().reserve(std::max(words.size(), block_words));
    std::vector<Word>& block = blocks_.back();
    block.insert(block.end(), words.begin(), words.end());
    runs_.emplace_back(block.data() + block.size() - words.size(), words.size());
    slot = size();
    if (2 * size() > slots_.size()) {
      slots_.assign(4 * slots_.size(), 0);
      for (uint32_t number = 0; number < size(); ++number) slot_of(runs_[number]) = number + 1;
    }
    return size() - 1;
  }

 private:
  static constexpr size_t block_words = 1 << 14;

  uint32_t& slot_of(std::span<const Word> words) {
    uint64_t hash = words.size();
    for (const Word& word : words) {
      for (const uint32_t part : std::bit_cast<std::array<uint32_t, sizeof(Word) / 4>>(word))
        hash = std::rotl((hash ^ part) * 0x9e3779b97f4a7c15, 29);
    }
    for (size_t at = hash;; ++at) {
      uint32_t& slot = slots_[at & (slots_.size() - 1)];
      if (slot == 0 || std::ranges::equal(runs_[slot - 1], words)) return slot;
    }
  }

  std::vector<std::vector<Word>> blocks_;
  std::vector<std::span<const Word>> runs_;
  std::vector<uint32_t> slots_ = std::vector<uint32_t>(256);  ///< One more than a number.
};

}  // namespace assay::prover
