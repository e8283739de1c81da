#include "emulator/checks/lifetimes.h"

#include "emulator/checks/findings.h"
#include "emulator/checks/ordering.h"

namespace assay::emulator {
namespace {

void report_untimely(GridRun& run, const ThreadBlock& owner, Epoch visit, std::string_view when) {
  const Actor who = actor(run, visit);
  if (is_waived(run, FaultKind::race, who)) return;
  report(run, FaultKind::race, who, std::nullopt, [&] {
    return fmt::format(
        "race on shared memory: {} uses the memory of the block of rank {} in its cluster, which "
        "may {}",
        accessor_text(run, visit, true), owner.rank, when);
  });
}

constexpr std::string_view too_late = "have exited: none of its threads waits for that";

}  // namespace

void note_outside_visit(Warp& warp, const Span& span, Epoch epoch) {
  GridRun& run = *warp.run;
  ThreadBlock& owner = *span.region->owner;
  const AsyncOperation* const operation =
      is_async(epoch.time()) ? &run.operation_at(epoch.time()) : nullptr;
  if (!has_heard_of(warp, owner.serial)) {
    report_untimely(run, owner, epoch.in_lane(first_lane(span.lanes())),
                    "not have started: no barrier of the cluster comes first");
  }
  if (owner.live_warps == 0)
    return report_untimely(run, owner, epoch.in_lane(first_lane(span.lanes())), too_late);
  if (operation != nullptr) {
    owner.visitors[operation->keys[0]] = epoch;
    return;
  }
  for (const int lane : each(span.lanes()))
    owner.visitors[thread_key(warp.block->serial, epoch.thread() + lane)] = epoch.in_lane(lane);
}

void check_exit(ThreadBlock& block) {
  GridRun& run = *block.warps.front().run;
  for (std::optional<Epoch>& unit : block.tensor.units) {
    if (!unit) continue;
    const Actor who = actor(run, *std::exchange(unit, std::nullopt));
    report(run, FaultKind::crash, who, std::nullopt, [&] {
      return fmt::format(
          "tensor memory is not freed: {} allocates it, and its block exits with no "
          "tcgen05.dealloc",
          thread_text(run, who));
    });
  }
  if (block.visitors.empty()) return;
  gather_views(block);
  std::vector<Epoch> late;
  for (const auto& [key, visit] : block.visitors) {
    if (!has_run_before(access_at(run, visit), block.warps.front())) late.push_back(visit);
  }
  std::ranges::sort(late, {}, [](Epoch visit) { return std::pair(visit.time(), visit.thread()); });
  for (const Epoch visit : late) report_untimely(run, block, visit, too_late);
}

}  // namespace assay::emulator
