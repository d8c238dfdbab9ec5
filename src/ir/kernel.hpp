#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "ir/ops.hpp"
#include "kiln/core/dtype.hpp"

namespace kiln::ir {

/// The position of an instruction in `Kernel::instructions`, and the name of its result.
using Id = std::int32_t;

/// Instructions that run in order. Their results are visible to the end of the region.
using Region = std::vector<Id>;

struct Instruction {
  Op op = Op::constant;
  DType type = DType::boolean;
  std::vector<Id> operands;
  std::uint64_t immediate = 0;
  /// Adjacent elements that a load or store moves at once. The address must be aligned to them all.
  int width = 1;
  Region body;       ///< Of a loop or a branch.
  Region otherwise;  ///< Of a branch.
};

/// Each is passed as one 64-bit word: an address, or the bits of a value.
struct Parameter {
  DType type;
  bool is_buffer;
};

/// Describes to Hopper's copy engine a stack of matrices of 16-bit elements, which it moves in
/// square boxes. The launch builds it from the parameters at these positions.
struct TensorMap {
  static constexpr int box = 64;
  /// Matrices may start at any multiple of so many elements.
  static constexpr int step = 8;

  int buffer;
  int row_length;
  int rows;
  int pitch;
  int steps;  ///< More than the last matrix's start, in steps.
};

struct LocalArray {
  DType type;
  int count;
};

/// What each thread of a one-dimensional grid of blocks runs. Leaves belong to no region, and are
/// visible everywhere.
struct Kernel {
  std::string name;  ///< For people: it reaches neither the generated source nor a cache key.
  int block_threads = 1;
  int shared_bytes = 0;
  std::vector<Parameter> parameters;
  std::vector<TensorMap> tensor_maps;
  std::vector<std::string> ptx;
  /// Consecutive blocks that run together, and can reach each other's shared memory.
  int cluster_blocks = 1;
  /// Above zero: so many blocks must fit on a multiprocessor, which fixes a thread's registers.
  int resident_blocks = 0;
  std::vector<LocalArray> locals;
  /// The bytes of each.
  std::vector<std::string> tables;
  /// Written as for a GPU's compiler, which is expected to unroll loops and to find vectors.
  bool is_users = false;
  std::vector<Instruction> instructions;
  Region body;
  /// Under `KILN_DUMP`: the name of each pass, and the text of the kernel after it.
  std::vector<std::pair<std::string, std::string>> history;

  const Instruction& operator[](Id id) const { return instructions[id]; }
  Id add(Instruction instruction);
  /// A copy with no instructions, for a pass to fill.
  Kernel declaration() const;

  /// The value of an integer or bool constant.
  std::optional<std::int64_t> integer_constant(Id id) const;
  /// At most how often a loop with constant bounds runs.
  std::optional<std::int64_t> turns(Id loop) const;
};

/// Throws `InternalError`, naming the instruction, unless types, scopes and operands are all sound.
void verify(const Kernel& kernel);

std::string print(const Kernel& kernel);

}  // namespace kiln::ir
