#pragma once

#include <span>
#include <vector>

#include "kernels/stage.hpp"

// The read and write hooks of every schedule: a schedule chooses points, and an evaluator computes
// the fusion's terms there.
namespace kiln::kernels {

/// One value for each of a point's elements.
using Elements = std::vector<lang::Value>;

/// `width` adjacent elements of the domain along `axis`, which exist if `mask` is true.
struct Point {
  std::vector<lang::Value> coordinates;
  lang::Value mask = true;
  int axis = 0;
  int width = 1;
  /// A layout in which the schedule has lined the CPU's lanes up with a whole vector.
  const Layout* aligned = nullptr;
};

/// A fusion inside the kernel being traced.
struct Frame {
  Arguments& arguments;
  const Fusion& fusion;
  DType index_type;

  lang::Value size(const Size& size) const { return arguments.size(size, index_type); }
  Point origin() const { return {std::vector(fusion.shape.size(), size(0))}; }
  /// The index of `point`, less the layout's offset, which is part of the buffer's address.
  lang::Value index(const Layout& layout, const Point& point) const;
  /// Sets the coordinates of axes `[first, last)` from a row-major position among them.
  void unravel(lang::Value position, int first, int last, Point& point) const;
};

/// Of values that are not negative.
std::pair<lang::Value, lang::Value> divide(const lang::Value& a, const lang::Value& b);

inline bool is_costly(const Term& term) {
  return term.kind == Term::Kind::gather ||
         (term.kind == Term::Kind::apply && term.function->cost == Cost::costly);
}

/// Whether `width` elements along `axis` always start at a multiple of `width`.
bool is_aligned(const Layout& layout, int axis, int width);

/// The elements along `axis` that a GPU thread should move at once.
int vector_width(const Fusion& fusion, int axis, const ir::Target& target);

class Evaluator {
 public:
  Evaluator(const Frame& frame, Point point)
      : frame_(&frame), point_(std::move(point)), values_(frame.fusion.terms.size()) {}

  const Point& point() const { return point_; }
  bool has(int term) const { return !values_[term].empty(); }
  /// Computes the term, and what it needs, unless that is done.
  const Elements& get(int term);
  /// Supplies a term that the schedule computes. One value stands for all elements.
  void set(int term, Elements values);

  /// `shift` moves the store by so many elements.
  void store(const Store& store, const lang::Value& shift = 0);
  /// Asks for the inputs that are `distance` steps further along `axis`.
  void prefetch(int axis, int distance) const;

 private:
  Elements compute(const Term& term);
  lang::Value compute_element(const Term& term, int element);
  lang::Value element_index(const Layout& layout, int element) const;

  const Frame* frame_;
  Point point_;
  std::vector<Elements> values_;
};

/// Does `stores` at every point. All loads come first, since an output may replace an input.
void store_all(std::span<Evaluator> points, std::span<const Store> stores);

}  // namespace kiln::kernels
