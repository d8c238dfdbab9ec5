#pragma once

#include <functional>
#include <map>
#include <memory>
#include <span>
#include <tuple>
#include <vector>

#include "ir/kernel.hpp"
#include "ir/target.hpp"
#include "kernels/fusion.hpp"
#include "lang/statements.hpp"

namespace kiln::kernels {

/// Where a kernel's argument comes from on each run.
struct Binding {
  enum class Kind : std::uint8_t { size, scalar, buffer };

  Kind kind;
  int source;  ///< The scalar or the buffer.
  int slot;    ///< In the size program: the size, or the byte offset into the buffer.
};

/// Declares the parameters of the kernel being traced as its body asks for them.
class Arguments {
 public:
  lang::Value size(const Size& size, DType type);
  /// An i64 parameter, even for a literal.
  lang::Value parameter(const Size& size);
  lang::Value scalar(int source, DType type);
  lang::Array buffer(BufferId id, DType type, const Size& offset);

  const std::vector<Binding>& bindings() const { return bindings_; }

 private:
  using Key = std::tuple<Binding::Kind, int, int, DType>;

  lang::Value value(const Binding& binding, DType type);

  std::vector<Binding> bindings_;
  std::map<Key, lang::Value> values_;
  std::map<Key, lang::Array> arrays_;
};

struct Frame;

/// A fusion with its schedule: a grid of blocks, and what each does.
struct Stage {
  const char* name;
  Fusion fusion;
  int block_threads;
  Size blocks;
  std::function<void(const Frame& frame, const lang::Value& block)> body;
  /// Whether it shares a launch with other stages. One that seldom has anything to do always can.
  enum class Company : std::uint8_t { if_small, always, never } company = Company::if_small;
  /// It has the stores of the stage before it, and the data decides which of the two does them.
  /// Neither shares a launch.
  bool is_alternative = false;
  /// If not empty, the stage has no body: it passes these to a user's kernel or, if `call` is null,
  /// to the vendor's product.
  std::vector<Binding> ready_arguments;
  const CallFunction* call = nullptr;
  Size call_work;
};

/// `stage` on a grid of at most `most` blocks, which loop over its own.
Stage on_fewer_blocks(Stage stage, const Size& most);

/// Gives a new buffer of so many bytes, which lives until the last stage that reads it.
using AllocateScratch = std::function<BufferId(const Size& bytes)>;

/// The stages that carry out `fusion`, to be run in order.
std::vector<Stage> schedule(Fusion fusion, const ir::Target& target,
                            const AllocateScratch& allocate);

/// Whether one block should do a row's reductions and then go over the row again, as in a softmax.
/// If not, the row is better split between blocks, and what needs its result goes in a later
/// kernel.
bool can_revisit_rows(const Sizes& shape, unsigned reduced_axes, const ir::Target& target);

/// Whether the stage leaves so much of the device idle that it should share a launch with others.
bool is_small(const Stage& stage, const ir::Target& target);

/// At least as many bytes as the stage's arguments take.
int parameter_bytes(const Stage& stage);

struct TracedKernel {
  ir::Kernel kernel;
  std::vector<Binding> bindings;
  Size blocks;
  Size work;  ///< Roughly, in elementary operations.
};

/// One kernel that runs independent stages of one block size side by side.
TracedKernel trace_stages(std::span<const Stage* const> stages, const ir::Target& target);

}  // namespace kiln::kernels
