#include "emulator/cuda/repeats.h"

#include <algorithm>

namespace assay::emulator::cuda {
namespace {

constexpr size_t most_keys = 1 << 12;
/// Of one key. A loop may go through a few states.
constexpr size_t most_results = 3;
constexpr size_t most_bytes_kept = size_t{2} << 30;
/// Hashing so many takes no longer than emulating an instruction does.
constexpr uint64_t bytes_for_an_instruction = 128;

}  // namespace

std::optional<std::vector<uint64_t>> Repeats::fingerprints_of(Device& device, Known& known) {
  uint64_t bytes = 0;
  for (const Address address : known.allocations) {
    const std::optional<Allocation> allocation = device.find(address);
    if (!allocation) return std::nullopt;
    if (!device.has_fingerprint(address)) bytes += allocation->bytes;
  }
  if (known.allocations.empty() || bytes / bytes_for_an_instruction > known.credit)
    return std::nullopt;
  known.credit -= bytes / bytes_for_an_instruction;
  std::vector<uint64_t> fingerprints(known.allocations.size());
  std::ranges::transform(known.allocations, fingerprints.begin(),
                         [&](Address address) { return device.fingerprint(address); });
  return fingerprints;
}

void Repeats::keep(Device& device, Known& known, std::vector<uint64_t> before,
                   const LaunchReport& report) {
  if (known.results.size() == most_results) known.results.pop_front();
  Result& result = known.results.emplace_back(std::move(before), report);
  for (size_t at = 0; at < known.allocations.size(); ++at) {
    if (device.fingerprint(known.allocations[at]) == result.fingerprints[at]) continue;
    bytes_kept_ += result.changed.emplace_back(device.save(known.allocations[at])).data.size();
  }
}

LaunchReport Repeats::run(Device& device, const std::string& key,
                          const std::function<LaunchReport()>& work) {
  if (known_.size() > most_keys || bytes_kept_ > most_bytes_kept) *this = {};
  Known& known = known_[key];
  std::optional<std::vector<uint64_t>> before = fingerprints_of(device, known);
  for (const Result& result : known.results) {
    if (result.fingerprints != before) continue;
    for (const Snapshot& snapshot : result.changed) device.restore(snapshot);
    known.credit += result.report.counters.warp_instructions;
    return result.report;
  }
  LaunchReport report = work();
  if (report.ending != Ending::completed || report.used_heap) return report;
  known.credit += report.counters.warp_instructions;
  std::vector<Address> used = report.allocations_used;
  std::ranges::sort(used);
  used.erase(std::unique(used.begin(), used.end()), used.end());
  // A cooperative launch has had a workspace of its own.
  std::erase_if(used, [&](Address address) { return !device.find(address); });
  if (!std::ranges::includes(known.allocations, used)) {
    for (const Address address : used) keys_by_allocation_[address].insert(key);
    known = {std::move(used), known.credit};
  } else if (before) {
    keep(device, known, std::move(*before), report);
  }
  return report;
}

void Repeats::forget(Address allocation) {
  const auto entry = keys_by_allocation_.extract(allocation);
  if (entry.empty()) return;
  for (const std::string& key : entry.mapped()) known_.erase(key);
}

}  // namespace assay::emulator::cuda
