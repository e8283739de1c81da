#include "emulator/checks/phases.h"

#include "emulator/checks/findings.h"
#include "emulator/checks/ordering.h"

namespace assay::emulator {
namespace {

void report_phase(GridRun& run, const ThreadBlock& block, int64_t offset, Epoch wait, Epoch cause,
                  std::string_view way, std::string_view effect) {
  const Actor who = actor(run, wait);
  const Actor other = actor(run, cause);
  if (is_waived(run, FaultKind::race, who, other)) return;
  report(run, FaultKind::race, who, other, [&] {
    return fmt::format(
        "race on the phase of an mbarrier: {} waits at {}, but nothing orders that {} ({}), so {}",
        thread_text(run, who), element_text(run, block.shared, offset, *who.step), way,
        other_line_text(run, *other.step, *who.step), effect);
  });
}

}  // namespace

void check_not_early(Warp& warp, const std::vector<Epoch>& causes, int64_t offset, Epoch wait) {
  for (const Epoch cause : causes) {
    if (has_run_before(access_at(*warp.run, cause), warp)) continue;
    return report_phase(*warp.run, *warp.block, offset, wait, cause,
                        "after the end of the phase before the one that it waits for",
                        "it may pass two phases early");
  }
}

void check_not_overtaken(GridRun& run, const ThreadBlock& block, const PhaseBarrier& barrier,
                         int64_t offset) {
  for (const auto& [warp, wait] : barrier.waiters) {
    if (warp_has_run_before(access_at(run, wait), barrier.arriving, run.width)) continue;
    return report_phase(run, block, offset, wait, barrier.causes[0].back(),
                        "before the end of the next phase", "it may miss its own");
  }
}

}  // namespace assay::emulator
