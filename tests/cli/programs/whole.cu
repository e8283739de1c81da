// What test programs do around their kernels: cuBLAS, graphs built node by node, and timing loops.
#include <cublasLt.h>
#include <cublas_v2.h>

#include "buffers.h"

using Floats = std::vector<float>;

__global__ void add(const float* from, float* to, float more) {
  const int at = blockIdx.x * blockDim.x + threadIdx.x;
  to[at] = from[at] + more;
}

const float one = 1;
const float two = 2;
const float zero = 0;

cublasHandle_t blas() {
  cublasHandle_t handle = nullptr;
  OK(cublasCreate(&handle));
  return handle;
}

void products() {
  // By columns, with a row to spare in `a`.
  const float* a = upload(Floats{1, 2, 99, 3, 4, 99});
  const float* b = upload(Floats{5, 6, 7, 8});
  float* c = uninitialized<float>(4);
  OK(cublasSgemm(blas(), CUBLAS_OP_N, CUBLAS_OP_N, 2, 2, 2, &one, a, 3, b, 2, &zero, c, 2));
  EXPECT(download(c, 4) == Floats{23, 34, 31, 46});
  OK(cublasSgemm(blas(), CUBLAS_OP_T, CUBLAS_OP_N, 2, 2, 2, &two, a, 3, b, 2, &one, c, 2));
  EXPECT(download(c, 4) == Floats{57, 112, 77, 152});
  OK(cublasSgemmStridedBatched(blas(), CUBLAS_OP_N, CUBLAS_OP_T, 1, 1, 2, &one, a, 1, 3, b, 1, 2,
                               &zero, c, 1, 1, 2));
  EXPECT(download(c, 2) == Floats{17, 53});
  const __half* halves = upload(std::vector<__half>{1, 2, 3, 4});
  OK(cublasGemmEx(blas(), CUBLAS_OP_N, CUBLAS_OP_T, 2, 2, 2, &one, halves, CUDA_R_16F, 2, halves,
                  CUDA_R_16F, 2, &zero, c, CUDA_R_32F, 2, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT));
  EXPECT(download(c, 4) == Floats{10, 14, 14, 20});
}

void vectors() {
  const float* x = upload(Floats{1, -5, 3, 4});
  float* y = upload(Floats{1, 1});
  OK(cublasSaxpy(blas(), 2, &two, x, 2, y, 1));
  EXPECT(download(y, 2) == Floats{3, 7});
  float total = 0;
  int place = 0;
  OK(cublasSdot(blas(), 2, x, 1, y, 1, &total));
  OK(cublasIsamax(blas(), 4, x, 1, &place));
  EXPECT(total == -32 && place == 2);
}

void light_product() {
  cublasLtHandle_t handle = nullptr;
  cublasLtMatmulDesc_t product = nullptr;
  cublasLtMatrixLayout_t square = nullptr;
  OK(cublasLtCreate(&handle));
  OK(cublasLtMatmulDescCreate(&product, CUBLAS_COMPUTE_32F, CUDA_R_32F));
  OK(cublasLtMatrixLayoutCreate(&square, CUDA_R_32F, 2, 2, 2));
  const cublasLtEpilogue_t epilogue = CUBLASLT_EPILOGUE_RELU_BIAS;
  const float* bias = upload(Floats{-25, 1});
  OK(cublasLtMatmulDescSetAttribute(product, CUBLASLT_MATMUL_DESC_EPILOGUE, &epilogue, 4));
  OK(cublasLtMatmulDescSetAttribute(product, CUBLASLT_MATMUL_DESC_BIAS_POINTER, &bias, 8));
  float* c = uninitialized<float>(4);
  OK(cublasLtMatmul(handle, product, &one, upload(Floats{1, 2, 3, 4}), square,
                    upload(Floats{5, 6, 7, 8}), square, &zero, c, square, c, square, nullptr,
                    nullptr, 0, nullptr));
  EXPECT(download(c, 4) == Floats{0, 35, 6, 47});
}

void product_past_its_matrix() {
  const float* a = upload(Floats(4));
  cublasSgemm(blas(), CUBLAS_OP_N, CUBLAS_OP_N, 2, 2, 2, &one, a, 3, a, 2, &zero,
              uninitialized<float>(4), 2);
}

void product_of_unwritten_data() {
  const float* a = upload(Floats(4));
  float* c = uninitialized<float>(4);
  cublasSgemm(blas(), CUBLAS_OP_N, CUBLAS_OP_N, 2, 2, 2, &one, a, 2, a, 2, &one, c, 2);
  Floats got(4);
  cudaMemcpy(got.data(), c, 16, cudaMemcpyDeviceToHost);
}

Floats two_nodes(int edges) {
  float* values = upload(Floats(4));
  float more = 1;
  void* arguments[] = {&values, &values, &more};
  const cudaKernelNodeParams launch{reinterpret_cast<void*>(add), 1, 4, 0, arguments, nullptr};
  cudaGraph_t graph = nullptr;
  cudaGraphNode_t first = nullptr;
  cudaGraphNode_t second = nullptr;
  cudaGraphExec_t ready = nullptr;
  OK(cudaGraphCreate(&graph, 0));
  OK(cudaGraphAddKernelNode(&first, graph, nullptr, 0, &launch));
  more = 10;
  OK(cudaGraphAddKernelNode(&second, graph, &first, edges, &launch));
  OK(cudaGraphInstantiate(&ready, graph));
  OK(cudaGraphLaunch(ready, nullptr));
  more = 100;
  OK(cudaGraphExecKernelNodeSetParams(ready, second, &launch));
  OK(cudaGraphLaunch(ready, nullptr));
  return download(values, 4);
}

void nodes() { EXPECT(two_nodes(1) == Floats(4, 112)); }

void nodes_without_an_edge() { two_nodes(0); }

constexpr int many = 1 << 20;

/// Long enough to be remembered.
void add_many(const float* from, float* to, float more, cudaStream_t stream = nullptr) {
  add<<<many / 256, 256, 0, stream>>>(from, to, more);
}

void timing_loop() {
  const float* from = upload(Floats(many));
  float* to = uninitialized<float>(many);
  for (int round = 0; round < 12000; ++round) add_many(from, to, 1);
  EXPECT(download(to, many) == Floats(many, 1));
}

void repeats_see_every_change() {
  float* from = upload(Floats(many));
  float* to = uninitialized<float>(many);
  const auto last_after = [&](const float* source, float more) {
    for (int round = 0; round < 4; ++round) add_many(source, to, more);
    return download(to + many - 1, 1)[0];
  };
  EXPECT(last_after(from, 1) == 1 && last_after(from, 2) == 2);
  OK(cudaMemset(to + many - 1, 0, 4));
  EXPECT(last_after(from, 2) == 2);
  OK(cudaMemcpy(from + many - 1, &two, 4, cudaMemcpyHostToDevice));
  EXPECT(last_after(from, 2) == 4);
  add<<<1, 1>>>(from + many - 1, from + many - 1, 1);
  EXPECT(last_after(from, 2) == 5 && last_after(to, 1) == 9);
  OK(cudaMallocManaged(&from, many * sizeof(float)));
  std::fill_n(from, many, 0);
  EXPECT(last_after(from, 1) == 1);
  from[many - 1] = 5;
  EXPECT(last_after(from, 1) == 6);
}

void repeat_on_another_stream() {
  const float* from = upload(Floats(many));
  float* to = uninitialized<float>(many);
  for (int round = 0; round < 4; ++round) add_many(from, to, 1);
  cudaStream_t other = nullptr;
  OK(cudaStreamCreateWithFlags(&other, cudaStreamNonBlocking));
  add_many(from, to, 1, other);
  cudaDeviceSynchronize();
}

void repeat_after_a_free() {
  float* from = upload(Floats(many));
  float* to = uninitialized<float>(many);
  for (int round = 0; round < 4; ++round) add_many(from, to, 1);
  OK(cudaFree(from));
  add_many(from, to, 1);
  cudaDeviceSynchronize();
}

int main(int count, char** words) {
  return run_scenario(
      count, words,
      {SCENARIO(products), SCENARIO(vectors), SCENARIO(light_product),
       SCENARIO(product_past_its_matrix), SCENARIO(product_of_unwritten_data), SCENARIO(nodes),
       SCENARIO(nodes_without_an_edge), SCENARIO(timing_loop), SCENARIO(repeats_see_every_change),
       SCENARIO(repeat_on_another_stream), SCENARIO(repeat_after_a_free)});
}
