#include "emulator/cuda/checks/timeline.h"

#include <algorithm>

namespace assay::emulator::cuda {

Tick Timeline::advance(StreamLine line, Clock& clock) {
  const Tick tick = ++ticks_;
  unfinished_.try_emplace(line, Backlog{tick, tick}).first->second.last = tick;
  return clock[line] = tick;
}

void Timeline::join(Clock& into, const Clock& other) const {
  for (const auto& [line, tick] : other) into[line] = std::max(into[line], tick);
  std::erase_if(into, [&](const auto& entry) { return has_finished(entry.first, entry.second); });
}

bool Timeline::finish(const Clock& clock) {
  bool news = false;
  for (const auto& [line, tick] : clock) {
    if (has_finished(line, tick)) continue;
    news = true;
    Backlog& backlog = unfinished_.at(line);
    backlog.first = tick + 1;
    if (backlog.last == tick) unfinished_.erase(line);
  }
  return news;
}

bool Timeline::has_finished(StreamLine line, Tick tick) const {
  const auto found = unfinished_.find(line);
  return found == unfinished_.end() || tick < found->second.first;
}

bool Timeline::has_finished(const Clock& clock) const {
  return std::ranges::all_of(
      clock, [&](const auto& entry) { return has_finished(entry.first, entry.second); });
}

}  // namespace assay::emulator::cuda
