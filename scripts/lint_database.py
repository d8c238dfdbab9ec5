"""Writes the compilation database that clang-tidy reads, from the build's.

Most of clang-tidy's time goes on the standard library's and GoogleTest's headers, so the tests of
each folder are analysed as one file. Findings name copies of them, with the same lines.
"""

import json
import re
from collections import defaultdict
from pathlib import Path

BUILD = Path(__file__).resolve().parents[1] / "build"
LINT = BUILD / "lint"
# Clang takes neither GCC's precompiled headers nor its tuning options.
UNWANTED = re.compile(r" -Winvalid-pch -include \S+| -mstringop\S+| -o \S+| -c \S+")


def entry(flags: str, file: Path) -> dict[str, str]:
    return {"directory": str(BUILD), "command": f"{flags} -c {file}", "file": str(file)}


def copy_in_own_namespace(test: Path, folder: Path) -> Path:
    opening = f'extern "C++" {{ namespace {test.stem} {{ namespace {{'
    text = re.sub(r"(?m)^namespace \{$", opening, test.read_text())
    copy = folder / f"{test.stem}.inc"
    copy.write_text(re.sub(r"(?m)^\}  // namespace$", "}}}", text))
    return copy


def main() -> None:
    entries = []
    groups: dict[tuple[str, str], list[Path]] = defaultdict(list)
    for built in json.loads((BUILD / "compile_commands.json").read_text()):
        file, flags = Path(built["file"]), UNWANTED.sub("", built["command"])
        if file.name.endswith("_test.cpp") and "cmake_pch" in built["command"]:
            groups[file.parent.name, flags].append(file)
        elif file.suffix == ".cpp":
            entries.append(entry(flags, file))
    for number, ((name, flags), tests) in enumerate(groups.items()):
        folder = LINT / "tests" / name
        folder.mkdir(parents=True, exist_ok=True)
        unit = folder / f"unit_{number}.cpp"
        unit.write_text("".join(f'#include "{copy_in_own_namespace(t, folder)}"\n' for t in tests))
        entries.append(entry(flags, unit))
    (LINT / "compile_commands.json").write_text(json.dumps(entries, indent=1))


if __name__ == "__main__":
    main()
