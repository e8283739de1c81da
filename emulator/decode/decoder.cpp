// Decodes one function, a statement at a time.
#include "emulator/decode/decoder.h"

#include "emulator/decode/harmless.h"
#include "emulator/instructions/arithmetic/primitives.h"
#include "support/text.h"

namespace assay::emulator {
namespace {

constexpr size_t step_limit = (size_t{1} << 20) - 1;

}  // namespace

void do_nothing(Warp& /*warp*/, const DecodedInstruction& /*step*/, Mask /*lanes*/) {}

Decoder::Decoder(Linker& linker, uint32_t routine)
    : linker_(linker),
      number_(routine),
      routine_(linker.code.routines[routine]),
      body_(parse_body(linker.program.source, *routine_.function)) {}

void Decoder::decode() {
  Code& code = linker_.code;
  first_location_ = static_cast<int>(code.locations.size());
  for (PtxLocation location : body_.locations) {
    if (location.inlined_at >= 0) location.inlined_at += first_location_;
    code.locations.push_back(location);
  }
  routine_.entry = code.steps.size();
  if (!in_kernel()) {
    routine_.frame_row = linker_.new_row();
    for (const Variable& variable : routine_.function->parameters) {
      routine_.parameters.push_back(slot_of(variable));
    }
    for (const Variable& variable : routine_.function->results) {
      routine_.results.push_back(slot_of(variable));
    }
  }

  body_.statements.push_back({.opcode = "ret", .place = body_.end});
  std::vector<uint32_t> starts;
  for (const PtxStatement& statement : body_.statements) {
    starts.push_back(code.steps.size());
    decode_statement(statement);
    if (code.steps.size() > step_limit) reject("the kernel has too many instructions");
  }
  routine_.end = code.steps.size();
  for (uint32_t at = routine_.entry; at < routine_.end; ++at) {
    for (uint32_t& target : code.steps[at].detail->targets) target = starts[target];
  }
  code.routines[number_] = routine_;
}

void Decoder::set_guard(const PtxStatement& statement) {
  guard_ = zero_row;
  if (!statement.guard) return;
  PtxTerm plain = *statement.guard;
  plain.negated = false;
  Operand guard = source(plain, pred);
  // Several steps may follow, and an early one must not change the guard of a later one.
  if (count() > 0 &&
      (statement.operands[0].name == plain.name || statement.operands[0].partner == plain.name)) {
    guard = compute(primitives().copy, {guard}, 1);
  }
  guard_ = guard.low;
}

void Decoder::decode_statement(const PtxStatement& statement) {
  statement_ = &statement;
  operands_used_ = 0;
  modifiers_.clear();
  std::string_view rest = statement.opcode;
  opcode_ = rest.substr(0, rest.find('.'));
  for (size_t dot = 0; (dot = rest.find('.')) != std::string_view::npos;) {
    rest.remove_prefix(dot + 1);
    modifiers_.push_back(rest.substr(0, rest.find('.')));
  }
  if (modifiers_.size() > 32) reject("an instruction has at most 32 modifiers");

  Code& code = linker_.code;
  const size_t first = code.steps.size();
  size_t guarded = first;
  try {
    set_guard(statement);
    guarded = code.steps.size();
    const auto found = opcodes().find(opcode_);
    supported_if(found != opcodes().end());
    found->second(*this);
    for (const std::string_view left : modifiers_) supported_if(is_harmless(opcode_, left));
    if (operands_used_ < count()) {
      reject(statement.operands[operands_used_].place,
             fmt::format("'{}' has too many operands", printable(statement.opcode)));
    }
  } catch (const Lacking& lacking) {
    code.steps.resize(guarded);
    code.details.resize(guarded);
    emit(stop_as_unsupported, {}, {}).lacking = lacking.what;
  }
  // The return that closes every body was not written by anyone.
  if (code.steps.size() > first && &statement != &body_.statements.back()) {
    code.details[first].starts_statement = true;
  }
}

void Decoder::reject(Place place, const std::string& cause) const {
  throw Error(linker_.program.source, place, cause);
}

void Decoder::supported_if(bool holds) const {
  if (!holds) throw Lacking{fmt::format("the instruction {}", printable(statement_->opcode))};
}

bool Decoder::has(std::string_view modifier) const { return contains(modifiers_, modifier); }

bool Decoder::take(std::string_view modifier) { return choose({modifier}).has_value(); }

std::optional<uint32_t> Decoder::choose(std::initializer_list<std::string_view> choices) {
  const auto found =
      std::find_first_of(modifiers_.begin(), modifiers_.end(), choices.begin(), choices.end());
  if (found == modifiers_.end()) return std::nullopt;
  const auto position = std::find(choices.begin(), choices.end(), *found) - choices.begin();
  modifiers_.erase(found);
  return position;
}

uint32_t Decoder::require(std::initializer_list<std::string_view> choices) {
  const auto choice = choose(choices);
  supported_if(choice.has_value());
  return *choice;
}

std::optional<std::string_view> Decoder::take_prefixed(std::string_view prefix) {
  for (const std::string_view modifier : modifiers_) {
    if (modifier.starts_with(prefix) && take(modifier)) return modifier;
  }
  return std::nullopt;
}

std::optional<PtxType> Decoder::optional_type() {
  for (const std::string_view modifier : modifiers_) {
    if (const auto found = type_named(modifier); found && take(modifier)) return found;
  }
  return std::nullopt;
}

PtxType Decoder::type() {
  const auto found = optional_type();
  if (!found && modifiers_.empty()) reject(fmt::format("'{}' needs a type", opcode_));
  supported_if(found.has_value());
  return *found;
}

Space Decoder::space() {
  for (const std::string_view modifier : modifiers_) {
    const auto found = space_named(modifier);
    if (found && found != Space::registers && take(modifier)) return *found;
  }
  return Space::generic;
}

std::optional<RoundingMode> Decoder::rounding() {
  const auto choice = choose({"rn", "rz", "rm", "rp"});
  return choice ? std::optional(static_cast<RoundingMode>(*choice)) : std::nullopt;
}

Detail& Decoder::emit(Handler run, std::vector<Operand> out, std::vector<Operand> in, Flow flow) {
  Detail& detail = code().details.emplace_back();
  detail.out = std::move(out);
  detail.in = std::move(in);
  detail.opcode = statement_->opcode;
  detail.ptx_line = statement_->place.line;
  if (statement_->location >= 0) detail.location = statement_->location + first_location_;
  code().steps.push_back({.run = run,
                          .detail = &detail,
                          .guard = guard_,
                          .flow = flow,
                          .negated = guard_ != zero_row && statement_->guard->negated});
  return detail;
}

Detail& Decoder::emit(const LaneOperation& primitive, Operand out, std::vector<Operand> in) {
  Detail& detail = emit(primitive.run, {out}, std::move(in));
  detail.scalar = primitive.scalar;
  detail.spread = primitive.spread;
  detail.meaning = primitive.meaning;
  return detail;
}

Operand Decoder::compute(const LaneOperation& primitive, std::vector<Operand> in, int bits) {
  const Operand out = temporary(bits);
  emit(primitive, out, std::move(in));
  return out;
}

void Decoder::move(Operand to, Operand from) {
  emit(to.wide() ? primitives().copy_wide : primitives().copy, to, {from.narrowed(to.bits)});
}

void Decoder::extend(Operand to, Operand from, bool is_signed) {
  if (to.bits <= from.bits) return move(to, from);
  if (from.bits < 32) {
    const Operand word = to.wide() ? temporary() : to;
    emit(is_signed ? primitives().extend_signed : primitives().extend_unsigned, word,
         {from, constant(32 - from.bits)});
    if (!to.wide()) return;
    from = word;
  }
  if (is_signed) {
    emit(primitives().widen_signed, to, {from});
  } else {
    move(to, {from.low, zero_row, 64});
  }
}

Operand Decoder::extended(Operand from, bool is_signed, int bits) {
  if (from.bits >= bits) return from;
  const Operand to = temporary(bits);
  extend(to, from, is_signed);
  return to;
}

}  // namespace assay::emulator
