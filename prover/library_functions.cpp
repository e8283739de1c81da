#include "prover/library_functions.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <optional>
#include <set>

#include "support/log.h"

namespace assay::prover {
namespace {

using symbolic::Operator;
using symbolic::Term;
using symbolic::TermNode;

constexpr size_t least_library_terms = 12;
constexpr size_t most_library_terms = 256;
constexpr int most_tried_arguments = 6;

struct KnownShape {
  uint64_t hash;
  std::string_view name;
};

// With ASSAY_LOG=debug, the hash of each shape that is not here is printed.
constexpr std::array known_shapes = {
    KnownShape{0, "exp"},
};

uint64_t mixed(uint64_t hash, uint64_t word) {
  hash = (hash ^ word) * 0x9e3779b97f4a7c15;
  return (hash ^ hash >> 31) * 0xbf58476d1ce4e5b9;
}

/// Of a term, as a function of one term that it is made from.
class ShapeHash {
 public:
  ShapeHash(std::span<const TermNode> nodes, Term argument) : nodes_(nodes) { seen_[argument] = 1; }

  [[nodiscard]] size_t size() const { return seen_.size(); }

  /// Nothing if it is too large.
  std::optional<uint64_t> of(Term term) {
    if (const auto found = seen_.find(term); found != seen_.end()) return found->second;
    const TermNode& node = nodes_[term];
    if (++visits_ > most_library_terms) return std::nullopt;
    std::array<uint64_t, 3> words = {node.words[0], node.words[1], node.words[2]};
    for (size_t at = 0; at < node.operands().size(); ++at) {
      const std::optional<uint64_t> operand = of(node.words[at]);
      if (!operand) return std::nullopt;
      words[at] = *operand;
    }
    if (commutes(node) && words[0] > words[1]) std::swap(words[0], words[1]);
    uint64_t hash = static_cast<uint64_t>(node.op) + 2;
    for (const uint64_t word : words) hash = mixed(mixed(hash, 0), word);
    return seen_[term] = hash;
  }

 private:
  std::span<const TermNode> nodes_;
  std::unordered_map<Term, uint64_t> seen_;
  size_t visits_ = 0;
};

}  // namespace

std::unordered_map<Term, LibraryCall> library_calls(std::span<const TermNode> nodes,
                                                    const std::vector<bool>& needed) {
  std::unordered_map<Term, LibraryCall> calls;
  std::set<uint64_t> strangers;
  // The nearest term that every path from a term to the inputs goes through.
  std::vector<Term> dominators(needed.size());
  // The latest term behind it that chooses, or that works on a float's bits.
  std::vector<Term> rough(needed.size());
  for (Term term = 1; term < needed.size(); ++term) {
    const TermNode& node = nodes[term];
    if (!needed[term] || node.is_constant) continue;
    std::optional<Term> dominator;
    size_t varying = 0;
    for (Term operand : node.operands()) {
      if (nodes[operand].is_constant) continue;
      ++varying;
      rough[term] = std::max(rough[term], rough[operand]);
      for (dominator = dominator.value_or(operand); *dominator != operand && *dominator != 0;)
        *dominator > operand ? *dominator = dominators[*dominator] : operand = dominators[operand];
    }
    dominators[term] = dominator.value_or(0);
    if (node.op == Operator::select || node.op == Operator::encoded) rough[term] = term;
    Term argument = varying > 1 ? dominators[term] : 0;
    for (int tried = 0; argument != 0 && tried < most_tried_arguments; ++tried) {
      ShapeHash shape(nodes, argument);
      const std::optional<uint64_t> hash = rough[term] > argument ? shape.of(term) : std::nullopt;
      const auto* known = std::ranges::find(known_shapes, hash, &KnownShape::hash);
      if (known != known_shapes.end()) calls[term] = {known->name, argument};
      if (hash && known == known_shapes.end() && shape.size() >= least_library_terms &&
          strangers.insert(*hash).second)
        log_debug(fmt::format("a function of one value, in {} terms, has the shape {:#018x}",
                              shape.size(), *hash));
      argument = dominators[argument];
    }
  }
  return calls;
}

}  // namespace assay::prover
