"""Builds bench/libtorch/main.cpp against the headers and libraries in the torch package."""

import hashlib
import importlib.metadata
import importlib.util
import os
import subprocess
import sys
from pathlib import Path

BENCH = Path(__file__).resolve().parents[1]
SOURCE = BENCH / "libtorch" / "main.cpp"
BINARY = BENCH.parent / "build" / "bench" / "libtorch-peer"


def torch_folder() -> Path:
    # Importing torch to ask it would take seconds.
    module = importlib.util.find_spec("torch")
    if module is None or module.origin is None:
        raise FileNotFoundError(f"{sys.executable} has no torch; set PYTHON to one that has")
    return Path(module.origin).parent


def library_path() -> str:
    """The binary has no run path, so that it can be moved to a machine with the same torch."""
    torch = torch_folder()
    folders = [torch / "lib", *sorted(torch.parent.glob("nvidia/*/lib"))]
    inherited = os.environ.get("LD_LIBRARY_PATH")
    return os.pathsep.join([*map(str, folders), *([inherited] if inherited else [])])


def compile_command() -> list[str]:
    torch = torch_folder()
    libraries = ["-ltorch_cpu", "-lc10"]
    if (torch / "lib" / "libtorch_cuda.so").exists():
        # Nothing names its symbols: it registers its kernels as it loads.
        libraries += ["-Wl,--no-as-needed", "-ltorch_cuda"]
    return [
        *("g++", "-std=c++20", "-O2", "-DNDEBUG", "-s", str(SOURCE), "-o", str(BINARY)),
        *("-I", str(BENCH), "-isystem", str(torch / "include")),
        *("-isystem", str(torch / "include/torch/csrc/api/include")),
        *("-L", str(torch / "lib"), "-Wl,--allow-shlib-undefined", *libraries),
    ]


def build() -> Path:
    """Compiles only if the sources, the command or torch have changed."""
    command = compile_command()
    digest = hashlib.sha256(repr([command, importlib.metadata.version("torch")]).encode())
    for source in (SOURCE, *sorted(BENCH.glob("common/*.hpp"))):
        digest.update(source.read_bytes())

    stamp = BINARY.with_suffix(".sha256")
    if not (BINARY.exists() and stamp.exists() and stamp.read_text() == digest.hexdigest()):
        print(f"Compiling {BINARY}", file=sys.stderr)
        BINARY.parent.mkdir(parents=True, exist_ok=True)
        if subprocess.run(command, stdout=sys.stderr, check=False).returncode != 0:
            raise ChildProcessError(f"{SOURCE} did not compile")
        stamp.write_text(digest.hexdigest())
    return BINARY
