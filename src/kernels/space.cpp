#include "kernels/space.hpp"

#include "core/bits.hpp"

namespace kiln::kernels {

using lang::Value;

namespace {

/// Keeps a mask that is known to be true a literal, so that accesses can tell.
Value both(const Value& a, const Value& b) {
  if (a.is_literal() || b.is_literal()) return a.is_literal() ? b : a;
  return a & b;
}

}  // namespace

Value lane_below(const Value& count) {
  // One comparison of 32-bit lanes, where indices would need two of 64-bit ones.
  return lang::lane_index() <
         lang::cast(lang::min(count, lang::target().subgroup_size), DType::i32);
}

Space Space::contiguous(const Fusion& fusion, int first, int last, const ir::Target& target) {
  return {first, last, vector_width(fusion, last - 1, target),
          target.is_cpu() ? target.subgroup_size : 1};
}

Size Space::chunks_in_line(const Fusion& fusion) const {
  return ceil_div(fusion.shape[last - 1], Size(width) * lanes);
}

Size Space::chunks(const Fusion& fusion) const {
  return product(std::span(fusion.shape).subspan(first, last - first - 1)) * chunks_in_line(fusion);
}

Point Space::in_line(const Frame& frame, Point point, const Value& chunk,
                     bool may_be_partial) const {
  const int axis = last - 1;
  const Value start = chunk * (width * lanes);
  point.coordinates[axis] = lanes > 1 ? start + lang::lane_index() : start;
  if (lanes > 1 && may_be_partial)
    point.mask = both(point.mask, lane_below(frame.size(frame.fusion.shape[axis]) - start));
  if (width * lanes > 1) {
    point.axis = axis;
    point.width = width;
  }
  return point;
}

Point Space::locate(const Frame& frame, Point point, const Value& chunk,
                    const Value& exists) const {
  point.mask = both(point.mask, exists);
  if (last - first == 1) return in_line(frame, point, chunk, true);
  const auto [line, within] = divide(chunk, frame.size(chunks_in_line(frame.fusion)));
  frame.unravel(line, first, last - 1, point);
  return in_line(frame, point, within, true);
}

std::vector<Point> Space::tile(const Frame& frame, const Point& base, const Value& begin,
                               const Value& end, int step, int count, int certain) const {
  std::vector<Point> points;
  for (int i = 0; i < count; ++i) {
    const Value chunk = begin + i * step;
    points.push_back(locate(frame, base, chunk, i < certain ? Value(true) : chunk < end));
  }
  return points;
}

void Space::sweep(const Frame& frame, const Point& base, const Value& begin, const Value& end,
                  int step, int unroll, const VisitTile& visit) const {
  if (!lang::target().is_cpu()) {
    lang::loop(begin, end, step * unroll,
               [&](const Value& chunk) { visit(tile(frame, base, chunk, end, step, unroll)); });
    return;
  }
  const auto sweep_line = [&](const Point& line, const Value& from, const Value& to) {
    const Value whole_end = lang::min(to, frame.size(frame.fusion.shape[last - 1] / lanes));
    const Value tail = from + lang::max(whole_end - from, 0) / unroll * unroll;
    lang::loop(from, tail, unroll, [&](const Value& chunk) {
      std::vector<Point> points(unroll);
      for (int i = 0; i < unroll; ++i) points[i] = in_line(frame, line, chunk + i, false);
      visit(std::move(points));
    });
    lang::loop(tail, to, 1,
               [&](const Value& chunk) { visit({in_line(frame, line, chunk, true)}); });
  };
  if (last - first == 1) return sweep_line(base, begin, end);
  const Value length = frame.size(chunks_in_line(frame.fusion));
  lang::loop(divide(begin, length).first, divide(end + length - 1, length).first, 1,
             [&](const Value& line) {
               Point point = base;
               frame.unravel(line, first, last - 1, point);
               sweep_line(point, lang::max(begin - line * length, 0),
                          lang::min(end - line * length, length));
             });
}

}  // namespace kiln::kernels
