// A racing load is no race if its thread does nothing with the value. Triton's spare threads load
// copies of a small tile, and never store them.
//
// Whether a value is used is known only later, and following every value would be slow. So a launch
// in which a load races is run again to follow that load's values, and once more without the
// threads that dropped them. Race detection steers nothing, so all three runs go the same way.
#pragma once

#include <map>
#include <unordered_map>

#include "emulator/machine/lanes.h"

namespace assay::emulator {

class UnusedLoads {
 public:
  /// A step that took part in a race. Only plain loads count.
  void suspect(const Code& code, const DecodedInstruction& step);
  [[nodiscard]] bool has_new_suspects() const { return !pending_.empty(); }

  void start_following();
  void stop_following() { is_following_ = false; }
  [[nodiscard]] bool is_following() const { return is_following_; }
  /// Before a step runs. Of the lanes that are `present`, its guard lets `lanes` pass.
  void follow(const Warp& warp, const DecodedInstruction& step, Mask present, Mask lanes);

  [[nodiscard]] bool knows_any() const { return !bits_.empty(); }
  /// Those of `lanes` that are known never to use what this step loads.
  [[nodiscard]] Mask among(const Warp& warp, const DecodedInstruction& step, Mask lanes) const {
    return bits_.empty() || is_following_ ? 0 : unused_among(warp, step, lanes);
  }

 private:
  /// The suspects that a value comes from, a bit for each. Past 64 of them, some share one.
  struct Sources {
    uint64_t own = 0;
    uint64_t shuffled = 0;  ///< Any lane of the warp may have loaded these.

    Sources& operator|=(Sources other) {
      return *this = {own | other.own, shuffled | other.shuffled};
    }
  };

  /// Until the step `end`, what a lane computes depends on the guards that brought it there.
  struct Choice {
    Sources sources;
    uint32_t end = 0;
  };

  [[nodiscard]] Mask unused_among(const Warp& warp, const DecodedInstruction& step,
                                  Mask lanes) const;
  [[nodiscard]] uint64_t bit_of(const Warp& warp, const DecodedInstruction& step) const;
  void use(const Warp& warp, int lane, Sources sources);

  std::map<uint32_t, uint64_t> bits_;  ///< By step.
  std::map<uint32_t, uint64_t> pending_;
  bool is_following_ = false;
  std::unordered_map<const Warp*, std::vector<Sources>> rows_;
  std::unordered_map<const Warp*, std::vector<Choice>> choices_;
  std::unordered_map<uint64_t, uint64_t> used_;  ///< By block and thread.
};

}  // namespace assay::emulator
