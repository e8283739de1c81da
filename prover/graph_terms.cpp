#include "prover/graph_terms.h"

#include "graph/recurrence.h"
#include "oracle/encoding.h"
#include "oracle/reference/positions.h"
#include "prover/normal_form/algebra.h"
#include "symbolic/case_splits.h"
#include "symbolic/functions.h"

namespace assay::prover {
namespace {

using oracle::AlongAxis;
using oracle::Vertex;
using symbolic::applied;
using symbolic::Encoding;
using symbolic::no_term;
using symbolic::Operator;
using symbolic::Term;
using symbolic::TermTable;
using TermTensor = std::vector<Term>;

constexpr int64_t most_term_elements = 1 << 24;

std::vector<bool> nodes_behind(const Graph& graph, const std::vector<NodeId>& roots,
                               const std::set<NodeId>& leaves) {
  std::vector<bool> needed(graph.nodes.size());
  for (std::vector<NodeId> open = roots; !open.empty();) {
    const NodeId id = open.back();
    open.pop_back();
    if (needed[id]) continue;
    needed[id] = true;
    if (leaves.contains(id)) continue;
    for (const NodeId source : graph[id].sources()) open.push_back(source);
    if (graph[id].op != Op::recurrence) continue;
    open.insert(open.end(), graph[id].recurrence().body.begin(), graph[id].recurrence().body.end());
  }
  return needed;
}

class GraphTerms {
 public:
  GraphTerms(TermTable& terms, const ProofProblem& problem)
      : terms_(terms), graph_(problem.graph), values_(graph_.nodes.size()) {
    std::set<NodeId> leaves;
    for (size_t number = 0; number < problem.inputs.size(); ++number) {
      leaves.insert(problem.inputs[number].node);
      values_[problem.inputs[number].node] = input_terms(problem.inputs[number], number);
    }
    std::vector<NodeId> roots;
    roots.reserve(problem.outputs.size());
    for (const ProofOutput& output : problem.outputs) roots.push_back(output.node);
    const std::vector<bool> needed = nodes_behind(graph_, roots, leaves);
    for (NodeId id = 0; id < std::ssize(needed); ++id) {
      const Node& node = graph_[id];
      Vertex& vertex = vertices_.emplace_back(Vertex{id, &node});
      if (!needed[id] && node.op != Op::placeholder) continue;
      vertex.shape = evaluate(node.shape, problem.dims);
      if (const Size* size = node.size_attribute()) vertex.size = size->evaluate(problem.dims);
      for (const NodeId source : node.sources()) vertex.operands.push_back(source);
      if (!leaves.contains(id) && !node.is_in_a_body && node.op != Op::placeholder) compute(id);
    }
  }

  TermTensor output(const ProofOutput& output) {
    TermTensor made = values_[output.node];
    for (Term& term : made) term = cast(term, graph_[output.node].type, output.type);
    return made;
  }

 private:
  TermTensor constants_in(const Tensor& tensor) {
    TermTensor made;
    for (int64_t position = 0; position < tensor.count(); ++position) {
      const auto value = oracle::value_at<long double>(tensor, tensor.offset_of(position));
      made.push_back(is_float(tensor.type)
                         ? terms_.number(static_cast<double>(value), *encoding_of(tensor.type))
                         : terms_.integer(static_cast<symbolic::Whole>(value)));
    }
    return made;
  }

  TermTensor input_terms(const ProofInput& input, size_t number) {
    if (input.fixed) return constants_in(*input.fixed);
    TermTensor made;
    const int64_t first = footprint(input.shape, input.strides).first;
    Cursor cursor(input.shape, input.strides);
    for (int64_t left = element_count(input.shape); left > 0; --left, cursor.advance())
      made.push_back(terms_.make(Operator::input, number, cursor.offset() - first));
    return made;
  }

  Term constant(const std::string& text) {
    if (text.ends_with("inf") || text == "nan") return terms_.number(nearest_value<double>(text));
    if (text == "pi") return terms_.literal(text);
    const Rational value = rational_of(text);
    if (denominator(value) != 1 || abs(value) > rational_of(symbolic::Whole{1} << 64))
      return terms_.literal(text);
    return terms_.integer(static_cast<symbolic::Whole>(nearest_value<long double>(text)));
  }

  Term wrapped(Term term, Type type) {
    if (type == Type::boolean) return terms_.negation(terms_.equal(term, TermTable::zero));
    return is_float(type) ? term : terms_.wrap(term, bit_size(type), is_signed_integer(type));
  }

  Term cast(Term term, Type from, Type to) {
    if (from == to) return term;
    if (is_minifloat(to)) throw NoTerm{fmt::format("the graph rounds to {}", name_of(to))};
    if (!is_float(from) || !is_integer(to)) return wrapped(term, to);
    return clamped(terms_, applied(terms_, "trunc", term), {least_value(to), greatest_value(to)});
  }

  [[nodiscard]] std::optional<symbolic::Whole> whole(Term term) const {
    if (terms_[term].op != Operator::integer) return std::nullopt;
    return terms_[term].integer();
  }

  Term bitwise(Primitive primitive, Type type, Term a, Term b) {
    const int width = bit_size(type);
    if (primitive == Primitive::shift_left || primitive == Primitive::shift_right) {
      if (!whole(b)) return no_term;
      const int count = *whole(b) < 0 || *whole(b) > width ? width : static_cast<int>(*whole(b));
      return primitive == Primitive::shift_left ? terms_.shift_left(a, count)
                                                : terms_.shift_right(a, count);
    }
    if (whole(a)) std::swap(a, b);
    if (primitive == Primitive::bitwise_and && whole(b) > 0 && type != Type::boolean) {
      const auto mask = static_cast<uint64_t>(*whole(b));
      const int first = std::countr_zero(mask);
      if (const int length = std::countr_one(mask >> first); length == std::popcount(mask))
        return terms_.shift_left(terms_.wrap(terms_.shift_right(a, first), length, false), first);
    }
    const Term left = terms_.wrap(a, width, false);
    return applied(terms_, name_of(primitive).substr(std::size("bitwise")), left,
                   terms_.wrap(b, width, false));
  }

  Term primitive_term(const Node& node, Term a, Term b, Term c) {
    const Primitive primitive = node.primitive();
    const bool is_real = is_float(node.type);
    switch (primitive) {
      case Primitive::add: return with_selection_outside(terms_, terms_.add(a, b));
      case Primitive::sub: return terms_.subtract(a, b);
      case Primitive::mul: return terms_.multiply(a, b);
      case Primitive::div: return is_real ? terms_.divide(a, b) : truncated_quotient(terms_, a, b);
      case Primitive::neg: return terms_.negate(a);
      case Primitive::square: return terms_.multiply(a, a);
      case Primitive::maximum: return terms_.maximum(a, b);
      case Primitive::minimum: return terms_.minimum(a, b);
      case Primitive::remainder: {
        const Term times = is_real ? applied(terms_, "floor", terms_.divide(a, b))
                                   : terms_.make(Operator::quotient, a, b);
        return terms_.subtract(a, terms_.multiply(times, b));
      }
      case Primitive::eq: return terms_.equal(a, b);
      case Primitive::ne: return terms_.negation(terms_.equal(a, b));
      case Primitive::lt: return terms_.less(a, b);
      case Primitive::le: return terms_.negation(terms_.less(b, a));
      case Primitive::where: return terms_.select(a, b, c);
      case Primitive::promote: return a;
      case Primitive::bitcast: {
        const std::optional<Encoding> encoding = encoding_of(node.type);
        return encoding ? terms_.make(Operator::decoded, a, static_cast<uint32_t>(*encoding))
                        : no_term;
      }
      default: break;
    }
    if (is_bitwise(primitive)) return bitwise(primitive, node.type, a, b);
    if (!is_real && (primitive == Primitive::sqrt || is_transcendental(primitive))) return no_term;
    return applied(terms_, name_of(primitive), a, b);
  }

  Term elementwise(const Vertex& vertex, int64_t position) {
    const auto operand = [&](size_t at) {
      return at < vertex.operands.size() ? values_[vertex.operands[at]][position] : TermTable::zero;
    };
    const Node& node = *vertex.node;
    const Term term = primitive_term(node, operand(0), operand(1), operand(2));
    if (term == no_term) {
      throw NoTerm{fmt::format("the graph's {} in {} has no term", name_of(node.primitive()),
                               node.type_name())};
    }
    return terms_.range(term).is_within({0, 1}) ? term : wrapped(term, node.type);
  }

  Term reduce(const Vertex& vertex, int64_t position) {
    const AlongAxis place(vertex, position);
    const int64_t extent = vertices_[vertex.operands[0]].shape[vertex.axis()];
    const Reduction reduction = vertex.node->reduction();
    if (extent == 0) {
      return terms_.number(reduction == Reduction::sum       ? 0
                           : reduction == Reduction::product ? 1
                           : reduction == Reduction::min     ? HUGE_VAL
                                                             : -HUGE_VAL);
    }
    Term result = values_[vertex.operands[0]][place.position(0, extent)];
    Term winner = TermTable::zero;
    for (int64_t k = 1; k < extent; ++k) {
      const Term next = values_[vertex.operands[0]][place.position(k, extent)];
      if (reduction == Reduction::argmax) {
        const Term index = terms_.integer(k);
        winner = terms_.select(terms_.less(result, next), index, winner);
      }
      result = reduction == Reduction::sum       ? terms_.add(result, next)
               : reduction == Reduction::product ? terms_.multiply(result, next)
               : reduction == Reduction::min     ? terms_.minimum(result, next)
                                                 : terms_.maximum(result, next);
    }
    return reduction == Reduction::argmax ? winner : wrapped(result, vertex.node->type);
  }

  Term contract(const Vertex& vertex, int64_t position) {
    const int64_t columns = vertex.shape.back();
    const int64_t rows = vertex.shape[vertex.shape.size() - 2];
    const int64_t depth = vertices_[vertex.operands[0]].shape.back();
    const int64_t batch = position / columns / rows;
    const int64_t row = position / columns % rows;
    Term sum = TermTable::zero;
    for (int64_t k = 0; k < (vertex.node->is_causal() ? std::min(depth, row + 1) : depth); ++k) {
      const Term a = values_[vertex.operands[0]][(batch * rows + row) * depth + k];
      const Term b =
          values_[vertex.operands[1]][(batch * depth + k) * columns + position % columns];
      sum = terms_.add(sum, terms_.multiply(a, b));
    }
    return wrapped(sum, vertex.node->type);
  }

  /// Index number `which` on the line through `place`.
  Term index_at(const Vertex& vertex, const AlongAxis& place, int64_t which) {
    const Extents& indices = vertices_[vertex.operands[1]].shape;
    const Term index =
        values_[vertex.operands[1]]
               [indices.size() == 1 ? which : place.position(which, indices[vertex.axis()])];
    if (whole(index) &&
        (*whole(index) < 0 || *whole(index) >= vertices_[vertex.operands[0]].shape[vertex.axis()]))
      throw NoTerm{fmt::format("{} has an index that is out of range", vertex.node->origin)};
    return index;
  }

  Term along_axis(const Vertex& vertex, int64_t position, const TermTensor& earlier) {
    const AlongAxis place(vertex, position);
    const std::vector<size_t>& operands = vertex.operands;
    const auto extent_of = [&](size_t operand) { return vertices_[operand].shape[vertex.axis()]; };
    const auto read = [&](size_t operand, int64_t index) {
      return values_[operand][place.position(index, extent_of(operand))];
    };
    const Type type = vertex.node->type;
    switch (vertex.node->op) {
      case Op::iota: return terms_.integer(place.index);
      case Op::gather: {
        const Term index = index_at(vertex, place, place.index);
        if (whole(index)) return read(operands[0], static_cast<int64_t>(*whole(index)));
        Term chosen = read(operands[0], 0);
        for (int64_t k = 1; k < extent_of(operands[0]); ++k)
          chosen =
              terms_.select(terms_.equal(index, terms_.integer(k)), read(operands[0], k), chosen);
        return chosen;
      }
      case Op::scan:
        if (place.index == 0) return read(operands[0], 0);
        return wrapped(terms_.add(earlier[position - place.stride], read(operands[0], place.index)),
                       type);
      case Op::scatter:
      case Op::scatter_add: {
        Term held = read(operands[0], place.index);
        for (int64_t j = 0; j < extent_of(operands[2]); ++j) {
          const Term index = index_at(vertex, place, j);
          const Term hits = terms_.equal(index, terms_.integer(place.index));
          held = vertex.node->op == Op::scatter
                     ? terms_.select(hits, read(operands[2], j), held)
                     : terms_.add(held, terms_.select(hits, read(operands[2], j), TermTable::zero));
        }
        return wrapped(held, type);
      }
      default: {
        int64_t index = place.index;
        size_t part = 0;
        while (index >= extent_of(operands[part])) index -= extent_of(operands[part++]);
        return read(operands[part], index);
      }
    }
  }

  TermTensor recurrence(const Vertex& vertex) {
    const Recurrence& loop = vertex.node->recurrence();
    for (const auto& state : loop.states) values_[state.placeholder] = values_[state.initial];
    TermTensor stacked;
    for (int64_t step = 0; step < vertex.size; ++step) {
      for (const auto& [placeholder, source] : loop.sequences) {
        const int64_t count = element_count(vertices_[placeholder].shape);
        const auto first = values_[source].begin() + step * count;
        values_[placeholder].assign(first, first + count);
      }
      for (const NodeId id : loop.body) {
        if (graph_[id].op != Op::placeholder) compute(id);
      }
      if (loop.is_stacked)
        stacked.insert(stacked.end(), values_[loop.result].begin(), values_[loop.result].end());
      std::vector<TermTensor> next;
      next.reserve(loop.states.size());
      for (const auto& state : loop.states) next.push_back(values_[state.next]);
      for (size_t at = 0; at < next.size(); ++at) values_[loop.states[at].placeholder] = next[at];
    }
    return loop.is_stacked ? stacked : values_[loop.result];
  }

  Term element(const Vertex& vertex, int64_t position, const TermTensor& earlier) {
    const Node& node = *vertex.node;
    if (node.is_index_map() || node.op == Op::call)
      return values_[vertex.operands[0]][source_position(vertices_, vertex, position)];
    switch (node.op) {
      case Op::constant: return constant(node.constant());
      case Op::size: return terms_.integer(vertex.size);
      case Op::elementwise: return elementwise(vertex, position);
      case Op::cast:
        return cast(values_[vertex.operands[0]][position], graph_[node.operands[0]].type,
                    node.type);
      case Op::reduce: return reduce(vertex, position);
      case Op::contract: return contract(vertex, position);
      default: return along_axis(vertex, position, earlier);
    }
  }

  void compute(NodeId id) {
    const Vertex& vertex = vertices_[id];
    const int64_t count = element_count(vertex.shape);
    if (count > most_term_elements) throw symbolic::TooManyTerms{};
    TermTensor made = vertex.node->op == Op::table        ? constants_in(vertex.node->table())
                      : vertex.node->op == Op::recurrence ? recurrence(vertex)
                                                          : TermTensor();
    while (std::ssize(made) < count) made.push_back(element(vertex, std::ssize(made), made));
    values_[id] = std::move(made);
  }

  TermTable& terms_;
  const Graph& graph_;
  std::vector<Vertex> vertices_;  ///< One for each node.
  std::vector<TermTensor> values_;
};

}  // namespace

std::optional<Encoding> encoding_of(Type type) {
  constexpr std::array encodings = {Encoding::f64,  Encoding::f32,  Encoding::f16,
                                    Encoding::bf16, Encoding::e4m3, Encoding::e5m2};
  return type <= Type::f8e5m2 ? std::optional(encodings[static_cast<size_t>(type)]) : std::nullopt;
}

std::string lack_of_terms(const Graph& graph, const std::vector<NodeId>& roots,
                          const std::set<NodeId>& leaves) {
  const std::vector<bool> needed = nodes_behind(graph, roots, leaves);
  for (NodeId id = 0; id < std::ssize(needed); ++id) {
    const Node& node = graph[id];
    if (!needed[id]) continue;
    if (node.domain.is_exact()) return fmt::format("values of {} have no terms", node.type_name());
    if (node.tag.kind == Tag::Kind::mask) return "the graph leaves a dropout's mask to the kernel";
    const bool is_stored = leaves.contains(id) || std::ranges::count(roots, id) > 0;
    if ((is_float(node.type) && !encoding_of(node.type)) || (is_stored && is_nibble(node.type)))
      return fmt::format("values of {} have no terms", node.type_name());
    if (!leaves.contains(id) && (node.op == Op::argsort || node.op == Op::nonzero ||
                                 node.op == Op::factor || node.op == Op::algebra))
      return fmt::format("the graph's {} has no terms", node.origin);
  }
  return "";
}

std::vector<std::vector<Term>> graph_terms(TermTable& terms, const ProofProblem& problem) {
  GraphTerms all(terms, problem);
  std::vector<std::vector<Term>> outputs;
  outputs.reserve(problem.outputs.size());
  for (const ProofOutput& output : problem.outputs) outputs.push_back(all.output(output));
  return outputs;
}

}  // namespace assay::prover
