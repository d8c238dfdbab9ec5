#include <algorithm>

#include "core/bits.hpp"
#include "kernels/schedules.hpp"
#include "kernels/space.hpp"

namespace kiln::kernels {
namespace {

using lang::Value;

void compute_and_store(const Frame& frame, std::vector<Point> tile) {
  std::vector<Evaluator> points;
  points.reserve(tile.size());
  for (Point& point : tile) points.emplace_back(frame, std::move(point));
  store_all(points, frame.fusion.stores);
}

Stage cpu_map(const Fusion& fusion, const Space& space) {
  const int block_chunks = 4096 / space.lanes;
  const Size chunks = space.chunks(fusion);
  const int unroll = fusion.terms.size() <= 12 ? 4 : (fusion.terms.size() <= 24 ? 2 : 1);
  return {"map", fusion, space.lanes, ceil_div(chunks, block_chunks),
          [=](const Frame& frame, const Value& block) {
            const Value begin = block * block_chunks;
            space.sweep(
                frame, frame.origin(), begin, lang::min(begin + block_chunks, frame.size(chunks)),
                1, unroll,
                [&](std::vector<Point> tile) { compute_and_store(frame, std::move(tile)); });
          }};
}

Stage gpu_map(const Fusion& fusion, const Space& space) {
  // Enough loads in flight to cover the latency of memory, but no more than registers hold.
  const auto streams = std::ranges::count_if(fusion.terms, [&](const Term& term) {
    return term.reads_buffer() && !repeats_elements(term.layout, fusion.shape);
  });
  const int elements = streams <= 1 && space.width == 1 ? 8 : 4;
  const int unroll = product(fusion.shape) < large_domain ? 1 : std::max(elements / space.width, 1);
  const int block_chunks = gpu_block_threads * unroll;
  // A block that keeps to one line finds its coordinates once, and not for each element.
  const bool keeps_to_line = unroll > 1 && fusion.rank() > 1 &&
                             fusion.shape.back() >= Size(block_chunks) * space.width * 2;
  const Space part{keeps_to_line ? space.last - 1 : 0, space.last, space.width};
  const Size chunks = part.chunks(fusion);
  const Size part_blocks = ceil_div(chunks, block_chunks);
  const Size blocks = part_blocks * product(std::span(fusion.shape).first(part.first));
  return {"map", fusion, gpu_block_threads, blocks, [=](const Frame& frame, const Value& block) {
            // Backwards: the end of what the kernel before went over is still in the cache.
            Value position = frame.size(blocks - 1) - block;
            Point line = frame.origin();
            if (keeps_to_line) {
              const auto [number, within] = divide(position, frame.size(part_blocks));
              frame.unravel(number, 0, part.first, line);
              position = within;
            }
            compute_and_store(frame,
                              part.tile(frame, line, position * block_chunks + lang::thread_index(),
                                        frame.size(chunks), gpu_block_threads, unroll));
          }};
}

}  // namespace

Stage schedule_map(const Fusion& fusion, const ir::Target& target) {
  const Space space = Space::contiguous(fusion, 0, fusion.rank(), target);
  return target.is_cpu() ? cpu_map(fusion, space) : gpu_map(fusion, space);
}

}  // namespace kiln::kernels
