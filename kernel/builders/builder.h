// Writes kernel IR the way one would write the kernel: values combine with operators, and loops
// take their bodies as lambdas. Types are checked as it goes.
#pragma once

#include <functional>
#include <utility>
#include <vector>

#include "kernel/ir/ranges.h"

namespace assay::kernel {

class Builder;

struct Value {
  Builder* builder = nullptr;
  int id = -1;
  Type type = Type::f32;

  /// A literal of this value's type.
  [[nodiscard]] Value like(long double number) const;
};

class Builder {
 public:
  /// `fuses`: the target has a fused multiply-add.
  Builder(int lanes, int lane_bytes, bool fuses);
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;
  ~Builder() = default;

  [[nodiscard]] int lanes() const { return kernel_.lanes; }
  [[nodiscard]] bool fuses() const { return fuses_; }
  [[nodiscard]] const Buffer& buffer(int number) const;

  Index parameter(bool is_extent);
  /// Lowers the greatest value of an extent, which must be a multiple of a parameter.
  void limit(const Index& extent, int64_t most);
  int add_reduction(ReductionDomain reduction);
  int add_buffer(Buffer buffer);
  int scratch(Type type, const Shape& shape);
  void set_bounds(int number, Bounds bounds) {
    kernel_.buffers.at(static_cast<size_t>(number)).bounds = bounds;
  }
  void store_past_cache(int number, int64_t from_bytes) {
    kernel_.buffers.at(static_cast<size_t>(number)).uncached_bytes = from_bytes;
  }
  void note(const Reduced& reduced) { kernel_.reduced.push_back(reduced); }
  void cite(std::string theorem) { kernel_.theorems.push_back(std::move(theorem)); }
  void allow_skips(int reduction) {
    kernel_.reductions.at(static_cast<size_t>(reduction)).skips = true;
  }
  int add_pipeline(Pipeline pipeline);
  [[nodiscard]] bool has_pipelines() const { return !kernel_.pipelines.empty(); }
  void make_persistent() { kernel_.persistent = true; }
  Index grid_axis(const Index& extent);
  Index thread_axis(int64_t extent);
  /// The thread's number in its task, and how many there are. All thread axes must be declared.
  [[nodiscard]] Index thread() const { return kernel_.thread(); }
  [[nodiscard]] int64_t thread_count() const { return kernel_.thread_count(); }
  [[nodiscard]] Range range_of(const Index& index) const { return ranges_.of(index); }

  /// `number` must be a value of the type.
  Value literal(Type type, long double number);
  /// `base` + `lane_step` times the lane's number, as the type.
  Value index(Type type, const Index& base, int lane_step = 0);
  /// True in the lanes whose number is less than `count`.
  Value lanes_below(const Index& count);
  Value load(const Access& access);
  Value variable(Value initial);
  Value define(Type type, Define definition);
  Value apply(Operation operation, Type type, const std::vector<Value>& operands);

  /// With `terms`, the new value is the old one with those terms taken in.
  void assign(Value variable, Value value, std::optional<Terms> terms = {});
  void store(const Access& access, Value value, std::optional<Terms> terms = {});
  void prefetch(const Access& access, bool nearest = true);
  Index bind(Value integer, const Index& limit);
  void trap(Value condition);
  /// Marks the vectors of a Copy that are aligned whatever the symbols are.
  void add(Statement statement);

  void loop(const Index& extent, const std::function<void(const Index&)>& body);
  void unrolled(int64_t extent, const std::function<void(const Index&)>& body);
  /// Independent copies of a body take turns, statement by statement, so that the processor has
  /// work while one waits for its last result.
  void interleaved(int64_t copies, const std::function<void(int64_t)>& body);
  /// Runs the body if `slack` >= 0.
  void when(const Index& slack, const std::function<void()>& body);

  /// Runs the body if the condition holds in some lane. Only a CPU can.
  void when_any(Value condition, const std::function<void()>& body);

  /// How many lanes hold elements, `offset` into an axis that is walked in multiples of `step`.
  [[nodiscard]] Index count_at(const Index& extent, const Index& offset, int64_t step) const;

  Kernel finish();

 protected:
  /// For a GPU.
  void use_waves(int64_t wave) {
    kernel_.wave = wave;
    kernel_.narrow_indices = true;
  }
  void set_role(int number, Buffer::Role role) {
    kernel_.buffers.at(static_cast<size_t>(number)).role = role;
  }

 private:
  /// A new symbol in [0, extent).
  int new_symbol(const Index& extent);
  Block block_of(const std::function<void()>& body);
  [[nodiscard]] bool is_aligned(const Access& access) const;

  Kernel kernel_;
  Block block_;
  Ranges ranges_;
  bool fuses_;
};

Value operator+(Value a, Value b);
Value operator-(Value a, Value b);
Value operator*(Value a, Value b);
Value operator/(Value a, Value b);
Value operator-(Value a);
Value operator==(Value a, Value b);
Value operator!=(Value a, Value b);
Value operator<(Value a, Value b);
Value operator<=(Value a, Value b);
Value operator&(Value a, Value b);
Value operator|(Value a, Value b);
Value operator^(Value a, Value b);
Value operator<<(Value a, int places);
Value operator>>(Value a, int places);

/// a * b + c: fused where the target can.
Value multiply_add(Value a, Value b, Value c);
Value select(Value condition, Value a, Value b);
/// Both give `b` if either operand is NaN.
Value greater_of(Value a, Value b);
Value lesser_of(Value a, Value b);
Value convert(Value a, Type type);
Value reinterpret(Value a, Type type);
/// The value's bits, as an unsigned integer.
Value bits_of(Value a);
Value absolute(Value a);
/// Lane l of the result is lane `source(l)` of a and b side by side.
Value shuffle(Value a, Value b, const std::function<int(int)>& source);

}  // namespace assay::kernel
