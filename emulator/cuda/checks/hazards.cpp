#include "emulator/cuda/checks/hazards.h"

#include <fmt/core.h>

#include <ranges>
#include <set>

#include "emulator/cuda/state.h"
#include "emulator/decode/program.h"

namespace assay::emulator::cuda {
namespace {

/// How far back an access looks for one that it makes needless, as a loop's do.
constexpr size_t longest_loop = 16;

/// Whether all that races with `earlier` races with `later` too, which follows it on one line.
bool stands_for(const AllocationUse& later, const AllocationUse& earlier) {
  return (later.writes || !earlier.writes) && (earlier.atomic || !later.atomic) &&
         (later.exact || !earlier.exact) && later.bytes.covers(earlier.bytes);
}

std::unique_ptr<Watch> watch_for(const Allocation& allocation) {
  if (allocation.kind != MemoryKind::host || !driver().hosting) return nullptr;
  const std::map<Address, ApiAllocation>& buffers = current_or_null()->buffers;
  const auto found = buffers.find(allocation.address);
  const bool lent = found != buffers.end() && found->second.allocator == Allocator::registered;
  if (lent && (found->second.flags & registered_read_only) != 0) return nullptr;
  return std::make_unique<Watch>(allocation.address, allocation.bytes, !lent);
}

}  // namespace

std::vector<Hazards::Overlap> Hazards::overlaps_of(const Usage& usage, const Clock& clock,
                                                   std::optional<Ahead> ahead) const {
  std::vector<Overlap> found;
  for (const AllocationUse& use : usage.accesses) {
    const auto ledger = ledgers_.find(use.allocation);
    if (ledger == ledgers_.end()) continue;
    for (const auto& [line, queue] : ledger->second.lines) {
      const Tick known = clock.contains(line) ? clock.at(line) : 0;
      const bool starts_early = use.early && ahead && ahead->line == line;
      for (const Pending& earlier : std::views::reverse(queue)) {
        const Tick tick = earlier.author->tick;
        if (starts_early ? tick < ahead->first : tick <= known) break;
        // Unless it triggers, its blocks have ended first, but their writes may not be visible yet.
        if (starts_early && !earlier.use.writes && !earlier.author->triggers) continue;
        if (!use.writes && !earlier.use.writes) continue;
        if (const auto offset = use.bytes.first_shared(earlier.use.bytes))
          found.push_back({&ledger->second, &earlier, &use, *offset, starts_early});
      }
    }
  }
  return found;
}

std::optional<Hazards::Ahead> Hazards::ahead_of(const Turn& turn) const {
  const auto found = ahead_.find(turn.line);
  if (found == ahead_.end()) return std::nullopt;
  // Later work of another line, which the launch waits for in full, may have waited for them.
  const bool is_ordered = std::ranges::any_of(turn.clock, [&](const auto& entry) {
    return entry.first != turn.line && entry.second > found->second.last;
  });
  return is_ordered ? std::nullopt : std::optional(found->second);
}

Fault Hazards::finding_of(std::string_view kind, const Author& later, const Overlap& overlap) {
  const auto& [author, use] = *overlap.earlier;
  const std::optional<InstructionSite>& site = overlap.later->site;
  return {.kind = FaultKind::race,
          .message = fmt::format(
              "{}race {}: {} {} byte {} of {} while {} {} it{}, with no wait between them",
              site ? line_text(*site) + ": " : "", kind, later.name,
              overlap.later->writes ? later.deed : "reads", overlap.offset,
              overlap.ledger->allocation.name, author->name, use.writes ? author->deed : "reads",
              use.site ? " (" + line_text(*use.site) + ')' : ""),
          .site = site.value_or(use.site.value_or(InstructionSite{})),
          .other_site = site ? use.site : std::nullopt};
}

void Hazards::report_first_race(const Author& author, const Usage& usage,
                                const std::vector<Overlap>& overlaps) {
  std::set<const Author*> awaited;
  for (const Overlap& overlap : overlaps) {
    const auto& [other, use] = *overlap.earlier;
    if (usage.waits && other->releases && use.atomic && overlap.later->atomic)
      awaited.insert(other.get());
  }
  for (const Overlap& overlap : overlaps) {
    const auto& [other, use] = *overlap.earlier;
    if (use.atomic && overlap.later->atomic) continue;
    if (!use.exact || !overlap.later->exact) {
      note(
          "races with what a kernel read before the first stream was made, or with a strided "
          "tensor of an operator: which of the bytes they used is not known");
    } else if (overlap.is_ahead && !other->triggers && usage.waits_before_trigger) {
      // CUB's merge sort reads its partitions so, and CUDA's documents disagree on whether it may.
      note("what a dependent launch uses before its wait, behind a kernel that never triggers");
    } else if (awaited.contains(other.get())) {
      note("races between kernels in two streams, of which one may wait for the other's flag");
    } else {
      const char* kind = overlap.is_ahead ? "in a dependent launch" : "between streams";
      if (record(finding_of(kind, author, overlap))) return;
    }
  }
}

void Hazards::keep(StreamLine line, Pending pending) {
  const auto [entry, is_new] = ledgers_.try_emplace(pending.use.allocation);
  Ledger& ledger = entry->second;
  if (is_new) {
    // A kernel may have freed it.
    const std::optional<Allocation> allocation = current_or_null()->device->find(entry->first);
    if (!allocation) return forget(entry->first);
    ledger.allocation = *allocation;
    ledger.watch = watch_for(*allocation);
  }
  if (ledger.watch && !ledger.watch->add(pending.use))
    note("races of the host's on pages that unfinished work shares with other data");
  std::deque<Pending>& queue = ledger.lines[line];
  const auto recent = queue.end() - static_cast<ptrdiff_t>(std::min(queue.size(), longest_loop));
  queue.erase(
      std::remove_if(recent, queue.end(),
                     [&](const Pending& earlier) { return stands_for(pending.use, earlier.use); }),
      queue.end());
  queue.push_back(std::move(pending));
}

void Hazards::add(StreamOperation operation, const Turn& turn) {
  const Usage& usage = operation.usage;
  const Tick tick = turn.clock.at(turn.line);
  const auto author =
      std::make_shared<const Author>(Author{fmt::format("{} in {}", operation.name, turn.place),
                                            operation.deed, tick, usage.releases, usage.triggers});
  const std::optional<Ahead> ahead = operation.dependent ? ahead_of(turn) : std::nullopt;
  report_first_race(*author, usage, overlaps_of(usage, turn.clock, ahead));
  end_overlap(turn.line);
  if (operation.is_kernel)
    ahead_[turn.line] = {turn.line, ahead && !usage.waits_before_trigger ? ahead->first : tick,
                         tick};
  for (AllocationUse& use : operation.usage.accesses) keep(turn.line, {author, std::move(use)});
}

void Hazards::retire(const Timeline& timeline) {
  std::erase_if(ahead_, [&](const auto& entry) {
    return timeline.has_finished(entry.first, entry.second.last);
  });
  for (auto& [address, ledger] : ledgers_) {
    bool changed = false;
    for (auto& [line, queue] : ledger.lines) {
      for (; !queue.empty() && timeline.has_finished(line, queue.front().author->tick);
           changed = true)
        queue.pop_front();
    }
    std::erase_if(ledger.lines, [](const auto& entry) { return entry.second.empty(); });
    if (!changed || !ledger.watch) continue;
    ledger.watch->clear();
    for (const auto& [line, queue] : ledger.lines) {
      for (const Pending& pending : queue) ledger.watch->add(pending.use);
    }
  }
  std::erase_if(ledgers_, [](const auto& entry) { return entry.second.lines.empty(); });
}

Watch* Hazards::watch_over(Address address) {
  const auto after = ledgers_.upper_bound(address);
  Watch* const watch = after == ledgers_.begin() ? nullptr : std::prev(after)->second.watch.get();
  return watch != nullptr && watch->has(address) ? watch : nullptr;
}

std::optional<Fault> Hazards::race_with_host(Address address, bool writes) const {
  const Address start = std::prev(ledgers_.upper_bound(address))->first;
  Usage usage{{{.allocation = start, .writes = writes}}};
  usage.accesses[0].bytes.append({address - start, address - start + 1});
  const std::vector<Overlap> overlaps = overlaps_of(usage, {}, std::nullopt);
  if (overlaps.empty()) return std::nullopt;
  return finding_of("with the host", {"the host", "writes"}, overlaps.front());
}

}  // namespace assay::emulator::cuda
