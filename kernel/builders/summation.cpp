#include "kernel/builders/summation.h"

namespace assay::kernel {
namespace {

/// Knuth's 2Sum: a + b rounded, and exactly what the rounding lost. Beside an infinite sum that
/// comes out as NaN, and is taken for zero.
std::pair<Value, Value> two_sum(Value a, Value b) {
  const Value sum = a + b;
  const Value part_of_b = sum - a;
  const Value lost = (a - (sum - part_of_b)) + (b - part_of_b);
  return {sum, select(lost == lost, lost, lost.like(0))};  // NOLINT(misc-redundant-expression)
}

}  // namespace

void after_each_run(Builder& builder, const Index& step, int64_t run,
                    const std::function<void()>& body) {
  builder.when(remainder(step, run) - (run - 1), body);
}

CarriedSum::CarriedSum(Value running)
    : running_(running), total_(running.builder->variable(running.like(0))) {}

void CarriedSum::carry() const {
  const auto [sum, lost] = two_sum(total_, running_);
  total_.builder->assign(total_, sum);
  total_.builder->assign(running_, lost);
}

void CarriedSum::scale_total(Value factor) const {
  total_.builder->assign(total_, total_ * factor);
}

void CarriedSum::finish() const { total_.builder->assign(running_, total_ + running_); }

CarriedSums::CarriedSums(Builder& builder, int running, const Index& steps, int64_t run,
                         bool in_registers)
    : builder_(&builder),
      running_(running),
      totals_(builder.add_buffer(builder.buffer(running))),
      steps_(steps),
      run_(run),
      in_registers_(in_registers) {
  if_long([&] {
    const Value zero = builder.literal(builder.buffer(running).type, 0);
    for_each([&](const Access& each) { builder.store(total_of(each), zero); });
  });
}

void CarriedSums::after(const Index& step) const {
  if_long([&] {
    after_each_run(*builder_, step, run_, [&] {
      for_each([&](const Access& running) {
        const Value total = builder_->load(total_of(running));
        const auto [sum, lost] = two_sum(total, builder_->load(running));
        builder_->store(total_of(running), sum);
        builder_->store(running, lost);
      });
    });
  });
}

void CarriedSums::scale_total(const Access& running, Value factor) const {
  if_long([&] { builder_->store(total_of(running), builder_->load(total_of(running)) * factor); });
}

void CarriedSums::finish(const std::function<void(const Visit&)>& walk) const {
  const Visit add_total = [&](const Access& running) {
    const Value total = builder_->load(total_of(running));
    builder_->store(running, total + builder_->load(running));
  };
  if_long([&] { walk ? walk(add_total) : for_each(add_total); });
}

void CarriedSums::if_long(const std::function<void()>& body) const {
  if (builder_ != nullptr) builder_->when(steps_ - run_ - 1, body);
}

void CarriedSums::for_each(const Visit& body, const Shape& outer) const {
  const Shape shape = builder_->buffer(running_).shape;
  const int lanes = builder_->lanes();
  if (outer.size() == shape.size()) {
    return body(in_registers_ ? Access{running_, outer}
                              : Access{running_, outer, shape.size() - 1, lanes});
  }
  const int64_t width = outer.size() + 1 == shape.size() ? lanes : 1;
  const Index extent = floor_div(shape[outer.size()], width);
  const auto deeper = [&](const Index& index) {
    Shape indices = outer;
    indices.push_back(index * width);
    for_each(body, indices);
  };
  in_registers_ ? builder_->unrolled(extent.constant().value(), deeper)
                : builder_->loop(extent, deeper);
}

Access CarriedSums::total_of(Access running) const {
  running.buffer = totals_;
  return running;
}

}  // namespace assay::kernel
