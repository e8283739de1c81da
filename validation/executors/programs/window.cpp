#include "validation/executors/programs/window.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

namespace assay::harness {
namespace {

constexpr int64_t reused_slots = 12;
/// Of the whole buffer, after which the kernel is taken to stride across it.
constexpr int64_t most_passes = 4;

}  // namespace

MappedWindow::MappedWindow(char* start, int64_t bytes, const BufferMessage& buffer)
    : start_(start),
      bytes_(bytes),
      buffer_(buffer),
      period_(std::ssize(buffer.content)),
      chunks_((bytes + period_ - 1) / period_),
      tenants_(reused_slots, -1),
      // All of an input's chunks are the same pages.
      slot_count_(writable() ? reused_slots : 1),
      file_(::memfd_create("window", MFD_CLOEXEC)) {
  for (const int64_t page : buffer.wanted_pages)
    chunks_[page * page_bytes / period_].own_slot = slot_count_++;
  if (::ftruncate(file_, slot_count_ * period_) != 0) return;
  void* slots =
      ::mmap(nullptr, slot_count_ * period_, PROT_READ | PROT_WRITE, MAP_SHARED, file_, 0);
  if (slots == MAP_FAILED) return;
  slots_ = static_cast<char*>(slots);
  for (int64_t slot = 0; slot < slot_count_; ++slot)
    std::ranges::copy(buffer.content, slots_ + slot * period_);
}

MappedWindow::~MappedWindow() {
  if (slots_ != nullptr) ::munmap(slots_, slot_count_ * period_);
  ::close(file_);
}

int64_t MappedWindow::length_of(int64_t chunk) const {
  return std::min(period_, bytes_ - chunk * period_);
}

double MappedWindow::progress() const {
  return static_cast<double>(touched_) / static_cast<double>(chunks_.size());
}

// A kernel that works on slabs of just that size would look the same, but has at least two.
bool MappedWindow::has_wrapped() const {
  const int64_t reach = buffer_.element_bytes << 32;
  const int64_t within_reach = (reach + period_ - 1) / period_;
  return writable() && touched_ == within_reach && within_reach < std::ssize(chunks_) &&
         bytes_ < 2 * reach &&
         std::all_of(chunks_.begin(), chunks_.begin() + within_reach,
                     [](const Chunk& chunk) { return chunk.touched; });
}

int64_t MappedWindow::vacate(int64_t for_chunk) {
  const int64_t slot = moves_++ % reused_slots;
  const int64_t number = std::exchange(tenants_[slot], for_chunk);
  if (number < 0) return slot;
  Chunk& chunk = chunks_[number];
  if (::mmap(start_ + number * period_, length_of(number), PROT_NONE,
             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0) == MAP_FAILED)
    return -1;
  chunk.mapped = false;
  if (!writable()) return slot;
  // Many kernels clear an output before they add to it.
  const char* const left = slots_ + slot * period_;
  const bool cleared = *left == 0 && std::memcmp(left, left + 1, length_of(number) - 1) == 0;
  chunk.held = cleared ? Held::zeros : Held::lost;
  return slot;
}

MappedWindow::Event MappedWindow::move_to(const char* address) {
  const std::lock_guard lock(mutex_);
  const int64_t number = (address - start_) / period_;
  Chunk& chunk = chunks_[number];
  if (chunk.mapped) return Event::none;
  if (chunk.held == Held::lost) {
    if (has_wrapped()) return Event::wrapped;
    if (touched_ == std::ssize(chunks_)) return Event::futile;
    stale_ = true;
  }
  // An input may be gone through once for each row of another.
  if (slots_ == nullptr || (writable() && moves_ > most_passes * std::ssize(chunks_)))
    return Event::futile;
  const int64_t reused = chunk.own_slot < 0 ? vacate(number) : chunk.own_slot;
  if (reused < 0) return Event::futile;
  const int64_t slot = writable() ? reused : 0;
  // An output may start with anything in it.
  if (chunk.held == Held::zeros) std::fill_n(slots_ + slot * period_, period_, 0);
  if (chunk.held == Held::pattern && buffer_.access == Direction::update)
    std::ranges::copy(buffer_.content, slots_ + slot * period_);
  if (::mmap(start_ + number * period_, length_of(number),
             PROT_READ | (writable() ? PROT_WRITE : 0), MAP_SHARED | MAP_FIXED | MAP_POPULATE,
             file_, slot * period_) == MAP_FAILED)
    return Event::futile;
  chunk.mapped = true;
  if (!std::exchange(chunk.touched, true)) ++touched_;
  return Event::moved;
}

}  // namespace assay::harness
