#pragma once

#include "core/bits.hpp"
#include "kernels/schedules.hpp"

// The schedules of a product, one for each kind of instruction.
namespace kiln::kernels {

struct TensorCoreProduct;

Stage schedule_cpu_matmul(const Fusion& fusion, const Product& matmul, const ir::Target& target);
Stage schedule_fma_matmul(const Fusion& fusion, const Product& matmul, const ir::Target& target);
/// Nothing if the library cannot take the type or the layout.
std::vector<Stage> schedule_blas_matmul(const Fusion& fusion, const Product& matmul,
                                        const ir::Target& target, const AllocateScratch& allocate);
Stage schedule_mma_sync_matmul(const TensorCoreProduct& product);
Stage schedule_wgmma_matmul(const TensorCoreProduct& product, const ir::Target& target);

}  // namespace kiln::kernels
