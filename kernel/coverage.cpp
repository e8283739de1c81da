// Each element of an output is written once, and each term of a reduction is taken once.
// Both say that some boxes, over all their runs, tile a space.
#include <algorithm>
#include <span>

#include "kernel/merging.h"
#include "kernel/queries.h"
#include "support/error.h"

namespace assay::kernel {
namespace {

/// The claims are about kernels that do not stop with a fault, whatever the data: a symbol that the
/// data chooses makes no run of its own, and is left free for the solver to abuse.
Box whatever_the_data(Box box) {
  std::erase_if(box.scopes, [](const Scope& scope) { return scope.kind == Scope::Kind::data; });
  return box;
}

/// Whether it runs is for the data to say.
bool is_conditional(const Site& site) {
  return std::any_of(site.path.begin(), site.path.end() - 1, [](const Position& around) {
    const auto* branch = std::get_if<Branch>(&around.statement().what);
    return branch != nullptr && branch->condition;
  });
}

/// The first axis along which the symbol moves the box forward, and how far; else a step of 0.
std::pair<size_t, int64_t> step_of(const Box& box, int symbol) {
  for (size_t axis = 0; axis < box.first.size(); ++axis) {
    if (const int64_t step = box.first[axis].coefficient(symbol); step > 0) return {axis, step};
  }
  return {0, 0};
}

/// For the first of the symbols that are still `open`.
std::string witness(const Run& run, const Box& box, std::span<const Scope> open) {
  const auto [axis, step] = step_of(box, open.front().symbol);
  if (step == 0) return run.term(*open.front().bound - 1);
  Index known;
  for (const Size::Term& part : box.first[axis].terms()) {
    const Index piece(part);
    if (std::ranges::none_of(open, [&](const Scope& each) { return piece.mentions(each.symbol); }))
      known = known + piece;
  }
  return fmt::format("(div (- {} {}) {})", element(axis), run.term(known), step);
}

/// Like Run::touches, for symbols worked out from the element as digits are, the largest step
/// first. This guess is not trusted: a bad one can only fail to show that the element is touched.
Formula touches_by_witness(const Run& run, const Box& box) {
  Scopes order = box.scopes;
  std::erase_if(order, [](const Scope& scope) { return scope.kind == Scope::Kind::branch; });
  std::ranges::stable_sort(order, std::greater(),
                           [&](const Scope& scope) { return step_of(box, scope.symbol).second; });
  Formula formula = run.touches(box);
  for (size_t depth = order.size(); depth-- > 0;) {
    formula = fmt::format("(let (({} {})) {})", run.name(order[depth].symbol),
                          witness(run, box, std::span(order).subspan(depth)), formula);
  }
  return formula;
}

Formula touched_twice(const Kernel& kernel, const std::vector<Box>& boxes) {
  const Run one(kernel, 'a');
  const Run other(kernel, 'b');
  std::vector<Formula> clashes;
  for (size_t i = 0; i < boxes.size(); ++i) {
    std::vector<Formula> others = {
        all_of({other.touches(boxes[i]), negation(one.agrees(other, boxes[i].scopes))})};
    for (size_t j = i + 1; j < boxes.size(); ++j) others.push_back(other.touches(boxes[j]));
    clashes.push_back(all_of({one.touches(boxes[i]), any_of(others)}));
  }
  return any_of(clashes);
}

Formula untouched(const Run& run, const std::vector<Box>& boxes) {
  std::vector<Formula> facts;
  facts.reserve(boxes.size());
  for (const Box& box : boxes) facts.push_back(negation(touches_by_witness(run, box)));
  return all_of(facts);
}

/// Along every axis but `skipped`.
Formula is_within(const Run& run, const Shape& shape, std::optional<size_t> skipped = {}) {
  std::vector<Formula> facts;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (axis != skipped)
      facts.push_back(
          fmt::format("(and (<= 0 {0}) (< {0} {1}))", element(axis), run.term(shape[axis])));
  }
  return all_of(facts);
}

void add_output_queries(const Survey& survey, size_t number, Queries& queries) {
  std::vector<Box> stores;
  for (const Touch& touch : survey.touches) {
    if (touch.kind != Touch::Kind::read && static_cast<size_t>(touch.access->buffer) == number)
      stores.push_back(whatever_the_data(survey.box_of(touch)));
  }
  stores = merged(stores, survey.kernel.symbol_count);
  const Run run(survey.kernel, 'a');
  queries.push_back(
      {Claim::written_once, "an element is written twice", touched_twice(survey.kernel, stores)});
  queries.push_back(
      {Claim::written_once, "no write is found for an element",
       all_of({is_within(run, survey.kernel.buffers[number].shape), untouched(run, stores)})});
}

class Takes {
 public:
  std::vector<std::vector<Box>> by_fold;
  /// A statement says that it takes one term, and computes with another that it loaded.
  bool any_mislabelled = false;
  bool any_skipped = false;  ///< In a fold that does not say that it skips.

  explicit Takes(const Survey& survey)
      : by_fold(survey.kernel.folds.size()), kernel_(survey.kernel) {
    for (const Site& site : survey.sites) {
      if (const auto* define = site.as<Define>()) definitions_[define->value] = define;
      add(site, site.as<Assign>());
      add(site, site.as<Store>());
      add(site, site.as<AtomicAdd>());
      if (const auto* product = site.as<MultiplyFragments>()) {
        for (const Terms& terms : product->terms) add(site, terms);
      }
    }
  }

 private:
  void add(const Site& site, const Terms& terms) {
    const Fold& fold = kernel_.folds.at(static_cast<size_t>(terms.fold));
    const size_t rank = fold.shape.size();
    any_skipped = any_skipped || (!fold.skips && is_conditional(site));
    ensure(terms.first.size() == rank && terms.counts.size() == rank, "one index for each axis");
    by_fold[static_cast<size_t>(terms.fold)].push_back(
        whatever_the_data({site.scopes, terms.first, terms.counts}));
  }

  template <class What>
  void add(const Site& site, const What* statement) {
    if (statement == nullptr || !statement->terms) return;
    add(site, *statement->terms);
    const Fold& fold = kernel_.folds[static_cast<size_t>(statement->terms->fold)];
    std::set<int> open = {statement->value};
    while (!open.empty()) {
      const Define& define = *definitions_.at(open.extract(std::prev(open.end())).value());
      if (define.operation != Operation::variable)
        open.insert(define.operands.begin(), define.operands.end());
      const auto source = fold.sources.find(define.access.buffer);
      if (define.operation == Operation::load && source != fold.sources.end() &&
          define.access.indices[source->second] != statement->terms->first[fold.axis])
        any_mislabelled = true;
    }
  }

  const Kernel& kernel_;
  std::map<int, const Define*> definitions_;
};

void add_fold_queries(const Kernel& kernel, const Fold& fold, const std::vector<Box>& takes,
                      Queries& queries) {
  const Run run(kernel, 'a');
  Formula exists = is_within(run, fold.shape);
  if (const auto& triangle = fold.triangle) {
    exists = all_of({exists, fmt::format("(<= {} (+ {} {}))", element(triangle->axis),
                                         element(triangle->limit), run.term(triangle->offset))});
  }
  const auto add = [&](std::string_view what, const std::vector<Formula>& facts) {
    queries.push_back(
        {Claim::terms_taken_once, fmt::format("{} {}", fold.name, what), all_of(facts)});
  };
  add("takes a term twice", {exists, touched_twice(kernel, takes)});
  add("may leave a term out", {exists, untouched(run, takes)});
  if (fold.padded) return;
  std::vector<Formula> taken;
  taken.reserve(takes.size());
  for (const Box& box : takes) taken.push_back(run.touches(box));
  add("takes a term from beyond its end",
      {is_within(run, fold.shape, fold.axis), negation(exists), any_of(taken)});
}

}  // namespace

Queries coverage_queries(const Survey& survey) {
  const Kernel& kernel = survey.kernel;
  const Takes takes(survey);
  const bool may_not_write = std::ranges::any_of(survey.touches, [&](const Touch& touch) {
    return touch.kind != Touch::Kind::read && is_conditional(*touch.site) &&
           survey.buffer(*touch.access).role != Buffer::Role::scratch;
  });
  Queries queries = {
      {Claim::written_once, "a write depends on the data", may_not_write ? always : never},
      {Claim::terms_taken_once, "the data decides whether a term is taken",
       takes.any_skipped ? always : never},
      {Claim::terms_taken_once, "a reduction loads another term than it takes",
       takes.any_mislabelled ? always : never}};
  for (size_t number = 0; number < kernel.buffers.size(); ++number) {
    if (kernel.buffers[number].role == Buffer::Role::output)
      add_output_queries(survey, number, queries);
  }
  for (size_t number = 0; number < kernel.folds.size(); ++number)
    add_fold_queries(kernel, kernel.folds[number],
                     merged(takes.by_fold[number], kernel.symbol_count), queries);
  return queries;
}

}  // namespace assay::kernel
