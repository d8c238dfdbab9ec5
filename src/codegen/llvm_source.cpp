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
        strides_(analyze_lanes(kernel, lanes)),
        split_(split_at_barriers(kernel, lanes)),
        writer_(lanes),
        results_(strides_.size()),
        slots_(strides_.size()) {}

  Source run() && {
    load_arguments();
    for (const std::string& table : kernel_.tables)
      tables_.push_back(writer_.constant_table(table));
    for (std::size_t i = 0; i < kernel_.locals.size(); ++i) {
      const auto [type, count] = kernel_.locals[i];
      locals_.push_back(split_.local_offset[i] ? ""
                                               : writer_.stack_slot(fmt::format(
                                                     "[{} x i8]", count * size_of(type) * lanes_)));
    }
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
    return offset ? in_frame(*offset + static_cast<std::size_t>(component * lanes_ *
                                                                size_of(kernel_[id].type)))
                  : slots_[id];
  }

  std::string in_frame(std::size_t offset) {
    const std::string frame = writer_.assign("getelementptr [{} x i8], ptr %spill, {}",
                                             split_.frame_bytes, subgroup_.typed());
    return writer_.assign("getelementptr i8, ptr {}, i64 {}", frame, offset);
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
      case Op::table: return {tables_[value.immediate], value.type};
      case Op::local: {
        const std::optional<std::size_t> offset = split_.local_offset[value.immediate];
        return {offset ? in_frame(*offset) : locals_[value.immediate], value.type};
      }
      case Op::variable: return load_from(address_of(id), form_of(id));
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
      } else if (control.op == Op::repeat) {
        writer_.while_loop([&] { return first_thread(0); }, [&] { emit_for_block(control.body); });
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
          if (kernel_[id].operands.size() > bounds.size())
            more = writer_.both(more, held(kernel_[id].operands.back()));
          return enter(more, mask, inside);
        },
        [&] {
          define(id, {index});
          body(inside);
          store_to(slot, writer_.binary("add", index, bounds[2]));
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
    return kernel_.is_users && !split_.synchronizes[loop] &&
           std::min(kernel_.turns(loop).value_or(most_instructions), most_instructions) *
                   (size_of_region(kernel_[loop].body) + 2) <=
               most_instructions;
  }

  std::int64_t size_of_region(const ir::Region& region) const {
    std::int64_t size = 0;
    for (const Id id : region) {
      const Instruction& each = kernel_[id];
      // A rare branch counts for little, so that checks do not change what is unrolled.
      if (each.op == Op::branch && each.immediate != 0) continue;
      size += 1 + std::min<std::int64_t>(kernel_.turns(id).value_or(1), 1 << 10) *
                      (size_of_region(each.body) + size_of_region(each.otherwise));
    }
    return size;
  }

  /// For a condition that changes at most once across the lanes, or several such that must all
  /// hold: whether all lanes have `wanted`, from the two ends alone.
  std::optional<Reg> holds_for_all(Id id, bool wanted) {
    const Instruction& test = kernel_[id];
    const auto as_wanted = [&](const Reg& value) {
      return wanted ? value : emit_arithmetic(writer_, Op::bit_not, DType::boolean, {value});
    };
    if (strides_[id] == 0) return as_wanted(held(id));
    if (split_.spill_offset[id]) return std::nullopt;
    if (test.op == Op::bit_not) return holds_for_all(test.operands[0], !wanted);
    if (test.op == (wanted ? Op::bit_and : Op::bit_or)) {
      const std::optional<Reg> left = holds_for_all(test.operands[0], wanted);
      const std::optional<Reg> right =
          left ? holds_for_all(test.operands[1], wanted) : std::nullopt;
      return right ? std::optional(writer_.both(*left, *right)) : std::nullopt;
    }
    if ((test.op != Op::lt && test.op != Op::le) || !strides_[test.operands[0]] ||
        !strides_[test.operands[1]])
      return std::nullopt;
    const bool rises = *strides_[test.operands[0]] > *strides_[test.operands[1]];
    const auto at_worst_lane = [&](Id side) {
      return writer_.binary(
          "add", held(side),
          LlvmWriter::constant(kernel_[side].type,
                               rises == wanted ? *strides_[side] * (lanes_ - 1) : 0));
    };
    return as_wanted(
        emit_arithmetic(writer_, test.op, DType::boolean,
                        {at_worst_lane(test.operands[0]), at_worst_lane(test.operands[1])}));
  }

  void emit_branch(const Instruction& branch, const Mask& mask) {
    const Id test = branch.operands[0];
    if (branch.immediate != 0) {
      const Mask inside = writer_.both(mask, exact(test));
      return writer_.if_rarely(writer_.any(inside),
                               [&] { emit_region(branch.body, inside.count > 1 ? inside : mask); });
    }
    if (strides_[test] == 0) {
      return writer_.if_else(
          held(test), [&] { emit_region(branch.body, mask); },
          [&] { emit_region(branch.otherwise, mask); });
    }
    // A region runs only with a lane active, which makes its uniform loads and stores safe.
    const auto emit_side = [&](const ir::Region& side, bool wanted) {
      const auto under_mask = [&] {
        const Reg condition = exact(test);
        const Mask inside = writer_.both(
            mask, wanted ? condition
                         : emit_arithmetic(writer_, Op::bit_not, DType::boolean, {condition}));
        writer_.if_else(writer_.any(inside), [&] { emit_region(side, inside); });
      };
      if (side.empty()) return;
      const std::optional<Reg> all =
          kernel_.is_users && mask.name.empty() ? holds_for_all(test, wanted) : std::nullopt;
      if (!all) return under_mask();
      writer_.if_else(
          *all, [&] { emit_region(side, {}); },
          [&] {
            const std::optional<Reg> none = holds_for_all(test, !wanted);
            none ? writer_.if_else(
                       *none, [] {}, under_mask)
                 : under_mask();
          });
    };
    emit_side(branch.body, true);
    emit_side(branch.otherwise, false);
  }

  /// An index that is made from the lane's position alone, as by clamping it, is mostly
  /// consecutive.
  bool may_be_consecutive(Id id, int depth = 0) const {
    if (strides_[id]) return *strides_[id] == 0 || *strides_[id] == 1;
    const Instruction& value = kernel_[id];
    if (value.op == Op::read || value.op == Op::loop) return true;
    const auto recurses = [&](Id operand) {
      return kernel_[operand].type == DType::boolean || may_be_consecutive(operand, depth + 1);
    };
    return depth < 8 && is_pure(value.op) && is_integer(value.type) &&
           std::ranges::all_of(value.operands, recurses);
  }

  /// Runs `access` as it is, or as a vector if its lanes turn out to be adjacent.
  void try_as_vector(const Instruction& instruction, const Access& access,
                     const std::function<void(const Access&)>& run) {
    const Id index = instruction.operands[1];
    if (!kernel_.is_users || strides_[index] || access.width > 1 || !may_be_consecutive(index))
      return run(access);
    Access vector = access;
    vector.index = writer_.extract(access.index, i32(0));
    vector.pitch = 1;
    const Reg strays = writer_.compare("icmp ne", access.index, expand(vector.index, 1));
    writer_.if_else(
        writer_.any(writer_.both(access.mask, strays)), [&] { run(access); }, [&] { run(vector); });
  }

  std::vector<Reg> load(const Instruction& instruction, const Mask& mask) {
    const Access access = access_of(instruction, mask);
    if (!kernel_.is_users || strides_[instruction.operands[1]] || access.width > 1)
      return emit_load(writer_, access);
    const Reg form{"", access.type, lanes_};
    const std::string slot = writer_.stack_slot(form.type());
    try_as_vector(instruction, access,
                  [&](const Access& way) { store_to(slot, emit_load(writer_, way)[0]); });
    return {load_from(slot, form)};
  }

  Access access_of(const Instruction& instruction, const Mask& mask) {
    const Id index = instruction.operands[1];
    const std::int64_t stride = strides_[index].value_or(0);
    const bool is_vector =
        instruction.op != Op::atomic && stride >= instruction.width &&
        stride <= (kernel_.is_users ? std::max(8, instruction.width) : instruction.width);
    Access access{held(instruction.operands[0]).name, instruction.type, instruction.width,
                  is_vector ? held(index) : exact(index), is_vector ? static_cast<int>(stride) : 0};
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
      case Op::load: return define(id, load(instruction, mask));
      case Op::store:
      case Op::atomic:
        for (const Id component : std::span(operands).subspan(3))
          values.push_back(exact(component));
        if (instruction.op == Op::atomic) {
          return define(id, {emit_atomic(writer_, access_of(instruction, mask),
                                         static_cast<ir::Atomic>(instruction.immediate), values,
                                         kernel_[operands[0]].op == Op::shared)});
        }
        bypassed_caches_ = bypassed_caches_ || instruction.immediate != 0;
        return try_as_vector(instruction, access_of(instruction, mask), [&](const Access& way) {
          emit_store(writer_, way, values, instruction.immediate != 0);
        });
      case Op::fence: return writer_.statement("fence seq_cst");
      case Op::ballot:
        return define(id,
                      {writer_.mask_bits(writer_.widen(writer_.both(mask, exact(operands[0]))))});
      case Op::repeat: {
        Mask inside = mask;
        return writer_.while_loop([&] { return enter(held(operands[0]), mask, inside); },
                                  [&] { emit_region(instruction.body, inside); });
      }
      case Op::prefetch: return emit_prefetch(writer_, access_of(instruction, mask));
      case Op::variable: {
        slots_[id] = writer_.stack_slot(form_of(id).type());
        const Reg value = in_form_of(id, operands[0]);
        return store_to(address_of(id), value);
      }
      case Op::read: return define(id, {held(operands[0])});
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
        return define(id,
                      {instruction.immediate == ir::approximate
                           ? emit_approximation(writer_, instruction.op, values)
                           : emit_arithmetic(writer_, instruction.op, instruction.type, values)});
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
  std::vector<std::string> tables_;
  std::vector<std::string> locals_;
  Reg block_;
  Reg subgroup_ = i32(0);
  bool bypassed_caches_ = false;
};

}  // namespace

Source generate_llvm(const ir::Kernel& kernel, const ir::Target& target) {
  return LlvmEmitter(kernel, target.subgroup_size).run();
}

}  // namespace kiln::codegen
