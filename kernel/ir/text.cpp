#include "kernel/ir/text.h"

#include <array>

#include "kernel/ir/listing.h"
#include "support/text.h"

namespace assay::kernel {
namespace {

std::string text_of(const Index& index) { return index.text(symbol_name); }

std::string text_of(const Shape& indices) {
  return '[' + join(indices, ", ", [](const Index& index) { return text_of(index); }) + ']';
}

/// As b2[n0, n1 +: 8], where the second axis has 8 lanes.
std::string text_of(const Access& access) {
  std::vector<std::string> indices;
  for (const Index& index : access.indices) indices.push_back(text_of(index));
  if (access.lane_axis) indices.at(*access.lane_axis) += " +: " + text_of(access.count);
  return fmt::format("b{}[{}]", access.buffer, join(indices));
}

std::string text_of(const std::optional<Terms>& terms) {
  if (!terms) return "";
  return fmt::format("  # takes r{}{} +: {}", terms->reduction, text_of(terms->first),
                     text_of(terms->counts));
}

std::string text_of(const Define& define) {
  std::vector<std::string> parts;
  parts.reserve(define.operands.size());
  for (const int operand : define.operands) parts.push_back(value_name(operand));
  if (define.operation == Operation::load) parts.push_back(text_of(define.access));
  if (define.operation == Operation::index || define.operation == Operation::from_thread)
    parts.push_back(text_of(define.index));
  if (define.operation == Operation::literal || define.bits != 0)
    parts.push_back(fmt::format("{:#x}", define.bits));
  for (const int lane : define.lanes) parts.push_back(std::to_string(lane));
  return fmt::format("{} {}", name_of(define.operation), join(parts));
}

void list(const Kernel& kernel, const Block& block, Listing& out) {
  constexpr std::array waits = {"barrier", "wave_barrier", "commit", "await"};
  const Match line{
      [&](const Define& it) {
        out.line("{}: {} = {}", value_name(it.value),
                 name_of(kernel.value_types.at(static_cast<size_t>(it.value))), text_of(it));
      },
      [&](const Assign& it) {
        out.line("{} := {}{}", value_name(it.variable), value_name(it.value), text_of(it.terms));
      },
      [&](const Store& it) {
        out.line("{} := {}{}", text_of(it.access), value_name(it.value), text_of(it.terms));
      },
      [&](const AtomicAdd& it) {
        out.line("atomic_add {}, {}{}", text_of(it.access), value_name(it.value),
                 text_of(it.terms));
      },
      [&](const Copy& it) {
        out.line("copy{} {} <- {}", it.asynchronous ? "_async" : "", text_of(it.to),
                 text_of(it.from));
      },
      [&](const LoadFragments& it) {
        out.line("load_fragments{} {} <- {}", it.transposed ? "_transposed" : "", text_of(it.words),
                 text_of(it.row));
      },
      [&](const MultiplyFragments& it) {
        out.line("multiply_fragments {} {}, {} -> {}", name_of(it.type), text_of(it.left),
                 text_of(it.right),
                 join(it.sums, ", ", [](const Access& sum) { return text_of(sum); }));
      },
      [&](const Synchronise& it) {
        out.line("{}{}", waits[static_cast<size_t>(it.kind)],
                 it.kind == Synchronise::Kind::await ? fmt::format(" {}", it.pending) : "");
      },
      [&](const Receive& it) {
        out.line("receive p{} from {}", it.pipeline,
                 join(it.corners, ", ", [](const Shape& corner) { return text_of(corner); }));
      },
      [&](const Release& it) { out.line("release p{} beyond {}", it.pipeline, it.kept); },
      [&](const MultiplyTiles& it) {
        out.line("multiply_tiles b{} {} b{}[{}], b{}{}", it.sums, it.adds ? "+=" : ":=", it.left,
                 text_of(it.first_row), it.right, text_of(std::optional(it.terms)));
      },
      [&](const AwaitProducts& it) {
        out.line("await_products {}{}", it.pending,
                 join(it.buffers, "", [](int buffer) { return fmt::format(" b{}", buffer); }));
      },
      [&](const Prefetch& it) { out.line("prefetch {}", text_of(it.access)); },
      [&](const Trap& it) { out.line("trap_if {}", value_name(it.condition)); },
      [&](const Bind& it) {
        out.line("bind {} = {} < {}", symbol_name(it.symbol), value_name(it.value),
                 text_of(it.limit));
      },
      [&](const Loop& it) {
        out.line("{} {} < {} {{", it.unrolled ? "unroll" : "for", symbol_name(it.symbol),
                 text_of(it.extent));
        out.nest([&] { list(kernel, it.body, out); });
      },
      [&](const Branch& it) {
        out.line("if {} >= 0{} {{", text_of(it.slack),
                 it.condition ? " and any " + value_name(*it.condition) : "");
        out.nest([&] { list(kernel, it.body, out); });
      }};
  for (const Statement& statement : block) std::visit(line, statement.what);
}

}  // namespace

std::string to_text(const Kernel& kernel) {
  constexpr std::array roles = {"input", "output", "updated", "totals", "scratch", "shared"};
  Listing out;
  out.line(
      "kernel({}), {} {{",
      join(kernel.parameters, ", ", [](const Parameter& each) { return symbol_name(each.symbol); }),
      counted(static_cast<size_t>(kernel.lanes), "lane"));
  out.nest([&] {
    for (size_t number = 0; number < kernel.buffers.size(); ++number) {
      const Buffer& buffer = kernel.buffers[number];
      out.line("{} b{}: {}{} strides {}", roles[static_cast<size_t>(buffer.role)], number,
               name_of(buffer.type), text_of(buffer.shape), text_of(buffer.strides));
    }
    for (size_t number = 0; number < kernel.reductions.size(); ++number) {
      const ReductionDomain& each = kernel.reductions[number];
      out.line("reduction r{}: {} along axis {}  # {}", number, text_of(each.shape), each.axis,
               each.name);
    }
    for (size_t number = 0; number < kernel.pipelines.size(); ++number) {
      const Pipeline& each = kernel.pipelines[number];
      out.line("pipeline p{}: {} of {}", number, counted(static_cast<size_t>(each.stages), "stage"),
               join(each.tiles, ", ", [](const StagedTile& tile) {
                 return fmt::format("b{} <- b{}", tile.buffer, tile.source);
               }));
    }
    for (const GridAxis& axis : kernel.grid)
      out.line("tasks {} < {}", symbol_name(axis.symbol), text_of(axis.extent));
    for (const GridAxis& axis : kernel.threads)
      out.line("threads {} < {}", symbol_name(axis.symbol), text_of(axis.extent));
    list(kernel, kernel.body, out);
  });
  return out.text;
}

}  // namespace assay::kernel
