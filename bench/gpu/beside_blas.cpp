// Times assay's matmul beside cuBLAS's or rocBLAS's on one GPU, and prints Markdown.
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
};

constexpr std::array<Type, 2> types{{{"f32", 0, 151, 4, 0.9}, {"f16", 2, 150, 2, 0.6}}};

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
    const uint64_t bits = type.bytes == 4 ? (random.bits() & 0x807fffff) | 0x3f000000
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
                   code, size, types[0].rocblas_code, 0, 0, 0U);
    });
  }
  rocblas.call("rocblas_destroy_handle", handle);
  std::sort(seconds.begin() + warm_up, seconds.end());
  return seconds[warm_up + timed / 2];
}

double cublas_seconds(const Library& driver, const Library& cublas, const Type& type, int size) {
  const std::string matrix = random_matrix(type, size_t{1} * size * size);
  std::array<uint64_t, 3> buffers{};
  for (uint64_t& buffer : buffers) {
    driver.call("cuMemAlloc_v2", &buffer, matrix.size());
    driver.call("cuMemcpyHtoD_v2", buffer, matrix.data(), matrix.size());
  }
  std::array<void*, 2> events{};
  for (void*& event : events) driver.call("cuEventCreate", &event, 0U);
  void* handle = nullptr;
  cublas.call("cublasCreate_v2", &handle);
  cublas.call("cublasSetMathMode", handle, no_reduced_precision_reduction);
  const float one = 1;
  const float zero = 0;
  const int code = type.cublas_code;
  std::vector<float> milliseconds(warm_up + timed);
  for (float& time : milliseconds) {
    driver.call("cuEventRecord", events[0], nullptr);
    cublas.call("cublasGemmEx", handle, no_transpose, no_transpose, size, size, size, &one,
                buffers[0], code, size, buffers[1], code, size, &zero, buffers[2], code, size,
                compute_in_f32, default_algorithm);
    driver.call("cuEventRecord", events[1], nullptr);
    driver.call("cuEventSynchronize", events[1]);
    driver.call("cuEventElapsedTime", &time, events[0], events[1]);
  }
  cublas.call("cublasDestroy_v2", handle);
  for (void* event : events) driver.call("cuEventDestroy_v2", event);
  for (const uint64_t buffer : buffers) driver.call("cuMemFree_v2", buffer);
  std::sort(milliseconds.begin() + warm_up, milliseconds.end());
  return milliseconds[warm_up + timed / 2] * 1e-3;
}

/// Nothing, with the reason on standard error, unless it was measured on the device.
std::optional<double> assay_seconds(const std::string& program, const std::string& backend,
                                    const Type& type, int size) {
  const TemporaryDirectory scratch;
  const std::string graph = scratch.file("matmul.assay");
  const std::string record = scratch.file("record.json");
  write_file(graph, {fmt::format("input a: {0}[{1}, {1}]\ninput b: {0}[{1}, {1}]\n"
                                 "c = matmul(a, b)\noutput c: {0}\n{2}",
                                 // rocBLAS uses gfx90a's MFMA, which flushes subnormals.
                                 type.name, size, backend == "hip" ? "allow ftz\n" : "")});
  const ProcessResult done = run_process(
      {program, "bench", graph, "--backend", backend, "--no-fallback", "--json", record}, 1800);
  if (done.status != 0 && done.status != not_run) fail("assay bench failed:\n{}", done.output);
  if (done.status == 0) {
    const auto json = nlohmann::json::parse(read_file(record, size_t{1} << 26));
    if (json.at("executed_on") == "device") return json.at("median_seconds").get<double>();
  }
  fmt::print(stderr, "assay did not run on the device:\n{}", done.output);
  return std::nullopt;
}

std::string cell(std::optional<double> seconds, int size) {
  if (!seconds) return "not run";
  return fmt::format("{}, {:.1f} TFLOP/s", duration_text(*seconds),
                     2e-12 * size * size * size / *seconds);
}

struct Rival {
  std::string name;
  std::string gpu;
  std::function<double(const Type&, int size)> seconds;  ///< Empty if the library is missing.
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
  Rival rival{"cuBLAS", gpu->name};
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

int run(int count, char** words) {
  std::string program;
  std::string backend = "cuda";
  std::vector<int> sizes{2048, 4096};
  bool self_test = false;
  CLI::App app("Times assay's matmul beside the vendor's library.");
  app.add_option("--backend", backend, "cuda or hip")->check(CLI::IsMember({"cuda", "hip"}));
  app.add_option("assay", program, "The path of assay")->required();
  app.add_option("--size", sizes, "Sides of the square matrices")->check(CLI::Range(1, 1 << 15));
  app.add_flag("--self-test", self_test, "Accept the emulator's libcuda.so.1 as the GPU");
  CLI11_PARSE(app, count, words);

  const std::optional<Rival> rival = backend == "hip" ? rocblas_rival() : cublas_rival(self_test);
  if (!rival) return not_run;
  fmt::print("| matmul on {} | assay | {} | speed | target |\n| --- | --- | --- | --- | --- |\n",
             rival->gpu, rival->name);
  bool missed = false;
  bool complete = true;
  for (const Type& type : types) {
    for (const int size : sizes) {
      const std::optional<double> ours = assay_seconds(program, backend, type, size);
      std::optional<double> theirs;
      if (rival->seconds) theirs = rival->seconds(type, size);
      const double speed = ours && theirs ? *theirs / *ours : 0;
      complete &= speed > 0;
      missed |= speed > 0 && speed < type.target;
      fmt::print("| {} {}^3 | {} | {} | {} | {} |\n", type.name, size, cell(ours, size),
                 cell(theirs, size), speed > 0 ? fmt::format("{:.2f}", speed) : "", type.target);
    }
  }
  return missed ? 1 : complete ? 0 : not_run;
}

}  // namespace
}  // namespace assay::bench

int main(int count, char** words) {
  return assay::bench::exit_status_of([&] { return assay::bench::run(count, words); });
}
