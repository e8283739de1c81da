#include "backends/gpu/block.h"

#include <algorithm>
#include <bit>

#include "kernel/math/math.h"
#include "planner/plan.h"

namespace assay::gpu {

int64_t vector_width(const Region& region) {
  // Sixteen bytes as sixteen elements would only make the code longer.
  int widest = std::max(byte_size(region.result.type), 2);
  for (size_t view = 0; view < region.views.size(); ++view) {
    const bool is_index = view == 1 && region.takes_index();
    if (!is_index) widest = std::max(widest, byte_size(region.views[view].type));
  }
  return vector_bytes / widest;
}

int64_t power_of_two(int64_t count, int64_t least, int64_t most) {
  return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(std::clamp(count, least, most))));
}

Type word_type(Type type) { return is_float(type) || byte_size(type) >= 4 ? type : Type::i32; }

BlockLowering::BlockLowering(const Region& lowered, const Machine& target, Role result)
    : Lowering(lowered, 0, true), machine(target) {
  use_waves(machine.wave);
  set_role(static_cast<int>(region.views.size()), result);
}

int BlockLowering::registers(Type type, const Shape& shape) {
  return add_buffer({Role::scratch, type == Type::boolean ? Type::u8 : type, shape,
                     row_major_strides(shape), vector_bytes});
}

int BlockLowering::shared(Type type, const Shape& shape, kernel::Swizzle swizzle, int phase) {
  return add_buffer(
      {Role::shared, type, shape, row_major_strides(shape), bank_line_bytes, swizzle, phase});
}

int BlockLowering::workspace(Type type, const Shape& shape, Role role) {
  return add_buffer({role, type, shape, row_major_strides(shape), Stored::device_alignment});
}

void BlockLowering::put(int number, const Shape& indices, Value value,
                        std::optional<kernel::Terms> terms) {
  store({number, indices}, convert(value, buffer(number).type), std::move(terms));
}

Access BlockLowering::vector(int buffer, const Shape& indices, int64_t width) {
  return {buffer, indices, indices.size() - 1, width, width};
}

Value BlockLowering::from_partner(Value value, int64_t distance) {
  const Value word = convert(value, word_type(value.type));
  return convert(
      define(word.type,
             {0, kernel::Operation::from_partner, {word.id}, static_cast<uint64_t>(distance)}),
      value.type);
}

Value BlockLowering::from_thread(Value value, const Index& place) {
  const Value word = convert(value, word_type(value.type));
  return convert(define(word.type, {0,
                                    kernel::Operation::from_thread,
                                    {word.id},
                                    0,
                                    kernel::remainder(place, machine.wave)}),
                 value.type);
}

Value BlockLowering::holds(const Index& slack) {
  const Value zero = literal(Type::i32, 0);
  return zero <= index(Type::i32, slack);
}

Site BlockLowering::vector_site(Shape indices, size_t axis, const Index& left, int64_t width) {
  return {std::move(indices), axis, kernel::is_multiple(left, width) ? width : left};
}

Site BlockLowering::element_site(const Site& site, const Index& place) {
  const size_t axis = *site.lane_axis;
  return {site.moved(axis, site.indices[axis] + place).indices, std::nullopt, site.count - place};
}

void BlockLowering::fetch(size_t view, const Site& site, int64_t width, int number,
                          const Shape& indices) {
  Access from = access(view, site);
  from.width = width;
  copy(from, vector(number, indices, width));
}

Value BlockLowering::fetched(size_t view, int number, const Shape& indices) {
  return kernel::cast(get(number, indices), computed(region.views[view].type));
}

Elements BlockLowering::read_vector(size_t view, const Site& site, int64_t width) {
  if (width == 1 || shape_of(view)[*site.lane_axis] == 1) {
    return [value = read(view, {site.indices})](const Index&) { return value; };
  }
  const int held = registers(region.views[view].type, {width});
  fetch(view, site, width, held, {0});
  return [this, view, held](const Index& place) { return fetched(view, held, {place}); };
}

void BlockLowering::store_vector(Access to, int64_t width, const Elements& elements) {
  if (width == 1) return put(to.buffer, to.indices, elements(0));
  const int held = registers(buffer(to.buffer).type, {width});
  unrolled(width, [&](const Index& place) { put(held, {place}, elements(place)); });
  to.width = width;
  copy(vector(held, {0}, width), to);
}

void BlockLowering::write_vector(const Site& site, int64_t width, const Elements& elements) {
  store_vector(access(region.views.size(), site), width,
               [&](const Index& place) { return as_result(elements(place)); });
}

std::function<TermValues(const Index&)> BlockLowering::operands(const std::vector<size_t>& roots,
                                                                const Site& site, int64_t width,
                                                                Given given, TermValues known) {
  std::set<size_t> needed(roots.begin(), roots.end());
  for (size_t at = region.terms.size(); at-- > 0;) {
    if (!needed.contains(at) || given.contains(at) || known.contains(at)) continue;
    const Term& each = region.terms[at];
    if (each.op == Op::input) given[at] = read_vector(each.which, site, width);
    needed.insert(each.operands.begin(), each.operands.end());
  }
  std::erase_if(given, [&](const auto& entry) { return !needed.contains(entry.first); });
  return [given = std::move(given), known = std::move(known)](const Index& place) {
    TermValues values = known;
    for (const auto& [at, elements] : given) values[at] = elements(place);
    return values;
  };
}

void BlockLowering::finish_vector(const Site& site, int64_t width, const Given& given,
                                  const TermValues& known) {
  const size_t root = region.terms.size() - 1;
  const auto operands_at = operands({root}, site, width, given, known);
  write_vector(site, width, [&](const Index& place) {
    TermValues values = operands_at(place);
    return term(root, element_site(site, place), values);
  });
}

void BlockLowering::for_each_vector(const Shape& shape, const Extents& typical, size_t axis,
                                    int64_t width, const std::function<void(const Site&)>& body) {
  // The threads go to the vectors' axis first, and what is left to the others, from the last on.
  std::vector<size_t> order;
  for (size_t other = 0; other < shape.size(); ++other) {
    if (other != axis) order.push_back(other);
  }
  order.push_back(axis);
  const auto step = [&](size_t each) { return each == axis ? width : 1; };
  Extents threads(shape.size());
  int64_t left = 256;
  for (auto each = order.rbegin(); each != order.rend(); ++each) {
    threads[*each] = power_of_two((typical[*each] + step(*each) - 1) / step(*each), 1, left);
    left /= threads[*each];
  }
  Shape indices(shape.size());
  std::optional<Index> slack;
  for (const size_t each : order) {
    const int64_t span = threads[each] * step(each);
    indices[each] = grid_axis(ceil_div(shape[each], span)) * span;
    indices[each] = indices[each] + thread_axis(threads[each]) * step(each);
    const Index inside = shape[each] - 1 - indices[each];
    if (threads[each] > 1) slack = slack ? min(*slack, inside) : inside;
  }
  when(slack.value_or(0),
       [&] { body(vector_site(indices, axis, shape[axis] - indices[axis], width)); });
}

}  // namespace assay::gpu
