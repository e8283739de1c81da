#include "formats/language/graph_file.h"

#include <bit>
#include <cmath>
#include <numeric>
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
    } else if (first.text == "garbage") {
      garbage();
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
      if (results[i].kind == Argument::Kind::list) continue;
      Node& node = builder_.graph.nodes[static_cast<size_t>(results[i].node)];
      if (node.name.empty()) node.name = targets[i].text;
    }
  }

  /// Its range is the narrowest that holds the set.
  void set_of_sizes(Dim& declared) {
    const Token first = tokens_.take();
    std::set<int64_t> values;
    tokens_.each_item("]", [&] { values.insert(whole_number()); });
    if (values.empty() || *values.begin() < 0 || *values.rbegin() > int64_t{1} << 48)
      tokens_.fail_at(first, "expected one or more sizes, from 0 to 2^48");
    declared.values.assign(values.begin(), values.end());
    declared.low = *values.begin();
    declared.high = *values.rbegin();
    int64_t step = 0;
    for (const int64_t value : values) step = std::gcd(step, value - *values.begin());
    declared.step = std::max<int64_t>(step, 1);
  }

  void dim() {
    const Token name = tokens_.expect(Token::Kind::name, "the dim's name");
    tokens_.expect("=");
    Dim declared{name.text};
    if (tokens_.at("[")) {
      set_of_sizes(declared);
    } else {
      declared.low = size();
      declared.high = tokens_.accept("..") ? size() : declared.low;
      if (tokens_.accept("step")) declared.step = whole_number();
    }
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
      layout.is_free = tokens_.accept("any");
      if (layout.is_free) return true;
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

  double sentinel(Type element) {
    const Token first = tokens_.peek();
    const int64_t whole = whole_number();
    if (whole < least_value(element) || whole > greatest_value(element))
      tokens_.fail_at(first, fmt::format("{} does not fit in {}", whole, name_of(element)));
    if (std::abs(whole) > int64_t{1} << 53)
      tokens_.fail_at(first, "a sentinel may be 2^53 in size at most");
    return static_cast<double>(whole);
  }

  void specials(Input& declared, Type element) {
    do {
      const Token first = tokens_.peek();
      const size_t signs = tokens_.at("-") || tokens_.at("+") ? 1 : 0;
      if (is_integer(element) && !tokens_.at("inf", signs) && !tokens_.at("nan", signs)) {
        declared.specials.push_back(sentinel(element));
        continue;
      }
      const bool negative = tokens_.accept("-");
      if (!negative) tokens_.accept("+");
      const bool infinite = choice("special value", {"inf", "nan"}) == 0;
      if (!is_float(element))
        tokens_.fail_at(first, fmt::format("{} has no special values", name_of(element)));
      declared.specials.push_back(!infinite ? NAN : negative ? -HUGE_VAL : HUGE_VAL);
    } while (tokens_.accept(","));
  }

  bool promise_clause(Promises& promises, const Shape& shape) {
    const Token word = tokens_.peek();
    if (clause("distinct")) {
      promises.distinct = tokens_.accept("everywhere") ? Promises::Distinct::everywhere
                                                       : Promises::Distinct::in_rows;
    } else if (clause("sorted") || clause("offsets")) {
      promises.sorted = true;
      promises.offsets = clauses_.contains("offsets");
    } else if (clause("symmetric") || clause("dominant")) {
      (word.text == "symmetric" ? promises.symmetric : promises.dominant) = true;
      if (shape.size() < 2 || shape.back() != shape[shape.size() - 2])
        tokens_.fail_at(word, fmt::format("only a square matrix can be {}", word.text));
    } else {
      return false;
    }
    if (shape.empty()) tokens_.fail_at(word, fmt::format("a scalar cannot be {}", word.text));
    return true;
  }

  void check_promises(const Token& name, const Input& declared, Type element,
                      const Domain& domain) {
    const Promises& promises = declared.promises;
    const auto refuse_if = [&](bool holds, const std::string& cause) {
      if (holds) tokens_.fail_at(name, cause);
    };
    const bool is_plain = !domain.is_exact() && !is_complex(element) && !clauses_.contains("over");
    refuse_if(!is_plain && (promises != Promises{} || declared.layout.is_free),
              "such promises are for real floats and integers, and not for sections");
    refuse_if(domain.is_exact() && !declared.specials.empty(),
              "an exact domain has no special values");
    refuse_if(
        promises.offsets && (!is_integer(element) || !declared.range || !declared.specials.empty()),
        "offsets are integers with a range, such as 'in 0..T', and have no special values");
    refuse_if(promises.offsets && promises.distinct == Promises::Distinct::everywhere,
              "all rows of offsets have the same ends, so they cannot be distinct everywhere");
    refuse_if(promises.dominant && !is_float(element), "only floats can be dominant");
    refuse_if((promises.symmetric || promises.dominant) &&
                  (promises.sorted || promises.distinct != Promises::Distinct::no),
              "a symmetric or dominant matrix cannot also be sorted or distinct");
  }

  Input& input_named(const Token& name) {
    const Node& node = builder_[named(name)];
    if (node.op != Op::input) tokens_.fail_at(name, fmt::format("'{}' is not an input", name.text));
    return builder_.graph.inputs[static_cast<size_t>(node.input())];
  }

  void garbage() {
    std::vector<Token> names;
    do names.push_back(tokens_.expect(Token::Kind::name, "an input's name"));
    while (tokens_.accept(","));
    tokens_.expect("where");
    const Token first = tokens_.peek();
    const NodeId condition = value(ExpressionParser(tokens_, names_).expression()).node;
    if (builder_[condition].type != Type::boolean || builder_[condition].is_in_a_body)
      tokens_.fail_at(first, fmt::format("the condition must be bool, but is {}",
                                         builder_[condition].type_name()));
    for (const Token& name : names) {
      Input& input = input_named(name);
      blaming(name, [&] {
        const Shape shape = builder_[input.node].shape;
        if (builder_[input.node].domain.is_exact()) fail("an exact domain has no garbage");
        if (builder_.graph.behind(condition)[input.node])
          fail("the condition depends on '{}' itself", name.text);
        if (builder_.broadcast_shape(builder_[condition].shape, shape) != shape)
          fail("the condition {} does not broadcast to {}",
               builder_.graph.text(builder_[condition].shape), builder_.graph.text(shape));
        const NodeId mask = builder_.broadcast(condition, shape);
        input.garbage =
            input.garbage ? builder_.apply(Primitive::bitwise_or, {*input.garbage, mask}) : mask;
      });
    }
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
      } else if (!layout_clause(declared.layout, element, shape.size()) &&
                 !promise_clause(declared.promises, shape)) {
        tokens_.fail_expecting(
            "in, with, strides, align, over, from, distinct, sorted, offsets, symmetric or "
            "dominant");
      }
    }
    check_promises(name, declared, element, domain);
    // A view may start anywhere.
    if (declared.layout.is_free && !clauses_.contains("align"))
      declared.layout.alignment = byte_size(element);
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
        const Input& target = input_named(tokens_.expect(Token::Kind::name, "an input's name"));
        declared.into = builder_[target.node].input();
      } else if (!layout_clause(declared.layout, declared.type, rank)) {
        tokens_.fail_expecting("': TYPE', strides, align or into");
      }
    }
    if (declared.layout.is_free)
      tokens_.fail_at(name,
                      "'strides any' is for inputs: a Python kernel may return any layout already");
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
