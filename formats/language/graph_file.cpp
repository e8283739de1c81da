#include "formats/language/graph_file.h"

#include <bit>
#include <cmath>
#include <set>

#include "formats/language/evaluator.h"
#include "formats/language/importer.h"
#include "formats/language/site_statements.h"
#include "graph/dims.h"
#include "support/text.h"

namespace assay {
namespace {

/// What the lines of a graph file have declared so far.
struct Declared {
  GraphBuilder builder;
  Evaluator evaluator{builder};
  Namespace names;
  Contract contract;
};

/// Reads the statement on one line.
class StatementReader {
 public:
  StatementReader(Tokens& tokens, Declared& declared)
      : tokens_(tokens),
        builder_(declared.builder),
        evaluator_(declared.evaluator),
        names_(declared.names),
        contract_(declared.contract) {}

  void read() {
    const Token first = tokens_.expect(Token::Kind::name, "a statement");
    if (tokens_.at("=") || tokens_.at(",")) {
      assignment(first);
    } else if (first.text == "dim") {
      dim();
    } else if (first.text == "input") {
      input();
    } else if (first.text == "output") {
      output();
    } else if (first.text == "contract") {
      contract_.reproducible = choice("contract", {"bounded", "reproducible"}) == 1;
    } else if (first.text == "allow") {
      permissions();
    } else if (contains(site_words, first.text)) {
      read_site_statement(first,
                          {tokens_, builder_, [&] { return whole_number(); },
                           [&](const Token& name) { define(name, {Argument::Kind::open}); }});
    } else {
      fail_on_statement(tokens_, first);
    }
    tokens_.expect(Token::Kind::end, "the end of the line");
  }

 private:
  /// Runs a step of the builder, blaming `token` for what it refuses.
  template <class Step>
  auto blaming(const Token& token, Step step) {
    builder_.place = token.place;
    return at_place(builder_.graph.source, token.place, step);
  }

  void define(const Token& name, Argument meaning) {
    meaning.word.clear();
    const auto [entry, fresh] =
        names_.values.emplace(name.text, Binding{std::move(meaning), name.place.line});
    if (!fresh) {
      tokens_.fail_at(
          name, fmt::format("'{}' is already defined, on line {}", name.text, entry->second.line));
    }
  }

  size_t choice(std::string_view what, const std::vector<std::string>& choices) {
    const Token word =
        tokens_.expect(Token::Kind::name, fmt::format("a {} ({})", what, join(choices)));
    const auto found = std::find(choices.begin(), choices.end(), word.text);
    if (found == choices.end()) {
      tokens_.fail_at(word, fmt::format("'{}' is not a {} that assay has ({}){}", word.text, what,
                                        join(choices), suggestion(word.text, choices)));
    }
    return static_cast<size_t>(found - choices.begin());
  }

  /// The domain is plain for a type that is none of the exact ones.
  std::pair<Type, Domain> type() {
    const Token word = tokens_.peek();
    std::vector<std::string> words = type_names();
    std::ranges::copy(domain_words(), std::back_inserter(words));
    choice("type", words);
    if (const auto plain = type_named(word.text)) return {*plain, {}};
    const std::string spelling = domain_spelling(word, tokens_, names_.values);
    const Domain domain = blaming(word, [&] { return *domain_named(spelling); });
    const bool is_field = domain.kind == Domain::Kind::gf;
    return {(is_field ? Domain::residues(domain.base) : domain).storage(), domain};
  }

  Argument value(const Syntax& expression) { return evaluator_.value(expression, names_.values); }
  NodeId named(const Token& name) { return value({Syntax::Kind::name, name}).node; }

  /// A whole number in terms of dims.
  Size size() {
    const Token first = tokens_.peek();
    const Argument read = value(ExpressionParser(tokens_, names_).sum());
    if (!read.size) tokens_.fail_at(first, "expected a whole number below 2^63, or dims");
    return *read.size;
  }

  Shape sizes() {
    Shape shape;
    tokens_.expect("[");
    tokens_.each_item("]", [&] { shape.push_back(size()); });
    return shape;
  }

  int64_t whole_number() {
    const Token first = tokens_.peek();
    const auto fixed = size().constant();
    if (!fixed) tokens_.fail_at(first, "this cannot depend on a dim that varies");
    return *fixed;
  }

  void assignment(const Token& first) {
    std::vector<Token> targets = {first};
    while (tokens_.accept(",")) targets.push_back(tokens_.expect(Token::Kind::name, "a name"));
    tokens_.expect("=");
    const std::vector<Syntax> written = ExpressionParser(tokens_, names_).expressions();
    if (written.size() > targets.size()) {
      tokens_.fail_at(written[targets.size()].token, "there is no name for this value");
    }
    const std::vector<Argument> results = evaluator_.results(written, names_.values);
    for (size_t i = 0; i < targets.size(); ++i) {
      if (i == results.size()) {
        tokens_.fail_at(targets[i],
                        fmt::format("there are {}, but only {}", counted(targets.size(), "name"),
                                    counted(results.size(), "result")));
      }
      define(targets[i], results[i]);
      Node& node = builder_.graph.nodes[static_cast<size_t>(results[i].node)];
      if (node.name.empty()) node.name = targets[i].text;
    }
  }

  void dim() {
    const Token name = tokens_.expect(Token::Kind::name, "the dim's name");
    tokens_.expect("=");
    Dim declared{name.text, size()};
    declared.high = tokens_.accept("..") ? size() : declared.low;
    if (tokens_.accept("step")) declared.step = whole_number();
    define(name, Argument::of(builder_, blaming(name, [&] { return builder_.add_dim(declared); })));
  }

  /// Takes the word that opens a clause, which may appear once.
  bool clause(const std::string& word) {
    const Token token = tokens_.peek();
    if (!tokens_.accept(word)) return false;
    if (!clauses_.insert(word).second)
      tokens_.fail_at(token, fmt::format("'{}' is given twice", word));
    return true;
  }

  bool layout_clause(Layout& layout, Type element, size_t rank) {
    const Token given = tokens_.peek(1);
    if (clause("strides")) {
      layout.strides = sizes();
      if (layout.strides.size() != rank) {
        tokens_.fail_at(given,
                        fmt::format("expected {}, one for each axis", counted(rank, "stride")));
      }
      return true;
    }
    if (!clause("align")) return false;
    layout.alignment = whole_number();
    if (layout.alignment < byte_size(element) || layout.alignment > 4096 ||
        !std::has_single_bit(static_cast<uint64_t>(layout.alignment))) {
      tokens_.fail_at(given,
                      fmt::format("the alignment of {} must be a power of two from {} to 4096",
                                  name_of(element), byte_size(element)));
    }
    return true;
  }

  Limit limit() {
    const Token first = tokens_.peek();
    const Node& node = builder_[value(ExpressionParser(tokens_, names_).expression()).node];
    if (node.op == Op::size) return {"", node.size()};
    if (node.op != Op::constant || node.constant().ends_with("nan") || node.constant() == "pi") {
      tokens_.fail_at(first, "expected a plain number, or a whole number in terms of dims");
    }
    return {node.constant(), 0};
  }

  void range(Input& declared) {
    const Token first = tokens_.peek();
    const Limit low = limit();
    tokens_.expect("..");
    const Limit high = limit();
    if (!low.number.empty() && !high.number.empty() && low.value({}) > high.value({})) {
      tokens_.fail_at(first, "the range is empty");
    }
    declared.range = {low, high};
  }

  void specials(Input& declared, Type element) {
    do {
      const Token first = tokens_.peek();
      const bool negative = tokens_.accept("-");
      if (!negative) tokens_.accept("+");
      const bool infinite = choice("special value", {"inf", "nan"}) == 0;
      if (!is_float(element))
        tokens_.fail_at(first, fmt::format("{} has no special values", name_of(element)));
      declared.specials.push_back(!infinite ? NAN : negative ? -HUGE_VAL : HUGE_VAL);
    } while (tokens_.accept(","));
  }

  void input() {
    const Token name = tokens_.expect(Token::Kind::name, "the input's name");
    tokens_.expect(":");
    const std::pair<Type, Domain> written = type();
    const Type element = written.first;
    const Domain& domain = written.second;
    std::optional<SiteOpen> open;
    if (clause("over")) open = read_open(tokens_, builder_);
    const Shape shape = open ? Shape((*open)->shape.begin(), (*open)->shape.end()) : sizes();
    Input declared{name.text};
    while (tokens_.peek().kind != Token::Kind::end) {
      if (clause("over")) {
        open = read_open(tokens_, builder_);
      } else if (open && clause("constant")) {
        continue;
      } else if (clause("in")) {
        range(declared);
      } else if (clause("with")) {
        specials(declared, element);
      } else if (clause("from")) {
        declared.weight_name =
            tokens_.expect(Token::Kind::string, "a tensor's name in quotes").text;
      } else if (!layout_clause(declared.layout, element, shape.size())) {
        tokens_.fail_expecting("in, with, strides, align, over or from");
      }
    }
    NodeId node = blaming(name, [&] {
      return domain.is_exact() ? builder_.add_input(declared, domain, shape)
                               : builder_.add_input(declared, element, shape);
    });
    if (open) {
      node = blaming(name, [&] {
        return declare_section(builder_, node, *open, clauses_.contains("constant"));
      });
    }
    define(name, Argument::of(node));
  }

  void output() {
    const Token name = tokens_.expect(Token::Kind::name, "the output's name");
    Output declared{name.text, named(name)};
    declared.type = builder_[declared.node].type;
    if (tokens_.accept(":")) {
      Domain domain;
      std::tie(declared.type, domain) = type();
      blaming(name, [&] {
        if (domain.is_exact()) {
          declared.node = builder_.cast(declared.node, domain);
        } else if (builder_[declared.node].domain.is_exact()) {
          declared.node = builder_.cast(declared.node, declared.type);
        }
      });
    }
    const auto rank = static_cast<size_t>(builder_.rank(declared.node));
    while (tokens_.peek().kind != Token::Kind::end) {
      if (clause("into")) {
        const Token target = tokens_.expect(Token::Kind::name, "an input's name");
        const Node& node = builder_[named(target)];
        if (node.op != Op::input)
          tokens_.fail_at(target, fmt::format("'{}' is not an input", target.text));
        declared.into = node.input();
      } else if (!layout_clause(declared.layout, declared.type, rank)) {
        tokens_.fail_expecting("': TYPE', strides, align or into");
      }
    }
    blaming(name, [&] { builder_.add_output(declared); });
  }

  void permissions() {
    const Contract all{false, {all_permissions.begin(), all_permissions.end()}};
    do {
      contract_.permissions.insert(
          all_permissions.at(choice("permission", all.permission_names())));
    } while (tokens_.accept(","));
  }

  Tokens& tokens_;
  GraphBuilder& builder_;
  Evaluator& evaluator_;
  Namespace& names_;
  Contract& contract_;
  std::set<std::string> clauses_;
};

}  // namespace

struct GraphReader::State : Declared {};

GraphReader::GraphReader() : state_(std::make_unique<State>()) {}
GraphReader::~GraphReader() = default;

void GraphReader::add_line(const std::string& line) {
  Source& source = state_->builder.graph.source;
  source.text = line;
  for_each_line(source, [&](Tokens& tokens) { StatementReader(tokens, *state_).read(); });
}

const Graph& GraphReader::graph() const { return state_->builder.graph; }

NodeId GraphReader::node_named(const std::string& name) const {
  return state_->names.values.at(name).value.node;
}

Specification parse_graph(std::string_view text, const std::string& name, const Imports* saved) {
  Declared declared;
  Graph& graph = declared.builder.graph;
  graph.source = {name, normalised_text(name, text)};
  Importer importer(name, saved);
  int contract_line = 0;
  const int lines = for_each_line(graph.source, [&](Tokens& tokens) {
    if (importer.read_statement(tokens, declared.names)) return;
    if (tokens.at("contract") && !tokens.at("=", 1) && !tokens.at(",", 1)) {
      if (contract_line != 0) {
        tokens.fail_at(tokens.peek(),
                       fmt::format("line {} has set the contract already", contract_line));
      }
      contract_line = tokens.peek().place.line;
    }
    StatementReader(tokens, declared).read();
  });
  settle_sites(declared.builder, {std::max(lines, 1), 1});
  if (graph.outputs.empty()) {
    throw Error(graph.source, {std::max(lines, 1), 1},
                "the graph has no output; add a line like 'output y'");
  }
  return {std::move(graph), declared.contract, importer.imported()};
}

}  // namespace assay
