// Each element of an output is written once, and each term of a reduction is taken once.
// Both say that some boxes, over all their runs, tile a space.
#include <algorithm>
#include <set>
#include <span>

#include "kernel/ir/ranges.h"
#include "kernel/verifier/merging.h"
#include "kernel/verifier/queries.h"
#include "support/error.h"

namespace assay::kernel {
namespace {

/// The claims are about kernels that do not stop with a fault, whatever the data: a symbol that the
/// data chooses makes no run of its own, and is left free for the solver to abuse.
Footprint whatever_the_data(Footprint box) {
  std::erase_if(box.scopes, [](const Binder& scope) { return scope.kind == Binder::Kind::data; });
  return box;
}

/// Whether it runs is for the data to say.
bool is_conditional(const StatementSite& site) {
  return std::any_of(site.path.begin(), site.path.end() - 1, [](const StatementPosition& around) {
    const auto* branch = std::get_if<Branch>(&around.statement().what);
    return branch != nullptr && branch->condition;
  });
}

/// The first axis along which the symbol moves the box forward, and how far; else a step of 0.
std::pair<size_t, int64_t> step_of(const Footprint& box, int symbol) {
  for (size_t axis = 0; axis < box.first.size(); ++axis) {
    if (const int64_t step = box.first[axis].coefficient(symbol); step > 0) return {axis, step};
  }
  return {0, 0};
}

/// For the first of the symbols that are still `open`.
IntegerTerm witness(const Instance& instance, const Footprint& box, std::span<const Binder> open) {
  const auto [axis, step] = step_of(box, open.front().symbol);
  if (step == 0) return instance.term(*open.front().bound - 1);
  Index known;
  for (const Size::Term& part : box.first[axis].terms()) {
    const Index piece(part);
    if (std::ranges::none_of(open, [&](const Binder& each) { return piece.mentions(each.symbol); }))
      known = known + piece;
  }
  return quotient(element(axis) - instance.term(known), step);
}

/// Like Instance::touches, for symbols worked out from the element as digits are, the largest step
/// first. This guess is not trusted: a bad one can only fail to show that the element is touched.
Formula touches_by_witness(const Instance& instance, const Footprint& box) {
  Binders order = box.scopes;
  std::erase_if(order, [](const Binder& scope) { return scope.kind == Binder::Kind::branch; });
  std::ranges::stable_sort(order, std::greater(),
                           [&](const Binder& scope) { return step_of(box, scope.symbol).second; });
  Formula formula = instance.touches(box);
  for (size_t depth = order.size(); depth-- > 0;) {
    formula = substituted(instance.name(order[depth].symbol),
                          witness(instance, box, std::span(order).subspan(depth)), formula);
  }
  return formula;
}

Formula touched_twice(const Kernel& kernel, const std::vector<Footprint>& boxes) {
  const Instance one(kernel, 'a');
  const Instance other(kernel, 'b');
  std::vector<Formula> clashes;
  for (size_t i = 0; i < boxes.size(); ++i) {
    std::vector<Formula> others = {
        all_of({other.touches(boxes[i]), negation(one.agrees(other, boxes[i].scopes))})};
    for (size_t j = i + 1; j < boxes.size(); ++j) others.push_back(other.touches(boxes[j]));
    clashes.push_back(all_of({one.touches(boxes[i]), any_of(others)}));
  }
  return any_of(clashes);
}

Formula untouched(const Instance& instance, const std::vector<Footprint>& boxes) {
  std::vector<Formula> facts;
  facts.reserve(boxes.size());
  for (const Footprint& box : boxes) facts.push_back(negation(touches_by_witness(instance, box)));
  return all_of(facts);
}

/// Along every axis but `skipped`.
Formula is_within(const Instance& instance, const Shape& shape,
                  std::optional<size_t> skipped = {}) {
  std::vector<Formula> facts;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (axis != skipped)
      facts.push_back(is_in(element(axis), integer(0), instance.term(shape[axis])));
  }
  return all_of(facts);
}

void add_output_queries(const AccessAnalysis& analysis, size_t number, Queries& queries) {
  std::vector<Footprint> stores;
  for (const MemoryAccess& use : analysis.accesses) {
    if (use.kind != MemoryAccess::Kind::read && static_cast<size_t>(use.access->buffer) == number)
      stores.push_back(whatever_the_data(analysis.footprint_of(use)));
  }
  stores = merged(stores, analysis.kernel.symbol_count);
  const Instance instance(analysis.kernel, 'a');
  queries.push_back(
      {Claim::written_once, "an element is written twice", touched_twice(analysis.kernel, stores)});
  queries.push_back({Claim::written_once, "no write is found for an element",
                     all_of({is_within(instance, analysis.kernel.buffers[number].shape),
                             untouched(instance, stores)})});
}

class Takes {
 public:
  std::vector<std::vector<Footprint>> by_reduction;
  /// A statement says that it takes one term, and computes with another that it loaded.
  bool any_mislabelled = false;
  bool any_skipped = false;  ///< In a reduction that does not say that it skips.

  explicit Takes(const AccessAnalysis& analysis)
      : by_reduction(analysis.kernel.reductions.size()),
        kernel_(analysis.kernel),
        last_of_group_(remainder(kernel_.thread(), group_threads) - (group_threads - 1)) {
    for (const StatementSite& site : analysis.sites) {
      if (const auto* define = site.as<Define>()) definitions_[define->value] = define;
      add(site, site.as<Assign>());
      add(site, site.as<Store>());
      add(site, site.as<AtomicAdd>());
      if (const auto* product = site.as<MultiplyFragments>()) {
        for (const Terms& terms : product->terms) add(site, terms);
      }
      if (const auto* product = site.as<MultiplyTiles>()) {
        // One thread stands for its group.
        StatementSite once = site;
        once.scopes.push_back({Binder::Kind::branch, -1, &last_of_group_});
        add(once, product->terms);
      }
    }
  }

 private:
  void add(const StatementSite& site, const Terms& terms) {
    const ReductionDomain& reduction = kernel_.reductions.at(static_cast<size_t>(terms.reduction));
    any_skipped = any_skipped || (!reduction.skips && is_conditional(site));
    by_reduction[static_cast<size_t>(terms.reduction)].push_back(
        whatever_the_data({site.scopes, terms.first, terms.counts}));
  }

  template <class What>
  void add(const StatementSite& site, const What* statement) {
    if (statement == nullptr || !statement->terms) return;
    add(site, *statement->terms);
    const ReductionDomain& reduction =
        kernel_.reductions[static_cast<size_t>(statement->terms->reduction)];
    std::set<int> open = {statement->value};
    while (!open.empty()) {
      const Define& define = *definitions_.at(open.extract(std::prev(open.end())).value());
      if (define.operation != Operation::variable)
        open.insert(define.operands.begin(), define.operands.end());
      const auto source = reduction.sources.find(define.access.buffer);
      if (define.operation == Operation::load && source != reduction.sources.end() &&
          define.access.indices[source->second] != statement->terms->first[reduction.axis])
        any_mislabelled = true;
    }
  }

  const Kernel& kernel_;
  Index last_of_group_;
  std::map<int, const Define*> definitions_;
};

void add_reduction_queries(const Kernel& kernel, const ReductionDomain& reduction,
                           const std::vector<Footprint>& takes, Queries& queries) {
  const Instance instance(kernel, 'a');
  Formula exists = is_within(instance, reduction.shape);
  if (const auto& triangle = reduction.triangle) {
    exists = all_of({exists, element(triangle->axis) <= sum_of({element(triangle->limit),
                                                                instance.term(triangle->offset)})});
  }
  const auto add = [&](std::string_view what, const std::vector<Formula>& facts) {
    queries.push_back(
        {Claim::terms_taken_once, fmt::format("{} {}", reduction.name, what), all_of(facts)});
  };
  add("takes a term twice", {exists, touched_twice(kernel, takes)});
  add("may leave a term out", {exists, untouched(instance, takes)});
  if (reduction.padded) return;
  std::vector<Formula> taken;
  taken.reserve(takes.size());
  for (const Footprint& box : takes) taken.push_back(instance.touches(box));
  add("takes a term from beyond its end",
      {is_within(instance, reduction.shape, reduction.axis), negation(exists), any_of(taken)});
}

}  // namespace

Queries coverage_queries(const AccessAnalysis& analysis) {
  const Kernel& kernel = analysis.kernel;
  const Takes takes(analysis);
  const bool may_not_write = std::ranges::any_of(analysis.accesses, [&](const MemoryAccess& use) {
    return use.kind != MemoryAccess::Kind::read && is_conditional(*use.site) &&
           analysis.buffer(*use.access).role != Buffer::Role::scratch;
  });
  Queries queries = {{Claim::written_once, "a write depends on the data", truth(may_not_write)},
                     {Claim::terms_taken_once, "the data decides whether a term is taken",
                      truth(takes.any_skipped)},
                     {Claim::terms_taken_once, "a reduction loads another term than it takes",
                      truth(takes.any_mislabelled)}};
  for (size_t number = 0; number < kernel.buffers.size(); ++number) {
    if (kernel.buffers[number].role == Buffer::Role::output)
      add_output_queries(analysis, number, queries);
  }
  for (size_t number = 0; number < kernel.reductions.size(); ++number)
    add_reduction_queries(kernel, kernel.reductions[number],
                          merged(takes.by_reduction[number], kernel.symbol_count), queries);
  return queries;
}

}  // namespace assay::kernel
