#include "backends/cuda/target.h"

#include "support/error.h"
#include "support/text.h"

namespace assay::cuda {
namespace {

/// Rates are multiply-adds a cycle on one multiprocessor.
struct Card {
  int capability;
  int64_t shared_kib;
  int64_t multiprocessors;
  double gigahertz, gigabytes_per_second, f32_rate, f64_rate, half_rate;
};

Target target_of(const Card& card) {
  const double hertz = card.gigahertz * 1e9;
  const bool ampere = card.capability >= 80;
  Target target{card.capability,
                {"cuda", 32, card.shared_kib * 1024, ampere, card.multiprocessors,
                 card.gigabytes_per_second * 1e9, card.f32_rate * hertz, card.f64_rate * hertz},
                card.half_rate * hertz,
                {Type::f16, Type::i8, Type::u8}};
  if (ampere)
    target.operand_types.insert(target.operand_types.begin() + 1, {Type::bf16, Type::f32});
  if (card.capability == 90) target.warpgroup_rate = 2048 * hertz;
  return target;
}

}  // namespace

bool Target::machine_code_runs_on(int device_capability) const {
  // Orin, and Thor under CUDA 12, take none that was made for another GPU.
  const bool is_tegra = device_capability == 87 || device_capability == 101;
  return !is_tegra && device_capability >= capability && device_capability / 10 == capability / 10;
}

const std::vector<Target>& all_targets() {
  static const std::vector<Target> targets = {
      target_of({75, 64, 40, 1.6, 320, 64, 2, 512}),         // T4
      target_of({80, 163, 108, 1.4, 1550, 64, 32, 1024}),    // A100
      target_of({86, 99, 72, 1.7, 600, 128, 2, 512}),        // A10
      target_of({89, 99, 142, 2.5, 860, 128, 2, 512}),       // L40S
      target_of({90, 227, 132, 1.8, 3350, 128, 64, 1280}),   // H100
      target_of({100, 227, 148, 1.9, 7700, 128, 64, 1280}),  // B200
      target_of({120, 99, 170, 2.4, 1790, 128, 2, 512})};    // RTX 5090
  return targets;
}

std::string plain_target_name(const std::string& name) {
  return contains(std::array{"sm_90a", "sm_100a", "sm_100f", "sm_120a", "sm_120f"}, name)
             ? name.substr(0, name.size() - 1)
             : name;
}

const Target& target_named(const std::string& name) {
  for (const Target& target : all_targets()) {
    if (target.name() == (name.empty() ? "sm_90" : plain_target_name(name))) return target;
  }
  fail("the cuda backend has no target '{}'; it has {}", printable(name),
       join(all_targets(), ", ", [](const Target& target) { return target.name(); }));
}

int64_t shared_bytes_on(int capability) {
  // Orin has an A100's.
  return target_for(capability == 87 ? 80 : capability)->machine.shared_bytes;
}

const Target* target_for(int capability) {
  const Target* newest = nullptr;
  for (const Target& target : all_targets()) {
    if (target.capability <= capability) newest = &target;
  }
  return newest;
}

}  // namespace assay::cuda
