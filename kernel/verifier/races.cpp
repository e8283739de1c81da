// All threads reach each barrier together, and no two touch one element unless a barrier parts
// them. An asynchronous copy goes on until an `await` covers it, even for the thread that began it.
// docs/internals/race-proof.md argues that these queries suffice.
#include <algorithm>
#include <span>
#include <utility>

#include "kernel/verifier/queries.h"
#include "kernel/verifier/timeline.h"
#include "support/error.h"

namespace assay::kernel {
namespace {

using Kind = Synchronise::Kind;
using Role = Buffer::Role;

/// What holds of two threads, in the instances a and b.
struct Pair {
  explicit Pair(const AccessAnalysis& analysis)
      : one(analysis.kernel, 'a'),
        other(analysis.kernel, 'b'),
        same_task(one.agrees(other, only(Binder::Kind::task, analysis.grid))),
        same_thread(one.agrees(other, only(Binder::Kind::thread, analysis.grid))),
        same_wave(equal(one.term(wave_of(analysis.kernel)), other.term(wave_of(analysis.kernel)))) {
  }

  static Index wave_of(const Kernel& kernel) { return floor_div(kernel.thread(), kernel.wave); }

  Instance one, other;
  Formula same_task, same_thread, same_wave;
};

/// Whether all threads of the task, or of a wave, must run the statement together.
std::optional<Kind> barrier_at(const StatementSite& site) {
  if (const auto* synchronise = site.as<Synchronise>(); synchronise != nullptr)
    return synchronise->kind <= Kind::wave ? std::optional(synchronise->kind) : std::nullopt;
  if (site.as<Receive>() != nullptr || site.as<Release>() != nullptr ||
      site.as<MultiplyTiles>() != nullptr || site.as<AwaitProducts>() != nullptr)
    return Kind::task;
  const auto* define = site.as<Define>();
  const bool exchanges = define != nullptr && (define->operation == Operation::from_partner ||
                                               define->operation == Operation::from_thread);
  if (exchanges || site.as<LoadFragments>() != nullptr || site.as<MultiplyFragments>() != nullptr)
    return Kind::wave;
  return std::nullopt;
}

Queries barrier_queries(const AccessAnalysis& analysis) {
  const Kernel& kernel = analysis.kernel;
  const Pair pair(analysis);
  std::vector<Formula> partings;
  bool meets = false;
  bool stops = false;
  bool lacks_partners = false;
  for (const StatementSite& site : analysis.sites) {
    stops = stops || site.as<Bind>() != nullptr;
    const auto barrier = barrier_at(site);
    if (!barrier) continue;
    meets = true;
    const auto* define = site.as<Define>();
    if ((site.as<Synchronise>() == nullptr && kernel.thread_count() % kernel.wave != 0) ||
        (define != nullptr && define->bits >= static_cast<uint64_t>(kernel.wave)))
      lacks_partners = true;
    // The first scope at which two threads part is one whose bound depends on the thread.
    const Binders threads = only(Binder::Kind::thread, analysis.grid);
    Binders outer = analysis.grid;
    Binders rounds;
    for (const Binder& scope : std::span(site.scopes).subspan(outer.size())) {
      const auto decides = [&](const Binder& thread) {
        return scope.bound->mentions(thread.symbol);
      };
      const Formula together = all_of({pair.other.happens(outer), pair.same_task,
                                       barrier == Kind::wave ? pair.same_wave : truth(true)});
      outer.push_back(scope);
      rounds.push_back(scope);
      if (std::ranges::any_of(threads, decides))
        partings.push_back(
            all_of({pair.one.happens(outer), together, pair.one.agrees(pair.other, rounds),
                    negation(pair.other.happens(Binders{scope}))}));
    }
  }
  return {
      {Claim::uniform_barriers, "only some threads reach a barrier or a shuffle", any_of(partings)},
      {Claim::uniform_barriers, "a thread may stop on bad data while others wait for it",
       truth(meets && stops)},
      {Claim::uniform_barriers, "a shuffle reads a thread that its wave lacks",
       truth(lacks_partners)}};
}

/// The accesses of one kind, on one buffer, that no Synchronise parts.
struct Group {
  std::vector<StatementPosition> stretch;
  int memory = 0;
  MemoryAccess::Kind kind = MemoryAccess::Kind::read;
  bool asynchronous = false;
  std::vector<Footprint> boxes;
};

class Races {
 public:
  explicit Races(const AccessAnalysis& analysis)
      : analysis_(analysis), kernel_(analysis.kernel), pair_(analysis) {
    for (const MemoryAccess& use : analysis.accesses) add(use);
    const Extents offsets = kernel_.shared_offsets();
    for (int number = 0; number < std::ssize(kernel_.buffers); ++number) {
      if (buffer(number).role != Role::shared) continue;
      const int64_t first = offsets[bytes_.size()];
      const int64_t count = element_count(buffer(number).shape).evaluate({});
      bytes_[number] = {first, first + count * byte_size(buffer(number).type)};
    }
  }

  [[nodiscard]] Queries queries() const {
    std::vector<Formula> in_shared;
    std::vector<Formula> in_global;
    for (const Group& first : groups_) {
      for (const Group& second : groups_) {
        if (!may_conflict(first, second)) continue;
        const bool shared = buffer(first.memory).role == Role::shared;
        const Formula within = all_of({pair_.same_task, unordered(first, second)});
        const Formula when = shared ? within : any_of({within, negation(pair_.same_task)});
        if (!is_false(when))
          (shared ? in_shared : in_global).push_back(all_of({when, clash(first, second)}));
      }
    }
    return {{Claim::race_free, "two threads race on shared memory", any_of(in_shared)},
            {Claim::race_free, "two threads race on global memory", any_of(in_global)}};
  }

 private:
  [[nodiscard]] const Buffer& buffer(int number) const {
    return kernel_.buffers[static_cast<size_t>(number)];
  }

  void add(const MemoryAccess& use) {
    const int memory = buffer(use.access->buffer).alias.value_or(use.access->buffer);
    if (buffer(memory).role == Role::scratch || buffer(memory).role == Role::input) return;
    const Group own{stretch_of(use.site->path), memory, use.kind, use.asynchronous};
    auto group = std::ranges::find_if(groups_, [&](const Group& each) {
      return each.stretch == own.stretch && each.memory == memory && each.kind == own.kind &&
             each.asynchronous == own.asynchronous;
    });
    if (group == groups_.end()) group = groups_.insert(group, own);
    group->boxes.push_back(analysis_.footprint_of(use));
  }

  [[nodiscard]] bool may_conflict(const Group& first, const Group& second) const {
    if (first.kind == second.kind && first.kind != MemoryAccess::Kind::write) return false;
    // Two writes of an output are written_once's concern.
    if (first.memory == second.memory)
      return first.kind != second.kind || buffer(first.memory).role != Role::output;
    if (!bytes_.contains(first.memory) || !bytes_.contains(second.memory)) return false;
    const auto& [start, end] = bytes_.at(first.memory);
    return start < bytes_.at(second.memory).second && bytes_.at(second.memory).first < end;
  }

  /// Two different runs of them touch the same memory. Buffers that overlap do so anywhere.
  [[nodiscard]] Formula clash(const Group& first, const Group& second) const {
    const auto touches = [&](const Instance& instance, const Footprint& box) {
      return first.memory == second.memory ? instance.touches(box) : instance.happens(box);
    };
    const auto any_touches = [&](const Instance& instance, const Group& group,
                                 const Footprint* apart) {
      std::vector<Formula> each;
      each.reserve(group.boxes.size());
      for (const Footprint& box : group.boxes) {
        const Formula same = &box == apart ? pair_.one.agrees(instance, box.scopes) : truth(false);
        each.push_back(all_of({touches(instance, box), negation(same)}));
      }
      return any_of(each);
    };
    if (&first != &second || !first.asynchronous)
      return all_of(
          {any_touches(pair_.one, first, nullptr), any_touches(pair_.other, second, nullptr)});
    std::vector<Formula> cases;
    cases.reserve(first.boxes.size());
    for (const Footprint& box : first.boxes)
      cases.push_back(all_of({touches(pair_.one, box), any_touches(pair_.other, second, &box)}));
    return any_of(cases);
  }

  /// Thread b, at `second`, sees what thread a had done at `first`.
  [[nodiscard]] Formula sees(const Moment& first, const Moment& second) const {
    return any_of(
        {all_of({pair_.same_thread, lie_between(first, second, {}, 0)}),
         lie_between(first, second, {Kind::task}, 1),
         all_of({pair_.same_wave, lie_between(first, second, {Kind::task, Kind::wave}, 1)})});
  }

  /// The same for a copy, by way of the last run of an `await` before `second`. That is a guess
  /// which is not trusted: a bad one can only fail to order them.
  [[nodiscard]] Formula sees_after(const StatementSite& await, const Moment& first,
                                   const Moment& second) const {
    // A loaded index is the data's to choose, and may not be guessed.
    if (std::ranges::count(await.scopes, Binder::Kind::data, &Binder::kind) > 0)
      return truth(false);
    const Moment waited{await.path, Instance(kernel_, 'c')};
    const int64_t commits = await.as<Synchronise>()->pending + 1;
    Formula formula =
        all_of({waited.instance.happens(await.scopes),
                lie_between(first, waited, {Kind::commit}, commits), sees(waited, second)});
    // One that stands after `second` last ran a round earlier, in the innermost loop that they
    // share.
    bool is_earlier_round = std::ranges::lexicographical_compare(
        second.path, await.path, {}, &StatementPosition::place, &StatementPosition::place);
    for (size_t depth = await.scopes.size(); depth-- > 0 && !is_false(formula);) {
      const Binder& scope = await.scopes[depth];
      if (scope.kind == Binder::Kind::branch) continue;
      const auto is_its_loop = [&](const StatementPosition& position) {
        const auto* loop = std::get_if<Loop>(&position.statement().what);
        return loop != nullptr && loop->symbol == scope.symbol;
      };
      const IntegerTerm value =
          scope.kind <= Binder::Kind::thread ? integer(first.instance.name(scope.symbol))
          : std::ranges::any_of(second.path, is_its_loop)
              ? second.instance.term(Index::symbol(scope.symbol) -
                                     (std::exchange(is_earlier_round, false) ? 1 : 0))
              : waited.instance.term(*scope.bound - 1);
      formula = substituted(waited.instance.name(scope.symbol), value, formula);
    }
    return formula;
  }

  /// The first begins no later than the second, which may not see it ended.
  [[nodiscard]] Formula unordered(const Group& early, const Group& late) const {
    const Moment first{early.stretch, pair_.one};
    const Moment second{late.stretch, pair_.other};
    std::vector<Formula> orders = {early.asynchronous ? truth(false) : sees(first, second)};
    for (const StatementSite& site : analysis_.sites) {
      const auto* synchronise = site.as<Synchronise>();
      if (early.asynchronous && synchronise != nullptr && synchronise->kind == Kind::await)
        orders.push_back(sees_after(site, first, second));
    }
    return all_of({lie_between(first, second, {}, 0), negation(any_of(orders))});
  }

  const AccessAnalysis& analysis_;
  const Kernel& kernel_;
  Pair pair_;
  std::vector<Group> groups_;
  std::map<int, std::pair<int64_t, int64_t>> bytes_;  ///< Of each shared buffer.
};

}  // namespace

Queries ordering_queries(const AccessAnalysis& analysis) {
  Queries queries = barrier_queries(analysis);
  std::ranges::move(Races(analysis).queries(), std::back_inserter(queries));
  return queries;
}

}  // namespace assay::kernel
