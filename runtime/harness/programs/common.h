// How both programs start, and how they tell of a fault when the process can no longer be trusted.
// Their command line is the kernel's library and its entry, and then their own arguments.
#pragma once

#include <dlfcn.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>

#include "runtime/harness/protocol.h"

namespace assay::harness {

/// Writes a line that starts with the fault's marker. It does not allocate.
template <class... Arguments>
void tell_fault(const char* format, Arguments... arguments) {
  std::array<char, 1024> text{};
  std::snprintf(text.data(), text.size(), format, arguments...);
  ::dprintf(STDERR_FILENO, "\n%s%s\n", fault_marker, text.data());
}

inline void on_fatal_signals(void (*handler)(int, siginfo_t*, void*), bool only_once = true) {
  // A stack of its own, in case the kernel's has overflowed.
  static std::array<char, 1 << 18> stack;
  const stack_t own{stack.data(), 0, stack.size()};
  ::sigaltstack(&own, nullptr);
  struct sigaction action {};
  action.sa_sigaction = handler;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK | (only_once ? SA_RESETHAND : 0);
  for (const int number : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT})
    ::sigaction(number, &action, nullptr);
}

/// Sends the first reply, and exits unless the entry was found.
inline void* load_entry(char** words) {
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  const rlimit no_core{0, 0};
  ::setrlimit(RLIMIT_CORE, &no_core);
  void* library = ::dlopen(words[1], RTLD_NOW | RTLD_GLOBAL);
  void* entry = library != nullptr ? ::dlsym(library, words[2]) : nullptr;
  send_reply(
      {library == nullptr ? ::dlerror() : std::string(entry == nullptr ? no_entry_error : "")});
  if (entry == nullptr) ::_exit(1);
  return entry;
}

}  // namespace assay::harness
