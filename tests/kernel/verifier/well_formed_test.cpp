// The solver is asked only about IR that means something.
#include "kernel/verifier/well_formed.h"

#include "kernel/builders/builder.h"
#include "kernel/verifier/verifier.h"
#include "tests/common/helpers.h"

namespace assay::test {
namespace {

using namespace kernel;

/// y[i] = x[i] + x[i], in a loop.
Kernel doubling() {
  Builder out(1, 4, false);
  const Index count = out.parameter(true);
  const int x = out.add_buffer({Buffer::Role::input, Type::f32, {count}, {1}, 4});
  const int y = out.add_buffer({Buffer::Role::output, Type::f32, {count}, {1}, 4});
  out.loop(count, [&](const Index& at) {
    const Value element = out.load({x, {at}});
    out.store({y, {at}}, element + element);
  });
  return out.finish();
}

Block& loop_body(Kernel& kernel) { return std::get<Loop>(kernel.body.at(0).what).body; }
Store& the_store(Kernel& kernel) { return std::get<Store>(loop_body(kernel).back().what); }

TEST(WellFormedness, HoldsOfWhatTheBuilderMakes) {
  EXPECT_EQ(ill_formedness(doubling()), std::nullopt);
  EXPECT_TRUE(verify(doubling(), Cache()).kernel.has_value());
}

/// One stage of two tiles of x, and their product.
Kernel squaring() {
  Builder out(1, 4, false);
  const auto add = [&](Buffer::Role role, Type type, const Shape& shape) {
    return out.add_buffer({role, type, shape, row_major_strides(shape), panel_alignment});
  };
  using enum Buffer::Role;
  const int x = add(input, Type::f16, {64, 64});
  const int tile = add(shared, Type::f16, {1, 1, 64, 64});
  const int sums = add(scratch, Type::f32, {2, 16});
  out.thread_axis(group_threads);
  out.add_pipeline({1, {{x, tile, 0, 1}}, add(shared, Type::u64, {2, 1})});
  out.add_reduction({"the product", {64}});
  out.add({Receive{0, {{0, 0}}}});
  out.add({MultiplyTiles{tile, 0, tile, 64, sums, false, {0, {0}, {64}}}});
  Kernel made = out.finish();
  made.wave = 32;
  return made;
}

TEST(WellFormedness, KeepsAPipelineToWhatItsProofAssumes) {
  EXPECT_EQ(ill_formedness(squaring()), std::nullopt);
  const auto product = [](Kernel & k) -> auto& { return std::get<MultiplyTiles>(k.body[1].what); };
  const std::vector<std::pair<std::string, std::function<void(Kernel&)>>> faults = {
      {"only its own statements",
       [](Kernel& k) {
         k.body.push_back({Prefetch{{1, {0, 0, 0, 0}}}});
       }},
      {"shared memory of its own", [](Kernel& k) { k.buffers[3].phase = 1; }},
      {"whole groups", [](Kernel& k) { k.threads[0].extent = 96; }},
      {"two barriers for each stage", [](Kernel& k) { k.pipelines[0].stages = 2; }},
      {"aligned panels", [](Kernel& k) { k.buffers[1].alignment = 128; }},
      {"a tensor copy can fill", [](Kernel& k) { k.buffers[1].shape[2] = 512; }},
      {"nothing writes", [](Kernel& k) { k.buffers[0].role = Buffer::Role::output; }},
      {"a tensor map can describe", [](Kernel& k) { k.pipelines[0].tiles[0].along_depth = false; }},
      {"has a corner", [](Kernel& k) { std::get<Receive>(k.body[0].what).corners.clear(); }},
      {"multiple of 16 bytes",
       [](Kernel& k) {
         k.body[0] = {Receive{0, {{0, 1}}}};
       }},
      {"same in every thread",
       [](Kernel& k) {
         k.body[0] = {Receive{0, {{k.thread(), 0}}}};
       }},
      {"could outlast",
       [](Kernel& k) {
         k.buffers.push_back(k.buffers[1]);
         k.body.push_back(
             {Copy{.from = {0, {0, 0}}, .to = {4, {0, 0, 0, 0}}, .asynchronous = true}});
       }},
      {"right operand is staged", [&](Kernel& k) { product(k).right = 0; }},
      {"fit together", [&](Kernel& k) { product(k).depth = 128; }},
      {"fit together", [](Kernel& k) { k.buffers[2].shape[1] = 8; }}};
  for (const auto& [rule, spoil] : faults) {
    Kernel kernel = squaring();
    spoil(kernel);
    EXPECT_THAT(ill_formedness(kernel).value_or(""), HasSubstr(rule));
  }
}

TEST(WellFormedness, NamesTheRuleThatIsBrokenAndProvesNothing) {
  const std::vector<std::pair<std::string, std::function<void(Kernel&)>>> faults = {
      {"defined before it is used", [](Kernel& k) { std::ranges::reverse(loop_body(k)); }},
      {"defined once", [](Kernel& k) { loop_body(k).push_back(Statement(loop_body(k).front())); }},
      {"used within its scope",
       [](Kernel& k) { k.body.push_back({Prefetch{the_store(k).access}}); }},
      {"a buffer exists", [](Kernel& k) { the_store(k).access.buffer = 2; }},
      {"an index for each axis", [](Kernel& k) { the_store(k).access.indices.clear(); }},
      {"a stride for each axis", [](Kernel& k) { k.buffers[0].strides.clear(); }},
      {"its buffer's type", [](Kernel& k) { k.buffers[1].type = Type::f64; }},
      {"an index is linear",
       [](Kernel& k) {
         Index& index = the_store(k).access.indices[0];
         index = index * index;
       }},
      {"a reduction exists", [](Kernel& k) { the_store(k).terms = Terms{}; }},
      {"a condition is a bool", [](Kernel& k) { loop_body(k).push_back({Trap{0}}); }}};
  for (const auto& [rule, introduce] : faults) {
    Kernel kernel = doubling();
    introduce(kernel);
    EXPECT_THAT(ill_formedness(kernel).value_or(""), HasSubstr(rule));
    const Verification found = verify(kernel, Cache());
    EXPECT_FALSE(found.kernel.has_value()) << rule;
    for (const Obligation& each : found.obligations)
      EXPECT_EQ(each.status, Status::unknown) << rule;
  }
}

}  // namespace
}  // namespace assay::test
