#include "kernel/verifier/timeline.h"

#include <algorithm>

namespace assay::kernel {
namespace {

const Loop* loop_at(const StatementPosition& position) {
  return std::get_if<Loop>(&position.statement().what);
}

bool synchronises(const Statement& statement) {
  const auto* loop = std::get_if<Loop>(&statement.what);
  const auto* branch = std::get_if<Branch>(&statement.what);
  if (loop == nullptr && branch == nullptr)
    return std::holds_alternative<Synchronise>(statement.what);
  return std::ranges::any_of(loop != nullptr ? loop->body : branch->body, synchronises);
}

/// A lower bound on how many statements of some kinds run. No term of it is negative.
class Count {
 public:
  explicit Count(const Synchronisations& kinds) : kinds_(kinds) {}

  /// The statements [first, last) of a block, whole.
  void add(const Block& block, size_t first, size_t last, const Instance& instance) {
    for (size_t at = first; at < last; ++at) {
      const auto& what = block[at].what;
      if (const auto* synchronise = std::get_if<Synchronise>(&what)) {
        certain_ += kinds_.contains(synchronise->kind) ? 1 : 0;
      } else if (const auto* loop = std::get_if<Loop>(&what)) {
        add_rounds(*loop, instance, instance.term(max(loop->extent, 0)));
      } else if (const auto* branch = std::get_if<Branch>(&what)) {
        const Count inner = of(branch->body, instance);
        if (inner.certain_ > 0 || !inner.terms_.empty())
          terms_.push_back(
              if_else(instance.not_negative(branch->slack), inner.total(), integer(0)));
      }
    }
  }

  /// Only what runs in every round counts.
  void add_rounds(const Loop& loop, const Instance& instance, const IntegerTerm& rounds) {
    if (const int64_t each = of(loop.body, instance).certain_; each > 0)
      terms_.push_back(each * rounds);
  }

  /// What is left after the moment, or has run before it, of the statement at this depth of its
  /// path. Without `rounds`, of that statement's present round only.
  void add_part(const Moment& moment, size_t depth, bool after, bool rounds) {
    if (depth + 1 == moment.path.size()) return;
    const Instance& instance = moment.instance;
    if (const Loop* loop = loop_at(moment.path[depth]); loop != nullptr && rounds) {
      const Index round = Index::symbol(loop->symbol);
      add_rounds(*loop, instance, instance.term(after ? loop->extent - 1 - round : round));
    }
    const auto& [block, place] = moment.path[depth + 1];
    add(*block, after ? place + 1 : 0, after ? block->size() : place, instance);
    add_part(moment, depth + 1, after, true);
  }

  [[nodiscard]] Formula reaches(int64_t count) const {
    if (certain_ >= count) return truth(true);
    return terms_.empty() ? truth(false) : total() >= integer(count);
  }

 private:
  [[nodiscard]] Count of(const Block& block, const Instance& instance) const {
    Count inner(kinds_);
    inner.add(block, 0, block.size(), instance);
    return inner;
  }

  [[nodiscard]] IntegerTerm total() const {
    std::vector<IntegerTerm> all = terms_;
    all.insert(all.begin(), integer(certain_));
    return sum_of(all);
  }

  const Synchronisations& kinds_;
  int64_t certain_ = 0;
  std::vector<IntegerTerm> terms_;
};

}  // namespace

std::vector<StatementPosition> stretch_of(const std::vector<StatementPosition>& path) {
  std::vector<StatementPosition> stretch;
  for (const StatementPosition& position : path) {
    stretch.push_back(position);
    if (!synchronises(position.statement())) break;
  }
  auto& [block, place] = stretch.back();
  while (place > 0 && !synchronises((*block)[place - 1])) --place;
  return stretch;
}

Formula lie_between(const Moment& first, const Moment& second, const Synchronisations& kinds,
                    int64_t count) {
  std::vector<Formula> cases;
  Formula same_rounds = truth(true);
  size_t depth = 0;
  // They may part at any loop that they share, or else at two statements of one block.
  for (; first.path[depth] == second.path[depth] && depth + 1 < first.path.size(); ++depth) {
    const Loop* loop = loop_at(first.path[depth]);
    if (loop == nullptr) continue;
    const IntegerTerm early = integer(first.instance.name(loop->symbol));
    const IntegerTerm late = integer(second.instance.name(loop->symbol));
    Count between(kinds);
    between.add_part(first, depth, true, false);
    between.add_rounds(*loop, first.instance, late - early - integer(1));
    between.add_part(second, depth, false, false);
    cases.push_back(all_of({same_rounds, early < late, between.reaches(count)}));
    same_rounds = all_of({same_rounds, equal(early, late)});
  }
  const auto& [block, place] = first.path[depth];
  if (place <= second.path[depth].place) {
    Count between(kinds);
    between.add_part(first, depth, true, true);
    between.add(*block, place + 1, second.path[depth].place, first.instance);
    between.add_part(second, depth, false, true);
    cases.push_back(all_of({same_rounds, between.reaches(count)}));
  }
  return any_of(cases);
}

}  // namespace assay::kernel
