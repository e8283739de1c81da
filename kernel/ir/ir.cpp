#include "kernel/ir/ir.h"

#include <map>

namespace assay::kernel {
namespace {

Size bytes_of(const Buffer& buffer, int64_t unit) {
  return ceil_div(element_count(buffer.shape) * byte_size(buffer.type), unit) * unit;
}

}  // namespace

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

}  // namespace assay::kernel
