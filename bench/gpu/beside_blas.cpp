// Times assay's matmul beside cuBLAS's or rocBLAS's on one GPU, and its streaming kernels beside a
// copy. It prints Markdown, a row at a time.
// Exits 0 if every target is met, 1 if one is missed, and 3 if something could not be measured.
#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstring>
#include <nlohmann/json.hpp>

#include "backends/hip/driver.h"
#include "bench/gpu/driver.h"
#include "support/files.h"
#include "support/process.h"
#include "support/random.h"
#include "support/text.h"

namespace assay::bench {
namespace {

struct Type {
  const char* name;
  int cublas_code;   ///< cudaDataType.
  int rocblas_code;  ///< rocblas_datatype.
  size_t bytes;
  double target;  ///< The least speed, as a multiple of the library's.
  std::array<int, 2> sizes;
};

constexpr std::array<Type, 3> types{{{"bf16", 14, 168, 2, 0.9, {4096, 8192}},
                                     {"f16", 2, 150, 2, 0.6, {2048, 4096}},
                                     {"f32", 0, 151, 4, 0.9, {2048, 4096}}}};
/// The share of a copy's bandwidth that softmax and the norms should reach.
constexpr double streaming_target = 0.85;

// From cublas_api.h. This kind of computation accumulates in f32 and does not use TF32.
constexpr int no_transpose = 0;
constexpr int compute_in_f32 = 68;
constexpr int default_algorithm = -1;
constexpr int no_reduced_precision_reduction = 16;

std::optional<Library> find_cublas() {
  if (const std::string chosen = environment("ASSAY_CUBLAS"); !chosen.empty()) {
    return Library::open({chosen});
  }
  std::vector<std::string> names;
  for (const std::string& directory :
       {std::string(), environment("CUDA_HOME", "/usr/local/cuda") + "/lib64/"}) {
    for (const char* name : {"libcublas.so.13", "libcublas.so.12"})
      names.push_back(directory + name);
  }
  return Library::open(names);
}

/// Magnitudes from 0.5 to 1. A GPU's clock depends on the data, so constants would flatter it.
std::string random_matrix(const Type& type, size_t count) {
  Random random(0);
  std::string bytes(count * type.bytes, '\0');
  for (size_t index = 0; index < count; ++index) {
    const uint64_t bits = type.bytes == 4       ? (random.bits() & 0x807fffff) | 0x3f000000
                          : type.name[0] == 'b' ? (random.bits() & 0x807f) | 0x3f00
                                                : (random.bits() & 0x83ff) | 0x3800;
    std::memcpy(&bytes[index * type.bytes], &bits, type.bytes);
  }
  return bytes;
}

constexpr int warm_up = 5;
constexpr int timed = 21;

/// Both give the median of warm calls, each between two events.
double rocblas_seconds(const gpu::FoundDevice& gpu, const Library& rocblas, const Type& type,
                       int size) {
  constexpr int plain = 111;  // rocblas_operation_none
  hip::Driver driver(gpu.entry_points, true);
  const std::string matrix = random_matrix(type, size_t{1} * size * size);
  std::array<std::shared_ptr<const gpu::Address>, 3> buffers;
  for (auto& buffer : buffers) {
    buffer = driver.allocate(std::ssize(matrix));
    driver.upload(*buffer, matrix.data(), std::ssize(matrix));
  }
  void* handle = nullptr;
  rocblas.call("rocblas_create_handle", &handle);
  const float one = 1;
  const float zero = 0;
  const int code = type.rocblas_code;
  std::vector<double> seconds(warm_up + timed);
  for (double& time : seconds) {
    time = driver.seconds([&] {
      rocblas.call("rocblas_gemm_ex", handle, plain, plain, size, size, size, &one, *buffers[0],
                   code, size, *buffers[1], code, size, &zero, *buffers[2], code, size, *buffers[2],
                   code, size, types.back().rocblas_code, 0, 0, 0U);
    });
  }
  rocblas.call("rocblas_destroy_handle", handle);
  std::sort(seconds.begin() + warm_up, seconds.end());
  return seconds[warm_up + timed / 2];
}

double median_seconds(const Library& driver, const std::function<void()>& work) {
  std::array<void*, 2> events{};
  for (void*& event : events) driver.call("cuEventCreate", &event, 0U);
  std::vector<float> milliseconds(warm_up + timed);
  for (float& time : milliseconds) {
    driver.call("cuEventRecord", events[0], nullptr);
    work();
    driver.call("cuEventRecord", events[1], nullptr);
    driver.call("cuEventSynchronize", events[1]);
    driver.call("cuEventElapsedTime", &time, events[0], events[1]);
  }
  for (void* event : events) driver.call("cuEventDestroy_v2", event);
  std::sort(milliseconds.begin() + warm_up, milliseconds.end());
  return milliseconds[warm_up + timed / 2] * 1e-3;
}

double copy_seconds(const Library& driver, size_t bytes) {
  uint64_t memory = 0;
  driver.call("cuMemAlloc_v2", &memory, 2 * bytes);
  driver.call("cuMemsetD8_v2", memory, uint8_t{1}, bytes);
  const double seconds = median_seconds(
      driver, [&] { driver.call("cuMemcpyDtoD_v2", memory + bytes, memory, bytes); });
  driver.call("cuMemFree_v2", memory);
  return seconds;
}

double cublas_seconds(const Library& driver, const Library& cublas, const Type& type, int size) {
  const std::string matrix = random_matrix(type, size_t{1} * size * size);
  std::array<uint64_t, 3> buffers{};
  for (uint64_t& buffer : buffers) {
    driver.call("cuMemAlloc_v2", &buffer, matrix.size());
    driver.call("cuMemcpyHtoD_v2", buffer, matrix.data(), matrix.size());
  }
  void* handle = nullptr;
  cublas.call("cublasCreate_v2", &handle);
  cublas.call("cublasSetMathMode", handle, no_reduced_precision_reduction);
  const float one = 1;
  const float zero = 0;
  const int code = type.cublas_code;
  const double seconds = median_seconds(driver, [&] {
    cublas.call("cublasGemmEx", handle, no_transpose, no_transpose, size, size, size, &one,
                buffers[0], code, size, buffers[1], code, size, &zero, buffers[2], code, size,
                compute_in_f32, default_algorithm);
  });
  cublas.call("cublasDestroy_v2", handle);
  for (const uint64_t buffer : buffers) driver.call("cuMemFree_v2", buffer);
  return seconds;
}

/// Nothing, with the reason on standard error, unless it was measured on the device.
std::optional<double> assay_seconds(const std::string& program, const std::string& backend,
                                    const std::string& text) {
  const TemporaryDirectory scratch;
  const std::string graph = scratch.file("graph.assay");
  const std::string record = scratch.file("record.json");
  write_file(graph, {text});
  const ProcessResult done = run_process(
      {program, "bench", graph, "--backend", backend, "--no-fallback", "--tune", "--json", record},
      1800);
  if (done.status != 0 && done.status != not_run) fail("assay bench failed:\n{}", done.output);
  if (done.status == 0) {
    const auto json = nlohmann::json::parse(read_file(record, size_t{1} << 26));
    if (json.at("executed_on") == "device") return json.at("median_seconds").get<double>();
  }
  fmt::print(stderr, "assay did not run on the device:\n{}", done.output);
  return std::nullopt;
}

class Table {
 public:
  /// `operations` is 0 for a kernel that only moves memory.
  void row(const std::string& name, std::optional<double> ours, std::optional<double> theirs,
           double operations, double target) {
    const auto cell = [&](std::optional<double> seconds) -> std::string {
      if (!seconds) return "not run";
      return duration_text(*seconds) +
             (operations > 0 ? fmt::format(", {:.1f} TFLOP/s", 1e-12 * operations / *seconds) : "");
    };
    const double speed = ours && theirs ? *theirs / *ours : 0;
    is_complete_ = is_complete_ && speed > 0;
    has_missed_ = has_missed_ || (speed > 0 && speed < target);
    fmt::print("| {} | {} | {} | {} | {} |\n", name, cell(ours), cell(theirs),
               speed > 0 ? fmt::format("{:.2f}", speed) : "", target);
    std::fflush(stdout);
  }

  [[nodiscard]] int status() const { return has_missed_ ? 1 : is_complete_ ? 0 : not_run; }

 private:
  bool has_missed_ = false;
  bool is_complete_ = true;
};

struct Rival {
  std::string name;
  std::string gpu;
  std::function<double(const Type&, int size)> seconds;  ///< Empty if the library is missing.
  std::function<double(size_t bytes)> copy;
};

/// These give nothing without a GPU.
std::optional<Rival> cublas_rival(bool self_test) {
  const std::optional<Gpu> gpu = find_gpu(self_test);
  if (!gpu) return std::nullopt;
  const std::optional<Library> cublas = self_test ? std::nullopt : find_cublas();
  if (!cublas) fmt::print(stderr, "cuBLAS was not found; ASSAY_CUBLAS can name libcublas.so\n");
  void* context = nullptr;
  gpu->driver.call("cuDevicePrimaryCtxRetain", &context, 0);
  gpu->driver.call("cuCtxSetCurrent", context);
  Rival rival{
      .name = "cuBLAS", .gpu = gpu->name, .copy = std::bind_front(copy_seconds, gpu->driver)};
  if (cublas) rival.seconds = std::bind_front(cublas_seconds, gpu->driver, *cublas);
  return rival;
}

std::optional<Rival> rocblas_rival() {
  const gpu::FoundDevice gpu = hip::find_gpu();
  if (!gpu.device) {
    fmt::print(stderr, "no AMD GPU: {}\n", gpu.why_not);
    return std::nullopt;
  }
  const auto rocblas =
      Library::open({environment("ASSAY_ROCBLAS", "librocblas.so"),
                     environment("ROCM_PATH", "/opt/rocm") + "/lib/librocblas.so"});
  if (!rocblas) fmt::print(stderr, "rocBLAS was not found; ASSAY_ROCBLAS can name librocblas.so\n");
  Rival rival{"rocBLAS", gpu.device->name};
  if (rocblas) rival.seconds = std::bind_front(rocblas_seconds, gpu, *rocblas);
  return rival;
}

int time_products(const Rival& rival, const std::string& program, const std::string& backend,
                  const std::vector<int>& sizes) {
  Table table;
  for (const Type& type : types) {
    for (const int size :
         sizes.empty() ? std::vector(type.sizes.begin(), type.sizes.end()) : sizes) {
      // rocBLAS uses gfx90a's MFMA, which flushes subnormals.
      const std::string graph = fmt::format(
          "input a: {0}[{1}, {1}]\ninput b: {0}[{1}, {1}]\nc = matmul(a, b)\noutput c: {0}\n{2}",
          type.name, size, backend == "hip" ? "allow ftz\n" : "");
      const std::optional<double> ours = assay_seconds(program, backend, graph);
      table.row(fmt::format("{} {}^3", type.name, size), ours,
                rival.seconds ? std::optional(rival.seconds(type, size)) : std::nullopt,
                2.0 * size * size * size, type.target);
    }
  }
  return table.status();
}

/// On four times as many rows as columns.
int time_streams(const Rival& rival, const std::string& program, const std::string& backend,
                 int width) {
  Table table;
  for (const Type& type : {types.front(), types.back()}) {
    for (const std::string kernel : {"softmax(x)", "layer_norm(x, w, b)", "rms_norm(x, w)"}) {
      const std::string graph = fmt::format(
          "input x: {0}[{1}, {2}]\ninput w: {0}[{2}]\ninput b: {0}[{2}]\ny = {3}\noutput y",
          type.name, 4 * width, width, kernel);
      const std::optional<double> ours = assay_seconds(program, backend, graph);
      table.row(
          fmt::format("{} {}", type.name, kernel), ours,
          rival.copy ? std::optional(rival.copy(4 * type.bytes * width * width)) : std::nullopt, 0,
          streaming_target);
    }
  }
  return table.status();
}

int run(int count, char** words) {
  std::string program;
  std::string backend = "cuda";
  std::vector<int> sizes;
  bool streams = false;
  bool self_test = false;
  CLI::App app("Times assay's matmul beside the vendor's library.");
  app.add_option("--backend", backend, "cuda or hip")->check(CLI::IsMember({"cuda", "hip"}));
  app.add_option("assay", program, "The path of assay")->required();
  app.add_option("--size", sizes, "Sides of the square matrices")->check(CLI::Range(1, 1 << 15));
  app.add_flag("--streaming", streams, "Time softmax and the norms beside a copy, and no products");
  app.add_flag("--self-test", self_test, "Accept the emulator's libcuda.so.1 as the GPU");
  CLI11_PARSE(app, count, words);

  const std::optional<Rival> rival = backend == "hip" ? rocblas_rival() : cublas_rival(self_test);
  if (!rival) return not_run;
  fmt::print("| on {} | assay | {} | speed | target |\n| --- | --- | --- | --- | --- |\n",
             rival->gpu, streams ? "a copy" : rival->name);
  return streams ? time_streams(*rival, program, backend, sizes.empty() ? 4096 : sizes[0])
                 : time_products(*rival, program, backend, sizes);
}

}  // namespace
}  // namespace assay::bench

int main(int count, char** words) {
  return assay::bench::exit_status_of([&] { return assay::bench::run(count, words); });
}
