#include "emulator/checks/accumulators.h"

#include "emulator/checks/findings.h"

namespace assay::emulator {

void hold_accumulators(Warp& warp, const DecodedInstruction& step) {
  WarpProducts& products = warp.agents.products;
  products.latest_group = products.groups.size() + 1;
  products.rows.resize(warp.run->code.rows);
  for (const Operand& word : step.detail->out)
    products.rows[word.low] = {products.latest_group, actor(warp, 0, step).step};
}

void check_accumulators(Warp& warp, const DecodedInstruction& step, Mask lanes) {
  WarpProducts& products = warp.agents.products;
  const Detail& detail = *step.detail;
  // A product's last inputs are its own accumulators, which it takes in order.
  const size_t used =
      detail.in.size() - (detail.opcode.starts_with("wgmma") ? detail.out.size() : 0);
  WarpProducts::PendingRow pending;
  for (const Operand& in : std::span(detail.in).first(used)) {
    for (const RegisterRow row : {in.low, in.high}) {
      if (products.rows[row].group > pending.group) pending = products.rows[row];
    }
  }
  if (pending.group > products.finished_groups && !detail.opcode.starts_with("mov.")) {
    GridRun& run = *warp.run;
    const Actor who = actor(warp, first_lane(lanes), step);
    const Actor issuer{who.block, who.thread, pending.step};
    if (run.settings.check_races && !is_waived(run, FaultKind::race, who, issuer)) {
      report(run, FaultKind::race, who, issuer, [&] {
        return fmt::format(
            "race on registers: {} reads an accumulator while its wgmma writes it ({}); no "
            "wgmma.wait_group comes between them",
            thread_text(run, who), other_line_text(run, *issuer.step, *who.step));
      });
    }
    pending = {};
  }
  for (const Operand& out : detail.out) {
    products.rows[out.low] = pending;
    if (out.wide()) products.rows[out.high] = pending;
  }
}

}  // namespace assay::emulator
