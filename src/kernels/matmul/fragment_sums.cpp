#include "kernels/matmul/fragment_sums.hpp"

#include <algorithm>

#include "lang/ptx.hpp"

namespace kiln::kernels {
namespace {

using lang::Value;

// One step of the epilogue takes a patch of this size. The pitch spreads a fragment over the banks.
constexpr int patch_rows = 16;
constexpr int patch_columns = 32;
constexpr int pitch = patch_columns + 8;
constexpr int lanes = 32;
constexpr int patch_sums = patch_rows * patch_columns / lanes;

std::vector<lang::Variable> zeros(int count) {
  std::vector<lang::Variable> sums;
  sums.reserve(count);
  for (int i = 0; i < count; ++i) sums.emplace_back(0.0F);
  return sums;
}

/// All the scales are loaded at once: too few threads run here to hide a load in each step of a
/// loop.
void unscale(const TensorCoreProduct& product, const MatmulTile& tile, const Value& scheme,
             std::span<const lang::Variable> sums, const Value& row, const Value& column,
             int columns) {
  const Value lane = lang::lane_index();
  const auto scale = [&](int side, const Value& r, const Value& c) {
    return tile.at(r, c, tile.contains(r, c)).get(product.unscale_terms.at(side))[0];
  };
  lang::if_then(scheme == static_cast<int>(Scheme::two_f16), [&] {
    std::vector<Value> of_rows(sums.size() * lanes / columns / 8);
    std::vector<Value> of_columns(columns / 4);
    for (int i = 0; i < std::ssize(of_rows); ++i) of_rows[i] = scale(0, row + lane / 4 + i * 8, 0);
    for (int i = 0; i < std::ssize(of_columns); ++i)
      of_columns[i] = scale(1, 0, column + lane % 4 * 2 + (i / 2 * 8 + i % 2));
    for (int i = 0; i < std::ssize(sums); ++i) {
      const int in_strip = i % (columns / 2);
      sums[i].set(sums[i].get() * (of_rows[i / (columns / 2) * 2 + i / 2 % 2] *
                                   of_columns[in_strip / 4 * 2 + i % 2]));
    }
  });
}

}  // namespace

FragmentSums::FragmentSums(int count, bool is_split)
    : total(zeros(count)),
      slab(zeros(is_split ? count : 0)),
      corrections(zeros(is_split ? count : 0)) {}

void FragmentSums::promote_slab() const {
  for (std::size_t i = 0; i < total.size(); ++i) total[i].set(total[i].get() + slab[i].get());
}

void FragmentSums::promote_corrections(DType type) const {
  for (std::size_t i = 0; i < total.size(); ++i) {
    total[i].set(lang::fma(corrections[i].get(), type == DType::f16 ? 1 / second_piece_scale : 1,
                           total[i].get()));
    corrections[i].set(0);
  }
}

FragmentEpilogue::FragmentEpilogue(int subgroups)
    : staging_(lang::Array::shared(DType::f32, subgroups * patch_rows * pitch)) {}

void FragmentEpilogue::run(const Frame& frame, const TensorCoreProduct& product,
                           const MatmulTile& tile, const Value& scheme,
                           std::span<const lang::Variable> sums, const Value& row,
                           const Value& column, int columns) const {
  if (product.evidence) unscale(product, tile, scheme, sums, row, column, columns);
  const Value lane = lang::lane_index();
  const Value base = lang::subgroup_index() * (patch_rows * pitch);
  const int patches = static_cast<int>(sums.size()) / patch_sums;
  const int patches_across = columns / patch_columns;
  const int width = vector_width(frame.fusion, frame.fusion.rank() - 1, lang::target());
  const int lanes_across = patch_columns / width;

  lang::loop(0, patches, 1, [&](const Value& patch) {
    // Registers cannot be indexed, so each patch has its own few stores.
    for (int which = 0; which < patches; ++which) {
      lang::if_then(patch == which, [&] {
        for (int i = 0; i < patch_sums; i += 2) {
          const std::array pair{sums[which * patch_sums + i].get(),
                                sums[which * patch_sums + i + 1].get()};
          staging_.store_vector(
              base + lane / 4 * pitch + lane % 4 * 2 + (i % 4 * 4 * pitch + i / 4 * 8), pair);
        }
      });
    }
    lang::subgroup_barrier();
    const int unroll = std::min(patch_sums / width, 4);
    const int rows_at_once = lanes / lanes_across;
    lang::loop(0, patch_rows, rows_at_once * unroll, [&](const Value& first_row) {
      std::vector<Evaluator> points;
      for (int i = 0; i < unroll; ++i) {
        const Value down = first_row + i * rows_at_once + lane / lanes_across;
        const Value across = lane % lanes_across * width;
        const Value r = row + patch / patches_across * patch_rows + down;
        const Value c = column + patch % patches_across * patch_columns + across;
        Evaluator& point = points.emplace_back(tile.at(r, c, tile.contains(r, c), width));
        Elements values;
        while (std::ssize(values) < width) {
          std::ranges::copy(staging_.load_vector(base + down * pitch + across + std::ssize(values),
                                                 std::min(width, 4)),
                            std::back_inserter(values));
        }
        tile.supply(point, values);
      }
      store_all(points, frame.fusion.stores);
    });
    lang::subgroup_barrier();
  });
}

}  // namespace kiln::kernels
