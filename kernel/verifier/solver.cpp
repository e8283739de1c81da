#include "kernel/verifier/solver.h"

#include "support/error.h"
#include "support/hash.h"
#include "support/installation.h"
#include "support/log.h"
#include "support/process.h"
#include "support/text.h"

namespace assay::kernel {
namespace {

std::string marker(size_t query) { return fmt::format("query {};", query); }

/// On integers each of Z3's methods gets lost in a few easy questions, and seldom in the same ones.
/// The second takes the pairs of accesses in a race's question one by one.
std::string_view command_for(std::string_view logic) {
  if (logic != "QF_LIA") return "(check-sat)";
  return "(check-sat-using (or-else (try-for qflia 1500) "
         "(try-for (then simplify (repeat (or-else split-clause skip) 3) solve-eqs smt) 5000) "
         "(try-for (using-params smt :arith.solver 2) 3000) "
         "(try-for (then simplify purify-arith simplify smt) 3000) qflia))";
}

std::string script_for(const Questions& questions) {
  std::string preamble = questions.logic == "QF_LIA" ? integer_definitions() : "";
  if (questions.most_steps > 0)
    preamble += fmt::format("(set-option :rlimit {})\n", questions.most_steps);
  for (const auto& [name, sort] : questions.constants)
    preamble += fmt::format("(declare-const {} {})\n", name, sort);
  for (const Formula& premise : questions.premises)
    preamble += fmt::format("(assert {})\n", premise.text());
  std::string script;
  for (size_t i = 0; i < questions.formulas.size(); ++i) {
    if (is_false(questions.formulas[i])) continue;
    // (reset) rather than (push): Z3 simplifies far less in its incremental mode.
    script += fmt::format("(reset)\n(set-logic {})\n{}\n(assert {})\n(echo \"{}\")\n{}\n",
                          questions.logic, preamble, questions.formulas[i].text(), marker(i),
                          command_for(questions.logic));
    if (!questions.reported.empty())
      script += fmt::format("(echo \"model\")\n(get-value ({}))\n", join(questions.reported, " "));
  }
  return script;
}

/// Z3 skips a command that it cannot read, and would then answer a different question.
bool read_everything(std::string_view output) {
  for (size_t at = output.find("(error"); at != std::string_view::npos;
       at = output.find("(error", at + 1)) {
    if (!output.substr(0, at).ends_with("model\n")) return false;
  }
  return true;
}

/// From a list of (NAME VALUE), where a value may have parentheses of its own.
std::string value_in(std::string_view model, const std::string& name) {
  const size_t at = model.find('(' + name + ' ');
  if (at == std::string_view::npos) return "";
  std::string value;
  int depth = 1;
  for (const char letter : model.substr(at + name.size() + 2)) {
    depth += letter == '(' ? 1 : letter == ')' ? -1 : 0;
    if (depth == 0) break;
    value += letter;
  }
  return value;
}

Answer answer_to(const Questions& questions, size_t query, std::string_view output) {
  if (is_false(questions.formulas[query])) return {Status::proved};
  const std::string start = marker(query) + '\n';
  const size_t at = output.find(start);
  if (at == std::string_view::npos || !read_everything(output)) return {Status::unknown};
  const std::string_view rest = output.substr(at + start.size());
  if (rest.starts_with("unsat\n")) return {Status::proved};
  if (!rest.starts_with("sat\n")) return {Status::unknown};
  Answer answer{Status::refuted};
  for (const std::string& name : questions.reported) answer.values.push_back(value_in(rest, name));
  return answer;
}

}  // namespace

std::string Answer::excuse() const {
  return status == Status::not_run   ? "z3 was not found"
         : status == Status::unknown ? "z3 gave no answer"
                                     : "";
}

std::string solver_identity() {
  const auto solver = find_z3();
  return solver ? program_fingerprint(*solver) : "";
}

std::vector<Answer> solve(const Questions& questions, const Cache& cache) {
  std::vector<Answer> answers(questions.formulas.size());
  const auto solver = find_z3();
  if (!solver) return answers;
  const std::string script = script_for(questions);
  const std::string key = "proof-" + digest({script, program_fingerprint(*solver)});
  std::optional<std::string> output = script.empty() ? "" : cache.read(key);
  const bool fresh = !output;
  if (fresh) {
    const Stopwatch watch;
    const TemporaryDirectory work(cache.workspace());
    write_file(work.file("questions.smt2"), {script});
    output = run_process({*solver, work.file("questions.smt2")}, questions.seconds).output;
    log_debug(fmt::format("solved {} in {}", key, duration_text(watch.seconds())));
  }
  for (size_t i = 0; i < answers.size(); ++i) answers[i] = answer_to(questions, i, *output);
  if (fresh && std::ranges::count(answers, Status::unknown, &Answer::status) == 0)
    cache.write(key, *output);
  return answers;
}

}  // namespace assay::kernel
