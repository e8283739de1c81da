// What every rule starts from: a kernel builder that has the region's buffers and sizes, and can
// write the IR of the region's terms at any point of its iteration space. No target is assumed.
#pragma once

#include <map>
#include <optional>

#include "kernel/builders/modular.h"
#include "planner/rule.h"

namespace assay {

/// One vector's worth of indices.
struct Site {
  Shape indices;
  std::optional<size_t> lane_axis;  ///< Without one, all lanes hold the same element.
  kernel::Index count = 1;          ///< Lanes from this one on are idle.

  [[nodiscard]] Site moved(size_t axis, const kernel::Index& index) const {
    Site site = *this;
    site.indices[axis] = index;
    return site;
  }
};

/// The reductions of an attention. Each has the result's axes and then the keys', and the scores'
/// has the features' after those.
enum AttentionReduction : uint8_t { score_products, greatest_score, total_weight, weighted_values };

/// The names of a region's reductions: by their terms, by AttentionFold, or a scatter's as 0.
std::map<size_t, std::string> reductions_of(const Region& region);

/// Of word residues, and else none.
inline kernel::Modulus modulus_of(const Domain& domain) {
  return {domain.word_modulus().value_or(0)};
}

/// The values of the terms that have been computed already.
using TermValues = std::map<size_t, kernel::Value>;

class Lowering : public kernel::Builder {
 public:
  /// `vector_bytes` and `fuses` describe the target. Values have at least one lane.
  /// A `lane_size` in bytes replaces lane_bytes(region).
  Lowering(const Region& region, int vector_bytes, bool fuses, int lane_size = 0);

  const Region& region;

  /// The size of the widest type that the region's kernel holds in a lane.
  static int lane_bytes(const Region& region);

  /// An extent in terms of the graph's dims, as the kernel knows it.
  kernel::Index extent(const Size& size) { return argument(size, true); }
  /// Its buffer has an axis for each digit instead.
  [[nodiscard]] const Shape& shape_of(size_t view) const { return shapes_[view]; }
  [[nodiscard]] const Shape& result_shape() const { return shape_of(region.views.size()); }
  [[nodiscard]] const Shape& iteration_space() const { return frame_; }
  /// The type in which values of a graph's type are computed.
  [[nodiscard]] Type computed(Type type) const {
    return is_float(type) ? region.working : is_nibble(type) ? Type::i8 : type;
  }

  /// The number after the last view's is the result's. The lanes may not lie along digits.
  [[nodiscard]] kernel::Access access(size_t view, const Site& site) const;
  /// For a kernel that runs before its step's last.
  void leave_result_alone() {
    set_role(static_cast<int>(region.views.size()), kernel::Buffer::Role::input);
  }
  /// For a region that `is_in_place`.
  void keep_old_result() {
    set_role(static_cast<int>(region.views.size()), kernel::Buffer::Role::updated);
  }
  /// The value as the result's buffer holds it.
  kernel::Value as_result(kernel::Value value);
  /// An element of a view, in the type that it is computed in. Axes of extent 1 repeat.
  kernel::Value read(size_t view, const Site& site);
  /// For a region that takes an index: the site, moved along the axis to where its index points.
  Site looked_up(const Site& site);
  /// Whether the index names whole slices, so that neighbours across the axis move together.
  [[nodiscard]] bool indexes_slices() const { return shape_of(1).size() == 1; }
  /// Casts to the result's type, and stores.
  void write(const Site& site, kernel::Value value);
  /// Computes a term and its operands, but for those in `known`, which must hold every reduction,
  /// scan and product that it needs.
  kernel::Value term(size_t number, const Site& site, TermValues& known);

  /// A reduction's result. Where it must be reproducible, -0 becomes 0: the sign of a zero depends
  /// on padding, and on which of two equal maxima came first.
  [[nodiscard]] kernel::Value reduced(kernel::Value result) const;
  /// Declares one of folds_of. Its shape is the region's, and no rule's to choose.
  int reduction(size_t which, kernel::ReductionDomain::Order order, bool padded = false);
  /// The terms at a site whose indices are the reduction's.
  [[nodiscard]] kernel::Terms terms_at(int reduction, const Site& site) const;

  Lowered lowered();

 private:
  kernel::Index argument(const Size& size, bool is_extent, int64_t most = kernel::longest_axis);
  void add_view(const View& view, kernel::Buffer::Role role, Shape shape);
  [[nodiscard]] Shape digits_of(kernel::Index index, const std::vector<RadixDigit>& digits) const;
  kernel::Value read_lane_by_lane(size_t view, const Site& site);

  kernel::Value leaf(const Term& term, const Site& site);
  kernel::Value on_residues(const Term& term, const std::vector<kernel::Value>& operands,
                            const Site& site);

  std::map<std::pair<Size, bool>, kernel::Index> parameters_;
  Shape arguments_;
  Shape frame_;
  std::vector<Shape> shapes_;
  TermValues hoisted_;  ///< Terms made of literals, computed before any loop.
};

/// The graph's maximum and minimum, which give NaN if either operand is.
kernel::Value extreme(bool greater, kernel::Value a, kernel::Value b);
/// The order of argsort, in which NaN comes last.
kernel::Value sorts_before(kernel::Value a, kernel::Value b);

}  // namespace assay
