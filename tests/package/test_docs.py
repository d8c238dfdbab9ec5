"""Installs a build, then builds and runs the docs' programs as an outside project would."""

import os
import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = sys.argv.pop(1)

# A whole program, and the next block of text after it, which is its output.
EXAMPLE = re.compile(r"```cpp\n(#include.*?)```.*?```text\n(.*?)```", re.DOTALL)

PROJECT = """\
cmake_minimum_required(VERSION 3.25)
project(outside CXX)
find_package(kiln REQUIRED)
file(GLOB sources *.cpp)
foreach(source ${sources})
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  target_compile_options(${name} PRIVATE -Wall -Wextra -Werror)
  target_link_libraries(${name} PRIVATE kiln::kiln)
endforeach()
"""


def run(*command, **environment):
    return subprocess.run(
        command, check=True, text=True, stdout=subprocess.PIPE, env=os.environ | environment
    ).stdout


class InstalledPackage(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        cls.prefix = cls.folder / "prefix"
        run("cmake", "--install", BUILD, "--prefix", cls.prefix)

    def test_programs_print_what_the_docs_say(self):
        outputs = {}
        for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]:
            for number, (source, output) in enumerate(EXAMPLE.findall(page.read_text())):
                name = f"{page.stem}-{number}"
                (self.folder / f"{name}.cpp").write_text(source)
                outputs[name] = output
        self.assertIn("README-0", outputs)

        (self.folder / "CMakeLists.txt").write_text(PROJECT)
        build = self.folder / "build"
        run("cmake", "-S", self.folder, "-B", build, f"-DCMAKE_PREFIX_PATH={self.prefix}")
        run("cmake", "--build", build, "--parallel", "2")
        for name, output in outputs.items():
            with self.subTest(name):
                self.assertEqual(run(build / name, KILN_CACHE_DIR=self.folder / "cache"), output)

    def test_tool_lists_every_back_end_and_says_what_is_missing(self):
        listing = run(self.prefix / "bin/kiln", "devices", OCL_ICD_VENDORS=self.folder / "none")
        self.assertRegex(listing, r"(?m)^cuda(:0 | +unavailable: .+)")
        self.assertRegex(listing, r"(?m)^opencl +unavailable: .*install")
        self.assertRegex(listing, r"(?m)^cpu +\S.*\n +LLVM \d+")


if __name__ == "__main__":
    unittest.main()
