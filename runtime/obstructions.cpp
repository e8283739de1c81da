#include "runtime/obstructions.h"

#include "oracle/encoding.h"
#include "runtime/inputs/exact_values.h"
#include "support/text.h"

namespace assay {
namespace {

using Obstruction = Finding::Obstruction;

std::string summary_of(const std::vector<Obstructed::Entry>& entries) {
  constexpr size_t most_shown = 10;
  std::string text = "glue: " + entries.front().finding.message;
  for (size_t i = 1; i < std::min(entries.size(), most_shown); ++i)
    text += "; " + entries[i].finding.message;
  return entries.size() <= most_shown
             ? text
             : fmt::format("{}; and {} more", text, entries.size() - most_shown);
}

class Reporter {
 public:
  Reporter(const Executable& executable, const Gluing& gluing, const DimValues& dims,
           const Leaves& leaves, int threads)
      : graph_(executable.graph()),
        gluing_(gluing),
        cover_(*gluing.cover),
        site_(*cover_.site),
        matching_(*gluing.matching),
        stalk_(evaluate(gluing.stalk, dims)),
        width_(element_count(stalk_)) {
    if (gluing.same < 0) return;
    const oracle::ErrorModel error_model(graph_, executable.specification.contract);
    const auto computed = [&](NodeId id, const Leaves& from) {
      const Tensor result = allocate(graph_[id].type, evaluate(graph_[id].shape, dims));
      oracle::compute({&graph_, dims, id, result.type, from}, error_model, result, {threads});
      return result;
    };
    all_ = computed(gluing.all, leaves);
    same_ = computed(gluing.same, {{gluing.all, all_}});
  }

  [[nodiscard]] std::vector<Obstructed::Entry> entries() const {
    std::multimap<std::pair<size_t, size_t>, Obstructed::Entry> found;
    for (const Matching::Gap& gap : matching_.gaps)
      found.insert({{gap.first, gap.second}, {finding_of(gap)}});
    for (const Matching::Overlap& overlap : matching_.overlaps) {
      if (const auto mismatch = mismatch_in(overlap)) {
        found.insert(
            {{overlap.first, overlap.second},
             {*mismatch, {gluing_.sections[overlap.first], gluing_.sections[overlap.second]}}});
      }
    }
    std::vector<Obstructed::Entry> ordered;
    ordered.reserve(found.size());
    for (auto& [members, entry] : found) ordered.push_back(std::move(entry));
    return ordered;
  }

 private:
  static Finding finding_of(const Obstruction& obstruction, const std::string& message) {
    Finding finding{Finding::Kind::obstruction, message};
    finding.obstruction = obstruction;
    return finding;
  }

  [[nodiscard]] Finding finding_of(const Matching::Gap& gap) const {
    Obstruction made{std::string(name_of(gap.kind)), cover_.name};
    for (const size_t open : gap.opens) made.opens.push_back(site_[open].name);
    const std::string& first = made.opens.front();
    const std::string& last = made.opens.back();
    if (gap.kind == Obstacle::missing_section)
      return finding_of(made, fmt::format("there is no section over '{}'", first));
    if (gap.kind == Obstacle::missing_overlap) {
      return finding_of(
          made, fmt::format("'{}' and '{}' have no declared intersection, and are not declared "
                            "disjoint",
                            first, last));
    }
    if (gap.kind == Obstacle::missing_restriction)
      return finding_of(made,
                        fmt::format("no restriction from '{}' to '{}' is declared", first, last));
    made.index = site_[cover_.target].index_of(gap.entry);
    made.count = gap.count;
    return finding_of(made, fmt::format("no section determines {}{} ({} in all)",
                                        site_.has_points() ? site_.name() : first,
                                        extents_text(made.index), gap.count));
  }

  [[nodiscard]] std::optional<Finding> mismatch_in(const Matching::Overlap& overlap) const {
    Obstruction made{std::string(name_of(Obstacle::mismatch)), cover_.name};
    int64_t first = 0;
    for (int64_t at = overlap.start * width_; at < (overlap.start + overlap.count) * width_; ++at) {
      if (same_.bits(at) == 0 && made.count++ == 0) first = at;
    }
    if (made.count == 0) return std::nullopt;
    const int64_t pair = first / width_;
    const auto with_stalk = [&](Extents index) {
      for (const int64_t each : indices_of(first % width_, stalk_)) index.push_back(each);
      return index;
    };
    for (const auto& [member, entry] : {std::pair(overlap.first, matching_.left[pair]),
                                        std::pair(overlap.second, matching_.right[pair])}) {
      const Open& open = cover_.member(member);
      const int64_t own = entry - matching_.starts[member];
      made.opens.push_back(open.name);
      made.positions.push_back(with_stalk(indices_of(own, open.shape)));
      made.values.push_back(value_text(entry * width_ + first % width_));
      made.index =
          with_stalk(site_.has_points() ? open.index_of(own) : Extents{pair - overlap.start});
    }
    if (gluing_.is_constancy) fail_on_constancy(made);
    return finding_of(
        made, fmt::format("'{0}' and '{1}' disagree at {2}{3}: {0}{4} is {5}, and {1}{6} is {7} "
                          "({8} of {9} shared)",
                          made.opens[0], made.opens[1],
                          site_.has_points() ? site_.name() : site_[overlap.open].name,
                          extents_text(made.index), extents_text(made.positions[0]),
                          printable(made.values[0]), extents_text(made.positions[1]),
                          printable(made.values[1]), made.count,
                          counted(static_cast<size_t>(overlap.count * width_), "element")));
  }

  [[noreturn]] void fail_on_constancy(const Obstruction& found) const {
    throw DomainError(
        graph_.source, graph_[gluing_.glued].place,
        fmt::format("'{0}' is not locally constant: {0}{1} is {2} and {0}{3} is {4}, but their "
                    "points are connected in '{5}'",
                    cover_.name, extents_text(found.positions[0]), printable(found.values[0]),
                    extents_text(found.positions[1]), printable(found.values[1]), found.opens[0]));
  }

  [[nodiscard]] std::string value_text(int64_t position) const {
    const Domain& domain = graph_[gluing_.all].domain;
    if (!domain.has_handles())
      return oracle::value_text(oracle::value_at<long double>(all_, position), all_.type);
    const Tensor one{all_.type, {}, {}, all_.data + position * byte_size(all_.type)};
    return exact_output(graph_, domain, one).texts.at(0);
  }

  const Graph& graph_;
  const Gluing& gluing_;
  const Cover& cover_;
  const FiniteSite& site_;
  const Matching& matching_;
  Extents stalk_;
  int64_t width_;
  Tensor all_;
  Tensor same_;
};

}  // namespace

Obstructed::Obstructed(const Source& source, Place place, std::vector<Entry> entries)
    : DomainError(source, place, summary_of(entries)),
      entries_(std::make_shared<std::vector<Entry>>(std::move(entries))) {}

void explain_obstructions(const Executable& executable, size_t step, const DimValues& dims,
                          const Leaves& leaves, int threads) {
  const Graph& graph = executable.graph();
  const Node* core = executable.plan.steps[step].region.core;
  for (const auto& gluing : graph.gluings) {
    if (gluing->glued < 0 || &graph[gluing->glued] != core) continue;
    std::vector<Obstructed::Entry> entries =
        Reporter(executable, *gluing, dims, leaves, threads).entries();
    if (entries.empty()) return;
    for (Obstructed::Entry& entry : entries) {
      entry.finding.step = step;
      entry.finding.locations = {{graph.source.name, core->place.line}};
      for (size_t dim = 0; dim < dims.size(); ++dim)
        entry.finding.dims.emplace_back(graph.dims[dim].name, dims[dim]);
    }
    throw Obstructed(graph.source, core->place, std::move(entries));
  }
}

}  // namespace assay
