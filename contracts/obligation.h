// What must hold of a kernel, and how far each claim has been established.
// A status is only ever the outcome of a run: of the solver, or of the oracle.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

namespace assay {

enum class Claim : uint8_t {
  in_bounds,
  written_once,
  aligned,
  no_index_overflow,
  terms_taken_once,
  race_free,
  matches_oracle,
};

enum class Status : uint8_t { proved, exhaustive, tested, assumed, unknown, refuted, not_run };

struct Obligation {
  Claim claim = Claim::in_bounds;
  Status status = Status::not_run;
  std::string detail;  ///< For a refutation, the sizes that break it.
};

constexpr std::string_view name_of(Claim claim) {
  constexpr std::array names = {"in_bounds",         "written_once",     "aligned",
                                "no_index_overflow", "terms_taken_once", "race_free",
                                "matches_oracle"};
  return names[static_cast<size_t>(claim)];
}

constexpr std::string_view name_of(Status status) {
  constexpr std::array names = {"proved",  "exhaustive", "tested", "assumed",
                                "unknown", "refuted",    "not_run"};
  return names[static_cast<size_t>(status)];
}

}  // namespace assay
