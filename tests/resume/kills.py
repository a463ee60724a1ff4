"""Breaks run.cpp's training in every way, and compares it with an unbroken run. Usage: kills.py PROGRAM"""

import random
import resource
import signal
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path

PROGRAM = sys.argv[1]
STEPS = 150


class Run:
    def __init__(self, folder):
        folder.mkdir()
        self.checkpoint = folder / "run.safetensors"
        self.partial = folder / "run.safetensors.partial"
        self.metrics = folder / "run.csv"

    def command(self):
        return [PROGRAM, self.checkpoint, self.metrics, str(STEPS)]

    def finish(self, **options):
        return subprocess.run(
            self.command(), input="", capture_output=True, text=True, check=False, **options
        )

    def kill_after(self, steps, delay):
        """Kills it `delay` after that many steps, within the next three. Returns the step that it started at."""
        with subprocess.Popen(
            self.command(), stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
        ) as child:
            child.stdin.write(b"." * (steps + 3))
            started = [int(child.stdout.readline()) for _ in range(steps + 1)]
            time.sleep(delay)
            child.kill()
        assert child.returncode == -signal.SIGKILL
        return started[0]

    def finish_with_room(self, size, *, fatal):
        """No file may pass `size` bytes. The write that would either kills the process or fails."""

        def limit():
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))
            signal.signal(signal.SIGXFSZ, signal.SIG_DFL if fatal else signal.SIG_IGN)

        return self.finish(preexec_fn=limit)


class Resuming(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.unbroken, self.broken = Run(Path(folder.name, "unbroken")), Run(Path(folder.name, "broken"))
        self.unbroken.finish().check_returncode()
        self.size = self.unbroken.checkpoint.stat().st_size

    def assert_ends_the_same(self):
        done = self.broken.finish()
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertGreater(int(done.stdout.split()[0]), 0, "it started afresh")
        self.assertTrue(self.broken.checkpoint.read_bytes() == self.unbroken.checkpoint.read_bytes())
        self.assertEqual(self.broken.metrics.read_text(), self.unbroken.metrics.read_text())
        self.assertFalse(self.broken.partial.exists())

    def test_kills_at_arbitrary_moments(self):
        draw = random.Random(1)
        start = 0
        while start < STEPS - 30:
            start = self.broken.kill_after(draw.randrange(7), draw.uniform(0, 0.002))
        self.assert_ends_the_same()

    def test_death_in_the_middle_of_a_save(self):
        for size in [4096, self.size // 3, self.size // 2, self.size - 1]:
            self.broken.kill_after(7, 0)
            old = self.broken.checkpoint.read_bytes()
            self.assertEqual(self.broken.finish_with_room(size, fatal=True).returncode, -signal.SIGXFSZ)
            self.assertEqual(self.broken.partial.stat().st_size, size)
            self.assertTrue(self.broken.checkpoint.read_bytes() == old)
        self.assert_ends_the_same()

    def test_a_disk_with_no_room(self):
        self.broken.kill_after(7, 0)
        old = self.broken.checkpoint.read_bytes()
        for size in [4096, self.size - 1]:
            done = self.broken.finish_with_room(size, fatal=False)
            self.assertEqual(done.returncode, 1)
            self.assertIn(f"[save_checkpoint] {self.broken.checkpoint}: cannot write it", done.stderr)
            self.assertTrue(self.broken.checkpoint.read_bytes() == old)
            self.assertFalse(self.broken.partial.exists())
        self.assert_ends_the_same()

    def test_bad_paths(self):
        self.broken.kill_after(7, 0)
        good, old = self.broken.checkpoint, self.broken.checkpoint.read_bytes()
        for path, reason in [
            (good.parent / "absent" / "run", "No such file"),
            (good / "run", "Not a directory"),
        ]:
            self.broken.checkpoint = path
            done = self.broken.finish()
            self.assertEqual(done.returncode, 1)
            self.assertIn(f"{path}: cannot create it: {reason}", done.stderr)
        self.assertTrue(good.read_bytes() == old)


unittest.main(argv=sys.argv[:1])
