#include "validation/cases/random_search.h"

#include "support/log.h"
#include "support/text.h"
#include "validation/cases/aimed_search.h"
#include "validation/cases/conforming.h"
#include "validation/choices/choices.h"
#include "validation/function/bias.h"
#include "validation/shrink.h"
#include "validation/trivial.h"

namespace assay {
namespace {

using harness::Completion;

// The emulator runs some 30 million instructions a second.
constexpr double usual_instructions = 2e6;
constexpr double all_costly_instructions = 8e7;
// In operations, for the calls that a host kernel also makes under each sanitizer.
constexpr double most_under_addresses = 2e8;
constexpr double all_under_threads = 1.2e8;
/// After so many partial cases whose blocks could not run alone, the rest would fare no better.
constexpr int most_abandoned = 3;
/// For the cases that no halving makes quick.
constexpr double all_slow_instructions = 5 * all_costly_instructions;
/// Of what is left for the costly cases, so that one does not starve the rest.
constexpr double share_for_one_costly = 0.6;
constexpr uint64_t least_sampled_budget = 40'000'000;
constexpr uint64_t sampled_budget_growth = 8;
constexpr uint64_t most_sampled_budget = 3'000'000'000;
/// On the first so many, the graph itself is shown not to read garbage.
constexpr int64_t cases_for_garbage = 24;
/// About so many small cases run under ThreadSanitizer.
constexpr double cheap_cases_under_threads = 40;

constexpr double instructions_in_a_second = 3e7;
/// Of a tensor's span, with its gaps.
constexpr double bytes_in_a_second = 5e8;
/// What the oracle evaluates in a second, in the units of Sizes::work.
constexpr double searched_in_a_second = 3e7;
/// Of the calls that also run with shadow values. The first runs whatever it costs, up to the
/// limit.
constexpr double all_shadowed_instructions = 1.5e6;
constexpr double most_shadowed_instructions = 3e7;

/// Foretells a call's instructions from earlier calls'. A kernel's work grows no faster than each
/// extent does, or than the graph's operations do.
class Forecast {
 public:
  explicit Forecast(const Graph& graph) : graph_(graph) {
    for (int dim = 0; dim < std::ssize(graph.dims); ++dim) {
      const auto has = [&](const Node& node) {
        return std::ranges::any_of(node.shape,
                                   [&](const Size& size) { return size.mentions(dim); });
      };
      if (std::ranges::any_of(graph.nodes, has)) extents_.push_back(dim);
    }
  }

  void learn(const DimValues& dims, uint64_t instructions) {
    if (instructions > 0)
      samples_[dims] = {static_cast<double>(instructions), operations(graph_, dims)};
  }

  [[nodiscard]] double instructions(const DimValues& dims) const {
    const double work = operations(graph_, dims);
    double least = samples_.empty() ? 0 : HUGE_VAL;
    for (const auto& [known, sample] : samples_) {
      double growth = 1;
      for (const size_t dim : extents_)
        growth *= std::max(
            1.0, static_cast<double>(dims[dim]) / std::max(static_cast<double>(known[dim]), 0.5));
      least = std::min(least, sample.first * std::max(growth, work / std::max(sample.second, 1.0)));
    }
    return least;
  }

  /// From the largest down.
  [[nodiscard]] std::vector<size_t> by_size(const DimValues& dims) const {
    std::vector<size_t> order = extents_;
    std::ranges::stable_sort(order, std::greater(), [&](size_t dim) { return dims[dim]; });
    return order;
  }

 private:
  const Graph& graph_;
  std::vector<size_t> extents_;
  std::map<DimValues, std::pair<double, double>> samples_;
};

class RandomSearch {
 public:
  RandomSearch(Engine& engine, const DrawOptions& options)
      : engine_(engine),
        outcome_(engine.outcome),
        subject_(engine.subject),
        traits_(subject_.executor.traits),
        graph_(subject_.graph()),
        options_(options),
        given_(subject_.options.inputs),
        forecast_(graph_),
        sizes_(graph_, options.dims, usual_budget(), {}, random_),
        trivial_(subject_),
        offered_(graph_, options.dims),
        made_(offered_) {}

  void run() {
    Draws draws = draw_cases(graph_, options_);
    offered_ = draws.offered;
    // A choice cannot be read from a part of the results.
    if (!traits_.runs_huge_cases || leaves_choices(graph_))
      draws.huge = draws.streamed = draws.sampled = {};
    outcome_.skipped_undefined_sizes = draws.skips_undefined_sizes;
    Progress progress("checking", std::ssize(draws.usual) + std::ssize(draws.costly) +
                                      std::ssize(draws.huge) + std::ssize(draws.streamed) +
                                      std::ssize(draws.sampled) + std::ssize(draws.full));
    const auto each = [&](const std::vector<Case>& calls, void (RandomSearch::*way)(Case)) {
      for (const Case& call : calls) {
        if (!engine_.is_over()) (this->*way)(call);
        progress.advance();
      }
    };
    if (draws.example && given_.size() < graph_.inputs.size()) make(*draws.example);
    // An example's values are the user's, so it stands for no distribution.
    made_ = {graph_, options_.dims};
    each(draws.usual, &RandomSearch::make_usual);
    const bool aims =
        !options_.cases && !draws.ragged.empty() && given_.size() < graph_.inputs.size();
    if (aims) aim(draws.ragged, {follow_comparisons, test_reach, try_large_values});
    each(draws.costly, &RandomSearch::make_costly);
    if (aims) aim(draws.ragged, {sweep_values, sweep_sizes});
    each(draws.huge, &RandomSearch::make_huge);
    each(draws.streamed, &RandomSearch::make_streamed);
    each(draws.sampled, &RandomSearch::make_sampled);
    each(draws.full, &RandomSearch::make_full);
    is_sampled_ = !draws.sampled.empty();
    if (outcome_.cases == 0 && engine_.first_undefined) throw Error(*engine_.first_undefined);
    note_doubts();
    if (!engine_.is_over()) engine_.finish();
  }

 private:
  void aim(const std::vector<DimValues>& ragged,
           std::initializer_list<void (*)(SearchContext&)> parts) {
    const auto make_aimed = [this](Case call) -> const CaseResult* {
      if (engine_.is_over()) return nullptr;
      make(std::move(call));
      const CaseResult& result = engine_.last;
      return engine_.is_over() || result.undefined || result.outputs.empty() ? nullptr : &result;
    };
    const auto cost = [this](const DimValues& dims) {
      return traits_.call_seconds + sizes_.work(dims) / searched_in_a_second +
             forecast_.instructions(dims) / instructions_in_a_second +
             static_cast<double>(largest_bytes(graph_, dims)) / bytes_in_a_second;
    };
    SearchContext context{engine_,    sizes_, offered_.free_dims(),         {},
                          make_aimed, cost,   Random(options_.seed).fork(2)};
    for (const DimValues& dims : ragged) {
      const std::optional<DimValues> cheap =
          context.affordable(dims, {}, 4 * traits_.call_seconds + 0.01);
      if (cheap && sizes_.is_valid(*cheap) && !contains(context.bases, *cheap))
        context.bases.push_back(*cheap);
    }
    if (context.bases.empty()) context.bases = {ragged.front()};
    for (const auto part : parts) {
      if (!engine_.is_over()) part(context);
    }
  }

  /// Each distribution has one case with shadow values, and so has each kind of size and address
  /// that may take a path of its own.
  bool deserves_shadows(const Case& call) {
    const double instructions = forecast_.instructions(call.dims);
    // Until some call has run, nothing says what one costs.
    if (instructions == 0 || !offered_.is_roomy(call.dims) ||
        instructions > (shadowed_.empty() ? most_shadowed_instructions : shadowed_left_ / 4))
      return false;
    Extents kind = {std::ranges::count(call.offsets, 0) == std::ssize(call.offsets)};
    for (const size_t dim : offered_.free_dims())
      kind.insert(kind.end(), {call.dims[dim] % 8 == 0, call.dims[dim] > 256});
    const bool is_telling =
        contains(std::array{Distribution::typical, Distribution::integers, Distribution::scales,
                            Distribution::same_sign, Distribution::ramps},
                 call.distribution);
    const bool is_new = shadowed_.insert({static_cast<int64_t>(call.distribution)}).second;
    if (!(is_telling && shadowed_.insert(kind).second) && !is_new) return false;
    shadowed_left_ -= instructions;
    return true;
  }

  void note_doubts() {
    const std::vector<std::string> gaps = made_.gaps(offered_);
    const std::string about_all =
        outcome_.cases == 0 && is_sampled_
            ? "it is too large to run whole, and a sample of its blocks finishes no element, or "
              "its grid seems too short; "
              "try smaller sizes"
        : outcome_.cases == 0
            ? "even the least sizes are too large to run whole; let the dims reach smaller ones"
        : gaps.empty() ? ""
        : options_.cases
            ? fmt::format("too few cases: none had {}; raise --cases", join(gaps, ", or "))
            : fmt::format("no case that could be run and judged had {}", join(gaps, ", or "));
    for (size_t output = 0; output < graph_.outputs.size(); ++output)
      outcome_.steps[output].doubt = !about_all.empty() ? about_all
                                     : is_sampled_      ? doubt_about_sample(output)
                                                        : trivial_.doubt_about(output);
    for (StepOutcome& step : outcome_.steps) {
      if (step.doubt.empty()) step.doubt = doubt_about_masks(step);
      const oracle::Sensitivity& residual = step.residual_sensitivity;
      if (step.doubt.empty() &&
          std::max(residual.zeros, residual.shifted_index) == oracle::MutantStatus::survived)
        step.doubt = "factors of zeros, or shifted ones, would have a small enough residual too";
      if (step.has_tested_a_rate)
        outcome_.notes.insert(
            "a dropout's use of its seed, or its random numbers beyond each mask's rates and "
            "repeats");
    }
    const std::vector<Distribution> left_out = made_.distributions_left_out(offered_);
    if (left_out.empty() || engine_.last.failure) return;
    outcome_.notes.insert("inputs of the distributions that there were too few cases for: " +
                          join(left_out, ", ", [](Distribution distribution) {
                            return std::string(name_of(distribution));
                          }));
  }

  [[nodiscard]] std::string doubt_about_sample(size_t output) const {
    if (outcome_.steps[output].sensitivity.zeros == oracle::MutantStatus::killed) return "";
    return fmt::format("a kernel that filled {} with 0 would pass on the sample too",
                       graph_.outputs[output].name);
  }

  /// A later kernel may need more of an earlier one's results than a sample gives, so the budget
  /// grows until some element is finished.
  void make_sampled(Case call) {
    for (; sampled_budget_ <= most_sampled_budget; sampled_budget_ *= sampled_budget_growth) {
      call.instruction_budget = sampled_budget_;
      const CaseResult& result = engine_.run(call);
      if (result.undefined) return made_.add_distribution(call);
      if (result.compared == 0 && !engine_.is_over()) continue;
      made_.add(call);
      outcome_.count_case(graph_, call);
      outcome_.partial.push_back(
          {named_dims(graph_, call.dims), extent_text(call, result), result.compared});
      outcome_.notes.insert("a later call at the same addresses");
      outcome_.notes.insert(result.extent == Completion::whole
                                ? "the values of all elements: a sample of them was judged"
                                : "all blocks and elements: a sample of them ran, and was judged");
      return;
    }
  }

  /// Halves some extent, and the largest last, since that is what the case is for. It keeps a size
  /// that a pass needs.
  std::optional<DimValues> halved(const Case& call) {
    const DimValues& dims = call.dims;
    const size_t gaps_closed = made_.closed_by(call, offered_);
    std::vector<size_t> order = forecast_.by_size(dims);
    if (!order.empty()) std::ranges::rotate(order, order.begin() + 1);
    for (const size_t dim : order) {
      DimValues wanted = dims;
      wanted[dim] = (wanted[dim] + 1) / 2;
      wanted = sizes_.at(wanted);
      if (dims[dim] > 4 && wanted != dims && sizes_.is_valid(wanted) &&
          made_.closed_by({wanted, call.distribution}, offered_) >= gaps_closed)
        return wanted;
    }
    return std::nullopt;
  }

  void make_usual(Case call) {
    while (forecast_.instructions(call.dims) > usual_instructions) {
      const std::optional<DimValues> smaller = halved(call);
      if (!smaller) break;
      call.dims = *smaller;
    }
    // Sizes that cannot be halved may be slow ones.
    const bool slow = forecast_.instructions(call.dims) > 2 * usual_instructions;
    if (slow && !options_.cases && spent_on_slow_ > all_slow_instructions &&
        made_.closed_by(call, offered_) == 0)
      return;
    make(call);
    if (slow) spent_on_slow_ += static_cast<double>(engine_.last.instructions);
  }

  void make_costly(Case call) {
    const DimValues wanted = call.dims;
    while (forecast_.instructions(call.dims) > costly_left_ * share_for_one_costly) {
      const std::optional<DimValues> smaller = halved(call);
      if (!smaller) break;
      call.dims = *smaller;
    }
    if (forecast_.instructions(call.dims) > costly_left_ ||
        (call.dims != wanted && has_covered(call.dims)))
      return;
    make(call);
    costly_left_ -= static_cast<double>(engine_.last.instructions);
  }

  void make_huge(Case call) {
    if (!has_covered(call.dims)) make(std::move(call));
  }

  void make_full(Case call) {
    if (has_covered(call.dims) && made_.closed_by(call, offered_) == 0) return;
    if (!traits_.is_only_on_device) call.variants = {Variant::device};
    call.is_one_of_many = true;
    if (call.one_in > 1)
      outcome_.notes.insert("all values at the greatest sizes: a share of their tiles was judged");
    make(std::move(call));
  }

  /// These share one allowance of time.
  void make_streamed(Case call) {
    const auto covers = [&](const DimValues& dims) {
      return std::ranges::equal(dims, call.dims, std::greater_equal());
    };
    if (std::ranges::any_of(streamed_, covers)) return;
    if (traits_.variants.contains(Variant::wrapping)) call.variants = {Variant::wrapping};
    const Stopwatch watch;
    const bool has_time = streaming_seconds_ > 0;
    call.streaming_seconds = streaming_seconds_;
    if (has_time) make(call);
    streaming_seconds_ -= watch.seconds();
    if (has_time && engine_.last.extent != Completion::abandoned) {
      streamed_.push_back(call.dims);
    } else {
      outcome_.notes.insert("32-bit overflow at " + dims_text(graph_, call.dims) +
                            ": the call was too slow to stream, or kept going back; --timeout "
                            "gives it more time");
    }
  }

  [[nodiscard]] bool has_covered(const DimValues& dims) const {
    return std::ranges::any_of(engine_.history, [&](const Case& made) {
      return made.mode == Mode::whole && std::ranges::equal(made.dims, dims, std::greater_equal());
    });
  }

  void choose_tests(Case& call, bool is_generated) {
    const double row = longest_row(graph_, call.dims);
    call.tests_bias = is_generated && call.distribution == Distribution::typical &&
                      row > 1.25 * longest_unbiased_ &&
                      may_hide_a_bias(graph_, subject_.specification.contract, call.dims);
    if (call.tests_bias && offered_.is_roomy(call.dims)) longest_unbiased_ = row;
    if (traits_.variants.contains(Variant::shadowed) && deserves_shadows(call))
      call.variants.push_back(Variant::shadowed);
  }

  void choose_variants(Case& call) {
    const double work = operations(graph_, call.dims);
    const auto& variants = traits_.variants;
    if (variants.contains(Variant::addresses) &&
        (work <= most_under_addresses || outcome_.cases == 0))
      call.variants.insert(call.variants.begin(), Variant::addresses);
    if (variants.contains(Variant::device)) call.variants.push_back(Variant::device);
    // A kernel may start its threads only past some size, so each new largest case is among them.
    const bool is_largest = work > 2 * largest_under_threads_ && work <= all_under_threads / 2;
    const bool is_cheap = work <= threads_left_ / cheap_cases_under_threads &&
                          under_threads_.insert(call.dims).second;
    if (!variants.contains(Variant::threads) || !(is_largest || is_cheap || outcome_.cases == 0))
      return;
    call.variants.push_back(Variant::threads);
    if (is_largest) largest_under_threads_ = work;
    if (is_cheap) threads_left_ -= work;
  }

  void make(Case call) {
    if (call.mode == Mode::few_blocks && abandoned_ >= most_abandoned) return;
    const bool all_given = given_.size() == graph_.inputs.size();
    if (call.mode == Mode::whole) {
      const bool is_generated =
          call.inputs.empty() && std::ranges::all_of(given_, [&](const auto& each) {
            return subject_.is_constant(each.first);
          });
      if (!all_given || engine_.history.empty()) {
        for (const auto& [position, tensor] : given_) call.inputs[position] = tensor;
        if (!given_.empty()) call.views = 0;
      }
      if (!call.is_one_of_many) {
        choose_variants(call);
        choose_tests(call, is_generated);
      }
      // Some distributions always leave an operator without a result, and can only be tried.
      made_.add_distribution(call);
    }
    const CaseResult& result = engine_.run(call);
    if (result.undefined && all_given && !call.inputs.empty()) throw Error(*result.undefined);
    if (result.undefined) return;
    if (call.mode == Mode::whole && (result.failure || outcome_.cases < cases_for_garbage))
      require_unread_garbage(graph_, call);
    if (call.mode != Mode::whole) {
      if (call.mode == Mode::few_blocks && result.extent == Completion::abandoned) ++abandoned_;
      outcome_.partial.push_back(
          {named_dims(graph_, call.dims), extent_text(call, result), result.compared});
      return;
    }
    if (result.extent == Completion::abandoned) return;
    if (!result.failure && !result.unsupported) trivial_.try_on(call, result);
    made_.add_sizes(call.dims);
    if (!call.is_one_of_many) forecast_.learn(call.dims, result.instructions);
    // A limit that an earlier call has raised stays raised, so these are tried without one too.
    const auto is_near_a_limit = [](int64_t size) {
      return contains(shared_rows, size) || contains(shared_rows, size + 1);
    };
    if (traits_.is_emulated && !result.failure && std::ranges::any_of(call.dims, is_near_a_limit)) {
      if (CaseResult alone = run_afresh(subject_, {call}).result; alone.failure)
        engine_.last = std::move(alone);
    }
    if (result.failure) look_for_a_race_behind(call);
    outcome_.count_case(graph_, call);
  }

  /// A race changes a result only by chance, while the detector finds it each time. So the race is
  /// what is shrunk and saved.
  void look_for_a_race_behind(Case call) {
    const Failure& seen = *engine_.last.failure;
    if (!depends_on_values(seen.kind) || seen.variant == Variant::threads ||
        !traits_.variants.contains(Variant::threads))
      return;
    call.variants = {Variant::threads};
    CaseResult watched = run_afresh(subject_, {call}).result;
    if (!watched.failure || watched.failure->kind != Finding::Kind::race) return;
    engine_.history.back() = std::move(call);
    engine_.last = std::move(watched);
  }

  [[nodiscard]] std::string extent_text(const Case& call, const CaseResult& result) const {
    if (call.mode == Mode::sampled) {
      return result.extent == Completion::whole
                 ? "every block ran, on inputs that repeat, and a sample of the elements was judged"
                 : "a sample of the blocks ran, on inputs that repeat, and a sample of the "
                   "elements that they finished was judged";
    }
    if (call.mode == Mode::streamed) {
      if (result.extent == Completion::abandoned)
        return "a part of it ran, streamed through a window of memory, to see whether it went out "
               "of bounds";
      return std::string("all of it ran, streamed through a window of memory; ") +
             (result.extent == Completion::whole
                  ? "addresses and the ends of its results were judged"
                  : "only addresses were judged");
    }
    if (!traits_.is_emulated && call.mode == Mode::few_blocks)
      return "only its start ran, on sparse memory, to see whether it returned early or went out "
             "of bounds";
    switch (result.extent) {
      case Completion::whole:
        return call.mode == Mode::sparse
                   ? "all of it ran, on sparse memory, with no check for races"
                   : "every block ran, on sparse memory, with no check for races";
      case Completion::some_blocks:
        return "a few blocks from the ends of the grid ran, on sparse memory";
      case Completion::faults_only:
        return "a few blocks from the ends of each grid ran, on sparse memory; only launches and "
               "addresses were judged";
      case Completion::abandoned: break;
    }
    return "its blocks could not be run by themselves, so nothing but a launch was judged";
  }

  Engine& engine_;
  Outcome& outcome_;
  const Subject& subject_;
  const ExecutorTraits& traits_;
  const Graph& graph_;
  const DrawOptions& options_;
  const GivenInputs& given_;
  Forecast forecast_;
  Random random_{0};
  Sizes sizes_;
  TrivialKernels trivial_;
  Diversity offered_;
  Diversity made_;
  double streaming_seconds_ = streaming_patience * traits_.timeout_seconds;
  double costly_left_ = all_costly_instructions;
  double spent_on_slow_ = 0;
  double threads_left_ = all_under_threads / 2;
  double largest_under_threads_ = 0;
  std::set<DimValues> under_threads_;
  std::vector<DimValues> streamed_;  ///< To their ends.
  std::set<Extents> shadowed_;
  double shadowed_left_ = all_shadowed_instructions;
  double longest_unbiased_ = 0;
  int abandoned_ = 0;
  uint64_t sampled_budget_ = least_sampled_budget;
  bool is_sampled_ = false;
};

}  // namespace

void random_search(Engine& engine, const DrawOptions& options) {
  RandomSearch(engine, options).run();
}

}  // namespace assay
