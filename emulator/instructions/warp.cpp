// Instructions that pass values between the lanes of a warp.
// In a warp of 64, lane numbers have six bits and masks may be .b64.
#include "emulator/checks/ordering.h"
#include "emulator/checks/undefined.h"
#include "emulator/instructions/arithmetic/formats.h"
#include "emulator/instructions/arithmetic/primitives.h"
#include "emulator/shadow/cells.h"

namespace assay::emulator {
namespace {

/// Calls `work` for each set of lanes that name one another, and orders their earlier reads.
template <class Work>
void for_each_group(Warp& warp, const DecodedInstruction& step, Mask lanes, const Work& work) {
  const Operand& masks = step.detail->in.back();
  const uint32_t* const low = warp.row(masks.low);
  const uint32_t* const high = warp.row(masks.high);
  for (Mask rest = lanes; rest != 0;) {
    const int first = first_lane(rest);
    const Mask members = members_of(warp, step, first) & lanes;
    Mask group = rest;
    if (members != lanes) {
      for (const int lane : each(rest)) {
        if (low[lane] != low[first] || high[lane] != high[first]) group &= ~bit(lane);
      }
    }
    work(group, members);
    order_reads(warp, members);
    rest &= ~group;
  }
}

enum ShuffleMode : uint32_t { up, down, butterfly, indexed };

/// For each lane, the lane that it reads and whether that was in range.
ASSAY_CLONED void find_partners(uint32_t mode, const uint32_t* amounts, const uint32_t* controls,
                                int width, int32_t* partners, uint32_t* in_range) {
  const int top = width - 1;
#pragma omp simd
  for (int lane = 0; lane < width; ++lane) {
    const int amount = static_cast<int>(amounts[lane]) & top;
    const int segment = static_cast<int>(controls[lane] >> 8) & top;
    const int bound = (lane & segment) | (static_cast<int>(controls[lane]) & top & ~segment);
    const int moved = mode == up ? lane - amount : lane + amount;
    const int picked = mode == butterfly ? lane ^ amount : (lane & segment) | (amount & ~segment);
    const int partner = mode < butterfly ? moved : picked;
    const int slack = mode == up ? partner - bound : bound - partner;
    partners[lane] = slack >= 0 ? partner : lane;
    in_range[lane] = slack >= 0 ? 1 : 0;
  }
}

void shuffle_cells(Warp& warp, const Detail& detail, Mask lanes, const int32_t* partners) {
  std::array<ShadowCells, widest_warp> cells;
  for (const int lane : each(lanes)) {
    if (has(lanes, partners[lane]))
      cells[lane] = through_address(warp, detail.in[1], lane,
                                    cells_leaving(warp, detail.in[0], partners[lane]));
  }
  for (const int lane : each(lanes)) {
    set_cells(warp, detail.out[0], lane, cells[lane]);
    set_plain(warp, detail.out[1], lane, Trust::sure);
  }
}

/// With `zeroes`, a lane that takes no part gives zero, as on AMD's GPUs. Our HIP headers ask for
/// that with the modifier .zero, which PTX lacks.
template <bool zeroes>
void shuffle(Warp& warp, const DecodedInstruction& step, Mask lanes) {
  const Detail& detail = *step.detail;
  const std::vector<Operand>& in = detail.in;
  std::array<int32_t, widest_warp> partners;
  std::array<uint32_t, widest_warp> in_range;
  std::array<uint32_t, widest_warp> values;
  find_partners(detail.mode, warp.row(in[1].low), warp.row(in[2].low), warp.width, partners.data(),
                in_range.data());
  const uint32_t* const row = warp.row(in[0].low);
  for (int lane = 0; lane < warp.width; ++lane) values[lane] = row[partners[lane]];
  if (warp.run->shadows != nullptr) shuffle_cells(warp, detail, lanes, partners.data());

  const Mask doubtful = warp.doubtful(in[0]) | warp.doubtful(in[1]) | warp.doubtful(in[2]);
  std::vector<std::array<Shadow, 2>> shadows;
  for_each_group(warp, step, lanes, [&](Mask group, Mask members) {
    if (members == warp.all && doubtful == 0) return;
    for (const int lane : each(group)) {
      const bool absent = !has(members | bit(lane), partners[lane]);
      if (absent && zeroes) values[lane] = 0;
      if (!absent && !has(doubtful, lane) && !has(doubtful, partners[lane])) continue;
      Shadow control = shadow_of(warp, in[1], lane);
      control |= shadow_of(warp, in[2], lane);
      // A lane that takes no part has no value to give.
      Shadow value = absent ? Shadow{zeroes ? 0 : ~0U, true, warp.run->code.index(step) + 1}
                            : shadow_of(warp, in[0], partners[lane]);
      if (control.bits != 0) value |= control.smeared();
      shadows.resize(warp.width);
      shadows[lane] = {value, control.smeared()};
    }
  });
  for (size_t result = 0; result < 2; ++result) {
    const Operand& out = detail.out[result];
    blend(warp.row(out.low), result == 0 ? values.data() : in_range.data(), lanes, warp.width);
    warp.define(out, lanes);
    for (const int lane : each(shadows.empty() ? 0 : lanes)) {
      set_shadow(warp, out, lane, shadows[lane][result]);
    }
  }
}

void broadcast(Warp& warp, const Operand& out, Mask lanes, uint64_t value, const Shadow& shadow) {
  for (const int lane : each(lanes)) warp.set(out, lane, value);
  warp.define(out, lanes);
  for (const int lane : each(shadow.bits != 0 ? lanes : 0)) set_shadow(warp, out, lane, shadow);
}

/// The shadow of a result that depends on the operand in all of `lanes`.
Shadow joint_shadow(const Warp& warp, const Operand& operand, Mask lanes) {
  Shadow shadow;
  for (const int lane : each(warp.doubtful(operand) & lanes))
    shadow |= shadow_of(warp, operand, lane);
  return shadow.smeared();
}

enum VoteMode : uint32_t { all, any, uniform, ballot };

void vote(Warp& warp, const DecodedInstruction& step, Mask lanes) {
  const Detail& detail = *step.detail;
  const Mask yes = true_lanes(warp.row(detail.in[0].low), warp.width);
  const Mask unknown = undefined_lanes(warp, detail.in[0], lanes);
  Shadow shadow = joint_shadow(warp, detail.in[0], lanes);
  for_each_group(warp, step, lanes, [&](Mask group, Mask members) {
    const bool some_yes = (members & yes & ~unknown) != 0;
    const bool some_no = (members & ~yes & ~unknown) != 0;
    const std::array<Mask, 4> results = {!some_no, some_yes, !some_yes || !some_no, members & yes};
    const std::array settled = {some_no, some_yes, some_yes && some_no};
    shadow.bits = members & unknown;
    if (detail.mode != ballot) shadow.bits = shadow.bits != 0 && !settled[detail.mode] ? 1 : 0;
    broadcast(warp, detail.out[0], group, results[detail.mode], shadow);
  });
}

void match(Warp& warp, const DecodedInstruction& step, Mask lanes) {
  const Detail& detail = *step.detail;
  std::array<uint64_t, widest_warp> values;
  for (const int lane : each(lanes)) values[lane] = warp.get(detail.in[0], lane);
  const Mask unknown = undefined_lanes(warp, detail.in[0], lanes);
  Shadow shadow = joint_shadow(warp, detail.in[0], lanes);
  for_each_group(warp, step, lanes, [&](Mask group, Mask members) {
    while (group != 0) {
      const int first = first_lane(group);
      Mask same = 0;
      for (const int lane : each(members)) same |= Mask{values[lane] == values[first]} << lane;
      const bool everything =
          has(unknown, first) || (detail.mode == all && (members & unknown) != 0);
      const Mask served =
          has(unknown, first) ? bit(first) : group & ((same & ~unknown) | bit(first));
      shadow.bits = everything ? ~Mask{0} : members & unknown;
      broadcast(warp, detail.out[0], served, detail.mode == all && same != members ? 0 : same,
                shadow);
      broadcast(warp, detail.out[1], served, same == members ? 1 : 0, shadow.smeared());
      group &= ~served;
    }
  });
}

enum ReduceMode : uint32_t { sum, minimum, maximum, both, either, differing };

void reduce(Warp& warp, const DecodedInstruction& step, Mask lanes) {
  const Detail& detail = *step.detail;
  const uint32_t flip = detail.type.is_signed() ? 1U << 31 : 0;
  for_each_group(warp, step, lanes, [&](Mask group, Mask members) {
    uint32_t total = detail.mode == both      ? ~0U
                     : detail.mode == minimum ? ~flip
                     : detail.mode == maximum ? flip
                                              : 0;
    for (const int lane : each(members)) {
      const uint32_t value = warp.row(detail.in[0].low)[lane];
      const bool less = (value ^ flip) < (total ^ flip);
      total = std::array{total + value, less ? value : total, less ? total : value,
                         total & value, total | value,        total ^ value}[detail.mode];
    }
    broadcast(warp, detail.out[0], group, total, joint_shadow(warp, detail.in[0], members));
  });
}

void elect(Warp& warp, const DecodedInstruction& step, Mask lanes) {
  for_each_group(warp, step, lanes, [&](Mask group, Mask members) {
    const int leader = first_lane(members | group);
    broadcast(warp, step.detail->out[0], group, leader, {});
    broadcast(warp, step.detail->out[1], group, 0, {});
    broadcast(warp, step.detail->out[1], group & bit(leader), 1, {});
  });
}

void synchronize(Warp& warp, const DecodedInstruction& step, Mask lanes) {
  for_each_group(warp, step, lanes,
                 [&](Mask /*group*/, Mask members) { order_lanes(warp, members); });
}

void name_active(Warp& warp, const DecodedInstruction& step, Mask lanes) {
  broadcast(warp, step.detail->out[0], lanes, lanes, {});
}

/// The mask of members is the operand after those in `in`.
Detail& emit_collective(Decoder& decoder, Handler run, std::vector<Operand> out,
                        std::vector<Operand> in) {
  decoder.require({"sync"});
  const size_t position = in.size() + (out.empty() ? 0 : 1);
  in.push_back(decoder.source(position, decoder.register_bits(position) == 64 ? b64 : b32));
  return decoder.emit(run, std::move(out), std::move(in), Flow::members);
}

PtxType mask_type(Decoder& decoder) { return decoder.require({"b32", "b64"}) == 0 ? b32 : b64; }

}  // namespace

void decode_warp_barrier(Decoder& decoder) { emit_collective(decoder, synchronize, {}, {}); }

void add_warp_opcodes(Opcodes& table) {
  table["shfl"] = [](Decoder& decoder) {
    decoder.require({"b32"});
    decoder.supported_if(decoder.has("sync"));
    moves_shadows(
        emit_collective(decoder, decoder.take("zero") ? shuffle<true> : shuffle<false>,
                        {decoder.result(0, b32), decoder.partner(0)}, sources(decoder, b32, 3)),
        Meaning::Operation::shuffle)
        .mode = decoder.require({"up", "down", "bfly", "idx"});
  };
  table["vote"] = [](Decoder& decoder) {
    const uint32_t mode = decoder.require({"all", "any", "uni", "ballot"});
    const PtxType type = mode == ballot ? mask_type(decoder) : decoder.type();
    Detail& detail =
        emit_collective(decoder, vote, {decoder.result(0, type)}, sources(decoder, pred, 1));
    detail.mode = mode;
    detail.type = type;
  };
  table["match"] = [](Decoder& decoder) {
    const PtxType type = mask_type(decoder);
    const Operand out = decoder.result(0, decoder.register_bits(0) == 64 ? b64 : b32);
    Detail& detail =
        emit_collective(decoder, match, {out, decoder.partner(0)}, sources(decoder, type, 1));
    detail.mode = decoder.require({"all", "any"});
    detail.type = type;
  };
  table["redux"] = [](Decoder& decoder) {
    const PtxType type = decoder.type();
    decoder.supported_if(type.is_integer() && type.bits == 32);
    Detail& detail =
        emit_collective(decoder, reduce, {decoder.result(0, type)}, sources(decoder, type, 1));
    detail.mode = decoder.require({"add", "min", "max", "and", "or", "xor"});
    detail.type = type;
  };
  table["elect"] = [](Decoder& decoder) {
    emit_collective(decoder, elect, {decoder.result(0, b32), decoder.partner(0)}, {});
  };
  table["activemask"] = [](Decoder& decoder) {
    decoder.emit(name_active, {decoder.result(0, mask_type(decoder))}, {});
  };
}

}  // namespace assay::emulator
