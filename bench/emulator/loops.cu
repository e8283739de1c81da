// Runs one kernel, and the plain loops that compute the same on the host. Prints the seconds that
// each took, after comparing every element.
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

constexpr int tile = 16;
constexpr int radius = 2;
constexpr int taps = 2 * radius + 1;

__global__ void matmul(const float* a, const float* b, float* c, int n) {
  __shared__ float left[tile][tile], right[tile][tile];
  const int row = blockIdx.y * tile + threadIdx.y, column = blockIdx.x * tile + threadIdx.x;
  float sum = 0;
  for (int start = 0; start < n; start += tile) {
    left[threadIdx.y][threadIdx.x] = a[row * n + start + threadIdx.x];
    right[threadIdx.y][threadIdx.x] = b[(start + threadIdx.y) * n + column];
    __syncthreads();
    for (int k = 0; k < tile; ++k) sum += left[threadIdx.y][k] * right[k][threadIdx.x];
    __syncthreads();
  }
  c[row * n + column] = sum;
}

__host__ __device__ inline float window(const float* image, const float* weights, int n, int y,
                                        int x) {
  float sum = 0;
  for (int dy = -radius; dy <= radius; ++dy) {
    for (int dx = -radius; dx <= radius; ++dx) {
      if (y + dy >= 0 && y + dy < n && x + dx >= 0 && x + dx < n)
        sum += image[(y + dy) * n + x + dx] * weights[(dy + radius) * taps + dx + radius];
    }
  }
  return sum;
}

__global__ void stencil(const float* image, const float* weights, float* out, int n) {
  const int y = blockIdx.y * tile + threadIdx.y, x = blockIdx.x * tile + threadIdx.x;
  if (y < n && x < n) out[y * n + x] = window(image, weights, n, y, x);
}

__global__ void scaled_sum(const float* x, const float* y, float* out, int n) {
  const int at = blockIdx.x * blockDim.x + threadIdx.x;
  if (at < n) out[at] = 1.5f * x[at] + y[at];
}

[[gnu::noinline]] void on_host(const std::string& name, const float* a, const float* b, float* out,
                               int n) {
  if (name == "matmul") {
    for (int row = 0; row < n; ++row) {
      for (int k = 0; k < n; ++k) {
        for (int column = 0; column < n; ++column)
          out[row * n + column] += a[row * n + k] * b[k * n + column];
      }
    }
  } else if (name == "stencil") {
    for (int y = 0; y < n; ++y) {
      for (int x = 0; x < n; ++x) out[y * n + x] = window(a, b, n, y, x);
    }
  } else {
    for (int at = 0; at < n * n; ++at) out[at] = 1.5f * a[at] + b[at];
  }
}

void on_device(const std::string& name, const float* a, const float* b, float* out, int n) {
  const dim3 grid(n / tile, n / tile), block(tile, tile);
  if (name == "matmul") {
    matmul<<<grid, block>>>(a, b, out, n);
  } else if (name == "stencil") {
    stencil<<<grid, block>>>(a, b, out, n);
  } else {
    scaled_sum<<<n * n / 256, 256>>>(a, b, out, n * n);
  }
  if (cudaDeviceSynchronize() != cudaSuccess) std::exit(2);
}

template <class Work>
double seconds_for(Work work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

int main(int, char** arguments) {
  const std::string name = arguments[1];
  const int n = std::atoi(arguments[2]);
  const size_t count = size_t(n) * n, bytes = count * sizeof(float);
  std::vector<float> a(count), b(count), expected(count), found(count);
  for (size_t at = 0; at < count; ++at) {
    a[at] = float(at % 13) - 6;
    b[at] = float(at % 7) - 3;
  }
  float* buffers[3];
  for (float*& buffer : buffers) cudaMalloc(&buffer, bytes);
  cudaMemcpy(buffers[0], a.data(), bytes, cudaMemcpyHostToDevice);
  cudaMemcpy(buffers[1], b.data(), bytes, cudaMemcpyHostToDevice);
  // Like the host's result, so that neither side's time has the first touch of its pages.
  cudaMemcpy(buffers[2], expected.data(), bytes, cudaMemcpyHostToDevice);
  const double host = seconds_for([&] { on_host(name, a.data(), b.data(), expected.data(), n); });
  const double device =
      seconds_for([&] { on_device(name, buffers[0], buffers[1], buffers[2], n); });
  cudaMemcpy(found.data(), buffers[2], bytes, cudaMemcpyDeviceToHost);
  std::printf("%g %g\n", host, device);
  return found == expected ? 0 : 1;
}
