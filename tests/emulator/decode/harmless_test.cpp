// A modifier is modelled, or listed as harmless, or makes its instruction unsupported.
#include "emulator/decode/harmless.h"

#include "support/files.h"
#include "tests/emulator/rig.h"

namespace assay::emulator {
namespace {

TEST(Modifiers, OnlyTheListedOnesAreLeftAlone) {
  const std::vector<std::pair<const char*, const char*>> listed_and_not = {
      {"ld.global.L1::evict_last.L2::128B.u32 %r0, [%in]", "ld.global.L1::other.u32 %r0, [%in]"},
      {"st.global.cs.u32 [%mine], 1", "st.global.nc.u32 [%mine], 1"},
      {"red.add.noftz.f16 [%out], %h0", "red.add.noftz.f32 [%out], %t"},
      {"prefetch.global.L2 [%in]", "prefetch.global.L3 [%in]"},
      {"createpolicy.fractional.L2::evict_last.b64 %d1, 1.0", "createpolicy.other.b64 %d1"},
      {"fence.proxy.alias", "fence.proxy.other"},
      {"bar.cta.sync 0", "bar.uni.sync 0"},
      {"griddepcontrol.wait", "griddepcontrol.other"},
      {"pmevent.mask 1", "pmevent.other 1"}};
  for (const auto& [listed, other] : listed_and_not) {
    EXPECT_THAT(run_body(fmt::format("mov.b16 %h0, 0; {};", listed)).report, IsClean()) << listed;
    EXPECT_THAT(run_body(fmt::format("{};", other)).report, Finds("unsupported")) << other;
  }
}

TEST(Modifiers, TheManualListsEachHarmlessOneWithItsReason) {
  const std::string manual =
      read_file(ASSAY_KERNELS_DIR "/../../../docs/reference/emulator.md", 1 << 20);
  for (const auto& [opcodes, modifiers, reason] : harmless_modifiers()) {
    EXPECT_THAT(manual, HasSubstr(fmt::format("| `{}` | `{}` | {} |", opcodes, modifiers, reason)));
  }
}

}  // namespace
}  // namespace assay::emulator
