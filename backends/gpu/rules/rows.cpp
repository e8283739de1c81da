// Fused reductions and scans, so softmax and the norms too. A team of threads takes a row, and
// holds it in registers from one pass to the next. Rows too few to fill the GPU are split into
// chunks: then each pass is a kernel, which leaves a partial result for each chunk.
#include <algorithm>
#include <cmath>

#include "backends/gpu/rules/row_team.h"
#include "backends/gpu/rules/rules.h"
#include "kernel/math/math.h"
#include "planner/lowering/row_passes.h"

namespace assay::gpu {
namespace {

/// Of a row, for each term that is held, in one thread.
constexpr int64_t most_held_bytes = 128;
constexpr size_t most_held_terms = 3;
constexpr int64_t most_threads = 256;

struct RowSchedule {
  bool interleaved = false;    ///< Neighbouring threads take neighbouring rows.
  std::optional<size_t> axis;  ///< Along which a block takes several rows.
  int64_t rows = 1;
  int64_t team = 1;
  int64_t width = 1;
  int64_t held_steps = 0;  ///< The row's first steps stay in registers; the rest is read again.
  int64_t chunk = 0;       ///< 0 if rows are not split.
  double blocks = 1;

  [[nodiscard]] int64_t span() const { return team * width; }
};

RowSchedule schedule_for(const Region& region, const Machine& machine, const DimValues& typical,
                         bool interleaved, bool split) {
  const Extents sizes = evaluate(region.iteration_space, typical);
  const size_t last = sizes.size() - 1;
  RowSchedule made{.interleaved = interleaved && last > 0};
  const int64_t held = most_held_bytes / Lowering::lane_bytes(region);
  if (made.interleaved) {
    made.axis = best_axis(last, region, machine, typical);
    made.rows = power_of_two(sizes[*made.axis], 1, machine.wave);
    made.team =
        region.reproducible ? 1 : power_of_two(sizes[last] / 8, 1, most_threads / made.rows);
    made.rows = power_of_two(sizes[*made.axis], 1, most_threads / made.team);
  } else {
    made.width = vector_width(region);
    const int64_t least =
        last == 0 ? machine.wave : power_of_two(sizes[last] / made.width, 1, machine.wave);
    made.team = power_of_two((sizes[last] + held - 1) / held, least, most_threads);
    if (region.reproducible) std::tie(made.team, made.width) = std::pair(reproducible_sums, 1);
    if (last > 0) made.axis = std::max_element(sizes.begin(), sizes.end() - 1) - sizes.begin();
    if (last > 0) made.rows = std::max<int64_t>(most_threads / 2 / made.team, 1);
  }
  Shape grid(region.iteration_space.begin(), region.iteration_space.end() - 1);
  if (made.axis) grid[*made.axis] = ceil_div(grid[*made.axis], made.rows);
  made.blocks = std::max(elements(grid, typical), 1.0);
  const int64_t steps = std::max<int64_t>((sizes[last] + made.span() - 1) / made.span(), 1);
  if (split) {
    const double chunks =
        std::max(4 * static_cast<double>(machine.multiprocessors) / made.blocks, 2.0);
    const auto chunk_steps = static_cast<int64_t>(std::ceil(static_cast<double>(steps) / chunks));
    made.chunk = chunk_steps * made.span();
    made.blocks *= std::ceil(static_cast<double>(steps) / static_cast<double>(chunk_steps));
  } else if (const RowPasses passes(region);
             passes.levels() + (passes.ends_in_one_value() ? 0 : 1) > 1) {
    made.held_steps = std::min(steps, held / made.width);
  }
  return made;
}

/// The terms that a pass of a split row leaves partial results of. A scan's are its chunks' sums.
std::vector<std::vector<size_t>> reductions_by_pass(const Region& region) {
  if (region.pattern == Pattern::scan) return {{region.core_term()}};
  const RowPasses passes(region);
  std::vector<std::vector<size_t>> all;
  for (int level = 1; level <= passes.levels(); ++level) all.push_back(passes.reductions_at(level));
  return all;
}

class RowKernel {
 public:
  /// A split row's kernel makes the one pass numbered `only`.
  RowKernel(const Region& region, const Machine& machine, const RowSchedule& schedule,
            std::optional<size_t> only)
      : reductions_(reductions_by_pass(region)),
        last_pass_(only.value_or(reductions_.size())),
        out_(region, machine, last_pass_ == reductions_.size() ? Role::output : Role::input),
        schedule_(schedule),
        team_(out_, schedule.rows, schedule.team, schedule.interleaved),
        passes_(region),
        axis_(region.iteration_space.size() - 1),
        extent_(out_.iteration_space()[axis_]),
        steps_(ceil_div(extent_, schedule.span())) {
    for (size_t axis = 0; axis < axis_; ++axis) {
      const int64_t rows = axis == schedule.axis ? schedule.rows : 1;
      row_.indices.push_back(out_.grid_axis(ceil_div(out_.iteration_space()[axis], rows)) * rows);
      if (rows == 1) continue;
      row_.indices.back() = row_.indices.back() + team_.row();
      row_slack_ = out_.iteration_space()[axis] - 1 - row_.indices.back();
    }
    row_.indices.emplace_back(0);
    if (schedule.chunk == 0) return;
    chunks_ = ceil_div(extent_, schedule.chunk);
    if (last_pass_ == reductions_.size() && passes_.ends_in_one_value()) return;
    chunk_ = out_.grid_axis(chunks_);
    steps_ = ceil_div(min(extent_ - chunk_ * schedule.chunk, schedule.chunk), schedule.span());
  }

  Lowered lower() {
    const bool scans = out_.region.pattern == Pattern::scan;
    for (size_t pass = 0; pass < reductions_.size(); ++pass) {
      if (schedule_.chunk != 0) {
        exchange_partials(pass);
      } else if (!scans) {
        for (const auto& [at, reducer] : reduce(pass))
          results_[at] = out_.reduced(reducer.result());
      }
    }
    if (last_pass_ < reductions_.size()) return out_.lowered();
    const size_t root = out_.region.terms.size() - 1;
    if (scans) {
      scan();
    } else if (passes_.ends_in_one_value()) {
      // The result may take the place of a value that the rest of the team has read.
      if (!schedule_.interleaved) out_.wave_barrier();
      in_row([&] { team_.once([&] { out_.write(row_, out_.term(root, row_, results_)); }); });
    } else {
      walk({root}, [&](const Site& site, const Given& given, const TermValues& known,
                       const std::optional<Index>&) {
        out_.finish_vector(site, schedule_.width, given, known);
      });
    }
    return out_.lowered();
  }

 private:
  using Given = BlockLowering::Given;
  /// `held` is the step's number, if it is one of those that stay in registers.
  using Visit = std::function<void(const Site&, const Given&, const TermValues&,
                                   const std::optional<Index>& held)>;

  [[nodiscard]] const Term& term(size_t at) const { return out_.region.terms[at]; }
  void in_row(const std::function<void()>& body) { out_.when(row_slack_, body); }

  /// Runs the body if the thread's vector of this step is inside the row.
  void at_step(const Index& step, const std::function<void(const Site&)>& body) {
    const Index position =
        chunk_ * schedule_.chunk + step * schedule_.span() + team_.member() * schedule_.width;
    out_.when(extent_ - 1 - position, [&] {
      body(BlockLowering::vector_site(row_.moved(axis_, position).indices, axis_,
                                      extent_ - position, schedule_.width));
    });
  }

  /// The values that are the same all along the row.
  TermValues row_values(const std::vector<size_t>& roots) {
    TermValues known = results_;
    for (const size_t at : passes_.involved(roots, results_)) {
      if (!passes_.varies(at)) out_.term(at, row_, known);
    }
    return known;
  }

  [[nodiscard]] Order order() const { return schedule_.team > 1 ? Order::tree : Order::ascending; }

  /// How many of a thread's steps make a run of its sums.
  [[nodiscard]] int64_t steps_in_a_run() const {
    return out_.region.reproducible ? reproducible_run / reproducible_sums
                                    : std::max<int64_t>(terms_in_a_run / schedule_.width, 1);
  }
  [[nodiscard]] bool may_be_long() const {
    const Region& region = out_.region;
    return region.may_sum_more_than(steps_in_a_run() * schedule_.span(),
                                    region.iteration_space[axis_], region.working);
  }

  void walk(
      const std::vector<size_t>& roots, const Visit& visit,
      const std::function<void()>& after_run = [] {}) {
    in_row([&] {
      const TermValues known = row_values(roots);
      out_.unrolled(schedule_.held_steps, [&](const Index& step) {
        Given given;
        for (const auto& [at, buffer] : held_) {
          given[at] = [&, type = out_.computed(term(at).type), from = buffer](const Index& place) {
            return kernel::cast(out_.get(from, {step, place}), type);
          };
        }
        at_step(step, [&](const Site& site) { visit(site, given, known, step); });
      });
      out_.loop(steps_ - schedule_.held_steps, [&](const Index& step) {
        at_step(step + schedule_.held_steps, [&](const Site& site) { visit(site, {}, known, {}); });
        after_each_run(out_, step + schedule_.held_steps, steps_in_a_run(), after_run);
      });
    });
  }

  /// Makes room for what this pass and a later one both need. Inputs are loaded at once, all steps
  /// together so that the loads overlap. Returns the costly terms, which the pass must put there.
  std::map<size_t, int> hold(size_t pass, const std::vector<size_t>& roots) {
    std::map<size_t, int> costly;
    if (schedule_.held_steps == 0) return costly;
    const std::set<size_t> now = passes_.involved(roots, held_);
    for (const size_t at :
         passes_.involved(passes_.roots_after(static_cast<int>(pass) + 1), held_)) {
      if (!now.contains(at) || held_.contains(at) ||
          held_.size() + costly.size() == most_held_terms)
        continue;
      const Shape shape = {schedule_.held_steps, schedule_.width};
      if (passes_.is_costly(at)) costly[at] = out_.registers(out_.region.working, shape);
      if (term(at).op != Op::input || !passes_.varies(at)) continue;
      const size_t view = term(at).which;
      const int buffer = held_[at] = out_.registers(out_.region.views[view].type, shape);
      in_row([&] {
        out_.unrolled(schedule_.held_steps, [&](const Index& step) {
          at_step(step, [&](const Site& site) {
            out_.fetch(view, site, schedule_.width, buffer, {step, 0});
          });
        });
      });
    }
    return costly;
  }

  Reducer reducer_for(size_t at) {
    const Reduction kind = term(at).op == Op::scan ? Reduction::sum : term(at).node->reduction();
    return {out_, kind, out_.computed(term(term(at).operands[0]).type),
            modulus_of(term(at).domain)};
  }

  std::map<size_t, Reducer> reduce(size_t pass) {
    std::map<size_t, Reducer> reducers;
    std::map<size_t, int> domains;
    for (const size_t at : reductions_[pass]) {
      Reducer& reducer = reducers.emplace(at, reducer_for(at)).first->second;
      if (may_be_long()) reducer.compensate();
      domains[at] = out_.reduction(at, order());
    }
    const std::vector<size_t> roots = passes_.operands_of(reductions_[pass]);
    std::map<size_t, int> costly = hold(pass, roots);
    const Visit take = [&](const Site& site, const Given& given, const TermValues& known,
                           const std::optional<Index>& held) {
      const auto operands_at = out_.operands(roots, site, schedule_.width, given, known);
      out_.unrolled(schedule_.width, [&](const Index& place) {
        const Site element = BlockLowering::element_site(site, place);
        TermValues values = operands_at(place);
        for (auto& [at, reducer] : reducers)
          reducer.take(out_.term(term(at).operands[0], element, values),
                       out_.terms_at(domains.at(at), element), 0, element.count);
        for (const auto& [at, buffer] : costly) {
          if (held) out_.put(buffer, {*held, place}, out_.term(at, element, values));
        }
      });
    };
    walk(roots, take, [&] {
      for (const auto& [at, reducer] : reducers) reducer.carry();
    });
    held_.merge(costly);
    for (auto& [at, reducer] : reducers) {
      reducer.finish();
      team_.pool(reducer);
    }
    return reducers;
  }

  /// Makes this pass's partial results if it is the kernel's own, or pools those of an earlier one.
  void exchange_partials(size_t pass) {
    Shape shape = out_.iteration_space();
    shape[axis_] = chunks_;
    std::map<size_t, Reducer> own;
    if (pass == last_pass_) own = reduce(pass);
    for (const size_t at : reductions_[pass]) {
      Reducer reducer = own.contains(at) ? own.at(at) : reducer_for(at);
      const std::vector<Value> state = reducer.state();
      std::vector<int> partials;
      partials.reserve(state.size());
      for (const Value& part : state)
        partials.push_back(
            out_.workspace(word_type(part.type), shape, own.empty() ? Role::input : Role::output));
      if (pass == last_pass_) {
        in_row([&] {
          team_.once([&] {
            for (size_t i = 0; i < state.size(); ++i)
              out_.put(partials[i], row_.moved(axis_, chunk_).indices, state[i]);
          });
        });
      } else if (pass < last_pass_) {
        take_partials(reducer, partials, term(at).op == Op::scan);
        results_[at] = reducer.result();
      }
    }
  }

  /// Every block pools them for itself: all, or for a scan those of the chunks before its own.
  void take_partials(Reducer& reducer, const std::vector<int>& partials, bool earlier_only) {
    kernel::ReductionDomain pooled{"the pool of the chunks", out_.iteration_space(), axis_ + 1,
                                   order()};
    pooled.shape.back() = chunk_ == 0 ? 1 : chunks_;
    pooled.shape.push_back(chunks_);
    if (earlier_only) pooled.triangle = {axis_ + 1, axis_, -1};
    const int reduction = out_.add_reduction(pooled);
    const Index count = earlier_only ? chunk_ : chunks_;
    if (may_be_long()) reducer.compensate();
    out_.loop(ceil_div(count, schedule_.team), [&](const Index& step) {
      const Index chunk = step * schedule_.team + team_.member();
      out_.when(min(row_slack_, count - 1 - chunk), [&] {
        std::vector<Value> theirs = reducer.state();
        for (size_t i = 0; i < theirs.size(); ++i)
          theirs[i] =
              convert(out_.get(partials[i], row_.moved(axis_, chunk).indices), theirs[i].type);
        Site site = row_.moved(axis_, chunk_);
        site.indices.push_back(chunk);
        reducer.merge(theirs, out_.terms_at(reduction, site));
      });
      after_each_run(out_, step, terms_in_a_run, [&] { reducer.carry(); });
    });
    reducer.finish();
    team_.pool(reducer);
  }

  void scan() {
    const size_t running = out_.region.core_term();
    const size_t operand = term(running).operands[0];
    const Value zero = out_.literal(out_.computed(term(running).type), 0);
    const Value carry = out_.variable(results_.contains(running) ? results_.at(running) : zero);
    const int own_sums = out_.registers(zero.type, {schedule_.width});
    const int reduction = out_.reduction(running, order());
    const kernel::Modulus modulus = modulus_of(term(running).domain);
    std::optional<kernel::CarriedSum> carried;
    if (!out_.region.reproducible && is_float(zero.type) && may_be_long()) carried.emplace(carry);
    out_.loop(steps_, [&](const Index& step) {
      const auto at_own_vector = [&](const std::function<void(const Site&)>& body) {
        in_row([&] { at_step(step, body); });
      };
      // What idle elements add reaches only the sums after them, which are not written.
      const Value own = out_.variable(zero);
      at_own_vector([&](const Site& site) {
        const auto operands_at = out_.operands({operand}, site, schedule_.width, {});
        out_.unrolled(schedule_.width, [&](const Index& place) {
          TermValues values = operands_at(place);
          const Site element = BlockLowering::element_site(site, place);
          out_.assign(own, modulus.add(own, out_.term(operand, element, values)),
                      out_.terms_at(reduction, element));
          out_.put(own_sums, {place}, own);
        });
      });
      const RowTeam::Sums sums = team_.prefix_sums(own, modulus);
      const Value before = modulus.add(carry, sums.before);
      const Elements sum_at = [&](const Index& place) {
        const Value sum = modulus.add(before, out_.get(own_sums, {place}));
        return carried ? carried->total() + sum : sum;
      };
      at_own_vector([&](const Site& site) {
        out_.finish_vector(site, schedule_.width, {{running, sum_at}});
      });
      out_.assign(carry, modulus.add(carry, sums.all));
      if (carried) after_each_run(out_, step, steps_in_a_run(), [&] { carried->carry(); });
    });
  }

  std::vector<std::vector<size_t>> reductions_;
  size_t last_pass_;
  BlockLowering out_;
  RowSchedule schedule_;
  RowTeam team_;
  RowPasses passes_;
  size_t axis_;
  Index extent_;
  Index steps_;
  Index chunks_;
  Index chunk_;
  Site row_;
  Index row_slack_;             ///< Negative in the teams that hang over the last row.
  TermValues results_;          ///< Of the reductions so far.
  std::map<size_t, int> held_;  ///< The registers of each term that is held.
};

double cost_of(const Region& region, const Machine& machine, const DimValues& typical,
               const RowSchedule& schedule) {
  const size_t axis = schedule.interleaved ? *schedule.axis : region.iteration_space.size() - 1;
  const double kernels =
      schedule.chunk == 0 ? 1 : 1 + static_cast<double>(reductions_by_pass(region).size());
  const double reads =
      schedule.chunk == 0 ? 1 : kernels - (RowPasses(region).ends_in_one_value() ? 1 : 0);
  // Memory is only as fast as the loads that are in flight.
  const double busy =
      std::min(schedule.blocks * static_cast<double>(schedule.rows * schedule.span()) /
                   static_cast<double>(2048 * machine.multiprocessors),
               1.0);
  return kernels * launch_seconds + reads * memory_seconds(region, axis, machine, typical) / busy;
}

}  // namespace

std::vector<Rule> row_rules(const Machine& machine) {
  const auto rule = [&machine](const std::string& name, bool interleaved, bool split) {
    const auto schedule = [&machine, interleaved, split](const Region& region,
                                                         const DimValues& typical) {
      return schedule_for(region, machine, typical, interleaved, split);
    };
    const RuleDeclaration declared =
        declare(machine.backend + name, {Pattern::reduction, Pattern::scan});
    return Rule{split ? declared
                      : reproducing(declared, {interleaved ? Pattern::scan : Pattern::reduction}),
                [&machine, schedule](const Region& region, const DimValues& typical) {
                  return cost_of(region, machine, typical, schedule(region, typical));
                },
                [&machine, schedule, split](const Region& region, const DimValues& typical) {
                  const RowSchedule chosen = schedule(region, typical);
                  if (!split) return RowKernel(region, machine, chosen, {}).lower();
                  std::vector<Lowered> kernels;
                  for (size_t pass = 0; pass <= reductions_by_pass(region).size(); ++pass)
                    kernels.push_back(RowKernel(region, machine, chosen, pass).lower());
                  return in_order(std::move(kernels));
                }};
  };
  return {rule(".rows", false, false), rule(".rows.split", false, true),
          rule(".columns", true, false), rule(".columns.split", true, true)};
}

}  // namespace assay::gpu
