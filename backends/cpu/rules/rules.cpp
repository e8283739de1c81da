#include "backends/cpu/rules/rules.h"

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

int64_t interleaving(const Region& region, const Target& target, int64_t vectors) {
  // Short chains overlap by themselves, and long ones would take too long to compile.
  const double steps = term_steps(region);
  if (steps < 20 + static_cast<double>(region.terms.size()) - 1 || steps > 100) return 1;
  // Four hide a single function's latency even with 16 registers, if no tail doubles the code.
  const bool is_brief = steps <= 50 && target.fuses && region.iteration_space.back().constant();
  return std::clamp<int64_t>(vectors, 1, is_brief ? 4 : target.registers / 8);
}

int add_workspace(kernel::Builder& out, kernel::Buffer::Role role, Type type, const Shape& shape) {
  return out.add_buffer({role, type, shape, row_major_strides(shape), kernel::scratch_alignment});
}

void bypass_cache_if_large(Lowering& out, const Target& target) {
  out.store_past_cache(static_cast<int>(out.region.views.size()), target.last_level_bytes / 2);
}

bool is_worth_prefetching(const View& result, const Target& target, const DimValues& typical) {
  const double twice = 2 * elements(result.shape, typical) * byte_size(result.type);
  return twice > static_cast<double>(target.second_level_bytes) &&
         twice < static_cast<double>(target.last_level_bytes);
}

RegisterTile RegisterTile::fitting(const Target& target, int64_t useful_vectors) {
  const int64_t vectors = std::clamp<int64_t>(useful_vectors, 1, target.registers / 8);
  // Each row needs an address register too, and more than eight gain nothing.
  return {std::min<int64_t>(target.registers * 3 / 4 / vectors - (target.fuses ? 0 : 1), 8),
          vectors};
}

double steps_of(const RegisterTile& tile) {
  constexpr int64_t sums_in_flight = 8;
  return static_cast<double>(std::max(tile.rows * tile.vectors, sums_in_flight)) +
         0.15 * static_cast<double>(tile.rows) + 0.25 * static_cast<double>(tile.vectors) + 0.3;
}

RegisterTile best_register_tile(const Target& target, int more_vectors,
                                const std::function<double(const RegisterTile&)>& cost) {
  const auto best_of = [&](int64_t fewest, int64_t most_vectors) {
    RegisterTile best{1, fewest};
    for (int64_t vectors = fewest; vectors <= most_vectors; ++vectors) {
      // Each row needs an address register too.
      const int64_t spare = target.fuses ? 1 : 2;
      const int64_t most = std::min<int64_t>((target.registers - vectors - spare) / vectors, 8);
      for (int64_t rows = 1; rows <= most; ++rows) {
        if (cost({rows, vectors}) < cost(best)) best = {rows, vectors};
      }
    }
    return best;
  };
  const int64_t vectors =
      std::max<int64_t>(best_of(1, target.registers * 3 / 16).vectors + more_vectors, 1);
  return best_of(vectors, vectors);
}

kernel::Index part_of(const kernel::Index& extent, const kernel::Index& first, int64_t block) {
  const int64_t known = extent.constant().value_or(0);
  return known > 0 && known % block == 0 ? block : min(extent - first, block);
}

Accumulators::Accumulators(kernel::Builder& builder, RegisterTile tile, const Element& initial,
                           MultiplyAdd multiply_add)
    : tile_(tile), multiply_add_(std::move(multiply_add)) {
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
    const Value next = multiply_add_(factor, rights[at], sum);
    sum.builder->assign(sum, lanes ? select(masks[at], next, sum) : next, terms(row, vector));
  });
}

void Accumulators::assign(const Accumulators& other) const {
  for (size_t at = 0; at < sums_.size(); ++at)
    sums_[at].builder->assign(sums_[at], other.sums_[at]);
}

void Accumulators::for_each(const std::function<void(int64_t, int64_t, Value)>& use) const {
  int64_t at = 0;
  for (const Value sum : sums_) {
    use(at / tile_.vectors, at % tile_.vectors, sum);
    ++at;
  }
}

}  // namespace assay::cpu
