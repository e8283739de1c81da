#include "validation/cases/equivalent_steps.h"

#include <numeric>

#include "support/text.h"

namespace assay {
namespace {

class Description {
 public:
  std::string text;

  Description(const Executable& executable, size_t number)
      : graph_(executable.graph()), plan_(executable.plan), step_(plan_.steps[number]) {
    text = executable.plan.steps[number].source_hash() + stored(step_.writes);
    number_of(step_.region.root);
    for (const Lowered* each : step_.kernels()) text += graph_.text(each->arguments);
    for (const View& view : step_.region.views) {
      const size_t source = number_of(view.source);
      text += fmt::format("\n{} {}", source, graph_.text(view.offset));
    }
  }

 private:
  [[nodiscard]] std::string stored(size_t position) const {
    const Stored& value = plan_.values[position];
    return fmt::format("{} {} {} {}", name_of(value.type, value.domain), graph_.text(value.shape),
                       graph_.text(value.strides),
                       value.home == Stored::Home::table ? position : 0);
  }

  size_t number_of(NodeId id) {
    if (const auto known = numbers_.find(id); known != numbers_.end()) return known->second;
    const Node& node = graph_[id];
    std::string line;
    if (const auto read = step_.reads.find(id); read != step_.reads.end()) {
      line = stored(read->second) + node.type_name();
    } else {
      line = fmt::format("{} {} {}", node.signature(), node.origin, node.is_operator_result());
      for (const NodeId source : node.sources()) line += fmt::format(" {}", number_of(source));
    }
    text += '\n' + line;
    return numbers_.emplace(id, numbers_.size()).first->second;
  }

  const Graph& graph_;
  const Plan& plan_;
  const Step& step_;
  std::map<NodeId, size_t> numbers_;
};

}  // namespace

std::vector<size_t> first_equivalent_steps(const Executable& executable) {
  std::vector<size_t> firsts(executable.plan.steps.size());
  std::iota(firsts.begin(), firsts.end(), 0);
  std::map<std::string, size_t> seen;
  for (size_t& number : firsts) {
    if (executable.plan.steps[number].lowered)
      number = seen.try_emplace(Description(executable, number).text, number).first->second;
  }
  return firsts;
}

}  // namespace assay
