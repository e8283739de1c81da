#include "tests/common/random_graph.h"

#include "formats/language/graph_file.h"
#include "support/random.h"
#include "support/text.h"

namespace assay::test {
namespace {

using Words = std::vector<std::string>;

/// Proposes statements blindly, and keeps those that the parser accepts.
class Writer {
 public:
  Writer(uint64_t seed, bool free_dims) : random_(seed) {
    for (const char* dim : {"A", "B", "C"}) {
      const int64_t top = random_.pick<int64_t>({1, 2, 3, 5, 9, 17, 33});
      text_ += free_dims && !random_.one_in(3)
                   ? fmt::format("dim {} = {}..{}\n", dim, random_.below(2), top + 3)
                   : fmt::format("dim {} = {}\n", dim, top);
    }
    common_type_ =
        pick({"f32", "f32", "f32", "f16", "bf16", "f64", "i32", "i8", "u64", "f8e4m3", "c64"});
  }

  std::string write() {
    for (int64_t count = 1 + random_.below(3); count > 0; --count) input(any_type(), any_shape());
    for (int64_t count = 1 + random_.below(7), tries = 0; count > 0 && tries < 200; ++tries) {
      const std::string before = text_;
      const Words names_before = names_;
      const std::string name = fmt::format("v{}", names_.size() + 100);
      if (accept(fmt::format("{} = {}", name, expression()), name)) {
        names_.push_back(name);
        --count;
      } else {
        text_ = before;
        names_ = names_before;
      }
    }
    for (const std::string& name :
         {names_.back(), random_.one_in(2) ? pick(names_) : names_.back()}) {
      const std::string type = random_.one_in(4) ? ": " + any_type() : "";
      const std::string into = random_.one_in(3)   ? " into x0"
                               : random_.one_in(4) ? strides(shape_of(name), false)
                                                   : "";
      const std::string output = fmt::format("output {}{}", name, type);
      if (!accept(output + into, "") && !accept(output, "")) accept("output " + name, "");
    }
    if (random_.one_in(8)) text_ += "allow " + pick({"tf32", "ftz", "approx"}) + '\n';
    return text_;
  }

 private:
  std::string pick(const Words& words) { return random_.pick(words); }
  std::string any_type() { return random_.one_in(5) ? pick(type_names()) : common_type_; }
  std::string value() { return random_.one_in(2) ? names_.back() : pick(names_); }

  Words any_shape() {
    return random_.pick<Words>(
        {{"A", "B"}, {"A", "B"}, {"B", "C"}, {"B"}, {"A", "1"}, {"C", "A", "B"}, {"B", "B"}, {}});
  }

  Words shape_of(const std::string& name) {
    const Graph graph = parse_graph(text_ + "probe = " + name + "\noutput probe", "").graph;
    Words shape;
    for (const Size& size : graph[graph.outputs.back().node].shape)
      shape.push_back('(' + graph.text(size) + ')');
    if (graph.outputs.back().complex) shape.pop_back();
    return shape;
  }

  /// Padded, reversed or column-major; for an input, also repeating.
  std::string strides(const Words& shape, bool may_repeat) {
    Words list(shape.size());
    std::string step = pick({"1", "1", "2"});
    const bool column_major = random_.one_in(2);
    for (size_t i = 0; i < shape.size(); ++i) {
      const size_t axis = column_major ? i : shape.size() - 1 - i;
      list[axis] = may_repeat && random_.one_in(8) ? "0" : (random_.one_in(5) ? "-" : "") + step;
      step = fmt::format("({}*{} + {})", step, shape[axis], random_.below(3));
    }
    return " strides [" + join(list) + ']';
  }

  std::string input(const std::string& type, const Words& shape) {
    std::string name = fmt::format("x{}", names_.size());
    std::string clauses = random_.one_in(4) ? strides(shape, true) : "";
    if (is_float(*type_named(type)) && random_.one_in(3))
      clauses += " with " + pick({"-inf", "nan", "inf, -inf, nan"});
    accept(fmt::format("input {}: {}[{}]{}", name, type, join(shape), clauses), name);
    names_.push_back(name);
    return name;
  }

  /// An existing value, a number, or a new input of this shape.
  std::string partner(const Words& shape) {
    const int64_t choice = random_.below(4);
    if (choice == 0) return pick({"2", "3", "0", "0.1", "-1.5", "B", "sqrt(C)"});
    return choice == 1 ? input(any_type(), shape) : pick(names_);
  }

  std::string expression() {
    const std::string x = value();
    Words shape = shape_of(x);
    const auto axis = static_cast<size_t>(
        random_.below(std::max<int64_t>(static_cast<int64_t>(shape.size()), 1)));
    const std::string last = shape.empty() ? "1" : shape.back();
    const std::string other = random_.one_in(2) ? partner(shape) : pick(names_);
    const std::string flag = pick({"true", "false"});
    const std::string dim = pick({"A", "B", "C"});
    switch (random_.below(21)) {
      case 0:
      case 1: return fmt::format("{} {} {}", x, pick({"+", "-", "*", "/", "<", "==", ">="}), other);
      case 2:
        return fmt::format("{}({}, {})", pick({"maximum", "minimum", "add", "mul"}), other, x);
      case 3:
        return fmt::format("{}({})",
                           pick({"exp", "log", "log1p", "sqrt", "tanh", "erf", "abs", "neg", "relu",
                                 "sigmoid", "silu", "softplus", "gelu", "square"}),
                           x);
      case 4: return fmt::format("cast({}, to={})", x, pick(type_names()));
      case 5: return fmt::format("where({0} > {1}, {0}, {2})", x, other, pick(names_));
      case 6: {
        const std::string axes = random_.one_in(4) ? "" : fmt::format(", axis={}", axis);
        return fmt::format("{}({}{}, keepdims={})",
                           pick({"sum", "mean", "max", "min", "argmax", "logsumexp", "prod"}), x,
                           axes, flag);
      }
      case 7:
        return fmt::format("{}({}, axis={})", pick({"softmax", "log_softmax", "cumsum"}), x, axis);
      case 8: {
        const std::string weight = input(any_type(), {last});
        return fmt::format("{}({}, {})", pick({"layer_norm", "rms_norm"}), x, weight);
      }
      case 9:
        if (random_.one_in(3)) return fmt::format("matmul({}, transpose({}))", x, other);
        return fmt::format(
            "matmul({}, {})", x,
            random_.one_in(4) ? input(any_type(), {last}) : input(any_type(), {last, dim}));
      case 10:
        return shape.size() == 3 ? fmt::format("transpose({}, perm=[1, 2, 0])", x)
                                 : fmt::format("transpose({})", x);
      case 11:
        return fmt::format("reshape({}, shape=[{}])", x,
                           pick({"-1", "1, -1", last + ", -1", "-1, " + last + ", 1"}));
      case 12:
        return fmt::format("slice({}, axis={}, {})", x, axis,
                           pick({"start=1", "stop=-1", "step=2", "start=-2",
                                 "start=1, stop=4, step=2", "step=-1", "start=-2, step=-3"}));
      case 13: return fmt::format("concat({0}, {1}, {0}, axis={2})", x, other, axis);
      case 14: {
        const std::string index = input(pick({"i64", "i32", "u8"}), {dim});
        if (flag == "true" || shape.empty())
          return fmt::format("index_select({}, {}, axis={})", x, index, axis);
        shape[axis] = dim;
        return fmt::format("index_add({}, {}, {}, axis={})", x, index, input(any_type(), shape),
                           axis);
      }
      case 15:
      case 16:
        return fmt::format(
            "{}({})",
            pick({"sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "exp2", "expm1",
                  "log2", "floor", "ceil", "round", "bitwise_not", "imag"}),
            x);
      case 17:
        return fmt::format("{}({}, {})",
                           pick({"pow", "atan2", "remainder", "bitwise_and", "bitwise_or",
                                 "bitwise_xor", "shift_left", "shift_right", "complex"}),
                           x, other);
      case 18: return fmt::format("argsort({}, axis={}, descending={})", x, axis, flag);
      case 19: {
        if (!shape.empty()) shape[axis] = dim;
        const std::string index = input(pick({"i64", "i32", "u8"}), shape);
        if (flag == "true") return fmt::format("gather({}, {}, axis={})", x, index, axis);
        const std::string source = input(any_type(), shape);
        return fmt::format("{}({}, {}, {}, axis={})", pick({"scatter", "scatter_add"}), x, index,
                           source, axis);
      }
      default: {
        const std::string keys = input(any_type(), {dim, last});
        return fmt::format("attention({}, {}, {}, causal={})", x, keys,
                           input(any_type(), {dim, "B"}), flag);
      }
    }
  }

  bool accept(const std::string& statement, const std::string& name) {
    try {
      const Graph graph =
          parse_graph(text_ + statement + (name.empty() ? "" : "\noutput " + name), "").graph;
      // A quotient in a shape would print as a function that the language lacks.
      const Shape& shape = graph[graph.outputs.back().node].shape;
      if (!std::all_of(shape.begin(), shape.end(),
                       [](const Size& size) { return size.is_polynomial(); }))
        return false;
    } catch (const Error&) {
      return false;
    }
    text_ += statement + '\n';
    return true;
  }

  Random random_;
  std::string text_;
  std::string common_type_;
  Words names_;
};

}  // namespace

std::string random_graph(uint64_t seed, bool free_dims) { return Writer(seed, free_dims).write(); }

}  // namespace assay::test
