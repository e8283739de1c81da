// ONNX's matrix products, and the layers that are made of them: attention and recurrent cells.
#include <cmath>

#include "formats/onnx/operators.h"
#include "support/text.h"

namespace assay::models {
namespace {

Values gemm(OnnxOperation& op) {
  const auto factor = [&](size_t input, const char* flag) {
    return op.flag(flag) ? op.add("transpose({})", op[input]) : op[input];
  };
  const auto scaled = [&](const ModelValue& value, double scale) {
    if (scale == 1) return value;
    if (!is_float(value.type) && scale != std::floor(scale))
      beyond("it scales integers by {}", scale);
    return op.add("{} * {}", scale, value);
  };
  const ModelValue product = scaled(
      op.add("matmul({}, {})", factor(0, "transA"), factor(1, "transB")), op.real("alpha", 1));
  const double beta = op.real("beta", 1);
  return {op.has(2) && beta != 0 ? op.add("{} + {}", product, scaled(op[2], beta)) : product};
}

Values einsum(OnnxOperation& op) {
  const OnnxAttribute* held = op.attribute("equation");
  std::string equation = held == nullptr ? "" : join(held->texts, "");
  std::erase(equation, ' ');
  const auto is_allowed = [](unsigned char letter) {
    return (letter < 128 && std::isalpha(letter) != 0) ||
           contains(std::string_view(",.->"), letter);
  };
  if (!std::ranges::all_of(equation, is_allowed)) fail("'{}' is no equation", printable(equation));
  return {op.add("einsum(\"{}\", {})", equation, op.inputs())};
}

/// As i32, less its zero point. A left operand has one for each row.
ModelValue centred(OnnxOperation& op, size_t input, size_t zero, bool is_left) {
  ModelValue wide = converted(op.add, op[input], Type::i32);
  if (!op.has(zero)) return wide;
  return op.add("{} - {}", wide,
                is_left && op[zero].rank() == 1 ? along(op.add, op[zero], 0, 2) : op[zero]);
}

Values quantised_matmul(OnnxOperation& op) {
  if (is_float(op[0].type) || is_float(op[3].type) || is_float(op[7].type))
    beyond("it takes floats");
  const auto for_rows = [&](size_t input) {
    const ModelValue wide = converted(op.add, op[input], Type::f32);
    return wide.rank() == 1 ? along(op.add, wide, 0, 2) : wide;
  };
  return {op.add("cast(round(matmul({}, {}) * cast({} * {} / {}, to=f32)) + {}, to={})",
                 centred(op, 0, 2, true), centred(op, 3, 5, false), for_rows(1), op[4], for_rows(6),
                 for_rows(7), op[7].type)};
}

Values grouped_matmul(OnnxOperation& op) {
  op.add.declare_range(op[2], 0, op[1].extent(0) - 1);
  const ModelValue y = op.add(op.flag("transB") ? R"(einsum("mk,msnk->msn", {}, take({}, {})))"
                                                : R"(einsum("mk,mskn->msn", {}, take({}, {})))",
                              op[0], op[1], op[2]);
  return {op.has(3) ? op.add("{} + take({}, {})", y, op[3], op[2]) : y};
}

/// [B, T, H D] as [B, H, T, D], unless it is that already.
ModelValue as_heads(OnnxOperation& op, const ModelValue& x, const char* count) {
  const int64_t heads = op.integer(count, 0);
  if (x.rank() != 3) return x;
  return op.add("transpose(reshape({}, shape={}), perm=[0, 2, 1, 3])", x,
                x.extents(0, 2) + Shape{heads, floor_div(x.extent(2), heads)});
}

ModelValue as_given(OnnxOperation& op, const ModelValue& heads) {
  return op[0].rank() == 3 ? op.add("flatten(transpose({}, perm=[0, 2, 1, 3]), start=2)", heads)
                           : heads;
}

/// What is added to the scores, if anything. A causal mask is left out if `leaves_causal`.
std::optional<ModelValue> attention_bias(OnnxOperation& op, const ModelValue& q, const Size& keys,
                                         bool leaves_causal) {
  Translation& add = op.add;
  std::optional<ModelValue> bias;
  const auto keep = [&](const ModelValue& kept) {
    bias = add("where({}, {}, -inf)", kept, bias ? *bias : add.scalar(0.0, q.type));
  };
  if (op.has(3)) {
    const bool is_bool = op[3].type == Type::boolean;
    const ModelValue whole =
        padded(add, op[3], -1, 0, keys - op[3].extent(-1), is_bool ? "0" : "-inf");
    if (is_bool) keep(whole);
    if (!is_bool) bias = converted(add, whole, q.type);
  }
  const ModelValue key = add("arange({})", keys);
  ModelValue query =
      add("unsqueeze(arange({}), 1) + {}", q.extent(2), op.has(4) ? op[4].extent(2) : 0);
  if (op.has(6)) {
    const ModelValue lengths = along(add, op[6], 0, 4);
    query = add("{} + {} - {}", query, lengths, q.extent(2));
    keep(add("{} < {}", key, lengths));
  }
  if (op.flag("is_causal") && !leaves_causal) keep(add("{} <= {}", key, query));
  if (const int64_t left = op.integer("left_window_size", -1); left >= 0)
    keep(add("{} - {} <= {}", query, key, left));
  if (const int64_t right = op.integer("right_window_size", -1); right >= 0)
    keep(add("{} - {} <= {}", key, query, right));
  return bias;
}

Values attention(OnnxOperation& op) {
  Translation& add = op.add;
  op.attribute("softmax_precision");
  const ModelValue q = as_heads(op, op[0], "q_num_heads");
  ModelValue k = as_heads(op, op[1], "kv_num_heads");
  ModelValue v = as_heads(op, op[2], "kv_num_heads");
  if (op.has(4)) k = add("concat({}, {}, axis=2)", op[4], k);
  if (op.has(4)) v = add("concat({}, {}, axis=2)", op[5], v);
  const bool has_scale = op.attribute("scale") != nullptr;
  const std::string scale = has_scale ? Translation::spelled(op.real("scale", 0))
                                      : fmt::format("(1 / sqrt({}))", add.spelled(q.extent(3)));
  const double cap = op.real("softcap", 0);
  const int64_t stage = op.integer("qk_matmul_output_mode", 0);
  if (cap <= 0 && !op.wants(3)) {
    const bool causal = op.flag("is_causal") && !op.has(4) && !op.has(6);
    const auto bias = attention_bias(op, q, k.extent(2), causal);
    const ModelValue y = add("attention({}, {}, {}, causal={}, scale={}, bias={})", q, k, v, causal,
                             has_scale ? scale : "none", bias ? bias->name : "none");
    return {converted(add, as_given(op, y), q.type), k, v};
  }
  const ModelValue shared =
      add("arange({}) / {}", q.extent(1), floor_div(q.extent(1), k.extent(1)));
  Values stages = {add("matmul({}, transpose(take({}, {}, axis=1))) * {}", q, k, shared, scale)};
  stages.push_back(cap > 0 ? add("{1} * tanh({0} / {1})", stages[0], cap) : stages[0]);
  const auto bias = attention_bias(op, q, k.extent(2), false);
  stages.push_back(bias ? add("{} + {}", stages[1], *bias) : stages[1]);
  stages.push_back(add("where(max({0}, -1, true) == -inf, 0, softmax({0}))", stages[2]));
  if (stage < 0 || stage > 3) fail("there is no qk_matmul_output_mode {}", stage);
  const ModelValue y = add("matmul({}, take({}, {}, axis=1))", stages[3], v, shared);
  return {converted(add, as_given(op, y), q.type), k, v, stages[stage]};
}

Values rotary_embedding(OnnxOperation& op) {
  const ModelValue x = as_heads(op, op[0], "num_heads");
  const int64_t given = op.integer("rotary_embedding_dim", 0);
  const Size width = given == 0 ? x.extent(3) : given;
  const auto table = [&](size_t input) {
    if (op.has(3)) op.add.declare_range(op[3], 0, op[input].extent(0) - 1);
    return op.add("unsqueeze({}, 1)",
                  op.has(3) ? op.add("take({}, {})", op[input], op[3]) : op[input]);
  };
  ModelValue y = op.add("rotary(slice({}, stop={}, axis=3), {}, {}, interleaved={})", x, width,
                        table(1), table(2), op.flag("interleaved"));
  if (width != x.extent(3))
    y = op.add("concat({}, slice({}, start={}, axis=3), axis=3)", y, x, width);
  return {as_given(op, y)};
}

/// One direction of an RNN, a GRU or an LSTM, which have 1, 3 and 4 gates.
class Cell {
 public:
  Cell(OnnxOperation& op, int64_t gates, int64_t direction, bool batch_first)
      : op_(op), add_(op.add), gates_(gates), direction_(direction), width_(op[2].extent(2)) {
    const auto start = [&](size_t input) {
      if (op.has(input)) return own(op[input], batch_first ? 1 : 0);
      return add_("broadcast({}, shape=[{}, {}])", add_.scalar(0.0, op[0].type),
                  op[0].extent(batch_first ? 0 : 1), width_);
    };
    hidden = start(5);
    memory = start(6);
  }

  ModelValue hidden;
  ModelValue memory;

  /// What the inputs add to the gates, at all times.
  ModelValue drive(const ModelValue& x) {
    return biased(add_("matmul({}, transpose({}))", x, own(op_[1])), 0);
  }

  void advance(const ModelValue& driven) {
    const ModelValue back = biased(add_("matmul({}, transpose({}))", hidden, own(op_[2])), gates_);
    const ModelValue both = add_("{} + {}", driven, back);
    if (gates_ == 1) hidden = add_("tanh({})", both);
    if (gates_ == 3) advance_gru(driven, back, both);
    if (gates_ == 4) advance_lstm(both);
  }

 private:
  ModelValue own(const ModelValue& all, int axis = 0) {
    return add_("squeeze(slice({0}, start={1}, stop={1} + 1, axis={2}), axis={2})", all, direction_,
                axis);
  }
  ModelValue part(const ModelValue& all, int64_t first, int64_t count = 1) {
    return add_("slice({}, start={}, stop={}, axis=-1)", all, width_ * first,
                width_ * (first + count));
  }
  ModelValue biased(const ModelValue& value, int64_t first, std::optional<int64_t> count = {}) {
    return op_.has(3) ? add_("{} + {}", value, part(own(op_[3]), first, count.value_or(gates_)))
                      : value;
  }

  void advance_gru(const ModelValue& driven, const ModelValue& back, const ModelValue& both) {
    const ModelValue update = add_("sigmoid({})", part(both, 0));
    const ModelValue reset = add_("sigmoid({})", part(both, 1));
    const ModelValue recalled = op_.flag("linear_before_reset")
                                    ? add_("{} * {}", reset, part(back, 2))
                                    : biased(add_("matmul({} * {}, {})", reset, hidden,
                                                  part(add_("transpose({})", own(op_[2])), 2)),
                                             5, 1);
    hidden =
        add_("(1 - {0}) * tanh({1} + {2}) + {0} * {3}", update, part(driven, 2), recalled, hidden);
  }

  void advance_lstm(const ModelValue& both) {
    const auto gate = [&](int64_t number) {
      return op_.has(7) ? add_("sigmoid({} + {} * {})", part(both, number),
                               part(own(op_[7]), number), memory)
                        : add_("sigmoid({})", part(both, number));
    };
    memory = add_("{} * {} + {} * tanh({})", gate(2), memory, gate(0), part(both, 3));
    hidden = add_("{} * tanh({})", gate(1), memory);
  }

  OnnxOperation& op_;
  Translation& add_;
  int64_t gates_;
  int64_t direction_;
  Size width_;
};

/// Time is unrolled.
Values recur(OnnxOperation& op, int64_t gates) {
  constexpr int64_t most_steps = 4096;
  op.attribute("hidden_size");
  if (op.flag("input_forget")) beyond("its input and forget gates are coupled");
  const std::string way = op.word("direction", {"forward", "reverse", "bidirectional"});
  const bool batch_first = op.flag("layout");
  const ModelValue x = batch_first ? op.add("transpose({}, perm=[1, 0, 2])", op[0]) : op[0];
  const int64_t steps = fixed(x.extent(0));
  if (steps < 1 || steps > most_steps)
    beyond("it has {} steps, and not 1 to {}", steps, most_steps);
  if (op.has(4) && op.add.wholes(op[4]) != Shape(fixed(op[4].extent(0)), steps))
    beyond("its sequences differ in length");
  std::array<Values, 3> directions;
  for (int64_t direction = 0; direction < (way == "bidirectional" ? 2 : 1); ++direction) {
    Cell cell(op, gates, direction, batch_first);
    const ModelValue driven = cell.drive(x);
    Values states(steps);
    for (int64_t step = 0; step < steps; ++step) {
      const int64_t time = way == "reverse" || direction == 1 ? steps - 1 - step : step;
      cell.advance(op.add("squeeze(slice({0}, start={1}, stop={1} + 1), axis=0)", driven, time));
      states[time] = cell.hidden;
    }
    directions[0].push_back(op.add("stack({}, axis={})", states, batch_first ? 1 : 0));
    directions[1].push_back(cell.hidden);
    directions[2].push_back(cell.memory);
  }
  Values results;
  for (const Values& each : directions)
    results.push_back(
        op.add("stack({}, axis={})", each, (results.empty() ? 1 : 0) + (batch_first ? 1 : 0)));
  return results;
}

}  // namespace

void add_layer_operators(OnnxOperators& table) {
  table["MatMul"] = [](OnnxOperation& op) {
    return Values{op.add("matmul({}, {})", op[0], op[1])};
  };
  table["MatMulInteger"] = [](OnnxOperation& op) {
    return Values{op.add("matmul({}, {})", centred(op, 0, 2, true), centred(op, 1, 3, false))};
  };
  table["RNN"] = [](OnnxOperation& op) { return recur(op, 1); };
  table["GRU"] = [](OnnxOperation& op) { return recur(op, 3); };
  table["LSTM"] = [](OnnxOperation& op) { return recur(op, 4); };
  table.insert({{"Gemm", gemm},
                {"Einsum", einsum},
                {"QLinearMatMul", quantised_matmul},
                {"GroupedMatMul", grouped_matmul},
                {"Attention", attention},
                {"RotaryEmbedding", rotary_embedding}});
}

}  // namespace assay::models
