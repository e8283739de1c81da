// ONNX's operators that work element by element: arithmetic, activations, casts and quantisation.
#include "formats/onnx/operators.h"

namespace assay::models {
namespace {

/// Its inputs and then its attributes fill in the pattern.
struct Formula {
  const char* op;
  size_t inputs;
  const char* pattern;
  std::vector<std::pair<const char*, float>> attributes;
};

std::vector<Formula> formulas() {
  return {
      {"Abs", 1, "abs({0})"},
      {"Acos", 1, "acos({0})"},
      {"Acosh", 1, "log1p({0} - 1 + sqrt({0} - 1) * sqrt({0} + 1))"},
      {"Add", 2, "{0} + {1}"},
      {"And", 2, "bitwise_and({0}, {1})"},
      {"Asin", 1, "asin({0})"},
      {"Asinh", 1,
       "sign({0}) * where(abs({0}) > 1e9, log(abs({0})) + log(2), "
       "log1p(abs({0}) + square({0}) / (1 + sqrt(1 + square({0})))))"},
      {"Atan", 1, "atan({0})"},
      {"Atanh", 1, "(log1p({0}) - log1p(-{0})) / 2"},
      {"BitwiseAnd", 2, "bitwise_and({0}, {1})"},
      {"BitwiseNot", 1, "bitwise_not({0})"},
      {"BitwiseOr", 2, "bitwise_or({0}, {1})"},
      {"BitwiseXor", 2, "bitwise_xor({0}, {1})"},
      {"Ceil", 1, "ceil({0})"},
      {"Celu", 1, "where({0} < 0, {1} * expm1({0} / {1}), {0})", {{"alpha", 1}}},
      {"Cos", 1, "cos({0})"},
      {"Cosh", 1, "cosh({0})"},
      {"Div", 2, "{0} / {1}"},
      {"Elu", 1, "where({0} < 0, {1} * expm1({0}), {0})", {{"alpha", 1}}},
      {"Equal", 2, "{0} == {1}"},
      {"Erf", 1, "erf({0})"},
      {"Expm1", 1, "expm1({0})"},
      {"Floor", 1, "floor({0})"},
      {"Greater", 2, "{0} > {1}"},
      {"GreaterOrEqual", 2, "{0} >= {1}"},
      {"HardSigmoid", 1, "clamp({1} * {0} + {2}, 0, 1)", {{"alpha", 0.2F}, {"beta", 0.5F}}},
      {"HardSwish", 1, "{0} * clamp({0} / 6 + 0.5, 0, 1)"},
      {"IsNaN", 1, "{0} != {0}"},
      {"LeakyRelu", 1, "leaky_relu({0}, {1})", {{"alpha", 0.01F}}},
      {"Less", 2, "{0} < {1}"},
      {"LessOrEqual", 2, "{0} <= {1}"},
      {"Log1p", 1, "log1p({0})"},
      {"Mish", 1, "mish({0})"},
      {"Mul", 2, "{0} * {1}"},
      {"Neg", 1, "-{0}"},
      {"Not", 1, "bitwise_not({0})"},
      {"Or", 2, "bitwise_or({0}, {1})"},
      {"PRelu", 2, "where({0} < 0, {1} * {0}, {0})"},
      {"Reciprocal", 1, "1 / {0}"},
      {"Relu", 1, "relu({0})"},
      {"Round", 1, "round({0})"},
      {"Selu",
       1,
       "{2} * where({0} > 0, {0}, {1} * expm1({0}))",
       {{"alpha", 1.67326319F}, {"gamma", 1.05070102F}}},
      {"Shrink",
       1,
       "where({0} < -{2}, {0} + {1}, where({0} > {2}, {0} - {1}, 0))",
       {{"bias", 0}, {"lambd", 0.5F}}},
      {"Sigmoid", 1, "sigmoid({0})"},
      {"Sign", 1, "sign({0})"},
      {"Sin", 1, "sin({0})"},
      {"Sinh", 1, "sinh({0})"},
      {"Softplus", 1, "softplus({0})"},
      {"Softsign", 1, "{0} / (1 + abs({0}))"},
      {"Sqrt", 1, "sqrt({0})"},
      {"Sub", 2, "{0} - {1}"},
      {"SwiGLU", 2, "{0} * sigmoid({2} * {0}) * {1}", {{"alpha", 1}}},
      {"Swish", 1, "{0} * sigmoid({1} * {0})", {{"alpha", 1}}},
      {"Tan", 1, "tan({0})"},
      {"Tanh", 1, "tanh({0})"},
      {"ThresholdedRelu", 1, "where({0} > {1}, {0}, 0)", {{"alpha", 1}}},
      {"Xor", 2, "bitwise_xor({0}, {1})"},
  };
}

void check_alike(const ModelValue& left, const ModelValue& right) {
  if (left.type != right.type)
    fail("its inputs differ in type: {} and {}", name_of(left.type), name_of(right.type));
}

/// Beside a tensor, which gives it its type, a constant is written as the number that it is.
std::string beside(const ModelValue& value, const ModelValue& other) {
  check_alike(value, other);
  return !value.literal.empty() && other.literal.empty() ? value.literal : value.name;
}

ModelValue combined(Translation& add, std::string_view pattern, const ModelValue& left,
                    const ModelValue& right) {
  return add(pattern, beside(left, right), beside(right, left));
}

Values by_formula(OnnxOperation& op, const Formula& formula) {
  std::vector<std::string> parts = {op[0].name};
  if (formula.inputs == 2) parts = {beside(op[0], op[1]), beside(op[1], op[0])};
  for (const auto& [name, fallback] : formula.attributes)
    parts.push_back(Translation::spelled(op.real(name, fallback)));
  return {op.add.define(formula.pattern, parts)};
}

ModelValue folded_over(OnnxOperation& op, std::string_view pattern) {
  const Values all = op.inputs();
  ModelValue total = all[0];
  for (size_t i = 1; i < all.size(); ++i) total = combined(op.add, pattern, total, all[i]);
  return total;
}

Values power(OnnxOperation& op) {
  const ModelValue& x = op[0];
  const ModelValue& y = op[1];
  if (y.literal == "2") return {op.add("square({})", x)};
  if (y.literal == "3") return {op.add("square({0}) * {0}", x)};
  if (is_float(x.type)) {
    return {converted(op.add, op.add("pow({}, {})", x, y.literal.empty() ? y.name : y.literal),
                      x.type)};
  }
  if (!is_float(y.type)) return {op.add("pow({}, {})", x, converted(op.add, y, x.type))};
  // A whole power must not be truncated from just below itself.
  return {
      op.add("where(bitwise_and({1} == floor({1}), {1} >= 0), "
             "pow({0}, cast(maximum({1}, 0), to={2})), cast(pow({0}, {1}), to={2}))",
             x, y, x.type)};
}

Values modulo(OnnxOperation& op) {
  if (!op.flag("fmod")) return {combined(op.add, "remainder({}, {})", op[0], op[1])};
  return {truncated_remainder(op.add, op[0], op[1])};
}

Values clip(OnnxOperation& op) {
  ModelValue x = op[0];
  for (const size_t end : {1, 2}) {
    const char* pattern = end == 1 ? "maximum({}, {})" : "minimum({}, {})";
    const char* name = end == 1 ? "min" : "max";
    if (op.has(end)) x = combined(op.add, pattern, x, op[end]);
    if (op.attribute(name) != nullptr) x = op.add(pattern, x, op.real(name, 0));
  }
  return {x};
}

ModelValue cast(OnnxOperation& op, const ModelValue& x, Type type) {
  op.attribute("round_mode");  // It is for a type that assay lacks.
  const bool saturates = op.flag("saturate", true);
  if (type == Type::f8e5m2 && saturates)
    return op.add("cast(clamp(promote({}, 0.5), -57344, 57344), to=f8e5m2)", x);
  if (type == Type::f8e4m3 && !saturates)
    return op.add("cast(where(abs(promote({0}, 0.5)) > 464, nan, {0}), to=f8e4m3)", x);
  return converted(op.add, x, type);
}

Values dropout(OnnxOperation& op) {
  op.attribute("seed");
  op.attribute("ratio");
  if (op.has(2) && op.size(2) != 0 && (!op.has(1) || op.add.reals(op[1]) != std::vector{0.0}))
    beyond("in training it draws numbers that ONNX does not fix");
  return {op[0], op.add("broadcast(cast(1, to=bool), shape={})", op[0].shape)};
}

/// A scale or a zero point: for the whole tensor, for each index of an axis, or for each block.
ModelValue spread(OnnxOperation& op, const ModelValue& x, const ModelValue& each) {
  const int64_t axis = op.integer("axis", 1);
  const int64_t block = op.integer("block_size", 0);
  if (block > 0)
    return op.add("take({}, arange({}) / {}, axis={})", each, x.extent(axis), block, axis);
  if (element_count(each.shape) == 1) return op.add("reshape({}, shape=[])", each);
  return along(op.add, each, x.axis(axis), x.rank());
}

Values quantize(OnnxOperation& op) {
  const int64_t declared = op.integer("output_dtype", 0);
  const Type type = op.has(2) ? op[2].type : declared != 0 ? onnx_type(declared) : Type::u8;
  const int64_t precision = op.integer("precision", 0);
  // Which way a tie goes depends on every rounding that ONNX has here.
  const ModelValue scaled =
      op.add("cast(cast_like({0}, {0}) / cast_like({1}, {1}), to={2})", op[0],
             spread(op, op[0], op[1]), precision != 0 ? onnx_type(precision) : op[1].type);
  ModelValue y = op.add(is_float(type) ? "cast({}, to=f32)" : "round(cast({}, to=f32))", scaled);
  if (op.has(2)) y = op.add("{} + {}", y, spread(op, op[0], op[2]));
  return {cast(op, y, type)};
}

Values dequantize(OnnxOperation& op) {
  const int64_t declared = op.integer("output_dtype", 0);
  ModelValue y = converted(op.add, op[0], Type::f32);
  if (op.has(2)) y = op.add("{} - {}", y, spread(op, op[0], op[2]));
  return {converted(op.add, op.add("{} * {}", y, spread(op, op[0], op[1])),
                    declared != 0 ? onnx_type(declared) : op[1].type)};
}

Values quantize_dynamically(OnnxOperation& op) {
  const ModelValue least = op.add("minimum(min({}), 0)", op[0]);
  const ModelValue range = op.add("maximum(max({}), 0) - {}", op[0], least);
  const ModelValue scale = op.add("cast(where({0} == 0, 1, {0} / 255), to=f32)", range);
  const ModelValue zero = op.add("cast(round(cast(-{} / {}, to=f32)), to=u8)", least, scale);
  return {op.add("cast(round(cast({} / {}, to=f32)) + {}, to=u8)", op[0], scale, zero), scale,
          zero};
}

ModelValue gelu(OnnxOperation& op) {
  return op.add("gelu({}, approximate={})", op[0], op.word("approximate", {"none", "tanh"}));
}

}  // namespace

void add_elementwise_operators(OnnxOperators& table) {
  for (const Formula& formula : formulas())
    table[formula.op] = [formula](OnnxOperation& op) { return by_formula(op, formula); };
  table["Max"] = [](OnnxOperation& op) { return Values{folded_over(op, "maximum({}, {})")}; };
  table["Min"] = [](OnnxOperation& op) { return Values{folded_over(op, "minimum({}, {})")}; };
  table["Sum"] = [](OnnxOperation& op) { return Values{folded_over(op, "{} + {}")}; };
  table["Mean"] = [](OnnxOperation& op) {
    return Values{op.add("{} / {}", folded_over(op, "{} + {}"), op.inputs().size())};
  };
  table["Where"] = [](OnnxOperation& op) {
    return Values{op.add("where({}, {}, {})", op[0], beside(op[1], op[2]), beside(op[2], op[1]))};
  };
  table["BitShift"] = [](OnnxOperation& op) {
    const bool left = op.word("direction", {"LEFT", "RIGHT"}) == "LEFT";
    return Values{op.add(left ? "shift_left({}, {})" : "shift_right({}, {})", op[0], op[1])};
  };
  table["IsInf"] = [](OnnxOperation& op) {
    return Values{op.add("bitwise_or({0} == {1}, {0} == {2})", op[0],
                         op.flag("detect_negative", true) ? "-inf" : "nan",
                         op.flag("detect_positive", true) ? "inf" : "nan")};
  };
  table["Identity"] = [](OnnxOperation& op) { return Values{op[0]}; };
  table["Gelu"] = [](OnnxOperation& op) { return Values{gelu(op)}; };
  table["GeGLU"] = [](OnnxOperation& op) { return Values{op.add("{} * {}", gelu(op), op[1])}; };
  table["Cast"] = [](OnnxOperation& op) {
    return Values{cast(op, op[0], onnx_type(op.integer("to")))};
  };
  table["CastLike"] = [](OnnxOperation& op) { return Values{cast(op, op[0], op[1].type)}; };
  table.insert({{"Pow", power},
                {"Mod", modulo},
                {"Clip", clip},
                {"Dropout", dropout},
                {"QuantizeLinear", quantize},
                {"DequantizeLinear", dequantize},
                {"DynamicQuantizeLinear", quantize_dynamically}});
}

}  // namespace assay::models
