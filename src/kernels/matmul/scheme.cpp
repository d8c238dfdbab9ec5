#include "kernels/matmul/scheme.hpp"

namespace kiln::kernels {

using lang::Value;

int pieces_in(Corrections corrections) {
  return corrections.empty() ? 1 : corrections.back().first + 1;
}

Corrections corrections(Scheme scheme) {
  static constexpr std::array<std::pair<int, int>, 5> pairs{
      {{0, 1}, {1, 0}, {1, 1}, {0, 2}, {2, 0}}};
  return std::span(pairs).first(scheme == Scheme::two_f16 ? 2 : 5);
}

int Evidence::attach(Fusion& fusion) const {
  const int first = static_cast<int>(fusion.terms.size());
  for (const Factor& factor : factors) {
    for (const BufferId buffer : factor.buffers)
      fusion.load(buffer, DType::f32, {Sizes(fusion.shape.size())});
  }
  fusion.load(growth, DType::f32, {Sizes(fusion.shape.size())});
  return first;
}

Value Evidence::decide(const Frame& frame, int first_term) const {
  Evaluator reader(frame, frame.origin());
  const auto a = [&](Finding finding) {
    return reader.get(first_term + static_cast<int>(finding))[0];
  };
  const auto b = [&](Finding finding) {
    return reader.get(first_term + findings + static_cast<int>(finding))[0];
  };
  const auto real = [&](const Size& size) { return lang::cast(frame.size(size), DType::f32); };
  using enum Finding;
  const Value k = real(depth);
  const Value top = lang::max(a(largest), b(largest));

  // NaN, infinity and overflow must come out as from SGEMM.
  const Value stays_finite = (a(largest) * b(largest) * k < 0x1p126) & (top < 0x1p126);
  // Integers must be exact, but pieces are rounded, and their products may add up to more than the
  // whole.
  const Value are_wide_integers =
      (a(has_fractions) + b(has_fractions) == 0) & (top > 2048) & (top < 0x1p24);
  const Value can_split = stays_finite & ~are_wide_integers;

  // With enough terms in each sum, SGEMM rounds more than the f16 pieces lose. This also rules out
  // identities and other one-hot matrices.
  const Value terms =
      a(total_leading) / real(factors[0].lines) * (b(total_leading) / real(factors[1].lines)) / k;
  // Nor does SGEMM round much if its terms keep cancelling.
  const Value sums_grow = reader.get(first_term + 2 * findings)[0] >= 0.3 * probes;
  // A tiny element is off by up to 2^-50 of its line's largest. That is harmless if every row and
  // column are sure to have many leading elements in common.
  const Value in_common = a(fewest_leading) + b(fewest_leading) - k;
  const Value loss_is_harmless = (a(loses_bits) + b(loses_bits) == 0) | (in_common * 4 >= k);
  const Value suits_f16 = (top < 0x1p60) & (terms >= 16) & sums_grow & loss_is_harmless;
  // The bf16 pieces are not scaled, so they and the products must not be subnormal.
  const Value suits_bf16 =
      (lang::min(a(smallest), b(smallest)) >= 0x1p-102) & (a(smallest) * b(smallest) >= 0x1p-126);

  const auto code = [](Scheme scheme) { return static_cast<int>(scheme); };
  return lang::select(
      can_split & suits_f16, code(Scheme::two_f16),
      lang::select(can_split & suits_bf16, code(Scheme::three_bf16), code(Scheme::fma)));
}

Stage only_for(Scheme scheme, const Evidence& evidence, Stage stage, const ir::Target& target) {
  // Few blocks, so that skipping costs little.
  stage = on_fewer_blocks(std::move(stage), Size(target.compute_units) * 4);
  stage.company = Stage::Company::always;
  stage.body = [=, body = std::move(stage.body), first_term = evidence.attach(stage.fusion)](
                   const Frame& frame, const Value& block) {
    lang::if_then(evidence.decide(frame, first_term) == static_cast<int>(scheme),
                  [&] { body(frame, block); });
  };
  return stage;
}

}  // namespace kiln::kernels
