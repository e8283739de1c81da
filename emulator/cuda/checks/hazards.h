// What a context's unfinished work has touched. New work races with any of it that it does not come
// after, and the host with all of it, where they share a byte and one of them writes.
#pragma once

#include <deque>
#include <memory>

#include "emulator/cuda/checks/timeline.h"
#include "emulator/cuda/checks/watch.h"
#include "emulator/device.h"

namespace assay::emulator::cuda {

/// What a piece of work did.
struct StreamOperation {
  std::string name;  ///< Such as "a copy", or a kernel's.
  Usage usage;
  std::string_view deed = "writes";  ///< The word for its writing.
  bool is_kernel = false;
  bool dependent = false;  ///< Its `early` accesses need not come after the kernels ahead of it.
};

/// Where a piece of work stands.
struct Turn {
  StreamLine line = 0;
  Clock clock;        ///< Its own tick included.
  std::string place;  ///< Such as "stream 2".
};

class Hazards {
 public:
  /// For an operation of the current context. Records its first race as a finding.
  void add(StreamOperation operation, const Turn& turn);
  /// Lets go of the work that has finished.
  void retire(const Timeline& timeline);
  /// The line's next work comes after all of its earlier work, even if it is a dependent launch.
  void end_overlap(StreamLine line) { ahead_.erase(line); }
  void forget(Address allocation) { ledgers_.erase(allocation); }

  /// The watch that has the page of this address, if one does.
  [[nodiscard]] Watch* watch_over(Address address);
  /// For an access of the host's, at an address that `watch_over` knows.
  [[nodiscard]] std::optional<Fault> race_with_host(Address address, bool writes) const;

 private:
  struct Author {
    std::string name;
    std::string_view deed;
    Tick tick = 0;
    bool releases = false;
    bool triggers = false;
  };
  struct Pending {
    std::shared_ptr<const Author> author;
    AllocationUse use;
  };
  struct Ledger {
    Allocation allocation;
    std::map<StreamLine, std::deque<Pending>> lines;  ///< Each from its oldest.
    std::unique_ptr<Watch> watch;
  };
  struct Overlap {
    const Ledger* ledger;
    const Pending* earlier;
    const AllocationUse* later;
    uint64_t offset;
    bool is_ahead;  ///< `earlier` is of a kernel that a dependent launch may overlap.
  };
  /// The kernels in a row, at the end of a line, that may be running when a dependent launch
  /// starts.
  struct Ahead {
    StreamLine line = 0;
    Tick first = 0;
    Tick last = 0;
  };

  [[nodiscard]] std::vector<Overlap> overlaps_of(const Usage& usage, const Clock& clock,
                                                 std::optional<Ahead> ahead) const;
  [[nodiscard]] std::optional<Ahead> ahead_of(const Turn& turn) const;
  static void report_first_race(const Author& author, const Usage& usage,
                                const std::vector<Overlap>& overlaps);
  static Fault finding_of(std::string_view kind, const Author& later, const Overlap& overlap);
  void keep(StreamLine line, Pending pending);

  std::map<Address, Ledger> ledgers_;
  std::map<StreamLine, Ahead> ahead_;
};

}  // namespace assay::emulator::cuda
