// Work that is submitted again on the same data gives the same result, so a timing loop need not be
// emulated each time round. The emulator is deterministic, and the data are known by their hashes.
#pragma once

#include <deque>
#include <functional>
#include <map>

#include "emulator/device.h"

namespace assay::emulator::cuda {

class Repeats {
 public:
  /// Calls `work`, or else leaves memory as an earlier call did and gives that one's report.
  /// `key` has all that the work depends on, but for the allocations that it reports as used.
  LaunchReport run(Device& device, const std::string& key,
                   const std::function<LaunchReport()>& work);
  void forget(Address allocation);

 private:
  struct Result {
    std::vector<uint64_t> fingerprints;  ///< Before it.
    LaunchReport report;
    std::vector<Snapshot> changed;
  };
  struct Known {
    std::vector<Address> allocations;
    uint64_t credit = 0;  ///< Instructions that have been spent on it, and not yet on hashing.
    std::deque<Result> results;
  };

  static std::optional<std::vector<uint64_t>> fingerprints_of(Device& device, Known& known);
  void keep(Device& device, Known& known, std::vector<uint64_t> before, const LaunchReport& report);

  std::map<std::string, Known> known_;
  std::map<Address, std::set<std::string>> keys_by_allocation_;
  size_t bytes_kept_ = 0;  ///< Since all were last dropped.
};

}  // namespace assay::emulator::cuda
