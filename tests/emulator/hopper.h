// What the tests of clusters and of asynchronous agents share.
#pragma once

#include "support/text.h"
#include "tests/emulator/rig.h"

namespace assay::emulator {

inline const std::string tile_and_barriers =
    ".shared .align 1024 .b8 s[32768]; .shared .align 8 .b64 bar[4]; .shared .b32 slot;\n";

/// %p1 is set in thread 0, %p2 in warp 0, and %p3 in the block of rank 0, which %r60 holds. The
/// four mbarriers expect one arrival each, and the whole cluster knows of them.
inline const std::string set_up = R"(
  setp.eq.u32 %p1, %t, 0; setp.lt.u32 %p2, %t, 32;
  mov.u32 %r60, %cluster_ctarank; setp.eq.u32 %p3, %r60, 0; mov.u32 %r0, 0;
  @%p1 mbarrier.init.shared.b64 [bar], 1; @%p1 mbarrier.init.shared.b64 [bar+8], 1;
  @%p1 mbarrier.init.shared.b64 [bar+16], 1; @%p1 mbarrier.init.shared.b64 [bar+24], 1;
  barrier.cluster.arrive; barrier.cluster.wait;
)";
inline const std::string cluster_sync = "barrier.cluster.arrive; barrier.cluster.wait;";

inline std::string wait_at(int barrier, int parity = 0) {
  return fmt::format(
      "{{ .reg .pred done; again: mbarrier.try_wait.parity.shared.b64 done, [bar+{}], {};"
      "@!done bra again; }}\n",
      8 * barrier, parity);
}

/// The outcome, which must have one verdict in every order of blocks and warps.
inline Outcome run_in_any_order(const std::string& body, Scenario scenario) {
  scenario.declarations += tile_and_barriers;
  Outcome first = run_body(set_up + body, scenario);
  for (scenario.settings.seed = 1; scenario.settings.seed < 4; ++scenario.settings.seed) {
    const LaunchReport other = run_body(set_up + body, scenario).report;
    EXPECT_EQ(other.clean(), first.report.clean()) << messages(other) << messages(first.report);
  }
  return first;
}

MATCHER_P(Says, words, "says " + std::string(words)) {
  *result_listener << messages(arg);
  return messages(arg).find(words) != std::string::npos;
}

inline std::string one_text(const std::vector<std::string>& parts) { return join(parts, ""); }

}  // namespace assay::emulator
