#include "oracle/recurrences.h"

#include "graph/recurrence.h"
#include "oracle/fast/sweep.h"
#include "support/random.h"
#include "support/text.h"

namespace assay::oracle {
namespace {

/// The additions that one term may meet: those in a chunk of 256 steps, and a tree over the chunks.
constexpr double chunk_steps = 256;
constexpr double additions_of_a_term = chunk_steps + 32;
/// Of a running sum of logarithms, for each unit of its recent magnitude.
constexpr double logarithm_roundings = 8;
/// The logarithm of a decay after which nothing of an f32 is left.
constexpr double deepest_decay = 104;

/// Dense. Floats are f64, and a radius is infinite where any result is admitted.
struct Ball {
  Tensor centre;
  Tensor radius;

  Ball(Type type, const Extents& shape)
      : centre(allocate(is_float(type) ? Type::f64 : type, shape)),
        radius(allocate(Type::f64, shape)) {}
};

double* doubles_of(const Tensor& tensor) { return reinterpret_cast<double*>(tensor.data); }

void copy_dense(const Tensor& from, std::byte* to) {
  if (from.count() > 0) std::memcpy(to, from.data, from.bytes().size());
}

/// Whether a chunk of steps makes a matrix product of it: it is one already, or an outer product.
bool becomes_a_product(const Graph& graph, const Node& node) {
  const auto is_spread = [&](NodeId id) {
    return graph[id].op == Op::broadcast && !graph.underlying(id).shape.empty();
  };
  return node.op == Op::contract ||
         (node.op == Op::elementwise && node.primitive() == Primitive::mul &&
          std::ranges::all_of(node.operands, is_spread));
}

/// One node's value, as often as its subgraph's leaves change.
template <class Real>
class BallEvaluator {
 public:
  BallEvaluator(Subgraph subgraph, NodeId root, const ErrorModel& error_model)
      : subgraph_(rooted(std::move(subgraph), root)),
        error_model_(error_model),
        evaluator_(subgraph_, error_model),
        chunks_(evaluator_.vertices()),
        result_((*subgraph_.graph)[root].type, evaluator_.vertices().back().shape) {}

  [[nodiscard]] const std::vector<Vertex>& vertices() const { return evaluator_.vertices(); }
  /// What the last call of `evaluate` gave.
  [[nodiscard]] const Ball& result() const { return result_; }

  /// Points a leaf at other memory of the same layout.
  void rebind(NodeId leaf, std::byte* centre, std::byte* radius) {
    subgraph_.leaves.at(leaf).data = centre;
    if (subgraph_.radii.contains(leaf)) subgraph_.radii.at(leaf).data = radius;
  }

  const Ball& evaluate() {
    const Rounding upward(FE_UPWARD);
    evaluator_.forget_operands();
    for (int64_t chunk = 0; chunk < chunks_.count(); ++chunk) {
      const Box box = chunks_[chunk];
      const EstimateBlock<Real> block = evaluator_.evaluate(box);
      Walk source(box, block);
      Walk target(box, result_.centre.strides);
      for (int64_t left = box.count(); left > 0; --left) store(block[source.next()], target.next());
    }
    return result_;
  }

 private:
  static Subgraph rooted(Subgraph subgraph, NodeId root) {
    subgraph.root = root;
    return subgraph;
  }

  void store(const Estimate<Real>& element, int64_t at) {
    const Interval<Real> admitted = charged(element, error_model_);
    Real centre = element.exact.has_numbers() ? element.exact.middle() : NAN;
    if (result_.centre.type == Type::f64) {
      // The processor rounds up here, which over many steps would drift.
      if (sizeof(Real) > sizeof(double)) centre = rounded(centre, format_of(Type::f64));
      result_.centre.write(at, static_cast<double>(centre));
    } else {
      store_value(result_.centre, at, centre = std::floor(centre));
    }
    // The bound of exp(-inf) has room for an underflow, so that of its logarithm is a half line. A
    // ball can only be the infinity at its end, which is what exact operands give.
    const bool is_end = std::isinf(centre) && subgraph_.radii.empty() && !admitted.nan &&
                        std::isfinite(centre < 0 ? admitted.high : admitted.low);
    const bool is_certain = std::isnan(centre) ? !admitted.has_numbers()
                                               : is_end || admitted == Interval<Real>::of(centre);
    const bool is_bounded = std::isfinite(centre) && admitted.is_finite();
    result_.radius.write(at, is_certain   ? 0.0
                             : is_bounded ? static_cast<double>(admitted.reach_from(centre))
                                          : HUGE_VAL);
  }

  Subgraph subgraph_;
  const ErrorModel& error_model_;
  IntervalEvaluator<Real> evaluator_;
  Chunks chunks_;
  Ball result_;
};

template <class Real>
class ScanRun {
 public:
  ScanRun(const Subgraph& outer, NodeId id, const ErrorModel& error_model, bool is_bounded)
      : outer_(outer),
        graph_(*outer.graph),
        node_(graph_[id]),
        loop_(node_.recurrence()),
        error_model_(error_model),
        is_bounded_(is_bounded),
        body_{outer.graph, outer.dims} {
    for (const NodeId each : loop_.captured) give(each, each, false);
    for (const ScanParts::Sequence& each : loop_.sequences)
      give(each.placeholder, each.source, true);
    for (const ScanParts::State& each : loop_.states) {
      const Ball initial = BallEvaluator<Real>(outer, each.initial, error_model).evaluate();
      body_.leaves[each.placeholder] = initial.centre;
      states_.push_back({each, initial, {graph_[each.placeholder].type, initial.centre.shape}});
    }
    for (State& state : states_)
      state.next = std::make_unique<BallEvaluator<Real>>(body_, state.ids.next, error_model);
    if (is_bounded) start_probes();
    if (loop_.is_stacked) prepare_output();
  }

  Ball run() {
    Ball result(node_.type, evaluate(node_.shape, outer_.dims));
    const int64_t steps = loop_.steps.evaluate(outer_.dims);
    for (int64_t step = 0; step < steps; ++step) {
      move_to(step);
      lost_in_a_chunk_ = underflow_ * std::min(static_cast<double>(step + 1), chunk_steps);
      advance();
      if (output_) {
        const Ball& seen = output_->evaluate();
        copy_dense(seen.centre, result.centre.data + step * seen.centre.bytes().size());
        double* radii = doubles_of(result.radius) + step * seen.radius.count();
        for (int64_t at = 0; at < seen.radius.count(); ++at)
          radii[at] = doubles_of(seen.radius)[at] + (is_float(node_.type) ? lost_in_a_chunk_ : 0);
      }
      for (State& state : states_) {
        copy_dense(state.after.centre, state.before.centre.data);
        copy_dense(state.after.radius, state.before.radius.data);
      }
    }
    for (const State& state : states_) {
      if (!loop_.is_stacked && state.ids.placeholder == loop_.result) return state.before;
    }
    return result;
  }

 private:
  using Doubles = std::vector<double>;

  struct State {
    ScanParts::State ids;
    Ball before;
    Ball after;
    std::unique_ptr<BallEvaluator<Real>> next;
    Tensor trial;                  ///< In place of `before`, for a probe.
    Doubles fresh;                 ///< What the step gives from a state of zeros.
    Doubles logarithms;            ///< The sizes of recent steps' logarithmic decays, added up.
    std::vector<Doubles> errors;   ///< For each probe.
    std::vector<Doubles> carried;  ///< What the step makes of those.

    [[nodiscard]] bool is_real() const { return before.centre.type == Type::f64; }
  };

  /// The body sees `source` as `leaf`: all of it, or else one slice at a time.
  void give(NodeId leaf, NodeId source, bool in_slices) {
    const Ball whole = BallEvaluator<Real>(outer_, source, error_model_).evaluate();
    const auto seen = [&](Tensor tensor) {
      if (in_slices) tensor.shape.erase(tensor.shape.begin());
      tensor.strides = dense_strides(tensor.shape);
      return tensor;
    };
    body_.leaves[leaf] = seen(whole.centre);
    const double* radii = doubles_of(whole.radius);
    if (is_bounded_ && std::any_of(radii, radii + whole.radius.count(), std::identity()))
      body_.radii[leaf] = seen(whole.radius);
    if (in_slices) sequences_.emplace(leaf, whole);
  }

  /// An output reads the states with their radii, and the new ones without computing them again.
  void prepare_output() {
    Subgraph seen = body_;
    const auto show = [&](NodeId id, const Ball& ball) {
      seen.leaves[id] = ball.centre;
      if (is_bounded_) seen.radii[id] = ball.radius;
    };
    for (const State& state : states_) {
      show(state.ids.placeholder, state.before);
      const Node& next = graph_[state.ids.next];
      if (next.is_in_a_body && next.op != Op::placeholder) show(state.ids.next, state.after);
    }
    output_ = std::make_unique<BallEvaluator<Real>>(seen, loop_.result, error_model_);
  }

  /// Notes what the body does to its states, and gives each probe the initial errors.
  void start_probes() {
    std::set<NodeId> from_states;
    bool has_products = false;
    for (const State& state : states_) from_states.insert(state.ids.placeholder);
    for (const NodeId id : loop_.body) has_products |= becomes_a_product(graph_, graph_[id]);
    mixes_ = states_.size() > 1;
    for (const State& state : states_) {
      for (const Vertex& vertex : state.next->vertices()) {
        const Node& node = *vertex.node;
        const auto is_from_a_state = [&](NodeId id) { return from_states.contains(id); };
        if (vertex.leaf != nullptr || std::ranges::none_of(node.operands, is_from_a_state))
          continue;
        from_states.insert(vertex.id);
        mixes_ |= node.op != Op::elementwise && node.op != Op::cast;
        regroups_ |=
            is_float(node.type) &&
            (node.op == Op::elementwise ? node.primitive() <= Primitive::div
                                        : node.op == Op::contract || node.op == Op::reduce);
      }
    }
    // Each of a chunk's two products may round both of its operands.
    const double operand_unit = !has_products || error_model_.wide ? 0
                                : is_half(error_model_.narrowest)
                                    ? 2 * Precision::of(error_model_.narrowest, true).unit
                                : error_model_.contract.allows(Permission::tf32) ? 0x1p-10
                                                                                 : 0;
    term_share_ = error_model_.working.growth(additions_of_a_term) + 4 * operand_unit;
    if (operand_unit > 0 && error_model_.narrowest == Type::f16)
      underflow_ = 2 * Precision::of(Type::f16, false).floor * greatest_half();
    for (State& state : states_) {
      const auto count = static_cast<size_t>(state.before.centre.count());
      const double* radii = doubles_of(state.before.radius);
      is_lost_ |= !state.is_real() && std::any_of(radii, radii + count, std::identity());
      state.trial = dense_copy(state.before.centre);
      state.fresh = state.logarithms = Doubles(count);
      state.carried = state.errors = std::vector(mixes_ ? 3 : 2, Doubles(count));
      for (size_t probe = 0; probe < state.errors.size(); ++probe) {
        for (size_t at = 0; at < count; ++at) state.errors[probe][at] = any_sign(probe) * radii[at];
      }
    }
  }

  /// The greatest finite magnitude in the f16 sequences, or 1.
  [[nodiscard]] double greatest_half() const {
    double greatest = 1;
    for (const auto& [leaf, whole] : sequences_) {
      for (int64_t at = 0; graph_[leaf].type == Type::f16 && at < whole.centre.count(); ++at) {
        const double size = std::abs(doubles_of(whole.centre)[at]);
        if (std::isfinite(size)) greatest = std::max(greatest, size);
      }
    }
    return greatest;
  }

  /// Where each element keeps to itself, the two probes are the two ends of its interval.
  double any_sign(size_t probe) { return (mixes_ ? random_.one_in(2) : probe == 0) ? 1 : -1; }

  void move_to(int64_t step) {
    for (const auto& [leaf, whole] : sequences_) {
      const int64_t first = step * whole.centre.strides[0];
      std::byte* centre = whole.centre.data + first * byte_size(whole.centre.type);
      std::byte* radius = whole.radius.data + first * byte_size(Type::f64);
      for (State& state : states_) state.next->rebind(leaf, centre, radius);
      if (output_) output_->rebind(leaf, centre, radius);
    }
  }

  /// Runs the body on other float states, and hands `take` each state with its new value. False
  /// if an operator then has no result.
  template <class Put, class Take>
  bool try_states(Put put, Take take) {
    for (State& state : states_) {
      copy_dense(state.before.centre, state.trial.data);
      for (int64_t at = 0; state.is_real() && at < std::ssize(state.fresh); ++at)
        doubles_of(state.trial)[at] = put(state, at);
      for (State& reader : states_)
        reader.next->rebind(state.ids.placeholder, state.trial.data, nullptr);
    }
    try {
      for (State& state : states_) take(state, state.next->evaluate().centre);
    } catch (const DomainError&) {
      return false;
    }
    return true;
  }

  void advance() {
    for (State& state : states_) {
      for (State& reader : states_)
        reader.next->rebind(state.ids.placeholder, state.before.centre.data, nullptr);
    }
    for (State& state : states_) {
      const Ball& next = state.next->evaluate();
      copy_dense(next.centre, state.after.centre.data);
      copy_dense(next.radius, state.after.radius.data);
    }
    if (!is_bounded_) return;
    if (regroups_) {
      try_states([](State&, int64_t) { return 0.0; },
                 [](State& state, const Tensor& next) {
                   for (size_t at = 0; state.is_real() && at < state.fresh.size(); ++at)
                     state.fresh[at] =
                         std::isfinite(doubles_of(next)[at]) ? doubles_of(next)[at] : 0;
                 });
    }
    for (size_t probe = 0; !states_.empty() && probe < states_[0].errors.size(); ++probe)
      carry_errors(probe);
    for (State& state : states_) add_errors(state);
    for (State& state : states_) {
      if (is_lost_) std::fill_n(doubles_of(state.after.radius), state.fresh.size(), HUGE_VAL);
    }
  }

  void carry_errors(size_t probe) {
    const auto moved = [&](State& state, int64_t at) {
      const double error = state.errors[probe][static_cast<size_t>(at)];
      return std::isinf(error) ? NAN : doubles_of(state.before.centre)[at] + error;
    };
    const auto note = [&](State& state, const Tensor& next) {
      if (!state.is_real()) is_lost_ |= !same_bits(next, state.after.centre);
      for (size_t at = 0; state.is_real() && at < state.fresh.size(); ++at) {
        const double own = doubles_of(state.after.centre)[at];
        const double other = doubles_of(next)[at];
        const bool is_same = other == own || (std::isnan(other) && std::isnan(own) &&
                                              std::isfinite(state.errors[probe][at]));
        state.carried[probe][at] = is_same ? 0 : other - own;
      }
    };
    is_lost_ |= !try_states(moved, note);
  }

  /// The first probe shows how much the step damps a state: each element, or each row if they mix.
  void note_decay(State& state) const {
    const Extents& shape = state.before.centre.shape;
    const size_t length = mixes_ && !shape.empty() ? static_cast<size_t>(shape.back()) : 1;
    for (size_t first = 0; first < state.fresh.size(); first += length) {
      double was = 0;
      double is = 0;
      double noise = 0;
      for (size_t at = first; at < first + length; ++at) {
        was += std::abs(state.errors[0][at]);
        is += std::abs(state.carried[0][at]);
        noise += 0x1p-52 * std::abs(doubles_of(state.after.centre)[at]);
      }
      const double size = was == 0 ? 0 : std::log(std::max({is / was, was / (is + noise), 1.0}));
      for (size_t at = first; at < first + length; ++at) {
        state.logarithms[at] = state.logarithms[at] * (1 - 1 / chunk_steps) +
                               (size < deepest_decay ? size : deepest_decay);
      }
    }
  }

  /// Each probe takes the step's own error with the sign that makes it grow.
  void add_errors(State& state) {
    double* radii = doubles_of(state.after.radius);
    if (!state.is_real()) {
      is_lost_ |= std::any_of(radii, radii + state.fresh.size(), std::identity());
      return;
    }
    if (regroups_) note_decay(state);
    const double unit = error_model_.working.unit;
    for (size_t at = 0; at < state.fresh.size(); ++at) {
      const double value = doubles_of(state.after.centre)[at];
      double added = radii[at];
      // An infinity or a NaN that the step is sure to give has no rounding.
      if (regroups_ && std::isfinite(value)) {
        added =
            2 * added + underflow_ + unit * std::abs(value) +
            term_share_ * std::abs(state.fresh[at]) +
            logarithm_roundings * unit * state.logarithms[at] * std::abs(value - state.fresh[at]);
      }
      radii[at] = 0;
      for (size_t probe = 0; probe < state.errors.size(); ++probe) {
        const double carried = state.carried[probe][at];
        double& error = state.errors[probe][at];
        error = carried + std::copysign(added, carried != 0 ? carried : any_sign(probe));
        if (!std::isfinite(error)) error = HUGE_VAL;
        radii[at] = std::max(radii[at], std::abs(error));
      }
      if (regroups_) radii[at] += lost_in_a_chunk_;
    }
  }

  const Subgraph& outer_;
  const Graph& graph_;
  const Node& node_;
  const Recurrence& loop_;
  const ErrorModel& error_model_;
  bool is_bounded_;
  Subgraph body_;
  std::map<NodeId, Ball> sequences_;
  std::vector<State> states_;
  std::unique_ptr<BallEvaluator<Real>> output_;
  Random random_{0};
  bool mixes_ = false;     ///< An element of a state may depend on other elements.
  bool regroups_ = false;  ///< The states pass through sums or products.
  bool is_lost_ = false;   ///< An integer state is in doubt, so nothing has a bound any more.
  double term_share_ = 0;  ///< What regrouping may cost, of each term that enters a state.
  double underflow_ = 0;   ///< What a term may lose where a product's operand is a subnormal f16.
  double lost_in_a_chunk_ = 0;  ///< The same for a chunk's terms, which decay before they round.
};

}  // namespace

Subgraph with_recurrences_computed(Subgraph subgraph, const ErrorModel& error_model,
                                   bool is_bounded) {
  if (!subgraph.graph->has(Op::recurrence)) return subgraph;
  std::vector<NodeId> scans;
  for (const Vertex& vertex : vertices_of(subgraph)) {
    if (vertex.leaf == nullptr && vertex.node->op == Op::recurrence) scans.push_back(vertex.id);
  }
  for (const NodeId id : scans) {
    const Ball result = in_sufficient_real(error_model, [&]<class Real>(Real) {
      return ScanRun<Real>(subgraph, id, error_model, is_bounded).run();
    });
    subgraph.leaves[id] = result.centre;
    if (is_bounded) subgraph.radii[id] = result.radius;
  }
  return subgraph;
}

double recurrence_work(const Graph& graph, const Node& recurrence, const DimValues& dims) {
  constexpr double passes = 3;
  constexpr double overhead_of_a_step = 800;
  return elements({recurrence.recurrence().steps}, dims) *
         (passes * work_of_a_step(graph, recurrence, dims) + overhead_of_a_step);
}

}  // namespace assay::oracle
