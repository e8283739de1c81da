// Products of residues. For each part of a limb scheme, panels of limbs are packed and multiplied
// exactly, in pairs of shorts, in f64 or in 52-bit halves, and a block's sums are reduced once,
// with the part's weight.
#include <cmath>

#include "backends/cpu/matmul/product.h"
#include "backends/cpu/matmul/valuations.h"
#include "domains/algebra/number_theory.h"
#include "kernel/builders/lanes.h"
#include "kernel/builders/limbs.h"

namespace assay::cpu {
namespace {

using kernel::Index;
using kernel::LimbScheme;
using kernel::Operation;
using kernel::Value;
using Lanes = Product::Lanes;

/// Operands are packed, and skipped, this many terms at a time.
constexpr int64_t chunk_depth = 64;
/// The rows of the right operand lie too far apart for the processor to fetch them ahead by itself.
constexpr int64_t terms_ahead = 8;
/// The planner does not see the data. It expects this share of a p-adic product's tiles to vanish.
constexpr double expected_to_vanish = 0.1;

/// What a lane holds: two shorts, one f64, or a whole residue for IFMA.
enum class Multiplier : uint8_t { pairs, doubles, halves };

/// A task takes `block_rows` by `block_columns` of the result, `block_depth` terms at a time. Of
/// the right operand it packs a group of columns at a time, which stays in the second-level cache.
struct ModularSchedule {
  LimbScheme scheme;
  Multiplier multiplier = Multiplier::doubles;
  int64_t lanes = 0;
  RegisterTile tile;
  int64_t block_rows = 0, block_columns = 0, block_depth = 0, group = 0;
  double seconds = HUGE_VAL;
  double scan_seconds = 0;  ///< Of finding every tile's valuation, where none has a unit.

  [[nodiscard]] int64_t panel() const { return tile.vectors * lanes; }
  [[nodiscard]] bool pairs() const { return multiplier == Multiplier::pairs; }
  [[nodiscard]] bool halves() const { return multiplier == Multiplier::halves; }
  [[nodiscard]] int64_t terms_per_lane() const { return pairs() ? 2 : 1; }
  [[nodiscard]] Type type() const { return pairs() ? Type::i32 : halves() ? Type::i64 : Type::f64; }
};

/// How many terms the multiplier can sum exactly.
int64_t exact_depth(const LimbScheme& scheme, Multiplier multiplier) {
  const WideInt modulus = scheme.cuts[0].modulus.value;
  if (multiplier == Multiplier::halves) {
    constexpr WideInt half = WideInt{1} << kernel::half_product_bits;
    return modulus > half ? 0 : static_cast<int64_t>(greatest_value(Type::i64) / half);
  }
  const bool pairs = multiplier == Multiplier::pairs;
  if (scheme.greatest_factor() > greatest_value(pairs ? Type::i16 : Type::i32)) return 0;
  const WideInt room = pairs ? greatest_value(Type::i32) - modulus : WideInt{1} << 53;
  return static_cast<int64_t>(room / scheme.greatest_product());
}

void set_blocks(ModularSchedule& made, const Problem& problem, const Target& target,
                int64_t most_depth) {
  made.tile = RegisterTile::fitting(target, (problem.columns + made.lanes - 1) / made.lanes);
  made.tile.rows = std::min(made.tile.rows, problem.rows);
  made.group = even_block(problem.columns, 64, made.panel());
  made.block_rows = even_block(problem.rows, 512, made.tile.rows);
  made.block_columns = even_block(problem.columns, 512, made.group);
  // Smaller blocks repeat more packing, but give idle threads something to do.
  const auto tasks = [&] {
    return problem.batches * Problem::pieces(problem.rows, made.block_rows) *
           Problem::pieces(problem.columns, made.block_columns);
  };
  constexpr double enough_tasks = 8;
  while (tasks() < enough_tasks && std::max(made.block_rows, made.block_columns) > 192) {
    if (made.block_rows >= made.block_columns) {
      made.block_rows = rounded_up(made.block_rows / 2, made.tile.rows);
    } else {
      made.block_columns = rounded_up(made.block_columns / 2, made.group);
    }
  }
  most_depth = std::min<int64_t>(most_depth, 1024);
  made.block_depth = even_block(problem.depth, most_depth / chunk_depth * chunk_depth, chunk_depth);
}

void set_costs(ModularSchedule& made, const Problem& problem, const Target& target) {
  const auto depth = static_cast<double>(problem.depth);
  const auto lanes = static_cast<double>(made.lanes);
  const double rows = Problem::padded(problem.rows, made.tile.rows);
  const double columns = Problem::padded(problem.columns, made.panel());
  // Without VNNI each pair's products take two instructions, which mostly overlap.
  const double per_pair = target.adds_pair_products ? 0.5 : 0.6;
  // Intel's processors start one IFMA in the time of two FMAs.
  const double per_term = made.pairs() ? per_pair : made.halves() ? 2 : 1;
  const double reducing =
      (made.pairs() ? 20 : 44) * Problem::pieces(problem.depth, made.block_depth);
  const double read = depth / lanes *
                      (rows * Problem::pieces(problem.columns, made.block_columns) +
                       columns * Problem::pieces(problem.rows, made.block_rows));
  made.seconds =
      problem.seconds(static_cast<double>(made.scheme.parts.size()) *
                      (rows * columns / lanes * (depth * per_term + reducing) + 10 * read));
  made.scan_seconds = problem.seconds(8 * read);
}

ModularSchedule schedule_for(const Region& region, const Target& target, const DimValues& typical) {
  const Problem problem(region, target, typical);
  ModularSchedule best;
  const auto consider = [&](const LimbScheme& scheme, Multiplier multiplier) {
    const int64_t depth = exact_depth(scheme, multiplier);
    if (depth < chunk_depth) return;
    ModularSchedule made{scheme, multiplier};
    made.lanes = target.vector_bytes / byte_size(made.type());
    set_blocks(made, problem, target, depth);
    set_costs(made, problem, target);
    if (made.seconds < best.seconds) best = made;
  };
  const kernel::Modulus modulus = modulus_of(region.core->domain);
  for (const LimbScheme& scheme : kernel::limb_schemes(modulus)) {
    consider(scheme, Multiplier::pairs);
    consider(scheme, Multiplier::doubles);
  }
  if (target.adds_half_products) consider(kernel::product_halves(modulus), Multiplier::halves);
  ensure(best.lanes > 0, "three limbs in f64 serve any modulus");
  return best;
}

class ModularKernel {
 public:
  ModularKernel(const Region& region, const Target& target, ModularSchedule schedule, bool skips)
      : schedule_(std::move(schedule)),
        out_(region, target, {.order = Order::tree, .padded = true, .lanes = schedule_.lanes}),
        modulus_(modulus_of(region.core->domain)),
        lanes_(schedule_.lanes),
        panel_(schedule_.panel()),
        row_block_(out_.grid_axis(ceil_div(out_.rows(), schedule_.block_rows))),
        column_block_(out_.grid_axis(ceil_div(out_.columns(), schedule_.block_columns))),
        first_row_(row_block_ * schedule_.block_rows),
        first_column_(column_block_ * schedule_.block_columns),
        bands_(ceil_div(min(out_.rows() - first_row_, schedule_.block_rows), schedule_.tile.rows)),
        groups_(ceil_div(min(out_.columns() - first_column_, schedule_.block_columns),
                         schedule_.group)),
        blocks_(max(ceil_div(out_.depth(), schedule_.block_depth), 1)),
        parts_(std::ssize(schedule_.scheme.parts)),
        keeps_totals_(blocks_ != 1 || parts_ > 1) {
    if (skips) {
      valuations_.emplace(
          out_, SkippedTiles{schedule_.tile.rows, schedule_.group, chunk_depth},
          std::array{schedule_.block_rows, schedule_.block_columns, schedule_.block_depth},
          std::array{row_block_, column_block_});
    }
    const int64_t steps = schedule_.block_depth / schedule_.terms_per_lane();
    const int64_t bands = schedule_.block_rows / schedule_.tile.rows;
    const int64_t panels = schedule_.group / panel_;
    // The left operand lies in chunks, so that a band is one run of memory.
    left_ = out_.scratch(schedule_.type(),
                         {bands, steps / chunk_steps(), schedule_.tile.rows, chunk_steps()});
    right_ = out_.scratch(schedule_.type(), {panels, steps + 1, panel_});
    sums_ = out_.scratch(schedule_.type(), {schedule_.tile.rows, panel_});
    totals_ = out_.scratch(out_.type(),
                           {keeps_totals_ ? schedule_.block_columns / schedule_.group : 1,
                            keeps_totals_ ? bands : 1, schedule_.tile.rows, schedule_.group});
    Shape pieces = out_.iteration_space();
    pieces.back() = blocks_ * parts_;
    carried_ = out_.add_reduction({"the sum of the blocks and parts", pieces, pieces.size() - 1});
    if (skips) out_.allow_skips(carried_);
    if (schedule_.halves()) {
      out_.cite("product_halves_right");
    } else {
      out_.cite("limb_split_product");
      out_.cite("karatsuba_parts_right");
    }
  }

  Lowered lower() {
    out_.loop(blocks_, [&](const Index& block) {
      block_ = block;
      first_k_ = block * schedule_.block_depth;
      chunks_ = ceil_div(min(out_.depth() - first_k_, schedule_.block_depth), chunk_depth);
      if (valuations_) valuations_->find(block, chunks_, {bands_, groups_});
      for (part_ = 0; part_ < parts_; ++part_) multiply_part();
    });
    Lowered made = out_.lowered();
    if (valuations_) made.skipped_tiles = valuations_->tiles();
    return made;
  }

 private:
  [[nodiscard]] int64_t chunk_steps() const { return chunk_depth / schedule_.terms_per_lane(); }
  [[nodiscard]] const LimbScheme::Part& part() const {
    return schedule_.scheme.parts[static_cast<size_t>(part_)];
  }
  [[nodiscard]] Index k_at(const Index& chunk) const { return first_k_ + chunk * chunk_depth; }
  [[nodiscard]] bool has_whole_chunks() const {
    return kernel::is_multiple(out_.depth(), chunk_depth);
  }
  /// Those that hold any of the product's terms. What they hold beyond its end is zero.
  [[nodiscard]] Index steps_in(const Index& chunk) const {
    if (has_whole_chunks()) return chunk_steps();
    return ceil_div(min(out_.depth() - k_at(chunk), chunk_depth), schedule_.terms_per_lane());
  }

  /// Each chunk, but for those in which all terms of this band and group vanish.
  void for_each_chunk(const std::optional<Index>& band, const std::optional<Index>& group,
                      const std::function<void(const Index&)>& body) {
    out_.loop(chunks_, [&](const Index& chunk) {
      if (!valuations_) return body(chunk);
      out_.when_any(valuations_->survives(band, group, chunk), [&] { body(chunk); });
    });
  }

  std::optional<Value> any_survives(const Index& band, const Index& group) {
    if (!valuations_) return std::nullopt;
    const Value any = out_.variable(out_.literal(Type::boolean, 0));
    out_.loop(chunks_, [&](const Index& chunk) {
      out_.assign(any, any | valuations_->survives(band, group, chunk));
    });
    return any;
  }

  Value limbs_of(size_t side, const Index& line, const Index& k, bool along_depth,
                 const Index& count) {
    const Value residue = out_.operand(side, line, k, along_depth, count);
    return schedule_.halves() ? residue
                              : schedule_.scheme.cuts[side].sum_of(part().limbs[side], residue);
  }
  Value paired(Value low, Value high) {
    return out_.apply(Operation::pair_of_shorts, Type::i32, {low, high});
  }

  /// One line's packed operands, for a vector of steps from term `k` on.
  Value of_one_line(size_t side, const Index& line, const Index& k) {
    const auto read = [&](const Index& at) {
      return limbs_of(side, line, at, true, out_.count_at(out_.depth(), at, chunk_depth));
    };
    const Value first = read(k);
    if (!schedule_.pairs()) return convert(first, schedule_.type());
    const Value second = read(k + lanes_);
    const Value even = shuffle(first, second, [](int lane) { return 2 * lane; });
    return paired(even, shuffle(first, second, [](int lane) { return 2 * lane + 1; }));
  }

  /// One step's packed operands, for a vector of `count` lines.
  Value of_one_step(size_t side, const Index& line, const Index& k, const Index& count) {
    const auto read = [&](const Index& at) {
      return limbs_of(side, line, at, false,
                      has_whole_chunks() ? count : min(count, (out_.depth() - at) * lanes_));
    };
    const Value first = read(k);
    return schedule_.pairs() ? paired(first, read(k + 1)) : convert(first, schedule_.type());
  }

  /// An operand that lies the other way is read along its own rows, and transposed in registers.
  std::vector<Value> transposed(const std::function<Value(const Index&)>& vector) {
    const int square = out_.scratch(schedule_.type(), {lanes_, lanes_});
    out_.loop(lanes_, [&](const Index& at) {
      out_.store({square, {at, 0}, 1, lanes_}, vector(at));
    });
    std::vector<Value> rows;
    rows.reserve(static_cast<size_t>(lanes_));
    for (int64_t at = 0; at < lanes_; ++at) rows.push_back(out_.load({square, {at, 0}, 1, lanes_}));
    return kernel::transposed(rows);
  }

  void pack_left(const Index& band, const Index& chunk) {
    const int64_t rows = schedule_.tile.rows;
    const Index first = first_row_ + band * rows;
    const auto for_each_vector = [&](const std::function<void(const Index&, const Index&)>& body) {
      out_.loop(ceil_div(steps_in(chunk), lanes_), [&](const Index& vector) {
        body(vector * lanes_, k_at(chunk) + vector * lanes_ * schedule_.terms_per_lane());
      });
    };
    if (out_.lies_along_depth(0)) {
      return out_.loop(rows, [&](const Index& row) {
        for_each_vector([&](const Index& step, const Index& k) {
          out_.store({left_, {band, chunk, row, step}, 3, lanes_}, of_one_line(0, first + row, k));
        });
      });
    }
    for_each_vector([&](const Index& step, const Index& k) {
      for (int64_t top = 0; top < rows; top += lanes_) {
        int64_t row = top;
        for (const Value line : transposed([&](const Index& at) {
               return of_one_step(0, first + top, k + at * schedule_.terms_per_lane(),
                                  out_.rows() - first - top);
             })) {
          if (row < rows) out_.store({left_, {band, chunk, row++, step}, 3, lanes_}, line);
        }
      }
    });
  }

  void pack_right(const Index& first_column, const Index& panels, const Index& chunk) {
    const bool turns = out_.lies_along_depth(1);
    out_.loop(ceil_div(steps_in(chunk), turns ? lanes_ : 1), [&](const Index& position) {
      const Index step = position * (turns ? lanes_ : 1);
      const Index k = k_at(chunk) + step * schedule_.terms_per_lane();
      out_.loop(panels, [&](const Index& panel) {
        const Index column = first_column + panel * panel_;
        const auto store = [&](int64_t later, const Index& j, Value packed) {
          out_.store({right_, {panel, chunk * chunk_steps() + step + later, j}, 2, lanes_}, packed);
        };
        if (turns) {
          return out_.loop(schedule_.tile.vectors, [&](const Index& vector) {
            int64_t later = 0;
            for (const Value packed : transposed([&](const Index& at) {
                   return of_one_line(1, column + vector * lanes_ + at, k);
                 }))
              store(later++, vector * lanes_, packed);
          });
        }
        for (int64_t term = 0; term < schedule_.terms_per_lane(); ++term)
          out_.prefetch_operand(1, column, k + term + terms_ahead);
        for (int64_t j = 0; j < panel_; j += lanes_)
          store(0, j,
                of_one_step(1, column + j, k, out_.count_at(out_.columns(), column + j, panel_)));
      });
    });
  }

  void multiply_part() {
    const int reduction = part_ == 0 ? out_.product_reduction() : out_.another_product_reduction();
    if (valuations_) out_.allow_skips(reduction);
    out_.loop(bands_, [&](const Index& band) {
      for_each_chunk(band, {}, [&](const Index& chunk) { pack_left(band, chunk); });
    });
    out_.loop(groups_, [&](const Index& group) {
      const Index column = first_column_ + group * schedule_.group;
      const Index panels = ceil_div(min(out_.columns() - column, schedule_.group), panel_);
      for_each_chunk({}, group, [&](const Index& chunk) { pack_right(column, panels, chunk); });
      out_.loop(bands_, [&](const Index& band) {
        const Index row = first_row_ + band * schedule_.tile.rows;
        const auto total_at = [&](const Index& i, const Index& j) {
          return kernel::Access{
              totals_, {keeps_totals_ ? group : 0, keeps_totals_ ? band : 0, i, j}, 3, lanes_};
        };
        const std::optional<Value> survives = any_survives(band, group);
        out_.loop(panels, [&](const Index& panel) {
          multiply_tile(band, group, panel, reduction);
          reduce_tile(row, column + panel * panel_, survives, [&](const Index& i, const Index& j) {
            return total_at(i, panel * panel_ + j);
          });
        });
        if (part_ + 1 < parts_) return;
        out_.when(block_ + 1 - blocks_, [&] {
          out_.epilogue(row, schedule_.tile.rows, column, schedule_.group, total_at);
        });
      });
    });
  }

  Value with_product(Value left, Value right, Value sum) {
    if (schedule_.multiplier == Multiplier::doubles) return multiply_add(left, right, sum);
    const Operation half = part_ == 0 ? Operation::add_low_product : Operation::add_high_product;
    return out_.apply(schedule_.pairs() ? Operation::add_pair_products : half, sum.type,
                      {left, right, sum});
  }

  void multiply_tile(const Index& band, const Index& group, const Index& panel, int reduction) {
    const Accumulators sums(out_, schedule_.tile,
                            [&](int64_t, int64_t) { return out_.literal(schedule_.type(), 0); });
    for_each_chunk(band, group, [&](const Index& chunk) {
      out_.loop(steps_in(chunk), [&](const Index& step) {
        std::vector<Value> rights;
        for (int64_t j = 0; j < panel_; j += lanes_)
          rights.push_back(
              out_.load({right_, {panel, chunk * chunk_steps() + step, j}, 2, lanes_}));
        Value left;
        sums.for_each([&](int64_t row, int64_t vector, Value sum) {
          if (vector == 0) left = out_.load({left_, {band, chunk, row, step}});
          const Value right = rights[static_cast<size_t>(vector)];
          kernel::Terms terms = out_.terms(
              first_row_ + band * schedule_.tile.rows + row,
              first_column_ + group * schedule_.group + panel * panel_ + vector * lanes_,
              k_at(chunk) + step * schedule_.terms_per_lane(), Lanes::columns, lanes_, reduction);
          terms.counts.back() = schedule_.terms_per_lane();
          out_.assign(sum, with_product(left, right, sum), terms);
        });
      });
    });
    sums.for_each([&](int64_t row, int64_t vector, Value sum) {
      out_.store({sums_, {row, vector * lanes_}, 1, lanes_}, sum);
    });
  }

  void reduce_tile(const Index& row, const Index& column, const std::optional<Value>& survives,
                   const std::function<kernel::Access(const Index&, const Index&)>& total_at) {
    const auto reduce = [&](bool adds) {
      out_.loop(schedule_.tile.rows, [&](const Index& i) {
        out_.loop(schedule_.tile.vectors, [&](const Index& vector) {
          const Index j = vector * lanes_;
          const Value sum = out_.load({sums_, {i, j}, 1, lanes_});
          const Value residue =
              convert(modulus_.residue_of_sum(schedule_.pairs() ? sum : convert(sum, Type::i64),
                                              part().weight),
                      out_.type());
          out_.store(total_at(i, j),
                     adds ? modulus_.add(out_.load(total_at(i, j)), residue) : residue,
                     out_.terms(row + i, column + j, block_ * parts_ + part_, Lanes::columns,
                                lanes_, carried_));
        });
      });
    };
    const Index earlier = block_ * parts_ + part_;
    out_.when(0 - earlier, [&] { reduce(false); });
    out_.when(earlier - 1,
              [&] { survives ? out_.when_any(*survives, [&] { reduce(true); }) : reduce(true); });
  }

  ModularSchedule schedule_;
  Product out_;
  kernel::Modulus modulus_;
  int64_t lanes_;
  int64_t panel_;  ///< The columns of one register tile.
  Index row_block_, column_block_, first_row_, first_column_;
  Index bands_;  ///< Of a register tile's rows.
  Index groups_;
  Index blocks_;
  int64_t parts_;
  bool keeps_totals_;
  std::optional<TileValuations> valuations_;
  int left_ = 0, right_ = 0, sums_ = 0, totals_ = 0, carried_ = 0;
  // Where the loops are.
  Index block_, first_k_, chunks_;
  int64_t part_ = 0;
};

/// The greatest primes whose centred residues f64 multiplies whole, 512 terms at a time.
std::vector<uint64_t> integer_moduli() {
  constexpr size_t count = 8;
  std::vector<uint64_t> moduli;
  for (uint64_t candidate = 1 << 23; moduli.size() < count; --candidate) {
    if (is_prime(candidate)) moduli.push_back(candidate);
  }
  return moduli;
}

/// A bare product of `int` as one of dense residues. `core` must outlive it.
Region on_residues(const Region& given, Node& core, uint64_t modulus) {
  core = *given.core;
  core.domain = Domain::residues(modulus);
  core.type = core.domain.storage();
  const auto dense = [&](const View& view) {
    return View{view.source, core.type, view.shape, row_major_strides(view.shape)};
  };
  return {.pattern = Pattern::matmul,
          .iteration_space = given.iteration_space,
          .terms = {{Op::input, core.type, {}, 0, nullptr, core.domain},
                    {Op::input, core.type, {}, 1, nullptr, core.domain},
                    {Op::contract, core.type, {0, 1}, 0, &core, core.domain}},
          .views = {dense(given.views[given.operand_view(0)]),
                    dense(given.views[given.operand_view(1)])},
          .result = dense(given.result),
          .core = &core,
          .domains = {core.domain}};
}

Rule multimodular_rule(const Target& target) {
  return {
      declare_modular_product("cpu.matmul.multimodular", {Domain::Kind::integer}),
      [&target](const Region& given, const DimValues& typical) {
        Node core;
        const std::vector<uint64_t> moduli = integer_moduli();
        return static_cast<double>(moduli.size()) *
               schedule_for(on_residues(given, core, moduli[0]), target, typical).seconds;
      },
      [&target](const Region& given, const DimValues& typical) {
        std::vector<Lowered> kernels;
        for (const uint64_t modulus : integer_moduli()) {
          Node core;
          const Region region = on_residues(given, core, modulus);
          Lowered& made = kernels.emplace_back(
              ModularKernel(region, target, schedule_for(region, target, typical), false).lower());
          made.kernel.theorems.emplace_back("crt_reconstruction_unique");
        }
        Lowered all = in_order(std::move(kernels));
        all.moduli = integer_moduli();
        return all;
      }};
}

}  // namespace

std::vector<Rule> modular_matmul_rules(const Target& target) {
  const auto rule = [&target](bool skips) {
    return Rule{skips ? declare_modular_product("cpu.matmul.valuation", {Domain::Kind::zp})
                      : declare_modular_product("cpu.matmul.modular"),
                [&target, skips](const Region& region, const DimValues& typical) {
                  const ModularSchedule schedule = schedule_for(region, target, typical);
                  return memory_seconds(region, typical) +
                         (skips
                              ? schedule.seconds * (1 - expected_to_vanish) + schedule.scan_seconds
                              : schedule.seconds);
                },
                [&target, skips](const Region& region, const DimValues& typical) {
                  return ModularKernel(region, target, schedule_for(region, target, typical), skips)
                      .lower();
                }};
  };
  return {rule(false), rule(true), multimodular_rule(target)};
}

}  // namespace assay::cpu
