#!/usr/bin/env python3
"""Tests xgrad on a GPU and times it beside PyTorch and JAX. It compiles nothing and continues after failures.

The executables come from the archive that `./dev gpu-bundle` makes. The GPU's machine needs a glibc that is no
older than the build machine's, Python 3, and CUDA 13 with cuDNN 9.19 or later, as a toolkit or as Python wheels.
"""

import argparse
import json
import math
import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
ARCHIVE = ROOT / ".env/gpu-bundle.tar.xz"
BUNDLE = ROOT / ".env/gpu-bundle"
CORE_COUNT = len(os.sched_getaffinity(0))
SKIPPED = 77

SMALL_WORKLOADS = ("tiny_mlp", "mlp", "cnn2d", "cnn3d", "lstm", "gpt", "pinn", "gru", "cnn_residual")
LARGE_WORKLOADS = (
    "mlp batch=4096 width=4096",
    "cnn2d batch=256 side=64 channels=64",
    "cnn3d batch=4 side=64 channels=32",
    "lstm batch=128 steps=64 width=512",
    "gpt batch=16 steps=256 width=512 heads=8 depth=4",
    "pinn batch=65536 width=128",
)
GPU_PEERS = ("torch-cuda", "torch-cuda-graph", "jax-cuda")


@dataclass
class Job:
    """One run of a bundled executable."""

    name: str
    arguments: Sequence[str | Path]
    variables: dict[str, str] = field(default_factory=dict)
    wrapper: Sequence[str] = ()

    def start(self) -> subprocess.Popen[str]:
        wheels = [Path(path, "nvidia", name, "lib") for path in sys.path[1:] for name in ("cudnn", "cu13")]
        toolkit = Path(os.environ.get("CUDA_PATH", "/usr/local/cuda"), "lib64")
        search_path = [BUNDLE, *filter(Path.exists, [*wheels, toolkit]), os.environ.get("LD_LIBRARY_PATH")]
        variables = {
            "LD_LIBRARY_PATH": os.pathsep.join(map(str, filter(None, search_path))),
            "XGRAD_SOURCE_DIR": str(ROOT),
        }
        return subprocess.Popen(
            [*self.wrapper, BUNDLE / self.arguments[0], *self.arguments[1:]],
            env=os.environ | variables | self.variables,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )


def wait_for(process: subprocess.Popen[str], timeout: float) -> tuple[bool, str]:
    """Returns whether the process succeeded, and its output."""
    try:
        output = process.communicate(timeout=timeout)[0]
    except subprocess.TimeoutExpired:
        process.kill()
        output = process.communicate()[0] + f"\ntimed out after {timeout} s"
    return process.returncode == 0, output


def split_by_test_case(executable: str, device: str, *filters: str) -> Iterator[Job]:
    """A process for each test case, so that a fault on the GPU fails only that case."""
    listing = wait_for(Job("", [executable, "--list-test-cases", *filters]).start(), 60)[1]
    names = [line for line in listing.splitlines() if not line.startswith(("[doctest]", "====="))]
    for index, name in enumerate(names, 1):
        arguments = [executable, *filters, f"--first={index}", f"--last={index}", "--minimal"]
        yield Job(f"{executable}: {name}", arguments, {"XGRAD_DEVICE": device})


def list_tests() -> Iterator[Job]:
    """The slowest come first."""
    yield from split_by_test_case("large", "auto")
    table_sources = "*/checks.cpp,*/transformed.cpp"
    for job in split_by_test_case("ops", "cuda", f"--source-file={table_sources}"):
        for family in sorted(path.stem for path in (ROOT / "tests/ops/table").glob("*.cpp")):
            yield Job(f"{job.name} ({family})", job.arguments, job.variables | {"XGRAD_TEST_ONLY": family})
    yield from split_by_test_case("engine", "auto")
    yield from split_by_test_case("process", "auto")
    yield from split_by_test_case("networks", "cuda")
    # Only the CPU promises that an element's bits do not depend on its neighbours.
    yield from split_by_test_case(
        "ops", "cuda", f"--source-file-exclude={table_sources}", "--test-case-exclude=*on its neighbours"
    )
    yield from split_by_test_case("deviceless", "auto", "--test-case=this GPU*")


def list_sanitized_tests() -> Iterator[Job]:
    for tool in ("memcheck", "racecheck"):
        wrapper = ("compute-sanitizer", "--error-exitcode=1", "--report-api-errors=no", f"--tool={tool}")
        for job in split_by_test_case("engine", "auto", "--source-file=*/libraries.cpp,*/programs.cpp"):
            yield Job(f"{tool}, {job.name}", job.arguments, job.variables, wrapper)


def run_tests(jobs: Iterator[Job], args: argparse.Namespace) -> bool:
    def run_job(job: Job) -> tuple[Job, bool, str, float]:
        start = time.monotonic()
        return job, *wait_for(job.start(), args.timeout), time.monotonic() - start

    results = []
    with ThreadPoolExecutor(CORE_COUNT) as pool:
        futures = [pool.submit(run_job, job) for job in jobs if re.search(args.match, job.name)]
        for future in as_completed(futures):
            job, passed, output, seconds = future.result()
            results.append(passed)
            print(f"{'ok' if passed else 'FAILED':6} {seconds:5.1f} s  {job.name}")
            print(output, end="", flush=True)
    print(f"{results.count(True)} passed, {results.count(False)} failed", flush=True)
    return bool(results) and all(results)


def parse_records(output: str) -> list[dict[str, str]]:
    """Returns the lines of JSON, and prints the other lines."""
    lines = output.splitlines()
    print(*(f"{line}\n" for line in lines if not line.startswith("{")), sep="", end="", flush=True)
    return [json.loads(line) for line in lines if line.startswith("{")]


def run_peer(script: str, *arguments: str) -> list[dict[str, str]]:
    command = [sys.executable, str(ROOT / "bench/peers" / script), *arguments]
    return parse_records(subprocess.run(command, check=False, text=True, stdout=subprocess.PIPE).stdout)


def time_steps(jobs: Sequence[Job], timeout: float) -> Iterator[float]:
    """Yields each job's microseconds per step, or NaN. Jobs warm up together, and are timed one at a time."""
    for first in range(0, len(jobs), CORE_COUNT):
        processes = [job.start() for job in jobs[first : first + CORE_COUNT]]
        first_lines = [process.stdout.readline() if process.stdout else "" for process in processes]
        for process, line in zip(processes, first_lines, strict=True):
            records = parse_records(line.removeprefix("ready\n") + wait_for(process, timeout)[1])
            yield float(records[0]["step_us"]) if records else math.nan


def print_row(name: str, cells: Sequence[str | float]) -> None:
    print(f"{name:50}", *(f"{c:>16}" if isinstance(c, str) else f"{c:16.2f}" for c in cells), flush=True)


def time_workloads(device: str, args: argparse.Namespace) -> bool:
    candidates = SMALL_WORKLOADS + (LARGE_WORKLOADS if device == "cuda" else ())
    workloads = [workload for workload in candidates if re.search(args.match, workload)]
    modes = {"eager": device, "compile": device, "trace": device}
    small_modes = {"compile, auto": "auto", "compile, cpu": "cpu"}

    def make_jobs(workload: str) -> list[Job]:
        selected = modes | (small_modes if workload in SMALL_WORKLOADS else {})
        arguments = [*workload.split(), "--rounds=9", "--wait"]
        return [
            Job(mode, ["xgrad-bench", mode.split(",")[0], *arguments], {"XGRAD_DEVICE": target})
            for mode, target in selected.items()
        ]

    print_row("us per step", [*modes, *small_modes])
    times = time_steps([job for workload in workloads for job in make_jobs(workload)], args.timeout)
    rows = {}
    for workload in workloads:
        rows[workload] = [next(times) for _ in make_jobs(workload)]
        print_row(workload, rows[workload])

    peer_times: dict[str, list[float]] = {workload: [] for workload in workloads}
    for peer in args.peers:
        records = run_peer("peers.py", "--seconds=0.2", peer, *" ".join(workloads).split())
        for workload, record in zip(workloads, records, strict=False):
            peer_times[workload].append(float(record["step_us"]))
    if args.peers:
        print_row("us per step", [*args.peers, "best / compile"])
        for workload, row in peer_times.items():
            print_row(workload, [*row, min(row, default=math.nan) / rows[workload][1]])
    is_complete = all(len(row) == len(args.peers) for row in peer_times.values())
    return is_complete and all(value > 0 for row in rows.values() for value in row)


def time_ops(args: argparse.Namespace) -> bool:
    passed, output = wait_for(Job("", ["gpu-ops", args.match]).start(), args.timeout)
    records = parse_records(output)
    peer_records = run_peer("gpu_ops.py", args.match) if args.peers else []
    peer_times = {record["case"]: float(record["us"]) for record in peer_records}
    print_row("us per eager op with its gradients", ["xgrad", "PyTorch", "ratio"])
    for record in records:
        microseconds, peer_microseconds = float(record["us"]), peer_times.get(record["case"], math.nan)
        print_row(record["case"], [microseconds, peer_microseconds, peer_microseconds / microseconds])
    return passed


def main() -> None:
    steps = ("tests", "workloads", "ops", "sanitizer")
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", nargs="+", choices=steps, default=steps, help="the steps to run, in order")
    parser.add_argument("--match", default="", help="a regular expression for test, workload and op names")
    parser.add_argument("--peers", nargs="*", default=GPU_PEERS, help="as bench/peers/peers.py names them")
    parser.add_argument("--timeout", type=float, default=180, help="seconds for each process")
    parser.add_argument("--rehearse", action="store_true", help="with no GPU, time the workloads on the CPU")
    args = parser.parse_args()

    if not ARCHIVE.exists():
        sys.exit(f"{ARCHIVE} does not exist; make it with ./dev gpu-bundle and copy it to this machine")
    shutil.rmtree(BUNDLE, ignore_errors=True)
    BUNDLE.mkdir()
    subprocess.run(["tar", "-xf", ARCHIVE, "-C", BUNDLE], check=True)
    has_gpu, description = wait_for(Job("", ["on_gpu", "/bin/true"]).start(), args.timeout)
    print(description, end="", flush=True)

    results: dict[str, bool | None] = {}
    for step in args.only:
        print(f"\n== {step}", flush=True)
        if step == "workloads" and (has_gpu or args.rehearse):
            results[step] = time_workloads("cuda" if has_gpu else "cpu", args)
        elif not has_gpu or (step == "sanitizer" and shutil.which("compute-sanitizer") is None):
            results[step] = None
        elif step == "ops":
            results[step] = time_ops(args)
        else:
            results[step] = run_tests(list_tests() if step == "tests" else list_sanitized_tests(), args)
    print()
    for step, result in results.items():
        print(f"{step:10} {'skipped' if result is None else 'passed' if result else 'FAILED'}")
    sys.exit(1 if False in results.values() else 0 if has_gpu else SKIPPED)


if __name__ == "__main__":
    main()
