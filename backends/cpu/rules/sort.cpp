// A stable merge sort of each line's positions, from the bottom up, in scratch memory.
#include "backends/cpu/rules/rules.h"

namespace assay::cpu {
namespace {

using kernel::Index;
using kernel::Value;

class LineSorter {
 public:
  LineSorter(Lowering& out, Site line)
      : out_(out),
        line_(std::move(line)),
        axis_(static_cast<size_t>(out.region.core->axis())),
        length_(out.result_shape()[axis_]),
        orders_(out.scratch(Type::i64, {2, length_})) {}

  void sort() {
    // Runs double in each pass, and no axis has more than 2^48 elements.
    constexpr int most_passes = 48;
    out_.loop(length_, [&](const Index& at) { out_.store({orders_, {0, at}}, number(at)); });
    const Value width = out_.variable(number(1));
    const Value side = out_.variable(number(0));
    out_.loop(most_passes, [&](const Index&) {
      const Index unfinished = out_.bind(convert(width < number(length_), Type::i64), 2);
      out_.when(unfinished - 1, [&] {
        merge_runs(out_.bind(side, 2), width);
        out_.assign(width, width + width);
        out_.assign(side, number(1) - side);
      });
    });
    const Index sorted = out_.bind(side, 2);
    out_.loop(length_, [&](const Index& at) {
      out_.write(line_.moved(axis_, at), out_.load({orders_, {sorted, at}}));
    });
  }

 private:
  Value number(const Index& index) { return out_.index(Type::i64, index); }

  void merge_runs(const Index& side, Value width) {
    const Value end = number(length_);
    const Value left = out_.variable(number(0));
    const Value right = out_.variable(number(0));
    const Value left_end = out_.variable(number(0));
    const Value right_end = out_.variable(number(0));
    out_.loop(length_, [&](const Index& at) {
      const Value here = number(at);
      const Value starts = here == right_end;
      out_.assign(left, select(starts, here, left));
      out_.assign(left_end, select(starts, lesser_of(here + width, end), left_end));
      out_.assign(right, select(starts, left_end, right));
      out_.assign(right_end, select(starts, lesser_of(left_end + width, end), right_end));
      const auto head = [&](Value run) {
        return out_.load({orders_, {side, out_.bind(lesser_of(run, end - number(1)), length_)}});
      };
      const auto key = [&](Value position) {
        return out_.read(0, line_.moved(axis_, out_.bind(position, length_)));
      };
      const Value first = head(left);
      const Value second = head(right);
      const Value first_key = key(first);
      const Value from_right =
          (right < right_end) & ((left_end <= left) | sorts_before(key(second), first_key));
      out_.store({orders_, {1 - side, at}}, select(from_right, second, first));
      const Value taken = convert(from_right, Type::i64);
      out_.assign(right, right + taken);
      out_.assign(left, left + number(1) - taken);
    });
  }

  Lowering& out_;
  Site line_;
  size_t axis_;
  Index length_;
  int orders_;  ///< Two lists of positions, which take turns to be merged into each other.
};

}  // namespace

std::vector<Rule> sort_rules(const Target& target) {
  const auto cost = [](const Region& region, const DimValues& typical) {
    constexpr double seconds_per_element = 50e-9;
    return elements(region.result.shape, typical) * seconds_per_element;
  };
  const auto lower = [&target](const Region& region, const DimValues&) {
    Lowering out(region, 0, target.fuses);
    Site line{out.result_shape()};
    for (size_t axis = 0; axis < line.indices.size(); ++axis) {
      if (axis != static_cast<size_t>(region.core->axis()))
        line.indices[axis] = out.grid_axis(line.indices[axis]);
    }
    LineSorter(out, line).sort();
    return out.lowered();
  };
  return {{declare("cpu.sort", {Pattern::sort}), cost, lower}};
}

}  // namespace assay::cpu
