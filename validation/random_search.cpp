#include "validation/random_search.h"

#include "support/log.h"
#include "support/text.h"
#include "validation/trivial.h"

namespace assay::search {
namespace {

using harness::Completion;

// The emulator runs some 30 million instructions a second.
constexpr double usual_instructions = 2e6;
constexpr double all_costly_instructions = 8e7;
// In operations, for the calls that a host kernel also makes under each sanitizer.
constexpr double most_under_addresses = 2e8;
constexpr double all_under_threads = 1.2e8;
constexpr int most_abandoned = 3;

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

class Search {
 public:
  Search(const Subject& subject, const DrawOptions& options, const GivenInputs& given)
      : subject_(subject),
        graph_(subject.graph()),
        options_(options),
        given_(given),
        tester_(subject),
        forecast_(graph_),
        sizes_(graph_, options.dims, usual_budget(), {}, random_),
        trivial_(subject),
        offered_(graph_, options.dims),
        made_(offered_) {}

  SearchOutcome run() {
    const Stopwatch watch;
    Draws draws = draw_calls(graph_, options_);
    offered_ = draws.offered;
    if (subject_.built.python) draws.huge = draws.streamed = {};
    outcome_.skipped_undefined_sizes = draws.skips_undefined_sizes;
    Progress progress("checking", std::ssize(draws.usual) + std::ssize(draws.costly) +
                                      std::ssize(draws.huge) + std::ssize(draws.streamed));
    const auto each = [&](const std::vector<Call>& calls, void (Search::*way)(Call)) {
      for (const Call& call : calls) {
        if (!outcome_.last.failure && !outcome_.last.unsupported) (this->*way)(call);
        progress.advance();
      }
    };
    if (draws.example && given_.size() < graph_.inputs.size()) make(*draws.example);
    // An example's values are the user's, so it stands for no distribution.
    made_ = {graph_, options_.dims};
    each(draws.usual, &Search::make_usual);
    each(draws.costly, &Search::make_costly);
    each(draws.huge, &Search::make_huge);
    each(draws.streamed, &Search::make_streamed);
    if (outcome_.cases == 0 && first_undefined_) throw Error(*first_undefined_);
    outcome_.steps = tester_.tallies;
    outcome_.notes = tester_.notes;
    note_doubts();
    if (!outcome_.last.failure && !outcome_.last.unsupported)
      outcome_.idle_lines = tester_.finish();
    outcome_.seconds = watch.seconds();
    return outcome_;
  }

 private:
  void note_doubts() {
    const std::vector<std::string> gaps = made_.gaps(offered_);
    const std::string about_all =
        outcome_.cases == 0
            ? "even the least sizes are too large to run whole; let the dims reach smaller ones"
        : gaps.empty() ? ""
        : options_.cases
            ? fmt::format("too few cases: none had {}; raise --cases", join(gaps, ", or "))
            : fmt::format("no case that could be run and judged had {}", join(gaps, ", or "));
    for (size_t output = 0; output < graph_.outputs.size(); ++output)
      outcome_.doubts.push_back(about_all.empty() ? trivial_.doubt_about(output) : about_all);
    const std::vector<Distribution> left_out = made_.distributions_left_out(offered_);
    if (left_out.empty() || outcome_.last.failure) return;
    outcome_.notes.insert("inputs of the designs that there were too few cases for: " +
                          join(left_out, ", ", [](Distribution distribution) {
                            return std::string(name_of(distribution));
                          }));
  }

  /// Halves some extent, and the largest last, since that is what the case is for. It keeps a size
  /// that a pass needs.
  std::optional<DimValues> halved(const Call& call) {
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

  void make_usual(Call call) {
    while (forecast_.instructions(call.dims) > usual_instructions) {
      const std::optional<DimValues> smaller = halved(call);
      if (!smaller) break;
      call.dims = *smaller;
    }
    // Sizes that cannot be halved may be slow ones.
    const bool slow = forecast_.instructions(call.dims) > 2 * usual_instructions;
    if (slow && !options_.cases && spent_on_slow_ > 5 * all_costly_instructions &&
        made_.closed_by(call, offered_) == 0)
      return;
    make(call);
    if (slow) spent_on_slow_ += static_cast<double>(outcome_.last.instructions);
  }

  void make_costly(Call call) {
    const DimValues wanted = call.dims;
    while (forecast_.instructions(call.dims) > costly_left_ * 0.6) {
      const std::optional<DimValues> smaller = halved(call);
      if (!smaller) break;
      call.dims = *smaller;
    }
    if (forecast_.instructions(call.dims) > costly_left_ ||
        (call.dims != wanted && has_covered(call.dims)))
      return;
    make(call);
    costly_left_ -= static_cast<double>(outcome_.last.instructions);
  }

  void make_huge(Call call) {
    if (!has_covered(call.dims)) make(std::move(call));
  }

  /// These share one allowance of time.
  void make_streamed(Call call) {
    const auto covers = [&](const DimValues& dims) {
      return std::ranges::equal(dims, call.dims, std::greater_equal());
    };
    if (std::ranges::any_of(streamed_, covers)) return;
    if (subject_.built.binaries.contains(Variant::wrapping)) call.variants = {Variant::wrapping};
    const Stopwatch watch;
    const bool has_time = tester_.streaming_seconds > 0;
    if (has_time) make(call);
    tester_.streaming_seconds -= watch.seconds();
    if (has_time && outcome_.last.extent != Completion::abandoned) {
      streamed_.push_back(call.dims);
    } else {
      tester_.notes.insert("32-bit overflow at " + dims_text(graph_, call.dims) +
                           ": the call was too slow to stream, or kept going back; --timeout "
                           "gives it more time");
    }
  }

  [[nodiscard]] bool has_covered(const DimValues& dims) const {
    return std::ranges::any_of(outcome_.history, [&](const Call& made) {
      return made.mode == Mode::whole && std::ranges::equal(made.dims, dims, std::greater_equal());
    });
  }

  void choose_variants(Call& call) {
    const double work = operations(graph_, call.dims);
    const auto& binaries = subject_.built.binaries;
    if (binaries.contains(Variant::addresses) &&
        (work <= most_under_addresses || outcome_.cases == 0))
      call.variants.insert(call.variants.begin(), Variant::addresses);
    // A kernel may start its threads only past some size, so each new largest case is among them.
    const bool is_largest = work > 2 * largest_under_threads_ && work <= all_under_threads / 2;
    const bool is_cheap = work <= threads_left_ / 40 && under_threads_.insert(call.dims).second;
    if (!binaries.contains(Variant::threads) || !(is_largest || is_cheap || outcome_.cases == 0))
      return;
    call.variants.push_back(Variant::threads);
    if (is_largest) largest_under_threads_ = work;
    if (is_cheap) threads_left_ -= work;
  }

  void make(Call call) {
    if (call.mode == Mode::few_blocks && abandoned_ >= most_abandoned) return;
    const bool all_given = given_.size() == graph_.inputs.size();
    if (call.mode == Mode::whole) {
      if (!all_given || outcome_.history.empty()) {
        for (const auto& [position, tensor] : given_) call.inputs[position] = tensor;
      }
      choose_variants(call);
      // Some distributions always leave an operator without a result, and can only be tried.
      made_.add_distribution(call);
    }
    outcome_.history.push_back(call);
    const Result& result = outcome_.last = tester_.run(call);
    if (result.undefined) {
      if (all_given && !call.inputs.empty()) throw Error(*result.undefined);
      if (!first_undefined_) first_undefined_ = result.undefined;
      ++outcome_.undefined_cases;
      outcome_.history.pop_back();
      return;
    }
    if (call.mode != Mode::whole) {
      if (call.mode == Mode::few_blocks && result.extent == Completion::abandoned) ++abandoned_;
      outcome_.partial.push_back(
          {named_dims(graph_, call.dims), extent_text(call, result), result.compared});
      return;
    }
    if (result.extent == Completion::abandoned) {
      outcome_.history.pop_back();
      return;
    }
    if (!result.failure && !result.unsupported) trivial_.try_on(call, result.outputs);
    made_.add_sizes(call.dims);
    forecast_.learn(call.dims, result.instructions);
    // A limit that an earlier call has raised stays raised, so these are tried without one too.
    const auto is_near_a_limit = [](int64_t size) {
      return contains(shared_rows, size) || contains(shared_rows, size + 1);
    };
    if (subject_.built.on_emulator && !result.failure &&
        std::ranges::any_of(call.dims, is_near_a_limit)) {
      if (Result alone = Tester(subject_).run(call); alone.failure)
        outcome_.last = std::move(alone);
    }
    if (result.failure) look_for_a_race_behind(call);
    for (const Variant variant : call.variants) ++outcome_.calls_by_variant[variant];
    outcome_.count_case(call.dims);
  }

  /// A race changes a result only by chance, while the detector finds it each time. So the race is
  /// what is shrunk and saved.
  void look_for_a_race_behind(Call call) {
    const Failure& seen = *outcome_.last.failure;
    if (!depends_on_values(seen.kind) || seen.variant == Variant::threads ||
        !subject_.built.binaries.contains(Variant::threads))
      return;
    call.variants = {Variant::threads};
    Result watched = Tester(subject_).run(call);
    if (!watched.failure || watched.failure->kind != Finding::Kind::race) return;
    outcome_.history.back() = std::move(call);
    outcome_.last = std::move(watched);
  }

  [[nodiscard]] std::string extent_text(const Call& call, const Result& result) const {
    if (call.mode == Mode::streamed) {
      if (result.extent == Completion::abandoned)
        return "a part of it ran, streamed through a window of memory, to see whether it strayed";
      return std::string("all of it ran, streamed through a window of memory; ") +
             (result.extent == Completion::whole
                  ? "addresses and the ends of its results were judged"
                  : "only addresses were judged");
    }
    if (!subject_.built.on_emulator && call.mode == Mode::few_blocks)
      return "only its start ran, on sparse memory, to see whether it returned early or strayed";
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

  const Subject& subject_;
  const Graph& graph_;
  const DrawOptions& options_;
  const GivenInputs& given_;
  Tester tester_;
  Forecast forecast_;
  Random random_{0};
  Sizes sizes_;
  TrivialKernels trivial_;
  Diversity offered_;
  Diversity made_;
  SearchOutcome outcome_;
  std::optional<Error> first_undefined_;
  double costly_left_ = all_costly_instructions;
  double spent_on_slow_ = 0;
  double threads_left_ = all_under_threads / 2;
  double largest_under_threads_ = 0;
  std::set<DimValues> under_threads_;
  std::vector<DimValues> streamed_;  ///< To their ends.
  int abandoned_ = 0;
};

}  // namespace

SearchOutcome search(const Subject& subject, const DrawOptions& options, const GivenInputs& given) {
  return Search(subject, options, given).run();
}

bool SearchOutcome::is_conclusive() const {
  return is_sensitive() && std::ranges::all_of(doubts, &std::string::empty);
}

void withhold_pass(Record& record, const SearchOutcome& outcome) {
  if (!outcome.findings.empty()) return;
  for (size_t output = outcome.doubts.size(); output-- > 0;) {
    const std::string& doubt = outcome.doubts[output];
    if (doubt.empty()) continue;
    record.verdict = Verdict::inconclusive;
    record.message = doubt;
    for (Obligation& obligation : record.steps[output].obligations) {
      if (obligation.claim == Claim::matches_oracle)
        obligation = {Claim::matches_oracle, Status::unknown, doubt};
    }
  }
}

}  // namespace assay::search
