// One instruction's product, apart from where its matrices lie: values, definedness and shadows.
#pragma once

#include "emulator/checks/undefined.h"
#include "emulator/instructions/matrix/tensor_core.h"
#include "emulator/shadow/arithmetic.h"
#include "emulator/shadow/cells.h"

namespace assay::emulator {

/// A, or B with its columns as rows.
struct ProductFactor {
  ProductFactor(const GridRun& run, int row_count, int row_length, PtxType element);

  int rows;
  int depth;
  PtxType type;
  std::vector<float> values;      ///< Integers too. Those of f64 are not kept.
  std::vector<Shadow> undefined;  ///< For each row, once any has an undefined part.
  std::vector<Shadowed> shadows;  ///< If the launch keeps them.

  void spoil(int row, const Shadow& part);
  void set_shadow(const Warp& warp, const DecodedInstruction& step, int index,
                  const ShadowCell* cells, uint64_t bits);
  void negate();
};

/// The values of the 256 patterns of a type of 8 bits or fewer.
const std::array<float, 256>& values_of_bytes(PtxType type);

/// Of a factor's element. A tf32 loses its low bits.
float factor_value(uint64_t bits, PtxType type);

/// What the blocks of a factor's rows are multiplied by.
struct BlockScales {
  BlockScales(int rows, int count, Kind element)
      : blocks(count), kind(element), values(static_cast<size_t>(rows) * count) {}

  int blocks;  ///< In a row.
  Kind kind;   ///< ue8m0, or e4m3 without its sign.
  std::vector<float> values;
  std::vector<Shadow> undefined;  ///< As a factor's.
  Trust trust = Trust::sure;

  void set(int row, int block, uint8_t bits, const Shadow& part, const ShadowCell& cell);
};

struct ProductScales {
  BlockScales a;
  BlockScales b;
};

/// C, and then D, in row-major order. They start as zeros.
struct ProductSums {
  ProductSums(const GridRun& run, int row_count, int column_count, PtxType element);

  int rows;
  int columns;
  PtxType type;
  std::vector<uint32_t> bits;     ///< Those of f64 are not kept.
  std::vector<Shadow> undefined;  ///< For each element, once any is.
  std::vector<ShadowSum> sums;    ///< If the launch keeps shadow values.

  void spoil(int index, const Shadow& part);
};

/// An element is undefined if it was, or if its row of A or its column of B has an undefined part.
/// Its shadow takes the exact products.
void trace_product(const ProductFactor& a, const ProductFactor& b, ProductSums& sums,
                   const ProductScales* scales = nullptr);

struct ProductRule {
  Adder adder;
  bool saturates = false;  ///< Of integers.
  const ProductScales* scales = nullptr;
};

/// Adds the product of at most 32 rows to `sums`, as a tensor core does, and traces it.
void add_product(GridRun& run, const ProductRule& rule, const ProductFactor& a,
                 const ProductFactor& b, ProductSums& sums);

}  // namespace assay::emulator
