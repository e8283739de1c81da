// Quantised products. Each block's sum of products of bytes comes from the processor's integer dot
// products, and is then scaled and added as a float. The right operand is packed at its own width.
#include <numeric>

#include "backends/cpu/matmul/panels.h"
#include "backends/cpu/matmul/product.h"
#include "kernel/builders/lanes.h"
#include "kernel/math/math.h"
#include "planner/passes/operand_types.h"

namespace assay::cpu {
namespace {

using kernel::Access;
using kernel::Index;
using kernel::Operation;
using kernel::Value;

enum BlockAxis : size_t { row_axis, column_axis, block_axis, term_axis };

constexpr int64_t word_terms = 4;

enum class DotProduct : uint8_t {
  bytes,    ///< Four products into each word, in one instruction.
  nibbles,  ///< Two into each half of a word. Those of a few steps fit there.
  shorts,   ///< Two into each word, of operands that are widened first.
};

/// Of a nibble and a byte, so many fit 16 bits.
constexpr int64_t products_in_a_short = 16;

struct BlockSchedule {
  int64_t depth;       ///< Of a block.
  int64_t step_words;  ///< Of the left operand, for each of the right: 2 if that has nibbles.
  int64_t offset;      ///< The instruction takes the right operand without a sign, so it is moved.
  int64_t rows, lanes;
  DotProduct dot_product;
  RegisterTile tile;
  int64_t task_rows, task_panels;

  BlockSchedule(const Region& region, const Target& target, const DimValues& typical)
      : depth(region.iteration_space[term_axis].evaluate(typical)),
        step_words(is_nibble(region.block_operand) && depth % (2 * word_terms) == 0 ? 2 : 1),
        offset(-static_cast<int64_t>(least_value(region.block_operand))),
        rows(std::max<int64_t>(region.iteration_space[row_axis].evaluate(typical), 1)),
        lanes(lanes_of(region, target)),
        dot_product(target.adds_pair_products ? DotProduct::bytes
                    : step_words == 2         ? DotProduct::nibbles
                                              : DotProduct::shorts) {
    const int64_t columns =
        std::max<int64_t>(region.iteration_space[column_axis].evaluate(typical), 1);
    // With 16 registers, only the integer sums stay in them.
    const int64_t sums = target.registers >= 32 ? 12 : 8;
    const int64_t height = even_block(rows, sums / 2, 1);
    tile = {height, std::clamp<int64_t>(sums / height, 1,
                                        std::min<int64_t>(4, (columns + lanes - 1) / lanes))};
    if (tile.vectors == 3) tile.vectors = 2;
    task_rows = even_block(rows, 48, tile.rows);
    // Every task packs its rows, so they are as wide as the threads allow.
    const int64_t shares =
        target.threads == 1 ? 1 : (2 * target.threads * task_rows + rows - 1) / rows;
    task_panels =
        even_block(columns, std::clamp<int64_t>((columns + shares - 1) / shares, panel(), 1024),
                   panel()) /
        panel();
  }

  /// With one row it waits for memory, which serves a few long streams faster than one. So each
  /// vector of a panel then has a stream of its own.
  [[nodiscard]] bool streams() const { return rows == 1; }
  [[nodiscard]] int64_t panel() const { return tile.vectors * lanes; }
  [[nodiscard]] int64_t words() const { return depth / word_terms; }
  [[nodiscard]] int64_t steps() const { return words() / step_words; }
};

/// The right operand, and whatever else has a value for each column and block, panel after panel.
class PackedBlocks {
 public:
  PackedBlocks(Lowering& out, const BlockSchedule& schedule, kernel::Buffer::Role role)
      : lanes_(schedule.lanes), run_(schedule.streams() ? 1 : schedule.tile.vectors) {
    const Region& region = out.region;
    const Shape& space = out.iteration_space();
    const Index panels = ceil_div(space[column_axis], schedule.panel());
    words_ = add_workspace(
        out, role, Type::u32,
        {schedule.tile.vectors / run_, panels, space[block_axis], schedule.steps(), run_ * lanes_});
    for (size_t number = 0; number < region.terms.size(); ++number) {
      const Term& term = region.terms[number];
      if (term.op != Op::input || term.which == region.operand_view(1)) continue;
      const Shape& shape = region.views[term.which].shape;
      if (shape[row_axis] != 1 || shape[column_axis] == 1 || shape[block_axis] == 1 ||
          !region.views[term.which].digits.empty())
        continue;
      scales[number] = add_workspace(out, role, out.buffer(static_cast<int>(term.which)).type,
                                     {panels, space[block_axis], schedule.panel()});
    }
  }

  [[nodiscard]] Access word(const Index& panel, const Index& block, const Index& step,
                            int64_t vector) const {
    return {words_, {vector / run_, panel, block, step, vector % run_ * lanes_}, 4, lanes_};
  }
  [[nodiscard]] Access scale(int buffer, const Index& panel, const Index& block,
                             int64_t vector) const {
    return {buffer, {panel, block, vector * lanes_}, 2, lanes_};
  }

  std::map<size_t, int> scales;  ///< The buffer for each such term.

 private:
  int64_t lanes_;
  int64_t run_;  ///< The vectors of a panel that lie side by side.
  int words_ = 0;
};

/// Four terms of an operand from the site's on, a byte each.
Value word_of_bytes(Lowering& out, size_t side, const Site& site, int64_t offset) {
  const Region& region = out.region;
  Value word = out.literal(Type::u32, 0);
  for (int byte = 0; byte < word_terms; ++byte) {
    TermValues known;
    const Value value =
        bits_of(out.term(region.terms[region.core_term()].operands[side],
                         site.moved(term_axis, site.indices[term_axis] + byte), known));
    word = word | ((value + value.like(offset)) & value.like(0xff)) << 8 * byte;
  }
  return word;
}

Lowered pack_blocks(const Region& region, const Target& target, const BlockSchedule& schedule) {
  PackingKernel out(region, target);
  const PackedBlocks packed(out, schedule, kernel::Buffer::Role::output);
  const Index& columns = out.iteration_space()[column_axis];
  const Index panel = out.grid_axis(ceil_div(columns, schedule.panel()));
  out.loop(out.iteration_space()[block_axis], [&](const Index& block) {
    for (int64_t vector = 0; vector < schedule.tile.vectors; ++vector) {
      const Index column = panel * schedule.panel() + vector * schedule.lanes;
      const Site site{
          {0, column, block, 0}, column_axis, out.count_at(columns, column, schedule.panel())};
      out.loop(schedule.steps(), [&](const Index& step) {
        const auto word = [&](int64_t half) {
          const Index first = (step * schedule.step_words + half) * word_terms;
          return word_of_bytes(out, 1, site.moved(term_axis, first), schedule.offset);
        };
        const Value low = word(0);
        out.store(packed.word(panel, block, step, vector),
                  schedule.step_words == 1 ? low : low | word(1) << 4);
      });
      for (const auto& [term, buffer] : packed.scales)
        out.store(packed.scale(buffer, panel, block, vector),
                  out.load(out.access(region.terms[term].which, site)));
    }
  });
  return out.packing();
}

class BlockKernel {
 public:
  BlockKernel(const Region& region, const Target& target, const BlockSchedule& schedule)
      : schedule_(schedule),
        tile_(schedule.tile),
        out_(region, target.vector_bytes, target.fuses),
        packed_(out_, schedule, kernel::Buffer::Role::input),
        lanes_(schedule.lanes),
        rows_(out_.iteration_space()[row_axis]),
        columns_(out_.iteration_space()[column_axis]),
        blocks_(out_.iteration_space()[block_axis]),
        product_(region.core_term()),
        sum_(std::ranges::find(region.terms, Op::reduce, &Term::op) - region.terms.begin()),
        products_(out_.reduction(product_, Order::ascending)),
        sums_(out_.reduction(sum_, Order::ascending)),
        first_panel_(out_.grid_axis(ceil_div(columns_, schedule.task_panels * schedule.panel())) *
                     schedule.task_panels),
        first_row_(out_.grid_axis(ceil_div(rows_, schedule.task_rows)) * schedule.task_rows),
        left_(out_.scratch(Type::u32,
                           {schedule.task_rows / tile_.rows, blocks_, tile_.rows,
                            schedule.dot_product == DotProduct::shorts ? 2 : 1, schedule.words()})),
        starts_(out_.scratch(Type::u32, {schedule.task_rows / tile_.rows, blocks_, tile_.rows})),
        results_(out_.scratch(region.working, {tile_.rows, schedule.panel()})) {}

  Lowered lower() {
    const Index bands = ceil_div(part_of(rows_, first_row_, schedule_.task_rows), tile_.rows);
    out_.loop(bands, [&](const Index& band) {
      out_.loop(tile_.rows, [&](const Index& i) {
        out_.loop(blocks_, [&](const Index& block) { pack_left(band, i, block); });
      });
    });
    const Index panels = ceil_div(columns_, schedule_.panel());
    out_.loop(part_of(panels, first_panel_, schedule_.task_panels), [&](const Index& panel) {
      out_.loop(bands, [&](const Index& band) {
        multiply(band, first_panel_ + panel);
        finish(band, first_panel_ + panel);
      });
    });
    return out_.lowered();
  }

 private:
  Value add_products(Value left, Value right, Value sum) {
    if (schedule_.dot_product == DotProduct::shorts) return add_shorts(left, right, sum);
    return out_.apply(schedule_.dot_product == DotProduct::bytes ? Operation::add_byte_products
                                                                 : Operation::add_byte_pairs,
                      Type::u32, {right, left, sum});
  }

  Value add_shorts(Value left, Value right, Value sum) {
    const auto as_signed = [](Value word) { return reinterpret(word, Type::i32); };
    return bits_of(out_.apply(Operation::add_pair_products, Type::i32,
                              {as_signed(left), as_signed(right), as_signed(sum)}));
  }

  /// A tile that hangs over the edge repeats the last row, and its sums are dropped.
  [[nodiscard]] Index row_at(const Index& band, const Index& i) const {
    const Index row = first_row_ + band * tile_.rows + i;
    return rows_.constant().value_or(1) % tile_.rows == 0 && rows_.constant() ? row
                                                                              : min(row, rows_ - 1);
  }

  [[nodiscard]] Site site_at(const Index& row, const Index& column, const Index& block) const {
    return {
        {row, column, block, 0}, column_axis, out_.count_at(columns_, column, schedule_.panel())};
  }

  /// With the value that each block's sums start from, which takes the offset's products off.
  void pack_left(const Index& band, const Index& i, const Index& block) {
    const Region& region = out_.region;
    const View& view = region.views[region.operand_view(0)];
    const bool is_stored =
        unchanged_type(region, 0) == Type::i8 && view.digits.empty() && view.shape[term_axis] != 1;
    const Site first{{row_at(band, i), 0, block, 0}};
    const Value offsets = out_.literal(Type::u32, schedule_.offset * 0x01010101);
    const Value total = out_.variable(offsets.like(0));
    const int64_t together = is_stored ? lanes_ : 1;
    out_.loop(ceil_div(schedule_.words(), together), [&](const Index& group) {
      const Index word = group * together;
      Site site = first.moved(term_axis, word * word_terms);
      Access place{left_, {band, block, i, 0, word}};
      Value words;
      if (is_stored) {
        site.lane_axis = term_axis;
        place.lane_axis = 4;
        place.count = part_of(schedule_.words(), word, lanes_);
        site.count = place.count * word_terms;
        Access bytes = out_.access(region.operand_view(0), site);
        bytes.width = lanes_ * word_terms;
        words = out_.define(Type::u32, {.operation = Operation::load, .access = bytes});
      } else {
        words = word_of_bytes(out_, 0, site, 0);
      }
      out_.assign(total,
                  out_.apply(Operation::add_byte_products, Type::u32, {offsets, words, total}));
      if (schedule_.dot_product != DotProduct::shorts) return out_.store(place, words);
      for (const int half : {0, 1}) {
        // The even bytes and then the odd ones, each with its sign in 16 bits.
        const Value bytes = (half == 0 ? words : words >> 8) & words.like(0x00ff00ff);
        const Value signs = bytes & words.like(0x00800080);
        place.indices[3] = half;
        out_.store(place, bytes | ((signs << 9) - (signs << 1)));
      }
    });
    out_.store({starts_, {band, block, i}}, -(is_stored ? lane_sum(total) : total));
  }

  void multiply(const Index& band, const Index& panel) {
    const Region& region = out_.region;
    const Accumulators sums(out_, tile_,
                            [&](int64_t, int64_t) { return out_.literal(region.working, 0); });
    std::vector<kernel::CarriedSum> carried;
    if (region.may_sum_more_than(longest_plain_product, region.iteration_space[block_axis],
                                 region.working))
      sums.for_each([&](int64_t, int64_t, Value sum) { carried.emplace_back(sum); });
    out_.loop(blocks_, [&](const Index& block) {
      add_block(sums, band, panel, block);
      if (carried.empty()) return;
      after_each_run(out_, block, terms_in_a_product_run,
                     [&] { std::ranges::for_each(carried, &kernel::CarriedSum::carry); });
    });
    std::ranges::for_each(carried, &kernel::CarriedSum::finish);
    sums.for_each([&](int64_t i, int64_t vector, Value sum) {
      out_.store({results_, {i, vector * lanes_}, 1, lanes_}, sum);
    });
  }

  [[nodiscard]] kernel::Terms terms_at(int reduction, const Index& band, const Index& panel,
                                       const Index& block, int64_t i, int64_t vector) const {
    return {
        reduction,
        {first_row_ + band * tile_.rows + i, panel * schedule_.panel() + vector * lanes_, block, 0},
        {1, lanes_, 1, 1}};
  }

  void add_step(const Accumulators& dots, const Index& band, const Index& panel, const Index& block,
                const Index& step) {
    constexpr int64_t bytes_ahead = 2048;
    std::vector<Value> words;
    for (int64_t vector = 0; vector < tile_.vectors; ++vector) {
      Access place = packed_.word(panel, block, step, vector);
      words.push_back(out_.load(place));
      place.indices.back() = place.indices.back() + bytes_ahead / word_terms;
      if (schedule_.rows <= tile_.rows && !schedule_.streams() &&
          vector * lanes_ * word_terms % line_bytes == 0)
        out_.prefetch(place);
    }
    const bool widens = schedule_.dot_product == DotProduct::shorts;
    const int parts = widens ? 2 : static_cast<int>(schedule_.step_words);
    const int64_t count = schedule_.step_words * word_terms / parts;
    for (int part = 0; part < parts; ++part) {
      const Access first{left_,
                         {band, block, 0, widens ? part : 0, widens ? step : step * parts + part}};
      dots.add_outer_product(
          [&](int64_t i) {
            Access place = first;
            place.indices[2] = i;
            return out_.load(place);
          },
          [&](int64_t vector) {
            const Value right = words[static_cast<size_t>(vector)];
            if (parts == 1) return right;
            return (part == 0 ? right : right >> (widens ? 8 : 4)) &
                   right.like(widens ? 0x00ff00ff : 0x0f0f0f0f);
          },
          [&](int64_t i, int64_t vector) {
            // Widened terms are counted in the order in which they are taken.
            kernel::Terms terms = terms_at(products_, band, panel, block, i, vector);
            terms.first[term_axis] = (step * parts + part) * count;
            terms.counts[term_axis] = count;
            return terms;
          });
    }
  }

  /// For each place in the tile.
  std::vector<Value> block_products(const Index& band, const Index& panel, const Index& block) {
    const auto start = [&](int64_t i, int64_t) { return out_.load({starts_, {band, block, i}}); };
    const auto add = std::bind_front(&BlockKernel::add_products, this);
    const bool has_halves = schedule_.dot_product == DotProduct::nibbles;
    const Accumulators dots(out_, tile_, start, add);
    std::vector<Value> products;
    dots.for_each([&](int64_t, int64_t, Value dot) { products.push_back(dot); });
    constexpr int64_t most_unrolled = 8;
    const int64_t together =
        std::gcd(schedule_.steps(), has_halves ? products_in_a_short / word_terms : most_unrolled);
    out_.loop(schedule_.steps() / together, [&](const Index& group) {
      const Accumulators halves =
          has_halves
              ? Accumulators(
                    out_, tile_, [&](int64_t, int64_t) { return out_.literal(Type::u32, 0); }, add)
              : dots;
      for (int64_t step = 0; step < together; ++step)
        add_step(halves, band, panel, block, group * together + step);
      if (!has_halves) return;
      auto dot = products.begin();
      halves.for_each([&](int64_t, int64_t, Value pair) {
        out_.assign(*dot, add_shorts(pair, pair.like(0x00010001), *dot));
        ++dot;
      });
    });
    return products;
  }

  void add_block(const Accumulators& sums, const Index& band, const Index& panel,
                 const Index& block) {
    const Region& region = out_.region;
    const std::vector<Value> products = block_products(band, panel, block);
    const size_t summand = region.terms[sum_].operands[0];
    const Term& last = region.terms[summand];
    const bool fuses = last.op == Op::elementwise && last.node->primitive() == Primitive::mul;
    sums.for_each([&](int64_t i, int64_t vector, Value sum) {
      TermValues known = {
          {product_,
           reinterpret(products[static_cast<size_t>(i * tile_.vectors + vector)], Type::i32)}};
      for (const auto& [term, buffer] : packed_.scales) {
        known[term] = kernel::cast(out_.load(packed_.scale(buffer, panel, block, vector)),
                                   out_.computed(region.views[region.terms[term].which].type));
      }
      const Site site =
          site_at(row_at(band, i), panel * schedule_.panel() + vector * lanes_, block);
      const Value first = out_.term(fuses ? last.operands[0] : summand, site, known);
      out_.assign(
          sum,
          fuses ? multiply_add(first, out_.term(last.operands[1], site, known), sum) : sum + first,
          terms_at(sums_, band, panel, block, i, vector));
    });
  }

  void finish(const Index& band, const Index& panel) {
    const Index row = first_row_ + band * tile_.rows;
    const Index column = panel * schedule_.panel();
    out_.loop(part_of(rows_, row, tile_.rows), [&](const Index& i) {
      out_.loop(
          ceil_div(part_of(columns_, column, schedule_.panel()), lanes_), [&](const Index& vector) {
            const Site site = site_at(row + i, column + vector * lanes_, 0);
            TermValues known = {{sum_, out_.load({results_, {i, vector * lanes_}, 1, lanes_})}};
            out_.write(site, out_.term(out_.region.terms.size() - 1, site, known));
          });
    });
  }

  const BlockSchedule& schedule_;
  RegisterTile tile_;
  Lowering out_;
  PackedBlocks packed_;
  int64_t lanes_;
  Index rows_, columns_, blocks_;
  size_t product_, sum_;  ///< Terms.
  int products_, sums_;   ///< Their reductions.
  Index first_panel_, first_row_;
  int left_, starts_, results_;
};

}  // namespace

std::vector<Rule> block_matmul_rules(const Target& target) {
  return {{declare("cpu.matmul.blocks", {Pattern::block_matmul}),
           [&target](const Region& region, const DimValues& typical) {
             constexpr double terms_in_a_step = 3;
             return elements(region.iteration_space, typical) / terms_in_a_step /
                        lanes_of(region, target) * seconds_per_vector_step +
                    memory_seconds(region, typical);
           },
           [&target](const Region& region, const DimValues& typical) {
             const BlockSchedule schedule(region, target, typical);
             return in_order({pack_blocks(region, target, schedule),
                              BlockKernel(region, target, schedule).lower()});
           }}};
}

}  // namespace assay::cpu
