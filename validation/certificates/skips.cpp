#include "validation/certificates/skips.h"

#include <algorithm>

#include "support/error.h"
#include "support/hash.h"
#include "support/text.h"
#include "validation/certificates/skip_checker.h"

namespace assay {
namespace {

/// Dense, as [batches, rows, depth] or [batches, depth, columns].
Tensor operand_of(const Region& region, size_t side, const Leaves& leaves, const DimValues& dims) {
  Tensor view = viewed(region.views[region.operand_view(side)], leaves, dims);
  const Extents iteration_space = evaluate(region.iteration_space, dims);
  const size_t k = iteration_space.size() - 1;
  for (size_t axis = 0; axis <= k; ++axis) {
    if (std::exchange(view.shape[axis], iteration_space[axis]) == 1) view.strides[axis] = 0;
  }
  for (Extents* each : {&view.shape, &view.strides}) {
    if (side == 1) (*each)[k - 2] = (*each)[k];
    if (side == 0) (*each)[k - 1] = (*each)[k];
    each->pop_back();
  }
  Tensor dense = view.is_dense() ? view : dense_copy(view);
  dense.shape = {element_count(Extents(iteration_space.begin(), iteration_space.end() - 3)),
                 view.shape[k - 2], view.shape[k - 1]};
  dense.strides = dense_strides(dense.shape);
  return dense;
}

void count_terms(SkipCertificate& made, const Tensor& left, const Tensor& right) {
  const Extents tiles = {made.shape[0], left.shape.end()[-2], right.shape.end()[-2],
                         left.shape.back()};
  Cursor in_left(tiles, {tiles[1] * tiles[3], tiles[3], 0, 1});
  Cursor in_right(tiles, {tiles[2] * tiles[3], 0, tiles[3], 1});
  for (int64_t at = 0, count = element_count(tiles); at < count;
       ++at, in_left.advance(), in_right.advance()) {
    int64_t terms = 1;
    int64_t rest = at;
    for (size_t axis = 3; axis > 0; rest /= tiles[axis--]) {
      const int64_t side = made.tile[axis - 1];
      terms *= std::min(side, made.shape[axis] - rest % tiles[axis] * side);
    }
    const auto sum =
        static_cast<int64_t>(left.bits(in_left.offset()) + right.bits(in_right.offset()));
    (sum < made.precision ? made.evaluated_terms : made.skipped_terms) += terms;
    if (sum < made.precision || sum >= made.least_skipped_sum.value_or(INT64_MAX)) continue;
    made.least_skipped_sum = sum;
    made.margin = sum - made.precision;
  }
}

std::string digits_of(const Tensor& valuations) {
  std::string text;
  for (const char each : valuations.bytes())
    text += fmt::format("{:02}", static_cast<uint8_t>(each));
  return text;
}

}  // namespace

CertifiedSkips certify_skips(const Step& step, const DimValues& dims, const Leaves& leaves,
                             const Tensor& result, const std::vector<Tensor>& workspaces) {
  if (!step.lowered || !step.lowered->skipped_tiles || workspaces.empty()) return {};
  const SkippedTiles& tile = *step.lowered->skipped_tiles;
  const Domain& domain = step.region.core->domain;
  const Tensor left = operand_of(step.region, 0, leaves, dims);
  const Tensor right = operand_of(step.region, 1, leaves, dims);
  const Tensor output = result.is_dense() ? result : dense_copy(result);
  SkipCertificate made{domain.base,
                       domain.exponent,
                       {left.shape[0], left.shape[1], right.shape[2], left.shape[2]},
                       {tile.rows, tile.columns, tile.depth},
                       content_hash(left.bytes()),
                       content_hash(right.bytes()),
                       content_hash(output.bytes()),
                       digits_of(workspaces[0]),
                       digits_of(workspaces[1])};
  count_terms(made, workspaces[0], workspaces[1]);
  const std::string fault = fault_of(made, left, right, output);
  return {made, fault.empty() ? "" : "its skip certificate is refused: " + fault};
}

}  // namespace assay
