// The objects behind CUDA's handles, and the one Driver that owns them.
// It is global because the API is: its functions take no argument that could carry it.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <unordered_map>
#include <vector>

#include "emulator/cuda/abi.h"
#include "emulator/cuda/activity.h"
#include "emulator/cuda/checks/hazards.h"
#include "emulator/cuda/repeats.h"
#include "emulator/device.h"

namespace assay::emulator::cuda {

/// Thrown to end a call with a code.
struct ApiFailure {
  ApiStatus status;
};

inline void require(bool holds, ApiStatus otherwise = ApiStatus::invalid_value) {
  if (!holds) throw ApiFailure{otherwise};
}

/// What a caller's pointer refers to.
template <class Value>
Value& at(Value* pointer) {
  require(pointer != nullptr);
  return *pointer;
}

/// For results that the caller may decline with a null pointer.
template <class Value, class Given>
void offer(Value* pointer, const Given& value) {
  if (pointer != nullptr) *pointer = value;
}

inline void* pointer_to(Address address) {
  return reinterpret_cast<void*>(
      address);  // NOLINT(performance-no-int-to-ptr): the API mixes them.
}

/// Owns objects whose addresses the program holds, so that a stale one is an error and no crash.
template <class Object>
class Handles {
 public:
  template <class... Arguments>
  Object* make(Arguments&&... arguments) {
    std::unique_ptr<Object> object(new Object{std::forward<Arguments>(arguments)...});
    Object* handle = object.get();
    objects_.emplace(handle, std::move(object));
    return handle;
  }

  [[nodiscard]] Object* find(const void* handle) const {
    const auto found = objects_.find(handle);
    return found == objects_.end() ? nullptr : found->second.get();
  }

  Object& get(const void* handle, ApiStatus otherwise = ApiStatus::invalid_handle) const {
    Object* object = find(handle);
    require(object != nullptr, otherwise);
    return *object;
  }

  void erase(const void* handle) {
    auto entry = objects_.extract(handle);
    require(!entry.empty(), ApiStatus::invalid_handle);
    // Its address is held back for a while, or the next object would make the handle valid again.
    Object* object = entry.mapped().release();
    std::destroy_at(object);
    retired_.emplace_back(object, [](void* memory) { ::operator delete(memory); });
    if (retired_.size() > 1024) retired_.pop_front();
  }

  template <class Predicate>
  void erase_if(Predicate predicate) {
    std::vector<const void*> chosen;
    for (const auto& [handle, object] : objects_) {
      if (predicate(*object)) chosen.push_back(handle);
    }
    for (const void* handle : chosen) erase(handle);
  }

  template <class Action>
  void for_each(Action action) const {
    for (const auto& entry : objects_) action(*entry.second);
  }

 private:
  std::unordered_map<const void*, std::unique_ptr<Object>> objects_;
  std::deque<std::unique_ptr<void, void (*)(void*)>> retired_;
};

enum class Allocator { device, managed, pinned, registered };

/// The flag of cudaHostRegister that keeps the device from writing.
inline constexpr unsigned registered_read_only = 8;

struct Pool;

/// An allocation that the program made.
struct ApiAllocation {
  Allocator allocator = Allocator::device;
  unsigned flags = 0;
  std::shared_ptr<void> host_pages;
  Pool* pool = nullptr;
  std::weak_ptr<void> graphs;  ///< Lives as long as a graph that makes it at each launch.
  bool is_freed = false;       ///< It is kept only for those graphs.
};

struct Context {
  std::unique_ptr<Device> device;
  unsigned flags = 0;
  ApiStatus sticky =
      ApiStatus::success;  ///< After a kernel's fault, every call fails until a reset.
  ApiStatus deferred = ApiStatus::success;  ///< Under a framework, only the next wait fails.
  std::map<Address, ApiAllocation> buffers;
  uint64_t allocations_made = 0;
  std::map<DeviceLimit, size_t> limits;  ///< Those that are not among the device's settings.
  bool has_used_heap = false;
  bool has_printed = false;
  Stream* default_stream = nullptr;
  std::map<std::thread::id, Stream*> own_streams;
  bool has_had_streams = false;  ///< Other than the legacy default one.
  Clock all_work;
  Clock blocking_work;  ///< All that the legacy default stream waits for.
  Hazards hazards;
  Repeats repeats;
  Activity activity;
};

struct CodeLibrary;
struct LoadedModule;
struct ModuleKernel;

/// A kernel or a variable of a library.
struct Symbol {
  CodeLibrary* library = nullptr;
  std::string name;
};

/// Device code that belongs to no context. It is loaded into each that uses it.
struct CodeLibrary {
  std::string name;
  std::vector<std::string_view> images;              ///< Several are linked together.
  std::shared_ptr<std::vector<std::string>> copies;  ///< Unless they lie in a loaded program.
  std::string ptx;                                   ///< Of its one cubin, if that is known.
  std::map<const Context*, LoadedModule*> modules;
  std::map<std::string, Symbol*> kernels;
  std::map<void**, std::string> managed_pointers;  ///< The host's pointers to managed variables.
};

struct LoadedModule {
  Context* context = nullptr;
  CodeLibrary* library = nullptr;
  Module module;
  int architecture = 0;   ///< Of its PTX.
  bool triggers = false;  ///< Some kernel of it may let a dependent launch start.
  std::map<std::string, ModuleKernel*> kernels;
};

struct ModuleKernel {
  LoadedModule* module = nullptr;
  const PtxKernel* kernel = nullptr;
  std::optional<size_t> dynamic_shared_limit;
  int carveout = -1;
  Dim3 cluster{0, 0, 0};  ///< That the program has set for it.
  bool allows_large_clusters = false;
};

struct Work {
  std::function<StreamOperation()> run;
  NodeKind kind = NodeKind::empty;
};

struct GraphNode {
  Work work;
  std::vector<size_t> after;
  std::optional<size_t> start;  ///< Of a child graph: the node that all of its own come after.
  bool is_inner = false;        ///< It belongs to a child graph.
};

struct WorkGraph;

struct NodeHandle {
  WorkGraph* graph = nullptr;
  size_t number = 0;
};

struct WorkGraph {
  std::vector<GraphNode> nodes;
  std::map<size_t, NodeHandle*> handles;
  // The rest is for an executable graph.
  const WorkGraph* original = nullptr;
  std::vector<size_t> order;
  std::vector<StreamLine> lines;  ///< By node.
  Clock last_launch;
};

/// A graph that is still being captured.
struct Capture {
  Stream* origin = nullptr;
  CaptureMode mode = CaptureMode::global;
  std::thread::id thread;
  uint64_t id = 0;
  bool invalidated = false;
  std::vector<NodeHandle*> last_told;  ///< What a query's answer points to.
  WorkGraph* graph = nullptr;          ///< Each node comes after earlier ones only.
};

/// What a stream's next work would come after, or what an event stands for.
struct StreamPosition {
  Clock clock;
  Capture* capture = nullptr;
  std::vector<size_t> nodes;  ///< Of the capture.
  Clock not_ready;            ///< What the last query that failed had asked about.
};

struct Stream {
  Context* context = nullptr;
  StreamLine line = 0;
  std::string name;
  uint64_t id = 0;
  unsigned flags = 0;
  int priority = 0;
  StreamPosition position;
};

struct Event {
  Context* context = nullptr;
  unsigned flags = 0;
  std::optional<double> seconds;
  bool was_captured = false;  ///< Its last record went into a capture, which may have ended.
  StreamPosition position;
};

struct Pool {
  bool on_host = false;
  std::map<int, uint64_t> attributes;
  uint64_t bytes = 0;
  uint64_t most_bytes = 0;
};

/// How the libraries behave under a whole program, as opposed to assay's own host code.
struct Hosting {
  /// Takes each context's activity after every call. `waited` says that the call synchronised.
  std::function<void(Activity activity, bool waited)> observe;
  /// The address of a function of the shim libcuda.so.1, implemented or not.
  std::function<void*(const std::string& symbol)> exported;
  /// If there is one, it sees each launch before it runs.
  std::function<void(GridLaunch&)> adjust;
  bool target_is_fixed = false;  ///< If not, it rises to what the program's PTX needs.
  bool skips_repeats = false;
  /// A framework's. It hears of each finding or lack, and writes which of its lines is running.
  /// With one, a fault leaves the context usable: frameworks abort if they cannot free memory.
  using Listener = void (*)(bool is_finding, const char* message, char* place, size_t room);
  Listener listener = nullptr;
};

struct DriverState {
  std::recursive_mutex mutex;
  bool initialized = false;
  DeviceSettings settings;  ///< For new contexts.
  std::optional<Hosting> hosting;
  Activity activity;  ///< Of calls made with no context.
  bool waited = false;
  /// Work has been left undone, so later faults may be no more than its consequences.
  bool is_spoiled = false;
  std::vector<Fault> untold;  ///< Found in a signal's handler, where no listener may be called.

  Handles<Context> contexts;
  Context* primary = nullptr;
  int primary_uses = 0;
  bool runtime_uses_primary = false;
  Handles<CodeLibrary> libraries;
  Handles<Symbol> library_kernels;
  std::unordered_map<const void*, Symbol> stubs;    ///< By the host's address for a kernel.
  std::unordered_map<const void*, Symbol> shadows;  ///< By the host's address for a variable.
  Handles<LoadedModule> modules;
  Handles<ModuleKernel> kernels;
  Handles<Stream> streams;
  uint64_t streams_made = 0;
  Timeline timeline;
  Handles<Event> events;
  Handles<Capture> captures;
  uint64_t captures_made = 0;
  Handles<WorkGraph> graphs;
  Handles<NodeHandle> nodes;
  Handles<Pool> pools;
  Pool* default_pool = nullptr;
  Pool* current_pool = nullptr;
};

/// Never destroyed, since programs free device memory from their own static destructors.
DriverState& driver();

/// This thread's current context, if it has a live one.
Context* current_or_null();

/// The same, for a call that needs it. Fails if there is none, or if a kernel faulted in it.
Context& current();

/// Makes the primary context current if none is, as every call to the runtime does.
void enter_runtime();

Context& primary_context();

/// Makes the primary context current while it lives, if no other is.
class TemporaryContext {
 public:
  TemporaryContext();
  ~TemporaryContext();
  TemporaryContext(const TemporaryContext&) = delete;
  TemporaryContext& operator=(const TemporaryContext&) = delete;

 private:
  bool pushed_;
};

/// The settings of the current context, or those that a new one would get.
DeviceSettings& current_settings();

Activity& current_activity();

/// Records a fault of the host's, and fails the call.
[[noreturn]] void reject(FaultKind kind, std::string message,
                         ApiStatus status = ApiStatus::invalid_value);

/// Records that the program asked for something that we lack, and fails the call.
[[noreturn]] void lack(std::string message, ApiStatus status = ApiStatus::not_supported);

void note(std::string text);

/// Records a race or an uninitialised value that the host's checks saw. False if it is waived.
bool record(Fault finding);

/// For work whose result depends only on `key` and on the memory that it uses.
LaunchReport unless_repeated(const std::string& key, const std::function<LaunchReport()>& work);

/// For a function that may wait for another thread which is calling us.
void without_the_lock(const std::function<void()>& function);

inline void check_ordinal(int device) { require(device == 0, ApiStatus::invalid_device); }

}  // namespace assay::emulator::cuda
