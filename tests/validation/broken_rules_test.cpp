// Deliberately broken rules and rewrites. The gate rejects each, and for the right reason.
#include <bit>
#include <cmath>

#include "gate/built_in.h"
#include "gate/gate.h"
#include "tests/common/helpers.h"
#include "tests/common/tools.h"

namespace assay::test {
namespace {

using namespace kernel;
using Wait = Synchronise::Kind;
using Change = std::function<void(Kernel&)>;

template <class What>
Change each(const std::function<void(What&)>& change) {
  return [=](Kernel& kernel) { change_each(kernel.body, change); };
}

/// Changes the first statement that is picked.
template <class What>
Change first(const std::function<bool(const What&)>& picks,
             const std::function<Statement(const What&)>& into) {
  return [=](Kernel& kernel) {
    bool done = false;
    for_each_statement(kernel.body, [&](const Statement& statement) {
      const auto* what = std::get_if<What>(&statement.what);
      if (done || what == nullptr || !picks(*what)) return;
      done = true;
      const_cast<Statement&>(statement) = into(*what);
    });
  };
}

const Statement nothing{Branch{0, {}}};

Change without_first(Wait kind) {
  return first<Synchronise>([=](const Synchronise& wait) { return wait.kind == kind; },
                            [](const auto&) { return nothing; });
}

template <class What>
Change without_a() {
  return first<What>([](const auto&) { return true; }, [](const auto&) { return nothing; });
}

bool takes_terms(const Assign& assign) { return assign.terms.has_value(); }

/// The innermost loops around a statement that takes terms.
Change with_rounds(int64_t more) {
  return each<Loop>([=](Loop& loop) {
    const auto takes = [](const Statement& statement) {
      const auto* assign = std::get_if<Assign>(&statement.what);
      return assign != nullptr && takes_terms(*assign);
    };
    if (std::ranges::any_of(loop.body, takes)) loop.extent = loop.extent + more;
  });
}

template <class What>
Change in_some_threads(const std::function<bool(const What&)>& picks) {
  return [=](Kernel& kernel) {
    first<What>(picks, [&](const What& what) {
      return Statement{Branch{kernel.thread() - 1, {{what}}}};
    })(kernel);
  };
}

struct BrokenRule {
  std::string fault;
  std::string rule;
  Claim claim;
  Change change;
};

std::vector<BrokenRule> broken_rules() {
  using enum Claim;
  return {
      {"tail_at_full_width", "cpu.elementwise", in_bounds,
       each<Store>([](Store& store) { store.access.count = 64; })},
      {"bad_index_let_through", "cpu.gather", in_bounds,
       each<Bind>([](Bind& bind) { bind.limit = bind.limit + 1; })},
      {"input_written", "cpu.concat", in_bounds,
       each<Store>([](Store& store) { store.access.buffer = 0; })},
      {"grid_rounded_down", "cpu.matmul.packed", written_once,
       [](Kernel& kernel) { kernel.grid.back().extent = kernel.grid.back().extent - 1; }},
      {"epilogue_after_each_block", "cpu.matmul.packed", written_once,
       each<Branch>([](Branch& branch) { branch.slack = 0; })},
      {"last_term_dropped", "cpu.matmul.packed", terms_taken_once, with_rounds(-1)},
      {"one_sum_left_alone", "cpu.matmul.packed", terms_taken_once,
       first<Assign>(takes_terms, [](const auto&) { return nothing; })},
      {"term_added_twice", "cpu.matmul.streaming", terms_taken_once,
       first<Assign>(takes_terms,
                     [](const Assign& assign) {
                       return Statement{Branch{0, {{assign}, {assign}}}};
                     })},
      {"tail_of_depth_dropped", "cpu.matmul.dots", terms_taken_once, with_rounds(-1)},
      {"last_key_dropped", "cpu.attention.flash", terms_taken_once, with_rounds(-1)},
      {"wrong_term_loaded", "cpu.columns", terms_taken_once, each<Define>([](Define& define) {
         Shape& indices = define.access.indices;
         if (!indices.empty()) indices.back() = max(indices.back() - 1, 0);
       })},
      {"reduction_not_declared", "cpu.scatter_add", terms_taken_once,
       [](Kernel& kernel) {
         kernel.reductions.clear();
         each<Store>([](Store& store) { store.terms.reset(); })(kernel);
       }},
      {"position_in_32_bits", "cpu.attention.flash", no_index_overflow,
       [](Kernel& kernel) {
         each<Define>([&](Define& define) {
           if (define.operation == Operation::index)
             define.index = define.index + Index::symbol(kernel.grid.back().symbol);
         })(kernel);
       }},
      {"maximum_from_zero", "cpu.rows", matches_oracle, each<Define>([](Define& define) {
         if (define.bits == std::bit_cast<uint32_t>(-HUGE_VALF)) define.bits = 0;
       })},
      {"minimum_for_maximum", "cpu.elementwise", matches_oracle, each<Define>([](Define& define) {
         if (define.operation == Operation::greater_of) define.operation = Operation::lesser_of;
       })},
      {"no_barrier_between_tiles", "cuda.matmul.tiled", race_free, without_first(Wait::task)},
      {"copies_not_committed", "cuda.matmul.mma", race_free, without_first(Wait::commit)},
      {"one_copy_too_many_pending", "cuda.matmul.mma", race_free,
       first<Synchronise>([](const Synchronise& wait) { return wait.kind == Wait::await; },
                          [](const Synchronise& wait) {
                            return Statement{Synchronise{wait.kind, wait.pending + 1}};
                          })},
      {"lanes_taken_for_lockstep", "cuda.matmul.tiled", race_free, without_first(Wait::wave)},
      {"values_not_awaited", "cuda.attention.mma", race_free, without_first(Wait::await)},
      {"square_read_early", "cuda.transpose", race_free, without_first(Wait::task)},
      {"addition_not_atomic", "cuda.scatter_add", race_free,
       first<AtomicAdd>([](const auto&) { return true; },
                        [](const AtomicAdd& add) {
                          return Statement{Store{add.access, add.value, add.terms}};
                        })},
      {"barrier_under_a_guard", "cuda.transpose", uniform_barriers,
       in_some_threads<Synchronise>([](const auto&) { return true; })},
      {"fragments_for_part_of_a_wave", "cuda.matmul.mma", uniform_barriers,
       in_some_threads<LoadFragments>([](const auto&) { return true; })},
      {"rows_taken_for_aligned", "cuda.elementwise", aligned,
       each<Copy>([](Copy& copy) { copy.to.aligned = true; })},
      {"swizzle_past_the_row", "cuda.matmul.mma", in_bounds,
       [](Kernel& kernel) {
         for (Buffer& buffer : kernel.buffers)
           buffer.swizzle.period *= buffer.swizzle.period > 1 ? 64 : 1;
       }},
      {"last_split_dropped", "cuda.matmul.tiled.split_k", terms_taken_once,
       first<Assign>(takes_terms, [](const auto&) { return nothing; })},
      {"stage_released_under_its_product", "cuda.matmul.wgmma.128x256", race_free,
       each<Release>([](Release& release) { release.kept = 0; })},
      {"one_product_too_many_pending", "cuda.matmul.wgmma.128x256", race_free,
       each<AwaitProducts>([](AwaitProducts& await) { ++await.pending; })},
      {"sums_read_without_their_await", "cuda.matmul.wgmma.128x256", race_free,
       each<AwaitProducts>([](AwaitProducts& await) { await.buffers.clear(); })},
      {"stages_never_released", "cuda.matmul.wgmma.128x256", race_free, without_a<Release>()},
      {"stages_never_received", "cuda.matmul.wgmma.128x256", race_free, without_a<Receive>()},
      {"last_stage_kept_for_the_next_task", "cuda.matmul.wgmma.128x256", race_free,
       each<Release>([](Release& release) { release.kept = 1; })},
      {"weights_rewritten_under_their_product", "cuda.attention.wgmma.128x128", race_free,
       each<AwaitProducts>([](AwaitProducts& await) { await.buffers.resize(1); })},
      {"stage_received_by_some", "cuda.matmul.wgmma.128x256", uniform_barriers,
       in_some_threads<Receive>([](const auto&) { return true; })},
      {"rows_past_the_tile", "cuda.matmul.wgmma.128x256", in_bounds,
       each<MultiplyTiles>(
           [](MultiplyTiles& product) { product.first_row = product.first_row + 64; })},
      {"half_of_a_stage_taken", "cuda.matmul.wgmma.128x256", terms_taken_once,
       each<MultiplyTiles>([](MultiplyTiles& product) { product.terms.counts.back() = 32; })},
      {"corner_past_32_bits", "cuda.matmul.wgmma.128x256", no_index_overflow,
       each<Receive>(
           [](Receive& receive) { receive.corners[0].back() = receive.corners[0].back() * 4; })},
      {"sums_replaced_at_each_step", "cuda.matmul.wgmma.128x256", matches_oracle,
       each<MultiplyTiles>([](MultiplyTiles& product) { product.adds = false; })},
      {"last_chunk_dropped", "cuda.rows.split", terms_taken_once,
       each<Loop>([](Loop& loop) { loop.extent = loop.extent - 1; })},
  };
}

Record gated(const gate::Selection& scope, const std::string& id) {
  Record record;
  std::vector<gate::Task> tasks = built_in_tasks(scope, {}, record);
  std::erase_if(tasks, [&](const gate::Task& task) { return !task.item.id.ends_with(id); });
  if (!tasks.empty()) run(record, tasks, {});
  return record;
}

void expect_refuted(const Record& record, Claim claim) {
  EXPECT_EQ(record.verdict, assay::Verdict::fail);
  EXPECT_FALSE(record.findings.empty());
  const std::vector<Obligation>& obligations = record.gate.value().items.at(0).obligations;
  const auto found = std::ranges::find(obligations, claim, &Obligation::claim);
  ASSERT_NE(found, obligations.end()) << to_text(record);
  EXPECT_EQ(found->status, Status::refuted) << to_text(record);
}

class BrokenRules : public testing::TestWithParam<BrokenRule> {};

TEST_P(BrokenRules, AreRejected) {
  const BrokenRule& broken = GetParam();
  gate::Selection scope{broken.rule.substr(0, broken.rule.find('.'))};
  scope.change = [&](Backend& backend) {
    for (Rule& rule : backend.rules) {
      rule.lower = [&, lower = rule.lower](const Region& region, const DimValues& typical) {
        Lowered lowered = lower(region, typical);
        broken.change(lowered.kernel);
        for (Lowered& earlier : lowered.before) broken.change(earlier.kernel);
        return lowered;
      };
    }
  };
  const Record record = gated(
      scope, broken.rule + (broken.rule.find("wgmma") == std::string::npos ? "/f32" : "/f16"));
  ASSAY_NEEDS(record.unsupported.empty(), "a toolchain: " + record.unsupported[0].message);
  expect_refuted(record, broken.claim);
}

INSTANTIATE_TEST_SUITE_P(With, BrokenRules, testing::ValuesIn(broken_rules()),
                         [](const auto& one) { return one.param.fault; });

TEST(BrokenRewrites, AreRejected) {
  using enum Primitive;
  using enum Rewrite::Floats;
  const auto of = Template::of;
  const Template a = Template::variable(0);
  const Template b = Template::variable(1);
  const Template zero = Template::number("0");
  const std::vector<Rewrite> broken = {
      {"negative_zero", of(add, {a, zero}), a, same_bits},
      {"infinity_times_zero", of(mul, {a, zero}), zero, same_bits},
      {"rounding_without_permission", of(sub, {of(add, {a, b}), b}), a, same_bits},
      {"zero_over_zero", of(div, {a, a}), Template::number("1"), same_reals},
      {"order_of_a_difference", of(sub, {a, b}), of(sub, {b, a}), same_reals},
      {"wrapping_product", of(div, {of(add, {a, a}), Template::number("2")}), a,
       Rewrite::Floats::nothing, true},
      {"sign_dropped", of(abs, {of(neg, {a})}), of(abs, {a}), Rewrite::Floats::nothing, true},
  };
  for (const Rewrite& rewrite : broken) {
    SCOPED_TRACE(rewrite.name);
    const Record record = gated({.backend = "cpu", .rewrites = &broken}, "rewrite/" + rewrite.name);
    expect_refuted(record, Claim::rewrites_hold);
    EXPECT_THAT(record.findings.at(0).message, HasSubstr("fails at a = "));
  }
}

TEST(Gate, FindsABackendThatDisagrees) {
  gate::Selection scope{"cpu"};
  EXPECT_EQ(gated(scope, "agreement/f32_product").verdict, assay::Verdict::pass);
  scope.change = [](Backend& backend) {
    for (Rule& rule : backend.rules) {
      rule.lower = [lower = rule.lower](const Region& region, const DimValues& typical) {
        Lowered lowered = lower(region, typical);
        each<Define>([](Define& define) {
          if (define.operation == Operation::greater_of) define.operation = Operation::lesser_of;
        })(lowered.kernel);
        return lowered;
      };
    }
  };
  EXPECT_THAT(gated(scope, "agreement/f32_product").findings.at(0).message,
              HasSubstr("scalar and cpu"));
}

TEST(Gate, TakesNoOpenObligationAndNoMissingTheorem) {
  const auto verdict_on = [](const Obligation& obligation) {
    GateItem item{.kind = "rule", .executed_on = ExecutionTarget::host};
    item.obligations = {obligation, {Claim::matches_oracle, Status::tested}};
    enforce(gate::Policy{}, item);
    return item.verdict;
  };
  EXPECT_EQ(verdict_on({Claim::aligned, Status::proved, "", {"address_aligned"}}),
            assay::Verdict::pass);
  EXPECT_EQ(verdict_on({Claim::aligned, Status::proved, "", {"address_is_fine"}}),
            assay::Verdict::fail);
  for (const Status open : {Status::unknown, Status::assumed, Status::not_run})
    EXPECT_EQ(verdict_on({Claim::aligned, open}), assay::Verdict::fail);
}

}  // namespace
}  // namespace assay::test
