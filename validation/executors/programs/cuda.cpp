// Calls a CUDA or HIP kernel's launcher, with this process's emulator behind the shim
// libraries. Its own arguments are their directory and the target, such as sm_80 or gfx90a.
#include "emulator/cuda/entries.h"
#include "validation/executors/cuda_server.h"
#include "validation/executors/programs/common.h"
#include "validation/executors/programs/tracing.h"

namespace assay::harness {
namespace {

void on_signal(int number, siginfo_t* info, void* /*context*/) {
  if (errno == ENOMEM) lack(no_memory);
  // A device's addresses lie above all of the host's, and the processor does not say which it was.
  if (number == SIGSEGV && info->si_code == SI_KERNEL) {
    tell_fault(
        "%s", "crash the launcher died of a protection fault, as when it follows a device pointer");
  } else {
    tell_fault("crash the launcher died of a signal: %s", ::strsignal(number));
  }
  ::_exit(1);
}

}  // namespace

extern "C" [[gnu::visibility("default")]] void* assay_cuda_resolve(const char* symbol) {
  return emulator::cuda::resolve(symbol);
}

}  // namespace assay::harness

int main(int count, char** words) try {
  using namespace assay::harness;
  if (count != 5) return 2;
  on_fatal_signals(on_signal);
  CudaServer server(words[3], words[4]);
  server.reply_to(channel);
  void* entry = load_entry(words);
  for (CallRequest request = next_request(); !request.finish; request = next_request()) {
    trace.comparisons = request.traces ? &server.comparisons() : nullptr;
    call_entry(entry, server.begin(request), request);
    send_reply(server.end());
  }
  send_reply(CudaServer::idle_lines());
  ::_exit(0);
} catch (const std::exception& thrown) {
  assay::harness::die_of(thrown);
}
