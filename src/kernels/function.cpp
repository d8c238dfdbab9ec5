#include "kernels/function.hpp"

#include "core/bits.hpp"
#include "lang/math.hpp"

namespace kiln::kernels {

constinit const Function identity_function{"copy", Cost::cheap,
                                           [](const Operands& x) { return x[0]; }};
constinit const Function subtract_function{
    "subtract", Cost::cheap, [](const Operands& x) { return wrapping(ir::Op::sub, x[0], x[1]); }};
constinit const Function exp_function{"exp", Cost::costly,
                                      [](const Operands& x) { return lang::exp(x[0]); }};

lang::Value wrapping(ir::Op op, const lang::Value& a, const lang::Value& b) {
  const DType type = is_integer(b.type()) ? bits_type(b.type()) : b.type();
  return lang::cast(lang::binary(op, lang::cast(a, type), lang::cast(b, type)), b.type());
}

}  // namespace kiln::kernels
