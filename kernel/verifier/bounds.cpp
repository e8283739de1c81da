// Every index is within its axis, and every address is aligned for what moves through it.
// The step from indices to addresses is the layout lemmas', whose premises are checked here.
#include <algorithm>
#include <bit>
#include <numeric>

#include "kernel/verifier/queries.h"
#include "support/error.h"

namespace assay::kernel {
namespace {

using Role = Buffer::Role;

bool is_power_of_two(int64_t number) { return std::has_single_bit(static_cast<uint64_t>(number)); }

/// The premises of flatten_injective and swizzle_permutes. A launch holds arguments to theirs.
bool is_laid_out(const Buffer& buffer) {
  const Swizzle& swizzle = buffer.swizzle;
  if (!buffer.is_argument() && buffer.strides != row_major_strides(buffer.shape)) return false;
  return swizzle.period == 1 ||
         (buffer.role == Role::shared && buffer.shape.size() >= 2 && swizzle.rows > 0 &&
          is_power_of_two(swizzle.run) && is_power_of_two(swizzle.period) &&
          buffer.shape.back().constant().value_or(1) % (swizzle.run * swizzle.period) == 0);
}

Formula is_out_of_bounds(const AccessAnalysis& analysis, const MemoryAccess& use,
                         const Instance& instance) {
  const Footprint box = analysis.footprint_of(use);
  const Shape& shape = analysis.buffer(*use.access).shape;
  std::vector<Formula> inside;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    inside.push_back(instance.not_negative(box.first[axis]));
    inside.push_back(instance.not_negative(shape[axis] - box.first[axis] - box.counts[axis]));
  }
  const Formula outside = negation(all_of(inside));
  return is_false(outside) ? truth(false) : all_of({instance.happens(box), outside});
}

/// The greatest divisor of `width` that divides the size whatever its symbols are.
int64_t known_factor(const Size& size, int64_t width) {
  for (const Size::Term& term : size.terms()) width = std::gcd(width, term.coefficient);
  return width;
}

/// By address_aligned, it is enough that the base and each axis's share of the offset are.
Formula is_misaligned(const AccessAnalysis& analysis, const MemoryAccess& use,
                      const Instance& instance) {
  const Access& access = *use.access;
  const Buffer& buffer = analysis.buffer(access);
  if (!access.aligned && !use.one_word) return truth(false);
  const int64_t width = access.width.value_or(1);
  const bool is_one_run = access.lane_axis && buffer.strides[*access.lane_axis] == 1 &&
                          (buffer.swizzle.period == 1 || buffer.swizzle.run % width == 0);
  std::vector<Formula> faults = {
      negation(truth(is_one_run && buffer.alignment % (width * byte_size(buffer.type)) == 0))};
  for (size_t axis = 0; axis < access.indices.size(); ++axis) {
    const int64_t step = width / known_factor(buffer.strides[axis], width);
    if (known_factor(access.indices[axis], step) != step)
      faults.push_back(
          negation(equal(modulo(instance.term(access.indices[axis]), step), integer(0))));
  }
  const Formula fault = any_of(faults);
  return is_false(fault) ? truth(false) : all_of({instance.happens(use.site->scopes), fault});
}

bool are_bases_aligned(const Kernel& kernel) {
  const Extents offsets = kernel.shared_offsets();
  size_t next = 0;
  return std::ranges::all_of(kernel.buffers, [&](const Buffer& buffer) {
    const int64_t base = buffer.role == Role::shared    ? offsets[next++]
                         : buffer.role == Role::scratch ? scratch_alignment
                                                        : 0;
    return buffer.alignment % byte_size(buffer.type) == 0 && base % buffer.alignment == 0;
  });
}

}  // namespace

Queries access_queries(const AccessAnalysis& analysis) {
  const Instance instance(analysis.kernel, 'a');
  std::vector<Formula> out_of_bounds;
  std::vector<Formula> misaligned;
  bool keeps_inputs = true;
  for (const MemoryAccess& use : analysis.accesses) {
    out_of_bounds.push_back(is_out_of_bounds(analysis, use, instance));
    misaligned.push_back(is_misaligned(analysis, use, instance));
    if (use.kind != MemoryAccess::Kind::read && analysis.buffer(*use.access).role == Role::input)
      keeps_inputs = false;
  }
  return {{Claim::in_bounds, "an access is out of bounds", any_of(out_of_bounds)},
          {Claim::in_bounds, "an input is written", truth(!keeps_inputs)},
          {Claim::in_bounds, "a buffer's layout takes it out of its memory",
           truth(!std::ranges::all_of(analysis.kernel.buffers, is_laid_out))},
          {Claim::aligned, "a vector's address is not a multiple of its size", any_of(misaligned)},
          {Claim::aligned, "a buffer does not start where it is taken to",
           truth(!are_bases_aligned(analysis.kernel))}};
}

}  // namespace assay::kernel
