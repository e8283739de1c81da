#include "emulator/cuda/entries.h"

#include <algorithm>
#include <new>
#include <utility>

#include "emulator/cuda/api/streams.h"
#include "emulator/cuda/embedded.h"
#include "support/error.h"

namespace assay::emulator::cuda {
namespace {

ApiStatus attempt(Precondition api, const std::function<void()>& work) {
  try {
    if (api == Precondition::driver) require(driver().initialized, ApiStatus::not_initialized);
    if (api == Precondition::runtime) enter_runtime();
    work();
    return ApiStatus::success;
  } catch (const ApiFailure& failure) {
    return failure.status;
  } catch (const std::exception& problem) {
    // Our own failure, such as running out of memory in a launch, must never read as a pass.
    current_activity().unsupported.push_back(
        {.message = fmt::format("the emulator failed: {}", problem.what())});
    return ApiStatus::unknown;
  }
}

/// Adds the framework's own line to each message.
void tell_listener(Hosting::Listener listener, Activity& activity) {
  const auto tell = [&](bool is_finding, std::string& message) {
    std::array<char, 1024> place{};
    without_the_lock([&] { listener(is_finding, message.c_str(), place.data(), place.size()); });
    message += place.data();
  };
  for (Fault& finding : activity.findings) tell(true, finding.message);
  for (UnsupportedFeature& lack : activity.unsupported) tell(false, lack.message);
}

/// `may_call_back` is false in a signal's handler.
void pass_on_activity(bool may_call_back) {
  DriverState& state = driver();
  if (!state.hosting) return;
  const Hosting& hosting = *state.hosting;
  const bool waited = std::exchange(state.waited, false);
  std::vector<Activity> all;
  bool has_faulted = false;
  state.contexts.for_each([&](Context& context) {
    all.push_back(std::exchange(context.activity, {}));
    has_faulted |= context.deferred != ApiStatus::success;
  });
  all.push_back(std::exchange(state.activity, {}));
  for (Activity& activity : all) {
    if (state.is_spoiled) activity.findings.clear();
    state.is_spoiled |= !activity.unsupported.empty();
  }
  state.is_spoiled |= has_faulted;
  if (hosting.listener != nullptr && may_call_back) {
    Activity earlier{.findings = std::exchange(state.untold, {})};
    tell_listener(hosting.listener, earlier);
  }
  for (Activity& activity : all) {
    if (hosting.listener != nullptr && may_call_back) {
      tell_listener(hosting.listener, activity);
    } else if (hosting.listener != nullptr) {
      state.untold.insert(state.untold.end(), activity.findings.begin(), activity.findings.end());
    }
    const bool is_last = &activity == &all.back();
    hosting.observe(std::move(activity), waited && is_last);
  }
}

/// The newest form of `name` that a program written for `version` expects.
std::string versioned(const std::string& name, int version) {
  struct Revision {
    std::string_view name;
    std::string_view suffix;
    int since;
  };
  static constexpr std::array<Revision, 11> later_revisions{{
      {"cuCtxCreate", "_v4", 12050},
      {"cuCtxCreate", "_v3", 11040},
      {"cuCtxGetDevice", "_v2", 13000},
      {"cuCtxSynchronize", "_v2", 13000},
      {"cuGetProcAddress", "_v2", 12000},
      {"cuMemAdvise", "_v2", 12020},
      {"cuMemPrefetchAsync", "_v2", 12020},
      {"cuStreamBeginCapture", "_v2", 10010},
      {"cuStreamGetCaptureInfo", "_v3", 12030},
      {"cuStreamGetCaptureInfo", "_v2", 11030},
      {"cuStreamGetCtx", "_v2", 12050},
  }};
  for (const Revision& revision : later_revisions) {
    if (revision.name != name) continue;
    if (version >= revision.since) return name + std::string(revision.suffix);
    if (revision.suffix == "_v2") return name;
  }
  return find_entry(name + "_v2") != nullptr ? name + "_v2" : name;
}

void look_up(const char* name, void** function, int version, uint64_t flags, int* outcome) {
  constexpr uint64_t for_own_streams = 2;
  const std::string symbol = versioned(&at(name), version);
  const bool own = flags == for_own_streams || (flags == 0 && means_own_stream());
  const auto& hosting = driver().hosting;
  at(function) = hosting ? hosting->exported(symbol + (own ? "_ptsz" : "")) : driver_entry(symbol);
  offer(outcome, *function == nullptr ? 1 : 0);
}

void look_up_or_fail(const char* name, void** function, int version, uint64_t flags) {
  look_up(name, function, version, flags, nullptr);
  require(*function != nullptr, ApiStatus::not_found);
}

void look_up_newest(const char* name, void** function, uint64_t flags, int* outcome) {
  look_up(name, function, api_version, flags, outcome);
}

/// NVIDIA's libraries talk to its driver through undocumented tables. Its compilers do without.
void get_export_table(const void** /*table*/, const char* uuid) {
  constexpr std::string_view runtimes =
      "\x6b\xd5\xfb\x6c\x5b\xf4\xe7\x4a\x89\x87\xd9\x39\x12\xfd\x9d\xf9";
  require(std::string_view(&at(uuid), runtimes.size()) == runtimes, ApiStatus::not_found);
  lack(
      "NVIDIA's own CUDA runtime is linked into the program, or into a library that it uses (as in "
      "cuDNN), and cannot run on the emulator; build with `nvcc -cudart shared`");
}

std::vector<EntryPoint> lookup_entries() {
  return {
      driver_call<look_up_or_fail, Precondition::any_time>("cuGetProcAddress"),
      driver_call<look_up, Precondition::any_time>("cuGetProcAddress_v2"),
      driver_call<get_export_table, Precondition::any_time>("cuGetExportTable"),
      runtime_call<look_up>("cudaGetDriverEntryPointByVersion"),
      runtime_call<look_up_newest>("cudaGetDriverEntryPoint"),
  };
}

/// These forms differ from the plain ones only in which default stream they mean.
bool is_per_thread(std::string_view symbol) {
  return symbol.ends_with("_ptsz") || symbol.ends_with("_ptds");
}

using Table = std::unordered_map<std::string_view, void*>;

const Table& table() {
  static const Table* const entries = [] {
    auto* all = new Table;
    for (const auto list :
         {allocation_entries, blas_entries,    light_blas_entries, framework_entries,
          capture_entries,    context_entries, device_entries,     event_entries,
          graph_entries,      hip_entries,     kernel_entries,     launch_entries,
          lookup_entries,     module_entries,  pool_entries,       registration_entries,
          status_entries,     stream_entries,  tensor_map_entries, transfer_entries}) {
      for (auto [symbols, function] : list()) {
        while (!symbols.empty()) {
          const size_t length = std::min(symbols.find(' '), symbols.size());
          ensure(all->emplace(symbols.substr(0, length), function).second,
                 "a symbol has one entry");
          symbols.remove_prefix(std::min(length + 1, symbols.size()));
        }
      }
    }
    // Like the table, it is never destroyed.
    static const auto* const synonyms = new auto(hip_synonyms());
    for (const auto& [name, meaning] : *synonyms) all->emplace(name, all->at(meaning));
    return all;
  }();
  return *entries;
}

}  // namespace

ApiStatus run_call(Precondition api, const std::function<void()>& work) noexcept {
  const std::lock_guard lock(driver().mutex);
  const ApiStatus status = attempt(api, work);
  pass_on_activity(api != Precondition::in_handler);
  const bool is_runtime = api == Precondition::runtime || api == Precondition::runtime_passive;
  if (is_runtime && status != ApiStatus::success && status != ApiStatus::not_ready)
    last_error() = status;
  return status;
}

ApiStatus& last_error() {
  thread_local ApiStatus status = ApiStatus::success;
  return status;
}

void* find_entry(std::string_view symbol) {
  if (is_per_thread(symbol)) symbol.remove_suffix(5);
  const auto found = table().find(symbol);
  return found == table().end() ? nullptr : found->second;
}

void* resolve(std::string_view symbol) {
  means_own_stream() = is_per_thread(symbol);
  if (void* function = find_entry(symbol)) return function;
  const bool of_runtime = symbol.find("cuda") != std::string_view::npos;
  run_call(of_runtime ? Precondition::runtime_passive : Precondition::any_time,
           [&] { lack(fmt::format("{} is not emulated", symbol)); });
  return reinterpret_cast<void*>(+[] { return ApiStatus::not_supported; });
}

std::vector<std::string_view> implemented_symbols() {
  std::vector<std::string_view> symbols;
  for (const auto& entry : table()) symbols.push_back(entry.first);
  return symbols;
}

}  // namespace assay::emulator::cuda
