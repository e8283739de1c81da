// alloca and its kin. A function that uses them has a fixed area for it in its frame, and a row
// that holds the top of what is taken.
#include "emulator/checks/findings.h"
#include "emulator/checks/undefined.h"
#include "emulator/instructions/arithmetic/primitives.h"

namespace assay::emulator {
namespace {

/// As many bytes as a device's stack has by default, many times over.
constexpr uint32_t area_bytes = 16 << 10;

enum StackInput : size_t { frame, taken, given };

/// A function's rows start undefined, and then nothing is taken.
uint64_t top_of(const Warp& warp, const Detail& detail, int lane) {
  return has(warp.doubtful(detail.in[taken]), lane)
             ? warp.get(detail.in[frame], lane) + detail.memory.offset
             : warp.get(detail.in[taken], lane);
}

void move_top(Warp& warp, const DecodedInstruction& step, int lane, uint64_t top) {
  const Detail& detail = *step.detail;
  if (top - warp.get(detail.in[frame], lane) - detail.memory.offset > area_bytes)
    stop_lacking(*warp.run, step, fmt::format("room for over {} bytes of alloca", area_bytes));
  warp.set(detail.in[taken], lane, top);
  warp.define(detail.in[taken], bit(lane));
}

void allocate(Warp& warp, const DecodedInstruction& step, Mask lanes) {
  const Detail& detail = *step.detail;
  require_defined(warp, step, detail.in[given], lanes, "the size of an alloca");
  for (const int lane : each(lanes)) {
    const uint64_t start = round_up(top_of(warp, detail, lane), detail.mode);
    const uint64_t bytes = std::min<uint64_t>(warp.get(detail.in[given], lane), UINT32_MAX);
    const uint64_t area = warp.get(detail.in[frame], lane) + detail.memory.offset;
    grow_stack(warp, lane, step, start + bytes - area, "alloca");
    move_top(warp, step, lane, start + bytes);
    warp.local.set_states(size_t{warp.local_stride} * lane + start, bytes, 0);
    warp.set(detail.out[0], lane, start);
  }
  warp.define(detail.out[0], lanes);
}

void restore(Warp& warp, const DecodedInstruction& step, Mask lanes) {
  const Operand& top = step.detail->in[given];
  require_defined(warp, step, top, lanes, "the top of the stack");
  for (const int lane : each(lanes)) move_top(warp, step, lane, warp.get(top, lane));
}

}  // namespace

void add_stack_opcodes(Opcodes& table) {
  table["alloca"] = table["stacksave"] = table["stackrestore"] = [](Decoder& decoder) {
    const PtxType type = decoder.type();
    const auto [offset, top] = decoder.stack_area(area_bytes);
    const bool allocates = decoder.opcode() == "alloca";
    const uint64_t alignment = !allocates ? 1 : decoder.count() > 2 ? decoder.immediate(2) : 8;
    if (!std::has_single_bit(alignment)) decoder.reject("an alignment is a power of two");
    decoder.supported_if(alignment <= area_bytes);
    Detail& detail =
        decoder.opcode() == "stackrestore"
            ? decoder.emit(restore, {top}, {decoder.frame(), top, decoder.source(0, type)})
            : decoder.emit(allocate, {decoder.result(0, type), top},
                           {decoder.frame(), top,
                            allocates ? decoder.source(1, type) : decoder.constant(0)});
    detail.mode = alignment;
    detail.memory.offset = offset;
  };
}

}  // namespace assay::emulator
