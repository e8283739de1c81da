// Compilers give nearly every PTX value a register of its own. Most die within their basic
// block, and can take turns in a few rows.
#include "emulator/decode/passes.h"

namespace assay::emulator {
namespace {

constexpr uint32_t nowhere = UINT32_MAX;

struct Life {
  uint32_t block = nowhere;
  uint32_t last_step = 0;
  bool brief = false;  ///< Written before it is read, and used in only one basic block.
  RegisterRow row = nowhere;
};

template <class Visit>
void visit_operand(Operand& operand, const Visit& visit) {
  visit(operand.low);
  visit(operand.high);
}

template <class Visit>
void visit_slots(std::vector<Slot>& slots, const Visit& visit) {
  for (Slot& slot : slots) {
    if (slot.value) visit_operand(*slot.value, visit);
  }
}

template <class Visit>
void visit_inputs(DecodedInstruction& step, const Visit& visit) {
  visit(step.guard);
  for (Operand& in : step.detail->in) visit_operand(in, visit);
  visit_slots(step.detail->arguments, visit);
  visit_slots(step.detail->results, visit);  // Written when the call returns, in another block.
}

template <class Visit>
void visit_outputs(DecodedInstruction& step, const Visit& visit) {
  for (Operand& out : step.detail->out) visit_operand(out, visit);
}

template <class Visit>
void visit_interface(Routine& routine, const Visit& visit) {
  visit(routine.frame_row);
  visit_slots(routine.parameters, visit);
  visit_slots(routine.results, visit);
}

std::vector<Life> find_lives(Code& code, const std::vector<bool>& temporary) {
  std::vector<Life> lives(code.rows);
  uint32_t block = 0;
  for (DecodedInstruction& step : code.steps) {
    if (step.joins) ++block;
    const auto use = [&](RegisterRow row, bool defines) {
      Life& life = lives[row];
      life.brief =
          life.block == nowhere ? defines || temporary[row] : life.brief && life.block == block;
      life.block = block;
      life.last_step = code.index(step);
    };
    visit_inputs(step, [&](RegisterRow row) { use(row, false); });
    visit_outputs(step, [&](RegisterRow row) { use(row, step.guard == zero_row); });
  }
  for (RegisterRow row = 0; row < reserved_rows; ++row) lives[row] = {.row = row};
  for (Routine& routine : code.routines) {
    visit_interface(routine, [&](RegisterRow row) { lives[row].brief = false; });
  }
  return lives;
}

}  // namespace

void cache_rows(DecodedInstruction& step) {
  const auto put = [&](size_t position, const Operand& operand) {
    step.rows[2 * position] = operand.low;
    step.rows[2 * position + 1] = operand.high;
  };
  const Detail& detail = *step.detail;
  if (!detail.out.empty())
    put(0, {detail.out[0].low, detail.out[0].wide() ? detail.out[0].high : sink_row});
  for (size_t index = 0; index < std::min<size_t>(detail.in.size(), 3); ++index) {
    put(index + 1, detail.in[index]);
  }
}

void assign_rows(Code& code, const std::vector<bool>& temporary) {
  std::vector<Life> lives = find_lives(code, temporary);
  RegisterRow next = reserved_rows;
  const auto keep = [&](RegisterRow row) {
    if (lives[row].row == nowhere && !lives[row].brief) lives[row].row = next++;
  };
  const auto rename = [&](RegisterRow& row) {
    keep(row);
    row = lives[row].row;
  };
  for (auto& [row, value] : code.constants) rename(row);
  for (SpecialRow& special : code.specials) rename(special.row);
  for (Routine& routine : code.routines) {
    routine.first_row = next;
    visit_interface(routine, rename);
    for (uint32_t at = routine.entry; at < routine.end; ++at) {
      visit_inputs(code.steps[at], keep);
      visit_outputs(code.steps[at], keep);
    }
    routine.end_row = next;
  }

  std::vector<RegisterRow> spare;
  std::vector<RegisterRow> dying;
  for (DecodedInstruction& step : code.steps) {
    const auto assign = [&](RegisterRow& row) {
      Life& life = lives[row];
      if (life.row == nowhere) {
        if (spare.empty()) spare.push_back(next++);
        life.row = spare.back();
        spare.pop_back();
      }
      if (life.brief && life.last_step == code.index(step)) {
        dying.push_back(life.row);
        life.brief = false;
      }
      row = life.row;
    };
    visit_inputs(step, assign);
    visit_outputs(step, assign);
    spare.insert(spare.end(), dying.begin(), dying.end());
    dying.clear();
    cache_rows(step);
  }
  code.rows = next;
}

}  // namespace assay::emulator
