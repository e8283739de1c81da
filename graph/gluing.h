// What a graph remembers of a comparison of sections, whose nodes are all ordinary ones.
// Reports of obstructions and the generator of inputs read it.
#pragma once

#include "domains/sheaves/cover.h"
#include "graph/graph.h"

namespace assay {

struct Gluing {
  std::shared_ptr<const Cover> cover;
  std::shared_ptr<const Matching> matching;
  std::vector<NodeId> sections;  ///< By member; -1 where none is given.
  Shape stalk;                   ///< Of the value at one entry.
  Domain domain;            ///< The sections'. Those in gf are taken as coefficients, as in files.
  NodeId all = -1;          ///< The sections' entries, end to end.
  NodeId same = -1;         ///< Whether each element of the overlaps agrees; -1 without any.
  NodeId differences = -1;  ///< How many do not.
  /// A gather from `all`, whose indices are out of range unless the sections glue. It is -1 where
  /// they are only compared.
  NodeId glued = -1;
  /// One section, whose points are compared with the first of their connected piece.
  bool is_constancy = false;
};

}  // namespace assay
