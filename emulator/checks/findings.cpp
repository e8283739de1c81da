#include "emulator/checks/findings.h"

#include "emulator/decode/decoder.h"

namespace assay::emulator {
namespace {

constexpr size_t dropped = SIZE_MAX;

std::string index_text(Dim3 index, Dim3 extent) {
  if (extent.z > 1) return fmt::format("({}, {}, {})", index.x, index.y, index.z);
  if (extent.y > 1) return fmt::format("({}, {})", index.x, index.y);
  return std::to_string(index.x);
}

InstructionSite site_of(const GridRun& run, const DecodedInstruction& step) {
  return site_of(run.program, run.code, *step.detail);
}

/// A race is the same race whichever of its two lines came first.
bool same_fault(const Fault& left, const Fault& right) {
  const auto lines = [](const Fault& finding) -> std::pair<SourceLine, SourceLine> {
    return std::minmax(finding.site.source,
                       finding.other_site ? finding.other_site->source : finding.site.source);
  };
  return left.kind == right.kind && lines(left) == lines(right);
}

std::string_view explanation(Conflict why) {
  switch (why) {
    case Conflict::stale_line:
      return "; a relaxed atomic or a flag is no acquire, so the load needs a fence before it";
    case Conflict::non_coherent:
      return "; a load with .nc, from __ldg or a const __restrict__ pointer, may miss any write "
             "of its own kernel";
    case Conflict::bare_barrier:
      return "; s_barrier orders only what a fence or an s_waitcnt before it has completed";
    case Conflict::other_proxy:
      return "; it goes through the async proxy, and needs fence.proxy.async after the write";
    case Conflict::stale_map:
      return "; a tensor map that was written needs fence.proxy.tensormap::generic.acquire";
    case Conflict::unordered: break;
  }
  return "";
}

struct AgentText {
  std::string_view name;
  std::string_view wait;
};

AgentText text_of(Agent agent) {
  constexpr std::string_view at_mbarrier = "wait at its mbarrier";
  switch (agent) {
    case Agent::copy: return {"asynchronous copy", at_mbarrier};
    case Agent::bulk_copy: return {"bulk copy", at_mbarrier};
    case Agent::bulk_store: return {"bulk copy", "cp.async.bulk.wait_group"};
    case Agent::store: return {"asynchronous store", at_mbarrier};
    case Agent::product: return {"wgmma", "wgmma.wait_group"};
    case Agent::tensor_core: return {"tcgen05 operation", "wait for a tcgen05.commit"};
    case Agent::tensor_load: return {"tcgen05.ld", "tcgen05.wait::ld"};
    case Agent::tensor_store: break;
  }
  return {"tcgen05.st", "tcgen05.wait::st"};
}

}  // namespace

std::string_view name(FaultKind kind) {
  switch (kind) {
    case FaultKind::out_of_bounds: return "out_of_bounds";
    case FaultKind::misaligned: return "misaligned";
    case FaultKind::race: return "race";
    case FaultKind::uninitialized_read: return "uninitialized_read";
    case FaultKind::barrier_divergence: return "barrier_divergence";
    case FaultKind::invalid_launch: return "invalid_launch";
    case FaultKind::input_modified: return "input_modified";
    case FaultKind::crash: return "crash";
    case FaultKind::timeout: break;
  }
  return "timeout";
}

Actor actor(const Warp& warp, int lane, const DecodedInstruction& step) {
  return {warp.block->serial, warp.first_thread + lane, &blamed(warp.run->code, step, warp.call),
          step.detail->opcode};
}

Actor actor(const Warp& warp, const Path& path) {
  const DecodedInstruction& step = warp.run->code.steps[path.at];
  return {warp.block->serial, warp.first_thread + first_lane(path.lanes),
          &blamed(warp.run->code, step, path.call.get()), step.detail->opcode};
}

bool is_waived(GridRun& run, FaultKind kind, const Actor& first,
               const std::optional<Actor>& second) {
  if (run.settings.waivers.empty()) return false;
  const DecodedInstruction& other = *second.value_or(first).step;
  const auto [entry, is_new] =
      run.waived_at.try_emplace({kind, run.code.index(*first.step), run.code.index(other)}, false);
  if (!is_new) return entry->second;
  const Waiver* waiver = waiver_for(
      run.settings.waivers,
      {.kind = kind, .site = site_of(run, *first.step), .other_site = site_of(run, other)});
  if (waiver != nullptr) run.report.waived.insert(waiver_note(*waiver));
  return entry->second = waiver != nullptr;
}

void report(GridRun& run, FaultKind kind, const Actor& first, const std::optional<Actor>& second,
            const std::function<std::string()>& sentence) {
  std::vector<Fault>& findings = run.report.findings;
  const auto [entry, is_new] = run.findings_at.try_emplace(
      {kind, run.code.index(*first.step), run.code.index(*second.value_or(first).step)}, dropped);
  if (is_new) {
    Fault finding{.kind = kind, .kernel = run.kernel.name, .site = site_of(run, *first.step)};
    finding.threads.push_back(run.thread_id(first.block, first.thread));
    if (second) {
      finding.other_site = site_of(run, *second->step);
      finding.threads.push_back(run.thread_id(second->block, second->thread));
    }
    const auto same = std::find_if(findings.begin(), findings.end(),
                                   [&](const Fault& known) { return same_fault(known, finding); });
    // The limit never hides the only finding of its kind, such as the one that ends the launch.
    const bool has_kind = std::any_of(findings.begin(), findings.end(),
                                      [&](const Fault& known) { return known.kind == kind; });
    if (same != findings.end()) {
      entry->second = same - findings.begin();
    } else if (findings.size() < run.settings.finding_limit || !has_kind) {
      entry->second = findings.size();
      finding.message = fmt::format("{}: {}", line_text(finding.site), sentence());
      findings.push_back(std::move(finding));
      return;
    }
  }
  if (entry->second != dropped) ++findings[entry->second].occurrences;
}

void stop(Warp& warp, int lane, const DecodedInstruction& step, FaultKind kind, Ending ending,
          const std::string& sentence) {
  report(*warp.run, kind, actor(warp, lane, step), std::nullopt, [&] { return sentence; });
  throw Stop{ending};
}

void stop_lacking(GridRun& run, const DecodedInstruction& step, const std::string& what) {
  const InstructionSite site = site_of(run, step);
  run.report.unsupported = {std::string(step.detail->opcode),
                            fmt::format("{}: the emulator lacks {}", line_text(site), what), site};
  throw Stop{Ending::unsupported};
}

void stop_as_unsupported(Warp& warp, const DecodedInstruction& step, Mask /*lanes*/) {
  stop_lacking(*warp.run, step, step.detail->lacking);
}

void stop_misused(Warp& warp, int lane, const DecodedInstruction& step, FaultKind kind,
                  std::string_view deed) {
  const Ending ending = kind == FaultKind::barrier_divergence ? Ending::hung
                        : kind == FaultKind::misaligned       ? Ending::misaligned_address
                        : kind == FaultKind::out_of_bounds    ? Ending::illegal_address
                                                              : Ending::trap;
  stop(warp, lane, step, kind, ending,
       fmt::format("{} {}", thread_text(*warp.run, actor(warp, lane, step)), deed));
}

Actor actor(const GridRun& run, Epoch epoch) {
  return {run.block_at(epoch.time()), epoch.thread(), &run.code.steps[epoch.step()]};
}

std::string accessor_text(const GridRun& run, Epoch epoch, bool with_block) {
  std::string thread = thread_text(run, actor(run, epoch), with_block);
  if (!is_async(epoch.time())) return thread;
  return fmt::format("the {} of {}", text_of(run.operation_at(epoch.time()).agent).name, thread);
}

bool report_race(const RacingAccess& access, Epoch earlier, bool earlier_writes, Conflict why) {
  GridRun& run = *access.warp.run;
  if (why == Conflict::bare_barrier && run.partial_wait != nullptr) {
    stop_lacking(run, *run.partial_wait,
                 "AMD's machine code, which decides what an s_waitcnt above zero waits for");
  }
  const Actor first = actor(access.warp, access.lane, access.step);
  const Actor second = actor(run, earlier);
  if (is_waived(run, FaultKind::race, first, second)) return false;
  if (!access.writes) run.unused_loads.suspect(run.code, access.step);
  if (!earlier_writes) run.unused_loads.suspect(run.code, *second.step);
  report(run, FaultKind::race, first, second, [&] {
    const Epoch own(access.operation != nullptr ? access.operation->time : run.clock, first.thread,
                    Strength::weak, 0);
    const std::string remedy =
        is_async(earlier.time()) && why == Conflict::unordered
            ? fmt::format("; no {} comes between them",
                          text_of(run.operation_at(earlier.time()).agent).wait)
            : std::string(explanation(why));
    return fmt::format("race on {} memory: {} {} {} while {} {} it ({}){}",
                       name(access.region.space), accessor_text(run, own, true),
                       access.writes ? "writes" : "reads",
                       element_text(run, access.region, access.offset, access.step),
                       accessor_text(run, earlier, second.block != first.block),
                       earlier_writes ? "writes" : "reads",
                       other_line_text(run, *second.step, *first.step), remedy);
  });
  return true;
}

std::string thread_text(const GridRun& run, const Actor& who, bool with_block) {
  const ThreadId id = run.thread_id(who.block, who.thread);
  std::string text = "thread " + index_text(id.thread, run.launch.block);
  if (with_block && run.launch.grid.count() > 1) {
    text += " of block " + index_text(id.block, run.launch.grid);
  }
  return text;
}

std::string other_line_text(const GridRun& run, const DecodedInstruction& step,
                            const DecodedInstruction& from) {
  const InstructionSite site = site_of(run, step);
  return site.source.file == site_of(run, from).source.file
             ? fmt::format("line {}", site.source.line)
             : line_text(site);
}

std::string origin_text(const GridRun& run, uint32_t origin, const DecodedInstruction& from) {
  if (origin == 0) return "comes from a variable that was never set";
  const DecodedInstruction& step = run.code.steps[origin - 1];
  const std::string line = other_line_text(run, step, from);
  return step.detail->opcode.starts_with("shfl")
             ? fmt::format(
                   "was shuffled at {} from a lane that took no part: it had exited, was "
                   "never started, or was not in the mask",
                   line)
             : "was read at " + line;
}

std::string element_text(const GridRun& run, const MemoryRegion& region, int64_t offset,
                         const DecodedInstruction& step) {
  if (region.space == Space::tensor) {
    return fmt::format("lane {}, column {}", offset / tensor_lane_bytes,
                       offset % tensor_lane_bytes / 4);
  }
  std::string owner = region.name;
  if (region.space == Space::shared) {
    const SharedVariable* holder = run.code.shared.data();
    for (const SharedVariable& variable : run.code.shared) {
      if (offset >= variable.offset && offset < variable.offset + variable.bytes)
        holder = &variable;
    }
    owner = plain_name(holder->name);
    offset -= holder->offset;
  }
  const int element = step.detail->type.bits / 8;
  if (owner.empty()) return fmt::format("byte {} of {}", offset, describe(region));
  if (element == 0 || offset % element != 0) return fmt::format("byte {} of {}", offset, owner);
  return fmt::format("{}[{}]", owner, offset / element);
}

}  // namespace assay::emulator
