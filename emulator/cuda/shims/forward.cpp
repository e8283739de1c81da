// The whole of libcuda.so.1 and libcudart.so: each symbol jumps to a function of libassay_cuda.so.
// These are preloaded into every process, so they need only libc until they are first called.
#include <dlfcn.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <climits>
#include <cstdio>
#include <cstring>

namespace {

using Resolver = void* (*)(const char* symbol);

Resolver load_core() {
  // A program may hold the emulator itself.
  if (void* own = ::dlsym(RTLD_DEFAULT, "assay_cuda_resolve"))
    return reinterpret_cast<Resolver>(own);
  Dl_info self{};
  ::dladdr(reinterpret_cast<void*>(&load_core), &self);
  const char* slash = std::strrchr(self.dli_fname, '/');
  const int directory_length = slash != nullptr ? static_cast<int>(slash + 1 - self.dli_fname) : 0;
  std::array<char, PATH_MAX> path{};
  std::snprintf(path.data(), path.size(), "%.*slibassay_cuda.so", directory_length, self.dli_fname);
  void* core = ::dlopen(path.data(), RTLD_NOW | RTLD_LOCAL);
  if (core == nullptr) {
    std::fprintf(stderr, "assay: cannot load the emulator: %s\n", ::dlerror());
    ::_exit(3);
  }
  return reinterpret_cast<Resolver>(::dlsym(core, "assay_cuda_resolve"));
}

std::atomic<Resolver> resolver;

}  // namespace

extern "C" [[gnu::used]] void* assay_resolve(const char* symbol) {
  if (resolver == nullptr) resolver = load_core();
  return resolver.load()(symbol);
}

// A jump leaves the caller's arguments as they are, whatever the function's type. Only integer
// registers are saved: no function that we implement takes a floating-point argument.
#if defined(__x86_64__)
asm(R"(
  .macro jump_by_name label
    lea \label(%rip), %r11
    jmp .Lforward
  .endm
  .pushsection .text
.Lforward:
  .irp register, rdi, rsi, rdx, rcx, r8, r9, rax
    push %\register
  .endr
  mov %r11, %rdi
  call assay_resolve
  mov %rax, %r11
  .irp register, rax, r9, r8, rcx, rdx, rsi, rdi
    pop %\register
  .endr
  jmp *%r11
  .popsection
)");
#elif defined(__aarch64__)
asm(R"(
  .macro jump_by_name label
    adr x17, \label
    b .Lforward
  .endm
  .pushsection .text
  .balign 4
.Lforward:
  stp x0, x1, [sp, -80]!
  stp x2, x3, [sp, 16]
  stp x4, x5, [sp, 32]
  stp x6, x7, [sp, 48]
  stp x8, x30, [sp, 64]
  mov x0, x17
  bl assay_resolve
  mov x17, x0
  ldp x8, x30, [sp, 64]
  ldp x6, x7, [sp, 48]
  ldp x4, x5, [sp, 32]
  ldp x2, x3, [sp, 16]
  ldp x0, x1, [sp], 80
  br x17
  .popsection
)");
#else
#error "CUDA programs exist only for x86-64 and AArch64"
#endif

// Each function also has two forms for per-thread default streams.
asm(R"(
  .macro export_function name
    .pushsection .text
    .irp symbol, \name, \name\()_ptsz, \name\()_ptds
      .balign 4
      .globl \symbol
      .type \symbol, %function
\symbol:
      jump_by_name 1f
1:    .asciz "\symbol"
    .endr
    .balign 4
    .popsection
  .endm
)"
#include "exported_symbols.inc"
);
