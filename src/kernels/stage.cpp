#include "kernels/stage.hpp"

#include <algorithm>
#include <utility>

#include "kernels/evaluator.hpp"
#include "kernels/schedules.hpp"

namespace kiln::kernels {
namespace {

using lang::Value;

/// GPUs are much faster with 32-bit indices. The margin leaves room for masked-off coordinates.
DType index_type(Fusion fusion, const ir::Target& target) {
  if (target.is_cpu()) return DType::i64;
  Size reach = product(fusion.shape);
  Size depth_reach = 0;
  if (const std::optional<Product>& matmul = fusion.product) {
    depth_reach =
        matmul->depth * max(1, max(abs(matmul->a.depth_stride), abs(matmul->b.depth_stride)));
  }
  for (const Layout* layout : fusion.layouts()) {
    Size extent = depth_reach;
    for (int axis = 0; axis < fusion.rank(); ++axis)
      extent = extent + abs(layout->strides[axis]) * fusion.shape[axis];
    reach = max(reach, extent);
  }
  return reach < (std::int64_t{15} << 27) ? DType::i32 : DType::i64;
}

Size work_of(const Fusion& fusion) {
  Size per_point = std::ssize(fusion.stores);
  for (const Term& term : fusion.terms) per_point = per_point + (is_costly(term) ? 8 : 1);
  if (fusion.product) per_point = per_point + fusion.product->depth_of_part() / 4;
  return product(fusion.shape) * per_point;
}

}  // namespace

Value Arguments::value(const Binding& binding, DType type) {
  const auto [entry, is_new] =
      values_.try_emplace({binding.kind, binding.source, binding.slot, type});
  if (is_new) {
    entry->second = lang::parameter(type);
    bindings_.push_back(binding);
  }
  return entry->second;
}

Value Arguments::size(const Size& size, DType type) {
  if (const std::optional<std::int64_t> literal = size.literal())
    return lang::constant(type, *literal);
  return value({Binding::Kind::size, 0, SizeProgram::slot_of(size)}, type);
}

Value Arguments::parameter(const Size& size) {
  return value({Binding::Kind::size, 0, SizeProgram::slot_of(size)}, DType::i64);
}

Value Arguments::scalar(int source, DType type) {
  return value({Binding::Kind::scalar, source, 0}, type);
}

lang::Array Arguments::buffer(BufferId id, DType type, const Size& offset) {
  const int slot = SizeProgram::slot_of(offset * size_of(type));
  const Key key{Binding::Kind::buffer, id, slot, type};
  if (!arrays_.contains(key)) {
    arrays_.emplace(key, lang::Array::parameter(type));
    bindings_.push_back({Binding::Kind::buffer, id, slot});
  }
  return arrays_.at(key);
}

Stage on_fewer_blocks(Stage stage, const Size& most) {
  const Size all = std::exchange(stage.blocks, min(stage.blocks, most));
  stage.body = [all, body = std::move(stage.body), blocks = stage.blocks](const Frame& frame,
                                                                          const Value& first) {
    lang::loop(first, frame.size(all), frame.size(blocks), [&](const Value& block) {
      body(frame, block);
      if (lang::Builder::current().kernel().shared_bytes > 0) lang::barrier();
    });
  };
  return stage;
}

std::vector<Stage> schedule(Fusion fusion, const ir::Target& target,
                            const AllocateScratch& allocate) {
  fusion = normalize(std::move(fusion));
  if (fusion.product) return schedule_matmul(fusion, *fusion.product, target, allocate);
  if (fusion.terms.back().kind == Term::Kind::scatter) return {schedule_scatter(fusion, target)};
  if (fusion.reduced_axes != 0) return schedule_reduction(fusion, target, allocate);
  if (std::optional<Stage> tiled = schedule_transposing_map(fusion, target))
    return {*std::move(tiled)};
  return {schedule_map(fusion, target)};
}

bool is_small(const Stage& stage, const ir::Target& target) {
  // A CPU gains nothing from it, and PoCL miscompiles barriers that are in several branches.
  return target.is_gpu && stage.block_threads == gpu_block_threads &&
         stage.company != Stage::Company::never &&
         (stage.company == Stage::Company::always ||
          work_of(stage.fusion) < std::int64_t{target.compute_units} << 18);
}

int parameter_bytes(const Stage& stage) {
  Fusion fusion = stage.fusion;
  std::ptrdiff_t words = 8 + 2 * fusion.rank();
  for (const Layout* layout : fusion.layouts()) {
    words += 2 + std::ranges::count_if(layout->strides,
                                       [](const Size& stride) { return !stride.literal(); });
  }
  for (const Term& term : fusion.terms)
    words += term.kind == Term::Kind::check ? 3 : (term.kind == Term::Kind::scalar ? 1 : 0);
  return 8 * static_cast<int>(words);
}

TracedKernel trace_stages(std::span<const Stage* const> stages, const ir::Target& target) {
  Arguments arguments;
  TracedKernel traced;
  std::string name;
  for (const Stage* stage : stages) name += (name.empty() ? "" : "+") + std::string(stage->name);
  traced.kernel = lang::trace(name, target, stages[0]->block_threads, [&] {
    for (const Stage* stage : stages) {
      const Frame frame{arguments, stage->fusion, index_type(stage->fusion, target)};
      const Value block = lang::block_index() - arguments.size(traced.blocks, DType::i32);
      const auto run = [&] { stage->body(frame, lang::cast(block, frame.index_type)); };
      if (stages.size() == 1) {
        run();
      } else {
        lang::if_then((block >= 0) & (block < arguments.size(stage->blocks, DType::i32)), run);
      }
      traced.blocks = traced.blocks + stage->blocks;
      traced.work = traced.work + work_of(stage->fusion);
    }
  });
  traced.bindings = arguments.bindings();
  return traced;
}

}  // namespace kiln::kernels
