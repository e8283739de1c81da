#include "api/commands.h"

#include <charconv>
#include <filesystem>

#include "api/delivery.h"
#include "api/embedding.h"
#include "api/gating.h"
#include "api/overwrites.h"
#include "api/program.h"
#include "api/skeleton.h"
#include "api/standalone.h"
#include "api/tools.h"
#include "evidence/record/sources.h"
#include "formats/language/library.h"
#include "formats/tensors/nested_lists.h"
#include "formats/tensors/npy.h"
#include "gate/gate.h"
#include "gate/lowerings.h"
#include "runtime/inputs/exact_values.h"
#include "runtime/inputs/plain_inputs.h"
#include "runtime/obstructions.h"
#include "support/extension.h"
#include "support/hash.h"
#include "support/interrupts.h"
#include "support/log.h"
#include "support/text.h"
#include "validation/recording/recording.h"
#include "validation/toolchains/task.h"
#include "validation/user_kernel.h"

namespace assay {
namespace {

namespace fs = std::filesystem;

std::pair<std::string, std::string> split_pair(const std::string& text, std::string_view form) {
  const size_t equals = text.find('=');
  if (equals == 0 || equals == std::string::npos || equals + 1 == text.size())
    fail("expected {}, but got '{}'", form, printable(text));
  return {text.substr(0, equals), text.substr(equals + 1)};
}

api::Options options_of(const Request& request) {
  api::Options options = request.options;
  for (const std::string& pair : request.dims) {
    const auto [name, digits] = split_pair(pair, "--dim NAME=N");
    int64_t value = 0;
    const auto [end, problem] =
        std::from_chars(digits.data(), digits.data() + digits.size(), value);
    if (problem != std::errc() || end != digits.data() + digits.size())
      fail("--dim {}: '{}' is not a whole number", printable(name), printable(digits));
    if (options.dims.emplace(name, value).first->second != value)
      fail("--dim {} is given twice", printable(name));
  }
  // The oracle cannot be written out as source.
  if (request.command == "emit") options.fallback = false;
  return options;
}

struct Loaded {
  Specification specification;
  GivenInputs given;
  std::set<size_t> weights;  ///< Those of the given inputs that are.
};

Loaded load_graph(const Request& request, harness::KernelSource* solution = nullptr) {
  const bool is_task = harness::is_task(request.graph);
  if (is_task && solution == nullptr)
    fail("{0} is a task, which needs a solution: assay check {0} --kernel FILE", request.graph);
  // A model's shapes may follow from its inputs, so the files that say their own come first.
  Known known{.dims = options_of(request).dims};
  std::vector<std::pair<std::string, std::string>> files;
  for (const std::string& pair : request.inputs) {
    const auto& [name, path] = files.emplace_back(split_pair(pair, "--input NAME=FILE"));
    if (!is_plain_file(path))
      known.tensors[name] = has_extension(path, {".pb"}) ? read_tensor_proto(path) : read_npy(path);
  }
  Loaded made{is_task ? harness::read_task(request.graph, known.dims, *solution)
                      : read_graph(request.graph, known)};
  const Graph& graph = made.specification.graph;
  for (const auto& [name, path] : files) {
    if (!is_plain_file(path)) give_input(made.given, graph, name, known.tensors[name], path);
  }
  const GivenInputs named = made.given;
  if (!request.weights.empty()) give_weights(made.given, graph, request.weights);
  give_own_weights(made.given, made.specification);
  for (const auto& [position, tensor] : made.given) {
    if (!named.contains(position)) made.weights.insert(position);
  }
  // These come last, since the other files' shapes help to settle theirs.
  for (const auto& [name, path] : files) {
    if (is_plain_file(path)) give_plain_file(made.given, graph, name, path, known.dims);
  }
  return made;
}

/// Weights may take seconds to hash, so only for a record that is kept.
void record_given_files(Record& record, const Request& request,
                        const Specification& specification) {
  if (!keeps_evidence(request)) return;
  record_model_files(record, specification);
  for (const std::string& pair : request.inputs)
    record.sources.push_back(source_of("input", split_pair(pair, "--input NAME=FILE").second));
  for (const std::string& pair : request.examples)
    record.sources.push_back(source_of("input", split_pair(pair, "--example NAME=FILE").second));
  if (!request.weights.empty()) record.sources.push_back(source_of("weights", request.weights));
}

std::string in_output_directory(const Request& request, const std::string& name) {
  return (fs::path(request.output_directory) / name).string();
}

std::string new_file(Record& record, const Request& request, const std::string& path) {
  make_directories(request.output_directory);
  return record.files.emplace_back(path);
}

/// The path of an output's files, without the extension.
std::string stem_of(const Request& request, const Graph& graph, const Output& output) {
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || contains(std::string_view("_.:-"), letter);
  };
  const std::string& own = public_name(output);
  const bool is_a_file_name =
      std::ranges::all_of(own, is_plain) && own.size() < 200 && !own.starts_with('.') &&
      std::ranges::count(graph.outputs, output.alias, &Output::alias) == 1 &&
      std::ranges::count(graph.outputs, own, &Output::name) == 0;
  return in_output_directory(request, is_a_file_name ? own : output.name);
}

/// Values of any size go to JSON and CSV, and to .npy as well where they fit.
void write_output(Record& record, const Request& request, const Graph& graph, const Output& output,
                  const Tensor& tensor) {
  const auto file = [&](const char* extension) {
    return new_file(record, request, stem_of(request, graph, output) + extension);
  };
  const Domain& domain = graph[output.node].domain;
  if (!domain.has_handles()) return write_npy(file(".npy"), tensor);
  const ExactOutput exact = exact_output(graph, domain, tensor);
  write_file(file(".json"), {nested_lists_text(tensor.shape, exact.texts)});
  write_file(file(".csv"), {csv_text(exact.texts, tensor.shape.empty() ? 1 : tensor.shape.back())});
  if (exact.integers) write_npy(file(".npy"), *exact.integers);
  const auto warn = [&](const std::string& what) {
    log_warning(what);
    record.non_claims.push_back(what);
  };
  // The file may be the user's own, so it stays.
  const fs::path stale = stem_of(request, graph, output) + ".npy";
  if (!exact.integers && fs::exists(stale))
    warn(stale.string() + " is not from this run, whose result no .npy can hold");
  if (exact.short_of_digits > 0) {
    warn(
        fmt::format("'{}' has fewer than {} digits in {} of {}; each O() says how far one is known",
                    output.name, domain.exponent, exact.short_of_digits,
                    counted(exact.texts.size(), "element")));
  }
}

void check_may_write_outputs(const Request& request, const Specification& specification) {
  const Graph& graph = specification.graph;
  for (const Output& output : graph.outputs) {
    for (const std::string extension : {".npy", ".json", ".csv"}) {
      if (extension == ".npy" || graph[output.node].domain.has_handles())
        check_may_write(request, stem_of(request, graph, output) + extension, FileKind::tensor,
                        specification.model_files);
    }
  }
}

void run(Job& job, const Request& request) {
  check_may_write_outputs(request, job.executable().specification);
  std::vector<Tensor> outputs;
  if (request.check_this_call) {
    outputs = job.check();
  } else {
    job.validate_first_run();
    if (job.passes()) outputs = job.run(job.given(), true);
    if (job.record.cases > 0)
      job.record.non_claims.emplace_back(
          "this call's own elements were not compared; --check does that");
  }
  const Graph& graph = job.executable().graph();
  for (size_t position = 0; position < outputs.size() && job.passes(); ++position)
    write_output(job.record, request, graph, graph.outputs[position], outputs[position]);
}

void emit(Job& job, const Request& request) {
  if (job.executable().backends.empty()) fail("the scalar backend has no source to emit");
  for (const Step& step : job.executable().plan.steps) {
    if (step.library) fail("{} calls a library, so it has no source to emit", step.rule.id);
    if (step.lowered && !step.lowered->moduli.empty())
      fail("{} needs integers of any size, so it has no source to emit", step.rule.id);
  }
  const std::string stem = in_output_directory(request, fs::path(request.graph).stem());
  const std::string source = stem + (job.record.backend == "hip"    ? ".hip"
                                     : job.record.backend == "cuda" ? ".cu"
                                                                    : ".cpp");
  const std::string evidence = stem + ".evidence.json";
  const auto check_both = [&] {
    check_may_write(request, source, FileKind::source);
    check_may_write(request, evidence, FileKind::record);
  };
  check_both();
  job.check();
  if (!job.passes()) return;
  // The check may have taken minutes.
  check_both();
  for (const std::string& path : {source, evidence}) new_file(job.record, request, path);
  job.record.non_claims.emplace_back(
      "the emitted launch function, and the kernels under another compiler or other flags");
  std::string text = standalone_source(job.executable());
  text.insert(0, checksum_comment(text, "//"));
  job.record.sources.push_back(source_of("emitted", source, text));
  write_file(source, {text});
  write_file(evidence, {evidence_for(request, to_json(job.record), evidence)});
}

KernelOptions kernel_options(const Request& request) {
  KernelOptions kernel{{request.kernel, request.entry, {}, request.options.target},
                       request.options.backend,
                       request.options.on};
  std::vector<std::string>& flags = kernel.source.flags;
  for (const std::string& directory : request.include_directories)
    flags.push_back("-I" + directory);
  for (const std::string& define : request.defines) flags.push_back("-D" + define);
  for (const std::string& text : request.compiler_flags)
    std::ranges::move(harness::split_words(text), std::back_inserter(flags));
  kernel.timeout_seconds = request.timeout_seconds.value_or(kernel.timeout_seconds);
  kernel.source.waivers = request.waivers;
  kernel.output_directory = request.output_directory;
  return kernel;
}

Record kernel_command(const Request& request) {
  api::Options options = options_of(request);
  KernelOptions kernel = kernel_options(request);
  if (request.command == "replay")
    return replay(request.subject, kernel, {.threads = threads_of(options)});
  if (kernel.source.entry.empty()) kernel.source.entry = "launch";
  const auto [specification, given, weights] = load_graph(request, &kernel.source);
  if (harness::is_task(request.graph)) options.dims.clear();
  for (const std::string& pair : request.examples) {
    const auto [name, path] = split_pair(pair, "--example NAME=FILE");
    give_input(kernel.examples, specification.graph, name, read_npy(path), path);
  }
  Record record =
      check_kernel(specification, kernel, check_options(specification.graph, options, given));
  record_given_files(record, request, specification);
  return record;
}

Record graph_command(const Request& request) {
  const api::Options options = options_of(request);
  auto [specification, given, weights] = load_graph(request);
  // One call would not repay the packing.
  const bool freezes = request.command != "run" && request.command != "emit";
  // A pipe cannot be read twice.
  const auto is_a_file = [](const std::string& path) {
    return std::filesystem::is_regular_file(path);
  };
  const auto is_in_a_file = [&](const std::string& pair) {
    return is_a_file(split_pair(pair, "--input NAME=FILE").second);
  };
  const bool rereads = is_a_file(request.graph) &&
                       std::ranges::all_of(request.inputs, is_in_a_file) &&
                       (request.weights.empty() || is_a_file(request.weights));
  gate::Admitted admitted;
  if (!request.lowerings.empty()) {
    admitted = gate::admit_lowerings(request.lowerings, specification.graph,
                                     check_options(specification.graph, options, given));
    if (admitted.gate.verdict != Verdict::pass) {
      admitted.gate.message.insert(0, "a lowering is refused, since its gate does not pass: ");
      return admitted.gate;
    }
  }
  Job job(
      std::move(specification), options, std::move(given), request.command == "run",
      {admitted.lowerings, request.rules, request.tunes, request.print_after,
       request.command == "check" && !request.output_directory.empty() ? request.output_directory
                                                                       : "assay-out",
       freezes ? weights : std::set<size_t>(), rereads ? weights : std::set<size_t>(),
       [&] { return load_graph(request).given; }});
  gate::add_sources(job.record, admitted.gate.sources);
  if (!request.lowerings.empty() &&
      std::ranges::none_of(job.executable().plan.steps,
                           [](const Step& step) { return step.offered.has_value(); }))
    job.record.non_claims.push_back("any lowering of " + request.lowerings +
                                    ": none serves this graph on this backend");
  job.record.command = request.command;
  record_given_files(job.record, request, job.executable().specification);
  if (request.command == "check") job.check(true);
  if (request.command == "emit") emit(job, request);
  try {
    if (request.command == "run") run(job, request);
    if (request.command == "bench") job.bench();
  } catch (const Obstructed& error) {
    std::vector<Finding> obstructions;
    for (const Obstructed::Entry& entry : error.entries()) obstructions.push_back(entry.finding);
    record_obstructions(job.record, obstructions);
  }
  if (request.command == "plan") job.record.non_claims.emplace_back("nothing was compiled or run");
  return job.record;
}

int export_graph(const Request& request) {
  const auto [specification, given, weights] = load_graph(request);
  const Graph& graph = specification.graph;
  const std::string& path = request.output_file;
  std::string text = graph.source.text;
  if (has_extension(path, {".mlir"})) {
    DimValues dims;
    for (const auto& value : dims_from(graph, given, options_of(request).dims)) {
      const Dim& dim = graph.dims[dims.size()];
      if (!value)
        throw Error(graph.source, dim.place,
                    fmt::format("StableHLO needs one size for '{0}'; pass --dim {0}=N", dim.name));
      dims.push_back(*value);
    }
    check_dims(graph, dims);
    text = to_stablehlo(graph, dims);
  } else if (!path.ends_with(".assay") || !is_model(request.graph)) {
    fail("{}: export writes .mlir, or of a model .assay", path);
  }
  check_may_write(request, path, FileKind::source, specification.model_files);
  if (!text.ends_with('\n')) text += '\n';
  write_file(path, {text, checksum_comment(text, path.ends_with(".assay") ? "#" : "//")});
  Record record;
  record.command = request.command;
  record.files = {path};
  return deliver(request, record.verdict, "wrote " + path + '\n', to_json(record));
}

int list_backends(const Request& request) {
  const std::vector<BackendRecord> backends = survey_backends(Cache());
  std::vector<std::string> operators;
  for (const OperatorEntry& each : operator_reference()) operators.push_back(each.name);
  const std::vector<ToolRecord> tools = survey_tools(backends);
  return deliver(request, Verdict::pass, to_text(backends, tools, operators),
                 to_json(backends, tools, operators));
}

int list_operators(const Request& request) {
  return deliver(request, Verdict::pass, operator_reference_text(), "");
}

int init(const Request& request) {
  Record record;
  record.command = request.command;
  record.files = write_skeleton(request.subject.empty() ? "softmax" : request.subject,
                                request.language, request.output_directory);
  const std::string text = fmt::format(
      "wrote {0}\nwrote {1}\nnext: write the kernel, and run assay check {0} --kernel {1}\n",
      record.files[0], record.files[1]);
  return deliver(request, record.verdict, text, to_json(record));
}

int exec(const Request& request) {
  const ProgramRecord record =
      run_on_emulator(request.program, request.options, request.waivers, request.json_path == "-");
  const int status = deliver(request, record.verdict, to_text(record), to_json(record));
  return record.verdict == Verdict::error || record.verdict == Verdict::inconclusive
             ? record.exit_status
             : status;
}

}  // namespace

int execute(Request request) {
  try {
    clean_up_on_interrupt();
    request = prepared(request);
    if (request.command == "report") return report(request);
    if (request.command == "verify") return verify(request);
    if (request.command == "keygen") return keygen(request);
    if (request.command == "backends") return list_backends(request);
    if (request.command == "operators") return list_operators(request);
    if (request.command == "exec") return exec(request);
    if (request.command == "init") return init(request);
    if (request.command == "export") return export_graph(request);
    Record record = request.command == "gate"                           ? gate_command(request)
                    : request.command == "replay" || request.has_kernel ? kernel_command(request)
                                                                        : graph_command(request);
    record.command = request.command;
    return deliver(request, record.verdict, to_text(record), to_json(record));
  } catch (const UnsupportedModel& refusal) {
    if (request.graph.empty()) return refuse(request, refusal.what());
    Record record = record_of(refusal, request.graph, request.options);
    record.command = request.command;
    return deliver(request, record.verdict, to_text(record), to_json(record));
  } catch (const std::bad_alloc&) {
    return refuse(request, "out of memory");
  } catch (const std::exception& error) {
    return refuse(request, error.what());
  }
}

int refuse(const Request& request, const std::string& cause) {
  Record record;
  record.verdict = Verdict::error;
  record.command = request.command;
  record.message = cause;
  return deliver(request, record.verdict, to_text(record), to_json(record));
}

std::string skeletons_text() { return join(skeleton_names()); }

std::string version_text() { return fmt::format("assay {}", version()); }

}  // namespace assay
