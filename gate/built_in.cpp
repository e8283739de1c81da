#include "gate/built_in.h"

#include "backends/cuda/target.h"
#include "gate/examples.h"
#include "kernel/verifier/solver.h"
#include "oracle/encoding.h"
#include "runtime/session.h"
#include "support/hash.h"
#include "support/text.h"
#include "validation/cases/case.h"
#include "validation/recording/recording.h"

namespace assay::gate {
namespace {

Executable planned(const std::string& text, CompileOptions options, const Cache& cache) {
  Specification specification = parse_graph(text, "example.assay");
  options.dims = fix_dims(specification.graph, {}, {});
  return plan_and_prove(std::move(specification), options, cache);
}

std::vector<Tensor> outputs_of(Executable& executable, uint64_t seed, const Cache& cache) {
  load_kernels(executable, cache);
  const Graph& graph = executable.graph();
  Session session(executable, {}, 1);
  const std::vector<Tensor> values = session.bind(
      laid_inputs(graph, {{},
                          executable.specification.contract.reproducible ? Distribution::typical
                                                                         : Distribution::integers,
                          seed}),
      allocate_outputs(graph, {}));
  session.run(values);
  std::vector<Tensor> outputs;
  outputs.reserve(graph.outputs.size());
  for (const size_t value : executable.plan.outputs) outputs.push_back(values[value]);
  return outputs;
}

/// The two zeros are equal.
std::optional<int64_t> first_difference(const Tensor& one, const Tensor& other) {
  for (int64_t at = 0; at < one.count(); ++at) {
    if (oracle::value_at<long double>(one, at) != oracle::value_at<long double>(other, at))
      return at;
  }
  return std::nullopt;
}

void compare_backends(GateItem& item, const std::string& text,
                      const std::vector<CompileOptions>& backends, uint64_t seed) {
  const Cache cache;
  Executable reference = planned(text, {std::string(scalar_backend)}, cache);
  // The oracle rounds once, so under that contract it judges them and is not one of them.
  const bool reproducible = reference.specification.contract.reproducible;
  std::vector<Tensor> before =
      reproducible ? std::vector<Tensor>{} : outputs_of(reference, seed, cache);
  std::string earlier(scalar_backend);
  for (const CompileOptions& options : backends) {
    if (reproducible) absorb(item, check_graph(text, options, seed));
    Executable executable = planned(text, options, cache);
    Record record = record_plan(executable, cache);
    const std::string name = fmt::format("{} ({})", options.backend, options.target);
    const std::vector<Tensor> outputs = record.verdict == Verdict::pass
                                            ? outputs_of(executable, seed, cache)
                                            : std::vector<Tensor>{};
    for (size_t i = 0; i < std::min(outputs.size(), before.size()); ++i) {
      const auto position = first_difference(outputs[i], before[i]);
      if (!position) continue;
      record.verdict = Verdict::fail;
      record.findings.push_back(
          {Finding::Kind::mismatch,
           fmt::format("{} and {} differ at {}{}", earlier, name,
                       executable.graph().outputs[i].name,
                       extents_text(indices_of(*position, outputs[i].shape)))});
    }
    for (StepRecord& step : record.steps) {
      for (Obligation& each : step.obligations) {
        if (each.claim == Claim::matches_oracle && !outputs.empty())
          each.status = record.findings.empty() ? Status::tested : Status::refuted;
      }
    }
    record.cases = 1;
    record.executed_on = executable.execution_target();
    absorb(item, record);
    if (item.verdict != Verdict::pass) return;
    std::tie(before, earlier) = std::tie(outputs, name);
  }
}

class Lister {
 public:
  std::vector<Task> tasks;

  Lister(const Selection& scope, const Policy& policy) : scope_(scope), policy_(policy) {}

  void add_backend(const BackendRecord& backend) {
    const Capabilities& can = backend.capabilities;
    CompileOptions options{can.backend, can.target, false};
    options.change_backend = scope_.change;
    const std::string identity =
        fmt::format("{} {} {}", backend.toolchain, backend.device, name_of(backend.runs_on));
    identities_ += identity + can.target;
    backends_.push_back(options);
    // Its rules are cuda's, and its compiler is three times as slow.
    const bool is_brief = scope_.quick && can.backend == "hip";
    for (const Type type : all_types) {
      if (scope_.quick && type != Type::f32 &&
          (is_brief || (type != Type::bf16 && type != Type::i8)))
        continue;
      std::vector<std::string> names;
      for (const PrimitiveSupport& support : can.primitives) {
        if (contains(support.types, type)) names.push_back(support.primitive);
      }
      add_checks("capability", "primitives", name_of(type), names, {primitives_example(can, type)},
                 options, identity);
      add_checks("capability", "casts", name_of(type), {"cast"}, cast_examples(type), options,
                 identity);
      if (scope_.quick && type != Type::f32) continue;
      add_checks("capability", "sheaves", name_of(type), {"restrict", "check_compatible", "glue"},
                 {sheaf_example(type)}, options, identity);
    }
    for (const Domain& domain : tried(with_residues({}))) {
      add_checks("capability", "residues", domain.name(), {"arithmetic", "cast"},
                 residue_arithmetic_examples(domain), options, identity);
      if (scope_.quick) continue;
      add_checks("capability", "sheaves", domain.name(), {"restrict", "check_compatible", "glue"},
                 {sheaf_example(domain.storage(), domain)}, options, identity);
    }
    for (size_t number = 0; number < backend.rules.size(); ++number) {
      const RuleDeclaration& rule = backend.rules[number];
      options.only_rule = rule.id;
      add_residues(rule, options, identity);
      if (rule.only_in_domains) continue;
      for (const Type type : rule.operand_types.empty() ? rule.types : rule.operand_types) {
        const bool its_turn =
            !is_brief && static_cast<size_t>(type) % backend.rules.size() == number;
        if (scope_.quick && type != Type::f32 && rule.operand_types.empty() && !its_turn) continue;
        add_rule(rule, type, options, identity);
      }
    }
  }

  void add_rewrites() {
    for (const Rewrite& rewrite : *scope_.rewrites) {
      GateItem item{"rewrite/" + rewrite.name, "rewrite"};
      for (const Type type : rewrite.domains())
        item.supports.push_back(fmt::format("{}: {}", item.id, name_of(type)));
      add(item, "", [&rewrite](Decision& decision) {
        for (const Type type : rewrite.domains())
          record_answer(decision.item.obligations, prove(rewrite, type, Cache()));
        const Obligation& weakest = decision.item.obligations.at(0);
        if (weakest.status != Status::refuted) return;
        decision.item.verdict = Verdict::fail;
        decision.item.message = weakest.detail;
        decision.item.findings = {{Finding::Kind::mismatch, weakest.detail}};
      });
    }
  }

  void add_agreements() {
    for (const auto& [name, text] :
         backends_.empty() ? decltype(agreed_examples()){} : agreed_examples()) {
      add({"agreement/" + name, "agreement"}, identities_,
          [graph = text, backends = backends_, seed = scope_.seed](Decision& decision) {
            compare_backends(decision.item, graph, backends, seed);
          });
    }
  }

 private:
  void add(const GateItem& item, const std::string& identity, std::function<void(Decision&)> run) {
    const bool is_ours = !scope_.change && scope_.rewrites == &all_rewrites();
    const std::string settings = fmt::format("{} {}", scope_.seed, scope_.cases.value_or(0));
    tasks.push_back(
        {item, is_ours ? digest({identity, solver_, settings}) : "", std::move(run), policy_});
  }

  [[nodiscard]] std::vector<Domain> tried(const RuleDeclaration& rule) const {
    std::vector<Domain> domains = residue_domains(rule);
    if (scope_.quick && !domains.empty()) domains.resize(1);
    return domains;
  }

  /// The quick gate takes only the rules that are for nothing else.
  void add_residues(const RuleDeclaration& rule, const CompileOptions& options,
                    const std::string& identity) {
    if (scope_.quick && !rule.only_in_domains) return;
    for (const Domain& domain : tried(rule)) {
      std::vector<std::string> patterns;
      std::vector<std::string> graphs;
      for (const Pattern pattern : rule.patterns) {
        patterns.emplace_back(name_of(pattern));
        std::ranges::move(residue_examples(pattern, domain), std::back_inserter(graphs));
      }
      add_checks("rule", rule.id, domain.name(), patterns, graphs, options, identity,
                 rule.layouts != Layouts::any);
    }
  }

  void add_rule(const RuleDeclaration& rule, Type type, const CompileOptions& options,
                const std::string& identity) {
    std::vector<std::string> patterns;
    std::vector<std::string> graphs;
    for (const Pattern pattern : rule.patterns) {
      const std::vector<std::string> examples = examples_of(rule, pattern, type);
      if (!examples.empty()) patterns.emplace_back(name_of(pattern));
      graphs.insert(graphs.end(), examples.begin(), examples.end());
    }
    if (!graphs.empty())
      add_checks("rule", rule.id, name_of(type), patterns, graphs, options, identity,
                 rule.layouts != Layouts::any);
  }

  /// With `may_decline`, it is enough that the rule covers one of the graphs.
  void add_checks(const std::string& kind, const std::string& name, std::string_view type,
                  const std::vector<std::string>& supported, const std::vector<std::string>& graphs,
                  const CompileOptions& options, const std::string& identity,
                  bool may_decline = false) {
    GateItem item{fmt::format("{}/{}/{}", options.target, name, type), kind, options.backend,
                  options.target};
    for (const std::string& what : supported) item.supports.push_back(item.id + ": " + what);
    add(item, identity, [=, seed = scope_.seed, cases = scope_.cases](Decision& decision) {
      for (const std::string& text : graphs) {
        const Record record = check_graph(text, options, seed, cases);
        const bool is_last_chance = &text == &graphs.back() && decision.item.cases == 0;
        if (may_decline && record.verdict == Verdict::unsupported && !is_last_chance) continue;
        absorb(decision.item, record);
        if (decision.item.verdict != Verdict::pass) return;
      }
    });
  }

  const Selection& scope_;
  const Policy& policy_;
  const std::string solver_ = kernel::solver_identity();
  std::vector<CompileOptions> backends_;
  std::string identities_;
};

}  // namespace

Record check_graph(const std::string& text, CompileOptions options, uint64_t seed,
                   std::optional<int64_t> cases) {
  const Cache cache;
  Executable executable = planned(text, std::move(options), cache);
  Record record = record_plan(executable, cache);
  if (record.verdict != Verdict::pass) return record;
  load_kernels(executable, cache);
  const FixedDims dims = fix_dims(executable.graph(), {}, {});
  record_outcome(record, executable,
                 check(executable, {.dims = dims, .seed = seed, .cases = cases}), dims);
  return record;
}

std::vector<Task> built_in_tasks(const Selection& scope, const Policy& policy, Record& record) {
  Lister lister(scope, policy);
  std::vector<std::string> targets = {"all"};
  std::vector<std::string> left_out;
  std::vector<std::string> asked;
  std::ranges::transform(scope.targets, std::back_inserter(asked), cuda::plain_target_name);
  for (const BackendRecord& backend :
       survey_backends(Cache(), scope.backend == "auto" ? "" : scope.backend)) {
    const Capabilities& can = backend.capabilities;
    if (can.target.empty()) continue;
    if (scope.backend != "auto" && scope.backend != can.backend) continue;
    targets.push_back(can.target);
    const bool named = contains(asked, can.target);
    const bool wanted =
        scope.targets.empty() ? backend.is_default : named || contains(scope.targets, "all");
    // A processor or a compiler may well lack some targets.
    if (!wanted || (can.unavailable && !named && !backend.is_default)) {
      left_out.push_back(can.target);
    } else if (can.unavailable) {
      record.unsupported.push_back(
          {can.target, can.backend, can.unavailable->reason, can.unavailable->message});
    } else {
      lister.add_backend(backend);
    }
  }
  if (scope.backend != "auto" && targets.size() == 1)
    fail("the gate has no backend '{}'; it has cpu, cuda and hip", printable(scope.backend));
  for (const std::string& target : asked) {
    if (!contains(targets, target))
      fail("there is no target '{}'; there are {}", printable(target), join(targets));
  }
  lister.add_rewrites();
  lister.add_agreements();
  if (scope.backend != "auto") record.non_claims.push_back("any backend but " + scope.backend);
  if (!left_out.empty()) record.non_claims.push_back("the targets " + join(left_out));
  if (scope.quick)
    record.non_claims.emplace_back("every rule in every type: this was a quick gate");
  return lister.tasks;
}

}  // namespace assay::gate
