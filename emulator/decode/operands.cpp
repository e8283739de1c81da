// From the names and numbers in a statement to rows, addresses and labels.
#include <charconv>

#include "emulator/decode/decoder.h"
#include "emulator/instructions/arithmetic/primitives.h"
#include "support/text.h"

namespace assay::emulator {
namespace {

constexpr size_t frame_limit = 512 << 10;

/// Finds %r12 among declarations such as %r<20>.
std::pair<const Variable*, uint32_t> find_numbered(const PtxScope& scope, std::string_view name) {
  if (scope.numbered.empty()) return {};
  for (size_t split = name.find_last_not_of("0123456789") + 1; split < name.size(); ++split) {
    const auto found = scope.numbered.find(name.substr(0, split));
    uint32_t number = 0;
    if (found != scope.numbered.end() &&
        std::from_chars(name.data() + split, name.data() + name.size(), number).ec == std::errc() &&
        number < found->second->numbered) {
      return {found->second, number};
    }
  }
  return {};
}

int component_named(std::string_view suffix) {
  if (suffix.size() != 1) return -1;
  const size_t position = std::string_view("xyzwrgba").find(suffix[0]);
  return position == std::string_view::npos ? -1 : static_cast<int>(position % 4);
}

}  // namespace

const PtxTerm& Decoder::term(size_t index) {
  if (index >= count()) {
    reject(fmt::format("'{}' needs at least {}", printable(statement_->opcode),
                       counted(index + 1, "operand")));
  }
  operands_used_ = std::max(operands_used_, index + 1);
  return statement_->operands[index];
}

Decoder::Named Decoder::find(const PtxTerm& term) {
  const size_t dot = term.name.find('.');
  const std::string_view name = term.name.substr(0, dot);
  Named named;
  for (int at = statement_->scope; at >= 0 && named.variable == nullptr;
       at = body_.scopes[at].parent) {
    const PtxScope& scope = body_.scopes[at];
    if (const auto found = scope.variables.find(name); found != scope.variables.end()) {
      named.variable = found->second;
    } else {
      std::tie(named.variable, named.number) = find_numbered(scope, name);
    }
  }
  if (named.variable == nullptr) {
    const auto& globals = linker_.program.syntax.variable_named;
    if (const auto found = globals.find(name); found != globals.end()) {
      named.variable = found->second;
    }
  }
  if (named.variable == nullptr) return named;
  if (dot != std::string_view::npos) {
    named.component = component_named(term.name.substr(dot + 1));
    supported_if(named.component >= 0 && named.variable->vector > 1);
  } else if (term.form == PtxTerm::Form::name && named.variable->space == Space::registers &&
             named.variable->vector > 1 && term.number.bits > 0) {
    named.component = static_cast<int>(term.number.bits - 1) & 7;  // As `elements` marks them.
  }
  if (named.component >= static_cast<int>(named.variable->vector)) {
    reject(term.place, fmt::format("'{}' has no such element", name));
  }
  return named;
}

Operand Decoder::rows_of(const Named& named, int part) {
  const auto [entry, is_new] = registers_.try_emplace(
      {named.variable, named.number, 2 * std::max(named.component, 0) + part});
  if (is_new) {
    const uint8_t bits = std::min<uint8_t>(named.variable->type.bits, 64);
    entry->second = {linker_.new_row(), bits > 32 ? linker_.new_row() : zero_row, bits};
  }
  return entry->second;
}

Operand Decoder::constant(uint64_t value, int bits) {
  value &= low_bits(bits);
  return {linker_.constant(value), linker_.constant(value >> 32), static_cast<uint8_t>(bits)};
}

Operand Decoder::temporary(int bits) {
  return {linker_.new_row(true), bits > 32 ? linker_.new_row(true) : zero_row,
          static_cast<uint8_t>(bits)};
}

Operand Decoder::carry() {
  if (!carry_) carry_ = Operand{linker_.new_row()};
  return *carry_;
}

Operand Decoder::reserved_shared() {
  Variable area;
  area.name = "the reserved area";
  area.alignment = 16;
  area.bytes = linker_.reserved_shared_bytes = 1024;
  if (!code().reserved_shared) code().reserved_shared = code().shared.size();
  return {linker_.shared_address(area)};
}

std::pair<uint32_t, Operand> Decoder::stack_area(uint32_t bytes) {
  if (!stack_area_) {
    stack_area_ = {routine_.frame_bytes, Operand{linker_.new_row()}};
    routine_.frame_bytes += bytes;
  }
  return *stack_area_;
}

Operand Decoder::special(std::string_view name) {
  if (const auto found = linker_.specials.find(name); found != linker_.specials.end()) {
    return {found->second};
  }
  auto fixed = fixed_special(name);
  ensure(fixed.has_value(), "a special register exists");
  fixed->row = linker_.new_row();
  code().specials.push_back(*fixed);
  linker_.specials.emplace(name, fixed->row);
  return {fixed->row};
}

uint32_t Decoder::frame_offset(const Variable& variable) {
  const auto [entry, is_new] = frame_offsets_.try_emplace(&variable);
  if (is_new) {
    // Parameters are read in pieces as wide as their size allows, whatever they declare.
    const size_t offset = round_up(routine_.frame_bytes, std::max<size_t>(variable.alignment, 8));
    if (offset + variable.bytes > frame_limit) {
      reject(variable.place, "a function may have at most 512 KiB of local memory");
    }
    entry->second = offset;
    if (variable.space == Space::local) routine_.local_bytes += variable.bytes;
    routine_.frame_bytes = offset + variable.bytes;
    routine_.frame_alignment = std::max<size_t>(routine_.frame_alignment, variable.alignment);
  }
  return entry->second;
}

Reference Decoder::address_of_variable(const Variable& variable) {
  if (variable.opaque) throw Lacking{"textures and surfaces"};
  if (variable.space == Space::shared) {
    return {{linker_.shared_address(variable), zero_row, 64}, 0, Space::shared};
  }
  if (variable.space == Space::global || variable.space == Space::constant) {
    if (variable.external) {
      throw Lacking{fmt::format("a definition of the variable {}", printable(variable.name))};
    }
    return {constant(address_of(linker_.program, variable), 64), 0, variable.space};
  }
  const std::vector<Variable>& parameters = routine_.function->parameters;
  for (size_t index = 0; in_kernel() && index < parameters.size(); ++index) {
    if (&parameters[index] == &variable) {
      return {constant(0, 64), linker_.parameters[index].offset, Space::parameter};
    }
  }
  return {frame(), frame_offset(variable), Space::local};
}

Operand Decoder::symbol_value(const PtxTerm& term, const Variable* variable, int bits) {
  if (variable != nullptr) {
    const Reference place = address_of_variable(*variable);
    if (bits < 64 && (place.space == Space::global || place.space == Space::constant)) {
      throw Lacking{"32-bit addresses of global and constant memory"};
    }
    const uint64_t offset = place.offset + term.number.bits;
    if (offset == 0) return place.base;
    return compute(primitives().add_wide, {place.base, constant(offset, 64)}, 64);
  }
  if (const PtxFunction* callee = function(term)) {
    if (callee->body && !callee->is_kernel) routine(*callee);
    return constant(in_window(function_window, callee->number), 64);
  }
  if (term.name == "WARP_SZ" || fixed_special(term.name)) return special(term.name);
  if (const auto value = changing_special(*this, term.name)) return *value;
  reject(term.place, fmt::format("'{}' is not declared", printable(term.name)));
}

Operand Decoder::source(const PtxTerm& term, PtxType type) {
  supported_if(type.bits <= 64);
  if (term.form == PtxTerm::Form::number) {
    if (type == pred) return constant((term.number.bits != 0) != term.negated ? 1 : 0, 1);
    return constant(bits_as(term.number, type), type.bits);
  }
  if (term.form == PtxTerm::Form::list && term.items.size() == 1)
    return source(term.items[0], type);
  if (term.form != PtxTerm::Form::name) reject(term.place, "expected a register or a number");
  const Named named = find(term);
  if (named.variable == nullptr || named.variable->space != Space::registers) {
    return symbol_value(term, named.variable, type.bits).narrowed(type.bits);
  }
  const Operand value = rows_of(named);
  if (value.bits < type.bits || (type == pred) != (value.bits == 1)) {
    reject(term.place, fmt::format("'{}' has the wrong type for this instruction", term.name));
  }
  if (term.negated) {
    if (type != pred) reject(term.place, "only a predicate can be negated");
    return compute(primitives().exclusive_or, {value, constant(1, 1)}, 1);
  }
  if (term.number.bits != 0 && named.variable->vector == 1) {
    return compute(primitives().add_wide, {value, constant(term.number.bits, 64)}, 64)
        .narrowed(type.bits);
  }
  return value.narrowed(type.bits);
}

Operand Decoder::result(const PtxTerm& term, PtxType type, bool may_be_wider) {
  supported_if(type.bits <= 64);
  if (term.form == PtxTerm::Form::list && term.items.size() == 1) {
    return result(term.items[0], type, may_be_wider);
  }
  if (term.form != PtxTerm::Form::name || term.negated) reject(term.place, "expected a register");
  if (term.name == "_") return sink.narrowed(type.bits);
  const Named named = find(term);
  if (named.variable == nullptr || named.variable->space != Space::registers) {
    reject(term.place, fmt::format("'{}' is not a declared register", printable(term.name)));
  }
  const Operand value = rows_of(named);
  if (value.bits != type.bits && (!may_be_wider || value.bits < type.bits)) {
    reject(term.place, fmt::format("'{}' has the wrong type for this instruction", term.name));
  }
  return value;
}

Operand Decoder::partner(size_t index) {
  const PtxTerm& first = term(index);
  if (first.partner.empty()) return sink.narrowed(1);
  return result(PtxTerm{.name = first.partner, .place = first.place}, pred);
}

std::vector<PtxTerm> Decoder::elements(size_t index) {
  const PtxTerm& whole = term(index);
  if (whole.form == PtxTerm::Form::list) return whole.items;
  const Named named = whole.form == PtxTerm::Form::name ? find(whole) : Named{};
  if (named.variable == nullptr || named.variable->space != Space::registers ||
      named.variable->vector == 1 || named.component >= 0) {
    return {whole};
  }
  std::vector<PtxTerm> parts(named.variable->vector, whole);
  for (size_t part = 0; part < parts.size(); ++part) parts[part].number.bits = part + 1;
  return parts;
}

std::vector<PtxTerm> Decoder::elements(size_t index, size_t expected) {
  std::vector<PtxTerm> parts = elements(index);
  if (parts.size() != expected) {
    reject(term(index).place, fmt::format("expected {}", counted(expected, "element")));
  }
  return parts;
}

std::array<Operand, 2> Decoder::halves(const PtxTerm& term) {
  if (term.name == "_") return {sink.narrowed(64), sink.narrowed(64)};
  const Named named = term.form == PtxTerm::Form::name ? find(term) : Named{};
  if (named.variable == nullptr || named.variable->space != Space::registers ||
      named.variable->type.bits != 128) {
    reject(term.place, "expected a 128-bit register");
  }
  return {rows_of(named, 0), rows_of(named, 1)};
}

uint64_t Decoder::immediate(size_t index) {
  const PtxTerm& value = term(index);
  if (value.form != PtxTerm::Form::number) reject(value.place, "expected a number");
  return value.number.bits;
}

int Decoder::register_bits(size_t index) {
  const Variable* const variable = find(term(index)).variable;
  return variable != nullptr && variable->space == Space::registers ? variable->type.bits : 0;
}

Reference Decoder::reference(size_t index, Space space) {
  const Reference place = reference_to(term(index), space);
  supported_if(term(index).items.empty());
  return place;
}

Operand Decoder::address(size_t index, Space space) {
  const Reference place = reference_to(term(index), space);
  const Operand sum = place.offset == 0 ? place.base
                                        : compute(primitives().add_wide,
                                                  {place.base, constant(place.offset, 64)}, 64);
  if (space != Space::generic || window_of(place.space) == 0) return sum;
  return {sum.low, constant(window_of(place.space)).low, 64};
}

Reference Decoder::reference_to(const PtxTerm& address, Space space) {
  if (address.form != PtxTerm::Form::address)
    reject(address.place, "expected an address in brackets");
  if (address.name.empty()) return {constant(0, 64), address.number.bits, space};
  const Named named = find(address);
  if (named.variable == nullptr) {
    reject(address.place, fmt::format("'{}' is not declared", printable(address.name)));
  }
  if (named.variable->space == Space::registers) {
    const Operand base = rows_of(named);
    if (base.bits < 16) reject(address.place, "this register cannot hold an address");
    // Outside a kernel, the address of a parameter is that of its copy in the frame.
    if (space == Space::parameter && !in_kernel()) space = Space::local;
    return {extended(base, false), address.number.bits, space};
  }
  if (space != Space::generic && space != named.variable->space) {
    reject(address.place, fmt::format("'{}' is not in {} memory", address.name, name(space)));
  }
  Reference place = address_of_variable(*named.variable);
  place.offset += address.number.bits;
  return place;
}

std::optional<Space> Decoder::space_of(const PtxTerm& term) {
  const Variable* variable = term.form == PtxTerm::Form::name ? find(term).variable : nullptr;
  if (variable == nullptr || variable->space == Space::registers) return std::nullopt;
  return address_of_variable(*variable).space;
}

uint32_t Decoder::label(const PtxTerm& term) {
  for (int at = statement_->scope; at >= 0; at = body_.scopes[at].parent) {
    const auto& known = body_.scopes[at].labels;
    if (const auto found = known.find(term.name); found != known.end()) return found->second;
  }
  reject(term.place, fmt::format("there is no label '{}'", printable(term.name)));
}

std::vector<uint32_t> Decoder::labels(const PtxTerm& term) {
  for (int at = statement_->scope; at >= 0; at = body_.scopes[at].parent) {
    const auto& lists = body_.scopes[at].target_lists;
    if (const auto found = lists.find(term.name); found != lists.end()) {
      std::vector<uint32_t> targets;
      for (const PtxTerm& target : found->second) targets.push_back(label(target));
      return targets;
    }
  }
  reject(term.place, fmt::format("there is no list of targets '{}'", printable(term.name)));
}

Slot Decoder::slot_of(const Variable& variable) {
  const auto bytes = static_cast<uint32_t>(variable.bytes);
  if (variable.space != Space::registers) return {std::nullopt, frame_offset(variable), bytes};
  if (variable.bytes > 8 || variable.vector > 1) {
    reject(variable.place, "a register parameter may have at most 64 bits");
  }
  return {rows_of({&variable}), 0, bytes};
}

Slot Decoder::slot(const PtxTerm& term, bool is_result) {
  if (term.form == PtxTerm::Form::number && !is_result) {
    return {constant(term.number.bits, 64), 0, 0};
  }
  const Named named = term.form == PtxTerm::Form::name ? find(term) : Named{};
  if (named.variable == nullptr ||
      (named.variable->space != Space::registers && space_of(term) != Space::local)) {
    reject(term.place, "expected a register or a .param variable");
  }
  if (named.variable->space != Space::registers) return slot_of(*named.variable);
  const Operand value = rows_of(named);
  return {value, 0, (value.bits + 7U) / 8};
}

const PtxFunction* Decoder::function(const PtxTerm& term) {
  const auto& functions = linker_.program.syntax.function_named;
  const auto found = functions.find(term.name);
  return found == functions.end() ? nullptr : found->second;
}

}  // namespace assay::emulator
