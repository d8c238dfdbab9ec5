#pragma once

#include <array>
#include <cstdint>
#include <utility>

#include "kiln/core/shape.hpp"

namespace kiln::graph {

struct Node;

/// A counted reference to a node of the lazy graph, held from outside the graph.
class Handle {
 public:
  Handle() = default;
  /// Takes over a count that the caller has already added.
  explicit Handle(Node* node) : node_(node) {}
  Handle(const Handle& other) : node_(other.node_) {
    if (node_ != nullptr) retain(node_);
  }
  Handle(Handle&& other) noexcept : node_(std::exchange(other.node_, nullptr)) {}
  Handle& operator=(Handle other) noexcept {
    std::swap(node_, other.node_);
    return *this;
  }
  ~Handle() {
    if (node_ != nullptr) release(node_);
  }

  Node* get() const { return node_; }
  Node* operator->() const { return node_; }

 private:
  static void retain(Node* node) noexcept;
  static void release(Node* node) noexcept;

  Node* node_ = nullptr;
};

using Strides = std::array<std::int64_t, max_rank>;

/// A strided window on the row-major elements of a node, whether they are stored yet or not.
struct View {
  Handle node;
  Shape shape;
  Strides strides{};
  std::int64_t offset = 0;
};

}  // namespace kiln::graph
