"""Random inputs, and the measure of a result's error."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from harness.catalog import Sizes

# An array of NumPy, PyTorch or JAX.
Array: TypeAlias = Any

# As in bench/common/check.hpp.
TOLERANCES = {"float32": 5e-5, "bfloat16": 1e-2}

# Draws normal f32 values of a shape on the device, with the framework's own generator.
Normal: TypeAlias = Callable[[Sizes], Array]


class RandomData:
    """Draws on the host."""

    def __init__(self, seed: int) -> None:
        self._generator = np.random.default_rng(seed)

    def normal(self, shape: Sizes, deviation: float = 1) -> Array:
        return self._generator.standard_normal(shape, dtype=np.float32) * deviation

    def below(self, limit: int, count: int) -> Array:
        return self._generator.integers(limit, size=count)


def relative_error(actual: Array, expected: Array) -> float:
    if np.shape(actual) != np.shape(expected):
        raise ValueError(f"the result has shape {np.shape(actual)}, not {np.shape(expected)}")
    difference = np.linalg.norm(np.subtract(actual, expected, dtype=np.float64))
    return float(difference and difference / np.linalg.norm(expected))
