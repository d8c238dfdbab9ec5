#include <ostream>

#include "core/fail.hpp"
#include "kiln/tensor/autodiff.hpp"
#include "kiln/tensor/indexing.hpp"
#include "kiln/tensor/views.hpp"

namespace kiln {
namespace {

// NumPy's defaults.
constexpr std::int64_t most_elements = 1000;
constexpr std::int64_t edge = 3;

template <class T>
std::vector<std::string> format_each(const Tensor& x) {
  std::vector<std::string> texts;
  for (const T value : x.to_vector<T>()) texts.push_back(fmt::format("{}", value));
  return texts;
}

std::vector<std::string> format_elements(const Tensor& x) {
  const DType type = x.dtype();
  if (type == DType::boolean) return format_each<bool>(x);
  if (is_floating(type)) return type == DType::f64 ? format_each<double>(x) : format_each<float>(x);
  return is_signed_integer(type) ? format_each<std::int64_t>(x) : format_each<std::uint64_t>(x);
}

void write_axis(std::ostream& out, const Shape& shown, const Shape& whole, int axis,
                const std::string*& next) {
  if (axis == shown.rank()) {
    out << *next++;
    return;
  }
  const int inner_axes = shown.rank() - 1 - axis;
  const std::string separator =
      inner_axes == 0 ? ", " : "," + std::string(inner_axes, '\n') + std::string(axis + 1, ' ');
  out << '[';
  for (std::int64_t i = 0; i < shown[axis]; ++i) {
    if (i > 0) out << separator;
    if (i == edge && shown[axis] != whole[axis]) out << "..." << separator;
    write_axis(out, shown, whole, axis + 1, next);
  }
  out << ']';
}

}  // namespace

std::ostream& operator<<(std::ostream& out, const Tensor& x) {
  if (x.size() == 0) return out << "[]";
  Tensor shown = stop_gradient(x);
  for (int axis = 0; x.size() > most_elements && axis < x.ndim(); ++axis) {
    if (x.shape()[axis] > 2 * edge)
      shown = concat({slice(shown, axis, 0, edge), slice(shown, axis, -edge, INT64_MAX)}, axis);
  }
  const std::vector<std::string> texts = format_elements(shown);
  const std::string* next = texts.data();
  write_axis(out, shown.shape(), x.shape(), 0, next);
  return out;
}

}  // namespace kiln
