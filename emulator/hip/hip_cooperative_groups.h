// HIP's cooperative groups on the emulator: the grid, the block, tiles of a wave, and the lanes
// that are running.
#pragma once

#include <hip/hip_runtime.h>

namespace cooperative_groups {

struct thread_block {
  static ASSAY_HIP_DEVICE dim3 group_index() { return blockIdx; }
  static ASSAY_HIP_DEVICE dim3 thread_index() { return threadIdx; }
  static ASSAY_HIP_DEVICE dim3 group_dim() { return blockDim; }
  static ASSAY_HIP_DEVICE uint32_t size() { return blockDim.x * blockDim.y * blockDim.z; }
  static ASSAY_HIP_DEVICE uint32_t num_threads() { return size(); }
  static ASSAY_HIP_DEVICE uint32_t thread_rank() {
    return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  }
  static ASSAY_HIP_DEVICE void sync() { __syncthreads(); }
};

class grid_group {
 public:
  static ASSAY_HIP_DEVICE bool is_valid() { return arrivals() != nullptr; }
  static ASSAY_HIP_DEVICE uint32_t size() { return blocks() * thread_block::size(); }
  static ASSAY_HIP_DEVICE uint32_t num_threads() { return size(); }
  static ASSAY_HIP_DEVICE uint32_t thread_rank() {
    const uint32_t block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    return block * thread_block::size() + thread_block::thread_rank();
  }
  static ASSAY_HIP_DEVICE void sync() {
    if (!is_valid()) __builtin_trap();
    __syncthreads();
    if (thread_block::thread_rank() == 0) {
      __threadfence();
      const uint32_t all = (atomicAdd(arrivals(), 1) / blocks() + 1) * blocks();
      while (__hip_atomic_load(arrivals(), __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT) < all) {
      }
      __threadfence();
    }
    __syncthreads();
  }

 private:
  static ASSAY_HIP_DEVICE uint32_t blocks() { return gridDim.x * gridDim.y * gridDim.z; }
  /// Only a cooperative launch has this counter.
  static ASSAY_HIP_DEVICE uint32_t* arrivals() {
    uint32_t high, low;
    asm("mov.u32 %0, %%envreg1; mov.u32 %1, %%envreg2;" : "=r"(high), "=r"(low));
    return reinterpret_cast<uint32_t*>(uint64_t(high) << 32 | low);
  }
};

template <unsigned lanes, class Parent = void>
class thread_block_tile {
  static_assert((lanes & (lanes - 1)) == 0 && lanes <= warpSize,
                "a tile is a power of two, and no larger than a wave");

 public:
  template <class Group>
  ASSAY_HIP_DEVICE explicit thread_block_tile(const Group& parent)
      : rank_(parent.thread_rank() / lanes), count_((parent.size() + lanes - 1) / lanes) {}
  template <class Other>
  ASSAY_HIP_DEVICE operator thread_block_tile<lanes, Other>() const {
    return __builtin_bit_cast(thread_block_tile<lanes, Other>, *this);
  }

  static ASSAY_HIP_DEVICE constexpr uint32_t size() { return lanes; }
  static ASSAY_HIP_DEVICE constexpr uint32_t num_threads() { return lanes; }
  static ASSAY_HIP_DEVICE uint32_t thread_rank() { return __lane_id() % lanes; }
  ASSAY_HIP_DEVICE uint32_t meta_group_rank() const { return rank_; }
  ASSAY_HIP_DEVICE uint32_t meta_group_size() const { return count_; }
  static ASSAY_HIP_DEVICE void sync() { assay_hip::keep_order(); }

#define ASSAY_HIP_TILE_SHUFFLE(name)                            \
  template <class Value>                                        \
  static ASSAY_HIP_DEVICE Value name(Value value, int amount) { \
    return __##name(value, amount, lanes);                      \
  }
  ASSAY_HIP_TILE_SHUFFLE(shfl)
  ASSAY_HIP_TILE_SHUFFLE(shfl_up)
  ASSAY_HIP_TILE_SHUFFLE(shfl_down)
  ASSAY_HIP_TILE_SHUFFLE(shfl_xor)

  static ASSAY_HIP_DEVICE unsigned long long ballot(int predicate) {
    return __ballot(predicate) >> (__lane_id() - thread_rank()) & ~0ULL >> (64 - lanes);
  }
  static ASSAY_HIP_DEVICE int any(int predicate) { return ballot(predicate) != 0; }
  static ASSAY_HIP_DEVICE int all(int predicate) { return ballot(!predicate) == 0; }

 private:
  uint32_t rank_;
  uint32_t count_;
};

struct coalesced_group {
  unsigned long long members;

  ASSAY_HIP_DEVICE uint32_t size() const { return __popcll(members); }
  ASSAY_HIP_DEVICE uint32_t thread_rank() const {
    return __popcll(members & assay_hip::lanes_below());
  }
  static ASSAY_HIP_DEVICE void sync() { assay_hip::keep_order(); }
  template <class Value>
  ASSAY_HIP_DEVICE Value shfl(Value value, int rank) const {
    unsigned long long rest = members;
    for (rank %= size(); rank > 0; --rank) rest &= rest - 1;
    return __shfl(value, __ffsll(rest) - 1);
  }
};

ASSAY_HIP_DEVICE thread_block this_thread_block() { return {}; }
ASSAY_HIP_DEVICE grid_group this_grid() { return {}; }
ASSAY_HIP_DEVICE coalesced_group coalesced_threads() { return {__activemask()}; }

template <unsigned lanes, class Parent>
ASSAY_HIP_DEVICE thread_block_tile<lanes> tiled_partition(const Parent& parent) {
  return thread_block_tile<lanes>(parent);
}

template <class Group>
ASSAY_HIP_DEVICE void sync(const Group& group) {
  group.sync();
}

}  // namespace cooperative_groups
