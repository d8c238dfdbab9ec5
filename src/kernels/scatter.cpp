#include "core/bits.hpp"
#include "kernels/schedules.hpp"
#include "kernels/space.hpp"

namespace kiln::kernels {

using lang::Value;

// Each thread owns one line of the output and adds to it in order, so the result repeats.
Stage schedule_scatter(const Fusion& fusion, const ir::Target& target) {
  const Space lines{0, fusion.kept_rank(), 1, target.is_cpu() ? target.subgroup_size : 1};
  const Size chunks = lines.chunks(fusion);
  const int threads = target.is_cpu() ? target.subgroup_size : gpu_block_threads;
  const int block_chunks = threads / lines.lanes;
  return {
      "scatter", fusion, threads, ceil_div(chunks, block_chunks),
      [=](const Frame& frame, const Value& block) {
        const Term& scatter = frame.fusion.terms.back();
        const Store& store = frame.fusion.stores[0];
        const Value chunk = block_chunks == 1 ? block : block * block_chunks + lang::thread_index();
        const Point line = lines.locate(frame, frame.origin(), chunk, chunk < frame.size(chunks));
        const lang::Array output = frame.arguments.buffer(store.buffer, scatter.type, 0);
        const Value start = frame.index(store.layout, line);
        const Value stride = frame.arguments.size(scatter.stride, DType::i64);
        lang::loop(0, frame.arguments.size(scatter.extent, DType::i64), 1,
                   [&](const Value& place) { output.store(start + place * stride, 0, line.mask); });
        lang::loop(0, frame.size(frame.fusion.shape.back()), 1, [&](const Value& step) {
          Point point = line;
          point.coordinates.back() = step;
          Evaluator update(frame, point);
          const Value index = start + update.get(scatter.operands[1])[0] * stride;
          output.store(index, output.load(index, line.mask) + update.get(scatter.operands[0])[0],
                       line.mask);
        });
      }};
}

}  // namespace kiln::kernels
