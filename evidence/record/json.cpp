// Records as JSON. Fields, once released, keep their names and meanings.
#include "evidence/record/document.h"
#include "evidence/reports/summary.h"
#include "support/hash.h"

namespace assay {
namespace {

template <class Items, class Show>
Json list(const Items& items, Show show) {
  Json array = Json::array();
  for (const auto& item : items) array.push_back(show(item));
  return array;
}

template <class Items>
Json names(const Items& items) {
  return list(items, [](auto item) { return name_of(item); });
}

Json object(const NamedDims& dims) {
  Json json = Json::object();
  for (const auto& [name, value] : dims) json[name] = value;
  return json;
}

Json or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

template <class Value>
void put_if_known(Json& json, const char* key, const std::optional<Value>& value) {
  if (value) json[key] = *value;
}

template <class Items>
void put_if_any(Json& json, const char* key, const Items& items) {
  if (!items.empty()) json[key] = items;
}

Json dims_checked(const NamedDims& least, const NamedDims& greatest) {
  return {{"least", object(least)}, {"greatest", object(greatest)}};
}

Json required(const std::vector<RequiredEvidence>& evidence) {
  return list(evidence, [](const RequiredEvidence& each) {
    return Json{{"name", name_of(each.claim)}, {"required", name_of(each.status)}};
  });
}

Json kernel_json(const KernelRecord& kernel) {
  Json json = {{"symbol", kernel.symbol},
               {"source_hash", kernel.source_hash},
               {"blocks", kernel.blocks},
               {"threads", kernel.threads},
               {"shared_bytes", kernel.shared_bytes}};
  put_if_known(json, "registers", kernel.registers);
  put_if_known(json, "spill_bytes", kernel.spill_bytes);
  put_if_known(json, "stack_bytes", kernel.stack_bytes);
  if (const auto& counted = kernel.traffic) {
    json["counters"] = {{"warp_instructions", counted->instructions},
                        {"global_requests", counted->global_requests},
                        {"sectors", counted->sectors},
                        {"least_sectors", counted->least_sectors},
                        {"shared_requests", counted->shared_requests},
                        {"bank_conflicts", counted->bank_conflicts}};
  }
  return json;
}

Json execution_json(const ExecutionRecord& execution) {
  const auto allocation = [](const auto& each) {
    return Json{{"name", each.first}, {"bytes", each.second}};
  };
  const auto transfer = [](const TransferRecord& each) {
    return Json{{"value", each.value},
                {"direction", each.to_device ? "host_to_device" : "device_to_host"},
                {"before_step", each.before},
                {"bytes", each.bytes}};
  };
  return {{"device", execution.device},
          {"driver", or_null(execution.driver)},
          {"code", execution.code},
          {"allocations", list(execution.allocations, allocation)},
          {"transfers", list(execution.transfers, transfer)},
          {"synchronisation", execution.synchronisation}};
}

Json unsupported_json(const Unsupported& each) {
  return {{"op", each.op},
          {"backend", each.backend},
          {"reason", name_of(each.reason)},
          {"fallback", or_null(each.fallback)},
          {"message", each.message},
          {"line", each.line}};
}

Json obligation_json(const Obligation& obligation) {
  Json json = {{"name", name_of(obligation.claim)}, {"status", name_of(obligation.status)}};
  put_if_any(json, "detail", obligation.detail);
  put_if_any(json, "theorems", obligation.theorems);
  return json;
}

Json certificate_json(const SkipCertificate& skips) {
  Json json = {{"p", skips.prime},
               {"N", skips.precision},
               {"shape", skips.shape},
               {"tile", skips.tile},
               {"left_digest", skips.left_digest},
               {"right_digest", skips.right_digest},
               {"output_digest", skips.output_digest},
               {"left_valuations", skips.left_valuations},
               {"right_valuations", skips.right_valuations},
               {"evaluated_terms", skips.evaluated_terms},
               {"skipped_terms", skips.skipped_terms}};
  put_if_known(json, "least_skipped_sum", skips.least_skipped_sum);
  put_if_known(json, "margin", skips.margin);
  return json;
}

Json step_json(const StepRecord& step) {
  Json json = {{"result", step.result},      {"type", step.type},
               {"memory", step.memory},      {"operators", step.operators},
               {"rule", or_null(step.rule)}, {"backend", or_null(step.backend)}};
  if (!step.costs.empty()) json["cost"] = step.costs.front().second;
  json["candidates"] = list(step.costs, [](const auto& cost) {
    return Json{{"rule", cost.first}, {"cost", cost.second}};
  });
  if (!step.source_hash.empty()) json["source_hash"] = step.source_hash;
  json["obligations"] = list(step.obligations, obligation_json);
  json["required_evidence"] = required(step.required_evidence);
  json["elements_checked"] = step.elements_checked;
  put_if_known(json, "bound_used", step.bound_used);
  put_if_known(json, "seconds", step.seconds);
  if (!step.kernels.empty()) json["kernels"] = list(step.kernels, kernel_json);
  if (const auto& seen = step.agreement)
    json["overlap_cases"] = {{"compatible", seen->compatible},
                             {"incompatible", seen->incompatible}};
  json["rewrites"] = step.rewrites;
  json["reads"] = step.reads;
  json["line"] = step.line;
  for (const auto& [error, bound] : step.errors)
    json["errors"].push_back({{"error", error}, {"bound", bound}});
  if (const auto& test = step.randomised) {
    json["randomised_check"] = {{"cases", test->cases},
                                {"rounds", test->rounds},
                                {"error_probability", test->error_probability}};
  }
  if (step.skips) json["skip_certificate"] = certificate_json(*step.skips);
  if (const auto& proof = step.proof) {
    const auto sizes = [](const NamedDims& dims) { return object(dims); };
    json["proof"] = {{"sizes", list(proof->sizes, sizes)},
                     {"too_large", list(proof->too_large, sizes)},
                     {"thorough", proof->is_thorough},
                     {"constants", proof->constants},
                     {"seconds", proof->seconds}};
  }
  return json;
}

Json finding_json(const Finding& finding) {
  Json json = {{"kind", name_of(finding.kind)},
               {"message", finding.message},
               {"dims", object(finding.dims)},
               {"step", finding.step}};
  if (finding.cause) json["cause"] = cause_names[static_cast<size_t>(*finding.cause)];
  if (!finding.pattern.empty()) json["pattern"] = finding.pattern;
  if (const auto& wrong = finding.element) {
    json["element"] = {{"output", wrong->output}, {"indices", wrong->indices},
                       {"got", wrong->got},       {"expected", wrong->expected},
                       {"least", wrong->least},   {"greatest", wrong->greatest}};
  }
  if (const auto& found = finding.obstruction) {
    json["obstruction"] = {{"kind", found->kind},           {"cover", found->cover},
                           {"opens", found->opens},         {"index", found->index},
                           {"positions", found->positions}, {"values", found->values},
                           {"count", found->count}};
  }
  if (!finding.details.empty()) json["details"] = finding.details;
  if (!finding.hint.empty()) {
    json["message"] = finding.message + "; it " + finding.hint;
    json["hint"] = finding.hint;
    json["permissions"] = finding.permissions;
  }
  if (!finding.counterexample.empty()) json["counterexample"] = finding.counterexample;
  for (const auto& [path, line] : finding.locations)
    json["locations"].push_back({{"path", path}, {"line", line}});
  if (const auto& map = finding.wrong_map) {
    json["wrong_map"] = {{"value", map->value},
                         {"dims", object(map->dims)},
                         {"shape", map->shape},
                         {"cell_rows", map->cell_rows},
                         {"cell_columns", map->cell_columns},
                         {"counts", map->counts}};
  }
  return json;
}

Json user_kernel_json(const UserKernelRecord& kernel) {
  const auto partial = [](const PartialCase& each) {
    return Json{{"dims", object(each.dims)},
                {"extent", each.extent},
                {"elements_checked", each.elements_checked}};
  };
  Json json = {
      {"file", kernel.file},
      {"entry", kernel.entry},
      {"flags", kernel.flags},
      {"source_hash", kernel.source_hash},
      {"sanitizers", object(kernel.sanitizers)},
      {"elements_without_tolerance", kernel.without_tolerance},
      {"partial_cases", list(kernel.partial_cases, partial)},
      {"lines_never_run", kernel.lines_never_run ? Json(*kernel.lines_never_run) : Json()}};
  if (!kernel.waivers.empty()) json["waivers"] = kernel.waivers;
  if (kernel.shadowed > 0) json["elements_shadowed"] = kernel.shadowed;
  if (const auto& search = kernel.search) {
    json["search"] = {{"fixed_dims", object(search->fixed_dims)},
                      {"given_inputs", search->given_inputs},
                      {"timeout_seconds", search->timeout_seconds}};
    put_if_known(json["search"], "cases", search->cases);
  }
  return json;
}

Json build_json(const BuildRecord& build) {
  Json json = {{"kernel", build.kernel}};
  put_if_any(json, "target", build.target);
  put_if_any(json, "platform", build.platform);
  put_if_any(json, "options", build.options);
  put_if_any(json, "preprocessed", build.preprocessed);
  put_if_any(json, "flags", build.flags);
  put_if_any(json, "absent", build.absent);
  return json;
}

Json source_json(const SourceRecord& source) {
  Json json = {{"role", source.role}, {"path", source.path}, {"hash", source.hash}};
  put_if_any(json, "from_evidence", source.from_evidence);
  put_if_any(json, "text", source.text);
  return json;
}

Json support_json(const SupportRecord& support) {
  Json json = {{"backend", support.backend}, {"target", or_null(support.target)}};
  put_if_any(json, "unavailable", support.unavailable);
  json["patterns"] = Json::object();
  for (const auto& [pattern, types] : support.patterns) json["patterns"][pattern] = types;
  return json;
}

Json gate_json(const GateRecord& gate) {
  const auto item_json = [](const GateItem& item) {
    return Json{{"id", item.id},
                {"kind", item.kind},
                {"backend", or_null(item.backend)},
                {"target", or_null(item.target)},
                {"verdict", name_of(item.verdict)},
                {"message", item.message},
                {"executed_on", name_of(item.executed_on)},
                {"obligations", list(item.obligations, obligation_json)},
                {"findings", list(item.findings, finding_json)},
                {"cases", item.cases},
                {"dims_checked", dims_checked(item.least_dims, item.greatest_dims)},
                {"supports", item.supports},
                {"evidence", or_null(item.evidence)},
                {"reused", item.reused},
                {"seconds", item.seconds}};
  };
  return {{"policy", gate.policy},
          {"shard", gate.shard},
          {"shards", gate.shards},
          {"total", gate.total},
          {"items", list(gate.items, item_json)},
          {"lost", gate.lost}};
}

Json this_build() { return {{"version", version()}, {"source_hash", source_digest()}}; }

}  // namespace

std::string to_json(const Record& record) {
  Json json = {{"format", format_version},         {"verdict", name_of(record.verdict)},
               {"command", record.command},        {"backend", or_null(record.backend)},
               {"target", or_null(record.target)}, {"executed_on", name_of(record.executed_on)}};
  if (!record.message.empty()) json["message"] = record.message;
  json["findings"] = list(record.findings, finding_json);
  json["unsupported"] = list(record.unsupported, unsupported_json);
  json["steps"] = list(record.steps, step_json);
  json["non_claims"] = record.non_claims;
  json["assay"] = this_build();
  if (!record.assay_version.empty())
    json["assay"] = {{"version", record.assay_version}, {"source_hash", record.assay_source_hash}};
  json["plan_hash"] = or_null(plan_hash(record));
  if (!record.files.empty()) json["files"] = record.files;
  if (!record.sources.empty()) json["sources"] = list(record.sources, source_json);
  if (!record.builds.empty()) json["builds"] = list(record.builds, build_json);
  if (!record.installed.empty()) json["installed"] = list(record.installed, source_json);
  if (!record.support.empty()) json["support"] = list(record.support, support_json);
  if (record.graph_hash.empty() && !record.gate) return sealed_text(std::move(json));

  if (record.gate) json["gate"] = gate_json(*record.gate);
  if (!record.graph_hash.empty()) {
    const auto input = [](const auto& each) {
      return Json{{"name", each.first}, {"type", each.second}};
    };
    json["graph"] = {{"name", record.graph},
                     {"hash", record.graph_hash},
                     {"contract", record.contract.name()},
                     {"permissions", record.contract.permission_names()},
                     {"inputs", list(record.inputs, input)}};
  }
  json["toolchain"] = or_null(record.toolchain);
  json["threads"] = record.threads;
  json["seed"] = record.seed;
  json["cases"] = record.cases;
  json["dims"] = object(record.dims);
  if (record.cases > 0)
    json["dims_checked"] = dims_checked(record.least_dims, record.greatest_dims);
  for (const auto& [name, values, layout] : record.covered)
    json["covered"].push_back({{"input", name}, {"values", values}, {"layout", layout}});
  put_if_any(json, "exhaustive", record.exhaustive);
  if (record.kernel) json["kernel"] = user_kernel_json(*record.kernel);
  if (record.execution) json["execution"] = execution_json(*record.execution);
  put_if_known(json, "temporary_bytes", record.temporary_bytes);
  if (record.end_to_end) {
    json["end_to_end"] = {{"greatest_error", record.end_to_end->greatest_error},
                          {"greatest_value", record.end_to_end->greatest_value}};
  }
  put_if_known(json, "compile_seconds", record.compile_seconds);
  put_if_known(json, "check_seconds", record.check_seconds);
  if (record.command == "bench" && record.executed_on == ExecutionTarget::emulator)
    json["median_seconds"] = nullptr;
  put_if_known(json, "median_seconds", record.median_seconds);
  return sealed_text(std::move(json));
}

std::string to_json(const ProgramRecord& record) {
  const auto fault = [](const ProgramRecord::Fault& each) {
    return Json{{"kind", name_of(each.kind)},
                {"message", each.message},
                {"kernel", each.kernel},
                {"occurrences", each.occurrences}};
  };
  return sealed_text({{"format", format_version},
                      {"verdict", name_of(record.verdict)},
                      {"command", "exec"},
                      {"backend", "cuda"},
                      {"target", record.target},
                      {"executed_on", name_of(ExecutionTarget::emulator)},
                      {"exit_status", record.exit_status},
                      {"interrupted", record.was_interrupted},
                      {"kernels", record.kernels},
                      {"waivers", record.waivers},
                      {"findings", list(record.findings, fault)},
                      {"unsupported", list(record.unsupported, unsupported_json)},
                      {"non_claims", record.non_claims},
                      {"assay", this_build()},
                      {"plan_hash", nullptr}});
}

std::string to_json(const std::vector<BackendRecord>& backends,
                    const std::vector<ToolRecord>& tools,
                    const std::vector<std::string>& operators) {
  const auto tool_json = [](const ToolRecord& tool) {
    return Json{{"name", tool.name},
                {"needed_for", tool.needed_for},
                {"found", or_null(tool.found)},
                {"remedy", tool.remedy}};
  };
  const auto rule_json = [](const RuleDeclaration& rule) {
    return Json{{"id", rule.id},
                {"patterns", names(rule.patterns)},
                {"types", names(rule.types)},
                {"layouts", name_of(rule.layouts)},
                {"factors", names(rule.operand_types)},
                {"reproduces", names(rule.reproduces)},
                {"flushes_factors", rule.flushes_operands},
                {"domains", names(rule.domains)},
                {"only_in_domains", rule.only_in_domains},
                {"obligations", names(rule.obligations)},
                {"required_evidence", required(rule.required_evidence)}};
  };
  const auto backend_json = [&](const BackendRecord& backend) {
    const Capabilities& can = backend.capabilities;
    Json json = {
        {"backend", can.backend}, {"target", or_null(can.target)}, {"available", !can.unavailable}};
    if (can.unavailable)
      json["unavailable"] = {{"reason", name_of(can.unavailable->reason)},
                             {"message", can.unavailable->message}};
    json["toolchain"] = or_null(backend.toolchain);
    json["runs_on"] = name_of(can.unavailable ? ExecutionTarget::none : backend.runs_on);
    json["device"] = or_null(backend.device);
    json["reproducible_floats"] = can.reproducible_floats;
    json["rules"] = list(backend.rules, rule_json);
    json["primitives"] = Json::object();
    for (const PrimitiveSupport& support : can.primitives)
      json["primitives"][support.primitive] = names(support.types);
    return json;
  };
  const auto declared = [](const BackendRecord& backend) {
    return support_json(support_of(backend.capabilities, backend.rules));
  };
  return sealed_text({{"format", format_version},
                      {"verdict", name_of(Verdict::pass)},
                      {"command", "backends"},
                      {"backends", list(backends, backend_json)},
                      {"tools", list(tools, tool_json)},
                      {"operators", operators},
                      {"support", list(backends, declared)},
                      {"assay", this_build()},
                      {"plan_hash", nullptr}});
}

}  // namespace assay
