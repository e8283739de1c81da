#include "planner/lowering/lowering.h"

#include <algorithm>
#include <bit>
#include <ranges>

#include "kernel/math/math.h"
#include "planner/fusion/recomputed_attention.h"

namespace assay {
namespace {

using kernel::Index;
using kernel::Value;

/// Bools compute as 0 and 1, and any result but 0 is true.
Value on_bools(Primitive primitive, Value a, Value b) {
  const auto negation = [](Value x) { return x ^ (x.like(0) == x.like(0)); };
  switch (primitive) {
    case Primitive::add:
    case Primitive::bitwise_or:
    case Primitive::maximum: return a | b;
    case Primitive::mul:
    case Primitive::bitwise_and:
    case Primitive::minimum: return a & b;
    case Primitive::eq: return negation(a ^ b);
    case Primitive::bitwise_xor:
    case Primitive::ne: return a ^ b;
    case Primitive::lt: return negation(a) & b;
    case Primitive::le: return negation(a) | b;
    default: return a;
  }
}

Value primitive_on(Primitive primitive, const std::vector<Value>& operands, Type type,
                   const Site& site) {
  const Value a = operands.front();
  const Value b = operands.back();
  if (a.type == Type::boolean && primitive != Primitive::where && primitive != Primitive::promote) {
    return on_bools(primitive, a, b);
  }
  const auto live = [&] { return a.builder->lanes_below(site.count); };
  const bool real = is_float(type);
  switch (primitive) {
    case Primitive::add: return operands.size() == 3 ? multiply_add(a, operands[1], b) : a + b;
    case Primitive::sub: return a - b;
    case Primitive::mul:
    case Primitive::square: return a * b;
    case Primitive::div: return real ? a / b : integer_quotient(a, b, live());
    case Primitive::remainder: return real ? remainder(a, b) : integer_remainder(a, b, live());
    case Primitive::neg: return -a;
    case Primitive::abs: return absolute(a);
    case Primitive::maximum: return extreme(true, a, b);
    case Primitive::minimum: return extreme(false, a, b);
    case Primitive::sqrt: return real ? square_root(a) : integer_sqrt(a, live());
    case Primitive::log2: return real ? log2(a) : integer_log2(a, live());
    case Primitive::pow: return real ? pow(a, b) : integer_pow(a, b, live());
    case Primitive::atan2: return kernel::atan2(a, b);
    case Primitive::bitwise_and: return a & b;
    case Primitive::bitwise_or: return a | b;
    case Primitive::bitwise_xor: return a ^ b;
    case Primitive::shift_left: return shift(true, a, b);
    case Primitive::shift_right: return shift(false, a, b);
    case Primitive::floor: return kernel::floor(a);
    case Primitive::round: return kernel::round(a);
    case Primitive::exp2: return kernel::exp2(a);
    case Primitive::expm1: return kernel::expm1(a);
    case Primitive::sin: return kernel::sin(a);
    case Primitive::cos: return kernel::cos(a);
    case Primitive::tan: return kernel::tan(a);
    case Primitive::asin: return kernel::asin(a);
    case Primitive::acos: return kernel::acos(a);
    case Primitive::sinh: return kernel::sinh(a);
    case Primitive::cosh: return kernel::cosh(a);
    case Primitive::exp: return kernel::exp(a);
    case Primitive::log: return kernel::log(a);
    case Primitive::log1p: return kernel::log1p(a);
    case Primitive::tanh: return kernel::tanh(a);
    case Primitive::erf: return kernel::erf(a);
    case Primitive::eq: return a == b;
    case Primitive::ne: return a != b;
    case Primitive::lt: return a < b;
    case Primitive::le: return a <= b;
    case Primitive::where: return select(a, operands[1], b);
    case Primitive::promote: return convert(a, type);
    case Primitive::bitcast: break;  // It needs the types that the graph has.
  }
  throw Bug("every primitive has a lowering");
}

/// Its f32 form works in f64.
bool needs_wide_lanes(const Term& term) {
  using enum Primitive;
  if (term.op != Op::elementwise || !is_float(term.type)) return false;
  const Primitive primitive = term.node->primitive();
  return primitive == remainder || (primitive >= pow && primitive <= tan);
}

/// As in a softmax.
bool is_exp_below_maximum(const Region& region, const Term& term) {
  const auto is = [](const Term& each, Primitive primitive) {
    return each.op == Op::elementwise && each.node->primitive() == primitive;
  };
  if (region.pattern != Pattern::reduction || !is(term, Primitive::exp)) return false;
  const Term& difference = region.terms[term.operands[0]];
  if (!is(difference, Primitive::sub)) return false;
  const Term& top = region.terms[difference.operands[1]];
  return top.op == Op::reduce && top.node->reduction() == Reduction::max &&
         top.operands[0] == difference.operands[0];
}

}  // namespace

Value sorts_before(Value a, Value b) {
  if (a.type == Type::boolean) return on_bools(Primitive::lt, a, b);
  // NOLINTNEXTLINE(misc-redundant-expression): these ask for NaN.
  return is_float(a.type) ? (a < b) | ((a == a) & (b != b)) : a < b;
}

Value extreme(bool greater, Value a, Value b) {
  if (a.type == Type::boolean) return greater ? a | b : a & b;
  const Value best = greater ? greater_of(a, b) : lesser_of(a, b);
  return is_float(a.type) ? select(a != a, a, best) : best;  // NOLINT(misc-redundant-expression)
}

std::map<size_t, std::string> reductions_of(const Region& region) {
  if (region.pattern == Pattern::scatter_add) return {{0, "the sum of the updates"}};
  if (region.pattern == Pattern::attention) {
    return {{score_products, "a score"},
            {greatest_score, "the greatest score"},
            {total_weight, "the sum of the weights"},
            {weighted_values, "the sum of the values"}};
  }
  std::map<size_t, std::string> names;
  for (size_t at = 0; at < region.terms.size(); ++at) {
    const Op op = region.terms[at].op;
    if (op == Op::reduce || op == Op::scan || op == Op::contract)
      names[at] = fmt::format("reduction {}", names.size() + 1);
  }
  return names;
}

int Lowering::lane_bytes(const Region& region) {
  int widest = std::ranges::any_of(region.terms, needs_wide_lanes) ? 8 : 4;
  if (region.takes_index()) {
    // An index is used one at a time, and need not fit a lane.
    Region without_index = region;
    without_index.pattern = Pattern::concat;
    without_index.views.erase(without_index.views.begin() + 1);
    return lane_bytes(without_index);
  }
  for (const Domain& domain : region.domains) {
    // Their products are reduced in u64.
    if (modulus_of(domain).value > 1U << 31) widest = 8;
  }
  for (const Type type : region.types()) widest = std::max(widest, byte_size(type));
  return widest;
}

Lowering::Lowering(const Region& lowered_region, int vector_bytes, bool fuses, int lane_size)
    : Builder(std::max(vector_bytes / (lane_size > 0 ? lane_size : lane_bytes(lowered_region)), 1),
              lane_size > 0 ? lane_size : lane_bytes(lowered_region),
              fuses || lowered_region.reproducible),
      region(lowered_region) {
  const auto extents = [&](const Shape& shape) {
    Shape known;
    for (const Size& size : shape) known.push_back(extent(size));
    return known;
  };
  frame_ = extents(region.iteration_space);
  for (const View& view : region.views)
    add_view(view, kernel::Buffer::Role::input, extents(view.shape));
  Shape result = extents(region.result.shape);
  if (region.pattern == Pattern::concat) {
    // The verifier sees no relation between two parameters, so this one is spelled out.
    const auto axis = static_cast<size_t>(region.core->axis());
    result[axis] = 0;
    for (size_t part = 0; part < region.views.size(); ++part)
      result[axis] = result[axis] + shape_of(part)[axis];
  }
  add_view(region.result, kernel::Buffer::Role::output, result);
  for (size_t number = 0; number < region.terms.size(); ++number) {
    const Term& each = region.terms[number];
    if (const auto modulus = modulus_of(each.domain); modulus && each.op == Op::input)
      set_bounds(static_cast<int>(each.which), {0, modulus.value - 1});
    const auto is_hoisted = [&](size_t operand) { return hoisted_.contains(operand); };
    const bool constant = each.op == Op::constant || each.op == Op::size ||
                          (each.op == Op::elementwise && is_float(each.type) &&
                           std::all_of(each.operands.begin(), each.operands.end(), is_hoisted));
    if (constant) term(number, {}, hoisted_);
  }
}

Index Lowering::argument(const Size& size, bool is_extent, int64_t most) {
  if (size.constant()) return size;
  // A factor of two stays in sight, since it settles tails and alignment.
  if (kernel::is_multiple(size, 2)) return argument(floor_div(size, 2), is_extent, most / 2) * 2;
  const auto [entry, fresh] = parameters_.try_emplace({size, is_extent});
  if (fresh) {
    entry->second = parameter(is_extent);
    arguments_.push_back(size);
  }
  limit(entry->second, most);
  return entry->second;
}

void Lowering::add_view(const View& view, kernel::Buffer::Role role, Shape shape) {
  kernel::Buffer added{role, view.type == Type::boolean ? Type::u8 : view.type};
  const auto add_axis = [&](const Index& extent, const Size& stride) {
    added.shape.push_back(extent);
    added.strides.push_back(argument(stride, false));
  };
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (!view.digits.contains(axis)) {
      add_axis(shape[axis], view.strides[axis]);
      continue;
    }
    for (const RadixDigit& digit : view.digits.at(axis)) add_axis(digit.extent, digit.stride);
  }
  shapes_.push_back(std::move(shape));
  added.alignment = std::max<int64_t>(view.alignment, byte_size(added.type));
  add_buffer(added);
}

kernel::Access Lowering::access(size_t view, const Site& site) const {
  kernel::Access result{static_cast<int>(view), site.indices, site.lane_axis, site.count};
  const Shape& shape = shape_of(view);
  const bool reading = view < region.views.size();
  for (size_t axis = 0; axis < shape.size() && reading; ++axis) {
    if (shape[axis] != 1) continue;
    result.indices[axis] = 0;
    if (site.lane_axis == axis) result.lane_axis.reset();
  }
  if (!result.lane_axis) result.count = 1;
  if (!reading) return result;
  for (const auto& [axis, digits] : std::views::reverse(region.views[view].digits)) {
    ensure(result.lane_axis != axis, "lanes are evenly spaced");
    const Shape parts = digits_of(result.indices[axis], digits);
    const auto place = result.indices.erase(result.indices.begin() + static_cast<ptrdiff_t>(axis));
    result.indices.insert(place, parts.begin(), parts.end());
    if (result.lane_axis > axis) *result.lane_axis += parts.size() - 1;
  }
  return result;
}

Shape Lowering::digits_of(Index index, const std::vector<RadixDigit>& digits) const {
  Shape parts(digits.size());
  for (size_t place = digits.size() - 1; place > 0; --place) {
    const int64_t extent = digits[place].extent;
    // A loop nest that follows the digits needs no division.
    Index below;
    for (const Size::Term& term : index.terms()) {
      const int64_t left = term.coefficient % extent;
      below = below + (term.factors.empty() ? left : left == 0 ? 0 : Index(term));
    }
    const kernel::Range range = range_of(below);
    const Index above =
        floor_div(range.low >= 0 && range.high < extent ? index - below : index, extent);
    parts[place] = index - above * extent;
    index = above;
  }
  parts[0] = index;
  return parts;
}

Value Lowering::read_lane_by_lane(size_t view, const Site& site) {
  const size_t axis = site.lane_axis.value();
  const Type type = computed(region.views[view].type);
  const int lanes_read = scratch(type == Type::boolean ? Type::u8 : type, {lanes()});
  const kernel::Access all{lanes_read, {0}, 0, lanes()};
  const Type held = buffer(lanes_read).type;
  store(all, literal(held, 0));
  loop(min(site.count, lanes()), [&](const Index& lane) {
    const Site one{site.moved(axis, site.indices[axis] + lane).indices};
    store({lanes_read, {lane}}, convert(read(view, one), held));
  });
  return convert(load(all), type);
}

Value Lowering::read(size_t view, const Site& site) {
  if (site.lane_axis && region.views[view].digits.contains(*site.lane_axis))
    return read_lane_by_lane(view, site);
  return kernel::cast(load(access(view, site)), computed(region.views[view].type));
}

Site Lowering::looked_up(const Site& site) {
  const auto axis = static_cast<size_t>(region.core->axis());
  const Site place{indexes_slices() ? Shape{site.indices[axis]} : site.indices};
  return site.moved(axis, bind(read(1, place), shape_of(0)[axis]));
}

Value Lowering::as_result(Value value) {
  return convert(kernel::cast(value, region.result.type),
                 buffer(static_cast<int>(region.views.size())).type);
}

void Lowering::write(const Site& site, Value value) {
  store(access(region.views.size(), site), as_result(value));
}

Value Lowering::leaf(const Term& term, const Site& site) {
  const Type type = computed(term.type);
  if (term.op == Op::input) return read(term.which, site);
  if (term.op == Op::iota || term.op == Op::size) {
    const kernel::Modulus modulus = modulus_of(term.domain);
    const bool moves = term.op == Op::iota && site.lane_axis == term.which;
    const auto size = [&] { return term.node->op == Op::iota ? Size(0) : term.node->size(); };
    const Value whole = index(
        modulus ? Type::i64 : type,
        term.op == Op::iota ? site.indices[term.which] : argument(size(), false), moves ? 1 : 0);
    return modulus ? modulus.residue_of(whole, type) : whole;
  }
  const std::string& text = term.node->constant();
  return literal(type, type == Type::f32   ? nearest_value<float>(text)
                       : type == Type::f64 ? nearest_value<double>(text)
                                           : nearest_value<long double>(text));
}

Value Lowering::on_residues(const Term& term, const std::vector<Value>& operands,
                            const Site& site) {
  const kernel::Modulus modulus = modulus_of(term.domain);
  const Value a = operands.front();
  const Value b = operands.back();
  if (term.op == Op::cast) return modulus.residue_of(a, term.type);
  switch (term.node->primitive()) {
    case Primitive::add: return modulus.add(a, b);
    case Primitive::sub: return modulus.subtract(a, b);
    case Primitive::neg: return modulus.subtract(a.like(0), a);
    case Primitive::mul:
    case Primitive::square: return modulus.multiply(a, b);
    case Primitive::div: return modulus.multiply(a, modulus.inverse(b, lanes_below(site.count)));
    case Primitive::where: return select(a, operands[1], b);
    case Primitive::promote: return modulus.residue_of(a, term.type);
    case Primitive::pow: break;
    default: throw Bug("every primitive on residues has a lowering");
  }
  const Term& exponent = region.terms[term.operands[1]];
  const Value size = bits_of(absolute(b));
  int bits = 8 * byte_size(b.type);
  bool may_be_negative = is_signed_integer(b.type);
  if (exponent.op == Op::constant) {
    const auto known = nearest_value<long double>(exponent.node->constant());
    bits = static_cast<int>(std::bit_width(static_cast<uint64_t>(std::abs(known))));
    may_be_negative = known < 0;
  }
  if (!may_be_negative) return modulus.power(a, size, bits);
  const Value negative = b < b.like(0);
  const Value inverse = modulus.inverse(a, negative & lanes_below(site.count));
  return modulus.power(select(negative, inverse, a), size, bits);
}

Value Lowering::term(size_t number, const Site& site, TermValues& known) {
  if (const auto found = known.find(number); found != known.end()) return found->second;
  if (const auto found = hoisted_.find(number); found != hoisted_.end()) return found->second;
  const Term& wanted = region.terms[number];
  if (wanted.operands.empty()) return known[number] = leaf(wanted, site);
  ensure(wanted.op == Op::cast || wanted.op == Op::elementwise, "rules compute the other terms");
  std::vector<Value> operands;
  operands.reserve(wanted.operands.size());
  for (const size_t operand : wanted.operands) operands.push_back(term(operand, site, known));
  if (wanted.domain.is_exact()) return known[number] = on_residues(wanted, operands, site);
  const Type type = computed(wanted.type);
  if (wanted.op == Op::elementwise && wanted.node->primitive() == Primitive::bitcast) {
    const Value stored = kernel::cast(operands[0], region.terms[wanted.operands[0]].type);
    return known[number] = kernel::cast(reinterpret(stored, wanted.type), type);
  }
  if (lanes() > 1 && is_exp_below_maximum(region, wanted))
    return known[number] = exp_of_nonpositive(operands[0]);
  // Against a number, one instruction passes a NaN on. A computed zero may have either sign.
  const Term& last = region.terms[wanted.operands.back()];
  if (region.has_window() && wanted.op == Op::elementwise && is_float(type) &&
      last.op == Op::constant && !std::isnan(nearest_value<double>(last.node->constant()))) {
    if (wanted.node->primitive() == Primitive::maximum)
      return known[number] = greater_of(operands[1], operands[0]);
    if (wanted.node->primitive() == Primitive::minimum)
      return known[number] = lesser_of(operands[1], operands[0]);
  }
  return known[number] = wanted.op == Op::cast
                             ? kernel::cast(kernel::cast(operands[0], wanted.type), type)
                             : primitive_on(wanted.node->primitive(), operands, type, site);
}

Value Lowering::reduced(Value result) const {
  return region.reproducible && is_float(result.type) ? result + result.like(0) : result;
}

int Lowering::reduction(size_t which, kernel::ReductionDomain::Order order, bool padded) {
  kernel::ReductionDomain made{reductions_of(region).at(which), frame_, frame_.size() - 1, order,
                               padded};
  const auto reads = [&](size_t view, size_t axis) {
    if (shape_of(view)[axis] != 1 && region.views[view].digits.empty())
      made.sources[static_cast<int>(view)] = axis;
  };
  if (region.pattern == Pattern::recomputed_attention) {
    const RecomputedAxes axes(region);
    if (which + 1 < region.terms.size()) made.axis = region.terms[which].which;
    for (const size_t depth : {axes.first_depth, axes.first_depth + 1}) {
      if (depth != made.axis) made.shape[depth] = 1;
    }
    if (region.core->is_causal()) made.triangle = {axes.columns, axes.rows};
  }
  if (region.pattern == Pattern::block_matmul && region.terms[which].op == Op::reduce)
    made.shape[made.axis--] = 1;
  made.exact = region.pattern == Pattern::matmul && region.core->domain.is_exact();
  if (region.has_iteration_space()) {
    for (size_t view = 0; view < region.views.size(); ++view) reads(view, made.axis);
  } else if (region.pattern == Pattern::scatter_add) {
    made.shape = shape_of(2);
    made.axis = static_cast<size_t>(region.core->axis());
    reads(2, made.axis);
  } else {
    const size_t token_axis = result_shape().size() - 2;
    made.shape = result_shape();
    made.shape.push_back(shape_of(1)[token_axis]);
    if (region.core->is_causal()) made.triangle = {token_axis + 2, token_axis};
    if (which == score_products) {
      made.shape.push_back(shape_of(1).back());
      reads(1, token_axis + 1);
    }
    if (which == weighted_values) reads(2, token_axis);
    made.axis = made.shape.size() - 1;
  }
  return add_reduction(std::move(made));
}

kernel::Terms Lowering::terms_at(int reduction, const Site& site) const {
  kernel::Terms terms{reduction, site.indices, Shape(site.indices.size(), 1)};
  terms.counts[site.lane_axis.value_or(0)] = min(site.count, site.lane_axis ? lanes() : 1);
  return terms;
}

Lowered Lowering::lowered() { return {finish(), arguments_}; }

}  // namespace assay
