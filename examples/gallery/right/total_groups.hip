// Tiles of a wave add, blocks leave their sums, and after the grid's barrier one thread adds those.
#include <hip/hip_cooperative_groups.h>
#include <hip/hip_runtime.h>

namespace cg = cooperative_groups;

constexpr int tiles = 16;
__device__ float sums[tiles];

__global__ void add_up(const float* x, float* y, int N) {
  const cg::grid_group grid = cg::this_grid();
  const cg::thread_block_tile<32> tile = cg::tiled_partition<32>(cg::this_thread_block());
  float sum = 0;
  for (int i = grid.thread_rank(); i < N; i += grid.size()) sum += x[i];
  for (int distance = 16; distance > 0; distance /= 2) sum += tile.shfl_down(sum, distance);
  if (tile.thread_rank() == 0) sums[grid.thread_rank() / 32] = sum;
  grid.sync();
  if (grid.thread_rank() != 0) return;
  for (int other = 1; other < tiles; ++other) sum += sums[other];
  *y = sum;
}

extern "C" void launch(const float* x, float* y, int64_t N) {
  int count = N;
  void* arguments[] = {&x, &y, &count};
  (void)hipLaunchCooperativeKernel(add_up, tiles / 4, 128, arguments, 0, nullptr);
}
