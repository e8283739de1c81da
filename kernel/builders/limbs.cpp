#include "kernel/builders/limbs.h"

#include <algorithm>
#include <bit>

namespace assay::kernel {
namespace {

constexpr int most_limbs = 3;

WideInt half_of_limb(const Cut& cut) { return WideInt{1} << (cut.bits - 1); }

/// Adding it first makes each limb but the top one a field of bits, less half of its range.
WideInt bias_of(const Cut& cut) {
  WideInt bias = 0;
  for (int limb = 0; limb + 1 < cut.count; ++limb) bias += half_of_limb(cut) << (limb * cut.bits);
  return bias;
}

uint64_t weight_of(const Cut& cut, int limb) {
  return cut.modulus.of(WideInt{1} << (limb * cut.bits));
}

LimbScheme schoolbook(const Cut& left, const Cut& right) {
  LimbScheme scheme{{left, right}};
  for (int i = 0; i < left.count; ++i) {
    for (int j = 0; j < right.count; ++j) {
      scheme.parts.push_back(
          {{{{i}, {j}}}, left.modulus.of(WideInt{weight_of(left, i)} * weight_of(right, j))});
    }
  }
  return scheme;
}

/// a_i b_j + a_j b_i = (a_i + a_j)(b_i + b_j) - a_i b_i - a_j b_j
LimbScheme karatsuba(const Cut& cut) {
  LimbScheme scheme{{cut, cut}};
  for (int i = 0; i < cut.count; ++i) {
    WideInt own = 0;
    for (int j = 0; j < cut.count; ++j) {
      const uint64_t both = cut.modulus.of(WideInt{weight_of(cut, i)} * weight_of(cut, j));
      own += i == j ? WideInt{both} : -WideInt{both};
      if (j < i) scheme.parts.push_back({{{{j, i}, {j, i}}}, both});
    }
    scheme.parts.push_back({{{{i}, {i}}}, cut.modulus.of(own)});
  }
  return scheme;
}

}  // namespace

Value Cut::sum_of(const std::vector<int>& limbs, Value residue) const {
  const Value whole = convert(residue, modulus.value <= 1U << 31 ? Type::i32 : Type::i64);
  const auto number = [&](WideInt value) { return whole.like(static_cast<long double>(value)); };
  Value biased = select(number((modulus.value - 1) / 2) < whole,
                        whole + number(-WideInt{modulus.value}), whole);
  if (count > 1) biased = biased + number(bias_of(*this));
  std::optional<Value> sum;
  for (const int limb : limbs) {
    Value part = limb == 0 ? biased : biased >> (limb * bits);
    if (limb + 1 < count)
      part = (part & number(2 * half_of_limb(*this) - 1)) - number(half_of_limb(*this));
    sum = sum ? *sum + part : part;
  }
  return convert(sum.value(), Type::i32);
}

WideInt Cut::greatest(const std::vector<int>& limbs) const {
  const int shift = (count - 1) * bits;
  const WideInt top = std::max(((modulus.value - 1) / 2 + bias_of(*this)) >> shift,
                               -((bias_of(*this) - modulus.value / 2) >> shift));
  WideInt sum = 0;
  for (const int limb : limbs) sum += limb + 1 < count ? half_of_limb(*this) : top;
  return sum;
}

WideInt LimbScheme::greatest_factor() const {
  WideInt most = 1;
  for (const Part& part : parts)
    most = std::max({most, cuts[0].greatest(part.limbs[0]), cuts[1].greatest(part.limbs[1])});
  return most;
}

WideInt LimbScheme::greatest_product() const {
  WideInt most = 1;
  for (const Part& part : parts)
    most = std::max(most, cuts[0].greatest(part.limbs[0]) * cuts[1].greatest(part.limbs[1]));
  return most;
}

std::vector<LimbScheme> limb_schemes(Modulus modulus) {
  const int width = std::max(static_cast<int>(std::bit_width(modulus.value - 1)), 1);
  std::vector<LimbScheme> schemes;
  // Where the bits do not divide evenly, the top limb may be the narrowest or the widest.
  for (const bool rounds_up : {true, false}) {
    const auto cut = [&](int count) {
      return Cut{modulus, count, std::max((width + (rounds_up ? count - 1 : 0)) / count, 1)};
    };
    for (int left = 1; left <= most_limbs; ++left) {
      for (int right = left; right <= most_limbs; ++right)
        schemes.push_back(schoolbook(cut(left), cut(right)));
      if (left > 1) schemes.push_back(karatsuba(cut(left)));
    }
  }
  // Modulo a power of two, the highest parts vanish.
  for (LimbScheme& scheme : schemes) {
    if (modulus.value > 1)
      std::erase_if(scheme.parts, [](const LimbScheme::Part& part) { return part.weight == 0; });
  }
  return schemes;
}

LimbScheme product_halves(Modulus modulus) {
  return {{Cut{modulus}, Cut{modulus}},
          {{.weight = modulus.of(1)}, {.weight = modulus.of(WideInt{1} << half_product_bits)}}};
}

}  // namespace assay::kernel
