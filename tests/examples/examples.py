"""Runs an example as a user would. Usage: examples.py PROGRAM TEST_CLASS"""

import gzip
import os
import re
import struct
import subprocess
import sys
import tempfile
import unittest
import zlib
from pathlib import Path
from xml.etree import ElementTree

PROGRAM = Path(sys.argv.pop(1)).resolve()
# The longest runs would take minutes under a sanitizer, so a few steps take the same paths there.
SANITIZED = os.environ.get("SANITIZERS", "none") != "none"
long_run = unittest.skipIf(SANITIZED, "too slow under a sanitizer")


class Example(unittest.TestCase):
    COUNT = "--steps"

    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def start(self, *args):
        return subprocess.run([PROGRAM, *args], cwd=self.folder, capture_output=True, errors="replace")

    def scores(self, *args):
        """The lines of the form "name: number". The last line is one."""
        done = self.start(*args)
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertRegex(done.stdout.splitlines()[-1], r": [\d.]+$")
        return {name: float(n) for name, n in re.findall(r"^(.*): (\d+(?:\.\d+)?)$", done.stdout, re.M)}

    def assert_refused(self, words, *args):
        done = self.start(*args)
        self.assertEqual(done.returncode, 1)
        self.assertIn(words, done.stderr)

    def test_command_line(self):
        done = self.start("--help")
        self.assertEqual(done.returncode, 0)
        self.assertIn(self.COUNT, done.stdout)
        self.assert_refused("nonsense", "--nonsense")
        self.assert_refused("many", self.COUNT, "many")
        self.assert_refused("unexpected argument", "stray")
        if "--data" in done.stdout:
            self.assert_refused("nowhere", "--data", "nowhere")


class Classifier(Example):
    COUNT = "--epochs"

    def accuracy(self, *args):
        return self.scores(*args)["test accuracy"]


class Digits(Classifier):
    def test_reaches_its_target(self):
        self.assertGreaterEqual(self.accuracy(), 0.97)

    def test_bad_rows(self):
        good = "0," * 64 + "7\r\n"
        for bad in ("1,2,3", "0," * 64 + "10", "0," * 64 + "1x", "0," * 65 + "1", "x," * 64 + "1"):
            (self.folder / "digits.csv").write_text(good + bad)
            self.assert_refused("row 2 of digits.csv", "--data", "digits.csv")


class FineTune(Classifier):
    def test_improves_the_model_and_saves_it(self):
        first = self.scores("--out", "first.onnx")
        self.assertLess(first["test accuracy before"], 0.85)
        self.assertGreaterEqual(first["test accuracy"], 0.96)
        second = self.scores("--model", "first.onnx", "--epochs", "1", "--freeze", "c1")
        self.assertEqual(second["test accuracy before"], first["test accuracy"])

    def test_bad_model(self):
        (self.folder / "text.onnx").write_text("not a model")
        self.assert_refused("not an ONNX model", "--model", "text.onnx")
        self.assert_refused('nothing is named "c9"', "--freeze", "c9")


def idx(shape, elements):
    return struct.pack(f">{1 + len(shape)}I", 0x800 + len(shape), *shape) + elements


class FashionMnist(Classifier):
    IMAGES = idx((2, 28, 28), bytes(784) + b"\xff" * 784)

    def write_files(self, images=IMAGES, labels=None):
        for part in ("train", "t10k"):
            (self.folder / f"{part}-images-idx3-ubyte").write_bytes(images)
            (self.folder / f"{part}-labels-idx1-ubyte.gz").write_bytes(
                gzip.compress(labels or idx((2,), b"\3\7"))
            )

    @long_run
    @unittest.skipUnless(Path("/usr/share/datasets/fashion-mnist").is_dir(), "needs dataset-fashion-mnist")
    def test_reaches_its_target(self):
        self.assertGreaterEqual(self.accuracy(), 0.90)

    def test_own_folder_zipped_or_not(self):
        self.write_files()
        self.assertEqual(self.accuracy("--data", ".", "--epochs", "50"), 1)

    def test_bad_files(self):
        self.assert_refused("cannot open ./train-images", "--data", ".")
        zipped = gzip.compress(self.IMAGES)
        for words, files in [
            ("not an IDX file", {"images": b""}),
            ("not an IDX file", {"images": idx((2,), bytes(100))}),
            ("damaged", {"images": self.IMAGES[:-1]}),
            ("damaged", {"images": idx((2**32 - 1, 28, 28), b"")}),
            ("not rows of (28, 28)", {"images": idx((1, 2, 2), bytes(4))}),
            ("cannot read", {"images": zipped[:-12]}),
            ("cannot read", {"images": zipped[:-8] + bytes(4) + zipped[-4:]}),
            ("for each of 2 images", {"labels": idx((1,), b"\0")}),
            ("from 0 to 9", {"labels": idx((2,), b"\0\12")}),
        ]:
            with self.subTest(words):
                self.write_files(**files)
                self.assert_refused(words, "--data", ".")


class BrainMri(Example):
    @unittest.skipUnless(Path("/usr/share/mricron/templates").is_dir(), "needs mricron-data")
    def test_a_short_run_finds_most_of_the_brain(self):
        dice = self.scores("--steps", "3" if SANITIZED else "100")["dice"]
        self.assertTrue(SANITIZED or dice > 0.8, dice)
        png = (self.folder / "brain_mri.png").read_bytes()
        width, height = struct.unpack(">II", png[16:24])
        self.assertEqual(len(zlib.decompress(png[41:-16])), height * (1 + 3 * width))

    def test_bad_files(self):
        header = bytearray(352)
        struct.pack_into("<i36x4h22xh36xf", header, 0, 348, 3, 2, 2, 2, 2, 352)
        for words, scan in [("not a NIfTI-1", b"text"), ("damaged", header + bytes(7))]:
            (self.folder / "ch2.nii.gz").write_bytes(gzip.compress(scan))
            self.assert_refused(words, "--data", ".")


class CharGpt(Example):
    LINE = "the quick brown fox jumps over the lazy dog\n"

    def test_learns_a_text_and_resumes_after_a_kill(self):
        (self.folder / "text").write_text(self.LINE * 200)
        args = ["--data=text", "--steps=150", "--prompt", self.LINE, "--length=25", "--temperature=0.1"]
        whole = self.start(*args, "--checkpoint=whole")
        self.assertIn(self.LINE + "the quick brown fox jumps", whole.stdout)

        with subprocess.Popen([PROGRAM, *args], cwd=self.folder, stderr=subprocess.PIPE) as broken:
            next(line for line in broken.stderr if b"to step 32 " in line)
            broken.kill()
        resumed = self.start(*args, "--resume")
        self.assertNotIn("to step 16 ", resumed.stderr)
        self.assertEqual(resumed.stdout, whole.stdout)
        self.assertEqual(*((self.folder / name).read_bytes() for name in ("whole", "char_gpt.safetensors")))

    def test_bad_input(self):
        (self.folder / "text").write_text(self.LINE)
        self.assert_refused("has 44 bytes", "--data", "text")
        self.assert_refused("char_gpt.safetensors", "--resume")
        self.assert_refused("temperature above 0", "--temperature", "0")


class Pinn(Example):
    COUNT = "--lbfgs"

    def test_a_short_run_nears_the_exact_solution(self):
        error = self.scores(*(["--adam=20", "--lbfgs=2"] if SANITIZED else ["--lbfgs=250"]))["relative error"]
        self.assertTrue(SANITIZED or error < 0.05, error)
        self.assertIn("exact, t = 0.5", ElementTree.parse(self.folder / "pinn.svg").getroot().itertext())


class FitOde(Example):
    def test_equals_scipy(self):
        """The answers are from scipy.optimize.least_squares around solve_ivp."""
        scores = self.scores()
        self.assertAlmostEqual(scores["hares' growth"], 0.5402, delta=5e-4)
        self.assertAlmostEqual(scores["lynxes' decline"], 0.7964, delta=5e-4)
        self.assertAlmostEqual(scores["rms log error"], 0.2192, delta=2e-4)


class CustomOp(Example):
    def test_reaches_its_target(self):
        self.assertGreaterEqual(self.scores()["test accuracy"], 0.99)


class Online(Example):
    def test_learns(self):
        scores = self.scores("--steps", "1500")
        self.assertLess(scores["rms prediction error"], 0.2)
        self.assertGreaterEqual(
            scores["worst latency in microseconds"], scores["median latency in microseconds"]
        )


unittest.main()
