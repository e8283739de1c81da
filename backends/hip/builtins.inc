// The little of HIP that generated kernels use, on Clang's own builtins. With it, a Clang that has
// no ROCm beside it compiles them.
#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
#define __host__ __attribute__((host))
#define __shared__ __attribute__((shared))
#define __align__(BYTES) __attribute__((aligned(BYTES)))
#define __forceinline__ inline __attribute__((always_inline))
#define __launch_bounds__(THREADS, ...) __attribute__((amdgpu_flat_work_group_size(1, THREADS)))

struct AssayIndex {
  unsigned x;
};
#define threadIdx (AssayIndex{__builtin_amdgcn_workitem_id_x()})
#define blockIdx (AssayIndex{__builtin_amdgcn_workgroup_id_x()})

#define ASSAY_BUILTIN static __device__ __forceinline__

ASSAY_BUILTIN void __syncthreads() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

template <class T>
ASSAY_BUILTIN T __shfl(T value, int lane) {
  int words[sizeof(T) / 4];
  __builtin_memcpy(words, &value, sizeof value);
  for (int& word : words) word = __builtin_amdgcn_ds_bpermute(4 * lane, word);
  __builtin_memcpy(&value, words, sizeof value);
  return value;
}

// A block is one row of threads, so its waves are runs of them.
template <class T>
ASSAY_BUILTIN T __shfl_xor(T value, int distance) {
  return __shfl(value, threadIdx.x % __builtin_amdgcn_wavefrontsize() ^ distance);
}

template <class T>
ASSAY_BUILTIN void atomicAdd(T* to, T value) {
  __hip_atomic_fetch_add(to, value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
}
ASSAY_BUILTIN int atomicExch(int* to, int value) {
  return __hip_atomic_exchange(to, value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
}

// Contraction is off, and division and square roots are correctly rounded.
#define __fmul_rn(A, B) ((A) * (B))
#define __dmul_rn(A, B) ((A) * (B))
#define __fdiv_rn(A, B) ((A) / (B))
#define __ddiv_rn(A, B) ((A) / (B))
#define __fmaf_rn __builtin_fmaf
#define __fma_rn __builtin_fma
#define sqrtf __builtin_sqrtf
#define sqrt __builtin_sqrt
#define exp2f __builtin_exp2f
