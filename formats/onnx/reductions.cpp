// ONNX's operators that combine the elements along axes: reductions, scans, softmax, norms, losses.
#include "formats/onnx/operators.h"

namespace assay::models {
namespace {

/// `before` and `after` are applied to each element and to the result.
Values reduce(OnnxOperation& op, std::string kind, const char* before, const char* after) {
  ModelValue x = op.add(before, op[0]);
  const bool keeps = op.flag("keepdims", true);
  Extents axes = op.axes(1, "axes", x.rank()).value_or(Extents());
  if (!op.flag("noop_with_empty_axes") && axes.empty()) axes = counting(0, x.rank());
  Size count = 1;
  for (const int64_t axis : axes) count = count * x.shape[axis];
  if (kind == "logsumexp" && !is_float(x.type)) beyond("it takes {}", name_of(x.type));
  if (kind == "max" || kind == "min") {
    for (const int64_t axis : axes) {
      if (x.shape[axis] == 0) x = padded(op.add, x, axis, 0, 1, extreme(x.type, kind == "min"));
    }
    if (x.type == Type::boolean) kind = kind == "max" ? "any" : "all";
  }
  const bool truncates = kind == "mean" && (!is_float(x.type) || count == 0);
  const auto terms = op.exponentials.find(x.node);
  if (!axes.empty())
    x = op.add("{}({}, axis={}, keepdims={})", truncates ? "sum" : kind, x, axes, keeps);
  if (kind == "sum" && axes.size() == 1 && count != 0 && terms != op.exponentials.end() &&
      !terms->second.summed_axis)
    op.exponentials[x.node] = {terms->second.x, axes[0]};
  return {op.add(after, truncates ? op.add("{} / {}", x, count) : x)};
}

/// log Σ e^x, where the greatest x is 0. ONNX's tests hold it to a relative error, so that term's 1
/// stays out of the sum, where it would swallow the small ones.
ModelValue log_of_shifted_sum(Translation& add, const ModelValue& x, int64_t axis) {
  return add(
      "log1p(sum(where(iota({0}, {1}) == argmax({0}, {1}, true), expm1({0}), exp({0})), {1}, "
      "true))",
      x, axis);
}

ModelValue log_softmax(Translation& add, const ModelValue& x, int64_t axis) {
  if (x.extent(axis) == 0) return x;
  const ModelValue shifted = add("{0} - max({0}, {1}, true)", x, axis);
  return add("{} - {}", shifted, log_of_shifted_sum(add, shifted, axis));
}

Values exponential(OnnxOperation& op) {
  const ModelValue power = op.add("exp({})", op[0]);
  op.exponentials[power.node] = {op[0], {}};
  return {power};
}

Values logarithm(OnnxOperation& op) {
  const auto found = op.exponentials.find(op[0].node);
  if (found == op.exponentials.end() || !found->second.summed_axis)
    return {op.add("log({})", op[0])};
  const auto& [x, axis] = found->second;
  const ModelValue top =
      op.add("where(abs({0}) < inf, {0}, 0)", op.add("max({}, {}, true)", x, *axis));
  const ModelValue rest = log_of_shifted_sum(op.add, op.add("{} - {}", x, top), *axis);
  return {op.add("reshape({} + {}, shape={})", top, rest, op[0].shape)};
}

Values arg_extreme(OnnxOperation& op, const char* kind) {
  const int64_t axis = op.integer("axis", 0);
  return {op.add(op.flag("select_last_index")
                     ? "{4} - 1 - {0}(reverse({1}, axis={2}), axis={2}, keepdims={3})"
                     : "{0}({1}, axis={2}, keepdims={3})",
                 kind, op[0], axis, op.flag("keepdims", true), op[0].extent(axis))};
}

Values top_k(OnnxOperation& op) {
  op.attribute("sorted");
  const Size count = op.has(1) ? op.size(1) : op.integer("k");
  Values results;
  for (const int result : {0, 1}) {
    results.push_back(op.add("topk({}, {}, axis={}, largest={})[{}]", op[0], count,
                             op.integer("axis", -1), op.flag("largest", true), result));
  }
  return results;
}

ModelValue shifted(Translation& add, const ModelValue& x, int64_t axis, int64_t steps,
                   const char* filler) {
  return add("slice({}, stop={}, axis={})", padded(add, x, axis, steps, 0, filler), x.extent(axis),
             axis);
}

/// Without a pattern it sums. Any other scan doubles its reach with each line.
Values scan(OnnxOperation& op, int64_t axis, const char* neutral, const char* pattern = nullptr) {
  const bool reversed = op.flag("reverse");
  ModelValue x = reversed ? op.add("reverse({}, axis={})", op[0], axis) : op[0];
  if (op.flag("exclusive")) x = shifted(op.add, x, axis, 1, neutral);
  if (pattern == nullptr) x = op.add("cumsum({}, axis={})", x, axis);
  for (int64_t reach = 1; pattern != nullptr && reach < fixed(x.extent(axis)); reach *= 2)
    x = op.add(pattern, x, shifted(op.add, x, axis, reach, neutral));
  return {reversed ? op.add("reverse({}, axis={})", x, axis) : x};
}

/// With the axes from one on as a single last axis.
ModelValue rows_from(Translation& add, const ModelValue& x, int64_t axis) {
  return add("flatten({}, start={})", x, axis);
}

/// Before opset 13, these take all the axes from theirs on.
Values along_rows(OnnxOperation& op,
                  ModelValue (*of)(Translation&, const ModelValue&, int64_t axis)) {
  const ModelValue& x = op[0];
  if (op.opset >= 13) return {of(op.add, x, op.integer("axis", -1))};
  const ModelValue rows = of(op.add, rows_from(op.add, x, op.integer("axis", 1)), -1);
  return {op.add("reshape({}, shape={})", rows, x.shape)};
}

ModelValue softmax(Translation& add, const ModelValue& x, int64_t axis) {
  return add("softmax({}, axis={})", x, axis);
}

ModelValue hardmax(Translation& add, const ModelValue& x, int64_t axis) {
  return add("cast_like(iota({0}, {1}) == argmax({0}, {1}, true), {0})", x, axis);
}

Values normalise(OnnxOperation& op, bool centres) {
  const ModelValue& x = op[0];
  const int64_t axis = x.axis(op.integer("axis", -1));
  const Type stash = onnx_type(op.integer("stash_type", 1));
  const bool fuses = op[1].shape == x.extents(axis) && (!op.has(2) || op[2].shape == op[1].shape);
  std::string arguments = rows_from(op.add, x, axis).name;
  for (size_t input = 1; fuses && input < 3 && op.has(input); ++input)
    arguments += ", " + rows_from(op.add, op[input], 0).name;
  const auto result = [&](int number, const Shape& shape) {
    return op.add("reshape({}({}, eps={})[{}], shape={})", centres ? "layer_norm" : "rms_norm",
                  arguments, op.real("epsilon", 1e-5F), number, shape);
  };
  Values results = {result(0, x.shape)};
  if (!fuses) results[0] = op.add("{} * {}", results[0], op[1]);
  if (!fuses && op.has(2)) results[0] = op.add("{} + {}", results[0], op[2]);
  results[0] = converted(op.add, results[0], op[1].type);
  for (int number = 1; centres && number < 3; ++number) {
    const Shape shape = x.extents(0, axis) + Shape(x.rank() - axis, 1);
    results.push_back(converted(op.add, result(number, shape), stash));
  }
  return results;
}

Values batch_norm(OnnxOperation& op) {
  const ModelValue& x = op[0];
  const double momentum = op.real("momentum", 0.9F);
  if (!op.flag("spatial", true)) beyond("it is not spatial");
  const bool trains = op.flag("training_mode");
  const Extents others = Extents{0} + counting(2, x.rank());
  const ModelValue mean = trains ? op.add("mean({}, axis={})", x, others) : op[3];
  const ModelValue variance = trains ? op.add("var({}, axis={}, correction=0)", x, others) : op[4];
  const ModelValue y = op.add("batch_norm({}, {}, {}, {}, {}, eps={})", x, mean, variance, op[1],
                              op[2], op.real("epsilon", 1e-5F));
  if (!trains) return {converted(op.add, y, x.type)};
  const char* blend = "{0} * {2} + {1} * (1 - {2})";
  return {y, op.add(blend, op[3], mean, momentum), op.add(blend, op[4], variance, momentum)};
}

Values group_norm(OnnxOperation& op, const Size& groups) {
  op.attribute("stash_type");
  return {op.add("group_norm({}, {}, {}, {}, eps={})", op[0], groups, op[1], op[2],
                 op.real("epsilon", 1e-5F))};
}

Values mean_variance_norm(OnnxOperation& op) {
  return {op.add("({0} - mean({0}, {1}, true)) / (sqrt(var({0}, {1}, true, correction=0)) + {2})",
                 op[0], op.axes(1, "axes", op[0].rank()).value_or(Extents{0, 2, 3}),
                 op.real("epsilon", 1e-9F))};
}

Values lp_norm(OnnxOperation& op) {
  const ModelValue norm =
      op.add(op.integer("p", 2) == 1 ? "sum(abs({}), {}, true)" : "norm_l2({}, {}, true)", op[0],
             op.integer("axis", -1));
  return {op.add("where({1} == 0, 0, {0} / {1})", op[0], norm)};
}

Values local_response_norm(OnnxOperation& op) {
  const ModelValue& x = op[0];
  const int64_t size = op.integer("size");
  if (size < 1) fail("its size is {}", size);
  const ModelValue squares = padded(op.add, op.add("square({})", x), 1, (size - 1) / 2, size / 2);
  const ModelValue sums =
      op.add("sum(take({}, unsqueeze(arange({}), 1) + arange({}), axis=1), axis=2)", squares,
             x.extent(1), size);
  return {op.add("{} / pow({} + {} / {} * {}, {})", x, op.real("bias", 1), op.real("alpha", 1e-4F),
                 size, sums, op.real("beta", 0.75F))};
}

ModelValue log_likelihood_loss(OnnxOperation& op, const ModelValue& logarithms) {
  Translation& add = op.add;
  const std::string reduction = op.word("reduction", {"mean", "sum", "none"});
  const bool ignores = op.attribute("ignore_index") != nullptr;
  const ModelValue counts = ignores
                                ? add("cast({}, to=i64) != {}", op[1], op.integer("ignore_index"))
                                : add("broadcast(cast(1, to=bool), shape={})", op[1].shape);
  const ModelValue labels = ignores ? add("where({}, {}, 0)", counts, op[1]) : op[1];
  const ModelValue weights = op.has(2) ? add("where({}, take({}, {}), 0)", counts, op[2], labels)
                                       : converted(add, counts, logarithms.type);
  ModelValue losses =
      add("where({}, -squeeze(gather({}, unsqueeze({}, 1), axis=1), axis=1) * {}, 0)", counts,
          logarithms, labels, weights);
  if (reduction == "none") return losses;
  return reduction == "sum" ? add("sum({})", losses) : add("sum({}) / sum({})", losses, weights);
}

}  // namespace

void add_reduction_operators(OnnxOperators& table) {
  const std::vector<std::array<const char*, 4>> reductions = {
      {"ReduceSum", "sum", "{}", "{}"},
      {"ReduceMean", "mean", "{}", "{}"},
      {"ReduceMax", "max", "{}", "{}"},
      {"ReduceMin", "min", "{}", "{}"},
      {"ReduceProd", "prod", "{}", "{}"},
      {"ReduceL1", "sum", "abs({})", "{}"},
      {"ReduceL2", "sum", "square({})", "sqrt({})"},
      {"ReduceSumSquare", "sum", "square({})", "{}"},
      {"ReduceLogSum", "sum", "{}", "log({})"},
      {"ReduceLogSumExp", "logsumexp", "{}", "{}"}};
  for (const auto& row : reductions)
    table[row[0]] = [row](OnnxOperation& op) { return reduce(op, row[1], row[2], row[3]); };
  table["ArgMax"] = [](OnnxOperation& op) { return arg_extreme(op, "argmax"); };
  table["ArgMin"] = [](OnnxOperation& op) { return arg_extreme(op, "argmin"); };
  table["CumSum"] = [](OnnxOperation& op) { return scan(op, fixed(op.size(1)), "0"); };
  table["CumProd"] = [](OnnxOperation& op) { return scan(op, fixed(op.size(1)), "1", "{} * {}"); };
  table["LogCumSumExp"] = [](OnnxOperation& op) {
    return scan(op, op.integer("axis", 0), "-inf",
                "where({0} == {1}, {0} + log(2), maximum({0}, {1}) + log1p(exp(-abs({0} - {1}))))");
  };
  table["Softmax"] = [](OnnxOperation& op) { return along_rows(op, softmax); };
  table["LogSoftmax"] = [](OnnxOperation& op) { return along_rows(op, log_softmax); };
  table["Hardmax"] = [](OnnxOperation& op) { return along_rows(op, hardmax); };
  table["LayerNormalization"] = [](OnnxOperation& op) { return normalise(op, true); };
  table["RMSNormalization"] = [](OnnxOperation& op) { return normalise(op, false); };
  table["InstanceNormalization"] = [](OnnxOperation& op) {
    return group_norm(op, op[0].extent(1));
  };
  table["GroupNormalization"] = [](OnnxOperation& op) {
    if (op.opset < 21) beyond("before opset 21, its scale is for each group");
    return group_norm(op, op.integer("num_groups"));
  };
  table["NegativeLogLikelihoodLoss"] = [](OnnxOperation& op) {
    return Values{log_likelihood_loss(op, op[0])};
  };
  table["SoftmaxCrossEntropyLoss"] = [](OnnxOperation& op) {
    const ModelValue logarithms = log_softmax(op.add, op[0], 1);
    return Values{log_likelihood_loss(op, logarithms), logarithms};
  };
  table.insert({{"Exp", exponential},
                {"Log", logarithm},
                {"TopK", top_k},
                {"BatchNormalization", batch_norm},
                {"MeanVarianceNormalization", mean_variance_norm},
                {"LpNormalization", lp_norm},
                {"LRN", local_response_norm}});
}

}  // namespace assay::models
