#pragma once

#include <cstdint>
#include <span>

#include "kernels/function.hpp"
#include "kiln/core/matmul_options.hpp"
#include "kiln/graph/view.hpp"
#include "kiln/runtime/span.hpp"

// The lazy graph, as the tensor layer sees it. Callers have checked shapes, types and devices.
namespace kiln::graph {

enum class Kind : std::uint8_t {
  stored,    ///< Its elements are in memory.
  scalar,    ///< One value, passed to kernels as an argument.
  position,  ///< 0, 1, 2, ... as i64.
  apply,     ///< `function` of the inputs.
  check,     ///< An i64 index, which is an error unless it is in `[0, extent)`.
  gather,    ///< The first input's element, moved by `stride` times the second.
  reduce,    ///< `reduction` along `axes`.
  matmul,    ///< `[..., m, extent]` times `[..., extent, n]`.
  scatter,   ///< Sums the first input into `extent` places along `axes`, chosen by the second.
  argument,  ///< One of a user's kernel, by its `role`. Its last input is the next, if there is
             ///< one.
  /// Output number `output` of the `CallFunction` whose first argument is the input, run on
  /// `stride` blocks with `extent` work.
  call,
};

enum class Role : std::uint8_t {
  word,    ///< The first input, a scalar.
  input,   ///< The first input's address.
  output,  ///< These two have `extent` elements.
  zeroed_output,
  fault,
  prints,
};

struct Operation {
  Kind kind;
  DType type;
  kernels::Reduction reduction = kernels::Reduction::sum;
  std::uint8_t axes = 0;  ///< A bit for each.
  const kernels::Function* function = nullptr;
  std::int64_t extent = 0;
  std::int64_t stride = 0;
  MatmulOptions matmul;
  Role role = Role::word;
  std::uint16_t output = 0;
};

/// A view, which broadcasts to the operation's domain; or else a scalar.
struct Input {
  const View* view = nullptr;
  DType type = DType::f32;
  std::uint64_t bits = 0;
};

/// Adds a node that does `operation` over `domain`, which is not empty, and has `count` elements.
/// Past the bounds on pending work it evaluates some first.
Handle record(Device device, const Operation& operation, const Shape& domain, std::int64_t count,
              std::span<const Input> inputs);

/// A node that holds a copy of `count` elements.
Handle upload(Device device, DType type, std::int64_t count, const void* values);

/// The same from another device's memory, which is not empty.
Handle copy_to(Device device, DType type, runtime::Region from);

/// Queues the work that stores `targets`, which are on one device. The caller promises to drop one
/// handle to each of `expendable` if this succeeds, so their memory may be reused.
void evaluate(std::span<Node* const> targets, std::span<Node* const> expendable = {});

/// Evaluates `node`, and gives `count` of its elements from `first`. Throws `IndexError` if it
/// depends on an index that was out of range.
runtime::Region stored_region(Node& node, std::int64_t first, std::int64_t count);

/// Stores a new map's result in `to`.
void evaluate_into(Node& node, runtime::Region to);

/// A node on `region`, which is not empty. The caller fills in the view's shape and strides.
View share(runtime::Region region, DType type);
/// From now on, whoever writes to the block first queues the pending nodes that read it.
void share_for_writing(runtime::Block& block);

struct Signature;

/// What evaluating `targets` would plan. Nothing is evaluated.
Signature signature_of(std::span<Node* const> targets);

DType type_of(const Node& node);
Device device_of(const Node& node);
std::int64_t count_of(const Node& node);

}  // namespace kiln::graph
