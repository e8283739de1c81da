#include "kernel/verifier/access_analysis.h"

#include "support/error.h"
#include "support/text.h"

namespace assay::kernel {

AccessAnalysis::AccessAnalysis(const Kernel& analysed) : kernel(analysed) {
  for (const GridAxis& axis : kernel.grid)
    grid.push_back({Binder::Kind::task, axis.symbol, &axis.extent});
  for (const GridAxis& axis : kernel.threads)
    grid.push_back({Binder::Kind::thread, axis.symbol, &axis.extent});
  walk(kernel.body, {grid});
}

void AccessAnalysis::walk(const Block& block, StatementSite context) {
  const auto enter = [&](const Binder& scope, const Block& body) {
    StatementSite inner = context;
    inner.scopes.push_back(scope);
    walk(body, std::move(inner));
  };
  context.path.push_back({&block, 0});
  for (const Statement& statement : block) {
    add_accesses(sites.emplace_back(context));
    if (const auto* loop = std::get_if<Loop>(&statement.what)) {
      enter({loop->unrolled ? Binder::Kind::unrolled : Binder::Kind::loop, loop->symbol,
             &loop->extent},
            loop->body);
    } else if (const auto* branch = std::get_if<Branch>(&statement.what)) {
      enter({Binder::Kind::branch, -1, &branch->slack}, branch->body);
    } else if (const auto* bind = std::get_if<Bind>(&statement.what)) {
      context.scopes.push_back({Binder::Kind::data, bind->symbol, &bind->limit});
    }
    ++context.path.back().place;
  }
}

void AccessAnalysis::add_accesses(const StatementSite& site) {
  using enum MemoryAccess::Kind;
  const auto add = [&](const Access& access, MemoryAccess::Kind kind, bool asynchronous = false) {
    const bool one_word = access.width && access.lane_axis && !buffer(access).is_argument();
    accesses.push_back({&site, &access, kind, asynchronous, one_word});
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
            [](const Assign&) {}, [](const Trap&) {}, [](const Prefetch&) {},
            // These touch whole tiles and whole scratch buffers, which pipelines.cpp follows.
            [](const Receive&) {}, [](const Release&) {}, [](const MultiplyTiles&) {},
            [](const AwaitProducts&) {}},
      site.path.back().statement().what);
}

Footprint AccessAnalysis::footprint_of(const MemoryAccess& use) const {
  const Access& access = *use.access;
  Footprint box{use.site->scopes, access.indices, Shape(access.indices.size(), 1)};
  // Without a lane axis the element is touched whatever the count is.
  if (access.lane_axis)
    box.counts[*access.lane_axis] =
        use.one_word ? *access.width : min(access.count, access.width.value_or(kernel.lanes));
  return box;
}

}  // namespace assay::kernel
