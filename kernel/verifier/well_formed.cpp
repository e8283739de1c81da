#include "kernel/verifier/well_formed.h"

#include <algorithm>
#include <set>

#include "support/text.h"

namespace assay::kernel {
namespace {

struct IllFormed {
  std::string_view rule;
};

void require(bool holds, std::string_view rule) {
  if (!holds) throw IllFormed{rule};
}

class FormChecker {
 public:
  explicit FormChecker(const Kernel& kernel)
      : kernel_(kernel), values_(kernel.value_types.size(), State::undefined) {}

  void run() {
    require(kernel_.lanes > 0 && kernel_.wave > 0, "vectors and waves are not empty");
    for (const Parameter& each : kernel_.parameters) declare(each.symbol);
    for (const Parameter& each : kernel_.parameters) require(each.most >= 0, "an extent may be 0");
    for (const Buffer& each : kernel_.buffers) check(each);
    for (const ReductionDomain& each : kernel_.reductions) {
      require(each.axis < each.shape.size(), "a reduction has its axis");
      check(each.shape);
    }
    for (const GridAxis& axis : kernel_.grid) check(axis.extent);
    for (const GridAxis& axis : kernel_.grid) declare(axis.symbol);
    for (const GridAxis& axis : kernel_.threads) {
      require(axis.extent.constant() > 0, "a task has a fixed number of threads");
      declare(axis.symbol);
    }
    for (const Pipeline& each : kernel_.pipelines) check(each);
    walk(kernel_.body);
  }

 private:
  enum class State : uint8_t { undefined, constant, variable, out_of_scope };

  void declare(int symbol) {
    require(symbol >= 0 && symbol < kernel_.symbol_count && symbols_.insert(symbol).second,
            "a symbol is declared once within its scope");
  }

  void check(const Index& index, bool linear = true) const {
    for (const Size::Term& term : index.terms()) {
      require(!linear || term.factors.size() <= 1, "an index is linear");
      for (const Size::Atom& atom : term.factors) {
        if (atom.kind == Size::Atom::Kind::symbol)
          require(symbols_.contains(atom.symbol), "a symbol is used within its scope");
        if (atom.kind == Size::Atom::Kind::quotient && linear)
          require(atom.operands[1].constant() > 0, "an index is divided by a positive constant");
        for (const Size& operand : atom.operands) check(operand, linear);
      }
    }
  }

  void check(const Shape& indices) const {
    for (const Index& index : indices) check(index);
  }

  [[nodiscard]] const Buffer& buffer(int number) const {
    require(number >= 0 && number < std::ssize(kernel_.buffers), "a buffer exists");
    return kernel_.buffers[static_cast<size_t>(number)];
  }

  void check(const Buffer& each) const {
    require(each.shape.size() == each.strides.size(), "a buffer has a stride for each axis");
    check(each.shape);
    for (const Index& stride : each.strides) check(stride, false);
    require(each.role != Buffer::Role::shared || element_count(each.shape).constant(),
            "shared memory has a fixed size");
    require(!each.alias || (buffer(*each.alias).shape.size() == each.shape.size() &&
                            !buffer(*each.alias).alias),
            "an alias has the axes of its buffer, which is no alias itself");
  }

  const Buffer& check(const Access& access) const {  // NOLINT(modernize-use-nodiscard)
    const Buffer& memory = buffer(access.buffer);
    require(!reserved_.contains(memory.alias.value_or(access.buffer)),
            "only its own statements touch a pipeline");
    require(access.indices.size() == memory.shape.size(), "an access has an index for each axis");
    require(!access.lane_axis || *access.lane_axis < memory.shape.size(), "a lane axis exists");
    require(access.width.value_or(1) > 0, "a vector is not empty");
    check(access.indices);
    check(access.count);
    return memory;
  }

  /// No other buffer shares its memory.
  const Buffer& reserve(int number) {
    const Buffer& memory = buffer(number);
    const auto is_apart = [&](const Buffer& other) {
      return other.role != Buffer::Role::shared || other.phase == memory.phase;
    };
    require(memory.role == Buffer::Role::shared && !memory.alias &&
                std::ranges::all_of(kernel_.buffers, is_apart) && reserved_.insert(number).second,
            "a pipeline has shared memory of its own");
    return memory;
  }

  void check(const Pipeline& pipeline) {
    require(kernel_.wave == 32 && kernel_.thread_count() % group_threads == 0,
            "a task with pipelines is made of whole groups");
    const Buffer& barriers = reserve(pipeline.barriers);
    require(pipeline.stages > 0 && !pipeline.tiles.empty() && barriers.type == Type::u64 &&
                barriers.shape == Shape{2, pipeline.stages},
            "a pipeline has tiles, and two barriers for each stage");
    for (const StagedTile& tile : pipeline.tiles) {
      const Buffer& memory = reserve(tile.buffer);
      const Buffer& source = buffer(tile.source);
      require(memory.shape.size() == 4 && memory.shape[0] == pipeline.stages &&
                  memory.shape[3] * byte_size(memory.type) == panel_row_bytes &&
                  memory.alignment % panel_alignment == 0 && memory.type == source.type,
              "a staged tile is made of aligned panels");
      const TileGeometry sizes = *staged_in(kernel_, tile.buffer);
      require(sizes.rows > 0 && sizes.panel_bytes() % panel_alignment == 0 && sizes.panels > 0 &&
                  std::max(sizes.lines(), sizes.depth()) <= most_panel_rows,
              "a tensor copy can fill a staged tile");
      const auto is_its_alias = [&](const Buffer& other) { return other.alias == tile.source; };
      require(source.role == Buffer::Role::input && !source.alias &&
                  std::ranges::none_of(kernel_.buffers, is_its_alias),
              "nothing writes what a pipeline reads");
      require(tile.line_axis != tile.depth_axis &&
                  std::max(tile.line_axis, tile.depth_axis) < source.shape.size() &&
                  source.strides[tile.column_axis()] == 1 &&
                  mapped_axes(kernel_, tile).size() <= most_mapped_axes,
              "a tensor map can describe a staged tile's source");
    }
  }

  [[nodiscard]] const Pipeline& pipeline(int number) const {
    check_collective();
    require(number >= 0 && number < std::ssize(kernel_.pipelines), "a pipeline exists");
    return kernel_.pipelines[static_cast<size_t>(number)];
  }

  void check(const std::optional<Terms>& terms) const {
    if (!terms) return;
    require(terms->reduction >= 0 && terms->reduction < std::ssize(kernel_.reductions),
            "a reduction exists");
    const size_t rank = kernel_.reductions[static_cast<size_t>(terms->reduction)].shape.size();
    require(terms->first.size() == rank && terms->counts.size() == rank,
            "terms have an index for each axis");
    check(terms->first);
    check(terms->counts);
  }

  [[nodiscard]] State state_of(int value) const {
    require(value >= 0 && value < std::ssize(values_), "a value has a type");
    return values_[static_cast<size_t>(value)];
  }

  [[nodiscard]] Type type_of(int value) const {
    require(state_of(value) == State::constant || state_of(value) == State::variable,
            "a value is defined before it is used, and in scope");
    return kernel_.value_types[static_cast<size_t>(value)];
  }

  /// The queries know where a branch's slack lets threads in, but nothing of its condition.
  void check_collective() const {
    require(!is_conditional_, "the data does not decide whether threads meet");
  }

  void visit(const Define& define) {
    using enum Operation;
    const Operation operation = define.operation;
    require(state_of(define.value) == State::undefined, "a value is defined once");
    require(define.operands.size() == operand_count(operation),
            "an operation has as many operands as it takes");
    std::set<Type> types;
    for (const int operand : define.operands) types.insert(type_of(operand));
    const Type result = kernel_.value_types[static_cast<size_t>(define.value)];
    if (operation >= variable && operation <= lesser_of && operation != scale)
      require(types == std::set{result}, "arithmetic keeps its type");
    if (operation >= equal && operation <= less_equal)
      require(types.size() == 1 && result == Type::boolean, "a comparison is of one type");
    if (operation == load) check(define.access);
    if (operation == index || operation == from_thread) check(define.index, operation != index);
    if (operation == from_partner || operation == from_thread) check_collective();
    values_[static_cast<size_t>(define.value)] =
        operation == variable ? State::variable : State::constant;
  }

  void visit(const Assign& assign) const {
    require(type_of(assign.variable) == type_of(assign.value) &&
                state_of(assign.variable) == State::variable,
            "only a variable is assigned to, and it keeps its type");
    check(assign.terms);
  }

  void visit(const Store& store) const {
    require(check(store.access).type == type_of(store.value), "a store has its buffer's type");
    check(store.terms);
  }

  void visit(const AtomicAdd& addition) const {
    const Buffer& memory = check(addition.access);
    require(memory.role == Buffer::Role::totals && memory.type == type_of(addition.value),
            "an atomic addition is to totals of its type");
    check(addition.terms);
  }

  void visit(const Copy& copy) const {
    const Buffer& to = check(copy.to);
    require(byte_size(check(copy.from).type) == byte_size(to.type),
            "a copy keeps the size of its elements");
    require(!copy.asynchronous || to.role == Buffer::Role::shared,
            "an asynchronous copy goes to shared memory");
    require(!copy.asynchronous || kernel_.pipelines.empty(),
            "a block that takes several tasks starts no copy that could outlast one");
  }

  void visit(const LoadFragments& load) const {
    check_collective();
    check(load.row);
    check(load.words);
  }

  void visit(const MultiplyFragments& product) const {
    check_collective();
    check(product.left);
    check(product.right);
    for (const Access& sum : product.sums) check(sum);
    for (const Terms& terms : product.terms) check(terms);
  }

  void visit(const Synchronise& synchronise) const {
    check_collective();
    require(synchronise.pending >= 0, "an await leaves no fewer than no groups");
  }

  void visit(const Receive& receive) const {
    const std::vector<StagedTile>& tiles = pipeline(receive.pipeline).tiles;
    require(receive.corners.size() == tiles.size(), "each staged tile has a corner");
    for (size_t at = 0; at < tiles.size(); ++at) {
      const Shape& corner = receive.corners[at];
      const int64_t bytes = byte_size(check(Access{tiles[at].source, corner}).type);
      for (const Size::Term& term : corner[tiles[at].column_axis()].terms())
        require(term.coefficient % (16 / bytes) == 0, "a tile starts on a multiple of 16 bytes");
      for (const GridAxis& axis : kernel_.threads) {
        const auto varies = [&](const Index& index) { return index.mentions(axis.symbol); };
        require(std::ranges::none_of(corner, varies), "a corner is the same in every thread");
      }
    }
  }

  void visit(const Release& release) const {
    require(release.kept >= 0 && release.kept < pipeline(release.pipeline).stages,
            "a release keeps fewer stages than there are");
  }

  void visit(const MultiplyTiles& product) const {
    check_collective();
    check(product.first_row);
    check(product.terms);
    const std::optional<TileGeometry> left = staged_in(kernel_, product.left);
    const std::optional<TileGeometry> right = staged_in(kernel_, product.right);
    require(right.has_value(), "a product's right operand is staged");
    const auto suits = [&](const TileGeometry& tile) {
      return tile.type == right->type && product.depth <= tile.depth() &&
             (is_half(tile.type) || (is_fp8(tile.type) && tile.tile->along_depth));
    };
    const auto is_scratch = [&](int number, Type type, const Shape& shape) {
      const Buffer& memory = buffer(number);
      return memory.role == Buffer::Role::scratch && !memory.alias && memory.type == type &&
             memory.shape == shape;
    };
    const int64_t bytes = product.depth * byte_size(right->type);
    require(bytes > 0 && bytes % 32 == 0 && suits(*right) &&
                (left ? suits(*left) : is_scratch(product.left, Type::u32, {bytes / 32, 4})) &&
                is_scratch(product.sums, Type::f32, {2, right->lines() / 4}),
            "a product's operands and sums fit together");
    require(!kernel_.reductions[static_cast<size_t>(product.terms.reduction)].exact &&
                !buffer(product.sums).bounds,
            "nothing bounds a product of tiles");
  }

  void visit(const AwaitProducts& await) const {
    check_collective();
    require(await.pending >= 0, "an await leaves no fewer than no products");
    for (const int number : await.buffers)
      require(buffer(number).role == Buffer::Role::scratch, "a thread awaits its own registers");
  }

  void visit(const Prefetch& hint) const { check(hint.access); }

  void visit(const Trap& trap) const {
    require(type_of(trap.condition) == Type::boolean, "a condition is a bool");
  }

  void visit(const Bind& bind) {
    require(is_integer(type_of(bind.value)), "a symbol is bound to an integer");
    check(bind.limit);
    declare(bind.symbol);
  }

  void visit(const Loop& loop) {
    check(loop.extent);
    declare(loop.symbol);
    walk(loop.body);
    symbols_.erase(loop.symbol);
  }

  void visit(const Branch& branch) {
    check(branch.slack);
    require(!branch.condition || type_of(*branch.condition) == Type::boolean,
            "a condition is a bool");
    const bool outside = std::exchange(is_conditional_, is_conditional_ || branch.condition);
    walk(branch.body);
    is_conditional_ = outside;
  }

  void walk(const Block& block) {
    for (const Statement& statement : block)
      std::visit([this](const auto& what) { visit(what); }, statement.what);
    for (const Statement& statement : block) {
      if (const auto* bind = std::get_if<Bind>(&statement.what)) symbols_.erase(bind->symbol);
      if (const auto* define = std::get_if<Define>(&statement.what))
        values_[static_cast<size_t>(define->value)] = State::out_of_scope;
    }
  }

  const Kernel& kernel_;
  std::set<int> symbols_;
  std::set<int> reserved_;  ///< The pipelines' buffers.
  std::vector<State> values_;
  bool is_conditional_ = false;
};

}  // namespace

std::optional<std::string> ill_formedness(const Kernel& kernel) {
  try {
    FormChecker(kernel).run();
    return std::nullopt;
  } catch (const IllFormed& fault) {
    return fmt::format("the IR breaks the rule that {}", fault.rule);
  }
}

}  // namespace assay::kernel
