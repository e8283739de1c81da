// Special registers.
#include <charconv>

#include "emulator/decode/decoder.h"
#include "emulator/machine/machine.h"

namespace assay::emulator {
namespace {

struct SpecialRegister {
  void (*fill)(Warp& warp, const SpecialRow& special);
  bool follows_block;

  [[nodiscard]] SpecialRow row(int component = 0) const {
    return {.fill = fill, .component = component, .follows_block = follows_block};
  }
};

uint32_t component_of(Dim3 extent, int component) {
  return std::array{extent.x, extent.y, extent.z}[component];
}

template <uint32_t (*value)(const Warp&, int component)>
void fill_alike(Warp& warp, const SpecialRow& special) {
  const uint32_t word = value(warp, special.component);
  uint32_t* const row = warp.row(special.row);
  for (int lane = 0, width = warp.width; lane < width; lane += run_lanes)
    std::fill_n(row + lane, run_lanes, word);
}

template <Mask (*value)(int lane)>
void fill_by_lane(Warp& warp, const SpecialRow& special) {
  for (int lane = 0; lane < warp.width; ++lane) {
    warp.row(special.row)[lane] = static_cast<uint32_t>(value(lane));
  }
}

void fill_thread_index(Warp& warp, const SpecialRow& special) {
  const Dim3 block = warp.run->launch.block;
  Dim3 index = index_in(block, warp.first_thread);
  const uint32_t& wanted = special.component == 0   ? index.x
                           : special.component == 1 ? index.y
                                                    : index.z;
  uint32_t* const row = warp.row(special.row);
  if (index.x + warp.width <= block.x) {
    const uint32_t first = wanted;
    const uint32_t moves = special.component == 0 ? ~0U : 0;
    const int width = warp.width;
#pragma omp simd
    for (int lane = 0; lane < width; ++lane) row[lane] = first + (lane & moves);
    return;
  }
  for (int lane = 0; lane < warp.width; ++lane) {
    row[lane] = wanted;
    if (++index.x < block.x) continue;
    index.x = 0;
    if (++index.y < block.y) continue;
    index.y = 0;
    ++index.z;
  }
}

uint32_t block_size(const Warp& warp, int axis) {
  return component_of(warp.run->launch.block, axis);
}
uint32_t grid_size(const Warp& warp, int axis) { return component_of(warp.run->launch.grid, axis); }
uint32_t block_index(const Warp& warp, int axis) { return component_of(warp.block->index, axis); }
uint32_t cluster_size(const Warp& warp, int axis) { return component_of(warp.run->cluster, axis); }
uint32_t cluster_index(const Warp& warp, int axis) {
  return block_index(warp, axis) / cluster_size(warp, axis);
}
uint32_t cluster_count(const Warp& warp, int axis) {
  return grid_size(warp, axis) / cluster_size(warp, axis);
}
uint32_t index_in_cluster(const Warp& warp, int axis) {
  return block_index(warp, axis) % cluster_size(warp, axis);
}
uint32_t block_rank(const Warp& warp, int) { return warp.block->rank; }
uint32_t cluster_blocks(const Warp& warp, int) { return warp.run->cluster_blocks; }
uint32_t has_explicit_cluster(const Warp& warp, int) { return warp.run->launch.cluster ? 1 : 0; }
uint32_t address_of_shared(const Warp& warp, int variable) {
  return warp.block->rank << rank_shift | (variable + 1U) << shared_spacing |
         warp.run->code.shared[variable].offset;
}
uint32_t warp_size(const Warp& warp, int) { return warp.width; }
uint32_t warp_number(const Warp& warp, int) { return warp.number; }
uint32_t always_one(const Warp&, int) { return 1; }
uint32_t multiprocessors(const Warp& warp, int) {
  return limits_of(warp.run->settings).multiprocessors;
}
uint32_t multiprocessor(const Warp& warp, int) {
  return (warp.block->serial + warp.run->blocks_elsewhere) % multiprocessors(warp, 0);
}
uint32_t warp_slots(const Warp& warp, int) {
  return limits_of(warp.run->settings).threads_per_multiprocessor / warp.width;
}
uint32_t dynamic_shared(const Warp& warp, int) { return warp.run->launch.dynamic_shared_bytes; }
uint32_t total_shared(const Warp& warp, int) { return warp.block->shared.size; }
/// Cooperative groups look for the grid's barrier in %envreg1 and %envreg2.
uint32_t environment_word(const Warp& warp, int number) {
  return number == 1 ? warp.run->grid_workspace >> 32 : number == 2 ? warp.run->grid_workspace : 0;
}

Mask lane_number(int lane) { return lane; }
Mask lanes_below(int lane) { return bit(lane) - 1; }
Mask lanes_up_to(int lane) { return low_bits(lane + 1); }
Mask lanes_from(int lane) { return ~lanes_below(lane); }
Mask lanes_above(int lane) { return ~lanes_up_to(lane); }

/// Time passes only when it is read, or slept through. It says nothing of a GPU's speed.
void read_clock(Warp& warp, const DecodedInstruction& step, Mask lanes) {
  constexpr uint64_t cycles_per_reading = 256;
  warp.run->cycles += cycles_per_reading;
  ++warp.run->changes;
  warp.define(step.detail->out[0], lanes);
  for (const int lane : each(lanes)) warp.set(step.detail->out[0], lane, warp.run->cycles);
}

}  // namespace

std::optional<SpecialRow> fixed_special(std::string_view name) {
  static const std::unordered_map<std::string_view, SpecialRegister> vectors = {
      {"%tid", {fill_thread_index, false}},
      {"%ntid", {fill_alike<block_size>, false}},
      {"%ctaid", {fill_alike<block_index>, true}},
      {"%nctaid", {fill_alike<grid_size>, false}},
      {"%clusterid", {fill_alike<cluster_index>, true}},
      {"%nclusterid", {fill_alike<cluster_count>, false}},
      {"%cluster_ctaid", {fill_alike<index_in_cluster>, true}},
      {"%cluster_nctaid", {fill_alike<cluster_size>, false}}};
  static const std::unordered_map<std::string_view, SpecialRegister> scalars = {
      {"WARP_SZ", {fill_alike<warp_size>, false}},
      {"%laneid", {fill_by_lane<lane_number>, false}},
      {"%warpid", {fill_alike<warp_number>, false}},
      {"%nwarpid", {fill_alike<warp_slots>, false}},
      {"%smid", {fill_alike<multiprocessor>, true}},
      {"%nsmid", {fill_alike<multiprocessors>, false}},
      {"%gridid", {fill_alike<always_one>, false}},
      {"%lanemask_eq", {fill_by_lane<bit>, false}},
      {"%lanemask_lt", {fill_by_lane<lanes_below>, false}},
      {"%lanemask_le", {fill_by_lane<lanes_up_to>, false}},
      {"%lanemask_ge", {fill_by_lane<lanes_from>, false}},
      {"%lanemask_gt", {fill_by_lane<lanes_above>, false}},
      {"%dynamic_smem_size", {fill_alike<dynamic_shared>, false}},
      {"%total_smem_size", {fill_alike<total_shared>, false}},
      {"%cluster_ctarank", {fill_alike<block_rank>, false}},
      {"%cluster_nctarank", {fill_alike<cluster_blocks>, false}},
      {"%is_explicit_cluster", {fill_alike<has_explicit_cluster>, false}}};
  if (const auto found = scalars.find(name); found != scalars.end()) return found->second.row();
  if (constexpr std::string_view prefix = "%envreg"; name.starts_with(prefix)) {
    int number = 0;
    std::from_chars(name.data() + prefix.size(), name.data() + name.size(), number);
    return SpecialRow{fill_alike<environment_word>, number};
  }
  const size_t dot = name.find('.');
  const auto found = vectors.find(name.substr(0, dot));
  if (found == vectors.end() || dot != name.size() - 2 || name.back() < 'x' || name.back() > 'z') {
    return std::nullopt;
  }
  return found->second.row(name.back() - 'x');
}

SpecialRow shared_address_row(size_t variable, RegisterRow row) {
  return {fill_alike<address_of_shared>, static_cast<int>(variable), row};
}

std::optional<Operand> changing_special(Decoder& decoder, std::string_view name) {
  if (name == "%reserved_smem_offset_1") return decoder.reserved_shared();
  for (const char* prefix :
       {"%pm", "%reserved_smem", "%aggr_smem", "%current_graph", "%tid", "%ntid"}) {
    if (name.starts_with(prefix)) throw Lacking{fmt::format("the special register {}", name)};
  }
  if (!name.starts_with("%clock") && !name.starts_with("%globaltimer")) return std::nullopt;
  const Operand time = decoder.temporary(64);
  decoder.emit(read_clock, {time}, {});
  return name.ends_with("_hi") ? time.upper() : time;
}

}  // namespace assay::emulator
