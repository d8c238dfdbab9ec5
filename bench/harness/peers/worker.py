"""The part of a peer's process that is the same for every framework."""

import argparse
import json
import math
import traceback
from collections.abc import Callable
from dataclasses import asdict, dataclass
from enum import Enum, auto
from functools import partial
from typing import Protocol

from harness.cases import parse_spec
from harness.catalog import WORKLOADS
from harness.peers.data import TOLERANCES, Array, Normal, RandomData, relative_error
from harness.peers.expressions import EXPRESSIONS, Expression
from harness.peers.timing import DEFAULT_BUDGET_SECONDS, seconds_per_call
from harness.peers.training import CHECKED_STEPS, Training
from harness.results import Measurement


@dataclass(frozen=True)
class Runnable:
    # Does the work once, and returns the result (the loss, for training) without waiting.
    call: Callable[[], Array]
    # Puts back the state that calls have changed.
    reset: Callable[[], None] = lambda: None


# Each way to run a case, by the contender's name. Making one may compile, and may fail.
Modes = dict[str, Callable[[], Runnable]]


class Scope(Enum):
    """Which of its modes a framework enters."""

    # One large library call, which neither compiling nor a graph can improve.
    PROBE = auto()
    # The vendor's library, with and without the cost of launching it.
    LIBRARY = auto()
    ALL = auto()


class Framework(Protocol):
    def generator(self, seed: int) -> Normal: ...
    def expression_modes(self, problem: Expression, scope: Scope) -> Modes: ...
    def training_modes(self, problem: Training) -> Modes: ...
    def wait(self, result: Array) -> None: ...
    def to_numpy(self, x: Array) -> Array: ...


@dataclass(frozen=True)
class Trial:
    modes: Modes
    # Runs a mode again, and gives the values for `error_of`.
    observe: Callable[[Runnable], Array]
    error_of: Callable[[Array], float]
    tolerance: float


def scope_of(name: str, is_probe: bool) -> Scope:
    if is_probe:
        return Scope.PROBE
    return Scope.LIBRARY if WORKLOADS[name].against_library else Scope.ALL


def prepare(framework: Framework, spec: str, seed: int, is_probe: bool) -> Trial:
    name, sizes = parse_spec(spec)
    if name in EXPRESSIONS:
        expression = EXPRESSIONS[name](sizes, framework.generator(seed))
        return Trial(
            framework.expression_modes(expression, scope_of(name, is_probe)),
            lambda runnable: framework.to_numpy(runnable.call()[expression.result_sample]),
            expression.error_measure(framework.to_numpy),
            TOLERANCES[expression.dtype],
        )
    training = Training(sizes, RandomData(seed))
    return Trial(
        framework.training_modes(training),
        lambda runnable: [float(framework.to_numpy(runnable.call())) for _ in range(CHECKED_STEPS)],
        partial(relative_error, expected=training.expected()),
        TOLERANCES["float32"],
    )


def measure(
    framework: Framework, trial: Trial, spec: str, mode: str, budget_seconds: float
) -> Measurement:
    runnable = trial.modes[mode]()
    seconds = seconds_per_call(runnable.call, framework.wait, budget_seconds)
    runnable.reset()
    error = trial.error_of(trial.observe(runnable))
    is_right = error <= trial.tolerance
    failure = "" if is_right else f"wrong result: error {error:.1e}, limit {trial.tolerance:.0e}"
    return Measurement(spec, mode, seconds, error if math.isfinite(error) else None, failure)


def failed(spec: str, contender: str, error: Exception) -> Measurement:
    traceback.print_exception(error, limit=-3)
    return Measurement(spec, contender, failure=repr(error)[:200])


def report(measurement: Measurement) -> None:
    print(json.dumps(asdict(measurement)), flush=True)


def run_case(
    framework: Framework, name: str, spec: str, seed: int, is_probe: bool, budget_seconds: float
) -> None:
    """Whatever goes wrong, the other modes and cases still run."""
    try:
        trial = prepare(framework, spec, seed, is_probe)
    except Exception as error:
        report(failed(spec, name, error))
        return
    for mode in trial.modes:
        try:
            report(measure(framework, trial, spec, mode, budget_seconds))
        except Exception as error:
            report(failed(spec, mode, error))


def main(name: str, open_framework: Callable[[str], Framework]) -> None:
    parser = argparse.ArgumentParser(description=f"Times and checks {name}; prints JSON lines.")
    parser.add_argument("--probe", action="append", default=[], help="a case that sets a ceiling")
    parser.add_argument(
        "--budget", type=float, default=DEFAULT_BUDGET_SECONDS, help="seconds a mode"
    )
    parser.add_argument("device", help="cpu or cuda:N")
    parser.add_argument("seed", type=int)
    parser.add_argument("cases", nargs="+", help="such as softmax-rows:4096x2048")
    arguments = parser.parse_args()

    framework = open_framework(arguments.device)
    for spec in arguments.cases:
        run_case(framework, name, spec, arguments.seed, spec in arguments.probe, arguments.budget)
