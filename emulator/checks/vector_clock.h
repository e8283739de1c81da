// A vector clock over a whole grid: for some blocks, warps and threads, a time before which
// their accesses are known to have happened. Immutable, so that clocks share most of their nodes.
#pragma once

#include <cstdint>
#include <memory>

namespace assay::emulator {

/// Threads act at even times. Each asynchronous operation has an odd one to itself.
using Time = uint32_t;

constexpr bool is_async(Time time) { return time % 2 != 0; }

class VectorClock {
 public:
  VectorClock() = default;
  VectorClock(uint64_t key, Time time);

  /// 0 if nothing is known.
  [[nodiscard]] Time before(uint64_t key) const;
  [[nodiscard]] bool empty() const { return root_ == nullptr; }

  /// Takes the later time for each key. It costs as much as the two differ.
  VectorClock& operator|=(const VectorClock& other);

 private:
  struct Node;
  using Tree = std::shared_ptr<const Node>;
  static Tree join(const Tree& left, const Tree& right);

  Tree root_;
};

constexpr uint64_t thread_key(uint32_t block, uint32_t thread) {
  return uint64_t{block} << 11 | thread;
}
constexpr uint64_t warp_key(uint32_t block, uint32_t warp) {
  return thread_key(block, 1024 + warp);
}
constexpr uint64_t block_key(uint32_t block) { return thread_key(block, 2047); }

/// What a clock can hold besides accesses. The time is that of the latest one known.
enum class ClockEvent : uint8_t {
  dependency_wait = 1,  ///< griddepcontrol.wait
  ticket,
  tensor_map_fence,
  // Each of these completes the operations that were given its key before its time.
  phase,          ///< An mbarrier's, by its offset.
  copy,           ///< A thread's wait for its cp.async.
  bulk_reads,     ///< A thread's wait for the sources of its bulk groups.
  bulk_writes,    ///< And for their destinations.
  product,        ///< A warp's wgmma groups.
  tensor_core,    ///< A thread's tcgen05.commit.
  tensor_loads,   ///< A warp's tcgen05.wait::ld.
  tensor_stores,  ///< A warp's tcgen05.wait::st.
};

constexpr uint64_t event_key(ClockEvent event, uint32_t block = 0, uint32_t which = 0) {
  return uint64_t{static_cast<uint8_t>(event)} << 56 | uint64_t{block} << 24 | which;
}

/// What synchronisation has told a thread, a warp or a block.
struct ThreadClocks {
  VectorClock observed;  ///< Through flags and atomics that it read.
  VectorClock acquired;  ///< The part of that which an acquire has made safe for cached loads.
  VectorClock drawn;     ///< The part that came with tickets, and when the last was drawn.
  VectorClock awaiting_fence;  ///< From relaxed waits at an mbarrier. An acquire makes it observed.
  VectorClock fenced;          ///< What its next flag will tell threads of its own block.
  VectorClock released;        ///< What it will tell every block.
  /// What has run before it, though no release or acquire has made that visible.
  VectorClock executed;
  VectorClock proxied_shared;  ///< What a proxy fence has shown to asynchronous agents.
  VectorClock proxied_global;

  ThreadClocks& operator|=(const ThreadClocks& other);
  [[nodiscard]] bool empty() const {
    return observed.empty() && acquired.empty() && drawn.empty() && awaiting_fence.empty() &&
           fenced.empty() && released.empty() && executed.empty() && proxied_shared.empty() &&
           proxied_global.empty();
  }
};

/// What reading a flag tells.
struct Message {
  VectorClock to_all;
  VectorClock to_block;
  uint32_t block = 0;
  bool reaches_cluster = false;  ///< `to_block` does.
};

}  // namespace assay::emulator
