#include "emulator/ptx/types.h"

#include <unordered_map>

namespace assay::emulator {

std::optional<PtxType> type_named(std::string_view name) {
  using enum Kind;
  static const std::unordered_map<std::string_view, PtxType> types = {
      {"pred", pred},
      {"b1", {untyped, 1}},
      {"b8", {untyped, 8}},
      {"b16", b16},
      {"b32", b32},
      {"b64", b64},
      {"b128", {untyped, 128}},
      {"u4", {unsigned_integer, 4}},
      {"u8", {unsigned_integer, 8}},
      {"u16", {unsigned_integer, 16}},
      {"u32", {unsigned_integer, 32}},
      {"u64", {unsigned_integer, 64}},
      {"u16x2", {unsigned_integer, 32, 2}},
      {"s4", {signed_integer, 4}},
      {"s8", {signed_integer, 8}},
      {"s16", {signed_integer, 16}},
      {"s32", {signed_integer, 32}},
      {"s64", {signed_integer, 64}},
      {"s16x2", {signed_integer, 32, 2}},
      {"f16", {f16, 16}},
      {"f16x2", {f16, 32, 2}},
      {"bf16", {bf16, 16}},
      {"bf16x2", {bf16, 32, 2}},
      {"tf32", {tf32, 32}},
      {"f32", {f32, 32}},
      {"f32x2", {f32, 64, 2}},
      {"f64", {f64, 64}},
      {"e4m3", {e4m3, 8}},
      {"e5m2", {e5m2, 8}},
      {"e2m3", {e2m3, 6}},
      {"e3m2", {e3m2, 6}},
      {"e2m1", {e2m1, 4}},
      {"e4m3x2", {e4m3, 16, 2}},
      {"e5m2x2", {e5m2, 16, 2}},
      {"e2m3x2", {e2m3, 16, 2}},
      {"e3m2x2", {e3m2, 16, 2}},
      {"e2m1x2", {e2m1, 8, 2}},
      {"ue8m0x2", {ue8m0, 16, 2}}};
  const auto found = types.find(name);
  return found == types.end() ? std::nullopt : std::optional(found->second);
}

std::optional<Space> space_named(std::string_view name) {
  if (name == "global") return Space::global;
  if (name == "shared" || name == "shared::cta" || name == "shared::cluster") return Space::shared;
  if (name == "local") return Space::local;
  if (name == "const") return Space::constant;
  if (name == "param" || name == "param::entry" || name == "param::func") return Space::parameter;
  if (name == "reg") return Space::registers;
  return std::nullopt;
}

std::string_view name(Space space) {
  switch (space) {
    case Space::generic: return "generic";
    case Space::global: return "global";
    case Space::shared: return "shared";
    case Space::local: return "local";
    case Space::constant: return "constant";
    case Space::parameter: return "parameter";
    case Space::tensor: return "tensor";
    case Space::registers: break;
  }
  return "register";
}

}  // namespace assay::emulator
