// Decodes a kernel with every function that it can reach, and lays out what they share.
#include "emulator/decode/decoder.h"
#include "emulator/decode/passes.h"

namespace assay::emulator {
namespace {

constexpr size_t shared_limit = size_t{1} << (shared_spacing - 1);
constexpr size_t shared_variable_limit = (size_t{1} << (32 - shared_spacing)) - 2;
constexpr size_t parameter_limit = 1 << 20;

size_t lay_out_parameters(Linker& linker, const PtxFunction& function) {
  size_t end = 0;
  for (const Variable& variable : function.parameters) {
    const size_t offset = round_up(end, variable.alignment);
    end = offset + variable.bytes;
    if (variable.space != Space::parameter || end > parameter_limit) {
      throw Error(linker.program.source, variable.place,
                  "a kernel's parameters must be .param, and take at most 1 MiB");
    }
    linker.parameters.push_back({offset, variable.bytes});
  }
  return end;
}

bool calls_indirectly(const Code& code) {
  return std::any_of(code.steps.begin(), code.steps.end(), [](const DecodedInstruction& step) {
    return step.flow == Flow::call && !step.detail->in.empty();
  });
}

void decode_routines(Linker& linker) {
  size_t decoded = 0;
  const auto catch_up = [&] {
    for (; decoded < linker.code.routines.size(); ++decoded) Decoder(linker, decoded).decode();
  };
  catch_up();
  if (!calls_indirectly(linker.code)) return;
  // A pointer may come from data or from another kernel, so any function may be its target.
  for (const PtxFunction& function : linker.program.syntax.functions) {
    if (function.body && !function.is_kernel) linker.routine(function);
  }
  catch_up();
}

}  // namespace

RegisterRow Linker::new_row(bool is_temporary) {
  temporary.push_back(is_temporary);
  return code.rows++;
}

RegisterRow Linker::constant(uint32_t value) {
  if (value == 0) return zero_row;
  RegisterRow& row = constants[value];
  if (row == zero_row) code.constants.emplace_back(row = new_row(), value);
  return row;
}

uint32_t Linker::routine(const PtxFunction& function) {
  const auto [entry, is_new] = code.routine_of_function.try_emplace(function.number);
  if (is_new) {
    entry->second = code.routines.size();
    code.routines.push_back({.function = &function});
  }
  return entry->second;
}

RegisterRow Linker::shared_address(const Variable& variable) {
  if (variable.external) {
    dynamic_alignment = std::max(dynamic_alignment, variable.alignment);
    if (dynamic_row == zero_row) {
      code.specials.push_back(shared_address_row(0, dynamic_row = new_row()));
      code.shared[0].name = variable.name;
    }
    return dynamic_row;
  }
  RegisterRow& row = shared_rows[{variable.place.line, variable.place.column}];
  if (row == zero_row) {
    const size_t offset = round_up(code.static_shared_bytes, variable.alignment);
    if (offset + variable.bytes > shared_limit || code.shared.size() > shared_variable_limit) {
      throw Error(program.source, variable.place, "the kernel has too much shared memory");
    }
    code.shared.push_back(
        {variable.name, static_cast<uint32_t>(offset), static_cast<uint32_t>(variable.bytes)});
    code.static_shared_bytes = offset + variable.bytes;
    code.specials.push_back(shared_address_row(code.shared.size() - 1, row = new_row()));
  }
  return row;
}

std::unique_ptr<DecodedKernel> decode_kernel(Program& program, PtxFunction& function) {
  auto decoded = std::make_unique<DecodedKernel>();
  Code& code = decoded->code;
  Linker linker{program, code};
  const size_t parameter_bytes = lay_out_parameters(linker, function);
  linker.routine(function);
  decode_routines(linker);

  code.shared[0].offset = round_up(code.static_shared_bytes, linker.dynamic_alignment);
  // Triton's kernels are known by these two. Its reductions end with every lane storing its own
  // rounding of the total at one address.
  code.lanes_may_compete =
      function.required_block && program.syntax.variable_named.contains("global_smem");
  mark_library_steps(program, code);
  rank_steps(code);
  classify_loads(code);
  assign_rows(code, linker.temporary);
  for (DecodedInstruction& step : code.steps) {
    if (step.detail->scalar == nullptr) step.accessor = code.accessors++;
  }

  decoded->kernel = {.name = std::string(function.name),
                     .parameters = linker.parameters,
                     .parameter_bytes = parameter_bytes,
                     .static_shared_bytes = code.static_shared_bytes - linker.reserved_shared_bytes,
                     .local_bytes = code.routines[0].frame_bytes,
                     .max_threads = function.max_threads,
                     .required_block = function.required_block,
                     .program = &program,
                     .function = &function,
                     .required_cluster = function.required_cluster};
  if (const auto known = program.resources.find(function.name); known != program.resources.end()) {
    decoded->kernel.registers = known->second.registers;
  }
  return decoded;
}

}  // namespace assay::emulator
