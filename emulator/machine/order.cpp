#include "emulator/machine/order.h"

#include "support/text.h"

namespace assay::emulator {
namespace {

template <class Item>
void shuffle(std::vector<Item>& items, Random& random) {
  for (size_t size = items.size(); size > 1; --size) {
    std::swap(items[size - 1], items[random.below(static_cast<int64_t>(size))]);
  }
}

/// By their first blocks.
std::vector<Dim3> clusters_holding(const std::vector<Dim3>& blocks, Dim3 cluster) {
  std::vector<Dim3> firsts;
  for (const auto [x, y, z] : blocks) {
    const Dim3 first{x - x % cluster.x, y - y % cluster.y, z - z % cluster.z};
    if (cluster.count() == 1 || !contains(firsts, first)) firsts.push_back(first);
  }
  return firsts;
}

}  // namespace

BlockOrder::BlockOrder(GridRun& run, uint64_t capacity)
    : run_(run),
      random_(run.settings.seed),
      chosen_(clusters_holding(run.launch.only_blocks, run.cluster)),
      total_(chosen_.empty() ? run.launch.grid.count() / run.cluster_blocks : chosen_.size()),
      capacity_(capacity) {
  if (BlockSample::applies_to(run)) sample_.emplace(run);
}

// A seed shuffles them only among neighbours, as kernels may rely on earlier ones starting.
Dim3 BlockOrder::next() {
  const uint64_t first = taken_++;
  if (sample_) return index_in(run_.launch.grid, sample_->next());
  if (upcoming_.empty()) {
    const uint64_t count =
        run_.settings.seed == 0 ? 1 : std::min({total_ - first, capacity_, uint64_t{16}});
    for (uint64_t linear = first; linear < first + count; ++linear) upcoming_.push_back(linear);
    shuffle(upcoming_, random_);
  }
  const uint64_t linear = upcoming_.back();
  upcoming_.pop_back();
  if (!chosen_.empty()) return chosen_[linear];
  const Dim3 grid = run_.launch.grid;
  const Dim3 size = run_.cluster;
  const auto [x, y, z] = index_in({grid.x / size.x, grid.y / size.y, grid.z / size.z}, linear);
  return {x * size.x, y * size.y, z * size.z};
}

void BlockOrder::shuffle_warps(std::vector<uint32_t>& order) {
  if (run_.settings.seed != 0) shuffle(order, random_);
}

void BlockOrder::note_end() {
  if (!sample_ || left() == 0 || !sample_->is_enough()) return;
  total_ = taken_;
  run_.report.left_blocks_out = true;
}

}  // namespace assay::emulator
