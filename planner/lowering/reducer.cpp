#include "planner/lowering/reducer.h"

#include <cmath>

#include "kernel/builders/lanes.h"
#include "planner/lowering/lowering.h"

namespace assay {
namespace {

using kernel::Value;

long double identity_of(Reduction reduction, Type type) {
  if (reduction == Reduction::sum) return 0;
  if (reduction == Reduction::product) return 1;
  if (reduction == Reduction::min)
    return is_float(type) ? HUGE_VALL : static_cast<long double>(greatest_value(type));
  return is_float(type) ? -HUGE_VALL : static_cast<long double>(least_value(type));
}

/// The first NaN wins, and else the first of the greatest.
Value beats(Value value, Value position, Value best, Value best_position) {
  const Value earlier = position < best_position;
  const Value ordered = (best < value) | ((value == best) & earlier);
  if (!is_float(value.type)) return ordered;
  // NOLINTNEXTLINE(misc-redundant-expression): these ask for NaN.
  return ordered | ((value != value) & ((best == best) | earlier));
}

}  // namespace

Reducer::Reducer(kernel::Builder& builder, Reduction reduction, Type type, kernel::Modulus modulus)
    : builder_(builder), reduction_(reduction), modulus_(modulus) {
  if (reduction == Reduction::argmax) {
    if (type == Type::boolean) type = Type::i64;
    position_ = builder.variable(
        builder.literal(Type::i64, static_cast<long double>(greatest_value(Type::i64))));
  }
  value_ = builder.variable(builder.literal(type, identity_of(reduction, type)));
}

void Reducer::combine(Value value, Value position, std::optional<Value> live,
                      const std::optional<kernel::Terms>& terms) {
  if (reduction_ == Reduction::argmax) {
    Value wins = beats(value, position, value_, position_);
    if (live) wins = wins & *live;
    builder_.assign(value_, select(wins, value, value_), terms);
    builder_.assign(position_, select(wins, position, position_));
    return;
  }
  const Value next = reduction_ == Reduction::sum ? modulus_.add(value_, value)
                     : reduction_ == Reduction::product
                         ? modulus_.multiply(value_, value)
                         : extreme(reduction_ == Reduction::max, value_, value);
  builder_.assign(value_, live ? select(*live, next, value_) : next, terms);
}

void Reducer::take(Value term, const kernel::Terms& terms, int lane_step,
                   const kernel::Index& count) {
  const bool all = builder_.range_of(count).low >= builder_.lanes();
  combine(convert(term, value_.type),
          reduction_ == Reduction::argmax ? builder_.index(Type::i64, terms.first.back(), lane_step)
                                          : Value{},
          all ? std::nullopt : std::optional(builder_.lanes_below(count)), terms);
}

void Reducer::compensate() {
  if (reduction_ == Reduction::sum && is_float(value_.type)) carried_.emplace(value_);
}

void Reducer::carry() const {
  if (carried_) carried_->carry();
}

void Reducer::finish() const {
  if (carried_) carried_->finish();
}

std::vector<Value> Reducer::state() const {
  return reduction_ == Reduction::argmax ? std::vector{value_, position_} : std::vector{value_};
}

void Reducer::merge(const std::vector<Value>& other_state,
                    const std::optional<kernel::Terms>& terms) {
  combine(other_state.front(), other_state.back(), {}, terms);
}

void Reducer::reduction(const std::function<Value(Value)>& moved) {
  std::vector<Value> other = state();
  for (Value& part : other) part = moved(part);
  merge(other);
}

void Reducer::fold_lanes() {
  for (int distance = builder_.lanes() / 2; distance > 0; distance /= 2)
    reduction([&](Value part) { return exchanged(part, distance); });
}

}  // namespace assay
