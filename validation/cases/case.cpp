#include "validation/cases/case.h"

#include "oracle/encoding.h"
#include "validation/cases/sections.h"

namespace assay::search {

uint64_t Port::poison_bits(Poison poison) const {
  const int bits = 8 * byte_size(type);
  const uint64_t top = poison == Poison::nan    ? 0xffffa5c3'a5c3a5c3
                       : poison == Poison::high ? 0x7aa5a5c3'a5c3a5c3
                                                : 0xfaa5a5c3'a5c3a5c3;
  // The low bits of a NaN are its payload.
  return (top >> (64 - bits)) ^ (access == harness::Direction::write ? 0x5a : 0x1c);
}

Tensor Port::poisoned(Poison poison) const {
  const MemorySpan held = span();
  const Tensor row = allocate(type, {held.last - held.first});
  const uint64_t bits = poison_bits(poison);
  for (int64_t offset = 0; offset < row.shape[0]; ++offset) row.set_bits(offset, bits);
  return {type, shape, strides, row.data - held.first * byte_size(type), row.owner};
}

std::vector<Port> ports_of(const Graph& graph, const DimValues& dims) {
  std::vector<Port> ports;
  const auto add = [&](const auto& end, Type type) -> Port& {
    return ports.emplace_back(Port{end.name, type, evaluate(graph[end.node].shape, dims),
                                   evaluate(end.layout.strides, dims), end.layout.alignment});
  };
  for (const Input& input : graph.inputs) add(input, graph[input.node].type);
  for (size_t position = 0; position < graph.outputs.size(); ++position) {
    const Output& output = graph.outputs[position];
    Port& port = output.into ? ports[*output.into] : add(output, output.type);
    port.access = output.into ? harness::Direction::update : harness::Direction::write;
    port.output = position;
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

std::map<NodeId, InputRole> input_roles(const Graph& graph, const DimValues& dims) {
  std::set<NodeId> roots;
  for (const Output& output : graph.outputs) roots.insert(output.node);
  return roles_of(graph, roots, {}, dims);
}

std::vector<Tensor> laid_inputs(const Graph& graph, const Call& call) {
  const std::vector<Port> ports = ports_of(graph, call.dims);
  std::map<NodeId, InputRole> roles = input_roles(graph, call.dims);
  std::vector<Tensor> tensors;
  for (const Input& input : graph.inputs) {
    const size_t position = tensors.size();
    const Tensor& tensor = tensors.emplace_back(ports[position].poisoned(call.poison));
    if (const auto given = call.inputs.find(position); given != call.inputs.end()) {
      copy_elements(given->second, tensor);
    } else {
      fill(tensor, allowed_values(graph, input, call.dims), roles[input.node], call.distribution,
           Random(call.seed).fork(position));
    }
  }
  relate_sections(graph, call.dims, call.distribution, call.seed, call.inputs, tensors);
  return tensors;
}

Call with_inputs(const Graph& graph, Call call) {
  if (call.mode != Mode::whole) return call;
  size_t position = 0;
  for (const Tensor& laid : laid_inputs(graph, call)) call.inputs[position++] = dense_copy(laid);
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

std::optional<Call> cropped(const Graph& graph, const Call& call, const DimValues& dims,
                            bool keeps_the_end) {
  Call smaller = call;
  smaller.dims = dims;
  std::map<NodeId, InputRole> roles = input_roles(graph, dims);
  for (auto& [position, tensor] : smaller.inputs) {
    const Input& input = graph.inputs[position];
    const Extents shape = evaluate(graph[input.node].shape, dims);
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const int64_t cut = tensor.shape[axis] - shape[axis];
      if (cut < 0) return std::nullopt;
      if (keeps_the_end && element_count(shape) > 0)
        tensor.data += cut * tensor.strides[axis] * byte_size(tensor.type);
    }
    tensor.shape = shape;
    tensor = dense_copy(tensor);
    // A range, or what an index may be, can follow a dim.
    const Allowed allowed = allowed_values(graph, input, dims);
    const InputRole& role = roles[input.node];
    for (int64_t at = 0; at < tensor.count() && (allowed.declared || role.index_limit); ++at) {
      const auto value = oracle::value_at<long double>(tensor, at);
      if (std::isfinite(value))
        oracle::store_value(tensor, at, nearest_allowed(allowed, role, tensor.type, value));
    }
  }
  return smaller;
}

}  // namespace assay::search
