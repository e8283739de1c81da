#include "emulator/instructions/memory/memory.h"

#include "emulator/checks/ordering.h"
#include "emulator/instructions/arithmetic/primitives.h"
#include "emulator/instructions/memory/bulk_copy.h"
#include "emulator/machine/access.h"
#include "emulator/shadow/cells.h"

namespace assay::emulator {
namespace {

constexpr int most_words = 8;

using Quad = uint32_t __attribute__((vector_size(16)));
using Rows = std::array<uint32_t*, most_words>;

/// Four words from each of 8 lanes, transposed into 4 rows.
[[gnu::always_inline]] inline void gather_quads(const std::byte* data, const int32_t* deltas,
                                                uint32_t* const* rows, int lane) {
  std::array<Octet, 4> in;
#pragma GCC unroll 4
  for (int index = 0; index < 4; ++index) {
    Quad low;
    Quad high;
    std::memcpy(&low, data + deltas[lane + index], sizeof low);
    std::memcpy(&high, data + deltas[lane + index + 4], sizeof high);
    in[index] = __builtin_shufflevector(low, high, 0, 1, 2, 3, 4, 5, 6, 7);
  }
#pragma GCC unroll 2
  for (int half = 0; half < 2; ++half) {
    const Octet front = half == 0
                            ? __builtin_shufflevector(in[0], in[1], 0, 8, 1, 9, 4, 12, 5, 13)
                            : __builtin_shufflevector(in[0], in[1], 2, 10, 3, 11, 6, 14, 7, 15);
    const Octet back = half == 0
                           ? __builtin_shufflevector(in[2], in[3], 0, 8, 1, 9, 4, 12, 5, 13)
                           : __builtin_shufflevector(in[2], in[3], 2, 10, 3, 11, 6, 14, 7, 15);
    const Octet even = __builtin_shufflevector(front, back, 0, 1, 8, 9, 4, 5, 12, 13);
    const Octet odd = __builtin_shufflevector(front, back, 2, 3, 10, 11, 6, 7, 14, 15);
    std::memcpy(rows[2 * half] + lane, &even, sizeof even);
    std::memcpy(rows[2 * half + 1] + lane, &odd, sizeof odd);
  }
}

template <class Word>
[[gnu::always_inline]] inline void gather_row(const std::byte* data, const int32_t* deltas,
                                              uint32_t* row, int width) {
#pragma GCC unroll 8
  for (int lane = 0; lane < width; ++lane)
    row[lane] = load_bytes(data + deltas[lane], sizeof(Word));
}

[[gnu::always_inline]] inline void gather_words(const std::byte* data,
                                                const AddressPattern& pattern, uint32_t* row,
                                                int width) {
  const unsigned contiguous = pattern.bytes == 4 ? pattern.contiguous_octets : 0;
  const unsigned uniform = pattern.uniform_octets;
#pragma GCC unroll 4
  for (int octet = 0; octet < width / octet_lanes; ++octet, row += octet_lanes) {
    const int32_t* const deltas = &pattern.deltas[octet * octet_lanes];
    auto& words = *reinterpret_cast<UnalignedOctet*>(row);
    if (has(contiguous, octet)) {
      words = octet_at(data + deltas[0]);
    } else if (has(uniform, octet)) {
      words = Octet{} + static_cast<uint32_t>(load_bytes(data + deltas[0], 4));
    } else {
      gather_row<uint32_t>(data, deltas, row, octet_lanes);
    }
  }
}

/// Loads for every lane. Those that take no part get what the first lane does.
ASSAY_CLONED void gather(const Span& span, const Rows& rows, int width) {
  const AddressPattern& pattern = *span.pattern;
  const std::byte* const data = span.region->data + span.base;
  const int32_t* const deltas = pattern.deltas.data();
  if (pattern.bytes == 1) return gather_row<uint8_t>(data, deltas, rows[0], width);
  if (pattern.bytes == 2) return gather_row<uint16_t>(data, deltas, rows[0], width);
  for (uint32_t word = 0; word < pattern.bytes / 4; word += pattern.bytes >= 16 ? 4 : 1) {
    if (pattern.bytes < 16) gather_words(data + 4 * word, pattern, rows[word], width);
    for (int lane = 0; lane < width && pattern.bytes >= 16; lane += octet_lanes)
      gather_quads(data + 4 * word, deltas, &rows[word], lane);
  }
}

void load_shadow_values(Warp& warp, const Detail& detail, const Span& span) {
  for (const int lane : each(span.lanes())) {
    const bool is_astray = is_in_doubt(trust_as_bits(warp, detail.in[0], lane));
    for (int64_t word = 0; word < std::ssize(detail.out); ++word) {
      set_cells(warp, detail.out[word], lane,
                load_cells(*span.region, span.offset(lane) + 4 * word,
                           std::min(detail.memory.bytes, 4U)));
      if (is_astray) set_plain(warp, detail.out[word], lane, Trust::lost);
    }
  }
}

void load_span(Warp& warp, const DecodedInstruction& step, const Span& span, bool may_race) {
  const Detail& detail = *step.detail;
  const Mask lanes = span.lanes();
  const bool all_defined = may_race ? note_read(warp, step, span) : emulator::all_defined(span);
  alignas(32) std::array<std::array<uint32_t, widest_warp>, most_words> spare;
  Rows rows;
  for (size_t word = 0; word < detail.out.size(); ++word) {
    rows[word] = lanes == warp.all ? warp.row(detail.out[word].low) : spare[word].data();
    warp.undefined[detail.out[word].low] &= ~lanes;
  }
  gather(span, rows, warp.width);
  if (warp.run->shadows != nullptr) load_shadow_values(warp, detail, span);
  for (size_t word = 0; word < detail.out.size() && (lanes != warp.all || !all_defined); ++word) {
    if (lanes != warp.all) blend(warp.row(detail.out[word].low), rows[word], lanes, warp.width);
    for (const int lane : each(all_defined ? 0 : lanes)) {
      set_shadow(warp, detail.out[word], lane,
                 load_shadow(warp, step, *span.region, span.offset(lane) + 4 * word,
                             std::min(detail.memory.bytes, 4U)));
    }
  }
  if (detail.memory.strength == Strength::weak) return;
  note_poll(warp, span.region->space);
  for (const int lane : each(warp.run->code.orders_threads ? lanes : 0)) {
    receive(warp, lane, detail.memory, span);
  }
}

[[gnu::noinline]] void load(Warp& warp, const DecodedInstruction& step, Mask lanes) {
  const MemoryRequest request = request_of(step, false);
  const GridRun& run = *warp.run;
  const Mask strays = run.settings.waivers.empty() ? 0 : waived_strays(warp, step, request, lanes);
  const Mask unused = run.unused_loads.among(warp, step, lanes & ~strays);
  for_each_span(warp, step, request, lanes & ~strays & ~unused,
                [&](const Span& span) { load_span(warp, step, span, true); });
  if ((strays | unused) == 0) [[likely]]
    return;
  for_each_span(warp, step, request, unused,
                [&](const Span& span) { load_span(warp, step, span, false); });
  for (const Operand& word : step.detail->out) {
    for (const int lane : each(strays))
      set_shadow(warp, word, lane, {~uint64_t{0}, true, run.code.index(step) + 1});
  }
}

/// Most loads are of defined bytes, by a whole warp whose lanes lie as they did the last time.
/// Whether this was one.
[[gnu::always_inline]] inline bool load_as_before(Warp& warp, const DecodedInstruction& step,
                                                  int width) {
  GridRun& run = *warp.run;
  const Detail& detail = *step.detail;
  Accessor& accessor = run.accessors[step.accessor];
  RecentAccess& recent = accessor.recent[0];
  const MemoryRequest request{
      .base = detail.in[0], .offset = detail.memory.offset, .bytes = detail.memory.bytes};
  Span span;
  if (warp.doubtful(request.base) != 0 || run.shadows != nullptr || run.unused_loads.knows_any())
      [[unlikely]]
    return false;
  if (!locate_as_before(warp, width, recent, request, span)) [[unlikely]]
    return false;
  if (!all_defined(span)) [[unlikely]]
    return false;
  count_request(accessor.counters, span, true);
  const std::byte* const data = span.region->data + span.base;
  if (request.bytes == 4 || request.bytes == 8) [[likely]] {
    for (uint32_t word = 0; word < request.bytes / 4; ++word) {
      const RegisterRow row = word == 0 ? step.rows[0] : detail.out[1].low;
      warp.undefined[row] = 0;
      gather_words(data + 4 * word, *span.pattern, warp.values + size_t{row} * width, width);
    }
  } else {
    Rows rows;
    for (size_t word = 0; word < detail.out.size(); ++word) {
      rows[word] = warp.row(detail.out[word].low);
      warp.undefined[detail.out[word].low] = 0;
    }
    gather(span, rows, width);
  }
  if (recent.is_read_noted) return true;
  History* const history = history_of(run, *span.region);
  if (history != nullptr) history->read(warp, step, span);
  recent.is_read_noted = history == nullptr || history->needs_no_more_reads();
  return true;
}

ASSAY_CLONED [[gnu::hot]] void load_weak(Warp& warp, const DecodedInstruction& step, Mask lanes) {
  if (lanes == warp.all) [[likely]] {
    if (warp.width == run_lanes ? load_as_before(warp, step, run_lanes)
                                : load_as_before(warp, step, widest_warp)) [[likely]]
      return;
  }
  load(warp, step, lanes);
}

/// From a fixed place among the kernel's parameters.
ASSAY_CLONED void load_parameter(Warp& warp, const DecodedInstruction& step, Mask lanes) {
  const Detail& detail = *step.detail;
  const MemoryRegion& parameters = warp.run->parameters;
  const uint64_t offset = detail.memory.offset;
  if (lanes != warp.all || warp.run->shadows != nullptr || offset >= parameters.size ||
      offset + detail.memory.bytes > parameters.size) [[unlikely]]
    return load(warp, step, lanes);
  const std::byte* from = parameters.data + offset;
  const int width = warp.width;
  for (const Operand& word : detail.out) {
    const Octet words =
        Octet{} + static_cast<uint32_t>(load_bytes(std::exchange(from, from + 4), 4));
    auto* const row = reinterpret_cast<UnalignedOctet*>(warp.row(word.low));
    warp.undefined[word.low] = 0;
    for (int octet = 0; octet < width / octet_lanes; ++octet) row[octet] = words;
  }
}

/// Stores a row of words side by side, and returns the lanes that changed memory.
ASSAY_CLONED Mask store_row(std::byte* data, const uint32_t* row, int width) {
  constexpr Octet lane_bits = {1, 2, 4, 8, 16, 32, 64, 128};
  Mask changed = 0;
  for (int first = 0; first < width; first += run_lanes) {
    Octet differing{};
    for (int lane = 0; lane < run_lanes; lane += octet_lanes) {
      auto& words = *reinterpret_cast<UnalignedOctet*>(data + 4 * (first + lane));
      const Octet stored = octet_at(row + first + lane);
      differing |= (words != stored) & lane_bits << lane;
      words = stored;
    }
    for (int lane = 0; lane < octet_lanes; ++lane) changed |= Mask{differing[lane]} << first;
  }
  return changed;
}

/// Stores one row, and returns the lanes that changed memory.
template <class Word>
Mask scatter(const Span& span, std::byte* data, const uint32_t* row) {
  const int32_t* const deltas = span.pattern->deltas.data();
  Mask changed = 0;
  for (const int lane : each(span.lanes())) {
    const auto word = static_cast<Word>(row[lane]);
    changed |= Mask{load_bytes(data + deltas[lane], sizeof word) != word} << lane;
    std::memcpy(data + deltas[lane], &word, sizeof word);
  }
  return changed;
}

void store_span(Warp& warp, const DecodedInstruction& step, const Span& span) {
  const Detail& detail = *step.detail;
  const uint32_t bytes = detail.memory.bytes;
  admit_write(warp, step, span);
  define_bytes(span, span.lanes());
  Mask changed = 0;
  for (size_t word = 0; word + 1 < detail.in.size(); ++word) {
    const Operand& value = detail.in[word + 1];
    const auto put = bytes == 1   ? scatter<uint8_t>
                     : bytes == 2 ? scatter<uint16_t>
                                  : scatter<uint32_t>;
    std::byte* const data = span.region->data + span.base + 4 * word;
    changed |= bytes == 4 && span.pattern->contiguous
                   ? store_row(data, warp.row(value.low), warp.width)
                   : put(span, data, warp.row(value.low));
    for (const int lane : each(warp.run->shadows != nullptr ? span.lanes() : 0)) {
      if (store_cells(*span.region, span.offset(lane) + 4 * word, std::min(bytes, 4U),
                      through_address(warp, detail.in[0], lane, cells_leaving(warp, value, lane))))
        changed |= warp.run->symbols != nullptr ? bit(lane) : 0;
    }
    for (const int lane : each(warp.doubtful(value) & span.lanes())) {
      store_shadow(warp, step, *span.region, span.offset(lane) + 4 * word, std::min(bytes, 4U),
                   shadow_of(warp, value, lane));
    }
  }
  note_write(warp, step, span, span.lanes() & ~changed);
  if (detail.memory.strength == Strength::weak || !warp.run->code.orders_threads) return;
  for (const int lane : each(span.lanes())) send(warp, lane, detail.memory, span, false);
}

void store(Warp& warp, const DecodedInstruction& step, Mask lanes) {
  for_each_span(warp, step, request_of(step, true), lanes,
                [&](const Span& span) { store_span(warp, step, span); });
}

std::vector<Operand> words_of(const std::vector<Operand>& elements, PtxType type) {
  std::vector<Operand> words;
  for (const Operand& element : elements) {
    words.push_back({element.low});
    if (type.bits >= 64) words.push_back(element.upper());
  }
  return words;
}

uint32_t size_of(Decoder& decoder, PtxType type, size_t count) {
  const size_t bytes = std::min<size_t>(type.bits, 64) / 8 * count;
  decoder.supported_if(bytes > 0 && bytes <= 4 * most_words);
  return bytes;
}

void decode_transfer(Decoder& decoder) {
  const bool stores = decoder.opcode() == "st";
  if (stores && decoder.take("async")) return decode_async_store(decoder);
  if (stores && decoder.take("bulk")) return decode_bulk_fill(decoder);
  MemoryTraits traits = read_traits(decoder);
  traits.uncached |= decoder.choose({"cg", "cv"}).has_value();
  traits.non_coherent = decoder.opcode() == "ldu" || (!stores && decoder.take("nc"));
  take_cache_policy(decoder, 2);
  const auto vector = decoder.choose({"v2", "v4", "v8"});
  const PtxType type = decoder.type();
  std::vector<Operand> elements;
  for (const PtxTerm& part : decoder.elements(stores ? 1 : 0, vector ? 2 << *vector : 1)) {
    if (type.bits == 128) {
      for (const Operand& half : decoder.halves(part)) elements.push_back(half);
    } else {
      elements.push_back(stores ? decoder.source(part, type) : decoder.result(part, type, true));
    }
  }
  const Reference place = decoder.reference(stores ? 0 : 1, traits.space);
  (stores ? emit_store : emit_load)(decoder, traits, place, type, elements);
}

void decode_hint(Decoder& decoder) {
  if (decoder.count() > 0) decoder.term(decoder.count() - 1);
  if (decoder.opcode() == "createpolicy") {
    decoder.move(decoder.result(0, b64), decoder.constant(0, 64));
  } else {
    decoder.emit(do_nothing, {}, {});
  }
}

}  // namespace

MemoryTraits read_traits(Decoder& decoder) {
  MemoryTraits traits{.space = decoder.space()};
  if (decoder.take("weak")) return traits;
  const auto order = decoder.choose({"relaxed", "acquire", "release", "acq_rel"});
  const auto scope = decoder.choose({"cta", "cluster", "gpu", "sys"});
  traits.is_volatile = traits.uncached = decoder.take("volatile");
  if (order || scope || traits.is_volatile) {
    traits.strength = scope.value_or(2) < 2 ? Strength::block : Strength::device;
  }
  traits.in_cluster = scope == 1U;
  traits.acquires = has(order.value_or(0), 0);
  traits.releases = has(order.value_or(0), 1);
  if (traits.releases) {
    decoder.code().orders_threads = true;
    decoder.code().orders_clusters |= traits.in_cluster;
    decoder.code().orders_blocks |= traits.strength == Strength::device;
  }
  return traits;
}

void take_cache_policy(Decoder& decoder, size_t position) {
  if (decoder.take("L2::cache_hint") && decoder.count() > position) decoder.source(position, b64);
}

Detail& emit_access(Decoder& decoder, Handler run, MemoryTraits traits, const Reference& place,
                    std::vector<Operand> out, std::vector<Operand> in, Flow flow) {
  traits.space = place.space;
  traits.offset = place.offset;
  in.insert(in.begin(), place.space == Space::shared ? place.base.narrowed(32) : place.base);
  Detail& detail = decoder.emit(run, std::move(out), std::move(in), flow);
  detail.memory = traits;
  return detail;
}

void emit_load(Decoder& decoder, MemoryTraits traits, const Reference& place, PtxType type,
               const std::vector<Operand>& elements) {
  traits.loads = true;
  traits.bytes = size_of(decoder, type, elements.size());
  std::vector<Operand> words;
  const bool direct = type.bits >= 32 || (elements.size() == 1 && !type.is_signed());
  if (direct) words = words_of(elements, type);
  while (4 * words.size() < traits.bytes) words.push_back(decoder.temporary());
  const bool is_fixed = place.space == Space::parameter && place.base.low == zero_row &&
                        place.base.high == zero_row && traits.bytes >= 4 &&
                        place.offset % traits.bytes == 0;
  const Handler run = traits.strength != Strength::weak ? load
                      : is_fixed                        ? load_parameter
                                                        : load_weak;
  moves_shadows(emit_access(decoder, run, traits, place, words, {}), Meaning::Operation::load)
      .type = type;
  for (int index = 0; index < static_cast<int>(elements.size()); ++index) {
    const Operand& element = elements[index];
    if (!direct) {
      const int each_word = 32 / type.bits;
      decoder.extend(element,
                     bit_field_of(decoder, words[index / each_word], index % each_word, type.bits),
                     type.is_signed());
    } else if (element.wide() && type.bits < 64) {
      decoder.extend(element, element.narrowed(32), type.is_signed());
    }
  }
}

void emit_store(Decoder& decoder, MemoryTraits traits, const Reference& place, PtxType type,
                const std::vector<Operand>& elements) {
  traits.bytes = size_of(decoder, type, elements.size());
  std::vector<Operand> words;
  if (type.bits >= 32 || elements.size() == 1) words = words_of(elements, type);
  const auto each_word = std::min<ptrdiff_t>(32 / type.bits, std::ssize(elements));
  for (auto first = elements.begin(); 4 * words.size() < traits.bytes; first += each_word) {
    pack(decoder, words.emplace_back(decoder.temporary()), {first, first + each_word});
  }
  moves_shadows(emit_access(decoder, store, traits, place, {}, words), Meaning::Operation::store)
      .type = type;
}

void note_poll(Warp& warp, Space space) {
  if (space == Space::local) return;
  warp.polled = true;
  warp.block->cluster->polled_global |= space == Space::global;
}

void add_memory_opcodes(Opcodes& table) {
  table["ld"] = table["ldu"] = table["st"] = decode_transfer;
  for (const char* name : {"prefetch", "prefetchu", "createpolicy", "applypriority", "pmevent"}) {
    table[name] = decode_hint;
  }
}

}  // namespace assay::emulator
