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
