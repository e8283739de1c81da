// A kernel's digest, under which its proofs are kept. Every struct is taken apart whole, so a new
// member stops the build until it is listed here.
#include "kernel/ir/ir.h"
#include "support/hash.h"

namespace assay::kernel {
namespace {

auto members(const Size::Atom& of) {
  const auto& [kind, symbol, operands] = of;
  return std::tie(kind, symbol, operands);
}
auto members(const Size::Term& of) {
  const auto& [coefficient, factors] = of;
  return std::tie(coefficient, factors);
}
auto members(const Size& of) { return std::tie(of.terms()); }

#define ASSAY_MEMBERS(Struct, ...)  \
  auto members(const Struct& of) {  \
    const auto& [__VA_ARGS__] = of; \
    return std::tie(__VA_ARGS__);   \
  }

ASSAY_MEMBERS(Swizzle, run, rows, period)
ASSAY_MEMBERS(Bounds, low, high)
ASSAY_MEMBERS(Reduced, value, method, modulus, operand)
ASSAY_MEMBERS(Buffer, role, type, shape, strides, alignment, swizzle, phase, alias, bounds,
              uncached_bytes)
ASSAY_MEMBERS(Access, buffer, indices, lane_axis, count, width, aligned)
ASSAY_MEMBERS(ReductionDomain::Triangle, axis, limit, offset)
ASSAY_MEMBERS(ReductionDomain, name, shape, axis, order, padded, triangle, sources, exact, skips)
ASSAY_MEMBERS(Terms, reduction, first, counts)
ASSAY_MEMBERS(Define, value, operation, operands, bits, index, access, lanes)
ASSAY_MEMBERS(Assign, variable, value, terms)
ASSAY_MEMBERS(Store, access, value, terms)
ASSAY_MEMBERS(Prefetch, access, nearest)
ASSAY_MEMBERS(Copy, from, to, asynchronous)
ASSAY_MEMBERS(AtomicAdd, access, value, terms)
ASSAY_MEMBERS(Synchronise, kind, pending)
ASSAY_MEMBERS(LoadFragments, row, words, transposed)
ASSAY_MEMBERS(MultiplyFragments, type, left, right, sums, terms)
ASSAY_MEMBERS(StagedTile, source, buffer, line_axis, depth_axis, along_depth)
ASSAY_MEMBERS(Pipeline, stages, tiles, barriers)
ASSAY_MEMBERS(Receive, pipeline, corners)
ASSAY_MEMBERS(Release, pipeline, kept)
ASSAY_MEMBERS(MultiplyTiles, left, first_row, right, depth, sums, adds, terms)
ASSAY_MEMBERS(AwaitProducts, pending, buffers)
ASSAY_MEMBERS(Bind, symbol, value, limit)
ASSAY_MEMBERS(Trap, condition)
ASSAY_MEMBERS(Loop, symbol, extent, body, unrolled)
ASSAY_MEMBERS(Branch, slack, body, condition)
ASSAY_MEMBERS(Parameter, symbol, is_extent, most)
ASSAY_MEMBERS(GridAxis, symbol, extent)
ASSAY_MEMBERS(Kernel, lanes, lane_bytes, parameters, buffers, grid, threads, value_types,
              symbol_count, body, reductions, wave, narrow_indices, reduced, theorems, pipelines,
              persistent)

#undef ASSAY_MEMBERS

template <class Item>
void append(std::string& bytes, const Item& item) {
  const auto append_all = [&](const auto&... parts) { (append(bytes, parts), ...); };
  if constexpr (std::is_scalar_v<Item>) {
    bytes.append(reinterpret_cast<const char*>(&item), sizeof item);
  } else if constexpr (std::is_same_v<Item, Statement>) {
    append_all(item.what.index());
    std::visit(append_all, item.what);
  } else if constexpr (requires { item.has_value(); }) {
    item ? append_all(true, *item) : append_all(false);
  } else if constexpr (requires { item.second; }) {
    append_all(item.first, item.second);
  } else if constexpr (requires { item.begin(); }) {
    append_all(static_cast<uint32_t>(item.size()));
    for (const auto& each : item) append_all(each);
  } else {
    std::apply(append_all, members(item));
  }
}

}  // namespace

std::string digest_of(const Kernel& kernel) {
  std::string bytes;
  append(bytes, kernel);
  return digest({bytes});
}

}  // namespace assay::kernel
