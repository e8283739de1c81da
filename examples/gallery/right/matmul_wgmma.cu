// Warp-specialised: one thread fills a ring of tiles by tensor copies, and a warpgroup multiplies.
#include "pipeline.cuh"

constexpr int side = 64;
constexpr int stages = 2;

struct Stage {
  half a[side * side];
  half b[side * side];
};

struct alignas(1024) Storage {
  Stage ring[stages];
  float result[side][side];
  Barrier full[stages];
  Barrier empty[stages];
};

#define EIGHT(first)                                                                      \
  "+f"(sums[first]), "+f"(sums[first + 1]), "+f"(sums[first + 2]), "+f"(sums[first + 3]), \
      "+f"(sums[first + 4]), "+f"(sums[first + 5]), "+f"(sums[first + 6]), "+f"(sums[first + 7])

__device__ void add_product(float (&sums)[32], const half* a, const half* b) {
  constexpr uint64_t swizzled = uint64_t{1} << 62;
  asm volatile(
      "wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16 {%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, "
      "%10, %11, %12, %13, %14, %15, %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, "
      "%28, %29, %30, %31}, %32, %33, 1, 1, 1, 0, 1;"
      : EIGHT(0), EIGHT(8), EIGHT(16), EIGHT(24)
      : "l"(describe(a) | swizzled), "l"(describe(b) | swizzled));
}

__device__ void finish_products(float (&sums)[32]) {
  asm volatile("wgmma.wait_group.sync.aligned 0;"
               : EIGHT(0), EIGHT(8), EIGHT(16), EIGHT(24)::"memory");
}

__global__ void __launch_bounds__(256)
    multiply(const __grid_constant__ CUtensorMap a, const __grid_constant__ CUtensorMap b,
             const __grid_constant__ CUtensorMap y, int steps) {
  extern __shared__ Storage storage[];
  auto& [ring, result, full, empty] = *storage;
  const int top = blockIdx.y * side;
  const int left = blockIdx.x * side;
  if (threadIdx.x < stages) {
    full[threadIdx.x].init(1);
    empty[threadIdx.x].init(1);
  }
  __syncthreads();
  if (threadIdx.x >= 128) {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
    for (int step = 0; step < steps && threadIdx.x == 128; ++step) {
      const int stage = step % stages;
      empty[stage].wait(step / stages % 2 ^ 1);
      full[stage].expect(sizeof(Stage));
      load_box(ring[stage].a, a, step * side, top, full[stage]);
      load_box(ring[stage].b, b, left, step * side, full[stage]);
    }
    return;
  }
  float sums[32] = {};
  for (int step = 0; step < steps; ++step) {
    const int stage = step % stages;
    full[stage].wait(step / stages % 2);
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
    for (int k = 0; k < side; k += 16)
      add_product(sums, ring[stage].a + k, ring[stage].b + k * side);
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
    finish_products(sums);
    if (threadIdx.x == 0) empty[stage].arrive();
  }
  const int row = threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4;
#pragma unroll
  for (int at = 0; at < 32; ++at)
    result[row + at / 2 % 2 * 8][at / 4 * 8 + threadIdx.x % 4 * 2 + at % 2] = sums[at];
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  asm volatile("bar.sync 1, 128;" ::: "memory");
  if (threadIdx.x != 0) return;
  asm volatile(
      "cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1, %2}], [%3];"
      "cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0;" ::"l"(&y),
      "r"(left), "r"(top), "r"(in_shared(result))
      : "memory");
}

extern "C" void launch(const half* a, const half* b, float* y, int64_t M, int64_t K, int64_t N) {
  cudaFuncSetAttribute(multiply, cudaFuncAttributeMaxDynamicSharedMemorySize, sizeof(Storage));
  const dim3 grid((N + side - 1) / side, (M + side - 1) / side);
  multiply<<<grid, 256, sizeof(Storage)>>>(map_of(a, M, K, side), map_of(b, K, N, side),
                                           map_of(y, M, N, side), (K + side - 1) / side);
}
