#include "validation/executors/cuda_server.h"

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>

#include "emulator/amd.h"
#include "emulator/cuda/api/streams.h"
#include "emulator/cuda/entries.h"
#include "support/error.h"

namespace assay::harness {
namespace {

using emulator::Address;
using emulator::Definedness;
using emulator::Dim3;
using emulator::FaultKind;
namespace api = emulator::cuda;

/// Of a sparse call: 240 MiB that it may touch, and what it sends back of each buffer.
constexpr size_t most_pages = 60'000;
constexpr size_t most_pages_sent = 2048;
/// What a sparse call may fill, copy or give to the host at once, and what one that is sampled may.
constexpr size_t largest_sparse_transfer = 16 << 20;
constexpr size_t largest_sampled_transfer = size_t{1} << 30;
/// A sparse call's own allocations take memory only where they are touched.
constexpr size_t sparse_memory_bytes = size_t{1} << 38;
/// However much a call has spent, each launch gets this share of its budget.
constexpr uint64_t launches_in_a_budget = 16;

using NamedKind = std::pair<const char*, emulator::Kind>;
constexpr std::array<NamedKind, 4> float_kinds = {{{"f16", emulator::Kind::f16},
                                                   {"bf16", emulator::Kind::bf16},
                                                   {"tf32", emulator::Kind::tf32},
                                                   {"f32", emulator::Kind::f32}}};

/// Untyped, unless its elements have shadow values.
emulator::Kind kind_of(const BufferMessage& buffer) {
  const auto* found = std::ranges::find_if(
      float_kinds, [&](const NamedKind& each) { return buffer.type == each.first; });
  return found == float_kinds.end() ? emulator::Kind::untyped : found->second;
}

emulator::SymbolicTensor elements_of(const BufferMessage& buffer) {
  return emulator::symbolic_tensor(buffer.type, buffer.element_bytes, buffer.bytes);
}

emulator::Device& served_device() { return *api::primary_context().device; }

/// Up to three from each end of each axis, the last first. Fewer where each has much to do.
std::vector<Dim3> blocks_at_the_ends(Dim3 grid, int64_t largest_buffer) {
  const double share = static_cast<double>(largest_buffer) / static_cast<double>(grid.count());
  const uint32_t depth =
      share > 1 << 18 || grid.count() > std::max({grid.x, grid.y, grid.z}) ? 1 : 3;
  const auto ends = [&](uint32_t extent) {
    std::set<uint32_t, std::greater<>> chosen;
    for (uint32_t step = 0; step < std::min(depth, extent); ++step)
      chosen.insert({step, extent - 1 - step});
    return chosen;
  };
  std::vector<Dim3> blocks;
  for (const uint32_t z : ends(grid.z)) {
    for (const uint32_t y : ends(grid.y)) {
      for (const uint32_t x : ends(grid.x)) blocks.push_back({x, y, z});
    }
  }
  if (share > 1 << 22) blocks.resize(1);
  return blocks;
}

/// Evenly, and with both ends.
std::set<int64_t> some_of(const std::vector<size_t>& pages) {
  std::set<int64_t> some;
  const size_t count = std::min(pages.size(), most_pages_sent);
  for (size_t at = 0; at < count; ++at)
    some.insert(
        static_cast<int64_t>(pages[at * (pages.size() - 1) / std::max<size_t>(count - 1, 1)]));
  return some;
}

std::string states_at(Address address, size_t bytes) {
  const std::vector<Definedness> states = served_device().definedness(address, bytes);
  return {reinterpret_cast<const char*>(states.data()), states.size()};
}

}  // namespace

CudaServer::CudaServer(const std::string& directory, const std::string& target) {
  // Loaded first, they stand for any library of the same name.
  const auto open = [&](const char* name, int scope) {
    void* opened = ::dlopen(fmt::format("{}/{}", directory, name).c_str(), RTLD_NOW | scope);
    if (opened == nullptr) fail("{}", ::dlerror());
    return opened;
  };
  open("libcudart.so.13", RTLD_GLOBAL);
  open("libcudart.so.12", RTLD_LOCAL);
  open("libassay_blas.so.1", RTLD_GLOBAL);
  void* library = open("libcuda.so.1", RTLD_GLOBAL);
  if (target.starts_with("sm_")) {
    api::driver().settings.compute_capability = std::stoi(target.substr(3));
  } else {
    open("libassay_hip.so.1", RTLD_GLOBAL);
    api::driver().settings = settings_for(emulator::amd_target(target));
  }
  api::driver().hosting = {
      .observe = [this](const emulator::Activity& activity, bool) { observe(activity); },
      .exported = [library](const std::string& symbol) { return ::dlsym(library, symbol.c_str()); },
      .adjust = [this](emulator::GridLaunch& launch) { adjust(launch); }};
}

void CudaServer::reply_to(int descriptor) {
  channel_ = descriptor;
  api::driver().is_spoiled = false;
  api::driver().contexts.for_each(
      [](api::Context& context) { context.deferred = api::ApiStatus::success; });
}

std::vector<uint64_t> CudaServer::begin(const CallRequest& request, bool places_buffers) {
  request_ = &request;
  reply_ = {};
  pages_touched_ = 0;
  may_be_stale_ = false;
  api::enter_runtime();
  emulator::DeviceSettings& settings = served_device().settings();
  settings.check_races = (!request.sparse || is_sampled()) && !request.keeps_shadows;
  settings.seed = !request.sparse || is_sampled() ? request.schedule : 0;
  settings.loop_budget = request.loop_budget;
  settings.largest_transfer = is_sampled()     ? largest_sampled_transfer
                              : request.sparse ? largest_sparse_transfer
                                               : SIZE_MAX;
  if (request.sparse && (request.returns_outputs || is_sampled()))
    settings.memory_bytes = sparse_memory_bytes;
  settings.waivers = emulator::parse_waivers(request.waivers);
  held_.resize(places_buffers ? request.buffers.size() : 0);
  std::vector<uint64_t> pointers;
  for (size_t i = 0; i < held_.size(); ++i) {
    if (!request.buffers[i].is_held) place(held_[i], request.buffers[i]);
    pointers.push_back(held_[i].address + request.buffers[i].origin);
  }
  start_observing();
  return pointers;
}

void CudaServer::start_observing() {
  emulator::Device& device = served_device();
  device.settings().on_comparison = nullptr;
  if (request_->traces)
    device.settings().on_comparison = std::bind_front(&ComparisonTable::add, &comparisons_);
  if (request_->keeps_shadows)
    device.start_shadows({request_->nudging.nudged, request_->nudging.nudge});
  for (size_t i = 0; i < held_.size(); ++i) {
    const BufferMessage& buffer = request_->buffers[i];
    if (buffer.is_held || buffer.access == Direction::write) continue;
    if (request_->traces && buffer.passing == Passing::pointer)
      device.watch_reads(held_[i].address);
    if (request_->keeps_shadows) device.take_as_exact(held_[i].address, kind_of(buffer));
  }
  if (request_->most_symbolic_steps > 0) start_symbols();
}

void CudaServer::start_symbols() {
  emulator::SymbolSettings settings{.most_steps = request_->most_symbolic_steps};
  for (const SymbolRange& range : request_->symbols)
    settings.inputs.push_back({range.are_integers, range.least, range.greatest, range.others});
  served_device().start_symbols(settings);
  try {
    for (size_t i = 0; i < request_->symbols.size() && i < held_.size(); ++i) {
      if (request_->symbols[i].is_symbolic)
        served_device().take_as_symbols(held_[i].address, elements_of(request_->buffers[i]), i);
    }
  } catch (const symbolic::TooManyTerms&) {
    stop({.unsupported = std::string(emulator::past_the_limit)});
  }
}

std::vector<std::vector<uint32_t>> CudaServer::take_terms() {
  std::vector<std::vector<uint32_t>> terms(held_.size());
  try {
    for (size_t i = 0; i < held_.size(); ++i) {
      if (request_->buffers[i].output >= 0)
        terms[i] = served_device().terms_at(held_[i].result(), elements_of(request_->buffers[i]));
    }
  } catch (const symbolic::TooManyTerms&) {
    stop({.unsupported = std::string(emulator::past_the_limit)});
  }
  emulator::SymbolicTrace trace = served_device().stop_symbols();
  reply_.nodes.assign(reinterpret_cast<const char*>(trace.nodes.data()),
                      trace.nodes.size() * sizeof(symbolic::TermNode));
  reply_.texts = std::move(trace.texts);
  reply_.leak = std::move(trace.leak);
  reply_.order = std::move(trace.order);
  reply_.symbolic_steps = trace.steps;
  return terms;
}

void CudaServer::add_observations() {
  emulator::Device& device = served_device();
  comparisons_.move_into(reply_);
  for (size_t i = 0; i < reply_.buffers.size(); ++i) {
    const BufferMessage& buffer = request_->buffers[i];
    Contents& contents = reply_.buffers[i];
    if (request_->traces && !buffer.is_held) contents.reads = device.take_reads(held_[i].address);
    if (!request_->keeps_shadows || buffer.output < 0 || kind_of(buffer) == emulator::Kind::untyped)
      continue;
    for (int64_t at = 0; at < buffer.bytes; at += buffer.element_bytes) {
      const emulator::Shadowed number = device.shadow_at(held_[i].result() + at, kind_of(buffer));
      contents.shadows.push_back(number.trust == emulator::Trust::sure ? number.value : NAN);
      contents.losses.push_back(number.losses);
    }
  }
  if (!request_->keeps_shadows) return;
  for (const auto& [value, place] : device.constants_seen())
    reply_.literals.push_back({value, place});
  for (const auto& [way, type, place] : device.precision_losses()) {
    const auto* name = std::ranges::find(float_kinds, type, &NamedKind::second);
    reply_.losses.push_back(
        {static_cast<Loss::Way>(way), name == float_kinds.end() ? "f64" : name->first, place});
  }
  device.stop_shadows();
}

void CudaServer::adopt(size_t buffer, Address address) { held_.at(buffer).adopted = address; }

Reply CudaServer::end(bool has_results) {
  api::finish(api::primary_context());
  if (served_device().transfers_left_undone() > 0) reply_.extent = Completion::faults_only;
  std::vector<std::vector<uint32_t>> terms(held_.size());
  if (request_->most_symbolic_steps > 0) terms = take_terms();
  for (size_t i = 0; i < held_.size() && has_results; ++i) {
    reply_.buffers.push_back(contents_of(held_[i], request_->buffers[i]));
    reply_.buffers.back().terms = std::move(terms[i]);
  }
  add_observations();
  request_ = nullptr;
  return std::move(reply_);
}

// The launcher may exit as soon as it sees an error, so the first problem is told at once.
void CudaServer::observe(const emulator::Activity& activity) {
  if (channel_ < 0) return;
  const bool sparse = request_ != nullptr && request_->sparse;
  for (const emulator::Fault& finding : activity.findings) {
    if (sparse && !is_sure(finding.kind)) stop({.extent = Completion::abandoned});
    stop({.fault_kind = std::string(name(finding.kind)),
          .fault = finding.message,
          .extent = reply_.extent});
  }
  for (const emulator::UnsupportedFeature& lack : activity.unsupported)
    stop({.unsupported = lack.message, .instruction = lack.instruction, .extent = reply_.extent});
  for (const std::string& note : activity.notes) {
    const bool is_doubt =
        note == emulator::out_of_memory_note ||
        (reply_.extent != Completion::whole && note == emulator::unwritten_bytes_note);
    may_be_stale_ |= sparse && is_doubt;
    if (may_be_stale_ && reply_.extent != Completion::whole)
      reply_.extent = Completion::faults_only;
    if (!is_doubt && told_.insert(note).second) reply_.notes.push_back(note);
  }
  for (const emulator::KernelRun& run : activity.kernels) count(run);
  // It may read what the blocks that were left out would have written.
  if (activity.host_operations > 0 && sparse && !is_sampled() &&
      reply_.extent != Completion::whole) {
    reply_.extent = Completion::faults_only;
    may_be_stale_ = true;
  }
}

void CudaServer::count(const emulator::KernelRun& run) {
  // A wave of 64 takes the time of two warps.
  reply_.instructions +=
      run.counters.warp_instructions * served_device().settings().warp_width / 32 +
      run.counters.async_work;
  if (run.left_blocks_out && reply_.extent == Completion::whole)
    reply_.extent = Completion::some_blocks;
  // The emulator has made undefined all that a sample leaves unfinished.
  if (reply_.extent == Completion::whole || is_sampled()) return;
  for (const emulator::InstructionCounters& each : run.counters.instructions) {
    const bool combines =
        each.instruction.starts_with("atom") || each.instruction.starts_with("red");
    if (!combines || each.memory.global_requests == 0) continue;
    reply_.extent = Completion::faults_only;
    may_be_stale_ = true;
  }
}

void CudaServer::adjust(emulator::GridLaunch& launch) {
  if (request_ == nullptr) return;
  if (served_device().transfers_left_undone() > 0) may_be_stale_ = true;
  if (const uint64_t budget = request_->instruction_budget; is_sampled()) {
    launch.instruction_budget =
        std::max(budget - std::min(budget, reply_.instructions), budget / launches_in_a_budget);
    return;
  }
  if (reply_.extent != Completion::whole) reply_.extent = Completion::faults_only;
  const bool is_valid = launch.grid.count() > 0;
  if (!request_->few_blocks || !is_valid) return;
  launch.only_blocks = blocks_at_the_ends(launch.grid, request_->walked_bytes);
  if (request_->blocks != Blocks::both_ends) launch.only_blocks.resize(1);
  if (request_->blocks == Blocks::first) launch.only_blocks[0] = {0, 0, 0};
  if (launch.only_blocks.size() < launch.grid.count() && reply_.extent == Completion::whole)
    reply_.extent = Completion::some_blocks;
}

Reply CudaServer::idle_lines() {
  Reply reply;
  api::driver().contexts.for_each([&](api::Context& context) {
    std::vector<emulator::Module> modules;
    api::driver().modules.for_each([&](const api::LoadedModule& loaded) {
      if (loaded.context != &context) return;
      modules.push_back(loaded.module);
      for (const std::string& kernel : context.device->kernel_names(loaded.module))
        context.device->kernel(loaded.module, kernel);
    });
    for (const emulator::SourceLine& line : context.device->lines_never_run(modules))
      reply.idle_lines.push_back({line.file, line.line});
  });
  return reply;
}

void CudaServer::stop(Reply last) const {
  last.instructions = reply_.instructions + 1;
  last.candidates = reply_.candidates;
  last.candidate = reply_.candidate;
  last.notes = reply_.notes;
  send_reply(std::move(last), channel_);
  ::_exit(0);
}

/// Whether the blocks that were left out could not have prevented such a finding.
bool CudaServer::is_sure(FaultKind kind) const {
  if (may_be_stale_ || (kind == FaultKind::timeout && !is_sampled())) return false;
  if (reply_.extent == Completion::whole) return true;
  return kind == FaultKind::invalid_launch || kind == FaultKind::out_of_bounds ||
         kind == FaultKind::misaligned || kind == FaultKind::input_modified ||
         (kind == FaultKind::race && is_sampled());
}

void CudaServer::place(Held& held, const BufferMessage& buffer) {
  emulator::Device& device = served_device();
  const int64_t offset = static_cast<uint32_t>(buffer.offset - buffer.origin);
  const bool is_fresh = buffer.access == Direction::write;
  const bool is_tracked = is_fresh && (is_sampled() || request_->returns_outputs);
  const bool is_on_demand =
      request_->sparse && !is_tracked &&
      (!is_sampled() || buffer.bytes > static_cast<int64_t>(largest_sampled_transfer));
  if (held.address == 0 || held.bytes != buffer.bytes || held.offset != offset ||
      request_->sparse) {
    if (held.address != 0) device.free(held.address);
    emulator::AllocationOptions options{buffer.name, static_cast<size_t>(offset)};
    if (is_on_demand) {
      options.fill = [this, &held, &buffer](size_t at, std::span<std::byte> piece) {
        if (++pages_touched_ > most_pages) stop({.extent = Completion::abandoned});
        held.pages.insert(static_cast<int64_t>(at) / page_bytes);
        std::memcpy(piece.data(), &buffer.content[at % buffer.content.size()], piece.size());
      };
    }
    held = {device.allocate(buffer.bytes, options), buffer.bytes, offset, is_on_demand};
  }
  held.adopted = 0;
  device.set_read_only(held.address, buffer.access == Direction::read);
  if (is_on_demand || (request_->sparse && is_fresh)) return;
  if (request_->sparse)
    return device.fill(held.address, std::as_bytes(std::span(buffer.content)), buffer.bytes);
  device.write(held.address, buffer.content.data(), buffer.bytes);
  if (is_fresh) device.poison(held.address, buffer.bytes);
}

Contents CudaServer::contents_of(const Held& held, const BufferMessage& buffer) const {
  if (buffer.is_held || (request_->sparse && buffer.access == Direction::read)) return {};
  if (request_->sparse) return pages_of(held, buffer);
  std::string bytes(buffer.bytes, '\0');
  const emulator::Uninitialized undefined =
      served_device().read(bytes.data(), held.result(), bytes.size());
  if (buffer.access != Direction::read)
    return {{{0, std::move(bytes), states_at(held.result(), buffer.bytes)}}, undefined.origin};
  if (bytes == buffer.content) return {};
  stop({.fault_kind = "input_modified",
        .fault = request_->returns_outputs
                     ? fmt::format("it writes {}, which is an input", buffer.name)
                     : fmt::format("the launcher fills or copies into {}, which is an input",
                                   buffer.name)});
}

Contents CudaServer::pages_of(const Held& held, const BufferMessage& buffer) const {
  emulator::Device& device = served_device();
  const Address start = held.result();
  const bool is_tracked = is_sampled() || !held.is_on_demand || held.adopted != 0;
  std::vector<size_t> pages(held.pages.begin(), held.pages.end());
  if (!held.is_on_demand || held.adopted != 0) {
    pages = device.pages_written(start);
  } else if (pages.size() > most_pages_sent) {
    pages.erase(pages.begin() + most_pages_sent / 2, pages.end() - most_pages_sent / 2);
  }
  std::set<int64_t> sent = some_of(pages);
  sent.insert(buffer.wanted_pages.begin(), buffer.wanted_pages.end());
  const auto length_of = [&](int64_t page) {
    return static_cast<size_t>(std::min(page_bytes, buffer.bytes - page * page_bytes));
  };
  // After a whole run, one page that is not all defined is enough to show it.
  for (int64_t page = 0;
       is_sampled() && reply_.extent == Completion::whole && page * page_bytes < buffer.bytes;
       ++page) {
    if (device.is_defined(start + page * page_bytes, length_of(page))) continue;
    sent.insert(page);
    break;
  }
  Contents contents;
  for (const int64_t page : sent) {
    const int64_t offset = page * page_bytes;
    if (offset >= buffer.bytes) break;
    Chunk& chunk = contents.pieces.emplace_back(offset, std::string(length_of(page), '\0'));
    const std::string origin =
        device.read(chunk.bytes.data(), start + offset, length_of(page)).origin;
    if (contents.origin.empty()) contents.origin = origin;
    if (is_tracked) chunk.definedness = states_at(start + offset, length_of(page));
  }
  return contents;
}

}  // namespace assay::harness
