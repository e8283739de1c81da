#include "validation/counterexample.h"

#include <filesystem>
#include <nlohmann/json.hpp>

#include "formats/language/importer.h"
#include "formats/tensors/npy.h"
#include "support/hash.h"
#include "support/text.h"

namespace assay::search {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::ordered_json;

constexpr int format_version = 1;
constexpr size_t most_bytes = 16 << 20;
constexpr std::array mode_names = {"whole", "sparse", "few_blocks", "streamed"};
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

Json call_json(const Graph& graph, const Call& call) {
  Json dims = Json::object();
  for (const auto& [name, value] : named_dims(graph, call.dims)) dims[name] = value;
  return {{"dims", dims},
          {"mode", mode_names[static_cast<size_t>(call.mode)]},
          {"variant", name_of(call.variants.front())},
          {"offsets", call.offsets},
          {"at_end", call.at_end},
          {"schedule", call.schedule},
          {"poison", poison_names[static_cast<size_t>(call.poison)]},
          {"design", name_of(call.distribution)},
          {"seed", call.seed}};
}

Call call_from(const Graph& graph, const Json& json, const fs::path& folder) {
  Call call{.distribution = chosen<Distribution>(json, "design", distribution_names),
            .seed = json.at("seed"),
            .offsets = json.at("offsets"),
            .schedule = json.at("schedule"),
            .at_end = json.at("at_end"),
            .poison = chosen<Poison>(json, "poison", poison_names),
            .mode = chosen<Mode>(json, "mode", mode_names),
            .variants = {chosen<Variant>(json, "variant", harness::variant_names)}};
  for (const Dim& dim : graph.dims) call.dims.push_back(json.at("dims").at(dim.name));
  check_dims(graph, call.dims);
  const std::vector<Port> ports = ports_of(graph, call.dims);
  for (size_t port = 0; port < std::min(ports.size(), call.offsets.size()); ++port) {
    if (call.offsets[port] < 0 || call.offsets[port] > 8192 ||
        call.offsets[port] % ports[port].alignment != 0)
      fail("the offset of {} must be a multiple of {}, up to 8192", ports[port].name,
           ports[port].alignment);
  }
  for (size_t position = 0; position < graph.inputs.size() && call.mode == Mode::whole;
       ++position) {
    const std::string& name = graph.inputs[position].name;
    const std::string file = folder / (name + ".npy");
    give_input(call.inputs, graph, name, read_npy(file), file);
    if (call.inputs[position].shape != ports[position].shape)
      fail("{} must have the shape {}", file, extents_text(ports[position].shape));
    as_declared(graph, position, call.inputs[position], call.dims);
  }
  return call;
}

void save_outputs(const Subject& subject, const Counterexample& found, const fs::path& directory) {
  const Graph& graph = subject.graph();
  const Call& call = found.calls.back();
  if (call.mode != Mode::whole) return;
  const Judge judge{graph, {graph, subject.specification.contract}, subject.threads};
  const std::vector<Tensor> inputs = laid_inputs(graph, call);
  for (size_t output = 0; output < graph.outputs.size(); ++output) {
    const std::string& name = graph.outputs[output].name;
    write_npy(directory / (name + ".expected.npy"),
              oracle::approximate(judge.subgraph(output, call.dims, inputs), judge.error_model,
                                  judge.threads));
    if (!found.result.outputs.empty())
      write_npy(directory / (name + ".got.npy"), dense_copy(found.result.outputs[output]));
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

std::string save(const Subject& subject, const Counterexample& found, const std::string& parent) {
  const Graph& graph = subject.graph();
  const harness::KernelSource& source = subject.built.source;
  const fs::path kernel = fs::absolute(source.path).lexically_normal();
  Json json = {{"format", format_version},
               {"kind", name_of(found.result.failure->kind)},
               {"message", found.result.failure->message},
               {"kernel", kernel.string()},
               {"entry", source.entry},
               {"flags", with_whole_paths(source.flags)},
               {"target", source.target},
               {"calls", Json::array()}};
  if (const Imports& imports = subject.specification.imports; !imports.empty())
    json["imports"] = imports;
  std::vector<Call> calls;
  std::string values;
  for (const Call& call : found.calls) {
    json["calls"].push_back(call_json(graph, call));
    for (const auto& [position, tensor] : calls.emplace_back(with_inputs(graph, call)).inputs)
      values += digest({tensor.bytes()});
  }
  const std::string text = json.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
  const fs::path directory =
      fs::path(parent) /
      fmt::format(
          "{}-{}", kernel.stem().string(),
          digest({text, values, graph.source.text, subject.built.source_hash}).substr(0, 8));
  for (size_t number = 0; number < calls.size(); ++number) {
    const fs::path folder = folder_of(directory, number, calls.size());
    make_directories(folder);
    for (const auto& [position, tensor] : calls[number].inputs)
      write_npy(folder / (graph.inputs[position].name + ".npy"), tensor);
  }
  save_outputs(subject, found, directory);
  write_file(directory / "graph.assay", {graph.source.text});
  write_file(directory / kernel.filename(), {map_file(kernel).bytes});
  // Last, so that a directory which has it is whole.
  write_file(directory / "case.json", {text});
  return directory;
}

Saved load(const std::string& path) {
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
    if (json.at("format") != format_version)
      fail("this release reads format {} only", format_version);
    const Imports imports = json.value("imports", Imports());
    const std::string graph = directory / "graph.assay";
    Saved saved{parse_graph(read_file(graph, largest_graph_file), graph, &imports),
                {json.at("kernel"), json.at("entry"), json.at("flags"), json.at("target")}};
    saved.uses_the_copy = !fs::exists(saved.source.path);
    saved.source.path = saved.uses_the_copy ? directory / fs::path(saved.source.path).filename()
                                            : fs::proximate(saved.source.path);
    const Json& calls = json.at("calls");
    if (!calls.is_array() || calls.empty()) fail("it has no calls");
    for (const Json& call : calls)
      saved.calls.push_back(call_from(saved.specification.graph, call,
                                      folder_of(directory, saved.calls.size(), calls.size())));
    return saved;
  } catch (const Json::exception& error) {
    const std::string_view cause = error.what();
    fail("{}: {}", file.string(), printable(cause.substr(cause.find("] ") + 2), 300));
  } catch (const Error& error) {
    fail("{}: {}", file.string(), error.what());
  }
}

}  // namespace assay::search
