// How the packed product holds and multiplies its operands: one in each lane, or for the
// processor's dot products, the two or four of neighbouring terms in a word.
#pragma once

#include <array>
#include <optional>

#include "backends/cpu/matmul/product.h"

namespace assay::cpu {

class PackedOperands {
 public:
  /// `narrow` is the type of both operands, if they go in words: bf16, i8 or u8.
  PackedOperands(Product& out, std::optional<Type> narrow);

  [[nodiscard]] static int64_t group_of(std::optional<Type> narrow) {
    return narrow ? 4 / byte_size(*narrow) : 1;
  }
  [[nodiscard]] Type held() const { return narrow_ ? Type::u32 : out_.type(); }
  [[nodiscard]] Type sums() const { return are_bytes() ? Type::u32 : out_.type(); }

  /// Runs the loop of `read`s that gives the tiles their next part of an operand.
  void while_reading(size_t side, const std::function<void()>& loop);
  /// A vector of an operand from the term `k` on, along the depth or across the lines.
  kernel::Value read(size_t side, const kernel::Index& line, const kernel::Index& k,
                     bool along_depth, const kernel::Index& count);
  [[nodiscard]] kernel::Value multiply_add(kernel::Value left, kernel::Value right,
                                           kernel::Value sum) const;

  /// The instruction for bytes takes one operand with a sign and one without, so the left is moved
  /// by 128. This is what 0 becomes, and its products are to be taken off every sum.
  [[nodiscard]] std::optional<kernel::Value> left_offset() const;

  /// The instruction for bf16 takes subnormals for zeros. Where this holds, one has been read, and
  /// the sums have to be worked out again with `multiply_add_with_care`.
  [[nodiscard]] std::optional<kernel::Value> needs_care() const;
  static kernel::Value multiply_add_with_care(kernel::Value left, kernel::Value right,
                                              kernel::Value sum);

 private:
  [[nodiscard]] bool are_bytes() const { return narrow_ && is_integer(*narrow_); }
  /// In the low bits of each lane.
  kernel::Value bits_at(size_t side, const kernel::Index& line, const kernel::Index& k,
                        bool along_depth, const kernel::Index& count);
  kernel::Value words_along_depth(size_t side, const kernel::Index& line, const kernel::Index& k,
                                  const kernel::Index& count);

  Product& out_;
  std::optional<Type> narrow_;
  int64_t group_;
  bool minds_subnormals_;
  /// In the part of each operand that was read last, a half's top bit marks them.
  std::array<kernel::Value, 2> subnormals_;
};

}  // namespace assay::cpu
