// The accesses that an agent makes for a thread. Their bytes move at once, but for the checks they
// last from the issue until a wait that covers them.
#pragma once

#include "emulator/machine/access.h"

namespace assay::emulator {

/// Either key's event completes it.
AsyncOperation start_operation(Warp& warp, int lane, Agent agent, std::array<uint64_t, 2> keys,
                               Strength strength = Strength::weak);

inline Epoch epoch_of(const Warp& warp, const DecodedInstruction& step,
                      const AsyncOperation& operation) {
  const Code& code = warp.run->code;
  return {operation.time, operation.thread, operation.strength,
          code.index(blamed(code, step, warp.call))};
}

/// What a lane does now.
inline Epoch epoch_of(const Warp& warp, const DecodedInstruction& step, int lane) {
  return epoch_of(warp, step, {warp.run->clock, warp.first_thread + lane});
}

/// Gathers an operation's pieces into spans for the checks. Writes must be finished here before
/// their bytes change.
class AsyncAccess {
 public:
  AsyncAccess(Warp& warp, const DecodedInstruction& step, const AsyncOperation& operation)
      : warp_(warp), step_(step), operation_(operation) {}

  void read(const MemoryLocation& place, uint32_t bytes) { add(place, bytes, false, false); }
  void write(const MemoryLocation& place, uint32_t bytes, bool is_unchanged = false) {
    add(place, bytes, true, is_unchanged);
  }
  void finish();

 private:
  void add(const MemoryLocation& place, uint32_t bytes, bool writes, bool is_unchanged);

  Warp& warp_;
  const DecodedInstruction& step_;
  AsyncOperation operation_;

  // The span so far.
  MemoryLocation first_;
  uint32_t bytes_ = 0;
  bool writes_ = false;
  int count_ = 0;
  Mask unchanged_ = 0;
  Deltas deltas_{};
};

/// For a kernel that starts such work, as its instruction is decoded.
inline void note_agents(Code& code) { code.orders_threads = code.has_agents = true; }

}  // namespace assay::emulator
