#include "validation/cases/case.h"

#include <numeric>

#include "oracle/encoding.h"
#include "runtime/inputs/promises.h"
#include "validation/cases/conforming.h"
#include "validation/cases/guarded.h"
#include "validation/cases/sections.h"

namespace assay {
namespace {

/// Those of a tensor whose axes were permuted, and which was then sliced, or broadcast along one.
Extents strides_of_a_view(const Extents& shape, bool may_broadcast, Random random) {
  const auto rank = std::ssize(shape);
  Extents order(shape.size());
  std::iota(order.rbegin(), order.rend(), 0);
  for (int64_t left = random.one_in(2) ? rank : 0; left > 1; --left)
    std::swap(order[left - 1], order[random.below(left)]);
  Extents strides(shape.size());
  int64_t span = 1;
  for (const int64_t axis : order) {
    strides[axis] = span * (random.one_in(4) ? 2 : 1);
    span = strides[axis] *
           (std::max<int64_t>(shape[axis], 1) + (random.one_in(3) ? 1 + random.below(3) : 0));
  }
  if (may_broadcast && rank > 0 && random.one_in(5)) strides[random.below(rank)] = 0;
  return strides;
}

}  // namespace

uint64_t Port::poison_bits(Poison poison) const {
  const int bits = 8 * byte_size(type);
  const uint64_t top = poison == Poison::nan    ? 0xffffa5c3'a5c3a5c3
                       : poison == Poison::high ? 0x7aa5a5c3'a5c3a5c3
                                                : 0xfaa5a5c3'a5c3a5c3;
  // The low bits of a NaN are its payload.
  return (top >> (64 - bits)) ^ (access == harness::Direction::write ? 0x5a : 0x1c);
}

Ports ports_of(const Graph& graph, const DimValues& dims) {
  Ports ports;
  const auto add = [&](const auto& end, Type type) -> Port& {
    return ports.emplace_back(Port{end.name, type, evaluate(graph[end.node].shape, dims),
                                   evaluate(end.layout.strides, dims), end.layout.alignment});
  };
  for (const Input& input : graph.inputs) {
    Port& port = add(input, graph[input.node].type);
    port.node = input.node;
    port.declared = &input;
    port.stream = ports.size() - 1;
  }
  for (size_t position = 0; position < graph.outputs.size(); ++position) {
    const Output& output = graph.outputs[position];
    Port& port = output.into ? ports[*output.into] : add(output, output.type);
    port.access = output.into ? harness::Direction::update : harness::Direction::write;
    port.output = position;
    port.result = output.node;
  }
  return ports;
}

Ports ports_of(const Graph& graph, const Case& call) {
  Ports ports = ports_of(graph, call.dims);
  for (size_t position = 0; position < graph.inputs.size() && call.views != 0; ++position) {
    if (!graph.inputs[position].layout.is_free) continue;
    const bool may_broadcast = !graph.is_overwritten(position) && !has_structure(graph, position);
    ports[position].strides =
        strides_of_a_view(ports[position].shape, may_broadcast, Random(call.views).fork(position));
  }
  return ports;
}

int64_t largest_bytes(const Graph& graph, const DimValues& dims) {
  int64_t largest = 0;
  try {
    for (const Port& port : ports_of(graph, dims)) largest = std::max(largest, port.bytes());
  } catch (const Error&) {
    return INT64_MAX;
  }
  return largest;
}

std::map<NodeId, InputRole> input_roles(const Graph& graph, const Ports& ports,
                                        const DimValues& dims) {
  std::set<NodeId> roots;
  std::set<NodeId> leaves;
  for (const Port& port : ports) {
    if (port.output) roots.insert(port.result);
    if (port.is_input()) leaves.insert(port.node);
  }
  return roles_of(graph, roots, leaves, dims);
}

Allowed allowed_values(const Graph& graph, const Port& port, const DimValues& dims) {
  return allowed_values(graph, port.type, graph[port.node].domain, port.declared, dims);
}

namespace {

/// Drawing takes many times as long as copying. Each copy of the drawn lines is moved along them by
/// one more place, so a kernel that takes the wrong line still shows.
void fill_by_rotating(const Tensor& tensor, std::optional<size_t> line_axis,
                      const std::function<void(const Tensor&)>& draw) {
  constexpr int64_t least_elements = 1 << 18;
  if (tensor.shape.size() != 2 || tensor.count() < least_elements ||
      may_overlap(tensor.shape, tensor.strides))
    return draw(tensor);
  const size_t along = line_axis.value_or(1);
  const int64_t length = tensor.shape[along];
  const int64_t lines = tensor.shape[1 - along];
  const int64_t drawn = std::min(std::max<int64_t>(61, lines / length + 1), lines);
  const auto part = [&](int64_t line, int64_t count, int64_t first, int64_t last) {
    Tensor made = tensor;
    made.data +=
        (line * made.strides[1 - along] + first * made.strides[along]) * byte_size(made.type);
    made.shape[1 - along] = count;
    made.shape[along] = last - first;
    return made;
  };
  draw(part(0, drawn, 0, length));
  for (int64_t line = drawn; line < lines; line += drawn) {
    const int64_t count = std::min(drawn, lines - line);
    const int64_t moved = line / drawn;
    copy_elements(part(0, count, 0, length - moved), part(line, count, moved, length));
    copy_elements(part(0, count, length - moved, length), part(line, count, 0, moved));
  }
}

}  // namespace

Tensor drawn_input(const Graph& graph, const Port& port, size_t position, InputRole role,
                   const Case& call, Guards& guards) {
  Allowed allowed = allowed_values(graph, port, call.dims);
  // Products of large values overflow, so some cases have just one input that is large.
  const bool is_large =
      call.distribution != Distribution::offset || position == call.seed % graph.inputs.size();
  if (call.magnitude > 0 && is_large && takes_any_magnitude(*port.declared, port.type))
    allowed.low = -(allowed.high = call.magnitude);
  if (!call.thresholds.empty()) role.thresholds = {call.thresholds.begin(), call.thresholds.end()};
  Tensor tensor = guards.poisoned(port, call.poison);
  const auto draw = [&](const Tensor& part) {
    fill(part, allowed, role, call.distribution, Random(call.seed).fork(port.stream));
  };
  call.rotates_lines && !role.pivots ? fill_by_rotating(tensor, role.axis, draw) : draw(tensor);
  return tensor;
}

std::vector<Tensor> laid_inputs(const Graph& graph, const Ports& ports, const Case& call,
                                Guards& guards, const std::set<size_t>& left_out) {
  std::map<NodeId, InputRole> roles = input_roles(graph, ports, call.dims);
  std::vector<Tensor> tensors;
  for (size_t position = 0; position < ports.size() && ports[position].is_input(); ++position) {
    const Port& port = ports[position];
    const auto given = call.inputs.find(position);
    if (left_out.contains(position)) {
      tensors.push_back({port.type, port.shape, port.strides});
    } else if (given != call.inputs.end() && call.borrows_inputs) {
      tensors.push_back(as_declared(graph, position, given->second, call.dims));
    } else if (given != call.inputs.end()) {
      copy_elements(given->second, tensors.emplace_back(guards.poisoned(port, call.poison)));
    } else {
      tensors.push_back(drawn_input(graph, port, position, roles[port.node], call, guards));
    }
  }
  if (call.step) return tensors;
  relate_sections(graph, call.dims, call.distribution, call.seed, call.inputs, tensors);
  GivenInputs all;
  std::set<size_t> generated;
  for (size_t position = 0; position < tensors.size(); ++position) {
    all[position] = tensors[position];
    if (!call.inputs.contains(position) && has_structure(graph, position))
      generated.insert(position);
  }
  conform(graph, call, all, generated, true);
  return tensors;
}

std::vector<Tensor> laid_inputs(const Graph& graph, const Case& call) {
  Guards unwatched;
  return laid_inputs(graph, ports_of(graph, call), call, unwatched);
}

Case with_inputs(const Graph& graph, const Ports& ports, Case call) {
  if (call.mode != Mode::whole) return call;
  Guards unwatched;
  const std::vector<Tensor> laid = laid_inputs(graph, ports, call, unwatched);
  for (size_t position = 0; position < laid.size(); ++position) {
    if (!graph[ports[position].node].domain.has_handles())
      call.inputs[position] = dense_copy(laid[position]);
  }
  call.borrows_inputs = false;
  return call;
}

long double nearest_allowed(const Allowed& allowed, const InputRole& role, Type type,
                            long double value) {
  long double low = is_float(type) ? allowed.low : std::ceil(allowed.low);
  long double high = allowed.high;
  if (role.index_limit) {
    low = std::max(low, 0.0L);
    high = std::min<long double>(high, *role.index_limit - 1);
  }
  return oracle::cast_value(std::max(low, std::min(value, high)), type);
}

std::optional<Case> cropped(const Graph& graph, const Ports& ports, Case call,
                            const DimValues& dims, bool keeps_the_end) {
  call.dims = dims;
  std::map<NodeId, InputRole> roles = input_roles(graph, ports, dims);
  for (auto& [position, tensor] : call.inputs) {
    const Port& port = ports[position];
    const Extents& shape = port.shape;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const int64_t cut = tensor.shape[axis] - shape[axis];
      if (cut < 0) return std::nullopt;
      if (keeps_the_end && element_count(shape) > 0)
        tensor.data += cut * tensor.strides[axis] * byte_size(tensor.type);
    }
    tensor.shape = shape;
    tensor = dense_copy(tensor);
    if (graph[port.node].domain.has_handles()) continue;
    // A range, or what an index may be, can follow a dim.
    const Allowed allowed = allowed_values(graph, port, dims);
    const InputRole& role = roles[port.node];
    for (int64_t at = 0; at < tensor.count() && (allowed.declared || role.index_limit); ++at) {
      const auto value = oracle::value_at<long double>(tensor, at);
      if (std::isfinite(value) && (port.declared == nullptr || !is_special(*port.declared, value)))
        oracle::store_value(tensor, at, nearest_allowed(allowed, role, tensor.type, value));
    }
  }
  return call;
}

}  // namespace assay
