// Restriction, compatibility and gluing, as slices, gathers by constant tables, and one sum.
// So a cover takes about as many steps with a thousand members as with two.
#include "graph/sheaves.h"

#include <numeric>

#include "domains/tensor/tensor.h"
#include "graph/operators/definitions.h"
#include "support/text.h"

namespace assay {
namespace {

Shape shape_over(const SiteOpen& open, const Shape& stalk = {}) {
  Shape shape(open->shape.begin(), open->shape.end());
  shape.insert(shape.end(), stalk.begin(), stalk.end());
  return shape;
}

/// The shape of the value that a section has at each entry.
Shape stalk_of(Symbolic section, const SiteOpen& open) {
  const auto& known = Sheaves::of(*section.builder).sections;
  if (const auto found = known.find(section.id); found != known.end() && found->second != open)
    fail("the section for '{}' is one over '{}'", open->name, found->second->name);
  const Shape shape = section.shape();
  const Shape start = shape_over(open);
  if (shape.size() < start.size() || !std::equal(start.begin(), start.end(), shape.begin())) {
    fail("a section over '{}' has a shape that starts with {}, but this has {}", open->name,
         extents_text(open->shape), section.shape_text());
  }
  return {shape.begin() + std::ssize(start), shape.end()};
}

/// A node of its own, since equal tensors may lie over different opens.
NodeId section_over(Symbolic value, const SiteOpen& open) {
  auto& known = Sheaves::of(*value.builder).sections;
  for (int copy = 0;; ++copy) {
    const NodeId id = value.builder->tagged(value.id, {fmt::format("section {}", copy)}, true);
    if (known.try_emplace(id, open).first->second == open) return id;
  }
}

Symbolic gathered(Symbolic value, const Entries& entries, int axis = 0) {
  return value.with(value.builder->gather(value.id, value.builder->table(entries), axis));
}

/// A view where the positions are evenly spaced.
Symbolic selected(Symbolic value, const Extents& positions, int axis) {
  const int64_t step = positions.size() > 1 ? positions[1] - positions[0] : 1;
  const auto is_uneven = [&](int64_t one, int64_t next) { return next - one != step; };
  if (step == 0 || std::ranges::adjacent_find(positions, is_uneven) != positions.end())
    return gathered(value, {positions.begin(), positions.end()}, axis);
  return value.with(
      value.builder->slice(value.id, axis, positions[0], std::ssize(positions), step));
}

const std::string& name_in(const OperatorCall& call, const std::string& parameter,
                           std::string_view what) {
  const Argument& given = call.argument(parameter);
  if (given.kind == Argument::Kind::word) fail("'{}' is not defined", printable(given.word));
  if (given.kind != Argument::Kind::open) fail("'{}' must be {}", parameter, what);
  return given.word;
}

NodeId restricted(const OperatorCall& call) {
  const Sheaves& sheaves = Sheaves::of(call.builder());
  Symbolic section = operand(call, "section");
  const SiteOpen to = sheaves.open_named(name_in(call, "to", "an open"));
  if (!call.has("from") && !sheaves.sections.contains(section.id))
    fail("the section's own open is not known; name it with from=OPEN");
  const SiteOpen from = call.has("from") ? sheaves.open_named(name_in(call, "from", "an open"))
                                         : sheaves.sections.at(section.id);
  if (from.site != to.site) fail("'{}' and '{}' are in different sites", from->name, to->name);
  stalk_of(section, from);
  FiniteSite& site = *from.site;
  site.settle(call.builder().graph.source, call.builder().place);
  if (site.has_points()) {
    int axis = 0;
    for (const Extents& positions : site.positions(from.number, to.number))
      section = selected(section, positions, axis++);
    return section_over(section, to);
  }
  const std::optional<Entries> map = site.restriction(from.number, to.number);
  if (!map) fail("no restriction from '{}' to '{}' is declared", from->name, to->name);
  return section_over(selected(section, {map->begin(), map->end()}, 0), to);
}

/// Fills in the stalk and `all`. A float that was computed is rounded first, as a stored one is.
void lay_end_to_end(GraphBuilder& builder, Gluing& gluing,
                    const std::shared_ptr<FiniteSite>& site) {
  std::vector<Symbolic> parts;
  std::string first_held;
  for (size_t member = 0; member < gluing.sections.size(); ++member) {
    if (gluing.sections[member] < 0) continue;
    Symbolic section{&builder, gluing.sections[member]};
    const SiteOpen open{site, gluing.cover->members[member]};
    if (is_complex(section->type)) fail("takes no complex sections; pass each part by itself");
    Shape stalk = stalk_of(section, open);
    const std::string held = section->type_name() + builder.graph.text(stalk);
    if (parts.empty()) first_held = held;
    if (held != first_held) {
      fail("the section over '{}' has {} at each entry, but the first has {}", open->name, held,
           first_held);
    }
    gluing.domain = section->domain;
    if (gluing.domain.kind == Domain::Kind::gf) {
      section = coefficients_of(section);
      stalk.emplace_back(gluing.domain.exponent);
    }
    gluing.stalk = stalk;
    if (is_float(section->type) && builder.graph.underlying(section.id).op != Op::input)
      section = section.cast_to(section->type);
    Shape flat = {element_count(open->shape)};
    if (!stalk.empty()) flat.push_back(element_count(stalk));
    parts.push_back(section.reshaped(flat));
  }
  if (parts.empty()) fail("needs at least one section");
  // The builder would halve a long list again and again, and copy the entries at each level.
  for (constexpr ptrdiff_t at_once = 32; parts.size() > 1;) {
    std::vector<Symbolic> groups;
    for (auto first = parts.begin(); first != parts.end();) {
      const auto last = first + std::min(at_once, parts.end() - first);
      groups.push_back(joined({std::exchange(first, last), last}, 0));
    }
    parts = std::move(groups);
  }
  gluing.all = parts[0].id;
}

/// Counts the differences, where `any` would do: a kernel that drops a term then shows on any data.
Symbolic count_differences(GraphBuilder& builder, Gluing& gluing) {
  const Symbolic all{&builder, gluing.all};
  const Symbolic zero = all.number(0).cast_to(Type::i64);
  if (gluing.matching->left.empty()) return zero;
  const Symbolic left = gathered(all, gluing.matching->left);
  const Symbolic right = gathered(all, gluing.matching->right);
  Symbolic same = equal(left, right);
  if (is_float(all->type))
    same = same + apply(Primitive::ne, left, left) * apply(Primitive::ne, right, right);
  gluing.same = same.id;
  const Symbolic differences =
      select(same, zero, zero.filled(1, {})).reshaped({element_count(same.shape())}).summed(0);
  gluing.differences = differences.id;
  return differences.reshaped({});
}

/// Each entry comes from the first member that holds it, as in proofs/gluing.v.
Symbolic take_from_owners(Gluing& gluing, Symbolic differences, const SiteOpen& target) {
  GraphBuilder& builder = *differences.builder;
  const Matching& matching = *gluing.matching;
  Symbolic index = differences.with(
      builder.table(matching.gaps.empty() ? matching.owners : Entries(matching.owners.size(), -1)));
  if (gluing.same >= 0) index = select(is_zero(differences), index, index.number(-1));
  // Two failures that have the same nodes may still have different reports.
  const std::string tag = fmt::format("gluing {}", builder.graph.gluings.size());
  if (!matching.gaps.empty()) index = index.with(builder.tagged(index.id, {tag}, true));
  gluing.glued = builder.gather(gluing.all, index.id, 0);
  builder.graph.gluings.push_back(std::make_shared<Gluing>(gluing));
  Shape shape = shape_over(target, gluing.stalk);
  const Symbolic whole = index.with(gluing.glued).reshaped(shape);
  if (gluing.domain.kind != Domain::Kind::gf) return whole;
  shape.pop_back();
  return whole.with(builder.algebra(Algebra::pack, {whole.id}, gluing.domain, shape));
}

const Sheaves::NamedCover& cover_of(const OperatorCall& call) {
  const auto& covers = Sheaves::of(call.builder()).covers;
  const std::string& name = name_in(call, "cover", "a cover");
  if (!covers.contains(name)) fail("'{}' is not a cover", name);
  return covers.at(name);
}

Gluing gluing_of(const OperatorCall& call) {
  const auto& [target, cover, complete] = cover_of(call);
  Gluing gluing{cover, complete};
  const Argument& given = call.argument("sections");
  for (const Argument& each :
       given.kind == Argument::Kind::list ? given.items : std::vector{given}) {
    const bool is_missing = each.kind == Argument::Kind::word && each.word == "none";
    if (!is_missing && each.kind != Argument::Kind::value)
      fail("'{}' is not a tensor", printable(each.word));
    gluing.sections.push_back(is_missing ? -1 : each.node);
  }
  if (gluing.sections.size() != cover->members.size()) {
    fail("'{}' has {}, but got {}; write none for one that is missing", cover->name,
         counted(cover->members.size(), "member"), counted(gluing.sections.size(), "section"));
  }
  std::vector<bool> present;
  present.reserve(gluing.sections.size());
  for (const NodeId section : gluing.sections) present.push_back(section >= 0);
  if (contains(present, false))
    gluing.matching = std::make_shared<Matching>(match(*cover, present));
  // Each use of a cover has tables of its own.
  target.site->spend(std::ssize(gluing.matching->owners) + 2 * std::ssize(gluing.matching->left));
  lay_end_to_end(call.builder(), gluing, target.site);
  return gluing;
}

Results check_compatible(const OperatorCall& call) {
  Gluing gluing = gluing_of(call);
  const Symbolic differences = count_differences(call.builder(), gluing);
  call.builder().graph.gluings.push_back(std::make_shared<Gluing>(gluing));
  const bool unknown =
      std::ranges::any_of(gluing.matching->gaps, &Matching::Gap::hinders_comparing);
  return {unknown ? differences.number(0).cast_to(Type::boolean).id : is_zero(differences).id,
          differences.id};
}

NodeId glue(const OperatorCall& call) {
  GraphBuilder& builder = call.builder();
  Gluing gluing = gluing_of(call);
  const std::string own = std::exchange(builder.origin, "check_compatible");
  const Symbolic differences = count_differences(builder, gluing);
  builder.origin = own;
  const SiteOpen& target = cover_of(call).target;
  return section_over(take_from_owners(gluing, differences, target), target);
}

}  // namespace

Sheaves& Sheaves::of(GraphBuilder& builder) {
  if (!builder.sheaves) builder.sheaves = std::make_shared<Sheaves>();
  return *builder.sheaves;
}

const SiteOpen& Sheaves::open_named(const std::string& name) const {
  if (const auto found = opens.find(name); found != opens.end()) return found->second;
  if (sites.contains(name)) fail("'{}' is a site without points, so it is not an open", name);
  std::vector<std::string> known;
  known.reserve(opens.size());
  for (const auto& [each, open] : opens) known.push_back(each);
  fail("'{}' is not an open{}", printable(name), suggestion(name, known));
}

NodeId declare_section(GraphBuilder& builder, NodeId input, const SiteOpen& open, bool constant) {
  stalk_of({&builder, input}, open);
  Sheaves::of(builder).sections[input] = open;
  if (!constant) return input;
  const Entries firsts = open.site->pieces(open.number, builder.place);
  auto matching = std::make_shared<Matching>(Matching{.starts = {0}});
  for (int32_t entry = 0; entry < std::ssize(firsts); ++entry) {
    matching->owners.push_back(entry);
    if (firsts[entry] == entry) continue;
    matching->left.push_back(firsts[entry]);
    matching->right.push_back(entry);
  }
  if (matching->left.empty()) return input;
  matching->overlaps = {{.count = std::ssize(matching->left)}};
  Gluing gluing{std::make_shared<Cover>(
                    Cover{builder.graph.inputs.back().name, open.site, open.number, {open.number}}),
                matching,
                {input}};
  gluing.is_constancy = true;
  builder.origin = "constant";
  lay_end_to_end(builder, gluing, open.site);
  const Symbolic checked = take_from_owners(gluing, count_differences(builder, gluing), open);
  builder.origin.clear();
  return section_over(checked, open);
}

std::vector<Operator> sheaf_operators() {
  return {
      {"restrict", "section, to, from?", restricted,
       "A section over the open `from`, restricted to the open `to` inside it."},
      {"check_compatible", "cover, *sections", check_compatible,
       "Whether the sections, one for each member of the cover, agree on every overlap; and how "
       "many elements of the overlaps differ."},
      {"glue", "cover, *sections", glue,
       "The one section over the cover's open that restricts to each of these. If there is none, "
       "the command fails with a report of each obstruction."},
  };
}

}  // namespace assay
