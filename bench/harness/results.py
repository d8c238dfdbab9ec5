"""What contenders report, a line of JSON for each measurement."""

from collections.abc import Iterable
from dataclasses import dataclass

KILN = "kiln"
EAGER = "torch-eager"
COMPILED = "torch-compile"
GRAPH_SUFFIX = "+graph"


@dataclass(frozen=True)
class Measurement:
    spec: str
    contender: str
    # Zero if it did not run.
    seconds: float = 0
    # Against the f64 reference.
    error: float | None = None
    # Empty if it ran and was right.
    failure: str = ""

    def __str__(self) -> str:
        outcome = f"FAILED: {self.failure}" if self.failure else f"{self.seconds * 1e6:10.1f} us"
        return f"{self.spec:<40} {self.contender:<20} {outcome}"


def fastest(measurements: Iterable[Measurement]) -> Measurement | None:
    """A wrong result does not count, however fast."""
    right = (measurement for measurement in measurements if not measurement.failure)
    return min(right, key=lambda measurement: measurement.seconds, default=None)
