#include "lang/user/tracer.hpp"

#include <algorithm>
#include <bit>

#include "codegen/lane_analysis.hpp"
#include "core/settings.hpp"
#include "ir/passes/passes.hpp"

namespace kiln::lang {
namespace {

using ir::Op;
using Source = Slot::Source;

thread_local Tracer* active_tracer = nullptr;

int threads_in(const Definition& kernel, const Call& call) {
  const Dim3& block = call.block;
  const int most = call.device.target.max_block_threads;
  if (std::min({block.x, block.y, block.z}) < 1 || std::max({block.x, block.y, block.z}) > most ||
      block.x * block.y * block.z > most) {
    fail("kernel {} ({}): a block of {} x {} x {} threads; {} allows 1 to {}", kernel.name,
         text_of(kernel.where), block.x, block.y, block.z, call.device.info.id, most);
  }
  return static_cast<int>(block.x * block.y * block.z);
}

/// The low zero bits that an integer is sure to have.
int known_zero_bits(const ir::Kernel& kernel, ir::Id id, int depth = 0) {
  const ir::Instruction& value = kernel[id];
  const auto of = [&](int operand) {
    return known_zero_bits(kernel, value.operands[operand], depth + 1);
  };
  if (!is_integer(value.type) || depth > 12) return 0;
  switch (value.op) {
    case Op::constant: return std::countr_zero(value.immediate);
    case Op::cast:
    case Op::neg: return of(0);
    case Op::mul: return std::min(of(0) + of(1), 64);
    case Op::shl:
      return std::min(
          of(0) + static_cast<int>(kernel.integer_constant(value.operands[1]).value_or(0)), 64);
    case Op::bit_and: return std::max(of(0), of(1));
    case Op::add:
    case Op::sub:
    case Op::min:
    case Op::max: return std::min(of(0), of(1));
    case Op::select: return std::min(of(1), of(2));
    case Op::loop: return std::min(of(0), of(2));
    default: return 0;
  }
}

/// Roughly, for one thread. A loop of unknown length counts as a long one.
std::int64_t work_of(const ir::Kernel& kernel, const ir::Region& region) {
  std::int64_t work = 0;
  for (const ir::Id id : region) {
    const ir::Instruction& each = kernel[id];
    const bool is_loop = each.op == Op::loop || each.op == Op::repeat;
    const std::int64_t turns =
        is_loop ? std::min<std::int64_t>(kernel.turns(id).value_or(256), 1 << 20) : 1;
    work +=
        (ir::info(each.op).domain == ir::Domain::transcendental || each.op == Op::atomic ? 8 : 1) +
        turns * (work_of(kernel, each.body) + work_of(kernel, each.otherwise));
  }
  return std::min<std::int64_t>(work, INT32_MAX);
}

}  // namespace

std::int64_t resident_blocks(const ir::Target& target) {
  return std::int64_t{target.compute_units} * 32;
}

bool has_unit_stride(const Argument& strided) {
  return strided.strides->rank() > 0 && (*strided.strides)[-1] == 1;
}

Tracer::Tracer(const Definition& kernel, const Call& launch, Variant& result)
    : call(launch),
      variant(result),
      builder(kernel.name, launch.device.target, threads_in(kernel, launch)),
      checks_bounds(kernel.options.bounds_checks || settings().check),
      checks_races(settings().check && launch.device.target.is_cpu()),
      is_fast_math(kernel.options.fast_math),
      outer_(std::exchange(active_tracer, this)) {
  builder.where = kernel.where;
  builder.kernel().is_users = true;
}

Tracer::~Tracer() { active_tracer = outer_; }

Tracer& Tracer::current(std::optional<Location> where) {
  if (active_tracer == nullptr)
    fail("{}the kernel language is used outside a Kernel's function",
         where ? text_of(*where) + ": " : "");
  Tracer& tracer = *active_tracer;
  if (tracer.abandoned) {
    tracer.builder.where = *tracer.abandoned;
    tracer.refuse(
        "a native break, return or goto leaves this branch or loop; use KILN_BREAK or KILN_RETURN");
  }
  if (where) tracer.builder.where = *where;
  return tracer;
}

ir::Kernel Tracer::trace(const Definition& kernel, const Call& call, Variant& variant) {
  Tracer tracer(kernel, call, variant);
  ir::Kernel& traced = tracer.builder.kernel();
  const ir::Target& target = call.device.target;
  if (const int cluster = kernel.options.cluster_blocks; cluster != 1) {
    if (!target.is_hopper()) tracer.refuse<DeviceError>("cluster_blocks needs CUDA on sm_90");
    if (cluster < 1 || cluster > 8 || call.grid.is_indirect)
      tracer.refuse("a cluster has 1 to 8 blocks, of a grid that the host gives");
    variant.cluster_blocks = traced.cluster_blocks = cluster;
  }
  traced.body = tracer.builder.collect([&] {
    call.grid.is_indirect ? tracer.run_indirect_grid(kernel) : tracer.run_direct_grid(kernel);
  });
  tracer.check_convergence();
  // OpenCL passes a buffer as two words.
  const auto words = std::ssize(traced.parameters) +
                     std::ranges::count_if(traced.parameters, &ir::Parameter::is_buffer);
  if (8 * words > target.max_parameter_bytes) {
    tracer.builder.where = kernel.where;
    tracer.refuse("its arguments take {} bytes, and the device allows {}; pass a View", 8 * words,
                  target.max_parameter_bytes);
  }
  variant.first_site = runtime::register_sites(tracer.sites_);
  ir::Kernel optimized = ir::optimize(traced, target);
  variant.block_work = work_of(optimized, optimized.body) * optimized.block_threads;
  return optimized;
}

void Tracer::run_block(const Definition& kernel) {
  if (checks_races) epoch = new_variable(constant(DType::i64, 1), kernel.where);
  builder.open_region();
  open_kernel_scope(*this);
  kernel.body(call.arguments);
  current();
  close_kernel_scope(*this);
  const ir::Region body = builder.close_region();
  for (const std::function<void()>& step : prologue_) step();
  builder.append(body);
}

void Tracer::run_direct_grid(const Definition& kernel) {
  Value rest = block_index();
  for (int axis = 0; axis < 3; ++axis) {
    const bool exists = axis < call.grid_rank();
    grid_size.at(axis) =
        exists ? parameter_for({Source::grid, 0, axis}, DType::i32) : constant(DType::i32, 1);
    block_position.at(axis) = exists ? rest : constant(DType::i32, 0);
    if (axis + 1 >= call.grid_rank()) continue;
    const Value multiplier =
        cast(parameter_for({Source::grid_multiplier, 0, axis}, DType::u32), DType::u64);
    const Value shift = cast(parameter_for({Source::grid_shift, 0, axis}, DType::u32), DType::u64);
    const Value quotient =
        cast(cast(cast(rest, DType::u32), DType::u64) * multiplier >> shift, DType::i32);
    block_position.at(axis) = rest - quotient * grid_size.at(axis);
    rest = quotient;
  }
  run_block(kernel);
}

// No driver launches from device memory, and reading the size back would make the host wait.
void Tracer::run_indirect_grid(const Definition& kernel) {
  if (call.grid_rank() < 1 || call.grid_rank() > 3)
    refuse("a grid on the device has 1 to 3 sizes, not {}", call.grid.region.bytes / sizeof(int));
  const Array sizes = Array::of(parameter_for({Source::grid_address}, DType::i32));
  Value blocks = constant(DType::i64, 1);
  Value is_valid = true;
  for (int axis = 0; axis < 3; ++axis) {
    const Value size = grid_size.at(axis) =
        axis < call.grid_rank() ? sizes.load(axis) : constant(DType::i32, 1);
    const std::int64_t threads =
        axis == 0 ? call.block.x : (axis == 1 ? call.block.y : call.block.z);
    blocks = min(blocks * max(size, 0), std::int64_t{1} << 31);
    is_valid = is_valid & (size >= 0) & (cast(size, DType::i64) * threads <= std::int64_t{1} << 31);
  }
  is_valid = is_valid & (blocks <= INT32_MAX);
  report_if(~is_valid, runtime::Site::Kind::assertion,
            "the grid on the device has a negative size, or too many blocks or threads", "", 0, 0);
  loop(cast(block_index(), DType::i64), select(is_valid, blocks, 0), resident_blocks(target()),
       [&](const Value& block) {
         const Value rows = cast(block, DType::i32) / grid_size[0];
         block_position = {cast(block, DType::i32) % grid_size[0], rows % grid_size[1],
                           rows / grid_size[1]};
         run_block(kernel);
         if (builder.kernel().shared_bytes > 0) lang::barrier();
       });
}

Value Tracer::parameter_for(const Slot& slot, DType type) {
  const auto [entry, is_new] = parameters_.try_emplace({slot.source, slot.argument, slot.detail});
  if (is_new) {
    const bool is_buffer = slot.source == Source::address || slot.source == Source::fault ||
                           slot.source == Source::prints || slot.source == Source::grid_address;
    entry->second = is_buffer ? Value::of(Array::parameter(type).id()) : parameter(type);
    variant.slots.push_back(slot);
  }
  return entry->second;
}

int Tracer::alignment_of(const TracedArray& array, const Value& part, int part_bytes, int wanted) {
  const int bits = known_zero_bits(builder.kernel(), part.id());
  const auto within = static_cast<int>(
      std::min<std::int64_t>(std::int64_t{part_bytes} << std::min(bits, 16), wanted));
  if (array.argument < 0) return std::min(within, array.alignment);
  const std::uint64_t found = std::uint64_t{1}
                              << std::countr_zero(call.address_of(array.argument) | within);
  const auto same = [&](const Variant::Alignment& each) {
    return each.argument == array.argument && std::cmp_equal(each.asked, within);
  };
  if (std::ranges::none_of(variant.alignments, same))
    variant.alignments.push_back({array.argument, static_cast<std::uint64_t>(within), found});
  return static_cast<int>(found);
}

Value Tracer::add_site(runtime::Site site) {
  variant.reports = true;
  auto known = std::ranges::find(sites_, site);
  if (known == sites_.end()) known = sites_.insert(known, std::move(site));
  return parameter_for({Source::first_site}, DType::u32) + (known - sites_.begin());
}

void Tracer::report_if(const Value& failed, runtime::Site::Kind kind, const std::string& problem,
                       const std::string& array, const Value& index, const Value& size) {
  if_rarely(failed, [&] {
    const Array fault = Array::of(parameter_for({Source::fault}, DType::u64));
    const Value site =
        cast(add_site({kind, builder.context() + (problem.empty() ? "" : ": ") + problem, array}),
             DType::u64);
    const auto pack = [&](const Value& value) {
      constexpr std::int64_t most = (std::int64_t{1} << (runtime::fault_value_bits - 1)) - 1;
      return site << runtime::fault_value_bits |
             (cast(max(min(cast(value, DType::i64), most), -most), DType::u64) & (2 * most + 1));
    };
    const Value is_first = fault.load(0) == 0;
    fault.store(0, pack(index), is_first);
    fault.store(1, pack(size), is_first);
  });
}

void Tracer::require_convergence(bool of_block, const char* what) {
  // An instruction that nothing uses, only to find the place again.
  convergences_.push_back({builder.add({Op::bit_not, DType::boolean, {Value(true).id()}}), of_block,
                           what, builder.where});
}

void Tracer::check_convergence() {
  if (convergences_.empty()) return;
  const ir::Kernel& kernel = builder.kernel();
  // As for a warp on every device, so that what works on one works on all.
  const int lanes = std::max(target().subgroup_size, 2);
  const std::array divergent{codegen::find_divergent(kernel, lanes),
                             codegen::find_divergent(kernel, codegen::whole_block)};
  for (const Convergence& each : convergences_) {
    if (!divergent.at(each.of_block ? 1 : 0)[each.instruction]) continue;
    builder.where = each.where;
    refuse(
        "{} is under a branch or loop, or after a jump, on which the threads of a {} may differ; "
        "all must reach it",
        each.what, each.of_block ? "block" : "subgroup");
  }
}

Values value_parameter(int position) {
  Tracer& tracer = Tracer::current();
  const Form form = tracer.call.arguments[position].form;
  Values parts(form.parts());
  for (int i = 0; i < form.parts(); ++i)
    parts[i] = tracer.parameter_for({Source::part, position, i}, form.part);
  return parts;
}

Window view_parameter(int position, Values* sizes, Values* strides) {
  Tracer& tracer = Tracer::current();
  const Argument& given = tracer.call.arguments[position];
  tracer.arrays.push_back({tracer.parameter_for({Source::address, position}, given.form.part),
                           TracedArray::Space::device, fmt::format("parameter {}", position + 1),
                           position});
  Window window{static_cast<int>(tracer.arrays.size()) - 1, given.form, constant(DType::i32, 0)};
  if (sizes == nullptr) {
    window.size = tracer.parameter_for({Source::count, position}, DType::i64);
    return window;
  }
  for (int axis = 0; axis < given.shape->rank(); ++axis) {
    sizes->push_back(tracer.parameter_for({Source::size, position, axis}, DType::i64));
    const bool is_unit = axis == given.shape->rank() - 1 && has_unit_stride(given);
    strides->push_back(is_unit
                           ? constant(DType::i64, 1)
                           : tracer.parameter_for({Source::stride, position, axis}, DType::i64));
  }
  return window;
}

}  // namespace kiln::lang
