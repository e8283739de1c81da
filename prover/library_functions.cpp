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

// With ASSAY_LOG=debug, the hash of each shape that is not here is printed, the whole function's
// last.
constexpr std::array known_shapes = std::to_array<KnownShape>({
    // libdevice for f32, under nvcc 13.
    {0x1aa586846f5e3447, "tanh"},
    {0xfcf6a317e2939f33, "erf"},
    {0xfe1dcb16a130766a, "log"},
    {0x334cf49d3e98b5d8, "log2"},
    {0x40468f7ee74a2f8c, "log1p"},
    {0xa936a3322c91e309, "expm1"},
    {0x670a793d5fa5f348, "sinh"},
    {0xb5ad5e068dbb68e9, "cosh"},
    {0x882a88d8f3153ad1, "-log"},
    {0xb7e58b0842735d5b, "pow", 2},
    {0x40c86cea53e4d078, "pow", 3},
    // For f64, and for f16.
    {0xf9f8fe87f9b634a0, "exp"},
    {0x4d3225d6241c0d9c, "log"},
    {0x50fa5ec66bd1a9bf, "tanh"},
    {0x938fd21898ef8e67, "erf"},
    {0x8180fa065c076580, "exp"},
    // For f32 under Triton, where that differs.
    {0x9baab06dabc40827, "tanh"},
    {0x41f623b882f831d9, "erf"},
    {0x782453dc57bb2bc1, "expm1"},
    {0x84ed34d39157e023, "pow", 2},
    {0x202a31033b647920, "pow", 3},
    // kernel/math/, for f32.
    {0x5c0db369e9d7a18d, "exp"},
    {0x41f49c6ed2a94318, "exp2"},
    {0xbb7d760aa36194f4, "expm1"},
    {0xe1c17353838831da, "log"},
    {0xdc042c414e2d970b, "log2"},
    {0x14ae4acc3fc3b5a3, "log1p"},
    {0x3d9dba1eb054c09f, "tanh"},
    {0xba078ee199ba67fb, "erf"},
    {0xac6f3be050ee0bf6, "sinh"},
    {0x87c753c0217105ed, "cosh"},
    {0x64fbb5d2347e741b, "sin"},
    {0x8e7501a3716ffad0, "cos"},
    {0xcf01003b8e9233c1, "pow", 2},
    {0xf12f2cc3c813d0ce, "pow", 3},
    // For f64.
    {0x529e89bf104f123f, "exp"},
    {0x447b7955c952d6ba, "log"},
    {0xbc488a331aea9151, "tanh"},
    {0x9cf5e8d90469d2e2, "erf"},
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

std::unordered_map<Term, InlinedFunction> library_calls(std::span<const TermNode> nodes,
                                                        const std::vector<bool>& needed) {
  std::unordered_map<Term, InlinedFunction> calls;
  std::set<uint64_t> strangers;
  // The nearest term that every path from a term to the inputs goes through.
  std::vector<Term> dominators(needed.size());
  // The latest term behind it that chooses, or that works on a float's bits.
  std::vector<Term> rough(needed.size());
  for (Term term = 1; term < needed.size(); ++term) {
    const TermNode& node = nodes[term];
    if (!needed[term] || node.is_constant) continue;
    std::optional<Term> dominator;
    for (Term operand : node.operands()) {
      if (nodes[operand].is_constant) continue;
      rough[term] = std::max(rough[term], rough[operand]);
      for (dominator = dominator.value_or(operand); *dominator != operand && *dominator != 0;)
        *dominator > operand ? *dominator = dominators[*dominator] : operand = dominators[operand];
    }
    dominators[term] = dominator.value_or(0);
    if (node.op == Operator::select || node.op == Operator::equal || node.op == Operator::encoded)
      rough[term] = term;
    Term argument = dominators[term];
    for (int tried = 0; argument != 0 && tried < most_tried_arguments; ++tried) {
      ShapeHash shape(nodes, argument);
      const uint64_t hash = rough[term] > argument ? shape.of(term).value_or(0) : 0;
      const auto* known = std::ranges::find(known_shapes, hash, &KnownShape::hash);
      if (known != known_shapes.end()) calls[term] = {known->name, argument, known->exponent};
      if (hash != 0 && known == known_shapes.end() && shape.size() >= least_library_terms &&
          strangers.insert(hash).second)
        log_debug(fmt::format("a function of one value, in {} terms, has the shape {:#018x}",
                              shape.size(), hash));
      argument = dominators[argument];
    }
  }
  return calls;
}

}  // namespace assay::prover
