// Calls a CUDA kernel's launcher on a real GPU. Its own argument is CUDA's runtime library.
#include "support/process.h"
#include "validation/executors/device_server.h"
#include "validation/executors/programs/common.h"

namespace assay::harness {
namespace {

void on_signal(int number, siginfo_t* /*info*/, void* /*context*/) {
  tell_fault("crash the launcher died of a signal: %s", ::strsignal(number));
  ::_exit(1);
}

/// The kernel's library was linked without them.
void* open_for_the_kernel(const std::string& library) {
  void* opened = ::dlopen(library.c_str(), RTLD_NOW | RTLD_GLOBAL);
  if (opened == nullptr) lack(::dlerror());
  return opened;
}

}  // namespace
}  // namespace assay::harness

int main(int count, char** words) try {
  using namespace assay;
  using namespace assay::harness;
  if (count != 4) return 2;
  on_fatal_signals(on_signal);
  open_for_the_kernel(environment("ASSAY_LIBCUDA", "libcuda.so.1"));
  void* runtime = open_for_the_kernel(words[3]);
  const auto status_of = [&](const char* name) {
    return reinterpret_cast<int (*)(void*)>(::dlsym(runtime, name))(nullptr);
  };
  const auto name_of_status =
      reinterpret_cast<const char* (*)(int)>(::dlsym(runtime, "cudaGetErrorName"));
  DeviceServer server;
  server.reply_to(channel);
  // This starts the runtime, which may be too new for the driver.
  if (const int status = status_of("cudaFree"); status != 0) lack(name_of_status(status));
  void* entry = load_entry(words);
  for (CallRequest request = next_request(); !request.finish; request = next_request()) {
    call_entry(entry, server.begin(request), request);
    if (const int status = status_of("cudaGetLastError"); status != 0)
      server.stop_for({gpu::cause_of(true, status),
                       fmt::format("the launcher left the error {}", name_of_status(status))});
    send_reply(server.end());
  }
  send_reply({});
  ::_exit(0);
} catch (const std::exception& thrown) {
  assay::harness::die_of(thrown);
}
