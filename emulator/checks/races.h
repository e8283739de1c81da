// Who has read and written each piece of a region, and whether a new access is ordered after them.
// Reads are only logged, and are spread over the pieces when a write comes near them.
#pragma once

#include <unordered_map>

#include "emulator/checks/claims.h"
#include "emulator/checks/footprint.h"
#include "emulator/checks/vector_clock.h"
#include "emulator/machine/memory.h"
#include "emulator/machine/pattern.h"

namespace assay::emulator {

/// One thread's access, or a reference to an access set of them. The time tells the block.
class Epoch {
 public:
  Epoch() = default;
  Epoch(Time time, uint32_t thread, Strength strength, uint32_t step)
      : time_(time), rest_(static_cast<uint32_t>(strength) << 30 | step << 10 | thread) {}
  static Epoch of_access_set(Time time, uint32_t access_set) {
    return {time, 3U << 30 | access_set};
  }

  [[nodiscard]] Time time() const { return time_; }
  [[nodiscard]] uint32_t thread() const { return rest_ & 1023; }
  [[nodiscard]] uint32_t step() const { return access_set() >> 10; }
  [[nodiscard]] Strength strength() const { return static_cast<Strength>(rest_ >> 30); }
  [[nodiscard]] bool is_access_set() const { return rest_ >> 30 == 3; }
  [[nodiscard]] uint32_t access_set() const { return rest_ & low_bits(30); }
  [[nodiscard]] Epoch in_lane(int lane) const {
    return {time_, rest_ + (is_async(time_) ? 0 : lane)};
  }

  bool operator==(const Epoch&) const = default;

 private:
  Epoch(Time time, uint32_t rest) : time_(time), rest_(rest) {}

  Time time_ = 0;
  uint32_t rest_ = 0;
};

/// Why two accesses race.
enum class Conflict : uint8_t {
  unordered,
  stale_line,    ///< A flag orders them, but no acquire keeps a cached load from an old line.
  non_coherent,  ///< An ld.nc follows a write.
  bare_barrier,  ///< Only AMD's s_barrier is between them.
  other_proxy,   ///< An agent follows a thread's write, with no proxy fence between them.
  stale_map,     ///< A copy uses a tensor map that was written, with no fence for its proxy.
};

/// What makes accesses for a thread, at any time from their issue until a wait that covers them.
enum class Agent : uint8_t {
  copy,         ///< cp.async, once it is handed to an mbarrier.
  bulk_copy,    ///< One that completes on an mbarrier.
  bulk_store,   ///< One that completes in a bulk group.
  store,        ///< st.async and its like.
  product,      ///< wgmma
  tensor_core,  ///< tcgen05.mma and tcgen05.cp
  tensor_load,
  tensor_store,
};

struct AsyncOperation {
  Time time = 0;
  uint32_t thread = 0;  ///< That issued it.
  Agent agent = Agent::copy;
  Strength strength = Strength::weak;
  std::array<uint64_t, 2> keys{};  ///< Of the events, either of which completes it.
};

struct EarlierAccess;
struct GridRun;

class History {
 public:
  History(GridRun& run, const MemoryRegion& region);

  /// With an `operation`, the span's lanes are pieces of that, and no threads.
  void read(Warp& warp, const DecodedInstruction& step, const Span& span,
            const AsyncOperation* operation = nullptr);
  /// Lanes in `unchanged` stored the value that was there.
  void write(Warp& warp, const DecodedInstruction& step, const Span& span, Mask lanes,
             Mask unchanged, const AsyncOperation* operation = nullptr);

  /// After one read. Any write then ends the speculation, whatever else is read.
  [[nodiscard]] bool needs_no_more_reads() const {
    return claims_ && !claims_->marks_reads() && !footprint_.traces_reads();
  }

  /// Every access so far is ordered before all that will come.
  void forget();
  /// Lets go of the patterns in the log.
  void spread_log();
  /// Adds the accesses of other blocks, to global memory under speculation.
  void merge(const History& other);

  [[nodiscard]] const UsedBytes& footprint() const { return footprint_; }

 private:
  static constexpr int page_bits = 12;
  static constexpr int line_bits = 7;
  static constexpr int zones = 512;

  struct Cell {
    Epoch writes;
    Epoch reads;
    /// The last accesses to the value before this one. A write of the same value is harmless beside
    /// `writes`, but not beside these. After atomics it is the last of them, if that has seen the
    /// others.
    Epoch replaced;
  };
  /// Its cells are as large as every access so far allows.
  struct Page {
    std::vector<Cell> cells;
    int cell_bits = 0;
  };
  struct AccessSet {
    std::vector<Epoch> epochs;
    Strength weakest = Strength::device;
    Strength strongest = Strength::weak;
  };
  struct LoggedRead {
    const AddressPattern* pattern;
    int64_t base;
    Epoch epoch;
    Time barrier;  ///< The last one of its block.
  };
  /// A coarse map of the region.
  using Zones = std::array<Mask, zones / 64>;
  struct Access;

  template <class Visit>
  void visit_zones(const Span& span, const Visit& visit) const;
  template <class Visit>
  void visit_cells(const AddressPattern& pattern, int64_t base, Mask lanes, const Visit& visit);
  Page& page(uint64_t number, int cell_bits);
  void split(Page& page, int cell_bits);

  [[nodiscard]] bool empty(Epoch set) const { return set.time() < forgotten_; }
  [[nodiscard]] Epoch epoch_of(const Warp& warp, const DecodedInstruction& step,
                               const AsyncOperation* operation) const;
  [[nodiscard]] uint32_t block_of(Epoch epoch) const;
  /// What tells the accesses of one agent, which complete in order, from those of the others.
  [[nodiscard]] uint64_t agent_of(Epoch epoch) const;
  [[nodiscard]] bool stands_for(Epoch kept, Epoch added) const;
  void add(Epoch& set, Epoch added, Time barrier);
  void add_to_access_set(AccessSet& access_set, Epoch added, Time barrier);
  void clear(Epoch& set);
  uint32_t new_access_set();
  [[nodiscard]] Mask early_lanes(const Warp& warp, const Span& span,
                                 const AsyncOperation* operation) const;
  void note_cached_lines(const Span& span);
  void check_read(Warp& warp, const DecodedInstruction& step, const Span& span, Epoch epoch,
                  const AsyncOperation* operation);
  void write_cell(Access& access, int lane, Cell& cell, Epoch epoch);
  void check(Access& access, int lane, Epoch set, bool of_reads) const;
  void check_writes(Access& access, int lane, const Cell& cell) const;
  [[nodiscard]] std::optional<Conflict> conflict(const Access& access, int piece, Epoch earlier,
                                                 bool is_read) const;
  [[nodiscard]] bool are_atomic(const Access& access, Epoch earlier, uint32_t block) const;
  [[nodiscard]] std::optional<Conflict> proxy_conflict(const Access& access, int lane,
                                                       const EarlierAccess& other,
                                                       Epoch earlier) const;

  GridRun& run_;
  UsedBytes footprint_;
  std::optional<Claims> claims_;  ///< Under speculation, they take the place of all below.
  bool shared_;                   ///< Or tensor memory: it belongs to a block.
  bool is_private_;               ///< No other block can reach it.
  int zone_bits_;
  Time forgotten_ = 1;
  Zones written_{};
  Zones logged_{};
  std::vector<LoggedRead> log_;
  std::unordered_map<uint64_t, Page> pages_;
  std::array<std::pair<uint64_t, Page*>, 64> recent_pages_{};
  std::unordered_map<int64_t, Time> first_cached_;  ///< By line, in a kernel that has tickets.
  std::vector<AccessSet> access_sets_;
  uint32_t access_sets_used_ = 0;
  std::vector<uint32_t> spare_access_sets_;
};

}  // namespace assay::emulator
