#include "formats/models/translation.h"

#include <fmt/args.h>
#include <fmt/format.h>

#include <cmath>
#include <numeric>

#include "support/text.h"

namespace assay::models {
namespace {

bool is_name_letter(unsigned char letter) {
  return letter == '_' || (letter < 128 && std::isalnum(letter) != 0);
}

bool is_size(const KnownNumber& number) { return std::holds_alternative<Size>(number); }

std::string identifier(const std::string& label) {
  constexpr size_t longest = 100;
  std::string name = label.substr(label.size() - std::min(label.size(), longest));
  std::ranges::replace_if(name, std::not_fn(is_name_letter), '_');
  return name.empty() || std::isdigit(name[0]) != 0 ? '_' + name : name;
}

void add_names_in(std::string_view text, std::set<std::string, std::less<>>& names) {
  for (auto next = text.begin(); next != text.end();) {
    const auto first = std::find_if(next, text.end(), is_name_letter);
    next = std::find_if_not(first, text.end(), is_name_letter);
    names.emplace(first, next);
  }
}

}  // namespace

int64_t ModelValue::axis(int64_t number) const {
  if (number < -rank() || number >= rank())
    fail("there is no axis {} in a tensor of rank {}", number, rank());
  return number < 0 ? number + rank() : number;
}

Shape ModelValue::extents(int64_t first, int64_t last) const {
  first = std::clamp<int64_t>(first, 0, rank());
  return {shape.begin() + first, shape.begin() + std::clamp(last, first, rank())};
}

int64_t fixed(const Size& size) {
  const auto value = size.constant();
  if (!value) beyond("it needs a size that does not vary; fix the dims with --dim or --input");
  return *value;
}

Extents counting(int64_t first, int64_t last) {
  Extents numbers(std::max<int64_t>(last - first, 0));
  std::iota(numbers.begin(), numbers.end(), first);
  return numbers;
}

Translation::Translation(std::string path, const Known& known)
    : path_(std::move(path)), known_(known) {
  for (const char* word : {"inf", "nan", "pi", "true", "false", "none"}) taken_[word] = 1;
}

void Translation::describe(const std::string& stem, const std::string& comment) {
  stem_ = stem;
  for (char& letter : stem_)
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  comment_ = printable(comment, 120);
}

std::string Translation::fresh_name(const std::string& label) {
  const std::string wanted = identifier(label);
  std::string name = wanted;
  while (!taken_.emplace(name, 1).second) name = fmt::format("{}_{}", wanted, ++taken_[wanted]);
  return name;
}

void Translation::add(Line::Kind kind, const std::string& name, const std::string& text) {
  try {
    reader_.add_line(text);
  } catch (const Error& error) {
    // Its place is in a text that nobody has seen.
    const std::string_view message = error.what();
    const size_t start = error.place().line == 0 ? 0 : message.find(": ") + 2;
    throw Error(std::string(message.substr(start, message.find('\n') - start)));
  }
  lines_.push_back({kind, name, text, kind == Line::Kind::value ? comment_ : ""});
}

ModelValue Translation::value_named(const std::string& name) const {
  const NodeId node = reader_.node_named(name);
  return {name, node, reader_.graph()[node].type, reader_.graph()[node].shape};
}

Size Translation::dim(const std::string& label, std::optional<int64_t> seen, int64_t greatest) {
  if (const auto found = dims_.find(label); found != dims_.end()) return found->second;
  const std::string name = fresh_name(label);
  if (known_.dims.contains(name)) seen = known_.dims.at(name);
  add(Line::Kind::dim, name,
      seen ? fmt::format("dim {} = {}", name, *seen)
           : fmt::format("dim {} = 1..{}", name, greatest));
  return dims_[label] = reader_.graph().size_of_dim(reader_.graph().dims.size() - 1);
}

const Tensor* Translation::given(const std::string& label) const {
  auto found = known_.tensors.find(label);
  if (found == known_.tensors.end()) found = known_.tensors.find(identifier(label));
  return found == known_.tensors.end() ? nullptr : &found->second;
}

ModelValue Translation::declare(Line::Kind kind, const std::string& label, Type type,
                                const Shape& shape) {
  const std::string name = fresh_name(label);
  labels_[name] = label;
  add(kind, name, fmt::format("input {}: {}{}", name, name_of(type), spelled(shape)));
  return value_named(name);
}

ModelValue Translation::input(const std::string& label, Type type, const Shape& shape) {
  ModelValue value = declare(Line::Kind::input, label, type, shape);
  const Tensor* tensor = given(label);
  const bool fits = tensor != nullptr && tensor->type == type &&
                    Shape(tensor->shape.begin(), tensor->shape.end()) == shape;
  values_.set(value.node, {fits ? numbers_in(*tensor) : std::nullopt, {value.name}});
  return value;
}

ModelValue Translation::constant(const Tensor& tensor, const std::string& label) {
  const auto numbers = numbers_in(tensor);
  if (numbers && numbers->size() == 1 && (is_float(tensor.type) || is_size(numbers->front()))) {
    const ModelValue only = scalar(numbers->front(), tensor.type);
    return tensor.shape.empty() ? only : (*this)("broadcast({}, shape={})", only, tensor.shape);
  }
  ModelValue value = declare(Line::Kind::weight, label.empty() ? "constant" : label, tensor.type,
                             {tensor.shape.begin(), tensor.shape.end()});
  weights_[value.name] = tensor;
  values_.set(value.node, {numbers});
  return value;
}

ModelValue Translation::scalar(const KnownNumber& number, Type type) {
  const std::string text = std::visit([&](const auto& held) { return spelled(held); }, number);
  ModelValue value = real_of(number) || !is_integer(type)
                         ? (*this)("cast({}, to={})", text, type)
                         : (*this)("cast(0, to={}) + {}", type, text);
  if (type != Type::boolean) value.literal = text;
  return value;
}

ModelValue Translation::vector(const Shape& sizes, Type type) {
  Values parts;
  for (const Size& size : sizes) parts.push_back(scalar(size, type));
  return parts.empty() ? (*this)("cast(arange(0), to={})", type) : (*this)("stack({})", parts);
}

ModelValue Translation::define(std::string_view pattern, const std::vector<std::string>& parts) {
  fmt::dynamic_format_arg_store<fmt::format_context> store;
  for (const std::string& part : parts) store.push_back(part);
  const std::string name = fresh_name(fmt::format("{}_{}", stem_, lines_.size()));
  add(Line::Kind::value, name, name + " = " + fmt::vformat(pattern, store));
  return value_named(name);
}

const std::vector<KnownNumber>& Translation::numbers(const ModelValue& value) {
  const KnownValue& known = values_.of(reader_.graph(), value.node);
  for (const std::string& name : known.inputs) {
    const Tensor* tensor = given(labels_[name]);
    if (tensor == nullptr)
      beyond("a shape or an attribute follows from the values of the input '{}'; give that input",
             printable(labels_[name]));
    if (known.numbers) weights_[name] = dense_copy(*tensor);
  }
  if (!known.numbers) beyond("a shape or an attribute is computed from the data");
  return *known.numbers;
}

Shape Translation::wholes(const ModelValue& value) {
  if (is_float(value.type)) fail("expected integers, but got {}", name_of(value.type));
  Shape sizes;
  for (const KnownNumber& number : numbers(value))
    sizes.push_back(is_size(number) ? std::get<Size>(number) : -INT64_MAX);
  return sizes;
}

std::vector<double> Translation::reals(const ModelValue& value) {
  std::vector<double> all;
  for (const KnownNumber& number : numbers(value)) {
    const auto real = real_of(number);
    all.push_back(real ? *real : static_cast<double>(fixed(std::get<Size>(number))));
  }
  return all;
}

std::optional<Shape> Translation::constant_wholes(const ModelValue& value) {
  if (is_float(value.type) || is_complex(value.type)) return std::nullopt;
  const KnownValue& known = values_.of(reader_.graph(), value.node);
  if (!known.numbers || !known.inputs.empty() || !std::ranges::all_of(*known.numbers, is_size))
    return std::nullopt;
  return wholes(value);
}

ModelValue Translation::folded(const ModelValue& value) {
  const auto sizes = value.literal.empty() ? constant_wholes(value) : std::nullopt;
  if (!sizes || sizes->size() != 1) return value;
  const ModelValue only = scalar(sizes->front(), value.type);
  return value.shape.empty() ? only : (*this)("broadcast({}, shape={})", only, value.shape);
}

ModelValue Translation::rounded(const ModelValue& value) {
  const Node& node = reader_.graph().underlying(value.node);
  const bool is_stored = node.op == Op::input || node.op == Op::cast;
  return is_float(value.type) && !is_stored ? (*this)("cast({}, to={})", value, value.type) : value;
}

ModelValue Translation::rounded_if_positional(const ModelValue& value) {
  const Graph& graph = reader_.graph();
  while (std::ssize(origins_) <= value.node) {
    const Node& node = graph[static_cast<NodeId>(origins_.size())];
    Origin origin = node.op == Op::input || node.op == Op::placeholder ? Origin::data
                    : node.op == Op::iota || node.op == Op::size       ? Origin::positions
                                                                       : Origin::constants;
    for (const NodeId source : node.sources()) origin = std::max(origin, origins_[source]);
    origins_.push_back(origin);
  }
  return origins_[value.node] == Origin::positions ? rounded(value) : value;
}

void Translation::declare_range(const ModelValue& index, const Size& low, const Size& high) {
  const Graph& graph = reader_.graph();
  const Node* node = &graph[index.node];
  while (node->op == Op::reshape || node->op == Op::transpose || node->op == Op::broadcast)
    node = &graph[node->operands[0]];
  const auto greatest = high.constant();
  if (node->op != Op::input || !is_signed_integer(node->type) ||
      (greatest && (*greatest < 0 || *greatest > greatest_value(node->type))))
    return;
  // A range may use only what is declared above it.
  if (high.is_polynomial())
    ranges_.emplace(node->name, fmt::format(" in {}..{}", spelled(low), spelled(high)));
}

void Translation::output(const std::string& label, const ModelValue& value, Type type) {
  const std::string name = fresh_name(label);
  labels_[name] = label;
  comment_.clear();
  add(Line::Kind::value, name, fmt::format("{} = {}", name, value.name));
  add(Line::Kind::output, name, fmt::format("output {}: {}", name, name_of(type)));
}

Specification Translation::finish(std::vector<std::string> files) {
  std::set<std::string, std::less<>> needed;
  std::vector<Line> kept;
  for (auto line = lines_.rbegin(); line != lines_.rend(); ++line) {
    const bool is_optional = line->kind == Line::Kind::weight || line->kind == Line::Kind::value;
    if (is_optional && !needed.contains(line->name)) {
      weights_.erase(line->name);
      continue;
    }
    add_names_in(line->text, needed);
    kept.push_back(*line);
  }
  std::ranges::reverse(kept);
  std::ranges::stable_sort(kept, {}, &Line::kind);
  std::string text;
  for (const Line& line : kept) {
    text += line.text + (line.kind == Line::Kind::input ? ranges_[line.name] : "") +
            (line.comment.empty() ? "" : "  # " + line.comment) + '\n';
  }
  Specification made = parse_graph(text, path_);
  for (Input& input : made.graph.inputs) input.alias = labels_[input.name];
  for (Output& output : made.graph.outputs) output.alias = labels_[output.name];
  made.weights = std::move(weights_);
  made.model_files = std::move(files);
  return made;
}

std::string Translation::spelled(const Size& size) const {
  if (const auto value = size.constant()) return spelled(*value);
  const auto atom_text = [&](const Size::Atom& atom) {
    using enum Size::Atom::Kind;
    if (atom.kind == symbol) return reader_.graph().dims[atom.symbol].name;
    return fmt::format(fmt::runtime(atom.kind == quotient  ? "floor({} / {})"
                                    : atom.kind == minimum ? "minimum({}, {})"
                                                           : "maximum({}, {})"),
                       spelled(atom.operands[0]), spelled(atom.operands[1]));
  };
  const std::string text = join(size.terms(), " + ", [&](const Size::Term& term) {
    if (term.factors.empty()) return spelled(term.coefficient);
    return (term.coefficient == 1 ? "" : spelled(term.coefficient) + " * ") +
           join(term.factors, " * ", atom_text);
  });
  return std::ranges::all_of(text, is_name_letter) ? text : '(' + text + ')';
}

/// A literal is exact, so it needs every digit.
std::string Translation::spelled(double real) {
  if (std::isnan(real)) return "nan";
  return real < 0 ? fmt::format("({:.200g})", real) : fmt::format("{:.200g}", std::abs(real));
}

}  // namespace assay::models
