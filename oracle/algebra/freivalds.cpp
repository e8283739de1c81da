#include "oracle/algebra/freivalds.h"

#include <sys/random.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "domains/algebra/number_theory.h"
#include "support/parallel.h"

namespace assay::oracle {
namespace {

using Residues = std::vector<uint64_t>;

/// Below this many multiplications every element is compared.
constexpr double least_work = 1 << 24;

/// From the system and not from the check's seed, so that no kernel can depend on them, and so
/// that they have all the entropy that the bound presumes.
Residues uniform_residues(size_t count, uint64_t modulus) {
  Residues drawn;
  const uint64_t mask = std::bit_ceil(modulus) - 1;
  for (std::array<uint64_t, 32> words{}; drawn.size() < count;) {
    if (::getentropy(words.data(), sizeof words) != 0) fail("the system gives no random numbers");
    for (const uint64_t word : words) {
      if ((word & mask) < modulus && drawn.size() < count) drawn.push_back(word & mask);
    }
  }
  return drawn;
}

uint64_t dot(const Residues& row, const uint64_t* vector, uint64_t modulus) {
  __uint128_t sum = 0;
  uint64_t carries = 0;
  for (const uint64_t element : row)
    carries += __builtin_add_overflow(sum, __uint128_t{element} * *vector++, &sum) ? 1 : 0;
  __uint128_t rest = carries % modulus;
  for (const int shift : {64, 0})
    rest = (rest << 64 | static_cast<uint64_t>(sum >> shift)) % modulus;
  return static_cast<uint64_t>(rest);
}

/// One matrix of a batch, times each of `rounds` vectors that lie one after another.
Residues times(const Tensor& matrices, int64_t batch, const Residues& vectors, int64_t rounds,
               uint64_t modulus, int threads) {
  const int64_t rows = matrices.shape.end()[-2];
  const int64_t columns = matrices.shape.back();
  Residues products(static_cast<size_t>(rounds * rows));
  parallel_for(rows, 16, threads, [&](int64_t first, int64_t last, int) {
    Residues row(static_cast<size_t>(columns));
    Cursor cursor(matrices.shape, matrices.strides, (batch * rows + first) * columns);
    for (int64_t i = first; i < last; ++i) {
      for (uint64_t& element : row) {
        element = matrices.bits(cursor.offset());
        cursor.advance();
      }
      for (int64_t round = 0; round < rounds; ++round)
        products.data()[round * rows + i] = dot(row, vectors.data() + round * columns, modulus);
    }
  });
  return products;
}

struct Shaped {
  NodeId product = -1;
  std::optional<NodeId> addend;
};

std::optional<Shaped> shape_of(const Subgraph& subgraph) {
  const Graph& graph = *subgraph.graph;
  const auto computes = [&](NodeId id, Op op) {
    return graph[id].op == op && !subgraph.leaves.contains(id);
  };
  const auto product_in = [&](NodeId id) -> std::optional<NodeId> {
    while (computes(id, Op::reshape)) id = graph[id].operands[0];
    return computes(id, Op::contract) && !graph[id].is_causal() ? std::optional(id) : std::nullopt;
  };
  const Node& root = graph[subgraph.root];
  if (const auto product = product_in(subgraph.root)) return Shaped{*product};
  if (!computes(subgraph.root, Op::elementwise) || root.primitive() != Primitive::add)
    return std::nullopt;
  for (const size_t side : {0, 1}) {
    if (const auto product = product_in(root.operands[side]))
      return Shaped{*product, root.operands[1 - side]};
  }
  return std::nullopt;
}

}  // namespace

std::optional<ProductTest> test_product(const Subgraph& subgraph, const ErrorModel& error_model,
                                        const Tensor& got, int threads) {
  const Graph& graph = *subgraph.graph;
  const uint64_t modulus = graph[subgraph.root].domain.word_modulus().value_or(0);
  const std::optional<Shaped> shaped = modulus > 1 ? shape_of(subgraph) : std::nullopt;
  if (!shaped) return std::nullopt;
  const Node& product = graph[shaped->product];
  const Extents shape = evaluate(product.shape, subgraph.dims);
  const auto rows = static_cast<double>(shape.end()[-2]);
  const auto columns = static_cast<double>(shape.back());
  const auto depth =
      static_cast<double>(graph[product.operands[0]].shape.back().evaluate(subgraph.dims));

  // A row d of errors maps r to d . r, evenly onto a subgroup of the residues other than 0. That
  // has at least as many elements as the modulus's least prime, so one round misses with 1 / p at
  // most.
  const uint64_t prime = prime_factors(modulus).front();
  ProductTest test;
  __uint128_t odds = 1;
  for (; odds >> 64 == 0; odds *= prime) ++test.rounds;
  test.error_probability = std::min(std::nextafter(1 / static_cast<double>(odds), 1.0), 0x1p-64);
  const double own_work =
      static_cast<double>(test.rounds) * (rows * depth + (depth + rows) * columns);
  if (static_cast<double>(got.count()) * depth < least_work || own_work > rows * columns * depth)
    return std::nullopt;

  const auto value_of = [&](NodeId id) {
    if (subgraph.leaves.contains(id)) return subgraph.leaves.at(id);
    Tensor value = allocate(got.type, evaluate(graph[id].shape, subgraph.dims));
    compute({&graph, subgraph.dims, id, got.type, subgraph.leaves}, error_model, value, {threads});
    return value;
  };
  const Tensor claimed = allocate(got.type, shape);
  const Tensor addend = shaped->addend ? value_of(*shaped->addend) : got;
  Cursor in_result(got.shape, got.strides);
  Cursor in_addend(addend.shape, addend.strides);
  for (int64_t at = 0, count = got.count(); at < count;
       ++at, in_result.advance(), in_addend.advance()) {
    const uint64_t element = got.bits(in_result.offset());
    // An element that is not reduced is wrong, though it may be congruent to the right one.
    if (element >= modulus) return test;
    test.saw_nonzero = test.saw_nonzero || element != 0;
    const uint64_t added = shaped->addend ? addend.bits(in_addend.offset()) : 0;
    claimed.set_bits(at, element >= added ? element - added : element + (modulus - added));
  }
  const Tensor left = value_of(product.operands[0]);
  const Tensor right = value_of(product.operands[1]);
  const int64_t batches = element_count(Extents(shape.begin(), shape.end() - 2));
  ensure(std::equal(shape.begin(), shape.end() - 2, left.shape.begin()) &&
             std::equal(shape.begin(), shape.end() - 2, right.shape.begin()),
         "a product's operands have its batch axes");
  const Residues vectors =
      uniform_residues(static_cast<size_t>(test.rounds * shape.back()), modulus);
  for (int64_t batch = 0; batch < batches; ++batch) {
    const auto apply = [&](const Tensor& matrices, const Residues& to) {
      return times(matrices, batch, to, test.rounds, modulus, threads);
    };
    if (apply(left, apply(right, vectors)) != apply(claimed, vectors)) return test;
  }
  test.passed = true;
  return test;
}

}  // namespace assay::oracle
