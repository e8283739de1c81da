#include "oracle/fast/evaluator.h"

#include "graph/rounding.h"
#include "oracle/reference/exact.h"

namespace assay::oracle {

template <class Real>
auto LineCache<Real>::find(size_t vertex, const Box& box) -> Entry {
  const std::lock_guard lock(mutex_);
  for (const Kept& kept : kept_) {
    if (kept.vertex == vertex && kept.box == box) return kept.lines;
  }
  return nullptr;
}

template <class Real>
void LineCache<Real>::keep(size_t vertex, const Box& box, Entry lines) {
  constexpr size_t most_entries = 512;
  const std::lock_guard lock(mutex_);
  room_ -= box.count();
  for (; !kept_.empty() && (room_ < 0 || kept_.size() == most_entries); kept_.pop_front()) {
    room_ += kept_.front().box.count();
  }
  kept_.push_back({vertex, box, std::move(lines)});
}

template <class Real>
void LineCache<Real>::clear() {
  for (; !kept_.empty(); kept_.pop_front()) room_ += kept_.front().box.count();
}

/// The evaluation of one box of the root.
template <class Real>
class IntervalEvaluator<Real>::Pass {
 public:
  using E = Estimate<Real>;

  explicit Pass(IntervalEvaluator& evaluator)
      : evaluator_(evaluator),
        vertices_(evaluator.vertices_),
        error_model_(evaluator.error_model_),
        blocks_(vertices_.size()) {}

  EstimateBlock<Real> run(const Box& root) {
    evaluate(root, vertices_.size());
    return blocks_.back();
  }

  std::array<typename LineCache<Real>::Entry, 2> factors(const Box& root) {
    const size_t last = vertices_.size() - 1;
    evaluate(root, last);
    return {lines_of(last, 0, root), lines_of(last, 1, root)};
  }

 private:
  /// The first `count` vertices.
  void evaluate(const Box& root, size_t count) {
    const auto boxes = demands(vertices_, root, [&](size_t at, size_t operand, const Box& box) {
      if (vertices_[at].node->op != Op::contract) return false;
      return (lines_[{at, operand}] = cache(operand).find(at, box)) != nullptr;
    });
    std::vector<size_t> last_user(vertices_.size());
    for (size_t at = 0; at < vertices_.size(); ++at) {
      blocks_[at].strides.resize(vertices_[at].shape.size());
      for (const size_t operand : vertices_[at].operands) last_user[operand] = at;
    }
    std::vector<bool> is_read_later(vertices_.size());
    for (size_t at = 0; at < count; ++at) {
      const bool streams = boxes[at] && may_stream(at, *boxes[at]);
      if (boxes[at]) blocks_[at] = streams ? stream(at, *boxes[at]) : block_of(at, *boxes[at]);
      for (const size_t operand : vertices_[at].operands) {
        if (streams) is_read_later[operand] = true;
        if (last_user[operand] == at && !is_read_later[operand]) blocks_[operand].values.reset();
      }
    }
  }

  /// Whether the vertex is a long line that its users read in order, before this pass ends.
  bool may_stream(size_t at, const Box& box) {
    const Vertex& vertex = vertices_[at];
    if (box.count() <= longest_line_held || std::ranges::max(box.extent) != box.count() ||
        vertex.leaf != nullptr || narrows(vertex) ||
        (vertex.node->op != Op::elementwise && vertex.node->op != Op::cast))
      return false;
    const auto jumps = [&](const Vertex& each) {
      return each.leaf == nullptr && (each.node->op == Op::slice || each.node->takes_index()) &&
             source(each, 0).leaf == nullptr;
    };
    size_t result = vertices_.size() - 1;
    while (vertices_[result].leaf == nullptr &&
           (vertices_[result].node->is_index_map() || passes_through(vertices_[result])))
      result = vertices_[result].operands[0];
    return at != result && std::ranges::none_of(vertices_, jumps);
  }

  /// Computes the line a part at a time, as it is read.
  EstimateBlock<Real> stream(size_t at, const Box& box) {
    constexpr int64_t length = 1024;
    const auto axis =
        static_cast<size_t>(std::ranges::max_element(box.extent) - box.extent.begin());
    struct Part {
      int64_t first = -length;
      std::array<E, length> values;
    };
    EstimateBlock<Real> block{.strides = dense_strides(box.extent)};
    block.origin = -offset_at(box.first, block.strides);
    block.on_demand = [this, at, box, axis, part = std::make_shared<Part>()](int64_t offset) {
      if (const int64_t first = offset / length * length; first != part->first) {
        const int64_t count = std::min(int64_t{length}, box.extent[axis] - first);
        elementwise(vertices_[at], box.with_axis(axis, box.first[axis] + first, count),
                    part->values.data());
        part->first = first;
      }
      return part->values[static_cast<size_t>(offset % length)];
    };
    return block;
  }

  LineCache<Real>& cache(size_t operand) {
    return operand == 0 ? evaluator_.rows_ : evaluator_.columns_;
  }
  const EstimateBlock<Real>& operand(const Vertex& vertex, size_t i) {
    return blocks_[vertex.operands[i]];
  }
  const Vertex& source(const Vertex& vertex, size_t i) { return vertices_[vertex.operands[i]]; }
  [[nodiscard]] bool drops(const Vertex& vertex) const { return vertex.id == evaluator_.dropping_; }

  /// The narrow type that a kernel may store the vertex in, if there is one.
  std::optional<Precision> narrows(const Vertex& vertex) {
    return error_model_.storage_of(*vertex.node, vertex.id,
                                   output_type(evaluator_.subgraph_, vertex));
  }

  /// Whether it is a call that is nothing but its definition.
  bool passes_through(const Vertex& vertex) {
    return vertex.node->op == Op::call && !vertex.has_own_bound() && !narrows(vertex);
  }

  EstimateBlock<Real> block_of(size_t at, const Box& box) {
    const Vertex& vertex = vertices_[at];
    const Node& node = *vertex.node;
    if (vertex.radii != nullptr) return within_radii(vertex);
    if (vertex.leaf != nullptr) {
      return {vertex.leaf, error_model_.flushes(vertex.leaf->type), nullptr, vertex.leaf->strides};
    }
    const std::optional<Precision> narrowed = narrows(vertex);
    if (is_view(vertices_, vertex) && !(narrowed && node.op == Op::reshape)) return view(vertex);
    if (passes_through(vertex)) return operand(vertex, 0);
    if (node.op == Op::reshape && !narrowed && operand(vertex, 0).values &&
        operand(vertex, 0).strides == dense_strides(source(vertex, 0).shape)) {
      EstimateBlock<Real> same = operand(vertex, 0);
      same.strides = dense_strides(vertex.shape);
      return same;
    }
    EstimateBlock<Real> block = EstimateBlock<Real>::over(box);
    fill(at, box, block);
    for (int64_t i = 0, count = narrowed ? box.count() : 0; i < count; ++i) {
      E& element = block.values[i] = settled(block.values[i], error_model_);
      element = E::of(element.exact, maybe_rounded(element.admitted, *narrowed));
    }
    return block;
  }

  static EstimateBlock<Real> within_radii(const Vertex& vertex) {
    EstimateBlock<Real> block{.strides = vertex.leaf->strides};
    block.on_demand = [&vertex](int64_t offset) {
      const Real centre = value_at<Real>(*vertex.leaf, offset);
      const Real radius = vertex.radii->read<double>(offset);
      const auto exact = Interval<Real>::of(centre);
      const auto admitted = radius == 0          ? exact
                            : std::isinf(radius) ? Interval<Real>::anything()
                                                 : widened(exact, radius);
      if (is_float(vertex.node->type)) return E::of(exact, admitted);
      checked_integer(centre);
      return E::of(exact, within_type(admitted, vertex.node->type));
    };
    return block;
  }

  EstimateBlock<Real> view(const Vertex& vertex) {
    const Node& node = *vertex.node;
    const Extents& from = source(vertex, 0).shape;
    EstimateBlock<Real> block = operand(vertex, 0);
    const Extents strides = block.strides;
    if (node.op == Op::slice) {
      block.origin += vertex.size * strides[vertex.axis()];
      block.strides[vertex.axis()] *= vertex.shape[vertex.axis()] > 1 ? node.slice().step : 1;
    } else if (node.op != Op::reshape) {
      for (size_t axis = 0; axis < from.size(); ++axis) {
        const size_t was =
            node.op == Op::transpose ? static_cast<size_t>(node.permutation()[axis]) : axis;
        block.strides[axis] = from[was] == 1 ? 0 : strides[was];
      }
    } else if (const Tensor* leaf = source(vertex, 0).leaf; leaf != nullptr && leaf->is_dense()) {
      block.strides = dense_strides(vertex.shape);
    } else {
      block.strides.assign(vertex.shape.size(), 0);
      for (size_t axis = 0, was = 0; axis < vertex.shape.size(); ++axis) {
        if (vertex.shape[axis] == 1) continue;
        while (from[was] == 1) ++was;
        block.strides[axis] = strides[was++];
      }
    }
    return block;
  }

  void fill(size_t at, const Box& box, const EstimateBlock<Real>& block) {
    const Vertex& vertex = vertices_[at];
    E* const values = block.values.get();
    switch (vertex.node->op) {
      case Op::constant:
      case Op::size: {
        const Interval<Real> exact = evaluator_.constants_[at];
        const bool real = is_float(vertex.node->type);
        if (!real) checked_integer(exact.magnitude());
        values[0] = E::of(exact, real ? maybe_rounded(exact, error_model_.working) : exact);
        return;
      }
      case Op::iota: {
        Extents strides(box.first.size(), 0);
        strides[vertex.axis()] = 1;
        Walk index(box, strides);
        std::generate_n(values, box.count(),
                        [&] { return E::of(static_cast<Real>(index.next())); });
        return;
      }
      case Op::elementwise:
      case Op::cast: return elementwise(vertex, box, values);
      case Op::contract: return product(at, box, values);
      case Op::nonzero: return nonzero(vertex, box, values);
      case Op::reshape: {
        const Extents& shape = source(vertex, 0).shape;
        const EstimateBlock<Real>& from = operand(vertex, 0);
        Walk position(box, dense_strides(vertex.shape));
        Cursor cursor(shape, from.strides);
        for (int64_t i = 0, reached = 0; i < box.count(); ++i, ++reached, cursor.advance()) {
          if (const int64_t next = position.next(); next != reached)
            cursor = Cursor(shape, from.strides, reached = next);
          values[i] = from[from.origin + cursor.offset()];
        }
        return;
      }
      default: return along_axis(vertex, box, block);
    }
  }

  void elementwise(const Vertex& vertex, const Box& box, E* values) {
    const Node& node = *vertex.node;
    std::vector<Walk> walks;
    walks.reserve(vertex.operands.size());
    for (const size_t from : vertex.operands) walks.emplace_back(box, blocks_[from]);
    const Type from = source(vertex, 0).node->type;
    const bool at_ties = error_model_.is_for_a_user() && node.tag.kind == Tag::Kind::tie;
    const bool is_cast = node.op == Op::cast;
    const Primitive primitive = is_cast ? Primitive{} : node.primitive();
    const bool is_optional = error_model_.may_skip_cast(vertex.id);
    const NodeFreedom freedom = error_model_.freedom_at(vertex.id);
    std::array<bool, 2> is_perturbed{};
    for (size_t i = 0; i < walks.size() && freedom.perturbs_operands; ++i)
      is_perturbed[i] =
          !source(vertex, i).node->literal && !(i == 1 && primitive == Primitive::pow);
    std::array<E, 3> from_leaves{};
    Operands<Real> operands{};
    for (E* const end = values + box.count(); values != end; ++values) {
      for (size_t i = 0; i < walks.size(); ++i) {
        const EstimateBlock<Real>& block = operand(vertex, i);
        const int64_t offset = walks[i].next();
        operands[i] = block.values ? &block.values[offset] : &(from_leaves[i] = block[offset]);
      }
      if (walks.size() == 1) operands[1] = operands[0];
      for (size_t i = 0; i < is_perturbed.size(); ++i) {
        if (is_perturbed[i] && may_perturb(primitive, *operands[i], *operands[1 - i], freedom))
          operands[i] = &(from_leaves[i] = perturbed(primitive, *operands[i], error_model_));
      }
      if (is_cast) {
        *values = cast(*operands[0], from, node.type, error_model_);
        if (is_optional)
          values->admitted = hull(values->admitted, charged(*operands[0], error_model_));
      } else if (primitive == Primitive::bitcast) {
        *values = reinterpreted(*operands[0], from, node.type, operand(vertex, 0).leaf != nullptr,
                                error_model_);
      } else if (!apply(primitive, node.type, operands, error_model_, *values)) {
        fail_on_integer(evaluator_.subgraph_, vertex);
      }
      if (at_ties && operands[0]->admitted.high != 0) {
        *values = E::of(values->exact, hull(charged(*operands[1], error_model_),
                                            charged(*operands[2], error_model_)));
      }
    }
  }

  void nonzero(const Vertex& vertex, const Box& box, E* values) {
    const Extents& shape = source(vertex, 0).shape;
    const EstimateBlock<Real>& mask = operand(vertex, 0);
    Walk element(Box::whole(shape), mask);
    Extents found;
    int64_t i = 0;
    for (; i < vertex.shape[0]; ++i) {
      const Interval<Real> holds = mask[element.next()].admitted;
      if (!holds.is_point()) break;
      if (holds.low != 0) found.push_back(i);
    }
    // After an element that is in doubt, any row may be any element's.
    const E after = i == vertex.shape[0] ? E::of(-1) : unknown(Type::i32);
    for (int64_t row = box.first[0]; row < box.first[0] + box.extent[0]; ++row) {
      const Extents place = row < std::ssize(found) ? indices_of(found[row], shape) : Extents{};
      for (int64_t axis = box.first[1]; axis < box.first[1] + box.extent[1]; ++axis)
        *values++ = place.empty() ? after : E::of(static_cast<Real>(place[axis]));
    }
  }

  /// Runs `work(read, result)` for each line of the box along the vertex's axis. `read(i, k)` is
  /// operand i's element k on that line, and `result(k)` is the vertex's own.
  template <class Work>
  void for_each_line(const Vertex& vertex, const Box& box, const EstimateBlock<Real>& block,
                     Work work) {
    const size_t axis = vertex.axis();
    const Box starts = box.with_axis(axis, 0, 1);
    std::vector<Walk> walks;
    Extents steps;
    for (size_t i = 0; i < vertex.operands.size(); ++i) {
      const EstimateBlock<Real>& from = operand(vertex, i);
      // An index with one axis serves every line.
      const bool shared = from.strides.size() != box.first.size();
      walks.push_back(shared ? Walk(Box{}, Extents{}, from.origin) : Walk(starts, from));
      steps.push_back(from.strides[shared ? 0 : axis]);
    }
    std::vector<int64_t> offsets(walks.size());
    const auto read = [&](size_t i, int64_t index) {
      return operand(vertex, i)[offsets[i] + index * steps[i]];
    };
    Walk target(starts, block);
    int64_t start = 0;
    const auto result = [&](int64_t index) -> E& {
      return block.values[start + index * block.strides[axis]];
    };
    for (int64_t lines = starts.count(); lines > 0; --lines) {
      for (size_t i = 0; i < walks.size(); ++i) offsets[i] = walks[i].next();
      start = target.next();
      work(read, result);
    }
  }

  /// The places that an element of the vertex's index operand may name.
  Interval<Real> named_by(const Vertex& vertex, const E& index) {
    const int64_t extent = source(vertex, 0).shape[vertex.axis()];
    if (index.exact.high < 0 || index.exact.low >= static_cast<Real>(extent)) {
      fail_on_index(evaluator_.subgraph_, vertex, static_cast<WideInt>(index.exact.low), extent);
    }
    return index.admitted;
  }

  /// For an element that depends on an index that is in doubt.
  static E unknown(Type type) {
    const Interval<Real> any = Interval<Real>::anything();
    return is_float(type) ? E::of(any, any) : E::of(within_type(any, type), within_type(any, type));
  }

  void along_axis(const Vertex& vertex, const Box& box, const EstimateBlock<Real>& block) {
    const Node& node = *vertex.node;
    const int64_t first = box.first[vertex.axis()];
    const int64_t last = first + box.extent[vertex.axis()];
    const auto extent = [&](size_t i) { return source(vertex, i).shape[vertex.axis()]; };
    const int64_t first_term = drops(vertex) ? 1 : 0;
    for_each_line(vertex, box, block, [&](const auto& read, const auto& result) {
      switch (node.op) {
        case Op::reduce: {
          const auto term = [&](int64_t k) {
            if (k >= first_term) return read(0, k);
            if (node.reduction() == Reduction::sum) return E::of(0);
            if (node.reduction() == Reduction::product) return E::of(1);
            return read(0, std::min<int64_t>(1, extent(0) - 1));
          };
          result(0) = reduced<Real>(node.reduction(), source(vertex, 0).node->type,
                                    {extent(0), term}, error_model_);
          break;
        }
        case Op::scan: {
          E sum = E::of(0);
          for (int64_t k = 0; k < last; ++k) {
            if (k >= first_term) sum = accumulated(sum, read(0, k), node.type, error_model_);
            if (k >= first) result(k) = sum;
          }
          break;
        }
        case Op::concat:
          for (size_t part = 0, start = 0; part < vertex.operands.size(); start += extent(part++)) {
            const auto from = static_cast<int64_t>(start);
            for (int64_t k = std::max(first, from); k < std::min(last, from + extent(part)); ++k) {
              result(k) = read(part, k - from);
            }
          }
          break;
        case Op::gather:
          for (int64_t k = first; k < last; ++k) {
            const Interval<Real> index = named_by(vertex, read(1, k));
            result(k) =
                index.is_point() ? read(0, static_cast<int64_t>(index.low)) : unknown(node.type);
          }
          break;
        case Op::argsort: {
          const auto order =
              sorted<Real>({extent(0), [&](int64_t k) { return read(0, k); }}, error_model_);
          for (int64_t k = first; k < last; ++k) result(k) = order[static_cast<size_t>(k)];
          break;
        }
        case Op::scatter:
        case Op::scatter_add:
          for (int64_t k = first; k < last; ++k) result(k) = read(0, k);
          for (int64_t j = first_term; j < extent(2); ++j) {
            const Interval<Real> index = named_by(vertex, read(1, j));
            const auto from = static_cast<int64_t>(std::clamp<Real>(index.low, first, last));
            for (int64_t k = from; k < last && index.holds(static_cast<Real>(k)); ++k) {
              result(k) = !index.is_point() ? unknown(node.type)
                          : node.op == Op::scatter
                              ? read(2, j)
                              : accumulated(result(k), read(2, j), node.type, error_model_);
            }
          }
          break;
        default: {
          for (int64_t k = first; k < last; ++k) result(k) = read(0, k);
          if (!vertex.has_own_bound()) break;
          const auto bounds =
              own_bound<Real>(node.call().composite,
                              {extent(1), [&](int64_t k) { return read(1, k); }}, error_model_);
          for (int64_t k = first; k < last && !bounds.empty(); ++k) {
            const E defined = settled(result(k), error_model_);
            const Interval<Real>& own = bounds[static_cast<size_t>(k)];
            // The bound of a mean or a variance knows nothing of overflow; the definition's does.
            const bool overflows =
                !defined.admitted.is_finite() && is_statistic(node.call().composite);
            result(k) = E::of(defined.exact, hull(own, overflows ? defined.admitted : own));
            // The true value is admitted, which rescues an enclosure that has overflowed.
            if (!defined.exact.is_finite() && own.is_finite() && evaluator_.dropping_ < 0)
              result(k).exact = own;
          }
        }
      }
    });
  }

  OperandRounding rounding_of(const Vertex& product, size_t side, int64_t depth) {
    const Node& node = *product.node;
    const Graph& graph = *evaluator_.subgraph_.graph;
    const Node& own = graph.underlying(node.operands[side]);
    OperandRounding rounding;
    if (!is_float(node.type) || error_model_.wide || !error_model_.narrows_operands)
      return rounding;
    if (side == 1 && error_model_.freedom_at(product.id).is_scaled)
      rounding.scaling = error_model_.inner_unit();
    rounding.tf32 = error_model_.contract.allows(Permission::tf32);
    if (rounding.tf32 || is_given_narrow(graph, own))
      rounding.least_normal = least_normal_operand(own.type);
    const auto point = operand_rounding_point(graph, node, side, error_model_.narrowest);
    if (!point || (point->needs_permission && !error_model_.stored)) return rounding;
    rounding.narrowed = point->needs_permission
                            ? *error_model_.stored
                            : Precision::of(point->type, point->type == Type::bf16);
    if (point->twice) {
      Precision& weights = *rounding.narrowed;
      weights.unit =
          2 * weights.unit * (1 + weights.unit) + static_cast<double>(depth) * weights.floor / 2;
    }
    return rounding;
  }

  typename LineCache<Real>::Entry lines_of(size_t at, size_t side, const Box& result) {
    if (auto found = lines_[{at, side}]) return found;
    const Box box = operand_box(vertices_, vertices_[at], side, result);
    auto lines = lines_between(vertices_[at], side, box, 0, depth_of(vertices_[at]));
    cache(side).keep(at, box, lines);
    return lines;
  }

  int64_t depth_of(const Vertex& product) { return source(product, 0).shape.back(); }

  /// The terms from `first` up to `last` of the lines in an operand's box.
  typename LineCache<Real>::Entry lines_between(const Vertex& vertex, size_t side, const Box& box,
                                                int64_t first, int64_t last) {
    const size_t across = box.first.size() - 2 + side;
    const size_t along = box.first.size() - 1 - side;
    const Box batches = box.with_axis(across, box.first[across], 1).with_axis(along, 0, 1);
    const EstimateBlock<Real>& block = operand(vertex, side);
    const int64_t skipped = first + (drops(vertex) && first == 0 && last > 0 ? 1 : 0);
    const OperandRounding rounding = rounding_of(vertex, side, box.extent[along]);
    auto lines = std::make_shared<std::vector<FactorLines<Real>>>();
    Walk start(batches, block);
    for (int64_t left = batches.count(); left > 0; --left) {
      const typename FactorLines<Real>::Source matrix{block,
                                                      start.next() + skipped * block.strides[along],
                                                      block.strides[across],
                                                      block.strides[along],
                                                      box.extent[across],
                                                      last - skipped};
      lines->emplace_back(matrix, rounding, error_model_);
    }
    return lines;
  }

  void product(size_t at, const Box& box, E* values) {
    const Node& node = *vertices_[at].node;
    const Graph& graph = *evaluator_.subgraph_.graph;
    const size_t rows = box.first.size() - 2;
    ProductKind kind{node.type};
    kind.adder = error_model_.adder_of(graph, node);
    kind.normalises_last =
        error_model_.is_for_a_user() && are_softmax_weights(graph.underlying(node.operands[0]));
    if (node.is_causal()) kind.causal_row = box.first[rows] - (drops(vertices_[at]) ? 1 : 0);
    const auto multiply = [&](const auto& left, const auto& right, E* sums) {
      for (size_t batch = 0; batch < left->size(); ++batch) {
        contract((*left)[batch], (*right)[batch], kind, error_model_, sums);
        sums += box.extent[rows] * box.extent[rows + 1];
      }
    };
    const Vertex& vertex = vertices_[at];
    const int64_t depth = depth_of(vertex);
    if (depth <= longest_line_held || node.is_causal())
      return multiply(lines_of(at, 0, box), lines_of(at, 1, box), values);

    // The rounding errors of the parts are not charged yet, so they add up as those of one sum.
    constexpr int64_t length = 2048;
    std::vector<E> part(static_cast<size_t>(box.count()));
    std::fill_n(values, part.size(), E::of(0));
    for (int64_t first = 0; first < depth; first += length) {
      const auto lines = [&](size_t side) {
        return lines_between(vertex, side, operand_box(vertices_, vertex, side, box), first,
                             std::min(first + length, depth));
      };
      multiply(lines(0), lines(1), part.data());
      for (size_t i = 0; i < part.size(); ++i)
        values[i] = accumulated(values[i], part[i], node.type, error_model_);
    }
  }

  IntervalEvaluator& evaluator_;
  const std::vector<Vertex>& vertices_;
  const ErrorModel& error_model_;
  std::vector<EstimateBlock<Real>> blocks_;
  std::map<std::pair<size_t, size_t>, typename LineCache<Real>::Entry> lines_;
};

template <class Real>
IntervalEvaluator<Real>::IntervalEvaluator(const Subgraph& subgraph, const ErrorModel& error_model,
                                           NodeId dropping)
    : subgraph_(subgraph),
      error_model_(error_model),
      dropping_(dropping),
      vertices_(vertices_of(subgraph)),
      constants_(vertices_.size()) {
  for (size_t at = 0; at < vertices_.size(); ++at) {
    const Vertex& vertex = vertices_[at];
    if (vertex.node->op != Op::constant && vertex.node->op != Op::size) continue;
    const auto [low, high] = enclose_constant(
        vertex.node->op == Op::size ? std::to_string(vertex.size) : vertex.node->constant());
    Interval<Real>& constant =
        constants_[at] = {static_cast<Real>(low), static_cast<Real>(high), false};
    if (constant.low > low) constant.low = std::nextafter(constant.low, -infinity<Real>);
    if (constant.high < high) constant.high = std::nextafter(constant.high, infinity<Real>);
    if (std::isnan(low)) constant = Interval<Real>::only_nan();
  }
}

template <class Real>
EstimateBlock<Real> IntervalEvaluator<Real>::evaluate(const Box& box) {
  ensure(std::fegetround() == FE_UPWARD, "the interval evaluator runs with upward rounding");
  return Pass(*this).run(box);
}

template <class Real>
auto IntervalEvaluator<Real>::factors(const Box& box)
    -> std::array<typename LineCache<Real>::Entry, 2> {
  ensure(std::fegetround() == FE_UPWARD, "the interval evaluator runs with upward rounding");
  return Pass(*this).factors(box);
}

template class LineCache<double>;
template class LineCache<long double>;
template class IntervalEvaluator<double>;
template class IntervalEvaluator<long double>;

}  // namespace assay::oracle
