// Each pass over a factor is an ordinary fusion, scheduled like any other.
#include "kernels/matmul/pieces.hpp"

#include <algorithm>
#include <limits>

#include "core/bits.hpp"
#include "lang/math.hpp"

namespace kiln::kernels {
namespace {

using lang::Value;

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr DType f32 = DType::f32;

template <class Body>
const Function& cheap(Body /*body*/) {
  static constexpr Function function{"split", Cost::cheap, Body()};
  return function;
}

Value power_of_two(const Value& exponent) { return lang::bitcast((exponent + 127) << 23, f32); }

/// The exponent that undoes the scale of a line. Those of a row and a column add up to a normal
/// one.
Value unscale_exponent(const Value& largest) {
  return lang::max(
      -63, lang::min((lang::bitcast(largest, DType::i32) >> 23) - 127 - scaled_exponent, 63));
}

Value scaled(const Value& x, const Value& largest) {
  return x * power_of_two(-unscale_exponent(largest));
}

/// One factor as a domain of its own, in the order of its memory, and its place in the pieces.
class FactorPasses {
 public:
  FactorPasses(const Fusion& fusion, const Product& matmul, int side, const ir::Target& target,
               const AllocateScratch& allocate, std::vector<Stage>& stages)
      : factor_(side == 0 ? matmul.a : matmul.b),
        type_(matmul.type),
        target_(target),
        allocate_(allocate),
        stages_(stages),
        product_axis_(fusion.rank() - 2 + side),
        shape_(fusion.shape),
        source_(factor_.layout) {
    const int last = fusion.rank() - 1;
    const Size line_stride = factor_.layout.strides[product_axis_];
    depth_axis_ =
        line_stride.is_literal(1) && !factor_.depth_stride.is_literal(1) ? last - 1 : last;
    line_axis_ = 2 * last - 1 - depth_axis_;
    for (int axis = 0; axis < last - 1; ++axis) {
      if (source_.strides[axis].is_literal(0)) shape_[axis] = 1;
    }
    shape_[line_axis_] = fusion.shape[product_axis_];
    shape_[depth_axis_] = matmul.depth;
    source_.strides[line_axis_] = line_stride;
    source_.strides[depth_axis_] = factor_.depth_stride;
    Sizes padded = shape_;
    padded.back() = round_up(padded.back(), 64);
    piece_ = dense_layout(padded);
    piece_.strides[last - 1] = padded.back();
    piece_stride_ = product(padded);
    per_line_ = dense_layout(shape_, 1U << depth_axis_);
    line_count_ = product(shape_) / matmul.depth;
  }

  const Size& piece_stride() const { return piece_stride_; }

  /// For a 16-bit factor: itself if it can be read as it is, or else a copy.
  Product::Factor aligned() {
    const Sizes& strides = source_.strides;
    if (strides.back().is_literal(1) &&
        is_aligned(source_, static_cast<int>(strides.size()) - 1, 8) &&
        strides[strides.size() - 2] >= shape_.back() &&
        std::ranges::all_of(strides, [](const Size& stride) { return stride >= 0; })) {
      return factor_;
    }
    pieces_ = allocate_(piece_stride_ * 2);
    Fusion copy{shape_};
    store_piece(copy, read(copy), 0);
    run(std::move(copy));
    return in_pieces();
  }

  /// Cuts an f32 factor into f16 pieces, and finds out whether they will do.
  Evidence::Factor split(int piece_count) {
    pieces_ = allocate_(piece_stride_ * 6);
    Fusion pass{shape_, 1U << depth_axis_};
    int x = read(pass);
    int largest =
        pass.reduce(Reduction::max,
                    pass.apply(cheap([](const Operands& v) { return lang::abs(v[0]); }), f32, {x}));
    const int nonzero = pass.apply(
        cheap([](const Operands& v) { return lang::select(v[0] == 0, infinity, lang::abs(v[0])); }),
        f32, {x});
    const BufferId smallest = store_per_line(pass, pass.reduce(Reduction::min, nonzero));
    const BufferId largests = store_per_line(pass, largest);
    unscale_ = store_per_line(
        pass,
        pass.apply(cheap([](const Operands& v) { return power_of_two(unscale_exponent(v[0])); }),
                   f32, {largest}));
    if (!can_revisit_rows(shape_, pass.reduced_axes, target_)) {
      run(std::exchange(pass, {shape_, pass.reduced_axes}));
      x = read(pass);
      largest = pass.load(largests, f32, per_line_);
    }
    const int y =
        pass.apply(cheap([](const Operands& v) { return scaled(v[0], v[1]); }), f32, {x, largest});
    const int first = pass.apply(identity_function, DType::f16, {y});
    store_piece(pass, first, 0);
    if (piece_count > 1) {
      store_piece(
          pass,
          pass.apply(cheap([](const Operands& v) { return (v[0] - v[1]) * second_piece_scale; }),
                     DType::f16, {y, first}),
          1);
    }
    const int is_leading =
        pass.apply(cheap([](const Operands& v) { return lang::abs(v[0]) >= 8; }), DType::i32, {y});
    const BufferId leading = store_per_line(pass, pass.reduce(Reduction::sum, is_leading));
    run(std::move(pass));
    return summarize(largests, smallest, leading);
  }

  /// Replaces the f16 pieces by bf16 ones, if the data calls for that.
  void split_again(const Evidence& evidence) {
    Fusion pass{shape_};
    int rest = read(pass);
    for (int piece = 0; piece < 3; ++piece) {
      const int rounded = pass.apply(identity_function, DType::bf16, {rest});
      store_piece(pass, rounded, piece);
      if (piece < 2) rest = pass.apply(subtract_function, f32, {rest, rounded});
    }
    for (Stage& stage : schedule(std::move(pass), target_, allocate_))
      stages_.push_back(only_for(Scheme::three_bf16, evidence, std::move(stage), target_));
  }

  Product::Factor in_pieces() const {
    return {pieces_, over_product(piece_), piece_.strides[depth_axis_]};
  }
  int load_unscale(Fusion& fusion) const {
    return fusion.load(unscale_, f32, over_product(per_line_));
  }

 private:
  int read(Fusion& pass) const { return pass.load(factor_.buffer, type_, source_); }
  void run(Fusion pass) {
    std::ranges::move(schedule(std::move(pass), target_, allocate_), std::back_inserter(stages_));
  }
  void store_piece(Fusion& pass, int term, int piece) const {
    pass.stores.push_back({term, pieces_, {piece_.strides, piece_stride_ * piece}});
  }

  BufferId store_per_line(Fusion& pass, int term) const {
    pass.stores.push_back({term, allocate_(line_count_ * 4), per_line_});
    return pass.stores.back().buffer;
  }

  Layout over_product(Layout layout) const {
    const Size line_stride = layout.strides[line_axis_];
    layout.strides[line_axis_] = layout.strides[depth_axis_] = 0;
    layout.strides[product_axis_] = line_stride;
    return layout;
  }

  Evidence::Factor summarize(BufferId largests, BufferId smallests, BufferId leading_counts) {
    Fusion pass{{line_count_}, 1};
    const int largest = pass.load(largests, f32, {{1}});
    const int smallest = pass.load(smallests, f32, {{1}});
    const int leading =
        pass.apply(identity_function, f32, {pass.load(leading_counts, DType::i32, {{1}})});
    Evidence::Factor evidence{{}, line_count_};
    const auto find = [&](Finding finding, Reduction reduction, int term) {
      const BufferId buffer = evidence.buffers.at(static_cast<std::size_t>(finding)) = allocate_(4);
      pass.stores.push_back({pass.reduce(reduction, term), buffer, {{0}}});
    };
    const Function& is_fraction =
        cheap([](const Operands& v) { return lang::unary(ir::Op::trunc, v[0]) != v[0]; });
    // Below this, the second piece's last bits are past the end of f16's subnormal numbers.
    const Function& loses_bits =
        cheap([](const Operands& v) { return scaled(v[0], v[1]) < 0x1p-13; });
    const Function& unless_zero =
        cheap([](const Operands& v) { return lang::select(v[1] == 0, infinity, v[0]); });
    find(Finding::largest, Reduction::max, largest);
    find(Finding::smallest, Reduction::min, smallest);
    find(Finding::has_fractions, Reduction::max, pass.apply(is_fraction, f32, {largest}));
    find(Finding::loses_bits, Reduction::max, pass.apply(loses_bits, f32, {smallest, largest}));
    find(Finding::fewest_leading, Reduction::min, pass.apply(unless_zero, f32, {leading, largest}));
    find(Finding::total_leading, Reduction::sum, leading);
    run(std::move(pass));
    return evidence;
  }

  const Product::Factor& factor_;
  DType type_;
  const ir::Target& target_;
  const AllocateScratch& allocate_;
  std::vector<Stage>& stages_;
  int product_axis_;  ///< Of the lines, in the product's domain.
  Sizes shape_;
  int line_axis_;
  int depth_axis_;
  Layout source_;
  Layout piece_;
  Layout per_line_;
  Size piece_stride_;
  Size line_count_;
  BufferId pieces_ = 0;
  BufferId unscale_ = 0;
};

/// Works out the start of a few of the product's sums, and returns `Evidence::growth`.
BufferId probe_growth(const Fusion& fusion, const Product& matmul, const ir::Target& target,
                      const AllocateScratch& allocate, std::vector<Stage>& stages) {
  const Size depth = min(matmul.depth, 256);
  Fusion sums{{Evidence::probes, depth}, 2};
  // Off the diagonal, where a matrix times its transpose never cancels.
  const auto lines = [&](const Product::Factor& factor, int axis, int first) {
    const Size& stride = factor.layout.strides[axis];
    return sums.load(factor.buffer, f32,
                     {{stride, factor.depth_stride}, factor.layout.offset + stride * first});
  };
  const int a = lines(matmul.a, fusion.rank() - 2, 0);
  const int term = sums.apply(cheap([](const Operands& v) { return v[0] * v[1]; }), f32,
                              {a, lines(matmul.b, fusion.rank() - 1, Evidence::probes)});
  const int sum = sums.reduce(Reduction::sum, term);
  const int magnitude = sums.reduce(
      Reduction::sum,
      sums.apply(cheap([](const Operands& v) { return lang::abs(v[0]); }), f32, {term}));
  const Function& growth = cheap([](const Operands& v) {
    const Value ratio = lang::abs(v[0]) / v[1] * lang::sqrt(lang::cast(v[2], f32));
    return lang::select(ratio < 1, ratio, 1);
  });
  const int count = sums.add({Term::Kind::position, DType::i64, {}, 0, {{0, 0}, depth}});
  sums.stores.push_back({sums.apply(growth, f32, {sum, magnitude, count}),
                         allocate(Size(Evidence::probes) * 4),
                         {{1, 0}}});

  Fusion total{{Evidence::probes}, 1};
  total.stores.push_back(
      {total.reduce(Reduction::sum, total.load(sums.stores[0].buffer, f32, {{1}})),
       allocate(4),
       {{0}}});
  for (const Fusion* pass : {&sums, &total})
    std::ranges::move(schedule(*pass, target, allocate), std::back_inserter(stages));
  return total.stores[0].buffer;
}

}  // namespace

Value TensorCoreProduct::decide(const Frame& frame) const {
  return evidence ? evidence->decide(frame, evidence_term) : 0;
}

void TensorCoreProduct::dispatch(const Value& scheme, const Body& body) const {
  if (!evidence) return body(matmul.type, {});
  const auto fast = [&] {
    body(DType::f16, corrections(Scheme::two_f16).first(matmul.options.allow_tf32 ? 0 : 2));
  };
  lang::if_then(scheme == static_cast<int>(Scheme::two_f16), fast,
                [&] { body(DType::bf16, corrections(Scheme::three_bf16)); });
}

TensorCoreProduct prepare_pieces(const Fusion& fusion, const Product& matmul,
                                 const ir::Target& target, const AllocateScratch& allocate,
                                 std::vector<Stage>& stages) {
  FactorPasses a(fusion, matmul, 0, target, allocate, stages);
  FactorPasses b(fusion, matmul, 1, target, allocate, stages);
  TensorCoreProduct result{fusion, matmul};
  if (is_half(matmul.type)) {
    result.matmul.a = a.aligned();
    result.matmul.b = b.aligned();
  } else {
    const int piece_count = matmul.options.allow_tf32 ? 1 : 2;
    const Evidence& evidence =
        result.evidence.emplace(Evidence{{a.split(piece_count), b.split(piece_count)},
                                         matmul.depth,
                                         probe_growth(fusion, matmul, target, allocate, stages)});
    a.split_again(evidence);
    b.split_again(evidence);
    result.matmul.type = DType::f16;
    result.matmul.a = a.in_pieces();
    result.matmul.b = b.in_pieces();
    result.evidence_term = evidence.attach(result.fusion);
    result.piece_strides = {a.piece_stride(), b.piece_stride()};
    result.unscale_terms = {a.load_unscale(result.fusion), b.load_unscale(result.fusion)};
  }
  result.fusion.product = result.matmul;
  return result;
}

}  // namespace kiln::kernels
