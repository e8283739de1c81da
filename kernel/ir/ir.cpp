#include "kernel/ir/ir.h"

#include <array>
#include <map>

namespace assay::kernel {
namespace {

Size bytes_of(const Buffer& buffer, int64_t unit) {
  return ceil_div(element_count(buffer.shape) * byte_size(buffer.type), unit) * unit;
}

/// Each one's name, and its number of operands.
constexpr auto operations =
    std::to_array<std::pair<std::string_view, size_t>>({{"literal", 0},
                                                        {"index", 0},
                                                        {"load", 0},
                                                        {"variable", 1},
                                                        {"add", 2},
                                                        {"subtract", 2},
                                                        {"multiply", 2},
                                                        {"divide", 2},
                                                        {"fused_multiply_add", 3},
                                                        {"square_root", 1},
                                                        {"scale", 2},
                                                        {"greater_of", 2},
                                                        {"lesser_of", 2},
                                                        {"equal", 2},
                                                        {"not_equal", 2},
                                                        {"less", 2},
                                                        {"less_equal", 2},
                                                        {"bit_and", 2},
                                                        {"bit_or", 2},
                                                        {"bit_xor", 2},
                                                        {"shift_left", 1},
                                                        {"shift_right", 1},
                                                        {"select", 3},
                                                        {"convert", 1},
                                                        {"reinterpret", 1},
                                                        {"shuffle", 2},
                                                        {"multiply_high", 2},
                                                        {"pair_of_shorts", 2},
                                                        {"add_pair_products", 3},
                                                        {"add_low_product", 3},
                                                        {"add_high_product", 3},
                                                        {"add_byte_products", 3},
                                                        {"add_byte_pairs", 3},
                                                        {"add_bf16_products", 3},
                                                        {"from_partner", 1},
                                                        {"from_thread", 1},
                                                        {"power_of_two", 1},
                                                        {"pair_of", 2},
                                                        {"pick_bytes", 3}});
static_assert(operations.size() == static_cast<size_t>(Operation::pick_bytes) + 1);

}  // namespace

std::string_view name_of(Operation operation) {
  return operations[static_cast<size_t>(operation)].first;
}

size_t operand_count(Operation operation) {
  return operations[static_cast<size_t>(operation)].second;
}

Shape Kernel::scratch_offsets() const {
  Shape offsets = {0};
  for (const Buffer& buffer : buffers) {
    if (buffer.role == Buffer::Role::scratch)
      offsets.push_back(offsets.back() + bytes_of(buffer, scratch_alignment));
  }
  return offsets;
}

Extents Kernel::shared_offsets() const {
  Extents offsets;
  std::map<int, int64_t> ends;
  int64_t last = 0;
  for (const Buffer& buffer : buffers) {
    if (buffer.role != Buffer::Role::shared) continue;
    int64_t& end = ends[buffer.phase];
    end += (buffer.alignment - end % buffer.alignment) % buffer.alignment;
    offsets.push_back(end);
    end += bytes_of(buffer, buffer.alignment).evaluate({});
    last = std::max(last, end);
  }
  offsets.push_back(last);
  return offsets;
}

int64_t Kernel::thread_count() const {
  int64_t count = 1;
  for (const GridAxis& axis : threads) count *= axis.extent.evaluate({});
  return count;
}

Index Kernel::thread() const {
  Index number;
  for (const GridAxis& axis : threads) number = number * axis.extent + Index::symbol(axis.symbol);
  return number;
}

std::optional<TileGeometry> staged_in(const Kernel& kernel, int buffer) {
  for (int pipeline = 0; pipeline < std::ssize(kernel.pipelines); ++pipeline) {
    for (const StagedTile& tile : kernel.pipelines[static_cast<size_t>(pipeline)].tiles) {
      if (tile.buffer != buffer) continue;
      const Buffer& memory = kernel.buffers.at(static_cast<size_t>(buffer));
      return TileGeometry{pipeline, &tile, memory.type, memory.shape.at(1).evaluate({}),
                          memory.shape.at(2).evaluate({})};
    }
  }
  return std::nullopt;
}

std::vector<size_t> mapped_axes(const Kernel& kernel, const StagedTile& tile) {
  const Shape& shape = kernel.buffers.at(static_cast<size_t>(tile.source)).shape;
  std::vector<size_t> axes = {tile.column_axis(), tile.row_axis()};
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (shape[axis] != 1 && axis != tile.line_axis && axis != tile.depth_axis) axes.push_back(axis);
  }
  return axes;
}

void for_each_statement(const Block& block, const std::function<void(const Statement&)>& visit) {
  for (const Statement& statement : block) {
    visit(statement);
    if (const auto* loop = std::get_if<Loop>(&statement.what)) {
      for_each_statement(loop->body, visit);
    } else if (const auto* branch = std::get_if<Branch>(&statement.what)) {
      for_each_statement(branch->body, visit);
    }
  }
}

bool can_fault(const Kernel& kernel) {
  bool found = false;
  for_each_statement(kernel.body, [&](const Statement& statement) {
    found = found || std::holds_alternative<Bind>(statement.what) ||
            std::holds_alternative<Trap>(statement.what);
  });
  return found;
}

std::set<size_t> buffers_loaded(const Kernel& kernel) {
  std::set<size_t> buffers;
  for_each_statement(kernel.body, [&](const Statement& statement) {
    const auto* define = std::get_if<Define>(&statement.what);
    if (define != nullptr && define->operation == Operation::load)
      buffers.insert(static_cast<size_t>(define->access.buffer));
  });
  return buffers;
}

}  // namespace assay::kernel
