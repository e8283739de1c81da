#include "emulator/symbolic/symbols.h"

#include "emulator/checks/findings.h"

namespace assay::emulator {
namespace {

/// Such a step moves its floats itself. Any other operand may be an address or a lane's number.
void require_only_floats(Warp& warp, const DecodedInstruction& step, Mask lanes) {
  const Detail& detail = *step.detail;
  const bool shuffles = detail.meaning.operation == Meaning::Operation::shuffle;
  for (size_t index = shuffles ? 1 : 0; index < detail.in.size(); ++index) {
    for (const int lane : each(varying_lanes(warp, detail.in[index], lanes))) {
      const Operand& in = detail.in[index];
      if (shuffles || !holds_only_floats({cells_of(warp, in, lane).data(), 0, (in.bits + 7) / 8}))
        give_up(warp, step,
                "takes a value that depends on the inputs, and is no float with a term");
    }
  }
}

void run_lanewise(Warp& warp, const DecodedInstruction& step, Mask lanes) {
  const Detail& detail = *step.detail;
  const Operand& out = detail.out[0];
  const bool is_of_floats = detail.meaning.operation > Meaning::Operation::compare_integers;
  Mask followed = is_of_floats ? lanes : 0;
  for (const Operand& in : detail.in)
    followed |= lanes & (warp.marked[in.low] | warp.marked[in.high]);
  warp.run->symbols->count_steps(std::popcount(followed));
  std::vector<std::pair<int, SymbolicValue>> results;
  results.reserve(std::popcount(followed));
  for (const int lane : each(followed)) {
    const std::optional<SymbolicValue> result =
        is_of_floats ? float_step_result(warp, step, lane) : integer_step_result(warp, step, lane);
    if (result) results.emplace_back(lane, *result);
  }
  step.run(warp, step, lanes);
  warp.marked[out.low] &= ~lanes;
  if (out.wide()) warp.marked[out.high] &= ~lanes;
  for (auto& [lane, result] : results) {
    // A constant's rounded bits are the machine's own, and may go on to decide an index.
    const bool is_plain = std::ranges::all_of(result.bytes, &SymbolicByte::is_constant);
    if (is_of_floats && !is_plain) result.bits = warp.get(out, lane);
    write_value(warp, out, lane, result);
  }
}

}  // namespace

std::string step_text(const Warp& warp, const DecodedInstruction& step) {
  return fmt::format("{} at {}", step.detail->opcode, place_of(warp, step));
}

void give_up(Warp& warp, const DecodedInstruction& step, std::string_view cause) {
  warp.run->report.unsupported = {std::string(step.detail->opcode),
                                  fmt::format("{} {}", step_text(warp, step), cause)};
  throw Stop{Ending::unsupported};
}

void require_constant_operands(Warp& warp, const DecodedInstruction& step, Mask lanes) {
  for (const Operand& in : step.detail->in) {
    if (varying_lanes(warp, in, lanes) != 0)
      give_up(warp, step, "takes a value that depends on the inputs, and has no symbolic meaning");
  }
}

void run_symbolic(Warp& warp, const DecodedInstruction& step, Mask lanes,
                  symbolic::Term condition) {
  using enum Meaning::Operation;
  const Detail& detail = *step.detail;
  const Meaning::Operation operation = detail.meaning.operation;
  try {
    warp.run->symbols->count_steps(
        detail.scalar != nullptr ? 1 : std::popcount(lanes) * (1 + detail.out.size()) / 4);
    if (detail.meaning.is_an_access()) return access_symbolically(warp, step, lanes, condition);
    if (operation == itself || operation == shuffle) {
      require_only_floats(warp, step, lanes);
      return step.run(warp, step, lanes);
    }
    if (operation == integer_product) return step.run(warp, step, lanes);
    if (detail.scalar != nullptr) return run_lanewise(warp, step, lanes);
    require_constant_operands(warp, step, lanes);
    step.run(warp, step, lanes);
    for (const Operand& out : detail.out) {
      for (const int lane : each(lanes)) set_plain(warp, out, lane, Trust::sure);
    }
  } catch (const symbolic::TooManyTerms&) {
    give_up(warp, step, past_the_limit);
  }
}

}  // namespace assay::emulator
