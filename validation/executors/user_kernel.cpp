#include "validation/executors/user_kernel.h"

#include "emulator/device.h"
#include "support/text.h"
#include "validation/cases/guarded.h"
#include "validation/choices/choices.h"
#include "validation/function/bias.h"

namespace assay {
namespace {

// When a call counts as a hang, in multiples of the user's time limit. All are generous, since a
// slow kernel that is called hung is a false alarm.
constexpr double emulated_patience = 3;
constexpr double streamed_patience = 15;  // It gives itself up long before, by its pace.
constexpr double partial_patience = 0.2;  // Only its start runs.
/// Each further limit pays for so many operations.
constexpr double emulated_work_in_a_limit = 2e6;
constexpr double host_work_in_a_limit = 2e7;
/// Triton compiles within the call. A partial one may be given up.
constexpr double compile_seconds = 120;
constexpr double partial_compile_seconds = 20;
/// A tenth of the emulator's usual speed.
constexpr double least_instructions_in_a_second = 3e6;
// The emulator's own limit counts a thread's backward branches, and so is the same everywhere.
constexpr double rounds_in_a_second = 4e5;
constexpr double rounds_for_an_operation = 16;
constexpr uint64_t partial_loop_budget = 1 << 20;

/// A shadowed instruction takes as long as so many plain ones, and a further call as the second.
constexpr double shadows_slowdown = 12;
constexpr double instructions_for_a_call = 2e4;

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

/// The elements that were not written or are undefined, and the gaps that were. `contents` is what
/// the observed tensor was made from.
std::optional<Failure> memory_fault(const Observation& observed, const Port& port, const Case& call,
                                    const harness::Contents& contents) {
  const std::string& definedness = contents.pieces.at(0).definedness;
  using emulator::Definedness;
  const Tensor& got = observed.got;
  const MemorySpan span = port.span();
  const size_t size = byte_size(port.type);
  const uint64_t poison = port.poison_bits(call.poison);
  const bool fresh = port.access == harness::Direction::write && !call.clears_outputs;
  const auto states = [&](int64_t offset) {
    return std::string_view(definedness).substr((offset - span.first) * size, size);
  };
  const auto is_all = [&](int64_t offset, Definedness state) {
    return states(offset).find_first_not_of(static_cast<char>(state)) == std::string_view::npos;
  };
  const bool tracked = !definedness.empty();
  // No right result has these bits.
  const bool telltale =
      port.type == Type::boolean || (is_float(port.type) && size > 1 && call.poison == Poison::nan);
  std::vector<bool> is_element(got.is_dense() ? 0 : span.last - span.first);
  std::vector<int64_t> unwritten;
  std::vector<int64_t> undefined;
  Cursor cursor(port.shape, port.strides);
  for (int64_t position = 0, count = got.count(); position < count; ++position, cursor.advance()) {
    const int64_t offset = cursor.offset();
    if (!is_element.empty()) is_element[offset - span.first] = true;
    if (tracked && !is_all(offset, Definedness::defined)) {
      (is_all(offset, Definedness::never_written) ? unwritten : undefined).push_back(position);
    } else if (!tracked && fresh && telltale && got.bits(offset) == poison) {
      unwritten.push_back(position);
    }
  }
  for (int64_t at = 0; at < std::ssize(is_element); ++at) {
    const int64_t offset = span.first + at;
    if (!is_element[at] && (got.bits(offset) != poison ||
                            (tracked && fresh && !is_all(offset, Definedness::never_written))))
      return gap_written(port, offset);
  }
  if (!unwritten.empty())
    return failure_in(observed, Kind::unwritten_output, std::move(unwritten), " was not written");
  if (undefined.empty()) return std::nullopt;
  return uninitialised_in(observed, std::move(undefined), contents);
}

ExecutorTraits traits_of(const Graph& graph, const harness::UserKernel& built,
                         double timeout_seconds) {
  ExecutorTraits traits{.steps = graph.outputs.size(),
                        .is_emulated = built.on_emulator,
                        .is_isolated = true,
                        .keeps_state = true,
                        .runs_huge_cases = built.python
                                               ? built.on_emulator && built.takes_cuda_tensors
                                               : !built.is_only_on_device(),
                        .narrow_indices = built.on_emulator || built.device ? NarrowIndices::none
                                                                            : built.narrow_indices,
                        .timeout_seconds = timeout_seconds,
                        .is_only_on_device = built.is_only_on_device()};
  for (const auto& [variant, binary] : built.binaries) traits.variants.insert(variant);
  if (built.on_emulator && built.device) traits.variants.insert(Variant::device);
  if (built.on_emulator || (built.python && !built.device)) traits.variants.insert(Variant::traced);
  if (built.on_emulator && (!built.python || built.takes_cuda_tensors) &&
      ShadowJudge::applies_to(graph))
    traits.variants.insert(Variant::shadowed);
  if (built.on_emulator && (!built.python || built.takes_cuda_tensors))
    traits.variants.insert(Variant::symbolic);
  traits.sees_reads = built.python ? built.on_emulator && built.takes_cuda_tensors
                                   : traits.variants.contains(Variant::traced);
  // Triton may compile anew for each size.
  traits.call_seconds = !built.python             ? (built.is_only_on_device() ? 1e-3 : 1.5e-4)
                        : built.backend == "cuda" ? 0.04
                                                  : 4e-3;
  return traits;
}

std::vector<int64_t> unread_elements(const Port& port, const std::string& reads) {
  std::vector<int64_t> positions;
  Cursor cursor(port.shape, port.strides);
  for (int64_t at = 0, count = element_count(port.shape); at < count; ++at, cursor.advance()) {
    if (reads.at((cursor.offset() - port.span().first) * byte_size(port.type)) == 0)
      positions.push_back(at);
  }
  return positions;
}

}  // namespace

Failure uninitialised_in(const Observation& observed, std::vector<int64_t> positions,
                         const harness::Contents& contents) {
  return failure_in(observed, Kind::uninitialized_read, std::move(positions),
                    " depends on an uninitialised value" +
                        (contents.origin.empty() ? "" : ", stored at " + contents.origin));
}

Failure gap_written(const Port& port, int64_t offset) {
  return {Kind::out_of_bounds,
          fmt::format("the kernel writes {}[{}], which lies in a gap of its strides {}", port.name,
                      offset, extents_text(port.strides)),
          *port.output};
}

harness::BufferMessage buffer_for(const Port& port, size_t position, const Case& call) {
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

KernelExecutor::KernelExecutor(const Specification& specification, const harness::UserKernel& built,
                               double timeout_seconds)
    : Executor(traits_of(specification.graph, built, timeout_seconds)),
      specification_(specification),
      graph_(specification.graph),
      built_(built) {}

std::unique_ptr<Executor> KernelExecutor::fresh(double patience) const {
  return std::make_unique<KernelExecutor>(specification_, built_,
                                          patience * traits.timeout_seconds);
}

std::unique_ptr<Executor> KernelExecutor::under(const Specification& other) const {
  return std::make_unique<KernelExecutor>(other, built_, traits.timeout_seconds);
}

std::optional<harness::Reply> KernelExecutor::ask(const Case& call, Variant variant,
                                                  harness::CallRequest request,
                                                  CaseResult& result) {
  request.traces = variant == Variant::traced;
  request.keeps_shadows = variant == Variant::shadowed;
  request.calls_reference = variant == Variant::reference;
  const Variant build =
      built_.binaries.contains(variant) || variant >= Variant::reference ? variant : Variant::plain;
  auto& process = processes_[build];
  if (!process || !process->is_alive())
    process = std::make_unique<harness::KernelProcess>(built_, build);
  request.dims = call.dims;
  request.schedule = call.schedule;
  request.at_end = call.at_end;
  request.candidate = candidate_;
  request.sparse = call.mode != Mode::whole;
  request.few_blocks = call.mode == Mode::few_blocks;
  const bool streams = call.mode == Mode::streamed;
  const bool partial = request.few_blocks || streams;
  const bool sampled = call.mode == Mode::sampled;
  request.instruction_budget = sampled ? call.instruction_budget : 0;
  request.returns_outputs = built_.python != nullptr;
  request.waivers = built_.source.waivers;
  for (size_t at = 0; at < request.buffers.size(); ++at) {
    harness::BufferMessage& buffer = request.buffers[at];
    if (at < built_.passing.size())
      buffer.passing = static_cast<harness::Passing>(built_.passing[at]);
    buffer.is_held = built_.python && is_traced_weight(buffer.name);
    if (buffer.is_held) buffer.content.clear();
  }
  if (streams)
    request.streaming_seconds = call.streaming_seconds > 0
                                    ? call.streaming_seconds
                                    : streaming_patience * traits.timeout_seconds;
  const double work = partial ? 0 : operations(graph_, call.dims);
  // One thread might do all the work, a few loops deep.
  request.loop_budget = partial
                            ? partial_loop_budget
                            : static_cast<uint64_t>(traits.timeout_seconds * rounds_in_a_second +
                                                    rounds_for_an_operation * work);
  const double patience = built_.on_emulator ? emulated_patience + work / emulated_work_in_a_limit
                          : streams          ? streamed_patience
                          : partial          ? partial_patience
                                             : 1 + work / host_work_in_a_limit;
  const bool may_compile = built_.takes_cuda_tensors || (built_.python && built_.on_emulator);
  const double seconds =
      (sampled ? traits.timeout_seconds * emulated_patience +
                     static_cast<double>(call.instruction_budget) / least_instructions_in_a_second
               : traits.timeout_seconds * patience *
                     (variant >= Variant::traced ? shadows_slowdown : 1)) +
      (!may_compile ? 0
       : partial    ? partial_compile_seconds
                    : compile_seconds);
  harness::Reply reply = process->call(std::move(request), seconds);
  if (variant != Variant::reference) {
    candidates_ = reply.candidates;
    candidate_text_ = reply.candidate;
  }
  result.notes.insert(reply.notes.begin(), reply.notes.end());
  const bool cut_short =
      reply.fault_kind == "timeout" || reply.fault_kind == "crash" || !reply.unsupported.empty();
  // A block may take any time, and what follows a sample may trip over its undefined values.
  const bool is_excused =
      partial || (sampled && (reply.extent != Completion::whole || reply.fault_kind == "timeout"));
  result.extent = is_excused && cut_short ? Completion::abandoned : reply.extent;
  if (variant != Variant::device) result.instructions = reply.instructions;
  if (result.extent == Completion::abandoned) return std::nullopt;
  if (!reply.fault_kind.empty()) {
    result.failure = {
        .kind = kind_named(reply.fault_kind), .message = reply.fault, .variant = variant};
  } else if (!reply.unsupported.empty()) {
    const bool emulated = built_.on_emulator;
    result.unsupported = {reply.instruction.empty() ? "kernel" : reply.instruction, built_.backend,
                          variant == Variant::device || built_.is_only_on_device()
                              ? Reason::no_device
                          : !emulated                 ? Reason::no_toolchain
                          : reply.instruction.empty() ? Reason::no_kernel
                                                      : Reason::instruction,
                          reply.unsupported};
  } else {
    for (harness::Contents& each : reply.buffers)
      each.origin = built_.with_short_paths(each.origin);
    return reply;
  }
  return std::nullopt;
}

std::vector<Tensor> KernelExecutor::outputs_of(const Case& call, Variant variant,
                                               const std::vector<Tensor>& inputs,
                                               CaseResult& result, harness::CallRequest request) {
  const Ports own = ports(call);
  std::vector<Tensor> outputs(graph_.outputs.size());
  for (size_t position = 0; position < own.size(); ++position) {
    const Port& port = own[position];
    if (port.output) outputs[*port.output] = Guards().poisoned(port, call.poison);
    const Tensor& start = position < inputs.size() ? inputs[position] : outputs[*port.output];
    harness::BufferMessage& buffer = request.buffers.emplace_back(buffer_for(port, position, call));
    if (call.clears_outputs && !built_.python && buffer.access == harness::Direction::write) {
      buffer.access = harness::Direction::update;
      Cursor cursor(start.shape, start.strides);
      for (int64_t left = start.count(); left > 0; --left, cursor.advance())
        start.set_bits(cursor.offset(), 0);
    }
    buffer.content.assign(span_of(start), buffer.bytes);
  }
  const std::optional<harness::Reply> reply = ask(call, variant, std::move(request), result);
  if (!reply) return {};
  if (variant == Variant::traced) {
    result.comparisons = reply->comparisons;
    result.lesser_floats = reply->lesser_floats;
    result.greater_floats = reply->greater_floats;
    result.literals = reply->literals;
  } else if (variant == Variant::shadowed) {
    result.shadows = shadows_of(call, *reply);
    result.shadow_work +=
        shadows_slowdown * static_cast<double>(reply->instructions) + instructions_for_a_call;
  } else if (variant == Variant::symbolic) {
    result.symbolic = terms_in(*reply);
  }
  for (size_t position = 0; position < own.size(); ++position) {
    const Port& port = own[position];
    const harness::Contents& contents = reply->buffers.at(position);
    if (auto unread =
            contents.reads.empty() ? std::vector<int64_t>() : unread_elements(port, contents.reads);
        !unread.empty())
      result.unread[position] = std::move(unread);
    if (!port.output) continue;
    contents.pieces.at(0).bytes.copy(span_of(outputs[*port.output]), port.bytes());
    if (!result.failure)
      result.failure = memory_fault(
          observe_output(graph_, port, call, inputs, outputs[*port.output]), port, call, contents);
  }
  return outputs;
}

/// Results that equal those `judged` already, of another build, are right too.
void KernelExecutor::judge_outputs(const Case& call, const std::vector<Tensor>& inputs,
                                   const Judge& judge, const std::vector<Tensor>& judged,
                                   std::vector<StepOutcome>& tallies, CaseResult& result) {
  std::vector<StepOutcome> uncounted(tallies.size());
  std::vector<StepOutcome>& counts = judged.empty() ? tallies : uncounted;
  std::vector<Observation> results;
  for (const Port& port : ports(call)) {
    if (port.output)
      results.push_back(observe_output(graph_, port, call, inputs, result.outputs[*port.output]));
  }
  const auto is_judged = [&](const Observation& each) {
    return !judged.empty() && same_bits(each.got, judged[each.step]);
  };
  if (std::ranges::all_of(results, is_judged)) return;
  const KernelChoices choices = read_choices(results, judge, counts);
  result.choices = choices.values;
  result.failure = choices.failure;
  for (Observation& each : results) {
    if (result.failure || (choices.values.empty() && is_judged(each))) continue;
    each.expected.leaves.insert(choices.values.begin(), choices.values.end());
    const int64_t exact = counts[each.step].without_tolerance;
    result.failure = judge(each, call, counts[each.step]);
    excuse_by_reference(call, inputs, judge, result);
    if (!result.failure && call.tests_bias) {
      result.failure = find_bias(each, judge, counts[each.step]);
      excuse_by_reference(call, inputs, judge, result);
    }
    // A factor equals itself. Its tolerance is the residual's.
    if (graph_.has(Op::factor)) counts[each.step].without_tolerance = exact;
  }
  if (!result.failure) result.failure = choices.implausible;
}

void KernelExecutor::run_whole(const Case& call, const std::vector<Tensor>& inputs,
                               const Judge& judge, std::vector<StepOutcome>& tallies,
                               CaseResult& result) {
  std::vector<Tensor> judged;
  for (const Variant variant : call.variants) {
    if (!traits.variants.contains(variant)) continue;
    result.outputs = outputs_of(call, variant, inputs, result);
    // Another build may round otherwise, and the oracle is too slow to judge a large call twice.
    const bool judges = variant == Variant::plain || variant == Variant::device ||
                        call.variants.size() == 1 || largest_bytes(graph_, call.dims) < 1 << 16;
    if (judges && !result.outputs.empty() && !result.failure)
      judge_outputs(call, inputs, judge, judged, tallies, result);
    if (variant == Variant::shadowed && !result.outputs.empty() &&
        (!result.failure || result.failure->kind == Kind::mismatch))
      judge_shadows(call, inputs, judge, tallies, result);
    if (variant == Variant::plain && specification_.contract.reproducible &&
        !result.outputs.empty() && !result.failure)
      look_for_nondeterminism(call, inputs, judge, result);
    if (result.failure) result.failure->variant = variant;
    if (result.failure || result.outputs.empty()) return;
    if (judges) judged = result.outputs;
  }
}

CaseResult KernelExecutor::run_sampled(const Case& call, const Judge& judge,
                                       std::vector<StepOutcome>& tallies) {
  CaseResult result;
  uint64_t instructions = 0;
  for (candidate_ = 0, candidates_ = 1; candidate_ < candidates_; ++candidate_) {
    // The last call may have left undefined what the kernel keeps.
    processes_.clear();
    run_sparse(call, harness::Blocks::both_ends, judge, tallies, result);
    result.instructions = instructions += result.instructions;
    if (result.failure || result.unsupported || result.extent == Completion::abandoned) break;
  }
  if (!result.failure && result.compared > 0 && call.distribution == Distribution::typical) {
    // A result that was kept from the first call shows in a second. Only wrong values count there.
    Case second = call;
    ++second.seed;
    CaseResult later;
    std::vector<StepOutcome> uncounted(tallies.size());
    run_sparse(second, harness::Blocks::both_ends, judge, uncounted, later);
    if (later.failure && later.failure->kind == Kind::mismatch) {
      result.failure = std::move(later.failure);
      result.failure->message += ", in a second call on other values";
    }
  }
  processes_.clear();
  if (result.failure && !candidate_text_.empty())
    result.failure->message += ", with the autotuner's " + printable(candidate_text_, 300);
  return result;
}

CaseResult KernelExecutor::run(const Case& call, const Judge& judge,
                               std::vector<StepOutcome>& tallies) {
  CaseResult result;
  if (call.mode != Mode::whole) {
    // What a kernel keeps from a partial call is no good to another, nor the reverse.
    if (call.mode == Mode::sampled) return run_sampled(call, judge, tallies);
    std::vector<StepOutcome> uncounted(tallies.size());
    const Reach reach = KernelExecutor(specification_, built_, traits.timeout_seconds)
                            .run_sparse(call, harness::Blocks::both_ends, judge, uncounted, result);
    if (!result.failure && result.extent == Completion::some_blocks)
      look_for_a_short_reach(call, reach, judge, result);
    if (!result.failure && !reach.touched) look_for_idle_blocks(call, judge, result);
    result.notes.clear();
    return result;
  }
  const std::vector<Tensor> inputs = laid_inputs(graph_, call);
  reference_outputs_.reset();
  uint64_t instructions = 0;
  for (candidate_ = 0, candidates_ = 1; candidate_ < candidates_; ++candidate_) {
    run_whole(call, inputs, judge, tallies, result);
    result.instructions = instructions += result.instructions;
    if (result.failure || result.unsupported) break;
  }
  const auto lacks_a_driver = [](const auto& entry) { return entry.second->lacks_a_driver(); };
  if (result.failure && std::ranges::any_of(processes_, lacks_a_driver)) {
    return {.unsupported = Unsupported{
                "kernel", built_.backend, Reason::no_device,
                "it calls CUDA through another library, and this machine has no driver; to run "
                "on the emulator, give the .cu file or the library that holds the kernel"}};
  }
  if (result.failure && !candidate_text_.empty())
    result.failure->message += ", with the autotuner's " + printable(candidate_text_, 300);
  // No fault counts on inputs that the graph itself cannot take, such as an index out of range.
  for (const Port& port : result.failure ? ports(call) : Ports{}) {
    if (port.output)
      std::ignore = judge.approximate(observe_output(graph_, port, call, inputs, {}).expected);
  }
  return result;
}

std::optional<harness::LinesByFile> KernelExecutor::finish() {
  std::optional<harness::LinesByFile> lines;
  for (const auto& [variant, process] : std::exchange(processes_, {})) {
    if (auto told = process->finish()) lines = std::move(told);
  }
  return lines;
}

}  // namespace assay
