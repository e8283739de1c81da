#include "kernel/verifier/merging.h"

#include <algorithm>
#include <set>
#include <utility>

#include "domains/tensor/tensor.h"

namespace assay::kernel {
namespace {

constexpr int64_t most_points = 1 << 16;

/// A box as a corner, and the constant offsets from it that some of its symbols give it in turn.
struct Scattered {
  Binders scopes;  ///< The others.
  Shape corner;
  std::vector<Extents> offsets;
};

bool is_under_a_quotient(const Shape& first, int symbol) {
  return std::ranges::any_of(first, [&](const Index& index) {
    return (index - Index::symbol(symbol) * index.coefficient(symbol)).mentions(symbol);
  });
}

/// Threads and unrolled loops that place the box by quotients, and matter to nothing else.
bool can_be_listed(const Footprint& box, const Binder& scope) {
  const auto mentions = [&](const Index& index) { return index.mentions(scope.symbol); };
  return (scope.kind == Binder::Kind::thread || scope.kind == Binder::Kind::unrolled) &&
         scope.bound->constant() > 0 && is_under_a_quotient(box.first, scope.symbol) &&
         std::ranges::none_of(box.counts, mentions) &&
         std::ranges::none_of(box.scopes,
                              [&](const Binder& each) { return mentions(*each.bound); });
}

/// Nothing if a term mixes the listed symbols with others.
std::optional<Scattered> scattered(const Footprint& box, bool lists, int symbol_count) {
  Scattered made;
  Binders listed;
  Extents extents;
  for (const Binder& scope : box.scopes)
    (lists && can_be_listed(box, scope) ? listed : made.scopes).push_back(scope);
  for (const Binder& scope : listed) extents.push_back(*scope.bound->constant());
  if (element_count(extents) > most_points) return std::nullopt;
  Shape small;
  for (const Index& index : box.first) {
    Index& own = small.emplace_back();
    for (const Size::Term& term : index.terms()) {
      const Index piece(term);
      const auto is_in_term = [&](const Binder& scope) { return piece.mentions(scope.symbol); };
      if (!term.factors.empty() && std::ranges::none_of(listed, is_in_term)) continue;
      for (int symbol = 0; symbol < symbol_count; ++symbol) {
        if (piece.mentions(symbol) && std::ranges::count(listed, symbol, &Binder::symbol) == 0)
          return std::nullopt;
      }
      own = own + piece;
    }
    made.corner.push_back(index - own);
  }
  Extents symbols(static_cast<size_t>(symbol_count));
  for (int64_t point = 0; point < element_count(extents); ++point) {
    const Extents values = indices_of(point, extents);
    for (size_t i = 0; i < listed.size(); ++i)
      symbols[static_cast<size_t>(listed[i].symbol)] = values[i];
    made.offsets.push_back(evaluate(small, symbols));
  }
  return made;
}

/// The one box that copies of `box` at these offsets make, if they leave no gap and no overlap.
std::optional<Footprint> tiled(Footprint box, const std::vector<Extents>& offsets) {
  size_t cells = 1;
  for (size_t axis = 0; axis < box.first.size(); ++axis) {
    std::set<int64_t> starts;
    for (const Extents& offset : offsets) starts.insert(offset[axis]);
    const int64_t step = box.counts[axis].constant().value_or(0);
    int64_t expected = *starts.begin();
    for (const int64_t start : starts) {
      if (start != std::exchange(expected, expected + step)) return std::nullopt;
    }
    box.first[axis] = box.first[axis] + *starts.begin();
    box.counts[axis] = box.counts[axis] * std::ssize(starts);
    cells *= starts.size();
  }
  const bool once =
      cells == offsets.size() && std::set(offsets.begin(), offsets.end()).size() == cells;
  return once ? std::optional(box) : std::nullopt;
}

}  // namespace

std::vector<Footprint> merged(const std::vector<Footprint>& boxes, int symbol_count) {
  struct Family {
    Footprint cell;
    std::vector<Extents> offsets;
    std::vector<Footprint> members;
  };
  std::vector<Family> families;
  for (const Footprint& box : boxes) {
    auto spread = scattered(box, true, symbol_count);
    if (!spread) spread = scattered(box, false, symbol_count);
    auto family = std::ranges::find_if(families, [&](const Family& each) {
      return each.cell.scopes == spread->scopes && each.cell.first == spread->corner &&
             each.cell.counts == box.counts;
    });
    if (family == families.end())
      family = families.insert(family, {Footprint{spread->scopes, spread->corner, box.counts}});
    family->offsets.insert(family->offsets.end(), spread->offsets.begin(), spread->offsets.end());
    family->members.push_back(box);
  }
  std::vector<Footprint> result;
  for (const Family& family : families) {
    if (const auto whole = tiled(family.cell, family.offsets)) {
      result.push_back(*whole);
    } else {
      result.insert(result.end(), family.members.begin(), family.members.end());
    }
  }
  return result;
}

}  // namespace assay::kernel
