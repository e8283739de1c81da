// The exact domains, described: integers, rationals, residues, finite fields and p-adic numbers.
// Their arithmetic is the oracle's.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "domains/tensor/type.h"

namespace assay {

/// An element is stored in one word: a residue below 2^63 as itself, in [0, n), and any other value
/// as a handle into its graph's ValueTable. Either way, equal words are equal values.
struct Domain {
  /// `plain` is no exact domain: the element type alone says what a value is.
  enum class Kind : uint8_t { plain, integer, rational, mod, gf, zp, qp };

  Kind kind = Kind::plain;
  uint64_t base = 0;  ///< n or p, below 2^63.
  int exponent = 1;   ///< k or N.
  /// Of gf: the k + 1 coefficients of its monic modulus, lowest degree first.
  std::vector<uint64_t> polynomial;

  static Domain residues(uint64_t modulus) { return {Kind::mod, modulus}; }

  [[nodiscard]] bool is_exact() const { return kind != Kind::plain; }
  [[nodiscard]] bool is_padic() const { return kind == Kind::zp || kind == Kind::qp; }
  [[nodiscard]] bool is_ordered() const { return kind == Kind::integer || kind == Kind::rational; }
  [[nodiscard]] bool is_field() const;
  /// n or p^N, for mod and for zp below 2^63.
  [[nodiscard]] std::optional<uint64_t> word_modulus() const;
  [[nodiscard]] bool has_handles() const { return is_exact() && !word_modulus(); }
  /// u32 for residues whose modulus is at most 2^32, and else u64.
  [[nodiscard]] Type storage() const;
  /// As a graph file spells it. A field's polynomial is always given.
  [[nodiscard]] std::string name() const;

  bool operator==(const Domain&) const = default;
};

/// "int", "rational", "mod", "gf", "zp" and "qp".
std::vector<std::string> domain_words();

/// From a spelling such as `zp<5,8>` or `gf<2,2,[1,1,1]>`. None if it does not start with one of
/// the words above, and an Error if it does but names no domain.
std::optional<Domain> domain_named(std::string_view spelling);

/// The domain's name if it is exact, and else the type's.
std::string name_of(Type type, const Domain& domain);

}  // namespace assay
