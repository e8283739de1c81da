// What AMD's compiler gives every HIP source before its first line: the keywords, and mathematics.
// Clang compiles the device's half as CUDA and the host's as HIP, and this hides the difference.
#pragma once

#define __host__ __attribute__((host))
#define __device__ __attribute__((device))
#define __global__ __attribute__((global))
#define __shared__ __attribute__((shared))
#define __constant__ __attribute__((constant))
#define __forceinline__ inline __attribute__((always_inline))
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __launch_bounds__(threads, ...) __attribute__((launch_bounds(threads)))

// With no lines of their own, our functions leave a finding at the line that called them.
#define ASSAY_HIP_INLINE inline __attribute__((always_inline, nodebug))
#define ASSAY_HIP_DEVICE __device__ ASSAY_HIP_INLINE
#define ASSAY_HIP_BOTH __host__ __device__ ASSAY_HIP_INLINE

#include <hip/assay_math.h>
#include <hip/hip_version.h>

extern "C" {
__device__ int printf(const char* format, ...);
__device__ void* malloc(size_t bytes);
__device__ void free(void* memory);
__device__ void __assertfail(const char* text, const char* file, unsigned line,
                             const char* function, size_t letter_bytes);
}

#include <algorithm>
#include <new>

namespace assay_hip {

template <class Format>
struct Narrow;

/// For the check of a launcher's signature: 'h' for f16, 'b' for bf16, and 0 for any other class.
template <class Format>
constexpr char letter_of(const Narrow<Format>*) {
  return Format::letter;
}
constexpr char letter_of(const void*) { return 0; }

}  // namespace assay_hip

#undef __CUDA__
#undef __CUDA_ARCH__
#undef __NVPTX__
#undef __PTX__
#ifndef __HIP__
#define __HIP__ 1
#define __HIPCC__ 1
#define __HIP_MEMORY_SCOPE_SINGLETHREAD 1
#define __HIP_MEMORY_SCOPE_WAVEFRONT 2
#define __HIP_MEMORY_SCOPE_WORKGROUP 3
#define __HIP_MEMORY_SCOPE_AGENT 4
#define __HIP_MEMORY_SCOPE_SYSTEM 5
#endif
#define __HIP_PLATFORM_AMD__ 1
