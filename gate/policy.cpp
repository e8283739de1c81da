#include "gate/policy.h"

#include "support/error.h"
#include "support/text.h"

namespace assay::gate {
namespace {

template <class Kind, size_t count>
Kind named(const std::string& name, const std::array<const char*, count>& names, size_t usable,
           std::string_view what) {
  const std::vector<std::string> known(names.begin(), names.begin() + usable);
  const auto found = std::ranges::find(known, name);
  if (found == known.end())
    fail("'{}' is not {} ({}){}", printable(name), what, join(known), suggestion(name, known));
  return static_cast<Kind>(found - known.begin());
}

std::string shortfall(const Policy& policy, const GateItem& item) {
  for (const Obligation& each : item.obligations) {
    for (const std::string& theorem : each.theorems) {
      if (!contains(known_theorems(), theorem))
        return fmt::format("{} cites the theorem {}, which is missing", name_of(each.claim),
                           theorem);
    }
    if (item.kind != "lowering" && is_weaker(each.status, Status::tested))
      return fmt::format("{} is {}: {}", name_of(each.claim), name_of(each.status), each.detail);
  }
  if (item.executed_on == ExecutionTarget::none) return "";
  for (const auto& [claim, least] : policy.least) {
    const auto found = std::ranges::find(item.obligations, claim, &Obligation::claim);
    const Status status = found == item.obligations.end() ? Status::not_run : found->status;
    if (is_weaker(status, least))
      return fmt::format("the policy needs {} to be {}, but it is {}", name_of(claim),
                         name_of(least), name_of(status));
  }
  if (policy.needs_device && item.executed_on == ExecutionTarget::emulator)
    return "the policy needs a run on a device, but it ran on the emulator";
  return "";
}

}  // namespace

void Policy::require(const std::string& demand) {
  const size_t equals = demand.find('=');
  needs_device = needs_device || demand == "device";
  if (demand == "device") return;
  const auto status = named<Status>(demand.substr(equals + 1), status_names, 3,
                                    equals == std::string::npos ? "device, CLAIM=STATUS or a status"
                                                                : "a status that can be required");
  std::vector<Claim> claims = {Claim::in_bounds, Claim::aligned, Claim::race_free};
  if (equals != std::string::npos)
    claims = {named<Claim>(demand.substr(0, equals), claim_names, claim_names.size(), "a claim")};
  for (const Claim claim : claims) {
    Status& known = least.try_emplace(claim, status).first->second;
    known = std::min(known, status);
  }
}

bool Policy::needs_a_proof() const {
  return std::ranges::any_of(least, [](const auto& each) { return each.second < Status::tested; });
}

std::string Policy::text() const {
  return join(least, ", ",
              [](const auto& each) {
                return fmt::format("{} {}", name_of(each.first), name_of(each.second));
              }) +
         (needs_device ? ", on a device" : "") + (signer.empty() ? "" : ", signed by " + signer);
}

void enforce(const Policy& policy, GateItem& item) {
  if (item.verdict != Verdict::pass) return;
  std::string lack = shortfall(policy, item);
  if (lack.empty()) return;
  item.verdict = Verdict::fail;
  item.message = std::move(lack);
}

}  // namespace assay::gate
