"""The workloads: their sizes, their targets, and the least that each must move or compute."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from itertools import pairwise
from math import prod

Sizes = tuple[int, ...]

# The last size of a product: whether its first and its second operand are transposed views.
LAYOUTS = {1: (False, False), 2: (True, False), 3: (False, True), 4: (True, True)}


class Limit(Enum):
    """What bounds a workload. Its work is counted in bytes or in floating-point operations."""

    COPY = "copy"
    READ = "read"
    F32 = "f32 matmul"
    BF16 = "bf16 matmul"
    LAUNCH = "launch"

    @property
    def is_memory(self) -> bool:
        return self in (Limit.COPY, Limit.READ)


@dataclass(frozen=True)
class Workload:
    name: str
    limit: Limit
    work: Callable[[Sizes], int]
    gpu_sizes: Sizes
    cpu_sizes: Sizes
    small_sizes: Sizes
    cuda_target: float | None
    cpu_target: float | None
    is_default: bool = True
    # The work grows as the first size to this power.
    exponent: int = 1
    # Whether the vendor's library, through PyTorch, is the only peer.
    against_library: bool = False

    @property
    def against_libtorch(self) -> bool:
        """Whether LibTorch from C++ is the only peer: Python's overhead would flatter Kiln."""
        return self.limit is Limit.LAUNCH


def f32_arrays(count: int) -> Callable[[Sizes], int]:
    return lambda sizes: 4 * count * prod(sizes)


def matmul_operations(sizes: Sizes) -> int:
    return 2 * sizes[0] ** 3


def product_operations(sizes: Sizes) -> int:
    return 2 * prod(sizes[:4])


def forward_operations(sizes: Sizes) -> int:
    batch, *widths = sizes
    return 2 * batch * sum(inputs * outputs for inputs, outputs in pairwise(widths))


def training_operations(sizes: Sizes) -> int:
    """Three products a layer, but for the first, whose input needs no gradient."""
    return 3 * forward_operations(sizes) - forward_operations(sizes[:3])


def vector(name: str, limit: Limit, arrays: int, cpu_target: float) -> Workload:
    return Workload(name, limit, f32_arrays(arrays), (2**26,), (2**24,), (2**14,), 0.97, cpu_target)


def matrix(name: str, arrays: int, cuda_target: float = 0.97) -> Workload:
    sizes = (16384, 4096), (4096, 2048), (128, 256)
    return Workload(name, Limit.COPY, f32_arrays(arrays), *sizes, cuda_target, cpu_target=2)


def matmul(name: str, limit: Limit, cuda_target: float, cpu_target: float | None) -> Workload:
    sizes = (4096,), (1024,), (128,)
    return Workload(
        name,
        limit,
        matmul_operations,
        *sizes,
        cuda_target,
        cpu_target,
        is_default=False,
        exponent=3,
    )


PRODUCT = Workload(
    "product",
    Limit.F32,
    product_operations,
    gpu_sizes=(8, 1024, 1024, 1024, 1),
    cpu_sizes=(8, 256, 256, 256, 1),
    small_sizes=(2, 32, 32, 32, 1),
    cuda_target=0.9,
    cpu_target=0.9,
    is_default=False,
    against_library=True,
)

WORKLOADS = {
    workload.name: workload
    for workload in (
        vector("chain", Limit.COPY, arrays=4, cpu_target=2),
        vector("sum", Limit.READ, arrays=1, cpu_target=1),
        matrix("softmax-rows", arrays=2),
        matrix("softmax-cols", arrays=2, cuda_target=1.3),
        matrix("add-norm", arrays=3),
        matrix("transpose", arrays=2),
        Workload(
            "tiny-ops",
            Limit.LAUNCH,
            f32_arrays(4),
            gpu_sizes=(16,),
            cpu_sizes=(16,),
            small_sizes=(1,),
            cuda_target=8,
            cpu_target=2,
        ),
        Workload(
            "policy-step",
            Limit.LAUNCH,
            forward_operations,
            gpu_sizes=(16, 64, 256, 256, 8),
            cpu_sizes=(16, 64, 256, 256, 8),
            small_sizes=(1, 16, 32, 32, 4),
            cuda_target=2,
            cpu_target=2,
        ),
        Workload(
            "train-small",
            Limit.F32,
            training_operations,
            gpu_sizes=(128, 784, 256, 128, 10),
            cpu_sizes=(128, 784, 256, 128, 10),
            small_sizes=(8, 64, 32, 16, 10),
            cuda_target=2,
            cpu_target=1.4,
        ),
        Workload(
            "train-wide",
            Limit.F32,
            training_operations,
            gpu_sizes=(4096, 1024, 4096, 4096, 1024),
            cpu_sizes=(512, 512, 1024, 1024, 128),
            small_sizes=(64, 128, 256, 256, 32),
            cuda_target=2.5,
            cpu_target=1.15,
            is_default=False,
        ),
        matmul("matmul-f32", Limit.F32, cuda_target=3, cpu_target=1),
        matmul("matmul-spread", Limit.F32, cuda_target=1.5, cpu_target=None),
        matmul("matmul-bf16", Limit.BF16, cuda_target=1, cpu_target=1),
        matmul("matmul-bf16-gelu", Limit.BF16, cuda_target=1, cpu_target=None),
        PRODUCT,
    )
}

# Measures the copy bandwidth, and has no target.
NEGATE = Workload("negate", Limit.COPY, f32_arrays(2), (), (), (), None, None, is_default=False)
