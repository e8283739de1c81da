#include "validation/cases/aimed_search.h"

#include <deque>

#include "oracle/encoding.h"
#include "support/text.h"
#include "validation/cases/conforming.h"
#include "validation/cases/guidance.h"

namespace assay {
namespace {

constexpr double seconds_for_an_aimed_case = 0.05;
constexpr double seconds_for_a_base = 0.004;
constexpr double seconds_for_sizes = 0.6;
constexpr size_t most_bases = 8;
constexpr size_t most_joint_sizes = 12;
constexpr size_t thresholds_in_a_case = 12;
constexpr size_t most_thresholds_aimed_at = 6 * thresholds_in_a_case;

class ComparisonSearch {
 public:
  explicit ComparisonSearch(SearchContext& search)
      : search_(search), bases_(search.bases.begin(), search.bases.end()) {}

  void run() {
    // Only a size beyond a remainder's period shows where that comes round again.
    for (const size_t dim : search_.free_dims) {
      const auto large =
          search_.affordable(with_dim(bases_.front(), dim, search_.sizes.tops()[dim] * 5 / 7), dim,
                             seconds_for_a_base);
      if (large && search_.sizes.is_valid(*large) && (*large)[dim] > 4 * bases_.front()[dim])
        bases_.push_back(*large);
    }
    for (size_t count = 0; count < most_bases && !bases_.empty(); ++count) {
      const DimValues base = bases_.front();
      bases_.pop_front();
      aim_from(base);
    }
    const std::vector<long double> thresholds = guidance_.thresholds();
    for (size_t first = 0; first < std::min(thresholds.size(), most_thresholds_aimed_at);
         first += thresholds_in_a_case) {
      for (const DimValues& dims : search_.bases) {
        Case call = search_.case_at(dims, Distribution::thresholds);
        const auto from = thresholds.begin() + static_cast<ptrdiff_t>(first);
        call.thresholds = {from, from + static_cast<ptrdiff_t>(std::min(
                                            thresholds_in_a_case, thresholds.size() - first))};
        search_.make(call);
      }
    }
  }

 private:
  /// One that makes some comparison come out in a new way is aimed from in its turn, if `may_lead`.
  const CallTrace& trace_of(const DimValues& dims, bool may_lead) {
    const auto [entry, is_new] = traces_.try_emplace(dims);
    // One step in a dim may cost much more, as a second row does with a huge pitch.
    const double most = 4 * std::max(seconds_for_an_aimed_case, search_.cost(search_.bases.back()));
    if (!is_new || search_.cost(dims) > most) return entry->second;
    Case call = search_.case_at(dims, Distribution::typical);
    call.variants = {Variant::plain, Variant::traced};
    if (const CaseResult* result = search_.make(call)) {
      entry->second = result->comparisons;
      guidance_.learn(result->literals);
      if (guidance_.learn(entry->second) && may_lead) bases_.push_back(dims);
    }
    return entry->second;
  }

  [[nodiscard]] DimValues with_dim(DimValues dims, size_t dim, int64_t size) const {
    dims[dim] = size;
    return search_.sizes.at(dims);
  }

  std::set<int64_t> points_of(const DimValues& base, size_t dim) {
    const int64_t step = range_of(search_.graph().dims[dim], base).step;
    const bool is_at_top = with_dim(base, dim, base[dim] + step) == base;
    std::set<int64_t> points;
    // The near probe finds remainders, and the far one quotients.
    for (const int64_t size : {base[dim] + (is_at_top ? -step : step), base[dim] / 2}) {
      const DimValues probe = with_dim(base, dim, size);
      if (probe[dim] == base[dim] || !search_.sizes.is_valid(probe)) continue;
      points.merge(guidance_.meeting_points(trace_of(base, false), base[dim],
                                            trace_of(probe, false), probe[dim]));
    }
    for (const double literal : guidance_.literals()) {
      if (literal > 2 && literal < 0x1p40 && literal == std::round(literal))
        points.insert(static_cast<int64_t>(literal));
    }
    std::erase_if(points, [&](int64_t size) {
      return std::abs(with_dim(base, dim, size)[dim] - size) > step;
    });
    return points;
  }

  void try_sizes(const std::optional<DimValues>& dims, bool is_the_point) {
    if (!dims || seconds_left_ <= 0 || !search_.sizes.is_valid(*dims) ||
        !tried_.insert(*dims).second)
      return;
    seconds_left_ -= (is_the_point ? 4 : 1) * search_.cost(*dims);
    search_.make(search_.case_at(*dims, Distribution::integers));
    if (!is_the_point) return;
    search_.make(search_.case_at(*dims, Distribution::ramps));
    trace_of(*dims, true);
  }

  void aim_at_pairs(const DimValues& base, size_t one, size_t other) {
    const std::array ranges = {range_of(search_.graph().dims[one], base),
                               range_of(search_.graph().dims[other], base)};
    for (int64_t corner = 0; corner < 4; ++corner) {
      DimValues dims = base;
      dims[one] += corner % 2 * ranges[0].step;
      dims[other] += corner / 2 * ranges[1].step;
      if (search_.sizes.at(dims) != dims || !search_.sizes.is_valid(dims)) return;
      trace_of(dims, false);
    }
    // Sizes that are far from the base in both dims show a remainder's period.
    for (const int64_t sevenths : {3, 5}) {
      const DimValues& tops = search_.sizes.tops();
      const auto far = search_.affordable(with_dim(with_dim(base, one, tops[one] * sevenths / 7),
                                                   other, tops[other] * sevenths / 7),
                                          {}, seconds_for_a_base * 4);
      if (far && search_.sizes.is_valid(*far)) trace_of(*far, false);
    }
    std::map<SizePair, const CallTrace*> traces;
    for (const auto& [dims, trace] : traces_) {
      DimValues others = dims;
      std::tie(others[one], others[other]) = std::tie(base[one], base[other]);
      if (others == base) traces[{dims[one], dims[other]}] = &trace;
    }
    for (const auto& [first, second] :
         Guidance::joint_meeting_points(traces, {base[one], base[other]}, ranges)) {
      const DimValues dims = with_dim(with_dim(base, one, first), other, second);
      if (search_.cost(dims) <= 4 * seconds_for_an_aimed_case) try_sizes(dims, true);
    }
  }

  void aim_from(const DimValues& base) {
    trace_of(base, false);
    std::vector<DimValues> joint = {base};
    for (const size_t dim : search_.free_dims) {
      const int64_t step = range_of(search_.graph().dims[dim], base).step;
      const std::set<int64_t> points = points_of(base, dim);
      for (const int64_t point : points) {
        for (const int64_t size : {point, point + step, point - step})
          try_sizes(search_.affordable(with_dim(base, dim, size), dim, seconds_for_an_aimed_case),
                    size == point);
      }
      // A condition on several dims holds only where they all meet. The largest are the least
      // likely to have been drawn.
      const std::vector<DimValues> before = joint;
      for (auto point = points.rbegin(); point != points.rend(); ++point) {
        for (const DimValues& dims : before) {
          if (joint.size() < most_joint_sizes * before.size())
            joint.push_back(with_dim(dims, dim, *point));
        }
      }
      if (joint.size() > most_joint_sizes * most_joint_sizes)
        joint.resize(most_joint_sizes * most_joint_sizes);
    }
    for (const DimValues& dims : joint) {
      if (search_.cost(dims) <= seconds_for_an_aimed_case) try_sizes(dims, true);
    }
    // A product of two dims, such as a count of elements, meets few numbers along either alone.
    for (const size_t one : search_.free_dims) {
      for (const size_t other : search_.free_dims) {
        if (one < other && seconds_left_ > 0 && search_.cost(base) <= seconds_for_a_base * 4)
          aim_at_pairs(base, one, other);
      }
    }
  }

  SearchContext& search_;
  Guidance guidance_;
  std::deque<DimValues> bases_;
  std::map<DimValues, CallTrace> traces_;
  std::set<DimValues> tried_;
  double seconds_left_ = seconds_for_sizes;
};

}  // namespace

std::optional<DimValues> SearchContext::affordable(DimValues dims, std::optional<size_t> kept,
                                                   double seconds) const {
  while (cost(dims) > seconds) {
    std::optional<DimValues> best;
    for (const size_t dim : free_dims) {
      DimValues halved = dims;
      halved[dim] = (dims[dim] + 1) / 2;
      halved = sizes.at(halved);
      if (dim != kept && halved != dims && (!kept || halved[*kept] == dims[*kept]) &&
          (!best || cost(halved) < cost(*best)))
        best = halved;
    }
    if (!best) return cost(dims) <= 4 * seconds ? std::optional(dims) : std::nullopt;
    dims = *best;
  }
  return dims;
}

Case SearchContext::typical_inputs_at(const DimValues& dims) {
  return with_inputs(graph(), ports_of(graph(), dims),
                     engine.subject.with_constants(case_at(dims, Distribution::typical)));
}

bool SearchContext::may_plant_in(size_t input, const InputRole& role) const {
  const Node& node = graph()[graph().inputs[input].node];
  return !has_structure(graph(), input) && !engine.subject.options.inputs.contains(input) &&
         !node.domain.is_exact() && !role.index_limit && !role.pivots && !role.divisor &&
         !role.radicand && graph().gluings.empty();
}

void follow_comparisons(SearchContext& search) {
  if (search.engine.subject.executor.traits.variants.contains(Variant::traced))
    ComparisonSearch(search).run();
}

void try_large_values(SearchContext& search) {
  const Graph& graph = search.graph();
  // A residual's bound has no term for overflow.
  if (graph.has(Op::factor)) return;
  double greatest = 0;
  for (size_t position = 0; position < graph.inputs.size(); ++position) {
    const Input& input = graph.inputs[position];
    const Type type = graph[input.node].type;
    if (takes_any_magnitude(input, type) &&
        !search.engine.subject.options.inputs.contains(position))
      greatest = std::max(greatest, oracle::greatest_finite(format_of(type)));
  }
  // Past the reach of f16, of a float's whole numbers, of i32 and i64, and of a square.
  constexpr std::array magnitudes = {6e4,  3e7,  1e10,  1e15,  3e19,
                                     1e25, 1e32, 1e100, 1e200, HUGE_VAL};
  const double seconds = search.cost(search.bases.front());
  for (const double wanted : magnitudes) {
    const double magnitude = std::min(wanted, greatest);
    if (magnitude <= std::max(usual_magnitude, search.engine.outcome.magnitude)) return;
    // Slow cases go straight to the top.
    if (seconds > seconds_for_an_aimed_case && wanted > magnitudes[0] && magnitude < greatest)
      continue;
    for (const Distribution distribution :
         {Distribution::wide, Distribution::ends, Distribution::offset, Distribution::saturated}) {
      Case call = search.case_at(search.bases.front(), distribution);
      call.magnitude = magnitude;
      search.make(call);
    }
    search.engine.outcome.magnitude = magnitude;
  }
}

}  // namespace assay
