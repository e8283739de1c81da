#include "backends/gpu/pipeline_printer.h"

#include "support/text.h"

namespace assay::gpu {
namespace {

using kernel::TileGeometry;

/// One instruction takes this much of the depth.
constexpr int64_t step_bytes = 32;

bool receives(const kernel::Block& block) {
  bool found = false;
  for_each_statement(block, [&](const kernel::Statement& statement) {
    found = found || std::holds_alternative<kernel::Receive>(statement.what);
  });
  return found;
}

/// The shared address of the stage that was last filled or received.
std::string stage_of(const TileGeometry& tile) {
  return fmt::format("shared_address(b{}) + p{}.stage * {}", tile.tile->buffer, tile.pipeline,
                     tile.panels * tile.panel_bytes());
}

/// From a tile's descriptor to that of one instruction's part, in units of 16 bytes.
int64_t step_offset(const TileGeometry& tile, int64_t step) {
  const int64_t bytes = step * step_bytes;
  return (tile.tile->along_depth ? bytes / kernel::panel_row_bytes * tile.panel_bytes() +
                                       bytes % kernel::panel_row_bytes
                                 : bytes / byte_size(tile.type) * kernel::panel_row_bytes) /
         16;
}

}  // namespace

std::vector<std::string> PipelinePrinter::parameters() const {
  std::vector<std::string> list;
  for (const kernel::Pipeline& pipeline : kernel_.pipelines) {
    for (const kernel::StagedTile& tile : pipeline.tiles)
      list.push_back(fmt::format("const __grid_constant__ TensorMap map{}", tile.buffer));
  }
  if (!list.empty()) list.insert(list.begin(), "u32 tasks");
  return list;
}

void PipelinePrinter::for_each_task(const std::function<void()>& body) {
  // The last come first, since those of causal attention are the longest.
  out_.line("#pragma unroll 1");
  out_.line("for (u32 turn = blockIdx.x; turn < tasks; turn += gridDim.x) {{");
  out_.nest([&] {
    out_.line("const u32 task = tasks - 1 - turn;");
    body();
  });
}

void PipelinePrinter::roles(const std::function<void()>& position,
                            const std::function<void()>& body) {
  const int64_t consumers = kernel_.thread_count();
  for (size_t number = 0; number < kernel_.pipelines.size(); ++number) {
    const kernel::Pipeline& pipeline = kernel_.pipelines[number];
    out_.line("Pipeline<{}> p{}(b{}, {});", pipeline.stages, number, pipeline.barriers,
              consumers / kernel_.wave);
  }
  out_.line("__syncthreads();");
  out_.line("if (is_producer<{}>()) {{", consumers);
  out_.nest([&] {
    out_.line("if (threadIdx.x != {}) return;", consumers);
    for_each_task([&] {
      position();
      produce(kernel_.body);
    });
    out_.line("return;");
  });
  for_each_task([&] {
    position();
    body();
    barrier();  // The next task has the same shared memory.
  });
}

void PipelinePrinter::produce(const kernel::Block& block) {
  for (const kernel::Statement& statement : block) {
    if (const auto* receive = std::get_if<kernel::Receive>(&statement.what)) fill(*receive);
    if (const auto* loop = std::get_if<kernel::Loop>(&statement.what);
        loop != nullptr && receives(loop->body)) {
      out_.line("#pragma unroll 1");
      out_.line("{}", codegen_.loop_header(*loop));
      out_.nest([&] { produce(loop->body); });
    }
    if (const auto* branch = std::get_if<kernel::Branch>(&statement.what);
        branch != nullptr && receives(branch->body)) {
      out_.line("if ({} >= 0) {{", codegen_.of(branch->slack).text());
      out_.nest([&] { produce(branch->body); });
    }
  }
}

void PipelinePrinter::fill(const kernel::Receive& receive) {
  const std::vector<kernel::StagedTile>& tiles =
      kernel_.pipelines[static_cast<size_t>(receive.pipeline)].tiles;
  int64_t bytes = 0;
  for (const kernel::StagedTile& tile : tiles) {
    const TileGeometry sizes = *staged_in(kernel_, tile.buffer);
    bytes += sizes.panels * sizes.panel_bytes();
  }
  out_.line("p{}.start_filling({});", receive.pipeline, bytes);
  for (size_t at = 0; at < tiles.size(); ++at) {
    const TileGeometry sizes = *staged_in(kernel_, tiles[at].buffer);
    for (int64_t panel = 0; panel < sizes.panels; ++panel) {
      std::vector<std::string> corner;
      for (const size_t axis : mapped_axes(kernel_, tiles[at]))
        corner.push_back(fmt::format("int({})", codegen_.of(receive.corners[at][axis]).text()));
      out_.line("copy_panel({} + {}, map{}, p{}.full(), {} + {});", stage_of(sizes),
                panel * sizes.panel_bytes(), tiles[at].buffer, receive.pipeline,
                panel * sizes.row_length(), join(corner));
    }
  }
}

void PipelinePrinter::barrier() { out_.line("consumer_barrier<{}>();", kernel_.thread_count()); }

void PipelinePrinter::print(const kernel::Receive& receive) {
  out_.line("p{}.receive();", receive.pipeline);
}

void PipelinePrinter::print(const kernel::Release& release) {
  out_.line("p{}.release({});", release.pipeline, release.kept);
}

void PipelinePrinter::print(const kernel::MultiplyTiles& product) {
  const std::optional<TileGeometry> left = staged_in(kernel_, product.left);
  const TileGeometry right = *staged_in(kernel_, product.right);
  out_.line("{{");
  out_.nest([&] {
    if (left) {
      const int64_t line_bytes =
          left->tile->along_depth ? kernel::panel_row_bytes : left->rows * byte_size(left->type);
      out_.line("const u64 left = describe_tile({} + ({}) * {}, {});", stage_of(*left),
                codegen_.of(product.first_row).text(), line_bytes, left->panel_bytes());
    } else {
      out_.line("pin(b{});", product.left);
    }
    out_.line("const u64 right = describe_tile({}, {});", stage_of(right), right.panel_bytes());
    if (product.adds) out_.line("pin(b{});", product.sums);
    out_.line("start_products();");
    for (int64_t step = 0; step < product.depth * byte_size(right.type) / step_bytes; ++step) {
      out_.line("{}_{}_{}_{}<{}, {}>(b{}, {}, right + {});",
                product.adds || step > 0 ? "add" : "set", left ? "tiles" : "words",
                name_of(right.type), right.lines(), left && !left->tile->along_depth ? 1 : 0,
                right.tile->along_depth ? 0 : 1, product.sums,
                left ? fmt::format("left + {}", step_offset(*left, step))
                     : fmt::format("b{} + {}", product.left, 4 * step),
                step_offset(right, step));
    }
    out_.line("commit_products();");
  });
}

void PipelinePrinter::print(const kernel::AwaitProducts& await) {
  out_.line("await_products<{}>();", await.pending);
  for (const int buffer : await.buffers) out_.line("pin(b{});", buffer);
}

std::vector<TensorMapLayout> tensor_maps_of(const kernel::Kernel& kernel) {
  std::vector<TensorMapLayout> maps;
  for (const kernel::Pipeline& pipeline : kernel.pipelines) {
    for (const kernel::StagedTile& tile : pipeline.tiles) {
      const kernel::Buffer& source = kernel.buffers[static_cast<size_t>(tile.source)];
      TensorMapLayout map{.buffer = static_cast<size_t>(tile.source),
                          .type = source.type,
                          .box_rows = staged_in(kernel, tile.buffer)->rows};
      for (const size_t axis : mapped_axes(kernel, tile)) {
        map.sizes.push_back(source.shape[axis]);
        if (axis != tile.column_axis())
          map.byte_strides.push_back(source.strides[axis] * byte_size(source.type));
      }
      maps.push_back(std::move(map));
    }
  }
  return maps;
}

}  // namespace assay::gpu
