// Generated inputs: values chosen to make the bounds tight, or to reach a known kind of fault.
// The same seed gives the same values on every machine.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include "domains/tensor/tensor.h"
#include "support/random.h"
#include "validation/cases/roles.h"

namespace assay {

enum class Distribution : uint8_t {
  typical,       ///< Uniform, near zero.
  integers,      ///< Small, so that sums are exact in any order and have no tolerance.
  sparse_left,   ///< Two terms in each sum, at full precision, which exposes lost bits.
  offset,        ///< A small spread far from zero, which exposes cancellation.
  spikes,        ///< One or two values far above the rest, which make a softmax a selector.
  wide,          ///< The whole range, its ends and its smallest magnitudes.
  ties,          ///< Few distinct values, both zeros, constant rows and duplicate indices.
  same_sign,     ///< Nothing cancels, and a maximum of negatives is not zero.
  sparse_right,  ///< As sparse_left, but it is a product's right operand that has the zeros.
  specials,      ///< The infinities and NaN that the input declares, alone and in runs.
  thresholds,    ///< The numbers that the graph compares with, and their neighbours.
  ends,  ///< Whole rows at one end of the range, where a finite stand-in for infinity shows.
  negative_zeros,
  scales,      ///< Each row at a magnitude of its own, from tiny to where exp overflows.
  ramps,       ///< Rising or falling rows, so that a running maximum keeps moving or never does.
  saturated,   ///< All at the far end of the range, under flat scores, so that sums are extreme.
  boundaries,  ///< Ties of the narrower floats, and the neighbours of powers of two.
};

inline constexpr std::array distribution_names = {
    "typical",        "integers",  "sparse left",  "offset",    "spikes",     "wide",
    "ties",           "same sign", "sparse right", "specials",  "thresholds", "ends",
    "negative zeros", "scales",    "ramps",        "saturated", "boundaries"};

constexpr std::string_view name_of(Distribution distribution) {
  return distribution_names[static_cast<size_t>(distribution)];
}

/// What a tensor may hold.
struct Allowed {
  long double low = 0;
  long double high = 0;
  std::vector<double> specials;
  bool declared = false;  ///< If not, the range is only where to search.
  Domain domain;
  ValueTable* values = nullptr;  ///< For a domain with handles.
  bool is_of_places =
      false;  ///< They are positions or lengths, so large ones are as usual as small.
};

/// Up to which most cases draw a float that has no range.
inline constexpr double usual_magnitude = 1000;

inline bool takes_any_magnitude(const Input& input, Type type) {
  return is_float(type) && type != Type::f8e8m0 && !input.range;
}

/// The usual magnitudes for floats and the whole type or domain otherwise, unless `input` declares
/// a range.
Allowed allowed_values(const Graph& graph, Type type, const Domain& domain, const Input* input,
                       const DimValues& dims);
Allowed allowed_values(const Graph& graph, const Input& input, const DimValues& dims);

void fill(const Tensor& tensor, const Allowed& allowed, const InputRole& role,
          Distribution distribution, Random random);

/// Makes each diagonal element just greater than the rest of its row and column together, whichever
/// triangle is read. So the matrix is positive definite, if the range has room for that.
void make_dominant(const Tensor& tensor, const Allowed& allowed, Random random);

}  // namespace assay
