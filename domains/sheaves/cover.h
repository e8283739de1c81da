// A cover of an open, and which entries of its members' sections must agree for them to glue.
// With points, finding that takes time in proportion to the sections and their real overlaps.
#pragma once

#include <array>
#include <string_view>

#include "domains/sheaves/site.h"

namespace assay {

enum class Obstacle : uint8_t {
  missing_section,
  missing_overlap,
  missing_restriction,
  mismatch,
  undetermined_entry,
};

inline constexpr std::array obstacle_names = {
    "missing_section", "missing_overlap", "missing_restriction", "mismatch", "undetermined_entry"};

constexpr std::string_view name_of(Obstacle obstacle) {
  return obstacle_names[static_cast<size_t>(obstacle)];
}

struct Cover {
  std::string name;
  std::shared_ptr<const FiniteSite> site;
  size_t target = 0;
  std::vector<size_t> members;  ///< Opens of the site.

  [[nodiscard]] const Open& member(size_t number) const { return (*site)[members[number]]; }
};

/// Entries are numbered through the sections that are given, laid end to end.
struct Matching {
  static constexpr size_t most_pairs = 100'000;

  /// Of the members `first` < `second`: a stretch of `left` and `right`.
  struct Overlap {
    size_t first = 0;
    size_t second = 0;
    int64_t start = 0;
    int64_t count = 0;
    size_t open = 0;  ///< In an abstract site.
  };
  /// What keeps any sections from gluing, whatever their values.
  struct Gap {
    Obstacle kind = Obstacle::missing_section;
    size_t first = 0;  ///< With `second`, the members that it is about.
    size_t second = 0;
    std::vector<size_t> opens;  ///< Those that its report names.
    int64_t entry = 0;          ///< The first that is undetermined,
    int64_t count = 0;          ///< and how many are.
    bool hinders_comparing = true;
  };

  Entries starts;  ///< Of each member's section.
  Entries left;    ///< left[k] must hold what right[k] holds.
  Entries right;
  std::vector<Overlap> overlaps;  ///< In (first, second) order.
  /// For each entry of the target, that of the first member which holds it; -1 if none does.
  Entries owners;
  std::vector<Gap> gaps;
};

/// `given` says which members have a section. Breaking a cover's laws is an Error.
Matching match(const Cover& cover, const std::vector<bool>& given);

}  // namespace assay
