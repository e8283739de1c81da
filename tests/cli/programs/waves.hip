// A copy, by a kernel that first holds HIP's language to its documentation with assertions.
// With NEWER it also uses what AMD added in HIP 6.
#include <hip/hip_runtime.h>
// These need the first.
#include <hip/hip_bfloat16.h>
#include <hip/hip_cooperative_groups.h>
#include <hip/hip_fp16.h>
#ifdef NEWER
#include <hip/hip_bf16.h>
#endif

#include <cmath>

template <class Item, int count>
using Vector = Item __attribute__((ext_vector_type(count)));

__constant__ int weight;

__device__ void shuffles(int lane) {
  assert(__shfl(lane, 3) == 3 && __shfl(lane, 3, 8) == lane / 8 * 8 + 3);
  assert(__shfl_up(lane, 2, 16) == (lane % 16 < 2 ? lane : lane - 2));
  assert(__shfl_down(lane + 0.5, 32) == (lane + 32 < warpSize ? lane + 32 : lane) + 0.5);
  assert(__shfl_xor(int64_t{lane} << 40, 1) == int64_t{lane ^ 1} << 40);
  if (lane % 2 == 0) assert(__shfl_down(lane + 1, 1) == 0);
  assert(__ballot(lane == warpSize - 1) == 1ULL << (warpSize - 1));
  assert(__popcll(__lanemask_lt()) == lane && __any(lane == 5) && !__all(lane != 5));
  if (lane > 2) assert(__builtin_amdgcn_readfirstlane(lane) == 3);
  assert(__builtin_amdgcn_mbcnt_hi(~0U, __builtin_amdgcn_mbcnt_lo(~0U, 0)) == lane);
  assert(__builtin_amdgcn_ds_bpermute(4 * (lane ^ 7), lane) == (lane ^ 7));
  assert(__builtin_amdgcn_ds_swizzle(lane, 0x401f) == (lane ^ 16));
  assert(__builtin_amdgcn_mov_dpp(lane, 0xb1, 0xf, 0xf, false) == (lane ^ 1));
  assert(__builtin_amdgcn_update_dpp(-1, lane, 0x101, 0xf, 0xf, false) ==
         (lane % 16 == 15 ? -1 : lane + 1));
  assert(__builtin_amdgcn_update_dpp(-1, lane, 0x121, 0xd, 0x1, true) ==
         (lane / 16 == 1 || lane % 16 > 3 ? -1 : lane / 16 * 16 + (lane + 15) % 16));
#if __AMDGCN_WAVEFRONT_SIZE == 32
  assert(__builtin_amdgcn_permlanex16(0, lane, 0x67452301, 0xefcdab89, false, false) ==
         (lane ^ 17));
#endif
  assert(cooperative_groups::coalesced_threads().thread_rank() == lane);
}

__device__ void arithmetic(int lane) {
  const float x = lane + 1;
  assert(fabsf(std::log(std::exp(x / 8)) - x / 8) < 1e-5f && std::pow(x, 2) == x * x);
  assert(fabs(tanh(atanh(1.0 / (x + 1))) * (x + 1) - 1) < 1e-14 && ldexpf(x, -2) == x / 4);
  assert(fabsf(__expf(__logf(x)) / x - 1) < 1e-5f && fabsf(rsqrtf(x * x) * x - 1) < 1e-6f);
  assert(isnan(sqrtf(-x)) && min(lane, 3) == (lane < 3 ? lane : 3) && roundf(x - 0.5f) == x);
  assert(__half2float(__float2half(2048 + 2 * x) + __float2half(0.5f)) == 2048 + 2 * x);
  const half2 pair = __floats2half2_rn(x, 2);
  assert(__high2float(__hfma2(pair, pair, pair)) == 6 &&
         float(hip_bfloat16(256.5f + lane * 0)) == 256);
  int power = 0;
  assert(frexpf(12 + 0 * x, &power) == 0.75f && power == 4);
  assert(__builtin_amdgcn_perm(0x80000011, lane, 0x0b0c0400) == 0xff001100 + lane);
  assert(__byte_perm(lane, 0x2200, 0x1150) == 0x2200 + lane);
  assert((make_float4(x, 2, 3, 4) * 2.0f + float4(1)).x == 2 * x + 1);
  assert(__builtin_amdgcn_sdot4(0x01ff0203, lane, 5, false) == 3 * lane + 5 && weight == 9);
}

__device__ void atomics(int lane) {
  __shared__ int count;
  __shared__ unsigned long long bits;
  __shared__ float sum;
  if (lane == 0) count = bits = sum = 0;
  __syncthreads();
  atomicMin(&count, -lane);
  atomicOr(&bits, 1ULL << lane);
  __hip_atomic_fetch_add(&sum, 0.5f, __ATOMIC_ACQ_REL, __HIP_MEMORY_SCOPE_WORKGROUP);
  assert(__syncthreads_count(lane < 5) == 5);
  assert(count == 1 - warpSize && bits == __ballot(1) && sum == warpSize / 2);
}

#ifdef NEWER
__device__ void newer(int lane) {
  assert(__shfl_xor_sync(__activemask(), lane, 1) == (lane ^ 1));
  __syncwarp();
  assert(__bfloat162float(__hmul(__float2bfloat16(lane), __float2bfloat16(2))) == 2 * lane);
}
#endif

#if defined(__gfx90a__) || defined(__gfx942__) || defined(__gfx950__)
/// An 8-bit float with so many fraction bits, of a whole number from -7 to 7.
template <int fraction>
struct Minifloat {
  uint8_t bits;

  Minifloat() = default;
  __device__ explicit Minifloat(int value) {
    int bias = (1 << (6 - fraction)) - 1;
#ifdef __gfx942__
    ++bias;
#endif
    const int code = (__float_as_int(abs(value)) >> (23 - fraction)) - ((127 - bias) << fraction);
    bits = value == 0 ? 0 : code | (value < 0) << 7;
  }
};

__device__ int of_a(int block, int i, int k) { return (3 * block + i * i + 5 * k) % 13 - 6; }
__device__ int of_b(int block, int k, int j) { return (block + 7 * j + k * k * j) % 11 - 5; }

/// The places of the elements are those of the CDNA ISA's section 7.1.4, from element to lane.
template <int M, int K, int B, class Item, class Sum, class Factors, class Multiply>
__device__ void mfma(int lane, Multiply multiply, int a_block = -1, int b_block = -1) {
  constexpr int K_L = K / (64 / (M * B)), H = sizeof(Sum) == 8 ? 1 : 4;
  constexpr int B_I = (64 + M * M / H - 1) / (M * M / H), M_I = 64 / B_I / M, G = M / (H * M_I);
  // A short holds a bf16.
  const auto item = [](int value) {
    return std::is_same<Item, short>::value ? Item(__float_as_int(value) >> 16) : Item(value);
  };
  Item a[K_L], b[K_L];
  for (int k = 0; k < K_L; ++k) {
    a[k] = item(of_a(lane / M % B, lane % M, lane / (M * B) * K_L + k));
    b[k] = item(of_b(lane / M % B, lane / (M * B) * K_L + k, lane % M));
  }
  Vector<Sum, M* M* B / 64> sums = Sum(lane);
  sums = multiply(__builtin_bit_cast(Factors, a), __builtin_bit_cast(Factors, b), sums);
#pragma nounroll
  for (int row = 0; row < B * M; ++row) {
    const int block = row / M, i = row % M, j = lane % M;
    if (j + M * (i / H % M_I + M_I * (block % B_I)) != lane) continue;
    int expected = lane;
#pragma nounroll
    for (int k = 0; k < K; ++k)
      expected +=
          of_a(a_block < 0 ? block : a_block, i, k) * of_b(b_block < 0 ? block : b_block, k, j);
    assert(sums[i % H + H * (i / (H * M_I) + G * (block / B_I))] == expected);
  }
}

#define WITH(name, ...) \
  [](auto a, auto b, auto c) { return __builtin_amdgcn_mfma_##name(a, b, c, __VA_ARGS__); }
#define PLAIN(name) lane, WITH(name, 0, 0, 0)

__device__ void matrices(int lane) {
  using Halves = Vector<_Float16, 4>;
  using Shorts = Vector<short, 4>;
  mfma<16, 4, 1, double, double, double>(PLAIN(f64_16x16x4f64));
  mfma<32, 2, 1, float, float, float>(PLAIN(f32_32x32x2f32));
  mfma<16, 4, 1, float, float, float>(PLAIN(f32_16x16x4f32));
  mfma<4, 1, 16, float, float, float>(PLAIN(f32_4x4x1f32));
  mfma<32, 1, 2, float, float, float>(lane, WITH(f32_32x32x1f32, 1, 1, 1), 1, 0);
  mfma<16, 1, 4, float, float, float>(lane, WITH(f32_16x16x1f32, 2, 3, 6), 3, 2);
  mfma<32, 8, 1, _Float16, float, Halves>(PLAIN(f32_32x32x8f16));
  mfma<16, 4, 4, _Float16, float, Halves>(PLAIN(f32_16x16x4f16));
  mfma<16, 16, 1, short, float, Shorts>(PLAIN(f32_16x16x16bf16_1k));
  mfma<32, 4, 2, short, float, Shorts>(PLAIN(f32_32x32x4bf16_1k));
  mfma<4, 4, 16, int8_t, int, int>(PLAIN(i32_4x4x4i8));
#ifdef __gfx90a__
  mfma<16, 16, 1, int8_t, int, int>(PLAIN(i32_16x16x16i8));
  mfma<16, 8, 1, short, float, Vector<short, 2>>(PLAIN(f32_16x16x8bf16));
#else
  mfma<16, 32, 1, int8_t, int, long>(PLAIN(i32_16x16x32_i8));
  mfma<16, 32, 1, Minifloat<3>, float, long>(PLAIN(f32_16x16x32_fp8_fp8));
  mfma<32, 16, 1, Minifloat<2>, float, long>(PLAIN(f32_32x32x16_bf8_bf8));
  const long ones = 0x0101010101010101;
  const Vector<float, 4> mixed = __builtin_amdgcn_mfma_f32_16x16x32_fp8_bf8(
      ones * Minifloat<3>(3).bits, ones * Minifloat<2>(-5).bits, Vector<float, 4>(0), 0, 0, 0);
  assert(mixed[0] == 32 * 3 * -5);
#endif
}
#else
__device__ void matrices(int) {}
#endif

__global__ void __launch_bounds__(64) copy(const half* x, half* y) {
#ifdef __CUDA_ARCH__
#error "this is for AMD"
#endif
  const int lane = threadIdx.x;
  assert(warpSize == WAVE && blockDim.x == warpSize && __lane_id() == lane);
  shuffles(lane);
  arithmetic(lane);
  atomics(lane);
  matrices(lane);
#ifdef NEWER
  newer(lane);
#endif
  if (lane < 8) y[lane] = x[lane];
}

extern "C" void launch(const half* x, half* y) {
  int lanes = 0;
  const int nine = 9;
  if (hipDeviceGetAttribute(&lanes, hipDeviceAttributeWarpSize, 0) == hipSuccess &&
      hipMemcpyToSymbol(HIP_SYMBOL(weight), &nine, sizeof nine) == hipSuccess)
    copy<<<1, lanes>>>(x, y);
}
