#include "tensor/elementwise_op.hpp"

#include <optional>

#include "tensor/primitives.hpp"

namespace kiln {
namespace {

DType common_type(const char* name, std::span<const Operand> operands) {
  std::optional<DType> of_tensors;
  int number_kind = 0;
  for (const Operand& operand : operands) {
    if (operand.tensor() == nullptr) {
      number_kind = std::max(number_kind, kind_of(operand.scalar().type()));
      continue;
    }
    const DType type = operand.tensor()->dtype();
    try {
      of_tensors = !of_tensors || type == of_tensors ? type : result_type(*of_tensors, type);
    } catch (const InvalidArgument& error) {
      fail("{}: {}", name, error.what());
    }
  }
  const DType type = of_tensors.value_or(DType::boolean);
  if (number_kind <= kind_of(type)) return type;
  return number_kind == 2 ? DType::f32 : DType::i64;
}

}  // namespace

Tensor ElementwiseOp::apply(std::initializer_list<Operand> operands) const {
  const char* name = function.name;
  const Tensor* first = nullptr;
  Shape shape;
  bool is_followed = false;
  for (const Operand& operand : operands) {
    const Tensor* tensor = operand.tensor();
    if (tensor == nullptr) continue;
    if (first != nullptr) check_same_device(name, *first, *tensor);
    shape = first != nullptr ? broadcast_shapes(name, shape, tensor->shape()) : tensor->shape();
    if (first == nullptr) first = tensor;
    is_followed = is_followed || (derivative != nullptr && Tape::follows(*tensor));
  }
  if (first == nullptr) fail("{}: no operand is a tensor; make one with full", name);

  const std::size_t conditions = typing == Typing::selection ? 1 : 0;
  DType result_type = common_type(name, std::span(operands).subspan(conditions));
  if (typing == Typing::floating) result_type = floating_type(result_type);
  if (typing == Typing::number && result_type == DType::boolean)
    fail("{}: the operands are bool; convert them with astype", name);
  if (typing == Typing::bits && is_floating(result_type))
    fail("{}: takes integers or bools, not {}", name, result_type);
  const DType type = result_type == DType::boolean && typing != Typing::bits && conditions == 0
                         ? DType::u8
                         : result_type;
  if (typing == Typing::predicate) result_type = DType::boolean;

  const Device device = first->device();
  std::vector<Tensor> converted;
  std::array<const Tensor*, kernels::max_operands> tensors{};
  std::array<graph::Input, kernels::max_operands> inputs;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    const Operand& operand = operands.begin()[i];
    const DType wanted = i < conditions ? DType::boolean : type;
    tensors[i] = operand.tensor();
    if (tensors[i] != nullptr && tensors[i]->dtype() != wanted) {
      converted.reserve(kernels::max_operands);
      tensors[i] = &converted.emplace_back(astype(*tensors[i], wanted));
    }
    inputs[i] = tensors[i] != nullptr ? input(*tensors[i]) : input(operand.scalar(), wanted);
  }
  Tensor result =
      make_tensor(device, {.kind = graph::Kind::apply, .type = result_type, .function = &function},
                  shape, shape, {inputs.data(), operands.size()});
  if (is_followed && is_floating(result_type)) {
    Step& step = Tape::add(result, derivative);
    for (std::size_t i = 0; i < operands.size(); ++i) {
      step.inputs[i] = tensors[i] != nullptr ? *tensors[i]
                                             : full({}, operands.begin()[i].scalar(), type, device);
    }
  }
  return result;
}

Tensor astype(const Tensor& x, DType type) {
  if (x.dtype() == type) return x;
  return Tape::track(
      map(x.device(), identity_function, type, x.shape(), {input(x)}),
      [](const Step& step, const Tensor& gradient, int) {
        return astype(gradient, step.inputs[0].dtype());
      },
      x);
}

}  // namespace kiln
