// A finite site: named opens, their order and intersections, and the index maps that restrict a
// section from one open to a smaller one. Breaking one of their laws is an Error.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "domains/tensor/size.h"
#include "support/error.h"

namespace assay {

/// For each entry of a section, in row-major order, an entry of another.
using Entries = std::vector<int32_t>;

/// Coordinates along one axis, in the order in which they were listed.
class AxisPoints {
 public:
  struct Run {
    int64_t first = 0;
    int64_t count = 0;
    int64_t position = 0;  ///< Filled in by the constructor.
  };

  /// A coordinate that is listed twice is an Error.
  explicit AxisPoints(std::vector<Run> runs);

  [[nodiscard]] int64_t size() const { return size_; }
  [[nodiscard]] const std::vector<Run>& runs() const { return listed_; }
  [[nodiscard]] std::optional<int64_t> position_of(int64_t coordinate) const;
  [[nodiscard]] int64_t coordinate_at(int64_t position) const;
  /// In rising order.
  [[nodiscard]] AxisPoints common(const AxisPoints& other) const;

 private:
  std::vector<Run> listed_;
  std::vector<Run> rising_;
  int64_t size_ = 0;
};

/// Every point that has one coordinate from each axis.
using Points = std::vector<AxisPoints>;

struct Open {
  std::string name;
  Extents shape;  ///< Of a section that has one number at each entry.
  Points points;  ///< None in an abstract site.

  /// How a user names an entry: by its point, or else by its position.
  [[nodiscard]] Extents index_of(int64_t entry) const;
};

/// Counts the entries of the index maps that a graph file needs, to bound its time and memory.
class EntryBudget {
 public:
  static constexpr int64_t most_entries = int64_t{1} << 28;
  void spend(int64_t entries);

 private:
  int64_t spent_ = 0;
};

class FiniteSite {
 public:
  static constexpr size_t most_opens = 65'536;

  /// With extents, its points are those of a grid, and its first open holds them all.
  FiniteSite(std::string name, const std::optional<Extents>& grid,
             std::shared_ptr<EntryBudget> budget);

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] bool has_points() const { return has_points_; }
  const Open& operator[](size_t open) const { return opens_[open]; }
  void spend(int64_t entries) const { budget_->spend(entries); }

  size_t add_open(const std::string& name, Points points);
  /// The points that both hold.
  size_t add_open(const std::string& name, size_t one, size_t other);

  // An abstract site is told what a site with points knows by itself.
  size_t add_open(const std::string& name, int64_t entries);
  void add_order(size_t smaller, size_t larger, Place place);
  void add_restriction(size_t from, size_t to, const Extents& map, Place place);
  void add_intersection(size_t one, size_t other, size_t meet, Place place);
  void add_disjoint(const std::vector<size_t>& opens, Place place);
  /// Checks the laws of an abstract site, which then takes no more declarations.
  void settle(const Source& source, Place place);

  /// For each axis, where the points of `to` lie in `from`. It is an Error if one does not.
  [[nodiscard]] std::vector<Extents> positions(size_t from, size_t to) const;
  /// Nothing if it was not declared, and follows from none that were. It is an Error if `to` is
  /// not inside `from`.
  [[nodiscard]] std::optional<Entries> restriction(size_t from, size_t to) const;

  struct Meeting {
    bool is_declared = false;
    std::optional<size_t> open;  ///< None if they are disjoint.
  };
  /// Of a settled abstract site.
  [[nodiscard]] Meeting meeting(size_t one, size_t other) const;

  /// For each point of the open, the first of its connected piece. A point is connected to all
  /// that lie in its smallest open, so the site takes no more opens.
  Entries pieces(size_t open, Place place);

 private:
  struct Inclusion {
    size_t smaller = 0;
    std::optional<Entries> map;
    Place place;
  };
  struct Route {
    std::optional<Entries> map;
    size_t via = 0;  ///< The open before the last.
    int line = 0;
  };

  size_t add(Open open);
  void check_unsettled() const;
  void check_abstract() const;
  [[nodiscard]] Entries entries_in(size_t from, const std::vector<Extents>& positions) const;
  [[nodiscard]] std::vector<Extents> positions_of(const Open& part, size_t from) const;
  void follow_inclusions(size_t from, const Source& source);
  void check_intersections(const Source& source) const;
  void check_disjoint(const Source& source) const;

  std::string name_;
  bool has_points_;
  std::shared_ptr<EntryBudget> budget_;
  std::vector<Open> opens_;
  int settled_at_ = 0;
  std::vector<std::vector<Inclusion>> inclusions_;  ///< By the larger open.
  std::vector<std::map<size_t, Route>> inside_;     ///< The same, closed under composition.
  std::map<std::pair<size_t, size_t>, std::pair<size_t, Place>> intersections_;
  std::vector<std::pair<std::vector<size_t>, Place>> disjoint_;
  std::vector<std::vector<size_t>> disjoint_groups_;  ///< By open, in rising order.
};

/// Sets of whole numbers that are merged, each named by its least member.
class Partition {
 public:
  explicit Partition(int64_t count);
  int32_t first_of(int32_t member);
  void merge(int32_t one, int32_t other);

 private:
  Entries parents_;
};

}  // namespace assay
