// The sites, opens and covers that a graph file has named so far, for the operators that use them.
// graph/operators/sheaves.cpp defines those over the core.
#pragma once

#include "graph/builder.h"
#include "graph/gluing.h"

namespace assay {

struct SiteOpen {
  std::shared_ptr<FiniteSite> site;
  size_t number = 0;

  const Open* operator->() const { return &(*site)[number]; }
  bool operator==(const SiteOpen&) const = default;
};

struct Sheaves {
  struct NamedCover {
    SiteOpen target;
    std::shared_ptr<const Cover> cover;
    std::shared_ptr<const Matching> complete;  ///< With a section on every member.
  };

  std::shared_ptr<EntryBudget> budget = std::make_shared<EntryBudget>();
  std::map<std::string, std::shared_ptr<FiniteSite>> sites;
  std::map<std::string, SiteOpen> opens;
  std::map<std::string, NamedCover> covers;
  std::map<NodeId, SiteOpen> sections;  ///< The values that are known to lie over an open.

  static Sheaves& of(GraphBuilder& builder);
  [[nodiscard]] const SiteOpen& open_named(const std::string& name) const;
};

/// Declares the latest input to be a section over the open, and returns its value. That of a
/// constant sheaf has no value unless it is locally constant.
NodeId declare_section(GraphBuilder& builder, NodeId input, const SiteOpen& open, bool constant);

}  // namespace assay
