#include "validation/certificates/skip_checker.h"

#include <algorithm>

#include "support/error.h"
#include "support/hash.h"
#include "support/text.h"

namespace assay {
namespace {

/// The least valuation in each tile, by batch, by line and by depth.
std::vector<int64_t> least_valuations(const SkipCertificate& claim, const Tensor& operand,
                                      size_t side) {
  const int64_t lines = claim.shape[1 + side];
  const int64_t depth = claim.shape[3];
  std::vector<int64_t> all;
  const auto of_tile = [&](int64_t batch, int64_t first_line, int64_t first_k) {
    int64_t least = claim.precision;
    uint64_t power = 1;
    for (int64_t digit = 0; digit < least; ++digit) power *= claim.prime;
    for (int64_t line = first_line; line < std::min(first_line + claim.tile[side], lines); ++line) {
      for (int64_t k = first_k; least > 0 && k < std::min(first_k + claim.tile[2], depth); ++k) {
        const uint64_t element =
            operand.bits(batch * lines * depth + (side == 0 ? line * depth + k : k * lines + line));
        for (; element % power != 0; power /= claim.prime) --least;
      }
    }
    return least;
  };
  for (int64_t batch = 0; batch < claim.shape[0]; ++batch) {
    for (int64_t line = 0; line < lines; line += claim.tile[side]) {
      for (int64_t k = 0; k < depth; k += claim.tile[2]) all.push_back(of_tile(batch, line, k));
    }
  }
  return all;
}

bool is_well_formed(const SkipCertificate& claim) {
  WideInt power = 1;
  for (int64_t digit = 0; claim.prime > 1 && digit < claim.precision && power <= INT64_MAX; ++digit)
    power *= claim.prime;
  return power > 1 && power <= INT64_MAX && claim.shape.size() == 4 && claim.tile.size() == 3 &&
         std::ranges::min(claim.tile) > 0 && std::ranges::max(claim.tile) < INT32_MAX;
}

}  // namespace

std::string fault_of(const SkipCertificate& certificate, const Tensor& left, const Tensor& right,
                     const Tensor& output) {
  if (!is_well_formed(certificate)) return "it is malformed";
  const Extents& shape = certificate.shape;
  const Extents& tile = certificate.tile;
  if (left.shape != Extents{shape[0], shape[1], shape[3]} ||
      right.shape != Extents{shape[0], shape[3], shape[2]})
    return "its shape is not the operands'";
  if (certificate.left_digest != content_hash(left.bytes()) ||
      certificate.right_digest != content_hash(right.bytes()) ||
      certificate.output_digest != content_hash(output.bytes()))
    return "it is of other operands, or of another result";
  const std::array least = {least_valuations(certificate, left, 0),
                            least_valuations(certificate, right, 1)};
  const auto text = [](int64_t valuation) { return fmt::format("{:02}", valuation); };
  if (certificate.left_valuations != join(least[0], "", text) ||
      certificate.right_valuations != join(least[1], "", text))
    return "a tile's least valuation is not what it says";

  int64_t skipped = 0;
  std::optional<int64_t> least_sum;
  const auto count = [&](size_t axis) { return (shape[axis + 1] + tile[axis] - 1) / tile[axis]; };
  const auto size = [&](size_t axis, int64_t at) {
    return std::min(tile[axis], shape[axis + 1] - at * tile[axis]);
  };
  for (int64_t at = 0; at < std::ssize(least[0]); ++at) {
    const int64_t k = at % count(2);
    const int64_t batch = at / count(2) / count(0);
    for (int64_t j = 0; j < count(1); ++j) {
      const int64_t sum =
          least[0].data()[at] + least[1].data()[(batch * count(1) + j) * count(2) + k];
      if (sum < certificate.precision) continue;
      skipped += size(0, at / count(2) % count(0)) * size(1, j) * size(2, k);
      least_sum = std::min(sum, least_sum.value_or(sum));
    }
  }
  if (certificate.skipped_terms != skipped ||
      certificate.evaluated_terms != element_count(shape) - skipped)
    return "its counts of terms are not those of its tiles";
  if (certificate.least_skipped_sum != least_sum ||
      certificate.margin !=
          (least_sum ? std::optional(*least_sum - certificate.precision) : std::nullopt))
    return "its least skipped sum of valuations, or its margin, is not that of its tiles";
  return "";
}

}  // namespace assay
