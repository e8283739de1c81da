#include "tests/common/algorithms.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace assay::test {

float sequential_sum(std::span<const float> terms) {
  return std::accumulate(terms.begin(), terms.end(), 0.0F);
}

float pairwise_sum(std::span<const float> terms) {
  if (terms.size() <= 2) return sequential_sum(terms);
  return pairwise_sum(terms.first(terms.size() / 2)) +
         pairwise_sum(terms.subspan(terms.size() / 2));
}

float split_sum(std::span<const float> terms) {
  Floats parts;
  const size_t length = terms.size() / 8 + 1;
  for (size_t first = 0; first < terms.size(); first += length) {
    parts.push_back(sequential_sum(terms.subspan(first, std::min(length, terms.size() - first))));
  }
  return sequential_sum(parts);
}

Floats products(const Floats& a, const Floats& b) {
  Floats result(a.size());
  std::transform(a.begin(), a.end(), b.begin(), result.begin(), std::multiplies());
  return result;
}

float with_bits(float value, int bits) {
  int exponent = 0;
  const float fraction = std::frexp(value, &exponent);
  return std::ldexp(std::nearbyint(std::ldexp(fraction, bits)), exponent - bits);
}

Moments two_pass(const Floats& row) {
  const auto count = static_cast<float>(row.size());
  const float mean = sequential_sum(row) / count;
  Floats centred = row;
  for (float& value : centred) value -= mean;
  return {mean, sequential_sum(products(centred, centred)) / count};
}

Moments welford(const Floats& row) {
  float count = 0;
  float mean = 0;
  float squares = 0;
  for (const float value : row) {
    const float step = value - mean;
    mean += step / ++count;
    squares += step * (value - mean);
  }
  return {mean, squares / count};
}

Moments chan(const Floats& row) {
  if (row.size() <= 4) return welford(row);
  const auto middle = row.begin() + std::ssize(row) / 2;
  const Moments a = chan({row.begin(), middle});
  const Moments b = chan({middle, row.end()});
  const float share = static_cast<float>(row.end() - middle) / static_cast<float>(row.size());
  const float step = b.mean - a.mean;
  return {a.mean + step * share,
          a.variance * (1 - share) + b.variance * share + step * step * share * (1 - share)};
}

Moments one_pass(const Floats& row) {
  const auto count = static_cast<float>(row.size());
  const float mean = pairwise_sum(row) / count;
  return {mean, std::max(pairwise_sum(products(row, row)) / count - mean * mean, 0.0F)};
}

Floats normalised(Floats row, Moments moments, float eps) {
  const float scale = 1 / std::sqrt(moments.variance + eps);
  for (float& value : row) value = (value - moments.mean) * scale;
  return row;
}

Floats online_softmax(Floats row, float (*exp)(float)) {
  float top = -HUGE_VALF;
  float total = 0;
  for (const float value : row) {
    if (value > top) total *= exp(top - value);
    top = std::max(top, value);
    if (value > -HUGE_VALF) total += exp(value - top);
  }
  for (float& value : row) value = exp(value - top) * (1 / total);
  return row;
}

}  // namespace assay::test
