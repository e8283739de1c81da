// The primitives that many instructions are made of, and each family's table of opcodes.
// Packed and narrow types are taken apart into these, which keeps undefined halves apart too.
#pragma once

#include <functional>

#include "emulator/decode/decoder.h"

namespace assay::emulator {

struct Primitives {
  LaneOperation copy, copy_wide;
  LaneOperation extend_signed, extend_unsigned;  ///< The second input is how many bits to replace.
  LaneOperation widen_signed;
  LaneOperation add, add_wide;
  LaneOperation multiply_add;
  LaneOperation bitwise_and, bitwise_or, exclusive_or;
  LaneOperation shift_right;
  LaneOperation join;  ///< The low `c` bits of a, with b above them.
  LaneOperation select, select_wide;
};

const Primitives& primitives();

/// The `index`th piece of `bits` bits. It has anything above them.
Operand bit_field_of(Decoder& decoder, Operand whole, int index, int bits);

/// Joins pieces of one size, the first lowest.
void pack(Decoder& decoder, Operand to, const std::vector<Operand>& pieces);

using ElementWork = std::function<void(Operand out, const std::vector<Operand>& in)>;

/// Emits `work` for each element of a packed type, or once for a plain one.
void for_each_element(Decoder& decoder, PtxType type, Operand out, const std::vector<Operand>& in,
                      const ElementWork& work);

/// Operands 1 to `count`, all of one type.
std::vector<Operand> sources(Decoder& decoder, PtxType type, size_t count);

// Instructions that have a form for integers and one for floats.
void decode_integer_arithmetic(Decoder& decoder, PtxType type);
void decode_float_arithmetic(Decoder& decoder, PtxType type);

/// bar.warp.sync
void decode_warp_barrier(Decoder& decoder);
/// Emits a call of a function that the driver provides, if the machine has it too.
void decode_system_call(Decoder& decoder, std::string_view name, const std::vector<Slot>& arguments,
                        std::vector<Slot> results);

void add_integer_opcodes(Opcodes& table);
void add_bit_opcodes(Opcodes& table);
void add_stack_opcodes(Opcodes& table);
void add_fence_opcodes(Opcodes& table);
void add_video_opcodes(Opcodes& table);
void add_float_opcodes(Opcodes& table);
void add_comparison_opcodes(Opcodes& table);
void add_conversion_opcodes(Opcodes& table);
void add_move_opcodes(Opcodes& table);
void add_memory_opcodes(Opcodes& table);
void add_atomic_opcodes(Opcodes& table);
void add_copy_opcodes(Opcodes& table);
void add_phase_barrier_opcodes(Opcodes& table);
void add_warp_opcodes(Opcodes& table);
void add_control_opcodes(Opcodes& table);
void add_matrix_opcodes(Opcodes& table);
void add_fragment_opcodes(Opcodes& table);
void add_mfma_opcodes(Opcodes& table);
void add_library_opcodes(Opcodes& table);
void add_cluster_opcodes(Opcodes& table);
void add_register_opcodes(Opcodes& table);
void add_tensor_map_opcodes(Opcodes& table);
void add_warpgroup_opcodes(Opcodes& table);
void add_tensor_memory_opcodes(Opcodes& table);

void decode_cluster_barrier(Decoder& decoder);

}  // namespace assay::emulator
