#include "kiln/tensor/tensor.hpp"

#include <algorithm>
#include <memory>

#include "kiln/tensor/creation.hpp"
#include "kiln/tensor/parameters.hpp"
#include "tensor/evaluate.hpp"
#include "tensor/primitives.hpp"
#include "tensor/tape.hpp"

namespace kiln {

DType Tensor::dtype() const { return graph::type_of(*view().node.get()); }
Device Tensor::device() const { return graph::device_of(*view().node.get()); }

Tensor Tensor::to(Device device) const {
  if (device == this->device()) return *this;
  Tensor moved;
  if (size() == 0) {
    moved = zeros(shape(), dtype(), device);
  } else {
    const Tensor values = row_major_as(*this, dtype());
    const runtime::Region from =
        graph::stored_region(*values.view_.node.get(), values.view_.offset, size());
    moved = Tensor({graph::copy_to(device, dtype(), from), shape(), row_major_strides(shape())});
  }
  return Tape::track(
      std::move(moved),
      [](const Step& step, const Tensor& gradient, int) {
        return gradient.to(step.inputs[0].device());
      },
      *this);
}

void Tensor::read(DType type, void* destination) const {
  if (size() == 0) return;
  const Tensor values = row_major_as(*this, type);
  const runtime::Region region =
      graph::stored_region(*values.view_.node.get(), values.view_.offset, size());
  runtime::download(region, destination, region.bytes, &current_stream(device()));
}

void Tensor::require_one_element() const {
  if (size() != 1) fail("item: the tensor has shape {}, not one element; use to_vector", shape());
}

void Tensor::throw_no_value() {
  fail("a Tensor that holds no value was used; assign it one first");
}

void eval_replacing(std::span<const Tensor* const> tensors,
                    std::span<const Tensor* const> replaced) {
  std::vector<graph::Node*> nodes;
  nodes.reserve(tensors.size() + replaced.size());
  for (const std::span<const Tensor* const> list : {tensors, replaced}) {
    for (const Tensor* tensor : list) nodes.push_back(tensor->view().node.get());
  }
  std::span<graph::Node*> targets = std::span(nodes).first(tensors.size());
  const std::span<graph::Node*> expendable = std::span(nodes).subspan(tensors.size());
  const auto device_of = [](const graph::Node* node) { return graph::device_of(*node); };
  while (!targets.empty()) {
    const Device device = device_of(targets[0]);
    const auto is_here = [&](const graph::Node* node) { return device_of(node) == device; };
    // Nothing may be given up while a later device can still fail.
    if (std::ranges::all_of(targets, is_here)) return graph::evaluate(targets, expendable);
    const auto others = std::ranges::stable_partition(targets, is_here);
    graph::evaluate({targets.begin(), others.begin()});
    targets = others;
  }
}

void detail::eval(std::span<const Tensor* const> tensors) { eval_replacing(tensors, {}); }

}  // namespace kiln
