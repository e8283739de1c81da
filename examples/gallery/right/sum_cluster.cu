// A cluster for each row. Its first block adds up the others' sums from their shared memory.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>

#include <cstdint>
namespace groups = cooperative_groups;

constexpr int blocks = 4;

__global__ void __cluster_dims__(blocks) sum_rows(const float* x, float* y, int N) {
  __shared__ float partial;
  const auto cluster = groups::this_cluster();
  const auto warp = groups::tiled_partition<32>(groups::this_thread_block());
  const int64_t row = blockIdx.x / blocks;
  float sum = 0;
  for (int j = cluster.thread_rank(); j < N; j += 32 * blocks) sum += x[row * N + j];
  sum = groups::reduce(warp, sum, groups::plus<float>());
  if (threadIdx.x == 0) partial = sum;
  cluster.sync();
  if (cluster.thread_rank() == 0) {
    for (int rank = 1; rank < blocks; ++rank) sum += *cluster.map_shared_rank(&partial, rank);
    y[row] = sum;
  }
  cluster.sync();  // The others stay until they have been read.
}

extern "C" void launch(const float* x, float* y, int64_t M, int64_t N) {
  if (M > 0) sum_rows<<<M * blocks, 32>>>(x, y, N);
}
