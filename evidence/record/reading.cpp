// JSON back to a record. A field that is missing keeps its default, and one that is unknown is
// passed over, so records of other versions can be read. One of the wrong type is an error.
#include "evidence/record/document.h"
#include "support/error.h"
#include "support/text.h"

namespace assay {
namespace {

/// A value, which may be missing, and the way to it.
class Field {
 public:
  Field(const Json* json, const std::string& file, std::string path)
      : json_(json != nullptr && json->is_null() ? nullptr : json),
        file_(&file),
        path_(std::move(path)) {}

  explicit operator bool() const { return json_ != nullptr; }

  Field operator[](const std::string& key) const {
    expect(!*this || json_->is_object(), "an object");
    const Json* member = *this && json_->contains(key) ? &(*json_)[key] : nullptr;
    return {member, *file_, path_ + (path_.empty() ? "" : ".") + printable(key)};
  }

  [[nodiscard]] std::string text() const {
    expect(!*this || json_->is_string(), "a string");
    return *this ? json_->get<std::string>() : "";
  }
  [[nodiscard]] bool truth() const {
    expect(!*this || json_->is_boolean(), "true or false");
    return *this && json_->get<bool>();
  }
  [[nodiscard]] double number() const {
    expect(!*this || json_->is_number(), "a number");
    return *this ? json_->get<double>() : 0;
  }
  [[nodiscard]] uint64_t natural() const {
    expect(!*this || json_->is_number_unsigned(), "a whole number, 0 or more");
    return *this ? json_->get<uint64_t>() : 0;
  }
  [[nodiscard]] int64_t count() const {
    expect(natural() <= INT64_MAX, "a number below 2^63");
    return static_cast<int64_t>(natural());
  }
  [[nodiscard]] int64_t integer() const {
    return *this && json_->is_number_integer() && *json_ < 0 ? json_->get<int64_t>() : count();
  }

  template <class Choice, class Names>
  [[nodiscard]] Choice one_of(const Names& names) const {
    const auto found = std::find(names.begin(), names.end(), text());
    if (found == names.end())
      expect(false, "one of " +
                        join(names, ", ", [](std::string_view name) { return std::string(name); }));
    return static_cast<Choice>(found - names.begin());
  }

  template <class Read>
  auto maybe(Read read) const {
    return *this ? std::optional(std::invoke(read, *this)) : std::nullopt;
  }

  template <class Read>
  auto list(Read read) const {
    expect(!*this || json_->is_array(), "a list");
    std::vector<decltype(std::invoke(read, *this))> items;
    for (size_t i = 0; *this && i < json_->size(); ++i)
      items.push_back(
          std::invoke(read, Field(&(*json_)[i], *file_, fmt::format("{}[{}]", path_, i))));
    return items;
  }

  template <class Read>
  auto members(Read read) const {
    expect(!*this || json_->is_object(), "an object");
    std::vector<std::pair<std::string, decltype(std::invoke(read, *this))>> items;
    if (!*this) return items;
    for (const auto& member : json_->items())
      items.emplace_back(member.key(), std::invoke(read, (*this)[member.key()]));
    return items;
  }

  [[nodiscard]] std::vector<std::string> texts() const { return list(&Field::text); }
  [[nodiscard]] std::vector<int64_t> counts() const { return list(&Field::count); }
  [[nodiscard]] NamedDims dims() const { return members(&Field::integer); }

  void expect(bool holds, std::string_view what) const {
    if (!holds) fail("{}: not an evidence record: {}: expected {}", *file_, path_, what);
  }

 private:
  const Json* json_;
  const std::string* file_;
  std::string path_;
};

ExecutionTarget read_execution_target(const Field& field) {
  return field ? field.one_of<ExecutionTarget>(execution_target_names) : ExecutionTarget::none;
}

Obligation read_obligation(const Field& field) {
  return {field["name"].one_of<Claim>(claim_names), field["status"].one_of<Status>(status_names),
          field["detail"].text(), field["theorems"].texts()};
}

WrongMap read_wrong_map(const Field& field) {
  WrongMap map{field["value"].text(),         field["dims"].dims(),
               field["shape"].counts(),       field["cell_rows"].count(),
               field["cell_columns"].count(), field["counts"].list(&Field::counts)};
  const auto is_like_the_first = [&](const auto& row) {
    return !row.empty() && row.size() == map.counts[0].size();
  };
  field["counts"].expect(!map.counts.empty() && std::ranges::all_of(map.counts, is_like_the_first),
                         "rows of one length");
  field.expect(map.cell_rows > 0 && map.cell_columns > 0, "cells of at least one element");
  return map;
}

Finding read_finding(const Field& field) {
  Finding finding{field["kind"].one_of<Finding::Kind>(finding_names), field["message"].text(),
                  field["dims"].dims(), field["step"].natural(), field["pattern"].text()};
  finding.element = field["element"].maybe([](const Field& each) {
    return Finding::Element{each["output"].text(), each["indices"].counts(),
                            each["got"].text(),    each["expected"].text(),
                            each["least"].text(),  each["greatest"].text()};
  });
  finding.obstruction = field["obstruction"].maybe([](const Field& each) {
    return Finding::Obstruction{each["kind"].text(),
                                each["cover"].text(),
                                each["opens"].texts(),
                                each["index"].counts(),
                                each["positions"].list(&Field::counts),
                                each["values"].texts(),
                                each["count"].count()};
  });
  finding.cause = field["cause"].maybe(
      [](const Field& each) { return each.one_of<Finding::Cause>(cause_names); });
  finding.details = field["details"].texts();
  finding.permissions = field["permissions"].texts();
  finding.hint = field["hint"].text();
  const std::string ending = "; it " + finding.hint;
  if (!finding.hint.empty() && finding.message.ends_with(ending))
    finding.message.resize(finding.message.size() - ending.size());
  finding.counterexample = field["counterexample"].text();
  finding.locations = field["locations"].list([](const Field& each) {
    return Location{each["path"].text(), each["line"].count()};
  });
  finding.wrong_map = field["wrong_map"].maybe(read_wrong_map);
  return finding;
}

Unsupported read_unsupported(const Field& field) {
  return {field["op"].text(),
          field["backend"].text(),
          field["reason"].one_of<Reason>(reason_names),
          field["message"].text(),
          field["fallback"].text(),
          static_cast<int>(field["line"].count())};
}

KernelRecord read_kernel(const Field& field) {
  const auto traffic = [](const Field& each) {
    return Traffic{each["warp_instructions"].natural(), each["global_requests"].natural(),
                   each["sectors"].natural(),           each["least_sectors"].natural(),
                   each["shared_requests"].natural(),   each["bank_conflicts"].natural()};
  };
  return {field["symbol"].text(),
          field["source_hash"].text(),
          field["blocks"].count(),
          field["threads"].count(),
          field["shared_bytes"].count(),
          field["registers"].maybe(&Field::count),
          field["spill_bytes"].maybe(&Field::count),
          field["stack_bytes"].maybe(&Field::count),
          field["counters"].maybe(traffic)};
}

SkipCertificate read_certificate(const Field& field) {
  return {field["p"].natural(),
          field["N"].count(),
          field["shape"].list(&Field::count),
          field["tile"].list(&Field::count),
          field["left_digest"].text(),
          field["right_digest"].text(),
          field["output_digest"].text(),
          field["left_valuations"].text(),
          field["right_valuations"].text(),
          field["evaluated_terms"].count(),
          field["skipped_terms"].count(),
          field["least_skipped_sum"].maybe(&Field::count),
          field["margin"].maybe(&Field::count)};
}

StepRecord read_step(const Field& field) {
  const auto cost = [](const Field& each) {
    return std::pair(each["rule"].text(), each["cost"].number());
  };
  const auto required = [](const Field& each) {
    return RequiredEvidence{each["name"].one_of<Claim>(claim_names),
                            each["required"].one_of<Status>(status_names)};
  };
  const auto sample = [](const Field& each) {
    return ErrorSample{each["error"].number(), each["bound"].number()};
  };
  const auto agreement = [](const Field& each) {
    return Agreement{each["compatible"].count(), each["incompatible"].count()};
  };
  const auto randomised = [](const Field& each) {
    return RandomisedCheck{each["cases"].count(), each["rounds"].count(),
                           each["error_probability"].number()};
  };
  const auto proof = [](const Field& each) {
    return ProofRecord{each["sizes"].list(&Field::dims), each["too_large"].list(&Field::dims),
                       each["thorough"].truth(), each["constants"].texts(),
                       each["seconds"].number()};
  };
  return {.result = field["result"].text(),
          .type = field["type"].text(),
          .memory = field["memory"].text(),
          .operators = field["operators"].texts(),
          .rule = field["rule"].text(),
          .backend = field["backend"].text(),
          .costs = field["candidates"].list(cost),
          .source_hash = field["source_hash"].text(),
          .obligations = field["obligations"].list(read_obligation),
          .required_evidence = field["required_evidence"].list(required),
          .elements_checked = field["elements_checked"].count(),
          .bound_used = field["bound_used"].maybe(&Field::number),
          .seconds = field["seconds"].maybe(&Field::number),
          .kernels = field["kernels"].list(read_kernel),
          .rewrites = field["rewrites"].texts(),
          .reads = field["reads"].texts(),
          .line = field["line"].count(),
          .errors = field["errors"].list(sample),
          .agreement = field["overlap_cases"].maybe(agreement),
          .randomised = field["randomised_check"].maybe(randomised),
          .skips = field["skip_certificate"].maybe(read_certificate),
          .proof = field["proof"].maybe(proof)};
}

ExecutionRecord read_execution(const Field& field) {
  const auto allocation = [](const Field& each) {
    return std::pair(each["name"].text(), each["bytes"].count());
  };
  const auto transfer = [](const Field& each) {
    return TransferRecord{each["value"].text(), each["direction"].text() == "host_to_device",
                          each["before_step"].natural(), each["bytes"].count()};
  };
  return {field["device"].text(),
          field["driver"].text(),
          field["code"].text(),
          field["allocations"].list(allocation),
          field["transfers"].list(transfer),
          field["synchronisation"].texts()};
}

UserKernelRecord read_user_kernel(const Field& field) {
  const auto partial = [](const Field& each) {
    return PartialCase{each["dims"].dims(), each["extent"].text(),
                       each["elements_checked"].count()};
  };
  const auto idle = [](const Field& files) {
    std::map<std::string, std::set<int64_t>> lines;
    for (const auto& [file, numbers] : files.members(&Field::counts))
      lines[file].insert(numbers.begin(), numbers.end());
    return lines;
  };
  const auto search = [](const Field& each) {
    return SearchRecord{each["cases"].maybe(&Field::count), each["fixed_dims"].dims(),
                        each["given_inputs"].texts(), each["timeout_seconds"].number()};
  };
  return {field["file"].text(),
          field["entry"].text(),
          field["flags"].texts(),
          field["source_hash"].text(),
          field["sanitizers"].dims(),
          field["elements_without_tolerance"].count(),
          field["partial_cases"].list(partial),
          field["lines_never_run"].maybe(idle),
          field["search"].maybe(search),
          field["waivers"].texts(),
          field["elements_shadowed"].count()};
}

SourceRecord read_source(const Field& field) {
  return {field["role"].text(), field["path"].text(), field["hash"].text(), field["text"].text(),
          field["from_evidence"].text()};
}

BuildRecord read_build(const Field& field) {
  return {field["kernel"].text(),  field["target"].text(),       field["platform"].text(),
          field["options"].text(), field["preprocessed"].text(), field["flags"].texts(),
          field["absent"].texts()};
}

GateItem read_item(const Field& field) {
  return {.id = field["id"].text(),
          .kind = field["kind"].text(),
          .backend = field["backend"].text(),
          .target = field["target"].text(),
          .verdict = field["verdict"].one_of<Verdict>(verdict_names),
          .message = field["message"].text(),
          .executed_on = read_execution_target(field["executed_on"]),
          .obligations = field["obligations"].list(read_obligation),
          .findings = field["findings"].list(read_finding),
          .cases = field["cases"].count(),
          .least_dims = field["dims_checked"]["least"].dims(),
          .greatest_dims = field["dims_checked"]["greatest"].dims(),
          .supports = field["supports"].texts(),
          .evidence = field["evidence"].text(),
          .reused = field["reused"].truth(),
          .seconds = field["seconds"].number()};
}

void read_graph_into(Record& record, const Field& graph) {
  record.graph = graph["name"].text();
  record.graph_hash = graph["hash"].text();
  record.contract.reproducible = graph["contract"].text() == "reproducible";
  const Contract all{false, {all_permissions.begin(), all_permissions.end()}};
  const auto permission = [&](const Field& each) {
    return each.one_of<Permission>(all.permission_names());
  };
  for (const Permission each : graph["permissions"].list(permission))
    record.contract.permissions.insert(each);
  record.inputs = graph["inputs"].list(
      [](const Field& each) { return std::pair(each["name"].text(), each["type"].text()); });
}

}  // namespace

Record parse_record(std::string_view text, const std::string& name) {
  Json json = parse_document(text, name);
  const Field top(&json, name, "");
  top["format"].expect(top["format"].natural() == format_version, "1");
  Record record{top["verdict"].one_of<Verdict>(verdict_names), top["command"].text(),
                top["message"].text()};
  read_graph_into(record, top["graph"]);
  record.backend = top["backend"].text();
  record.target = top["target"].text();
  record.toolchain = top["toolchain"].text();
  record.executed_on = read_execution_target(top["executed_on"]);
  record.threads = static_cast<int>(top["threads"].maybe(&Field::count).value_or(1));
  record.seed = top["seed"].natural();
  record.cases = top["cases"].count();
  record.dims = top["dims"].dims();
  record.least_dims = top["dims_checked"]["least"].dims();
  record.greatest_dims = top["dims_checked"]["greatest"].dims();
  record.findings = top["findings"].list(read_finding);
  record.unsupported = top["unsupported"].list(read_unsupported);
  record.steps = top["steps"].list(read_step);
  record.execution = top["execution"].maybe(read_execution);
  record.kernel = top["kernel"].maybe(read_user_kernel);
  record.temporary_bytes = top["temporary_bytes"].maybe(&Field::count);
  record.end_to_end = top["end_to_end"].maybe([](const Field& each) {
    return EndToEnd{each["greatest_error"].number(), each["greatest_value"].number()};
  });
  record.covered = top["covered"].list([](const Field& each) {
    return CoveredInput{each["input"].text(), each["values"].text(), each["layout"].text()};
  });
  record.exhaustive = top["exhaustive"].texts();
  record.non_claims = top["non_claims"].texts();
  record.files = top["files"].texts();
  record.compile_seconds = top["compile_seconds"].maybe(&Field::number);
  record.check_seconds = top["check_seconds"].maybe(&Field::number);
  record.median_seconds = top["median_seconds"].maybe(&Field::number);
  record.sources = top["sources"].list(read_source);
  record.builds = top["builds"].list(read_build);
  record.installed = top["installed"].list(read_source);
  record.support = top["support"].list([](const Field& each) {
    return SupportRecord{each["backend"].text(), each["target"].text(), each["unavailable"].text(),
                         each["patterns"].members(&Field::texts)};
  });
  record.gate = top["gate"].maybe([&](const Field& gate) {
    return GateRecord{gate["policy"].text(), top["plan_hash"].text(),
                      gate["shard"].count(), gate["shards"].count(),
                      gate["total"].count(), gate["items"].list(read_item),
                      gate["lost"].texts()};
  });
  record.assay_version = top["assay"]["version"].text();
  record.assay_source_hash = top["assay"]["source_hash"].text();
  record.seal = seal_in(std::move(json));
  return record;
}

Record read_record(const std::string& path) { return parse_record(read_evidence(path), path); }

}  // namespace assay
