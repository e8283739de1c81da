// What the gate does with earlier gates' records: it merges shards, and compares with a baseline.
#include <cmath>
#include <cstdio>
#include <iterator>
#include <sstream>

#include "evidence/record/sources.h"
#include "gate/gate.h"
#include "support/error.h"
#include "support/text.h"

namespace assay::gate {
namespace {

Record read_gate(const std::string& path) {
  Record record = read_record(path);
  if (!record.gate) fail("{}: this is not the record of a gate", path);
  if (!record.seal.holds()) fail("{}: this record cannot be trusted: {}", path, record.seal.fault);
  return record;
}

/// A line of support, as what it is about and its "in LOW..HIGH step STEP if PROMISES", if any.
struct Support {
  std::string subject;
  long double low = 0, high = 0, step = 1;
  std::set<std::string> promises;

  explicit Support(const std::string& line) : subject(line) {
    const size_t in = line.rfind(" in ");
    const size_t dots = line.rfind("..");
    if (in == std::string::npos || dots == std::string::npos || dots < in) return;
    const size_t steps = std::min(line.find(" step ", dots), line.size());
    const auto number = [&](size_t first, size_t last) {
      return std::strtold(line.substr(first, last - first).c_str(), nullptr);
    };
    subject.resize(in);
    low = number(in + 4, dots);
    high = number(dots + 2, steps);
    if (steps < line.size()) step = number(steps + 6, line.size());
    if (const size_t condition = line.find(" if ", dots); condition != std::string::npos) {
      std::istringstream words(line.substr(condition + 4));
      promises.insert(std::istream_iterator<std::string>(words), {});
    }
  }

  [[nodiscard]] bool covers(const Support& other) const {
    const bool in_step =
        step == 1 || (std::fmod(other.low - low, step) == 0 &&
                      (other.low == other.high || std::fmod(other.step, step) == 0));
    return low <= other.low && other.high <= high && in_step &&
           std::ranges::includes(other.promises, promises);
  }
};

}  // namespace

Record merged(const std::vector<std::string>& paths) {
  Record whole = read_gate(paths.at(0));
  const GateRecord first = *whole.gate;
  whole.gate = {first.policy, first.plan_hash, 1, 1, first.total};
  whole.seal = {};
  std::erase(whole.non_claims, other_shards_note);
  std::map<int64_t, std::string> seen;
  std::map<int64_t, GateItem> items;
  for (const std::string& path : paths) {
    const Record part = read_gate(path);
    const GateRecord& gate = *part.gate;
    if (gate.plan_hash != first.plan_hash || gate.shards != first.shards)
      fail(
          "{} and {} are not shards of one gate: their lowerings, policies, builds of assay or "
          "numbers of shards differ",
          paths[0], path);
    if (const auto [other, fresh] = seen.emplace(gate.shard, path); !fresh)
      fail("{} and {} are both shard {}", other->second, path, gate.shard);
    for (const SourceRecord& source : part.sources) {
      const auto known = std::ranges::find(whole.sources, source.path, &SourceRecord::path);
      if (known != whole.sources.end() && known->hash != source.hash)
        fail("{} was checked on another {} than an earlier shard", path, source.path);
    }
    add_subject(whole, part);
    for (int64_t at = 0; at < std::ssize(gate.items); ++at)
      items[at * gate.shards + gate.shard] = gate.items[static_cast<size_t>(at)];
    for (const std::string& line : gate.lost) {
      if (!contains(whole.gate->lost, line)) whole.gate->lost.push_back(line);
    }
  }
  for (auto& [position, item] : items) whole.gate->items.push_back(std::move(item));
  if (std::ssize(seen) < first.shards || std::ssize(items) != first.total) {
    int64_t absent = 1;
    while (seen.contains(absent)) ++absent;
    whole.gate->items.push_back({.id = fmt::format("shard {}/{}", absent, first.shards),
                                 .kind = "lowering",
                                 .verdict = Verdict::fail,
                                 .message = "its evidence is missing"});
  }
  settle(whole);
  return whole;
}

void hold_against(const std::string& baseline, Record& record, const std::vector<Task>& tasks) {
  GateRecord& gate = *record.gate;
  std::set<std::string> elsewhere;
  for (const Task& task : tasks) elsewhere.insert(task.item.id);
  std::multimap<std::string, Support> supported;
  for (const GateItem& item : gate.items) {
    elsewhere.erase(item.id);
    for (const std::string& line : item.supports) {
      // One that could not be checked here has lost nothing by that, and stops a pass by itself.
      const bool is_open = item.verdict == Verdict::error ||
                           (item.verdict == Verdict::unsupported && item.kind == "lowering");
      if (item.verdict == Verdict::pass || is_open) supported.emplace(Support(line).subject, line);
    }
  }
  const Record earlier = read_gate(baseline);
  for (const GateItem& item : earlier.gate->items) {
    if (item.verdict != Verdict::pass || elsewhere.contains(item.id)) continue;
    std::vector<std::string> lost;
    for (const std::string& line : item.supports) {
      const Support before(line);
      const auto [first, last] = supported.equal_range(before.subject);
      if (std::none_of(first, last, [&](const auto& now) { return now.second.covers(before); }))
        lost.push_back(line);
    }
    if (!lost.empty() && lost.size() == item.supports.size()) lost = {item.id};
    for (const std::string& line : lost) {
      if (!contains(gate.lost, line)) gate.lost.push_back(line);
    }
  }
  settle(record);
}

}  // namespace assay::gate
