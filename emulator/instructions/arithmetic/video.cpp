// The SIMD video instructions, in the forms without selectors that CUDA's intrinsics use.
#include "emulator/instructions/arithmetic/lanewise.h"
#include "emulator/instructions/arithmetic/primitives.h"

namespace assay::emulator {
namespace {

enum Operation : uint32_t { add, subtract, average, distance, minimum, maximum, compare };

// The rest of the mode. A comparison's outcomes (less, equal, greater) lie above these.
constexpr uint32_t video_saturates = 8;
constexpr uint32_t accumulates = 16;
constexpr uint32_t signed_result = 32;
constexpr int outcome_shift = 6;

int64_t element(uint64_t word, int index, PtxType type) {
  const uint64_t bits = word >> index * type.bits;
  return type.is_signed() ? sign_extend(bits, type.bits)
                          : static_cast<int64_t>(bits & low_bits(type.bits));
}

int64_t operate(uint32_t mode, int64_t a, int64_t b) {
  switch (mode & 7) {
    case add: return a + b;
    case subtract: return a - b;
    case average: return (a + b + (a + b >= 0 ? 1 : 0)) >> 1;
    case distance: return std::abs(a - b);
    case minimum: return std::min(a, b);
    case maximum: return std::max(a, b);
    default: return mode >> (outcome_shift + (a < b ? 0 : a == b ? 1 : 2)) & 1;
  }
}

uint64_t packed(const Detail& detail, Inputs in) {
  const int bits = detail.type.bits;
  const int64_t least = (detail.mode & signed_result) != 0 ? -(int64_t{1} << (bits - 1)) : 0;
  uint64_t result = (detail.mode & accumulates) != 0 ? in.c : 0;
  for (int index = 0; index * bits < 32; ++index) {
    int64_t value = operate(detail.mode, element(in.a, index, detail.type),
                            element(in.b, index, detail.source_type));
    if ((detail.mode & video_saturates) != 0) {
      value = std::clamp<int64_t>(value, least, least + low_bits(bits));
    }
    result += (detail.mode & accumulates) != 0 ? value : (value & low_bits(bits)) << index * bits;
  }
  return result;
}

template <Operation operation>
void decode_video(Decoder& decoder) {
  const char last = decoder.opcode().back();
  const uint8_t bits = last == '4' ? 8 : last == '2' ? 16 : 32;
  uint32_t mode = operation;
  if (operation == compare) {
    mode |= (decoder.require({"lt", "eq", "le", "gt", "ne", "ge"}) + 1) << outcome_shift;
  } else if (decoder.type().is_signed()) {
    mode |= signed_result;
  }
  mode |= (decoder.take("sat") ? video_saturates : 0) | (decoder.take("add") ? accumulates : 0);
  const size_t count = bits < 32 || (mode & accumulates) != 0 ? 3 : 2;
  decoder.supported_if(decoder.count() <= count + 1);
  std::vector<Operand> in = sources(decoder, b32, count);
  if ((mode & accumulates) == 0) in.resize(2);
  Detail& detail = decoder.emit(rare(packed), decoder.result(0, b32), in);
  detail.mode = mode;
  detail.type = {decoder.type().kind, bits};
  detail.source_type = {decoder.type().kind, bits};
}

}  // namespace

void add_video_opcodes(Opcodes& table) {
  table["vadd"] = table["vadd2"] = table["vadd4"] = decode_video<add>;
  table["vsub"] = table["vsub2"] = table["vsub4"] = decode_video<subtract>;
  table["vavrg2"] = table["vavrg4"] = decode_video<average>;
  table["vabsdiff"] = table["vabsdiff2"] = table["vabsdiff4"] = decode_video<distance>;
  table["vmin"] = table["vmin2"] = table["vmin4"] = decode_video<minimum>;
  table["vmax"] = table["vmax2"] = table["vmax4"] = decode_video<maximum>;
  table["vset"] = table["vset2"] = table["vset4"] = decode_video<compare>;
}

}  // namespace assay::emulator
