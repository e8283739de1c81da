// An emulated GPU: its memory, its PTX modules, and launches that are checked as they run.
// Misuse by the host throws Error; a kernel's faults are findings. One caller at a time.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "emulator/shadow/value.h"
#include "emulator/waivers.h"

namespace assay::emulator {

using Address = uint64_t;

struct AmdTarget;

inline constexpr size_t usual_memory_bytes = size_t{16} << 30;

struct DeviceSettings {
  int compute_capability = 80;     ///< Decides the limits, and which modules load.
  int warp_width = 32;             ///< 32 or 64.
  bool lockstep = false;           ///< Whether program order alone orders the lanes of a warp.
  const AmdTarget* amd = nullptr;  ///< If there is one, it decides the limits instead.
  uint64_t seed = 0;               ///< 0 runs blocks and warps in order; others shuffle them.
  /// The most host threads for one launch, or 0 for one on each core. No result depends on it.
  int threads = 0;
  bool check_races = true;
  bool check_initialization = true;
  size_t finding_limit = 20;  ///< Distinct findings kept for one launch.
  /// Backward branches that warps may take while no block finishes, before a loop that cannot be
  /// proved endless is taken to be so.
  uint64_t loop_budget = uint64_t{1} << 28;
  /// A larger fill, or copy on the device, is held to its bounds and then left undone.
  size_t largest_transfer = SIZE_MAX;
  /// A thread's stack, where recursion or alloca keeps the driver from working out its size.
  size_t stack_bytes = 1 << 10;
  size_t heap_bytes = 8 << 20;  ///< For all that kernels have from malloc at one time.
  size_t memory_bytes = usual_memory_bytes;
  std::vector<Waiver> waivers;
  /// If there is one, it gets the operands of every comparison, minimum and maximum. `site` tells
  /// instructions apart.
  std::function<void(uint64_t site, double left, double right, bool are_floats)> on_comparison;
};

struct ShadowSettings {
  /// The shadow of each constant of this magnitude is too large by the share `nudge`.
  double nudged = 0;
  double nudge = 0;
};

struct SymbolSettings {
  std::vector<symbolic::InputValues> inputs;
  size_t most_steps = 0;  ///< Of single lanes. There may be as many terms.
};

/// What the message says of a launch that has taken more.
inline constexpr std::string_view past_the_limit = "is past the limit on symbolic steps";

/// Elements that lie side by side.
struct SymbolicTensor {
  Kind kind = Kind::f32;
  int element_bytes = 4;
  size_t count = 0;
};

/// `type` is a tensor's, by its name in graph files.
SymbolicTensor symbolic_tensor(std::string_view type, int64_t element_bytes, int64_t bytes);

struct SymbolicTrace {
  std::vector<symbolic::TermNode> nodes;
  std::vector<std::string> texts;
  std::string leak;   ///< Why the terms say nothing, if they do not.
  std::string order;  ///< What let the order of threads decide a value, if anything did.
  size_t steps = 0;
};

struct Limits {
  uint32_t threads_per_block = 1024;
  Dim3 block{1024, 1024, 64};
  Dim3 grid{0x7fffffff, 65535, 65535};
  uint64_t threads_per_axis = UINT64_MAX;  ///< Of a whole grid.
  size_t shared_bytes = 48 << 10;  ///< For a block, static and dynamic, unless its kernel opts in.
  size_t shared_bytes_opt_in = 0;
  size_t shared_bytes_per_multiprocessor = 0;
  size_t constant_bytes = 64 << 10;
  size_t parameter_bytes = 32764;
  uint32_t multiprocessors = 0;
  uint32_t threads_per_multiprocessor = 0;
  uint32_t blocks_per_multiprocessor = 0;
  uint32_t registers_per_multiprocessor = 64 << 10;
  size_t memory_bytes = usual_memory_bytes;
};

Limits limits_of(int compute_capability);
Limits limits_of(const DeviceSettings& settings);

enum class MemoryKind {
  device,    ///< At a made-up address, which the host cannot dereference.
  host,      ///< Pinned or managed: the address is the host's. Its bytes count as initialised.
  variable,  ///< A module's .global or .const variable.
};

struct AllocationOptions {
  std::string name;   ///< For messages.
  size_t offset = 0;  ///< The address is this many bytes past a multiple of 2^32.
  /// Makes the allocation sparse and initialised: a piece is filled when it is first touched.
  std::function<void(size_t offset, std::span<std::byte> piece)> fill;
};

struct Allocation {
  Address address = 0;
  size_t bytes = 0;
  MemoryKind kind = MemoryKind::device;
  std::string name;
};

/// Which of the bytes that the host read had no defined value.
struct Uninitialized {
  size_t bytes = 0;
  size_t first = 0;          ///< The offset of the first, if there are any.
  size_t never_written = 0;  ///< The rest were stored by a kernel, from undefined values.
  std::string origin;        ///< Where such a store was, if one is known: "kernel.cu:12".
};

enum class Definedness : uint8_t {
  never_written,
  stored_undefined,    ///< Undefined bytes were moved here, as a struct's padding is.
  computed_undefined,  ///< The result of arithmetic on an undefined value.
  defined,
};

/// All that an allocation held.
struct Snapshot {
  Address allocation = 0;
  uint64_t fingerprint = 0;
  std::vector<std::byte> data;
  std::vector<Definedness> states;  ///< None if all are defined.
  std::string undefined_origin;
};

struct KernelParameter {
  size_t offset = 0;
  size_t bytes = 0;
};

/// What ptxas reports of a kernel or a function.
struct Resources {
  uint32_t registers = 0;    ///< For each thread of a kernel.
  uint32_t frame_bytes = 0;  ///< Its stack frame.
};

struct PtxFunction;
struct Program;

/// Valid until its module is unloaded.
struct PtxKernel {
  std::string name;
  std::vector<KernelParameter> parameters;
  size_t parameter_bytes = 0;
  size_t static_shared_bytes = 0;
  size_t local_bytes = 0;
  uint32_t max_threads = 0;  ///< From .maxntid; 0 if there is none.
  std::optional<Dim3> required_block;
  Program* program = nullptr;
  PtxFunction* function = nullptr;
  uint32_t registers = 0;  ///< For each thread; 0 until `Device::set_resources` gives them.
  std::optional<Dim3> required_cluster;
};

/// The largest block that the kernel's registers allow.
uint32_t threads_within_registers(const Limits& limits, const PtxKernel& kernel);

/// A handle, valid until it is unloaded.
struct Module {
  Program* program = nullptr;
};

/// Which bytes a launch's report lists. It needs the check for races.
enum class Tracing : uint8_t {
  nothing,
  writes,  ///< And reads of host memory. Of other reads, only the allocations.
  all,
};

struct GridLaunch {
  Dim3 grid;
  Dim3 block;
  size_t dynamic_shared_bytes = 0;
  std::vector<std::byte> parameters;  ///< Laid out as Kernel::parameters says.
  /// The most dynamic shared memory that the kernel opted in to, if it did.
  std::optional<size_t> dynamic_shared_limit;
  bool cooperative = false;       ///< All blocks must fit at once, and may use grid.sync().
  std::vector<Dim3> only_blocks;  ///< If there are any, no other block of the grid runs.
  Tracing tracing = Tracing::nothing;
  /// A programmatic dependent launch: it may start before the kernel ahead of it has finished.
  /// Its report marks the accesses that are `early`.
  bool dependent = false;
  /// If the grid would take more warp instructions, only a sample of its blocks runs. That needs
  /// the tracing of writes. 0 for no limit.
  uint64_t instruction_budget = 0;
  std::optional<Dim3> cluster;  ///< In blocks. The kernel may give it instead.
  bool allows_large_clusters = false;
};

inline constexpr uint32_t most_portable_cluster_blocks = 8;
inline constexpr uint32_t most_cluster_blocks = 16;

/// Parameter bytes from one pointer for each parameter, as cuLaunchKernel takes them.
std::vector<std::byte> pack_parameters(const PtxKernel& kernel, const void* const* values);

class Device {
 public:
  explicit Device(const DeviceSettings& settings = {});
  ~Device();
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;

  /// May be changed between launches.
  [[nodiscard]] DeviceSettings& settings();
  [[nodiscard]] Limits limits() const;

  /// Uninitialised, with nothing near either end. No address is ever handed out twice.
  Address allocate(size_t bytes, AllocationOptions options = {});
  /// Lets kernels reach the caller's memory, at its own address, until it is freed.
  Address map_host(void* memory, size_t bytes, std::string name = "");
  /// Throws on a double free, and on an address that does not start an allocation.
  void free(Address address);
  /// The live allocation that holds `address`.
  [[nodiscard]] std::optional<Allocation> find(Address address) const;
  /// Whether `address` is in the range that `allocate` draws from, live or not.
  [[nodiscard]] static bool is_device_address(Address address);
  [[nodiscard]] size_t allocated_bytes() const;

  // These throw unless each range lies within one live allocation.
  void write(Address to, const void* from, size_t bytes);
  Uninitialized read(void* to, Address from, size_t bytes);
  /// Repeats `pattern` over `bytes` bytes.
  void fill(Address to, std::span<const std::byte> pattern, size_t bytes);
  /// Undefined bytes stay undefined.
  void copy(Address to, Address from, size_t bytes);
  [[nodiscard]] uint64_t transfers_left_undone() const;
  /// One for each byte. Host memory counts as defined again when the next launch starts.
  [[nodiscard]] std::vector<Definedness> definedness(Address address, size_t bytes) const;
  [[nodiscard]] bool is_defined(Address address, size_t bytes);
  /// Messages about those that are undefined name the store that left such bytes at `source`.
  void set_definedness(Address address, std::span<const Definedness> states,
                       std::optional<Address> source = std::nullopt);
  void define(Address address, size_t bytes);
  /// The bytes themselves, for work that the host does in the device's place.
  std::byte* data(Address address, size_t bytes, bool writes);
  /// The pieces of 4,096 bytes that have a defined byte, by their numbers.
  [[nodiscard]] std::vector<size_t> pages_written(Address allocation) const;
  /// A hash of an allocation's bytes and their definedness. It is kept until they change.
  uint64_t fingerprint(Address allocation);
  [[nodiscard]] bool has_fingerprint(Address allocation) const;
  Snapshot save(Address allocation);
  void restore(const Snapshot& snapshot);
  /// Makes bytes uninitialised again, and keeps their values.
  void poison(Address address, size_t bytes);
  /// While it is set, a kernel's store into the allocation at `address` is a finding.
  void set_read_only(Address address, bool read_only);

  /// From now on, notes which of the allocation's bytes kernels read.
  void watch_reads(Address allocation);
  /// A 1 for each byte that they have read since. It ends the watch.
  std::string take_reads(Address allocation);

  /// Launches keep shadow values until `stop_shadows`, and are many times slower. They must not be
  /// checked for races, since such a launch may be run again.
  void start_shadows(const ShadowSettings& settings);
  void stop_shadows();
  /// The allocation holds inputs of this kind, and no results that the host may have rounded.
  void take_as_exact(Address allocation, Kind kind);
  [[nodiscard]] Shadowed shadow_at(Address address, Kind kind) const;
  /// In the order of the bits of `Shadowed::losses`.
  [[nodiscard]] std::vector<PrecisionLoss> precision_losses() const;
  [[nodiscard]] std::vector<KernelConstant> constants_seen() const;

  /// Launches build terms until `stop_symbols`. One that cannot ends as unsupported. What they
  /// leave in memory means nothing where it has a term. These throw symbolic::TooManyTerms.
  void start_symbols(const SymbolSettings& settings);
  /// The elements become those of the input with this number.
  void take_as_symbols(Address start, const SymbolicTensor& tensor, uint32_t number);
  std::vector<symbolic::Term> terms_at(Address start, const SymbolicTensor& tensor);
  SymbolicTrace stop_symbols();

  /// Throws on malformed PTX. A kernel's body is decoded when the kernel is first asked for.
  Module load(std::string ptx, std::string name = "module.ptx");
  void unload(Module module);
  [[nodiscard]] std::vector<std::string> kernel_names(Module module) const;
  /// Null if there is none of that name. Throws if its body is malformed.
  const PtxKernel* kernel(Module module, std::string_view name);
  /// By the symbol of a kernel or a function. It also holds for kernels already asked for.
  void set_resources(Module module, std::string_view symbol, Resources resources);
  [[nodiscard]] std::optional<Allocation> variable(Module module, std::string_view name) const;
  /// Source lines of the kernels asked for so far, of which no instruction has run in any of them.
  [[nodiscard]] std::vector<SourceLine> lines_never_run(const std::vector<Module>& modules) const;

  /// How many blocks of this shape one multiprocessor holds.
  [[nodiscard]] uint32_t resident_blocks(const PtxKernel& kernel, uint32_t threads,
                                         size_t dynamic_shared_bytes) const;

  /// Runs to the end. Launches are ordered, as on one stream.
  LaunchReport launch(const PtxKernel& kernel, const GridLaunch& launch);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace assay::emulator
