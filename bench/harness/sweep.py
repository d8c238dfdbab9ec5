"""f32 products of many seeded shapes, each against the vendor's library."""

import random
from collections.abc import Callable
from dataclasses import dataclass
from itertools import cycle
from statistics import fmean, geometric_mean

from harness.cases import Case
from harness.catalog import LAYOUTS, PRODUCT, Sizes
from harness.device import Device

SWEEP = "sweep"
BUDGET_SECONDS = 0.02
LONGEST_SIDE = 16384
LARGE_SIDE = 1024
CUDA_LARGE_TARGET = 2.5


@dataclass(frozen=True)
class Bound:
    operations: int
    elements: int

    def admits(self, sizes: Sizes) -> bool:
        batch, m, n, k, _ = sizes
        elements = batch * (m * k + k * n + m * n)
        return PRODUCT.work(sizes) <= self.operations and elements <= self.elements


# SGEMM on an H100 takes 11 ms for this many operations.
GPU_BOUND = Bound(operations=2**39, elements=2**28)
CPU_BOUND = Bound(operations=2**33, elements=2**24)


class Shapes:
    """Each kind of shape, as a batch size and then m, n and k."""

    def __init__(self, seed: int) -> None:
        self._generator = random.Random(f"{seed} {SWEEP}")

    def large(self) -> Sizes:
        return 1, *self._sizes(3, LARGE_SIDE)

    def large_aligned(self) -> Sizes:
        return 1, *(side // 128 * 128 for side in self._sizes(3, LARGE_SIDE))

    def log_uniform(self) -> Sizes:
        return 1, *self._sizes(3)

    def odd(self) -> Sizes:
        return 1, *(side | 1 for side in self._sizes(3, 16, LONGEST_SIDE - 1))

    def skinny(self) -> Sizes:
        return 1, *self._generator.sample([*self._sizes(1, 2, 64), *self._sizes(2, 512)], 3)

    def matrix_vector(self) -> Sizes:
        length, k = self._sizes(2, 256)
        return 1, *self._generator.sample([1, length], 2), k

    def batched(self) -> Sizes:
        return *self._sizes(1, 2, 512), *self._sizes(3, 4, 2048)

    def _sizes(self, count: int, least: int = 1, most: int = LONGEST_SIDE) -> Sizes:
        shares = (self._generator.random() for _ in range(count))
        return tuple(round(least * (most / least) ** share) for share in shares)


# Multiples of four, so that each kind comes in every layout equally often.
KINDS: dict[str, tuple[Callable[[Shapes], Sizes], int]] = {
    "large": (Shapes.large, 12),
    "large, aligned": (Shapes.large_aligned, 8),
    "log-uniform": (Shapes.log_uniform, 12),
    "odd": (Shapes.odd, 8),
    "skinny": (Shapes.skinny, 8),
    "matrix-vector": (Shapes.matrix_vector, 8),
    "batched": (Shapes.batched, 8),
}


def sweep_cases(device: Device, seed: int) -> list[Case]:
    bound = GPU_BOUND if device.is_gpu else CPU_BOUND
    shapes = Shapes(seed)
    layouts = cycle(LAYOUTS)
    cases: dict[Sizes, Case] = {}
    for kind, (draw, count) in KINDS.items():
        for _ in range(count):
            layout = next(layouts)
            while (sizes := (*draw(shapes), layout)) in cases or not bound.admits(sizes):
                pass
            cases[sizes] = Case(PRODUCT, sizes, kind)
    return list(cases.values())


@dataclass(frozen=True)
class Summary:
    shapes: int
    # The rest is of the shapes that have a ratio: those on which Kiln and a peer were right.
    compared: int
    worst_spec: str
    worst_ratio: float
    large_shapes: int
    large_geometric_mean: float
    large_arithmetic_mean: float
    large_target: float | None

    def lines(self) -> list[str]:
        target = f"; target {self.large_target:g}x" if self.large_target else ""
        return [
            f"Compared {self.compared} of {self.shapes} shapes; the worst is {self.worst_spec}, "
            f"at {self.worst_ratio:.2f}x",
            f"The {self.large_shapes} with every side of {LARGE_SIDE} or more: geometric mean "
            f"{self.large_geometric_mean:.2f}x, arithmetic mean {self.large_arithmetic_mean:.2f}x"
            + target,
        ]


def summarize(results: list[tuple[Case, float | None]], device: Device) -> Summary | None:
    ratios = {case: ratio for case, ratio in results if ratio}
    large = [ratio for case, ratio in ratios.items() if min(case.sizes[1:4]) >= LARGE_SIDE]
    if not large:
        return None
    worst = min(ratios, key=lambda case: ratios[case])
    return Summary(
        shapes=len(results),
        compared=len(ratios),
        worst_spec=worst.spec,
        worst_ratio=ratios[worst],
        large_shapes=len(large),
        large_geometric_mean=geometric_mean(large),
        large_arithmetic_mean=fmean(large),
        large_target=CUDA_LARGE_TARGET if device.backend == "cuda" else None,
    )
