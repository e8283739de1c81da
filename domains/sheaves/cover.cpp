#include "domains/sheaves/cover.h"

#include <algorithm>

#include "domains/tensor/tensor.h"

namespace assay {
namespace {

class Matcher {
 public:
  Matcher(const Cover& cover, const std::vector<bool>& given)
      : cover_(cover), site_(*cover.site), target_(site_[cover.target]), given_(given) {}

  Matching run() {
    lay_out();
    site_.has_points() ? compare_shared_points() : compare_declared_overlaps();
    if (!site_.has_points() && made_.gaps.empty()) check_sheaf();
    const auto first = std::ranges::find(made_.owners, -1);
    if (first == made_.owners.end()) return std::move(made_);
    const int64_t entry = first - made_.owners.begin();
    if (site_.has_points() && made_.gaps.empty()) {
      fail("the members do not cover '{}': none holds the point {}", target_.name,
           extents_text(target_.index_of(entry)));
    }
    const size_t last = cover_.members.size();
    made_.gaps.push_back({Obstacle::undetermined_entry,
                          last,
                          last,
                          {cover_.target},
                          entry,
                          std::ranges::count(made_.owners, -1),
                          false});
    return std::move(made_);
  }

 private:
  /// An entry of a section, which gives a value to an entry of the target that has one already.
  struct Repeat {
    int32_t target = 0;
    int32_t entry = 0;
    auto operator<=>(const Repeat&) const = default;
  };

  void lay_out() {
    site_.spend(element_count(target_.shape));
    made_.owners.assign(static_cast<size_t>(element_count(target_.shape)), -1);
    for (size_t member = 0; member < given_.size(); ++member) {
      const size_t open = cover_.members[member];
      made_.starts.push_back(total_);
      if (!given_[member]) {
        made_.gaps.push_back({Obstacle::missing_section, member, member, {open}});
        continue;
      }
      const std::optional<Entries> map = site_.restriction(cover_.target, open);
      if (!map) {
        made_.gaps.push_back(
            {Obstacle::missing_restriction, member, member, {cover_.target, open}, 0, 0, false});
        total_ += static_cast<int32_t>(site_[open].shape[0]);
        continue;
      }
      for (const int32_t target : *map) {
        if (made_.owners[target] >= 0) repeats_.push_back({target, total_});
        if (made_.owners[target] < 0) made_.owners[target] = total_;
        ++total_;
      }
    }
  }

  /// A member without a section starts where the next one does.
  [[nodiscard]] size_t member_of(int32_t entry) const {
    return static_cast<size_t>(std::ranges::upper_bound(made_.starts, entry) -
                               made_.starts.begin() - 1);
  }

  static void check_pairs(size_t count) {
    if (count <= Matching::most_pairs) return;
    fail("more than the limit of {} pairs of members overlap, or may", Matching::most_pairs);
  }

  void compare_shared_points() {
    std::ranges::sort(repeats_);
    std::map<std::pair<size_t, size_t>, std::pair<Entries, Entries>> shared;
    std::vector<std::pair<size_t, int32_t>> holders;
    for (size_t at = 0; at < repeats_.size(); ++at) {
      const auto [target, entry] = repeats_[at];
      if (at == 0 || repeats_[at - 1].target != target)
        holders = {{member_of(made_.owners[target]), made_.owners[target]}};
      const size_t member = member_of(entry);
      site_.spend(4 * std::ssize(holders));
      for (const auto& [earlier, theirs] : holders) {
        auto& [left, right] = shared[{earlier, member}];
        left.push_back(theirs);
        right.push_back(entry);
      }
      check_pairs(shared.size());
      holders.emplace_back(member, entry);
    }
    for (const auto& [members, entries] : shared) {
      made_.overlaps.push_back(
          {members.first, members.second, std::ssize(made_.left), std::ssize(entries.first)});
      made_.left.insert(made_.left.end(), entries.first.begin(), entries.first.end());
      made_.right.insert(made_.right.end(), entries.second.begin(), entries.second.end());
    }
  }

  void compare_declared_overlaps() {
    for (size_t first = 0; first < given_.size(); ++first) {
      for (size_t second = first + 1; second < given_.size() && given_[first]; ++second) {
        if (given_[second]) compare_declared(first, second);
      }
      check_pairs(made_.overlaps.size() + made_.gaps.size());
    }
  }

  void compare_declared(size_t first, size_t second) {
    const size_t one = cover_.members[first];
    const size_t other = cover_.members[second];
    const auto [is_declared, meet] = site_.meeting(one, other);
    if (!is_declared)
      made_.gaps.push_back({Obstacle::missing_overlap, first, second, {one, other}});
    if (!meet) return;
    const std::optional<Entries> left = site_.restriction(one, *meet);
    const std::optional<Entries> right = site_.restriction(other, *meet);
    if (!left) made_.gaps.push_back({Obstacle::missing_restriction, first, second, {one, *meet}});
    if (!right)
      made_.gaps.push_back({Obstacle::missing_restriction, first, second, {other, *meet}});
    if (!left || !right) return;
    made_.overlaps.push_back({first, second, std::ssize(made_.left), std::ssize(*left), *meet});
    for (const int32_t entry : *left) made_.left.push_back(made_.starts[first] + entry);
    for (const int32_t entry : *right) made_.right.push_back(made_.starts[second] + entry);
  }

  /// Declared maps may describe a presheaf in which sections that agree still do not glue.
  void check_sheaf() const {
    Partition tied(total_);
    for (size_t at = 0; at < made_.left.size(); ++at) tied.merge(made_.left[at], made_.right[at]);
    const auto text = [&](int32_t entry) {
      const size_t member = member_of(entry);
      return fmt::format("{}[{}]", cover_.member(member).name, entry - made_.starts[member]);
    };
    for (const auto& [target, entry] : repeats_) {
      if (tied.first_of(entry) == tied.first_of(made_.owners[target])) continue;
      fail("this is no sheaf: {}[{}] restricts to both {} and {}, but no overlap makes them agree",
           target_.name, target, text(made_.owners[target]), text(entry));
    }
  }

  const Cover& cover_;
  const FiniteSite& site_;
  const Open& target_;
  const std::vector<bool>& given_;
  Matching made_;
  int32_t total_ = 0;  ///< The site's budget keeps it in range.
  std::vector<Repeat> repeats_;
};

}  // namespace

Matching match(const Cover& cover, const std::vector<bool>& given) {
  return Matcher(cover, given).run();
}

}  // namespace assay
