#include "emulator/device.h"

#include <algorithm>
#include <cstring>
#include <set>

#include "emulator/device_state.h"
#include "emulator/machine/launch.h"

namespace assay::emulator {

std::vector<std::byte> pack_parameters(const PtxKernel& kernel, const void* const* values) {
  std::vector<std::byte> packed(kernel.parameter_bytes);
  for (const KernelParameter& parameter : kernel.parameters) {
    std::copy_n(static_cast<const std::byte*>(*values++), parameter.bytes,
                packed.data() + parameter.offset);
  }
  return packed;
}

Device::Device(const DeviceSettings& settings) : state_(std::make_unique<State>()) {
  state_->settings = settings;
}

Device::~Device() = default;

DeviceSettings& Device::settings() { return state_->settings; }

Limits Device::limits() const { return limits_of(state_->settings); }

Address Device::allocate(size_t bytes, AllocationOptions options) {
  state_->memory.capacity = limits().memory_bytes;
  return state_->memory.allocate(bytes, std::move(options), MemoryKind::device).address;
}

Address Device::map_host(void* memory, size_t bytes, std::string name) {
  return state_->memory.map_host(memory, bytes, std::move(name)).address;
}

void Device::free(Address address) {
  MemoryRegion* const region = state_->memory.near(address);
  if (region == nullptr || region->address != address || region->kind == MemoryKind::variable ||
      region->in_heap || (region->kind == MemoryKind::host && region->storage.get() != nullptr)) {
    fail("{:#x} is freed, but is not the start of an allocation", address);
  }
  if (!region->live) fail("{} is freed twice", describe(*region));
  state_->memory.free(*region);
}

std::optional<Allocation> Device::find(Address address) const {
  const MemoryRegion* const region = state_->memory.near(address);
  if (region == nullptr || !region->live ||
      address - region->address >= std::max<size_t>(region->size, 1)) {
    return std::nullopt;
  }
  return Allocation{region->address, region->size, region->kind, region->name};
}

bool Device::is_device_address(Address address) { return Memory::is_device_address(address); }

size_t Device::allocated_bytes() const { return state_->memory.allocated_bytes(); }

void Device::write(Address to, const void* from, size_t bytes) {
  if (bytes > 0) std::memmove(state_->overwrite(to, bytes), from, bytes);
}

Uninitialized Device::read(void* to, Address from, size_t bytes) {
  if (bytes == 0) return {};
  const MemoryRegion& region = state_->memory.holding(from, bytes);
  const size_t offset = from - region.address;
  state_->show_to_host(region);
  std::memmove(to, region.data + offset, bytes);

  Uninitialized found;
  if (region.states.get() == nullptr || !state_->settings.check_initialization) return found;
  const uint8_t* const states = region.states.get() + offset;
  if (region.state(offset) == defined && std::memcmp(states, states + 1, bytes - 1) == 0) {
    return found;
  }
  for (size_t byte = bytes; byte-- > 0;) {
    const auto state = static_cast<Definedness>(states[byte] ^ region.fresh);
    if (state == Definedness::defined) continue;
    ++found.bytes;
    found.first = byte;
    if (state == Definedness::never_written) ++found.never_written;
  }
  if (found.bytes > found.never_written) found.origin = region.undefined_origin;
  return found;
}

void Device::fill(Address to, std::span<const std::byte> pattern, size_t bytes) {
  if (bytes == 0 || state_->leaves_undone(to, bytes)) return;
  if (pattern.empty()) fail("a pattern to fill with cannot be empty");
  std::byte* const data = state_->overwrite(to, bytes);
  MemoryRegion& region = state_->memory.holding(to, bytes);
  const bool clears = std::ranges::count(pattern, std::byte{0}) == std::ssize(pattern);
  if (clears && bytes == region.size && region.storage.drop_pages()) return;
  std::memcpy(data, pattern.data(), std::min(pattern.size(), bytes));
  for (size_t done = pattern.size(); done < bytes; done *= 2) {
    std::memcpy(data + done, data, std::min(done, bytes - done));
  }
}

void Device::copy(Address to, Address from, size_t bytes) {
  if (bytes == 0 || (state_->leaves_undone(to, bytes) && state_->leaves_undone(from, bytes)))
    return;
  const MemoryRegion& source = state_->memory.holding(from, bytes);
  std::vector<Definedness> states;
  if (!is_defined(from, bytes)) states = definedness(from, bytes);
  // To overwrite an allocation forgets its cells, which a copy within it still needs.
  MemoryRegion staged;
  staged.size = bytes;
  if (state_->shadows)
    copy_cells(staged, 0, source, static_cast<int64_t>(from - source.address), bytes);
  std::memmove(state_->overwrite(to, bytes), source.data + (from - source.address), bytes);
  set_definedness(to, states, from);
  MemoryRegion& target = state_->memory.holding(to, bytes);
  if (state_->shadows)
    copy_cells(target, static_cast<int64_t>(to - target.address), staged, 0, bytes);
  state_->show_host_memory();
}

uint64_t Device::transfers_left_undone() const { return state_->transfers_left_undone; }

void Device::set_read_only(Address address, bool read_only) {
  state_->memory.holding(address, 0).read_only = read_only;
}

Module Device::load(std::string ptx, std::string name) {
  while (ptx.ends_with('\0')) ptx.pop_back();
  auto program = std::make_unique<Program>();
  program->source = {std::move(name), std::move(ptx)};
  program->memory = &state_->memory;
  program->syntax = parse_module(program->source);
  if (program->syntax.target > state_->settings.compute_capability) {
    fail("{}: this PTX is for sm_{}, and the device is sm_{}", program->source.name,
         program->syntax.target, state_->settings.compute_capability);
  }
  try {
    place_variables(*program);
  } catch (const Error&) {
    state_->free_variables(*program);
    throw;
  }
  const Module module{program.get()};
  state_->programs[module.program] = std::move(program);
  return module;
}

void Device::unload(Module module) {
  state_->free_variables(state_->loaded(module.program));
  state_->programs.erase(module.program);
}

std::vector<std::string> Device::kernel_names(Module module) const {
  std::vector<std::string> names;
  for (const PtxFunction& function : state_->loaded(module.program).syntax.functions) {
    if (function.is_kernel && function.body) names.emplace_back(function.name);
  }
  return names;
}

const PtxKernel* Device::kernel(Module module, std::string_view name) {
  Program& program = state_->loaded(module.program);
  const auto found = program.syntax.function_named.find(name);
  if (found == program.syntax.function_named.end()) return nullptr;
  PtxFunction& function = *found->second;
  if (!function.is_kernel || !function.body) return nullptr;
  if (!program.kernels.contains(&function)) {
    program.kernels.emplace(&function, decode_kernel(program, function));
  }
  return &program.kernels[&function]->kernel;
}

void Device::set_resources(Module module, std::string_view symbol, Resources resources) {
  Program& program = state_->loaded(module.program);
  program.resources[std::string(symbol)] = resources;
  for (const auto& [function, decoded] : program.kernels) {
    if (function->name == symbol) decoded->kernel.registers = resources.registers;
  }
}

std::optional<Allocation> Device::variable(Module module, std::string_view name) const {
  Program& program = state_->loaded(module.program);
  const auto found = program.syntax.variable_named.find(name);
  if (found == program.syntax.variable_named.end() || found->second->space == Space::shared) {
    return std::nullopt;
  }
  return find(address_of(program, *found->second));
}

std::vector<SourceLine> Device::lines_never_run(const std::vector<Module>& modules) const {
  std::set<SourceLine> ran;
  std::set<SourceLine> idle;
  for (const Module module : modules) {
    const Program& program = state_->loaded(module.program);
    for (const auto& [function, decoded] : program.kernels) {
      for (const Detail& detail : decoded->code.details) {
        if (!detail.starts_statement) continue;
        InstructionSite site = site_of(program, decoded->code, detail);
        if (detail.ever_ran) ran.insert(site.inlined_at.begin(), site.inlined_at.end());
        if (detail.location < 0 || !site.inlined_at.empty())
          (detail.ever_ran ? ran : idle).insert(std::move(site.source));
      }
    }
  }
  std::vector<SourceLine> lines;
  std::set_difference(idle.begin(), idle.end(), ran.begin(), ran.end(), std::back_inserter(lines));
  return lines;
}

uint32_t Device::resident_blocks(const PtxKernel& kernel, uint32_t threads,
                                 size_t dynamic_shared_bytes) const {
  return emulator::resident_blocks(limits(), kernel, threads, dynamic_shared_bytes);
}

LaunchReport Device::launch(const PtxKernel& kernel, const GridLaunch& launch) {
  Program& program = state_->loaded(kernel.program);
  LaunchReport report = launch_kernel(
      *program.kernels.at(kernel.function), launch, state_->settings,
      state_->shadows ? &*state_->shadows : nullptr, state_->symbols ? &*state_->symbols : nullptr);
  state_->show_host_memory();
  return report;
}

}  // namespace assay::emulator
