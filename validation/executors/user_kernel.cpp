#include "validation/executors/user_kernel.h"

#include "oracle/encoding.h"
#include "support/text.h"

namespace assay::search {
namespace {

using harness::Completion;
using Kind = Finding::Kind;

Kind kind_named(const std::string& name) {
  const auto* found = std::ranges::find(finding_names, name);
  return found == finding_names.end() ? Kind::crash
                                      : static_cast<Kind>(found - finding_names.begin());
}

char* span_of(const Tensor& tensor) {
  return reinterpret_cast<char*>(tensor.data) + tensor.byte_span().first;
}

/// The first element of `part` whose bits are not those of the same element of `whole`.
std::optional<int64_t> first_difference(const Tensor& part, const Tensor& whole) {
  Cursor here(part.shape, part.strides);
  Cursor there(part.shape, whole.strides);
  for (int64_t position = 0; position < part.count(); ++position, here.advance(), there.advance()) {
    if (part.bits(here.offset()) == whole.bits(there.offset())) continue;
    const auto is_nan = [](const Tensor& tensor, const Cursor& at) {
      return std::isnan(oracle::value_at<long double>(tensor, at.offset()));
    };
    if (!is_nan(part, here) || !is_nan(whole, there)) return position;
  }
  return std::nullopt;
}

/// It counts an output's rows, and nothing is summed over it.
bool is_batch(const Graph& graph, int dim) {
  const auto combines = [&](const Node& node) {
    // Every dim has a node for its value, which matters only if something uses it.
    const auto is_value = [&](NodeId id) { return graph[id].size.mentions(dim); };
    if (std::ranges::any_of(node.operands, is_value)) return true;
    if (node.op == Op::contract) return graph[node.operands[0]].shape.back().mentions(dim);
    const bool along = node.op == Op::reduce || node.op == Op::scan || node.op == Op::scatter_add;
    return along && graph[node.operands.back()].shape[node.axis].mentions(dim);
  };
  const auto counts_rows = [&](const Output& output) {
    const Shape& shape = graph[output.node].shape;
    return std::any_of(shape.begin(), shape.end() - (shape.size() > 1 ? 1 : 0),
                       [&](const Size& extent) { return extent.mentions(dim); });
  };
  return std::ranges::none_of(graph.nodes, combines) &&
         std::ranges::any_of(graph.outputs, counts_rows);
}

}  // namespace

double operations(const Graph& graph, const DimValues& dims) {
  double total = 0;
  for (const Node& node : graph.nodes) {
    if (node.is_index_map() || node.op == Op::call) continue;
    total += elements(node.shape, dims) *
             (node.op == Op::contract ? elements({graph[node.operands[0]].shape.back()}, dims) : 1);
  }
  return total;
}

harness::BufferMessage buffer_for(const Port& port, size_t position, const Call& call) {
  return {.name = port.name,
          .access = port.access,
          .element_bytes = byte_size(port.type),
          .bytes = port.bytes(),
          .origin = -port.span().first * byte_size(port.type),
          .alignment = port.alignment,
          .offset = position < call.offsets.size() ? call.offsets[position] : 0,
          .poison = port.poison_bits(call.poison),
          .type = std::string(name_of(port.type)),
          .shape = port.shape,
          .strides = port.strides,
          .output = port.output ? static_cast<int64_t>(*port.output) : -1};
}

Tester::Tester(const Subject& subject)
    : tallies(subject.graph().outputs.size()),
      streaming_seconds(2.5 * subject.timeout_seconds),
      subject_(subject),
      graph_(subject.graph()),
      judge_{graph_, {graph_, subject.specification.contract}, subject.threads} {}

std::optional<harness::Reply> Tester::ask(const Call& call, Variant variant,
                                          harness::CallRequest request, Result& result) {
  auto& process = processes_[variant];
  if (!process || !process->is_alive())
    process = std::make_unique<harness::KernelProcess>(subject_.built, variant);
  request.dims = call.dims;
  request.schedule = call.schedule;
  request.at_end = call.at_end;
  request.candidate = candidate_;
  request.sparse = call.mode != Mode::whole;
  request.few_blocks = call.mode == Mode::few_blocks;
  const bool streams = call.mode == Mode::streamed;
  const bool partial = request.few_blocks || streams;
  if (streams) request.streaming_seconds = streaming_seconds;
  // One thread might do all the work, a few loops deep.
  const double work = partial ? 0 : operations(graph_, call.dims);
  request.loop_budget =
      partial ? 1 << 20 : static_cast<uint64_t>(subject_.timeout_seconds * 4e5 + 16 * work);
  const double seconds = subject_.timeout_seconds * (subject_.built.on_emulator ? 3 + work / 2e6
                                                     : streams                  ? 15
                                                     : partial                  ? 0.2
                                                                                : 1 + work / 2e7);
  const bool may_compile = subject_.built.python && subject_.built.on_emulator;
  harness::Reply reply = process->call(std::move(request), seconds + (may_compile ? 120 : 0));
  candidates_ = reply.candidates;
  candidate_text_ = reply.candidate;
  notes.insert(reply.notes.begin(), reply.notes.end());
  const bool cut_short =
      reply.fault_kind == "timeout" || reply.fault_kind == "crash" || !reply.unsupported.empty();
  result.extent = partial && cut_short ? Completion::abandoned : reply.extent;
  result.instructions = reply.instructions;
  if (result.extent == Completion::abandoned) return std::nullopt;
  if (!reply.fault_kind.empty()) {
    result.failure = {
        .kind = kind_named(reply.fault_kind), .message = reply.fault, .variant = variant};
  } else if (!reply.unsupported.empty()) {
    const bool emulated = subject_.built.on_emulator;
    result.unsupported = {reply.instruction.empty() ? "kernel" : reply.instruction,
                          subject_.built.backend,
                          !emulated                   ? Reason::no_toolchain
                          : reply.instruction.empty() ? Reason::no_kernel
                                                      : Reason::instruction,
                          reply.unsupported};
  } else {
    for (harness::Contents& each : reply.buffers)
      each.origin = subject_.built.with_short_paths(each.origin);
    return reply;
  }
  return std::nullopt;
}

std::vector<Tensor> Tester::outputs_of(const Call& call, Variant variant,
                                       const std::vector<Tensor>& inputs, Result& result) {
  const std::vector<Port> ports = ports_of(graph_, call.dims);
  std::vector<Tensor> outputs(graph_.outputs.size());
  harness::CallRequest request;
  for (size_t position = 0; position < ports.size(); ++position) {
    const Port& port = ports[position];
    if (port.output) outputs[*port.output] = port.poisoned(call.poison);
    const Tensor& start = position < inputs.size() ? inputs[position] : outputs[*port.output];
    harness::BufferMessage& buffer = request.buffers.emplace_back(buffer_for(port, position, call));
    if (call.clears_outputs && !subject_.built.python &&
        buffer.access == harness::Direction::write) {
      buffer.access = harness::Direction::update;
      Cursor cursor(start.shape, start.strides);
      for (int64_t left = start.count(); left > 0; --left, cursor.advance())
        start.set_bits(cursor.offset(), 0);
    }
    buffer.content.assign(span_of(start), buffer.bytes);
  }
  const std::optional<harness::Reply> reply = ask(call, variant, std::move(request), result);
  if (!reply) return {};
  for (size_t position = 0; position < ports.size(); ++position) {
    const Port& port = ports[position];
    if (!port.output) continue;
    const harness::Contents& contents = reply->buffers.at(position);
    contents.pieces.at(0).bytes.copy(span_of(outputs[*port.output]), port.bytes());
    if (!result.failure)
      result.failure = judge_.memory(port, call, outputs[*port.output], contents);
  }
  return outputs;
}

void Tester::run_whole(const Call& call, const std::vector<Tensor>& inputs, Result& result) {
  const std::vector<Port> ports = ports_of(graph_, call.dims);
  std::vector<Tensor> judged;
  for (const Variant variant : call.variants) {
    if (!subject_.built.binaries.contains(variant)) continue;
    result.outputs = outputs_of(call, variant, inputs, result);
    // Another build may round otherwise, and the oracle is too slow to judge a large call twice.
    const bool judges = variant == Variant::plain || call.variants.size() == 1 ||
                        largest_bytes(graph_, call.dims) < 1 << 16;
    for (const Port& port : ports) {
      if (!port.output || result.outputs.empty() || result.failure || !judges) continue;
      const Tensor& got = result.outputs[*port.output];
      if (!judged.empty() && same_bits(got, judged[*port.output])) continue;
      StepOutcome uncounted;
      result.failure = judge_.values(port, call, inputs, got,
                                     judged.empty() ? tallies[*port.output] : uncounted);
    }
    if (variant == Variant::plain && subject_.specification.contract.reproducible &&
        !result.outputs.empty() && !result.failure)
      look_for_nondeterminism(call, inputs, result);
    if (result.failure) result.failure->variant = variant;
    if (result.failure || result.outputs.empty()) return;
    if (judges) judged = result.outputs;
  }
}

void Tester::look_for_nondeterminism(const Call& call, const std::vector<Tensor>& inputs,
                                     Result& result) {
  std::vector<std::pair<Call, std::string>> others = {
      {call, subject_.built.on_emulator ? "with its blocks and warps in another order"
                                        : "on another number of threads"}};
  ++others[0].first.schedule;
  for (int dim = 0; dim < std::ssize(graph_.dims); ++dim) {
    if (!is_batch(graph_, dim)) continue;
    DimValues dims = call.dims;
    dims[dim] = call.seed % 2 == 0 ? 1 : dims[dim] / 2;
    dims = nearest_dims(graph_, FixedDims(dims.size()), dims);
    if (const auto smaller = dims == call.dims
                                 ? std::nullopt
                                 : cropped(graph_, with_inputs(graph_, call), dims, false))
      others.emplace_back(*smaller,
                          fmt::format("in a batch of {}={}", graph_.dims[dim].name, dims[dim]));
  }
  for (const auto& [other, how] : others) {
    Result again;
    const std::vector<Tensor> other_inputs = laid_inputs(graph_, other);
    const std::vector<Tensor> outputs = outputs_of(other, Variant::plain, other_inputs, again);
    // The search meets a fault at the other sizes by itself.
    if (again.failure || outputs.empty()) continue;
    for (const Port& port : ports_of(graph_, other.dims)) {
      const auto position =
          port.output ? first_difference(outputs[*port.output], result.outputs[*port.output])
                      : std::nullopt;
      if (!position) continue;
      const Extents indices = indices_of(*position, port.shape);
      const auto value = [&](const Tensor& tensor) {
        return oracle::value_at<long double>(tensor, offset_at(indices, tensor.strides));
      };
      const auto exact = [&](const Call& of, const std::vector<Tensor>& from) {
        return value(oracle::approximate(judge_.subgraph(*port.output, of.dims, from),
                                         judge_.error_model, judge_.threads));
      };
      if (!(std::abs(exact(call, inputs) - exact(other, other_inputs)) <=
            1e-12 * std::abs(exact(call, inputs))))
        continue;
      result.failure = {
          Kind::nondeterminism,
          fmt::format("{} is {}, but {} {}, and the contract is reproducible",
                      element_name(graph_, port, *position),
                      oracle::value_text(value(result.outputs[*port.output]), port.type),
                      oracle::value_text(value(outputs[*port.output]), port.type), how),
          *port.output};
      return;
    }
  }
}

Result Tester::run(const Call& call) {
  Result result;
  try {
    if (call.mode != Mode::whole) {
      // What a kernel keeps from a partial call is no good to another, nor the reverse.
      Tester fresh(subject_);
      fresh.streaming_seconds = streaming_seconds;
      const Reach reach = fresh.run_sparse(call, false, result);
      if (!result.failure && result.extent == Completion::some_blocks)
        look_for_a_short_reach(call, reach, result);
      return result;
    }
    const std::vector<Tensor> inputs = laid_inputs(graph_, call);
    uint64_t instructions = 0;
    for (candidate_ = 0, candidates_ = 1; candidate_ < candidates_; ++candidate_) {
      run_whole(call, inputs, result);
      result.instructions = instructions += result.instructions;
      if (result.failure || result.unsupported) break;
    }
    const auto lacks_a_driver = [](const auto& entry) { return entry.second->lacks_a_driver(); };
    if (result.failure && std::ranges::any_of(processes_, lacks_a_driver)) {
      return {.unsupported = Unsupported{
                  "kernel", subject_.built.backend, Reason::no_device,
                  "it calls CUDA through another library, and this machine has no driver; to run "
                  "on the emulator, give the .cu file or the library that holds the kernel"}};
    }
    if (result.failure && !candidate_text_.empty())
      result.failure->message += ", with the autotuner's " + printable(candidate_text_, 300);
    // No fault counts on inputs that the graph itself cannot take, such as an index out of range.
    for (size_t output = 0; output < graph_.outputs.size() && result.failure; ++output)
      oracle::approximate(judge_.subgraph(output, call.dims, inputs), judge_.error_model,
                          judge_.threads);
  } catch (const DomainError& error) {
    return {.undefined = error};
  }
  return result;
}

std::optional<harness::LinesByFile> Tester::finish() {
  std::optional<harness::LinesByFile> lines;
  for (const auto& [variant, process] : std::exchange(processes_, {})) {
    if (auto told = process->finish()) lines = std::move(told);
  }
  return lines;
}

}  // namespace assay::search
