#include "emulator/instructions/matrix/instruction_descriptor.h"

#include "emulator/checks/findings.h"

namespace assay::emulator {
namespace {

/// Empty if the kind has none with that number.
std::string_view factor_type_name(ProductKind kind, uint32_t number) {
  using Names = std::array<std::string_view, 8>;
  switch (kind) {
    case ProductKind::f16: return Names{"f16", "bf16"}[number];
    case ProductKind::tf32: return Names{"", "", "tf32"}[number];
    case ProductKind::i8: return Names{"u8", "s8"}[number];
    case ProductKind::f8f6f4:
    case ProductKind::mxf8f6f4: return Names{"e4m3", "e5m2", "", "e2m3", "e3m2", "e2m1"}[number];
    case ProductKind::mxf4:
    case ProductKind::mxf4nvf4: break;
  }
  return Names{"", "e2m1"}[number];
}

std::string_view sum_type_name(ProductKind kind, uint32_t number) {
  if (has_scales(kind)) return "f32";
  if (kind == ProductKind::i8) return number == 2 ? "s32" : "";
  return number == 1 ? "f32" : number == 0 && kind != ProductKind::tf32 ? "f16" : "";
}

}  // namespace

InstructionDescriptor read_instruction_descriptor(Warp& warp, const DecodedInstruction& step,
                                                  int lane, uint32_t word, ProductKind kind,
                                                  int blocks) {
  const auto field = [&](int first, int bits) {
    return static_cast<int>(word >> first & low_bits(bits));
  };
  const auto require = [&](bool holds, std::string_view cause) {
    if (holds) return;
    stop_misused(
        warp, lane, step, FaultKind::crash,
        fmt::format("gives tcgen05.mma the instruction descriptor {:#010x}, {}", word, cause));
  };
  const auto type_of = [&](std::string_view name) {
    require(!name.empty(), "whose types are not those of its kind");
    return type_named(name).value_or(f32);
  };
  const bool is_packed = kind >= ProductKind::mxf4;
  if (field(2, 1) != 0 || (is_packed && field(31, 1) != 0))
    stop_lacking(*warp.run, step, "sparse products, and those of depth 96");
  InstructionDescriptor read{.m = field(24, 5) * 16,
                             .n = field(17, 6) * 8,
                             .k = kind == ProductKind::f16    ? 16
                                  : kind == ProductKind::tf32 ? 8
                                  : is_packed                 ? 64
                                                              : 32,
                             .sums = type_of(sum_type_name(kind, field(4, 2))),
                             .negates = field(13, 1) != field(14, 1),
                             .saturates = kind == ProductKind::i8 && field(3, 1) != 0,
                             .scales = field(23, 1) != 0 ? Kind::ue8m0 : Kind::e4m3};
  read.a = {
      {type_of(factor_type_name(kind, field(7, 3))), read.k / 2}, field(15, 1) != 0, field(29, 2)};
  read.b = {
      {type_of(factor_type_name(kind, field(10, 3))), read.k / 2}, field(16, 1) != 0, field(4, 2)};
  const int rows = read.m / blocks;
  require(rows == 128 || (rows == 64 && (blocks == 2 || !has_scales(kind))),
          fmt::format("whose M of {} is none that it takes", read.m));
  require(read.n > 0 && read.n <= 256 && read.n % (8 * blocks) == 0,
          fmt::format("whose N of {} is none that it takes", read.n));
  require(!is_packed || !(read.a.is_transposed || read.b.is_transposed),
          "which transposes packed 4-bit floats");
  require(!has_scales(kind) || kind == ProductKind::mxf4nvf4 || read.scales == Kind::ue8m0,
          "whose scales are not those of its kind");
  return read;
}

}  // namespace assay::emulator
