#include "api/standalone.h"

#include <set>

#include "backends/cuda/toolchain.h"
#include "backends/gpu/pipeline_printer.h"
#include "backends/gpu/printer.h"
#include "backends/hip/toolchain.h"
#include "planner/passes/transfers.h"
#include "support/hash.h"
#include "support/text.h"

namespace assay {
namespace {

constexpr std::string_view launcher_start = R"(
namespace assay_kernels {

[[noreturn]] static void stop(const char* why) {
  std::fprintf(stderr, "launch: %s\n", why);
  std::abort();
}

[[maybe_unused]] static i64 min(i64 a, i64 b) { return a < b ? a : b; }
[[maybe_unused]] static i64 max(i64 a, i64 b) { return a < b ? b : a; }

constexpr const char* bad_data = 
    "an index is out of range, an integer is divided by zero, or sections do not glue";
)";

constexpr std::string_view cuda_calls = R"(
#define ASSAY_GPU(name) cuda##name
#define ASSAY_ALLOCATE(bytes, size) cudaMallocAsync(bytes, size, 0)
#define ASSAY_FREE(bytes) cudaFreeAsync(bytes, 0)
#define ASSAY_RESERVE(kernel, bytes) \
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes))
#define ASSAY_MOST_BLOCKS(threads) INT32_MAX
)";

// hipFree waits for the device, and the kernels declare their own shared memory.
constexpr std::string_view hip_calls = R"(
#define ASSAY_GPU(name) hip##name
#define ASSAY_ALLOCATE hipMalloc
#define ASSAY_FREE hipFree
#define ASSAY_RESERVE(kernel, bytes) bytes = 0
#define ASSAY_MOST_BLOCKS(threads) (UINT32_MAX / threads)
)";

constexpr std::string_view gpu_launcher = R"(
static void check(ASSAY_GPU(Error_t) status) {
  if (status != ASSAY_GPU(Success)) stop(ASSAY_GPU(GetErrorString)(status));
}

// Like the kernels, it comes and goes in the order of the default stream.
struct Memory {
  char* bytes = nullptr;
  explicit Memory(i64 size) { check(ASSAY_ALLOCATE((void**)&bytes, max(size, 1))); }
  Memory(const Memory&) = delete;
  ~Memory() { check(ASSAY_FREE(bytes)); }
};

[[maybe_unused]] static void fill(const Memory& memory, const void* from, i64 size) {
  check(ASSAY_GPU(Memcpy)(memory.bytes, from, size, ASSAY_GPU(MemcpyHostToDevice)));
}

// What a kernel sets if its data is bad. Reading it waits for the kernel.
struct Fault : Memory {
  Fault() : Memory(sizeof(int)) { check(ASSAY_GPU(MemsetAsync)(bytes, 0, sizeof(int), 0)); }
  ~Fault() {
    int fault = 0;
    check(ASSAY_GPU(Memcpy)(&fault, bytes, sizeof fault, ASSAY_GPU(MemcpyDeviceToHost)));
    if (fault != 0) stop(bad_data);
  }
};

template <class... Parameters, class... Arguments>
static void run(void (*kernel)(Parameters...), i64 blocks, int threads, int shared_bytes,
                Arguments... arguments) {
  if (blocks == 0) return;
  if (blocks > ASSAY_MOST_BLOCKS(threads)) stop("a kernel needs more blocks than a launch has");
  ASSAY_RESERVE(kernel, shared_bytes);
  kernel<<<unsigned(blocks), threads, shared_bytes>>>((Parameters)arguments...);
  check(ASSAY_GPU(GetLastError)());
}

}  // namespace assay_kernels
)";

constexpr std::string_view pipeline_launcher = R"(
#include <cuda.h>

namespace assay_kernels {

// For boxes of 128-byte rows. The axes begin with the contiguous one, which has no stride.
template <int Rank>
static TensorMap tensor_map(void* address, u32 element_bytes, u32 box_rows,
                            const i64 (&sizes)[Rank], const i64 (&byte_strides)[Rank - 1]) {
  TensorMap map = {};
  for (const i64 size : sizes) {
    if (size == 0) return map;
  }
  void* encode = nullptr;
  check(cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &encode, 12000, 0, nullptr));
  const u32 box[] = {128 / element_bytes, box_rows, 1, 1, 1};
  const u32 steps[] = {1, 1, 1, 1, 1};
  const CUresult status = ((decltype(&cuTensorMapEncodeTiled))encode)(
      (CUtensorMap*)&map, CUtensorMapDataType(element_bytes - 1), Rank, address,
      (const cuuint64_t*)sizes, (const cuuint64_t*)byte_strides, box, steps,
      CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
      CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  if (status != CUDA_SUCCESS) stop("an operand is not aligned as its graph declares");
  return map;
}

[[maybe_unused]] static i64 resident_blocks(i64 tasks) {
  int device = 0;
  int multiprocessors = 0;
  check(cudaGetDevice(&device));
  check(cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, device));
  return tasks > INT32_MAX ? tasks : min(tasks, multiprocessors);
}

}  // namespace assay_kernels
)";

constexpr std::string_view cpu_launcher = R"(
struct Memory {
  char* const bytes;
  explicit Memory(i64 size) : bytes((char*)std::aligned_alloc(64, (size / 64 + 1) * 64)) {
    if (bytes == nullptr) stop("out of memory");
  }
  Memory(const Memory&) = delete;
  ~Memory() { std::free(bytes); }
};

[[maybe_unused]] static void fill(const Memory& memory, const void* from, i64 size) {
  __builtin_memcpy(memory.bytes, from, size);
}

template <class Kernel>
static void run(Kernel kernel, char* const* buffers, const i64* arguments, i64 scratch_bytes,
                i64 tasks) {
  const i64 grain = max(tasks / 256, 1);
#ifdef _OPENMP
#pragma omp parallel if (tasks > 1)
#endif
  {
    const Memory scratch(scratch_bytes);
#ifdef _OPENMP
#pragma omp for schedule(dynamic)
#endif
    for (i64 first = 0; first < tasks; first += grain) {
      if (kernel(buffers, arguments, scratch.bytes, first, min(first + grain, tasks)) != 0) {
        stop(bad_data);
      }
    }
  }
}

}  // namespace assay_kernels
)";

std::string c_type(Type type) {
  if (type == Type::f64) return "double";
  if (type == Type::f32) return "float";
  return fmt::format("{}int{}_t", is_signed_integer(type) ? "" : "u", 8 * byte_size(type));
}

/// Names get a prefix, since a user's may be a keyword of C++.
class LaunchWriter {
 public:
  explicit LaunchWriter(const Executable& executable)
      : graph_(executable.graph()), plan_(executable.plan) {}

  [[nodiscard]] std::string function() const {
    std::string body;
    for (const Stored& value : plan_.values) {
      if (value.home == Stored::Home::table) body += table(value.position);
    }
    for (size_t slot = 0; slot < plan_.slot_count; ++slot) {
      body += fmt::format("  i64 bytes{} = 0;\n", slot);
      for (const Step& step : plan_.steps) {
        const Stored& value = plan_.values[step.writes];
        if (value.home != Stored::Home::slot || value.position != slot) continue;
        body += fmt::format("  bytes{0} = max(bytes{0}, {1});\n", slot,
                            text(element_count(value.shape) * byte_size(value.type)));
      }
      body += fmt::format("  const Memory slot{0}(bytes{0});\n", slot);
    }
    for (size_t number = 0; number < plan_.steps.size(); ++number) body += call(number);
    return fmt::format(
        "namespace assay_kernels {{\nextern \"C\" void launch(\n    {}) {{\n{}}}\n}}  // namespace "
        "assay_kernels\nusing assay_kernels::launch;\n",
        join(parameters(), ",\n    "), body);
  }

 private:
  [[nodiscard]] std::string text(const Size& size) const {
    return size.text([&](int dim) { return "dim_" + graph_.dims[static_cast<size_t>(dim)].name; });
  }

  [[nodiscard]] std::string table(size_t node) const {
    const Tensor& indices = graph_.nodes[node].table();
    std::string lines = fmt::format("  static const int32_t indices{}[] = {{", node);
    for (int64_t at = 0; at < indices.count(); ++at)
      lines += fmt::format("{}{},", at % 16 == 0 ? "\n      " : " ", indices.read<int32_t>(at));
    lines += fmt::format("}};\n  const Memory table{0}(sizeof indices{0});\n", node);
    return lines + fmt::format("  fill(table{0}, indices{0}, sizeof indices{0});\n", node);
  }

  [[nodiscard]] std::vector<std::string> parameters() const {
    std::vector<std::string> list;
    const auto add = [&](std::string_view qualifier, Type type, const std::string& name,
                         NodeId node) {
      list.push_back(fmt::format("[[maybe_unused]] {}{}* {} /* {}{} */", qualifier, c_type(type),
                                 name, name_of(type), graph_.text(graph_[node].shape)));
    };
    for (size_t position = 0; position < graph_.inputs.size(); ++position) {
      const Input& input = graph_.inputs[position];
      add(graph_.is_overwritten(position) ? "" : "const ", graph_[input.node].type,
          "in_" + input.name, input.node);
    }
    for (const Output& output : graph_.outputs) {
      if (!output.into) add("", output.type, "out_" + output.name, output.node);
    }
    for (const Dim& dim : graph_.dims) list.push_back("[[maybe_unused]] int64_t dim_" + dim.name);
    return list;
  }

  [[nodiscard]] std::string address(size_t stored, const View& view) const {
    const Stored& value = plan_.values[stored];
    const std::string base =
        value.home == Stored::Home::input    ? "(char*)in_" + graph_.inputs[value.position].name
        : value.home == Stored::Home::output ? "(char*)out_" + graph_.outputs[value.position].name
        : value.home == Stored::Home::table  ? fmt::format("table{}.bytes", value.position)
                                             : fmt::format("slot{}.bytes", value.position);
    return view.offset == 0
               ? base
               : fmt::format("{} + ({})", base, text(view.offset * byte_size(view.type)));
  }

  [[nodiscard]] std::string tasks(const Lowered& lowered) const {
    std::string count = "i64{1}";
    for (const kernel::GridAxis& axis : lowered.kernel.grid)
      count += fmt::format(" * ({})", text(lowered.in_dims(axis.extent)));
    return count;
  }

  [[nodiscard]] std::string host_call(size_t number,
                                      const std::vector<std::string>& buffers) const {
    std::string lines = fmt::format("    char* const buffers[] = {{{}}};\n", join(buffers));
    size_t position = 0;
    for (const Lowered* lowered : plan_.steps[number].kernels()) {
      lines += fmt::format(
          "    const i64 arguments{0}[] = {{{1}}};\n    run(step{2}_{0}, buffers, arguments{0}, "
          "{3}, {4});\n",
          position++,
          lowered->arguments.empty()
              ? "0"
              : join(lowered->arguments, ", ", [&](const Size& size) { return text(size); }),
          number, text(lowered->in_dims(lowered->kernel.scratch_offsets().back())),
          tasks(*lowered));
    }
    return lines;
  }

  [[nodiscard]] std::string device_calls(size_t number,
                                         const std::vector<std::string>& buffers) const {
    std::string lines;
    size_t position = 0;
    for (const Lowered* lowered : plan_.steps[number].kernels()) {
      std::vector<std::string> arguments = buffers;
      for (const Size& size : lowered->arguments) arguments.push_back(text(size));
      for (size_t at = 0; at < lowered->arguments.size(); ++at) {
        if (const int64_t most = lowered->kernel.parameters[at].most; most <= INT32_MAX)
          lines += fmt::format("    if ({} > {}) stop(\"a size is out of its range\");\n",
                               text(lowered->arguments[at]), most);
      }
      if (kernel::can_fault(lowered->kernel)) arguments.emplace_back("Fault().bytes");
      if (!lowered->kernel.pipelines.empty()) arguments.push_back(tasks(*lowered));
      for (const gpu::TensorMapLayout& map : gpu::tensor_maps_of(lowered->kernel)) {
        const auto in_dims = [&](const Size& size) { return text(lowered->in_dims(size)); };
        arguments.push_back(fmt::format(
            "tensor_map({}, {}, {}, {{{}}}, {{{}}})", buffers[map.buffer], byte_size(map.type),
            map.box_rows, join(map.sizes, ", ", in_dims), join(map.byte_strides, ", ", in_dims)));
      }
      lines += fmt::format("    run({}, {}({}), {}, {},\n        {});\n",
                           plan_.steps[number].generated[position++].symbol,
                           lowered->kernel.persistent ? "resident_blocks" : "", tasks(*lowered),
                           lowered->kernel.block_threads(), lowered->kernel.shared_offsets().back(),
                           join(arguments));
    }
    return lines;
  }

  [[nodiscard]] std::string call(size_t number) const {
    const Step& step = plan_.steps[number];
    std::vector<std::string> buffers;
    buffers.reserve(step.region.views.size());
    for (const View& view : step.region.views)
      buffers.push_back(address(step.reads.at(view.source), view));
    buffers.push_back(address(step.writes, step.region.result));
    std::string workspaces;
    for (const Size& bytes : workspaces_of(step)) {
      workspaces += fmt::format("    const Memory work{}({});\n", buffers.size(), text(bytes));
      buffers.push_back(fmt::format("work{}.bytes", buffers.size()));
    }
    return fmt::format("  if ({} > 0) {{  // {}: {}\n{}{}  }}\n",
                       text(element_count(step.region.result.shape)),
                       plan_.values[step.writes].name, step.rule.id, workspaces,
                       step.on_device ? device_calls(number, buffers) : host_call(number, buffers));
  }

  const Graph& graph_;
  const Plan& plan_;
};

std::string host_kernels(const Executable& executable) {
  std::string source(cpu::prelude());
  for (size_t number = 0; number < executable.plan.steps.size(); ++number) {
    size_t position = 0;
    for (const GeneratedKernel& each : executable.plan.steps[number].generated)
      source += '\n' + cpu::print_kernel(*each.proof.kernel,
                                         fmt::format("step{}_{}", number, position++), "static");
  }
  return source;
}

std::string device_kernels(const Executable& executable) {
  std::string source = "// Sizes are divided with floor_div(a, b), here and in launch.\n";
  std::set<std::string> symbols;
  for (size_t number = 0; number < executable.plan.steps.size(); ++number) {
    for (const GeneratedKernel& built : executable.plan.steps[number].generated) {
      if (symbols.insert(built.symbol).second)
        source +=
            gpu::print_kernel(*built.proof.kernel, executable.plan.steps[number].rule.id).text +
            '\n';
    }
  }
  return translation_unit(executable.backends[0].capabilities.backend, source);
}

}  // namespace

std::string standalone_source(const Executable& executable) {
  const std::string& target = executable.backends.front().capabilities.target;
  const bool on_device = executable.accelerator != nullptr;
  const bool is_amd = executable.backends.front().capabilities.backend == "hip";
  const std::string kernels = on_device ? device_kernels(executable) : host_kernels(executable);
  const bool has_pipelines = cuda::needs_sm_90a(kernels);
  const std::string command =
      is_amd          ? "hipcc " + join(hip::flags_for(hip::target_named(target)), " ")
      : has_pipelines ? "nvcc -std=c++17 -gencode arch=compute_90a,code=sm_90a"
      : on_device     ? "nvcc -std=c++17 -arch=" + target
                      : "c++ -std=c++17 -O2 -fopenmp -fno-math-errno " +
                        join(cpu::target_named(target).flags, " ");
  return fmt::format(
      "// Generated by assay {} for {}, from the graph with hash\n// {}.\n"
      "// Compile it with: {}\n"
      "// The sizes and the values must be within what the graph declares.\n"
      "#include <cstdint>\n#include <cstdio>\n#include <cstdlib>\n\n{}{}{}\n{}",
      version(), target, executable.graph().hash(), command, kernels, launcher_start,
      on_device ? fmt::format("{}{}{}", is_amd ? hip_calls : cuda_calls, gpu_launcher,
                              has_pipelines ? pipeline_launcher : "")
                : std::string(cpu_launcher),
      LaunchWriter(executable).function());
}

}  // namespace assay
