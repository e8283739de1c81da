#include "emulator/symbolic/matrices.h"

#include "symbolic/functions.h"

namespace assay::emulator {

std::vector<symbolic::Term> integer_product_terms(const Warp& warp, const MatrixShape& shape,
                                                  const Factor& a, const Factor& b, const Sums& c,
                                                  bool saturates) {
  symbolic::TermTable& terms = warp.run->symbols->terms;
  const auto elements_of = [&](const Factor& factor) {
    std::vector<symbolic::Term> elements;
    for (int index = 0; index < factor.rows * shape.k; ++index) {
      const Spot spot = factor.at(index / shape.k, index % shape.k);
      const SymbolicValue byte = read_value(warp, spot.word, spot.lane).part(spot.shift / 8, 1);
      elements.push_back(terms.wrap(terms.shift_right(low_bits_term(terms, byte), spot.shift % 8),
                                    spot.bits, factor.type.is_signed()));
    }
    return elements;
  };
  const std::vector<symbolic::Term> rows = elements_of(a);
  const std::vector<symbolic::Term> columns = elements_of(b);
  std::vector<symbolic::Term> sums;
  for (int index = 0; index < shape.m * shape.n; ++index) {
    const Spot spot = c.at(index / shape.n, index % shape.n);
    symbolic::Term sum = read_integer(warp, spot.word, spot.lane, true);
    for (int k = 0; k < shape.k; ++k) {
      sum = terms.add(sum, terms.multiply(rows[index / shape.n * shape.k + k],
                                          columns[index % shape.n * shape.k + k]));
    }
    sums.push_back(saturates ? clamped(terms, sum, symbolic::range_of_bits(32, true)) : sum);
  }
  return sums;
}

void write_integer_sums(Warp& warp, const Sums& d, int columns,
                        const std::vector<symbolic::Term>& sums) {
  for (int index = 0; index < std::ssize(sums); ++index) {
    const Spot spot = d.at(index / columns, index % columns);
    write_value(
        warp, spot.word, spot.lane,
        value_of_term(warp.run->symbols->terms, sums[index], symbolic::Encoding::integer, 4));
  }
}

}  // namespace assay::emulator
