#include <algorithm>
#include <span>

#include "codegen/barrier_split.hpp"
#include "codegen/codegen.hpp"
#include "codegen/lane_analysis.hpp"
#include "codegen/llvm_writer.hpp"
#include "core/bits.hpp"

namespace kiln::codegen {
namespace {

using ir::Id;
using ir::Instruction;
using ir::Op;

Reg i32(int value) { return LlvmWriter::constant(DType::i32, value); }

/// A uniform or strided value is held as its first lane, and a varying one as a vector.
class LlvmEmitter {
 public:
  LlvmEmitter(const ir::Kernel& kernel, int lanes)
      : kernel_(kernel),
        lanes_(lanes),
        subgroups_(ceil_div(kernel.block_threads, lanes)),
        strides_(analyze_lanes(kernel)),
        split_(split_at_barriers(kernel, lanes)),
        writer_(lanes),
        results_(strides_.size()),
        slots_(strides_.size()) {}

  Source run() && {
    load_arguments();
    writer_.count_loop({"%first", DType::i32}, {"%last", DType::i32}, [&](const Reg& block) {
      block_ = block;
      emit_for_block(kernel_.body);
    });
    if (bypassed_caches_) writer_.call("void", "llvm.x86.sse.sfence", {}, false);
    const std::string signature = fmt::format(
        "define void @{0}(ptr noalias %arguments, ptr noalias align 64 %shared, ptr noalias align "
        "64 %spill, "
        R"(i32 %first, i32 %last) nounwind "min-legal-vector-width"="{1}" "prefer-vector-width"="{1}")",
        entry_point, 32 * lanes_);
    return {writer_.finish(signature), split_.frame_bytes * subgroups_};
  }

 private:
  void load_arguments() {
    for (const auto [type, is_buffer] : kernel_.parameters) {
      const std::string address =
          writer_.assign("getelementptr i64, ptr %arguments, i32 {}", arguments_.size());
      arguments_.push_back(
          {writer_.assign("load {}, ptr {}", is_buffer ? "ptr" : Reg{"", type}.type(), address),
           type});
    }
  }

  /// An unnamed register of the form in which `id` is held.
  Reg form_of(Id id) const { return {"", kernel_[id].type, strides_[id] ? 1 : lanes_}; }

  /// The memory of a variable, or of a value that lives across a barrier.
  std::string address_of(Id id, int component = 0) {
    const std::optional<std::size_t> offset = split_.spill_offset[id];
    if (!offset) return slots_[id];
    const std::string frame = writer_.assign("getelementptr [{} x i8], ptr %spill, {}",
                                             split_.frame_bytes, subgroup_.typed());
    return writer_.assign(
        "getelementptr i8, ptr {}, i64 {}", frame,
        *offset + static_cast<std::size_t>(component * lanes_ * size_of(kernel_[id].type)));
  }

  Reg load_from(const std::string& address, Reg form) {
    form.name = writer_.assign("load {}, ptr {}, align 1", form.type(), address);
    return form;
  }

  void store_to(const std::string& address, const Reg& value) {
    writer_.statement("store {}, ptr {}, align 1", value.typed(), address);
  }

  Reg held(Id id, int component = 0) {
    const Instruction& value = kernel_[id];
    switch (value.op) {
      case Op::constant: return LlvmWriter::constant(value.type, value.immediate);
      case Op::parameter:
      case Op::buffer: return arguments_[value.immediate];
      case Op::shared:
        return {writer_.assign("getelementptr i8, ptr %shared, i64 {}", value.immediate),
                value.type};
      case Op::block_index: return block_;
      case Op::thread_index: return writer_.binary("mul", subgroup_, i32(lanes_));
      case Op::subgroup_index: return subgroup_;
      case Op::lane_index: return i32(0);
      default:
        return split_.spill_offset[id] ? load_from(address_of(id, component), form_of(id))
                                       : results_[id][component];
    }
  }

  /// A scalar if the value is uniform, and otherwise the vector of its lanes.
  Reg expand(const Reg& value, LaneStride stride) {
    if (stride.value_or(0) == 0) return value;
    return writer_.binary(
        "add", value,
        LlvmWriter::sequence(value.element, lanes_,
                             [step = stride.value_or(0)](int lane) { return lane * step; }));
  }
  Reg exact(Id id) { return expand(held(id), strides_[id]); }
  /// `id` in the form in which `user` is held.
  Reg in_form_of(Id user, Id id) { return strides_[user] ? held(id) : writer_.widen(exact(id)); }

  void define(Id id, std::vector<Reg> components) {
    for (int c = 0; c < std::ssize(components); ++c) {
      if (!strides_[id]) components[c] = writer_.widen(components[c]);
      if (split_.spill_offset[id]) store_to(address_of(id, c), components[c]);
    }
    results_[id] = std::move(components);
  }

  /// Runs the region for every thread of the block.
  void emit_for_block(std::span<const Id> region) {
    while (!region.empty()) {
      const auto cut = std::ranges::find_if(region, [&](Id id) { return split_.synchronizes[id]; });
      emit_segment({region.begin(), cut});
      if (cut == region.end()) return;
      // All threads agree on control that holds a barrier, so the first one decides.
      const auto first_thread = [&](int position) {
        return writer_.extract(held(kernel_[*cut].operands[position]), i32(0));
      };
      const Instruction& control = kernel_[*cut];
      if (control.op == Op::branch) {
        writer_.if_else(
            first_thread(0), [&] { emit_for_block(control.body); },
            [&] { emit_for_block(control.otherwise); });
      } else if (control.op == Op::loop) {
        emit_loop(*cut, {first_thread(0), first_thread(1), first_thread(2)}, 0, {},
                  [&](const Mask&) { emit_for_block(control.body); });
      }
      region = {cut + 1, region.end()};
    }
  }

  void emit_segment(std::span<const Id> segment) {
    if (segment.empty()) return;
    const auto emit = [&](const Reg& subgroup) {
      subgroup_ = subgroup;
      Mask live;
      if (kernel_.block_threads % lanes_ != 0) {
        live = writer_.compare("icmp slt", expand(writer_.binary("mul", subgroup, i32(lanes_)), 1),
                               i32(kernel_.block_threads));
      }
      emit_region(segment, live);
      subgroup_ = i32(0);
    };
    subgroups_ == 1 ? emit(i32(0)) : writer_.count_loop(i32(0), i32(subgroups_), emit);
  }

  /// `bounds` are the begin, the end and the step; the index has the lane stride `stride`.
  void emit_loop(Id id, const std::array<Reg, 3>& bounds, LaneStride stride, const Mask& mask,
                 const std::function<void(const Mask&)>& body) {
    const std::string slot = writer_.stack_slot(bounds[0].type());
    store_to(slot, bounds[0]);
    Reg index;
    Mask inside = mask;
    writer_.while_loop(
        [&] {
          index = load_from(slot, bounds[0]);
          Reg more = writer_.compare(is_signed_integer(index.element) ? "icmp slt" : "icmp ult",
                                     expand(index, stride), bounds[1]);
          if (more.count == 1) return more;
          inside = writer_.both(mask, more);
          return writer_.any(inside);
        },
        [&] {
          define(id, {index});
          body(inside);
          store_to(slot, writer_.binary("add", index, bounds[2]));
        });
  }

  void emit_branch(const Instruction& branch, const Mask& mask) {
    const Reg condition = exact(branch.operands[0]);
    if (condition.count == 1) {
      return writer_.if_else(
          condition, [&] { emit_region(branch.body, mask); },
          [&] { emit_region(branch.otherwise, mask); });
    }
    // A region runs only with a lane active, which makes its uniform loads and stores safe.
    const auto emit_side = [&](const ir::Region& side, const Reg& taken) {
      const Mask inside = writer_.both(mask, taken);
      writer_.if_else(writer_.any(inside), [&] { emit_region(side, inside); });
    };
    emit_side(branch.body, condition);
    if (!branch.otherwise.empty())
      emit_side(branch.otherwise,
                emit_arithmetic(writer_, Op::bit_not, DType::boolean, {condition}));
  }

  Access access_of(const Instruction& instruction, const Mask& mask) {
    const Id index = instruction.operands[1];
    const bool consecutive = strides_[index] == instruction.width;
    Access access{held(instruction.operands[0]).name, instruction.type, instruction.width,
                  consecutive ? held(index) : exact(index), consecutive};
    if (instruction.op == Op::prefetch) return access;
    if (kernel_.integer_constant(instruction.operands[2]) != 1)
      access.mask = exact(instruction.operands[2]);
    const bool is_uniform_load =
        instruction.op == Op::load && strides_[index] == 0 && access.mask.count == 1;
    if (!is_uniform_load) access.mask = writer_.both(mask, access.mask);
    return access;
  }

  Reg shuffle(const Instruction& instruction) {
    Reg value = exact(instruction.operands[0]);
    if (value.count == 1) return value;
    if (instruction.op == Op::shuffle_xor) {
      return writer_.shuffle(value, value, lanes_, [&](int lane) {
        return (lane ^ static_cast<int>(instruction.immediate)) % lanes_;
      });
    }
    const Reg source = writer_.binary("and", exact(instruction.operands[1]), i32(lanes_ - 1));
    if (source.count == 1) return writer_.extract(value, source);
    Reg result{"poison", value.element, lanes_};
    for (int lane = 0; lane < lanes_; ++lane) {
      const Reg element = writer_.extract(value, writer_.extract(source, i32(lane)));
      result.name =
          writer_.assign("insertelement {}, {}, i32 {}", result.typed(), element.typed(), lane);
    }
    return result;
  }

  void emit_instruction(Id id, const Mask& mask) {
    const Instruction& instruction = kernel_[id];
    const std::vector<Id>& operands = instruction.operands;
    std::vector<Reg> values;
    switch (instruction.op) {
      case Op::extract:
        return define(id, {held(operands[0], static_cast<int>(instruction.immediate))});
      case Op::load: return define(id, emit_load(writer_, access_of(instruction, mask)));
      case Op::store:
        for (const Id component : std::span(operands).subspan(3))
          values.push_back(exact(component));
        bypassed_caches_ = bypassed_caches_ || instruction.immediate != 0;
        return emit_store(writer_, access_of(instruction, mask), values,
                          instruction.immediate != 0);
      case Op::prefetch: return emit_prefetch(writer_, access_of(instruction, mask));
      case Op::variable: {
        slots_[id] = writer_.stack_slot(form_of(id).type());
        const Reg value = in_form_of(id, operands[0]);
        return store_to(address_of(id), value);
      }
      case Op::read: return define(id, {load_from(address_of(operands[0]), form_of(id))});
      case Op::write: {
        const std::string address = address_of(operands[0]);
        Reg value = in_form_of(operands[0], operands[1]);
        if (value.count > 1 && !mask.name.empty())
          value = writer_.select(mask, value, load_from(address, value));
        return store_to(address, value);
      }
      case Op::shuffle:
      case Op::shuffle_xor: return define(id, {shuffle(instruction)});
      case Op::spill: return emit_spill(writer_);
      case Op::barrier: return;
      case Op::branch: return emit_branch(instruction, mask);
      case Op::loop:
        return emit_loop(id, {in_form_of(id, operands[0]), exact(operands[1]), exact(operands[2])},
                         strides_[id], mask,
                         [&](const Mask& inside) { emit_region(instruction.body, inside); });
      default:
        for (const Id operand : operands) values.push_back(in_form_of(id, operand));
        return define(id, {emit_arithmetic(writer_, instruction.op, instruction.type, values)});
    }
  }

  void emit_region(std::span<const Id> region, const Mask& mask) {
    for (const Id id : region) emit_instruction(id, mask);
  }

  const ir::Kernel& kernel_;
  int lanes_;
  int subgroups_;
  std::vector<LaneStride> strides_;
  BarrierSplit split_;
  LlvmWriter writer_;
  std::vector<Reg> arguments_;
  std::vector<std::vector<Reg>> results_;
  std::vector<std::string> slots_;
  Reg block_;
  Reg subgroup_ = i32(0);
  bool bypassed_caches_ = false;
};

}  // namespace

Source generate_llvm(const ir::Kernel& kernel, const ir::Target& target) {
  return LlvmEmitter(kernel, target.subgroup_size).run();
}

}  // namespace kiln::codegen
