#include "kiln/tensor/custom.hpp"

#include <algorithm>
#include <deque>
#include <map>
#include <mutex>
#include <ranges>

#include "kiln/tensor/creation.hpp"
#include "kiln/tensor/elementwise.hpp"
#include "lang/user/definition.hpp"
#include "tensor/primitives.hpp"
#include "tensor/tape.hpp"

namespace kiln {
namespace {

using graph::Role;
using Source = lang::Slot::Source;

/// Plans are keyed by a function's address, so each module has one for good.
const kernels::CallFunction& function_of(const lang::Variant& variant) {
  static auto* const functions =
      new std::map<std::pair<const runtime::Module*, const char*>, kernels::CallFunction>;
  static constinit std::mutex mutex;
  const std::lock_guard lock(mutex);
  return functions
      ->try_emplace(
          {variant.module, variant.name},
          kernels::CallFunction{
              {variant.name, kernels::Cost::costly, nullptr}, variant.module, variant.prints})
      .first->second;
}

/// A kernel's arguments, with a tensor or a new output for each array.
class Operands {
 public:
  Operands(const std::string& kernel, std::span<const detail::TensorArgument> given) {
    for (const detail::TensorArgument& each : given) {
      lang::Argument& argument = arguments.emplace_back(each.argument);
      Tensor& tensor = tensors.emplace_back();
      if (each.input != nullptr) tensor = prepare_input(kernel, *each.input, argument);
      if (each.output == nullptr) continue;
      check_shape(kernel.c_str(), each.output->shape);
      describe(argument, each.output->shape, row_major_strides(each.output->shape), 0,
               each.output->shape.count());
    }
  }

  std::vector<lang::Argument> arguments;
  std::vector<Tensor> tensors;
  std::optional<Device> device;

 private:
  Tensor prepare_input(const std::string& kernel, const Tensor& x, lang::Argument& argument) {
    if (x.dtype() != argument.form.part)
      fail("kernel {}: parameter {} takes {}, not {}; convert the tensor with astype", kernel,
           arguments.size(), argument.form.part, x.dtype());
    if (device && *device != x.device())
      fail("kernel {}: the operands are on {} and {}; move one with to()", kernel, device->id(),
           x.device().id());
    device = x.device();
    Tensor input = argument.kind == lang::Argument::Kind::view ? row_major_as(x, x.dtype()) : x;
    const graph::View& view = input.view();
    describe(
        argument, view.shape, view.strides, view.offset,
        argument.kind == lang::Argument::Kind::view ? x.size() : graph::count_of(*view.node.get()));
    return input;
  }

  void describe(lang::Argument& argument, const Shape& shape, const graph::Strides& strides,
                std::int64_t offset, std::int64_t count) {
    argument.region.bytes = count * argument.form.bytes;
    argument.offset = offset;
    argument.shape = &shapes_.emplace_back(shape);
    argument.strides =
        &shapes_.emplace_back(std::vector(strides.begin(), strides.begin() + shape.rank()));
  }

  std::deque<Shape> shapes_;
};

/// The list of argument nodes, built from its end.
Tensor record_arguments(const lang::Variant& variant, const lang::Call& call,
                        const Operands& operands, std::span<const detail::TensorArgument> given) {
  Tensor rest;
  for (const lang::Slot& slot : std::views::reverse(variant.slots)) {
    graph::Operation operation{graph::Kind::argument, DType::u64};
    graph::View start;
    std::vector<graph::Input> inputs;
    if (slot.source == Source::fault || slot.source == Source::prints) {
      operation.role = slot.source == Source::fault ? Role::fault : Role::prints;
    } else if (slot.source != Source::address ||
               operands.arguments[slot.argument].shape->count() == 0) {
      inputs.push_back(
          {nullptr, DType::u64, slot.source == Source::address ? 0 : variant.word_of(slot, call)});
    } else if (const Output* output = given[slot.argument].output) {
      operation.type = operands.arguments[slot.argument].form.part;
      operation.role = output->is_zeroed ? Role::zeroed_output : Role::output;
      operation.extent = output->shape.count();
    } else {
      const graph::View& view = operands.tensors[slot.argument].view();
      operation.type = operands.arguments[slot.argument].form.part;
      operation.role = Role::input;
      start = {view.node, {}, {}, view.offset};
      inputs.push_back({&start});
    }
    if (rest.has_value()) inputs.push_back(input(rest));
    rest = make_tensor(Device(call.device), operation, {1}, {}, inputs);
  }
  return rest;
}

}  // namespace

std::vector<Tensor> detail::call_kernel(lang::Definition& kernel, const Dim3& grid,
                                        const Dim3& block,
                                        std::span<const TensorArgument> arguments) {
  const Operands operands(kernel.name, arguments);
  const Device device = operands.device.value_or(default_device());
  const Grid blocks(grid);
  const lang::Call call{device.context(), blocks, block, operands.arguments};
  const lang::Variant& variant = kernel.variant_for(call);
  const std::int64_t count = variant.blocks_of(call);
  const Tensor list = count > 0 ? record_arguments(variant, call, operands, arguments) : Tensor();

  std::vector<Tensor> inputs;
  for (const TensorArgument& each : arguments) {
    if (each.input != nullptr) inputs.push_back(*each.input);
  }
  const auto refuse = [name = variant.name](const Tensor&) -> std::vector<Tensor> {
    fail(
        "value_and_grad: the kernel {} has no gradient; give its result one with with_gradient, or "
        "use stop_gradient",
        name);
  };
  std::vector<Tensor> results;
  graph::Operation operation{.kind = graph::Kind::call,
                             .function = &function_of(variant),
                             .extent = variant.work_of(count),
                             .stride = count};
  for (const TensorArgument& each : arguments) {
    if (each.output == nullptr) continue;
    const Shape& shape = each.output->shape;
    operation.type = each.argument.form.part;
    const bool runs = count > 0 && shape.count() > 0;
    results.push_back(with_gradient(
        runs ? make_tensor(device, operation, {shape.count()}, shape, std::array{input(list)})
             : zeros(shape, operation.type, device),
        inputs, refuse));
    if (runs) ++operation.output;
  }
  return results;
}

Tensor with_gradient(const Tensor& result, const std::vector<Tensor>& inputs, GradientRule rule) {
  Tensor tracked = Tape::untracked(result);
  if (!is_floating(result.dtype()) || std::ranges::none_of(inputs, Tape::follows)) return tracked;
  if (!rule) fail("with_gradient: the rule is empty");
  // The rule gives all the gradients at once, and the tape asks for them one by one.
  struct Answer {
    Tensor gradient;
    std::vector<Tensor> parts;
  };
  const auto part = [rule = std::move(rule), answer = std::make_shared<Answer>()](
                        const Step& step, const Tensor& gradient, int which) {
    const std::vector<Tensor>& all = step.further_inputs;
    if (!Tape::is_same(answer->gradient, gradient)) *answer = {gradient, rule(gradient)};
    if (answer->parts.size() != all.size())
      fail("with_gradient: the rule gave {} gradients for {} inputs", answer->parts.size(),
           all.size());
    const Tensor& x = step.input(which);
    const Tensor& given = answer->parts[which - kernels::max_operands];
    if (!given.has_value()) return zeros_like(x);
    if (given.shape() != x.shape())
      fail("with_gradient: the rule gave the shape {} for an input of {}", given.shape(),
           x.shape());
    return astype(given, x.dtype());
  };
  Tape::add(tracked, part).further_inputs = inputs;
  return tracked;
}

}  // namespace kiln
