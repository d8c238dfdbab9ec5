"""The part of a peer's process that is the same for every framework."""

import argparse
import json
import math
import traceback
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Protocol

from harness.cases import parse_spec
from harness.peers.data import TOLERANCES, Array, RandomData, relative_error
from harness.peers.expressions import EXPRESSIONS, Expression
from harness.peers.timing import seconds_per_call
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


class Framework(Protocol):
    def expression_modes(self, problem: Expression, is_probe: bool) -> Modes: ...
    def training_modes(self, problem: Training) -> Modes: ...
    def wait(self, result: Array) -> None: ...
    def to_numpy(self, x: Array) -> Array: ...


@dataclass(frozen=True)
class Trial:
    modes: Modes
    # Runs a mode again, and gives the values to set against `expected`.
    observe: Callable[[Runnable], Array]
    expected: Array
    tolerance: float


def prepare(framework: Framework, spec: str, seed: int, is_probe: bool) -> Trial:
    name, sizes = parse_spec(spec)
    if name in EXPRESSIONS:
        expression = EXPRESSIONS[name](sizes, RandomData(seed))
        return Trial(
            framework.expression_modes(expression, is_probe),
            lambda runnable: framework.to_numpy(runnable.call()[expression.result_sample]),
            expression.expected(),
            TOLERANCES[expression.dtype],
        )
    training = Training(sizes, RandomData(seed))
    return Trial(
        framework.training_modes(training),
        lambda runnable: [float(framework.to_numpy(runnable.call())) for _ in range(CHECKED_STEPS)],
        training.expected(),
        TOLERANCES["float32"],
    )


def measure(framework: Framework, trial: Trial, spec: str, mode: str) -> Measurement:
    runnable = trial.modes[mode]()
    seconds = seconds_per_call(runnable.call, framework.wait)
    runnable.reset()
    error = relative_error(trial.observe(runnable), trial.expected)
    is_right = error <= trial.tolerance
    failure = "" if is_right else f"wrong result: error {error:.1e}, limit {trial.tolerance:.0e}"
    return Measurement(spec, mode, seconds, error if math.isfinite(error) else None, failure)


def failed(spec: str, contender: str, error: Exception) -> Measurement:
    traceback.print_exception(error, limit=-3)
    return Measurement(spec, contender, failure=repr(error)[:200])


def report(measurement: Measurement) -> None:
    print(json.dumps(asdict(measurement)), flush=True)


def run_case(framework: Framework, name: str, spec: str, seed: int, is_probe: bool) -> None:
    """Whatever goes wrong, the other modes and cases still run."""
    try:
        trial = prepare(framework, spec, seed, is_probe)
    except Exception as error:
        report(failed(spec, name, error))
        return
    for mode in trial.modes:
        try:
            report(measure(framework, trial, spec, mode))
        except Exception as error:
            report(failed(spec, mode, error))


def main(name: str, open_framework: Callable[[str], Framework]) -> None:
    parser = argparse.ArgumentParser(description=f"Times and checks {name}; prints JSON lines.")
    parser.add_argument("--probe", action="append", default=[], help="a case that sets a ceiling")
    parser.add_argument("device", help="cpu or cuda:N")
    parser.add_argument("seed", type=int)
    parser.add_argument("cases", nargs="+", help="such as softmax-rows:4096x2048")
    arguments = parser.parse_args()

    framework = open_framework(arguments.device)
    for spec in arguments.cases:
        run_case(framework, name, spec, arguments.seed, spec in arguments.probe)
