#include "validation/executors/python_host.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <csignal>
#include <cstring>

#include "support/error.h"

namespace assay::harness {

PythonHost::PythonHost(const std::string& path, const std::vector<std::string>& words,
                       const std::string& loaded, const PythonCaller& caller, bool emulates)
    : loaded_(::open(loaded.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600)) {
  if (loaded_.get() < 0) fail("{}: cannot write: {}", loaded, std::strerror(errno));
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    fail("cannot start Python: too many open files");
  control_.emplace(ends[0]);
  process_.emplace("assay._host", words, caller, Descriptor(ends[1]).get(), emulates);
  greeting_ = answer().value_or(-1);
  if (greeting_ >= 0) return;
  process_->wait(path);
  fail("{} does not load: it ends its process", path);
}

std::optional<int64_t> PythonHost::answer() {
  // Loading a file may build its extensions.
  constexpr int patience_ms = 1'800'000;
  pollfd readable{control_->get(), POLLIN, 0};
  int ready = 0;
  while ((ready = ::poll(&readable, 1, patience_ms)) < 0 && errno == EINTR) continue;
  if (ready <= 0) process_->kill();
  int64_t value = 0;
  if (ready <= 0 || ::recv(readable.fd, &value, sizeof value, MSG_WAITALL) != sizeof value)
    return std::nullopt;
  return value;
}

pid_t PythonHost::fork(int output, int socket, bool gives_cuda_tensors) {
  const std::array descriptors = {output, socket, loaded_.get()};
  int64_t message = gives_cuda_tensors ? 1 : 0;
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
