#include "contracts/obligation.h"

#include <algorithm>
#include <iterator>
#include <sstream>

#include "support/text.h"

namespace assay {

void record_answer(std::vector<Obligation>& obligations, const Obligation& answer) {
  const auto known = std::ranges::find(obligations, answer.claim, &Obligation::claim);
  if (known == obligations.end()) return obligations.push_back(answer);
  for (const std::string& theorem : answer.theorems) {
    if (!contains(known->theorems, theorem)) known->theorems.push_back(theorem);
  }
  if (!is_weaker(answer.status, known->status)) return;
  known->status = answer.status;
  known->detail = answer.detail;
}

const std::vector<std::string>& known_theorems() {
  static const std::vector<std::string> names = [] {
    std::istringstream lines(
#include "theorems_text.inc"
    );
    return std::vector<std::string>(std::istream_iterator<std::string>(lines), {});
  }();
  return names;
}

}  // namespace assay
