#include "backends/cpu/rules.h"

#include <algorithm>

namespace assay::cpu {

using kernel::Value;

int lanes_of(const Region& region, const Target& target) {
  return target.vector_bytes / Lowering::lane_bytes(region);
}

double memory_seconds(const Region& region, const DimValues& typical) {
  return bytes_moved(region, typical) * seconds_per_byte;
}

double term_seconds(const Region& region) { return term_steps(region) * seconds_per_vector_step; }

RegisterTile RegisterTile::fitting(const Target& target, int64_t useful_vectors) {
  const int64_t vectors = std::clamp<int64_t>(useful_vectors, 1, target.registers / 8);
  // Each row needs an address register too, and more than eight gain nothing.
  return {std::min<int64_t>(target.registers * 3 / 4 / vectors - (target.fuses ? 0 : 1), 8),
          vectors};
}

Accumulators::Accumulators(kernel::Builder& builder, RegisterTile tile, const Element& initial)
    : tile_(tile) {
  for (int64_t row = 0; row < tile.rows; ++row) {
    for (int64_t vector = 0; vector < tile.vectors; ++vector)
      sums_.push_back(builder.variable(initial(row, vector)));
  }
}

void Accumulators::add_outer_product(const Line& left, const Line& right, const Taken& terms,
                                     const Line& lanes) const {
  std::vector<Value> rights;
  std::vector<Value> masks;
  for (int64_t vector = 0; vector < tile_.vectors; ++vector) {
    rights.push_back(right(vector));
    if (lanes) masks.push_back(lanes(vector));
  }
  Value factor;
  for_each([&](int64_t row, int64_t vector, Value sum) {
    if (vector == 0) factor = left(row);
    const auto at = static_cast<size_t>(vector);
    const Value next = multiply_add(factor, rights[at], sum);
    sum.builder->assign(sum, lanes ? select(masks[at], next, sum) : next, terms(row, vector));
  });
}

void Accumulators::for_each(const std::function<void(int64_t, int64_t, Value)>& use) const {
  int64_t at = 0;
  for (const Value sum : sums_) {
    use(at / tile_.vectors, at % tile_.vectors, sum);
    ++at;
  }
}

}  // namespace assay::cpu
