// Fusion: grows a region back from a value that must be stored, taking in every operator that can
// share its loop nest. What it cannot take in must be stored too, and starts a region of its own.
#pragma once

#include <set>
#include <vector>

#include "graph/dims.h"
#include "planner/fusion/layouts.h"

namespace assay {

class Fuser {
 public:
  /// Operators' results of the type `narrow` are stored in it. Other floats keep the working type.
  /// Work on the `constants` is kept out of the regions that run at every call.
  Fuser(const Graph& graph, std::optional<Type> narrow, std::vector<bool> constants);

  /// Whether some region so far reads this node from memory.
  [[nodiscard]] bool is_read(NodeId id) const { return read_[static_cast<size_t>(id)]; }
  /// How the node is held when it is read from memory.
  [[nodiscard]] View stored(NodeId id) const;

  /// The region that computes `root` into memory of this type and these strides. Ask for roots
  /// from the last node to the first, so that each knows which later ones read it.
  Region computing(NodeId root, Type type, const Shape& strides);
  /// The region that copies the stored `root` there.
  Region copying(NodeId root, Type type, const Shape& strides);

  /// Keeps the node out of other regions, so that a step of its own can compute it.
  void set_apart(NodeId id) { apart_[static_cast<size_t>(id)] = true; }
  /// Does so for the roots of recomputed attention, and grows their regions.
  void find_recomputed_attention(const DimValues& typical);
  /// Lets regions read regular gathers in place, through views with digits.
  void read_windows() { reads_windows_ = true; }
  /// Makes one region of each convolution or pooling that suits, and stores channels last.
  void take_whole_windows() { layouts_ = choose_layouts(graph_, uses_); }
  /// Makes one region of a sum of scaled products of narrow integers.
  void take_block_products() { takes_block_products_ = true; }
  /// How the node is held, for a step that reads it whole.
  View reading(NodeId id);

 private:
  class Growth;

  /// Follows index maps down to a stored node, as far as strides can express them.
  View view_of(NodeId id);
  /// The same through a regular gather, if there is one on the way and digits can express it.
  std::optional<View> window_view_of(NodeId id);
  [[nodiscard]] bool must_be_loaded(NodeId id) const;
  /// Whether a view may read through it.
  [[nodiscard]] bool can_be_passed(NodeId id) const;
  /// Whether one region can go from a whole convolution or pooling to it, element by element.
  [[nodiscard]] bool follows_windows(NodeId id) const;

  const Graph& graph_;
  Type working_;
  std::optional<Type> narrow_;
  std::vector<int> uses_;  ///< Counts outputs too.
  std::vector<bool> read_;
  std::vector<bool> apart_;
  std::vector<bool> constants_;
  std::set<NodeId> chains_;
  ChosenLayouts layouts_;
  bool reads_windows_ = false;
  bool takes_block_products_ = false;
};

}  // namespace assay
