// The lowering rules that every GPU shares, and what their costs have in common.
// A vendor's backend adds its matrix unit, its dialect, its toolchain and its driver.
#pragma once

#include <memory>
#include <vector>

#include "backends/gpu/products/product_unit.h"

namespace assay::gpu {

/// Its rules keep a reference to the machine.
Backend make_backend(const Machine& machine, const std::string& target, ProductUnits matrix_units,
                     std::string (*translation_unit)(const std::string&));

std::vector<Rule> elementwise_rules(const Machine& machine);
std::vector<Rule> row_rules(const Machine& machine);
std::vector<Rule> recomputed_attention_rules(const Machine& machine);
std::vector<Rule> index_rules(const Machine& machine);
std::vector<Rule> matmul_rules(const Machine& machine,
                               const std::shared_ptr<const ProductUnit>& unit);
std::vector<Rule> attention_rules(const Machine& machine,
                                  const std::shared_ptr<const ProductUnit>& unit);

/// Moving every view and the result once, when neighbouring threads walk this axis of the iteration
/// space.
double memory_seconds(const Region& region, size_t axis, const Machine& machine,
                      const DimValues& typical);
/// The same, with nothing wasted.
double memory_seconds(const Region& region, const Machine& machine, const DimValues& typical);
/// Of the iteration space's first `count` axes, the cheapest for neighbouring threads; the last of
/// equals.
size_t best_axis(size_t count, const Region& region, const Machine& machine,
                 const DimValues& typical);

}  // namespace assay::gpu
