// One thing for a gate to decide, and how. Tasks are cheap to list, and independent of each other.
// A result is kept under its task's key, for as long as its sources stay as they were.
#pragma once

#include <functional>

#include "validation/gate/policy.h"

namespace assay::gate {

struct Decision {
  GateItem item;
  std::vector<SourceRecord> sources;
};

struct Task {
  GateItem item;    ///< Its id, kind, backend, target and what a pass would support.
  std::string key;  ///< All that the result depends on but sources. Empty if it is never kept.
  std::function<void(Decision&)> run;
  Policy policy;
  /// Where a new file could take the place of one of its headers.
  std::vector<std::string> search_path;
  std::string subject;  ///< A digest of its files, which is the same on every machine.
};

/// Adds a check's evidence to the item. The first verdict that is no pass stands.
void absorb(GateItem& item, const Record& record);

}  // namespace assay::gate
