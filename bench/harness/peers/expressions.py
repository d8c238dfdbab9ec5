"""Workloads that are pure functions, each written once for PyTorch, JAX and the reference."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from harness.catalog import Sizes
from harness.peers.data import PERIOD, Array, RandomData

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
    negate_into=lambda x, _: -x,
)


@dataclass(frozen=True)
class Expression:
    # Takes the Operations, then the inputs.
    formula: Callable[..., Array]
    inputs: list[Array]
    # The part of each input that gives the checked part of the result.
    input_samples: list[Index]
    result_sample: Index
    dtype: str = "float32"

    def expected(self) -> Array:
        samples = zip(self.inputs, self.input_samples, strict=True)
        return self.formula(NUMPY, *(x[sample].astype(np.float64) for x, sample in samples))


def spread(size: int, count: int = 32) -> slice:
    """About `count` positions, ending with the last, where tiles are ragged."""
    step = (size // count) | 1
    return slice((size - 1) % step, None, step)


def elementwise(
    formula: Callable[..., Array], sizes: Sizes, random: RandomData, *, arity: int
) -> Expression:
    sample = (spread(sizes[0], 2**16),)
    inputs = [random.normal(sizes) for _ in range(arity)]
    return Expression(formula, inputs, [sample] * arity, sample)


def along_axis(
    formula: Callable[..., Array], sizes: Sizes, random: RandomData, *, axis: int, arity: int = 1
) -> Expression:
    sample = (spread(sizes[0]),) if axis == 1 else (slice(None), spread(sizes[1]))
    inputs = [random.normal(sizes) for _ in range(arity)]
    return Expression(formula, inputs, [sample] * arity, sample)


def chain(ops: Operations, a: Array, b: Array, c: Array) -> Array:
    return ops.tanh(a * b + c) * ops.sigmoid(a) + ops.sqrt(abs(b))


def sum_all(sizes: Sizes, random: RandomData) -> Expression:
    # The mean keeps the total clear of zero, where a relative error would say nothing.
    x = random.normal(sizes, mean=8 / min(sizes[0], PERIOD) ** 0.5)
    return Expression(lambda _, x: x.sum(), [x], [EVERYTHING], EVERYTHING)


def transpose(sizes: Sizes, random: RandomData) -> Expression:
    rows = spread(sizes[0])
    inputs = [random.normal(sizes)]
    return Expression(lambda ops, x: ops.transposed_copy(x), inputs, [(rows,)], (slice(None), rows))


def square_matmul(dtype: str, sizes: Sizes, random: RandomData) -> Expression:
    # The tolerance for bf16 also covers the rounding of the inputs.
    inputs = [random.normal((sizes[0], sizes[0])) for _ in range(2)]
    lines = spread(sizes[0])
    samples: list[Index] = [(lines,), (slice(None), lines)]
    return Expression(lambda ops, a, b: ops.matmul(a, b), inputs, samples, (lines, lines), dtype)


EXPRESSIONS: dict[str, Callable[[Sizes, RandomData], Expression]] = {
    "chain": partial(elementwise, chain, arity=3),
    "negate": partial(elementwise, lambda ops, x, out: ops.negate_into(x, out), arity=2),
    "sum": sum_all,
    "softmax-rows": partial(along_axis, lambda ops, x: ops.softmax(x, 1), axis=1),
    "softmax-cols": partial(along_axis, lambda ops, x: ops.softmax(x, 0), axis=0),
    "add-norm": partial(along_axis, lambda ops, x, r: ops.layer_norm(x + r), axis=1, arity=2),
    "transpose": transpose,
    "matmul-f32": partial(square_matmul, "float32"),
    "matmul-bf16": partial(square_matmul, "bfloat16"),
}
