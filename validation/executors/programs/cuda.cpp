// Calls a CUDA or HIP kernel's launcher, with this process's emulator behind the shim
// libraries. Its own arguments are their directory and the target, such as sm_80 or gfx90a.
#include <fmt/core.h>

#include <set>

#include "emulator/amd.h"
#include "emulator/cuda/api/streams.h"
#include "emulator/cuda/entries.h"
#include "validation/executors/programs/common.h"

namespace assay::harness {
namespace {

using namespace emulator;

/// Of a sparse call: 240 MiB that it may touch, and what it sends back of each buffer.
constexpr size_t most_pages = 60'000;
constexpr size_t most_pages_sent = 2048;

/// Up to three from each end of each axis, the last first. Fewer where each has much to do.
std::vector<Dim3> blocks_at_the_ends(Dim3 grid, int64_t largest_buffer) {
  const double share = static_cast<double>(largest_buffer) / static_cast<double>(grid.count());
  const uint32_t depth =
      share > 1 << 18 || grid.count() > std::max({grid.x, grid.y, grid.z}) ? 1 : 3;
  const auto ends = [&](uint32_t extent) {
    std::set<uint32_t, std::greater<>> chosen;
    for (uint32_t step = 0; step < std::min(depth, extent); ++step)
      chosen.insert({step, extent - 1 - step});
    return chosen;
  };
  std::vector<Dim3> blocks;
  for (const uint32_t z : ends(grid.z)) {
    for (const uint32_t y : ends(grid.y)) {
      for (const uint32_t x : ends(grid.x)) blocks.push_back({x, y, z});
    }
  }
  if (share > 1 << 22) blocks.resize(1);
  return blocks;
}

class Server {
 public:
  Reply serve(void* entry, const CallRequest& request) {
    request_ = &request;
    reply_ = {};
    pages_touched_ = 0;
    may_be_stale_ = false;
    cuda::enter_runtime();
    DeviceSettings& settings = device().settings();
    settings.seed = request.sparse ? 0 : request.schedule;
    settings.check_races = !request.sparse;
    settings.loop_budget = request.loop_budget;
    settings.largest_transfer = request.sparse ? 16 << 20 : SIZE_MAX;
    held_.resize(request.buffers.size());
    std::vector<uint64_t> pointers;
    for (size_t i = 0; i < held_.size(); ++i) {
      place(held_[i], request.buffers[i]);
      pointers.push_back(held_[i].address + request.buffers[i].origin);
    }
    call_entry(entry, pointers, request.dims);
    cuda::finish(cuda::primary_context());
    if (device().transfers_left_undone() > 0) reply_.extent = Completion::faults_only;
    for (size_t i = 0; i < held_.size(); ++i)
      reply_.buffers.push_back(contents_of(held_[i], request.buffers[i]));
    request_ = nullptr;
    return std::move(reply_);
  }

  /// The launcher may exit as soon as it sees an error, so the first problem is told at once.
  void observe(const Activity& activity) {
    const bool sparse = request_ != nullptr && request_->sparse;
    for (const Fault& finding : activity.findings) {
      if (sparse && !is_sure(finding.kind)) end({.extent = Completion::abandoned});
      end({.fault_kind = std::string(name(finding.kind)),
           .fault = finding.message,
           .extent = reply_.extent});
    }
    for (const UnsupportedFeature& lack : activity.unsupported)
      end({.unsupported = lack.message, .instruction = lack.instruction});
    for (const std::string& note : activity.notes) {
      if (sparse && (note == out_of_memory_note || reply_.extent != Completion::whole))
        may_be_stale_ = true;
      if (!sparse && told_.insert(note).second) reply_.notes.push_back(note);
    }
    for (const KernelRun& run : activity.kernels) count(run.counters);
  }

  void adjust(GridLaunch& launch) {
    if (request_ == nullptr) return;
    // It may read what the blocks that were left out would have written.
    if (reply_.extent != Completion::whole) reply_.extent = Completion::faults_only;
    if (device().transfers_left_undone() > 0) may_be_stale_ = true;
    const bool is_valid = launch.grid.count() > 0;
    if (!request_->few_blocks || !is_valid) return;
    launch.only_blocks = blocks_at_the_ends(launch.grid, request_->walked_bytes);
    if (request_->last_block_only) launch.only_blocks.resize(1);
    if (launch.only_blocks.size() < launch.grid.count() && reply_.extent == Completion::whole)
      reply_.extent = Completion::some_blocks;
  }

  static Reply idle_lines() {
    Reply reply;
    cuda::driver().modules.for_each([&](const cuda::LoadedModule& loaded) {
      Device& owner = *loaded.context->device;
      for (const std::string& kernel : owner.kernel_names(loaded.module))
        owner.kernel(loaded.module, kernel);
      for (const SourceLine& line : owner.lines_never_run(loaded.module))
        reply.idle_lines.push_back({line.file, line.line});
    });
    return reply;
  }

 private:
  /// An allocation stays from call to call while it fits, as under a caching allocator.
  struct Held {
    Address address = 0;
    int64_t bytes = 0;
    int64_t offset = 0;
    std::set<int64_t> pages;  ///< That a sparse call touched.
  };

  static Device& device() { return *cuda::primary_context().device; }

  [[noreturn]] static void end(Reply reply) {
    send_reply(std::move(reply));
    ::_exit(0);
  }

  /// Whether the blocks that were left out could not have prevented such a finding.
  [[nodiscard]] bool is_sure(FaultKind kind) const {
    if (kind == FaultKind::timeout) return false;
    if (reply_.extent == Completion::whole && !may_be_stale_) return true;
    return !may_be_stale_ &&
           (kind == FaultKind::invalid_launch || kind == FaultKind::out_of_bounds ||
            kind == FaultKind::misaligned || kind == FaultKind::input_modified);
  }

  void count(const Counters& counters) {
    // A wave of 64 takes the time of two warps.
    reply_.instructions += counters.warp_instructions * device().settings().warp_width / 32;
    if (reply_.extent == Completion::whole) return;
    for (const InstructionCounters& each : counters.instructions) {
      const bool combines =
          each.instruction.starts_with("atom") || each.instruction.starts_with("red");
      if (!combines || each.memory.global_requests == 0) continue;
      reply_.extent = Completion::faults_only;
      may_be_stale_ = true;
    }
  }

  void place(Held& held, const BufferMessage& buffer) {
    const int64_t offset = static_cast<uint32_t>(buffer.offset - buffer.origin);
    if (held.address == 0 || held.bytes != buffer.bytes || held.offset != offset ||
        request_->sparse) {
      if (held.address != 0) device().free(held.address);
      AllocationOptions options{buffer.name, static_cast<size_t>(offset)};
      if (request_->sparse) {
        options.fill = [this, &held, &buffer](size_t at, std::span<std::byte> piece) {
          if (++pages_touched_ > most_pages) end({.extent = Completion::abandoned});
          held.pages.insert(static_cast<int64_t>(at) / page_bytes);
          std::memcpy(piece.data(), &buffer.content[at % buffer.content.size()], piece.size());
        };
      }
      held = {device().allocate(buffer.bytes, options), buffer.bytes, offset};
    }
    device().set_read_only(held.address, buffer.access == Direction::read);
    if (request_->sparse) return;
    device().write(held.address, buffer.content.data(), buffer.bytes);
    if (buffer.access == Direction::write) device().poison(held.address, buffer.bytes);
  }

  [[nodiscard]] Contents contents_of(const Held& held, const BufferMessage& buffer) const {
    if (request_->sparse)
      return buffer.access == Direction::read ? Contents{} : pages_of(held, buffer);
    std::string bytes(buffer.bytes, '\0');
    const Uninitialized undefined = device().read(bytes.data(), held.address, bytes.size());
    if (buffer.access == Direction::read) {
      if (bytes == buffer.content) return {};
      end({.fault_kind = "input_modified",
           .fault = fmt::format("the launcher fills or copies into {}, which is an input",
                                buffer.name)});
    }
    Contents contents{{{0, std::move(bytes)}}, "", undefined.origin};
    const std::vector<Definedness> states = device().definedness(held.address, buffer.bytes);
    contents.definedness.assign(reinterpret_cast<const char*>(states.data()), states.size());
    return contents;
  }

  static Contents pages_of(const Held& held, const BufferMessage& buffer) {
    std::vector<int64_t> pages(held.pages.begin(), held.pages.end());
    if (pages.size() > most_pages_sent)
      pages.erase(pages.begin() + most_pages_sent / 2, pages.end() - most_pages_sent / 2);
    std::set<int64_t> sent(pages.begin(), pages.end());
    sent.insert(buffer.wanted_pages.begin(), buffer.wanted_pages.end());
    Contents contents;
    for (const int64_t page : sent) {
      const int64_t offset = page * page_bytes;
      std::string bytes(std::min(page_bytes, buffer.bytes - offset), '\0');
      device().read(bytes.data(), held.address + offset, bytes.size());
      contents.pieces.push_back({offset, std::move(bytes)});
    }
    return contents;
  }

  const CallRequest* request_ = nullptr;
  Reply reply_;
  std::vector<Held> held_;
  std::set<std::string> told_;
  size_t pages_touched_ = 0;
  bool may_be_stale_ = false;  ///< Memory holds defined values that a whole run would have changed.
};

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

void host(Server& server, const std::string& directory, const std::string& target) {
  // Loaded first, they stand for any library of the same name.
  const auto open = [&](const char* name, int scope) {
    void* opened = ::dlopen(fmt::format("{}/{}", directory, name).c_str(), RTLD_NOW | scope);
    if (opened == nullptr) lack(::dlerror());
    return opened;
  };
  open("libcudart.so.13", RTLD_GLOBAL);
  open("libcudart.so.12", RTLD_LOCAL);
  void* library = open("libcuda.so.1", RTLD_GLOBAL);
  if (target.starts_with("sm_")) {
    cuda::driver().settings.compute_capability = std::stoi(target.substr(3));
  } else {
    open("libassay_hip.so.1", RTLD_GLOBAL);
    cuda::driver().settings = settings_for(amd_target(target));
  }
  cuda::driver().hosting = {
      .observe = [&server](const Activity& activity, bool) { server.observe(activity); },
      .exported = [library](const std::string& symbol) { return ::dlsym(library, symbol.c_str()); },
      .adjust = [&server](GridLaunch& launch) { server.adjust(launch); }};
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
  Server server;
  host(server, words[3], words[4]);
  void* entry = load_entry(words);
  for (CallRequest request = next_request(); !request.finish; request = next_request())
    send_reply(server.serve(entry, request));
  send_reply(Server::idle_lines());
  ::_exit(0);
} catch (const std::exception& thrown) {
  assay::harness::die_of(thrown);
}
