// Walks a StableHLO module's `main`, and the functions that it calls, and translates each
// operation.
#include "formats/language/lexer.h"
#include "formats/stablehlo/operators.h"
#include "support/files.h"
#include "support/text.h"

namespace assay::models {
namespace {

constexpr size_t largest_module = size_t{1} << 30;
constexpr int deepest_call = 64;
constexpr int64_t most_operations = 1'000'000;

using Functions = std::map<std::string_view, HloBlock>;
using Scope = std::map<std::string, ModelValue, std::less<>>;

bool is_call(const HloOperation& operation) {
  return operation.name == "call" || operation.name == "composite";
}

Unsupported entry_for(const HloOperation& operation, const std::string& message) {
  return {printable(operation.name), "", Reason::no_kernel, message, "", operation.place.line};
}

void refuse_unknown_operations(const Source& source, const Functions& functions) {
  std::vector<Unsupported> entries;
  for (const auto& [name, function] : functions) {
    for (const HloOperation& each : function.operations) {
      if (!hlo_operators().contains(each.name) && !is_call(each) && each.name != "return")
        entries.push_back(entry_for(each, "assay has no such operator"));
    }
  }
  if (!entries.empty()) throw UnsupportedModel(source.name, entries);
}

std::string terms_of(const HloBlock& region, const Scope& outside) {
  constexpr size_t longest = 1000;
  std::map<std::string_view, std::string> terms;
  for (size_t i = 0; i < region.arguments.size(); ++i)
    terms[region.arguments[i].name] = fmt::format("a{}", i);
  const auto term = [&](std::string_view name) {
    const auto constant = outside.find(name);
    return terms.contains(name)        ? terms[name]
           : constant == outside.end() ? "?"
                                       : constant->second.literal;
  };
  for (const HloOperation& each : region.operations) {
    if (each.name == "return") return join(each.operands, ";", term);
    const std::vector<std::string_view>& words = each.tokens("");
    const std::string text =
        fmt::format("{}({})", each.name == "compare" && !words.empty() ? words[0] : each.name,
                    join(each.operands, ",", term));
    if (each.results.size() != 1 || text.size() > longest) break;
    terms[each.results[0]] = text;
  }
  return "?";
}

/// JAX writes a function's results as "result[0]" or "result['loss']".
std::string result_name(std::string_view label, size_t position, size_t count) {
  std::string name(label);
  std::erase_if(name, [](char letter) { return contains(std::string_view("[]"), letter); });
  if (name.ends_with('\'')) name.pop_back();
  std::ranges::replace(name, '\'', '_');
  return !name.empty() ? name : count == 1 ? "result" : fmt::format("result{}", position);
}

/// A rounding of an operand may change the result by any amount.
bool jumps(std::string_view name) {
  constexpr std::array names = {"ceil",
                                "compare",
                                "floor",
                                "is_finite",
                                "remainder",
                                "round_nearest_afz",
                                "round_nearest_even",
                                "sign",
                                "sort"};
  return std::ranges::find(names, name) != names.end();
}

class Walk {
 public:
  Walk(const Source& source, const Functions& functions, const Known& known)
      : source_(source), functions_(functions), add_(source.name, known) {}

  Specification run() {
    if (!functions_.contains("@main")) fail("{}: it has no function @main", source_.name);
    const HloBlock& main = functions_.at("@main");
    Values inputs;
    for (const HloBlock::Argument& each : main.arguments) {
      blaming({"input", {1, 1}}, [&] {
        const auto [type, shape] = hlo_type(each.type);
        inputs.push_back(
            add_.input(std::string(each.label.empty() ? each.name.substr(1) : each.label), type,
                       {shape.begin(), shape.end()}));
      });
    }
    Values results;
    blaming({"main", {1, 1}}, [&] {
      results = called(main, inputs, 0);
      for (size_t i = 0; i < results.size(); ++i) {
        const std::string_view label = i < main.result_labels.size() ? main.result_labels[i] : "";
        add_.output(result_name(label, i, results.size()), results[i], results[i].type);
      }
    });
    Specification made = add_.finish({source_.name});
    for (size_t i = 0; i < inputs.size(); ++i) made.graph.inputs[i].alias = fmt::format("arg{}", i);
    return made;
  }

 private:
  void blaming(const HloOperation& operation, const std::function<void()>& step) const {
    try {
      step();
    } catch (const UnsupportedModel&) {
      throw;
    } catch (const Beyond& error) {
      throw UnsupportedModel(source_.name, {entry_for(operation, error.what())});
    } catch (const Error& error) {
      if (error.place().line != 0) throw;
      throw Error(source_, operation.place, error.what());
    }
  }

  Values translated(const HloOperation& operation, Values operands, const Scope& scope, int depth) {
    std::string_view name = operation.name;
    const std::vector<std::string_view>& words = operation.tokens("");
    if (is_call(operation)) {
      if (words.empty()) fail("expected what it calls");
      name = words[0].substr(1, words[0].size() - 2);
      const auto& callee = operation.name == "call" ? words : operation.tokens("decomposition");
      if (operation.name == "call" || !name.starts_with("chlo.") ||
          !hlo_operators().contains(name)) {
        if (callee.empty() || !functions_.contains(callee[0])) fail("there is no such function");
        return called(functions_.at(callee[0]), operands, depth + 1);
      }
    }
    const auto [type, shape] =
        hlo_type(operation.types[operation.types.size() - operation.results.size()]);
    add_.describe(std::string(name), fmt::format("line {}", operation.place.line));
    const std::string region =
        operation.regions.empty() ? "" : terms_of(operation.regions[0], scope);
    // A reduction of several tensors is an argmax.
    if (jumps(name) || (name == "reduce" && operands.size() > 2)) {
      for (ModelValue& operand : operands) operand = add_.rounded(operand);
    }
    return hlo_operators().at(name)({add_, operation, operands, type, shape, region});
  }

  void define(const HloOperation& operation, const Values& results, Scope& scope) {
    if (results.size() != operation.results.size())
      fail("it has {}", counted(results.size(), "result"));
    for (size_t i = 0; i < results.size(); ++i) {
      const std::string_view declared =
          operation.types[operation.types.size() - results.size() + i];
      const auto [type, shape] = hlo_type(declared);
      if (results[i].shape != Shape(shape.begin(), shape.end()))
        fail("its result has the shape {}, and is declared as {}", add_.spelled(results[i].shape),
             printable(declared));
      scope[operation.results[i]] = add_.rounded_if_positional(converted(add_, results[i], type));
    }
  }

  Values called(const HloBlock& function, const Values& arguments, int depth) {
    if (depth > deepest_call) fail("calls nest deeper than the limit of {}", deepest_call);
    if (arguments.size() != function.arguments.size())
      fail("the function takes {}", counted(function.arguments.size(), "argument"));
    Scope scope;
    for (size_t i = 0; i < arguments.size(); ++i)
      scope[std::string(function.arguments[i].name)] = arguments[i];
    for (const HloOperation& operation : function.operations) {
      Values operands;
      blaming(operation, [&] {
        if (++operations_ > most_operations)
          fail("more than the limit of {} operations", most_operations);
        for (const std::string_view name : operation.operands) {
          if (!scope.contains(name)) fail("'{}' is not defined", printable(name));
          operands.push_back(scope.find(name)->second);
        }
        if (operation.name == "return") return;
        if (operation.results.empty() || operation.types.size() < operation.results.size())
          fail("expected results and their types");
        define(operation, translated(operation, operands, scope, depth), scope);
      });
      if (operation.name == "return") return operands;
    }
    fail("a function does not return");
  }

  const Source& source_;
  const Functions& functions_;
  Translation add_;
  int64_t operations_ = 0;
};

}  // namespace

const ModelValue& HloCall::operator[](size_t operand) const {
  if (operand >= operands.size()) fail("it has too few operands");
  return operands[operand];
}

Specification read_stablehlo(const std::string& path, const Known& known) {
  const std::string bytes = read_file(path, largest_module);
  if (bytes.starts_with("ML\xefR")) fail("{}: this is MLIR's bytecode; save the text", path);
  const Source source{path, normalised_text(path, bytes)};
  const Functions functions = functions_in(source);
  refuse_unknown_operations(source, functions);
  return Walk(source, functions, known).run();
}

}  // namespace assay::models
