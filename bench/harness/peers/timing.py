"""The method of bench/common/timing.hpp, for the Python peers; change the two together."""

import time
from collections.abc import Callable

WARM_UP_CALLS = 3
DEFAULT_BUDGET_SECONDS = 0.2
PLANNED_ROUNDS = 8
FEWEST_ROUNDS = 3


def seconds_per_call(
    call: Callable[[], object], wait: Callable[[object], object], budget_seconds: float
) -> float:
    """`wait` takes the last result of a round, and returns once the device is idle."""
    round_seconds = budget_seconds / PLANNED_ROUNDS

    def run_round(calls: int) -> float:
        start = time.perf_counter()
        # Dropping each result at once lets the next call reuse its memory.
        for _ in range(calls - 1):
            call()
        wait(call())
        return time.perf_counter() - start

    run_round(WARM_UP_CALLS)
    calls = 1
    while run_round(calls) < round_seconds / 2 or run_round(calls) < round_seconds / 2:
        calls *= 2

    rounds: list[float] = []
    while sum(rounds) < budget_seconds or len(rounds) < FEWEST_ROUNDS:
        rounds.append(run_round(calls))
    return sorted(rounds)[len(rounds) // 2] / calls
