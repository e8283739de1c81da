// HIP's kernel language on the emulator: a thread's coordinates, barriers, and launches.
// What lanes do together is in assay_wave.h, and the host's calls are in hip_runtime_api.h.
#pragma once

#include <assert.h>
#include <hip/assay_atomics.h>
#include <hip/assay_mfma.h>
#include <hip/hip_runtime_api.h>
#include <stdio.h>
#include <string.h>

// In assembly, or the compiler would take NVIDIA's limits for their ranges.
#define ASSAY_HIP_AXIS(axis, source)                          \
  static ASSAY_HIP_DEVICE uint32_t read_##axis() {            \
    uint32_t value;                                           \
    asm("mov.u32 %0, %%" source "." #axis ";" : "=r"(value)); \
    return value;                                             \
  }                                                           \
  __declspec(property(get = read_##axis)) uint32_t axis;

#define ASSAY_HIP_COORDINATES(name, source)                                           \
  struct assay_hip_##name {                                                           \
    ASSAY_HIP_AXIS(x, source)                                                         \
    ASSAY_HIP_AXIS(y, source)                                                         \
    ASSAY_HIP_AXIS(z, source)                                                         \
    ASSAY_HIP_DEVICE operator dim3() const { return {read_x(), read_y(), read_z()}; } \
  };                                                                                  \
  static constexpr __device__ assay_hip_##name name{};

ASSAY_HIP_COORDINATES(threadIdx, "tid")
ASSAY_HIP_COORDINATES(blockIdx, "ctaid")
ASSAY_HIP_COORDINATES(blockDim, "ntid")
ASSAY_HIP_COORDINATES(gridDim, "nctaid")

#define hipThreadIdx_x threadIdx.x
#define hipThreadIdx_y threadIdx.y
#define hipThreadIdx_z threadIdx.z
#define hipBlockIdx_x blockIdx.x
#define hipBlockIdx_y blockIdx.y
#define hipBlockIdx_z blockIdx.z
#define hipBlockDim_x blockDim.x
#define hipBlockDim_y blockDim.y
#define hipBlockDim_z blockDim.z
#define hipGridDim_x gridDim.x
#define hipGridDim_y gridDim.y
#define hipGridDim_z gridDim.z

#define HIP_KERNEL_NAME(...) __VA_ARGS__
#define HIP_DYNAMIC_SHARED(Item, name) extern __shared__ Item name[];
#define hipLaunchKernelGGL(kernel, ...) ASSAY_HIP_LAUNCH((kernel), __VA_ARGS__)
#define ASSAY_HIP_LAUNCH(kernel, grid, block, shared_bytes, stream, ...) \
  kernel<<<(grid), (block), (shared_bytes), (stream)>>>(__VA_ARGS__)

// For the device it is the compiler's own.
#ifndef __HIP_DEVICE_COMPILE__
__device__ void __syncthreads();
#endif

ASSAY_HIP_DEVICE int __syncthreads_count(int predicate) {
  asm volatile("{ .reg .pred yes; setp.ne.u32 yes, %0, 0; bar.red.popc.u32 %0, 0, yes; }"
               : "+r"(predicate)::"memory");
  return predicate;
}
ASSAY_HIP_DEVICE int __syncthreads_or(int predicate) { return __syncthreads_count(predicate) != 0; }
ASSAY_HIP_DEVICE int __syncthreads_and(int predicate) { return !__syncthreads_count(!predicate); }

ASSAY_HIP_DEVICE unsigned long long __ballot64(int predicate) { return __ballot(predicate); }
ASSAY_HIP_DEVICE uint64_t __lanemask_eq() { return uint64_t{1} << __lane_id(); }
ASSAY_HIP_DEVICE uint64_t __lanemask_lt() { return __activemask() & assay_hip::lanes_below(); }
ASSAY_HIP_DEVICE uint64_t __lanemask_gt() { return __activemask() & -(__lanemask_eq() << 1); }

namespace assay_hip {

/// The emulator finds a lane that its own mask leaves out.
template <class Mask>
ASSAY_HIP_DEVICE void name_lanes(Mask mask) {
  static_assert(sizeof(Mask) == 8, "in HIP a mask of lanes has 64 bits");
  asm volatile("bar.warp.sync %0;" ::"l"(uint64_t(mask)));
}

}  // namespace assay_hip

// As templates, these give way to the functions that a source has for older releases.
#define ASSAY_HIP_MASKED_SHUFFLE(name)                                                           \
  template <class Mask, class Value>                                                             \
  ASSAY_HIP_DEVICE Value name##_sync(Mask mask, Value value, int amount, int width = warpSize) { \
    assay_hip::name_lanes(mask);                                                                 \
    return name(value, amount, width);                                                           \
  }

ASSAY_HIP_MASKED_SHUFFLE(__shfl)
ASSAY_HIP_MASKED_SHUFFLE(__shfl_up)
ASSAY_HIP_MASKED_SHUFFLE(__shfl_down)
ASSAY_HIP_MASKED_SHUFFLE(__shfl_xor)

template <class Mask>
ASSAY_HIP_DEVICE unsigned long long __ballot_sync(Mask mask, int predicate) {
  assay_hip::name_lanes(mask);
  return __ballot(predicate) & mask;
}
template <class Mask>
ASSAY_HIP_DEVICE int __any_sync(Mask mask, int predicate) {
  return __ballot_sync(mask, predicate) != 0;
}
template <class Mask>
ASSAY_HIP_DEVICE int __all_sync(Mask mask, int predicate) {
  return __ballot_sync(mask, !predicate) == 0;
}
template <class... Mask>
ASSAY_HIP_DEVICE void __syncwarp(Mask...) {
  assay_hip::keep_order();
}

template <class Value>
ASSAY_HIP_DEVICE Value __ldg(const Value* from) {
  return *from;
}

ASSAY_HIP_DEVICE unsigned __byte_perm(unsigned low, unsigned high, unsigned choices) {
  asm("prmt.b32 %0, %0, %1, %2;" : "+r"(low) : "r"(high), "r"(choices & 0x7777));
  return low;
}

ASSAY_HIP_DEVICE long long clock64() {
  long long cycles;
  asm volatile("mov.u64 %0, %%clock64;" : "=l"(cycles));
  return cycles;
}

static ASSAY_HIP_DEVICE void* memcpy(void* to, const void* from, size_t bytes) {
  return __builtin_memcpy(to, from, bytes);
}
static ASSAY_HIP_DEVICE void* memset(void* to, int value, size_t bytes) {
  return __builtin_memset(to, value, bytes);
}
static ASSAY_HIP_DEVICE void abort() { __builtin_trap(); }
static ASSAY_HIP_DEVICE void __assert_fail(const char* text, const char* file, unsigned line,
                                           const char* function) {
  __assertfail(text, file, line, function, 1);
}

namespace assay_hip {

ASSAY_HIP_DEVICE int dot_of_bytes(int a, int b, int sum, bool clamps) {
  int product;
  asm("dp4a.s32.s32 %0, %1, %2, 0;" : "=r"(product) : "r"(a), "r"(b));
  const long total = long(sum) + product;
  return clamps ? min(max(total, long(INT32_MIN)), long(INT32_MAX)) : total;
}

ASSAY_HIP_DEVICE unsigned dot_of_unsigned_bytes(unsigned a, unsigned b, unsigned sum, bool clamps) {
  unsigned product;
  asm("dp4a.u32.u32 %0, %1, %2, 0;" : "=r"(product) : "r"(a), "r"(b));
  return clamps && sum + product < sum ? UINT32_MAX : sum + product;
}

ASSAY_HIP_DEVICE float dot_of_halves(Vector<_Float16, 2> a, Vector<_Float16, 2> b, float sum,
                                     bool clamps) {
  const float total = double(a[0]) * double(b[0]) + double(a[1]) * double(b[1]) + sum;
  return clamps ? __saturatef(total) : total;
}

/// As v_perm_b32: a choice names a byte, the sign of an odd one, zeros or ones.
ASSAY_HIP_DEVICE unsigned pick_bytes(unsigned high, unsigned low, unsigned choices) {
  const uint64_t bytes = uint64_t(high) << 32 | low;
  unsigned picked = 0;
  for (int shift = 0; shift < 32; shift += 8) {
    const unsigned choice = choices >> shift & 0xff;
    const bool ones = choice < 12 ? bytes >> (16 * (choice & 3) + 15) & 1 : choice > 12;
    picked |= (choice < 8 ? bytes >> 8 * choice & 0xff : ones ? 0xff : 0) << shift;
  }
  return picked;
}

ASSAY_HIP_DEVICE float median(float a, float b, float c) {
  return fmaxf(fminf(a, b), fminf(fmaxf(a, b), c));
}

}  // namespace assay_hip

#define __builtin_amdgcn_workitem_id_x() threadIdx.x
#define __builtin_amdgcn_workitem_id_y() threadIdx.y
#define __builtin_amdgcn_workitem_id_z() threadIdx.z
#define __builtin_amdgcn_workgroup_id_x() blockIdx.x
#define __builtin_amdgcn_workgroup_id_y() blockIdx.y
#define __builtin_amdgcn_workgroup_id_z() blockIdx.z
#define __builtin_amdgcn_rcpf assay_hip::native_reciprocal
#define __builtin_amdgcn_sqrtf assay_hip::native_root
#define __builtin_amdgcn_rsqf assay_hip::native_inverse_root
#define __builtin_amdgcn_exp2f assay_hip::native_exp2
#define __builtin_amdgcn_logf __log2f
#define __builtin_amdgcn_perm assay_hip::pick_bytes
#define __builtin_amdgcn_fmed3f assay_hip::median
#define __builtin_amdgcn_sdot4 assay_hip::dot_of_bytes
#define __builtin_amdgcn_udot4 assay_hip::dot_of_unsigned_bytes
#define __builtin_amdgcn_fdot2 assay_hip::dot_of_halves

// PTX has no instruction that these could become.
#define __builtin_expf ::expf
#define __builtin_exp2f ::exp2f
#define __builtin_logf ::logf
#define __builtin_log2f ::log2f
