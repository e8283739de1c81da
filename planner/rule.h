// A lowering rule, and a backend as the planner sees it: declarations, costs, and a way to IR.
// The planner decides from the declarations alone whether a rule applies.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "contracts/capability.h"
#include "contracts/contract.h"
#include "domains/tensor/tensor.h"
#include "graph/dims.h"
#include "kernel/verifier/verifier.h"
#include "planner/region.h"

namespace assay {

/// The sizes of the tiles in which a p-adic product is skipped.
struct SkippedTiles {
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t depth = 0;
};

/// The kernel's first buffers are the region's views, in order, and then its result. Any further
/// arguments are the step's workspaces, which all its kernels declare alike.
struct Lowered {
  kernel::Kernel kernel;
  Shape arguments;              ///< For each parameter, in terms of the graph's dims.
  std::vector<Lowered> before;  ///< Kernels that run first, and leave partial results.
  /// If it skips any, its two workspaces get the least valuation in each tile of its two operands:
  /// u8[1, batches..., tiles across the depth, tiles along it].
  std::optional<SkippedTiles> skipped_tiles;
  /// For a product of `int`, each kernel's modulus. They are pairwise coprime, and below 2^32. Each
  /// kernel takes dense u32 residues of the two factors, in their views' shapes, and gives the
  /// result's.
  std::vector<uint64_t> moduli;
  /// Of a kernel that runs first: it fills all of the workspaces from constant views.
  bool is_constant = false;

  /// An index over the kernel's parameters, in terms of the graph's dims.
  [[nodiscard]] Size in_dims(const kernel::Index& index) const;
};

/// One step, made of these kernels.
Lowered in_order(std::vector<Lowered> kernels);

/// A step that another's library computes, on the host.
struct LibraryCall {
  std::string identity;
  /// Takes the region's core, its views and its result. False if there is no result.
  std::function<bool(const Node&, const std::vector<Tensor>&, const Tensor&)> run;
};

/// A rule is right for all sizes. The typical ones only steer its cost and its schedule.
struct Rule {
  RuleDeclaration declaration;
  /// Estimated seconds, on one core or one GPU. Only the order of costs matters.
  std::function<double(const Region&, const DimValues& typical)> cost;
  std::function<Lowered(const Region&, const DimValues& typical)> lower;
  /// In place of `lower`. It gives none if the library is not installed, which `missing` reports.
  std::function<std::optional<LibraryCall>()> library;
  std::string missing;
};

struct Backend {
  Capabilities capabilities;
  std::vector<Rule> rules;
  /// A kernel's symbol, and a whole translation unit that defines it. It takes the rule's id.
  std::function<std::pair<std::string, std::string>(const kernel::CheckedKernel&,
                                                    const std::string&)>
      print;
  bool reads_windows = false;  ///< Its rules take views with digits.
  int64_t cache_bytes = 0;     ///< What steps may expect to find again in the cache, on the host.
};

/// The limits of Layouts::tensor_maps.
inline constexpr int64_t longest_mapped_axis = int64_t{1} << 30;
inline constexpr int64_t widest_mapped_head = 128;

/// A rule for every type, with the obligations and the evidence that all kernels owe.
RuleDeclaration declare(std::string id, std::vector<Pattern> patterns,
                        Layouts layouts = Layouts::any);

/// The same rule, also for word residues.
RuleDeclaration with_residues(RuleDeclaration rule);

/// A rule for the products whose sums are word residues of these kinds, and for no others.
RuleDeclaration declare_modular_product(std::string id, std::vector<Domain::Kind> kinds = {
                                                            Domain::Kind::mod, Domain::Kind::zp});

/// The same rule, also under `contract reproducible` for these patterns, or else for all of its
/// own.
RuleDeclaration reproducing(RuleDeclaration rule, std::vector<Pattern> patterns = {});

/// Results that only move or compare floats have the same bits wherever they are computed.
bool rounds_floats(const Region& region);

/// The primitives that Lowering can write, and so every backend has.
std::vector<PrimitiveSupport> lowered_primitives();

/// Reading every view and writing the result, once.
double bytes_moved(const Region& region, const DimValues& typical);
/// About how many instructions the region's terms take at one point.
double term_steps(const Region& region);

bool covers(const RuleDeclaration& rule, const Region& region);

/// Why the backend cannot take the region, if it cannot. The place and the fallback are left blank.
std::optional<Unsupported> refusal(const Backend& backend, const Region& region);

}  // namespace assay
