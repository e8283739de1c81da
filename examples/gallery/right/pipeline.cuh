// mbarriers, tensor copies and matrix descriptors, for the kernels of sm_90 and sm_100.
#pragma once

#include <cuda.h>
#include <cuda_fp16.h>

#include <cstdint>

__device__ inline uint32_t in_shared(const void* pointer) {
  return __cvta_generic_to_shared(pointer);
}

struct Barrier {
  uint64_t state;

  __device__ void init(int arrivals) {
    asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(in_shared(this)), "r"(arrivals));
  }
  __device__ void arrive() {
    asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(in_shared(this)) : "memory");
  }
  __device__ void expect(int bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(in_shared(this)),
                 "r"(bytes)
                 : "memory");
  }
  __device__ void wait(int parity) {
    for (uint32_t done = 0; done == 0;) {
      asm volatile(
          "{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
          : "=r"(done)
          : "r"(in_shared(this)), "r"(parity)
          : "memory");
    }
  }
};

__device__ inline void load_box(void* to, const CUtensorMap& map, int column, int row,
                                Barrier& barrier) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes "
      "[%0], [%1, {%2, %3}], [%4];" ::"r"(in_shared(to)),
      "l"(&map), "r"(column), "r"(row), "r"(in_shared(&barrier))
      : "memory");
}

/// Of a tile whose lines have 128 bytes, without the bits that name its swizzle.
__device__ inline uint64_t describe(const void* tile) {
  constexpr uint64_t eight_lines = 1024 / 16;
  return (in_shared(tile) & 0x3ffff) / 16 | eight_lines << 32;
}

template <class Element>
CUtensorMap map_of(const Element* matrix, int64_t rows, int64_t columns, uint32_t box_rows) {
  constexpr bool is_factor = sizeof(Element) == 2;
  const cuuint64_t sizes[] = {cuuint64_t(columns), cuuint64_t(rows)};
  const cuuint64_t stride = columns * sizeof(Element);
  const cuuint32_t box[] = {64, box_rows};
  const cuuint32_t steps[] = {1, 1};
  CUtensorMap map;
  cuTensorMapEncodeTiled(
      &map, is_factor ? CU_TENSOR_MAP_DATA_TYPE_FLOAT16 : CU_TENSOR_MAP_DATA_TYPE_FLOAT32, 2,
      const_cast<Element*>(matrix), sizes, &stride, box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE,
      is_factor ? CU_TENSOR_MAP_SWIZZLE_128B : CU_TENSOR_MAP_SWIZZLE_NONE,
      CU_TENSOR_MAP_L2_PROMOTION_NONE, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  return map;
}
