// Hand-written f32 algorithms, right and wrong, for the bounds to judge.
// They work on one row, or on one dot product.
#pragma once

#include <span>
#include <vector>

namespace assay::test {

using Floats = std::vector<float>;

float sequential_sum(std::span<const float> terms);
float pairwise_sum(std::span<const float> terms);
/// Eight sequential parts, then their sum.
float split_sum(std::span<const float> terms);
Floats products(const Floats& a, const Floats& b);

/// Keeps this many significant bits, rounding to nearest.
float with_bits(float value, int bits);

struct Moments {
  float mean;
  float variance;
};

Moments two_pass(const Floats& row);
Moments welford(const Floats& row);
/// Welford's update on halves, merged by Chan's formula.
Moments chan(const Floats& row);
/// The mean of the squares less the square of the mean, at its most accurate, and never negative.
Moments one_pass(const Floats& row);
Floats normalised(Floats row, Moments moments, float eps = 1e-5F);

/// Rescales its running sum at each new maximum. `exp` may be an inaccurate one.
Floats online_softmax(Floats row, float (*exp)(float));

}  // namespace assay::test
