// Z3 proves the tiled matmul for all sizes, and refutes it once it is broken.
#include "backends/cpu/backend.h"
#include "kernel/builders/builder.h"
#include "support/text.h"
#include "tests/common/helpers.h"

namespace assay::test {
namespace {

using namespace kernel;

Kernel tiled_matmul(const std::string& target = "avx512") {
  const Specification specification = parse(
      "dim M = 0..9999\ndim K = 0..9999\ndim N = 0..9999\ninput a: f32[M, K]\ninput b: f32[K, "
      "N]\ny = matmul(a, b)\noutput y");
  const Backend backend = cpu::make_backend(cpu::target_named(target));
  const Plan plan =
      make_plan(specification.graph,
                {specification.contract, {&backend, 1}, false, {4096, 4096, 4096}, {}, Cache()});
  EXPECT_EQ(plan.steps[0].rule.id, "cpu.matmul.packed");
  return plan.steps[0].lowered.value().kernel;
}

/// The claims that are not proved, as "in_bounds refuted".
std::string statuses(const Kernel& kernel) {
  kernel::Verification verdict = verify(kernel, Cache());
  std::erase_if(verdict.obligations, [](const Obligation& each) {
    return each.status == Status::proved || each.detail.starts_with("it rests on");
  });
  std::string text = join(verdict.obligations, ", ", [](const Obligation& each) {
    return fmt::format("{} {}", name_of(each.claim), name_of(each.status));
  });
  EXPECT_EQ(verdict.kernel.has_value(), text.empty());
  return text;
}

TEST(Verifier, ProvesTheTiledMatmulForAllSizes) {
  for (const cpu::Target& target : cpu::all_targets()) {
    const Kernel kernel = tiled_matmul(target.name);
    EXPECT_EQ(std::count_if(kernel.parameters.begin(), kernel.parameters.end(),
                            [](const Parameter& each) { return each.is_extent; }),
              3);
    EXPECT_EQ(statuses(kernel), "") << target.name;
  }
}

TEST(Verifier, TasksThatUpdateInPlaceMustKeepApart) {
  const auto updating = [](bool keeps_apart) {
    Builder out(1, 4, false);
    const int places = out.add_buffer({Buffer::Role::input, Type::i32, {1}, {1}, 4});
    const int cache = out.add_buffer({Buffer::Role::updated, Type::i32, {4, 9}, {9, 1}, 4});
    const Index task = out.grid_axis(4);
    const Value place = out.load({places, {0}});
    out.store({cache, {keeps_apart ? task : 0, out.bind(place, 9)}}, place);
    return out.finish();
  };
  EXPECT_EQ(statuses(updating(true)), "");
  EXPECT_EQ(statuses(updating(false)), "race_free refuted");
}

Kernel interleaved_gelu(int64_t count) {
  const Specification specification =
      parse(fmt::format("input x: f32[{}]\ny = gelu(x)\noutput y", count));
  const Backend backend = cpu::make_backend(cpu::target_named("avx512"));
  return make_plan(specification.graph,
                   {specification.contract, {&backend, 1}, false, {}, {}, Cache()})
      .steps[0]
      .lowered.value()
      .kernel;
}

TEST(Verifier, ProvesInterleavedStoresAtFixedSizes) {
  for (const int64_t count : {393216, 1000003, 2359296, 5 << 20})
    EXPECT_EQ(statuses(interleaved_gelu(count)), "") << count;
}

/// Copies an element to shared memory asynchronously, waits, and reads it.
Kernel awaited_copy(bool data_decides) {
  Builder out(1, 4, false);
  out.thread_axis(1);
  const int x = out.add_buffer({Buffer::Role::input, Type::i32, {1}, {1}, 4});
  const int y = out.add_buffer({Buffer::Role::output, Type::i32, {1}, {1}, 4});
  const int tile = out.add_buffer({Buffer::Role::shared, Type::i32, {1}, {1}, 4});
  const Index slack = data_decides ? out.bind(out.load({x, {0}}), 2) - 1 : Index(0);
  out.add({Copy{{x, {0}, 0, 1, 1}, {tile, {0}, 0, 1, 1}, true}});
  out.add({Synchronise{Synchronise::Kind::commit}});
  out.when(slack, [&] { out.add({Synchronise{Synchronise::Kind::await}}); });
  out.store({y, {0}}, out.load({tile, {0}}));
  return out.finish();
}

TEST(Verifier, RefutesACopyWhoseWaitDependsOnALoadedIndex) {
  EXPECT_EQ(statuses(awaited_copy(false)), "");
  EXPECT_EQ(statuses(awaited_copy(true)), "race_free refuted");
}

TEST(Verifier, RefutesInterleavedStoresThatOverlap) {
  Kernel kernel = interleaved_gelu(393216);
  int stores = 0;
  change_each<Store>(kernel.body, [&](Store& store) {
    if (++stores == 2) store.access.indices[0] = store.access.indices[0] - 1;
  });
  EXPECT_THAT(statuses(kernel), HasSubstr("written_once refuted"));
}

TEST(Verifier, RefutesATailThatIsStoredAtFullWidth) {
  Kernel kernel = tiled_matmul();
  change_each<Store>(kernel.body, [&](Store& store) { store.access.count = kernel.lanes; });
  EXPECT_EQ(statuses(kernel), "in_bounds refuted");
  const std::map<int, int64_t> sizes = verify(kernel, Cache()).counterexamples.at(Claim::in_bounds);
  Extents symbols(static_cast<size_t>(kernel.symbol_count));
  for (const auto& [symbol, value] : sizes) symbols[static_cast<size_t>(symbol)] = value;
  EXPECT_NE(kernel.buffers[2].shape[1].evaluate(symbols) % kernel.lanes, 0);
}

TEST(Verifier, RefutesAGridThatRoundsDown) {
  Kernel kernel = tiled_matmul();
  kernel.grid[0].extent = kernel.grid[0].extent - 1;
  EXPECT_THAT(statuses(kernel), testing::StartsWith("written_once refuted"));
}

TEST(Verifier, RefutesAnEpilogueAfterEveryBlockOfTerms) {
  Kernel kernel = tiled_matmul();
  change_each<Branch>(kernel.body, [](Branch& branch) { branch.slack = 0; });
  EXPECT_THAT(statuses(kernel), testing::StartsWith("written_once refuted"));
}

TEST(Verifier, RefutesAKernelThatWritesNothingWhenKIsZero) {
  Kernel kernel = tiled_matmul();
  const Index depth = kernel.buffers[0].shape.back();
  kernel.body = {{Branch{depth - 1, kernel.body}}};
  EXPECT_THAT(statuses(kernel), testing::StartsWith("written_once refuted"));
}

TEST(Verifier, RefutesEachLoopThatRunsOnceTooOften) {
  Kernel original = tiled_matmul();
  std::vector<int> loops;
  change_each<Loop>(original.body, [&](Loop& loop) { loops.push_back(loop.symbol); });
  EXPECT_GE(loops.size(), 7);
  for (const int symbol : loops) {
    Kernel kernel = original;
    change_each<Loop>(kernel.body, [&](Loop& loop) {
      // A run of terms that starts beyond the last is empty, so that loop loses a round instead.
      const auto* inner = std::get_if<Loop>(&loop.body.back().what);
      const bool deals_runs = inner != nullptr && inner->extent.mentions(loop.symbol) &&
                              std::holds_alternative<Assign>(inner->body.back().what);
      if (loop.symbol == symbol) loop.extent = loop.extent + (deals_runs ? -1 : 1);
    });
    EXPECT_THAT(statuses(kernel), HasSubstr("refuted")) << symbol;
  }
}

TEST(Verifier, TrustsNoIndexThatComesFromData) {
  for (const int slack : {0, 1}) {
    Builder builder(4, 4, false);
    const Index extent = builder.parameter(true);
    const int from = builder.add_buffer({Buffer::Role::input, Type::i32, {extent}, {1}, 4});
    const int to = builder.add_buffer({Buffer::Role::output, Type::i32, {extent}, {1}, 4});
    const Value index = builder.load({from, {builder.grid_axis(extent)}});
    builder.store({to, {builder.bind(index, extent + slack)}}, index);
    EXPECT_EQ(statuses(builder.finish()),
              std::string(slack == 0 ? "" : "in_bounds refuted, ") + "written_once refuted");
  }
}

TEST(Verifier, RefutesAnIndexThatOverflowsOnlyAtLargeSizes) {
  for (const int64_t factor : {int64_t{1} << 10, int64_t{1} << 20}) {
    Builder builder(1, 8, false);
    const Index extent = builder.parameter(true);
    const int to = builder.add_buffer({Buffer::Role::output, Type::i64, {extent}, {1}, 8});
    const Index place = builder.grid_axis(extent);
    builder.store({to, {place}}, builder.index(Type::i64, place * factor));
    EXPECT_EQ(statuses(builder.finish()), factor == 1 << 10 ? "" : "no_index_overflow refuted");
  }
}

TEST(Verifier, RefutesAnUpdateInPlaceThatReadsANeighbour) {
  for (const int distance : {0, 1}) {
    Builder builder(1, 4, false);
    const Index extent = builder.parameter(true);
    Buffer input{Buffer::Role::input, Type::f32, {extent}, {1}, 4};
    input.alias = 1;
    const int from = builder.add_buffer(input);
    const int to = builder.add_buffer({Buffer::Role::output, Type::f32, {extent}, {1}, 4});
    const Index place = builder.grid_axis(extent);
    builder.store({to, {place}}, builder.load({from, {max(place - distance, 0)}}));
    EXPECT_EQ(statuses(builder.finish()), distance == 0 ? "" : "race_free refuted");
  }
}

/// Each thread writes its element and reads its neighbour's, round after round.
TEST(Verifier, NeedsABarrierOnEachSideOfAnExchangeInALoop) {
  for (int barriers = 0; barriers < 4; ++barriers) {
    Builder builder(1, 4, false);
    const Index rounds = builder.parameter(true);
    const int board = builder.add_buffer({Buffer::Role::shared, Type::f32, {64}, {1}, 4});
    const Index thread = builder.thread_axis(64);
    builder.loop(rounds, [&](const Index&) {
      builder.store({board, {thread}}, builder.literal(Type::f32, 1));
      if ((barriers & 1) != 0) builder.add({Synchronise{}});
      builder.load({board, {remainder(thread + 1, 64)}});
      if ((barriers & 2) != 0) builder.add({Synchronise{}});
    });
    EXPECT_EQ(statuses(builder.finish()), barriers == 3 ? "" : "race_free refuted") << barriers;
  }
}

TEST(Verifier, KeepsAProofOnlyForTheVeryKernel) {
  Kernel kernel = tiled_matmul();
  const std::string before = digest_of(kernel);
  EXPECT_EQ(digest_of(tiled_matmul()), before);
  change_each<Assign>(kernel.body, [](Assign& assign) { assign.terms->counts.back() = 2; });
  EXPECT_NE(digest_of(kernel), before);
}

TEST(Verifier, ClaimsNothingWithoutAnAnswer) {
  const Kernel kernel = tiled_matmul();
  ::setenv("ASSAY_Z3", "no-such-solver", 1);
  EXPECT_THAT(statuses(kernel), HasSubstr("in_bounds not_run, written_once not_run"));
  ::setenv("ASSAY_Z3", "true", 1);
  EXPECT_THAT(statuses(kernel), HasSubstr("in_bounds unknown, written_once unknown"));
  EXPECT_FALSE(verify(kernel, Cache()).kernel);
  ::unsetenv("ASSAY_Z3");
}

}  // namespace
}  // namespace assay::test
