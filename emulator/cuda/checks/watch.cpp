#include "emulator/cuda/checks/watch.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <utility>

#include "emulator/cuda/entries.h"

namespace assay::emulator::cuda {
namespace {

constexpr size_t pages_opened_at_once = 512;

/// A step takes two signals, so this many take a second or two.
constexpr int most_steps = 1 << 17;

#ifdef __x86_64__
constexpr bool can_step = true;

greg_t* registers_of(void* context) { return static_cast<ucontext_t*>(context)->uc_mcontext.gregs; }

bool was_a_write(void* context) { return (registers_of(context)[REG_ERR] & 2) != 0; }

void trap_after_one_instruction(void* context, bool wanted) {
  constexpr greg_t trap_flag = 0x100;
  greg_t& flags = registers_of(context)[REG_EFL];
  flags = wanted ? flags | trap_flag : flags & ~trap_flag;
}
#else
constexpr bool can_step = false;

/// Only pages that the work has to itself are protected, so either answer makes a race.
bool was_a_write(void* /*context*/) { return true; }

void trap_after_one_instruction(void* /*context*/, bool /*wanted*/) {}
#endif

/// Global, as signal handlers are. The driver's lock covers it.
struct Signals {
  std::map<int, struct sigaction> displaced;
  std::vector<ByteRange> opened_for_the_device;
  uint64_t changes = 0;  ///< To any page's protection.
  int steps = 0;
};

Signals& signals() {
  static auto* const state = new Signals;
  return *state;
}

thread_local bool at_work = false;
thread_local uint64_t changes_at_last_fault = 0;
/// Around the pages that were opened for the instruction that this thread is stepping over.
thread_local std::array<ByteRange, 16> stepped_over;
thread_local size_t stepped_count = 0;

uint64_t page_bytes() {
  static const auto bytes = static_cast<uint64_t>(::sysconf(_SC_PAGESIZE));
  return bytes;
}

uint64_t page_below(uint64_t address) { return address - address % page_bytes(); }
uint64_t page_above(uint64_t address) { return page_below(address + page_bytes() - 1); }

bool set_protection(ByteRange pages, int protection) {
  ++signals().changes;
  return ::mprotect(pointer_to(pages.begin), pages.end - pages.begin, protection) == 0;
}

struct Watched {
  Context* context = nullptr;
  Watch* watch = nullptr;
};

Watched watched_at(Address address) {
  Watched found;
  driver().contexts.for_each([&](Context& context) {
    if (Watch* watch = context.hazards.watch_over(address)) found = {&context, watch};
  });
  return found;
}

void protect_again(ByteRange pages) {
  for (Address page = pages.begin; page < pages.end; page += page_bytes()) {
    if (const Watch* watch = watched_at(page).watch) {
      watch->protect(pages);
      return;
    }
  }
}

/// Returns false if the fault is none of our making.
bool explain_fault(Address address, void* machine) {
  Signals& state = signals();
  const auto [context, watch] = watched_at(address);
  // Another thread may have waited for the work, since this one faulted.
  if (watch == nullptr) return std::exchange(changes_at_last_fault, state.changes) != state.changes;
  if (at_work) {
    state.opened_for_the_device.push_back(watch->open(address, pages_opened_at_once));
  } else if (auto race = context->hazards.race_with_host(address, was_a_write(machine))) {
    context->activity.findings.push_back(std::move(*race));
    watch->clear();
  } else if (can_step && state.steps < most_steps && stepped_count < stepped_over.size()) {
    ++state.steps;
    stepped_over[stepped_count++] = watch->open(address, 1);
    trap_after_one_instruction(machine, true);
  } else {
    note("races of the host's on pages whose other bytes it uses all the time");
    std::ignore = watch->open(address, 1);
  }
  return true;
}

bool finish_step(void* machine) {
  if (stepped_count == 0) return false;
  trap_after_one_instruction(machine, false);
  while (stepped_count > 0) protect_again(stepped_over[--stepped_count]);
  return true;
}

void on_signal(int number, siginfo_t* info, void* machine) {
  const int error = errno;
  bool ours = false;
  struct sigaction displaced {};
  const auto handle = [&] {
    displaced = signals().displaced[number];
    ours = number == SIGTRAP ? finish_step(machine)
                             : info->si_code == SEGV_ACCERR &&
                                   explain_fault(reinterpret_cast<Address>(info->si_addr), machine);
  };
  // The signal comes from this thread's own access, so it interrupts nothing that a call needs.
  at_work ? handle() : static_cast<void>(run_call(Precondition::in_handler, std::cref(handle)));
  errno = error;
  if (ours) return;
  if (displaced.sa_handler == SIG_DFL || displaced.sa_handler == SIG_IGN) {
    ::sigaction(number, &displaced, nullptr);
    ::raise(number);
    return;
  }
  if ((displaced.sa_flags & SA_RESETHAND) != 0) ::signal(number, SIG_DFL);
  if ((displaced.sa_flags & SA_SIGINFO) != 0) return displaced.sa_sigaction(number, info, machine);
  displaced.sa_handler(number);
}

/// Each time, since the program may have set handlers of its own since the last.
void take_signals() {
  for (const int number : {SIGSEGV, SIGTRAP}) {
    struct sigaction ours {};
    struct sigaction before {};
    ours.sa_sigaction = on_signal;
    ours.sa_flags = SA_SIGINFO | SA_ONSTACK;
    ::sigaction(number, &ours, &before);
    if (before.sa_sigaction != on_signal) signals().displaced[number] = before;
  }
}

}  // namespace

Watch::Watch(Address start, size_t bytes, bool owns_pages)
    : bytes_{start, start + bytes},
      pages_{page_above(start), owns_pages ? page_above(bytes_.end) : page_below(bytes_.end)} {
  pages_.end = std::max(pages_.begin, pages_.end);
  take_signals();
}

bool Watch::add(const AllocationUse& use) {
  guards_.resize((pages_.end - pages_.begin) / page_bytes());
  const Guard wanted = use.writes ? Guard::against_all : Guard::against_writes;
  bool whole = true;
  ByteRange raised{pages_.end, pages_.begin};
  for (const ByteRange offsets : use.bytes.all()) {
    const ByteRange used{bytes_.begin + offsets.begin, bytes_.begin + offsets.end};
    ByteRange pages{page_above(used.begin),
                    used.end == bytes_.end ? pages_.end : page_below(used.end)};
    // A system call fails on a protected page, and cannot be stepped over. Buffers that a program
    // reads files into are long, so only short ranges get pages that they share.
    if (pages.begin >= pages.end && can_step && signals().steps < most_steps) {
      pages = {std::max(page_below(used.begin), pages_.begin),
               std::min(page_above(used.end), pages_.end)};
    }
    whole = whole && pages.begin <= used.begin && used.end <= pages.end;
    for (Address page = pages.begin; page < pages.end; page += page_bytes()) {
      Guard& guard = guards_[(page - pages_.begin) / page_bytes()];
      if (guard >= wanted) continue;
      guard = wanted;
      raised = {std::min(raised.begin, page), page + page_bytes()};
    }
  }
  if (protect(raised)) return whole;
  clear();
  return false;
}

void Watch::clear() {
  if (!guards_.empty()) set_protection(pages_, PROT_READ | PROT_WRITE);
  guards_.clear();
}

bool Watch::has(Address address) const {
  const size_t page = (address - pages_.begin) / page_bytes();
  return page < guards_.size() && guards_[page] != Guard::none;
}

bool Watch::protect(ByteRange addresses) const {
  // A process has some 65,000 mappings, and each run of pages takes one.
  int runs_left = 4096;
  const auto guard_at = [&](Address page) { return guards_[(page - pages_.begin) / page_bytes()]; };
  for (Address first = addresses.begin; first < addresses.end;) {
    const Guard guard = guard_at(first);
    Address end = first;
    while (end < addresses.end && guard_at(end) == guard) end += page_bytes();
    if (guard != Guard::none &&
        (--runs_left == 0 ||
         !set_protection({first, end}, guard == Guard::against_all ? PROT_NONE : PROT_READ)))
      return false;
    first = end;
  }
  return true;
}

ByteRange Watch::open(Address address, size_t pages) const {
  const uint64_t bytes = pages * page_bytes();
  const Address first = address - address % bytes;
  const ByteRange opened{std::max(first, pages_.begin), std::min(first + bytes, pages_.end)};
  set_protection(opened, PROT_READ | PROT_WRITE);
  return opened;
}

DeviceAtWork::DeviceAtWork() {
  if (!signals().displaced.empty()) take_signals();
  at_work = true;
}

DeviceAtWork::~DeviceAtWork() {
  at_work = false;
  for (const ByteRange pages : std::exchange(signals().opened_for_the_device, {}))
    protect_again(pages);
}

}  // namespace assay::emulator::cuda
