#include "backends/gpu/rules/row_team.h"

#include <algorithm>

namespace assay::gpu {

RowTeam::RowTeam(BlockLowering& out, int64_t rows, int64_t size, bool interleaved)
    : out_(out),
      rows_(rows),
      size_(size),
      group_size_(interleaved ? 1 : std::min(size, out.machine.wave)) {
  if (interleaved) member_ = out.thread_axis(size);
  row_ = out.thread_axis(rows);
  if (!interleaved) member_ = out.thread_axis(size);
  ensure(group_size_ == 1 || out.thread_count() % out.machine.wave == 0,
         "a wave that shuffles is whole");
}

void RowTeam::publish(const std::vector<Value>& values,
                      const std::function<void(const Index&, const std::vector<Value>&)>& use) {
  const int64_t groups = size_ / group_size_;
  std::vector<int> boards;
  boards.reserve(values.size());
  for (const Value& value : values)
    boards.push_back(out_.shared(word_type(value.type), {groups, rows_}, {}, phase_));
  ++phase_;
  out_.when(kernel::remainder(member_, group_size_) - (group_size_ - 1), [&] {
    for (size_t i = 0; i < values.size(); ++i)
      out_.put(boards[i], {floor_div(member_, group_size_), row_}, values[i]);
  });
  out_.barrier();
  out_.loop(groups, [&](const Index& group) {
    std::vector<Value> theirs = values;
    for (size_t i = 0; i < values.size(); ++i)
      theirs[i] = convert(out_.get(boards[i], {group, row_}), values[i].type);
    use(group, theirs);
  });
  // The next boards take the same memory.
  out_.barrier();
}

void RowTeam::pool(Reducer& reducer) {
  for (int64_t distance = group_size_ / 2; distance > 0; distance /= 2)
    reducer.reduction([&](Value part) { return out_.from_partner(part, distance); });
  if (group_size_ == size_) return;
  const std::vector<Value> state = reducer.state();
  publish(state, [&](const Index& group, const std::vector<Value>& theirs) {
    out_.when(group - 1, [&] { reducer.merge(theirs); });
    out_.when(0 - group, [&] {
      for (size_t i = 0; i < state.size(); ++i) out_.assign(state[i], theirs[i]);
    });
  });
}

RowTeam::Sums RowTeam::prefix_sums(Value own, kernel::Modulus modulus) {
  const Index place = kernel::remainder(member_, group_size_);
  const Value zero = own.like(0);
  const auto earlier = [&](Value value, int64_t distance) {
    const Value theirs = out_.from_thread(value, out_.lane() - distance);
    return select(out_.holds(place - distance), theirs, zero);
  };
  for (int64_t distance = 1; distance < group_size_; distance *= 2)
    own = modulus.add(earlier(own, distance), own);
  const Value before = out_.variable(group_size_ > 1 ? earlier(own, 1) : zero);
  if (group_size_ == size_)
    return {before, size_ > 1 ? out_.from_thread(own, out_.lane() - place + (size_ - 1)) : own};
  const Value all = out_.variable(zero);
  publish({own}, [&](const Index& group, const std::vector<Value>& theirs) {
    out_.when(floor_div(member_, group_size_) - group - 1,
              [&] { out_.assign(before, modulus.add(before, theirs[0])); });
    out_.assign(all, modulus.add(all, theirs[0]));
  });
  return {before, all};
}

}  // namespace assay::gpu
