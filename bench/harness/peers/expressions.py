"""Workloads that are pure functions, each written once for PyTorch, JAX and the reference."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from harness.catalog import LAYOUTS, Sizes
from harness.peers.data import Array, Normal, relative_error

Index = tuple[slice, ...]
EVERYTHING: Index = ()


@dataclass(frozen=True)
class Operations:
    """One framework's best spelling of each operation."""

    tanh: Callable[[Array], Array]
    sigmoid: Callable[[Array], Array]
    sqrt: Callable[[Array], Array]
    softmax: Callable[[Array, int], Array]
    layer_norm: Callable[[Array], Array]
    transposed_copy: Callable[[Array], Array]
    matmul: Callable[[Array, Array], Array]
    # Takes a, b and the bias.
    matmul_add: Callable[[Array, Array, Array], Array]
    gelu: Callable[[Array], Array]
    # Writes into its second argument where the framework can, which spares an allocation.
    negate_into: Callable[[Array, Array], Array]


def numpy_softmax(x: Array, axis: int) -> Array:
    powers = np.exp(x - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


def numpy_layer_norm(x: Array) -> Array:
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)


NUMPY = Operations(
    tanh=np.tanh,
    sigmoid=lambda x: 1 / (1 + np.exp(-x)),
    sqrt=np.sqrt,
    softmax=numpy_softmax,
    layer_norm=numpy_layer_norm,
    transposed_copy=np.transpose,
    matmul=np.matmul,
    matmul_add=lambda a, b, bias: a @ b + bias,
    gelu=np.vectorize(lambda x: x * math.erfc(-x / math.sqrt(2)) / 2),
    negate_into=lambda x, _: -x,
)


@dataclass(frozen=True)
class Expression:
    # Takes the Operations, then the inputs.
    formula: Callable[..., Array]
    # In f32 on the device; the framework casts them to `dtype`.
    inputs: list[Array]
    # The part of each input that gives the checked part of the result.
    input_samples: list[Index]
    result_sample: Index
    dtype: str = "float32"
    # Whether the error is the worst element's, relative to the formula of the inputs' magnitudes.
    # With widely spread data, a norm would see only the largest elements.
    checks_each_element: bool = False

    def error_measure(self, to_numpy: Callable[[Array], Array]) -> Callable[[Array], float]:
        """Gives the error of a result's sample. Only the inputs' samples leave the device."""
        parts = zip(self.inputs, self.input_samples, strict=True)
        samples = [to_numpy(x[sample]).astype(np.float64) for x, sample in parts]
        expected = self.formula(NUMPY, *samples)
        if not self.checks_each_element:
            return partial(relative_error, expected=expected)
        magnitudes = self.formula(NUMPY, *map(np.abs, samples))
        return lambda actual: float(np.max(np.abs(actual - expected) / magnitudes))


def spread(size: int, count: int = 32) -> slice:
    """About `count` positions, ending with the last, where tiles are ragged."""
    step = (size // count) | 1
    return slice((size - 1) % step, None, step)


def elementwise(
    formula: Callable[..., Array], sizes: Sizes, normal: Normal, *, arity: int
) -> Expression:
    sample = (spread(sizes[0], 2**16),)
    inputs = [normal(sizes) for _ in range(arity)]
    return Expression(formula, inputs, [sample] * arity, sample)


def along_axis(
    formula: Callable[..., Array], sizes: Sizes, normal: Normal, *, axis: int, arity: int = 1
) -> Expression:
    sample = (spread(sizes[0]),) if axis == 1 else (slice(None), spread(sizes[1]))
    inputs = [normal(sizes) for _ in range(arity)]
    return Expression(formula, inputs, [sample] * arity, sample)


def chain(ops: Operations, a: Array, b: Array, c: Array) -> Array:
    return ops.tanh(a * b + c) * ops.sigmoid(a) + ops.sqrt(abs(b))


def sum_all(sizes: Sizes, normal: Normal) -> Expression:
    # The mean keeps the total clear of zero, where a relative error would say nothing.
    x = normal(sizes) + 8 / sizes[0] ** 0.5
    return Expression(lambda _, x: x.sum(), [x], [EVERYTHING], EVERYTHING)


def transpose(sizes: Sizes, normal: Normal) -> Expression:
    rows = spread(sizes[0])
    inputs = [normal(sizes)]
    return Expression(lambda ops, x: ops.transposed_copy(x), inputs, [(rows,)], (slice(None), rows))


def product(sizes: Sizes, normal: Normal) -> Expression:
    batch, m, n, k, layout = sizes
    a_transposed, b_transposed = LAYOUTS[layout]
    batch_shape, batch_sample = ((batch,), (spread(batch, 3),)) if batch > 1 else ((), ())
    rows, columns, whole = spread(m), spread(n), slice(None)

    def operand(shape: Sizes, sample: Index, is_transposed: bool) -> tuple[Array, Index]:
        order = -1 if is_transposed else 1
        return normal(batch_shape + shape[::order]), batch_sample + sample[::order]

    def formula(ops: Operations, a: Array, b: Array) -> Array:
        return ops.matmul(
            a.swapaxes(-1, -2) if a_transposed else a, b.swapaxes(-1, -2) if b_transposed else b
        )

    a, a_sample = operand((m, k), (rows, whole), a_transposed)
    b, b_sample = operand((k, n), (whole, columns), b_transposed)
    return Expression(formula, [a, b], [a_sample, b_sample], (*batch_sample, rows, columns))


def square_product(sizes: Sizes, normal: Normal, dtype: str = "float32") -> Expression:
    # The tolerance for bf16 also covers the rounding of the inputs.
    (side,) = sizes
    return replace(product((1, side, side, side, 1), normal), dtype=dtype)


def spread_product(sizes: Sizes, normal: Normal) -> Expression:
    def draw(shape: Sizes) -> Array:
        signs = (normal(shape) > 0) * 2 - 1
        return signs * math.e ** (4 * normal(shape))

    return replace(square_product(sizes, draw), checks_each_element=True)


def product_with_gelu(sizes: Sizes, normal: Normal) -> Expression:
    # Gives the product a variance of 1, so that the bias and GELU's curve both show in the check.
    plain = square_product(sizes, lambda shape: normal(shape) * sizes[0] ** -0.25, "bfloat16")
    return replace(
        plain,
        formula=lambda ops, a, b, bias: ops.gelu(ops.matmul_add(a, b, bias)),
        inputs=[*plain.inputs, normal(sizes)],
        input_samples=[*plain.input_samples, plain.result_sample[-1:]],
    )


EXPRESSIONS: dict[str, Callable[[Sizes, Normal], Expression]] = {
    "chain": partial(elementwise, chain, arity=3),
    "negate": partial(elementwise, lambda ops, x, out: ops.negate_into(x, out), arity=2),
    "sum": sum_all,
    "softmax-rows": partial(along_axis, lambda ops, x: ops.softmax(x, 1), axis=1),
    "softmax-cols": partial(along_axis, lambda ops, x: ops.softmax(x, 0), axis=0),
    "add-norm": partial(along_axis, lambda ops, x, r: ops.layer_norm(x + r), axis=1, arity=2),
    "transpose": transpose,
    "matmul-f32": square_product,
    "matmul-spread": spread_product,
    "matmul-bf16": partial(square_product, dtype="bfloat16"),
    "matmul-bf16-gelu": product_with_gelu,
    "product": product,
}
