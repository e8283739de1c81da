// `volatile` marks both flags, which are meant to race, and data, which is not. They are told
// apart by where the loaded value goes: a flag decides a branch.
#include <set>

#include "emulator/decode/passes.h"

namespace assay::emulator {
namespace {

/// A row, or the variable at an offset from the address in a row.
using Holder = std::pair<RegisterRow, int64_t>;
using Holders = std::set<Holder>;

Holder in_row(RegisterRow row) { return {row, INT64_MIN}; }

void add_rows(std::vector<Holder>& holders, const Operand& operand) {
  for (const RegisterRow row : {operand.low, operand.high}) {
    if (row >= reserved_rows) holders.push_back(in_row(row));
  }
}

/// Where values can come from, in any order of steps. It follows them through calls and through
/// the stack, where unoptimised code keeps its variables.
class Sources {
 public:
  explicit Sources(const Code& code) {
    for (const Routine& routine : code.routines) {
      for (uint32_t at = routine.entry; at < routine.end; ++at) {
        const Detail& detail = code.details[at];
        if (code.steps[at].flow != Flow::call) {
          add_step(detail);
        } else if (detail.in.empty()) {
          const Routine& callee = code.routines[detail.mode];
          add_slots(callee.parameters, callee, detail.arguments, routine);
          add_slots(detail.results, routine, callee.results, callee);
        }
      }
    }
  }

  [[nodiscard]] Holders of(std::vector<Holder> seeds) const {
    Holders reached;
    while (!seeds.empty()) {
      const Holder holder = seeds.back();
      seeds.pop_back();
      const auto found = sources_.find(holder);
      if (!reached.insert(holder).second || found == sources_.end()) continue;
      seeds.insert(seeds.end(), found->second.begin(), found->second.end());
    }
    return reached;
  }

 private:
  void add_step(const Detail& detail) {
    const MemoryTraits& memory = detail.memory;
    std::vector<Holder> from;
    std::vector<Holder> to;
    for (const Operand& out : detail.out) add_rows(to, out);
    for (size_t index = memory.bytes > 0 ? 1 : 0; index < detail.in.size(); ++index) {
      add_rows(from, detail.in[index]);
    }
    if (memory.bytes > 0) {
      if (memory.space != Space::local && memory.space != Space::generic) return;
      (memory.loads ? from : to).emplace_back(detail.in[0].low, memory.offset);
    }
    connect(to, from);
  }

  void add_slots(const std::vector<Slot>& to, const Routine& receiver,
                 const std::vector<Slot>& from, const Routine& sender) {
    const auto holders = [](const Slot& slot, const Routine& routine) {
      std::vector<Holder> found;
      if (slot.value) add_rows(found, *slot.value);
      for (uint32_t offset = 0; !slot.value && offset < std::min(slot.bytes, 16U); offset += 4) {
        found.emplace_back(routine.frame_row, slot.offset + offset);
      }
      return found;
    };
    for (size_t index = 0; index < std::min(to.size(), from.size()); ++index) {
      connect(holders(to[index], receiver), holders(from[index], sender));
    }
  }

  void connect(const std::vector<Holder>& to, const std::vector<Holder>& from) {
    for (const Holder& holder : to) {
      std::vector<Holder>& known = sources_[holder];
      known.insert(known.end(), from.begin(), from.end());
    }
  }

  std::map<Holder, std::vector<Holder>> sources_;
};

bool feeds(const Detail& load, const Holders& holders) {
  return std::any_of(load.out.begin(), load.out.end(),
                     [&](const Operand& out) { return holders.contains(in_row(out.low)); });
}

void mark_observers(Code& code) {
  std::vector<bool> is_read(code.rows);
  for (const Detail& detail : code.details) {
    for (const Operand& in : detail.in) is_read[in.low] = true;
  }
  // An atomic's result reaches its register by a move, which is the next step.
  for (size_t at = 0; at + 1 < code.details.size(); ++at) {
    Detail& atomic = code.details[at];
    const Detail& move = code.details[at + 1];
    atomic.memory.observes = atomic.opcode.starts_with("atom") && atomic.memory.bytes > 0 &&
                             !move.starts_statement && !move.out.empty() &&
                             is_read[move.out[0].low];
  }
}

}  // namespace

void classify_loads(Code& code) {
  mark_observers(code);
  if (std::none_of(code.details.begin(), code.details.end(),
                   [](const Detail& detail) { return detail.memory.strength != Strength::weak; })) {
    return;
  }
  std::vector<Holder> guards;
  std::vector<Holder> loop_guards;
  std::vector<Holder> comparands;
  for (const DecodedInstruction& step : code.steps) {
    if (step.flow >= Flow::branch) add_rows(guards, {step.guard});
    if (step.detail->in_loop_test) add_rows(loop_guards, {step.guard});
    if (step.detail->memory.compares) add_rows(comparands, step.detail->in[1]);
  }
  const Sources sources(code);
  const Holders decide_branches = sources.of(guards);
  const Holders decide_loops = sources.of(loop_guards);
  const Holders compared = sources.of(comparands);
  // A polling loop's first test is often peeled off, and is then a branch outside the loop.
  const bool polls = std::any_of(code.details.begin(), code.details.end(), [&](const Detail& load) {
    return load.memory.loads && load.memory.is_volatile && feeds(load, decide_loops);
  });
  for (Detail& load : code.details) {
    MemoryTraits& memory = load.memory;
    code.waits |= memory.strength == Strength::device && memory.space != Space::shared &&
                  feeds(load, decide_loops);
    if (!memory.loads || memory.space == Space::local || memory.space == Space::parameter) continue;
    const bool is_flag = feeds(load, decide_branches) && (polls || memory.space == Space::global);
    if (memory.is_volatile && !is_flag) memory.strength = Strength::weak;
    // The first guess of a compare-and-swap loop may be stale: the swap checks it.
    if (memory.strength == Strength::weak && memory.bytes <= 8 && feeds(load, compared)) {
      memory.strength = Strength::device;
    }
  }
}

}  // namespace assay::emulator
