#include "kernel/verifier/verifier.h"

#include <algorithm>

#include "kernel/verifier/magnitudes.h"
#include "kernel/verifier/queries.h"
#include "kernel/verifier/solver.h"
#include "kernel/verifier/well_formed.h"
#include "support/hash.h"

namespace assay::kernel {
namespace {

/// The lemmas in proofs/ that carry a claim from indices, which the queries see, to addresses.
std::vector<std::string> lemmas_for(Claim claim) {
  switch (claim) {
    case Claim::in_bounds:
      return {"flatten_in_range", "offset_within_footprint", "swizzle_permutes"};
    case Claim::written_once: return {"strided_injective"};
    case Claim::aligned: return {"address_aligned", "swizzle_permutes"};
    case Claim::no_index_overflow: return {"offset_within_footprint", "wrapped_sum_exact"};
    case Claim::race_free: return {"flatten_injective", "strided_injective", "swizzle_permutes"};
    default: return {};
  }
}

Obligation& obligation_for(Claim claim, Verification& found) {
  return *std::ranges::find(found.obligations, claim, &Obligation::claim);
}

void ask(const Kernel& kernel, const Cache& cache, Verification& found) {
  const AccessAnalysis analysis(kernel);
  Queries queries;
  for (const auto derive :
       {access_queries, overflow_queries, coverage_queries, ordering_queries, pipeline_queries})
    std::ranges::move(derive(analysis), std::back_inserter(queries));
  // Each claim gets an answer, even one that raises no question, as barriers on a CPU.
  for (const Claim claim : kernel_claims) queries.push_back({claim, "", truth(false)});
  Questions questions = questions_about(kernel);
  std::vector<int> extents;
  for (const Parameter& parameter : kernel.parameters) {
    if (parameter.is_extent) extents.push_back(parameter.symbol);
  }
  for (Query& query : queries) questions.formulas.push_back(std::move(query.formula));
  const std::vector<Answer> answers = solve(questions, cache);
  std::map<Claim, Status> weakest;
  for (size_t i = 0; i < queries.size(); ++i) {
    const Answer& answer = answers[i];
    const bool refuted = answer.status == Status::refuted;
    Obligation& obligation = obligation_for(queries[i].claim, found);
    const auto [known, is_first] = weakest.try_emplace(obligation.claim, answer.status);
    if (!is_first && !is_weaker(answer.status, known->second)) continue;
    known->second = answer.status;
    obligation.status = answer.status;
    obligation.detail = refuted ? queries[i].fault : answer.excuse();
    for (size_t at = 0; at < answer.values.size(); ++at)
      found.counterexamples[obligation.claim][extents[at]] =
          std::strtoll(answer.values[at].c_str(), nullptr, 10);
  }
  Obligation& races = obligation_for(Claim::race_free, found);
  for (const Claim premise : {Claim::in_bounds, Claim::written_once, Claim::uniform_barriers}) {
    if (races.status != Status::proved || obligation_for(premise, found).status == Status::proved)
      continue;
    races.status = Status::unknown;
    races.detail = "it rests on " + std::string(name_of(premise));
  }
}

}  // namespace

Verification verify(Kernel kernel, const Cache& cache) {
  Verification found;
  for (const Claim claim : kernel_claims)
    found.obligations.push_back({claim, Status::unknown, "", lemmas_for(claim)});
  const auto count = [&](Status status) {
    return std::ranges::count(found.obligations, status, &Obligation::status);
  };
  // An entry says that this verifier and this solver proved every claim of this very kernel.
  const std::string key =
      "proved-" + digest({digest_of(kernel), source_digest(), solver_identity()});
  if (cache.read(key)) {
    for (Obligation& obligation : found.obligations) obligation.status = Status::proved;
  } else if (const auto fault = ill_formedness(kernel)) {
    for (Obligation& obligation : found.obligations) obligation.detail = *fault;
    return found;
  } else {
    ask(kernel, cache, found);
    if (count(Status::proved) == std::ssize(kernel_claims)) cache.write(key, "");
  }
  if (auto values = check_magnitudes(kernel)) found.obligations.push_back(std::move(*values));
  if (count(Status::proved) == std::ssize(found.obligations))
    found.kernel = CheckedKernel(std::move(kernel));
  return found;
}

}  // namespace assay::kernel
