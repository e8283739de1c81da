#include "formats/models/known_values.h"

#include <charconv>
#include <cmath>

#include "graph/dims.h"

namespace assay::models {
namespace {

using Numbers = std::vector<KnownNumber>;
using enum Primitive;

constexpr int64_t most_elements = 64;

/// What cannot be worked out is thrown, as an overflow of a size is.
template <class Known>
Known certain(const std::optional<Known>& value) {
  if (!value) fail("it is not known");
  return *value;
}

Size whole(const KnownNumber& number) {
  const Size* size = std::get_if<Size>(&number);
  return certain(size != nullptr ? std::optional(*size) : std::nullopt);
}

Size truth(bool holds) { return holds ? 1 : 0; }

KnownNumber on_reals(Primitive primitive, double a, double b) {
  switch (primitive) {
    case add: return a + b;
    case sub: return a - b;
    case mul: return a * b;
    case div: return a / b;
    case neg: return -a;
    case abs: return std::abs(a);
    case square: return a * a;
    case floor: return std::floor(a);
    case eq: return truth(a == b);
    case ne: return truth(a != b);
    case lt: return truth(a < b);
    case le: return truth(a <= b);
    case promote: return a;
    default: return certain<KnownNumber>({});
  }
}

KnownNumber on_wholes(const Graph& graph, Primitive primitive, const Size& a, const Size& b) {
  const auto is_negative = [&](const Size& size) {
    if (is_always_negative(graph, size)) return true;
    return certain(is_never_negative(graph, size) ? std::optional(false) : std::nullopt);
  };
  const auto differ = [&] { return a != b && (is_negative(a - b) || is_negative(b - a)); };
  const auto magnitude = [&](const Size& size) { return is_negative(size) ? 0 - size : size; };
  switch (primitive) {
    case add: return a + b;
    case sub: return a - b;
    case mul: return a * b;
    case square: return a * a;
    case neg: return 0 - a;
    case abs: return magnitude(a);
    case div:
      return floor_div(magnitude(a), magnitude(b)) * (is_negative(a) == is_negative(b) ? 1 : -1);
    case remainder: return a - b * floor_div(a, b);
    case minimum:
      return is_never_negative(graph, b - a) ? a : is_never_negative(graph, a - b) ? b : min(a, b);
    case maximum:
      return is_never_negative(graph, b - a) ? b : is_never_negative(graph, a - b) ? a : max(a, b);
    case eq: return truth(!differ());
    case ne: return truth(differ());
    case lt: return truth(is_negative(a - b));
    case le: return truth(!is_negative(b - a));
    case bitwise_and: return Size(certain(a.constant()) & certain(b.constant()));
    case bitwise_or: return Size(certain(a.constant()) | certain(b.constant()));
    case bitwise_xor: return Size(certain(a.constant()) ^ certain(b.constant()));
    default: return certain<KnownNumber>({});
  }
}

/// As the node's type holds it.
KnownNumber stored(const Node& node, const KnownNumber& number) {
  if (node.literal) return number;
  if (node.type == Type::boolean) return truth(certain(real_of(number)) != 0);
  if (node.type == Type::f64) return certain(real_of(number));
  if (node.type == Type::f32) return double{static_cast<float>(certain(real_of(number)))};
  if (!is_integer(node.type)) return certain<KnownNumber>({});
  const double* real = std::get_if<double>(&number);
  if (real != nullptr && *real == -0x1p63 && node.type == Type::i64) return number;
  if (real != nullptr && !(std::abs(*real) < 0x1p53)) return certain<KnownNumber>({});
  const Size size = real != nullptr ? static_cast<int64_t>(*real) : whole(number);
  const auto fixed = size.constant();
  const bool fits = fixed ? *fixed >= least_value(node.type) && *fixed <= greatest_value(node.type)
                          : node.type == Type::i64 || node.type == Type::i32;
  return certain(fits ? std::optional(size) : std::nullopt);
}

KnownNumber constant_in(const std::string& text) {
  int64_t value = 0;
  const auto [end, problem] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (problem == std::errc() && end == text.data() + text.size()) return Size(value);
  return nearest_value<double>(text);
}

Extents extents_of(const Node& node) {
  Extents extents;
  for (const Size& size : node.shape) extents.push_back(certain(size.constant()));
  return extents;
}

class Evaluation {
 public:
  Evaluation(const Graph& graph, const Node& node, const std::vector<KnownValue>& earlier)
      : graph_(graph), node_(node), sources_(node.sources()), earlier_(earlier) {}

  [[nodiscard]] Numbers all() const {
    const Extents shape = extents_of(node_);
    if (element_count(shape) > most_elements) return certain<Numbers>({});
    Numbers numbers;
    for (int64_t position = 0; position < element_count(shape); ++position)
      numbers.push_back(stored(node_, element(position, indices_of(position, shape))));
    return numbers;
  }

 private:
  [[nodiscard]] Extents shape(size_t operand) const {
    return extents_of(graph_[sources_[operand]]);
  }

  [[nodiscard]] KnownNumber at(size_t operand, int64_t position) const {
    const std::optional<Numbers>& numbers = earlier_[sources_[operand]].numbers;
    return numbers ? numbers->at(position) : certain<KnownNumber>({});
  }

  [[nodiscard]] KnownNumber at(size_t operand, const Extents& indices) const {
    const Extents extents = shape(operand);
    for (size_t axis = 0; axis < extents.size(); ++axis) {
      if (indices[axis] < 0 || indices[axis] >= extents[axis]) return certain<KnownNumber>({});
    }
    return at(operand, offset_at(indices, dense_strides(extents)));
  }

  [[nodiscard]] KnownNumber applied(Primitive primitive, const KnownNumber& a,
                                    const KnownNumber& b) const {
    if (is_float(graph_[sources_[0]].type) || primitive == promote)
      return on_reals(primitive, certain(real_of(a)), certain(real_of(b)));
    return on_wholes(graph_, primitive, whole(a), whole(b));
  }

  [[nodiscard]] KnownNumber reduced(Extents indices) const {
    constexpr std::array primitives = {add, maximum, minimum, where, mul};
    KnownNumber total = at(0, indices);
    while (++indices[node_.axis()] < shape(0)[node_.axis()])
      total = applied(primitives.at(static_cast<size_t>(node_.reduction())), total, at(0, indices));
    return node_.reduction() == Reduction::argmax ? certain<KnownNumber>({}) : total;
  }

  [[nodiscard]] KnownNumber element(int64_t position, Extents indices) const {
    switch (node_.op) {
      case Op::constant: return constant_in(node_.constant());
      case Op::size: return node_.size();
      case Op::iota: return Size(indices[node_.axis()]);
      case Op::cast:
      case Op::reshape: return at(0, position);
      case Op::elementwise:
        if (node_.primitive() == where) return at(whole(at(0, position)) != 0 ? 1 : 2, position);
        return applied(node_.primitive(), at(0, position), at(sources_.size() - 1, position));
      case Op::reduce: return reduced(indices);
      case Op::transpose: {
        Extents source = indices;
        for (size_t i = 0; i < indices.size(); ++i) source[node_.permutation()[i]] = indices[i];
        return at(0, source);
      }
      case Op::broadcast:
        for (size_t i = 0; i < indices.size(); ++i) indices[i] %= shape(0)[i];
        return at(0, indices);
      case Op::slice:
        indices[node_.axis()] =
            certain(node_.slice().start.constant()) + indices[node_.axis()] * node_.slice().step;
        return at(0, indices);
      case Op::concat: {
        size_t part = 0;
        while (indices[node_.axis()] >= shape(part)[node_.axis()])
          indices[node_.axis()] -= shape(part++)[node_.axis()];
        return at(part, indices);
      }
      case Op::gather:
        indices[node_.axis()] = certain(
            whole(at(1, shape(1).size() == 1 ? indices[node_.axis()] : position)).constant());
        return at(0, indices);
      default: return certain<KnownNumber>({});
    }
  }

  const Graph& graph_;
  const Node& node_;
  std::vector<NodeId> sources_;
  const std::vector<KnownValue>& earlier_;
};

}  // namespace

std::optional<double> real_of(const KnownNumber& number) {
  if (const double* real = std::get_if<double>(&number)) return *real;
  const auto fixed = std::get<Size>(number).constant();
  return fixed ? std::optional(static_cast<double>(*fixed)) : std::nullopt;
}

std::optional<Numbers> numbers_in(const Tensor& tensor) {
  if (tensor.count() > most_elements) return std::nullopt;
  Numbers numbers;
  for (int64_t position = 0; position < tensor.count(); ++position) {
    const int64_t offset = tensor.offset_of(position);
    const int unused = is_signed_integer(tensor.type) ? 64 - 8 * byte_size(tensor.type) : 0;
    if (tensor.type == Type::f32 || tensor.type == Type::f64) {
      numbers.emplace_back(tensor.type == Type::f32 ? tensor.read<float>(offset)
                                                    : tensor.read<double>(offset));
    } else if (is_float(tensor.type) || is_complex(tensor.type) ||
               (tensor.type == Type::u64 && tensor.bits(offset) > INT64_MAX)) {
      return std::nullopt;
    } else {
      const int64_t value = static_cast<int64_t>(tensor.bits(offset) << unused) >> unused;
      numbers.push_back(value == INT64_MIN ? KnownNumber(-0x1p63) : KnownNumber(Size(value)));
    }
  }
  return numbers;
}

const KnownValue& KnownValues::of(const Graph& graph, NodeId id) {
  constexpr size_t most_inputs = 16;
  while (std::ssize(nodes_) <= id) {
    const auto next = static_cast<NodeId>(nodes_.size());
    KnownValue found;
    for (const NodeId source : graph[next].sources())
      found.inputs.insert(nodes_[source].inputs.begin(), nodes_[source].inputs.end());
    try {
      if (found.inputs.size() > most_inputs) certain<KnownNumber>({});
      if (graph[next].op != Op::input) found.numbers = Evaluation(graph, graph[next], nodes_).all();
    } catch (const Error&) {
      while (found.inputs.size() > most_inputs) found.inputs.erase(found.inputs.begin());
    }
    nodes_.push_back(graph[next].op == Op::input ? inputs_[next] : std::move(found));
  }
  return nodes_[id];
}

}  // namespace assay::models
