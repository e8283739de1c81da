#include "validation/counterexample.h"

#include <filesystem>
#include <nlohmann/json.hpp>

#include "formats/language/importer.h"
#include "formats/tensors/npy.h"
#include "oracle/encoding.h"
#include "support/hash.h"
#include "support/text.h"

namespace assay {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::ordered_json;

constexpr int format_of_kernels = 1;
constexpr int format_of_plans = 2;
constexpr size_t most_bytes = 16 << 20;
constexpr std::array mode_names = {"whole", "sparse", "few_blocks", "streamed", "sampled"};
constexpr const char* task_copy = "saved-task.py";
constexpr std::array poison_names = {"nan", "high", "low"};

/// The last call's files lie at the top, where they are easiest to load.
fs::path folder_of(const fs::path& directory, size_t call, size_t count) {
  return call + 1 == count ? directory : directory / fmt::format("call-{}", call);
}

template <class Choice, class Names>
Choice chosen(const Json& call, const char* key, const Names& names) {
  const std::string name = call.at(key);
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) fail("'{}' is no {}", printable(name), key);
  return static_cast<Choice>(found - names.begin());
}

Json call_json(const Graph& graph, const Case& call) {
  Json dims = Json::object();
  for (const auto& [name, value] : named_dims(graph, call.dims)) dims[name] = value;
  Json json = {{"dims", dims},
               {"mode", mode_names[static_cast<size_t>(call.mode)]},
               {"variant", name_of(call.variants.front())},
               {"offsets", call.offsets},
               {"at_end", call.at_end},
               {"schedule", call.schedule},
               {"poison", poison_names[static_cast<size_t>(call.poison)]},
               {"design", name_of(call.distribution)},
               {"seed", call.seed}};
  if (call.tests_bias) json["tests_bias"] = true;
  if (call.views != 0) json["views"] = call.views;
  if (call.mode == Mode::sampled) json["instruction_budget"] = call.instruction_budget;
  if (call.step) json["step"] = *call.step;
  return json;
}

fs::path operand_file(const fs::path& folder, size_t position) {
  return folder / fmt::format("operand-{}.npy", position);
}

Json plan_json(const Graph& graph, const CompileOptions& options) {
  if (!options.lowerings.empty()) fail("a plan with a user's lowerings cannot be replayed");
  Json dims = Json::object();
  for (size_t dim = 0; dim < options.dims.size(); ++dim) {
    if (options.dims[dim]) dims[graph.dims[dim].name] = *options.dims[dim];
  }
  return {{"backend", options.backend},
          {"target", options.target},
          {"fallback", options.may_fall_back},
          {"dims", dims},
          {"threads", options.threads.value_or(0)},
          {"only_rule", options.only_rule},
          {"rules", options.preferences.forced},
          {"tuned", options.preferences.measured},
          {"frozen", options.preferences.frozen}};
}

CompileOptions plan_from(const Graph& graph, const Json& json) {
  CompileOptions options;
  options.backend = json.at("backend");
  options.target = json.at("target");
  options.may_fall_back = json.at("fallback");
  options.dims = fix_dims(graph, json.at("dims"), {});
  if (const int threads = json.at("threads"); threads > 0) options.threads = threads;
  options.only_rule = json.at("only_rule");
  options.preferences.forced = json.at("rules");
  options.preferences.measured = json.at("tuned");
  options.preferences.frozen = json.value("frozen", std::set<size_t>());
  if (!options.preferences.frozen.empty() &&
      *options.preferences.frozen.rbegin() >= graph.inputs.size())
    fail("it freezes an input that its graph lacks");
  return options;
}

Case call_from(const Graph& graph, const Json& json, const fs::path& folder) {
  Case call{.distribution = chosen<Distribution>(json, "design", distribution_names),
            .seed = json.at("seed"),
            .offsets = json.at("offsets"),
            .schedule = json.at("schedule"),
            .at_end = json.at("at_end"),
            .poison = chosen<Poison>(json, "poison", poison_names),
            .mode = chosen<Mode>(json, "mode", mode_names),
            .variants = {chosen<Variant>(json, "variant", variant_names)}};
  for (const Dim& dim : graph.dims) call.dims.push_back(json.at("dims").at(dim.name));
  check_dims(graph, call.dims);
  call.tests_bias = json.value("tests_bias", false);
  call.views = json.value("views", uint64_t{0});
  if (call.mode == Mode::sampled) call.instruction_budget = json.at("instruction_budget");
  if (json.contains("step")) {
    call.step = json.at("step");
    for (size_t position = 0; position < graph.nodes.size(); ++position) {
      if (const fs::path file = operand_file(folder, position); fs::exists(file))
        call.inputs[position] = read_npy(file);
    }
    return call;
  }
  const Ports ports = ports_of(graph, call.dims);
  for (size_t port = 0; port < std::min(ports.size(), call.offsets.size()); ++port) {
    if (call.offsets[port] < 0 || call.offsets[port] > most_offset_bytes ||
        call.offsets[port] % ports[port].alignment != 0)
      fail("the offset of {} must be a multiple of {}, up to {}", ports[port].name,
           ports[port].alignment, most_offset_bytes);
  }
  for (size_t position = 0; position < graph.inputs.size(); ++position) {
    if (graph[ports[position].node].domain.has_handles()) continue;
    const std::string& name = graph.inputs[position].name;
    const std::string file = folder / (name + ".npy");
    // A partial case draws all but the constants from its seed.
    if (call.mode != Mode::whole && !fs::exists(file)) continue;
    give_input(call.inputs, graph, name, read_npy(file), file);
    if (call.inputs[position].shape != ports[position].shape)
      fail("{} must have the shape {}", file, extents_text(ports[position].shape));
    as_declared(graph, position, call.inputs[position], call.dims);
  }
  return call;
}

void save_outputs(const Subject& subject, const Counterexample& found, const fs::path& directory) {
  const Graph& graph = subject.graph();
  const Case& call = found.calls.back();
  if (call.mode != Mode::whole) return;
  const Judge judge(graph, subject.specification.contract, subject.options.threads);
  const auto save = [&](const std::string& name, const Observation& observed) {
    if (graph[observed.expected.root].domain.has_handles()) return;
    write_npy(directory / (name + ".expected.npy"), judge.approximate(observed.expected));
    if (observed.got.data != nullptr)
      write_npy(directory / (name + ".got.npy"), dense_copy(observed.got));
  };
  if (std::holds_alternative<CompileOptions>(subject.executor.origin())) {
    if (const auto& observed = found.result.failure->observed) save("step", *observed);
    return;
  }
  const std::vector<Tensor> inputs = laid_inputs(graph, call);
  const std::vector<Tensor>& outputs = found.result.outputs;
  for (const Port& port : ports_of(graph, call.dims)) {
    if (port.output)
      save(
          graph.outputs[*port.output].name,
          observe_output(graph, port, call, inputs,
                         outputs.empty() ? Tensor{} : outputs[*port.output], found.result.choices));
  }
}

/// Paths in flags must hold wherever the replay is started.
std::vector<std::string> with_whole_paths(std::vector<std::string> flags) {
  for (std::string& flag : flags) {
    const size_t start = flag.starts_with("-I") || flag.starts_with("-L") ? 2 : 0;
    if (flag.size() > start && flag[start] != '-' && fs::exists(flag.substr(start)))
      flag = flag.substr(0, start) + fs::absolute(flag.substr(start)).string();
  }
  return flags;
}

}  // namespace

std::string save_counterexample(const Subject& subject, const Counterexample& found) {
  const Graph& graph = subject.graph();
  const Origin origin = subject.executor.origin();
  const auto* source = std::get_if<harness::KernelSource>(&origin);
  const fs::path file =
      fs::absolute(source != nullptr ? source->path : graph.source.name).lexically_normal();
  Json json = {{"format", source != nullptr ? format_of_kernels : format_of_plans},
               {"kind", name_of(found.result.failure->kind)},
               {"message", found.result.failure->message}};
  if (source != nullptr) {
    json.update({{"kernel", file.string()},
                 {"entry", source->entry},
                 {"flags", with_whole_paths(source->flags)},
                 {"target", source->target}});
    if (!source->waivers.empty()) json["waivers"] = source->waivers;
    if (!source->task.empty())
      json["task"] = {{"file", fs::absolute(source->task).string()}, {"dims", source->task_dims}};
  } else {
    json["plan"] = plan_json(graph, std::get<CompileOptions>(origin));
  }
  json["calls"] = Json::array();
  if (const Imports& imports = subject.specification.imports; !imports.empty())
    json["imports"] = imports;
  std::vector<Case> calls;
  std::string values;
  for (const Case& call : found.calls) {
    json["calls"].push_back(call_json(graph, call));
    if (subject.executor.traits.is_only_on_device)
      json["calls"].back()["variant"] = name_of(Variant::device);
    const Ports ports = subject.executor.ports(call);
    for (const auto& [position, tensor] :
         calls.emplace_back(with_inputs(graph, ports, call)).inputs) {
      if (graph[ports[position].node].domain.has_handles())
        fail("no .npy file holds the given values of '{}'", ports[position].name);
      values += digest({tensor.bytes()});
    }
  }
  const std::string text = json.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
  const fs::path directory =
      fs::path(subject.options.output_directory) /
      fmt::format(
          "{}-{}", file.stem().string(),
          digest({text, values, graph.source.text, subject.executor.source_hash()}).substr(0, 8));
  for (size_t number = 0; number < calls.size(); ++number) {
    const fs::path folder = folder_of(directory, number, calls.size());
    make_directories(folder);
    for (const auto& [position, tensor] : calls[number].inputs)
      write_npy(calls[number].step ? operand_file(folder, position)
                                   : folder / (graph.inputs[position].name + ".npy"),
                tensor);
  }
  save_outputs(subject, found, directory);
  write_file(directory / "graph.assay", {graph.source.text});
  if (source != nullptr) write_file(directory / file.filename(), {map_file(file).bytes});
  if (source != nullptr && !source->task.empty())
    write_file(directory / task_copy, {map_file(source->task).bytes});
  // Last, so that a directory which has it is whole.
  write_file(directory / "case.json", {text});
  return directory;
}

SavedCounterexample load_counterexample(const std::string& path) {
  const fs::path file = fs::is_directory(path) ? fs::path(path) / "case.json" : fs::path(path);
  const fs::path directory = file.parent_path();
  const std::string text = read_file(file, most_bytes);
  try {
    const auto vet = [](int depth, Json::parse_event_t, Json& value) {
      if (depth > 16) fail("it is nested too deeply");
      if (value.is_number_float()) fail("{} is not written as a 64-bit integer", value.dump());
      return true;
    };
    const Json json = Json::parse(text, vet);
    const bool is_of_a_plan = json.at("format") == format_of_plans;
    if (json.at("format") != format_of_kernels && !is_of_a_plan)
      fail("this release reads formats {} and {} only", format_of_kernels, format_of_plans);
    const Imports imports = json.value("imports", Imports());
    const std::string graph = directory / "graph.assay";
    SavedCounterexample saved{parse_graph(read_file(graph, largest_graph_file), graph, &imports)};
    saved.kind = json.value("kind", "");
    if (is_of_a_plan) {
      saved.origin = plan_from(saved.specification.graph, json.at("plan"));
    } else {
      harness::KernelSource source;
      source.path = json.at("kernel");
      source.entry = json.at("entry");
      source.flags = json.at("flags");
      source.target = json.at("target");
      source.waivers = json.value("waivers", std::vector<std::string>());
      if (json.contains("task")) {
        source.task = json["task"].at("file");
        source.task_dims = json["task"].at("dims");
        if (!fs::exists(source.task)) source.task = directory / task_copy;
      }
      saved.uses_the_copy = !fs::exists(source.path);
      source.path = saved.uses_the_copy ? directory / fs::path(source.path).filename()
                                        : fs::proximate(source.path);
      saved.origin = source;
    }
    const Json& calls = json.at("calls");
    if (!calls.is_array() || calls.empty()) fail("it has no calls");
    for (const Json& call : calls)
      saved.calls.push_back(call_from(saved.specification.graph, call,
                                      folder_of(directory, saved.calls.size(), calls.size())));
    const auto suits_its_format = [&](const Case& call) {
      return is_of_a_plan ? call.mode == Mode::whole : !call.step;
    };
    if (!std::ranges::all_of(saved.calls, suits_its_format)) fail("a call is of the other format");
    return saved;
  } catch (const Json::exception& error) {
    const std::string_view cause = error.what();
    fail("{}: {}", file.string(), printable(cause.substr(cause.find("] ") + 2), 300));
  } catch (const Error& error) {
    fail("{}: {}", file.string(), error.what());
  }
}

void fit_to_plan(Case& call, const Executor& executor) {
  if (!call.step) return;
  constexpr const char* changed =
      "the graph is not planned as it was, so the saved step cannot be found";
  if (*call.step >= executor.traits.steps) fail(changed);
  const Ports ports = executor.ports(call);
  for (auto& [position, tensor] : call.inputs) {
    if (position + 1 >= ports.size() || tensor.shape != ports[position].shape) fail(changed);
    // NumPy lacks some types, which are saved as f32.
    const Tensor held = allocate(ports[position].type, tensor.shape);
    for (int64_t at = 0; at < held.count() && held.type != tensor.type; ++at)
      oracle::store_value(
          held, at,
          oracle::cast_value(oracle::value_at<long double>(tensor, tensor.offset_of(at)),
                             held.type));
    tensor = held.type == tensor.type ? dense_copy(tensor) : held;
  }
}

}  // namespace assay
