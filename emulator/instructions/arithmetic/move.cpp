// mov in all its forms, and the conversion of addresses between state spaces.
#include "emulator/instructions/arithmetic/lanewise.h"
#include "emulator/instructions/arithmetic/primitives.h"
#include "emulator/machine/memory.h"

namespace assay::emulator {
namespace {

PtxType piece_type(Decoder& decoder, PtxType whole, size_t count) {
  if ((count != 1 && count != 2 && count != 4) || whole.bits / count < 8) {
    decoder.reject("a value is packed from, or unpacked into, 2 or 4 whole bytes or more");
  }
  return {Kind::untyped, static_cast<uint8_t>(whole.bits / count)};
}

/// An operand as 64-bit halves, or as one value if it has no more bits than that.
std::vector<Operand> gather(Decoder& decoder, const std::vector<PtxTerm>& parts, PtxType type) {
  if (parts.size() == 1 && type.bits <= 64) return {decoder.source(parts[0], type)};
  if (parts.size() == 1) {
    const auto [low, high] = decoder.halves(parts[0]);
    return {low, high};
  }
  std::vector<Operand> wholes;
  std::vector<Operand> pieces;
  for (const PtxTerm& part : parts) {
    pieces.push_back(decoder.source(part, piece_type(decoder, type, parts.size())));
    const int bits = static_cast<int>(pieces.size()) * pieces[0].bits;
    if (bits < std::min<int>(type.bits, 64)) continue;
    pack(decoder, wholes.emplace_back(decoder.temporary(bits)), pieces);
    pieces.clear();
  }
  return wholes;
}

void decode_vector_move(Decoder& decoder, PtxType type, size_t count) {
  std::vector<Operand> values;
  for (const PtxTerm& part : decoder.elements(1, count)) {
    decoder.move(values.emplace_back(decoder.temporary(type.bits)), decoder.source(part, type));
  }
  auto value = values.begin();
  for (const PtxTerm& part : decoder.elements(0, count)) {
    decoder.move(decoder.result(part, type), *value++);
  }
}

void decode_move(Decoder& decoder) {
  const PtxType type = decoder.type();
  if (const auto vector = decoder.choose({"v2", "v4"})) {
    return decode_vector_move(decoder, type, 2 << *vector);
  }
  const std::vector<Operand> wholes = gather(decoder, decoder.elements(1), type);
  const std::vector<PtxTerm> targets = decoder.elements(0);
  if (targets.size() == 1 && wholes.size() == 1) {
    return decoder.move(decoder.result(targets[0], type), wholes[0]);
  }
  if (targets.size() == 1) {
    const auto halves = decoder.halves(targets[0]);
    decoder.move(halves[0], wholes[0]);
    return decoder.move(halves[1], wholes[1]);
  }
  const PtxType piece = piece_type(decoder, type, targets.size());
  const int each_whole = static_cast<int>(targets.size() / wholes.size());
  for (int index = 0; index < static_cast<int>(targets.size()); ++index) {
    decoder.move(decoder.result(targets[index], piece, true),
                 bit_field_of(decoder, wholes[index / each_whole], index % each_whole, piece.bits));
  }
}

/// 0 for global and constant memory, whose addresses are generic already.
void decode_address_conversion(Decoder& decoder) {
  const bool from_generic = decoder.take("to");
  Space space = decoder.space();
  const PtxType type = decoder.type();
  decoder.supported_if(space != Space::generic && type.bits == 64);
  space = decoder.space_of(decoder.term(1)).value_or(space);
  const Operand address = decoder.source(1, type);
  const Operand out = decoder.result(0, type);
  if (window_of(space) == 0) return decoder.move(out, address);
  const RegisterRow upper = from_generic ? zero_row : decoder.constant(window_of(space)).low;
  decoder.move(out, {address.low, upper, 64});
}

void test_space(Warp& warp, const DecodedInstruction& step, Mask lanes) {
  const Detail& detail = *step.detail;
  for (const int lane : each(lanes)) {
    const uint64_t address = warp.get(detail.in[0], lane);
    const auto upper = static_cast<uint32_t>(address >> 32);
    const MemoryRegion* const region = warp.run->memory.near(address);
    const Space space = upper == shared_window                  ? Space::shared
                        : upper == local_window                 ? Space::local
                        : upper == parameter_window             ? Space::parameter
                        : region != nullptr && region->constant ? Space::constant
                                                                : Space::global;
    set_shadow(warp, detail.out[0], lane, shadow_of(warp, detail.in[0], lane).smeared());
    warp.set(detail.out[0], lane, static_cast<uint32_t>(space) == detail.mode ? 1 : 0);
  }
}

}  // namespace

void add_move_opcodes(Opcodes& table) {
  table["mov"] = decode_move;
  table["cvta"] = decode_address_conversion;
  table["isspacep"] = [](Decoder& decoder) {
    const Space space = decoder.space();
    decoder.emit(test_space, {decoder.result(0, pred)}, {decoder.source(1, b64)}).mode =
        static_cast<uint32_t>(space);
  };
}

}  // namespace assay::emulator
