#include "emulator/decode/program.h"

#include <cxxabi.h>

#include <cstring>
#include <filesystem>

#include "emulator/machine/memory.h"
#include "support/text.h"

namespace assay::emulator {
namespace {

constexpr size_t longest_chain = 64;

bool in_toolkit(std::string_view file) {
  const size_t include = file.find("/include/");
  if (include == std::string_view::npos) return false;
  const std::string_view root = file.substr(0, include);
  return root == "/usr" || root.find("/targets/") != std::string_view::npos ||
         root.find("/nvidia/") != std::string_view::npos || root.ends_with("/assay/emulator") ||
         root.substr(root.rfind('/') + 1).starts_with("cuda");
}

uint64_t resolve(Program& program, const PtxToken& symbol) {
  const ModuleSyntax& syntax = program.syntax;
  if (const auto found = syntax.function_named.find(symbol.text);
      found != syntax.function_named.end()) {
    return in_window(function_window, found->second->number);
  }
  const auto found = syntax.variable_named.find(symbol.text);
  if (found == syntax.variable_named.end() || found->second->space == Space::shared) {
    throw Error(program.source, symbol.place,
                fmt::format("'{}' is no function, .global or .const variable", symbol.text));
  }
  const Place place = found->second->place;
  return program.addresses.at({place.line, place.column});
}

Address reserve(Program& program, const Variable& variable) {
  MemoryRegion& region = at_place(program.source, variable.place, [&] {
    return std::ref(program.memory->allocate(variable.bytes, {plain_name(variable.name)},
                                             MemoryKind::variable, variable.managed));
  });
  region.define_all();
  region.constant = variable.space == Space::constant;
  return program.addresses[{variable.place.line, variable.place.column}] = region.address;
}

void initialize(Program& program, const Variable& variable, Address address) {
  std::byte* const data = program.memory->holding(address, variable.bytes).data;
  std::copy(variable.initial.begin(), variable.initial.end(), data);
  for (const Relocation& relocation : variable.relocations) {
    const uint64_t value =
        (resolve(program, relocation.symbol) + relocation.addend) >> relocation.shift;
    std::memcpy(data + relocation.offset, &value, std::min(variable.type.bits / 8, 8));
  }
}

}  // namespace

Address address_of(Program& program, const Variable& variable) {
  const auto found = program.addresses.find({variable.place.line, variable.place.column});
  if (found != program.addresses.end()) return found->second;
  const Address address = reserve(program, variable);
  initialize(program, variable, address);
  return address;
}

void place_variables(Program& program) {
  for (const Variable& variable : program.syntax.variables) {
    if (variable.space != Space::shared) reserve(program, variable);
  }
  for (const Variable& variable : program.syntax.variables) {
    if (variable.space != Space::shared) {
      initialize(program, variable, address_of(program, variable));
    }
  }
}

InstructionSite site_of(const Program& program, const Code& code, const Detail& detail) {
  InstructionSite site{.source = {program.source.name, detail.ptx_line},
                       .ptx_line = detail.ptx_line};
  for (int at = detail.location; at >= 0 && site.inlined_at.size() < longest_chain;
       at = code.locations[at].inlined_at) {
    const PtxLocation& location = code.locations[at];
    const auto file = program.syntax.files.find(location.file);
    if (file != program.syntax.files.end() && location.line > 0) {
      site.inlined_at.push_back({file->second, static_cast<int>(location.line)});
    }
  }
  if (site.inlined_at.empty()) return site;
  const auto own = std::find_if(site.inlined_at.begin(), site.inlined_at.end(),
                                [](const SourceLine& line) { return !in_toolkit(line.file); });
  site.source = own != site.inlined_at.end() ? *own : site.inlined_at.front();
  return site;
}

void mark_library_steps(const Program& program, Code& code) {
  std::vector<bool> is_own;
  for (const PtxLocation& location : code.locations) {
    const auto file = program.syntax.files.find(location.file);
    is_own.push_back(
        (location.inlined_at >= 0 && is_own[location.inlined_at]) ||
        (file != program.syntax.files.end() && location.line > 0 && !in_toolkit(file->second)));
  }
  for (size_t at = code.routines[0].end; at < code.steps.size() && !is_own.empty(); ++at) {
    Detail& detail = code.details[at];
    detail.in_library = detail.location < 0 || !is_own[detail.location];
  }
}

std::string line_text(const InstructionSite& site) {
  // The path from the working directory, if the file is below it, so that two of one name differ.
  std::error_code unknown;
  const std::filesystem::path here = std::filesystem::current_path(unknown);
  const std::filesystem::path file = (here / site.source.file).lexically_normal();
  const std::filesystem::path near = file.lexically_relative(here);
  const bool is_below = !near.empty() && *near.begin() != "..";
  return fmt::format("{}:{}", (is_below ? near : file.filename()).string(), site.source.line);
}

std::string plain_name(std::string_view symbol) {
  std::string text(symbol);
  if (!symbol.starts_with("_Z") || symbol.size() > 1024) return text;
  const std::unique_ptr<char, void (*)(void*)> readable(
      abi::__cxa_demangle(text.c_str(), nullptr, nullptr, nullptr), std::free);
  if (!readable) return text;
  std::string outermost;
  int depth = 0;
  for (const char letter : std::string_view(readable.get())) {
    if (letter == '<' || letter == '(') ++depth;
    if (depth == 0) outermost += letter;
    if (letter == '>' || letter == ')') --depth;
  }
  outermost.erase(0, outermost.find_last_of(": ") + 1);
  return outermost.empty() ? text : outermost;
}

}  // namespace assay::emulator
