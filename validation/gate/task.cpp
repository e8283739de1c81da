#include "validation/gate/task.h"

#include "support/hash.h"

namespace assay::gate {

void absorb(GateItem& item, const Record& record) {
  for (const StepRecord& step : record.steps) {
    for (const Obligation& obligation : step.obligations)
      record_answer(item.obligations, obligation);
  }
  item.findings.insert(item.findings.end(), record.findings.begin(), record.findings.end());
  item.executed_on = std::max(item.executed_on, record.executed_on);
  item.cases += record.cases;
  item.least_dims = record.least_dims;
  item.greatest_dims = record.greatest_dims;
  const std::string own = record.seal.holds() ? record.seal.hash : digest({to_json(record)});
  item.evidence = item.evidence.empty() ? own : digest({item.evidence, own});
  if (item.verdict != Verdict::pass || record.verdict == Verdict::pass) return;
  item.verdict = record.verdict;
  item.message = !record.findings.empty()      ? record.findings.front().message
                 : !record.unsupported.empty() ? record.unsupported.front().message
                                               : record.message;
}

}  // namespace assay::gate
