// Calls and returns. Each routine has rows of its own, so only recursion has to save any.
#include "emulator/checks/findings.h"
#include "emulator/machine/access.h"
#include "emulator/shadow/cells.h"

namespace assay::emulator {
namespace {

constexpr uint32_t stack_limit = 512 << 10;
constexpr uint32_t depth_limit = 1024;
constexpr uint32_t return_address_bytes = 8;

/// One lane's argument or result, on its way between two slots.
struct Parcel {
  std::vector<std::byte> bytes;
  std::vector<uint8_t> states;
  std::vector<std::vector<ShadowCells>> cells;  ///< Of each slot, for each 8 bytes.
};

int64_t local_offset(const Warp& warp, int lane, uint32_t frame, const Slot& slot) {
  return int64_t{warp.local_stride} * lane + frame + slot.offset;
}

std::vector<ShadowCells> cells_in_slot(const Warp& warp, int lane, const Slot& slot,
                                       uint32_t frame) {
  if (slot.value) return {cells_of(warp, *slot.value, lane)};
  std::vector<ShadowCells> cells;
  for (uint32_t at = 0; at < slot.bytes; at += 8)
    cells.push_back(load_cells(warp.local, local_offset(warp, lane, frame, slot) + at,
                               std::min(slot.bytes - at, 8U)));
  return cells;
}

void deliver_cells(Warp& warp, int lane, const std::vector<ShadowCells>& cells, const Slot& slot,
                   uint32_t frame) {
  if (slot.value && !cells.empty()) return set_cells(warp, *slot.value, lane, cells[0]);
  for (uint32_t at = 0; at < std::min<size_t>(slot.bytes, 8 * cells.size()); at += 8)
    store_cells(warp.local, local_offset(warp, lane, frame, slot) + at,
                std::min(slot.bytes - at, 8U), cells[at / 8]);
}

Parcel pick_up(Warp& warp, int lane, const std::vector<Slot>& slots, uint32_t frame) {
  Parcel parcel;
  for (const Slot& slot : slots) {
    if (warp.run->shadows != nullptr)
      parcel.cells.push_back(cells_in_slot(warp, lane, slot, frame));
    if (!slot.value) {
      const int64_t offset = local_offset(warp, lane, frame, slot);
      const uint8_t* const states = warp.local.states.get() + offset;
      parcel.bytes.insert(parcel.bytes.end(), warp.local.data + offset,
                          warp.local.data + offset + slot.bytes);
      parcel.states.insert(parcel.states.end(), states, states + slot.bytes);
      continue;
    }
    const uint64_t value = warp.get(*slot.value, lane);
    const uint64_t undefined = shadow_of(warp, *slot.value, lane).bits;
    for (int shift = 0; shift < 64; shift += 8) {
      parcel.bytes.push_back(static_cast<std::byte>(value >> shift));
      parcel.states.push_back((undefined >> shift & 0xff) != 0 ? 1 : defined);
    }
  }
  return parcel;
}

void deliver(Warp& warp, int lane, const Parcel& parcel, const std::vector<Slot>& from,
             const std::vector<Slot>& to, uint32_t frame) {
  size_t at = 0;
  for (size_t index = 0; index < to.size(); ++index) {
    const Slot& slot = to[index];
    const size_t held = from[index].value ? 8 : from[index].bytes;
    const size_t bytes = std::min<size_t>(held, slot.bytes);
    if (slot.value) {
      Shadow shadow;
      for (size_t byte = 0; byte < bytes; ++byte) {
        if (parcel.states[at + byte] != defined) shadow.bits |= uint64_t{0xff} << 8 * byte;
      }
      warp.set(*slot.value, lane, bytes == 0 ? 0 : load_bytes(&parcel.bytes[at], bytes));
      set_shadow(warp, *slot.value, lane, shadow);
    } else {
      const int64_t offset = local_offset(warp, lane, frame, slot);
      std::copy_n(parcel.bytes.data() + at, bytes, warp.local.data + offset);
      std::copy_n(parcel.states.data() + at, bytes, warp.local.states.get() + offset);
    }
    if (!parcel.cells.empty()) deliver_cells(warp, lane, parcel.cells[index], slot, frame);
    at += held;
  }
}

void save_rows(const Warp& warp, const Routine& routine, Mask lanes, StackFrame& call) {
  for (RegisterRow row = routine.first_row; row < routine.end_row; ++row) {
    SavedRow& saved = call.saved.emplace_back();
    saved.values.assign(warp.row(row), warp.row(row) + warp.width);
    saved.shadow.resize(warp.width);
    for (const int lane : each(lanes & warp.undefined[row])) {
      saved.shadow[lane] = shadow_of(warp, {row}, lane).bits;
    }
  }
}

void restore_rows(Warp& warp, const Routine& routine, Mask lanes, const StackFrame& call) {
  RegisterRow row = routine.first_row;
  for (const SavedRow& saved : call.saved) {
    blend(warp.row(row), saved.values.data(), lanes, warp.width);
    for (const int lane : each(lanes)) set_shadow(warp, {row}, lane, {saved.shadow[lane]});
    for (const int lane : each(warp.run->shadows != nullptr ? lanes : 0))
      set_plain(warp, {row}, lane, warp.run->symbols != nullptr ? Trust::lost : Trust::opaque);
    ++row;
  }
}

void enter(Warp& warp, const Path& path, Mask lanes, uint32_t number) {
  const Code& code = warp.run->code;
  const DecodedInstruction& step = code.steps[path.at];
  const Routine& routine = code.routines[number];
  const int first = first_lane(lanes);
  if (step.detail->arguments.size() != routine.parameters.size() ||
      step.detail->results.size() > routine.results.size()) {
    stop(warp, first, step, FaultKind::crash, Ending::trap,
         fmt::format("{} passes the wrong arguments to {}",
                     thread_text(*warp.run, actor(warp, first, step)),
                     plain_name(routine.function->name)));
  }
  StackFrame call{path.call, path.at, number, path.call ? path.call->depth + 1 : 1};
  call.frame = round_up(warp.frame_end, routine.frame_alignment);
  call.frame_end = call.frame + routine.frame_bytes;
  call.stack_bytes =
      grow_stack(warp, first, step, warp.run->gpu_frame_bytes[number], routine.function->name);
  if (call.frame_end > stack_limit || call.depth > depth_limit) {
    stop_lacking(*warp.run, step, fmt::format("room for calls {} deep", call.depth));
  }
  reserve_local(warp, call.frame_end);
  for (const StackFrame* outer = path.call.get(); outer != nullptr; outer = outer->caller.get()) {
    if (outer->routine != number) continue;
    save_rows(warp, routine, lanes, call);
    break;
  }

  std::vector<Parcel> parcels;
  for (const int lane : each(lanes)) {
    parcels.push_back(
        pick_up(warp, lane, step.detail->arguments, path.call ? path.call->frame : 0));
  }
  for (RegisterRow row = routine.first_row; row < routine.end_row; ++row) {
    warp.undefined[row] |= lanes;
    warp.taints[row] = {warp.taints[row].partial & ~lanes, warp.taints[row].computed & ~lanes};
  }
  warp.define({routine.frame_row}, lanes);
  auto parcel = parcels.begin();
  for (const int lane : each(lanes)) {
    warp.row(routine.frame_row)[lane] = call.frame;
    warp.local.set_states(size_t{warp.local_stride} * lane + call.frame, routine.frame_bytes, 0);
    deliver(warp, lane, *parcel++, step.detail->arguments, routine.parameters, call.frame);
  }
  park(warp, {.call = std::make_shared<StackFrame>(std::move(call))}, lanes, routine.entry);
}

}  // namespace

void size_stack(GridRun& run) {
  uint64_t all_frames = 0;
  for (const Routine& routine : run.code.routines) {
    // Without ptxas's figure, the least that a frame holds.
    const auto known = run.program.resources.find(routine.function->name);
    run.gpu_frame_bytes.push_back(
        known != run.program.resources.end()
            ? known->second.frame_bytes
            : routine.local_bytes + (routine.function->is_kernel ? 0 : return_address_bytes));
    all_frames += run.gpu_frame_bytes.back();
  }
  // The driver enlarges the stack to hold any chain of calls in which no function comes twice.
  run.stack_bytes =
      std::min<uint64_t>(std::max<uint64_t>(run.settings.stack_bytes, all_frames), stack_limit);
}

uint64_t grow_stack(Warp& warp, int lane, const DecodedInstruction& step, uint64_t bytes,
                    std::string_view callee) {
  const GridRun& run = *warp.run;
  const uint64_t used =
      bytes + (warp.call != nullptr ? warp.call->stack_bytes : run.gpu_frame_bytes[0]);
  if (used <= run.stack_bytes) return used;
  stop(warp, lane, step, FaultKind::crash, Ending::illegal_address,
       fmt::format("{} overflows its stack of {} bytes in a call of {}; recursion and alloca need "
                   "room from cudaLimitStackSize",
                   thread_text(run, actor(warp, lane, step)), run.stack_bytes, plain_name(callee)));
}

void reserve_local(Warp& warp, uint32_t bytes) {
  if (bytes <= warp.local_stride && warp.local.data != nullptr) return;
  const auto stride = static_cast<uint32_t>(round_up(std::max(bytes, 2 * warp.local_stride), 32));
  MemoryRegion grown{.space = Space::local};
  grown.provide(size_t{stride} * warp.width);
  for (size_t lane = 0; lane < static_cast<size_t>(warp.width) && warp.local_stride > 0; ++lane) {
    const size_t from = lane * warp.local_stride;
    std::memcpy(grown.data + lane * stride, warp.local.data + from, warp.local_stride);
    std::memcpy(grown.states.get() + lane * stride, warp.local.states.get() + from,
                warp.local_stride);
    if (!warp.local.cells.empty())
      copy_cells(grown, static_cast<int64_t>(lane * stride), warp.local, static_cast<int64_t>(from),
                 warp.local_stride);
  }
  warp.local = std::move(grown);
  warp.local_stride = stride;
}

void call(Warp& warp, const Path& path, Mask lanes) {
  const Code& code = warp.run->code;
  const DecodedInstruction& step = code.steps[path.at];
  if (step.detail->in.empty()) return enter(warp, path, lanes, step.detail->mode);

  const Operand& pointer = step.detail->in[0];
  require_defined(warp, step, pointer, lanes, "which function is called");
  while (lanes != 0) {
    const int first = first_lane(lanes);
    const uint64_t address = warp.get(pointer, first);
    const auto found = code.routine_of_function.find(static_cast<uint32_t>(address));
    if (address >> 32 != function_window || found == code.routine_of_function.end() ||
        found->second == 0) {
      stop(warp, first, step, FaultKind::crash, Ending::illegal_address,
           fmt::format("{} calls {:#x}, which is no function of this module",
                       thread_text(*warp.run, actor(warp, first, step)), address));
    }
    Mask same = 0;
    for (const int lane : each(lanes)) same |= warp.get(pointer, lane) == address ? bit(lane) : 0;
    enter(warp, path, same, found->second);
    lanes &= ~same;
  }
}

void leave(Warp& warp, const Path& path, Mask lanes) {
  const StackFrame& call = *path.call;
  const Routine& routine = warp.run->code.routines[call.routine];
  const std::vector<Slot>& results = warp.run->code.steps[call.from].detail->results;
  std::vector<Parcel> parcels;
  for (const int lane : each(lanes)) {
    parcels.push_back(pick_up(warp, lane, routine.results, call.frame));
  }
  restore_rows(warp, routine, lanes, call);
  auto parcel = parcels.begin();
  for (const int lane : each(lanes)) {
    deliver(warp, lane, *parcel++, routine.results, results, call.caller ? call.caller->frame : 0);
  }
  park(warp, {.call = call.caller}, lanes, call.from + 1);
}

}  // namespace assay::emulator
