"""Times Kiln and its peers side by side, and checks every result against f64.

The exit status is 1 if Kiln fails or gives a wrong result; a missed target does not change it.
"""

import argparse
import random
import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from harness import sweep
from harness.cases import SIZE_CLASSES, parse_spec, select_cases
from harness.catalog import LAYOUTS, PRODUCT, WORKLOADS
from harness.ceilings import probes_for
from harness.contenders import PEERS, Contest, default_peers
from harness.device import describe_device
from harness.report import Report
from harness.results import KILN

DEFAULT_BINARY = Path(__file__).resolve().parents[2] / "build" / "bench" / "kiln-bench"
LAYOUT_NAMES = "1 (NN), 2 (TN), 3 (NT) or 4 (TT)"


def list_of(choices: Sequence[str], **shorthands: Sequence[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        items = list(dict.fromkeys(shorthands.get(text, text.split(","))))
        if not set(items) <= set(choices):
            raise argparse.ArgumentTypeError(
                f"'{text}' is not {' or '.join(shorthands)}, nor a list of {','.join(choices)}"
            )
        return items

    return parse


def workload_argument(text: str) -> str:
    name, colon, sizes = text.partition(":")
    if text not in ("all", sweep.SWEEP) and name not in WORKLOADS:
        names = ", ".join([sweep.SWEEP, *WORKLOADS])
        raise argparse.ArgumentTypeError(f"'{name}' is not all, nor one of {names}")
    if colon:
        count = len(WORKLOADS[name].cpu_sizes)
        if not re.fullmatch("x".join(["[1-9][0-9]*"] * count), sizes):
            example = "x".join(map(str, WORKLOADS[name].cpu_sizes))
            raise argparse.ArgumentTypeError(f"'{text}' needs sizes as in {name}:{example}")
        if name == PRODUCT.name and parse_spec(text)[1][-1] not in LAYOUTS:
            raise argparse.ArgumentTypeError(f"'{text}' must end in a layout: {LAYOUT_NAMES}")
    return text


def seed_argument(text: str) -> int:
    if not (text.isdecimal() and int(text) < 2**63):
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number below 2^63")
    return int(text)


def existing_file(text: str) -> Path:
    if not Path(text).is_file():
        raise argparse.ArgumentTypeError(f"no such file: {text}")
    return Path(text).resolve()


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__, allow_abbrev=False)
    optional = [name for name, workload in WORKLOADS.items() if not workload.is_default]
    parser.add_argument(
        "workloads",
        nargs="*",
        type=workload_argument,
        metavar="WORKLOAD",
        help=f"{', '.join(WORKLOADS)} or all; sizes may follow, as in transpose:1000x300 "
        f"(default: all but {', '.join(optional)}). A product's sizes are BATCHxMxNxKxLAYOUT, "
        f"with a layout of {LAYOUT_NAMES}. Or {sweep.SWEEP}, alone: products of many seeded shapes",
    )
    parser.add_argument("--device", help="cpu, cuda:N or opencl:N (default: the best one present)")
    parser.add_argument(
        "--sizes",
        type=list_of(SIZE_CLASSES, all=SIZE_CLASSES),
        default="stated",
        help=f"all, or a list of {','.join(SIZE_CLASSES)} (default: stated)",
    )
    parser.add_argument(
        "--seed",
        type=seed_argument,
        default=random.randrange(10**6),
        help="for the inputs and the random sizes (default: a new one, which is printed)",
    )
    parser.add_argument(
        "--peers",
        type=list_of(PEERS, none=()),
        help=f"none, or a list of {','.join(PEERS)} (default: those that the targets name)",
    )
    parser.add_argument("--json", action="store_true", help="print JSON in place of the table")
    parser.add_argument(
        "--binary",
        type=existing_file,
        default=str(DEFAULT_BINARY),
        metavar="PATH",
        help="a prebuilt kiln-bench; Kiln is then not built, and nothing is installed",
    )
    parser.add_argument(
        "--libtorch-binary",
        type=existing_file,
        metavar="PATH",
        help="a build/bench/libtorch-peer from an earlier run with the same version of torch",
    )
    parser.add_argument(
        "--clblast-binary",
        type=existing_file,
        metavar="PATH",
        help="a prebuilt clblast-peer (default: the one beside kiln-bench)",
    )
    arguments = parser.parse_intermixed_args()
    if sweep.SWEEP in arguments.workloads and len(arguments.workloads) > 1:
        parser.error(f"{sweep.SWEEP} runs alone")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    device = describe_device(arguments.binary, arguments.device)
    print(f"Benchmarking {device.id} with seed {arguments.seed}", file=sys.stderr)
    is_sweep = sweep.SWEEP in arguments.workloads
    if is_sweep:
        cases = sweep.sweep_cases(device, arguments.seed)
    else:
        cases = select_cases(arguments.workloads, arguments.sizes, device, arguments.seed)
    contest = Contest(
        device,
        cases,
        probes_for(cases, device),
        arguments.seed,
        kiln_binary=arguments.binary,
        libtorch_binary=arguments.libtorch_binary,
        clblast_binary=arguments.clblast_binary or arguments.binary.with_name("clblast-peer"),
        budget_seconds=sweep.BUDGET_SECONDS if is_sweep else None,
    )
    if is_sweep:
        contest.warm_kernel_cache()

    measurements = contest.run(KILN)
    kiln_failed = any(measurement.failure for measurement in measurements)
    for peer in default_peers(device) if arguments.peers is None else arguments.peers:
        measurements += contest.run(peer)

    report = Report(contest, measurements, is_sweep)
    print(report.as_json() if arguments.json else report.as_text())
    return int(kiln_failed)


if __name__ == "__main__":
    sys.exit(main())
