// One case of a check, as data: all that a search may vary, and that a replay restores.
// A port is one of the tensors that a case passes, with its layout at the case's sizes.
#pragma once

#include "runtime/inputs/inputs.h"
#include "validation/cases/distributions.h"
#include "validation/cases/variant.h"
#include "validation/executors/protocol.h"

namespace assay {

/// How far a pointer is moved from the start of its pages, to misalign it.
inline constexpr int64_t most_offset_bytes = 8192;

enum class Mode : uint8_t {
  whole,
  sparse,      ///< Few elements, far apart in memory that is filled on demand.
  few_blocks,  ///< On such memory, only the blocks at the ends of each grid, or on the host
               ///< as much as keeps to the ends of its buffers.
  streamed,    ///< On the host, all of it, with only the part of each buffer that is in use in
               ///< memory.
  /// On inputs that repeat a pattern, as many blocks as a budget allows, with every check. A sample
  /// of the elements that they finish is judged.
  sampled,
};

/// What fills outputs and gaps. A maximum would pass over a NaN, and a zero weight over a number.
enum class Poison : uint8_t { nan, high, low };

struct Case {
  DimValues dims;
  Distribution distribution = Distribution::typical;
  uint64_t seed = 0;
  /// Of each pointer, from a large power of two. Missing ones are 0.
  std::vector<int64_t> offsets;
  uint64_t schedule = 0;
  uint64_t views =
      0;  ///< Chooses the layouts of the inputs with `strides any`. 0 makes them dense.
  /// The tensors lie where they are least safe: a user's end at a guard page, and a plan's on a GPU
  /// are no more aligned than they are declared to be.
  bool at_end = false;
  Poison poison = Poison::nan;
  Mode mode = Mode::whole;
  std::vector<Variant> variants = {Variant::plain};
  /// By port. The others are generated from the seed, as all are on sparse memory.
  GivenInputs inputs;
  bool borrows_inputs = false;  ///< They are the user's, perhaps gigabytes, and are read in place.
  bool rotates_lines = false;   ///< Most lines of a large input are earlier ones, moved along.
  bool clears_outputs = false;  ///< To learn whether a kernel counts on that.
  /// Only this step of a plan runs, and its operands are the inputs.
  std::optional<size_t> step;
  /// One in so many of a result's tiles is compared. `turn` says which.
  int64_t one_in = 1;
  int64_t turn = 0;
  double streaming_seconds =
      0;  ///< A streamed case that needs more is given up. 0 for the default.
  uint64_t instruction_budget = 0;  ///< Of a sampled case.
  double magnitude = 0;  ///< Up to which floats without a range are drawn. 0 for the usual.
  std::vector<long double> thresholds;  ///< Beside the graph's own, for that distribution.
  bool tests_bias = false;              ///< Its values are typical ones, so see function/bias.h.
  bool is_one_of_many = false;          ///< Such cases run on no further build.
};

struct Port {
  std::string name;
  Type type = Type::f32;
  Extents shape;
  Extents strides;
  int64_t alignment = 1;
  harness::Direction access = harness::Direction::read;
  std::optional<size_t> output;     ///< The one that it holds after the call.
  NodeId node = -1;                 ///< Whose value it holds before the call,
  NodeId result = -1;               ///< and after it.
  const Input* declared = nullptr;  ///< Gives its range. Without one it has the default.
  uint64_t stream = 0;              ///< Of the seed, for its values.

  [[nodiscard]] bool is_input() const { return access != harness::Direction::write; }
  [[nodiscard]] MemorySpan span() const { return footprint(shape, strides); }
  [[nodiscard]] int64_t bytes() const { return (span().last - span().first) * byte_size(type); }
  /// An input's differs from an output's, so that copying one gap into another shows.
  [[nodiscard]] uint64_t poison_bits(Poison poison) const;
};

using Ports = std::vector<Port>;

/// Tracing gives such a name to each array that a Python function holds itself.
inline bool is_traced_weight(std::string_view input) { return input.starts_with("_weight"); }

/// The inputs come first.
Ports ports_of(const Graph& graph, const DimValues& dims);
/// With the case's own layouts.
Ports ports_of(const Graph& graph, const Case& call);
int64_t largest_bytes(const Graph& graph, const DimValues& dims);

/// By node.
std::map<NodeId, InputRole> input_roles(const Graph& graph, const Ports& ports,
                                        const DimValues& dims);
Allowed allowed_values(const Graph& graph, const Port& port, const DimValues& dims);

class Guards;

/// In their ports' layouts, with poison in the gaps and around them, which `guards` then watches.
/// Those that are `left_out` get no memory.
std::vector<Tensor> laid_inputs(const Graph& graph, const Ports& ports, const Case& call,
                                Guards& guards, const std::set<size_t>& left_out = {});
/// One of them that is generated, and that nothing ties to the others.
Tensor drawn_input(const Graph& graph, const Port& port, size_t position, InputRole role,
                   const Case& call, Guards& guards);
/// Of a case of the whole graph.
std::vector<Tensor> laid_inputs(const Graph& graph, const Case& call);
/// The same case, holding dense copies of all its values that a tensor can hold by itself.
Case with_inputs(const Graph& graph, const Ports& ports, Case call);

/// The case at the smaller sizes of `ports`, on the first or the last part of its values. Nothing
/// if some tensor would grow.
std::optional<Case> cropped(const Graph& graph, const Ports& ports, Case call,
                            const DimValues& dims, bool keeps_the_end);

/// The value of the input's type and range that is nearest to `value`.
long double nearest_allowed(const Allowed& allowed, const InputRole& role, Type type,
                            long double value);

}  // namespace assay
