"""Runs the Fashion-MNIST trainer on the real data, and on broken copies of it."""

import gzip
import os
import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

TRAINER = sys.argv.pop(1)
DATA = Path("/usr/share/datasets/fashion-mnist")
LABELS = "train-labels-idx1-ubyte"


@unittest.skipUnless(DATA.is_dir(), "needs the package dataset-fashion-mnist")
class Trainer(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        for file in DATA.iterdir():
            if not file.name.startswith(LABELS):
                (self.folder / file.name).symlink_to(file)
        self.compressed = (DATA / f"{LABELS}.gz").read_bytes()
        self.plain = gzip.decompress(self.compressed)

    def train(self):
        environment = os.environ | {"KILN_CACHE_DIR": self.folder / "cache"}
        return subprocess.run(
            [TRAINER, self.folder], capture_output=True, text=True, env=environment, check=False
        )

    def assert_refused(self, reason):
        result = self.train()
        self.assertEqual(result.returncode, 1)
        self.assertRegex(result.stderr, rf"{LABELS}\S* {reason}")

    def test_reaches_87_percent_from_plain_and_gzipped_files(self):
        (self.folder / LABELS).write_bytes(self.plain)
        accuracy = re.search(r"\ntest accuracy: (\d\d\.\d)%\n\Z", self.train().stdout)
        self.assertGreaterEqual(float(accuracy[1]), 87)

    def test_names_a_missing_file(self):
        self.assert_refused("cannot be opened")

    def test_names_a_broken_file(self):
        flipped = bytes([self.compressed[-6] ^ 1])
        for content, reason in [
            (b"", "is truncated"),
            (self.compressed[:1000], "is truncated"),
            (self.compressed[:-4], "is truncated"),
            (self.plain[:-1], "is truncated"),
            (self.compressed[:-6] + flipped + self.compressed[-5:], "is damaged"),
            (self.plain + b"\0", "is longer"),
            (self.plain[:-1] + b"\x0a", "has a label above 9"),
            (self.plain[:4] + b"\xff" * 4, "claims 4294967295 items"),
            (b"<html>Not found</html>", "is not an IDX file"),
        ]:
            with self.subTest(reason):
                (self.folder / f"{LABELS}.gz").write_bytes(content)
                self.assert_refused(reason)


if __name__ == "__main__":
    unittest.main()
