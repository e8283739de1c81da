// The forms of instruction that are compared, and the small kernel that runs each.
// A thread reads its operands from one buffer, 8 bytes each, and writes its results to another.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "bench/gpu/operands.h"

namespace assay::bench {

/// A tensor map of a launch's operands, as rows of 128 words, which a kernel has at %map.
struct MapOfOperands {
  int type = 0;  ///< These are cuTensorMapEncodeTiled's numbers.
  int swizzle = 0;
  int fill = 0;
  uint32_t box_words = 0;  ///< In each row of a box of 256.
};

/// What an instruction needs beyond one warp.
struct Setting {
  unsigned threads = 32;
  bool in_pairs = false;       ///< Of blocks, as a cluster.
  bool needs_its_gpu = false;  ///< No later one has the instruction.
  std::optional<MapOfOperands> map;
};

/// A line of the tables, which stands for many forms.
struct Family {
  /// An opcode, to which the operands are added, or a whole instruction on results %d0, %d1… and
  /// operands %a0, %a1…. Each <a/b/c> is replaced by each of its choices in turn.
  std::string instruction;
  /// "results = operands". T is the opcode's last type, S the one before, and W is T made twice as
  /// wide. 4*f32 is a vector in braces.
  std::string signature;
  int capability = 75;
  Tolerance tolerance;
  /// More instructions. In them, $B is the bit type as wide as T. They may use %t0 to %t31, %wide,
  /// %lane, 32 bytes of their own at %global and at %mine, and the block's %shared, which
  /// has 8 KiB and then 16 bytes for a barrier.
  std::string before;
  std::string after;
  Setting setting;
  std::string variant;  ///< Tells it from others of the same instruction.
};

std::vector<Family> integer_families();
std::vector<Family> float_families();
std::vector<Family> conversion_families();
std::vector<Family> memory_and_warp_families();
std::vector<Family> matrix_families();
std::vector<Family> bulk_copy_families();
std::vector<Family> tile_product_families();

struct Form {
  std::string name;
  std::string body;
  std::vector<Operand> results;
  std::vector<Operand> operands;
  int capability = 0;
  Tolerance tolerance;
  Setting setting;

  [[nodiscard]] bool runs_on(int gpu) const {
    return setting.needs_its_gpu ? gpu == capability : gpu >= capability;
  }
};

std::vector<Form> all_forms();

inline constexpr size_t scratch_bytes_for_thread = 32;

/// With kernels form_0, form_1…, each taking its operands, its results, its scratch memory
/// and a tensor map. One GPU must run them all.
std::string module_text(const std::vector<Form>& forms);

/// Such as "{%t4, %t5}".
std::string register_list(std::string_view prefix, size_t first, size_t count);

}  // namespace assay::bench
