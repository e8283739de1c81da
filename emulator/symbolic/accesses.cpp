// Loads, stores and atomics whose address or whose happening depends on the inputs. The machine
// makes every access that could be made, so its own checks of bounds and races cover them all.
#include "emulator/instructions/memory/atomic.h"
#include "emulator/machine/access.h"
#include "emulator/symbolic/symbols.h"

namespace assay::emulator {
namespace {

using symbolic::Term;
using symbolic::TermTable;

constexpr size_t most_address_cases = 4096;
constexpr size_t steps_for_an_address = 16;

/// What an atomic on integers leaves in memory. Nothing where its handler has seen to that.
std::optional<SymbolicValue> combined_value(Warp& warp, const DecodedInstruction& step, int lane,
                                            const SymbolicValue& old) {
  const Detail& detail = *step.detail;
  TermTable& terms = warp.run->symbols->terms;
  const auto operation = static_cast<AtomicOperation>(detail.mode);
  if (!varies(terms, old) && varying_lanes(warp, detail.in[1], bit(lane)) == 0) return std::nullopt;
  if (operation == AtomicOperation::compare_and_swap)
    give_up(warp, step, "compares a value that depends on the inputs");
  if (!detail.type.is_integer()) return std::nullopt;
  const bool is_signed = detail.type.is_signed();
  const Term given = read_integer(warp, detail.in[1], lane, is_signed);
  const Term held = low_bits_term(terms, old);
  const auto wrapped = [&] { return terms.wrap(held, detail.type.bits, is_signed); };
  const Term term = operation == AtomicOperation::add       ? terms.add(held, given)
                    : operation == AtomicOperation::minimum ? terms.minimum(wrapped(), given)
                    : operation == AtomicOperation::maximum ? terms.maximum(wrapped(), given)
                                                            : symbolic::no_term;
  if (term == symbolic::no_term) return std::nullopt;
  return value_of_term(terms, term, symbolic::Encoding::integer, old.size);
}

/// Its address is a constant.
void access_once(Warp& warp, const DecodedInstruction& step, int lane, Term condition) {
  const Detail& detail = *step.detail;
  if (detail.meaning.operation == Meaning::Operation::load) return step.run(warp, step, bit(lane));
  const Span span = locate(warp, step, request_of(step, true), bit(lane));
  const auto bytes = static_cast<int>(detail.memory.bytes);
  std::vector<SymbolicValue> before;
  for (int at = 0; at < bytes; at += 8)
    before.push_back(load_value(*span.region, span.offset(lane) + at, std::min(bytes - at, 8)));
  const std::optional<SymbolicValue> combined =
      detail.meaning.operation == Meaning::Operation::atomic
          ? combined_value(warp, step, lane, before[0])
          : std::nullopt;
  step.run(warp, step, bit(lane));
  for (int at = 0; at < bytes; at += 8) {
    const SymbolicValue& old = before[at / 8];
    const int64_t offset = span.offset(lane) + at;
    const SymbolicValue after = combined ? *combined : load_value(*span.region, offset, old.size);
    store_value(*span.region, offset, selected(warp.run->symbols->terms, condition, after, old));
  }
}

/// Each address that the lane may have where `condition` holds, and when it has that one.
std::map<uint64_t, Term> address_cases(Warp& warp, const DecodedInstruction& step, int lane,
                                       Term condition) {
  TermTable& terms = warp.run->symbols->terms;
  const Term address = read_integer(warp, step.detail->in[0], lane, false);
  std::optional<symbolic::TruthTable> table =
      warp.run->symbols->tabulate({condition, address}, most_address_cases);
  if (!table) table = warp.run->symbols->tabulate({TermTable::one, address}, most_address_cases);
  if (!table) give_up(warp, step, "has an address that depends on too much of the inputs");
  std::map<uint64_t, Term> cases;
  for (const std::vector<symbolic::Whole>& row : table->rows) {
    if (row[row.size() - 2] == 0) continue;
    Term& when =
        cases.try_emplace(static_cast<uint64_t>(row.back()), TermTable::zero).first->second;
    when = table->leaves.size() == 1
               ? terms.either(terms.equal(table->leaves[0], terms.integer(row[0])), when)
               : terms.equal(address, terms.integer(row.back()));
  }
  return cases;
}

void access_every_address(Warp& warp, const DecodedInstruction& step, int lane, Term condition) {
  const Detail& detail = *step.detail;
  Symbols& symbols = *warp.run->symbols;
  const Operand& address = detail.in[0];
  const std::map<uint64_t, Term> cases = address_cases(warp, step, lane, condition);
  symbols.count_steps(steps_for_an_address * cases.size());
  // A result may take an operand's place.
  std::vector<SymbolicValue> operands;
  operands.reserve(detail.in.size());
  for (const Operand& in : detail.in) operands.push_back(read_value(warp, in, lane));
  const auto restore = [&] {
    for (size_t index = 0; index < operands.size(); ++index)
      write_value(warp, detail.in[index], lane, operands[index]);
  };
  std::vector<SymbolicValue> results;
  for (const auto& [place, when] : cases) {
    write_value(warp, address, lane, {place, operands[0].size});
    access_once(warp, step, lane, symbols.terms.both(condition, when));
    for (size_t word = 0; word < detail.out.size(); ++word) {
      const SymbolicValue got = read_value(warp, detail.out[word], lane);
      if (word == results.size()) results.push_back(got);
      results[word] = selected(symbols.terms, when, got, results[word]);
    }
    restore();
  }
  for (size_t word = 0; word < results.size(); ++word) {
    write_value(warp, detail.out[word], lane, results[word]);
    warp.define(detail.out[word], bit(lane));
  }
}

void note_order(Warp& warp, const DecodedInstruction& step) {
  const Detail& detail = *step.detail;
  Symbols& symbols = *warp.run->symbols;
  if (detail.memory.strength == Strength::weak || !symbols.order.empty()) return;
  // Atomics of one kind commute, if nothing looks at what they found.
  if (detail.meaning.operation == Meaning::Operation::atomic && !detail.memory.observes &&
      static_cast<AtomicOperation>(detail.mode) < AtomicOperation::exchange) {
    symbols.atomic_operations.insert(detail.mode << 8 | static_cast<uint8_t>(detail.type.kind));
    if (symbols.atomic_operations.size() == 1) return;
  }
  symbols.order = step_text(warp, step);
}

}  // namespace

void note_plain_read(const Warp& warp, const DecodedInstruction& step, const Span& span) {
  if (step.detail->meaning.moves_its_cells() || step.detail->out.empty()) return;
  Symbols& symbols = *warp.run->symbols;
  for (const int lane : each(span.lanes())) {
    for (uint32_t at = 0; at < span.pattern->bytes && symbols.leak.empty(); ++at) {
      if (varies(symbols.terms, {load_cells(*span.region, span.offset(lane) + at, 1).data(), 0, 1}))
        symbols.leak = step_text(warp, step) + " reads the inputs, and has no symbolic meaning";
    }
  }
}

void access_symbolically(Warp& warp, const DecodedInstruction& step, Mask lanes, Term condition) {
  const Detail& detail = *step.detail;
  note_order(warp, step);
  const Mask indirect = varying_lanes(warp, detail.in[0], lanes);
  const bool is_atomic = detail.meaning.operation == Meaning::Operation::atomic;
  const Mask single = is_atomic || condition != TermTable::one ? lanes & ~indirect : 0;
  // Lanes that go one by one are in an order which those of one instruction do not have.
  if (warp.run->settings.lockstep && detail.meaning.operation == Meaning::Operation::store &&
      (single | indirect) != 0)
    note_competition(warp, step);
  if (const Mask rest = lanes & ~indirect & ~single; rest != 0) step.run(warp, step, rest);
  for (const int lane : each(single)) access_once(warp, step, lane, condition);
  for (const int lane : each(indirect)) access_every_address(warp, step, lane, condition);
}

}  // namespace assay::emulator
