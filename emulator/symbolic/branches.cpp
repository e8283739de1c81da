// A lane whose guard depends on the inputs takes both arms, in the order of their ranks. Where arms
// meet, their registers become selections.
#include "emulator/checks/undefined.h"
#include "emulator/symbolic/symbols.h"

namespace assay::emulator {
namespace {

using symbolic::Term;
using symbolic::TermTable;

constexpr size_t most_arms = 64;
constexpr size_t most_forks = 512;
constexpr size_t most_guard_cases = 1024;
constexpr size_t steps_on_an_arm = 8;
constexpr uint32_t exited = ~0U;

struct HeldRow {
  SymbolicValue value{0, 4};
  Shadow undefined;
};

using HeldRows = std::map<RegisterRow, HeldRow>;

struct Arm {
  uint32_t at = 0;
  uint32_t rank = 0;
  std::vector<Term> conditions;  ///< All hold on it.
  HeldRows rows;                 ///< Those that it has written.
  bool waits = false;            ///< At a step that needs the lane to be in one place.
};

class Exploration {
 public:
  /// `is_alone`: no lane that is at the same step goes on by itself meanwhile.
  Exploration(Warp& warp, int lane, bool is_alone)
      : warp_(warp),
        lane_(lane),
        is_alone_(is_alone),
        code_(warp.run->code),
        terms_(warp.run->symbols->terms) {}

  /// The step at which the lane is in one place again.
  uint32_t run(uint32_t start) {
    arms_ = {{start}};
    is_of_a_branch_ = code_.steps[start].flow != Flow::plain;
    do {
      const auto next = std::ranges::min_element(
          arms_, {}, [](const Arm& arm) { return std::pair(arm.waits, arm.rank); });
      if (next->waits || arms_.size() > most_arms || forks_ > most_forks) {
        give_up(warp_, code_.steps[start],
                next->waits ? "depends on the inputs, and its arms do not meet before a barrier, a "
                              "call or a step of the whole warp"
                            : "depends on the inputs, and has too many paths");
      }
      Arm arm = std::move(*next);
      arms_.erase(next);
      warp_.run->symbols->count_steps(2 * first_values_.size() + arm.conditions.size());
      put(arm.rows);
      advance(arm);
      arm.rows = held_now(arm.rows);
      put(first_values_);
      arrive(std::move(arm));
      for (Arm& other : std::exchange(forked_, {})) arrive(std::move(other));
    } while (arms_.size() > 1);
    put(arms_[0].rows);
    return arms_[0].at;
  }

 private:
  [[nodiscard]] HeldRow held(RegisterRow row) const {
    return {read_value(warp_, {row}, lane_), shadow_of(warp_, {row}, lane_)};
  }

  [[nodiscard]] HeldRows held_now(HeldRows rows) const {
    for (auto& [row, state] : rows) state = held(row);
    return rows;
  }

  void put(const HeldRows& rows) {
    for (const auto& [row, state] : rows) {
      write_value(warp_, {row}, lane_, state.value);
      set_shadow(warp_, {row}, lane_, state.undefined);
    }
  }

  Term all_of(std::span<const Term> conditions) {
    Term all = TermTable::one;
    for (const Term condition : conditions) all = terms_.both(all, condition);
    return all;
  }

  bool is_possible(const Arm& arm, Term condition) {
    if (std::ranges::count(arm.conditions, terms_.negation(condition)) > 0) return false;
    const Term all = terms_.both(all_of(arm.conditions), condition);
    const auto table = warp_.run->symbols->tabulate({all}, most_guard_cases);
    return !table || std::ranges::any_of(table->rows, [](const auto& row) { return row.back(); });
  }

  void move(Arm& arm, uint32_t target) const {
    const Rank& rank = code_.ranks[target];
    arm.rank = rank.forward <= code_.ranks[arm.at].forward ? rank.again : rank.forward;
    arm.at = target;
  }

  /// Whether the arm takes the step. Where it may not, another arm skips it.
  bool passes(Arm& arm, const DecodedInstruction& step) {
    if (step.guard == zero_row) return true;
    Term guard = read_integer(warp_, {step.guard, zero_row, 1}, lane_, false);
    if (step.negated) guard = terms_.negation(guard);
    if (terms_[guard].is_constant) return guard == TermTable::one;
    const bool may_pass = is_possible(arm, guard);
    if (!may_pass || !is_possible(arm, terms_.negation(guard))) return may_pass;
    ++forks_;
    Arm& other = forked_.emplace_back(Arm{arm.at, arm.rank, arm.conditions, held_now(arm.rows)});
    other.conditions.push_back(terms_.negation(guard));
    move(other, arm.at + 1);
    arm.conditions.push_back(guard);
    return true;
  }

  void note_result(Arm& arm, const Operand& out) {
    Operand& widest =
        results_.try_emplace({out.low, out.wide() ? out.high : zero_row}, out).first->second;
    if (out.bits > widest.bits) widest = out;
    for (const RegisterRow row : {out.low, out.wide() ? out.high : out.low}) {
      if (!first_values_.contains(row)) first_values_[row] = held(row);
      arm.rows.try_emplace(row);
    }
  }

  /// An operand that was selected by one of the arm's conditions has that arm's value here.
  void settle(Arm& arm, const Operand& operand) {
    const SymbolicValue value = read_value(warp_, operand, lane_);
    const SymbolicByte first = value.bytes[0];
    const symbolic::TermNode node = terms_[first.term];
    if (node.op != symbolic::Operator::select || operand.bits < 32 ||
        !(value == value_of_term(terms_, first.term, first.encoding(), value.size)))
      return;
    const auto holds = [&](Term term) { return std::ranges::count(arm.conditions, term) > 0; };
    if (!holds(node.words[0]) && !holds(terms_.negation(node.words[0]))) return;
    const Term own = node.words[holds(node.words[0]) ? 1 : 2];
    const SymbolicValue settled = value_of_term(terms_, own, first.encoding(), value.size);
    // The bits of a constant's term count, and are not known here.
    if (terms_[own].is_constant && !settled.bytes[0].is_constant()) return;
    note_result(arm, operand);
    write_value(warp_, operand, lane_, settled);
  }

  /// Up to where it might meet another.
  void advance(Arm& arm) {
    do {
      const DecodedInstruction& step = code_.steps[arm.at];
      const Detail& detail = *step.detail;
      warp_.run->symbols->count_steps(steps_on_an_arm);
      if (!passes(arm, step)) {
        move(arm, arm.at + 1);
      } else if (step.flow == Flow::branch) {
        move(arm, detail.targets[0]);
      } else if (step.flow == Flow::plain &&
                 (detail.scalar != nullptr || detail.meaning.is_an_access())) {
        // Each lane runs its arms to their end, where a wave in lockstep would go step by step.
        const bool only_loads = detail.meaning.operation == Meaning::Operation::load && is_alone_;
        if (warp_.run->settings.lockstep && is_of_a_branch_ && detail.meaning.is_an_access() &&
            !only_loads)
          give_up(warp_, step, "is under a branch on the inputs, in a wave that runs in lockstep");
        for (const Operand& in : detail.in) settle(arm, in);
        for (const Operand& out : detail.out) note_result(arm, out);
        run_symbolic(warp_, step, bit(lane_), all_of(arm.conditions));
        move(arm, arm.at + 1);
      } else {
        if (step.flow == Flow::exit) {
          arm.at = exited;
        } else if (varying_lanes(warp_, {step.guard, zero_row, 1}, bit(lane_)) != 0) {
          give_up(warp_, step, "has a guard that depends on the inputs");
        }
        arm.waits = true;
      }
    } while (!arm.waits && forked_.empty() && !code_.steps[arm.at].joins && !arms_.empty() &&
             std::ranges::count(arms_, arm.at, &Arm::at) == 0);
  }

  [[nodiscard]] SymbolicValue value_on(const Arm& arm, const Operand& operand) const {
    const auto row_value = [&](RegisterRow row) {
      return (arm.rows.contains(row) ? arm.rows : first_values_).at(row).value;
    };
    SymbolicValue value(0, 8);
    value.put(0, row_value(operand.low));
    if (operand.wide()) value.put(4, row_value(operand.high));
    return value.part(0, (operand.bits + 7) / 8);
  }

  /// `own` tells the first from the second.
  HeldRows merged_rows(Term own, const Arm& one, const Arm& other) {
    HeldRows rows;
    // A 64-bit result comes last, so that it stays one term.
    for (const bool wide : {false, true}) {
      for (const auto& [place, operand] : results_) {
        const auto has_written = [&](const Arm& arm) {
          return arm.rows.contains(operand.low) || arm.rows.contains(operand.high);
        };
        if (operand.wide() != wide || (!has_written(one) && !has_written(other))) continue;
        const auto value_of_arm = [&](const Arm& arm) {
          const SymbolicValue value = value_on(arm, operand);
          if (operand.bits > 1) return value;
          const Term truth = terms_.wrap(low_bits_term(terms_, value), 1, false);
          return value_of_term(terms_, truth, symbolic::Encoding::integer, 1);
        };
        const SymbolicValue taken = value_of_arm(one);
        const SymbolicValue value = selected(terms_, own, taken, value_of_arm(other));
        rows[operand.low].value.put(0, value.part(0, std::min(value.size, 4)));
        if (wide) rows[operand.high].value = value.part(4, 4);
      }
    }
    return rows;
  }

  void arrive(Arm arm) {
    const auto met = std::ranges::find(arms_, arm.at, &Arm::at);
    if (met == arms_.end()) return arms_.push_back(std::move(arm));
    const auto [own_rest, other_rest] = std::ranges::mismatch(arm.conditions, met->conditions);
    const Term own = all_of({own_rest, arm.conditions.end()});
    const Term other = all_of({other_rest, met->conditions.end()});
    met->rows = arm.at == exited ? HeldRows{} : merged_rows(own, arm, *met);
    met->conditions.erase(other_rest, met->conditions.end());
    if (other != terms_.negation(own)) met->conditions.push_back(terms_.either(own, other));
    met->rank = std::min(met->rank, arm.rank);
  }

  Warp& warp_;
  int lane_;
  bool is_alone_;
  const Code& code_;
  TermTable& terms_;
  std::vector<Arm> arms_;
  std::vector<Arm> forked_;
  HeldRows first_values_;  ///< Of the rows that any arm has written.
  std::map<std::pair<RegisterRow, RegisterRow>, Operand> results_;
  size_t forks_ = 0;
  bool is_of_a_branch_ = false;
};

}  // namespace

void explore(Warp& warp, const Path& path, uint32_t at, Mask lanes) {
  const DecodedInstruction& step = warp.run->code.steps[at];
  std::map<uint32_t, Mask> ends;
  try {
    for (const int lane : each(lanes))
      ends[Exploration(warp, lane, lanes == path.lanes).run(at)] |= bit(lane);
  } catch (const symbolic::TooManyTerms&) {
    give_up(warp, step, past_the_limit);
  }
  if (step.flow == Flow::plain) {
    if (ends.size() != 1 || !ends.contains(at + 1))
      give_up(warp, step, "has a guard that depends on the inputs");
    return;
  }
  for (const auto& [end, own] : ends)
    end == exited ? exit_lanes(warp, own) : park(warp, path, own, end);
}

}  // namespace assay::emulator
