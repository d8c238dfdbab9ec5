#include "kernels/evaluator.hpp"

#include <algorithm>

#include "core/bits.hpp"
#include "core/fail.hpp"
#include "kernels/schedules.hpp"

namespace kiln::kernels {
namespace {

using lang::Value;

constexpr int vector_bytes = 16;

/// An output this large would only push the inputs out of the CPU's caches.
constexpr std::int64_t uncached_bytes = std::int64_t{16} << 20;

}  // namespace

Value Frame::index(const Layout& layout, const Point& point) const {
  Value sum = size(0);
  for (int axis = 0; axis < fusion.rank(); ++axis)
    sum = sum + point.coordinates[axis] * size(layout.strides[axis]);
  return sum;
}

void Frame::unravel(Value position, int first, int last, Point& point) const {
  for (int axis = last - 1; axis > first; --axis) {
    std::tie(position, point.coordinates[axis]) = divide(position, size(fusion.shape[axis]));
  }
  if (first < last) point.coordinates[first] = position;
}

std::pair<Value, Value> divide(const Value& a, const Value& b) {
  const DType type = a.type();
  // Unsigned division is the faster one.
  const Value quotient =
      lang::cast(lang::cast(a, bits_type(type)) / lang::cast(b, bits_type(type)), type);
  return {quotient, a - quotient * b};
}

bool is_aligned(const Layout& layout, int axis, int width) {
  for (int other = 0; other < std::ssize(layout.strides); ++other) {
    if (other != axis && layout.strides[other] % width != 0) return false;
  }
  return layout.offset % width == 0;
}

int vector_width(const Fusion& fusion, int axis, const ir::Target& target) {
  if (target.is_cpu() || product(fusion.shape) < large_domain) return 1;
  std::vector<const Layout*> contiguous;
  int width = vector_bytes / 2;
  const auto note = [&](const Layout& layout, DType type) {
    if (!layout.strides[axis].is_literal(1)) return;
    contiguous.push_back(&layout);
    width = std::min(width, vector_bytes / size_of(type));
  };
  for (const Term& term : fusion.terms) {
    if (term.kind == Term::Kind::load) note(term.layout, term.type);
  }
  for (const Store& store : fusion.stores) note(store.layout, fusion.terms[store.term].type);
  const bool fits =
      fusion.shape[axis] % width == 0 && std::ranges::all_of(contiguous, [&](const Layout* layout) {
        return is_aligned(*layout, axis, width);
      });
  return fits ? width : 1;
}

const Elements& Evaluator::get(int term) {
  if (!has(term)) set(term, compute(frame_->fusion.terms[term]));
  return values_[term];
}

void Evaluator::set(int term, Elements values) {
  values.resize(point_.width, Value(values.front()));
  values_[term] = std::move(values);
}

Value Evaluator::element_index(const Layout& layout, int element) const {
  return frame_->index(layout, point_) + element * frame_->size(layout.strides[point_.axis]);
}

Elements Evaluator::compute(const Term& term) {
  if (term.kind == Term::Kind::scalar) return {frame_->arguments.scalar(term.source, term.type)};
  if (term.kind == Term::Kind::load) {
    const Size& stride = term.layout.strides[point_.axis];
    if (stride.is_literal(0)) return {compute_element(term, 0)};
    if (stride.is_literal(1)) {
      return frame_->arguments.buffer(term.source, term.type, term.layout.offset)
          .load_vector(element_index(term.layout, 0), point_.width, point_.mask);
    }
  }
  Elements values(point_.width);
  for (int element = 0; element < point_.width; ++element)
    values[element] = compute_element(term, element);
  return values;
}

Value Evaluator::compute_element(const Term& term, int element) {
  Arguments& arguments = frame_->arguments;
  Operands operands;
  for (std::size_t i = 0; i < term.operands.size(); ++i) {
    const Value operand = get(term.operands[i])[element];
    operands[i] = is_half(operand.type()) ? lang::cast(operand, DType::f32) : operand;
  }
  switch (term.kind) {
    case Term::Kind::apply: return lang::cast(term.function->body(operands), term.type);
    case Term::Kind::position:
      return element_index(term.layout, element) + arguments.size(term.layout.offset, DType::i64);
    case Term::Kind::load:
    case Term::Kind::gather: {
      Value index = element_index(term.layout, element);
      if (term.kind == Term::Kind::gather)
        index = index + operands[0] * arguments.size(term.stride, DType::i64);
      return arguments.buffer(term.source, term.type, term.layout.offset).load(index, point_.mask);
    }
    case Term::Kind::check: {
      const Value bound = arguments.size(term.extent, DType::i64);
      const Value is_valid = lang::cast(operands[0], DType::u64) < lang::cast(bound, DType::u64);
      lang::if_then(point_.mask & ~is_valid, [&] {
        const lang::Array report =
            arguments.buffer(fault_buffer, DType::i64, 2 * Size(term.source));
        report.store(0, operands[0]);
        report.store(1, bound);
      });
      return lang::select(is_valid, operands[0], 0);
    }
    default: fail<InternalError>("a schedule did not supply its anchor");
  }
}

void Evaluator::store(const Store& store, const Value& shift) {
  const Fusion& fusion = frame_->fusion;
  const DType type = fusion.terms[store.term].type;
  const lang::Array array = frame_->arguments.buffer(store.buffer, type, store.layout.offset);
  const Elements& values = get(store.term);
  if (!store.layout.strides[point_.axis].is_literal(1)) {
    for (int element = 0; element < point_.width; ++element)
      array.store(element_index(store.layout, element) + shift, values[element], point_.mask);
    return;
  }
  const int lanes = lang::target().subgroup_size;
  const bool bypass_caches =
      lang::target().is_cpu() && point_.mask.is_literal() &&
      lanes * size_of(type) >= vector_bytes &&
      product(fusion.shape) * size_of(type) >= uncached_bytes &&
      (point_.aligned == &store.layout || is_aligned(store.layout, point_.axis, lanes));
  array.store_vector(element_index(store.layout, 0) + shift, values, point_.mask, bypass_caches);
}

void Evaluator::prefetch(int axis, int distance) const {
  for (const Term& term : frame_->fusion.terms) {
    if (term.kind != Term::Kind::load || term.layout.strides[axis].is_literal(0) ||
        !term.layout.strides[point_.axis].is_literal(1))
      continue;
    frame_->arguments.buffer(term.source, term.type, term.layout.offset)
        .prefetch(element_index(term.layout, 0) +
                  distance * frame_->size(term.layout.strides[axis]));
  }
}

void store_all(std::span<Evaluator> points, std::span<const Store> stores) {
  for (Evaluator& point : points) {
    for (const Store& store : stores) point.get(store.term);
  }
  for (Evaluator& point : points) {
    for (const Store& store : stores) point.store(store);
  }
}

}  // namespace kiln::kernels
