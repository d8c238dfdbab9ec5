"""Checks that each layer includes only itself and the layers below it."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
LAYERS = ["core", "ir", "codegen", "runtime", "backend", "lang", "kernels", "graph", "tensor", "nn"]
INCLUDE = re.compile(r'^#include (?:"(?:kiln/)?|<kiln/)([^">]+)', re.MULTILINE)


def may_include(file: tuple[str, ...], header: tuple[str, ...]) -> bool:
    if header[0] == "backend":
        # Higher layers reach a back end only through `runtime`, and back ends not at all.
        return file[:2] == header[:2]
    return header[0] in LAYERS[: LAYERS.index(file[0]) + 1]


def violations(folder: Path) -> Iterator[str]:
    for path in sorted(folder.glob("*/**/*.[ch]pp")):
        for header in INCLUDE.findall(path.read_text()):
            if not may_include(path.relative_to(folder).parts, Path(header).parts):
                yield f"{path.relative_to(ROOT)} may not include {header}"


if __name__ == "__main__":
    problems = [*violations(ROOT / "src"), *violations(ROOT / "include/kiln")]
    sys.exit("\n".join(problems) or None)
