// The assay command: reads the command line, and hands it to api/.
#include <CLI/CLI.hpp>

#include "api/commands.h"

namespace {

constexpr const char* waiver_help =
    "Go on past one finding, as in 'race at scan.cu:31: the reason'; may be repeated";

void add_report_option(CLI::App& command, assay::Request& request) {
  command
      .add_option("--report", request.reports,
                  "Write a report: .html, .md, .xml (JUnit) or .sarif; may be repeated")
      ->type_name("FILE")
      ->allow_extra_args(false);
}

/// For every command that makes a record.
void add_place_option(CLI::App& command, assay::Request& request) {
  command
      .add_option("--on", request.options.on,
                  "Where cuda or hip runs: device or emulator; by default a GPU if there is one")
      ->type_name("PLACE");
}

void add_json_option(CLI::App& command, assay::Request& request) {
  command
      .add_option("--json", request.json_path,
                  "Write the evidence record here; - is standard output")
      ->type_name("FILE");
  add_report_option(command, request);
  command
      .add_option_function<std::string>(
          "--sign", [&request](const std::string& path) { request.sign = path; },
          "Sign the record with the Ed25519 key in this file")
      ->type_name("KEY");
}

void add_graph_options(CLI::App& command, assay::Request& request) {
  command
      .add_option("graph", request.graph,
                  "A .assay, .onnx or StableHLO .mlir file, or a task's .py")
      ->required()
      ->type_name("FILE");
  command
      .add_option("--input", request.inputs, "An input's .npy, .pb, .csv, .json or raw .bin file")
      ->type_name("NAME=FILE")
      ->allow_extra_args(false);
  command.add_option("--dim", request.dims, "Fix a size")
      ->type_name("NAME=N")
      ->allow_extra_args(false);
}

void add_export_command(CLI::App& app, assay::Request& request) {
  CLI::App& command =
      *app.add_subcommand("export", "Write a graph as StableHLO, or a model as a graph file");
  add_graph_options(command, request);
  command.add_option("--output", request.output_file, "A .mlir or .assay file")
      ->required()
      ->type_name("FILE");
  add_json_option(command, request);
}

CLI::App& add_graph_command(CLI::App& app, const std::string& name, const std::string& job,
                            assay::Request& request) {
  CLI::App& command = *app.add_subcommand(name, job);
  assay::api::Options& options = request.options;
  add_graph_options(command, request);
  command.add_option("--backend", options.backend, "scalar, cpu, cuda, hip or auto (the default)")
      ->type_name("NAME");
  command
      .add_option("--target", options.target,
                  "avx512, avx2, portable, sm_75, sm_80, sm_90, gfx90a, gfx1030, ...; by default "
                  "the best here")
      ->type_name("NAME");
  add_place_option(command, request);
  command.add_flag_callback(
      "--no-fallback", [&options] { options.fallback = false; },
      "Stop at an unsupported step, rather than fall back");
  command.add_option("--weights", request.weights, "A .safetensors file that holds inputs")
      ->type_name("FILE");
  command.add_option("--seed", options.seed, "Seed of the cases (default 0)")
      ->type_name("N")
      ->check(CLI::NonNegativeNumber.description(""));
  command
      .add_option("--cases", options.cases,
                  "How many cases to check; by default enough to sweep the sizes")
      ->type_name("N");
  command.add_flag(
      "--full-comparison", options.full_comparison,
      "Compare every element, even of a large product of residues or before a large run");
  if (name == "check") {
    command.add_flag(
        "--prove", options.prove,
        "Pass only if a GPU's kernel is proved to equal the graph for all input values");
  }
  command.add_option("--threads", options.threads, "By default, one for each core")->type_name("N");
  command
      .add_option("--rule", request.rules, "Take this rule wherever it applies; may be repeated")
      ->type_name("ID")
      ->allow_extra_args(false);
  command.add_flag("--tune", request.tunes,
                   "Choose each step's rule by timing them on this machine");
  command
      .add_option("--print-after", request.print_after,
                  "Print the graph, plan or IR after this pass, or all")
      ->type_name("PASS")
      ->allow_extra_args(false);
  if (name != "emit") {
    command.add_option("--lowerings", request.lowerings, "Plan with the kernels of this gate file")
        ->type_name("FILE");
  }
  add_json_option(command, request);
  return command;
}

void add_kernel_options(CLI::App& command, assay::Request& request, bool needs_kernel) {
  CLI::Option* kernel = command
                            .add_option("--kernel", request.kernel,
                                        "A kernel of your own: .cu, .hip, .c, .cpp, .py or .so")
                            ->type_name("FILE")
                            ->each([&request](const std::string&) { request.has_kernel = true; });
  const auto add = [&](const char* name, auto& value, const char* type, const char* job) {
    CLI::Option* option =
        command.add_option(name, value, job)->type_name(type)->allow_extra_args(false);
    if (needs_kernel) option->needs(kernel);
  };
  add("--entry", request.entry, "NAME", "Its host function (default launch)");
  add("-I", request.include_directories, "DIR", "Where its compiler looks for headers");
  add("-D", request.defines, "NAME[=VALUE]", "A macro for its compiler");
  add("--cflags", request.compiler_flags, "FLAGS", "More flags for its compiler");
  add("--timeout", request.timeout_seconds, "SECONDS",
      "After which a small call is a hang (default 10)");
  add("--waive", request.waivers, "TEXT", waiver_help);
  if (!needs_kernel) return;
  kernel->excludes("--rule", "--tune", "--lowerings", "--print-after");
  command
      .add_option("--output", request.output_directory,
                  "Where a counterexample goes (default assay-out)")
      ->type_name("DIR");
  add("--example", request.examples, "NAME=FILE", "An input's .npy file, for the first case only");
}

void add_replay_command(CLI::App& app, assay::Request& request) {
  CLI::App& command = *app.add_subcommand("replay", "Run a saved counterexample again");
  command.add_option("counterexample", request.subject, "Its directory")
      ->required()
      ->type_name("DIR");
  add_kernel_options(command, request, false);
  command.add_option("--target", request.options.target, "Another GPU to emulate")
      ->type_name("NAME");
  add_place_option(command, request);
  command.add_option("--threads", request.options.threads, "For the oracle")->type_name("N");
  add_json_option(command, request);
}

void add_gate_command(CLI::App& app, assay::Request& request) {
  CLI::App& command = *app.add_subcommand("gate", "Decide whether lowerings may ship");
  assay::GateRequest& gate = request.gate;
  CLI::Option* merge =
      command.add_option("--merge", gate.merge, "Make one record of all the shards'")
          ->type_name("FILE");
  const auto add = [&](const char* name, auto& value, const char* type, const char* job) {
    return command.add_option(name, value, job)
        ->type_name(type)
        ->allow_extra_args(false)
        ->excludes(merge);
  };
  add("file", request.subject, "FILE", "Your assay.toml; without one, the built-in lowerings");
  add("--require", gate.required, "DEMAND", "device, proved, or CLAIM=STATUS; may be repeated");
  add("--shard", gate.shard, "I/N", "Only part I of N, counted from 1");
  add("--backend", request.options.backend, "NAME", "Only this backend's");
  add("--target", gate.targets, "NAME", "A target, or all; by default each backend's own");
  add("--seed", request.options.seed, "N", "Seed of the cases (default 0)")
      ->check(CLI::NonNegativeNumber.description(""));
  add("--cases", request.options.cases, "N", "How many cases each check has");
  add("--threads", request.options.threads, "N", "Items at a time; by default one for each core");
  add("--output", request.output_directory, "DIR", "Where counterexamples go (default assay-out)");
  add("--worker", gate.worker, "ID", "")->group("");
  command.add_flag("--quick", gate.quick, "Each built-in rule in a few types only")
      ->excludes(merge);
  command.add_flag("--afresh", gate.afresh, "Reuse no earlier result")->excludes(merge);
  command.add_option("--baseline", gate.baseline, "Also fail on support that this record had")
      ->type_name("FILE");
  add_json_option(command, request);
}

void add_init_command(CLI::App& app, assay::Request& request) {
  CLI::App& command =
      *app.add_subcommand("init", "Write a graph file and a launcher to start from");
  command.add_option("operator", request.subject, assay::skeletons_text() + " (default softmax)")
      ->type_name("NAME");
  command.add_option("--language", request.language, "cu (the default), hip, c or cpp")
      ->type_name("NAME");
  command.add_option("--output", request.output_directory, "The directory to write to")
      ->type_name("DIR");
  add_json_option(command, request);
}

void add_exec_command(CLI::App& app, assay::Request& request) {
  CLI::App& command = *app.add_subcommand(
      "exec", "Run a CUDA or Python program, or a build, on the emulator, with its checks on");
  assay::api::Options& options = request.options;
  command.add_option("program", request.program, "After --: the program and its arguments")
      ->required()
      ->type_name("PROGRAM ARGS");
  command
      .add_option("--target", options.target,
                  "The GPU to emulate; by default sm_80, or what the program needs")
      ->type_name("NAME");
  command
      .add_option("--seed", options.seed, "Other than 0, shuffles the order of blocks and warps")
      ->type_name("N")
      ->check(CLI::NonNegativeNumber.description(""));
  command.add_option("--waive", request.waivers, waiver_help)
      ->type_name("TEXT")
      ->allow_extra_args(false);
  add_json_option(command, request);
}

void add_evidence_commands(CLI::App& app, assay::Request& request) {
  CLI::App& reporter =
      *app.add_subcommand("report", "Render evidence as HTML, Markdown, JUnit or SARIF");
  CLI::App& verifier = *app.add_subcommand(
      "verify", "Check that evidence is intact, and that its sources are unchanged");
  for (CLI::App* command : {&reporter, &verifier})
    command->add_option("evidence", request.evidence, "What --json wrote")
        ->required()
        ->type_name("FILE");
  reporter
      .add_option("--format", request.format,
                  "html, markdown, junit or sarif; by default as the output's name says, or html")
      ->type_name("NAME");
  reporter.add_option("--output", request.output_file, "By default, standard output")
      ->type_name("FILE");
  add_report_option(reporter, request);
  verifier
      .add_option_function<std::string>(
          "--key", [&request](const std::string& key) { request.key = key; },
          "The public key that must have signed it: a file, or 64 hex digits")
      ->type_name("PUBLIC");
  verifier
      .add_option("--sources", request.sources_directory,
                  "Where its sources are; by default near the evidence, and here")
      ->type_name("DIR");
  add_json_option(verifier, request);
  app.add_subcommand("keygen", "Make a key for --sign, and FILE.pub for verify --key")
      ->add_option("file,--output", request.output_file, "Where the private key goes")
      ->required()
      ->type_name("FILE");
}

/// What can still be told of a command line that could not be parsed as a whole.
assay::Request salvaged(const std::vector<std::string>& words) {
  assay::Request request;
  const auto end = std::ranges::find(words, "--");
  for (auto word = words.begin(); word < end; ++word) {
    const std::string flag = word->substr(0, word->find('='));
    const bool is_joined = flag != *word;
    if ((flag != "--json" && flag != "--report") ||
        (!is_joined && (word + 1 == end || word[1].starts_with("--")))) {
      request.unparsed.push_back(*word);
      continue;
    }
    const std::string path = is_joined ? word->substr(flag.size() + 1) : *++word;
    if (flag == "--report") request.reports.push_back(path);
    if (flag == "--json" && request.json_path.empty()) request.json_path = path;
  }
  request.unparsed.insert(request.unparsed.end(), end, words.end());
  return request;
}

int run(int count, char** words) {
  assay::Request request;
  CLI::App app(
      "assay compiles tensor graphs into fast kernels, and checks them against an exact oracle.",
      "assay");
  app.footer("Exit status: 0 pass, 1 fail, 2 error, 3 unsupported or inconclusive.");
  app.set_version_flag("--version", assay::version_text());
  app.require_subcommand(0, 1);
  add_kernel_options(
      add_graph_command(app, "check", "Compare a graph's kernels, or your own, with the oracle",
                        request),
      request, true);
  add_replay_command(app, request);
  add_init_command(app, request);
  add_gate_command(app, request);
  CLI::App& runner =
      add_graph_command(app, "run", "Compute, and write DIR/NAME.npy for each output", request);
  runner.add_flag("--check", request.check_this_call,
                  "Compare every element of this call with the oracle");
  add_graph_command(app, "plan", "Show the steps, their rules and costs, and what is unsupported",
                    request);
  CLI::App& emitter = add_graph_command(
      app, "emit", "Write standalone C++, CUDA or HIP source, with its evidence", request);
  for (CLI::App* command : {&runner, &emitter}) {
    command->add_option("--output", request.output_directory, "The directory to write to")
        ->required()
        ->type_name("DIR");
  }
  add_graph_command(app, "bench", "Time the compiled program", request);
  add_export_command(app, request);
  add_evidence_commands(app, request);
  add_exec_command(app, request);
  add_json_option(*app.add_subcommand("backends", "Show what each backend can do on this machine"),
                  request);
  app.add_subcommand("operators", "List the operators that a graph can call");
  try {
    app.parse(count, words);
  } catch (const CLI::Success& done) {
    return app.exit(done);
  } catch (const CLI::ParseError& error) {
    return assay::refuse(salvaged({words + 1, words + count}),
                         std::string(error.what()) + "\nRun with --help for usage.");
  }
  if (app.get_subcommands().empty()) return assay::refuse(request, app.help());
  request.command = app.get_subcommands().front()->get_name();
  return assay::execute(request);
}

}  // namespace

int main(int count, char** words) {
  try {
    return run(count, words);
  } catch (const std::exception& error) {
    return assay::refuse({}, error.what());
  }
}
