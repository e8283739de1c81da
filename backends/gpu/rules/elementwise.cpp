// Fused elementwise chains. A thread takes one vector, and its neighbours take the next ones. Where
// a view runs across the result's rows, a square of it is transposed in shared memory.
#include "backends/gpu/rules/rules.h"

namespace assay::gpu {
namespace {

constexpr int64_t square_side = 32;
constexpr int64_t rows_at_once = 8;
/// Further views that run across are read as they lie.
constexpr size_t most_squares = 4;

Lowered lower_elementwise(const Region& region, const Machine& machine, const DimValues& typical) {
  BlockLowering out(region, machine);
  const int64_t width = vector_width(region);
  out.for_each_vector(out.iteration_space(), evaluate(region.iteration_space, typical),
                      best_axis(region.iteration_space.size(), region, machine, typical), width,
                      [&](const Site& site) { out.finish_vector(site, width); });
  return out.lowered();
}

Lowered lower_transpose(const Region& region, const Machine& machine) {
  BlockLowering out(region, machine);
  const Crossing crossing = *crossing_of(region);
  const Shape& iteration_space = out.iteration_space();
  Site corner;
  for (size_t axis = 0; axis < iteration_space.size(); ++axis) {
    const int64_t span = axis == crossing.along || axis == crossing.across ? square_side : 1;
    corner.indices.push_back(out.grid_axis(ceil_div(iteration_space[axis], span)) * span);
  }
  const Index first_row = out.thread_axis(rows_at_once);
  const Index column = out.thread_axis(square_side);
  // Walks the square with neighbouring threads on `fast`.
  const auto walk = [&](size_t slow, size_t fast,
                        const std::function<void(const Site&, const Index& row)>& body) {
    out.unrolled(square_side / rows_at_once, [&](const Index& step) {
      const Index row = step * rows_at_once + first_row;
      const Site site =
          corner.moved(slow, corner.indices[slow] + row).moved(fast, corner.indices[fast] + column);
      out.when(min(iteration_space[slow] - site.indices[slow],
                   iteration_space[fast] - site.indices[fast]) -
                   1,
               [&] { body(site, row); });
    });
  };

  std::map<size_t, int> squares;
  for (size_t at = 0; at < region.terms.size() && squares.size() < most_squares; ++at) {
    const Term& term = region.terms[at];
    if (term.op != Op::input || !crossing.is_made_by(region.views[term.which])) continue;
    // The extra column puts each row's start in a bank of its own.
    const int square = squares[at] =
        out.shared(word_type(out.computed(term.type)), {square_side, square_side + 1});
    walk(crossing.along, crossing.across, [&](const Site& site, const Index& row) {
      out.put(square, {row, column}, out.read(term.which, site));
    });
  }
  out.barrier();
  walk(crossing.across, crossing.along, [&](const Site& site, const Index& row) {
    TermValues known;
    for (const auto& [at, square] : squares)
      known[at] = convert(out.get(square, {column, row}), out.computed(region.terms[at].type));
    out.write(site, out.term(region.terms.size() - 1, site, known));
  });
  return out.lowered();
}

}  // namespace

std::vector<Rule> elementwise_rules(const Machine& machine) {
  return {{reproducing(declare(machine.backend + ".elementwise", {Pattern::elementwise})),
           [&machine](const Region& region, const DimValues& typical) {
             return launch_seconds +
                    memory_seconds(
                        region, best_axis(region.iteration_space.size(), region, machine, typical),
                        machine, typical);
           },
           [&machine](const Region& region, const DimValues& typical) {
             return lower_elementwise(region, machine, typical);
           }},
          {reproducing(
               declare(machine.backend + ".transpose", {Pattern::elementwise}, Layouts::crossed)),
           [&machine](const Region& region, const DimValues& typical) {
             const Crossing crossing = *crossing_of(region);
             Shape padded = region.iteration_space;
             for (const size_t axis : {crossing.along, crossing.across})
               padded[axis] = ceil_div(padded[axis], square_side) * square_side;
             return launch_seconds + memory_seconds(region, machine, typical) *
                                         elements(padded, typical) /
                                         std::max(elements(region.iteration_space, typical), 1.0);
           },
           [&machine](const Region& region, const DimValues&) {
             return lower_transpose(region, machine);
           }}};
}

}  // namespace assay::gpu
