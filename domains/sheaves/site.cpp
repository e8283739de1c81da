#include "domains/sheaves/site.h"

#include <algorithm>
#include <numeric>

#include "domains/tensor/tensor.h"

namespace assay {
namespace {

/// What one pair of opens in a tree costs, in entries.
constexpr int64_t pair_cost = 32;

Entries identity(int64_t count) {
  Entries entries(static_cast<size_t>(count));
  std::iota(entries.begin(), entries.end(), 0);
  return entries;
}

Open open_of(std::string name, Points points) {
  Open open{std::move(name), {}, std::move(points)};
  for (const AxisPoints& axis : open.points) open.shape.push_back(axis.size());
  return open;
}

Points common(const Points& one, const Points& other, const FiniteSite& site) {
  Points both;
  for (size_t axis = 0; axis < one.size(); ++axis) {
    site.spend(4 * (std::ssize(one[axis].runs()) + std::ssize(other[axis].runs())));
    both.push_back(one[axis].common(other[axis]));
  }
  return both;
}

}  // namespace

AxisPoints::AxisPoints(std::vector<Run> runs) : listed_(std::move(runs)) {
  for (Run& run : listed_) run.position = std::exchange(size_, size_ + run.count);
  rising_ = listed_;
  std::ranges::sort(rising_, {}, &Run::first);
  for (size_t i = 1; i < rising_.size(); ++i) {
    if (rising_[i].first < rising_[i - 1].first + rising_[i - 1].count)
      fail("the coordinate {} is listed twice", rising_[i].first);
  }
}

std::optional<int64_t> AxisPoints::position_of(int64_t coordinate) const {
  const auto after = std::ranges::upper_bound(rising_, coordinate, {}, &Run::first);
  if (after == rising_.begin()) return std::nullopt;
  const Run& run = *std::prev(after);
  if (coordinate >= run.first + run.count) return std::nullopt;
  return run.position + coordinate - run.first;
}

int64_t AxisPoints::coordinate_at(int64_t position) const {
  const Run& run = *std::prev(std::ranges::upper_bound(listed_, position, {}, &Run::position));
  return run.first + position - run.position;
}

AxisPoints AxisPoints::common(const AxisPoints& other) const {
  std::vector<Run> both;
  auto theirs = other.rising_.begin();
  for (auto mine = rising_.begin(); mine != rising_.end() && theirs != other.rising_.end();) {
    const int64_t first = std::max(mine->first, theirs->first);
    const int64_t end = std::min(mine->first + mine->count, theirs->first + theirs->count);
    if (first < end) both.push_back({first, end - first});
    ++(end == mine->first + mine->count ? mine : theirs);
  }
  return AxisPoints(both);
}

Extents Open::index_of(int64_t entry) const {
  Extents index = indices_of(entry, shape);
  for (size_t axis = 0; axis < points.size(); ++axis)
    index[axis] = points[axis].coordinate_at(index[axis]);
  return index;
}

void EntryBudget::spend(int64_t entries) {
  spent_ += entries;
  if (spent_ > most_entries)
    fail("the file's sites need index maps of more than the limit of 2^28 entries");
}

FiniteSite::FiniteSite(std::string name, const std::optional<Extents>& grid,
                       std::shared_ptr<EntryBudget> budget)
    : name_(std::move(name)), has_points_(grid.has_value()), budget_(std::move(budget)) {
  if (!grid) return;
  if (grid->empty() || grid->size() > most_axes) fail("a site has from 1 to {} axes", most_axes);
  Points all;
  int64_t count = 1;
  for (const int64_t extent : *grid) {
    if (extent < 1) fail("a site has at least one point along each axis");
    if (extent > INT32_MAX / count) fail("a site has more than the limit of 2^31 - 1 points");
    count *= extent;
    all.emplace_back(std::vector<AxisPoints::Run>{{0, extent}});
  }
  add(open_of(name_, all));
}

void FiniteSite::check_unsettled() const {
  if (settled_at_ != 0)
    fail("line {} relies on the site '{}' being complete; move this above it", settled_at_, name_);
}

void FiniteSite::check_abstract() const {
  if (has_points_)
    fail("the opens of '{}' list their points, which settle how they meet and restrict", name_);
  check_unsettled();
}

size_t FiniteSite::add(Open open) {
  check_unsettled();
  if (opens_.size() == most_opens) fail("more than the limit of {} opens in a site", most_opens);
  opens_.push_back(std::move(open));
  inclusions_.emplace_back();
  disjoint_groups_.emplace_back();
  return opens_.size() - 1;
}

size_t FiniteSite::add_open(const std::string& name, Points points) {
  return add(open_of(name, std::move(points)));
}

size_t FiniteSite::add_open(const std::string& name, size_t one, size_t other) {
  if (!has_points_) {
    fail("'{0}' has no points; declare the open, and then: intersection {1} & {2} = {3}", name_,
         opens_[one].name, opens_[other].name, name);
  }
  const Open both = open_of(name, common(opens_[one].points, opens_[other].points, *this));
  if (element_count(both.shape) == 0)
    fail("'{}' and '{}' are disjoint", opens_[one].name, opens_[other].name);
  return add(both);
}

size_t FiniteSite::add_open(const std::string& name, int64_t entries) {
  if (has_points_)
    fail("'{0}' has points, so an open lists them: open {1} = {0}[...]", name_, name);
  if (entries < 1 || entries > EntryBudget::most_entries)
    fail("an open has from 1 to 2^28 entries");
  return add({name, {entries}});
}

void FiniteSite::add_order(size_t smaller, size_t larger, Place place) {
  check_abstract();
  if (smaller == larger) return;
  Inclusion& added = inclusions_[larger].emplace_back(Inclusion{smaller, std::nullopt, place});
  // There is only one map from a single entry.
  if (opens_[larger].shape[0] != 1) return;
  spend(opens_[smaller].shape[0]);
  added.map = Entries(static_cast<size_t>(opens_[smaller].shape[0]));
}

void FiniteSite::add_restriction(size_t from, size_t to, const Extents& map, Place place) {
  check_abstract();
  if (std::ssize(map) != opens_[to].shape[0]) {
    fail("the map must name an entry of '{}' for each of the {} of '{}', but names {}",
         opens_[from].name, opens_[to].shape[0], opens_[to].name, map.size());
  }
  for (size_t i = 0; i < map.size(); ++i) {
    if (from == to && map[i] != static_cast<int64_t>(i)) {
      fail("the restriction of '{}' to itself must be the identity, but entry {} reads {}",
           opens_[to].name, i, map[i]);
    }
  }
  if (from != to) inclusions_[from].push_back({to, Entries(map.begin(), map.end()), place});
}

void FiniteSite::add_intersection(size_t one, size_t other, size_t meet, Place place) {
  add_order(meet, one, place);
  add_order(meet, other, place);
  const auto& [earlier, where] =
      intersections_.try_emplace(std::minmax(one, other), meet, place).first->second;
  if (earlier != meet)
    fail("line {} says that they meet in '{}'", where.line, opens_[earlier].name);
}

void FiniteSite::add_disjoint(const std::vector<size_t>& opens, Place place) {
  check_abstract();
  if (opens.size() < 2) fail("it takes at least two opens to be disjoint");
  for (const size_t open : opens) disjoint_groups_[open].push_back(disjoint_.size());
  disjoint_.emplace_back(opens, place);
}

void FiniteSite::follow_inclusions(size_t from, const Source& source) {
  std::map<size_t, Route>& routes = inside_[from];
  spend(opens_[from].shape[0]);
  routes[from] = {identity(opens_[from].shape[0])};
  for (std::vector<size_t> open = {from}; !open.empty();) {
    const size_t via = open.back();
    open.pop_back();
    for (const auto& [to, map, place] : inclusions_[via]) {
      if (to == from) {
        throw Error(source, place,
                    fmt::format("'{}' and '{}' are each inside the other, so this is no order",
                                opens_[from].name, opens_[via].name));
      }
      spend(pair_cost + opens_[to].shape[0]);
      Route route{std::nullopt, via, place.line};
      if (const std::optional<Entries>& first = routes[via].map; first && map) {
        route.map.emplace();
        for (const int32_t entry : *map) route.map->push_back((*first)[entry]);
      }
      const auto [entry, fresh] = routes.try_emplace(to);
      Route& known = entry->second;
      if (fresh || (route.map && !known.map)) {
        known = std::move(route);
        open.push_back(to);
        continue;
      }
      if (!route.map || !known.map || route.map == known.map) continue;
      const auto [ours, theirs] = std::ranges::mismatch(*route.map, *known.map);
      const auto way = [&](const Route& taken) {
        return fmt::format(
            "{} (line {})",
            taken.via == from ? "directly" : "through '" + opens_[taken.via].name + "'",
            taken.line);
      };
      throw Error(
          source, place,
          fmt::format("the restrictions do not compose: {0}[{1}] is {2}[{3}] {4}, but {2}[{5}] {6}",
                      opens_[to].name, ours - route.map->begin(), opens_[from].name, *ours,
                      way(route), *theirs, way(known)));
    }
  }
}

void FiniteSite::check_intersections(const Source& source) const {
  for (const auto& [pair, declared] : intersections_) {
    const auto& [meet, place] = declared;
    const auto [few, many] = std::minmax(pair.first, pair.second, [&](size_t one, size_t other) {
      return inside_[one].size() < inside_[other].size();
    });
    spend(std::ssize(inside_[few]));
    for (const auto& [part, route] : inside_[few]) {
      if (!inside_[many].contains(part) || inside_[meet].contains(part)) continue;
      throw Error(source, place,
                  fmt::format("'{0}' is not the intersection: '{1}' is inside both '{2}' and "
                              "'{3}', but not inside '{0}'",
                              opens_[meet].name, opens_[part].name, opens_[pair.first].name,
                              opens_[pair.second].name));
    }
  }
}

void FiniteSite::check_disjoint(const Source& source) const {
  for (const auto& [opens, place] : disjoint_) {
    std::map<size_t, size_t> holders;
    for (const size_t open : opens) {
      spend(std::ssize(inside_[open]));
      for (const auto& [part, route] : inside_[open]) {
        const auto [holder, fresh] = holders.try_emplace(part, open);
        if (fresh) continue;
        throw Error(source, place,
                    fmt::format("'{}' and '{}' are not disjoint: '{}' is inside both",
                                opens_[holder->second].name, opens_[open].name, opens_[part].name));
      }
    }
  }
}

void FiniteSite::settle(const Source& source, Place place) {
  if (has_points_ || settled_at_ != 0) return;
  settled_at_ = place.line;
  inside_.resize(opens_.size());
  for (size_t open = 0; open < opens_.size(); ++open) follow_inclusions(open, source);
  check_intersections(source);
  check_disjoint(source);
}

std::vector<Extents> FiniteSite::positions_of(const Open& part, size_t from) const {
  std::vector<Extents> found(part.points.size());
  for (size_t axis = 0; axis < found.size(); ++axis) {
    spend(part.shape[axis]);
    for (const AxisPoints::Run& run : part.points[axis].runs()) {
      for (int64_t coordinate = run.first; coordinate < run.first + run.count; ++coordinate) {
        if (const auto position = opens_[from].points[axis].position_of(coordinate)) {
          found[axis].push_back(*position);
          continue;
        }
        Extents point = part.index_of(0);
        point[axis] = coordinate;
        fail("'{}' is not inside '{}', which lacks the point {}", part.name, opens_[from].name,
             extents_text(point));
      }
    }
  }
  return found;
}

std::vector<Extents> FiniteSite::positions(size_t from, size_t to) const {
  return positions_of(opens_[to], from);
}

Entries FiniteSite::entries_in(size_t from, const std::vector<Extents>& positions) const {
  int64_t count = 1;
  for (const Extents& axis : positions) count *= std::ssize(axis);
  spend(count);
  Entries entries = {0};
  for (size_t axis = 0; axis < positions.size(); ++axis) {
    Entries longer;
    longer.reserve(entries.size() * positions[axis].size());
    for (const int32_t outer : entries) {
      for (const int64_t position : positions[axis])
        longer.push_back(static_cast<int32_t>(outer * opens_[from].shape[axis] + position));
    }
    entries = std::move(longer);
  }
  return entries;
}

std::optional<Entries> FiniteSite::restriction(size_t from, size_t to) const {
  if (has_points_) return entries_in(from, positions(from, to));
  const auto route = inside_[from].find(to);
  if (route == inside_[from].end())
    fail("'{}' is not declared to be inside '{}'", opens_[to].name, opens_[from].name);
  spend(opens_[to].shape[0]);
  return route->second.map;
}

FiniteSite::Meeting FiniteSite::meeting(size_t one, size_t other) const {
  const std::vector<size_t>& groups = disjoint_groups_[other];
  spend(1);
  for (const size_t group : disjoint_groups_[one]) {
    spend(1);
    if (std::ranges::binary_search(groups, group)) return {true};
  }
  if (inside_[other].contains(one)) return {true, one};
  if (inside_[one].contains(other)) return {true, other};
  const auto declared = intersections_.find(std::minmax(one, other));
  return declared == intersections_.end() ? Meeting{} : Meeting{true, declared->second.first};
}

Entries FiniteSite::pieces(size_t open, Place place) {
  if (!has_points_) {
    fail("'{}' has no points: each entry of an open stands for a connected piece already", name_);
  }
  if (settled_at_ == 0) settled_at_ = place.line;
  const int64_t count = element_count(opens_[open].shape);
  spend(2 * count);
  const auto entries_of = [&](const Points& points) {
    return entries_in(open, positions_of(open_of("", points), open));
  };
  // Each open in turn cuts down the smallest open, so far, of the points that it holds.
  std::vector<Points> smallest = {opens_[open].points};
  Entries smallest_of(static_cast<size_t>(count));
  for (const Open& cutting : opens_) {
    const Open both = open_of("", common(opens_[open].points, cutting.points, *this));
    if (element_count(both.shape) == 0 || element_count(both.shape) == count) continue;
    std::map<int32_t, int32_t> cut;
    for (const int32_t entry : entries_of(both.points)) {
      const auto [found, fresh] = cut.try_emplace(smallest_of[entry], smallest.size());
      if (fresh) smallest.push_back(common(smallest[found->first], cutting.points, *this));
      smallest_of[entry] = found->second;
    }
  }
  Partition connected(count);
  std::vector<bool> seen(smallest.size());
  for (int32_t entry = 0; entry < count; ++entry) {
    if (seen[smallest_of[entry]]) continue;
    seen[smallest_of[entry]] = true;
    for (const int32_t near : entries_of(smallest[smallest_of[entry]]))
      connected.merge(entry, near);
  }
  Entries firsts = identity(count);
  for (int32_t& entry : firsts) entry = connected.first_of(entry);
  return firsts;
}

Partition::Partition(int64_t count) : parents_(identity(count)) {}

int32_t Partition::first_of(int32_t member) {
  while (parents_[member] != member) member = parents_[member] = parents_[parents_[member]];
  return member;
}

void Partition::merge(int32_t one, int32_t other) {
  one = first_of(one);
  other = first_of(other);
  parents_[std::max(one, other)] = std::min(one, other);
}

}  // namespace assay
