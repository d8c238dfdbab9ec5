#pragma once

#include <cstdint>
#include <functional>
#include <set>
#include <string>
#include <vector>

#include "core/fail.hpp"
#include "ir/kernel.hpp"

namespace kiln::codegen {

/// An LLVM register or constant: a scalar, or a vector of `count` elements.
struct Reg {
  std::string name;
  DType element = DType::boolean;
  int count = 1;

  std::string type() const;
  /// As intrinsics spell the type, such as `v16f32`.
  std::string suffix() const;
  /// The type and the name.
  std::string typed() const { return type() + " " + name; }
};

/// The lanes that an access or a region applies to: a bool scalar or vector, or all if unnamed.
using Mask = Reg;

/// Writes the text of one LLVM function.
class LlvmWriter {
 public:
  explicit LlvmWriter(int lanes) : lanes_(lanes) {}

  int lanes() const { return lanes_; }

  template <class... Args>
  void statement(fmt::format_string<Args...> format, Args&&... args) {
    body_.append("  ").append(fmt::format(format, std::forward<Args>(args)...)) += '\n';
  }
  /// Appends an instruction, and returns the name of its result.
  template <class... Args>
  std::string assign(fmt::format_string<Args...> format, Args&&... args) {
    std::string name = fresh("%r");
    statement("{} = {}", name, fmt::format(format, std::forward<Args>(args)...));
    return name;
  }
  std::string fresh(const char* prefix) { return prefix + std::to_string(next_name_++); }
  std::string stack_slot(std::string_view type);
  /// Declares constant bytes, and returns their address.
  std::string constant_table(std::string_view bytes);
  /// Declares and calls a function; `arguments` are each a type, a space and a value.
  std::string call(const std::string& result_type, const std::string& function,
                   const std::vector<std::pair<std::string, std::string>>& arguments,
                   bool is_pure = true);

  void if_else(const Reg& condition, const std::function<void()>& then,
               const std::function<void()>& otherwise = {});
  void if_rarely(const Reg& condition, const std::function<void()>& then);
  /// Repeats `body` while `condition` gives true.
  void while_loop(const std::function<Reg()>& condition, const std::function<void()>& body,
                  bool unrolls = false);
  void count_loop(const Reg& first, const Reg& last, const std::function<void(const Reg&)>& body,
                  bool unrolls = false);

  /// `form` is an unnamed register of the type to load.
  Reg load(const std::string& address, Reg form);
  void store(const std::string& address, const Reg& value);

  static Reg constant(DType type, std::uint64_t bits);
  static Reg i32(int value) { return constant(DType::i32, value); }
  /// A vector with `element(i)` at position `i`.
  static Reg sequence(DType type, int count, const std::function<std::int64_t(int)>& element);
  /// `value` as a vector of one element for each lane.
  Reg widen(const Reg& value);
  Reg shuffle(const Reg& a, const Reg& b, int count,
              const std::function<std::int64_t(int)>& source);
  Reg extract(const Reg& vector, const Reg& position);
  Reg convert(const char* instruction, const Reg& value, DType to);
  /// These widen a scalar operand if another is a vector.
  Reg binary(std::string_view instruction, const Reg& a, const Reg& b);
  Reg compare(std::string_view instruction, const Reg& a, const Reg& b);
  Reg select(const Reg& condition, const Reg& a, const Reg& b);

  Mask both(const Mask& a, const Mask& b);
  /// The mask as an integer of one bit for each lane.
  Reg mask_bits(const Mask& mask);
  Reg any(const Mask& mask);

  /// The whole module, given the text before the function's opening brace.
  std::string finish(const std::string& signature) const;

 private:
  void label(const std::string& name) { body_ += name + ":\n"; }

  int lanes_;
  int next_name_ = 0;
  std::string stack_slots_;
  std::string body_;
  std::set<std::string> declarations_;
  int next_metadata_ = 3;
};

/// A pure arithmetic instruction, on operands that are all scalars or all vectors.
Reg emit_arithmetic(LlvmWriter& writer, ir::Op op, DType type, const std::vector<Reg>& operands);
/// The same for `ir::approximate`.
Reg emit_approximation(LlvmWriter& writer, ir::Op op, const std::vector<Reg>& operands);

/// Where the lanes of a subgroup load or store.
struct Access {
  std::string array;
  DType type;
  int width;
  /// The first lane's index, if the lanes are at one place or `pitch` apart; else every lane's.
  Reg index;
  /// Zero, or at least the width and so small that one vector covers all the lanes.
  int pitch;
  Mask mask;
};

/// One register for each of the `width` components.
std::vector<Reg> emit_load(LlvmWriter& writer, const Access& access);
void emit_store(LlvmWriter& writer, const Access& access, const std::vector<Reg>& components,
                bool bypass_caches);
void emit_prefetch(LlvmWriter& writer, const Access& access);
/// `operands` are the value, and what a compare-exchange expects. Memory that `is_one_threads` on
/// the host, as a block's shared memory is, needs no locked instruction.
Reg emit_atomic(LlvmWriter& writer, const Access& access, ir::Atomic operation,
                const std::vector<Reg>& operands, bool is_one_threads);
void emit_spill(LlvmWriter& writer);

}  // namespace kiln::codegen
