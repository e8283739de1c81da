// Integers that are certain but for some bits. The sign of a zero that is computed is such a bit,
// and packing would otherwise make one wide interval of it and its neighbours.
#pragma once

#include <optional>

#include "oracle/fast/estimate.h"

namespace assay::oracle {

struct KnownBits {
  uint64_t known = 0;  ///< With zeros where the bits are free.
  uint64_t free = 0;

  /// Nothing for an integer that is in doubt in some other way.
  template <class Real>
  static std::optional<KnownBits> of(const Estimate<Real>& value) {
    if (value.deferred.free_bits == 0 && !value.admitted.is_point()) return std::nullopt;
    const uint64_t free = value.deferred.free_bits;
    return KnownBits{static_cast<uint64_t>(static_cast<WideInt>(value.admitted.low)) & ~free, free};
  }

  /// The low bits, as an integer of that type. Nothing if a bit from the 33rd on is free.
  template <class Real>
  [[nodiscard]] std::optional<Estimate<Real>> as(Type type) const {
    const uint64_t all = ~uint64_t{0} >> (64 - bit_size(type));
    const uint64_t kept = free & all;
    if (kept > UINT32_MAX || bit_size(type) > 32) return std::nullopt;
    const uint64_t sign = is_signed_integer(type) ? kept & (all / 2 + 1) : 0;
    const auto low = static_cast<Real>(wrapped(known | sign, type));
    const Interval<Real> span{low, low + static_cast<Real>(kept), false};
    Estimate<Real> made = Estimate<Real>::of(span, span);
    made.deferred.free_bits = static_cast<uint32_t>(kept);
    return made;
  }
};

/// For the operations that packing and unpacking use, on unsigned integers.
inline std::optional<KnownBits> moved_bits(Primitive primitive, KnownBits a, KnownBits b) {
  const bool are_apart = ((a.known | a.free) & (b.known | b.free)) == 0;
  if ((primitive == Primitive::add || primitive == Primitive::bitwise_or) && are_apart)
    return KnownBits{a.known | b.known, a.free | b.free};
  if (b.free != 0) return std::nullopt;
  if (primitive == Primitive::bitwise_and) return KnownBits{a.known & b.known, a.free & b.known};
  if (primitive == Primitive::mul && std::has_single_bit(b.known))
    return KnownBits{a.known * b.known, a.free * b.known};
  if (b.known >= 32) return std::nullopt;
  if (primitive == Primitive::shift_left) return KnownBits{a.known << b.known, a.free << b.known};
  if (primitive == Primitive::shift_right) return KnownBits{a.known >> b.known, a.free >> b.known};
  return std::nullopt;
}

}  // namespace assay::oracle
