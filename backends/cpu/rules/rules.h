// The CPU's lowering rules, and what their schedules and costs share.
// Rules are listed explicitly, in backend.cpp.
#pragma once

#include <string>
#include <vector>

#include "backends/cpu/target.h"
#include "kernel/builders/summation.h"
#include "planner/lowering/lowering.h"

namespace assay::cpu {

std::vector<Rule> row_rules(const Target& target);
std::vector<Rule> packed_matmul_rules(const Target& target);
std::vector<Rule> skinny_matmul_rules(const Target& target);
std::vector<Rule> block_matmul_rules(const Target& target);
std::vector<Rule> modular_matmul_rules(const Target& target);
std::vector<Rule> direct_convolution_rules(const Target& target);
std::vector<Rule> depthwise_rules(const Target& target);
std::vector<Rule> attention_rules(const Target& target);
std::vector<Rule> recomputed_attention_rules(const Target& target);
std::vector<Rule> index_rules(const Target& target);
std::vector<Rule> sort_rules(const Target& target);
std::vector<Rule> lapack_rules(const Target& target);

using Order = kernel::ReductionDomain::Order;

int lanes_of(const Region& region, const Target& target);

inline constexpr int64_t line_bytes = 64;  ///< Of the cache.

/// A product's sums are compensated if they may be longer than this, which is about as many terms
/// as a BLAS adds in a row. They are then carried after each `terms_in_a_product_run`.
inline constexpr int64_t longest_plain_product = 1024;
inline constexpr int64_t terms_in_a_product_run = 256;

/// A rough machine, for costs.
inline constexpr double seconds_per_vector_step = 0.15e-9;
inline constexpr double seconds_per_byte = 0.03e-9;
/// Reading one lane of a vector that lies along digits.
inline constexpr double steps_to_find_digits = 16;

double memory_seconds(const Region& region, const DimValues& typical);
/// Computing the region's terms for one vector.
double term_seconds(const Region& region);

/// How many vectors of the region's terms to compute side by side, of so many in a row.
int64_t interleaving(const Region& region, const Target& target, int64_t vectors);

/// Memory that a step's kernels share: an output of the one that fills it, and then an input.
int add_workspace(kernel::Builder& out, kernel::Buffer::Role role, Type type, const Shape& shape);

/// A result that would not stay in the cache is written past it, which spares reading it first.
void bypass_cache_if_large(Lowering& out, const Target& target);
/// Whether a result is too small for that, and too large for the second-level cache.
bool is_worth_prefetching(const View& result, const Target& target, const DimValues& typical);

/// A block of accumulators that stays in registers: `rows` by `vectors`.
struct RegisterTile {
  int64_t rows = 0;
  int64_t vectors = 0;

  /// The largest that the target's registers hold, given the vectors that are worth having.
  static RegisterTile fitting(const Target& target, int64_t useful_vectors);
};

/// For one term of each of its sums.
double steps_of(const RegisterTile& tile);
/// Of those that the target's registers hold. Then the best of those with `more_vectors` than that.
RegisterTile best_register_tile(const Target& target, int more_vectors,
                                const std::function<double(const RegisterTile&)>& cost);

/// How much of a block that starts at `first` is within the extent.
kernel::Index part_of(const kernel::Index& extent, const kernel::Index& first, int64_t block);

/// The micro-kernel: a tile of running sums of products.
class Accumulators {
 public:
  using Element = std::function<kernel::Value(int64_t row, int64_t vector)>;
  using Line = std::function<kernel::Value(int64_t)>;
  using Taken = std::function<kernel::Terms(int64_t row, int64_t vector)>;
  using MultiplyAdd = std::function<kernel::Value(kernel::Value, kernel::Value, kernel::Value)>;

  Accumulators(kernel::Builder& builder, RegisterTile tile, const Element& initial,
               MultiplyAdd multiply_add = kernel::multiply_add);

  /// Adds left(row) * right(vector) to each sum: in all lanes, or in those of `lanes(vector)`.
  void add_outer_product(const Line& left, const Line& right, const Taken& terms,
                         const Line& lanes = {}) const;
  void assign(const Accumulators& other) const;
  void for_each(const std::function<void(int64_t row, int64_t vector, kernel::Value)>& use) const;

 private:
  RegisterTile tile_;
  MultiplyAdd multiply_add_;
  std::vector<kernel::Value> sums_;
};

}  // namespace assay::cpu
