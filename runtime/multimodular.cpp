#include "runtime/multimodular.h"

#include <algorithm>
#include <bit>

#include "oracle/algebra/ring.h"
#include "support/parallel.h"

namespace assay {
namespace {

using Integers = std::vector<mpz_class>;

int64_t bits_of(const mpz_class& number) {
  return static_cast<int64_t>(mpz_sizeinbase(number.get_mpz_t(), 2));
}

/// A factor's values, each as its sign times `count` digits of `bits` bits.
struct Digits {
  Integers values;
  int64_t bits = 1;
  int64_t count = 1;

  Digits(const Tensor& tensor, const oracle::Ring& ring) {
    Cursor cursor(tensor.shape, tensor.strides);
    for (int64_t left = tensor.count(); left > 0; --left, cursor.advance()) {
      values.push_back(std::get<mpz_class>(ring.load(tensor.bits(cursor.offset()))));
      bits = std::max(bits, bits_of(values.back()));
    }
  }

  void cut(int64_t most) {
    count = (bits + most - 1) / most;
    bits = (bits + count - 1) / count;
  }

  /// Of one digit, for each modulus.
  [[nodiscard]] std::vector<Tensor> residues(int64_t digit, const Extents& shape,
                                             const std::vector<uint64_t>& moduli,
                                             int threads) const {
    std::vector<Tensor> all(moduli.size());
    for (Tensor& each : all) each = allocate(Type::u32, shape);
    parallel_for(std::ssize(values), 1024, threads, [&](int64_t first, int64_t last, int) {
      mpz_class part;
      for (int64_t at = first; at < last; ++at) {
        mpz_tdiv_q_2exp(part.get_mpz_t(), values.data()[at].get_mpz_t(), digit * bits);
        mpz_tdiv_r_2exp(part.get_mpz_t(), part.get_mpz_t(), bits);
        for (size_t i = 0; i < moduli.size(); ++i)
          all[i].set_bits(at, mpz_fdiv_ui(part.get_mpz_t(), moduli[i]));
      }
    });
    return all;
  }
};

mpz_class product_of(const std::vector<uint64_t>& moduli) {
  mpz_class product = 1;
  for (const uint64_t modulus : moduli) product *= modulus;
  return product;
}

/// Adds to each sum the integer of least size that has these residues, times 2^shift.
void add_reconstructed(Integers& sums, const std::vector<Tensor>& residues,
                       const std::vector<uint64_t>& moduli, int64_t shift, int threads) {
  const mpz_class whole = product_of(moduli);
  const mpz_class half = whole / 2;
  Integers units;  // Each is 1 modulo its own modulus, and 0 modulo the others.
  for (const uint64_t modulus : moduli) {
    const mpz_class others = whole / modulus;
    units.emplace_back(others *
                       inverse_mod(mpz_fdiv_ui(others.get_mpz_t(), modulus), modulus).value());
  }
  parallel_for(std::ssize(sums), 1024, threads, [&](int64_t first, int64_t last, int) {
    mpz_class value;
    for (int64_t at = first; at < last; ++at) {
      value = half;
      for (size_t i = 0; i < moduli.size(); ++i)
        mpz_addmul_ui(value.get_mpz_t(), units[i].get_mpz_t(), residues[i].bits(at));
      value %= whole;
      value -= half;
      value <<= shift;
      sums.data()[at] += value;
    }
  });
}

}  // namespace

bool multiply_integers(const std::array<Tensor, 2>& factors, const Tensor& result, int64_t depth,
                       ValueTable& table, const ResidueProducts& products, int threads) {
  const oracle::Ring ring({Domain::Kind::integer}, &table);
  Digits left(factors[0], ring);
  Digits right(factors[1], ring);
  // The moduli's product must pass twice the size of any sum of products of digits.
  const auto room = [&](const std::vector<uint64_t>& moduli) {
    return bits_of(product_of(moduli)) - 2 -
           static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(depth)));
  };
  std::vector<uint64_t> moduli = products.moduli;
  left.cut(std::max(room(moduli) / 2, room(moduli) - right.bits));
  right.cut(room(moduli) - left.bits);
  if (left.count * right.count > std::max<int64_t>(16, depth / 4)) return false;
  while (room({moduli.begin(), moduli.end() - 1}) >= left.bits + right.bits) moduli.pop_back();

  Integers sums(static_cast<size_t>(result.count()));
  std::vector<Tensor> found(moduli.size());
  for (Tensor& each : found) each = allocate(Type::u32, result.shape);
  for (int64_t i = 0; i < left.count; ++i) {
    const std::vector<Tensor> a = left.residues(i, factors[0].shape, moduli, threads);
    for (int64_t j = 0; j < right.count; ++j) {
      const std::vector<Tensor> b = right.residues(j, factors[1].shape, moduli, threads);
      for (size_t which = 0; which < moduli.size(); ++which)
        products.multiply(which, {a[which], b[which], found[which]});
      add_reconstructed(sums, found, moduli, i * left.bits + j * right.bits, threads);
    }
  }
  Cursor cursor(result.shape, result.strides);
  for (mpz_class& sum : sums) {
    result.set_bits(cursor.offset(), ring.store(std::move(sum)));
    cursor.advance();
  }
  return true;
}

}  // namespace assay
