// setmaxnreg: warps hand registers to one another through their block's pool.
#include "emulator/instructions/arithmetic/primitives.h"
#include "emulator/machine/machine.h"

namespace assay::emulator {
namespace {

constexpr uint32_t least_registers = 24;
constexpr uint32_t most_registers = 256;
constexpr uint32_t register_step = 8;

/// The pool is taken to be the whole register file, so a wait that never ends here would on any
/// build of the kernel.
bool has_room_for_registers(Warp& warp, const DecodedInstruction& step, Mask /*lanes*/) {
  const std::vector<Warp>& warps = warp.block->warps;
  const size_t pool = limits_of(warp.run->settings).registers_per_multiprocessor / warp.width;
  const size_t at_launch =
      std::min<size_t>(pool / warps.size() / register_step * register_step, most_registers);
  size_t taken = step.detail->mode;
  for (const Warp& other : warps) {
    if (&other != &warp && other.live != 0)
      taken += other.agents.registers != 0 ? other.agents.registers : at_launch;
  }
  return taken <= pool || step.detail->mode <= at_launch;
}

void take_registers(Warp& warp, const DecodedInstruction& step, Mask /*lanes*/) {
  warp.agents.registers = step.detail->mode;
}

void decode_register_count(Decoder& decoder) {
  for (const char* modifier : {"sync", "aligned", "u32"}) decoder.require({modifier});
  decoder.require({"inc", "dec"});
  const uint64_t count = decoder.immediate(0);
  if (count < least_registers || count > most_registers || count % register_step != 0)
    decoder.reject("setmaxnreg takes a multiple of 8 from 24 to 256");
  decoder.emit(do_nothing, {}, {}, Flow::aligned);
  Detail& detail = decoder.emit(take_registers, {}, {}, Flow::blocking);
  detail.is_ready = has_room_for_registers;
  detail.mode = count;
}

}  // namespace

void add_register_opcodes(Opcodes& table) { table["setmaxnreg"] = decode_register_count; }

}  // namespace assay::emulator
