#include "backends/cpu/matmul/packed_operands.h"

#include "kernel/math/math.h"
#include "planner/passes/operand_types.h"

namespace assay::cpu {

using kernel::Index;
using kernel::Operation;
using kernel::Value;

PackedOperands::PackedOperands(Product& out, std::optional<Type> narrow)
    : out_(out),
      narrow_(narrow),
      group_(group_of(narrow)),
      minds_subnormals_(narrow == Type::bf16 && !out.region.may_flush) {}

void PackedOperands::while_reading(size_t side, const std::function<void()>& loop) {
  if (!minds_subnormals_) return loop();
  Value& seen = subnormals_[side] = out_.variable(out_.literal(Type::u32, 0));
  loop();
  seen = seen & seen.like(0x80008000);
}

Value PackedOperands::bits_at(size_t side, const Index& line, const Index& k, bool along_depth,
                              const Index& count) {
  const bool is_stored = out_.stored_type(side) == narrow_;
  const Value value = is_stored
                          ? out_.load(out_.operand_access(side, line, k, along_depth, count))
                          : kernel::cast(out_.operand(side, line, k, along_depth, count), *narrow_);
  return convert(bits_of(value), Type::u32);
}

Value PackedOperands::words_along_depth(size_t side, const Index& line, const Index& k,
                                        const Index& count) {
  const int64_t lanes = out_.lanes();
  if (out_.stored_type(side) == narrow_) {
    kernel::Access all = out_.operand_access(side, line, k, true, count);
    all.width = lanes * group_;
    if (all.lane_axis) return out_.define(Type::u32, {.operation = Operation::load, .access = all});
  }
  std::vector<Value> parts;
  for (int64_t first = 0; first < lanes * group_; first += lanes) {
    const Value bits = bits_at(side, line, min(k + first, out_.depth() - 1), true, count - first);
    parts.push_back(select(out_.lanes_below(count - first), bits, bits.like(0)));
  }
  for (int bits = 8 * byte_size(*narrow_); parts.size() > 1; bits *= 2) {
    for (size_t i = 0; 2 * i < parts.size(); ++i) {
      const auto every_other = [&](int from) {
        return shuffle(parts[2 * i], parts[2 * i + 1], [&](int lane) { return 2 * lane + from; });
      };
      const Value even = every_other(0);
      parts[i] = even | (every_other(1) << bits);
    }
    parts.resize(parts.size() / 2);
  }
  return parts[0];
}

Value PackedOperands::read(size_t side, const Index& line, const Index& k, bool along_depth,
                           const Index& count) {
  if (!narrow_) return out_.operand(side, line, k, along_depth, count);
  Value words =
      along_depth ? words_along_depth(side, line, k, count) : bits_at(side, line, k, false, count);
  for (int term = 1; term < group_ && !along_depth; ++term) {
    const bool exists = out_.depth().constant().value_or(1) % group_ == 0;
    Value bits =
        bits_at(side, line, exists ? k + term : min(k + term, out_.depth() - 1), false, count);
    if (!exists) {
      const Value left = out_.index(Type::i32, min(out_.depth() - k, group_));
      bits = select(left.like(term) < left, bits, bits.like(0));
    }
    words = words | (bits << (8 * byte_size(*narrow_) * term));
  }
  if (minds_subnormals_) {
    // Each sum carries into a half's top bit unless the field is zero.
    const Value exponents = words.like(0x7f807f80);
    const Value is_normal = (words & exponents) + exponents;
    const Value has_fraction = (words & words.like(0x007f007f)) + words.like(0x7fff7fff);
    out_.assign(subnormals_[side],
                subnormals_[side] | (has_fraction & (is_normal ^ words.like(0xffffffff))));
  }
  return side == 0 && are_bytes() ? words ^ *left_offset() : words;
}

Value PackedOperands::multiply_add(Value left, Value right, Value sum) const {
  if (!narrow_) return kernel::multiply_add(left, right, sum);
  if (narrow_ == Type::u8) std::swap(left, right);
  return out_.apply(are_bytes() ? Operation::add_byte_products : Operation::add_bf16_products,
                    sum.type, {left, right, sum});
}

std::optional<Value> PackedOperands::left_offset() const {
  return are_bytes() ? std::optional(out_.literal(Type::u32, 0x80808080)) : std::nullopt;
}

std::optional<Value> PackedOperands::needs_care() const {
  if (!minds_subnormals_) return std::nullopt;
  const Value seen = subnormals_[0] | subnormals_[1];
  return seen != seen.like(0);
}

Value PackedOperands::multiply_add_with_care(Value left, Value right, Value sum) {
  const auto low = [](Value pair) { return reinterpret(pair << 16, Type::f32); };
  const auto high = [](Value pair) { return reinterpret(pair & pair.like(0xffff0000), Type::f32); };
  const Value first = kernel::multiply_add(low(left), low(right), sum);
  return kernel::multiply_add(high(left), high(right), first);
}

}  // namespace assay::cpu
