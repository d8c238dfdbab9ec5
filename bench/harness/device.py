"""The device under test, as kiln-bench describes it."""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Device:
    id: str
    name: str
    driver: str
    is_gpu: bool
    # The same hardware under CUDA, if CUDA reaches it.
    cuda_id: str | None

    @property
    def backend(self) -> str:
        return self.id.partition(":")[0]

    @property
    def peer_id(self) -> str | None:
        """The same hardware as PyTorch names it, if it can run there."""
        return self.cuda_id if self.is_gpu else "cpu"

    @property
    def is_nvidia_opencl(self) -> bool:
        return self.backend == "opencl" and self.cuda_id is not None


def describe_device(binary: Path, device_id: str | None) -> Device:
    choice = ["--device", device_id] if device_id else []
    process = subprocess.run([binary, "--describe", *choice], stdout=subprocess.PIPE, check=False)
    if process.returncode != 0:
        raise SystemExit(f"bench: {binary} could not open the device")
    return Device(**json.loads(process.stdout))
