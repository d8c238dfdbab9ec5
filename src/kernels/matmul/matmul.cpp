// Chooses the instructions for a product, and splits its depth where it has too few tiles.
#include <algorithm>

#include "kernels/matmul/engines.hpp"
#include "kernels/matmul/pieces.hpp"
#include "kernels/matmul/tile.hpp"

namespace kiln::kernels {
namespace {

/// Outside the data centre chips, tensor cores may be only twice as fast as FMA: too slow for three
/// products.
bool can_afford_pieces(const Product& matmul, const ir::Target& target) {
  const int chip = target.compute_capability;
  return chip == 80 || (chip >= 90 && chip < 110) || matmul.options.allow_tf32 ||
         matmul.options.engine == MatmulEngine::mma_sync;
}

bool suits_tensor_cores(const Fusion& fusion, const Product& matmul, const ir::Target& target) {
  if (!target.has_matrix_units() || matmul.options.engine == MatmulEngine::fma) return false;
  const Size rows = fusion.shape[fusion.rank() - 2];
  const Size columns = fusion.shape.back();
  const Size work = product(fusion.shape) * matmul.depth;
  // The copy engine's coordinates have 32 bits.
  if (max(max(rows, columns), matmul.depth) >= std::int64_t{1} << 30) return false;
  if (is_half(matmul.type)) return max(rows, columns) >= 64 && work >= std::int64_t{1} << 23;
  // Splitting costs several launches and passes over both factors. With little depth, SGEMM's own
  // error is also too small to hide that of the pieces.
  return matmul.type == DType::f32 && can_afford_pieces(matmul, target) &&
         min(rows, columns) > 64 && matmul.depth >= 64 && work >= std::int64_t{1} << 28;
}

/// Where cuBLASLt is faster than Kiln's own kernels, even with the epilogue left to another launch.
bool suits_blas(const Fusion& fusion, const Product& matmul, const ir::Target& target) {
  if (!target.has_blas || matmul.options.engine != MatmulEngine::fastest)
    return target.has_blas && matmul.options.engine == MatmulEngine::cublas;
  const Size work = product(fusion.shape) * matmul.depth;
  if (is_half(matmul.type)) {
    // By a few percent, and only with nothing to fuse and with rows that it can copy whole.
    return fusion.terms.size() == 1 && work >= std::int64_t{1} << 34 && matmul.depth % 8 == 0 &&
           fusion.shape.back() % 8 == 0 && fusion.shape[fusion.rank() - 2] % 8 == 0;
  }
  const Size rows = fusion.shape[fusion.rank() - 2];
  const Size columns = fusion.shape.back();
  const Size narrowest = min(rows, columns);
  const Size factor_elements = work / rows + work / columns;
  const bool is_plain_f32 = matmul.type == DType::f32 && fusion.terms.size() == 1;
  // Kiln's narrowest tile has 16 lines, most of which would be idle.
  if (is_plain_f32 && narrowest <= 4 && factor_elements >= 1 << 22) return true;
  // With an epilogue, another pass over the result would cost more than a shallow product.
  if (work < std::int64_t{1} << (is_plain_f32 && narrowest > 32 ? 27 : 28) ||
      matmul.depth < (is_plain_f32 ? 32 : 128))
    return false;
  // Kiln has no tensor-core kernel for f64.
  if (matmul.type == DType::f64 || !target.has_matrix_units() || !can_afford_pieces(matmul, target))
    return true;
  // Splitting the factors takes several launches, and as long as 112 products for each element.
  // With few lines, Kiln's FMA kernel wins, the more so if it can load vectors.
  return !matmul.options.allow_tf32 && narrowest > (matmul.depth % 4 == 0 ? 32 : 16) &&
         (matmul.depth < 64 || work < (std::int64_t{1} << 29) + 112 * factor_elements);
}

/// How many parts of the depth it takes to fill the device.
Size depth_parts(const Fusion& fusion, const Product& matmul, bool on_tensor_cores,
                 const ir::Target& target) {
  if (target.is_cpu()) {
    // Not by the number of threads, on which results must not depend.
    return matmul.depth >= 8192 && MatmulTile::count(fusion, 48, 64) < 8
               ? min(matmul.depth / 2048, 32)
               : 1;
  }
  const int side = on_tensor_cores ? 128 : 32;
  const Size tiles = MatmulTile::count(fusion, side, side);
  const Size wanted = Size(target.compute_units) * (on_tensor_cores ? 1 : 4);
  // Adding up the parts takes another launch.
  const bool pays = matmul.depth >= (on_tensor_cores ? 512 : 1024) && tiles * 2 <= wanted;
  return pays ? min(wanted / tiles, matmul.depth / 256) : 1;
}

/// Makes `first` store the product of each part of the depth, and returns the fusion that adds them
/// up in order and does the epilogue.
Fusion split_depth(Fusion& first, Product& matmul, const Size& wanted_parts, int slab,
                   const AllocateScratch& allocate) {
  matmul.part_depth = round_up(ceil_div(matmul.depth, wanted_parts), slab);
  const Size parts = ceil_div(matmul.depth, matmul.part_depth);
  const Fusion whole = first;
  const DType sum_type = product_accumulator(matmul.type);
  const Size count = product(whole.shape);
  const BufferId partials = allocate(parts * count * size_of(sum_type));

  first = {whole.shape};
  first.shape.insert(first.shape.begin(), parts);
  for (Product::Factor* factor : {&matmul.a, &matmul.b})
    factor->layout.strides.insert(factor->layout.strides.begin(), 0);
  first.product = matmul;
  first.stores.push_back(
      {first.add({Term::Kind::product, sum_type}), partials, dense_layout(first.shape)});

  Fusion second{whole.shape, 1U << whole.rank()};
  second.shape.push_back(parts);
  Layout layout = dense_layout(whole.shape);
  layout.strides.push_back(count);
  const int sum = second.reduce(Reduction::sum, second.load(partials, sum_type, layout));
  const int shift = sum + 1;
  for (Term term : whole.terms) {
    for (int& operand : term.operands) operand += shift;
    if (term.has_layout()) term.layout.strides.emplace_back(0);
    term.kind == Term::Kind::product ? second.apply(identity_function, term.type, {sum})
                                     : second.add(std::move(term));
  }
  for (Store store : whole.stores) {
    store.term += shift;
    store.layout.strides.emplace_back(0);
    second.stores.push_back(std::move(store));
  }
  return second;
}

std::vector<Stage> on_tensor_cores(const Fusion& fusion, const Product& matmul,
                                   const ir::Target& target, const AllocateScratch& allocate) {
  std::vector<Stage> stages;
  const TensorCoreProduct pieces = prepare_pieces(fusion, matmul, target, allocate, stages);
  const bool uses_wgmma = target.is_hopper() && matmul.options.engine != MatmulEngine::mma_sync;
  stages.push_back(uses_wgmma ? schedule_wgmma_matmul(pieces, target)
                              : schedule_mma_sync_matmul(pieces));
  if (pieces.evidence) {
    stages.push_back(only_for(Scheme::fma, *pieces.evidence,
                              schedule_fma_matmul(fusion, matmul, target), target));
    stages.back().is_alternative = true;
    stages.back().company = Stage::Company::never;
  }
  return stages;
}

}  // namespace

std::vector<Stage> schedule_matmul(const Fusion& fusion, const Product& matmul,
                                   const ir::Target& target, const AllocateScratch& allocate) {
  if (suits_blas(fusion, matmul, target)) {
    if (std::vector<Stage> stages = schedule_blas_matmul(fusion, matmul, target, allocate);
        !stages.empty())
      return stages;
  }
  const bool uses_tensor_cores = suits_tensor_cores(fusion, matmul, target);
  const Size parts = depth_parts(fusion, matmul, uses_tensor_cores, target);
  Fusion first = fusion;
  Product part = matmul;
  std::vector<Stage> last;
  if (!parts.is_literal(1))
    last = schedule(split_depth(first, part, parts, uses_tensor_cores ? 128 : 32, allocate), target,
                    allocate);
  std::vector<Stage> stages =
      uses_tensor_cores ? on_tensor_cores(first, part, target, allocate)
                        : std::vector{target.is_cpu() ? schedule_cpu_matmul(first, part, target)
                                                      : schedule_fma_matmul(first, part, target)};
  std::ranges::move(last, std::back_inserter(stages));
  return stages;
}

}  // namespace kiln::kernels
