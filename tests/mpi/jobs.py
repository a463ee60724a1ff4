"""Runs the cases of ranks.cpp as Open MPI jobs on this machine. Usage: jobs.py MPIRUN PROGRAM LIBRARY..."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

MPIRUN, PROGRAM, *LIBRARIES = sys.argv[1:]
NOBODY = 65534
HUNG = 60  # Seconds.
# Shared memory between the ranks, and the loopback interface for mpirun's own messages.
LOCAL = {
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_btl_vader_single_copy_mechanism": "none",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_plm_rsh_agent": "false",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "HWLOC_COMPONENTS": "-gl",  # It would look for X servers.
}


def run_job(case, ranks):
    """mpirun refuses to run as root, so root runs it as nobody, on copies that nobody can read."""
    account = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if os.geteuid() == 0 else {}
    with tempfile.TemporaryDirectory() as folder:
        program = shutil.copy(PROGRAM, folder)
        for library in map(Path, LIBRARIES):
            shutil.copy(library, Path(folder, library.name.rsplit(".", 2)[0]))  # libxgrad.so.0
        if account:
            for path in [Path(folder), *Path(folder).iterdir()]:
                os.chown(path, NOBODY, NOBODY)
        launcher = [MPIRUN, "--host", f"localhost:{ranks}", "--bind-to", "none", "-n", str(ranks)]
        with subprocess.Popen(
            [*launcher, program, "--no-colors", f"--test-case={case}"],
            cwd=folder,
            env=os.environ
            | LOCAL
            | {"HOME": folder, "TMPDIR": folder, "LD_LIBRARY_PATH": folder, "XGRAD_THREADS": "1"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            **account,
        ) as job:
            try:
                output = job.communicate(timeout=HUNG)[0]
            except subprocess.TimeoutExpired:
                job.terminate()  # mpirun then ends its ranks.
                raise
        return job.returncode, output


class Jobs(unittest.TestCase):
    def passes(self, case, ranks):
        status, output = run_job(case, ranks)
        self.assertEqual(status, 0, output)
        self.assertEqual(len(re.findall(r"test cases: +1 \| +1 passed", output)), ranks, output)

    def fails(self, case, words):
        status, output = run_job(case, 2)
        self.assertNotEqual(status, 0, output)
        self.assertIn(words, output)

    def test_ranks_match_one_process(self):
        self.passes("training", 2)
        self.passes("training", 3)

    def test_collectives(self):
        self.passes("collectives", 2)

    def test_a_program_that_uses_mpi_itself(self):
        self.passes("the program starts MPI", 2)

    def test_the_manual(self):
        self.passes("mpi.md*", 2)

    def test_one_rank(self):
        self.passes("alone", 1)

    def test_a_failing_rank_ends_the_job(self):
        self.fails("a rank throws", "rank 1 has bad data")
        self.fails("a rank returns", "rank 1 has left")
        self.fails("a rank is killed", "signal 9")


unittest.main(argv=sys.argv[:1])
