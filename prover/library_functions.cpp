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
    {0x29a463eaa91c72c4, "tanh"},
    {0x9c249407e90546b9, "erf"},
    {0x924773324d72575e, "log"},
    {0x640a32ff6dfbfc7d, "log2"},
    {0x174d46b260b66f13, "log1p"},
    {0x52b47a05fc36834b, "expm1"},
    {0x50957b656f4912c3, "sinh"},
    {0x8a93a0e032b1c449, "cosh"},
    {0x2149e518539ce135, "pow", 2},
    {0x5011079ce293a6d1, "pow", 3},
    // For f64.
    {0xac80dc21066d64a1, "exp"},
    {0x04fc5770b2a2932b, "log"},
    {0x50660c32a5ea0660, "tanh"},
    {0x2c4e62d7c59cfc6e, "erf"},
    // For f32 under Triton, where that differs.
    {0x91ad8cceb674d734, "tanh"},
    {0x4eda4490a969ab78, "erf"},
    {0x0e84a73d96fef3c8, "expm1"},
    {0x0a0bf5edec7fe45d, "pow", 2},
    {0xed26533ff353113b, "pow", 3},
    // kernel/math/, for f32.
    {0xfc01c2f067764cb1, "exp"},
    {0x9a9f4968bf913ccc, "exp2"},
    {0x9273e5a8d47d4fed, "expm1"},
    {0xdc206d4716bc2b9a, "log"},
    {0x0b8c83459ac99962, "log2"},
    {0x71c60ecb3cfe6518, "log1p"},
    {0x7629ae232f3f5709, "tanh"},
    {0x80c1763a6595899d, "erf"},
    {0xe0aeafe2d8d5c7f8, "sinh"},
    {0x201c0eec467bace6, "cosh"},
    {0x425cd797b72b4b4c, "sin"},
    {0x0e3b817b9b24b38c, "cos"},
    {0x41af5225f21b4544, "pow", 2},
    {0xd8c3a75d3ef7c706, "pow", 3},
    // For f64.
    {0x3493f160f3b176c2, "exp"},
    {0x22fb969648857454, "log"},
    {0xd2a9315976b9bcc4, "tanh"},
    {0xbaf070500ba95d45, "erf"},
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
