#pragma once

#include <functional>
#include <vector>

#include "kernels/evaluator.hpp"

namespace kiln::kernels {

using VisitTile = std::function<void(std::vector<Point> tile)>;

/// Axes `[first, last)` of a domain, cut along the last of them into chunks, which are numbered
/// row-major. A chunk is `width` elements of one GPU thread, or one element for each of the CPU's
/// `lanes`. With both at 1, the points keep the direction and width that they had.
struct Space {
  int first;
  int last;
  int width = 1;
  int lanes = 1;

  /// Chunks that suit the device, for a space that memory runs along.
  static Space contiguous(const Fusion& fusion, int first, int last, const ir::Target& target);

  Size chunks(const Fusion& fusion) const;

  /// `point` moved to `chunk`, which exists if `exists` is true.
  Point locate(const Frame& frame, Point point, const lang::Value& chunk,
               const lang::Value& exists = true) const;

  /// `point` moved to `chunk` of the line along the last axis that it is on.
  Point in_line(const Frame& frame, Point point, const lang::Value& chunk,
                bool may_be_partial) const;

  /// The `count` chunks `begin`, `begin + step`, ..., masked from `end` on. The first `certain` are
  /// known to come before it.
  std::vector<Point> tile(const Frame& frame, const Point& base, const lang::Value& begin,
                          const lang::Value& end, int step, int count, int certain = 0) const;

  /// Visits chunks `begin`, `begin + step`, ... below `end`, in tiles of up to `unroll`. On the CPU
  /// the step is 1, and whole tiles are not masked.
  void sweep(const Frame& frame, const Point& base, const lang::Value& begin,
             const lang::Value& end, int step, int unroll, const VisitTile& visit) const;

 private:
  Size chunks_in_line(const Fusion& fusion) const;
};

/// Whether this lane of the CPU's subgroup is among the first `count`, which may be any number.
lang::Value lane_below(const lang::Value& count);

}  // namespace kiln::kernels
