// A graph that was traced from PyTorch admits whatever is no further off than PyTorch's own result.
#include "oracle/encoding.h"
#include "validation/executors/user_kernel.h"

namespace assay {

void KernelExecutor::excuse_by_reference(const Case& call, const std::vector<Tensor>& inputs,
                                         const Judge& judge, CaseResult& result) {
  std::optional<Failure>& failure = result.failure;
  if (!built_.has_reference() || !failure || !failure->element || !failure->observed) return;
  if (!reference_outputs_) {
    CaseResult unjudged;
    reference_outputs_ = outputs_of(call, Variant::reference, inputs, unjudged);
  }
  if (reference_outputs_->empty()) return;
  const Observation observed = *failure->observed;
  const Tensor& theirs = reference_outputs_->at(observed.step);
  const Tensor exact = judge.approximate(observed.expected);
  const auto at = [](const Tensor& tensor, int64_t position) {
    return oracle::value_at<long double>(tensor, tensor.offset_of(position));
  };
  const auto is_excused = [&](int64_t position) {
    const long double own = at(observed.got, position);
    const long double other = at(theirs, position);
    const long double right = at(exact, position);
    if (own == other || (std::isnan(own) && std::isnan(other))) return true;
    return is_float(theirs.type) && std::abs(own - right) <= std::abs(other - right);
  };
  std::vector<int64_t> left = failure->wrong;
  if (std::erase_if(left, is_excused) > 0) {
    result.notes.insert("the contract's bound where the reference, run in PyTorch, misses it too");
    if (left.empty() ||
        2 * left.size() < (failure->needs_random_values ? failure->wrong.size() : 0))
      return failure.reset();
    // The message must be of an element that is left.
    Observation rest = observed;
    rest.got = dense_copy(observed.got);
    for (const int64_t position : failure->wrong) {
      if (is_excused(position))
        oracle::store_value(rest.got, position,
                            oracle::cast_value(at(exact, position), theirs.type));
    }
    StepOutcome uncounted;
    if (std::optional<Failure> again = judge(rest, call, uncounted)) failure = std::move(again);
  }
  if (failure->element) failure->reference_value = at(theirs, failure->element->position);
}

}  // namespace assay
