// HIP's atomics and fences, as PTX for the emulator.
// Like AMD's, an atomic orders nothing unless it is asked to.
#pragma once

#include <hip/assay_wave.h>

ASSAY_HIP_DEVICE void __threadfence_block() { asm volatile("membar.cta;" ::: "memory"); }
ASSAY_HIP_DEVICE void __threadfence() { asm volatile("membar.gl;" ::: "memory"); }
ASSAY_HIP_DEVICE void __threadfence_system() { asm volatile("membar.sys;" ::: "memory"); }

namespace assay_hip {

/// The operand of an atomic has its target's type, whatever it was written as.
template <class Value>
using Operand = std::enable_if_t<sizeof(Value) == 4 || sizeof(Value) == 8, std::remove_cv_t<Value>>;

template <class Value>
using Bits = std::conditional_t<sizeof(Value) == 4, unsigned, unsigned long long>;

ASSAY_HIP_DEVICE void fence_at(int scope) {
  if (scope <= 2) keep_order();
  if (scope == 3) __threadfence_block();
  if (scope == 4) __threadfence();
  if (scope == 5) __threadfence_system();
}

/// `scope` is "wavefront", "workgroup", "agent", or empty for the system.
ASSAY_HIP_DEVICE void fence(int /*order*/, const char* scope, const char* /*space*/ = "") {
  fence_at(scope[0] == 0 ? 5 : scope[0] == 'a' ? 4 : scope[1] == 'o' ? 3 : 2);
}

/// While it lives, an atomic has that order.
struct Ordered {
  int order;
  int scope;

  ASSAY_HIP_DEVICE Ordered(int wanted, int within) : order(wanted), scope(within) {
    if (order >= __ATOMIC_RELEASE) fence_at(scope);
  }
  ASSAY_HIP_DEVICE ~Ordered() {
    if (order != __ATOMIC_RELAXED && order != __ATOMIC_RELEASE) fence_at(scope);
  }
};

}  // namespace assay_hip

#define ASSAY_HIP_ATOM(operation, type, held)              \
  asm volatile("atom." operation "." type " %0, [%1], %0;" \
               : "+" held(bits)                            \
               : "l"(target)                               \
               : "memory")

#define ASSAY_HIP_ATOM_OF_SIZE(operation, kind) \
  if constexpr (sizeof(Value) == 4) {           \
    ASSAY_HIP_ATOM(operation, kind "32", "r");  \
  } else {                                      \
    ASSAY_HIP_ATOM(operation, kind "64", "l");  \
  }

#define ASSAY_HIP_ATOMIC(name, ...)                                                  \
  template <class Value>                                                             \
  ASSAY_HIP_DEVICE assay_hip::Operand<Value> name(Value* target,                     \
                                                  assay_hip::Operand<Value> value) { \
    auto bits = __builtin_bit_cast(assay_hip::Bits<Value>, value);                   \
    __VA_ARGS__;                                                                     \
    return __builtin_bit_cast(assay_hip::Operand<Value>, bits);                      \
  }

template <class Value>
ASSAY_HIP_DEVICE assay_hip::Operand<Value> atomicCAS(Value* target,
                                                     assay_hip::Operand<Value> expected,
                                                     assay_hip::Operand<Value> value) {
  auto bits = __builtin_bit_cast(assay_hip::Bits<Value>, expected);
  const auto wanted = __builtin_bit_cast(assay_hip::Bits<Value>, value);
  if constexpr (sizeof(Value) == 4) {
    asm volatile("atom.cas.b32 %0, [%1], %0, %2;"
                 : "+r"(bits)
                 : "l"(target), "r"(wanted)
                 : "memory");
  } else {
    asm volatile("atom.cas.b64 %0, [%1], %0, %2;"
                 : "+l"(bits)
                 : "l"(target), "l"(wanted)
                 : "memory");
  }
  return __builtin_bit_cast(assay_hip::Operand<Value>, bits);
}

namespace assay_hip {

/// For floats, of which PTX has no atomic minimum or maximum. Returns the bits that were there.
template <bool greatest, class Value>
ASSAY_HIP_DEVICE Bits<Value> keep_extreme(Value* target, Operand<Value> value) {
  auto* const place = reinterpret_cast<Bits<Value>*>(target);
  for (Bits<Value> seen = atomicCAS(place, 0, 0);;) {
    const auto old = __builtin_bit_cast(Operand<Value>, seen);
    if (!(greatest ? value > old : value < old)) return seen;
    const Bits<Value> found = atomicCAS(place, seen, __builtin_bit_cast(Bits<Value>, value));
    if (found == seen) return seen;
    seen = found;
  }
}

}  // namespace assay_hip

#define ASSAY_HIP_ATOMIC_EXTREME(name, operation, greatest)      \
  ASSAY_HIP_ATOMIC(                                              \
      name,                                                      \
      if constexpr (std::is_floating_point<Value>::value) {      \
        bits = assay_hip::keep_extreme<greatest>(target, value); \
      } else if constexpr (std::is_signed<Value>::value) {       \
        ASSAY_HIP_ATOM_OF_SIZE(operation, "s")                   \
      } else ASSAY_HIP_ATOM_OF_SIZE(operation, "u"))

// clang-format off
ASSAY_HIP_ATOMIC(atomicAdd, if constexpr (std::is_floating_point<Value>::value) {
  ASSAY_HIP_ATOM_OF_SIZE("add", "f")
} else ASSAY_HIP_ATOM_OF_SIZE("add", "u"))
ASSAY_HIP_ATOMIC(atomicSub, bits = __builtin_bit_cast(decltype(bits), atomicAdd(target, -value)))
ASSAY_HIP_ATOMIC(atomicExch, ASSAY_HIP_ATOM_OF_SIZE("exch", "b"))
ASSAY_HIP_ATOMIC(atomicAnd, ASSAY_HIP_ATOM_OF_SIZE("and", "b"))
ASSAY_HIP_ATOMIC(atomicOr, ASSAY_HIP_ATOM_OF_SIZE("or", "b"))
ASSAY_HIP_ATOMIC(atomicXor, ASSAY_HIP_ATOM_OF_SIZE("xor", "b"))
ASSAY_HIP_ATOMIC(atomicInc, ASSAY_HIP_ATOM("inc", "u32", "r"))
ASSAY_HIP_ATOMIC(atomicDec, ASSAY_HIP_ATOM("dec", "u32", "r"))
ASSAY_HIP_ATOMIC_EXTREME(atomicMin, "min", false)
ASSAY_HIP_ATOMIC_EXTREME(atomicMax, "max", true)
// clang-format on

namespace assay_hip {

template <class Value>
ASSAY_HIP_DEVICE Operand<Value> atomic_load(Value* target, int order, int scope) {
  const Ordered ordered(order, scope);
  Bits<Value> bits;
  if constexpr (sizeof(Value) == 4) {
    asm volatile("ld.relaxed.gpu.b32 %0, [%1];" : "=r"(bits) : "l"(target) : "memory");
  } else {
    asm volatile("ld.relaxed.gpu.b64 %0, [%1];" : "=l"(bits) : "l"(target) : "memory");
  }
  return __builtin_bit_cast(Operand<Value>, bits);
}

template <class Value>
ASSAY_HIP_DEVICE void atomic_store(Value* target, Operand<Value> value, int order, int scope) {
  const Ordered ordered(order, scope);
  *static_cast<volatile Value*>(target) = value;
}

}  // namespace assay_hip

#define ASSAY_HIP_ORDERED(atomic, target, value, order, scope) \
  (assay_hip::Ordered(order, scope), atomic(target, value))

#define __hip_atomic_load assay_hip::atomic_load
#define __hip_atomic_store assay_hip::atomic_store
#define __hip_atomic_exchange(...) ASSAY_HIP_ORDERED(atomicExch, __VA_ARGS__)
#define __hip_atomic_fetch_add(...) ASSAY_HIP_ORDERED(atomicAdd, __VA_ARGS__)
#define __hip_atomic_fetch_and(...) ASSAY_HIP_ORDERED(atomicAnd, __VA_ARGS__)
#define __hip_atomic_fetch_or(...) ASSAY_HIP_ORDERED(atomicOr, __VA_ARGS__)
#define __hip_atomic_fetch_min(...) ASSAY_HIP_ORDERED(atomicMin, __VA_ARGS__)
#define __hip_atomic_fetch_max(...) ASSAY_HIP_ORDERED(atomicMax, __VA_ARGS__)
#define __builtin_amdgcn_fence assay_hip::fence
#define __builtin_amdgcn_global_atomic_fadd_f32 atomicAdd
#define __builtin_amdgcn_global_atomic_fadd_f64 atomicAdd
#define unsafeAtomicAdd atomicAdd
#define safeAtomicAdd atomicAdd
#define atomicAddNoRet atomicAdd
#define atomicAdd_system atomicAdd
