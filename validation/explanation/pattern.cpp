#include "validation/explanation/pattern.h"

#include <numeric>
#include <set>

#include "domains/tensor/tensor.h"
#include "support/error.h"
#include "support/text.h"

namespace assay {
namespace {

/// A wrong element may hold the right value by chance, so a pattern may have a few holes.
constexpr double least_share = 0.75;

struct WrongSlice {
  std::string words;  ///< Empty if it is the whole axis.
  int64_t count = 0;
  bool is_inner_range = false;
};

WrongSlice slice_of(const std::set<int64_t>& indices, int64_t extent, const std::string& noun) {
  const int64_t first = *indices.begin();
  const int64_t last = *indices.rbegin();
  const int64_t count = std::ssize(indices);
  const int64_t length = last - first + 1;
  if (count == extent) return {"", extent};
  if (count == 1) {
    return {first == extent - 1 ? "the last " + noun
            : first == 0        ? "the first " + noun
                                : fmt::format("{} {}", noun, first),
            1};
  }
  int64_t step = 0;
  for (const int64_t index : indices) step = std::gcd(step, index - first);
  if (step > 1 && count > 2 && count == (length - 1) / step + 1)
    return {fmt::format("{}s {}, {}, ... {}", noun, first, first + step, last), count};
  if (static_cast<double>(count) < least_share * static_cast<double>(length)) {
    if (count > 4) return {"", extent};
    return {noun + "s " + join(indices, ", ", [](int64_t index) { return std::to_string(index); }),
            count};
  }
  if (length == extent) return {"", extent};
  if (last == extent - 1) return {fmt::format("{}s from {} on", noun, first), length};
  return {fmt::format("{}s {} to {}", noun, first, last), length, true};
}

}  // namespace

std::string pattern_of(const Extents& shape, const std::vector<int64_t>& wrong) {
  const int64_t total = element_count(shape);
  if (std::ssize(wrong) == total)
    return total == 1 ? "the only element" : fmt::format("all {} elements", total);
  const size_t rank = shape.size();
  const Extents dense = dense_strides(shape);
  std::vector<std::string> parts;
  int64_t covered = 1;
  int inner_ranges = 0;
  for (size_t axis = 0; axis < rank; ++axis) {
    std::set<int64_t> indices;
    for (const int64_t position : wrong) indices.insert(position / dense[axis] % shape[axis]);
    const std::string noun = rank == 1          ? "element"
                             : axis == rank - 1 ? "column"
                             : axis == rank - 2 ? "row"
                             : rank == 3        ? "slab"
                                                : fmt::format("axis-{} slab", axis);
    const WrongSlice slice = slice_of(indices, shape[axis], noun);
    if (!slice.words.empty()) parts.push_back(slice.words);
    covered *= slice.count;
    inner_ranges += slice.is_inner_range ? 1 : 0;
  }
  const bool full = static_cast<double>(wrong.size()) >= least_share * static_cast<double>(covered);
  const std::string where = parts.empty() ? (full ? "nearly all" : "scattered places")
                                          : (!full              ? "some of "
                                             : inner_ranges > 1 ? "one tile, "
                                                                : "") +
                                                join(parts, " and ");
  return fmt::format("{} ({} of {} elements)", where, wrong.size(), total);
}

}  // namespace assay
