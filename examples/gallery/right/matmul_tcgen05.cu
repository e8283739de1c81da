// One thread copies tiles and issues their products, whose sums stay in tensor memory.
#include "pipeline.cuh"

constexpr int rows = 128;
constexpr int side = 64;

__device__ void add_product(uint32_t sums, const half* a, const half* b, bool adds) {
  constexpr uint64_t swizzled = uint64_t{2} << 61 | uint64_t{1} << 46;
  // Sums in f32, with B transposed.
  constexpr uint32_t shape = 1 << 4 | 1 << 16 | side / 8 << 17 | rows / 16 << 24;
  asm volatile(
      "{ .reg .pred p; setp.ne.u32 p, %4, 0;"
      "tcgen05.mma.cta_group::1.kind::f16 [%0], %1, %2, %3, p; }" ::"r"(sums),
      "l"(describe(a) | swizzled), "l"(describe(b) | swizzled), "r"(shape), "r"(uint32_t{adds})
      : "memory");
}

__global__ void multiply(const __grid_constant__ CUtensorMap a,
                         const __grid_constant__ CUtensorMap b, float* y, int M, int K, int N) {
  __shared__ alignas(1024) half a_tile[rows * side];
  __shared__ alignas(1024) half b_tile[side * side];
  __shared__ Barrier loaded, multiplied;
  __shared__ uint32_t allocation;
  const int top = blockIdx.y * rows;
  const int left = blockIdx.x * side;
  if (threadIdx.x == 0) {
    loaded.init(1);
    multiplied.init(1);
  }
  if (threadIdx.x < 32) {
    asm volatile("tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [%0], 64;" ::"r"(
                     in_shared(&allocation))
                 : "memory");
  }
  __syncthreads();
  const uint32_t sums = allocation;
  for (int step = 0; step * side < K && threadIdx.x == 0; ++step) {
    loaded.expect(sizeof a_tile + sizeof b_tile);
    load_box(a_tile, a, step * side, top, loaded);
    load_box(b_tile, b, left, step * side, loaded);
    loaded.wait(step % 2);
    asm volatile("tcgen05.fence::after_thread_sync;" ::: "memory");
    for (int k = 0; k < side; k += 16)
      add_product(sums, a_tile + k, b_tile + k * side, step + k > 0);
    asm volatile(
        "tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64 [%0];" ::"r"(
            in_shared(&multiplied))
        : "memory");
    multiplied.wait(step % 2);
  }
  __syncthreads();
  asm volatile("tcgen05.fence::after_thread_sync;" ::: "memory");
  const int row = top + threadIdx.x;
  for (int column = 0; column < side && left + column < N; column += 4) {
    float4 four;
    asm volatile(
        "tcgen05.ld.sync.aligned.32x32b.x4.b32 {%0, %1, %2, %3}, [%4];"
        "tcgen05.wait::ld.sync.aligned;"
        : "=f"(four.x), "=f"(four.y), "=f"(four.z), "=f"(four.w)
        : "r"(sums + (threadIdx.x / 32 * 32 << 16) + column));
    if (row < M) *reinterpret_cast<float4*>(y + row * N + left + column) = four;
  }
  asm volatile("tcgen05.fence::before_thread_sync;" ::: "memory");
  __syncthreads();
  if (threadIdx.x < 32)
    asm volatile("tcgen05.dealloc.cta_group::1.sync.aligned.b32 %0, 64;" ::"r"(sums));
}

extern "C" void launch(const half* a, const half* b, float* y, int64_t M, int64_t K, int64_t N) {
  const dim3 grid((N + side - 1) / side, (M + rows - 1) / rows);
  multiply<<<grid, rows>>>(map_of(a, M, K, rows), map_of(b, K, N, side), y, M, K, N);
}
