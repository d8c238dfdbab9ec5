"""Runs each contender in one process for all its cases, in turn, so that timings never overlap."""

import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from harness import libtorch
from harness.cases import Case
from harness.device import Device
from harness.results import KILN, Measurement

PEERS = ("torch", "jax", "libtorch", "kiln-cuda")
PYTHON_MODULES = {"torch": "harness.peers.torch_peer", "jax": "harness.peers.jax_peer"}


def default_peers(device: Device) -> list[str]:
    if device.is_nvidia_opencl:
        return ["kiln-cuda"]
    return ["torch", "jax", "libtorch"] if device.peer_id else []


def peer_environment(device_id: str) -> dict[str, str]:
    # These two would pin OpenBLAS to older, slower kernels.
    pins = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
    return {name: value for name, value in os.environ.items() if name not in pins} | {
        "JAX_PLATFORMS": device_id.partition(":")[0],
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    }


def is_entered(contender: str, case: Case) -> bool:
    if contender == "libtorch":
        return case.workload.against_libtorch
    return contender not in PYTHON_MODULES or not case.workload.against_libtorch


def progress(measurement: Measurement) -> Measurement:
    print(f"  {measurement}", file=sys.stderr, flush=True)
    return measurement


@dataclass(frozen=True)
class Contest:
    device: Device
    cases: list[Case]
    # The cases that measure the hardware's ceilings.
    probes: list[Case]
    seed: int
    kiln_binary: Path
    libtorch_binary: Path | None

    def run(self, contender: str) -> list[Measurement]:
        """Gives at least one measurement for each case entered, even if the process dies."""
        entered = (case for case in self.cases + self.probes if is_entered(contender, case))
        specs = list(dict.fromkeys(case.spec for case in entered))
        if not specs:
            return []
        print(f"Running {contender}", file=sys.stderr, flush=True)
        start = time.monotonic()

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
        print(f"  ({time.monotonic() - start:.0f} s)", file=sys.stderr, flush=True)
        return measurements

    def _invocation(self, contender: str, specs: list[str]) -> tuple[list[str], dict[str, str]]:
        seed = str(self.seed)
        device_id = {KILN: self.device.id, "kiln-cuda": self.device.cuda_id}.get(
            contender, self.device.peer_id
        )
        if device_id is None:
            raise OSError(f"it cannot run on {self.device.name}")
        if contender in (KILN, "kiln-cuda"):
            options = ["--json", "--device", device_id, "--seed", seed]
            return [str(self.kiln_binary), *options, *specs], dict(os.environ)

        environment = peer_environment(device_id)
        if contender == "libtorch":
            environment["LD_LIBRARY_PATH"] = libtorch.library_path()
            binary = self.libtorch_binary or libtorch.build()
            return [str(binary), device_id, seed, *specs], environment

        compared = {case.spec for case in self.cases}
        probes = [f"--probe={spec}" for spec in specs if spec not in compared]
        module = PYTHON_MODULES[contender]
        return [sys.executable, "-m", module, *probes, device_id, seed, *specs], environment
