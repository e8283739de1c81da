// Memory that is allocated and freed in a stream's order, and its pools.
// A pool never reuses memory, so that a use after a free is seen.
#include "emulator/cuda/api/allocation.h"
#include "emulator/cuda/api/captures.h"
#include "emulator/cuda/api/streams.h"
#include "emulator/cuda/entries.h"

namespace assay::emulator::cuda {
namespace {

void get_default_pool(Pool** pool, int device) {
  check_ordinal(device);
  Pool*& usual = driver().default_pool;
  if (usual == nullptr) usual = driver().pools.make();
  at(pool) = usual;
}

void get_pool(Pool** pool, int device) {
  get_default_pool(pool, device);
  if (Pool* chosen = driver().pools.find(driver().current_pool)) *pool = chosen;
}

void set_pool(int device, Pool* pool) {
  check_ordinal(device);
  driver().current_pool = &driver().pools.get(pool);
}

void create_pool(Pool** pool, const PoolProperties* wanted) {
  at(pool) = driver().pools.make(at(wanted).location != PoolProperties::on_device);
}

void destroy_pool(Pool* pool) {
  require(pool != driver().default_pool);
  driver().pools.erase(pool);
}

void check_pool(Pool* pool) { driver().pools.get(pool); }

/// cudaMemPoolAttr. Those before the threshold are flags, which are only kept.
enum PoolAttribute : int { release_threshold = 4, reserved, most_reserved, used, most_used };

void set_pool_attribute(Pool* handle, int attribute, const void* value) {
  check_safe_beside_captures("a change to a memory pool");
  Pool& pool = driver().pools.get(handle);
  if (attribute == most_reserved || attribute == most_used) pool.most_bytes = pool.bytes;
  pool.attributes[attribute] = attribute < release_threshold
                                   ? at(static_cast<const unsigned*>(value))
                                   : at(static_cast<const uint64_t*>(value));
}

void get_pool_attribute(Pool* handle, int attribute, void* value) {
  Pool& pool = driver().pools.get(handle);
  require(attribute <= most_used);
  if (attribute < release_threshold) {
    at(static_cast<unsigned*>(value)) = pool.attributes.try_emplace(attribute, 1).first->second;
    return;
  }
  at(static_cast<uint64_t*>(value)) = attribute == release_threshold ? pool.attributes[attribute]
                                      : attribute == reserved || attribute == used
                                          ? pool.bytes
                                          : pool.most_bytes;
}

size_t size_of(Address address) {
  return current().device->find(address).value_or(Allocation{}).bytes;
}

/// To other streams, making an allocation and freeing it are like writing all of it.
StreamOperation claim(Address address, const char* name, std::string_view deed) {
  AllocationUse all{.allocation = address, .writes = true};
  all.bytes.append({0, size_of(address)});
  return {name, {{all}}, deed};
}

StreamOperation making(Address address) {
  // On a GPU a framework's allocator hands out memory that it holds already, to any stream.
  const bool is_pooled_by_framework =
      driver().hosting.has_value() && driver().hosting->listener != nullptr;
  return is_pooled_by_framework ? StreamOperation{} : claim(address, "an allocation", "makes");
}

/// The last graph to let go of it releases the allocation, if that has been freed.
std::shared_ptr<void> hold_for_graphs(Address address) {
  const auto let_go = [address](void* /*unused*/) {
    Context* context = current_or_null();
    if (context == nullptr || context->sticky != ApiStatus::success) return;
    const auto found = context->buffers.find(address);
    if (found != context->buffers.end() && found->second.is_freed) release(address);
  };
  std::shared_ptr<void> held(&driver(), let_go);
  current().buffers[address].graphs = held;
  return held;
}

void allocate_from_pool(Address* result, size_t bytes, Pool* handle, Stream* stream) {
  Pool& pool = driver().pools.get(handle);
  if (pool.on_host) lack("pools of host memory are not emulated");
  const bool is_captured = stream_to_use(stream).position.capture != nullptr;
  const Address address = at(result) = bytes == 0 ? 0 : allocate_device(bytes);
  if (address == 0) return;
  current().buffers[address].pool = &pool;
  pool.most_bytes = std::max(pool.most_bytes, pool.bytes += bytes);
  if (!is_captured) return submit(stream, {[=] { return making(address); }});
  const auto make_again = [address, bytes, held = hold_for_graphs(address)] {
    current().device->poison(address, bytes);
    current().buffers[address].is_freed = false;
    return making(address);
  };
  submit(stream, {make_again, NodeKind::allocation});
}

void allocate_in_stream(Address* address, size_t bytes, Stream* stream) {
  Pool* pool = nullptr;
  get_pool(&pool, 0);
  allocate_from_pool(address, bytes, pool, stream);
}

void free_in_stream(Address address, Stream* stream) {
  const bool is_captured = stream_to_use(stream).position.capture != nullptr;
  if (address == 0) return;
  check_free(address, false);
  if (is_captured && current().buffers[address].graphs.expired())
    lack("a graph that frees what was allocated outside it is not emulated");
  const auto take_away = [address, is_captured] {
    if (is_captured) current().device->poison(address, size_of(address));
    current().buffers[address].is_freed = true;
    return claim(address, "a free", "takes away");
  };
  submit(stream, {take_away, NodeKind::free});
  release(address);
}

}  // namespace

std::vector<EntryPoint> pool_entries() {
  return {
      driver_call<allocate_in_stream>("cuMemAllocAsync"),
      driver_call<allocate_from_pool>("cuMemAllocFromPoolAsync"),
      driver_call<free_in_stream>("cuMemFreeAsync"),
      driver_call<get_default_pool>("cuDeviceGetDefaultMemPool"),
      driver_call<get_pool>("cuDeviceGetMemPool"),
      driver_call<set_pool>("cuDeviceSetMemPool"),
      driver_call<create_pool>("cuMemPoolCreate"),
      driver_call<destroy_pool>("cuMemPoolDestroy"),
      driver_call<check_pool>("cuMemPoolTrimTo cuMemPoolSetAccess"),
      driver_call<set_pool_attribute>("cuMemPoolSetAttribute"),
      driver_call<get_pool_attribute>("cuMemPoolGetAttribute"),
      runtime_call<allocate_in_stream>("cudaMallocAsync"),
      runtime_call<allocate_from_pool>("cudaMallocFromPoolAsync"),
      runtime_call<free_in_stream>("cudaFreeAsync"),
      runtime_call<get_default_pool>("cudaDeviceGetDefaultMemPool"),
      runtime_call<get_pool>("cudaDeviceGetMemPool"),
      runtime_call<set_pool>("cudaDeviceSetMemPool"),
      runtime_call<create_pool>("cudaMemPoolCreate"),
      runtime_call<destroy_pool>("cudaMemPoolDestroy"),
      runtime_call<check_pool>("cudaMemPoolTrimTo cudaMemPoolSetAccess"),
      runtime_call<set_pool_attribute>("cudaMemPoolSetAttribute"),
      runtime_call<get_pool_attribute>("cudaMemPoolGetAttribute"),
  };
}

}  // namespace assay::emulator::cuda
