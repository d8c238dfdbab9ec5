#include "kernels/support.hpp"

namespace kiln::test {
namespace {

// What must not compile, each beside its nearest neighbour that must.
template <class X>
constexpr bool is_native_condition = requires(X x) { x ? 1 : 0; };
static_assert(is_native_condition<bool> && !is_native_condition<Val<bool>> &&
              !is_native_condition<Var<bool>> && !is_native_condition<Ref<bool>>);

template <class A, class B>
constexpr bool adds = requires(A a, B b) { a + b; };
static_assert(adds<Val<int>, Val<std::int64_t>> && adds<Val<float>, double> && adds<Vec<int>, int>);
static_assert(!adds<Val<int>, Val<float>> && !adds<Val<int>, Val<unsigned>> &&
              !adds<Val<float>, Val<double>> && !adds<Val<int>, double> &&
              !adds<Val<bool>, Val<bool>>);

template <class Array, class X>
constexpr bool stores = requires(Array array, X x) { array[0] = x; };
static_assert(stores<View<int>, Val<short>> && stores<View<int>, Ref<const int>>);
static_assert(!stores<View<short>, Val<int>> && !stores<View<int>, float> &&
              !stores<View<int>, Vec<int>>);
static_assert(!stores<View<const int>, int> && !stores<View<const int>, Ref<const int>>);
// A named element is a value.
static_assert(!std::is_assignable_v<Ref<int>&, int>);

template <class I>
constexpr bool indexes = requires(View<int> array, I i) { array[i]; };
static_assert(indexes<Var<std::uint8_t>> && !indexes<Val<float>> && !indexes<Val<bool>>);

template <class T>
constexpr bool is_atomic = requires(View<T> array) { atomic_add(array[0], 1); };
static_assert(is_atomic<float> && !is_atomic<short> && !is_atomic<const int>);

template <class X>
constexpr bool has_root = requires(X x) { sqrt(x); };
static_assert(has_root<Val<Float16>> && !has_root<Val<int>>);

template <class To>
constexpr bool takes_float_bits = requires(Val<float> x) { bitcast<To>(x); };
static_assert(takes_float_bits<int> && !takes_float_bits<double>);

template <class A, class B>
constexpr bool multiplies = requires(SumFragment sums, A a, B b) { multiply_add(sums, a, b); };
static_assert(multiplies<LeftFragment<Float16>, RightFragment<Float16>> &&
              !multiplies<RightFragment<Float16>, LeftFragment<Float16>> &&
              !multiplies<LeftFragment<Float16>, RightFragment<BFloat16>>);

template <class... Arguments>
constexpr bool launches = requires(Kernel<std::function<void(View<float>)>> kernel,
                                   Arguments... arguments) { kernel.launch(1, 1, arguments...); };
static_assert(launches<Buffer<float>&> && launches<Span<float>>);
static_assert(!launches<> && !launches<Buffer<int>&> && !launches<const Buffer<float>&> &&
              !launches<Span<const float>> && !launches<float*>);

TEST(KernelMisuse, AValueMayNotLeaveItsScope) {
  const auto from_branch = [](const View<int>& out) {
    Val<int> kept;
    KILN_IF(out[0] > 0) { kept = out[1]; }
    out[2] = kept;
  };
  EXPECT_TRUE(is_refused(from_branch, {"kernel misuse", line_at(-2), "Var"}));
  const auto from_loop = [](const View<int>& out) {
    Val<int> last;
    for (auto i : range(4)) last = i;
    out[0] = last;
  };
  EXPECT_TRUE(is_refused(from_loop, {line_at(-2), "used after it"}));
}

TEST(KernelMisuse, AValueMayNotLeaveItsKernel) {
  std::optional<View<int>> view;
  Val<int> value;
  EXPECT_TRUE(is_refused(
      [&](const View<int>& out) {
        view = out;
        value = out[0];
        KILN_BREAK;
      },
      {"need a loop"}));
  EXPECT_TRUE(is_refused([&](const View<int>& out) { out[0] = value; }, {"another kernel"}));
  EXPECT_TRUE(is_refused([&](const View<int>&) { (*view)[0] = 1; }, {"another kernel"}));
  EXPECT_TRUE(throws([] { barrier(); }, {"outside a Kernel"}));
}

TEST(KernelMisuse, AllThreadsMustReachABarrier) {
  const auto in_branch = [](const View<int>&) {
    KILN_IF(thread_index().x > 0) { barrier(); }
  };
  EXPECT_TRUE(is_refused(in_branch, {"a barrier", line_at(-2), "all must reach it"}));
  const auto after_return = [](const View<int>& out) {
    KILN_IF(out[thread_index().x] > 0) { KILN_RETURN; }
    barrier();
  };
  EXPECT_TRUE(is_refused(after_return, {"a barrier", line_at(-2)}));
  const auto in_loop = [](const View<int>&) {
    for ([[maybe_unused]] auto i : range(subgroup_index())) barrier();
  };
  EXPECT_TRUE(is_refused(in_loop, {"a barrier", line_at(-2)}));
  const auto of_some_lanes = [](const View<int>& out) {
    KILN_IF(thread_index().x % 2 == 0) { out[0] = subgroup_sum(out[1]); }
  };
  EXPECT_TRUE(is_refused(of_some_lanes, {"a subgroup operation", line_at(-2)}));
}

TEST(KernelMisuse, ArraysMustFit) {
  const auto too_large = [](const View<int>&) { shared_array<int>(1 << 28); };
  EXPECT_TRUE(is_refused(too_large, {"too much shared memory", line_at(-1)}));
  const auto all = static_cast<std::int64_t>(default_device().info().shared_memory_bytes);
  EXPECT_TRUE(is_refused(
      [&](auto) {
        shared_array<std::uint8_t>(all);
        shared_array<std::uint8_t>(1);
      },
      {"too much shared memory"}));
  EXPECT_TRUE(is_refused([](auto) { shared_array<int>(INT64_MAX); }, {"too much shared"}));
  EXPECT_TRUE(is_refused([](auto) { shared_array<int>(0); }, {"0 elements"}));
  EXPECT_TRUE(is_refused([](auto) { shared_array<int>(1, 48); }, {"power of two", "48"}));
  EXPECT_TRUE(is_refused([](auto) { local_array<int>(4097); }, {"too much local memory"}));
  EXPECT_TRUE(is_refused([](auto) { constant_array(Ints(16385)); }, {"too much constant memory"}));
}

TEST(KernelMisuse, ControlFlowIsChecked) {
  EXPECT_TRUE(is_refused(
      [](const View<int>& out) {
        KILN_IF(out[0] > 0) { return; }
        out[1] = 1;
      },
      {"native break, return or goto", "KILN_RETURN"}));
  EXPECT_TRUE(is_refused(
      [](const View<int>& out) {
        for (auto i : range(4)) {
          KILN_IF(out[i] > 0) { break; }
        }
      },
      {"native break"}));
  EXPECT_TRUE(is_refused(
      [](const View<int>& out) {
        const Val<bool> is_inside = thread_index().x < 3;
        out[0] = cast<int>(is_inside && out[thread_index().x] > 0);
      },
      {"KILN_AND"}));
  EXPECT_TRUE(is_refused(
      [](const View<int>& out) {
        KILN_SWITCH(out[0]) {
          KILN_CASE(1, 2) {}
          KILN_CASE(2) {}
        }
      },
      {"the case 2 appears twice"}));
  EXPECT_TRUE(is_refused([](auto) { range(0, 4, 0); }, {"the step is zero"}));
}

TEST(KernelMisuse, VectorsAndAtomicsAreChecked) {
  EXPECT_TRUE(is_refused([](const View<int>& x) { x.store(0, x.load(0, 2) + x.load(0, 3)); },
                         {"3 components"}));
  EXPECT_TRUE(is_refused([](const View<int>& x) { x.load(0, 2)[2]; }, {"no component 2"}));
  EXPECT_TRUE(is_refused([](const View<int>& x) { x.load(0, 0); }, {"1 to 64"}));
  EXPECT_TRUE(is_refused([](const View<int>& x) { x.load(0, 65); }, {"1 to 64"}));
  EXPECT_TRUE(is_refused([](auto) { atomic_add(local_array<int>(1)[0], 1); }, {"no other thread"}));
  EXPECT_TRUE(is_refused([](auto) { wait_for_copies(-1); }, {"-1 groups"}));
}

TEST(KernelMisuse, PrintfChecksItsFormat) {
  EXPECT_TRUE(is_refused([](auto) { device_printf("%d %d", 1); }, {"more than 1"}));
  EXPECT_TRUE(is_refused([](auto) { device_printf("%d", 1, 2); }, {"1 of 2"}));
  EXPECT_TRUE(is_refused([](auto) { device_printf("%d", 1.5F); }, {"%d", "f32"}));
  for (const char* format : {"%s", "%n", "%p", "%*d", "%1$d", "%"})
    EXPECT_TRUE(is_refused([&](auto) { device_printf(format, 1); }, {"not for a number"}));
}

TEST(KernelMisuse, LaunchesAreChecked) {
  const Kernel kernel("shapes", [](View<int> out) { out[global_index().x] = 1; });
  Buffer<int> out(64);
  EXPECT_TRUE(throws([&] { kernel.launch(1, 0, out); }, {"shapes", "a block of 0"}));
  EXPECT_TRUE(throws([&] { kernel.launch(1, {64, 64, 64}, out); }, {"64 x 64 x 64"}));
  EXPECT_TRUE(throws([&] { kernel.launch(-1, 64, out); }, {"a grid of -1"}));
  EXPECT_TRUE(throws([&] { kernel.launch(1 << 30, 64, out); }, {"overflow"}));
  EXPECT_TRUE(throws([] { blocks_for(1, 0); }, {"blocks_for"}));
  const Kernel matrix("matrix", [](const TensorView<int>& x) { x(0) = 1; });
  EXPECT_TRUE(throws([&] { matrix.launch(1, 1, Strided(out.span(), {8, 8})); }, {"2 axes"}));
  EXPECT_EQ(out.to_vector(), Ints(64));
}

}  // namespace
}  // namespace kiln::test
