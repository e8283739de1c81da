// A rewrite as a question to the solver: in bit vectors, in IEEE floats, or over the reals.
#include <bit>
#include <set>

#include "kernel/verifier/solver.h"
#include "planner/passes/rewrites.h"
#include "support/text.h"

namespace assay {
namespace {

/// The SMT-LIB for a domain's values. In the forms, {0} and {1} are operands.
struct Theory {
  std::string logic;
  std::string sort;
  std::function<std::string(const std::string&)> number;
  std::string add, sub, mul, div, neg, abs, fused;
  std::string zero;  ///< If a division by it has no result.
};

Theory bit_vectors(Type type) {
  const int bits = 8 * byte_size(type);
  const auto number = [bits](const std::string& text) {
    return text.starts_with('-') ? fmt::format("(bvneg (_ bv{} {}))", text.substr(1), bits)
                                 : fmt::format("(_ bv{} {})", text, bits);
  };
  const bool has_sign = is_signed_integer(type);
  return {"QF_BV",
          fmt::format("(_ BitVec {})", bits),
          number,
          "(bvadd {} {})",
          "(bvsub {} {})",
          "(bvmul {} {})",
          has_sign ? "(bvsdiv {} {})" : "(bvudiv {} {})",
          "(bvneg {})",
          has_sign ? "(ite (bvslt {0} " + number("0") + ") (bvneg {0}) {0})" : "{}",
          "(bvadd (bvmul {} {}) {})",
          number("0")};
}

Theory floats(Type type) {
  const int precision = format_of(type).precision;
  const std::string format = fmt::format("{} {}", 8 * byte_size(type) - precision, precision);
  const auto number = [=](const std::string& text) {
    return type == Type::f32 ? fmt::format("((_ to_fp {}) #x{:08x})", format,
                                           std::bit_cast<uint32_t>(nearest_value<float>(text)))
                             : fmt::format("((_ to_fp {}) #x{:016x})", format,
                                           std::bit_cast<uint64_t>(nearest_value<double>(text)));
  };
  return {"QF_FP",
          fmt::format("(_ FloatingPoint {})", format),
          number,
          "(fp.add RNE {} {})",
          "(fp.sub RNE {} {})",
          "(fp.mul RNE {} {})",
          "(fp.div RNE {} {})",
          "(fp.neg {})",
          "(fp.abs {})",
          "(fp.fma RNE {} {} {})"};
}

Theory reals() {
  const auto number = [](const std::string& text) {
    return text.starts_with('-') ? "(- " + text.substr(1) + ')' : text;
  };
  return {"QF_NRA",           "Real",      number,
          "(+ {} {})",        "(- {} {})", "(* {} {})",
          "(/ {} {})",        "(- {})",    "(ite (< {0} 0) (- {0}) {0})",
          "(+ (* {} {}) {})", "0"};
}

struct Side {
  const Theory& theory;
  std::set<std::string> variables;
  std::string has_result = "(and true";

  std::string term(const Template& expression) {
    const Node& node = expression.node;
    if (node.op == Op::constant) return theory.number(node.text);
    if (node.op == Op::input)
      return *variables.emplace(1, static_cast<char>('a' + node.axis)).first;
    std::array<std::string, 3> operands;
    for (size_t i = 0; i < expression.operands.size(); ++i)
      operands.at(i) = term(expression.operands[i]);
    if (node.primitive == Primitive::div && !theory.zero.empty())
      has_result += fmt::format(" (distinct {} {})", operands[1], theory.zero);
    return fmt::format(fmt::runtime(form(expression)), operands[0], operands[1], operands[2]);
  }

  [[nodiscard]] const std::string& form(const Template& expression) const {
    switch (expression.node.primitive) {
      case Primitive::add: return expression.operands.size() == 3 ? theory.fused : theory.add;
      case Primitive::sub: return theory.sub;
      case Primitive::mul: return theory.mul;
      case Primitive::div: return theory.div;
      case Primitive::neg: return theory.neg;
      case Primitive::abs: return theory.abs;
      default: throw Bug("a rewrite's primitives have a meaning for the solver");
    }
  }
};

}  // namespace

Obligation prove(const Rewrite& rewrite, Type type, const Cache& cache) {
  const bool over_reals = is_float(type) && rewrite.floats == Rewrite::Floats::same_reals;
  const Theory theory = over_reals ? reals() : is_float(type) ? floats(type) : bit_vectors(type);
  Side from{theory};
  Side to{theory};
  const std::string before = from.term(rewrite.from);
  const std::string after = to.term(rewrite.to);
  from.variables.merge(to.variables);
  kernel::Questions questions{theory.logic, "", {from.variables.begin(), from.variables.end()}};
  for (const std::string& name : from.variables)
    questions.declarations += fmt::format("(declare-const {} {})", name, theory.sort);
  // Both sides have a result at the same values, and there they have the same one. The second
  // question has a solution, or the first would prove nothing.
  questions.formulas = {fmt::format("(or (distinct {0}) {1})) (and {0}) (distinct {2} {3})))",
                                    from.has_result, to.has_result, before, after),
                        from.has_result + ')'};
  const std::vector<kernel::Answer> answers = solve(questions, cache);
  const std::string what =
      fmt::format("{} over {}", rewrite.name, over_reals ? "the reals" : name_of(type));
  if (answers[0].status == Status::refuted) {
    std::vector<std::string> values = answers[0].values;
    for (size_t i = 0; i < values.size(); ++i) values[i].insert(0, questions.reported[i] + " = ");
    return {Claim::rewrites_hold, Status::refuted, what + " fails at " + join(values)};
  }
  if (answers[0].status != Status::proved)
    return {Claim::rewrites_hold, answers[0].status, what + ": " + answers[0].excuse()};
  if (answers[1].status != Status::refuted)
    return {Claim::rewrites_hold, Status::unknown, what + " may never have a result"};
  return {Claim::rewrites_hold, Status::proved};
}

}  // namespace assay
