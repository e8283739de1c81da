// What the tests share: tensors from lists of numbers, and graphs from text, run or checked.
// ASSAY_FULL=1 asks for the long sweeps.
#pragma once

#include <gmock/gmock.h>

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "api/job.h"

namespace assay::test {

using Values = std::vector<long double>;
using NamedValues = std::map<std::string, Values>;
using testing::HasSubstr;

bool is_full_run();

/// The names of the CPU targets that this machine runs.
std::vector<std::string> runnable_targets();

/// Each value is cast to the type.
Tensor tensor_of(Type type, const Extents& shape, const Values& values);
Values values_of(const Tensor& tensor);
/// Equal, or NaN at the same places.
testing::AssertionResult same_values(const Values& got, const Values& expected);

Specification parse(const std::string& text);
/// The message of the Error that `action` throws; empty if it throws none.
std::string error_of(const std::function<void()>& action);

/// For a graph whose dims are fixed.
GivenInputs given_of(const Graph& graph, const NamedValues& inputs);
/// The first output of a graph whose dims are fixed.
Values compute(const std::string& text, const NamedValues& inputs,
               const std::string& backend = "scalar");

Record check_text(const std::string& text, const api::Options& options = {});
testing::AssertionResult passes(const Record& record);

/// Lets a test break a kernel.
template <class What>
void change_each(kernel::Block& block, const std::function<void(What&)>& change) {
  for (kernel::Statement& statement : block) {
    if (auto* what = std::get_if<What>(&statement.what)) change(*what);
    if (auto* loop = std::get_if<kernel::Loop>(&statement.what)) change_each(loop->body, change);
    if (auto* branch = std::get_if<kernel::Branch>(&statement.what))
      change_each(branch->body, change);
  }
}

/// The whole of a graph's first output, as the oracle sees it.
oracle::Subgraph whole_subgraph(const Graph& graph, const GivenInputs& given);

}  // namespace assay::test
