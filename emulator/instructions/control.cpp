// Branches, calls and barriers. These are only decoded here: the warp's loop runs them.
#include "emulator/checks/findings.h"
#include "emulator/instructions/arithmetic/primitives.h"

namespace assay::emulator {
namespace {

std::vector<Slot> slots(Decoder& decoder, size_t index, bool are_results) {
  std::vector<Slot> found;
  for (const PtxTerm& term : decoder.term(index).items)
    found.push_back(decoder.slot(term, are_results));
  return found;
}

void decode_call(Decoder& decoder) {
  const auto is_list = [&](size_t index) {
    return index < decoder.count() && decoder.term(index).form == PtxTerm::Form::list;
  };
  const size_t callee = is_list(0) ? 1 : 0;
  std::vector<Slot> results = callee == 1 ? slots(decoder, 0, true) : std::vector<Slot>();
  std::vector<Slot> arguments;
  if (is_list(callee + 1)) arguments = slots(decoder, callee + 1, false);

  std::vector<Operand> pointer;
  uint32_t routine = 0;
  if (decoder.register_bits(callee) != 0) {
    pointer.push_back(decoder.source(callee, b64));
    decoder.term(decoder.count() - 1);  // The prototype.
  } else {
    const PtxFunction* const function = decoder.function(decoder.term(callee));
    if (function == nullptr || function->is_kernel) {
      decoder.reject(decoder.term(callee).place, "expected the name of a function");
    }
    if (arguments.size() != function->parameters.size() ||
        results.size() > function->results.size()) {
      decoder.reject(
          fmt::format("this call does not match the declaration of '{}'", function->name));
    }
    if (!function->body) return decode_system_call(decoder, function->name, arguments, results);
    routine = decoder.routine(*function);
  }
  Detail& detail = decoder.emit(nullptr, {}, pointer, Flow::call);
  detail.mode = routine;
  detail.arguments = std::move(arguments);
  detail.results = std::move(results);
}

void decode_barrier(Decoder& decoder) {
  if (decoder.take("warp")) return decode_warp_barrier(decoder);
  if (decoder.take("cluster")) return decode_cluster_barrier(decoder);
  uint32_t action = decoder.require({"sync", "arrive", "red"});
  const bool reduces = action == barrier_count_true;
  std::vector<Operand> out;
  if (reduces) {
    action += decoder.require({"popc", "and", "or"});
    out.push_back(decoder.result(0, decoder.type()));
  }
  const size_t first = out.size();
  const bool counted = decoder.count() > 2 * first + 1;
  std::vector<Operand> in = {decoder.source(first, b32),
                             counted ? decoder.source(first + 1, b32) : zero};
  if (reduces) in.push_back(decoder.source(counted ? 3 : 2, pred));
  // Our HIP headers ask for AMD's s_barrier with the modifier .bare, which PTX lacks.
  const bool bare = !counted && action == barrier_sync && decoder.take("bare");
  decoder.code().orders_threads |= counted || action == barrier_arrive || bare;
  const bool aligned = decoder.take("aligned") || decoder.opcode() == "bar";
  decoder.emit(nullptr, out, in, Flow::barrier).mode =
      action | (aligned ? barrier_aligned : 0) | (bare ? barrier_bare : 0);
}

void trap(Warp& warp, const DecodedInstruction& step, Mask lanes) {
  const int lane = first_lane(lanes);
  stop(warp, lane, step, FaultKind::crash, Ending::trap,
       fmt::format("{} runs {}", thread_text(*warp.run, actor(warp, lane, step)),
                   step.detail->opcode));
}

void doze(Warp& warp, const DecodedInstruction& step, Mask lanes) {
  warp.run->cycles += warp.get(step.detail->in[0], first_lane(lanes));
  warp.polled = true;
}

}  // namespace

void add_control_opcodes(Opcodes& table) {
  table["bra"] = [](Decoder& decoder) {
    decoder.emit(nullptr, {}, {}, Flow::branch).targets = {decoder.label(decoder.term(0))};
  };
  table["brx"] = [](Decoder& decoder) {
    decoder.require({"idx"});
    decoder.emit(nullptr, {}, {decoder.source(0, b32)}, Flow::indexed_branch).targets =
        decoder.labels(decoder.term(1));
  };
  table["ret"] = table["exit"] = [](Decoder& decoder) {
    const bool exits = decoder.in_kernel() || decoder.opcode() == "exit";
    decoder.emit(nullptr, {}, {}, exits ? Flow::exit : Flow::leave);
  };
  table["call"] = decode_call;
  table["bar"] = table["barrier"] = decode_barrier;
  table["trap"] = table["brkpt"] = [](Decoder& decoder) { decoder.emit(trap, {}, {}); };
  table["nanosleep"] = [](Decoder& decoder) {
    decoder.require({"u32"});
    decoder.emit(doze, {}, {decoder.source(0, b32)});
  };
}

}  // namespace assay::emulator
