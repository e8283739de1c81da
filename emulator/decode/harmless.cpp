#include "emulator/decode/harmless.h"

#include <algorithm>
#include <array>
#include <ranges>

namespace assay::emulator {
namespace {

constexpr auto table = std::to_array<Harmless>({
    {"ld st", "ca cs lu wb wt",
     "They say how long a line stays cached. Any load with one may be stale."},
    {"ld st",
     "L1::evict_normal L1::evict_unchanged L1::evict_first L1::evict_last L1::no_allocate "
     "L2::evict_normal L2::evict_first L2::evict_last",
     "They choose which line a cache gives up first."},
    {"ld cp", "L2::64B L2::128B L2::256B", "They prefetch into the L2 cache, which is coherent."},
    {"ld st", "mmio", "No access is ever merged, repeated or left out."},
    {"prefetch prefetchu applypriority",
     "global local const param tensormap L1 L2 L2::evict_normal L2::evict_last",
     "These instructions change only what is cached."},
    {"createpolicy",
     "fractional range cvt global b64 L2 L2::evict_normal L2::evict_unchanged L2::evict_first "
     "L2::evict_last",
     "A policy is only a hint to the L2 cache."},
    {"pmevent", "mask", "Only a profiler sees the event."},
    {"bra brx call ret", "uni", "It promises that the lanes agree. Each is followed anyway."},
    {"bar barrier", "cta", "It is the default."},
    {"mbarrier", "cta cluster", "An mbarrier orders the whole cluster in either scope."},
    {"tcgen05", "collector::a::fill collector::a::use collector::a::lastuse collector::a::discard",
     "They let the tensor core keep an operand that it may also read again."},
});

bool has_word(std::string_view words, std::string_view word) {
  return std::ranges::any_of(std::views::split(words, ' '),
                             [&](const auto& part) { return std::ranges::equal(part, word); });
}

}  // namespace

std::span<const Harmless> harmless_modifiers() { return table; }

bool is_harmless(std::string_view opcode, std::string_view modifier) {
  return std::ranges::any_of(table, [&](const Harmless& entry) {
    return has_word(entry.opcodes, opcode) && has_word(entry.modifiers, modifier);
  });
}

}  // namespace assay::emulator
