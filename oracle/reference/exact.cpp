#include "oracle/reference/exact.h"

#include <functional>
#include <numeric>
#include <unordered_map>

#include "oracle/algebra/domains.h"
#include "oracle/encoding.h"
#include "oracle/recurrences.h"
#include "oracle/reference/number.h"
#include "oracle/reference/positions.h"

namespace assay::oracle {
namespace {

struct Element {
  size_t vertex;
  int64_t position;
};

Integer wrap(const Integer& value, Type type) {
  if (type == Type::boolean) return value != 0 ? 1 : 0;
  const Integer modulus = Integer(1) << bit_size(type);
  const Integer residue = (value % modulus + modulus) % modulus;
  return is_signed_integer(type) && residue * 2 >= modulus ? Integer(residue - modulus) : residue;
}

/// Before it wraps. None where it is undefined. A primitive of one operand ignores `y`.
std::optional<Integer> on_integers(Primitive primitive, Type type, const Integer& x,
                                   const Integer& y) {
  using Result = std::optional<Integer>;
  const int width = 8 * byte_size(type);
  const auto places = [&] { return y < 0 || y > width ? width : y.convert_to<int>(); };
  switch (primitive) {
    case Primitive::add: return x + y;
    case Primitive::sub: return x - y;
    case Primitive::mul: return x * y;
    case Primitive::div: return y == 0 ? Result() : x / y;
    case Primitive::remainder: return y == 0 ? Result() : (x % y + y) % y;
    case Primitive::neg: return -x;
    case Primitive::abs: return abs(x);
    case Primitive::square: return x * x;
    case Primitive::sqrt: return x < 0 ? Result() : sqrt(x);
    case Primitive::log2: return x <= 0 ? Result() : Integer(msb(x));
    case Primitive::pow: return y < 0 ? Result() : Integer(powm(x, y, Integer(1) << width));
    case Primitive::bitwise_and: return x & y;
    case Primitive::bitwise_or: return x | y;
    case Primitive::bitwise_xor: return x ^ y;
    case Primitive::shift_left: return x * (Integer(1) << places());
    case Primitive::shift_right: return x >> places();
    default: throw Bug("not a primitive of integers");
  }
}

Integer residue_of(const Integer& value, const Integer& modulus) {
  return (value % modulus + modulus) % modulus;
}

/// The same for word residues. It shares no arithmetic with the oracle's usual path.
std::optional<Integer> on_residues(Primitive primitive, const Integer& modulus, const Integer& x,
                                   const Integer& y) {
  if (primitive != Primitive::div && primitive != Primitive::pow)
    return residue_of(*on_integers(primitive, Type::u64, x, y), modulus);
  if (primitive == Primitive::pow && y >= 0) return Integer(powm(x, y, modulus));
  Integer inverse = primitive == Primitive::div ? y : x;
  if (mpz_invert(inverse.backend().data(), inverse.backend().data(), modulus.backend().data()) == 0)
    return std::nullopt;
  return primitive == Primitive::div ? x * inverse % modulus : Integer(powm(inverse, -y, modulus));
}

/// Every element of every vertex, computed on demand at one precision.
class Evaluator {
 public:
  BigArithmetic arithmetic;

  Evaluator(const Subgraph& subgraph, const std::vector<Vertex>& vertices, int precision)
      : arithmetic(precision), subgraph_(subgraph), vertices_(vertices), known_(vertices.size()) {}

  /// Graphs can be deeper than the stack: an element met too deep is thrown out, and done first.
  Number root(int64_t position) {
    constexpr size_t most_remembered = 4'000'000;
    if (std::exchange(remembered_, remembered_ % most_remembered) >= most_remembered) {
      for (auto& values : known_) values.clear();
    }
    for (std::vector<Element> wanted = {{vertices_.size() - 1, position}};;) {
      try {
        depth_ = 0;
        const Element element = wanted.back();
        Number result = value(element.vertex, element.position);
        wanted.pop_back();
        if (wanted.empty()) return result;
      } catch (const Element& deep) {
        wanted.push_back(deep);
      }
    }
  }

  Number cast(const Number& number, Type from, Type to) {
    if (!is_float(from) && !is_float(to)) return arithmetic.from(wrap(integer_of(number), to));
    return arithmetic.from(arithmetic.cast(number, to));
  }

 private:
  Number value(size_t at, int64_t position) {
    constexpr int deepest = 200;
    while (vertices_[at].leaf == nullptr && only_moves(*vertices_[at].node)) {
      position = source_position(vertices_, vertices_[at], position);
      at = vertices_[at].operands[0];
    }
    const Vertex& vertex = vertices_[at];
    if (vertex.leaf != nullptr) {
      return arithmetic.from(value_at<long double>(*vertex.leaf, vertex.leaf->offset_of(position)));
    }
    if (const auto found = known_[at].find(position); found != known_[at].end()) {
      return found->second;
    }
    if (++depth_ > deepest) throw Element{at, position};
    Number result = compute(at, position);
    --depth_;
    ++remembered_;
    known_[at].emplace(position, result);
    return result;
  }

  static bool only_moves(const Node& node) { return node.is_index_map() || node.op == Op::call; }

  Number whole(int64_t value) const { return arithmetic.from(static_cast<long double>(value)); }

  Number combine(const Vertex& vertex, Primitive primitive, const Number& a, const Number& b) {
    const Type type = vertex.node->type;
    if (is_float(type)) return arithmetic.combine(primitive, a, b);
    const auto modulus = vertex.node->domain.word_modulus();
    const auto result = modulus ? on_residues(primitive, *modulus, integer_of(a), integer_of(b))
                                : on_integers(primitive, type, integer_of(a), integer_of(b));
    if (!result) fail_on_integer(subgraph_, vertex);
    return arithmetic.from(wrap(*result, type));
  }

  bool holds(Primitive comparison, const Number& a, const Number& b) {
    if (is_nan(a) || is_nan(b)) return comparison == Primitive::ne;
    const int order = arithmetic.compare(a, b);
    switch (comparison) {
      case Primitive::eq: return order == 0;
      case Primitive::ne: return order != 0;
      case Primitive::lt: return order < 0;
      default: return order <= 0;
    }
  }

  Number elementwise(const Vertex& vertex, int64_t position) {
    const auto operand = [&](size_t i) { return value(vertex.operands[i], position); };
    const Primitive primitive = vertex.node->primitive();
    const Type type = vertex.node->type;
    const Number a = operand(0);
    if (primitive == Primitive::where) return operand(integer_of(a) != 0 ? 1 : 2);
    if (primitive == Primitive::bitcast) {
      const Type from = vertices_[vertex.operands[0]].node->type;
      const long double given = mpfr_get_ld(a.low, MPFR_RNDN);
      return arithmetic.from(is_float(from) ? static_cast<long double>(pattern_of(given, from))
                                            : value_of_pattern(static_cast<uint64_t>(given), type));
    }
    if (is_comparison(primitive)) return whole(holds(primitive, a, operand(1)) ? 1 : 0);
    if (primitive == Primitive::maximum || primitive == Primitive::minimum) {
      return arithmetic.extreme(primitive == Primitive::maximum, a, operand(1));
    }
    if (vertex.operands.size() == 2) return combine(vertex, primitive, a, operand(1));
    return is_float(type) ? arithmetic.apply(primitive, a) : combine(vertex, primitive, a, a);
  }

  Number reduce(const Vertex& vertex, int64_t position) {
    const AlongAxis place(vertex, position);
    const int64_t extent = vertices_[vertex.operands[0]].shape[vertex.axis()];
    const auto term = [&](int64_t k) {
      return value(vertex.operands[0], place.position(k, extent));
    };
    const Reduction reduction = vertex.node->reduction();
    if (extent == 0) {
      if (reduction == Reduction::sum) return whole(0);
      if (reduction == Reduction::product) return whole(1);
      return arithmetic.from(reduction == Reduction::min ? HUGE_VALL : -HUGE_VALL);
    }
    Number result = term(0);
    int64_t winner = 0;
    for (int64_t k = 1; k < extent; ++k) {
      const Number next = term(k);
      if (reduction == Reduction::sum) {
        result = combine(vertex, Primitive::add, result, next);
      } else if (reduction == Reduction::product) {
        result = combine(vertex, Primitive::mul, result, next);
      } else if (reduction != Reduction::argmax) {
        result = arithmetic.extreme(reduction == Reduction::max, result, next);
      } else if (!is_nan(result) && !holds(Primitive::le, next, result)) {
        result = next;
        winner = k;
      }
    }
    return reduction == Reduction::argmax ? whole(winner) : result;
  }

  Number contract(const Vertex& vertex, int64_t position) {
    const int64_t columns = vertex.shape.back();
    const int64_t rows = vertex.shape[vertex.shape.size() - 2];
    const int64_t depth = vertices_[vertex.operands[0]].shape.back();
    const int64_t batch = position / columns / rows;
    const int64_t row = position / columns % rows;
    const int64_t terms = vertex.node->is_causal() ? std::min(depth, row + 1) : depth;
    Number sum = whole(0);
    for (int64_t k = 0; k < terms; ++k) {
      const Number a = value(vertex.operands[0], (batch * rows + row) * depth + k);
      const Number b =
          value(vertex.operands[1], (batch * depth + k) * columns + position % columns);
      sum = combine(vertex, Primitive::add, sum, combine(vertex, Primitive::mul, a, b));
    }
    return sum;
  }

  /// Index number `which` on the line through `place`.
  int64_t index_at(const Vertex& vertex, const AlongAxis& place, int64_t which) {
    const int64_t extent = vertices_[vertex.operands[0]].shape[vertex.axis()];
    const Extents& indices = vertices_[vertex.operands[1]].shape;
    const int64_t position =
        indices.size() == 1 ? which : place.position(which, indices[vertex.axis()]);
    const long double index = mpfr_get_ld(value(vertex.operands[1], position).low, MPFR_RNDN);
    if (index < 0 || index >= extent) {
      fail_on_index(subgraph_, vertex, static_cast<WideInt>(index), extent);
    }
    return static_cast<int64_t>(index);
  }

  /// These two find more than one element at once, and remember the others.
  void remember(size_t at, int64_t position, int64_t result) {
    remembered_ += known_[at].emplace(position, whole(result)).second ? 1 : 0;
  }

  Number argsort(size_t at, int64_t position) {
    const Vertex& vertex = vertices_[at];
    const AlongAxis place(vertex, position);
    const int64_t extent = vertex.shape[vertex.axis()];
    std::vector<Number> keys;
    keys.reserve(static_cast<size_t>(extent));
    for (int64_t k = 0; k < extent; ++k)
      keys.push_back(value(vertex.operands[0], place.position(k, extent)));
    std::vector<int64_t> order(keys.size());
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(), [&](int64_t i, int64_t j) {
      return !is_nan(keys[i]) && !holds(Primitive::le, keys[j], keys[i]);
    });
    for (int64_t k = 0; k < extent; ++k) remember(at, place.position(k, extent), order[k]);
    return known_[at].at(position);
  }

  Number nonzero(size_t at, int64_t position) {
    const size_t mask = vertices_[at].operands[0];
    const Extents& shape = vertices_[mask].shape;
    Extents coordinates;
    for (int64_t i = 0, count = element_count(shape); i < count; ++i) {
      if (integer_of(value(mask, i)) == 0) continue;
      for (const int64_t index : indices_of(i, shape)) coordinates.push_back(index);
    }
    coordinates.resize(static_cast<size_t>(element_count(vertices_[at].shape)), -1);
    for (int64_t i = 0; i < std::ssize(coordinates); ++i) remember(at, i, coordinates[i]);
    return known_[at].at(position);
  }

  /// The operators that work along one axis, but for reductions.
  Number along_axis(size_t at, int64_t position) {
    const Vertex& vertex = vertices_[at];
    const AlongAxis place(vertex, position);
    const auto extent_of = [&](size_t operand) { return vertices_[operand].shape[vertex.axis()]; };
    const auto read = [&](size_t operand, int64_t index) {
      return value(operand, place.position(index, extent_of(operand)));
    };
    const std::vector<size_t>& operands = vertex.operands;
    switch (vertex.node->op) {
      case Op::iota: return whole(place.index);
      case Op::gather: return read(operands[0], index_at(vertex, place, place.index));
      case Op::scan: {
        if (place.index == 0) return read(operands[0], 0);
        const Number before = read(at, place.index - 1);
        return combine(vertex, Primitive::add, before, read(operands[0], place.index));
      }
      case Op::scatter:
      case Op::scatter_add: {
        Number sum = read(operands[0], place.index);
        for (int64_t j = 0; j < extent_of(operands[2]); ++j) {
          if (index_at(vertex, place, j) != place.index) continue;
          const Number update = read(operands[2], j);
          sum = vertex.node->op == Op::scatter ? update
                                               : combine(vertex, Primitive::add, sum, update);
        }
        return sum;
      }
      default: {
        int64_t index = place.index;
        size_t part = 0;
        while (index >= extent_of(operands[part])) index -= extent_of(operands[part++]);
        return read(operands[part], index);
      }
    }
  }

  Number compute(size_t at, int64_t position) {
    const Vertex& vertex = vertices_[at];
    switch (vertex.node->op) {
      case Op::constant: return arithmetic.from(vertex.node->constant());
      case Op::size: return whole(vertex.size);
      case Op::elementwise: return elementwise(vertex, position);
      case Op::cast:
        if (const auto modulus = vertex.node->domain.word_modulus())
          return arithmetic.from(
              residue_of(integer_of(value(vertex.operands[0], position)), *modulus));
        return cast(value(vertex.operands[0], position), vertices_[vertex.operands[0]].node->type,
                    vertex.node->type);
      case Op::reduce: return reduce(vertex, position);
      case Op::contract: return contract(vertex, position);
      case Op::argsort: return argsort(at, position);
      case Op::nonzero: return nonzero(at, position);
      default: return along_axis(at, position);
    }
  }

  const Subgraph& subgraph_;
  const std::vector<Vertex>& vertices_;
  std::vector<std::unordered_map<int64_t, Number>> known_;
  size_t remembered_ = 0;
  int depth_ = 0;
};

}  // namespace

struct Exact::State {
  Subgraph subgraph;
  std::vector<Vertex> vertices;
  std::vector<Evaluator> evaluators;
  mpfr_exp_t least_exponent = mpfr_get_emin();
  mpfr_exp_t greatest_exponent = mpfr_get_emax();
};

Exact::Exact(const Subgraph& subgraph)
    : state_(new State{involves_domains(subgraph)
                           ? with_domains_computed(subgraph, 1, Portion::beyond_words)
                           : subgraph}) {
  if (subgraph.graph->has(Op::recurrence))
    state_->subgraph = with_recurrences_computed(state_->subgraph, {*subgraph.graph, {}}, false);
  state_->vertices = vertices_of(state_->subgraph);
  for (const int precision :
       {BigArithmetic::first_precision, 256, 1024, BigArithmetic::last_precision}) {
    state_->evaluators.emplace_back(state_->subgraph, state_->vertices, precision);
  }
  // MPFR's default exponents would let exp(-1e9) underflow. The setting is this thread's own.
  mpfr_set_emin(mpfr_get_emin_min());
  mpfr_set_emax(mpfr_get_emax_max());
}

Exact::~Exact() {
  mpfr_set_emin(state_->least_exponent);
  mpfr_set_emax(state_->greatest_exponent);
  mpfr_free_cache2(MPFR_FREE_LOCAL_CACHE);
}

long double Exact::result(int64_t position, long double shift) {
  const Type from = state_->vertices.back().node->type;
  for (Evaluator& evaluator : state_->evaluators) {
    try {
      BigArithmetic& arithmetic = evaluator.arithmetic;
      Number value = evaluator.root(position);
      if (shift != 0) value = arithmetic.combine(Primitive::add, value, arithmetic.from(shift));
      return mpfr_get_ld(evaluator.cast(value, from, state_->subgraph.type).low, MPFR_RNDN);
    } catch (const Undecided&) {
      continue;
    }
  }
  throw Bug("the last precision decides every question");
}

bool Exact::guessed() const { return state_->evaluators.back().arithmetic.guessed; }

std::pair<long double, long double> enclose_constant(const std::string& text) {
  const Number number = BigArithmetic(BigArithmetic::first_precision).from(text);
  return {mpfr_get_ld(number.low, MPFR_RNDD), mpfr_get_ld(number.high, MPFR_RNDU)};
}

}  // namespace assay::oracle
