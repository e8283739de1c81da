#include "formats/language/site_statements.h"

#include <set>

#include "support/text.h"

namespace assay {
namespace {

using Runs = std::vector<AxisPoints::Run>;

class SiteReader {
 public:
  SiteReader(const SiteLine& line, Place place)
      : line_(line), tokens_(line.tokens), sheaves_(Sheaves::of(line.builder)), place_(place) {}

  /// site NAME, or site NAME[EXTENTS]
  void site() {
    const Token name = new_name("the site's name");
    std::optional<Extents> grid;
    if (tokens_.accept("[")) {
      grid.emplace();
      tokens_.each_item("]", [&] { grid->push_back(line_.whole_number()); });
    }
    site_ = sheaves_.sites[name.text] =
        std::make_shared<FiniteSite>(name.text, grid, sheaves_.budget);
    if (grid) sheaves_.opens[name.text] = {site_, 0};
  }

  /// open NAME = SITE[POINTS], open NAME = ONE & OTHER, or open NAME[ENTRIES] in SITE
  void open() {
    const Token name = new_name("the open's name");
    size_t number = 0;
    if (!tokens_.accept("=")) {
      int64_t entries = 1;
      if (tokens_.accept("[")) {
        entries = line_.whole_number();
        tokens_.expect("]");
      }
      if (!tokens_.accept("in")) tokens_.fail_expecting("'= SITE[POINTS]' or 'in SITE'");
      number = named_site().add_open(name.text, entries);
    } else if (tokens_.at("&", 1)) {
      const auto [one, other] = two_opens("&");
      number = site_->add_open(name.text, one, other);
    } else {
      FiniteSite& within = named_site();
      if (!within.has_points())
        fail("'{0}' has no points; write: open {1} in {0}", within.name(), name.text);
      number = within.add_open(name.text, points(within[0].shape));
    }
    sheaves_.opens[name.text] = {site_, number};
  }

  /// order SMALLER, ... <= LARGER
  void order() {
    const std::vector<size_t> smaller = several_opens();
    tokens_.expect("<=");
    const size_t larger = one_open();
    for (const size_t each : smaller) site_->add_order(each, larger, place_);
  }

  /// restriction FROM -> TO = [ENTRIES]
  void restriction() {
    const size_t from = one_open();
    if (!tokens_.at("-") || !tokens_.at(">", 1)) tokens_.fail_expecting("'->'");
    tokens_.take();
    tokens_.take();
    const size_t to = one_open();
    tokens_.expect("=");
    tokens_.expect("[");
    Extents map;
    for (const AxisPoints::Run& run : list((*site_)[from].shape[0])) {
      site_->spend(2 * run.count);
      for (int64_t i = 0; i < run.count; ++i) map.push_back(run.first + i);
    }
    site_->add_restriction(from, to, map, place_);
  }

  /// intersection ONE & OTHER = MEET
  void intersection() {
    const auto [one, other] = two_opens("&");
    tokens_.expect("=");
    const size_t meet = one_open();
    site_->add_intersection(one, other, meet, place_);
  }

  void disjoint() {
    const std::vector<size_t> opens = several_opens();
    site_->add_disjoint(opens, place_);
  }

  /// cover NAME of TARGET = MEMBERS
  void cover() {
    const Token name = new_name("the cover's name");
    tokens_.expect("of");
    const size_t target = one_open();
    tokens_.expect("=");
    const auto made = std::make_shared<Cover>(Cover{name.text, site_, target, several_opens()});
    site_->settle(tokens_.source(), place_);
    sheaves_.covers[name.text] = {
        {site_, target},
        made,
        std::make_shared<Matching>(match(*made, std::vector<bool>(made->members.size(), true)))};
  }

 private:
  Token new_name(std::string_view what) {
    Token name = tokens_.expect(Token::Kind::name, what);
    line_.define(name);
    return name;
  }

  FiniteSite& named_site() {
    const Token name = tokens_.expect(Token::Kind::name, "a site's name");
    if (!sheaves_.sites.contains(name.text))
      tokens_.fail_at(name, fmt::format("'{}' is not a site", name.text));
    return *(site_ = sheaves_.sites.at(name.text));
  }

  /// All the opens of a line are in one site.
  size_t one_open() {
    const Token name = tokens_.peek();
    const SiteOpen read = read_open(tokens_, line_.builder);
    if (site_ && site_ != read.site)
      tokens_.fail_at(name, fmt::format("'{}' is not in the site '{}'", name.text, site_->name()));
    site_ = read.site;
    return read.number;
  }

  std::pair<size_t, size_t> two_opens(std::string_view between) {
    const size_t first = one_open();
    tokens_.expect(between);
    return {first, one_open()};
  }

  std::vector<size_t> several_opens() {
    std::vector<size_t> opens;
    std::set<size_t> seen;
    do {
      const Token name = tokens_.peek();
      if (!seen.insert(opens.emplace_back(one_open())).second)
        tokens_.fail_at(name, fmt::format("'{}' is named twice", name.text));
    } while (tokens_.accept(","));
    return opens;
  }

  int64_t coordinate(int64_t extent) {
    const Token first = tokens_.peek();
    const int64_t value = line_.whole_number();
    if (value < 0 || value >= extent) {
      tokens_.fail_at(
          first, fmt::format("{} is outside 0..{}; a range includes both ends", value, extent - 1));
    }
    return value;
  }

  /// N, LOW..HIGH or LOW..HIGH step S
  void add_range(Runs& runs, int64_t extent) {
    constexpr int64_t run_cost = 16;
    const Token first = tokens_.peek();
    const int64_t low = coordinate(extent);
    const int64_t high = tokens_.accept("..") ? coordinate(extent) : low;
    const int64_t step = tokens_.accept("step") ? line_.whole_number() : 1;
    if (high < low) tokens_.fail_at(first, "the range is empty");
    if (step < 1) tokens_.fail_at(first, "the step must be at least 1");
    if (step == 1) return runs.push_back({low, high - low + 1});
    const int64_t count = (high - low) / step + 1;
    site_->spend(run_cost * count);
    for (int64_t i = 0; i < count; ++i) runs.push_back({low + i * step, 1});
  }

  /// What follows a `[`.
  Runs list(int64_t extent) {
    if (tokens_.at("]")) tokens_.fail_at(tokens_.peek(), "the list is empty");
    Runs runs;
    tokens_.each_item("]", [&] { add_range(runs, extent); });
    return runs;
  }

  Points points(const Extents& grid) {
    tokens_.expect("[");
    if (grid.size() == 1 && !tokens_.at("[") && !tokens_.at(":"))
      return {AxisPoints(list(grid[0]))};
    Points read;
    const auto fail_on_count = [&](const Token& token) {
      tokens_.fail_at(token,
                      fmt::format("expected a range or a [list] for each of the {} axes of '{}'",
                                  grid.size(), site_->name()));
    };
    const Token first = tokens_.peek();
    tokens_.each_item("]", [&] {
      if (read.size() == grid.size()) fail_on_count(tokens_.peek());
      const int64_t extent = grid[read.size()];
      Runs runs;
      if (tokens_.accept("[")) {
        runs = list(extent);
      } else if (tokens_.accept(":")) {
        runs = {{0, extent}};
      } else {
        add_range(runs, extent);
      }
      read.emplace_back(std::move(runs));
    });
    if (read.size() != grid.size()) fail_on_count(first);
    return read;
  }

  const SiteLine& line_;
  Tokens& tokens_;
  Sheaves& sheaves_;
  Place place_;
  std::shared_ptr<FiniteSite> site_;
};

}  // namespace

void read_site_statement(const Token& first, const SiteLine& line) {
  constexpr std::array readers = {&SiteReader::site,         &SiteReader::open,
                                  &SiteReader::order,        &SiteReader::restriction,
                                  &SiteReader::intersection, &SiteReader::disjoint,
                                  &SiteReader::cover};
  static_assert(readers.size() == site_words.size());
  SiteReader reader(line, first.place);
  const auto which = std::ranges::find(site_words, first.text) - site_words.begin();
  at_place(line.tokens.source(), first.place, [&] { (reader.*readers.at(which))(); });
}

SiteOpen read_open(Tokens& tokens, GraphBuilder& builder) {
  const Token name = tokens.expect(Token::Kind::name, "an open's name");
  return at_place(tokens.source(), name.place,
                  [&] { return Sheaves::of(builder).open_named(name.text); });
}

void settle_sites(GraphBuilder& builder, Place end) {
  for (const auto& entry : Sheaves::of(builder).sites)
    at_place(builder.graph.source, end, [&] { entry.second->settle(builder.graph.source, end); });
}

}  // namespace assay
