#include <algorithm>
#include <span>

#include "codegen/codegen.hpp"
#include "codegen/llvm_values.hpp"
#include "core/bits.hpp"

namespace kiln::codegen {
namespace {

using ir::Id;
using ir::Instruction;
using ir::Op;

/// Once its own short loops are unrolled. Rare branches do not count, so that checks change
/// nothing.
std::int64_t size_of_region(const ir::Kernel& kernel, std::span<const Id> region) {
  std::int64_t size = 0;
  for (const Id id : region) {
    const Instruction& each = kernel[id];
    if (each.op == Op::branch && each.immediate != 0) continue;
    const std::int64_t turns = std::min<std::int64_t>(kernel.turns(id).value_or(1), 1 << 10);
    size +=
        1 + turns * (size_of_region(kernel, each.body) + size_of_region(kernel, each.otherwise));
  }
  return std::min<std::int64_t>(size, 1 << 20);
}

/// Emits a kernel's control flow, as loops over blocks and subgroups, and as masks.
class LlvmEmitter {
 public:
  LlvmEmitter(const ir::Kernel& kernel, int lanes)
      : kernel_(kernel),
        subgroups_(ceil_div(kernel.block_threads, lanes)),
        values_(kernel, lanes),
        writer_(values_.writer) {}

  Source run() && {
    writer_.count_loop({"%first", DType::i32}, {"%last", DType::i32}, [&](const Reg& block) {
      values_.block = block;
      emit_for_block(kernel_.body);
    });
    const auto bypasses_caches = [](const Instruction& each) {
      return each.op == Op::store && each.immediate != 0;
    };
    if (std::ranges::any_of(kernel_.instructions, bypasses_caches))
      writer_.call("void", "llvm.x86.sse.sfence", {}, false);
    const std::string signature = fmt::format(
        "define void @{0}(ptr noalias %arguments, ptr noalias align 64 %shared, ptr noalias align "
        "64 %spill, "
        R"(i32 %first, i32 %last) nounwind "min-legal-vector-width"="{1}" "prefer-vector-width"="{1}")",
        entry_point, 32 * values_.lanes);
    return {writer_.finish(signature), values_.split.frame_bytes * subgroups_};
  }

 private:
  /// Runs the region for every thread of the block.
  void emit_for_block(std::span<const Id> region) {
    while (!region.empty()) {
      const auto cut =
          std::ranges::find_if(region, [&](Id id) { return values_.split.synchronizes[id]; });
      emit_segment({region.begin(), cut});
      if (cut == region.end()) return;
      // All threads agree on control that holds a barrier, so the first one decides.
      const auto first_thread = [&](int position) {
        return writer_.extract(values_.held(kernel_[*cut].operands[position]), LlvmWriter::i32(0));
      };
      const Instruction& control = kernel_[*cut];
      if (control.op == Op::branch) {
        writer_.if_else(
            first_thread(0), [&] { emit_for_block(control.body); },
            [&] { emit_for_block(control.otherwise); });
      } else if (control.op == Op::loop) {
        emit_loop(*cut, {first_thread(0), first_thread(1), first_thread(2)}, 0, {},
                  [&](const Mask&) { emit_for_block(control.body); });
      } else if (control.op == Op::repeat) {
        writer_.while_loop([&] { return first_thread(0); }, [&] { emit_for_block(control.body); });
      }
      region = {cut + 1, region.end()};
    }
  }

  void emit_segment(std::span<const Id> segment) {
    if (segment.empty()) return;
    const auto emit = [&](const Reg& subgroup) {
      values_.subgroup = subgroup;
      Mask live;
      if (kernel_.block_threads % values_.lanes != 0) {
        live = writer_.compare(
            "icmp slt",
            values_.expand(writer_.binary("mul", subgroup, LlvmWriter::i32(values_.lanes)), 1),
            LlvmWriter::i32(kernel_.block_threads));
      }
      emit_region(segment, live);
      values_.subgroup = LlvmWriter::i32(0);
    };
    if (subgroups_ == 1) return emit(LlvmWriter::i32(0));
    // Unrolled, a short segment's tests of the thread's index are decided, and its idle subgroups
    // go.
    constexpr std::int64_t most_instructions = 256;
    writer_.count_loop(LlvmWriter::i32(0), LlvmWriter::i32(subgroups_), emit,
                       size_of_region(kernel_, segment) * subgroups_ <= most_instructions);
  }

  /// `bounds` are the begin, the end and the step; the index has the lane stride `stride`.
  void emit_loop(Id id, const std::array<Reg, 3>& bounds, LaneStride stride, const Mask& mask,
                 const std::function<void(const Mask&)>& body) {
    const std::string slot = writer_.stack_slot(bounds[0].type());
    writer_.store(slot, bounds[0]);
    Reg index;
    Mask inside = mask;
    writer_.while_loop(
        [&] {
          index = writer_.load(slot, bounds[0]);
          Reg more = writer_.compare(is_signed_integer(index.element) ? "icmp slt" : "icmp ult",
                                     values_.expand(index, stride), bounds[1]);
          if (kernel_[id].operands.size() > bounds.size())
            more = writer_.both(more, values_.held(kernel_[id].operands.back()));
          return enter(more, mask, inside);
        },
        [&] {
          values_.define(id, {index});
          body(inside);
          writer_.store(slot, writer_.binary("add", index, bounds[2]));
        },
        should_unroll(id));
  }

  /// Whether any lane takes another turn of a loop; `inside` becomes those that do.
  Reg enter(const Reg& goes_on, const Mask& mask, Mask& inside) {
    if (goes_on.count == 1) return goes_on;
    inside = writer_.both(mask, goes_on);
    return writer_.any(inside);
  }

  bool should_unroll(Id loop) const {
    constexpr std::int64_t most_instructions = 512;
    const std::optional<std::int64_t> turns = kernel_.turns(loop);
    return kernel_.is_users && !values_.split.synchronizes[loop] && turns &&
           *turns <= most_instructions / (size_of_region(kernel_, kernel_[loop].body) + 2);
  }

  void emit_branch(const Instruction& branch, const Mask& mask) {
    const Id test = branch.operands[0];
    if (branch.immediate != 0) {
      const Mask inside = writer_.both(mask, values_.exact(test));
      return writer_.if_rarely(writer_.any(inside),
                               [&] { emit_region(branch.body, inside.count > 1 ? inside : mask); });
    }
    if (values_.strides[test] == 0) {
      return writer_.if_else(
          values_.held(test), [&] { emit_region(branch.body, mask); },
          [&] { emit_region(branch.otherwise, mask); });
    }
    // A region runs only with a lane active, which makes its uniform loads and stores safe.
    const auto emit_side = [&](const ir::Region& side, bool wanted) {
      const auto under_mask = [&] {
        const Reg condition = values_.exact(test);
        const Mask inside = writer_.both(
            mask, wanted ? condition
                         : emit_arithmetic(writer_, Op::bit_not, DType::boolean, {condition}));
        writer_.if_else(writer_.any(inside), [&] { emit_region(side, inside); });
      };
      if (side.empty()) return;
      const std::optional<Reg> all = kernel_.is_users && mask.name.empty()
                                         ? holds_for_all(values_, test, wanted)
                                         : std::nullopt;
      if (!all) return under_mask();
      writer_.if_else(
          *all, [&] { emit_region(side, {}); },
          [&] {
            const std::optional<Reg> none = holds_for_all(values_, test, !wanted);
            none ? writer_.if_else(
                       *none, [] {}, under_mask)
                 : under_mask();
          });
    };
    emit_side(branch.body, true);
    emit_side(branch.otherwise, false);
  }

  void emit_instruction(Id id, const Mask& mask) {
    const Instruction& instruction = kernel_[id];
    const std::vector<Id>& operands = instruction.operands;
    switch (instruction.op) {
      case Op::load:
      case Op::store:
      case Op::atomic:
      case Op::prefetch: return emit_access(values_, id, mask);
      case Op::variable: return values_.declare_variable(id);
      case Op::read: return values_.define(id, {values_.held(operands[0])});
      case Op::write: return values_.write(operands[0], operands[1], mask);
      case Op::shuffle:
      case Op::shuffle_xor:
      case Op::ballot: return values_.define(id, {emit_across_lanes(values_, instruction, mask)});
      case Op::fence: return writer_.statement("fence seq_cst");
      case Op::spill: return emit_spill(writer_);
      case Op::barrier: return;
      case Op::branch: return emit_branch(instruction, mask);
      case Op::repeat: {
        Mask inside = mask;
        return writer_.while_loop([&] { return enter(values_.held(operands[0]), mask, inside); },
                                  [&] { emit_region(instruction.body, inside); });
      }
      case Op::loop:
        return emit_loop(id,
                         {values_.in_form_of(id, operands[0]), values_.exact(operands[1]),
                          values_.exact(operands[2])},
                         values_.strides[id], mask,
                         [&](const Mask& inside) { emit_region(instruction.body, inside); });
      default:
        if (!values_.split.is_recomputed[id]) values_.define(id, {values_.compute(id)});
    }
  }

  void emit_region(std::span<const Id> region, const Mask& mask) {
    for (const Id id : region) emit_instruction(id, mask);
  }

  const ir::Kernel& kernel_;
  int subgroups_;
  LlvmValues values_;
  LlvmWriter& writer_;
};

}  // namespace

Source generate_llvm(const ir::Kernel& kernel, const ir::Target& target) {
  return LlvmEmitter(kernel, target.subgroup_size).run();
}

}  // namespace kiln::codegen
