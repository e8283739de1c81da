// part: square_root(
ASSAY_DEVICE f32 square_root(f32 a) { return __fsqrt_rn(a); }
ASSAY_DEVICE f64 square_root(f64 a) { return __dsqrt_rn(a); }

// part: ASSAY_SHARED(
// The launch gives the size, since a fixed one may be only 48 KiB.
#define ASSAY_SHARED(ALIGNMENT, BYTES)   \
  extern __shared__ __align__(ALIGNMENT) \
  u8 shared[]

// part: from_f16(
ASSAY_DEVICE f32 from_f16(f16 x) {
  f32 wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x));
  return wide;
}

// part: to_f16(
ASSAY_DEVICE f16 to_f16(f32 x) {
  f16 narrow;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(narrow) : "f"(x));
  return narrow;
}

// part: to_bf16(
ASSAY_DEVICE bf16 to_bf16(f32 x) {
#if __CUDA_ARCH__ >= 800
  bf16 narrow;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(narrow) : "f"(x));
  return narrow;
#else
  const u32 bits = bits_as<u32>(x);
  return (x != x ? bits | 0x00400000 : bits + 0x7fff + (bits >> 16 & 1)) >> 16;
#endif
}

// part: pair_of_f16(
ASSAY_DEVICE u32 pair_of_f16(f32 low, f32 high) {
#if __CUDA_ARCH__ >= 800
  u32 pair;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
#else
  return to_f16(low) | u32(to_f16(high)) << 16;
#endif
}

// part: pair_of_bf16(
ASSAY_DEVICE u32 pair_of_bf16(f32 low, f32 high) {
  u32 pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

// part: multiply_high(
ASSAY_DEVICE u32 multiply_high(u32 a, u32 b) { return __umulhi(a, b); }
ASSAY_DEVICE u64 multiply_high(u64 a, u64 b) { return __umul64hi(a, b); }

// part: power_of_two(
ASSAY_DEVICE f32 power_of_two(f32 x) {
  f32 power;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(x));
  return power;
}

// part: write_some<
template <class W>
ASSAY_DEVICE void store_word(W* to, W word) {
  if constexpr (sizeof word == 16) {
    asm volatile("st.global.v4.u32 [%0], {%1, %2, %3, %4};" ::"l"(__cvta_generic_to_global(to)),
                 "r"(word.x), "r"(word.y), "r"(word.z), "r"(word.w));
  } else if constexpr (sizeof word == 8) {
    asm volatile("st.global.v2.u32 [%0], {%1, %2};" ::"l"(__cvta_generic_to_global(to)),
                 "r"(word.x), "r"(word.y));
  } else {
    *to = word;
  }
}

// part: wave_barrier(
ASSAY_DEVICE void wave_barrier() { __syncwarp(); }

// part: from_partner(
template <class T>
ASSAY_DEVICE T from_partner(T value, int distance) {
  return __shfl_xor_sync(0xffffffff, value, distance);
}

// part: from_thread(
template <class T>
ASSAY_DEVICE T from_thread(T value, int place) {
  return __shfl_sync(0xffffffff, value, place);
}

// part: shared_address(
ASSAY_DEVICE u32 shared_address(const void* pointer) {
  return u32(__cvta_generic_to_shared(pointer));
}

// part: copy_async<
// Sixteen bytes, of which the first `count` elements are read and the rest become zero.
template <int N, bool Aligned, class T>
ASSAY_DEVICE void copy_async(T* to, const T* from, i64 stride, i64 count) {
  static_assert(sizeof(Word<T, N>) == 16);
  if (is_word<N, Aligned>(from, stride)) {
    const int bytes = int(most(least(count, N), 0)) * sizeof(T);
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)),
                 "l"(__cvta_generic_to_global(from)), "r"(bytes)
                 : "memory");
    return;
  }
#pragma unroll 1
  for (int i = 0; i < N; ++i, from += stride) {
    if constexpr (sizeof(T) < 4) {
      to[i] = i < count ? *from : T(0);
    } else {
      const int bytes = i < count ? sizeof(T) : 0;
      asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(shared_address(to + i)),
                   "l"(__cvta_generic_to_global(from)), "n"(sizeof(T)), "r"(bytes)
                   : "memory");
    }
  }
}

// part: commit_copies(
ASSAY_DEVICE void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// part: await_copies<
template <int Pending>
ASSAY_DEVICE void await_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
}

// part: load_fragments<
template <bool Transposed>
ASSAY_DEVICE void load_fragments(u32* words, const void* row) {
#define ASSAY_LDMATRIX(TRANS)                                                              \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" TRANS ".shared.b16 {%0, %1, %2, %3}, [%4];" \
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])            \
               : "r"(shared_address(row))                                                  \
               : "memory")
  if constexpr (Transposed) {
    ASSAY_LDMATRIX(".trans");
  } else {
    ASSAY_LDMATRIX("");
  }
}

// part: ASSAY_MMA(
// 16 rows by 8 columns, over 32 bytes of depth. SUM is the sums' constraint.
#define ASSAY_MMA(SHAPE, TYPES, SUM)                                              \
  asm volatile("mma.sync.aligned." SHAPE ".row.col." TYPES                        \
               " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
               : SUM(c0), SUM(c1), SUM(c2), SUM(c3)                               \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))

// part: multiply_f16(
ASSAY_DEVICE void multiply_f16(const u32* a, const u32* b, f32& c0, f32& c1, f32& c2, f32& c3) {
#if __CUDA_ARCH__ >= 800
  ASSAY_MMA("m16n8k16", "f32.f16.f16.f32", "+f");
#else
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    asm volatile(
        "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, "
        "%1, %2, %3};"
        : "+f"(c0), "+f"(c1), "+f"(c2), "+f"(c3)
        : "r"(a[2 * half]), "r"(a[2 * half + 1]), "r"(b[half]));
  }
#endif
}

// part: multiply_bf16(
ASSAY_DEVICE void multiply_bf16(const u32* a, const u32* b, f32& c0, f32& c1, f32& c2, f32& c3) {
  ASSAY_MMA("m16n8k16", "f32.bf16.bf16.f32", "+f");
}

// part: multiply_f32(
ASSAY_DEVICE u32 to_tf32(u32 bits) {
  u32 rounded;
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(rounded) : "f"(bits_as<f32>(bits)));
  return rounded;
}

ASSAY_DEVICE void multiply_f32(const u32* left, const u32* right, f32& c0, f32& c1, f32& c2,
                               f32& c3) {
  const u32 a[] = {to_tf32(left[0]), to_tf32(left[1]), to_tf32(left[2]), to_tf32(left[3])};
  const u32 b[] = {to_tf32(right[0]), to_tf32(right[1])};
  ASSAY_MMA("m16n8k8", "f32.tf32.tf32.f32", "+f");
}

// part: ASSAY_MMA_BYTES(
#if __CUDA_ARCH__ >= 800
#define ASSAY_MMA_BYTES(TYPES) ASSAY_MMA("m16n8k32", TYPES, "+r")
#else
#define ASSAY_MMA_CORE(TYPES, CORE, C0, C1)                                                 \
  asm volatile("mma.sync.aligned.m8n8k16.row.col." TYPES " {%0, %1}, {%2}, {%3}, {%0, %1};" \
               : "+r"(C0), "+r"(C1)                                                         \
               : "r"(a[CORE]), "r"(b[CORE / 2]))
#define ASSAY_MMA_BYTES(TYPES)      \
  ASSAY_MMA_CORE(TYPES, 0, c0, c1); \
  ASSAY_MMA_CORE(TYPES, 1, c2, c3); \
  ASSAY_MMA_CORE(TYPES, 2, c0, c1); \
  ASSAY_MMA_CORE(TYPES, 3, c2, c3)
#endif

// part: multiply_i8(
ASSAY_DEVICE void multiply_i8(const u32* a, const u32* b, i32& c0, i32& c1, i32& c2, i32& c3) {
  ASSAY_MMA_BYTES("s32.s8.s8.s32");
}

// part: multiply_u8(
ASSAY_DEVICE void multiply_u8(const u32* a, const u32* b, i32& c0, i32& c1, i32& c2, i32& c3) {
  ASSAY_MMA_BYTES("s32.u8.u8.s32");
}

// part: TensorMap map
struct alignas(64) TensorMap {
  u64 opaque[16];
};

// Each stage has a barrier that completes when it is full, and one when every wave has released it.
// A thread counts the stages for itself.
template <int Stages>
struct Pipeline {
  u32 barriers;
  int stage = Stages - 1;  // The last that was filled or received.
  u32 parity = 1;
  int held = 0;

  __device__ Pipeline(u64* memory, int waves) : barriers(shared_address(memory)) {
    if (threadIdx.x != 0) return;
    for (int i = 0; i < 2 * Stages; ++i) {
      asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(barriers + 8 * i),
                   "r"(i < Stages ? 1 : waves)
                   : "memory");
    }
    asm volatile("fence.proxy.async;" ::: "memory");
  }

  __device__ u32 full() const { return barriers + 8 * stage; }

  __device__ void advance() {
    parity ^= stage == Stages - 1;
    stage = stage == Stages - 1 ? 0 : stage + 1;
  }

  ASSAY_DEVICE void wait(u32 barrier, u32 phase) {
    asm volatile(
        "{ .reg .pred done; again: mbarrier.try_wait.parity.shared.b64 done, [%0], %1;"
        "@!done bra again; }" ::"r"(barrier),
        "r"(phase)
        : "memory");
  }

  // A new barrier passes a wait for the phase before its first.
  __device__ void start_filling(u32 bytes) {
    advance();
    wait(full() + 8 * Stages, parity ^ 1);
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(full()), "r"(bytes)
                 : "memory");
  }

  __device__ void receive() {
    advance();
    wait(full(), parity);
    ++held;
  }

  __device__ void release(int kept) {
    // One thread speaks for its warp, so none may still be waiting for the stage.
    __syncwarp();
    const int oldest = stage - held + 1 + (stage < held - 1 ? Stages : 0);
    asm volatile(
        "{ .reg .pred goes; setp.ne.u32 goes, %1, 0;"
        "@goes mbarrier.arrive.shared.b64 _, [%0]; }" ::"r"(barriers + 8 * (Stages + oldest)),
        "r"(u32(held > kept && threadIdx.x % 32 == 0))
        : "memory");
    held -= held > kept;
  }
};

// Parts the block's groups. Beside two groups of consumers, the producer's gives them its
// registers.
template <int Consumers>
ASSAY_DEVICE bool is_producer() {
  static_assert(Consumers <= 256);
  if (__shfl_sync(0xffffffff, threadIdx.x, 0) >= Consumers) {
    if (Consumers == 256) asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
    return true;
  }
  if (Consumers == 256) asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
  return false;
}

template <int Consumers>
ASSAY_DEVICE void consumer_barrier() {
  asm volatile("bar.sync 1, %0;" ::"n"(Consumers) : "memory");
}

template <class... Indices>
ASSAY_DEVICE void copy_panel(u32 to, const TensorMap& map, u32 barrier, Indices... corner) {
  const int at[5] = {corner...};
#define ASSAY_COPY_PANEL(RANK, CORNER)                                                             \
  if constexpr (sizeof...(corner) == RANK)                                                         \
  asm volatile("cp.async.bulk.tensor." #RANK                                                       \
               "d.shared::cluster.global.mbarrier::complete_tx::"                                  \
               "bytes [%0], [%1, {" CORNER "}], [%2];" ::"r"(to),                                  \
               "l"(&map), "r"(barrier), "r"(at[0]), "r"(at[1]), "r"(at[2]), "r"(at[3]), "r"(at[4]) \
               : "memory")
  ASSAY_COPY_PANEL(2, "%3, %4");
  ASSAY_COPY_PANEL(3, "%3, %4, %5");
  ASSAY_COPY_PANEL(4, "%3, %4, %5, %6");
  ASSAY_COPY_PANEL(5, "%3, %4, %5, %6, %7");
}

// Panels of 128-byte rows, swizzled, in which 8 rows take 1,024 bytes.
ASSAY_DEVICE u64 describe_tile(u32 address, u32 panel_bytes) {
  return (address >> 4 & 0x3fff) | panel_bytes >> 4 << 16 | u64(1024 >> 4) << 32 | u64(1) << 62;
}

// The compiler may move no use of these registers past this point.
template <int N>
ASSAY_DEVICE void pin(f32 (&registers)[N]) {
#pragma unroll
  for (f32& each : registers) asm volatile("" : "+f"(each)::"memory");
}
template <int N>
ASSAY_DEVICE void pin(u32 (&registers)[N]) {
#pragma unroll
  for (u32& each : registers) asm volatile("" : "+r"(each)::"memory");
}

ASSAY_DEVICE void start_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
ASSAY_DEVICE void commit_products() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}
template <int Pending>
ASSAY_DEVICE void await_products() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
}
