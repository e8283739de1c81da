// The statements of a graph file that declare sites, opens and covers.
// docs/reference/sheaves.md describes them.
#pragma once

#include <functional>

#include "formats/language/lexer.h"
#include "graph/sheaves.h"

namespace assay {

inline constexpr std::array site_words = {"site",         "open",     "order", "restriction",
                                          "intersection", "disjoint", "cover"};

/// A line whose first word has been taken, and what the reader of all other lines lends it.
struct SiteLine {
  Tokens& tokens;
  GraphBuilder& builder;
  std::function<int64_t()> whole_number;
  std::function<void(const Token& name)> define;
};

/// `first` is one of the `site_words`.
void read_site_statement(const Token& first, const SiteLine& line);

SiteOpen read_open(Tokens& tokens, GraphBuilder& builder);

/// Checks the laws of the sites that nothing has used.
void settle_sites(GraphBuilder& builder, Place end);

}  // namespace assay
