// Terms over the reals, of which the integers are a part. The emulator builds a kernel's, and the
// prover a graph's. Equal terms are one term, and each comes after its operands.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace assay::symbolic {

using Term = uint32_t;
using Whole = __int128_t;

inline constexpr Term no_term = 0;
inline constexpr int term_bits = 26;

/// How a term lies in bytes. An integer is in two's complement.
enum class Encoding : uint8_t { integer, f16, bf16, f32, f64, e4m3, e5m2 };

constexpr int bytes_in(Encoding encoding) {
  return std::array{8, 2, 2, 4, 8, 1, 1}[static_cast<size_t>(encoding)];
}

/// What a node has beyond its operands is in brackets. A truth value is the integer 0 or 1.
enum class Operator : uint8_t {
  none,
  unknown,    ///< [text] Any value, perhaps not even a finite one.
  arbitrary,  ///< [least, greatest] Some integer.
  input,      ///< [tensor, offset]
  integer,    ///< [96 bits]
  number,     ///< [a double, its Encoding] A float in a kernel's code that is not whole.
  literal,    ///< [text] A decimal, or pi.
  rounded,  ///< A whole number that a float may not hold exactly. Over the reals it is that number.
  negate,
  absolute,
  floor,
  root,
  exp,
  log,
  wrap,     ///< [bits, whether signed] The integer of that type with the same low bits.
  encoded,  ///< [Encoding] A float's bits.
  decoded,  ///< [Encoding] The float with these bits.
  add,
  multiply,
  divide,
  quotient,  ///< Of integers, rounded down.
  maximum,
  // In a kernel each step's are its own, since rounding or a NaN may tell equal terms apart.
  less,      ///< [that step]
  equal,     ///< [the same]
  function,  ///< [its place in `function_names`] One of which no law is known.
  select,
};

constexpr int arity(Operator op) {
  return op < Operator::rounded ? 0 : op < Operator::add ? 1 : op < Operator::select ? 2 : 3;
}

/// The first four give integers, and those from `first_partial_function` on may have no value.
/// A `rounded_sum` is one whose rounding is its purpose.
inline constexpr std::array<std::string_view, 14> function_names = {
    "and", "or",    "xor", "round", "sign_of_zero", "sin", "cos",
    "erf", "atan2", "tan", "asin",  "acos",         "pow", "rounded_sum"};
inline constexpr uint32_t first_partial_function = 9;

struct TermNode {
  Operator op = Operator::none;
  bool is_constant = false;
  bool is_integer = false;
  std::array<uint32_t, 3> words{};  ///< The operands, and then the rest.

  [[nodiscard]] std::span<const Term> operands() const {
    return {words.data(), static_cast<size_t>(arity(op))};
  }
  [[nodiscard]] Whole integer() const;
  [[nodiscard]] double number() const;
};

bool commutes(const TermNode& node);

/// An end at `unbounded` or beyond is no bound.
struct WholeRange {
  static constexpr Whole unbounded = Whole{1} << 94;

  Whole least = -unbounded;
  Whole greatest = unbounded;

  [[nodiscard]] bool is_bounded() const { return least > -unbounded && greatest < unbounded; }
  [[nodiscard]] bool is_within(const WholeRange& other) const {
    return least >= other.least && greatest <= other.greatest;
  }
};

WholeRange range_of_bits(int bits, bool is_signed);

/// The values that a tensor's elements may have.
struct InputValues {
  bool are_integers = false;
  long double least = 0;
  long double greatest = 0;
  std::vector<int64_t> others;  ///< Integers outside that range.
};

/// Thrown when there would be more terms than were allowed.
struct TooManyTerms {};

class TermTable {
 public:
  static constexpr Term zero = 1;
  static constexpr Term one = 2;

  TermTable(std::vector<InputValues> inputs, size_t most);

  const TermNode& operator[](Term term) const { return nodes_[term]; }
  [[nodiscard]] size_t size() const { return nodes_.size(); }
  [[nodiscard]] std::span<const TermNode> nodes() const { return nodes_; }
  [[nodiscard]] const std::vector<std::string>& texts() const { return texts_; }
  [[nodiscard]] const InputValues& values_of(Term input) const;
  /// Of an integer term.
  [[nodiscard]] WholeRange range(Term term) const;

  /// It folds integers, and drops no operand that might have no value.
  Term make(Operator op, uint32_t a, uint32_t b = 0, uint32_t c = 0);
  /// Each call of these two gives a new term. `origin` says what was not followed.
  Term unknown(const std::string& origin);
  Term arbitrary(int32_t least, int32_t greatest);
  Term integer(Whole value);
  Term number(double value, Encoding encoding = Encoding::f64);
  Term literal(const std::string& text);

  Term negate(Term a) { return make(Operator::negate, a); }
  Term add(Term a, Term b) { return make(Operator::add, a, b); }
  Term subtract(Term a, Term b) { return add(a, negate(b)); }
  Term multiply(Term a, Term b) { return make(Operator::multiply, a, b); }
  Term divide(Term a, Term b) { return make(Operator::divide, a, b); }
  Term maximum(Term a, Term b) { return make(Operator::maximum, a, b); }
  Term minimum(Term a, Term b) { return negate(maximum(negate(a), negate(b))); }
  Term less(Term a, Term b) { return make(Operator::less, a, b); }
  Term equal(Term a, Term b) { return make(Operator::equal, a, b); }
  Term select(Term condition, Term a, Term b) { return make(Operator::select, condition, a, b); }
  Term negation(Term a) { return select(a, zero, one); }
  Term both(Term a, Term b) { return select(a, b, zero); }
  Term either(Term a, Term b) { return select(a, one, b); }
  Term wrap(Term a, int bits, bool is_signed) {
    return make(Operator::wrap, a, bits, is_signed ? 1 : 0);
  }
  Term shift_left(Term a, int bits) { return multiply(a, integer(Whole{1} << bits)); }
  Term shift_right(Term a, int bits) {
    return make(Operator::quotient, a, integer(Whole{1} << bits));
  }

 private:
  uint32_t text_number(const std::string& text);
  Term simplified(const TermNode& node);
  Term simplified_selection(Term condition, Term a, Term b);
  [[nodiscard]] bool gives_an_integer(const TermNode& node) const;
  [[nodiscard]] WholeRange range_of(const TermNode& node) const;
  Term intern(const TermNode& node);
  [[nodiscard]] size_t slot_of(const TermNode& node) const;

  std::vector<InputValues> inputs_;
  size_t most_;
  std::vector<TermNode> nodes_;
  std::vector<Term> slots_;  ///< A hash table of them.
  std::unordered_map<Term, WholeRange> ranges_;
  std::vector<std::string> texts_;
  std::unordered_map<std::string, uint32_t> text_numbers_;
};

/// For each term up to the last of `roots`, whether one of those is made from it.
std::vector<bool> terms_behind(std::span<const TermNode> nodes, std::span<const Term> roots);

}  // namespace assay::symbolic
