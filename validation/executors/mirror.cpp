#include "validation/executors/mirror.h"

#include "support/error.h"

namespace assay::harness {

void Mirror::start_call(uint64_t schedule, uint64_t loop_budget) {
  for (const auto& [host, held] : std::exchange(held_, {})) {
    if (held.address != 0) device_.free(held.address);
  }
  device_.settings().seed = schedule;
  device_.settings().loop_budget = loop_budget;
}

void Mirror::declare(std::span<char> host, const std::string& name, Direction access) {
  held_[host.data()] = {host, name, access, {host.data(), host.size()}};
}

uint64_t Mirror::address_of(std::span<char> host, const std::string& name) {
  if (!held_.contains(host.data()) || held_[host.data()].host.size() != host.size())
    declare(host, name, Direction::update);
  Held& held = held_[host.data()];
  const bool is_new = held.address == 0;
  const bool has_changed = held.has_changed();
  if (is_new) {
    const size_t offset = reinterpret_cast<uintptr_t>(host.data()) % page_bytes;
    held.address = device_.allocate(host.size(), {held.name.empty() ? name : held.name, offset});
    device_.set_read_only(held.address, held.access == Direction::read);
  }
  if (is_new || has_changed) device_.write(held.address, host.data(), host.size());
  if (is_new && !has_changed && held.access == Direction::write)
    device_.poison(held.address, host.size());
  if (has_changed) held.seen.assign(host.data(), host.size());
  held.is_in_use = true;
  return held.address;
}

Reply Mirror::launch(const std::string& ptx, const std::string& name, emulator::Dim3 grid,
                     uint32_t threads, size_t shared_bytes,
                     const std::vector<std::string>& parameters) {
  if (!modules_.contains(ptx)) modules_[ptx] = device_.load(ptx, name + ".ptx");
  const emulator::PtxKernel* kernel = device_.kernel(modules_[ptx], name);
  if (kernel == nullptr || kernel->parameters.size() < parameters.size())
    fail("the PTX has no kernel '{}' with {} parameters", name, parameters.size());
  emulator::GridLaunch launch{grid,
                              {threads},
                              shared_bytes,
                              std::vector<std::byte>(kernel->parameter_bytes),
                              most_shared_bytes()};
  for (size_t i = 0; i < parameters.size(); ++i) {
    const emulator::KernelParameter& place = kernel->parameters[i];
    parameters[i].copy(reinterpret_cast<char*>(&launch.parameters[place.offset]), place.bytes);
  }
  const emulator::LaunchReport report = device_.launch(*kernel, launch);
  Reply reply{.instructions = report.counters.warp_instructions};
  if (!report.findings.empty()) {
    reply.fault_kind = emulator::name(report.findings[0].kind);
    reply.fault = report.findings[0].message;
  } else if (report.unsupported) {
    reply.unsupported = report.unsupported->message;
    reply.instruction = report.unsupported->instruction;
  }
  for (auto& [start, held] : held_) {
    if (!std::exchange(held.is_in_use, false) || held.access == Direction::read) continue;
    device_.read(held.host.data(), held.address, held.host.size());
    held.seen.assign(held.host.data(), held.host.size());
  }
  return reply;
}

Contents Mirror::contents_of(std::span<char> host) {
  const auto found = held_.find(host.data());
  if (found == held_.end() || found->second.has_changed()) return {};
  Held& held = found->second;
  if (held.address == 0) address_of(host, "");
  Contents contents{.origin =
                        device_.read(held.seen.data(), held.address, held.seen.size()).origin};
  const std::vector<emulator::Definedness> states =
      device_.definedness(held.address, held.seen.size());
  contents.definedness.assign(reinterpret_cast<const char*>(states.data()), states.size());
  return contents;
}

}  // namespace assay::harness
