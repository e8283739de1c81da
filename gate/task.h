// One thing for a gate to decide, and how. Tasks are cheap to list, and independent of each other.
// A result is kept under a key, which is a hash of all that it depends on.
#pragma once

#include <functional>

#include "gate/policy.h"

namespace assay::gate {

struct Decision {
  GateItem item;
  Record subject;  ///< Only its sources, builds and installed files count.
};

struct Task {
  GateItem item;    ///< Its id, kind, backend, target and what a pass would support.
  std::string key;  ///< All that the result depends on. Empty if that is not known before it runs.
  std::function<void(Decision&)> run;
  Policy policy;
  std::string subject;  ///< A digest of its files, which is the same on every machine.
};

/// The sources, builds and installed files that it does not have yet.
void add_subject(Record& record, const Record& other);
void add_sources(Record& record, const std::vector<SourceRecord>& sources);

Record record_of(const Decision& decision);

/// The decision that was kept under the key, marked as reused.
std::optional<Decision> recall(const GateItem& item, const std::string& key);
/// Keeps it, unless it may be the machine's doing.
void remember(const Decision& decision, const std::string& key);

/// Adds a check's evidence to the item. The first verdict that is no pass stands.
void absorb(GateItem& item, const Record& record);

}  // namespace assay::gate
