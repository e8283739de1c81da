// Orders basic blocks by splitting the control-flow graph into strongly connected components,
// and each loop again without the edges to its head: a weak topological order.
#include <algorithm>
#include <numeric>

#include "emulator/decode/passes.h"

namespace assay::emulator {
namespace {

/// Loops nested deeper are left in text order, which costs reconvergence and nothing else.
constexpr int deepest_loop = 32;

using Nodes = std::vector<uint32_t>;

struct BasicBlock {
  uint32_t first = 0;
  uint32_t last = 0;
  Nodes successors;
  uint32_t region = 0;  ///< Only edges within the region being split count.
  uint32_t visit = 0;
  uint32_t lowest = 0;
};

std::vector<BasicBlock> find_blocks(Code& code, const Routine& routine) {
  const auto ends_block = [](const DecodedInstruction& step) { return step.flow >= Flow::branch; };
  code.steps[routine.entry].joins = true;
  for (uint32_t at = routine.entry; at < routine.end; ++at) {
    for (const uint32_t target : code.steps[at].detail->targets) code.steps[target].joins = true;
    if (ends_block(code.steps[at]) && at + 1 < routine.end) code.steps[at + 1].joins = true;
  }
  std::vector<BasicBlock> blocks;
  Nodes block_at(routine.end - routine.entry);
  for (uint32_t at = routine.entry; at < routine.end; ++at) {
    if (code.steps[at].joins) blocks.push_back({.first = at});
    blocks.back().last = at;
    block_at[at - routine.entry] = blocks.size() - 1;
  }
  for (BasicBlock& block : blocks) {
    const DecodedInstruction& last = code.steps[block.last];
    for (const uint32_t target : last.detail->targets) {
      block.successors.push_back(block_at[target - routine.entry]);
    }
    if (!ends_block(last) || last.flow == Flow::call || last.guard != zero_row) {
      block.successors.push_back(block_at[block.last + 1 - routine.entry]);
    }
  }
  return blocks;
}

class Ranker {
 public:
  Ranker(Code& code, const Routine& routine) : code_(code), blocks_(find_blocks(code, routine)) {}

  void rank_all() {
    Nodes all(blocks_.size());
    std::iota(all.begin(), all.end(), 0);
    rank(all, 0);
  }

 private:
  /// Tarjan's algorithm, without recursion. The last component comes first, and in each the
  /// block that was entered first.
  std::vector<Nodes> components(const Nodes& nodes) {
    const uint32_t region = enclose(nodes);
    std::vector<Nodes> found;
    Nodes open;
    std::vector<std::pair<uint32_t, size_t>> trail;
    uint32_t visits = 0;
    const auto enter = [&](uint32_t node) {
      blocks_[node].visit = blocks_[node].lowest = ++visits;
      open.push_back(node);
      trail.emplace_back(node, 0);
    };
    for (const uint32_t root : nodes) {
      if (blocks_[root].visit == 0) enter(root);
      while (!trail.empty()) {
        const auto [node, edge] = trail.back();
        BasicBlock& block = blocks_[node];
        if (edge < block.successors.size()) {
          const BasicBlock& next = blocks_[block.successors[edge]];
          if (next.region == region && next.visit == 0) {
            enter(block.successors[edge]);
            continue;
          }
          if (next.region == region) block.lowest = std::min(block.lowest, next.lowest);
          ++trail.back().second;
          continue;
        }
        trail.pop_back();
        if (block.lowest != block.visit) continue;
        const auto head = std::find(open.rbegin(), open.rend(), node).base() - 1;
        for (const uint32_t member : found.emplace_back(head, open.end()))
          blocks_[member].region = 0;
        open.erase(head, open.end());
      }
    }
    return found;
  }

  uint32_t enclose(const Nodes& nodes) {
    ++regions_;
    for (const uint32_t node : nodes) {
      blocks_[node].region = regions_;
      blocks_[node].visit = 0;
    }
    return regions_;
  }

  void place(uint32_t node) {
    for (uint32_t at = blocks_[node].first; at <= blocks_[node].last; ++at) {
      code_.ranks[at] = {next_rank_, next_rank_};
      ++next_rank_;
    }
  }

  void mark_exits(const Nodes& loop) {
    const uint32_t region = enclose(loop);
    for (const uint32_t node : loop) {
      const DecodedInstruction& last = code_.steps[blocks_[node].last];
      if (last.flow >= Flow::leave) last.detail->in_loop_test = true;
      for (const uint32_t next : blocks_[node].successors) {
        if (blocks_[next].region != region) last.detail->in_loop_test = true;
      }
    }
  }

  void rank(const Nodes& nodes, int depth) {
    std::vector<Nodes> found = components(nodes);
    std::reverse(found.begin(), found.end());
    for (Nodes& component : found) {
      const uint32_t head = component.front();
      mark_exits_if_loop(component);
      place(head);
      component.erase(component.begin());
      if (depth < deepest_loop) {
        if (!component.empty()) rank(component, depth + 1);
      } else {
        std::sort(component.begin(), component.end());
        for (const uint32_t node : component) place(node);
      }
      code_.ranks[blocks_[head].first].again = next_rank_++;
    }
  }

  void mark_exits_if_loop(const Nodes& component) {
    const Nodes& next = blocks_[component.front()].successors;
    if (component.size() > 1 || std::count(next.begin(), next.end(), component.front()) > 0) {
      mark_exits(component);
    }
  }

  Code& code_;
  std::vector<BasicBlock> blocks_;
  uint32_t regions_ = 0;
  uint32_t next_rank_ = 0;
};

}  // namespace

void rank_steps(Code& code) {
  code.ranks.resize(code.steps.size());
  for (const Routine& routine : code.routines) Ranker(code, routine).rank_all();
}

}  // namespace assay::emulator
