#include "kernel/sites.h"

#include "support/error.h"
#include "support/text.h"

namespace assay::kernel {

Survey::Survey(const Kernel& surveyed) : kernel(surveyed) {
  for (const GridAxis& axis : kernel.grid)
    grid.push_back({Scope::Kind::task, axis.symbol, &axis.extent});
  for (const GridAxis& axis : kernel.threads)
    grid.push_back({Scope::Kind::thread, axis.symbol, &axis.extent});
  walk(kernel.body, {grid});
}

void Survey::walk(const Block& block, Site context) {
  const auto enter = [&](const Scope& scope, const Block& body) {
    Site inner = context;
    inner.scopes.push_back(scope);
    walk(body, std::move(inner));
  };
  context.path.push_back({&block, 0});
  for (const Statement& statement : block) {
    add_touches(sites.emplace_back(context));
    if (const auto* loop = std::get_if<Loop>(&statement.what)) {
      enter(
          {loop->unrolled ? Scope::Kind::unrolled : Scope::Kind::loop, loop->symbol, &loop->extent},
          loop->body);
    } else if (const auto* branch = std::get_if<Branch>(&statement.what)) {
      enter({Scope::Kind::branch, -1, &branch->slack}, branch->body);
    } else if (const auto* bind = std::get_if<Bind>(&statement.what)) {
      context.scopes.push_back({Scope::Kind::data, bind->symbol, &bind->limit});
    }
    ++context.path.back().place;
  }
}

void Survey::add_touches(const Site& site) {
  using enum Touch::Kind;
  const auto add = [&](const Access& access, Touch::Kind kind, bool asynchronous = false) {
    ensure(access.indices.size() == buffer(access).shape.size(), "one index for each axis");
    const bool one_word = access.width && access.lane_axis && !buffer(access).is_argument();
    touches.push_back({&site, &access, kind, asynchronous, one_word});
  };
  std::visit(
      Match{[&](const Define& define) {
              if (define.operation == Operation::load) add(define.access, read);
            },
            [&](const Store& store) { add(store.access, write); },
            [&](const Copy& copy) {
              add(copy.from, read, copy.asynchronous);
              add(copy.to, write, copy.asynchronous);
            },
            [&](const AtomicAdd& addition) { add(addition.access, atomic); },
            [&](const LoadFragments& load) {
              add(load.row, read);
              add(load.words, write);
            },
            [&](const MultiplyFragments& product) {
              add(product.left, read);
              add(product.right, read);
              for (const Access& sum : product.sums) add(sum, write);
            },
            [](const Bind&) {}, [](const Loop&) {}, [](const Branch&) {}, [](const Synchronise&) {},
            [](const Assign&) {}, [](const Trap&) {}, [](const Prefetch&) {}},
      site.path.back().statement().what);
}

Box Survey::box_of(const Touch& touch) const {
  const Access& access = *touch.access;
  Box box{touch.site->scopes, access.indices, Shape(access.indices.size(), 1)};
  // Without a lane axis the element is touched whatever the count is.
  if (access.lane_axis)
    box.counts[*access.lane_axis] =
        touch.one_word ? *access.width : min(access.count, access.width.value_or(kernel.lanes));
  return box;
}

}  // namespace assay::kernel
