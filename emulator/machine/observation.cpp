#include "emulator/machine/observation.h"

#include "emulator/checks/accumulators.h"
#include "emulator/shadow/cells.h"
#include "emulator/shadow/shadows.h"
#include "emulator/symbolic/symbols.h"

namespace assay::emulator {
namespace {

void tell_comparisons(const Warp& warp, const DecodedInstruction& step, Mask lanes) {
  const GridRun& run = *warp.run;
  const Detail& detail = *step.detail;
  const Kind kind = detail.meaning.from;
  const bool is_float = detail.meaning.operation != Meaning::Operation::compare_integers;
  const auto value = [&](uint64_t bits) {
    return is_float ? value_in(bits, kind)
           : kind == Kind::signed_integer
               ? static_cast<double>(sign_extend(bits, detail.in[0].bits))
               : static_cast<double>(bits);
  };
  const bool is_pair = is_float && shadowed_bits(kind) == 16 && detail.in[0].bits == 32;
  std::optional<std::pair<uint64_t, uint64_t>> last;
  for (const int lane : each(lanes)) {
    const std::pair bits{warp.get(detail.in[0], lane), warp.get(detail.in[1], lane)};
    if (std::exchange(last, bits) == bits) continue;
    for (int shift = 0; shift <= (is_pair ? 16 : 0); shift += 16) {
      run.settings.on_comparison(run.name_hash + run.code.index(step), value(bits.first >> shift),
                                 value(bits.second >> shift), is_float);
    }
  }
}

}  // namespace

void run_observed(Warp& warp, const DecodedInstruction& step, Mask lanes) {
  using enum Meaning::Operation;
  const Meaning::Operation operation = step.detail->meaning.operation;
  if (warp.agents.products.is_busy()) check_accumulators(warp, step, lanes);
  if (warp.run->settings.on_comparison && (operation == compare || operation == compare_integers ||
                                           operation == minimum || operation == maximum))
    tell_comparisons(warp, step, lanes);
  if (warp.run->symbols != nullptr) return run_symbolic(warp, step, lanes);
  warp.run->shadows != nullptr ? run_shadowed(warp, step, lanes) : step.run(warp, step, lanes);
}

}  // namespace assay::emulator
