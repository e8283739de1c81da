#include "runtime/inputs/inputs.h"

#include "formats/tensors/npy.h"
#include "formats/tensors/safetensors.h"
#include "oracle/encoding.h"
#include "runtime/inputs/exact_values.h"
#include "runtime/inputs/promises.h"
#include "support/text.h"

namespace assay {
namespace {

[[noreturn]] void fail_at(const Graph& graph, const Input& input, const std::string& cause) {
  throw Error(graph.source, input.place, cause);
}

/// The quick way, for dense f32.
bool are_within(const Tensor& tensor, long double low, long double high) {
  auto least = static_cast<float>(low);
  auto greatest = static_cast<float>(high);
  if (least < low) least = std::nextafter(least, HUGE_VALF);
  if (greatest > high) greatest = std::nextafter(greatest, -HUGE_VALF);
  int within = 1;
  for (int64_t at = 0, count = tensor.count(); at < count; ++at) {
    const auto value = tensor.read<float>(at);
    within &= static_cast<int>(least <= value) & static_cast<int>(value <= greatest);
  }
  return within != 0;
}

void check_values(const Graph& graph, const Input& input, const Tensor& tensor,
                  const DimValues& dims) {
  // Which of its elements count depends on the other inputs.
  if (input.garbage) return;
  if (const std::string cause = broken_promise(input, tensor, dims); !cause.empty()) {
    fail_at(graph, input,
            fmt::format("'{}' is declared {}, but {}", input.name,
                        join(input.promises.words(), " "), cause));
  }
  if (!input.range && tensor.type != Type::boolean) return;
  if (graph[input.node].domain.has_handles()) return check_exact_range(graph, input, tensor, dims);
  long double low = 0;
  long double high = 1;
  if (input.range) {
    // 0.1 has no f32, and a file that holds the nearest one is within 0..0.1.
    const auto outward = [&](const Limit& limit, auto pick) {
      const long double value = limit.value(dims);
      return is_float(tensor.type) ? pick(value, oracle::cast_value(value, tensor.type)) : value;
    };
    low = outward(input.range->first, [](long double a, long double b) { return std::min(a, b); });
    high =
        outward(input.range->second, [](long double a, long double b) { return std::max(a, b); });
    if (tensor.type == Type::boolean) high = std::min(high, 1.0L);
  }
  if (tensor.type == Type::f32 && tensor.is_dense() && are_within(tensor, low, high)) return;
  Cursor cursor(tensor.shape, tensor.strides);
  for (int64_t i = 0, count = tensor.count(); i < count; ++i, cursor.advance()) {
    const auto value = oracle::value_at<long double>(tensor, cursor.offset());
    if ((low <= value && value <= high) || is_special(input, value)) continue;
    fail_at(graph, input,
            fmt::format("{}{} is {}, outside the declared {}..{}", input.name,
                        extents_text(indices_of(i, tensor.shape)),
                        oracle::value_text(value, tensor.type), static_cast<double>(low),
                        static_cast<double>(high)));
  }
}

bool is_used_beyond_strides(const Graph& graph, int dim) {
  const auto mentions = [&](const Size& size) { return size.mentions(dim); };
  const auto is_its_value = [&](NodeId id) {
    return graph[id].op == Op::size && mentions(graph[id].size());
  };
  const auto uses = [&](const Node& node) {
    return (node.op == Op::slice && mentions(node.slice().start)) ||
           std::ranges::any_of(node.shape, mentions) ||
           std::ranges::any_of(node.operands, is_its_value);
  };
  return std::ranges::any_of(graph.nodes, uses) ||
         std::ranges::any_of(graph.outputs, is_its_value, &Output::node);
}

}  // namespace

void give_input(GivenInputs& given, const Graph& graph, const std::string& name, Tensor tensor,
                const std::string& origin) {
  auto input = std::ranges::find(graph.inputs, name, &Input::name);
  // A model's own name comes first, since two of them may have been spelled alike.
  if (const auto aliased = std::ranges::find(graph.inputs, name, &Input::alias);
      aliased != graph.inputs.end() && !name.empty())
    input = aliased;
  if (input == graph.inputs.end()) {
    fail("{} has no input '{}'; its inputs are {}", graph.source.name, printable(name),
         printable(join(graph.inputs, ", ", [](const Input& each) { return each.name; }), 400));
  }
  const auto position = static_cast<size_t>(input - graph.inputs.begin());
  if (const Node& node = graph[input->node]; node.domain.is_exact()) {
    if (!is_integer(tensor.type) && tensor.type != Type::boolean) {
      fail_at(graph, *input,
              fmt::format("input '{}' is {}, but {} holds {}, not integers", name, node.type_name(),
                          origin, name_of(tensor.type)));
    }
    try {
      tensor = from_integers(graph, *input, tensor);
    } catch (const Error& error) {
      fail_at(graph, *input, fmt::format("{}: {}", origin, error.what()));
    }
    return give_stored(given, graph, position, tensor);
  }
  const Type held = graph[input->node].type;
  const Type declared = input->complex ? complex_type(held) : held;
  if (is_stored_as(declared, tensor.type)) {
    const auto narrow = as_narrow(tensor, declared);
    if (!narrow)
      fail_at(graph, *input,
              fmt::format("input '{0}' is {2}, but {1} holds {3} values that are not exactly {2}",
                          name, origin, name_of(declared), name_of(tensor.type)));
    tensor = *narrow;
  }
  // NumPy saves all of these as one type of raw bytes.
  const bool is_raw_byte =
      declared > Type::f8e5m2 && (is_minifloat(declared) || is_nibble(declared));
  if (is_raw_byte && tensor.type == Type::f8e4m3 && origin.ends_with(".npy"))
    tensor.type = declared;
  if (tensor.type != declared) {
    fail_at(graph, *input,
            fmt::format("input '{}' is {}, but {} holds {}", name, name_of(declared), origin,
                        name_of(tensor.type)));
  }
  give_stored(given, graph, position, input->complex ? as_pairs(tensor) : tensor);
}

void give_stored(GivenInputs& given, const Graph& graph, size_t position, const Tensor& tensor) {
  if (!given.emplace(position, tensor).second)
    fail("input '{}' is given twice", graph.inputs[position].name);
}

void give_weights(GivenInputs& given, const Graph& graph, const std::string& path) {
  const WeightsFile weights(path);
  bool any = false;
  for (size_t position = 0; position < graph.inputs.size(); ++position) {
    const Input& input = graph.inputs[position];
    const std::string& name = input.weight_name.empty() ? input.name : input.weight_name;
    any = any || weights.has(name);
    if (given.contains(position)) continue;
    if (weights.has(name)) {
      give_input(given, graph, input.name, weights.tensor(name), path);
    } else if (!input.weight_name.empty()) {
      fail_at(graph, input,
              fmt::format("{} has no tensor '{}'{}", path, printable(name),
                          suggestion(name, weights.names())));
    }
  }
  if (!any)
    fail("{} holds no input of {}; name a tensor with: input NAME: ... from \"TENSOR\"", path,
         graph.source.name);
}

void give_own_weights(GivenInputs& given, const Specification& specification) {
  const Graph& graph = specification.graph;
  for (size_t position = 0; position < graph.inputs.size(); ++position) {
    const Input& input = graph.inputs[position];
    const auto own = specification.weights.find(input.name);
    if (own == specification.weights.end()) continue;
    const Tensor tensor = input.complex ? as_pairs(own->second) : own->second;
    const Tensor& held = given.emplace(position, tensor).first->second;
    if (held.data != tensor.data && (held.shape != tensor.shape || !same_bits(held, tensor)))
      fail("{} was read for one value of '{}', and cannot take another", graph.source.name,
           printable(input.alias));
  }
}

FixedDims dims_from(const Graph& graph, const GivenInputs& given,
                    const std::map<std::string, int64_t>& named) {
  std::map<size_t, Extents> shapes;
  for (const auto& [position, tensor] : given) shapes[position] = tensor.shape;
  return fix_dims(graph, named, shapes);
}

DimValues dims_to_run(const Graph& graph, const GivenInputs& given, const FixedDims& fixed) {
  for (size_t position = 0; position < graph.inputs.size(); ++position) {
    const Input& input = graph.inputs[position];
    if (!given.contains(position)) {
      fail_at(graph, input,
              fmt::format("input '{0}' is not given; pass --input {0}=FILE.npy or --weights",
                          input.name));
    }
  }
  for (size_t position = 0; position < fixed.size(); ++position) {
    const Dim& dim = graph.dims[position];
    if (!fixed[position] && is_used_beyond_strides(graph, static_cast<int>(position))) {
      throw Error(graph.source, dim.place,
                  fmt::format("no input settles '{0}'; pass --dim {0}=N", dim.name));
    }
  }
  // Small strides, but large enough to keep elements apart if any are.
  DimValues dims = nearest_dims(graph, fixed, DimValues(fixed.size(), 0));
  const auto overlaps = [&](const auto& end) {
    return may_overlap(evaluate(graph[end.node].shape, dims), evaluate(end.layout.strides, dims));
  };
  for (int64_t wanted = 1; contains(fixed, std::nullopt) && wanted < (int64_t{1} << 32) &&
                           (std::any_of(graph.inputs.begin(), graph.inputs.end(), overlaps) ||
                            std::any_of(graph.outputs.begin(), graph.outputs.end(), overlaps));
       wanted *= 2) {
    dims = nearest_dims(graph, fixed, DimValues(fixed.size(), wanted));
  }
  check_dims(graph, dims);
  return dims;
}

Tensor as_declared(const Graph& graph, size_t position, const Tensor& tensor,
                   const DimValues& dims) {
  const Input& input = graph.inputs[position];
  check_values(graph, input, tensor, dims);
  const Extents strides = evaluate(input.layout.strides, dims);
  if (tensor.has_layout(strides) && !graph.is_overwritten(position)) return tensor;
  Tensor laid = allocate(tensor.type, tensor.shape, strides);
  copy_elements(tensor, laid);
  if (may_overlap(tensor.shape, strides) && !same_bits(tensor, laid)) {
    fail_at(
        graph, input,
        fmt::format("the strides {} make elements of '{}' share memory, but the given ones differ",
                    extents_text(strides), input.name));
  }
  return laid;
}

Tensor as_lent(const Graph& graph, size_t position, const Tensor& tensor, const DimValues& dims) {
  const Input& input = graph.inputs[position];
  check_values(graph, input, tensor, dims);
  const Extents strides = evaluate(input.layout.strides, dims);
  if (!tensor.has_layout(strides)) {
    fail_at(graph, input,
            fmt::format("'{}' is overwritten in place, so its strides must be {}, and not {}",
                        input.name, extents_text(strides), extents_text(tensor.strides)));
  }
  return tensor;
}

void require_apart(const Graph& graph, const std::vector<Tensor>& inputs,
                   const std::set<size_t>& lent) {
  std::vector<std::tuple<const std::byte*, const std::byte*, size_t>> spans;
  for (size_t position = 0; position < inputs.size() && !lent.empty(); ++position) {
    const Tensor& tensor = inputs[position];
    if (tensor.data == nullptr || tensor.count() == 0) continue;
    const MemorySpan bytes = tensor.byte_span();
    spans.emplace_back(tensor.data + bytes.first, tensor.data + bytes.last, position);
  }
  std::ranges::sort(spans);
  for (auto one = spans.begin(); one != spans.end(); ++one) {
    for (auto other = one + 1; other != spans.end() && get<0>(*other) < get<1>(*one); ++other) {
      const auto [first, second] = lent.contains(get<2>(*one))
                                       ? std::pair(get<2>(*one), get<2>(*other))
                                       : std::pair(get<2>(*other), get<2>(*one));
      if (!lent.contains(first)) continue;
      fail_at(
          graph, graph.inputs[first],
          fmt::format("'{}' is overwritten in place, so its memory may not overlap that of '{}'",
                      graph.inputs[first].name, graph.inputs[second].name));
    }
  }
}

std::vector<Tensor> allocate_outputs(const Graph& graph, const DimValues& dims) {
  std::vector<Tensor> outputs;
  outputs.reserve(graph.outputs.size());
  for (const Output& output : graph.outputs) {
    outputs.push_back(output.into ? Tensor{}
                                  : allocate(output.type, evaluate(graph[output.node].shape, dims),
                                             evaluate(output.layout.strides, dims)));
  }
  return outputs;
}

Tensor as_delivered(const Graph& graph, size_t position, Tensor output) {
  if (graph.outputs[position].complex) return as_complex(output);
  if (graph[graph.outputs[position].node].op != Op::nonzero) return output;
  int64_t& rows = output.shape[0];
  while (rows > 0 && output.read<int64_t>((rows - 1) * output.strides[0]) < 0) --rows;
  return output;
}

}  // namespace assay
