// As flash attention does it: the weights are recomputed from each row's logsumexp.
#include <math.h>
#include <stdint.h>

static float dot(const float* a, const float* b, int64_t count) {
  float total = 0;
  for (int64_t d = 0; d < count; ++d) total += a[d] * b[d];
  return total;
}

void launch(const float* q, const float* k, const float* v, const float* dy, float* dq, float* dk,
            float* dv, int64_t T, int64_t D) {
  const float scale = 1 / sqrtf(D);
  for (int64_t at = 0; at < T * D; ++at) dq[at] = dk[at] = dv[at] = 0;
  for (int64_t i = 0; i < T; ++i, q += D, dy += D, dq += D) {
    float top = -INFINITY, total = 0, y[32] = {0};
    for (int64_t j = 0; j <= i; ++j) {
      const float score = scale * dot(q, k + j * D, D);
      const float next = fmaxf(top, score), fade = expf(top - next), weight = expf(score - next);
      total = total * fade + weight;
      for (int64_t d = 0; d < D; ++d) y[d] = y[d] * fade + weight * v[j * D + d];
      top = next;
    }
    const float logsumexp = top + logf(total), along = dot(dy, y, D) / total;
    for (int64_t j = 0; j <= i; ++j) {
      const float weight = expf(scale * dot(q, k + j * D, D) - logsumexp);
      const float dscore = scale * weight * (dot(dy, v + j * D, D) - along);
      for (int64_t d = 0; d < D; ++d) {
        dq[d] += dscore * k[j * D + d];
        dk[j * D + d] += dscore * q[d];
        dv[j * D + d] += weight * dy[d];
      }
    }
  }
}
