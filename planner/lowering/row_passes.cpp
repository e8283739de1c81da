#include "planner/lowering/row_passes.h"

#include <algorithm>

namespace assay {

RowPasses::RowPasses(const Region& region) : region_(region) {
  const size_t axis = region.iteration_space.size() - 1;
  for (const Term& term : region.terms) {
    bool varies = (term.op == Op::input && region.views[term.which].shape[axis] != 1) ||
                  (term.op == Op::iota && term.which == axis) || term.op == Op::scan;
    int level = 0;
    for (const size_t operand : term.operands) {
      varies = varies || (varies_[operand] && term.op != Op::reduce);
      level = std::max(level, levels_[operand]);
    }
    varies_.push_back(varies);
    levels_.push_back(level + (term.op == Op::reduce ? 1 : 0));
  }
}

std::vector<size_t> RowPasses::reductions_at(int level) const {
  std::vector<size_t> found;
  for (size_t at = 0; at < levels_.size(); ++at) {
    if (region_.terms[at].op == Op::reduce && levels_[at] == level) found.push_back(at);
  }
  return found;
}

bool RowPasses::ends_in_one_value() const {
  return region_.result.shape.back() == 1 && region_.pattern != Pattern::scan && !varies_.back();
}

bool RowPasses::is_costly(size_t term) const {
  const Term& asked = region_.terms[term];
  return varies_[term] && asked.op == Op::elementwise && is_transcendental(asked.node->primitive());
}

std::vector<size_t> RowPasses::operands_of(const std::vector<size_t>& reductions) const {
  std::vector<size_t> operands;
  operands.reserve(reductions.size());
  for (const size_t at : reductions) operands.push_back(region_.terms[at].operands[0]);
  return operands;
}

std::vector<size_t> RowPasses::roots_after(int level) const {
  std::vector<size_t> roots = {levels_.size() - 1};
  for (int later = level + 1; later <= levels(); ++later) {
    for (const size_t root : operands_of(reductions_at(later))) roots.push_back(root);
  }
  return roots;
}

}  // namespace assay
