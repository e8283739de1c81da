#include "validation/executors/python_host.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <csignal>
#include <cstring>

#include "support/error.h"
#include "support/process.h"
#include "support/text.h"

namespace assay::harness {

PythonHost::PythonHost(const std::string& path, const std::string& entry, const std::string& loaded,
                       const PythonCaller& caller)
    : loaded_(::open(loaded.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600)) {
  if (loaded_.get() < 0) fail("{}: cannot write: {}", loaded, std::strerror(errno));
  const std::string log = scratch_.file("log");
  write_file(log, {});
  const std::string name = environment("ASSAY_PYTHON", caller.interpreter);
  if (caller.host >= 0) {
    control_.emplace(::fcntl(caller.host, F_DUPFD_CLOEXEC, 0));
  } else {
    const auto python = find_program(name);
    if (!python) throw NoPython("python3 was not found; set ASSAY_PYTHON");
    std::array<int, 2> ends{};
    if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
      fail("cannot start Python: too many open files");
    control_.emplace(ends[0]);
    const Descriptor output(::open(log.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC));
    own_ = spawn({*python, "-m", "assay._host", path, entry}, {}, output.get(),
                 Descriptor(ends[1]).get());
  }
  const auto greeting = answer();
  has_triton_ = greeting == 1;
  if (greeting) return;
  if (own_ != 0) ::kill(-own_, SIGKILL);
  std::string printed = read_file(log, size_t{1} << 30);
  printed.erase(printed.find_last_not_of("\r\n") + 1);
  const std::string cause = printable(printed.substr(printed.rfind('\n') + 1), 400);
  if (own_ != 0 &&
      run_process({find_program(name).value(), "-c", "import assay._host"}, 300).status != 0)
    throw NoPython(fmt::format("{} cannot import assay ({}); set ASSAY_PYTHON", name, cause));
  fail("{} does not load: {}", path, cause);
}

PythonHost::~PythonHost() {
  if (own_ == 0) return;
  ::kill(-own_, SIGKILL);
  assay::wait_for(own_);
}

std::optional<int64_t> PythonHost::answer() {
  constexpr int patience_ms = 300'000;
  pollfd readable{control_->get(), POLLIN, 0};
  int64_t value = 0;
  if (readable.fd < 0 || ::poll(&readable, 1, patience_ms) <= 0 ||
      ::recv(readable.fd, &value, sizeof value, MSG_WAITALL) != sizeof value)
    return std::nullopt;
  return value;
}

pid_t PythonHost::fork(int output, int socket, int capability) {
  const std::array descriptors = {output, socket, loaded_.get()};
  int64_t message = -capability;
  iovec part{&message, sizeof message};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof descriptors)> room{};
  msghdr whole{
      .msg_iov = &part, .msg_iovlen = 1, .msg_control = room.data(), .msg_controllen = room.size()};
  cmsghdr* rights = CMSG_FIRSTHDR(&whole);
  *rights = {CMSG_LEN(sizeof descriptors), SOL_SOCKET, SCM_RIGHTS};
  std::memcpy(CMSG_DATA(rights), descriptors.data(), sizeof descriptors);
  ::sendmsg(control_->get(), &whole, MSG_NOSIGNAL);
  const int64_t child = answer().value_or(0);
  if (child <= 1) fail("the Python process that holds the kernel has gone");
  return static_cast<pid_t>(child);
}

int PythonHost::wait_for(pid_t child) {
  const int64_t message = child;
  ::send(control_->get(), &message, sizeof message, MSG_NOSIGNAL);
  return static_cast<int>(answer().value_or(128 + SIGKILL));
}

}  // namespace assay::harness
