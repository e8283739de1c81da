#include "validation/recording/proofs.h"

#include "support/text.h"

namespace assay {
namespace {

void add_non_claim(Record& record, const std::string& text) {
  if (!contains(record.non_claims, text)) record.non_claims.push_back(text);
}

std::string proved_sizes_text(const Subject& subject, const ProofOutcome& proof) {
  const Graph& graph = subject.graph();
  const auto is_free = [](const std::optional<int64_t>& dim) { return !dim; };
  if (graph.dims.empty()) return "at its one size";
  if (proof.is_every_size && std::ranges::all_of(subject.options.dims, is_free))
    return "at every size";
  return "at " +
         join(proof.sizes, "; ", [&](const DimValues& dims) { return dims_text(graph, dims); });
}

void add_limits_of_a_proof(Record& record, const Subject& subject, const ProofOutcome& proof) {
  const Graph& graph = subject.graph();
  const auto any_input = [&](const auto& test) { return std::ranges::any_of(graph.inputs, test); };
  add_non_claim(record,
                "a proof of rounding, or of inputs that are infinite or NaN: those are tested");
  if (!proof.is_every_size) add_non_claim(record, "a proof at any size that is not listed");
  if (!proof.exception.empty())
    add_non_claim(record, "a proof where the graph has no real value: " + proof.exception);
  if (!proof.order.empty())
    add_non_claim(record, "a proof in any other order of threads, which matters to " + proof.order);
  if (any_input([](const Input& input) { return input.layout.is_free; }))
    add_non_claim(record, "a proof for inputs that are not dense");
  if (any_input([](const Input& input) { return input.layout.alignment < 256; }))
    add_non_claim(record, "a proof for pointers between the best and the worst alignment");
  if (any_input([](const Input& input) { return input.garbage && input.range; }))
    add_non_claim(record, "a proof for garbage that is outside its input's range");
  for (size_t input = 0; input < graph.inputs.size(); ++input) {
    if (subject.is_constant(input)) add_non_claim(record, "a proof for any other weights");
  }
}

void record_proof(Record& record, size_t step, const Subject& subject, const ProofOutcome& proof) {
  StepRecord& own = record.steps[step];
  const bool is_proved = proof.reason.empty();
  const std::string where = proved_sizes_text(subject, proof);
  own.obligations.push_back({Claim::equals_spec, is_proved ? Status::proved : Status::unknown,
                             is_proved ? where : proof.reason});
  if (!is_proved && (!record.kernel || !proof.is_safe)) return;
  const auto named = [&](const std::vector<DimValues>& sizes) {
    std::vector<NamedDims> made;
    made.reserve(sizes.size());
    for (const DimValues& dims : sizes) made.push_back(named_dims(subject.graph(), dims));
    return made;
  };
  own.proof = {named(proof.sizes),
               named(proof.left_out),
               subject.options.proof_effort == ProofEffort::thorough,
               {},
               proof.seconds};
  if (is_proved) own.proof->constants.assign(proof.constants.begin(), proof.constants.end());
  for (Obligation& each : own.obligations) {
    const bool is_shown = each.claim == Claim::in_bounds || each.claim == Claim::aligned ||
                          (each.claim == Claim::race_free && proof.order.empty());
    if (is_shown && record.kernel) each = {each.claim, Status::proved, where};
  }
  if (is_proved) std::erase(record.non_claims, only_tested_note);
  add_limits_of_a_proof(record, subject, proof);
}

void record_refutation(Record& record, const ProofOutcome& proof) {
  Finding& finding = record.findings[0];
  Obligation equality{Claim::equals_spec, Status::unknown, proof.reason};
  if (!proof.difference.empty() && finding.cause != Finding::Cause::rounding) {
    finding.details.push_back("over the reals, " + proof.difference);
    equality.status = Status::refuted;
  } else if (proof.reason.empty()) {
    // The fault may be one of rounding, of a NaN, of an address or of an earlier call.
    equality.detail = "a first call at the sizes that fail is right over the reals";
  }
  record.steps[finding.step].obligations.push_back(equality);
}

}  // namespace

void record_proofs(Record& record, const Engine& engine, const ProofSearch& proofs) {
  if (proofs.steps.empty()) return;
  if (!record.findings.empty()) {
    const Finding& finding = record.findings[0];
    const std::optional<size_t> step = record.kernel ? std::nullopt : std::optional(finding.step);
    if (finding.kind == Finding::Kind::mismatch && engine.smallest && contains(proofs.steps, step))
      record_refutation(record, proofs.try_at(engine.smallest->calls.back().dims, step));
    return;
  }
  for (size_t at = 0; at < proofs.outcomes.size(); ++at) {
    for (size_t step = 0; step < record.steps.size(); ++step) {
      if (proofs.steps[at].value_or(step) == step)
        record_proof(record, step, engine.subject, proofs.outcomes[at]);
    }
  }
}

void demand_proofs(Record& record) {
  if (!record.findings.empty()) return;
  const std::string lack = "only a GPU's kernel on the emulator has a proof for all values";
  for (StepRecord& step : record.steps) {
    auto found = std::ranges::find(step.obligations, Claim::equals_spec, &Obligation::claim);
    if (found == step.obligations.end())
      found = step.obligations.insert(found, {Claim::equals_spec, Status::not_run, lack});
    if (record.verdict != Verdict::pass || found->status == Status::proved) continue;
    record.verdict = Verdict::inconclusive;
    record.message = fmt::format("{} is not proved: {}", step.result, found->detail);
  }
}

}  // namespace assay
