// Runs a kernel's body under several schedules, for the tests of what orders memory.
#pragma once

#include <set>

#include "tests/emulator/rig.h"

namespace assay::emulator {

/// %r60 is the start of 1,024 shared words, and %r61 the thread's own.
inline const std::string shared = R"(.shared .align 16 .b32 s[1024];
    mov.u32 %r60, s; mad.lo.u32 %r61, %t, 4, %r60;
)";

/// The verdict, which must be the same under every schedule.
inline std::string judged(const std::string& body, uint32_t threads = 32, uint32_t blocks = 1) {
  std::set<std::string> verdicts;
  for (uint64_t seed = 0; seed < 6; ++seed) {
    const DeviceSettings settings{.compute_capability = 90, .seed = seed};
    verdicts.insert(
        verdict(run_body(shared + body, {threads, blocks, Words(1024), 1024, settings}).report));
  }
  return verdicts.size() == 1 ? *verdicts.begin() : "it depends on the schedule";
}

inline std::string read_of(int partner) {
  return fmt::format("xor.b32 %r62, %r61, {}; ld.shared.u32 %r0, [%r62];", 4 * partner);
}
inline const std::string write_own = "st.shared.u32 [%r61], %t;";

}  // namespace assay::emulator
