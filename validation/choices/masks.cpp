// Reads a dropout's mask from the results that depend on it element by element, and tests whether
// it could be a random one.
#include "oracle/copies.h"
#include "support/text.h"
#include "validation/cases/guarded.h"
#include "validation/choices/choices.h"

namespace assay {
namespace {

/// A test rejects a fair mask with a chance below e to the minus this, which is 6e-16.
constexpr double surprise_needed = 35;
/// A kernel may compare 8 random bits with a threshold.
constexpr double rate_slack = 1.0 / 256;
constexpr int64_t widest_vector = 8;

/// Minus the logarithm of Chernoff's bound on so many hits, or any count further from the mean.
double surprise(double hits, double trials, double chance) {
  const auto part = [&](double seen, double expected) {
    return seen == 0 ? 0 : seen * std::log(seen / (trials * expected));
  };
  return part(hits, chance) + part(trials - hits, 1 - chance);
}

/// An element of some result that rules one of the two choices out.
struct Objection {
  const Observation* result = nullptr;
  int64_t position = 0;
};

class MaskReader {
 public:
  MaskReader(const FreeMask& mask, const std::vector<Observation>& results, const Judge& judge)
      : mask_(mask),
        graph_(*results[0].expected.graph),
        judge_(judge),
        shape_(evaluate(graph_[mask.node].shape, results[0].expected.dims)),
        count_(element_count(shape_)),
        kept_(static_cast<size_t>(count_), unknown) {
    for (const Observation& result : results) {
      const std::vector<bool> needed = graph_.behind(result.expected.root);
      if (!needed[mask.node]) continue;
      const auto is_later = [&](const FreeMask& other) {
        return other.node > mask.node && needed[other.node];
      };
      const auto positions = std::ranges::any_of(graph_.masks, is_later)
                                 ? std::nullopt
                                 : oracle::elementwise_positions(result.expected, mask.node);
      (positions ? showing_ : others_).push_back(&result);
      if (positions) read(result, *positions);
    }
    if (showing_.empty()) {
      throw Error(graph_.source, graph_[mask.node].place,
                  "dropout: no output shows the mask element by element; make the dropout's result "
                  "or its mask an output, or give an 'rng_key'");
    }
  }

  [[nodiscard]] const std::optional<Failure>& contradiction() const { return contradiction_; }
  [[nodiscard]] bool has_wrong_values() const { return has_wrong_values_; }
  [[nodiscard]] size_t first_output() const { return showing_[0]->step; }
  [[nodiscard]] int64_t trials() const { return count_ - std::ranges::count(kept_, unknown); }

  /// An element that no result shows, since its value is 0 either way, counts as `otherwise`.
  [[nodiscard]] Tensor mask(bool otherwise) const {
    const Tensor made = allocate(Type::boolean, shape_);
    for (int64_t at = 0; at < count_; ++at)
      made.set_bits(at, kept_[at] == unknown ? static_cast<int>(otherwise) : kept_[at]);
    return made;
  }

  void require_enough_known() const {
    for (const Observation* result : trials() == count_ ? decltype(others_){} : others_) {
      if (same_bits(judge_.approximate(with_mask(*result, mask(true))),
                    judge_.approximate(with_mask(*result, mask(false)))))
        continue;
      throw DomainError(graph_.source, graph_[mask_.node].place,
                        fmt::format("dropout: '{}' depends on elements of the mask that no output "
                                    "shows; make the mask an output",
                                    result->name));
    }
  }

  [[nodiscard]] std::string implausibility(const std::map<NodeId, Tensor>& chosen) const {
    const Extents strides = dense_strides(shape_);
    std::set<int64_t> lags(strides.begin(), strides.end());
    for (int64_t lag = 1; lag < count_; lag *= 2) lags.insert(lag);
    for (const int64_t lag : lags) {
      if (repeats(lag))
        return fmt::format(
            "dropout: the mask repeats itself after {}, so they share their random numbers",
            counted(static_cast<size_t>(lag), "element"));
    }
    for (const FreeMask& other : graph_.masks) {
      if (other.node < mask_.node && chosen.contains(other.node) &&
          follows(chosen.at(other.node), other.kept_share))
        return "dropout: it drops the elements that an earlier one drops, so they share their "
               "random numbers";
    }
    std::string cause = wrong_rate("", [](int64_t) { return true; });
    const auto among = [&](const std::string& which, auto is_member) {
      if (cause.empty()) cause = wrong_rate(which, is_member);
    };
    // Faults gather in a loop's remainder, and in one lane of a vector.
    for (size_t axis = 0; axis < shape_.size() && count_ > 0; ++axis) {
      const auto index = [&](int64_t at) { return at / strides[axis] % shape_[axis]; };
      const int64_t size = shape_[axis];
      for (const int64_t first :
           std::set{size - 1, size / 4 * 4, size / 32 * 32, size / 256 * 256}) {
        if (first > 0 && first < size)
          among(fmt::format(" from index {} of axis {}", first, axis),
                [&](int64_t at) { return index(at) >= first; });
      }
    }
    for (int64_t lane = 0; lane < widest_vector && !shape_.empty() && count_ > 0; ++lane) {
      const std::string which = fmt::format(" in lane {} of {}", lane, widest_vector);
      among(which, [&](int64_t at) { return at % widest_vector == lane; });
      among(which, [&](int64_t at) { return at % shape_.back() % widest_vector == lane; });
    }
    return cause;
  }

  [[nodiscard]] bool could_show_a_wrong_rate() const {
    const double rarer = std::min(mask_.kept_share, 1 - mask_.kept_share) - slack();
    return surprise(0, static_cast<double>(trials()), rarer) > surprise_needed;
  }

 private:
  static constexpr int8_t unknown = -1;

  [[nodiscard]] double slack() const {
    return std::min({rate_slack, mask_.kept_share / 2, (1 - mask_.kept_share) / 2});
  }

  template <class IsMember>
  [[nodiscard]] std::string wrong_rate(const std::string& which, IsMember is_member) const {
    double all = 0;
    double hits = 0;
    for (int64_t at = 0; at < count_; ++at) {
      if (kept_[at] == unknown || !is_member(at)) continue;
      all += 1;
      hits += kept_[at];
    }
    if (all == 0) return "";
    const double nearest =
        std::clamp(hits / all, mask_.kept_share - slack(), mask_.kept_share + slack());
    if (surprise(hits, all, nearest) <= surprise_needed) return "";
    return fmt::format(
        "dropout: the kernel drops {:.3g}% of {} elements{}, and should drop {:.3g}%",
        100 * (1 - hits / all), all, which, 100 * (1 - mask_.kept_share));
  }

  /// Whether another mask drops what this one drops, at least a quarter of the way from chance to
  /// always.
  [[nodiscard]] bool follows(const Tensor& other, double kept_share) const {
    double dropped = 0;
    double by_both = 0;
    for (int64_t at = 0; at < std::min(count_, other.count()); ++at) {
      dropped += kept_[at] == 0 ? 1 : 0;
      by_both += kept_[at] == 0 && other.bits(at) == 0 ? 1 : 0;
    }
    const double limit = 1 - 0.75 * kept_share;
    return by_both > limit * dropped && surprise(by_both, dropped, limit) > surprise_needed;
  }

  [[nodiscard]] oracle::Subgraph with_mask(const Observation& result, const Tensor& mask) const {
    oracle::Subgraph expected = result.expected;
    expected.leaves[mask_.node] = mask;
    return expected;
  }

  void read(const Observation& result, const Extents& positions) {
    std::array<std::vector<bool>, 2> is_wrong_if;
    const oracle::ErrorModel& model = judge_.users_model();
    for (const int kept : {0, 1}) {
      const Tensor all = allocate(Type::boolean, shape_);
      fill_with_bits(all, kept);
      is_wrong_if[kept].resize(positions.size());
      for (const int64_t at : oracle::compare(with_mask(result, all), model, result.got,
                                              {.threads = judge_.threads(), .lists_wrong = true})
                                  .all_wrong)
        is_wrong_if[kept][at] = true;
    }
    shown_by_.resize(kept_.size());
    for (int64_t at = 0; at < std::ssize(positions); ++at) {
      // A value that is wrong either way is left for the comparison that follows.
      if (is_wrong_if[0][at] == is_wrong_if[1][at]) {
        has_wrong_values_ = has_wrong_values_ || is_wrong_if[0][at];
        continue;
      }
      const int8_t kept = is_wrong_if[0][at] ? 1 : 0;
      int8_t& known = kept_[positions[at]];
      Objection& first = shown_by_[positions[at]];
      if (known == unknown) {
        known = kept;
        first = {&result, at};
      } else if (known != kept && !contradiction_) {
        contradiction_ = failure_in(
            result, Finding::Kind::mismatch, {at},
            fmt::format(" is {}, but {} is {}, so they do not come of one mask",
                        kept != 0 ? "kept" : "dropped", first.result->element_name(first.position),
                        kept != 0 ? "dropped" : "kept"));
      }
    }
  }

  /// Whether pairs so far apart agree at least half way from chance to always. No two share an
  /// element.
  [[nodiscard]] bool repeats(int64_t lag) const {
    double pairs = 0;
    double agreeing = 0;
    for (int64_t at = 0; lag > 0 && at + lag < count_; ++at) {
      if (at / lag % 2 == 1 || kept_[at] == unknown || kept_[at + lag] == unknown) continue;
      pairs += 1;
      agreeing += kept_[at] == kept_[at + lag] ? 1 : 0;
    }
    const double rarer = std::min(mask_.kept_share, 1 - mask_.kept_share) - slack();
    const double limit = 1 - rarer * (1 - rarer);
    return agreeing > limit * pairs && surprise(agreeing, pairs, limit) > surprise_needed;
  }

  const FreeMask& mask_;
  const Graph& graph_;
  const Judge& judge_;
  Extents shape_;
  int64_t count_;
  std::vector<int8_t> kept_;
  std::vector<Objection> shown_by_;
  std::vector<const Observation*> showing_;
  std::vector<const Observation*> others_;  ///< They depend on the mask in another way.
  std::optional<Failure> contradiction_;
  bool has_wrong_values_ = false;
};

}  // namespace

void read_mask(const FreeMask& mask, const std::vector<Observation>& results, const Judge& judge,
               std::vector<StepOutcome>& tallies, KernelChoices& found) {
  const MaskReader reader(mask, results, judge);
  found.values[mask.node] = reader.mask(true);
  found.failure = reader.contradiction();
  if (found.failure) return;
  if (!reader.has_wrong_values()) reader.require_enough_known();
  std::optional<bool>& tested = tallies[reader.first_output()].has_tested_a_rate;
  tested = tested.value_or(false) || reader.could_show_a_wrong_rate();
  if (const std::string cause = reader.implausibility(found.values);
      !cause.empty() && !found.implausible)
    found.implausible = {Finding::Kind::mismatch, cause, reader.first_output()};
}

std::string doubt_about_masks(const StepOutcome& tally) {
  return tally.has_tested_a_rate.value_or(true) ? ""
                                                : "no case had enough elements to tell a dropout's "
                                                  "rate; let the dims reach larger sizes";
}

}  // namespace assay
