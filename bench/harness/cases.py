"""A case is a workload at particular sizes."""

import random
from dataclasses import dataclass

from harness.catalog import WORKLOADS, Sizes, Workload
from harness.device import Device

SIZE_CLASSES = ("stated", "half", "double", "odd", "random", "small", "large")
WORK_FACTORS = {"half": 0.5, "double": 2, "large": 10}
FAR_SIZE_TARGET = 0.9
OPENCL_TARGET = 0.9
CLBLAST_TARGET = 1.3


@dataclass(frozen=True)
class Case:
    workload: Workload
    sizes: Sizes
    # One of SIZE_CLASSES, "given" for sizes from the command line, "ceiling", or a sweep's kind.
    size_class: str

    @property
    def sizes_text(self) -> str:
        return "x".join(map(str, self.sizes))

    @property
    def spec(self) -> str:
        """How every contender's command line names it."""
        return f"{self.workload.name}:{self.sizes_text}"

    @property
    def work(self) -> int:
        return self.workload.work(self.sizes)

    def is_against_clblast(self, device: Device) -> bool:
        return device.backend == "opencl" and self.workload.name == "matmul-f32"

    def target(self, device: Device) -> float | None:
        if device.backend == "opencl" and not self.is_against_clblast(device):
            is_bound = device.is_nvidia_opencl and self.workload.limit.is_memory
            return OPENCL_TARGET if is_bound else None
        if not 0.5 <= self.work / self.workload.work(stated_sizes(self.workload, device)) <= 2:
            return FAR_SIZE_TARGET
        if self.is_against_clblast(device):
            return CLBLAST_TARGET
        return self.workload.cuda_target if device.is_gpu else self.workload.cpu_target


def parse_spec(spec: str) -> tuple[str, Sizes]:
    name, _, sizes = spec.partition(":")
    return name, tuple(int(size) for size in sizes.split("x")) if sizes else ()


def stated_sizes(workload: Workload, device: Device) -> Sizes:
    return workload.gpu_sizes if device.is_gpu else workload.cpu_sizes


def with_work(workload: Workload, sizes: Sizes, work: float, multiple: int = 1) -> Sizes:
    """Changes the first size to come near `work`, without going past it."""
    first = sizes[0] * (work / workload.work(sizes)) ** (1 / workload.exponent)
    return (sizes[0] + int((first - sizes[0]) / multiple) * multiple, *sizes[1:])


def random_sizes(workload: Workload, stated: Sizes, seed: int) -> Sizes:
    """Any shape near the stated one, with half to twice its work."""
    # Seeded by name, so that a workload's sizes do not depend on which others run.
    generator = random.Random(f"{seed} {workload.name}")
    stated_work = workload.work(stated)
    while True:
        sizes = tuple(round(size * 2 ** generator.uniform(-0.5, 0.5)) for size in stated)
        sizes = with_work(workload, sizes, stated_work * 2 ** generator.uniform(-1, 1))
        if 0.5 <= workload.work(sizes) / stated_work <= 2:
            return sizes


def sizes_of_class(workload: Workload, size_class: str, device: Device, seed: int) -> Sizes:
    stated = stated_sizes(workload, device)
    match size_class:
        case "stated":
            return stated
        case "odd":
            return tuple(size | 1 for size in stated)
        case "random":
            return random_sizes(workload, stated, seed)
        case "small":
            return workload.small_sizes
        case _:
            # A root would give ragged sides, which are the business of "odd" and "random".
            multiple = 64 if workload.exponent > 1 else 1
            work = workload.work(stated) * WORK_FACTORS[size_class]
            return with_work(workload, stated, work, multiple)


def select_cases(
    names: list[str], size_classes: list[str], device: Device, seed: int
) -> list[Case]:
    """`names` holds workloads, workloads with sizes, or "all"; if empty, the default set."""
    defaults = [name for name, workload in WORKLOADS.items() if workload.is_default]
    specs = [spec for name in names for spec in (WORKLOADS if name == "all" else [name])]
    cases = []
    for spec in dict.fromkeys(specs or defaults):
        name, sizes = parse_spec(spec)
        workload = WORKLOADS[name]
        if sizes:
            cases.append(Case(workload, sizes, "given"))
            continue
        for size_class in size_classes:
            sizes = sizes_of_class(workload, size_class, device, seed)
            cases.append(Case(workload, sizes, size_class))
    return cases
