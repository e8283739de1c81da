#include "kernel/builders/builder.h"

#include <algorithm>
#include <bit>

#include "kernel/math/math.h"
#include "support/error.h"

namespace assay::kernel {
namespace {

Value same_types(Operation operation, Value a, Value b) {
  ensure(a.type == b.type && !is_half(a.type), "operands have one type, which is not for storage");
  const bool compares = operation >= Operation::equal && operation <= Operation::less_equal;
  return a.builder->apply(operation, compares ? Type::boolean : a.type, {a, b});
}

Value shifted(Operation operation, Value a, int places) {
  return a.builder->define(a.type, {0, operation, {a.id}, static_cast<uint64_t>(places)});
}

Value sign_bit(Value bits) {
  return bits.like(static_cast<long double>(WideInt{1} << (8 * byte_size(bits.type) - 1)));
}

}  // namespace

Value Value::like(long double number) const { return builder->literal(type, number); }

Builder::Builder(int lanes, int lane_bytes, bool fuses)
    : kernel_{lanes, lane_bytes}, fuses_(fuses) {}

const Buffer& Builder::buffer(int number) const {
  return kernel_.buffers.at(static_cast<size_t>(number));
}

Index Builder::parameter(bool is_extent) {
  kernel_.parameters.push_back({kernel_.symbol_count, is_extent});
  if (is_extent) ranges_.declare_extent(kernel_.symbol_count);
  return Index::symbol(kernel_.symbol_count++);
}

void Builder::limit(const Index& extent, int64_t most) {
  for (Parameter& each : kernel_.parameters) {
    if (const int64_t factor = extent.coefficient(each.symbol); factor > 0)
      each.most = std::min(each.most, most / factor);
  }
}

int Builder::add_reduction(ReductionDomain reduction) {
  kernel_.reductions.push_back(std::move(reduction));
  return static_cast<int>(kernel_.reductions.size()) - 1;
}

int Builder::add_pipeline(Pipeline pipeline) {
  kernel_.pipelines.push_back(std::move(pipeline));
  return static_cast<int>(kernel_.pipelines.size()) - 1;
}

int Builder::add_buffer(Buffer buffer) {
  kernel_.buffers.push_back(std::move(buffer));
  return static_cast<int>(kernel_.buffers.size()) - 1;
}

int Builder::scratch(Type type, const Shape& shape) {
  return add_buffer(
      {Buffer::Role::scratch, type, shape, row_major_strides(shape), scratch_alignment});
}

int Builder::new_symbol(const Index& extent) {
  ranges_.declare(kernel_.symbol_count, extent);
  return kernel_.symbol_count++;
}

Index Builder::grid_axis(const Index& extent) {
  if (extent == 1) return 0;
  return Index::symbol(kernel_.grid.emplace_back(GridAxis{new_symbol(extent), extent}).symbol);
}

Index Builder::thread_axis(int64_t extent) {
  if (extent == 1) return 0;
  return Index::symbol(kernel_.threads.emplace_back(GridAxis{new_symbol(extent), extent}).symbol);
}

Value Builder::define(Type type, Define definition) {
  const int id = definition.value = static_cast<int>(kernel_.value_types.size());
  kernel_.value_types.push_back(type);
  block_.push_back({std::move(definition)});
  return {this, id, type};
}

Value Builder::apply(Operation operation, Type type, const std::vector<Value>& operands) {
  Define definition{0, operation};
  for (const Value& operand : operands) definition.operands.push_back(operand.id);
  return define(type, std::move(definition));
}

Value Builder::literal(Type type, long double number) {
  ensure(!is_half(type), "16-bit floats are only stored");
  const uint64_t bits = type == Type::f64   ? std::bit_cast<uint64_t>(static_cast<double>(number))
                        : type == Type::f32 ? std::bit_cast<uint32_t>(static_cast<float>(number))
                                            : static_cast<uint64_t>(static_cast<WideInt>(number));
  return define(type, {.bits = bits});
}

Value Builder::index(Type type, const Index& base, int lane_step) {
  return define(
      type,
      {.operation = Operation::index, .bits = static_cast<uint64_t>(lane_step), .index = base});
}

Value Builder::lanes_below(const Index& count) {
  const Type type = integer_type(kernel_.lane_bytes, true);
  const Value lane = index(type, 0, 1);
  return lane < index(type, max(min(count, lanes()), 0));
}

Value Builder::load(const Access& access) {
  ensure(access.indices.size() == buffer(access.buffer).shape.size(), "one index for each axis");
  return define(buffer(access.buffer).type, {.operation = Operation::load, .access = access});
}

Value Builder::variable(Value initial) {
  return apply(Operation::variable, initial.type, {initial});
}

void Builder::assign(Value variable, Value value, std::optional<Terms> terms) {
  ensure(variable.type == value.type, "a variable keeps its type");
  block_.push_back({Assign{variable.id, value.id, std::move(terms)}});
}

void Builder::store(const Access& access, Value value, std::optional<Terms> terms) {
  const Buffer& target = buffer(access.buffer);
  ensure(target.type == value.type && target.role != Buffer::Role::input &&
             target.role != Buffer::Role::totals && access.indices.size() == target.shape.size(),
         "a store suits its buffer");
  block_.push_back({Store{access, value.id, std::move(terms)}});
}

bool Builder::is_aligned(const Access& access) const {
  const Buffer& memory = buffer(access.buffer);
  const int64_t width = *access.width;
  for (size_t axis = 0; axis < access.indices.size(); ++axis) {
    if (!is_multiple(access.indices[axis] * memory.strides[axis], width)) return false;
  }
  return memory.strides[*access.lane_axis] == 1 &&
         memory.alignment % (width * byte_size(memory.type)) == 0;
}

void Builder::add(Statement statement) {
  if (auto* copy = std::get_if<Copy>(&statement.what)) {
    for (Access* access : {&copy->from, &copy->to}) access->aligned = is_aligned(*access);
  }
  block_.push_back(std::move(statement));
}

void Builder::prefetch(const Access& access, bool nearest) {
  block_.push_back({Prefetch{access, nearest}});
}

Index Builder::bind(Value integer, const Index& limit) {
  const int symbol = new_symbol(limit);
  block_.push_back({Bind{symbol, integer.id, limit}});
  return Index::symbol(symbol);
}

void Builder::trap(Value condition) { block_.push_back({Trap{condition.id}}); }

Block Builder::block_of(const std::function<void()>& body) {
  Block outer = std::exchange(block_, {});
  body();
  return std::exchange(block_, std::move(outer));
}

void Builder::loop(const Index& extent, const std::function<void(const Index&)>& body) {
  if (extent.constant().value_or(1) <= 0) return;
  if (extent == 1) return body(0);
  const int symbol = new_symbol(extent);
  Block inner = block_of([&] { body(Index::symbol(symbol)); });
  block_.push_back({Loop{symbol, extent, std::move(inner)}});
}

void Builder::unrolled(int64_t extent, const std::function<void(const Index&)>& body) {
  loop(extent, body);
  if (extent > 1) std::get<Loop>(block_.back().what).unrolled = true;
}

void Builder::interleaved(int64_t copies, const std::function<void(int64_t)>& body) {
  std::vector<Block> blocks;
  size_t longest = 0;
  for (int64_t copy = 0; copy < copies; ++copy)
    longest = std::max(longest, blocks.emplace_back(block_of([&] { body(copy); })).size());
  for (size_t place = 0; place < longest; ++place) {
    for (Block& each : blocks) {
      if (place < each.size()) block_.push_back(std::move(each[place]));
    }
  }
}

void Builder::when(const Index& slack, const std::function<void()>& body) {
  const Range known = ranges_.of(slack);
  if (known.high < 0) return;
  if (known.low >= 0) return body();
  Block inner = block_of(body);
  if (!inner.empty()) block_.push_back({Branch{slack, std::move(inner)}});
}

void Builder::when_any(Value condition, const std::function<void()>& body) {
  Block inner = block_of(body);
  block_.push_back({Branch{0, std::move(inner), condition.id}});
}

Index Builder::count_at(const Index& extent, const Index& offset, int64_t step) const {
  return extent.constant().value_or(1) % step == 0 && extent.constant() ? lanes() : extent - offset;
}

Kernel Builder::finish() {
  kernel_.body = std::move(block_);
  return std::move(kernel_);
}

Value operator+(Value a, Value b) { return same_types(Operation::add, a, b); }
Value operator-(Value a, Value b) { return same_types(Operation::subtract, a, b); }
Value operator*(Value a, Value b) { return same_types(Operation::multiply, a, b); }
Value operator/(Value a, Value b) { return same_types(Operation::divide, a, b); }
Value operator==(Value a, Value b) { return same_types(Operation::equal, a, b); }
Value operator!=(Value a, Value b) { return same_types(Operation::not_equal, a, b); }
Value operator<(Value a, Value b) { return same_types(Operation::less, a, b); }
Value operator<=(Value a, Value b) { return same_types(Operation::less_equal, a, b); }
Value operator&(Value a, Value b) { return same_types(Operation::bit_and, a, b); }
Value operator|(Value a, Value b) { return same_types(Operation::bit_or, a, b); }
Value operator^(Value a, Value b) { return same_types(Operation::bit_xor, a, b); }
Value operator<<(Value a, int places) { return shifted(Operation::shift_left, a, places); }
Value operator>>(Value a, int places) { return shifted(Operation::shift_right, a, places); }
Value greater_of(Value a, Value b) { return same_types(Operation::greater_of, a, b); }
Value lesser_of(Value a, Value b) { return same_types(Operation::lesser_of, a, b); }

Value operator-(Value a) {
  if (!is_float(a.type)) return a.like(0) - a;
  const Value bits = bits_of(a);
  return reinterpret(bits ^ sign_bit(bits), a.type);
}

Value absolute(Value a) {
  if (!is_float(a.type)) return is_signed_integer(a.type) ? greater_of(a, -a) : a;
  const Value bits = bits_of(a);
  return reinterpret(bits & bits.like(static_cast<long double>(greatest_value(bits.type) >> 1)),
                     a.type);
}

Value multiply_add(Value a, Value b, Value c) {
  if (!is_float(a.type) || !a.builder->fuses()) return a * b + c;
  return a.builder->apply(Operation::fused_multiply_add, a.type, {a, b, c});
}

Value select(Value condition, Value a, Value b) {
  ensure(condition.type == Type::boolean && a.type == b.type, "a select has a mask and one type");
  return a.builder->apply(Operation::select, a.type, {condition, a, b});
}

Value convert(Value a, Type type) {
  if (a.type == type) return a;
  if (is_minifloat(a.type) || is_minifloat(type) || is_nibble(a.type) || is_nibble(type))
    return cast(a, type);
  if (type == Type::boolean) return a != a.like(0);
  if (a.type == Type::boolean) {
    const Value one = a.builder->literal(type, 1);
    return select(a, one, one.like(0));
  }
  ensure((!is_half(a.type) || type == Type::f32) && (!is_half(type) || a.type == Type::f32),
         "16-bit floats convert through f32");
  return a.builder->apply(Operation::convert, type, {a});
}

Value reinterpret(Value a, Type type) {
  ensure(byte_size(a.type) == byte_size(type), "a reinterpretation keeps the size");
  return a.builder->apply(Operation::reinterpret, type, {a});
}

Value bits_of(Value a) { return reinterpret(a, integer_type(byte_size(a.type), false)); }

Value shuffle(Value a, Value b, const std::function<int(int)>& source) {
  Define definition{0, Operation::shuffle, {a.id, b.id}};
  for (int lane = 0; lane < a.builder->lanes(); ++lane) definition.lanes.push_back(source(lane));
  return a.builder->define(a.type, std::move(definition));
}

}  // namespace assay::kernel
