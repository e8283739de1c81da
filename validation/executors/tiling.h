// Memory far larger than the machine's, made of one pattern mapped again and again.
// A page costs nothing until it is touched.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <string_view>

namespace assay::harness {

/// Over memory that is reserved already. `pattern` and `bytes` are whole pages.
inline bool tile(char* start, int64_t bytes, std::string_view pattern, int protection) {
  const int file = ::memfd_create("pattern", MFD_CLOEXEC);
  const auto period = static_cast<int64_t>(pattern.size());
  bool done = ::write(file, pattern.data(), pattern.size()) == period;
  for (int64_t at = 0; done && at < bytes; at += period) {
    done = ::mmap(start + at, std::min(period, bytes - at), protection,
                  MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE, file, 0) != MAP_FAILED;
  }
  ::close(file);
  return done;
}

/// Null if there are not so many addresses.
inline char* reserve(int64_t bytes) {
  void* start =
      ::mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return start == MAP_FAILED ? nullptr : static_cast<char*>(start);
}

}  // namespace assay::harness
