#include "validation/shrink.h"

#include <numeric>

#include "oracle/encoding.h"
#include "support/hash.h"
#include "support/text.h"
#include "validation/cases/conforming.h"
#include "validation/cases/random_cases.h"

namespace assay {
namespace {

using Cases = std::vector<Case>;
using Kind = Finding::Kind;
/// Makes a simpler candidate, if there is one of its kind. It runs only when the search gets there.
using Edit = std::function<std::optional<Cases>()>;

/// Shrinking stops after so much work, and not by the clock, so that it ends alike everywhere.
constexpr double most_work = 2e8;
constexpr double work_of_an_attempt = 3e5;
constexpr double work_of_a_hang = 5e7;
/// A wrong function shows at most sizes and values, so little is gained by a long search.
constexpr double weight_of_shadows = 12;
/// A tensor's values are simplified in so many parts at most.
constexpr int64_t most_parts = 32;
/// Below so many steps, every smaller size is tried.
constexpr int64_t exhaustive_steps = 40;
/// Once a hang is certain, each attempt gets this share of the time limit.
constexpr double patience_with_a_hang = 0.1;

/// Ascending: the least ones, the edges of tiles, and then ever closer to `value`.
std::vector<int64_t> smaller_values(const DimRange& range, int64_t value) {
  std::set<int64_t> values;
  const int64_t steps = (value - range.low) / range.step;
  for (int64_t step = 0; step < (steps <= exhaustive_steps ? steps : 4); ++step)
    values.insert(range.low + step * range.step);
  for (int64_t power = 1; power < value; power *= 2)
    values.insert({range.nearest(power), range.nearest(power + range.step)});
  for (int64_t back = steps; back > 0; back /= 2)
    values.insert(range.low + (steps - back) * range.step);
  values.erase(values.lower_bound(value), values.end());
  return {values.begin(), values.end()};
}

class Shrinker {
 public:
  Shrinker(const Subject& subject, Kind kind)
      : subject_(subject),
        graph_(subject.graph()),
        kind_(kind),
        fixed_(subject.options.dims),
        sizes_(graph_, fixed_, usual_budget(), {}, random_) {}

  bool fails(const Cases& calls) {
    if (spent_ > most_work && best_) return false;
    const auto [entry, fresh] = tried_.try_emplace(key_of(calls), false);
    if (!fresh) return entry->second;
    Counterexample run = run_afresh(subject_, calls);
    spent_ += work_of_an_attempt + static_cast<double>(run.result.instructions) +
              weight_of_shadows * run.result.shadow_work;
    for (const Case& call : run.calls)
      spent_ += call.mode == Mode::whole ? cost_of(call.dims) : 3 * work_of_an_attempt;
    const std::optional<Failure>& failure = run.result.failure;
    if (failure && failure->kind == Kind::timeout) spent_ += work_of_a_hang;
    entry->second = failure && failure->kind == kind_ && run.calls.size() == calls.size();
    if (entry->second) best_ = std::move(run);
    return entry->second;
  }

  Counterexample run() {
    // A launch's limits need no values, and few blocks.
    Cases sampled = best_->calls;
    sampled.back().mode = Mode::few_blocks;
    if (kind_ == Kind::invalid_launch && sizes_.work(sampled.back().dims) > usual_budget().usual)
      fails(sampled);
    bisect();
    for (const auto edits : {&Shrinker::fewer_calls, &Shrinker::smaller_sizes,
                             &Shrinker::plainer_settings, &Shrinker::simpler_values}) {
      const auto improves = [this](const Edit& edit) {
        const std::optional<Cases> made = spent_ > most_work ? std::nullopt : edit();
        return made && !tried_.contains(key_of(*made)) && fails(*made);
      };
      while (std::ranges::any_of((this->*edits)(best_->calls), improves)) continue;
      if (best_->calls.size() > most_parts) break;
      for (Case& call : best_->calls)
        call = with_inputs(graph_, subject_.executor.ports(call), call);
    }
    return *best_;
  }

 private:
  [[nodiscard]] double cost_of(const DimValues& dims) const {
    return subject_.executor.traits.relative_cost * sizes_.work(dims);
  }

  [[nodiscard]] Ports ports_at(Case call, const DimValues& dims) const {
    call.dims = dims;
    return subject_.executor.ports(call);
  }

  static std::string key_of(const Cases& calls) {
    std::string text;
    for (const Case& call : calls) {
      text += fmt::format("{} {} {} {} {} {} {} {} {}", call.views, call.step.has_value(),
                          extents_text(call.dims), extents_text(call.offsets), call.schedule,
                          call.at_end, static_cast<int>(call.poison), static_cast<int>(call.mode),
                          call.inputs.empty() ? call.seed : 0);
      for (const auto& [position, tensor] : call.inputs)
        text += tensor.is_dense() ? digest({tensor.bytes()}) : digest({dense_copy(tensor).bytes()});
    }
    return digest({text});
  }

  /// The change may refuse.
  static Edit of_each(const Cases& calls, std::function<bool(Case&)> change) {
    return [&calls, change = std::move(change)]() -> std::optional<Cases> {
      Cases changed = calls;
      return std::ranges::all_of(changed, change) ? std::optional(changed) : std::nullopt;
    };
  }

  /// Edits refer to it, and outlive the call that lists them.
  const Cases& kept(const Cases& calls) { return *(kept_ = std::make_unique<Cases>(calls)); }

  std::vector<Edit> fewer_calls(const Cases& given) {
    const Cases& calls = kept(given);
    std::vector<Edit> edits;
    for (auto length = std::ssize(calls) - 1; length > 0; length /= 2) {
      for (ptrdiff_t first = 0; first + length < std::ssize(calls); first += length) {
        edits.emplace_back([&calls, first, length] {
          Cases fewer = calls;
          fewer.erase(fewer.begin() + first, fewer.begin() + first + length);
          return fewer;
        });
      }
    }
    return edits;
  }

  /// A pitch keeps its distance from the row that it follows.
  [[nodiscard]] DimValues with_dim(const DimValues& dims, size_t changed, int64_t value) const {
    DimValues wanted = dims;
    wanted[changed] = value;
    for (size_t dim = changed + 1; dim < dims.size(); ++dim)
      wanted[dim] +=
          range_of(graph_.dims[dim], sizes_.at(wanted)).low - range_of(graph_.dims[dim], dims).low;
    return sizes_.at(wanted);
  }

  enum class Values : uint8_t { first, last, redrawn };

  bool resize(Case& call, const DimValues& dims, Values values) {
    if (!std::ranges::equal(dims, call.dims, std::less_equal()) || !sizes_.is_valid(dims))
      return false;
    const double work = sizes_.work(dims);

    if (call.mode != Mode::whole) {
      call.dims = dims;
      call.inputs.clear();
      if (work <= usual_budget().usual / 16) call.mode = Mode::whole;
      return values == Values::first;
    }
    if (values == Values::redrawn) {
      call.dims = dims;
      call.inputs.clear();
      try {
        call = with_inputs(graph_, subject_.executor.ports(call), call);
      } catch (const DomainError&) {
        return false;
      }
    } else if (auto smaller =
                   cropped(graph_, ports_at(call, dims), call, dims, values == Values::last)) {
      call = *smaller;
    } else {
      return false;
    }
    spent_ += cost_of(dims) / 8;
    return keeps_promises(call);
  }

  /// Mends what an edit has broken, if it can.
  bool keeps_promises(Case& call) const {
    std::set<size_t> constants;
    for (size_t position = 0; position < graph_.inputs.size(); ++position) {
      if (subject_.is_constant(position)) constants.insert(position);
    }
    try {
      conform(graph_, call, constants);
    } catch (const DomainError&) {
      return false;
    }
    return true;
  }

  /// Calls at the same sizes shrink together, and then each alone.
  void add_resizings(std::vector<Edit>& edits, const Cases& calls, size_t which,
                     const DimValues& dims) {
    if (dims == calls[which].dims) return;
    for (const Values values : {Values::first, Values::last, Values::redrawn}) {
      if (values != Values::first && !depends_on_values(kind_)) break;
      edits.push_back(of_each(calls, [=, this, from = calls[which].dims](Case& call) {
        return call.dims != from || resize(call, dims, values);
      }));
    }
  }

  [[nodiscard]] bool is_slow(const Case& call) const {
    return call.mode != Mode::whole || sizes_.work(call.dims) > usual_budget().usual;
  }

  /// A large call most likely fails from some size on, and has no time for other guesses.
  void bisect() {
    for (size_t dim = 0; dim < fixed_.size() && is_slow(best_->calls.back()); ++dim) {
      const DimRange range = range_of(graph_.dims[dim], best_->calls.back().dims);
      const auto steps = [&] { return (best_->calls.back().dims[dim] - range.low) / range.step; };
      bool first = true;
      for (int64_t low = 0; !fixed_[dim] && low < steps(); first = false) {
        // One step down comes first: once another dim has met the edge, that passes at once.
        const int64_t middle = first ? steps() - 1 : std::midpoint(low, steps());
        Cases calls = best_->calls;
        Case& call = calls.back();
        if (!resize(call, with_dim(call.dims, dim, range.low + middle * range.step),
                    Values::first) ||
            !fails(calls))
          low = middle + 1;
      }
    }
  }

  std::vector<Edit> smaller_sizes(const Cases& given) {
    const Cases& calls = kept(given);
    std::vector<Edit> edits;
    if (calls.back().mode != Mode::whole) return edits;
    for (size_t which = calls.size(); which-- > 0;) {
      const DimValues& dims = calls[which].dims;
      add_resizings(edits, calls, which, sizes_.at(DimValues(dims.size(), 1)));
      std::vector<std::vector<int64_t>> values(dims.size());
      size_t longest = 0;
      for (size_t dim = 0; dim < dims.size(); ++dim) {
        if (!fixed_[dim]) values[dim] = smaller_values(range_of(graph_.dims[dim], dims), dims[dim]);
        longest = std::max(longest, values[dim].size());
      }
      // The boldest step of every dim comes before the next of any.
      for (size_t rank = 0; rank < longest; ++rank) {
        for (size_t dim = 0; dim < dims.size(); ++dim) {
          if (rank < values[dim].size())
            add_resizings(edits, calls, which, with_dim(dims, dim, values[dim][rank]));
        }
      }
    }
    return edits;
  }

  std::vector<Edit> plainer_settings(const Cases& given) {
    const Cases& calls = kept(given);
    std::vector<Edit> edits;
    const auto add = [&](std::function<void(Case&)> change) {
      edits.push_back(
          of_each(calls, [change = std::move(change)](Case& call) { return change(call), true; }));
    };
    add([](Case& call) { call.at_end = false; });
    add([](Case& call) { call.schedule = 0; });
    add([](Case& call) { call.views = 0; });
    add([](Case& call) { call.poison = Poison::nan; });
    for (size_t port = 0; port < calls.back().offsets.size(); ++port)
      add([port](Case& call) { call.offsets.at(port) = 0; });
    return edits;
  }

  /// Zeros are the simplest, then ones, then whole numbers, then those with few bits.
  static int complexity(long double value) {
    if (value == 0 || value == 1) return value == 0 ? (std::signbit(value) ? 1 : 0) : 1;
    if (value == std::round(value) && std::isfinite(value)) return 2;
    return value == with_few_bits(value) ? 3 : 4;
  }

  static long double with_few_bits(long double value) {
    const int exponent = std::isnormal(value) ? std::ilogb(value) - 2 : 0;
    return std::ldexp(std::round(std::ldexp(value, -exponent)), exponent);
  }

  bool simplify(Case& call, size_t position, int64_t part, int64_t parts, int level) {
    if (!call.inputs.contains(position) || subject_.is_constant(position)) return false;
    const Ports ports = subject_.executor.ports(call);
    const Port& port = ports[position];
    if (graph_[port.node].domain.has_handles()) return false;
    const Tensor tensor = call.inputs[position] = dense_copy(call.inputs[position]);
    const Allowed allowed = allowed_values(graph_, port, call.dims);
    const InputRole role = input_roles(graph_, ports, call.dims)[port.node];
    for (int64_t at = tensor.count() * part / parts; at < tensor.count() * (part + 1) / parts;
         ++at) {
      const auto value = oracle::value_at<long double>(tensor, at);
      const long double wanted = level < 2    ? level
                                 : level == 2 ? std::round(value)
                                              : with_few_bits(value);
      const long double simpler = nearest_allowed(allowed, role, tensor.type, wanted);
      if (complexity(simpler) < complexity(value) && simpler >= allowed.low &&
          simpler <= allowed.high)
        oracle::store_value(tensor, at, simpler);
    }
    spent_ += static_cast<double>(tensor.count());
    return keeps_promises(call);
  }

  std::vector<Edit> simpler_values(const Cases& given) {
    const Cases& calls = kept(given);
    std::vector<Edit> edits;
    if (calls.back().tests_bias) return edits;
    // A part that resisted once is not tried again, or every success would start the list over.
    for (int64_t parts = 1; parts <= most_parts; parts *= 2) {
      for (const auto& [position, tensor] : calls.back().inputs) {
        for (int64_t part = 0; part < parts && parts < 2 * tensor.count(); ++part) {
          for (int level = 0; level < (parts <= 4 ? 4 : 1); ++level) {
            edits.emplace_back([=, this, &calls, at = position]() -> std::optional<Cases> {
              if (!simplified_.insert({at, part, parts, level}).second) return std::nullopt;
              return of_each(calls,
                             [&](Case& call) { return simplify(call, at, part, parts, level); })();
            });
          }
        }
      }
    }
    return edits;
  }

  const Subject& subject_;
  const Graph& graph_;
  Kind kind_;
  const FixedDims& fixed_;
  Random random_{0};
  Sizes sizes_;
  double spent_ = 0;
  std::map<std::string, bool> tried_;
  std::set<std::tuple<size_t, int64_t, int64_t, int>> simplified_;
  std::unique_ptr<Cases> kept_;
  std::optional<Counterexample> best_;
};

}  // namespace

Counterexample run_afresh(const Subject& subject, std::vector<Case> calls) {
  Engine engine(subject);
  for (Case& call : calls) call = subject.with_constants(call);
  size_t count = 0;
  while (count < calls.size() && !engine.is_over() && !engine.last.undefined)
    engine.run(calls[count++]);
  calls.resize(count);
  return {std::move(calls), std::move(engine.last)};
}

std::optional<Counterexample> shrink(const Subject& subject, const std::vector<Case>& history,
                                     const Failure& failure) {
  // It had a fresh process already, and another attempt would take as long again.
  if (history.back().mode == Mode::streamed || history.back().mode == Mode::sampled)
    return Counterexample{{history.back()}, {.failure = failure}};
  // Only the process that failed matters, and only the calls that it made.
  Cases calls;
  for (Case call : history) {
    if (!contains(call.variants, failure.variant) || call.mode != history.back().mode) continue;
    call.variants = {failure.variant};
    call.one_in = 1;
    call.tests_bias = call.tests_bias && failure.needs_random_values;
    calls.push_back(call);
  }
  const Case& last = calls.back();
  const std::unique_ptr<Executor> executor =
      subject.executor.fresh(failure.kind == Kind::timeout ? patience_with_a_hang : 1);
  const Subject impatient{subject.specification, *executor, subject.options};
  Shrinker shrinker(impatient, failure.kind);
  if (failure.isolated) {
    Case alone = *failure.isolated;
    alone.one_in = 1;
    if (shrinker.fails({with_inputs(subject.graph(), executor->ports(alone), alone)}))
      return shrinker.run();
  }
  for (const Cases& start :
       {Cases{last}, Cases{last, last}, Cases{calls[std::max<size_t>(calls.size(), 2) - 2], last},
        Cases{calls.front(), last}, calls}) {
    if (shrinker.fails(start)) return shrinker.run();
  }
  return std::nullopt;
}

}  // namespace assay
