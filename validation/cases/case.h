// One call of a user's kernel, as data: all that the search may vary, and that a replay restores.
// A port is one of the call's pointers, with the layout that the graph gives it at those sizes.
#pragma once

#include "runtime/inputs/inputs.h"
#include "validation/cases/distributions.h"
#include "validation/executors/protocol.h"
#include "validation/toolchains/build.h"

namespace assay::search {

using harness::Variant;

enum class Mode : uint8_t {
  whole,
  sparse,      ///< Few elements, far apart in memory that is filled on demand.
  few_blocks,  ///< On such memory, only the blocks at the ends of each grid, or on the host
               ///< as much as keeps to the ends of its buffers.
  streamed,    ///< On the host, all of it, with only the part of each buffer that is in use in
               ///< memory.
};

/// What fills outputs and gaps. A maximum would pass over a NaN, and a zero weight over a number.
enum class Poison : uint8_t { nan, high, low };

struct Call {
  DimValues dims;
  Distribution distribution = Distribution::typical;
  uint64_t seed = 0;
  std::vector<int64_t>
      offsets;  ///< Of each pointer, from a large power of two. Missing ones are 0.
  uint64_t schedule = 0;
  bool at_end = false;
  Poison poison = Poison::nan;
  Mode mode = Mode::whole;
  std::vector<Variant> variants = {Variant::plain};
  /// Dense. The others are designed from the seed, as all are on sparse memory.
  GivenInputs inputs;
  bool clears_outputs = false;  ///< To learn whether a kernel counts on that.
};

struct Port {
  std::string name;
  Type type = Type::f32;
  Extents shape;
  Extents strides;
  int64_t alignment = 1;
  harness::Direction access = harness::Direction::read;
  std::optional<size_t> output;  ///< The one that it holds after the call.

  [[nodiscard]] MemorySpan span() const { return footprint(shape, strides); }
  [[nodiscard]] int64_t bytes() const { return (span().last - span().first) * byte_size(type); }
  /// An input's differs from an output's, so that copying one gap into another shows.
  [[nodiscard]] uint64_t poison_bits(Poison poison) const;
  /// Its span, full of poison.
  [[nodiscard]] Tensor poisoned(Poison poison) const;
};

/// The inputs come first.
std::vector<Port> ports_of(const Graph& graph, const DimValues& dims);
int64_t largest_bytes(const Graph& graph, const DimValues& dims);

std::map<NodeId, InputRole> input_roles(const Graph& graph, const DimValues& dims);

/// In their declared layouts, with poison in the gaps.
std::vector<Tensor> laid_inputs(const Graph& graph, const Call& call);
/// The same call, holding all its values.
Call with_inputs(const Graph& graph, Call call);

/// The call at smaller sizes, on the first or the last part of its values. Nothing if some tensor
/// would grow.
std::optional<Call> cropped(const Graph& graph, const Call& call, const DimValues& dims,
                            bool keeps_the_end);

/// The value of the input's type and range that is nearest to `value`.
long double nearest_allowed(const Allowed& allowed, const InputRole& role, Type type,
                            long double value);

}  // namespace assay::search
