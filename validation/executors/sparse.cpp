// Calls on memory that is filled on demand, for sizes at which a 32-bit index overflows. An input
// repeats a pattern whose length is a prime number of pages, so a wrapped index reads other values.
#include <numeric>

#include "emulator/device.h"
#include "oracle/encoding.h"
#include "support/text.h"
#include "validation/cases/conforming.h"
#include "validation/cases/guarded.h"
#include "validation/executors/tiling.h"
#include "validation/executors/user_kernel.h"

namespace assay {
namespace {

using emulator::Definedness;
using harness::Blocks;
using harness::Completion;
using harness::page_bytes;

constexpr int64_t longest_stretch = 256;
constexpr size_t most_stretches = 64;

int64_t pages_of(int64_t bytes) { return (bytes + page_bytes - 1) / page_bytes; }

/// Long enough that the process does not run out of mappings.
int64_t period_pages(int64_t bytes) {
  // Linux gives a process 65,530, which several buffers share.
  constexpr int64_t most_mappings = 8000;
  for (const int64_t prime : {61, 251, 1021}) {
    if (pages_of(bytes) / prime < most_mappings)
      return std::min(prime, std::max<int64_t>(pages_of(bytes), 1));
  }
  return 4093;
}

/// The buffer as the kernel first sees it.
Tensor tiled(const Port& port, const harness::BufferMessage& buffer) {
  const int64_t bytes = (pages_of(buffer.bytes) + 1) * page_bytes;
  char* start = harness::reserve(bytes);
  if (start == nullptr || !harness::tile(start, bytes, buffer.content, PROT_READ | PROT_WRITE))
    fail("cannot map {} MiB of addresses for {}", bytes >> 20, port.name);
  return {port.type, port.shape, port.strides, reinterpret_cast<std::byte*>(start + buffer.origin),
          std::shared_ptr<void>(start, [bytes](void* mapped) { ::munmap(mapped, bytes); })};
}

harness::BufferMessage sparse_buffer(const Graph& graph, const Port& port, size_t position,
                                     const Case& call) {
  harness::BufferMessage buffer = buffer_for(port, position, call);
  const int64_t lead = pages_of(buffer.origin) * page_bytes - buffer.origin;
  buffer.origin += lead;
  buffer.bytes += lead;
  buffer.offset = 0;
  const Port row{
      port.name, port.type, {period_pages(buffer.bytes) * page_bytes / buffer.element_bytes},
      {1},       1,         port.access};
  const Tensor pattern = Guards().poisoned(row, call.poison);
  const auto given = call.inputs.find(position);
  if (position < graph.inputs.size() && given == call.inputs.end()) {
    const Input& input = graph.inputs[position];
    InputRole role = input_roles(graph, ports_of(graph, call.dims), call.dims)[input.node];
    role.axis.reset();
    const Allowed allowed = allowed_values(graph, input, call.dims);
    fill(pattern, allowed, role, call.distribution, Random(call.seed).fork(position));
    // It is the greatest indices that overflow.
    for (int64_t at = 0; role.index_limit && at < pattern.count(); at += 2)
      oracle::store_value(
          pattern, at,
          nearest_allowed(allowed, role, port.type, *role.index_limit - 1 - at / 2 % 7));
  }
  buffer.content = pattern.bytes();
  if (given != call.inputs.end()) {
    buffer.content.assign(std::max<int64_t>(pages_of(buffer.bytes), 1) * page_bytes, '\0');
    copy_elements(given->second, {port.type, port.shape, port.strides,
                                  reinterpret_cast<std::byte*>(&buffer.content[buffer.origin])});
  }
  const int64_t count = port.output ? element_count(port.shape) : 0;
  std::set<int64_t> pages;
  const int64_t step = call.mode == Mode::sparse ? 1 : std::max<int64_t>(count - 1, 1);
  for (int64_t at = 0; at < count; at += step)
    pages.insert((buffer.origin +
                  offset_at(indices_of(at, port.shape), port.strides) * buffer.element_bytes) /
                 page_bytes);
  buffer.wanted_pages.assign(pages.begin(), pages.end());
  return buffer;
}

/// No pattern keeps a promise, so such inputs are made whole, with those that their garbage depends
/// on. Nothing if they are too large for that.
std::optional<Case> with_structured_inputs(const Graph& graph, Case call) {
  constexpr int64_t most_elements = int64_t{1} << 25;
  std::vector<NodeId> roots;
  for (size_t position = 0; position < graph.inputs.size(); ++position) {
    const Input& input = graph.inputs[position];
    if (has_structure(graph, position))
      roots.insert(roots.end(), {input.node, input.garbage.value_or(input.node)});
  }
  if (roots.empty()) return call;
  for (const Field& field : graph.fields) roots.push_back(field.integers);
  const Ports ports = ports_of(graph, call.dims);
  std::map<NodeId, InputRole> roles = input_roles(graph, ports, call.dims);
  std::set<size_t> made;
  for (const NodeId root : roots) {
    const std::vector<bool> needed = graph.behind(root);
    for (NodeId id = 0; id <= root; ++id) {
      if (needed[id] && elements(graph[id].shape, call.dims) > most_elements) return std::nullopt;
      if (needed[id] && graph[id].op == Op::input && !call.inputs.contains(graph[id].input()))
        made.insert(graph[id].input());
    }
  }
  for (const size_t position : made) {
    const Port& port = ports[position];
    if (port.bytes() > 8 * most_elements) return std::nullopt;
    fill(call.inputs[position] = allocate(port.type, port.shape),
         allowed_values(graph, port, call.dims), roles[port.node], call.distribution,
         Random(call.seed).fork(position));
  }
  conform(graph, call, call.inputs, made, true);
  return call;
}

/// In row-major order; nothing in a gap. An output's axes do not interleave.
std::optional<int64_t> position_at(const Port& port, const std::vector<size_t>& by_stride,
                                   const Extents& dense, int64_t rest) {
  int64_t position = 0;
  for (const size_t axis : by_stride) {
    const int64_t stride = std::abs(port.strides[axis]);
    if (port.shape[axis] == 1) continue;
    const int64_t steps = std::min(rest / stride, port.shape[axis] - 1);
    rest -= steps * stride;
    position += (port.strides[axis] < 0 ? port.shape[axis] - 1 - steps : steps) * dense[axis];
  }
  return rest == 0 ? std::optional(position) : std::nullopt;
}

struct Written {
  std::vector<oracle::Stretch> stretches;
  int64_t furthest = -1;  ///< In elements, from the start of the span.
  std::optional<int64_t> gap;
  std::optional<int64_t> unwritten;  ///< The first such element, where that is known.
  std::optional<int64_t> undefined;
};

/// Puts the pieces into `got`, and lists what they change.
Written take(const Port& port, const harness::BufferMessage& buffer,
             const harness::Contents& contents, const Tensor& got) {
  std::vector<size_t> by_stride(port.shape.size());
  std::iota(by_stride.begin(), by_stride.end(), 0);
  std::ranges::sort(by_stride, std::greater(),
                    [&](size_t axis) { return std::abs(port.strides[axis]); });
  const Extents dense = dense_strides(port.shape);
  const int64_t size = buffer.element_bytes;
  const int64_t first = port.span().first;
  const int64_t row = port.shape.empty() ? 1 : port.shape.back();
  Written written;
  for (const auto& [start, bytes, definedness] : contents.pieces) {
    char* const to = reinterpret_cast<char*>(got.data) + start - buffer.origin;
    for (int64_t at = 0; at < std::ssize(bytes) && start + at < buffer.bytes; at += size) {
      const bool is_changed = std::memcmp(to + at, &bytes[at], size) != 0;
      if (definedness.empty() && !is_changed) continue;
      const auto state = static_cast<Definedness>(
          definedness.empty() ? static_cast<char>(Definedness::defined)
                              : std::ranges::min(std::string_view(definedness).substr(at, size)));
      const int64_t offset = (start + at - buffer.origin) / size;
      const auto position =
          offset < first ? std::nullopt : position_at(port, by_stride, dense, offset - first);
      if (!position && state == Definedness::defined && is_changed) return {.gap = offset};
      if (!position) continue;
      if (state != Definedness::defined) {
        auto& known = state == Definedness::never_written ? written.unwritten : written.undefined;
        if (!known) known = position;
        continue;
      }
      std::memcpy(to + at, &bytes[at], size);
      written.furthest = std::max(written.furthest, offset - first);
      auto& all = written.stretches;
      const bool follows = !all.empty() && all.back().position + all.back().length == *position &&
                           *position % row != 0 && all.back().length < longest_stretch;
      if (!follows) all.push_back({*position});
      ++all.back().length;
    }
  }
  return written;
}

/// The last first, since that is where an index overflows.
std::vector<oracle::Stretch> spread_over(const std::vector<oracle::Stretch>& all) {
  std::vector<oracle::Stretch> some;
  const size_t step = all.size() / most_stretches + 1;
  for (size_t back = 0; back < all.size(); back += step) some.push_back(all[all.size() - 1 - back]);
  return some;
}

/// All of them, the last first, in an order of which any beginning is spread over the rest.
std::vector<oracle::Stretch> interleaved(const std::vector<oracle::Stretch>& all) {
  std::vector<oracle::Stretch> ordered;
  if (all.size() > 1) ordered.push_back(all.back());
  if (!all.empty()) ordered.push_back(all.front());
  for (size_t step = std::bit_floor(all.size()); step > 0; step /= 2) {
    for (size_t at = step; at + 1 < all.size(); at += 2 * step) ordered.push_back(all[at]);
  }
  return ordered;
}

/// Sizes of the same shape at which nothing can overflow.
DimValues scaled_down(const Graph& graph, DimValues dims, int64_t bytes) {
  const FixedDims none(dims.size());
  while (largest_bytes(graph, dims) > bytes) {
    DimValues smaller = dims;
    int64_t& largest = *std::ranges::max_element(smaller);
    largest = largest * 2 / 3;
    smaller = nearest_dims(graph, none, smaller);
    if (smaller == dims) break;
    dims = smaller;
  }
  return dims;
}

}  // namespace

KernelExecutor::Reach KernelExecutor::run_sparse(const Case& wanted, Blocks blocks,
                                                 const Judge& judge,
                                                 std::vector<StepOutcome>& tallies,
                                                 CaseResult& result) {
  const std::optional<Case> structured = with_structured_inputs(graph_, wanted);
  if (!structured) {
    result.extent = Completion::abandoned;
    return {};
  }
  const Case& call = *structured;
  const Ports own = ports_of(graph_, call.dims);
  harness::CallRequest request{.blocks = blocks};
  for (size_t position = 0; position < own.size(); ++position) {
    request.buffers.push_back(sparse_buffer(graph_, own[position], position, call));
    const auto looks_it_up = [&](const Node& node) {
      return node.op == Op::gather && position < graph_.inputs.size() &&
             node.operands[0] == graph_.inputs[position].node;
    };
    if (std::ranges::none_of(graph_.nodes, looks_it_up))
      request.walked_bytes = std::max(request.walked_bytes, own[position].bytes());
  }
  const std::optional<harness::Reply> reply = ask(call, call.variants.front(), request, result);
  if (!reply) return {};
  std::vector<Tensor> inputs;
  inputs.reserve(graph_.inputs.size());
  for (size_t position = 0; position < graph_.inputs.size(); ++position)
    inputs.push_back(tiled(own[position], request.buffers[position]));
  Reach reach;
  for (size_t position = 0; position < own.size() && !result.failure; ++position) {
    const Port& port = own[position];
    const int64_t count = element_count(port.shape);
    if (!port.output || count == 0) continue;
    const Tensor got = tiled(port, request.buffers[position]);
    const Written written = take(port, request.buffers[position], reply->buffers.at(position), got);
    if (written.gap) {
      result.failure = gap_written(port, *written.gap);
      break;
    }
    const double share = static_cast<double>(written.furthest + 1) * byte_size(port.type) /
                         static_cast<double>(port.bytes());
    if (share > reach.share) reach = {true, true, share, *port.output};
    reach.touched = reach.touched || written.undefined;
    if (result.extent == Completion::faults_only) continue;
    std::vector<oracle::Stretch> some =
        (call.mode == Mode::sampled ? interleaved : spread_over)(written.stretches);
    if (result.extent == Completion::whole) some.insert(some.begin(), {{count - 1, 1}, {0, 1}});
    StepOutcome& tally = tallies[*port.output];
    const int64_t before = tally.elements;
    Observation observed = observe_output(graph_, port, call, inputs, got);
    if (call.mode != Mode::sparse) observed.only = std::move(some);
    if (result.extent == Completion::whole && written.unwritten) {
      result.failure = failure_in(observed, Finding::Kind::unwritten_output, {*written.unwritten},
                                  " was not written");
    } else if (result.extent == Completion::whole && written.undefined) {
      result.failure = uninitialised_in(observed, {*written.undefined}, reply->buffers[position]);
    } else {
      result.failure = judge(observed, call, tally);
    }
    result.compared += tally.elements - before;
    if (result.failure) result.failure->wrong.clear();
  }
  return reach;
}

std::optional<KernelExecutor::Reach> KernelExecutor::reach_at(Case call, const DimValues& dims,
                                                              Blocks blocks, Completion extent,
                                                              const Judge& judge) const {
  call.dims = dims;
  CaseResult found;
  std::vector<StepOutcome> uncounted(graph_.outputs.size());
  const Reach reached = KernelExecutor(specification_, built_, traits.timeout_seconds)
                            .run_sparse(call, blocks, judge, uncounted, found);
  return found.extent == extent && !found.failure ? std::optional(reached) : std::nullopt;
}

// A count that has wrapped to a negative number leaves every block with nothing to do. A first
// block may be idle by design too, so it is compared with one at a large size that cannot overflow.
void KernelExecutor::look_for_idle_blocks(const Case& call, const Judge& judge,
                                          CaseResult& result) const {
  if (!traits.is_emulated || largest_bytes(graph_, call.dims) <= INT32_MAX ||
      result.extent == Completion::whole || result.extent == Completion::abandoned)
    return;
  const std::optional<Reach> here = reach_at(call, call.dims, Blocks::first, result.extent, judge);
  if (!here || here->touched) return;
  const DimValues smaller = scaled_down(graph_, call.dims, INT32_MAX);
  const std::optional<Reach> there = reach_at(call, smaller, Blocks::first, result.extent, judge);
  if (!there || !there->touched) return;
  result.failure = {Finding::Kind::unwritten_output,
                    fmt::format("at a smaller size ({}) the first block writes to {}, but at this "
                                "one the blocks at both ends write nothing: a size has overflowed",
                                dims_text(graph_, smaller), graph_.outputs[there->output].name),
                    there->output};
}

// An index that wraps alike for the inputs and the output gives right values, in the wrong place,
// and so does a grid that is cut short. That shows only beside the same blocks at a smaller size.
void KernelExecutor::look_for_a_short_reach(const Case& call, const Reach& reach,
                                            const Judge& judge, CaseResult& result) const {
  constexpr int64_t safe_bytes = 1 << 20;
  // Even a grid that strides reaches half way.
  constexpr double nearly_half = 0.45;
  constexpr double the_end = 0.99;
  if (reach.share > nearly_half || largest_bytes(graph_, call.dims) < 2 * safe_bytes) return;
  const auto at = [&](const DimValues& dims) {
    return reach_at(call, dims, reach.wrote ? Blocks::last : Blocks::both_ends,
                    Completion::some_blocks, judge);
  };
  // Blocks past the end of the data write nothing, and are no fault.
  const std::optional<Reach> last = reach.wrote ? at(call.dims) : reach;
  if (!last || last->wrote != reach.wrote) return;
  DimValues smaller;
  for (const int64_t bytes : {safe_bytes / 7, safe_bytes}) {
    smaller = scaled_down(graph_, call.dims, bytes);
    const std::optional<Reach> there = at(smaller);
    if (!there || there->share < the_end) return;
  }
  const std::string& name = graph_.outputs[last->output].name;
  result.failure = {
      Finding::Kind::unwritten_output,
      fmt::format(
          "at a small size ({1}) the last block writes the end of {0}, but at this one {2}: {3}",
          name, dims_text(graph_, smaller),
          reach.wrote ? fmt::format("it writes nothing past the first {:.0f}% of it",
                                    std::ceil(100 * last->share))
                      : "the blocks at both ends write nothing",
          largest_bytes(graph_, call.dims) > INT32_MAX
              ? "a size or an index has overflowed, or the grid is too small"
              : "the grid is too small"),
      last->output};
}

}  // namespace assay
