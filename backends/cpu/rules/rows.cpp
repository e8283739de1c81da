// Fused elementwise chains, reductions and scans. A task takes one row, or one vector of rows, and
// makes a pass along it for each level of reductions: softmax takes three, from the cache.
#include <algorithm>
#include <set>
#include <utility>

#include "backends/cpu/rules/rules.h"
#include "kernel/builders/lanes.h"
#include "planner/lowering/reducer.h"
#include "planner/lowering/row_passes.h"

namespace assay::cpu {
namespace {

using kernel::Index;
using kernel::Value;

/// A reduction keeps this many vectors of state, so that each step need not wait for the last.
constexpr int independent_sums = 4;

/// What it costs to move a vector's lanes one by one, beside a whole vector.
double lane_penalty(const Region& region, size_t axis, int lanes) {
  const auto of = [&](const View& view) -> double {
    if (view.shape[axis] == 1 || view.strides[axis] == 1) return 0;
    return view.digits.contains(axis) ? steps_to_find_digits : view.strides[axis] == 2 ? 1 : 2;
  };
  double penalty = of(region.result);
  for (const View& view : region.views) penalty += of(view);
  return penalty * lanes;
}

double cost_with_lanes_on(size_t axis, const Region& region, const Target& target,
                          const DimValues& typical) {
  const int lanes = lanes_of(region, target);
  Shape vectors = region.iteration_space;
  vectors[axis] = ceil_div(vectors[axis], lanes);
  return memory_seconds(region, typical) +
         elements(vectors, typical) *
             (term_seconds(region) + lane_penalty(region, axis, lanes) * seconds_per_vector_step);
}

/// The cheapest of the first `count` axes for the lanes; the last of equals.
size_t best_lane_axis(size_t count, const Region& region, const Target& target,
                      const DimValues& typical) {
  size_t best = 0;
  for (size_t axis = 1; axis < count; ++axis) {
    if (cost_with_lanes_on(axis, region, target, typical) <=
        cost_with_lanes_on(best, region, target, typical))
      best = axis;
  }
  return best;
}

Lowered lower_elementwise(const Region& region, const Target& target, const DimValues& typical) {
  Lowering out(region, target.vector_bytes, target.fuses);
  const Shape& iteration_space = out.iteration_space();
  const size_t along = best_lane_axis(iteration_space.size(), region, target, typical);
  // Where some view runs across the lanes, a task takes a square, so that no cache line is wasted.
  std::optional<size_t> across;
  for (size_t axis = 0; axis < iteration_space.size(); ++axis) {
    for (const View& view : region.views) {
      if (axis != along && view.strides[axis] == 1 && view.shape[along] != 1) across = axis;
    }
  }
  const int64_t length = across ? 64 : 4096;
  const int64_t height = 64;
  const bool bypasses = !across;
  // Short rows go many to a task, since each task works out where it is.
  if (!across && along > 0 && region.iteration_space[along].evaluate(typical) <= 256)
    across = along - 1;
  const int64_t vectors = region.iteration_space[along].evaluate(typical) / out.lanes();
  const int64_t copies = interleaving(region, target, vectors < 4 ? 1 : vectors);
  if (bypasses) bypass_cache_if_large(out, target);
  Site origin{{}, along};
  for (size_t axis = 0; axis < iteration_space.size(); ++axis) {
    const int64_t block = axis == along ? length : axis == across ? height : 1;
    origin.indices.push_back(out.grid_axis(ceil_div(iteration_space[axis], block)) * block);
  }
  const Index first = origin.indices[along];
  const Index count = min(iteration_space[along] - first, length);
  const auto compute = [&](Site site, const Index& offset, const Index& lanes) {
    site.indices[along] = first + offset;
    site.count = lanes;
    TermValues known;
    out.write(site, out.term(region.terms.size() - 1, site, known));
  };
  out.loop(across ? min(iteration_space[*across] - origin.indices[*across], height) : 1,
           [&](const Index& row) {
             const Site site =
                 across ? origin.moved(*across, origin.indices[*across] + row) : origin;
             const int64_t group = copies * out.lanes();
             const Index whole = floor_div(count, group);
             out.loop(whole, [&](const Index& step) {
               out.interleaved(copies, [&](int64_t copy) {
                 compute(site, step * group + copy * out.lanes(), out.lanes());
               });
             });
             if (iteration_space[along].constant().value_or(1) % group == 0) return;
             const Index rest = count - whole * group;
             out.loop(ceil_div(rest, out.lanes()), [&](const Index& vector) {
               compute(site, whole * group + vector * out.lanes(), rest - vector * out.lanes());
             });
           });
  return out.lowered();
}

/// The threads share out a long row in parts of this length.
constexpr int64_t part_length = 1 << 16;

/// Whether too few rows would leave cores idle, and one pass gives the result.
bool is_worth_splitting(const Region& region, const Target& target, const DimValues& typical) {
  const RowPasses passes(region);
  const auto is_plain = [](const Term& term) {
    return term.op != Op::reduce ||
           (term.node->reduction() != Reduction::argmax && term.type != Type::boolean);
  };
  const Shape rows(region.iteration_space.begin(), region.iteration_space.end() - 1);
  return region.pattern == Pattern::reduction && !region.reproducible && region.domains.empty() &&
         passes.levels() == 1 && passes.ends_in_one_value() &&
         std::ranges::all_of(region.terms, is_plain) &&
         elements(rows, typical) < static_cast<double>(target.cores) &&
         region.iteration_space.back().evaluate(typical) >= 2 * part_length;
}

/// For each of the reductions, a workspace with the result of each part of each row.
std::vector<int> declare_parts(Lowering& out, const std::vector<size_t>& reductions,
                               kernel::Buffer::Role role) {
  Shape shape = out.iteration_space();
  shape.back() = ceil_div(shape.back(), part_length);
  std::vector<int> buffers;
  buffers.reserve(reductions.size());
  for (const size_t at : reductions)
    buffers.push_back(add_workspace(out, role, out.computed(out.region.terms[at].type), shape));
  return buffers;
}

/// The second kernel of a reduction in parts.
Lowered reduce_parts(const Region& region, const Target& target) {
  Lowering out(region, target.vector_bytes, target.fuses);
  const std::vector<size_t> reductions = RowPasses(region).reductions_at(1);
  const std::vector<int> parts = declare_parts(out, reductions, kernel::Buffer::Role::input);
  const Shape shape = out.buffer(parts[0]).shape;
  const size_t axis = shape.size() - 1;
  Site row{Shape(shape.size(), 0)};
  for (size_t each = 0; each < axis; ++each) row.indices[each] = out.grid_axis(shape[each]);
  TermValues known;
  for (size_t i = 0; i < reductions.size(); ++i) {
    const int domain = out.add_reduction({"the reduction of the parts", shape, axis});
    Reducer total(out, region.terms[reductions[i]].node->reduction(), out.buffer(parts[i]).type);
    total.compensate();
    out.loop(shape[axis], [&](const Index& part) {
      const Site site = row.moved(axis, part);
      total.take(out.load({parts[i], site.indices}), out.terms_at(domain, site), 0, out.lanes());
      total.carry();
    });
    total.finish();
    known[reductions[i]] = total.result();
  }
  out.write(row, out.term(region.terms.size() - 1, row, known));
  return out.lowered();
}

/// A reduction or a scan along the iteration space's last axis. The lanes lie along that axis, or
/// else on another, each with a row of its own.
class RowKernel {
 public:
  RowKernel(const Region& region, const Target& target, size_t lane_axis, const DimValues& typical)
      : out_(region, target.vector_bytes, target.fuses),
        terms_(region.terms),
        passes_(region),
        axis_(region.iteration_space.size() - 1),
        along_(lane_axis == axis_),
        extent_(out_.iteration_space()[axis_]) {
    if (along_) bypass_cache_if_large(out_, target);
    prefetches_result_ = along_ && !passes_.ends_in_one_value() &&
                         is_worth_prefetching(region.result, target, typical);
    const int64_t vectors = region.iteration_space[axis_].evaluate(typical) / out_.lanes();
    if (along_ && vectors >= 4)
      costly_copies_ = static_cast<int>(interleaving(region, target, vectors));
    for (size_t axis = 0; axis < axis_; ++axis) {
      const int block = axis == lane_axis ? out_.lanes() : 1;
      row_.indices.push_back(out_.grid_axis(ceil_div(out_.iteration_space()[axis], block)) * block);
    }
    row_.indices.emplace_back(0);
    if (!along_) {
      row_.lane_axis = lane_axis;
      row_.count =
          out_.count_at(out_.iteration_space()[lane_axis], row_.indices[lane_axis], out_.lanes());
    }
  }

  /// The first kernel of a reduction in parts.
  Lowered lower_parts() {
    const std::vector<size_t> reductions = passes_.reductions_at(1);
    out_.leave_result_alone();
    const std::vector<int> parts = declare_parts(out_, reductions, kernel::Buffer::Role::output);
    const Index part = out_.grid_axis(ceil_div(extent_, part_length));
    first_ = part * part_length;
    extent_ = part_of(extent_, first_, part_length);
    reduce(1);
    for (size_t i = 0; i < reductions.size(); ++i)
      out_.store({parts[i], row_.moved(axis_, part).indices}, per_row_.at(reductions[i]));
    return out_.lowered();
  }

  Lowered lower() {
    for (int level = 1; level <= passes_.levels(); ++level) reduce(level);
    const size_t root = terms_.size() - 1;
    if (passes_.ends_in_one_value()) {
      out_.write(row_, out_.term(root, row_, per_row_));
    } else if (out_.region.pattern == Pattern::scan) {
      scan(root);
    } else {
      pass({root}, is_costly({root}) ? costly_copies_ : 1,
           [&](const Site& site, TermValues& known, int) {
             if (!has_prefetched_) prefetch_next_row(site);
             out_.write(site, out_.term(root, site, known));
           });
    }
    return out_.lowered();
  }

 private:
  using Step = std::function<void(const Site&, TermValues&, int copy)>;

  /// The costly terms of this pass that a later one needs too.
  [[nodiscard]] std::vector<size_t> worth_keeping(const std::set<size_t>& now, int level) const {
    std::vector<size_t> worth;
    for (const size_t at : passes_.involved(passes_.roots_after(level), kept_)) {
      if (along_ && passes_.is_costly(at) && now.contains(at) && !kept_.contains(at))
        worth.push_back(at);
    }
    return worth;
  }

  [[nodiscard]] bool is_costly(const std::vector<size_t>& roots) const {
    return std::ranges::any_of(passes_.involved(roots, kept_), [&](size_t at) {
      return passes_.is_costly(at) && !kept_.contains(at);
    });
  }

  /// How many steps of a pass make a run of its sums.
  [[nodiscard]] int64_t steps_in_a_run() const {
    return out_.region.reproducible ? reproducible_run / reproducible_sums : terms_in_a_run;
  }
  [[nodiscard]] bool may_be_long(int copies, Type type) const {
    const int64_t run = steps_in_a_run() * copies * (along_ ? out_.lanes() : 1);
    return out_.region.may_sum_more_than(run, out_.region.iteration_space[axis_], type);
  }

  /// Walks the axis once, `copies` vectors at a time.
  void pass(const std::vector<size_t>& roots, int copies, const Step& step,
            const std::function<void()>& after_run = {}) {
    const std::set<size_t> needed = passes_.involved(roots, kept_);
    for (const size_t at : needed) {
      if (!passes_.varies(at)) out_.term(at, row_, per_row_);
    }
    const std::map<size_t, int> kept = kept_;
    const auto at_position = [&](const Index& position, const Index& count, int copy) {
      Site site = row_.moved(axis_, first_ + position);
      if (along_) site = {site.indices, axis_, count};
      TermValues known = per_row_;
      for (const auto& [term, buffer] : kept) {
        if (needed.contains(term)) known[term] = out_.load({buffer, {position}, 0, out_.lanes()});
      }
      step(site, known, copy);
    };
    const int64_t width = along_ ? out_.lanes() : 1;
    const Index groups = floor_div(extent_, width * copies);
    out_.loop(groups, [&](const Index& group) {
      out_.interleaved(copies, [&](int64_t copy) {
        at_position((group * copies + copy) * width, width, static_cast<int>(copy));
      });
      if (after_run) after_each_run(out_, group, steps_in_a_run(), after_run);
    });
    const Index done = groups * (width * copies);
    if (width * copies == 1) return;
    if (out_.region.reproducible) {
      for (int copy = 0; copy < copies; ++copy) {
        const Index position = done + copy * width;
        out_.when(extent_ - 1 - position,
                  [&] { at_position(position, out_.count_at(extent_, position, width), copy); });
      }
      return;
    }
    out_.loop(ceil_div(extent_ - done, width), [&](const Index& vector) {
      const Index position = done + vector * width;
      at_position(position, out_.count_at(extent_, position, width), 0);
    });
  }

  /// A costly pass, or else the last, leaves the memory free to bring in the next row.
  void prefetch_next_row(const Site& site) {
    for (size_t view = 0; along_ && axis_ > 0 && view < out_.region.views.size(); ++view) {
      const Shape& shape = out_.shape_of(view);
      if (shape[axis_] == 1 || shape[axis_ - 1] == 1) continue;
      out_.prefetch(
          out_.access(view, {site.moved(axis_ - 1, site.indices[axis_ - 1] + 1).indices}));
    }
  }

  int reduction(size_t term) {
    return out_.reduction(term, along_ ? Order::tree : Order::ascending);
  }

  void reduce(int level) {
    const std::vector<size_t> reductions = passes_.reductions_at(level);
    const std::vector<size_t> roots = passes_.operands_of(reductions);
    const std::set<size_t> needed = passes_.involved(roots, kept_);
    const bool costly = is_costly(roots);
    const bool prefetches = costly && !std::exchange(has_prefetched_, true);
    const int copies = out_.region.reproducible       ? reproducible_sums / out_.lanes()
                       : costly                       ? costly_copies_
                       : along_ && needed.size() < 32 ? independent_sums
                                                      : 1;
    std::vector<std::vector<Reducer>> states(reductions.size());
    std::vector<int> domains(reductions.size());
    for (size_t i = 0; i < reductions.size(); ++i) {
      domains[i] = reduction(reductions[i]);
      for (int copy = 0; copy < copies; ++copy) {
        states[i].emplace_back(out_, terms_[reductions[i]].node->reduction(),
                               out_.computed(terms_[roots[i]].type),
                               modulus_of(terms_[roots[i]].domain));
      }
    }
    std::vector<Reducer*> long_sums;
    for (size_t i = 0; i < reductions.size(); ++i) {
      if (terms_[reductions[i]].node->reduction() != Reduction::sum ||
          !may_be_long(copies, terms_[roots[i]].type))
        continue;
      for (Reducer& state : states[i]) long_sums.emplace_back(&state)->compensate();
    }
    std::map<size_t, int> keeping;
    for (const size_t at : worth_keeping(needed, level)) {
      keeping[at] = out_.scratch(out_.region.working, {extent_ + out_.lanes()});
    }
    const Step take = [&](const Site& site, TermValues& known, int copy) {
      const Index& position = site.indices[axis_];
      if (prefetches) prefetch_next_row(site);
      if (prefetches && prefetches_result_)
        out_.prefetch(out_.access(out_.region.views.size(), site));
      for (size_t i = 0; i < reductions.size(); ++i) {
        states[i][static_cast<size_t>(copy)].take(out_.term(roots[i], site, known),
                                                  out_.terms_at(domains[i], site), along_ ? 1 : 0,
                                                  along_ ? site.count : out_.lanes());
      }
      for (const auto& [term, buffer] : keeping)
        out_.store({buffer, {position}, 0, out_.lanes()}, out_.term(term, site, known));
    };
    const std::function<void()> carry = [&] { std::ranges::for_each(long_sums, &Reducer::carry); };
    pass(roots, copies, take, long_sums.empty() ? nullptr : carry);
    std::ranges::for_each(long_sums, &Reducer::finish);
    kept_.merge(keeping);
    for (size_t i = 0; i < reductions.size(); ++i) {
      Reducer& total = states[i].front();
      for (size_t half = states[i].size() / 2; half > 0; half /= 2) {
        for (size_t copy = 0; copy < half; ++copy)
          states[i][copy].merge(states[i][copy + half].state());
      }
      if (along_) total.fold_lanes();
      per_row_[reductions[i]] = out_.reduced(total.result());
    }
  }

  void scan(size_t root) {
    const size_t running = out_.region.core_term();
    const Value carry = out_.variable(out_.literal(out_.computed(terms_[running].type), 0));
    const int sum = reduction(running);
    const kernel::Modulus modulus = modulus_of(terms_[running].domain);
    std::optional<kernel::CarriedSum> carried;
    if (!out_.region.reproducible && may_be_long(1, carry.type)) carried.emplace(carry);
    const Step take = [&](const Site& site, TermValues& known, int) {
      const Value term = out_.term(terms_[running].operands[0], site, known);
      const Value sums = modulus.add(carry, along_ ? lane_prefix_sums(term, modulus) : term);
      known[running] = carried ? carried->total() + sums : sums;
      out_.assign(carry, along_ ? shuffle(sums, sums, [&](int) { return out_.lanes() - 1; }) : sums,
                  out_.terms_at(sum, site));
      out_.write(site, out_.term(root, site, known));
    };
    carried ? pass({root}, 1, take, [&] { carried->carry(); }) : pass({root}, 1, take);
  }

  Lowering out_;
  const std::vector<Term>& terms_;
  RowPasses passes_;
  size_t axis_;
  bool along_;
  Index first_, extent_;  ///< Of the part of the axis that a task walks.
  int costly_copies_ = 1;
  bool has_prefetched_ = false;
  bool prefetches_result_ = false;
  Site row_;
  TermValues per_row_;
  std::map<size_t, int> kept_;  ///< Terms that an earlier pass left in scratch buffers.
};

}  // namespace

std::vector<Rule> row_rules(const Target& target) {
  const auto outer_axis = [&target](const Region& region, const DimValues& typical) {
    return best_lane_axis(region.iteration_space.size() - 1, region, target, typical);
  };
  const std::vector<Pattern> along_an_axis = {Pattern::reduction, Pattern::scan};
  return {
      {reproducing(declare("cpu.elementwise", {Pattern::elementwise})),
       [&target](const Region& region, const DimValues& typical) {
         return cost_with_lanes_on(
             best_lane_axis(region.iteration_space.size(), region, target, typical), region, target,
             typical);
       },
       [&target](const Region& region, const DimValues& typical) {
         return lower_elementwise(region, target, typical);
       }},
      {reproducing(declare("cpu.rows", along_an_axis), {Pattern::reduction}),
       [&target](const Region& region, const DimValues& typical) {
         const Shape rows(region.iteration_space.begin(), region.iteration_space.end() - 1);
         constexpr double steps_to_fold_lanes = 40;
         return cost_with_lanes_on(rows.size(), region, target, typical) +
                elements(rows, typical) * steps_to_fold_lanes * seconds_per_vector_step;
       },
       [&target](const Region& region, const DimValues& typical) {
         RowKernel rows(region, target, region.iteration_space.size() - 1, typical);
         return is_worth_splitting(region, target, typical)
                    ? in_order({rows.lower_parts(), reduce_parts(region, target)})
                    : rows.lower();
       }},
      {reproducing(declare("cpu.columns", along_an_axis), {Pattern::scan}),
       [&target, outer_axis](const Region& region, const DimValues& typical) {
         // A single row has no neighbours to share a vector with.
         const double alone = region.iteration_space.size() == 1 ? 1e3 : 1;
         return alone *
                (1e-6 + cost_with_lanes_on(outer_axis(region, typical), region, target, typical));
       },
       [&target, outer_axis](const Region& region, const DimValues& typical) {
         return RowKernel(region, target, outer_axis(region, typical), typical).lower();
       }},
  };
}

}  // namespace assay::cpu
