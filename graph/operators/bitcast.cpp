// The same bits as another type. The core reinterprets one element as another of its size, and
// integer arithmetic splits and joins them, the lowest bits first.
#include <numeric>

#include "graph/operators/definitions.h"

namespace assay {
namespace {

using enum Primitive;

/// An element's bits, as an unsigned integer of its own size in memory.
Symbolic pattern_of(Symbolic x) {
  const Type type = x->type;
  const Type pattern = integer_type(byte_size(type), false);
  if (is_float(type)) return x.with(x.builder->reinterpret(x.id, pattern));
  return is_nibble(type) ? x.cast_to(Type::u4).cast_to(pattern) : x.cast_to(pattern);
}

/// The low bits of each integer, as that type.
Symbolic from_pattern(Symbolic bits, Type type) {
  if (!is_float(type)) return bits.cast_to(type);
  bits = bits.cast_to(integer_type(byte_size(type), false));
  return bits.with(bits.builder->reinterpret(bits.id, type));
}

/// Each `count` neighbours of `width` bits as one integer. A sum keeps a doubt about one of them
/// smaller than an `or` would.
Symbolic joined_bits(Symbolic parts, int count, int width) {
  GraphBuilder& builder = *parts.builder;
  const Size words = floor_div(parts.extent(-1), count);
  builder.require(
      words * count - parts.extent(-1),
      fmt::format("the last axis of {} must be a multiple of {}", parts.shape_text(), count));
  const Type word = integer_type(static_cast<int>(std::bit_ceil(0U + count * width)) / 8, false);
  const auto part = [&](int which) {
    return parts.with(builder.slice(parts.id, parts.rank() - 1, which, words, count)).cast_to(word);
  };
  Symbolic total = part(0);
  for (int which = 1; which < count; ++which)
    total = total + part(which) * parts.number(std::to_string(uint64_t{1} << (which * width)));
  return total;
}

Symbolic split_bits(Symbolic words, int count, int width) {
  const Symbolic places = words.range(count).cast_like(words) * words.number(width);
  Shape shape = words.shape();
  shape.back() = shape.back() * count;
  return apply(bitwise_and, apply(shift_right, words.unsqueezed(-1), places),
               words.number(std::to_string((uint64_t{1} << width) - 1)))
      .reshaped(shape);
}

NodeId bitcast_call(const OperatorCall& call) {
  const Symbolic x = operand(call);
  const Type from = x->type;
  const Type to = *type_named(call.word("to", type_names()));
  for (const Type type : {from, to}) {
    if (type == Type::boolean || is_complex(type) || x->domain.is_exact())
      fail("needs real floats or integers, but got {}", type == to ? name_of(to) : x->type_name());
  }
  if (from == to) return x.cast_to(to).id;
  if (is_integer(from) && is_float(to)) x.builder->graph.fields.push_back({x.id, to});
  const int whole = std::lcm(bit_size(from), bit_size(to));
  if (whole > 64) fail("{} and {} meet only by way of u8", name_of(from), name_of(to));
  if (bit_size(from) != bit_size(to) && x.rank() == 0)
    fail("a scalar has no last axis to hold the parts; unsqueeze it");
  Symbolic bits = pattern_of(x);
  if (whole > bit_size(from)) bits = joined_bits(bits, whole / bit_size(from), bit_size(from));
  if (whole > bit_size(to)) bits = split_bits(bits, whole / bit_size(to), bit_size(to));
  return from_pattern(bits, to).id;
}

}  // namespace

std::vector<Operator> bitcast_operators() {
  return {{"bitcast", "x, to", bitcast_call,
           "The same bits as another type, the lowest first. The last axis changes length, and "
           "types of 4 and 6 bits are [packed](quantisation.md)."}};
}

}  // namespace assay
