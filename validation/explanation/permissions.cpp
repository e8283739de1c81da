#include "validation/explanation/permissions.h"

#include "oracle/encoding.h"
#include "support/text.h"
#include "validation/choices/choices.h"

namespace assay {
namespace {

using Permissions = std::vector<Permission>;

/// Each takes a whole search.
constexpr size_t most_permissions_tried = 3;
/// `eager` describes a reference, and no way of a kernel's.
constexpr std::array suggestible = {Permission::tf32, Permission::ftz, Permission::approx,
                                    Permission::narrow, Permission::narrow_accumulate};

/// A rounding that really happens uses more of its bound than this, even in a long sum.
constexpr double least_share_of_a_bound = 0.002;

/// The errors are tallied in `tally`, if there is one.
bool admits(const Subject& subject, const Permissions& added, const Case& call,
            const CaseResult& result, StepOutcome* tally = nullptr) {
  const Graph& graph = subject.graph();
  if (call.mode != Mode::whole || result.failure->kind != Finding::Kind::mismatch ||
      result.outputs.empty())
    return false;
  // No permission bears on a residual, or on a mask.
  if (leaves_choices(graph) && !result.failure->element) return false;
  Contract looser = subject.specification.contract;
  looser.permissions.insert(added.begin(), added.end());
  const Judge judge(graph, looser, subject.options.threads);
  const std::vector<Tensor> inputs = laid_inputs(graph, call);
  StepOutcome uncounted;
  return std::ranges::all_of(ports_of(graph, call.dims), [&](const Port& port) {
    return !port.output || !judge(observe_output(graph, port, call, inputs,
                                                 result.outputs[*port.output], result.choices),
                                  call, tally != nullptr ? *tally : uncounted);
  });
}

bool has_a_subnormal(const Case& call) {
  return std::ranges::any_of(call.inputs, [](const auto& input) {
    const Tensor& tensor = input.second;
    for (int64_t at = 0; at < tensor.count() && is_float(tensor.type); ++at) {
      const auto value = oracle::value_at<double>(tensor, tensor.offset_of(at));
      if (value != 0 && std::ilogb(value) < format_of(tensor.type).min_exponent) return true;
    }
    return false;
  });
}

/// Without shadows no line is known, and errors that scatter may be of any rounding but a flush.
bool was_seen(Permission permission, const Counterexample& found) {
  using harness::Loss;
  const Failure& failure = *found.result.failure;
  if (failure.losses.empty()) {
    return permission == Permission::ftz
               ? failure.cause != Finding::Cause::function && has_a_subnormal(found.calls.back())
               : failure.cause == Finding::Cause::rounding;
  }
  return std::ranges::any_of(failure.losses, [&](const Loss& loss) {
    switch (permission) {
      case Permission::tf32: return loss.type == "tf32";
      case Permission::ftz: return loss.way == Loss::flushes;
      case Permission::approx: return loss.way == Loss::approximates;
      default: return loss.way <= Loss::overflows && (loss.type == "f16" || loss.type == "bf16");
    }
  });
}

/// One or two further ones that admit the call, the fewest first. One of them must have been seen.
std::vector<Permissions> candidates_for(const Subject& subject, const Counterexample& found) {
  Permissions open(suggestible.begin(), suggestible.end());
  std::erase_if(open, [&](Permission each) { return subject.specification.contract.allows(each); });
  std::vector<Permissions> sets;
  for (const Permission each : open) sets.push_back({each});
  for (auto one = open.begin(); one != open.end(); ++one) {
    for (auto other = one + 1; other != open.end(); ++other) sets.push_back({*one, *other});
  }
  std::erase_if(sets, [&](const Permissions& set) {
    return std::ranges::none_of(set, [&](Permission each) { return was_seen(each, found); }) ||
           !admits(subject, set, found.calls.back(), found.result);
  });
  return sets;
}

std::string permission_text(const Permissions& permissions) {
  constexpr std::array behaviours = {"behaves as TF32", "flushes subnormals to zero",
                                     "errs no more than the GPU's fast intrinsics",
                                     "behaves as if it stored intermediates in the narrow type",
                                     "behaves as if it summed in the narrow type"};
  return fmt::format(
      "{}; passes with `allow {}`",
      join(permissions, ", and ",
           [&](Permission each) { return std::string(behaviours[static_cast<size_t>(each)]); }),
      join(permissions, ", ", [](Permission each) { return std::string(name_of(each)); }));
}

}  // namespace

bool is_within_some_permission(const Subject& subject, const Case& call, const CaseResult& result) {
  return admits(subject, {suggestible.begin(), suggestible.end()}, call, result);
}

bool has_passed(const Engine& again) {
  const auto has_no_doubt = [](const StepOutcome& step) { return step.doubt.empty(); };
  return !again.is_over() && again.outcome.is_sensitive() &&
         std::ranges::all_of(again.outcome.steps, has_no_doubt);
}

void add_permission(Finding& finding, const Engine& failed, const Search& search) {
  const Subject& subject = failed.subject;
  std::vector<Permissions> candidates = candidates_for(subject, failed.smallest.value());
  const auto keep_those_for = [&](const Engine& engine) {
    std::erase_if(candidates, [&](const Permissions& each) {
      return !admits(subject, each, engine.history.back(), engine.last);
    });
  };
  keep_those_for(failed);
  // Where no line is known, the errors must at least have the size of those that TF32 makes.
  const auto is_far_too_wide = [&](const Permissions& each) {
    StepOutcome tally;
    return contains(each, Permission::tf32) &&
           admits(subject, each, failed.history.back(), failed.last, &tally) &&
           tally.bound_used < least_share_of_a_bound;
  };
  if (failed.smallest->result.failure->losses.empty()) std::erase_if(candidates, is_far_too_wide);
  for (size_t tries = 0; tries < most_permissions_tried && !candidates.empty(); ++tries) {
    const Permissions tried = candidates.front();
    candidates.erase(candidates.begin());
    Specification looser = subject.specification;
    looser.contract.permissions.insert(tried.begin(), tried.end());
    const std::unique_ptr<Executor> executor = subject.executor.under(looser);
    const Subject permitted{looser, *executor, subject.options};
    Engine again(permitted);
    search(again);
    if (has_passed(again)) {
      finding.hint = permission_text(tried);
      for (const Permission each : tried) finding.permissions.emplace_back(name_of(each));
      return;
    }
    if (!again.last.failure || again.last.failure->cause == Finding::Cause::function) return;
    keep_those_for(again);
  }
}

}  // namespace assay
