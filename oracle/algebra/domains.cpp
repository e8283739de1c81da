#include "oracle/algebra/domains.h"

#include "oracle/algebra/elimination.h"
#include "oracle/encoding.h"
#include "oracle/oracle.h"
#include "support/parallel.h"
#include "support/text.h"

namespace assay::oracle {
namespace {

using enum Primitive;

/// A dense tensor, seen as [outer, extent, inner] about one axis.
struct AxisLines {
  int64_t extent;
  int64_t inner = 1;
  int64_t count = 1;

  AxisLines(const Extents& shape, size_t axis) : extent(shape[axis]) {
    for (size_t other = 0; other < shape.size(); ++other) {
      if (other > axis) inner *= shape[other];
      if (other != axis) count *= shape[other];
    }
  }

  [[nodiscard]] int64_t at(int64_t line, int64_t index) const {
    return (line / inner * extent + index) * inner + line % inner;
  }
};

mpz_class integer_at(const Tensor& tensor, int64_t offset) {
  const WideInt value = wrapped(tensor.bits(offset), tensor.type);
  return value < 0 ? mpz_class(static_cast<int64_t>(value))
                   : mpz_class(static_cast<uint64_t>(value));
}

mpz_class floor_of(const mpq_class& number) {
  mpz_class floor;
  mpz_fdiv_q(floor.get_mpz_t(), number.get_num_mpz_t(), number.get_den_mpz_t());
  return floor;
}

/// The primitives that only int and rational have.
RingElement ordered(const Ring& ring, Primitive primitive, const RingElement& a,
                    const RingElement& b) {
  if (primitive == maximum || primitive == minimum)
    return (Ring::compare(a, b) < 0) == (primitive == maximum) ? b : a;
  const mpq_class x = ring.lifted(a);
  switch (primitive) {
    case abs: return x < 0 ? ring.negate(a) : a;
    case floor: return ring.whole(floor_of(x));
    case remainder:
      if (ring.is_zero(b)) fail("the divisor is zero");
      return ring.subtract(a, ring.multiply(b, ring.whole(floor_of(x / ring.lifted(b)))));
    case sqrt:
      if (x < 0) fail("a negative integer has no square root");
      return mpz_class(::sqrt(x.get_num()));
    case log2:
      if (x < 1) fail("an integer below 1 has no logarithm");
      return mpz_class(mpz_sizeinbase(x.get_num_mpz_t(), 2) - 1);
    default: throw Bug("not a primitive of an exact domain");
  }
}

/// Computes one vertex from its operands.
class VertexEvaluator {
 public:
  VertexEvaluator(const Subgraph& subgraph, const Vertex& vertex, std::vector<Tensor> operands,
                  int threads)
      : subgraph_(subgraph),
        vertex_(vertex),
        node_(*vertex.node),
        operands_(std::move(operands)),
        threads_(threads),
        own_(ring_of(node_)),
        modulus_(node_.domain.word_modulus().value_or(0)) {
    for (const NodeId id : node_.operands) rings_.push_back(ring_of((*subgraph.graph)[id]));
  }

  Tensor run() {
    if (node_.is_index_map()) return mapped();
    for (Tensor& operand : operands_) {
      if (!operand.is_dense()) operand = dense_copy(operand);
    }
    result_ = allocate(node_.type, vertex_.shape);
    switch (node_.op) {
      case Op::constant: each([&](int64_t) { return constant(); }); break;
      case Op::cast: each([&](int64_t at) { return converted(at); }); break;
      case Op::elementwise: each([&](int64_t at) { return elementwise(at); }); break;
      case Op::reduce:
      case Op::scan: accumulate(); break;
      case Op::argsort: argsort(); break;
      case Op::contract: modulus_ != 0 ? contract_words() : contract_values(); break;
      case Op::concat: concatenate(); break;
      case Op::algebra: algebra(); break;
      default: ensure(node_.takes_index(), "an exact domain has this node"); indexed();
    }
    return result_;
  }

 private:
  [[nodiscard]] std::optional<Ring> ring_of(const Node& node) const {
    if (!node.domain.is_exact()) return std::nullopt;
    return Ring(node.domain, subgraph_.graph->values.get());
  }

  [[nodiscard]] RingElement value(size_t operand, int64_t at) const {
    return rings_[operand]->load(operands_[operand].bits(at));
  }

  /// In order, so that an error names the first element that has no result.
  template <class Element>
  void each(Element element) {
    for (int64_t at = 0, count = result_.count(); at < count; ++at) {
      try {
        result_.set_bits(at, element(at));
      } catch (const Error& error) {
        if (vertex_.shape.empty()) throw;
        fail("at {}: {}", extents_text(indices_of(at, vertex_.shape)), error.what());
      }
    }
  }

  [[nodiscard]] Tensor mapped() const {
    const Tensor& from = operands_[0];
    Tensor view = node_.op == Op::reshape && !from.is_dense() ? dense_copy(from) : from;
    view.shape = vertex_.shape;
    if (node_.op == Op::reshape) view.strides = dense_strides(view.shape);
    for (size_t axis = 0; axis < view.shape.size(); ++axis) {
      if (node_.op == Op::transpose)
        view.strides[axis] = from.strides[static_cast<size_t>(node_.permutation()[axis])];
      if (node_.op == Op::broadcast && from.shape[axis] == 1) view.strides[axis] = 0;
    }
    if (node_.op == Op::slice && view.count() > 0) {
      int64_t& stride = view.strides[vertex_.axis()];
      view.data += vertex_.size * stride * byte_size(view.type);
      if (view.shape[vertex_.axis()] > 1) stride *= node_.slice().step;
    }
    return view;
  }

  [[nodiscard]] uint64_t constant() const {
    return own_->store(own_->fraction(rational_in(node_.constant())));
  }

  [[nodiscard]] uint64_t converted(int64_t at) const {
    if (!rings_[0]) return own_->store(own_->whole(integer_at(operands_[0], at)));
    if (own_) return own_->store(own_->converted(*rings_[0], value(0, at)));
    mpz_class low_bits(rings_[0]->lifted(value(0, at)));
    mpz_fdiv_r_2exp(low_bits.get_mpz_t(), low_bits.get_mpz_t(), 64);
    return low_bits.get_ui();
  }

  [[nodiscard]] RingElement applied(Primitive primitive, const RingElement& a,
                                    const RingElement& b) const {
    const Ring& ring = *rings_[0];
    switch (primitive) {
      case add: return ring.add(a, b);
      case sub: return ring.subtract(a, b);
      case mul: return ring.multiply(a, b);
      case neg: return ring.negate(a);
      case div: return ring.divide(a, b);
      default: return ordered(ring, primitive, a, b);
    }
  }

  [[nodiscard]] uint64_t combined(Primitive primitive, uint64_t a, uint64_t b) const {
    if (modulus_ != 0) {
      if (primitive == add) return add_mod(a, b, modulus_);
      if (primitive == sub) return subtract_mod(a, b, modulus_);
      if (primitive == neg) return subtract_mod(0, a, modulus_);
      if (primitive == mul) return multiply_mod(a, b, modulus_);
    }
    return own_->store(applied(primitive, own_->load(a), own_->load(b)));
  }

  [[nodiscard]] bool holds(int64_t at) const {
    const Ring& ring = *rings_[0];
    if (node_.primitive() == lt) return Ring::compare(value(0, at), value(1, at)) < 0;
    if (node_.primitive() == le) return Ring::compare(value(0, at), value(1, at)) <= 0;
    const bool equal = ring.domain().kind == Domain::Kind::qp
                           ? ring.is_zero(ring.subtract(value(0, at), value(1, at)))
                           : operands_[0].bits(at) == operands_[1].bits(at);
    return equal == (node_.primitive() == eq);
  }

  [[nodiscard]] uint64_t elementwise(int64_t at) const {
    const uint64_t first = operands_[0].bits(at);
    if (node_.primitive() == where) return operands_[first != 0 ? 1 : 2].bits(at);
    if (is_comparison(node_.primitive())) return holds(at) ? 1 : 0;
    if (node_.primitive() != pow)
      return combined(node_.primitive(), first, operands_.back().bits(at));
    return own_->store(own_->power(value(0, at), rings_[1] ? std::get<mpz_class>(value(1, at))
                                                           : integer_at(operands_[1], at)));
  }

  void accumulate() {
    const AxisLines lines(operands_[0].shape, vertex_.axis());
    const Reduction reduction = node_.op == Op::scan ? Reduction::sum : node_.reduction();
    const Primitive step = reduction == Reduction::sum       ? add
                           : reduction == Reduction::product ? mul
                           : reduction == Reduction::min     ? minimum
                                                             : maximum;
    for (int64_t line = 0; line < lines.count; ++line) {
      if (node_.op == Op::reduce && modulus_ == 0 && lines.extent > 0) {
        result_.set_bits(line, reduced(lines, line, step));
        continue;
      }
      uint64_t total = step == mul ? own_->store(own_->whole(1)) : 0;
      for (int64_t index = 0; index < lines.extent; ++index) {
        total = combined(step, total, operands_[0].bits(lines.at(line, index)));
        if (node_.op == Op::scan) result_.set_bits(lines.at(line, index), total);
      }
      if (node_.op == Op::reduce) result_.set_bits(line, total);
    }
  }

  /// Without putting the partial results in the table.
  [[nodiscard]] uint64_t reduced(const AxisLines& lines, int64_t line, Primitive step) const {
    RingElement total = value(0, lines.at(line, 0));
    int64_t winner = 0;
    for (int64_t index = 1; index < lines.extent; ++index) {
      const RingElement next = value(0, lines.at(line, index));
      if (step == maximum && Ring::compare(total, next) < 0) winner = index;
      total = applied(step, total, next);
    }
    return own_ ? own_->store(total) : static_cast<uint64_t>(winner);
  }

  void argsort() {
    const AxisLines lines(vertex_.shape, vertex_.axis());
    for (int64_t line = 0; line < lines.count; ++line) {
      std::vector<std::pair<mpq_class, int64_t>> keys;
      keys.reserve(static_cast<size_t>(lines.extent));
      for (int64_t index = 0; index < lines.extent; ++index)
        keys.emplace_back(rings_[0]->lifted(value(0, lines.at(line, index))), index);
      std::ranges::sort(keys, [](const auto& a, const auto& b) {
        return a.first == b.first ? a.second < b.second : a.first < b.first;
      });
      int64_t index = 0;
      for (const auto& key : keys) result_.write(lines.at(line, index++), key.second);
    }
  }

  /// `dot(left, right, length)` gives an element from the starts of a row and of a column.
  template <class Element, class Load, class Dot>
  void contract(Load load, Dot dot) {
    if (result_.count() == 0) return;
    const int64_t rows = vertex_.shape.rbegin()[1];
    const int64_t columns = vertex_.shape.back();
    const int64_t depth = operands_[0].shape.back();
    std::vector<Element> left(static_cast<size_t>(operands_[0].count()));
    std::vector<Element> right(static_cast<size_t>(operands_[1].count()));
    for (int64_t at = 0; at < std::ssize(left); ++at) left[at] = load(0, at);
    for (int64_t at = 0; at < std::ssize(right); ++at) {
      const int64_t column = at / (depth * columns) * columns + at % columns;
      right[column * depth + at / columns % depth] = load(1, at);
    }
    // A few rows share each column while it is in the cache.
    const int64_t grain = std::max<int64_t>(8, 4096 / (columns * depth + 1));
    parallel_for(result_.count() / columns, grain, threads_, [&](int64_t first, int64_t last, int) {
      for (int64_t column = 0; column < columns; ++column) {
        for (int64_t row = first; row < last; ++row) {
          const int64_t length = node_.is_causal() ? std::min(depth, row % rows + 1) : depth;
          result_.set_bits(row * columns + column,
                           dot(left.data() + row * depth,
                               right.data() + (row / rows * columns + column) * depth, length));
        }
      }
    });
  }

  void contract_words() {
    const auto load = [&](size_t side, int64_t at) { return operands_[side].bits(at); };
    const uint64_t n = modulus_;
    const auto carry_weight = static_cast<uint64_t>((~__uint128_t{0} % n + 1) % n);
    contract<uint64_t>(load, [=](const uint64_t* a, const uint64_t* b, int64_t length) {
      __uint128_t sum = 0;
      uint64_t carries = 0;
      for (int64_t k = 0; k < length; ++k)
        carries += __builtin_add_overflow(sum, __uint128_t{a[k]} * b[k], &sum) ? 1 : 0;
      return add_mod(static_cast<uint64_t>(sum % n), multiply_mod(carries, carry_weight, n), n);
    });
  }

  void contract_values() {
    const auto load = [&](size_t side, int64_t at) { return value(side, at); };
    contract<RingElement>(load, [&](const RingElement* a, const RingElement* b, int64_t length) {
      RingElement sum = own_->whole(0);
      for (int64_t k = 0; k < length; ++k) own_->add_product(sum, a[k], b[k]);
      return own_->store(sum);
    });
  }

  void concatenate() {
    Tensor window = result_;
    for (const Tensor& part : operands_) {
      if (part.count() == 0) continue;
      window.shape = part.shape;
      copy_elements(part, window);
      window.data +=
          part.shape[vertex_.axis()] * window.strides[vertex_.axis()] * byte_size(window.type);
    }
  }

  void indexed() {
    const Tensor& indices = operands_[1];
    const AxisLines table(operands_[0].shape, vertex_.axis());
    const AxisLines picked(node_.op == Op::gather ? vertex_.shape : operands_[2].shape,
                           vertex_.axis());
    if (node_.op != Op::gather) copy_elements(operands_[0], result_);
    for (int64_t line = 0; line < picked.count; ++line) {
      for (int64_t which = 0; which < picked.extent; ++which) {
        const int64_t own = picked.at(line, which);
        const WideInt index =
            wrapped(indices.bits(indices.shape.size() == 1 ? which : own), indices.type);
        if (index < 0 || index >= table.extent)
          fail_on_index(subgraph_, vertex_, index, table.extent);
        const int64_t named = table.at(line, static_cast<int64_t>(index));
        if (node_.op == Op::gather) {
          result_.set_bits(own, operands_[0].bits(named));
          continue;
        }
        const uint64_t source = operands_[2].bits(own);
        result_.set_bits(
            named, node_.op == Op::scatter ? source : combined(add, result_.bits(named), source));
      }
    }
  }

  void algebra() {
    const Ring& ring = *rings_[0];
    switch (node_.algebra()) {
      case Algebra::valuation:
        return each([&](int64_t at) { return ring.valuation(value(0, at)); });
      case Algebra::precision:
        return each([&](int64_t at) { return std::get<Padic>(value(0, at)).precision(); });
      case Algebra::padic_div:
        return each([&](int64_t at) {
          return ring.store(ring.padic_quotient(value(0, at), value(1, at)));
        });
      case Algebra::pack:
        return each([&](int64_t at) {
          Polynomial coefficients(static_cast<size_t>(node_.domain.exponent));
          at *= std::ssize(coefficients);
          for (uint64_t& coefficient : coefficients) coefficient = operands_[0].bits(at++);
          return own_->store(coefficients);
        });
      case Algebra::unpack:
        for (int64_t at = 0, to = 0; at < operands_[0].count(); ++at) {
          const RingElement element = value(0, at);
          for (const uint64_t each : std::get<Polynomial>(element)) result_.set_bits(to++, each);
        }
        return;
      default: eliminate(node_.algebra(), ring, operands_, result_);
    }
  }

  const Subgraph& subgraph_;
  const Vertex& vertex_;
  const Node& node_;
  std::vector<Tensor> operands_;
  int threads_;
  std::optional<Ring> own_;
  std::vector<std::optional<Ring>> rings_;  ///< Of the operands.
  uint64_t modulus_;                        ///< Of the result, if it is a word residue; else 0.
  Tensor result_;
};

/// A plain operand of a node in an exact domain, which is an integer or a bool.
Tensor plain_value(Subgraph subgraph, const Vertex& vertex, int threads) {
  subgraph.root = vertex.id;
  subgraph.type = vertex.node->type;
  Tensor result = allocate(subgraph.type, vertex.shape);
  compute(subgraph, ErrorModel(*subgraph.graph, {}), result, {.threads = threads});
  return result;
}

}  // namespace

bool involves_domains(const Subgraph& subgraph) {
  const Graph& graph = *subgraph.graph;
  if (std::ranges::none_of(graph.nodes, &Domain::is_exact, &Node::domain)) return false;
  return std::ranges::any_of(vertices_of(subgraph), [&](const Vertex& vertex) {
    return vertex.leaf == nullptr && graph.involves_domain(vertex.id);
  });
}

bool is_beyond_words(const Graph& graph, NodeId id) {
  const auto has_handles = [&](NodeId each) { return graph[each].domain.has_handles(); };
  return graph[id].op == Op::algebra || has_handles(id) ||
         std::ranges::any_of(graph[id].operands, has_handles);
}

Subgraph with_domains_computed(const Subgraph& subgraph, int threads, Portion portion) {
  const Graph& graph = *subgraph.graph;
  const std::vector<Vertex> vertices = vertices_of(subgraph);
  std::vector<bool> wanted(vertices.size(), portion == Portion::all);
  std::vector<int> readers(vertices.size());
  for (size_t at = vertices.size(); at-- > 0;) {
    if (vertices[at].leaf == nullptr && is_beyond_words(graph, vertices[at].id)) wanted[at] = true;
    for (const size_t operand : vertices[at].operands) {
      if (wanted[at] || (portion == Portion::factors && vertices[at].node->op == Op::contract))
        wanted[operand] = true;
      ++readers[operand];
    }
  }
  Subgraph rest = subgraph;
  for (size_t at = 0; at < vertices.size(); ++at) {
    const Vertex& vertex = vertices[at];
    if (!wanted[at] || vertex.leaf != nullptr || !graph.involves_domain(vertex.id)) continue;
    std::vector<Tensor> operands;
    for (const size_t operand : vertex.operands) {
      const Vertex& source = vertices[operand];
      if (!rest.leaves.contains(source.id)) {
        Tensor computed = plain_value(rest, source, threads);
        rest.leaves[source.id] = std::move(computed);
      }
      operands.push_back(rest.leaves[source.id]);
      if (--readers[operand] == 0) rest.leaves.erase(source.id);
    }
    try {
      rest.leaves[vertex.id] =
          VertexEvaluator(subgraph, vertex, std::move(operands), threads).run();
    } catch (const DomainError&) {
      throw;
    } catch (const Error& error) {
      const std::string& origin = vertex.node->origin;
      throw DomainError(graph.source, vertex.node->place,
                        fmt::format("{}: {}", origin.empty() ? "cast" : origin, error.what()));
    }
  }
  return rest;
}

}  // namespace assay::oracle
