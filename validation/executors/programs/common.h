// How the programs start, and how they tell of a fault when the process can no longer be trusted.
// Their command line is the kernel's library and its entry, and then their own arguments.
#pragma once

#include <dlfcn.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <bit>
#include <csignal>
#include <cstdio>
#include <system_error>
#include <typeinfo>

#include "validation/executors/protocol.h"

namespace assay::harness {

inline constexpr const char* no_memory = "the kernel's process ran out of memory";

/// While it is false, an exception is the harness's own.
inline bool is_in_kernel = false;

/// Integers and pointers go in one series of registers, and floats in another. A callee ignores
/// those that it lacks.
inline void call_entry(void* entry, const std::vector<uint64_t>& pointers,
                       const CallRequest& request) {
  std::vector<uint64_t> words;
  std::vector<double> floats;
  for (size_t at = 0; at < pointers.size(); ++at) {
    const BufferMessage& buffer = request.buffers[at];
    if (buffer.passing == Passing::pointer) {
      words.push_back(pointers[at]);
      continue;
    }
    uint64_t bits = 0;
    buffer.content.copy(reinterpret_cast<char*>(&bits), buffer.element_bytes);
    const int64_t spare = 64 - 8 * buffer.element_bytes;
    if (buffer.type.starts_with('i')) bits = static_cast<int64_t>(bits << spare) >> spare;
    buffer.passing == Passing::floating ? floats.push_back(std::bit_cast<double>(bits))
                                        : words.push_back(bits);
  }
  words.insert(words.end(), request.dims.begin(), request.dims.end());
  words.resize(most_arguments);
  floats.resize(most_floats_by_value);
  is_in_kernel = true;
  errno = 0;
  [&]<size_t... word, size_t... real>(std::index_sequence<word...>, std::index_sequence<real...>) {
    using Entry = void(decltype(word)..., decltype(static_cast<double>(real))...);
    reinterpret_cast<Entry*>(entry)(words[word]..., floats[real]...);
  }
  (std::make_index_sequence<most_arguments>(), std::make_index_sequence<most_floats_by_value>());
  is_in_kernel = false;
}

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

/// Ends the process over something that is no fault of the kernel's.
[[noreturn]] inline void lack(const char* what) {
  tell_fault("%s %s", lack_kind, what);
  ::_exit(1);
}

/// For an exception that reaches `main`.
[[noreturn]] inline void die_of(const std::exception& thrown) {
  const auto* system = dynamic_cast<const std::system_error*>(&thrown);
  if (typeid(thrown) == typeid(std::bad_alloc)) lack(no_memory);
  if (system != nullptr && system->code() == std::errc::resource_unavailable_try_again)
    lack("this machine would start no more threads");
  if (!is_in_kernel) lack(thrown.what());
  tell_fault("crash an exception escaped: %s", thrown.what());
  ::_exit(1);
}

/// Replies before any of the user's code runs, and answers the first request by loading it. It
/// exits unless the entry was found.
inline void* load_entry(char** words) {
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  const rlimit no_core{0, 0};
  ::setrlimit(RLIMIT_CORE, &no_core);
  send_reply({});
  if (next_request().finish) ::_exit(0);
  is_in_kernel = true;
  // A function that is never called need not exist.
  void* library = ::dlopen(words[1], RTLD_LAZY | RTLD_GLOBAL);
  is_in_kernel = false;
  void* entry = library != nullptr ? ::dlsym(library, words[2]) : nullptr;
  send_reply(
      {library == nullptr ? ::dlerror() : std::string(entry == nullptr ? no_entry_error : "")});
  if (entry == nullptr) ::_exit(1);
  return entry;
}

}  // namespace assay::harness
