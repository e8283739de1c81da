// A warp for each query head, which walks its sequence's pages with an online softmax.
#include <cstdint>

__global__ void attend(const float* q, const float* k, const float* v, const int* table,
                       const int* lengths, float* y, int G, int D, int M) {
  const int b = blockIdx.x, head = blockIdx.y, lane = threadIdx.x;
  const int own = (b * 2 * G + head) * D;
  float top = -INFINITY, total = 0, sums[3] = {};
  for (int page = 0; 16 * page < lengths[b]; ++page) {
    for (int slot = 0; slot < 16; ++slot) {
      const bool is_used = 16 * page + slot < lengths[b];
      if (!is_used) continue;
      const int at = ((table[b * M + page] * 16 + slot) * G + head / 2) * D;
      float score = 0;
      for (int d = lane; d < D; d += 32) score += q[own + d] * k[at + d];
      for (int step = 16; step > 0; step /= 2) score += __shfl_xor_sync(~0U, score, step);
      score = is_used ? score * rsqrtf(D) : -INFINITY;
      const float higher = fmaxf(top, score), old = expf(top - higher),
                  weight = expf(score - higher);
      top = higher;
      total = total * old + weight;
      for (int d = lane; d < D; d += 32) sums[d / 32] = sums[d / 32] * old + weight * v[at + d];
    }
  }
  for (int d = lane; d < D; d += 32) y[own + d] = sums[d / 32] / total;
}

extern "C" void launch(const float* q, const float* k, const float* v, const int32_t* table,
                       const int32_t* lengths, float* y, int64_t B, int64_t G, int64_t D, int64_t,
                       int64_t M) {
  attend<<<dim3(B, 2 * G), 32>>>(q, k, v, table, lengths, y, G, D, M);
}
