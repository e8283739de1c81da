// HIP's short vectors, such as float4, with their arithmetic, and dim3.
// Those of one, two and four items are aligned to their size.
#pragma once

#include <stdint.h>

namespace assay_hip {

template <class Item, unsigned count>
struct Items;

template <class Item>
struct Items<Item, 1> {
  Item x;
};
template <class Item>
struct alignas(2 * sizeof(Item)) Items<Item, 2> {
  Item x, y;
};
template <class Item>
struct Items<Item, 3> {
  Item x, y, z;
};
template <class Item>
struct alignas(4 * sizeof(Item)) Items<Item, 4> {
  Item x, y, z, w;
};

}  // namespace assay_hip

#define ASSAY_HIP_EACH_ITEM(operation, other)         \
  this->x operation other.x;                          \
  if constexpr (count > 1) this->y operation other.y; \
  if constexpr (count > 2) this->z operation other.z; \
  if constexpr (count > 3) this->w operation other.w

#define ASSAY_HIP_VECTOR_OPERATOR(sign)                                                           \
  ASSAY_HIP_BOTH Self& operator sign##=(const Self& other) {                                      \
    ASSAY_HIP_EACH_ITEM(sign## =, other);                                                         \
    return *this;                                                                                 \
  }                                                                                               \
  ASSAY_HIP_BOTH Self& operator sign##=(Item item) { return *this sign## = Self(item); }          \
  friend ASSAY_HIP_BOTH Self operator sign(Self left, const Self& right) {                        \
    return left sign## = right;                                                                   \
  }                                                                                               \
  friend ASSAY_HIP_BOTH Self operator sign(Self left, Item right) { return left sign## = right; } \
  friend ASSAY_HIP_BOTH Self operator sign(Item left, const Self& right) {                        \
    return Self(left) sign## = right;                                                             \
  }

template <class Item, unsigned count>
struct HIP_vector_type : assay_hip::Items<Item, count> {
  using Self = HIP_vector_type;

  HIP_vector_type() = default;
  template <class... Given, std::enable_if_t<sizeof...(Given) == count && (count > 1), int> = 0>
  ASSAY_HIP_BOTH constexpr HIP_vector_type(Given... items)
      : assay_hip::Items<Item, count>{Item(items)...} {}
  ASSAY_HIP_BOTH explicit HIP_vector_type(Item item) {
    const assay_hip::Items<Item, 4> all{item, item, item, item};
    ASSAY_HIP_EACH_ITEM(=, all);
  }

  ASSAY_HIP_VECTOR_OPERATOR(+)
  ASSAY_HIP_VECTOR_OPERATOR(-)
  ASSAY_HIP_VECTOR_OPERATOR(*)
  ASSAY_HIP_VECTOR_OPERATOR(/)
  friend ASSAY_HIP_BOTH Self operator-(const Self& vector) { return vector * Item(-1); }
};

#define ASSAY_HIP_VECTORS(name, Item)                                                 \
  using name##1 = HIP_vector_type<Item, 1>;                                           \
  using name##2 = HIP_vector_type<Item, 2>;                                           \
  using name##3 = HIP_vector_type<Item, 3>;                                           \
  using name##4 = HIP_vector_type<Item, 4>;                                           \
  ASSAY_HIP_BOTH name##1 make_##name##1(Item x) { return name##1(x); }                \
  ASSAY_HIP_BOTH name##2 make_##name##2(Item x, Item y) { return {x, y}; }            \
  ASSAY_HIP_BOTH name##3 make_##name##3(Item x, Item y, Item z) { return {x, y, z}; } \
  ASSAY_HIP_BOTH name##4 make_##name##4(Item x, Item y, Item z, Item w) { return {x, y, z, w}; }

ASSAY_HIP_VECTORS(char, char)
ASSAY_HIP_VECTORS(uchar, unsigned char)
ASSAY_HIP_VECTORS(short, short)
ASSAY_HIP_VECTORS(ushort, unsigned short)
ASSAY_HIP_VECTORS(int, int)
ASSAY_HIP_VECTORS(uint, unsigned)
ASSAY_HIP_VECTORS(long, long)
ASSAY_HIP_VECTORS(ulong, unsigned long)
ASSAY_HIP_VECTORS(longlong, long long)
ASSAY_HIP_VECTORS(ulonglong, unsigned long long)
ASSAY_HIP_VECTORS(float, float)
ASSAY_HIP_VECTORS(double, double)

struct dim3 {
  uint32_t x, y, z;

  ASSAY_HIP_BOTH constexpr dim3(uint32_t width = 1, uint32_t height = 1, uint32_t depth = 1)
      : x(width), y(height), z(depth) {}
};
