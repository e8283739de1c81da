#include "backends/hip/target.h"

#include "support/error.h"
#include "support/text.h"

namespace assay::hip {
namespace {

/// Rates are multiply-adds a cycle on one compute unit.
struct Card {
  const char* name;
  int64_t wave, compute_units;
  double gigahertz, gigabytes_per_second, f32_rate, f64_rate, matrix_rate, half_rate;
  bool flushes_halves = false;
  bool multiplies_fp8 = false;
  int64_t shared_kib = 64;
};

Target target_of(const Card& card) {
  const double hertz = card.gigahertz * 1e9;
  return {card.name,
          {"hip", card.wave, card.shared_kib << 10, false, card.compute_units,
           card.gigabytes_per_second * 1e9, card.f32_rate * hertz, card.f64_rate * hertz},
          card.matrix_rate * hertz,
          card.half_rate * hertz,
          card.flushes_halves,
          card.multiplies_fp8};
}

}  // namespace

const std::vector<Target>& all_targets() {
  static const std::vector<Target> targets = {
      target_of({"gfx90a", 64, 104, 1.7, 1600, 64, 64, 128, 512, true}),               // MI210
      target_of({"gfx942", 64, 304, 2.1, 5300, 64, 64, 128, 1024}),                    // MI300X
      target_of({"gfx950", 64, 256, 2.4, 8000, 64, 64, 128, 1024, false, true, 160}),  // MI355X
      target_of({"gfx1030", 32, 80, 2.2, 512, 64, 4, 0, 0}),                           // RX 6900 XT
      target_of({"gfx1100", 32, 96, 2.5, 960, 64, 2, 0, 0})};  // RX 7900 XTX
  return targets;
}

const Target& target_named(const std::string& name) {
  for (const Target& target : all_targets()) {
    if (name.empty() || target.name == name) return target;
  }
  fail("the hip backend has no target '{}'; it has {}", printable(name),
       join(all_targets(), ", ", [](const Target& target) { return target.name; }));
}

}  // namespace assay::hip
