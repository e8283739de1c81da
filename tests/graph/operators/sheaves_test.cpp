// The laws of sites, the sheaf condition on random covers, and broken overlap kernels.
#include <rapidcheck.h>

#include <numeric>

#include "gate/built_in.h"
#include "gate/examples.h"
#include "runtime/obstructions.h"
#include "support/text.h"
#include "tests/common/helpers.h"

namespace assay::test {
namespace {

/// Members that each list some rows and some columns of a grid, in any order.
struct RandomCover {
  int64_t rows = *rc::gen::inRange(1, 6);
  int64_t columns = *rc::gen::inRange(1, 7);
  std::vector<std::pair<Extents, Extents>> members;

  RandomCover() {
    for (int left = *rc::gen::inRange(1, 5); left > 0; --left)
      members.emplace_back(some_of(rows), some_of(columns));
    for (int64_t point = 0; point < rows * columns; ++point) {
      if (holders(point).empty()) members.emplace_back(Extents{point / columns}, all_of(columns));
    }
  }

  static Extents all_of(int64_t extent) {
    Extents all(static_cast<size_t>(extent));
    std::iota(all.begin(), all.end(), 0);
    return all;
  }
  static Extents some_of(int64_t extent) {
    Extents some = all_of(extent);
    for (int64_t i = 1; i < extent; ++i)
      std::swap(some[i], some[*rc::gen::inRange<int64_t>(0, i + 1)]);
    some.resize(*rc::gen::inRange<size_t>(1, some.size() + 1));
    return some;
  }

  [[nodiscard]] Extents points_of(size_t member) const {
    Extents points;
    for (const int64_t row : members[member].first) {
      for (const int64_t column : members[member].second) points.push_back(row * columns + column);
    }
    return points;
  }
  [[nodiscard]] std::vector<size_t> holders(int64_t point) const {
    std::vector<size_t> found;
    for (size_t member = 0; member < members.size(); ++member) {
      if (contains(points_of(member), point)) found.push_back(member);
    }
    return found;
  }

  /// `form` for each member, with its number for {0} and its points for {1}.
  [[nodiscard]] std::string each(const std::string& form, std::string_view between) const {
    return join(all_of(std::ssize(members)), between, [&](int64_t i) {
      return fmt::format(fmt::runtime(form), i,
                         extents_text(members[i].first) + ", " + extents_text(members[i].second));
    });
  }
  [[nodiscard]] std::string text() const {
    return fmt::format("site grid[{}, {}]\n{}cover tiles of grid = {}\n", rows, columns,
                       each("open u{0} = grid[{1}]\n", ""), each("u{0}", ", "));
  }
  [[nodiscard]] Values section() const {
    const auto drawn =
        *rc::gen::container<std::vector<int16_t>>(rows * columns, rc::gen::arbitrary<int16_t>());
    return {drawn.begin(), drawn.end()};
  }
};

TEST(Sheaves, GluingTheRestrictionsOfASectionGivesItBack) {
  EXPECT_TRUE(rc::check([] {
    const RandomCover cover;
    const Values whole = cover.section();
    RC_ASSERT(compute(cover.text() + "input s: i64 over grid\ny = glue(tiles, " +
                          cover.each("restrict(s, u{0})", ", ") + ")\noutput y",
                      {{"s", whole}}) == whole);
  }));
}

TEST(Sheaves, OneChangedEntryIsReportedAtItsPlace) {
  EXPECT_TRUE(rc::check([] {
    RandomCover cover;
    const Values whole = cover.section();
    const int64_t point = *rc::gen::inRange<int64_t>(0, std::ssize(whole));
    if (cover.holders(point).size() == 1)
      cover.members.emplace_back(RandomCover::all_of(cover.rows), Extents{point % cover.columns});
    const std::vector<size_t> holders = cover.holders(point);
    const size_t spoiled = *rc::gen::elementOf(holders);
    const auto value = [&](size_t member, int64_t at) {
      return whole[at] + (member == spoiled && at == point ? 1 : 0);
    };
    NamedValues inputs;
    for (size_t member = 0; member < cover.members.size(); ++member) {
      for (const int64_t at : cover.points_of(member))
        inputs[fmt::format("s{}", member)].push_back(value(member, at));
    }
    std::vector<Obstructed::Entry> found;
    try {
      compute(cover.text() + cover.each("input s{0}: i32 over u{0}\n", "") + "y = glue(tiles, " +
                  cover.each("s{0}", ", ") + ")\noutput y",
              inputs);
    } catch (const Obstructed& error) {
      found = error.entries();
    }
    RC_ASSERT(found.size() == holders.size() - 1);
    auto entry = found.begin();
    for (const size_t other : holders) {
      if (other == spoiled) continue;
      const Finding::Obstruction& report = *entry++->finding.obstruction;
      RC_ASSERT(report.index == Extents({point / cover.columns, point % cover.columns}));
      RC_ASSERT(report.count == 1);
      size_t side = 0;
      for (const size_t member : {std::min(other, spoiled), std::max(other, spoiled)}) {
        RC_ASSERT(report.opens[side] == fmt::format("u{}", member));
        RC_ASSERT(report.values[side] == std::to_string(static_cast<int>(value(member, point))));
        RC_ASSERT(cover.members[member].first[report.positions[side][0]] == report.index[0]);
        RC_ASSERT(cover.members[member].second[report.positions[side++][1]] == report.index[1]);
      }
    }
  }));
}

TEST(Sheaves, ABrokenLawNamesItsLine) {
  const std::string line = "site L[8]\nopen a = L[0..4]\nopen b = L[4..6]\n";
  const std::string abstract =
      "site S\nopen X[3] in S\nopen U[2] in S\nopen V[2] in S\nopen W in S\n";
  const std::vector<std::array<std::string, 3>> cases = {
      {line + "cover c of L = a, b", ":4:", "none holds the point [7]"},
      {line + "cover c of a = a, b", ":4:", "'b' is not inside 'a', which lacks the point [5]"},
      {line + "cover c of a = a, a", ":4:", "'a' is named twice"},
      {line + "open c = L[2..8]", ":4:", "8 is outside 0..7"},
      {line + "open c = L[1..3, 2]", ":4:", "2 is listed twice"},
      {line + "open c = L[7]\nopen d = c & a", ":5:", "are disjoint"},
      {line + "order a <= b", ":4:", "list their points"},
      {line + "input s: i32[4] over a", ":4:", "starts with [5]"},
      {line + "input s: i32 over a\ny = restrict(s, b)", ":5:", "'b' is not inside 'a'"},
      {line + "input s: i32[5]\ny = restrict(s, a)", ":5:", "from=OPEN"},
      {line + "input s: i32 over a\ny = s + a", ":5:", "an open or a cover"},
      {line + "input s: i32 over a constant\nopen c = L[1]", ":5:", "line 4 relies"},
      {line + "cover c of a = a\ninput s: i32 over a\ny = glue(c, s, s)", ":6:", "has 1 member"},
      {line + "open d = L[3..7]\ncover c of L = a, d\ninput s: i32 over a\ny = glue(c, s, s)",
       ":7:", "the section for 'd' is one over 'a'"},
      {"site G[4, 4]\nopen a = G[0..1]", ":2:", "each of the 2 axes"},
      {"site G[65536, 65536]", ":1:", "the limit of 2^31 - 1 points"},
      {"site G[2000000000]\ncover c of G = G", ":2:", "the limit of 2^28 entries"},
      {abstract + "order U <= V\norder V <= X\norder X <= U", ":8:", "each inside the other"},
      {abstract + "restriction U -> U = [1, 0]", ":6:", "must be the identity"},
      {abstract + "restriction X -> U = [0]", ":6:", "each of the 2 of 'U'"},
      {abstract + "restriction X -> U = [0, 3]", ":6:", "3 is outside 0..2"},
      {abstract + "restriction X -> U = [0, 1]\nrestriction U -> W = [1]\nrestriction X -> W = [2]",
       ":7:", "W[0] is X[1] through 'U' (line 7), but X[2] directly (line 8)"},
      {abstract + "intersection U & V = W\ndisjoint U, V", ":7:", "'W' is inside both"},
      {abstract + "order U <= X\nintersection X & U = W", ":7:", "'W' is not the intersection"},
      {abstract + "intersection U & V = W\nintersection V & U = X", ":7:", "line 6 says"},
      {abstract + "cover c of X = U", ":6:", "'U' is not declared to be inside 'X'"},
      {abstract + "restriction X -> U = [0, 1]\nrestriction X -> V = [1, 2]\ndisjoint U, V\n"
                  "cover c of X = U, V",
       ":9:", "X[1] restricts to both U[1] and V[0]"},
  };
  for (const auto& [text, place, cause] : cases) {
    EXPECT_THAT(error_of([graph = text] { parse(graph + "\ninput z: i8[]\noutput z"); }),
                testing::AllOf(HasSubstr(place), HasSubstr(cause)));
  }
}

TEST(Sheaves, AConstantSheafsSectionIsConstantOnEachConnectedPiece) {
  const std::string text =
      "site L[6]\nopen a = L[0..1]\nopen b = L[1..2]\nopen c = L[3..5]\n"
      "input s: i32 over L constant\noutput s";
  EXPECT_EQ(compute(text, {{"s", {7, 7, 7, 2, 2, 2}}}), Values({7, 7, 7, 2, 2, 2}));
  EXPECT_THAT(error_of([&] {
                compute(text, {{"s", {7, 7, 8, 2, 2, 2}}});
              }),
              HasSubstr(":5:7: 's' is not locally constant: s[0] is 7 and s[2] is 8"));
  EXPECT_TRUE(passes(check_text(text, {.backend = "scalar"})));
}

/// The gate's item for sheaves, with a change to each operation in the steps of one pattern.
Record with_broken(Pattern pattern, const std::function<void(kernel::Define&)>& change) {
  CompileOptions options{"cpu", "", false};
  options.change_backend = [&](Backend& backend) {
    for (Rule& rule : backend.rules) {
      rule.lower = [&, lower = rule.lower](const Region& region, const DimValues& typical) {
        Lowered lowered = lower(region, typical);
        if (region.pattern == pattern) change_each(lowered.kernel.body, change);
        return lowered;
      };
    }
  };
  return gate::check_graph(gate::sheaf_example(Type::i32), options, 0);
}

TEST(Sheaves, AWrongOverlapKernelIsRejected) {
  EXPECT_TRUE(passes(with_broken(Pattern::elementwise, [](kernel::Define&) {})));
  // It is right on compatible sections, and sees only the differences of one sign.
  const Record record = with_broken(Pattern::elementwise, [](kernel::Define& define) {
    if (define.operation == kernel::Operation::equal)
      define.operation = kernel::Operation::less_equal;
  });
  ASSERT_EQ(record.verdict, Verdict::fail);
  EXPECT_EQ(record.findings.at(0).kind, Finding::Kind::mismatch);
  EXPECT_THAT(record.steps.at(record.findings[0].step).operators,
              testing::Contains("check_compatible"));
}

}  // namespace
}  // namespace assay::test
