// Calls a host kernel on buffers that lie between guard pages, with its inputs read-only.
// A sanitizer's runtime may have been preloaded; its functions are looked up, not linked.
#include <algorithm>
#include <chrono>
#include <memory>
#include <thread>
#include <utility>

#include "validation/executors/programs/common.h"
#include "validation/executors/programs/tracing.h"
#include "validation/executors/programs/window.h"
#include "validation/executors/tiling.h"

namespace assay::harness {
namespace {

template <class CaseResult = void, class... Arguments>
CaseResult call_if_present(const char* name, Arguments... arguments) {
  void* function = ::dlsym(RTLD_DEFAULT, name);
  return function == nullptr
             ? CaseResult()
             : reinterpret_cast<CaseResult (*)(Arguments...)>(function)(arguments...);
}

/// A call that is too large to run may still return early, or stray, within this much of its ends.
constexpr int64_t window_bytes = 16 << 20;
constexpr int64_t streamed_from = 128 << 20;
constexpr rlim_t most_own_bytes = 640 << 20;

int64_t whole_pages(int64_t bytes) { return (bytes + page_bytes - 1) / page_bytes * page_bytes; }

/// One buffer's pages, amid addresses that nothing else will get.
class Mapping {
 public:
  /// A check can do without a sparse call, but not without a whole one.
  Mapping(int64_t bytes, bool sparse)
      // A sparse buffer's guards reach as far as a 32-bit index can stray.
      : bytes_(bytes), guard_(int64_t{1} << (sparse ? 36 : 22)), base_(reserve(extent())) {
    if (base_ == nullptr) sparse ? abandon() : lack(no_memory);
  }
  ~Mapping() { ::munmap(base_, extent()); }
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;

  [[noreturn]] static void abandon() {
    send_reply({.extent = Completion::abandoned});
    ::_exit(0);
  }

  [[nodiscard]] int64_t bytes() const { return bytes_; }
  /// At a multiple of any alignment that a graph may declare.
  [[nodiscard]] char* start() const {
    return base_ + guard_ - reinterpret_cast<uintptr_t>(base_ + guard_) % (1 << 16);
  }
  [[nodiscard]] bool is_near(const char* address) const {
    return base_ <= address && address < base_ + extent();
  }

 private:
  [[nodiscard]] int64_t extent() const { return bytes_ + 2 * guard_; }

  int64_t bytes_;
  int64_t guard_;
  char* base_;
};

struct Placed {
  std::unique_ptr<Mapping> mapping;
  const BufferMessage* buffer = nullptr;
  bool has_middle = false;  ///< Which is out of reach, so that the kernel stops when it gets there.
  char* first = nullptr;    ///< The buffer's first byte.
  std::unique_ptr<MappedWindow> window;

  /// What lies between the buffer and its guard pages.
  [[nodiscard]] std::array<std::pair<char*, char*>, 2> slack() const {
    return {
        {{mapping->start(), first}, {first + buffer->bytes, mapping->start() + mapping->bytes()}}};
  }
  [[nodiscard]] char poison_at(const char* address) const {
    return static_cast<char>(buffer->poison >>
                             8 * (reinterpret_cast<uintptr_t>(address) % buffer->element_bytes));
  }
};

// Signal handlers read it. A buffer keeps its address from call to call while its size allows, as
// under a caching allocator.
std::vector<Placed> placed;

void place(Placed& at, const BufferMessage& buffer, const CallRequest& request) {
  const int64_t unit = std::max<int64_t>(buffer.alignment, 512);
  int64_t lead = ((buffer.offset - buffer.origin) % unit + unit) % unit;
  const int64_t bytes = whole_pages(lead + buffer.bytes);
  if (request.at_end) lead += (bytes - lead - buffer.bytes) / buffer.alignment * buffer.alignment;
  if (!at.mapping || at.mapping->bytes() != bytes || request.sparse) {
    at.mapping.reset();
    at.mapping = std::make_unique<Mapping>(bytes, request.sparse);
  }
  char* const start = at.mapping->start();
  at.buffer = &buffer;
  at.first = start + (request.sparse ? 0 : lead);
  const int protection = buffer.access == Direction::read ? PROT_READ : PROT_READ | PROT_WRITE;
  if (request.streaming_seconds > 0 && bytes > streamed_from) {
    at.window = std::make_unique<MappedWindow>(start, bytes, buffer);
    return;
  }
  if (request.sparse) {
    const bool has_middle = request.few_blocks && bytes > 2 * window_bytes;
    if (!tile(start, bytes, buffer.content, has_middle ? PROT_NONE : protection))
      Mapping::abandon();
    at.has_middle = has_middle;
    if (has_middle) {
      ::mprotect(start, window_bytes, protection);
      ::mprotect(start + bytes - window_bytes, window_bytes, protection);
    }
    return;
  }
  if (::mprotect(start, bytes, PROT_READ | PROT_WRITE) != 0) lack(no_memory);
  std::ranges::copy(buffer.content, at.first);
  for (const auto& [from, to] : at.slack()) {
    for (char* byte = from; byte < to; ++byte) *byte = at.poison_at(byte);
    call_if_present("__asan_poison_memory_region", from, static_cast<size_t>(to - from));
  }
  ::mprotect(start, bytes, protection);
}

/// Returns false if the address has nothing to do with a buffer.
bool tell_of_access(const char* deed, const char* address) {
  for (const Placed& at : placed) {
    if (at.buffer == nullptr || !at.mapping->is_near(address)) continue;
    const BufferMessage& buffer = *at.buffer;
    const int64_t offset = address - at.first;
    const int64_t from_origin = offset - buffer.origin;
    const int64_t element =
        (from_origin - (from_origin < 0 ? buffer.element_bytes - 1 : 0)) / buffer.element_bytes;
    if (offset >= 0 && offset < buffer.bytes) {
      if (at.has_middle) return false;
      tell_fault("input_modified the kernel writes %s[%ld], which is an input", buffer.name.c_str(),
                 element);
    } else {
      tell_fault("out_of_bounds the kernel %s %s[%ld], but the length of %s is %ld", deed,
                 buffer.name.c_str(), element, buffer.name.c_str(),
                 buffer.bytes / buffer.element_bytes);
    }
    return true;
  }
  return false;
}

[[noreturn]] void die_with_stack() {
  call_if_present("__sanitizer_print_stack_trace");
  ::_exit(1);
}

bool some_window_is_stale() {
  return std::ranges::any_of(placed,
                             [](const Placed& at) { return at.window && at.window->is_stale(); });
}

/// Returns whether the access may be made again.
bool move_window(const char* address) {
  // Another thread may have brought the chunk in, so a fault counts only when it comes twice.
  thread_local const char* in_vain = nullptr;
  for (const Placed& at : placed) {
    if (!at.window || !at.window->holds(address)) continue;
    switch (at.window->move_to(address)) {
      case MappedWindow::Event::moved: return true;
      case MappedWindow::Event::none: return std::exchange(in_vain, address) != address;
      case MappedWindow::Event::futile: Mapping::abandon();
      case MappedWindow::Event::wrapped:
        tell_fault(
            "unwritten_output the kernel writes the first 2^32 elements of %s, and then starts "
            "over: an index has wrapped",
            at.buffer->name.c_str());
        ::_exit(1);
    }
  }
  return false;
}

/// Gives the call up once its pace shows that it needs more than `allowed` seconds. Time in which
/// it did not have a processor does not count.
void keep_pace(const std::stop_token& stop, double allowed) {
  const auto began = std::chrono::steady_clock::now();
  const std::clock_t ticks = std::clock();
  while (!stop.stop_requested()) {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    const double spent =
        std::min(std::chrono::duration<double>(std::chrono::steady_clock::now() - began).count(),
                 static_cast<double>(std::clock() - ticks) / CLOCKS_PER_SEC);
    double progress = 0;
    for (const Placed& at : placed)
      progress = std::max(progress, at.window ? at.window->progress() : 0);
    if (spent > allowed * std::max(progress, 0.1)) Mapping::abandon();
  }
}

void call_streaming(void* entry, const std::vector<uint64_t>& pointers,
                    const CallRequest& request) {
  {
    const std::jthread pacer(keep_pace, request.streaming_seconds);
    call_entry(entry, pointers, request);
  }
  if (errno == ENOMEM) Mapping::abandon();
  for (const Placed& at : placed) {
    if (!at.window || at.buffer->access != Direction::write || at.window->has_reached_the_end())
      continue;
    tell_fault("unwritten_output the kernel returns, and has not written the end of %s",
               at.buffer->name.c_str());
    ::_exit(1);
  }
}

void on_signal(int number, siginfo_t* info, [[maybe_unused]] void* context) {
  const int error = errno;
  if (number == SIGSEGV && move_window(static_cast<const char*>(info->si_addr))) {
    errno = error;
    return;
  }
  if (some_window_is_stale()) Mapping::abandon();
  // A report that another thread has begun is of an earlier fault, and ends the process.
  constexpr unsigned seconds_to_report = 5;
  if (call_if_present<int>("__asan_report_present") != 0) ::sleep(seconds_to_report);
  // A page of shared memory that the machine cannot back is a bus error.
  const auto holds = [&](const Placed& at) {
    return at.mapping && at.mapping->is_near(static_cast<const char*>(info->si_addr));
  };
  const bool in_a_buffer = std::ranges::any_of(placed, holds);
  if (number == SIGBUS && in_a_buffer) Mapping::abandon();
  if (error == ENOMEM && !in_a_buffer) lack(no_memory);
  const char* deed = "touches";
#ifdef __x86_64__
  constexpr int by_a_write = 2;
  deed = (static_cast<ucontext_t*>(context)->uc_mcontext.gregs[REG_ERR] & by_a_write) != 0
             ? "writes"
             : "reads";
#endif
  if (number == SIGSEGV && info->si_code == SI_KERNEL) {
    tell_fault("%s",
               "misaligned a protection fault, as an aligned vector's access gives at an address "
               "that is not");
  } else if (number != SIGSEGV) {
    tell_fault("crash the kernel died of a signal: %s", ::strsignal(number));
  } else if (!tell_of_access(deed, static_cast<const char*>(info->si_addr))) {
    tell_fault("crash a segmentation fault: the kernel %s an address that is no buffer's", deed);
  }
  die_with_stack();
}

void on_sanitizer_report(const char* /*text*/) {
  const auto* address = call_if_present<const char*>("__asan_get_report_address");
  const char* deed =
      call_if_present<int>("__asan_get_report_access_type") != 0 ? "writes" : "reads";
  // A wide access may start inside its buffer.
  const auto size = call_if_present<size_t>("__asan_get_report_access_size");
  const auto* bad = call_if_present<const char*>("__asan_region_is_poisoned", address, size);
  tell_of_access(deed, bad != nullptr ? bad : address);
}

Contents contents_of(const Placed& at, bool sparse) {
  const BufferMessage& buffer = *at.buffer;
  if (sparse) {
    Contents contents;
    for (const int64_t page : buffer.wanted_pages)
      contents.pieces.push_back({page * page_bytes, {at.first + page * page_bytes, page_bytes}});
    return contents;
  }
  for (const auto& [from, to] : at.slack()) {
    call_if_present("__asan_unpoison_memory_region", from, static_cast<size_t>(to - from));
    for (const char* byte = from; byte < to; ++byte) {
      if (*byte != at.poison_at(byte) && tell_of_access("writes", byte)) ::_exit(1);
    }
  }
  if (buffer.access == Direction::read) return {};
  return {{{0, {at.first, static_cast<size_t>(buffer.bytes)}}}};
}

Reply serve(void* entry, const CallRequest& request) {
  placed.resize(request.buffers.size());
  std::vector<uint64_t> pointers;
  for (size_t i = 0; i < placed.size(); ++i) {
    place(placed[i], request.buffers[i], request);
    pointers.push_back(reinterpret_cast<uint64_t>(placed[i].first + request.buffers[i].origin));
  }
  // The same on every machine, and more than one even on a single core.
  constexpr std::array thread_counts = {4, 3, 2, 7, 4, 17, 3, 2};
  // In a window, a thread that fell behind would find its chunk gone.
  const bool streams = request.streaming_seconds > 0;
  call_if_present("omp_set_num_threads",
                  streams ? 1 : thread_counts[request.schedule % thread_counts.size()]);
  const rlimit own{most_own_bytes, most_own_bytes};
  if (request.few_blocks || streams) ::setrlimit(RLIMIT_DATA, &own);
  if (streams) on_fatal_signals(on_signal, false);
  ComparisonTable comparisons;
  for (size_t i = 0; i < placed.size() && request.traces; ++i) {
    const BufferMessage& buffer = request.buffers[i];
    trace.comparisons = &comparisons;
    trace.buffers.push_back(
        {placed[i].first, std::string(buffer.access == Direction::write ? 0 : buffer.bytes, '\0')});
  }
  streams ? call_streaming(entry, pointers, request) : call_entry(entry, pointers, request);
  Trace traced = std::exchange(trace, {});
  if (request.few_blocks && errno == ENOMEM) Mapping::abandon();
  Reply reply{.extent = some_window_is_stale() ? Completion::faults_only : Completion::whole};
  reply.buffers.reserve(placed.size());
  for (Placed& at : placed) {
    reply.buffers.push_back(contents_of(at, request.sparse));
    at.buffer = nullptr;
  }
  comparisons.move_into(reply);
  for (size_t i = 0; i < traced.buffers.size(); ++i)
    reply.buffers[i].reads = std::move(traced.buffers[i].reads);
  return reply;
}

struct TypeCheck {
  const char* file;
  uint32_t line, column;
  const void* type;
  uint8_t log_alignment;
};

}  // namespace

/// What -fsanitize=alignment calls. Only vectors count: the intrinsics for narrower unaligned
/// accesses are themselves written as misaligned ones.
// NOLINTNEXTLINE(bugprone-reserved-identifier)
extern "C" [[gnu::visibility("default")]] void __ubsan_handle_type_mismatch_v1(
    const TypeCheck* check, uintptr_t address) {
  const int alignment = 1 << check->log_alignment;
  if (alignment < 16 || address % alignment == 0) return;
  const auto* bytes = reinterpret_cast<const char*>(address);
  const auto at = std::ranges::find_if(
      placed, [&](const Placed& each) { return each.mapping->is_near(bytes); });
  tell_fault("misaligned an access to %s needs a multiple of %d bytes, but is %d past one",
             at == placed.end() ? "its own memory" : at->buffer->name.c_str(), alignment,
             static_cast<int>(address % alignment));
  die_with_stack();
}

}  // namespace assay::harness

int main(int count, char** words) try {
  using namespace assay::harness;
  if (count != 3) return 2;
  on_fatal_signals(on_signal);
  call_if_present("__asan_set_error_report_callback", on_sanitizer_report);
  void* entry = load_entry(words);
  for (CallRequest request = next_request(); !request.finish; request = next_request())
    send_reply(serve(entry, request));
  send_reply({});
  return 0;
} catch (const std::exception& thrown) {
  assay::harness::die_of(thrown);
}
