// The number-theoretic transform and products of polynomials, as a few matrix products.
#include <bit>
#include <numeric>

#include "domains/algebra/number_theory.h"
#include "graph/operators/definitions.h"

namespace assay {
namespace {

using enum Primitive;

/// A transform of at most this length is one product, and a longer one has factors of half of it.
constexpr int64_t longest_direct = 64;
constexpr int64_t greatest_prime_factor = 4096;
constexpr int64_t longest_transform = int64_t{1} << 30;
/// Below this many coefficients, three transforms cost more than the product itself.
constexpr int64_t least_transformed = 512;

/// A root of unity in a ring of word residues.
struct Root {
  Domain domain;
  uint64_t value = 1;
  int64_t order = 1;

  [[nodiscard]] uint64_t modulus() const { return *domain.word_modulus(); }
  [[nodiscard]] uint64_t power(int64_t exponent) const {
    return power_mod(value, static_cast<uint64_t>(exponent), modulus());
  }
  /// `factor` divides the order.
  [[nodiscard]] Root raised(int64_t factor) const {
    return {domain, power(factor), order / factor};
  }
  [[nodiscard]] Root inverse() const { return {domain, power(order - 1), order}; }

  /// For a tensor of exponents that are not negative: a factor for each of their bits.
  [[nodiscard]] Symbolic powers(Symbolic exponents) const {
    const Symbolic rest = apply(remainder, exponents, exponents.number(Size(order)));
    const auto constant = [&](int64_t exponent) {
      return rest.number(std::to_string(power(exponent))).cast_to(domain);
    };
    const auto factor = [&](int64_t bit) {
      return select(is_zero(apply(bitwise_and, rest, rest.number(Size(bit)))), constant(0),
                    constant(bit));
    };
    Symbolic result = factor(1);
    for (int64_t bit = 2; bit < order; bit *= 2) result = result * factor(bit);
    return result;
  }
};

/// g^((p - 1) / order) for the least primitive root g, lifted to a root of unity modulo p^N.
std::optional<Root> usual_root(const Domain& domain, int64_t order) {
  const uint64_t p = domain.base;
  const auto modulus = domain.word_modulus();
  if (!modulus || !is_prime(p) || (p - 1) % static_cast<uint64_t>(order) != 0) return std::nullopt;
  const uint64_t exponent = (p - 1) / static_cast<uint64_t>(order) * (*modulus / p);
  return Root{domain, power_mod(primitive_root(p), exponent, *modulus), order};
}

Root root_for(const OperatorCall& call, const Domain& domain, int64_t order) {
  const uint64_t modulus = *domain.word_modulus();
  if (!call.has("root")) {
    if (const auto root = usual_root(domain, order)) return *root;
    if (!is_prime(domain.base)) fail("{} is not prime, so 'root' must be given", domain.base);
    fail("{} has no root of unity of order {}, which does not divide {}", domain.name(), order,
         domain.base - 1);
  }
  const int64_t given = call.integer("root");
  Root root{domain, static_cast<uint64_t>((WideInt{given} % modulus + modulus) % modulus), order};
  bool is_primitive = root.power(order) == 1;
  for (const uint64_t prime : prime_factors(static_cast<uint64_t>(order))) {
    const uint64_t lower = root.power(order / static_cast<int64_t>(prime));
    is_primitive = is_primitive && inverse_mod(subtract_mod(lower, 1, modulus), modulus);
  }
  if (!is_primitive)
    fail("{} is no primitive root of unity of order {} in {}", given, order, domain.name());
  return root;
}

int64_t radix_for(int64_t length) {
  for (int64_t radix = longest_direct / 2; radix > 1; --radix) {
    if (length % radix == 0) return radix;
  }
  return static_cast<int64_t>(prime_factors(static_cast<uint64_t>(length)).front());
}

/// Of the rows of [B, n], by Cooley and Tukey's split of n.
Symbolic transformed(Symbolic x, const Root& root) {
  const int64_t length = root.order;
  const int64_t radix = length <= longest_direct ? length : radix_for(length);
  if (radix > greatest_prime_factor)
    fail("the length has the prime factor {}, beyond the limit of {}", radix,
         greatest_prime_factor);
  const int64_t rest = length / radix;
  const Symbolic matrix = root.raised(rest).powers(x.range(radix, 1) * x.range(radix));
  if (rest == 1) return product(x, matrix);
  const Size batch = x.extent(0);
  const Symbolic twiddles = root.powers(x.range(radix, 1) * x.range(rest)).reshaped({length});
  const Symbolic columns =
      product(matrix, x.reshaped({batch, radix, rest})).reshaped({batch, length});
  return transformed((columns * twiddles).reshaped({batch * radix, rest}), root.raised(radix))
      .reshaped({batch, radix, rest})
      .permuted({0, 2, 1})
      .reshaped({batch, length});
}

/// Along the last axis.
Symbolic forward(Symbolic x, const Root& root) {
  const Shape shape = x.shape();
  const Size batch = element_count(Shape(shape.begin(), shape.end() - 1));
  return transformed(x.reshaped({batch, root.order}), root).reshaped(shape);
}

Symbolic backward(Symbolic x, const Root& root) {
  return forward(x, root.inverse()) / x.number(Size(root.order));
}

Symbolic bits_reversed(Symbolic x, int64_t length) {
  if (!std::has_single_bit(static_cast<uint64_t>(length)))
    fail("a bit-reversed order needs a power of two, but the length is {}", length);
  const Symbolic position = x.range(length);
  Symbolic reversed = position.filled(0, {length});
  for (int64_t bit = 1; bit < length; bit *= 2) {
    const Symbolic is_clear = is_zero(apply(bitwise_and, position, x.number(Size(bit))));
    reversed = select(is_clear, reversed, reversed + x.number(Size(length / 2 / bit)));
  }
  return x.with(x.builder->gather(x.id, reversed.id, x.rank() - 1));
}

NodeId transform(const OperatorCall& call, bool inverse) {
  const Symbolic given = operand(call);
  const Domain domain = given->domain;
  if (!domain.word_modulus()) fail("needs mod or zp below 2^63, but got {}", given->type_name());
  const int axis = given.axis(call.integer("axis"));
  std::vector<int> swap(static_cast<size_t>(given.rank()));
  std::iota(swap.begin(), swap.end(), 0);
  std::swap(swap[static_cast<size_t>(axis)], swap.back());
  Symbolic x = given.permuted(swap);
  const auto length = x.extent(-1).constant();
  if (!length) fail("the root depends on the length, so that cannot be a dim that varies");
  if (*length < 1 || *length > longest_transform) fail("the length must be from 1 to 2^30");

  const bool twisted = call.flag("negacyclic");
  const bool reversed = call.word("order", {"natural", "bit_reversed"}) == "bit_reversed";
  const Root twist = root_for(call, domain, twisted ? 2 * *length : *length);
  const Root root = twisted ? twist.raised(2) : twist;
  if (inverse) {
    x = backward(reversed ? bits_reversed(x, *length) : x, root);
    if (twisted) x = x * twist.inverse().powers(x.range(*length));
  } else {
    x = forward(twisted ? x * twist.powers(x.range(*length)) : x, root);
    if (reversed) x = bits_reversed(x, *length);
  }
  return x.permuted(swap).id;
}

Symbolic with_zeros(Symbolic x, const Size& count) { return padded(x, -1, 0, count, x.number(0)); }

/// Of [..., R, L]: row r moved `step` * r places along, in rows that are just long enough.
Symbolic staggered(Symbolic x, int64_t step) {
  const Size rows = x.extent(-2);
  const Size length = x.extent(-1) + (rows - 1) * step;
  Shape flat(x->shape.begin(), x->shape.end() - 1);
  flat.back() = rows * (length + step);
  return with_zeros(x, rows * step)
      .reshaped(flat)
      .sliced(-1, 0, rows * length)
      .split(-1, {rows, length});
}

/// Each block of a's coefficients times a matrix of b's shifts, and then the sum of the blocks.
Symbolic convolved(Symbolic a, Symbolic b) {
  const Size count = a.extent(-1);
  // The memory is least where a block has about the root of the length.
  const auto known = static_cast<uint64_t>(count.constant().value_or(256));
  const auto block = static_cast<int64_t>(
      known <= longest_direct ? known : uint64_t{1} << std::bit_width(known) / 2);
  const Size blocks = ceil_div(count, block);
  Shape copies = b.shape();
  copies.insert(copies.end() - 1, block);
  const Symbolic parts = product(with_zeros(a, blocks * block - count).split(-1, {blocks, block}),
                                 staggered(b.unsqueezed(-2).repeated(copies), 1));
  const Symbolic sum = blocks == 1 ? parts : staggered(parts, block).summed(-2);
  return sum.split(-2, {}).sliced(-1, 0, count + b.extent(-1) - 1);
}

Symbolic polynomial_product(Symbolic a, Symbolic b) {
  const int64_t first = a.extent(-1).constant().value_or(0);
  const int64_t second = b.extent(-1).constant().value_or(0);
  if (std::min(first, second) < least_transformed ||
      std::max(first, second) > longest_transform / 2)
    return convolved(a, b);
  const int64_t length = first + second - 1;
  const auto order = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(length)));
  const auto root = usual_root(a->domain, order);
  if (!root) return convolved(a, b);
  const Symbolic left = forward(with_zeros(a, order - first), *root);
  return backward(left * forward(with_zeros(b, order - second), *root), *root)
      .sliced(-1, 0, length);
}

NodeId polymul(const OperatorCall& call) {
  const auto [a, b] = exact_operands(call, "a", "b");
  for (const Symbolic each : {a, b})
    call.builder().require(each.extent(-1) - 1, "a polynomial needs at least one coefficient");
  const Symbolic whole = polynomial_product(a, b);
  const std::string wrap = call.word("wrap", {"none", "cyclic", "negacyclic"});
  if (wrap == "none") return whole.id;
  const Size length = a.extent(-1);
  if (b.extent(-1) != length)
    fail("a {} product needs equal lengths, but got {} and {}", wrap, a.shape_text(),
         b.shape_text());
  const Symbolic even = with_zeros(whole, 1);
  return apply(wrap == "cyclic" ? add : sub, even.sliced(-1, 0, length),
               even.sliced(-1, length, length))
      .id;
}

}  // namespace

std::vector<Operator> polynomial_operators() {
  const std::string parameters = "x, axis=-1, root?, negacyclic=false, order=natural";
  return {
      {"ntt", parameters, [](const OperatorCall& call) { return transform(call, false); },
       "The [number-theoretic transform](exact.md#transforms-and-polynomials), yₖ = Σ "
       "xⱼ·root^(jk)."},
      {"intt", parameters, [](const OperatorCall& call) { return transform(call, true); },
       "The inverse of `ntt` with the same attributes."},
      {"polymul", "a, b, wrap=none", polymul,
       "The product of polynomials along the last axis, lowest degree first, in an exact domain. "
       "With `wrap=cyclic` it is modulo xⁿ − 1, and with `negacyclic` modulo xⁿ + 1."},
  };
}

}  // namespace assay
