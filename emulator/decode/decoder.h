// What an instruction's decoder works with: the statement's modifiers and operands, and a way
// to emit steps. One instruction may become several, through temporary rows.
#pragma once

#include <initializer_list>

#include "emulator/decode/program.h"

namespace assay::emulator {

/// Thrown for PTX that is well formed, or may be, but that the machine cannot run.
struct Lacking {
  std::string what;
};

/// An operation on each lane by itself.
struct LaneOperation {
  Handler run = nullptr;
  Scalar scalar = nullptr;
  Propagation spread = Propagation::whole;
  Meaning meaning;

  [[nodiscard]] LaneOperation that_means(const Meaning& own) const {
    return {run, scalar, spread, own};
  }
  [[nodiscard]] LaneOperation on_integers(Meaning::Operation operation,
                                          bool are_signed = false) const {
    return that_means({operation, are_signed ? Kind::signed_integer : Kind::unsigned_integer});
  }
};

struct Reference {
  Operand base;
  uint64_t offset = 0;
  Space space = Space::generic;
};

/// What the functions of one kernel share while they are decoded.
struct Linker {
  Program& program;
  Code& code;
  std::vector<KernelParameter> parameters;
  std::unordered_map<uint32_t, RegisterRow> constants;
  std::map<std::string, RegisterRow, std::less<>> specials;
  std::map<std::pair<int, int>, RegisterRow> shared_rows;
  size_t dynamic_alignment = 16;
  size_t reserved_shared_bytes = 0;  ///< Which do not count against the kernel's limit.
  RegisterRow dynamic_row = zero_row;
  std::vector<bool> temporary = std::vector<bool>(reserved_rows);  ///< For each row so far.

  RegisterRow new_row(bool is_temporary = false);
  RegisterRow constant(uint32_t value);
  /// The routine's number. It is decoded later, if it is new.
  uint32_t routine(const PtxFunction& function);
  RegisterRow shared_address(const Variable& variable);
};

class Decoder {
 public:
  Decoder(Linker& linker, uint32_t routine);
  void decode();

  [[nodiscard]] std::string_view opcode() const { return opcode_; }
  [[nodiscard]] Code& code() const { return linker_.code; }
  [[nodiscard]] bool in_kernel() const { return number_ == 0; }

  // Modifiers. One that nothing takes makes the instruction unsupported, unless harmless.h
  // lists it.
  [[nodiscard]] bool has(std::string_view modifier) const;
  bool take(std::string_view modifier);
  /// The position in `choices` of the first modifier that is one of them.
  std::optional<uint32_t> choose(std::initializer_list<std::string_view> choices);
  uint32_t require(std::initializer_list<std::string_view> choices);
  std::optional<std::string_view> take_prefixed(std::string_view prefix);
  std::optional<PtxType> optional_type();
  PtxType type();
  Space space();
  std::optional<RoundingMode> rounding();

  // Operands.
  [[nodiscard]] size_t count() const { return statement_->operands.size(); }
  const PtxTerm& term(size_t index);
  Operand source(const PtxTerm& term, PtxType type);
  Operand source(size_t index, PtxType type) { return source(term(index), type); }
  /// With `may_be_wider`, the result has all the bits of its register.
  Operand result(const PtxTerm& term, PtxType type, bool may_be_wider = false);
  Operand result(size_t index, PtxType type) { return result(term(index), type); }
  /// The q of p|q, or the sink.
  Operand partner(size_t index);
  /// The parts of {a, b} or of a vector register; anything else is its own only part.
  std::vector<PtxTerm> elements(size_t index);
  std::vector<PtxTerm> elements(size_t index, size_t expected);
  /// The two halves of a 128-bit register.
  std::array<Operand, 2> halves(const PtxTerm& term);
  uint64_t immediate(size_t index);
  /// 0 if the operand is no register.
  int register_bits(size_t index);
  Reference reference(size_t index, Space space);
  /// An address in brackets, with its offset added. Whatever follows it in them is left alone.
  Operand address(size_t index, Space space);
  /// The state space of the variable that `term` names.
  std::optional<Space> space_of(const PtxTerm& term);
  uint32_t label(const PtxTerm& term);
  std::vector<uint32_t> labels(const PtxTerm& term);
  Slot slot(const PtxTerm& term, bool is_result);
  const PtxFunction* function(const PtxTerm& term);
  uint32_t routine(const PtxFunction& callee) { return linker_.routine(callee); }

  Operand constant(uint64_t value, int bits = 32);
  Operand temporary(int bits = 32);
  Operand special(std::string_view name);
  Operand carry();
  /// The address of the shared memory that a device keeps for cooperative groups.
  Operand reserved_shared();
  /// The function's one area for alloca, by its offset in the frame, and a row for its top.
  std::pair<uint32_t, Operand> stack_area(uint32_t bytes);
  /// The local address of the function's own variables.
  [[nodiscard]] Operand frame() const { return {routine_.frame_row, zero_row, 64}; }

  Detail& emit(Handler run, std::vector<Operand> out, std::vector<Operand> in,
               Flow flow = Flow::plain);
  Detail& emit(const LaneOperation& primitive, Operand out, std::vector<Operand> in);
  /// Emits into a new temporary.
  Operand compute(const LaneOperation& primitive, std::vector<Operand> in, int bits = 32);
  void move(Operand to, Operand from);
  /// Sign- or zero-extends the low `from.bits` bits to all of `to`.
  void extend(Operand to, Operand from, bool is_signed);
  Operand extended(Operand from, bool is_signed, int bits = 32);

  [[noreturn]] void reject(Place place, const std::string& cause) const;
  [[noreturn]] void reject(const std::string& cause) const { reject(statement_->place, cause); }
  /// Unless `holds`, the instruction is one that the machine lacks.
  void supported_if(bool holds) const;

 private:
  struct Named {
    const Variable* variable = nullptr;
    uint32_t number = 0;
    int component = -1;
  };

  Named find(const PtxTerm& term);
  Reference reference_to(const PtxTerm& address, Space space);
  Operand rows_of(const Named& named, int part = 0);
  Reference address_of_variable(const Variable& variable);
  Operand symbol_value(const PtxTerm& term, const Variable* variable, int bits);
  uint32_t frame_offset(const Variable& variable);
  Slot slot_of(const Variable& variable);
  void decode_statement(const PtxStatement& statement);
  void set_guard(const PtxStatement& statement);

  Linker& linker_;
  uint32_t number_;
  Routine routine_;
  Body body_;
  int first_location_ = 0;
  std::map<std::tuple<const Variable*, uint32_t, int>, Operand> registers_;
  std::unordered_map<const Variable*, uint32_t> frame_offsets_;
  std::optional<Operand> carry_;
  std::optional<std::pair<uint32_t, Operand>> stack_area_;

  const PtxStatement* statement_ = nullptr;
  std::string_view opcode_;
  std::vector<std::string_view> modifiers_;
  size_t operands_used_ = 0;
  RegisterRow guard_ = zero_row;
};

/// For a step whose handler takes care of its shadow values.
inline Detail& moves_shadows(Detail& detail,
                             Meaning::Operation operation = Meaning::Operation::itself) {
  detail.meaning.operation = operation;
  return detail;
}

using Decode = void (*)(Decoder& decoder);
using Opcodes = std::unordered_map<std::string_view, Decode>;

/// Every instruction that the machine has, by the first word of its name.
const Opcodes& opcodes();

/// The value of a special register that stays the same for a warp's life.
std::optional<SpecialRow> fixed_special(std::string_view name);
/// The row that holds the address of a shared variable, by its number.
SpecialRow shared_address_row(size_t variable, RegisterRow row);
/// Emits the reading of one that does not, such as %clock.
std::optional<Operand> changing_special(Decoder& decoder, std::string_view name);

void do_nothing(Warp& warp, const DecodedInstruction& step, Mask lanes);

/// The handler of a step that stands for what the machine lacks.
void stop_as_unsupported(Warp& warp, const DecodedInstruction& step, Mask lanes);

}  // namespace assay::emulator
