#include "support/parallel.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <exception>

#include "support/process.h"

namespace assay {

int default_threads() {
  const long asked = std::strtol(environment("OMP_NUM_THREADS").c_str(), nullptr, 10);
  if (asked > 0 && asked <= CPU_SETSIZE) return static_cast<int>(asked);
  cpu_set_t allowed;
  return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
}

void parallel_for(int64_t count, int64_t grain, int threads, const RangeWork& work) {
  if (count <= 0) return;
  grain = std::max<int64_t>(grain, 1);
  if (threads <= 1 || count <= grain) return work(0, count, 0);

  std::atomic<int64_t> next = 0;
  std::atomic<int> workers = 0;
  std::atomic<bool> failed = false;
  std::exception_ptr failure;
#pragma omp parallel num_threads(threads)
  {
    const int worker = workers++;
    try {
      for (int64_t first = next.fetch_add(grain); first < count && !failed;
           first = next.fetch_add(grain)) {
        work(first, std::min(first + grain, count), worker);
      }
    } catch (...) {
      if (!failed.exchange(true)) failure = std::current_exception();
    }
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace assay
