"""The hardware's limits: the best rate that any contender reaches on large, plain work."""

from dataclasses import dataclass

from harness.cases import Case, stated_sizes
from harness.catalog import NEGATE, WORKLOADS, Limit
from harness.device import Device
from harness.results import Measurement, fastest

# 512 MiB of f32: more than any cache holds.
STREAMED_SIZES = (2**27,)
# Less work than this is bound by a GPU's launches, or served by a CPU's nearest caches.
FEWEST_BYTES = 2**23
FEWEST_GPU_OPERATIONS = 10**9


@dataclass(frozen=True)
class Ceiling:
    # Bytes or floating-point operations.
    per_second: float
    contender: str


def limit_of(case: Case, device: Device) -> Limit | None:
    """The ceiling that it makes sense to hold the case against, if any."""
    limit = case.workload.limit
    # A product of any shape may be bound by launches, by memory or by arithmetic.
    if limit is Limit.LAUNCH or case.workload.against_library:
        return None
    fewest = FEWEST_BYTES if limit.is_memory else FEWEST_GPU_OPERATIONS if device.is_gpu else 0
    return limit if case.work >= fewest else None


def probe(limit: Limit, device: Device) -> Case:
    workload = {
        Limit.COPY: NEGATE,
        Limit.READ: WORKLOADS["sum"],
        Limit.F32: WORKLOADS["matmul-f32"],
        Limit.BF16: WORKLOADS["matmul-bf16"],
    }[limit]
    sizes = STREAMED_SIZES if limit.is_memory else stated_sizes(workload, device)
    return Case(workload, sizes, "ceiling")


def probes_for(cases: list[Case], device: Device) -> list[Case]:
    limits = dict.fromkeys(limit_of(case, device) for case in cases)
    return [probe(limit, device) for limit in limits if limit is not None]


def find_ceilings(probes: list[Case], measurements: list[Measurement]) -> dict[Limit, Ceiling]:
    ceilings = {}
    for case in probes:
        if best := fastest(each for each in measurements if each.spec == case.spec):
            ceilings[case.workload.limit] = Ceiling(case.work / best.seconds, best.contender)
    return ceilings
