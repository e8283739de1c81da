#include "support/parallel.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <exception>
#include <vector>

#include "support/process.h"

// Clang's tools do not find GCC's omp.h.
extern "C" int omp_get_thread_num();

#include "support/log.h"

namespace assay {

int default_threads() {
  const long asked = std::strtol(environment("OMP_NUM_THREADS").c_str(), nullptr, 10);
  if (asked > 0 && asked <= CPU_SETSIZE) return static_cast<int>(asked);
  cpu_set_t allowed;
  return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
}

void parallel_for(int64_t count, int64_t grain, int threads, const RangeWork& work,
                  Dealing dealing) {
  if (count <= 0) return;
  grain = std::max<int64_t>(grain, 1);
  if (threads <= 1 || count <= grain) return work(0, count, 0);

  struct alignas(64) Share {
    std::atomic<int64_t> next;
    int64_t end = 0;
  };
  std::vector<Share> shares(dealing == Dealing::in_shares ? threads : 1);
  int64_t dealt = 0;
  for (int64_t left = std::ssize(shares); Share & share : shares) {
    share.next.store(dealt, std::memory_order_relaxed);
    share.end = dealt += (count - dealt) / left--;
  }
  std::atomic<bool> failed = false;
  std::exception_ptr failure;
#pragma omp parallel num_threads(threads)
  {
    const int worker = omp_get_thread_num();
    try {
      for (size_t turn = 0; turn < shares.size(); ++turn) {
        auto& [next, end] = shares[(worker + turn) % shares.size()];
        while (next < end && !failed) {
          const int64_t first = next.fetch_add(grain);
          if (first < end) work(first, std::min(first + grain, end), worker);
        }
      }
    } catch (...) {
      if (!failed.exchange(true)) failure = std::current_exception();
    }
  }
  if (failure) std::rethrow_exception(failure);
}

void for_each_job(const std::string& label, size_t count, const std::function<void(size_t)>& job) {
  Progress progress(label, static_cast<int64_t>(count));
  parallel_for(static_cast<int64_t>(count), 1, default_threads(),
               [&](int64_t first, int64_t last, int) {
                 for (int64_t i = first; i < last; ++i) {
                   job(static_cast<size_t>(i));
                   progress.advance();
                 }
               });
}

}  // namespace assay
