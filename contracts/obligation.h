// What must hold of a kernel, and how far each claim has been established.
// A status is only ever the outcome of a run: of the solver, or of the oracle.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace assay {

enum class Claim : uint8_t {
  in_bounds,
  written_once,
  aligned,
  no_index_overflow,
  terms_taken_once,
  race_free,
  uniform_barriers,
  no_value_overflow,  ///< Only of kernels that compute with residues.
  rewrites_hold,
  matches_oracle,
  equals_spec,  ///< Over the reals, for all input values, at some sizes.
};

inline constexpr std::array claim_names = {
    "in_bounds",        "written_once",   "aligned",          "no_index_overflow",
    "terms_taken_once", "race_free",      "uniform_barriers", "no_value_overflow",
    "rewrites_hold",    "matches_oracle", "equals_spec"};

/// Those that the verifier derives from a kernel's IR.
inline constexpr std::array kernel_claims = {
    Claim::in_bounds,        Claim::written_once, Claim::aligned,         Claim::no_index_overflow,
    Claim::terms_taken_once, Claim::race_free,    Claim::uniform_barriers};

enum class Status : uint8_t { proved, exhaustive, tested, assumed, unknown, not_run, refuted };

/// The strongest first.
inline constexpr std::array status_names = {"proved",  "exhaustive", "tested", "assumed",
                                            "unknown", "not_run",    "refuted"};

constexpr bool is_weaker(Status status, Status than) { return status > than; }

struct Obligation {
  Claim claim = Claim::in_bounds;
  Status status = Status::not_run;
  std::string detail;                 ///< For a refutation, the sizes that break it.
  std::vector<std::string> theorems;  ///< In proofs/, on which it rests.
};

constexpr std::string_view name_of(Claim claim) { return claim_names[static_cast<size_t>(claim)]; }
constexpr std::string_view name_of(Status status) {
  return status_names[static_cast<size_t>(status)];
}

/// Several kernels, or checks, may serve one claim. The weakest answer stands.
void record_answer(std::vector<Obligation>& obligations, const Obligation& answer);

/// The names of the theorems that Coq checked.
const std::vector<std::string>& known_theorems();

}  // namespace assay
