// Turns plain functions that throw into the entry points of the two APIs, which return codes.
// Each file lists the entry points that it implements, for both APIs.
#pragma once

#include <string_view>
#include <vector>

#include "emulator/cuda/state.h"

namespace assay::emulator::cuda {

/// What must hold before a call's work starts.
enum class Precondition {
  any_time,         ///< The few driver calls that work before cuInit.
  in_handler,       ///< Of a signal.
  driver,           ///< cuInit has been called.
  runtime,          ///< A context is made current, and a failure is kept as the last error.
  runtime_passive,  ///< The same, but no context is made.
};

/// Runs `work` under the driver's lock, and passes on what it recorded.
ApiStatus run_call(Precondition api, const std::function<void()>& work) noexcept;

/// The error that cudaGetLastError would return on this thread.
ApiStatus& last_error();

template <Precondition api, auto function>
struct Guarded;

template <Precondition api, class... Parameters, void (*function)(Parameters...)>
struct Guarded<api, function> {
  static ApiStatus call(Parameters... arguments) {
    return run_call(api, [&] { function(arguments...); });
  }
};

struct EntryPoint {
  /// Symbols that share `function`, with spaces between. A caller may pass more arguments than
  /// it takes: that is how hints are ignored. docs/reference/host-api.md lists them.
  std::string_view symbols;
  void* function;
};

template <class PtxFunction>
EntryPoint unguarded(std::string_view symbols, PtxFunction* function) {
  return {symbols, reinterpret_cast<void*>(function)};
}

template <auto function, Precondition api = Precondition::driver>
EntryPoint driver_call(std::string_view symbols) {
  return unguarded(symbols, &Guarded<api, function>::call);
}

template <auto function, Precondition api = Precondition::runtime>
EntryPoint runtime_call(std::string_view symbols) {
  return unguarded(symbols, &Guarded<api, function>::call);
}

/// For advice about caches, placement and profiling, which cannot change a result.
inline void take_hint() { current(); }

std::vector<EntryPoint> allocation_entries();
std::vector<EntryPoint> blas_entries();
std::vector<EntryPoint> capture_entries();
std::vector<EntryPoint> context_entries();
std::vector<EntryPoint> device_entries();
std::vector<EntryPoint> event_entries();
std::vector<EntryPoint> framework_entries();
std::vector<EntryPoint> graph_entries();
std::vector<EntryPoint> hip_entries();
std::vector<EntryPoint> kernel_entries();
std::vector<EntryPoint> launch_entries();
std::vector<EntryPoint> light_blas_entries();
std::vector<EntryPoint> module_entries();
std::vector<EntryPoint> pool_entries();
std::vector<EntryPoint> registration_entries();
std::vector<EntryPoint> status_entries();
std::vector<EntryPoint> stream_entries();
std::vector<EntryPoint> tensor_map_entries();
std::vector<EntryPoint> transfer_entries();

/// HIP's functions that are CUDA's in all but name, each with that name.
std::vector<std::pair<std::string, std::string>> hip_synonyms();

/// A function of any of the APIs, or null.
void* find_entry(std::string_view symbol);

/// The function to run for a program's call to `symbol`. One that we lack is recorded, and fails.
void* resolve(std::string_view symbol);

std::vector<std::string_view> implemented_symbols();

}  // namespace assay::emulator::cuda
