#include "validation/executors/programs/tracing.h"

#include <dlfcn.h>

#include <algorithm>
#include <mutex>

namespace assay::harness {

Trace trace;

namespace {

template <class Value>
void compared(const void* site, Value left, Value right, uint64_t label = 0) {
  static std::mutex mutex;
  if (trace.comparisons == nullptr) return;
  const std::scoped_lock lock(mutex);
  trace.comparisons->add(reinterpret_cast<uintptr_t>(site) + (label << 48),
                         static_cast<double>(left), static_cast<double>(right),
                         std::is_floating_point_v<Value>);
}

void loaded(const char* address, size_t bytes) {
  for (WatchedBytes& each : trace.buffers) {
    const auto offset = static_cast<size_t>(address - each.first);
    if (offset < each.reads.size())
      std::fill_n(&each.reads[offset], std::min(bytes, each.reads.size() - offset), '\1');
  }
}

}  // namespace

// The compiler's -fsanitize-coverage and -fsanitize=kernel-address fix these names.
// NOLINTBEGIN(bugprone-reserved-identifier)
#define ASSAY_HOOK extern "C" [[gnu::visibility("default")]] void
#define ASSAY_COMPARISON(name, Value)                                \
  ASSAY_HOOK __sanitizer_cov_trace_##name(Value left, Value right) { \
    compared(__builtin_return_address(0), left, right);              \
  }
#define ASSAY_LOAD(bytes) \
  ASSAY_HOOK __asan_load##bytes##_noabort(const char* address) { loaded(address, bytes); }

ASSAY_COMPARISON(cmp1, int8_t)
ASSAY_COMPARISON(cmp2, int16_t)
ASSAY_COMPARISON(cmp4, int32_t)
ASSAY_COMPARISON(cmp8, int64_t)
ASSAY_COMPARISON(const_cmp1, int8_t)
ASSAY_COMPARISON(const_cmp2, int16_t)
ASSAY_COMPARISON(const_cmp4, int32_t)
ASSAY_COMPARISON(const_cmp8, int64_t)
ASSAY_COMPARISON(cmpf, float)
ASSAY_COMPARISON(cmpd, double)
ASSAY_LOAD(1)
ASSAY_LOAD(2)
ASSAY_LOAD(4)
ASSAY_LOAD(8)
ASSAY_LOAD(16)

/// `labels` starts with their count and their width.
ASSAY_HOOK __sanitizer_cov_trace_switch(int64_t value, const int64_t* labels) {
  for (int64_t at = 0; at < labels[0]; ++at)
    compared(__builtin_return_address(0), value, labels[2 + at], at);
}

ASSAY_HOOK __sanitizer_cov_trace_pc() {}

ASSAY_HOOK __asan_loadN_noabort(const char* address, size_t bytes) { loaded(address, bytes); }

/// AddressSanitizer has one of its own, where it is loaded.
ASSAY_HOOK __asan_handle_no_return() {
  static void* const real = ::dlsym(RTLD_NEXT, "__asan_handle_no_return");
  if (real != nullptr) reinterpret_cast<void (*)()>(real)();
}
// NOLINTEND(bugprone-reserved-identifier)

}  // namespace assay::harness
