// Holds a result against the contract, and wrong results against the same bounds.
#include <atomic>
#include <bit>
#include <mutex>
#include <numeric>
#include <set>

#include "oracle/algebra/domains.h"
#include "oracle/fast/gathers.h"
#include "oracle/fast/sweep.h"
#include "oracle/oracle.h"
#include "oracle/recurrences.h"
#include "oracle/reference/exact.h"

namespace assay::oracle {
namespace {

/// Bounds below 2^-95 share the first entry, and those above 2^31 the last.
WorstShares::Entry& entry_for(double bound, WorstShares& worst) {
  const auto exponent = static_cast<int>(std::bit_cast<uint64_t>(bound) >> 52) - 1023;
  return worst.entries[std::clamp((exponent + 97) >> 1, 0, 63)];
}

/// What the contract admits for one element of a result.
template <class Real>
class Bound {
 public:
  Interval<Real> exact;
  Interval<Real> admitted;

  Bound(const Estimate<Real>& estimate, Type type, const ErrorModel& error_model)
      : exact(estimate.exact),
        admitted(charged(estimate, error_model)),
        fringe_(estimate.fringe),
        free_bits_(estimate.deferred.free_bits),
        type_(type) {}

  [[nodiscard]] Real stored(Real value) const {
    return is_float(type_) ? rounded(value, format_of(type_)) : value;
  }

  /// Whether the admitted interval, rounded to the result's type, holds `got`.
  [[nodiscard]] bool surely_admits(Real got) const {
    if (std::isnan(got)) return admitted.nan;
    if (!admitted.holds(got) && !(stored(admitted.low) <= got && got <= stored(admitted.high))) {
      return false;
    }
    if (free_bits_ != 0) return (static_cast<uint64_t>(got - admitted.low) & ~free_bits_) == 0;
    return fringe_ == infinity<Real> || got <= stored(admitted.low + fringe_) ||
           got >= stored(add_down(admitted.high, -fringe_));
  }

  /// The bound is a margin on each side of the true value, wherever the interval evaluator's doubt
  /// about that value is a sliver of it. Elsewhere (an infinity, two outcomes) it is the interval
  /// itself.
  [[nodiscard]] bool has_margins() const {
    return is_float(type_) && exact.is_finite() && admitted.is_finite() &&
           fringe_ == infinity<Real> &&
           (exact.high - exact.low) * 256 <= admitted.high - admitted.low;
  }
  [[nodiscard]] Real below() const { return exact.high - admitted.low; }
  [[nodiscard]] Real above() const { return admitted.high - exact.low; }

  [[nodiscard]] bool surely_rejects(Real got) const {
    if (!has_margins() || std::isnan(got)) return !surely_admits(got);
    return got < stored(add_down(exact.low, -below())) || got > stored(exact.high + above());
  }

  /// Notes the error's share of its bound, which includes the result's own rounding.
  void track_share(Real got, const Precision& result, WorstShares& worst) const {
    // A type that saturates takes any larger value to its greatest.
    if (std::abs(got) >= result.largest) return;
    const Real rounding = result.unit * std::abs(got) + result.floor / 2;
    const auto track = [&](Real error, Real bound) {
      WorstShares::Entry& most = entry_for(static_cast<double>(bound), worst);
      // Seldom true, so the processor neither divides nor guesses wrong.
      if (error > most.share * bound && bound > 0 && std::isfinite(error))
        most = {static_cast<double>(error / bound), static_cast<double>(bound)};
    };
    track(got - exact.high, above() + rounding);
    track(exact.low - got, below() + rounding);
  }

  [[nodiscard]] bool is_unbounded() const {
    return admitted.low == -infinity<Real> && admitted.high == infinity<Real> && fringe_ != 0;
  }

  /// Whether a kernel that computed `wrong` instead would be caught at this element.
  [[nodiscard]] MutantStatus mutant_status(const Interval<Real>& wrong) const {
    const Interval<Real>& right = exact;
    if (!wrong.has_numbers() || !right.has_numbers()) {
      if (wrong.nan && right.nan) return MutantStatus::no_change;
    } else if (stored(wrong.low) <= stored(right.high) && stored(right.low) <= stored(wrong.high)) {
      return MutantStatus::no_change;
    }
    return surely_rejects(stored(wrong.middle())) ? MutantStatus::killed : MutantStatus::survived;
  }

 private:
  Real fringe_;
  uint64_t free_bits_;
  Type type_;
};

/// The maxima inside definitions only steady an exponential: leaving a term out changes nothing.
bool can_drop_a_term(const Vertex& vertex) {
  const Node& node = *vertex.node;
  if (vertex.leaf != nullptr) return false;
  if (node.op == Op::reduce)
    return node.reduction() != Reduction::max || node.family == OperatorFamily::max;
  return node.op == Op::contract || node.op == Op::scan || node.op == Op::scatter_add;
}

/// The reductions whose dropped term a check must notice. A mean that only centres a variance is
/// not one: its error is squared there, and on a long row no input lifts that above the rounding.
std::vector<NodeId> reductions_to_mutate(const std::vector<Vertex>& vertices) {
  std::vector<bool> matters(vertices.size());
  matters.back() = true;
  std::set<NodeId> reductions;
  for (size_t at = vertices.size(); at-- > 0;) {
    const Vertex* vertex = &vertices[at];
    if (!matters[at]) continue;
    if (vertex->node->is(Composite::variance) && vertex->has_own_bound()) {
      matters[vertex->operands[1]] = true;
      while (!vertex->operands.empty() && vertex->node->op != Op::reduce)
        vertex = &vertices[vertex->operands[0]];
    } else {
      for (const size_t operand : vertex->operands) matters[operand] = true;
    }
    if (can_drop_a_term(*vertex)) reductions.insert(vertex->id);
  }
  return {reductions.begin(), reductions.end()};
}

double work_of(const std::vector<Vertex>& vertices, const Box& root) {
  double work = 0;
  std::vector<std::optional<Box>> boxes = demands(vertices, root);
  // A table that is given is read only where its indices point.
  for (const Vertex& vertex : vertices) {
    if (vertex.node->op == Op::gather && vertex.leaf == nullptr &&
        vertices[vertex.operands[0]].leaf != nullptr)
      boxes[vertex.operands[0]].reset();
  }
  for (const std::optional<Box>& box : boxes) {
    if (box)
      work += std::accumulate(box->extent.begin(), box->extent.end(), 1.0, std::multiplies());
  }
  return work;
}

Box box_of(const Stretch& stretch, const Extents& shape) {
  Box box{indices_of(stretch.position, shape), Extents(shape.size(), 1)};
  if (!box.extent.empty()) box.extent.back() = stretch.length;
  return box;
}

/// On the exact path, which alone can compute a few residues without computing them all.
Comparison compare_some_residues(const Subgraph& subgraph, const Tensor& got,
                                 const std::vector<Stretch>& stretches, double work_left) {
  constexpr double slowdown = 30;
  Comparison found;
  const std::vector<Vertex> vertices = vertices_of(subgraph);
  const auto needs_whole_tensors = [&](const Vertex& vertex) {
    return is_beyond_words(*subgraph.graph, vertex.id) ||
           (is_float(vertex.node->type) && !vertex.node->literal);
  };
  if (std::ranges::any_of(vertices, needs_whole_tensors)) return found;
  Exact exact(subgraph);
  for (const Stretch& stretch : stretches) {
    const double work = slowdown * work_of(vertices, box_of(stretch, got.shape));
    if (work > work_left) continue;
    work_left -= work;
    for (int64_t at = stretch.position; at < stretch.position + stretch.length; ++at) {
      const long double right = exact.result(at);
      const auto value = value_at<long double>(got, got.offset_of(at));
      ++found.compared;
      ++found.without_tolerance;
      if (value == right) continue;
      ++found.wrong;
      found.all_wrong.push_back(at);
      if (!found.first_wrong || at < found.first_wrong->position)
        found.first_wrong = {at, value, right, right, right};
    }
  }
  return found;
}

template <class Real>
class Judge {
 public:
  Judge(const Subgraph& subgraph, const ErrorModel& error_model, const Tensor& got,
        const CompareOptions& settings, Sensitivity* sensitivity)
      : subgraph_(subgraph),
        error_model_(error_model),
        got_(got),
        settings_(settings),
        sensitivity_(sensitivity),
        evaluator_(subgraph, error_model),
        reductions_(reductions_to_mutate(evaluator_.vertices())),
        from_(evaluator_.vertices().back().node->type) {
    if (is_float(subgraph.type)) result_precision_ = Precision::of(subgraph.type, false);
  }

  Comparison run() {
    Chunks chunks(evaluator_.vertices());
    chunks.thin(settings_.one_in, settings_.turn);
    sweep(chunks, settings_.threads, [&](const Box& box) {
      if constexpr (std::is_same_v<Real, double>) {
        if (is_bare_product() && has_shown_sensitivity() && admits_quickly(box)) return;
      }
      const EstimateBlock<Real> block = evaluator_.evaluate(box);
      compare_box(box, block);
      if (sensitivity_ != nullptr) try_wrong_results(box, block);
    });
    return settle();
  }

  Comparison run_on(const std::vector<Stretch>& stretches, double work_left) {
    const bool is_sample = sensitivity_ != nullptr;
    for (Stretch stretch : stretches) {
      const auto cost = [&] { return work_of(evaluator_.vertices(), box_of(stretch, got_.shape)); };
      // A shorter one is worth having only if it is much cheaper.
      double work = cost();
      while (is_sample && work > most_work_at_once && stretch.length > 2) {
        const int64_t length = std::exchange(stretch.length, (stretch.length + 1) / 2);
        if (cost() > 0.75 * work) {
          stretch.length = length;
          break;
        }
        work = cost();
      }
      if (is_sample && work_left <= 0 && total_.compared > 2) break;
      if (!is_sample && work > std::min(work_left, most_work_at_once)) continue;
      work_left -= work;
      const Rounding upward(FE_UPWARD);
      const Box box = box_of(stretch, got_.shape);
      const EstimateBlock<Real> block = evaluator_.evaluate(box);
      compare_box(box, block);
      if (is_sample) try_wrong_results(box, block);
    }
    return settle();
  }

 private:
  /// The interval evaluator holds all of a box's work in memory.
  static constexpr double most_work_at_once = 2e6;

  /// So long that the few roundings which the quick test leaves out do not show in the figures.
  [[nodiscard]] bool is_bare_product() const {
    constexpr int64_t least_depth = 256;
    const Vertex& root = evaluator_.vertices().back();
    if (!settings_.evaluator || root.leaf != nullptr || root.node->op != Op::contract) return false;
    const int64_t depth = evaluator_.vertices()[root.operands[0]].shape.back();
    return !root.node->is_causal() && from_ == Type::f32 && got_.type == Type::f32 &&
           got_.strides.back() == 1 && depth >= least_depth && depth <= longest_line_held;
  }

  bool has_shown_sensitivity() {
    if (sensitivity_ == nullptr) return true;
    const std::lock_guard lock(mutex_);
    const auto dropped = sensitivity_->dropped_term.find(subgraph_.root);
    return sensitivity_->zeros == MutantStatus::killed &&
           sensitivity_->shifted_index == MutantStatus::killed &&
           (!error_model_.is_for_a_user() || sensitivity_->slight_scale == MutantStatus::killed) &&
           dropped != sensitivity_->dropped_term.end() && dropped->second == MutantStatus::killed;
  }

  bool admits_quickly(const Box& box) {
    // Where it has failed once it would mostly fail again, after as much work as the full way.
    if (quick_test_failed_) return false;
    const auto [left, right] = evaluator_.factors(box);
    const auto* got =
        reinterpret_cast<const float*>(got_.data) + offset_at(box.first, got_.strides);
    const auto rows = left->size() != 1 ? std::nullopt
                                        : admit_quickly(left->front(), right->front(), got,
                                                        *(got_.strides.end() - 2), error_model_);
    if (!rows) {
      quick_test_failed_ = true;
      return false;
    }
    const std::lock_guard lock(mutex_);
    WorstShares worst;
    for (const AdmittedRow& row : *rows) {
      WorstShares::Entry& most = entry_for(row.bound, worst);
      if (row.share > most.share) most = {row.share, row.bound};
      total_.greatest_error = std::max(total_.greatest_error, row.greatest_error);
      total_.greatest_value = std::max(total_.greatest_value, row.greatest_value);
    }
    total_.worst.add(worst);
    total_.compared += box.count();
    return true;
  }

  /// Puts the interval evaluator's open questions to the exact path.
  Comparison settle() {
    Exact exact(subgraph_);
    for (const Question& question : questions_) {
      const bool admitted = exact.result(question.position, -question.below) <= question.got &&
                            question.got <= exact.result(question.position, question.above);
      if (!admitted) record_one(total_, question);
    }
    total_.sent_to_exact = static_cast<int64_t>(questions_.size());
    if (auto& wrong = total_.first_wrong) {
      wrong->expected = exact.result(wrong->position);
      if (wrong->expected < wrong->least || wrong->expected > wrong->greatest) {
        throw Bug(
            fmt::format("the exact value {} lies outside the interval evaluator's bounds {} to {}",
                        wrong->expected, wrong->least, wrong->greatest));
      }
    }
    for (const WorstShares::Entry& entry : total_.worst.entries)
      total_.bound_used = std::max(total_.bound_used, entry.share);
    total_.guessed = exact.guessed();
    return total_;
  }

  struct Question : Mismatch {
    long double below = 0;
    long double above = 0;
  };

  static void record(Comparison& comparison, const Mismatch& mismatch, int64_t count) {
    comparison.wrong += count;
    if (!comparison.first_wrong || mismatch.position < comparison.first_wrong->position) {
      comparison.first_wrong = mismatch;
    }
  }

  void record_one(Comparison& comparison, const Mismatch& mismatch) const {
    record(comparison, mismatch, 1);
    if (settings_.lists_wrong) comparison.all_wrong.push_back(mismatch.position);
  }

  [[nodiscard]] Bound<Real> bound_at(const EstimateBlock<Real>& block, int64_t offset) const {
    if (block.values && keeps_value(from_, subgraph_.type))
      return {block.values[offset], subgraph_.type, error_model_};
    return {leaving(block[offset], from_, subgraph_.type, error_model_), subgraph_.type,
            error_model_};
  }

  [[gnu::flatten]] void compare_box(const Box& box, const EstimateBlock<Real>& block) {
    const EstimateBlock<Real> results{.leaf = &got_, .strides = got_.strides};
    Comparison found;
    std::vector<Question> questions;
    const Extents dense = dense_strides(got_.shape);
    const size_t rank = dense.size();
    const Box rows = rank == 0 ? box : box.with_axis(rank - 1, box.first.back(), 1);
    const int64_t length = rank == 0 ? 1 : box.extent.back();
    const int64_t source_stride = rank == 0 ? 0 : block.strides.back();
    const int64_t target_stride = rank == 0 ? 0 : got_.strides.back();
    Walk sources(rows, block);
    Walk targets(rows, results);
    Walk positions(rows, dense);
    for (int64_t left = rows.count(); left > 0; --left) {
      int64_t source = sources.next();
      int64_t target = targets.next();
      for (int64_t position = positions.next(), end = position + length; position < end;
           ++position, source += source_stride, target += target_stride) {
        const Bound<Real> bound = bound_at(block, source);
        const Real got = results.leaf_value(target);
        found.without_tolerance += bound.admitted.low == bound.admitted.high ? 1 : 0;
        found.unbounded += bound.is_unbounded() ? 1 : 0;
        const Real error = std::max(got - bound.exact.high, bound.exact.low - got);
        if (std::isfinite(error)) {
          found.greatest_error = std::max(found.greatest_error, static_cast<double>(error));
          found.greatest_value = std::max(found.greatest_value, static_cast<double>(std::abs(got)));
        }
        bound.track_share(got, result_precision_, found.worst);
        const bool must_ask = !settings_.evaluator && bound.has_margins() && !std::isnan(got);
        if (!must_ask && bound.surely_admits(got)) continue;
        const Mismatch mismatch{position, got, 0, bound.stored(bound.admitted.low),
                                bound.stored(bound.admitted.high)};
        if (!must_ask && bound.surely_rejects(got)) {
          record_one(found, mismatch);
        } else {
          questions.push_back({mismatch, bound.below(), bound.above()});
        }
      }
    }
    const std::lock_guard lock(mutex_);
    if (found.first_wrong) record(total_, *found.first_wrong, found.wrong);
    total_.worst.add(found.worst);
    total_.greatest_error = std::max(total_.greatest_error, found.greatest_error);
    total_.greatest_value = std::max(total_.greatest_value, found.greatest_value);
    total_.unbounded += found.unbounded;
    total_.without_tolerance += found.without_tolerance;
    total_.compared += box.count();
    total_.all_wrong.insert(total_.all_wrong.end(), found.all_wrong.begin(), found.all_wrong.end());
    questions_.insert(questions_.end(), questions.begin(), questions.end());
  }

  /// `make()` returns a function that gives the wrong result's elements in turn.
  template <class Find, class Make>
  void try_wrong(const Box& box, const EstimateBlock<Real>& block, Find recorded, Make make) {
    std::unique_lock lock(mutex_);
    MutantStatus status = recorded();
    lock.unlock();
    if (status == MutantStatus::killed) return;
    auto next_wrong = make();
    Walk source(box, block);
    for (int64_t left = box.count(); left > 0 && status != MutantStatus::killed; --left) {
      status = std::max(status, bound_at(block, source.next()).mutant_status(next_wrong()));
    }
    lock.lock();
    recorded() = std::max(recorded(), status);
  }

  void try_wrong_results(const Box& box, const EstimateBlock<Real>& block) {
    const auto elements_of = [this, &box](const EstimateBlock<Real>& wrong, int skipped) {
      Walk walk(box, wrong);
      for (int i = 0; i < skipped; ++i) walk.next();
      return [this, wrong, walk]() mutable { return bound_at(wrong, walk.next()).exact; };
    };
    try_wrong(
        box, block, [&]() -> MutantStatus& { return sensitivity_->zeros; },
        [] { return [] { return Interval<Real>::of(0); }; });
    try_wrong(
        box, block, [&]() -> MutantStatus& { return sensitivity_->shifted_index; },
        [&] { return elements_of(block, 1); });
    const auto try_scale = [&](MutantStatus Sensitivity::*status, Real share) {
      try_wrong(
          box, block, [&]() -> MutantStatus& { return sensitivity_->*status; },
          [&] {
            return [share, next = elements_of(block, 0)]() mutable {
              return next() * Interval<Real>::of(1 + share);
            };
          });
    };
    if (is_float(subgraph_.type) && error_model_.is_for_a_user()) {
      try_scale(&Sensitivity::scale, wrong_scale);
      try_scale(&Sensitivity::slight_scale, slightly_wrong_scale);
    }
    for (const NodeId reduction : reductions_) {
      try {
        try_wrong(
            box, block, [&]() -> MutantStatus& { return sensitivity_->dropped_term[reduction]; },
            [&] {
              return elements_of(
                  IntervalEvaluator<Real>(subgraph_, error_model_, reduction).evaluate(box), 0);
            });
      } catch (const DomainError&) {
        continue;  // The mutant has no result here, so this case says nothing about it.
      }
    }
  }

  const Subgraph& subgraph_;
  const ErrorModel& error_model_;
  const Tensor& got_;
  CompareOptions settings_;
  Sensitivity* sensitivity_;
  IntervalEvaluator<Real> evaluator_;
  std::vector<NodeId> reductions_;
  Type from_;
  Precision result_precision_;
  std::mutex mutex_;
  std::atomic<bool> quick_test_failed_ = false;
  Comparison total_;
  std::vector<Question> questions_;
};

}  // namespace

void WorstShares::add(const WorstShares& other) {
  for (size_t i = 0; i < entries.size(); ++i) {
    // The bound breaks ties, so that the order of the threads does not.
    const Entry& theirs = other.entries[i];
    if (std::pair(theirs.share, theirs.bound) > std::pair(entries[i].share, entries[i].bound))
      entries[i] = theirs;
  }
}

Comparison compare(const Subgraph& subgraph, const ErrorModel& error_model, const Tensor& got,
                   const CompareOptions& settings, Sensitivity* sensitivity) {
  ensure(got.type == subgraph.type &&
             got.shape == evaluate((*subgraph.graph)[subgraph.root].shape, subgraph.dims),
         "a result has its subgraph's type and shape");
  if (involves_domains(subgraph)) {
    CompareOptions whole = settings;  // Their values are all computed in any case.
    whole.one_in = 1;
    return compare(with_domains_computed(subgraph, settings.threads), error_model, got, whole,
                   sensitivity);
  }
  const Subgraph prepared =
      with_fixed_gathers_done(with_recurrences_computed(subgraph, error_model, true), error_model);
  return in_sufficient_real(error_model, [&]<class Real>(Real) {
    return Judge<Real>(prepared, error_model, got, settings, sensitivity).run();
  });
}

Comparison compare_some(const Subgraph& subgraph, const ErrorModel& error_model, const Tensor& got,
                        const std::vector<Stretch>& stretches, double most_work,
                        Sensitivity* sensitivity) {
  if (involves_domains(subgraph)) return compare_some_residues(subgraph, got, stretches, most_work);
  // A scan is computed whole.
  double work = 0;
  for (const Vertex& vertex : vertices_of(subgraph)) {
    if (vertex.leaf == nullptr && vertex.node->op == Op::recurrence)
      work += recurrence_work(*subgraph.graph, *vertex.node, subgraph.dims);
  }
  if (work > most_work) return {};
  const Subgraph prepared = with_recurrences_computed(subgraph, error_model, true);
  return in_sufficient_real(error_model, [&]<class Real>(Real) {
    return Judge<Real>(prepared, error_model, got, {.lists_wrong = true}, sensitivity)
        .run_on(stretches, most_work);
  });
}

}  // namespace assay::oracle
