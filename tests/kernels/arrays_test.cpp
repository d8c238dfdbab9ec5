#include "kernels/support.hpp"

namespace kiln::test {
namespace {

template <class T>
void check_widths(const Ints& widths) {
  const Kernel kernel("widths", [&](View<const T> in, View<T> out) {
    const Val<int> i = thread_index().x;
    int done = 0;
    for (const int width : widths) {
      out.store(done + i * width, in.load(i + 1, width) * 2);
      done += 4 * width;
    }
  });
  std::vector<T> expected;
  for (const int width : widths) {
    for (int i = 0; i < 4 * width; ++i)
      expected.push_back(static_cast<T>(2 * (i / width + 1 + i % width)));
  }
  Buffer<T> out(expected.size());
  kernel.launch(1, 4, Buffer<T>(counting<T>(68)), out);
  EXPECT_EQ(out.to_vector(), expected);
}

TEST(KernelVectors, EveryWidthMovesFromAnyIndex) {
  check_widths<int>({64, 16, 8, 4, 2, 1, 3, 5});
  check_widths<std::uint8_t>({16, 3});
}

TEST(KernelVectors, SpansOfAnyAlignmentGetCodeThatSuitsThem) {
  int traces = 0;
  const Kernel kernel("aligned", [&](View<const float> in, View<float> out, int width) {
    ++traces;
    const Val<int> first = global_index().x * width;
    out.store(first, in.load(first, width) + 1);
  });
  const Buffer<float> in(counting<float>(140));
  const auto run = [&](int shift) {
    Buffer<float> out(140);
    kernel.launch(1, 32, in.span().subspan(shift), out.span().subspan(shift), 4);
    EXPECT_EQ(
        out.to_vector(),
        tabulated<float>(140, [&](int i) { return i >= shift && i < shift + 128 ? i + 1 : 0; }))
        << shift;
  };
  for (const int shift : {0, 1, 2}) run(shift);
  EXPECT_EQ(traces, runs_on("cpu") ? 1 : 3);
  for (const int shift : {4, 3, 6}) run(shift);
  EXPECT_EQ(traces, runs_on("cpu") ? 1 : 3);
}

TEST(KernelVectors, ComponentsAndGeometry) {
  const Kernel kernel("geometry", [](View<const float> in, View<float> out) {
    const Vec<float> v = in.load(0, 3);
    Var w = Vec<float>::filled(3, 1);
    w.set(1, v[2]);
    KILN_IF(v[0] > 0) { w += v; }
    out.store(0, w);
    out.store(3, select(v > 3, v, -v).with(0, 7));
    out.store(6, normalize(v));
    out.store(9, Vec<float>{sum(v), dot(v, w), length(v)});
    // Its squares overflow f16.
    out[12] = cast<float>(length(cast<Float16>(v * 100)));
  });
  Buffer<float> out(13);
  kernel.launch(1, 1, Buffer<float>(Floats{3, 4, 12}), out);
  const Floats expected{4, 16, 13, 7, 4, 12, 3 / 13.F, 4 / 13.F, 12 / 13.F, 19, 232, 13, 1300};
  const Floats results = out.to_vector();
  for (std::size_t i = 0; i < expected.size(); ++i) EXPECT_FLOAT_EQ(results[i], expected[i]) << i;
}

TEST(KernelViews, SlicesAndReinterpretationsShareTheBytes) {
  const Kernel kernel("slices", [](View<const std::uint8_t> bytes, Val<int> first, View<int> out) {
    const auto inner = bytes.slice(first, 22).slice(4, 17);
    out[0] = inner[1];
    out[1] = cast<int>(inner.size());
    const auto words = inner.reinterpret<int>();
    out[2] = words[1];
    out[3] = cast<int>(words.size());
    out[4] = words.slice(1, 2).reinterpret<short>()[3];
    out.slice(5, 1).reinterpret<std::uint8_t>()[2] = 1;
    out.reinterpret<float>()[6] = 1;
    const auto shared = shared_array<int>(4);
    shared.store(0, words.load(0, 4));
    out[7] = shared.slice(1, 3).reinterpret<std::uint8_t>()[first];
    const auto local = local_array<int>(4);
    local.reinterpret<std::uint8_t>()[first + 1] = 3;
    out[8] = local[first / 4];
    out[9] = constant_array(std::array{0, 0x0A0B0C0D}).reinterpret<std::uint8_t>()[first];
  });
  const Buffer<std::uint8_t> bytes(counting<std::uint8_t>(32));
  Buffer<int> out(10);
  kernel.launch(1, 1, bytes, 4, out);
  EXPECT_EQ(out.to_vector(),
            (Ints{9, 17, 0x0F0E0D0C, 4, 0x1312, 0x10000, 0x3F800000, 16, 0x300, 0x0D}));
  EXPECT_TRUE(reports<KernelError>([&] { kernel.launch(1, 1, bytes, 5, out); },
                                   {"slices", "not aligned to 4 bytes"}));
  EXPECT_TRUE(throws([&] { kernel.launch(1, 1, bytes.span().subspan(1), 4, out); },
                     {"parameter 1 is not aligned to 4 bytes"}));
}

TEST(KernelViews, PackedIntegersUnpackAndPack) {
  const Kernel kernel("packed", [](View<const std::uint32_t> words, View<const float> scales,
                                   View<float> out, View<std::uint32_t> repacked) {
    const Val<int> i = thread_index().x;
    const PackedView<4> nibbles(words);
    const Vec<int> fields{nibbles[i], PackedView<4, false>(words)[i], PackedView<8>(words)[i],
                          PackedView<2>(words.reinterpret<std::int8_t>())[i],
                          cast<int>(nibbles.size())};
    out.store(6 * i, cast<float>(fields));
    out[6 * i + 5] = nibbles.dequantize(i, scales, 8);
    KILN_IF(i < 4) {
      Vec<int> values = Vec<int>::filled(8, 0);
      for (int j = 0; j < 8; ++j) values = values.with(j, nibbles[8 * i + j]);
      repacked[i] = PackedView<4>::pack<std::uint32_t>(values);
    }
  });
  const std::vector<std::uint32_t> words{0x89ABCDEF, 0x01234567, 0x7F80FF00, 0xDEADBEEF};
  const auto field = [&](int i, int bits, bool is_signed) {
    const int value = static_cast<int>(words[i * bits / 32] >> (i * bits % 32)) & ((1 << bits) - 1);
    return is_signed && value >= 1 << (bits - 1) ? value - (1 << bits) : value;
  };
  Buffer<float> out(96);
  Buffer<std::uint32_t> repacked(4);
  kernel.launch(1, 16, Buffer<std::uint32_t>(words), Buffer<float>(Floats{2, 3}), out, repacked);
  EXPECT_EQ(out.to_vector(), tabulated<float>(96, [&](int at) {
              const int i = at / 6;
              return std::array{field(i, 4, true),
                                field(i, 4, false),
                                field(i, 8, true),
                                field(i, 2, true),
                                32,
                                field(i, 4, true) * (2 + i / 8)}[at % 6];
            }));
  EXPECT_EQ(repacked.to_vector(), words);
}

TEST(KernelViews, TensorViewsFollowAnyStrides) {
  const Kernel gather("gather", [](const TensorView<const int>& in, View<int> out) {
    Val<std::int64_t> rest = thread_index().x;
    std::vector<Val<std::int64_t>> indices(in.rank());
    for (int axis = in.rank() - 1; axis >= 0; --axis) {
      indices[axis] = rest % in.size(axis);
      rest = rest / in.size(axis);
    }
    out[thread_index().x] = in.at(indices);
  });
  const Buffer<int> in(counting(12));
  const auto read = [&](const Strided<const int>& view) {
    Buffer<int> out(6);
    gather.launch(1, 6, view, out);
    return out.to_vector();
  };
  EXPECT_EQ(read({in.span(), {2, 3}}), counting(6));
  EXPECT_EQ(read({in.span(), {3, 2}, {1, 3}}), (Ints{0, 3, 1, 4, 2, 5}));
  EXPECT_EQ(read({in.span(), {2, 3}, {0, -2}, 11}), (Ints{11, 9, 7, 11, 9, 7}));
  EXPECT_EQ(read({in.span(), {}, {}, 5}), Ints(6, 5));
  EXPECT_TRUE(throws([&] { read({in.span(), {2, 7}}); }, {"gather", "does not fit", "12"}));
  EXPECT_TRUE(throws([&] { read({in.span(), {2, 3}, {3, -1}}); }, {"does not fit"}));
  EXPECT_TRUE(throws([&] { read({in.span(), {3, 2}, {INT64_MAX, 1}}); }, {"does not fit"}));
}

TEST(KernelArrays, LocalArraysArePrivateZeroedAndOutliveBarriers) {
  const Kernel kernel("local", [](View<int> out, int size) {
    const Val<int> i = global_index().x;
    const auto large = local_array<int>(size);
    const auto small = local_array<std::int8_t>(3);
    for (auto j : range(i % 7)) large[(i + 13 * j) % size] += j + 1;
    small[i % 3] = cast<std::int8_t>(i);
    barrier();
    Var<int> total;
    for (auto j : range(size)) total += large[j] * j;
    for (auto j : range(2)) {
      const auto fresh = local_array<int>(2);
      fresh[i % 2] += j + 1;
      total += fresh[0];
    }
    out[i] = total + small[1];
  });
  Buffer<int> out(100);
  kernel.launch(2, 50, out, 90);
  EXPECT_EQ(out.to_vector(), tabulated(100, [](int i) {
              int total = (i % 3 == 1 ? i : 0) + (i % 2 == 0 ? 3 : 0);
              for (int j = 0; j < i % 7; ++j) total += (i + 13 * j) % 90 * (j + 1);
              return total;
            }));
}

template <class T>
Val<int> from_mirror_thread(const Val<int>& value, int threads) {
  const View<T> shared = shared_array<T>(threads);
  shared[thread_index().x] = cast<T>(value);
  barrier();
  return cast<int>(shared[threads - 1 - thread_index().x]);
}

TEST(KernelArrays, SharedAndConstantArraysHoldAnyType) {
  const Kernel kernel("types", [](View<int> out, int threads) {
    const Val<int> i = thread_index().x;
    const auto halves = constant_array(std::array{Float16(1), Float16(2), Float16(3)});
    const auto wide = constant_array(std::vector<std::int64_t>{1LL << 40, 5LL << 40});
    out.store(
        8 * i,
        Vec<int>{from_mirror_thread<bool>(i, threads), from_mirror_thread<std::int8_t>(i, threads),
                 from_mirror_thread<Float16>(i, threads), from_mirror_thread<BFloat16>(i, threads),
                 from_mirror_thread<std::uint64_t>(i, threads), cast<int>(halves[i % 3]),
                 cast<int>(wide[i % 2] >> 40),
                 cast<int>(constant_array(std::array{false, true})[i % 2])});
  });
  Buffer<int> out(296);
  kernel.launch(1, 37, out, 37);
  EXPECT_EQ(out.to_vector(), tabulated(296, [](int at) {
              const int i = at / 8;
              const int mirror = 36 - i;
              return std::array{std::min(mirror, 1), mirror,        mirror, mirror, mirror,
                                i % 3 + 1,           i % 2 * 4 + 1, i % 2}[at % 8];
            }));
}

struct Colour {
  std::uint8_t red;
  std::uint8_t green;
  std::uint8_t blue;
  bool operator==(const Colour&) const = default;
};

struct Particle {
  float x;
  bool is_alive;
  Colour colour;
  short charge;
  std::int64_t id;
  bool operator==(const Particle&) const = default;
};

TEST(KernelStructs, LiveInEveryKindOfMemory) {
  const Kernel kernel("structs", [](View<Particle> particles, const Val<Particle>& step) {
    const Val<int> i = thread_index().x;
    const auto palette = constant_array(std::array{Colour{1, 2, 3}, Colour{4, 5, 6}});
    const auto shared = shared_array<Particle>(20);
    const auto local = local_array<Particle>(2);
    Var<Particle> mine = particles[i];
    KILN_IF(mine[&Particle::is_alive]) {
      mine.set(&Particle::id, mine[&Particle::id] + step[&Particle::id]);
    }
    local[i % 2] = mine.get().with(&Particle::colour, palette[i % 2]);
    local[i % 2][&Particle::charge] -= step[&Particle::charge];
    shared[i] = local[i % 2];
    barrier();
    particles[i] = shared[19 - i];
    particles[i][&Particle::x] += step[&Particle::x];
    particles[i][&Particle::colour][&Colour::green] = step[&Particle::colour][&Colour::blue];
  });
  const auto initial = [](int i) {
    return Particle{static_cast<float>(i), i % 3 == 0, {}, static_cast<short>(i), -i};
  };
  Buffer<Particle> particles(tabulated<Particle>(20, initial));
  kernel.launch(1, 20, particles, Particle{0.5F, false, {7, 8, 9}, 10, 1LL << 40});
  EXPECT_EQ(particles.to_vector(), tabulated<Particle>(20, [&](int i) {
              Particle p = initial(19 - i);
              return Particle{
                  p.x + 0.5F, p.is_alive, i % 2 == 0 ? Colour{4, 9, 6} : Colour{1, 9, 3},
                  static_cast<short>(p.charge - 10), p.id + (p.is_alive ? 1LL << 40 : 0)};
            }));
}

TEST(KernelArrays, AnElementIsReadWhenItIsNamedAndViewsMayOverlap) {
  const Kernel kernel("swap", [](View<int> x, View<const int> same) {
    const auto before = same[2];
    const auto old = x[0];
    x[0] = x[1];
    x[1] = old;
    Var<int> first = x[2];
    const Var<int> copied = first;
    ++first;
    x[2] = first * copied;
    x[3] = same[2] - before;
  });
  Buffer<int> x(Ints{1, 2, 3, 4});
  kernel.launch(1, 1, x, x);
  EXPECT_EQ(x.to_vector(), (Ints{2, 1, 12, 9}));
}

}  // namespace
}  // namespace kiln::test
