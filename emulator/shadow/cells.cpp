#include "emulator/shadow/cells.h"

#include <cmath>
#include <cstring>

#include "emulator/instructions/arithmetic/formats.h"
#include "emulator/symbolic/symbols.h"

namespace assay::emulator {
namespace {

using Part = ShadowCell::Part;

uint16_t piece_of(uint64_t bits, int piece) { return static_cast<uint16_t>(bits >> 16 * piece); }

ShadowCells all_lost() {
  ShadowCells cells;
  cells.fill({.trust = Trust::lost});
  return cells;
}

/// Of memory that no kernel has written.
ShadowCell first_cell(const MemoryRegion& region, int64_t offset) {
  if (!region.exact_kind) {
    const bool is_text = region.space == Space::parameter || region.kind == MemoryKind::variable;
    return {.trust = is_text ? Trust::sure : Trust::opaque};
  }
  const int bytes = shadowed_bits(*region.exact_kind) / 8;
  if (bytes == 0) return {};
  uint64_t bits = 0;
  std::memcpy(&bits, region.data + offset / bytes * bytes, bytes);
  const double value = value_in(bits, *region.exact_kind);
  ShadowCells cells;
  put_float(cells.data(), bits, *region.exact_kind, {value, value});
  return cells[offset % bytes / 2];
}

ShadowCell cell_at(const MemoryRegion& region, int64_t offset) {
  const bool is_set = !region.cells.empty() && region.cells[offset / 2].part != Part::unset;
  return is_set ? region.cells[offset / 2] : first_cell(region, offset);
}

void make_room(MemoryRegion& region) {
  if (region.cells.empty()) region.cells.assign(region.size / 2 + 1, {.part = Part::unset});
}

/// One byte of a cell, as the low one of a cell to itself.
ShadowCell half_of(const ShadowCell& cell, int64_t which) {
  const Trust trust = trust_as_bits(cell);
  ShadowCell half = cell_of_bytes(byte_of(cell, static_cast<int>(which)), SymbolicByte::constant());
  half.trust = is_in_doubt(trust) && !is_in_doubt(half.trust) ? Trust::sure : trust;
  return half;
}

/// Puts the low byte of `half` in the place of one of the cell's.
void put_half(ShadowCell& cell, int64_t which, const ShadowCell& half) {
  const ShadowCell kept = cell.part == Part::none ? half_of(cell, 1 - which) : ShadowCell{};
  cell = {.trust = std::max(kept.trust, half.trust)};
  cell.bytes[which] = byte_of(half, 0);
  cell.bytes[1 - which] = byte_of(kept, 0);
}

void fill_cells(MemoryRegion& region, int64_t offset, size_t bytes, Trust trust) {
  make_room(region);
  const int64_t end = offset + static_cast<int64_t>(bytes);
  if (bytes > 0 && offset % 2 != 0) put_half(region.cells[offset++ / 2], 1, {.trust = trust});
  if (offset < end && end % 2 != 0) put_half(region.cells[end / 2], 0, {.trust = trust});
  for (; offset + 1 < end; offset += 2) region.cells[offset / 2] = {.trust = trust};
}

}  // namespace

ShadowCells cells_of(const Warp& warp, const Operand& operand, int lane) {
  ShadowCells cells;
  for (int piece = 0; piece < cells_in(operand.bits); ++piece)
    cells[piece] = cell_of(warp, operand, lane, piece);
  return cells;
}

ShadowCells cells_leaving(const Warp& warp, const Operand& operand, int lane) {
  return has(warp.astray, lane) ? all_lost() : cells_of(warp, operand, lane);
}

void set_cells(Warp& warp, const Operand& operand, int lane, const ShadowCells& cells) {
  for (int first = 0; first < cells_in(operand.bits); first += 2) {
    const RegisterRow row = first == 0 ? operand.low : operand.high;
    const bool is_plain =
        std::max(trust_as_bits(cells[first]), trust_as_bits(cells[first + 1])) == Trust::sure;
    warp.marked[row] = (warp.marked[row] & ~bit(lane)) | (is_plain ? 0 : bit(lane));
    if (!is_plain)
      std::copy_n(&cells[first], 2, &warp.cells[(size_t{row} * warp.width + lane) * 2]);
  }
}

Trust trust_as_bits(const Warp& warp, const Operand& operand, int lane) {
  Trust trust = Trust::sure;
  for (int piece = 0; piece < cells_in(operand.bits); ++piece)
    trust = std::max(trust, trust_as_bits(cell_of(warp, operand, lane, piece)));
  return trust;
}

void set_plain(Warp& warp, const Operand& operand, int lane, Trust trust) {
  ShadowCells cells;
  cells.fill({.trust = trust});
  set_cells(warp, operand, lane, cells);
}

int shadowed_bits(Kind kind) {
  switch (kind) {
    case Kind::f16:
    case Kind::bf16: return 16;
    case Kind::tf32:
    case Kind::f32: return 32;
    case Kind::f64: return 64;
    default: return 0;
  }
}

double value_in(uint64_t bits, Kind kind) {
  switch (kind) {
    case Kind::f16: return half_value(static_cast<uint16_t>(bits));
    case Kind::bf16: return std::bit_cast<float>(static_cast<uint32_t>(bits) << 16);
    case Kind::tf32:
    case Kind::f32: return std::bit_cast<float>(static_cast<uint32_t>(bits));
    case Kind::f64: return std::bit_cast<double>(bits);
    case Kind::ue8m0: return std::ldexp(1.0, static_cast<int>(bits & 0xff) - 127);
    default: return value_of(bits, format_of(kind));
  }
}

Shadowed float_in(const ShadowCell* cells, uint64_t bits, Kind kind) {
  const double real = value_in(bits, kind);
  const int top = std::max(cells_in(shadowed_bits(kind)), 1) - 1;
  const ShadowCell& head = cells[top];
  Trust trust = head.trust;
  bool is_bare = head.part == Part::none;
  // A bf16 is the top of an f32, and is widened or cut off by moving that.
  const auto family = [](Kind each) {
    return each == Kind::bf16 || each == Kind::tf32 ? Kind::f32 : each;
  };
  bool is_whole = head.part == Part::head && head.bits == piece_of(bits, top) &&
                  family(head.kind) == family(kind);
  for (int piece = 0; piece < top; ++piece) {
    const ShadowCell& cell = cells[piece];
    trust = std::max(trust, cell.trust);
    is_bare = is_bare && cell.part == Part::none;
    is_whole = is_whole && (cell.part == Part::tail ? cell.bits : 0) == piece_of(bits, piece);
  }
  if (is_whole) return {real, head.value, head.losses, trust == Trust::sure ? trust : Trust::lost};
  return {real, real, 0, is_bare && trust == Trust::sure ? Trust::sure : Trust::lost, true};
}

Shadowed operand_in(const GridRun& run, const ShadowCell* cells, uint64_t bits, Kind kind) {
  if (run.symbols == nullptr) return float_in(cells, bits, kind);
  symbolic::TermTable& terms = run.symbols->terms;
  const std::optional<symbolic::Encoding> encoding = encoding_of(kind);
  const SymbolicValue value(cells, bits, encoding ? bytes_in(*encoding) : 2);
  return {.term = float_term(terms, value, kind), .terms = &terms};
}

void put_float(ShadowCell* cells, uint64_t bits, Kind kind, const Shadowed& number) {
  const int count = cells_in(shadowed_bits(kind));
  if (number.terms != nullptr) {
    const symbolic::Encoding encoding = encoding_of(kind).value();
    const symbolic::TermNode& node = (*number.terms)[number.term];
    const bool is_plain = node.op == symbolic::Operator::integer &&
                          static_cast<long double>(node.integer()) == value_in(bits, kind);
    for (int piece = 0; piece < count; ++piece) {
      cells[piece] = is_plain
                         ? ShadowCell{}
                         : cell_of_bytes(SymbolicByte::of(number.term, 2 * piece, encoding),
                                         SymbolicByte::of(number.term, 2 * piece + 1, encoding));
    }
    return;
  }
  if (count == 0 || number.is_bare) {
    std::fill_n(cells, std::max(count, 1), ShadowCell{.trust = number.trust});
    return;
  }
  for (int piece = 0; piece < count; ++piece) {
    cells[piece] = {number.value,
                    number.losses,
                    piece_of(bits, piece),
                    piece + 1 == count ? Part::head : Part::tail,
                    kind,
                    number.trust};
  }
}

void set_float(Warp& warp, const Operand& operand, int lane, Kind kind, const Shadowed& number) {
  if (shadowed_bits(kind) == 0) return set_plain(warp, operand, lane, number.trust);
  ShadowCells cells;
  put_float(cells.data(), warp.get(operand, lane), kind, number);
  set_cells(warp, operand, lane, cells);
}

ShadowCells load_cells(const MemoryRegion& region, int64_t offset, uint32_t bytes) {
  ShadowCells cells;
  const bool is_split = offset % 2 != 0 || bytes % 2 != 0;
  for (uint32_t at = 0; at < bytes; at += is_split ? 1 : 2) {
    const ShadowCell cell = cell_at(region, offset + at);
    if (is_split) {
      put_half(cells[at / 2], at % 2, half_of(cell, (offset + at) % 2));
    } else {
      cells[at / 2] = cell;
    }
  }
  return cells;
}

bool store_cells(MemoryRegion& region, int64_t offset, uint32_t bytes, const ShadowCells& cells) {
  for (uint32_t at = 0; at < bytes; at += 2) region.has_terms |= is_in_doubt(cells[at / 2].trust);
  // The host may write its own memory unseen.
  if (region.kind == MemoryKind::host) return false;
  make_room(region);
  const bool is_split = offset % 2 != 0 || bytes % 2 != 0;
  bool has_changed = false;
  for (uint32_t at = 0; at < bytes; at += is_split ? 1 : 2) {
    ShadowCell& cell = region.cells[(offset + at) / 2];
    const ShadowCell old = cell;
    if (is_split) {
      put_half(cell, (offset + at) % 2, half_of(cells[at / 2], at % 2));
    } else {
      cell = cells[at / 2];
    }
    for (const int which : {0, 1}) {
      const SymbolicByte byte = byte_of(cell, which);
      has_changed |= byte.is_unknown() || byte != byte_of(old, which);
    }
  }
  return has_changed;
}

void forget_cells(MemoryRegion& region, int64_t offset, size_t bytes) {
  const bool is_text = region.kind == MemoryKind::variable;
  if (bytes == 0 || (region.cells.empty() && !region.exact_kind && !is_text)) return;
  if (bytes == region.size && !is_text) {
    region.cells = {};
    region.exact_kind.reset();
    region.has_terms = false;
    return;
  }
  fill_cells(region, offset, bytes, Trust::opaque);
}

void clear_cells(MemoryRegion& region, int64_t offset, size_t bytes) {
  fill_cells(region, offset, bytes, Trust::sure);
}

void copy_cells(MemoryRegion& to, int64_t to_offset, const MemoryRegion& from, int64_t from_offset,
                size_t bytes) {
  for (size_t at = 0; at < bytes; at += 8) {
    const auto count = static_cast<uint32_t>(std::min<size_t>(bytes - at, 8));
    const auto step = static_cast<int64_t>(at);
    store_cells(to, to_offset + step, count, load_cells(from, from_offset + step, count));
  }
}

ShadowCells through_address(const Warp& warp, const Operand& address, int lane, ShadowCells cells) {
  return is_in_doubt(trust_as_bits(warp, address, lane)) ? all_lost() : cells;
}

}  // namespace assay::emulator
