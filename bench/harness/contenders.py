"""Runs each contender in one process for all its cases, in turn, so that timings never overlap."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness import libtorch
from harness.cases import Case
from harness.device import Device
from harness.results import KILN, Measurement

PEERS = ("torch", "jax", "libtorch", "kiln-cuda", "clblast")
PYTHON_MODULES = {"torch": "harness.peers.torch_peer", "jax": "harness.peers.jax_peer"}
# Each holds a context and a case's arrays on the device.
MOST_WARMING_PROCESSES = 12


def default_peers(device: Device) -> list[str]:
    if device.is_nvidia_opencl:
        return ["kiln-cuda", "clblast"]
    return ["torch", "jax", "libtorch", "clblast"] if device.peer_id else ["clblast"]


def peer_environment(device_id: str) -> dict[str, str]:
    # These two would pin OpenBLAS to older, slower kernels.
    pins = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
    return {name: value for name, value in os.environ.items() if name not in pins} | {
        "JAX_PLATFORMS": device_id.partition(":")[0],
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    }


def is_entered(contender: str, case: Case, device: Device) -> bool:
    if contender == KILN:
        return True
    if case.is_against_clblast(device):
        return contender == "clblast"
    if case.workload.against_libtorch:
        return contender in ("libtorch", "kiln-cuda")
    if case.workload.against_library:
        return contender in ("torch", "kiln-cuda")
    return contender in ("torch", "jax", "kiln-cuda")


def progress(measurement: Measurement) -> Measurement:
    print(f"  {measurement}", file=sys.stderr, flush=True)
    return measurement


@contextmanager
def reporting_duration() -> Iterator[None]:
    start = time.monotonic()
    yield
    print(f"  ({time.monotonic() - start:.0f} s)", file=sys.stderr, flush=True)


@dataclass(frozen=True)
class Contest:
    device: Device
    cases: list[Case]
    # The cases that measure the hardware's ceilings.
    probes: list[Case]
    seed: int
    kiln_binary: Path
    libtorch_binary: Path | None
    clblast_binary: Path
    # The time for timing each case, for Kiln and the Python peers; None leaves their default.
    budget_seconds: float | None

    def warm_kernel_cache(self) -> None:
        """Compiles Kiln's kernels in parallel. A case that fails here is reported when timed."""
        print("Warming the kernel cache", file=sys.stderr, flush=True)
        specs = [case.spec for case in self.cases]
        count = min(os.cpu_count() or 1, MOST_WARMING_PROCESSES, len(specs))
        with reporting_duration(), ExitStack() as processes:
            for first in range(count):
                command, environment = self._invocation(KILN, specs[first::count])
                processes.enter_context(
                    subprocess.Popen([*command, "--warm-only"], env=environment)
                )

    def run(self, contender: str) -> list[Measurement]:
        """Gives at least one measurement for each case entered, even if the process dies."""
        entered = (
            case for case in self.cases + self.probes if is_entered(contender, case, self.device)
        )
        specs = list(dict.fromkeys(case.spec for case in entered))
        if not specs:
            return []
        print(f"Running {contender}", file=sys.stderr, flush=True)
        with reporting_duration():
            return self._measure(contender, specs)

    def _measure(self, contender: str, specs: list[str]) -> list[Measurement]:
        measurements = []
        try:
            command, environment = self._invocation(contender, specs)
            with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) as process:
                for line in process.stdout or ():
                    if line.startswith(b'{"'):
                        fields = {"contender": contender} | json.loads(line)
                        measurements.append(progress(Measurement(**fields)))
                    else:
                        sys.stderr.buffer.write(line)
            failure = f"the process ended with status {process.returncode}"
            has_crashed = process.returncode < 0
        except OSError as error:
            failure, has_crashed = str(error), False

        reported = {measurement.spec for measurement in measurements}
        missing = [spec for spec in specs if spec not in reported]
        for spec in missing or (["at exit"] if has_crashed else []):
            measurements.append(progress(Measurement(spec, contender, failure=failure)))
        return measurements

    def _invocation(self, contender: str, specs: list[str]) -> tuple[list[str], dict[str, str]]:
        seed = str(self.seed)
        if contender == "clblast":
            if not self.clblast_binary.exists():
                raise OSError(f"no {self.clblast_binary}; it is built where CLBlast is installed")
            return [str(self.clblast_binary), self.device.name, seed, *specs], dict(os.environ)

        budget = [f"--budget={self.budget_seconds}"] if self.budget_seconds else []
        device_id = {KILN: self.device.id, "kiln-cuda": self.device.cuda_id}.get(
            contender, self.device.peer_id
        )
        if device_id is None:
            raise OSError(f"it cannot run on {self.device.name}")
        if contender in (KILN, "kiln-cuda"):
            options = ["--json", "--device", device_id, "--seed", seed, *budget]
            return [str(self.kiln_binary), *options, *specs], dict(os.environ)

        environment = peer_environment(device_id)
        if contender == "libtorch":
            environment["LD_LIBRARY_PATH"] = libtorch.library_path()
            binary = self.libtorch_binary or libtorch.build()
            return [str(binary), device_id, seed, *specs], environment

        compared = {case.spec for case in self.cases}
        probes = [f"--probe={spec}" for spec in specs if spec not in compared]
        module = PYTHON_MODULES[contender]
        return [
            sys.executable,
            "-m",
            module,
            *probes,
            *budget,
            device_id,
            seed,
            *specs,
        ], environment
