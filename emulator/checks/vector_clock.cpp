// The clock is a Patricia tree on the bits of its keys.
#include "emulator/checks/vector_clock.h"

#include <bit>

namespace assay::emulator {

struct VectorClock::Node {
  uint64_t prefix = 0;  ///< A leaf's key, or the bits above `split` that all keys below share.
  uint64_t split = 0;   ///< One bit; none in a leaf.
  Time time = 0;
  Tree clear;
  Tree set;

  [[nodiscard]] bool covers(uint64_t key) const { return (key & ~(2 * split - 1)) == prefix; }
};

VectorClock::VectorClock(uint64_t key, Time time)
    : root_(std::make_shared<Node>(Node{key, 0, time})) {}

Time VectorClock::before(uint64_t key) const {
  const Node* node = root_.get();
  while (node != nullptr && node->split != 0) {
    node = ((key & node->split) != 0 ? node->set : node->clear).get();
  }
  return node != nullptr && node->prefix == key ? node->time : 0;
}

VectorClock::Tree VectorClock::join(const Tree& left, const Tree& right) {
  if (right == nullptr || left == right) return left;
  if (left == nullptr) return right;
  if (left->split < right->split) return join(right, left);

  Tree clear;
  Tree set;
  if (left->split == right->split && left->prefix == right->prefix) {
    if (left->split == 0) return left->time >= right->time ? left : right;
    clear = join(left->clear, right->clear);
    set = join(left->set, right->set);
    if (clear == right->clear && set == right->set) return right;
  } else if (left->split > right->split && left->covers(right->prefix)) {
    const bool is_set = (right->prefix & left->split) != 0;
    clear = is_set ? left->clear : join(left->clear, right);
    set = is_set ? join(left->set, right) : left->set;
  } else {
    const uint64_t split = std::bit_floor(left->prefix ^ right->prefix);
    const bool left_set = (left->prefix & split) != 0;
    return std::make_shared<Node>(Node{left->prefix & ~(2 * split - 1), split, 0,
                                       left_set ? right : left, left_set ? left : right});
  }
  if (clear == left->clear && set == left->set) return left;
  return std::make_shared<Node>(Node{left->prefix, left->split, 0, clear, set});
}

VectorClock& VectorClock::operator|=(const VectorClock& other) {
  if (other.root_ != nullptr) root_ = join(root_, other.root_);
  return *this;
}

ThreadClocks& ThreadClocks::operator|=(const ThreadClocks& other) {
  observed |= other.observed;
  acquired |= other.acquired;
  drawn |= other.drawn;
  awaiting_fence |= other.awaiting_fence;
  fenced |= other.fenced;
  released |= other.released;
  executed |= other.executed;
  proxied_shared |= other.proxied_shared;
  proxied_global |= other.proxied_global;
  return *this;
}

}  // namespace assay::emulator
