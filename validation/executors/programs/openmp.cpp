// Tells ThreadSanitizer of the order that libgomp makes, which it cannot see and would take for
// races. A kernel's calls come here through the linker's --wrap.
#include <dlfcn.h>
#include <unistd.h>

#include <array>
#include <cstdint>

namespace {

/// Every argument and result is an integer or a pointer, and a callee ignores those that it lacks.
using Word = uintptr_t;
using Function = Word (*)(Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word);

Function in_libgomp(const char* name) {
  return reinterpret_cast<Function>(::dlsym(RTLD_DEFAULT, name));
}

template <bool acquires>
void order(const void* place) {
  static const auto function = reinterpret_cast<void (*)(const void*)>(
      ::dlsym(RTLD_DEFAULT, acquires ? "__tsan_acquire" : "__tsan_release"));
  function(place);
}
constexpr auto acquire = order<true>;
constexpr auto release = order<false>;

struct Team {
  void (*body)(void*) = nullptr;
  void* data = nullptr;
  uint64_t start = 0, end = 0;
  /// Two take turns, so that a thread which is early at the next barrier lends no order to this.
  std::array<uint64_t, 2> barriers{};
};

struct Member {
  Team* team = nullptr;
  unsigned barriers = 0;
  unsigned chunks = 0;
};
thread_local Member member;

void run_member(void* shared) {
  auto* team = static_cast<Team*>(shared);
  const Member outer = member;
  member = {team};
  acquire(&team->start);
  team->body(team->data);
  release(&team->end);
  member = outer;
}

const void* next_barrier() {
  static const uint64_t alone = 0;
  const uint64_t* place =
      member.team != nullptr ? &member.team->barriers[member.barriers++ % 2] : &alone;
  release(place);
  return place;
}

/// Lets the others take some of the first chunks, or one thread would often take them all.
void make_room() {
  if (member.chunks++ < 3) ::usleep(200);
}

const uint64_t critical = 0, atomic = 0, ordered = 0;
constexpr Word taskloop_may_defer = 1 << 10;

}  // namespace

#define ASSAY_WRAP(name, before, after)                                                         \
  extern "C" [[gnu::visibility("default")]] Word __wrap_##name(                                 \
      Word a, Word b, Word c, Word d, Word e, Word f, Word g, Word h, Word i, Word j, Word k) { \
    static const Function real = in_libgomp(#name);                                             \
    before;                                                                                     \
    const Word result = real(a, b, c, d, e, f, g, h, i, j, k);                                  \
    after;                                                                                      \
    return result;                                                                              \
  }

// NOLINTBEGIN(bugprone-macro-parentheses, bugprone-reserved-identifier)
#define ASSAY_PARALLEL(name)                                                                  \
  ASSAY_WRAP(name, Team team; team.body = reinterpret_cast<void (*)(void*)>(a);               \
             team.data = reinterpret_cast<void*>(b); a = reinterpret_cast<Word>(&run_member); \
             b = reinterpret_cast<Word>(&team); release(&team.start), acquire(&team.end))
#define ASSAY_CHUNK(name) ASSAY_WRAP(name, , make_room())
#define ASSAY_BARRIER(name) ASSAY_WRAP(name, const void* place = next_barrier(), acquire(place))
#define ASSAY_LOCK(lock, unlock, place)                             \
  ASSAY_WRAP(lock, , acquire(reinterpret_cast<const void*>(place))) \
  ASSAY_WRAP(unlock, release(reinterpret_cast<const void*>(place)), )
#define ASSAY_TRY(name) \
  ASSAY_WRAP(name, , if (static_cast<int>(result) != 0) acquire(reinterpret_cast<const void*>(a)))

ASSAY_PARALLEL(GOMP_parallel)
ASSAY_PARALLEL(GOMP_parallel_sections)
ASSAY_PARALLEL(GOMP_parallel_loop_dynamic)
ASSAY_PARALLEL(GOMP_parallel_loop_guided)
ASSAY_PARALLEL(GOMP_parallel_loop_runtime)
ASSAY_PARALLEL(GOMP_parallel_loop_nonmonotonic_dynamic)
ASSAY_PARALLEL(GOMP_parallel_loop_nonmonotonic_guided)
ASSAY_PARALLEL(GOMP_parallel_loop_nonmonotonic_runtime)
ASSAY_PARALLEL(GOMP_parallel_loop_maybe_nonmonotonic_runtime)
ASSAY_CHUNK(GOMP_loop_dynamic_next)
ASSAY_CHUNK(GOMP_loop_guided_next)
ASSAY_CHUNK(GOMP_loop_nonmonotonic_dynamic_next)
ASSAY_CHUNK(GOMP_loop_nonmonotonic_guided_next)
ASSAY_CHUNK(GOMP_sections_next)
ASSAY_BARRIER(GOMP_barrier)
ASSAY_BARRIER(GOMP_barrier_cancel)
ASSAY_BARRIER(GOMP_loop_end)
ASSAY_BARRIER(GOMP_loop_end_cancel)
ASSAY_BARRIER(GOMP_sections_end)
ASSAY_BARRIER(GOMP_sections_end_cancel)
ASSAY_LOCK(GOMP_critical_start, GOMP_critical_end, &critical)
ASSAY_LOCK(GOMP_critical_name_start, GOMP_critical_name_end, a)
ASSAY_LOCK(GOMP_atomic_start, GOMP_atomic_end, &atomic)
ASSAY_LOCK(GOMP_ordered_start, GOMP_ordered_end, &ordered)
ASSAY_LOCK(GOMP_single_copy_start, GOMP_single_copy_end, &ordered)
ASSAY_LOCK(omp_set_lock, omp_unset_lock, a)
ASSAY_LOCK(omp_set_nest_lock, omp_unset_nest_lock, a)
ASSAY_TRY(omp_test_lock)
ASSAY_TRY(omp_test_nest_lock)

// Tasks run at once, in the thread that makes them.
ASSAY_WRAP(GOMP_task, f = 0, )
ASSAY_WRAP(GOMP_taskloop, f &= ~taskloop_may_defer, )
ASSAY_WRAP(GOMP_taskloop_ull, f &= ~taskloop_may_defer, )
// NOLINTEND(bugprone-macro-parentheses, bugprone-reserved-identifier)
