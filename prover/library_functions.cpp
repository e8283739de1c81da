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
  int exponent = 0;  ///< Of `pow`.
};

// With ASSAY_LOG=debug, the hash of each function of an input that is not here is printed.
constexpr std::array known_shapes = std::to_array<KnownShape>({
    // libdevice for f32, under nvcc 13.
    {0xf8f147facca648b4, "tanh"},
    {0x1c7398f079b1c7ae, "erf"},
    {0x14ef3ccc86e2e1ac, "log"},
    {0x16a4761264a1d1bb, "log2"},
    {0x38e357521fd02260, "log1p"},
    {0x3b58158a8b96138c, "expm1"},
    {0x7b32412a00cdfe69, "sinh"},
    {0x20e2d4f877b77934, "cosh"},
    {0x12dab6408073ae73, "pow", 2},
    {0x581fef364fa815cc, "pow", 3},
    // For f64, and for f16.
    {0x312055164b3416f3, "exp"},
    {0x5a6e27bc166be9b2, "log"},
    {0x4f111fa6f28dc213, "tanh"},
    {0x4283ea4914d4f4d3, "erf"},
    {0x8180fa065c076580, "exp"},
    // For f32 under Triton, where that differs.
    {0x909a306612833ebe, "tanh"},
    {0xe5486d915f9b7363, "erf"},
    {0xd95189a4157e9af7, "expm1"},
    {0x063cac27a575f75f, "pow", 2},
    {0x80daf8a4b5a6c9a4, "pow", 3},
    // kernel/math/, for f32.
    {0x2e60fcad5d782e15, "exp"},
    {0xc936d9b849631e10, "exp2"},
    {0x23397ccd147cb1f7, "expm1"},
    {0x1b781e93c44bd1bf, "log"},
    {0x0e06c6bcbeaca19b, "log2"},
    {0x3652fea09750fd1a, "log1p"},
    {0xe06e4695bd016294, "tanh"},
    {0xa490d1cb79658d22, "erf"},
    {0x14e807175d2ec731, "sinh"},
    {0xe8175062d19ec6cf, "cosh"},
    {0xa78a5c70d0d89685, "sin"},
    {0x8541520b4a7f6672, "cos"},
    {0x7b0f6117b3759bea, "pow", 2},
    {0xe49336a6efe7fc0e, "pow", 3},
    // For f64.
    {0x27dbf5f90f67161a, "exp"},
    {0x8ab66eb91212a9a6, "log"},
    {0x26c16b08c4baf675, "tanh"},
    {0xf534186310c94f41, "erf"},
});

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
    if (node.op == Operator::less || node.op == Operator::equal) words[2] = 0;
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
    if (node.op == Operator::select || node.op == Operator::equal || node.op == Operator::encoded)
      rough[term] = term;
    Term argument = varying > 1 || node.op == Operator::multiply ? dominators[term] : 0;
    for (int tried = 0; argument != 0 && tried < most_tried_arguments; ++tried) {
      ShapeHash shape(nodes, argument);
      const uint64_t hash = rough[term] > argument ? shape.of(term).value_or(0) : 0;
      const auto* known = std::ranges::find(known_shapes, hash, &KnownShape::hash);
      if (known != known_shapes.end()) calls[term] = {known->name, argument, known->exponent};
      if (hash != 0 && known == known_shapes.end() && shape.size() >= least_library_terms &&
          nodes[argument].op == Operator::input && strangers.insert(hash).second)
        log_debug(fmt::format("a function of one value, in {} terms, has the shape {:#018x}",
                              shape.size(), hash));
      argument = dominators[argument];
    }
  }
  return calls;
}

}  // namespace assay::prover
