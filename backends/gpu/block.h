// The builder of one GPU kernel, in which a task is a block of threads and a value is one thread's.
// Vectors move between memory and small scratch buffers, which the compiler keeps in registers.
#pragma once

#include <set>

#include "backends/gpu/machine.h"
#include "planner/lowering/lowering.h"

namespace assay::gpu {

using kernel::Access;
using kernel::Index;
using kernel::Value;
using Role = kernel::Buffer::Role;
using Order = kernel::ReductionDomain::Order;

/// The value of a vector's element, by its place in the vector.
using Elements = std::function<Value(const Index&)>;

/// The most elements that one access can move, of any view or of the result.
int64_t vector_width(const Region& region);
/// The least power of two that is at least `count`, within the limits.
int64_t power_of_two(int64_t count, int64_t least, int64_t most);
/// Floats as they are; integers and bools in at least 32 bits, as shuffles and atomics need.
Type word_type(Type type);

class BlockLowering : public Lowering {
 public:
  /// A kernel that leaves the result alone declares it an input.
  BlockLowering(const Region& lowered, const Machine& target, Role result = Role::output);

  const Machine& machine;

  /// The thread's place in its wave.
  [[nodiscard]] Index lane() const { return kernel::remainder(thread(), machine.wave); }

  int registers(Type type, const Shape& shape);
  int shared(Type type, const Shape& shape, kernel::Swizzle swizzle = {}, int phase = 0);
  int workspace(Type type, const Shape& shape, Role role);

  Value get(int buffer, const Shape& indices) { return load({buffer, indices}); }
  /// Converts to the buffer's type.
  void put(int number, const Shape& indices, Value value, std::optional<kernel::Terms> terms = {});
  /// Along the buffer's last axis.
  static Access vector(int buffer, const Shape& indices, int64_t width);
  void copy(const Access& from, const Access& to) { add({kernel::Copy{from, to}}); }
  void synchronise(kernel::Synchronise::Kind kind, int pending = 0) {
    add({kernel::Synchronise{kind, pending}});
  }
  void barrier() { synchronise(kernel::Synchronise::Kind::task); }
  void wave_barrier() { synchronise(kernel::Synchronise::Kind::wave); }

  Value from_partner(Value value, int64_t distance);
  Value from_thread(Value value, const Index& place);
  /// Two f32, rounded to a 16-bit type, as one word.
  Value pair_of(Value low, Value high, Type type) {
    return define(Type::u32,
                  {0, kernel::Operation::pair_of, {low.id, high.id}, static_cast<uint64_t>(type)});
  }
  /// Whether `slack` >= 0, which must fit in 32 bits.
  Value holds(const Index& slack);

  /// The site's vector, of which `left` elements are inside the axis. There must be at least one.
  static Site vector_site(Shape indices, size_t axis, const Index& left, int64_t width);
  static Site element_site(const Site& site, const Index& place);

  /// Loads a view's vector into the last axis of some registers, from `indices` on.
  void fetch(size_t view, const Site& site, int64_t width, int number, const Shape& indices);
  /// What was fetched, in the type that it is computed in.
  Value fetched(size_t view, int number, const Shape& indices);
  Elements read_vector(size_t view, const Site& site, int64_t width);
  /// Gathers the elements, and stores those that the access has room for.
  void store_vector(Access to, int64_t width, const Elements& elements);
  void write_vector(const Site& site, int64_t width, const Elements& elements);

  /// The terms whose elements a rule provides.
  using Given = std::map<size_t, Elements>;
  /// Reads the vectors that `roots` need and that are neither given nor `known`. Returns the values
  /// of all three kinds, for an element.
  std::function<TermValues(const Index&)> operands(const std::vector<size_t>& roots,
                                                   const Site& site, int64_t width, Given given,
                                                   TermValues known = {});
  /// Computes and writes the result's vector.
  void finish_vector(const Site& site, int64_t width, const Given& given = {},
                     const TermValues& known = {});

  /// Declares the grid and the threads, so that the body runs once for each vector of `shape`.
  void for_each_vector(const Shape& shape, const Extents& typical, size_t axis, int64_t width,
                       const std::function<void(const Site&)>& body);
};

}  // namespace assay::gpu
