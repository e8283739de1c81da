// A run in which input elements are symbols. Its terms travel in the cells of shadow values.
// docs/internals/symbolic-execution.md has the design.
#pragma once

#include <map>

#include "emulator/shadow/shadows.h"
#include "emulator/symbolic/values.h"
#include "symbolic/tables.h"

namespace assay::emulator {

/// Where a bit of a result comes from.
struct BitSource {
  enum class Way : uint8_t { constant, copied, inverted };

  Way way = Way::constant;
  uint8_t bit = 0;  ///< Among 64 for each operand; or the constant.
};

using BitSources = std::array<BitSource, 64>;

/// What a series of such launches has in common.
struct Symbols {
  explicit Symbols(const SymbolSettings& settings)
      : terms(settings.inputs, 16 + settings.most_steps), most_steps(settings.most_steps) {}

  std::optional<symbolic::TruthTable> tabulate(const std::vector<symbolic::Term>& roots,
                                               size_t most_rows) {
    size_t work = 0;
    auto table = symbolic::tabulate(terms, roots, most_rows, work);
    count_steps(work / 4);
    return table;
  }
  void count_steps(size_t count) {
    steps += count;
    if (steps > most_steps) throw symbolic::TooManyTerms{};
  }

  symbolic::TermTable terms;
  size_t most_steps;
  size_t steps = 0;
  /// Why the terms say nothing, if the host could have seen a value that has one.
  std::string leak;
  /// What let the order of threads decide a value, if anything did.
  std::string order;
  std::set<uint32_t> atomic_operations;
  /// By a step, and for each operand the mask of its constant bytes and their bits.
  std::map<std::pair<const Detail*, std::array<uint64_t, 8>>, std::optional<BitSources>> moves;
};

/// "shfl.sync at kernel.cu:12"
std::string step_text(const Warp& warp, const DecodedInstruction& step);
/// Threads have stored different values at one address, and that is excused.
inline void note_competition(const Warp& warp, const DecodedInstruction& step) {
  Symbols* const symbols = warp.run->symbols;
  if (symbols != nullptr && symbols->order.empty()) symbols->order = step_text(warp, step);
}
/// A step that moves no cells must not make its results of bytes that have terms.
void note_plain_read(const Warp& warp, const DecodedInstruction& step, const Span& span);
/// Ends the launch as unsupported. `cause` continues the step's text.
[[noreturn]] void give_up(Warp& warp, const DecodedInstruction& step, std::string_view cause);

/// Runs the step, and gives its results their terms. Memory changes only where `condition` holds.
void run_symbolic(Warp& warp, const DecodedInstruction& step, Mask lanes,
                  symbolic::Term condition = symbolic::TermTable::one);

// Its parts. Each of the first three gives a result from the operands, before the step has run.
/// Nothing where the bits that the step makes are all there is to say.
std::optional<SymbolicValue> float_step_result(Warp& warp, const DecodedInstruction& step,
                                               int lane);
SymbolicValue integer_step_result(Warp& warp, const DecodedInstruction& step, int lane);
/// Nothing unless each bit of the result is a constant or one bit of an operand.
std::optional<SymbolicValue> moved_bits(Warp& warp, const DecodedInstruction& step, int lane);
/// `outcomes` has a bit each for less, equal and greater.
symbolic::Term compared(symbolic::TermTable& terms, uint64_t outcomes, symbolic::Term a,
                        symbolic::Term b, uint32_t step = 0);
void access_symbolically(Warp& warp, const DecodedInstruction& step, Mask lanes,
                         symbolic::Term condition);

/// Lanes whose guard depends on the inputs go both ways, until those meet. After a plain step they
/// are at the next one. After any other they have been parked, or have exited.
void explore(Warp& warp, const Path& path, uint32_t at, Mask lanes);
/// Before a step that is not plain: gives up if an operand of it depends on the inputs.
void require_constant_operands(Warp& warp, const DecodedInstruction& step, Mask lanes);

}  // namespace assay::emulator
