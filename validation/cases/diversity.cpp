#include "validation/cases/diversity.h"

#include <bit>
#include <cmath>

#include "support/text.h"

namespace assay {
namespace {

int twos_in(int64_t size) { return std::countr_zero(static_cast<uint64_t>(size)); }

/// Counts how often each trait of a call has been chosen. A trait is worth less each time.
class Novelty {
 public:
  explicit Novelty(const Diversity& offered) : offered_(offered) {}

  void add(const Case& call) {
    for (const auto& [trait, weight] : traits_of(call)) ++counts_[trait];
  }

  [[nodiscard]] double of(const Case& call) const {
    double total = 0;
    for (const auto& [trait, weight] : traits_of(call)) {
      const auto found = counts_.find(trait);
      const double times = found == counts_.end() ? 1 : 1 + found->second;
      total += weight / (times * times);
    }
    return total;
  }

 private:
  enum class Kind : uint8_t {
    distribution,
    address,
    at_end,
    schedule,
    poison,
    magnitude,
    twos,
    size
  };
  using Trait = std::tuple<Kind, size_t, int64_t>;

  [[nodiscard]] std::vector<std::pair<Trait, double>> traits_of(const Case& call) const {
    const auto is_aligned = [](int64_t offset) { return offset % 16 == 0; };
    std::vector<std::pair<Trait, double>> traits = {
        {{Kind::address, 0, std::ranges::all_of(call.offsets, is_aligned)}, 1},
        {{Kind::at_end, 0, call.at_end}, 1},
        {{Kind::schedule, 0, call.schedule == 0}, 1},
        {{Kind::poison, 0, static_cast<int64_t>(call.poison)}, 1}};
    // Where the graph gives these nothing to aim at, they are typical values.
    const bool is_idle = (call.distribution == Distribution::specials ||
                          call.distribution == Distribution::thresholds) &&
                         !offered_.needs(call.distribution);
    if (offered_.is_roomy(call.dims))
      traits.push_back(
          {{Kind::distribution, 0, static_cast<int64_t>(call.distribution)}, is_idle ? 3.0 : 6.0});
    const double share = 1 / std::sqrt(static_cast<double>(offered_.free_dims().size()));
    for (const size_t dim : offered_.free_dims()) {
      const int64_t size = call.dims[dim];
      const auto magnitude = static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(size)));
      // The largest sizes reach the most of a kernel's paths.
      traits.push_back(
          {{Kind::magnitude, dim, magnitude}, share * (2 + static_cast<double>(magnitude) / 8)});
      traits.push_back({{Kind::twos, dim, std::min(twos_in(size), 5)}, 2 * share});
      traits.push_back({{Kind::size, dim, size}, share});
    }
    return traits;
  }

  const Diversity& offered_;
  std::map<Trait, int> counts_;
};

}  // namespace

Diversity::Diversity(const Graph& graph, const FixedDims& fixed)
    : graph_(&graph),
      tops_(nearest_dims(graph, fixed, DimValues(fixed.size(), int64_t{1} << 32))),
      seen_(fixed.size()) {
  for (size_t dim = 0; dim < fixed.size(); ++dim) {
    if (!fixed[dim] && graph.dims[dim].low != graph.dims[dim].high) free_.push_back(dim);
  }
  const DimValues small = nearest_dims(graph, fixed, DimValues(fixed.size(), 2));
  std::set<NodeId> roots;
  for (const Output& output : graph.outputs) roots.insert(output.node);
  std::map<NodeId, InputRole> roles = roles_of(graph, roots, {}, small);
  for (const Input& input : graph.inputs) {
    if (!input.specials.empty()) needed_.insert(Distribution::specials);
    // Small integers meet zero already.
    if (std::ranges::any_of(roles[input.node].thresholds, [](long double at) { return at != 0; }))
      needed_.insert(Distribution::thresholds);
  }
}

bool Diversity::is_roomy(const DimValues& dims) const {
  return std::ranges::all_of(
      free_, [&](size_t dim) { return dims[dim] >= std::min<int64_t>(tops_[dim], 2); });
}

void Diversity::add_sizes(const DimValues& dims) {
  // Beside an empty axis, no size is really tried.
  if (std::ranges::any_of(free_, [&](size_t dim) { return dims[dim] == 0 && tops_[dim] > 0; }))
    return;
  for (const size_t dim : free_) {
    Seen& seen = seen_[dim];
    seen.least = std::min(seen.least, dims[dim]);
    seen.greatest = std::max(seen.greatest, dims[dim]);
    if (dims[dim] > 1) seen.twos = std::min(seen.twos, twos_in(dims[dim]));
  }
}

void Diversity::add_distribution(const Case& call) {
  if (is_roomy(call.dims)) distributions_.insert(call.distribution);
}

void Diversity::add(const Case& call) {
  add_sizes(call.dims);
  add_distribution(call);
}

std::vector<Distribution> Diversity::distributions_left_out(const Diversity& offered) const {
  std::vector<Distribution> left;
  std::ranges::set_difference(offered.distributions_, distributions_, std::back_inserter(left));
  return left;
}

std::vector<std::string> Diversity::gaps(const Diversity& offered) const {
  std::vector<std::string> found;
  for (const size_t dim : free_) {
    const std::string& name = graph_->dims[dim].name;
    const Seen& seen = seen_[dim];
    const Seen& possible = offered.seen_[dim];
    if (seen.least >= seen.greatest && possible.least < possible.greatest)
      found.push_back("a second size of " + name);
    if (seen.twos > possible.twos)
      found.push_back(possible.twos == 0 ? fmt::format("an odd {} above 1", name)
                                         : fmt::format("{} other than a multiple of {}", name,
                                                       uint64_t{2} << possible.twos));
  }
  for (const Distribution distribution : distributions_left_out(offered)) {
    if (needs(distribution))
      found.push_back(fmt::format("inputs of the distribution '{}'", name_of(distribution)));
  }
  return found;
}

size_t Diversity::closed_by(const Case& call, const Diversity& offered) const {
  const size_t open = gaps(offered).size();
  if (open == 0) return 0;
  Diversity with_it = *this;
  with_it.add(call);
  return open - with_it.gaps(offered).size();
}

std::vector<Case> most_varied(const std::vector<Case>& calls, const Diversity& none,
                              const Sizes& sizes, int64_t count, double work) {
  constexpr int64_t least_calls = 5;
  // The first three look for stale state, which is worth it once there is room for the rest.
  constexpr int64_t room_for_repeats = 8;
  Diversity offered = none;
  for (const Case& call : calls) offered.add(call);
  Diversity made = none;
  Novelty novelty(offered);
  std::set<size_t> chosen;
  const auto choose = [&](size_t number) {
    chosen.insert(number);
    made.add(calls[number]);
    novelty.add(calls[number]);
    work -= sizes.work(calls[number].dims);
  };
  count = std::min(count, std::ssize(calls));
  for (size_t number = 0; number < (count >= room_for_repeats ? 3U : 1U); ++number) choose(number);
  while (std::ssize(chosen) < count &&
         (work > 0 || std::ssize(chosen) < least_calls || !made.gaps(offered).empty())) {
    const std::vector<Distribution> left_out = made.distributions_left_out(offered);
    size_t best = 0;
    std::tuple<bool, size_t, double> best_worth{false, 0, -1};
    for (size_t number = 0; number < calls.size(); ++number) {
      if (chosen.contains(number)) continue;
      const Case& call = calls[number];
      // A call has one distribution but many dims, so with few calls each must bring a needed
      // distribution.
      const std::tuple worth{made.needs(call.distribution) &&
                                 contains(left_out, call.distribution) && made.is_roomy(call.dims),
                             made.closed_by(call, offered), novelty.of(call)};
      if (worth > best_worth) std::tie(best, best_worth) = std::tie(number, worth);
    }
    choose(best);
  }
  std::vector<Case> kept;
  kept.reserve(chosen.size());
  for (const size_t number : chosen) kept.push_back(calls[number]);
  return kept;
}

}  // namespace assay
