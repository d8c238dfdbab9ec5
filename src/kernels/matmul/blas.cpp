#include "kernels/matmul/engines.hpp"
#include "runtime/backend.hpp"

namespace kiln::kernels {
namespace {

Binding size_argument(const Size& size) {
  return {Binding::Kind::size, 0, SizeProgram::slot_of(size)};
}
Binding buffer_argument(BufferId buffer, const Size& bytes = 0) {
  return {Binding::Kind::buffer, buffer, SizeProgram::slot_of(bytes)};
}

/// Appends a `BlasArguments::Factor`. False if it cannot describe this one.
bool describe(const Fusion& fusion, const Product& matmul, const Product::Factor& factor,
              int line_axis, std::vector<Binding>& arguments) {
  const int batch_axes = fusion.rank() - 2;
  const Sizes batch(fusion.shape.begin(), fusion.shape.begin() + batch_axes);
  const Layout of_batch{
      Sizes(factor.layout.strides.begin(), factor.layout.strides.begin() + batch_axes)};
  const std::optional<Layout> flat = compose({product(batch)}, {{1}}, batch, of_batch);
  const bool runs_along_depth = factor.depth_stride.is_literal(1);
  const Size pitch = runs_along_depth ? factor.layout.strides[line_axis] : factor.depth_stride;
  if (!flat || flat->strides[0] < 0 ||
      !(runs_along_depth || factor.layout.strides[line_axis].is_literal(1)) ||
      pitch < (runs_along_depth ? matmul.depth : fusion.shape[line_axis])) {
    return false;
  }
  arguments.insert(arguments.end(),
                   {buffer_argument(factor.buffer, factor.layout.offset * size_of(matmul.type)),
                    size_argument(runs_along_depth ? 1 : 0), size_argument(pitch),
                    size_argument(flat->strides[0])});
  return true;
}

}  // namespace

std::vector<Stage> schedule_blas_matmul(const Fusion& fusion, const Product& matmul,
                                        const ir::Target& target, const AllocateScratch& allocate) {
  const int row_axis = fusion.rank() - 2;
  const Size batch = product(std::span(fusion.shape).first(row_axis));
  Stage call{"blas", {fusion.shape, 0, {}, {}, matmul}, 1, 1};
  std::vector<Binding>& arguments = call.ready_arguments;
  const bool fits_int =
      max(max(batch, matmul.depth), max(fusion.shape[row_axis], fusion.shape.back())) <= INT32_MAX;
  if (!is_floating(matmul.type) || !fits_int ||
      !describe(fusion, matmul, matmul.a, row_axis, arguments) ||
      !describe(fusion, matmul, matmul.b, row_axis + 1, arguments))
    return {};

  const bool has_epilogue = fusion.terms.size() > 1;
  const Layout dense = dense_layout(fusion.shape);
  const BufferId result = has_epilogue ? allocate(product(fusion.shape) * size_of(matmul.type))
                                       : fusion.stores[0].buffer;
  const BufferId workspace = allocate(runtime::BlasArguments::workspace_bytes);
  const int term = call.fusion.add({Term::Kind::product, matmul.type});
  call.fusion.stores = {{term, result, dense}, {term, workspace, dense}};
  arguments.insert(arguments.end(),
                   {buffer_argument(result), buffer_argument(workspace),
                    size_argument(static_cast<int>(matmul.type)), size_argument(batch),
                    size_argument(fusion.shape[row_axis]), size_argument(fusion.shape.back()),
                    size_argument(matmul.depth)});
  if (!has_epilogue) return {call};

  Fusion epilogue{fusion.shape, 0, fusion.terms, fusion.stores};
  for (Term& each : epilogue.terms) {
    if (each.kind == Term::Kind::product) each = {Term::Kind::load, each.type, {}, result, dense};
  }
  std::vector<Stage> stages = schedule(std::move(epilogue), target, allocate);
  stages.insert(stages.begin(), std::move(call));
  return stages;
}

}  // namespace kiln::kernels
