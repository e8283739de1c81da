#include "emulator/instructions/arithmetic/primitives.h"

#include "emulator/instructions/arithmetic/lanewise.h"
#include "support/process.h"

namespace assay::emulator {
namespace {

template <class Word>
Word same(Word a) {
  return a;
}
template <class Word>
Word sum(Word a, Word b) {
  return a + b;
}
template <class Word>
Word selected(Word a, Word b, uint32_t condition) {
  return (condition & 1) != 0 ? a : b;
}
template <class Word>
Word refilled(Word a, uint32_t count) {
  return static_cast<Word>(static_cast<uint32_t>(a) << (count & 31)) >> (count & 31);
}
int64_t widened(int32_t a) { return a; }
uint32_t product_sum(uint32_t a, uint32_t b, uint32_t c) { return a * b + c; }
uint32_t both(uint32_t a, uint32_t b) { return a & b; }
uint32_t either(uint32_t a, uint32_t b) { return a | b; }
uint32_t differing(uint32_t a, uint32_t b) { return a ^ b; }
uint32_t shifted_right(uint32_t a, uint32_t count) { return count < 32 ? a >> (count & 31) : 0; }
uint32_t joined(uint32_t a, uint32_t b, uint32_t count) {
  return (a & ~(~0U << (count & 31))) | b << (count & 31);
}

void decode_arithmetic(Decoder& decoder) {
  const PtxType type = decoder.type();
  decoder.supported_if(type.bits >= 16 && type.bits <= 64);
  (type.is_float() ? decode_float_arithmetic : decode_integer_arithmetic)(decoder, type);
}

}  // namespace

template <>
struct ByWords<same<uint64_t>> {
  static uint32_t low(uint32_t a, uint32_t /*b*/) { return a; }
  static uint32_t high(uint32_t /*a*/, uint32_t a_high, uint32_t /*b*/, uint32_t /*b_high*/) {
    return a_high;
  }
};

template <>
struct ByWords<sum<uint64_t>> {
  static uint32_t low(uint32_t a, uint32_t b) { return a + b; }
  static uint32_t high(uint32_t a, uint32_t a_high, uint32_t b, uint32_t b_high) {
    return a_high + b_high + (b > ~a ? 1 : 0);
  }
};

bool has_wide_vectors() {
#ifdef __x86_64__
  // The variable lets the tests reach the other path.
  static const bool has = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                          __builtin_cpu_supports("bmi2") &&
                          environment("ASSAY_EMULATOR_SCALAR").empty();
  return has;
#else
  return true;
#endif
}

void run_scalar(Warp& warp, const DecodedInstruction& step, Mask lanes) {
  const Detail& detail = *step.detail;
  spread_undefined(warp, step, lanes);
  std::array<Operand, 4> in{};
  std::copy(detail.in.begin(), detail.in.end(), in.begin());
  for (const int lane : each(lanes)) {
    warp.set(detail.out[0], lane,
             detail.scalar(detail, {warp.get(in[0], lane), warp.get(in[1], lane),
                                    warp.get(in[2], lane), warp.get(in[3], lane)}));
  }
}

const Primitives& primitives() {
  using enum Meaning::Operation;
  static const Primitives all = {
      .copy = lanewise<same<uint32_t>>(Propagation::bitwise),
      .copy_wide = lanewise<same<uint64_t>>(Propagation::bitwise),
      .extend_signed = lanewise<refilled<int32_t>>(Propagation::moved),
      .extend_unsigned = lanewise<refilled<uint32_t>>(Propagation::moved),
      .widen_signed = lanewise<widened>(Propagation::moved),
      .add = lanewise<sum<uint32_t>>(Propagation::carried).on_integers(integer_add),
      .add_wide = lanewise<sum<uint64_t>>(Propagation::carried).on_integers(integer_add),
      .multiply_add = lanewise<product_sum>(Propagation::product).on_integers(integer_multiply_add),
      .bitwise_and = lanewise<both>(Propagation::both),
      .bitwise_or = lanewise<either>(Propagation::either),
      .exclusive_or = lanewise<differing>(Propagation::bitwise),
      .shift_right = lanewise<shifted_right>(Propagation::moved),
      .join = lanewise<joined>(Propagation::merged),
      .select = lanewise<selected<uint32_t>>(Propagation::selected),
      .select_wide = lanewise<selected<uint64_t>>(Propagation::selected)};
  return all;
}

Operand bit_field_of(Decoder& decoder, Operand whole, int index, int bits) {
  if (bits == 64) return whole;
  const int position = index * bits;
  const Operand word =
      position < 32 ? whole.narrowed(std::min<int>(whole.bits, 32)) : whole.upper();
  if (position % 32 == 0) return word.narrowed(bits);
  return decoder.compute(primitives().shift_right, {word, decoder.constant(position % 32)}, bits);
}

void pack(Decoder& decoder, Operand to, const std::vector<Operand>& pieces) {
  if (pieces.size() == 1) return decoder.move(to, pieces[0]);
  const auto middle = pieces.begin() + static_cast<ptrdiff_t>(pieces.size() / 2);
  const int half = pieces[0].bits * static_cast<int>(pieces.size() / 2);
  const auto packed = [&](const std::vector<Operand>& part) {
    if (part.size() == 1) return part[0];
    const Operand whole = decoder.temporary(half);
    pack(decoder, whole, part);
    return whole;
  };
  const Operand low = packed({pieces.begin(), middle});
  const Operand high = packed({middle, pieces.end()});
  if (half == 32) {
    decoder.move(to, {low.low, high.low, 64});
  } else {
    decoder.emit(primitives().join, to, {low, high, decoder.constant(half)});
  }
}

void for_each_element(Decoder& decoder, PtxType type, Operand out, const std::vector<Operand>& in,
                      const ElementWork& work) {
  if (type.count == 1) return work(out, in);
  std::vector<Operand> results;
  for (int index = 0; index < type.count; ++index) {
    std::vector<Operand> pieces;
    pieces.reserve(in.size());
    for (const Operand& whole : in) {
      pieces.push_back(bit_field_of(decoder, whole, index, whole.bits / type.count));
    }
    work(results.emplace_back(decoder.temporary(type.element_bits())), pieces);
  }
  pack(decoder, out, results);
}

std::vector<Operand> sources(Decoder& decoder, PtxType type, size_t count) {
  std::vector<Operand> in;
  for (size_t index = 1; index <= count; ++index) in.push_back(decoder.source(index, type));
  return in;
}

const Opcodes& opcodes() {
  static const Opcodes all = [] {
    Opcodes table;
    for (const char* name : {"add", "sub", "mul", "mad", "div", "abs", "neg", "min", "max"}) {
      table[name] = decode_arithmetic;
    }
    for (const auto add :
         {add_integer_opcodes,       add_bit_opcodes,        add_stack_opcodes,
          add_fence_opcodes,         add_video_opcodes,      add_float_opcodes,
          add_comparison_opcodes,    add_conversion_opcodes, add_move_opcodes,
          add_memory_opcodes,        add_atomic_opcodes,     add_copy_opcodes,
          add_phase_barrier_opcodes, add_warp_opcodes,       add_control_opcodes,
          add_matrix_opcodes,        add_fragment_opcodes,   add_mfma_opcodes,
          add_library_opcodes,       add_cluster_opcodes,    add_register_opcodes,
          add_tensor_map_opcodes,    add_warpgroup_opcodes,  add_tensor_memory_opcodes}) {
      add(table);
    }
    return table;
  }();
  return all;
}

}  // namespace assay::emulator
