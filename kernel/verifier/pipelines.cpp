// No stage of a pipeline is filled while a product reads it, no registers are touched while a
// product uses them, and no thread waits for ever. What a task holds is finite, so every path
// through its body is followed. docs/internals/race-proof.md argues that this suffices.
#include <algorithm>
#include <set>

#include "kernel/verifier/queries.h"
#include "support/error.h"

namespace assay::kernel {
namespace {

constexpr size_t most_running_products = 8;

struct RunningProduct {
  /// The pipelines that it reads, each with how many stages have been received since.
  std::set<std::pair<int, int64_t>> stages;
  std::set<int> registers;

  auto operator<=>(const RunningProduct&) const = default;
};

struct Holdings {
  std::vector<int64_t> stages;          ///< How many, of each pipeline.
  std::vector<RunningProduct> running;  ///< The oldest first.
  std::set<int> lent;                   ///< Registers that no await has given back yet.

  auto operator<=>(const Holdings&) const = default;
};

struct BrokenProtocol {
  std::string_view fault;
};

void refuse_if(bool happens, std::string_view fault) {
  if (happens) throw BrokenProtocol{fault};
}

/// Any branch may be taken or not, and any loop may run any number of rounds.
class PathExplorer {
 public:
  using States = std::set<Holdings>;

  explicit PathExplorer(const AccessAnalysis& analysis) : kernel_(analysis.kernel) {
    for (const MemoryAccess& use : analysis.accesses) {
      const int memory = analysis.buffer(*use.access).alias.value_or(use.access->buffer);
      touched_[&use.site->path.back().statement()].insert(memory);
    }
  }

  void run() const {
    const States idle = {{std::vector<int64_t>(kernel_.pipelines.size())}};
    refuse_if(after(kernel_.body, idle) != idle,
              "a task may end with a stage held or a product running");
  }

 private:
  [[nodiscard]] States after(const Block& block, States states) const {
    for (const Statement& statement : block) {
      if (const auto* loop = std::get_if<Loop>(&statement.what)) {
        for (size_t known = 0; std::exchange(known, states.size()) != states.size();)
          states.merge(after(loop->body, states));
      } else if (const auto* branch = std::get_if<Branch>(&statement.what)) {
        states.merge(after(branch->body, states));
      } else {
        for (Holdings state : std::exchange(states, {})) {
          apply(statement, state);
          states.insert(std::move(state));
        }
      }
    }
    return states;
  }

  void apply(const Statement& statement, Holdings& state) const {
    if (const auto found = touched_.find(&statement); found != touched_.end()) {
      for (const int buffer : found->second)
        refuse_if(state.lent.contains(buffer),
                  "a thread touches registers before their product's await");
    }
    std::visit(Match{[&](const Receive& it) { apply(it, state); },
                     [&](const Release& it) { apply(it, state); },
                     [&](const MultiplyTiles& it) { apply(it, state); },
                     [&](const AwaitProducts& it) { apply(it, state); }, [](const auto&) {}},
               statement.what);
  }

  void apply(const Receive& receive, Holdings& state) const {
    const auto number = static_cast<size_t>(receive.pipeline);
    refuse_if(++state.stages[number] > kernel_.pipelines[number].stages,
              "a task waits for a stage that it still holds");
    for (RunningProduct& product : state.running) {
      for (const auto& [pipeline, age] : std::exchange(product.stages, {}))
        product.stages.emplace(pipeline, age + (pipeline == receive.pipeline ? 1 : 0));
    }
  }

  static void apply(const Release& release, Holdings& state) {
    int64_t& held = state.stages[static_cast<size_t>(release.pipeline)];
    if (held <= release.kept) return;
    --held;
    for (const RunningProduct& product : state.running)
      refuse_if(product.stages.contains({release.pipeline, held}),
                "a stage is released while a product reads it");
  }

  void apply(const MultiplyTiles& product, Holdings& state) const {
    RunningProduct& started = state.running.emplace_back();
    refuse_if(state.running.size() > most_running_products, "products pile up with no await");
    for (const int buffer : {product.left, product.right, product.sums}) {
      if (const std::optional<TileGeometry> tile = staged_in(kernel_, buffer)) {
        refuse_if(state.stages[static_cast<size_t>(tile->pipeline)] == 0,
                  "a product reads a stage that its task does not hold");
        started.stages.emplace(tile->pipeline, 0);
      } else {
        started.registers.insert(buffer);
        state.lent.insert(buffer);
      }
    }
  }

  static void apply(const AwaitProducts& await, Holdings& state) {
    std::vector<RunningProduct>& running = state.running;
    running.erase(running.begin(),
                  running.end() - std::min<ptrdiff_t>(await.pending, std::ssize(running)));
    for (const int buffer : await.buffers) {
      const auto uses = [&](const RunningProduct& each) { return each.registers.contains(buffer); };
      if (std::ranges::none_of(running, uses)) state.lent.erase(buffer);
    }
  }

  const Kernel& kernel_;
  std::map<const Statement*, std::set<int>> touched_;
};

/// A group's rows are whole groups of the tile's, and the same in all of its threads.
Formula reads_outside_a_tile(const AccessAnalysis& analysis) {
  const Instance one(analysis.kernel, 'a');
  const Instance other(analysis.kernel, 'b');
  const Index group = floor_div(analysis.kernel.thread(), group_threads);
  std::vector<Formula> faults;
  for (const StatementSite& site : analysis.sites) {
    const auto* product = site.as<MultiplyTiles>();
    const auto left = product != nullptr ? staged_in(analysis.kernel, product->left) : std::nullopt;
    if (!left) continue;
    Binders rounds = site.scopes;
    std::erase_if(rounds, [](const Binder& scope) { return scope.kind == Binder::Kind::thread; });
    const IntegerTerm row = one.term(product->first_row);
    const Formula inside = all_of({is_in(row, integer(0), integer(left->lines() - group_rows + 1)),
                                   equal(modulo(row, group_rows), integer(0)),
                                   equal(row, other.term(product->first_row))});
    faults.push_back(
        all_of({one.happens(site.scopes), other.happens(site.scopes), one.agrees(other, rounds),
                equal(one.term(group), other.term(group)), negation(inside)}));
  }
  return any_of(faults);
}

}  // namespace

Queries pipeline_queries(const AccessAnalysis& analysis) {
  if (analysis.kernel.pipelines.empty()) return {};
  Queries queries = {
      {Claim::in_bounds, "a product reads outside its tile", reads_outside_a_tile(analysis)}};
  try {
    PathExplorer(analysis).run();
  } catch (const BrokenProtocol& broken) {
    queries.push_back({Claim::race_free, std::string(broken.fault), truth(true)});
  }
  return queries;
}

}  // namespace assay::kernel
