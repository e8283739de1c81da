// PTX's fundamental types and state spaces.
// A type is a kind and a width, so that most instructions need no table of their own.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace assay::emulator {

enum class Kind : uint8_t {
  untyped,
  unsigned_integer,
  signed_integer,
  predicate,
  f16,
  bf16,
  tf32,
  f32,
  f64,
  e4m3,
  e5m2,
  e2m3,
  e3m2,
  e2m1,
  ue8m0,
};

struct PtxType {
  Kind kind = Kind::untyped;
  uint8_t bits = 0;  ///< Of the whole, where it is packed.
  uint8_t count = 1;

  [[nodiscard]] bool is_signed() const { return kind == Kind::signed_integer; }
  [[nodiscard]] bool is_integer() const { return kind <= Kind::signed_integer; }
  [[nodiscard]] bool is_float() const { return kind >= Kind::f16; }
  [[nodiscard]] bool is_half() const { return kind == Kind::f16 || kind == Kind::bf16; }
  [[nodiscard]] int element_bits() const { return bits / count; }
  bool operator==(const PtxType&) const = default;
};

inline constexpr PtxType b16{Kind::untyped, 16};
inline constexpr PtxType b32{Kind::untyped, 32};
inline constexpr PtxType b64{Kind::untyped, 64};
inline constexpr PtxType f32{Kind::f32, 32};
inline constexpr PtxType f64{Kind::f64, 64};
inline constexpr PtxType pred{Kind::predicate, 1};

/// `name` has no leading dot.
std::optional<PtxType> type_named(std::string_view name);

enum class Space : uint8_t {
  generic,
  global,
  shared,
  local,
  constant,
  parameter,
  tensor,
  registers
};

std::optional<Space> space_named(std::string_view name);
std::string_view name(Space space);

constexpr uint64_t low_bits(int count) {
  return count >= 64 ? ~uint64_t{0} : (uint64_t{1} << count) - 1;
}

constexpr int64_t sign_extend(uint64_t value, int bits) {
  return static_cast<int64_t>(value << (64 - bits)) >> (64 - bits);
}

constexpr uint64_t round_up(uint64_t value, uint64_t step) {
  return (value + step - 1) / step * step;
}

}  // namespace assay::emulator
