#!/usr/bin/env python3
"""Times loading files from the page cache, beside NumPy and Python's safetensors, which it needs."""

import argparse
import io
import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import safetensors.numpy


def write_npy(path: Path, size: int) -> None:
    np.save(path, np.ones(size // 4, np.float32))


def write_safetensors(path: Path, size: int) -> None:
    count = min(100, size // 1000)
    weights = {f"layer.{i}.weight": np.ones(size // count // 4, np.float32) for i in range(count)}
    safetensors.numpy.save_file(weights, path)


def write_csv(path: Path, size: int) -> None:
    text = io.BytesIO()
    rows = np.random.default_rng(0).normal(size=(min(size, 1_000_000) // 100, 10))
    np.savetxt(text, rows, "%.7g", delimiter=",")
    path.write_bytes(text.getvalue() * max(1, round(size / text.tell())))


Reader = Callable[[Path], object]
FORMATS: dict[str, tuple[Callable[[Path, int], None], Reader]] = {
    "npy": (write_npy, np.load),
    "safetensors": (write_safetensors, safetensors.numpy.load_file),
    "csv": (write_csv, lambda path: np.loadtxt(path, delimiter=",")),
}


def least_seconds(read: Reader, path: Path) -> float:
    times: list[float] = []
    while len(times) < 3 or sum(times) < 0.3:
        start = time.perf_counter()
        loaded = read(path)
        times.append(time.perf_counter() - start)
        del loaded
    return min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="the built bench/files")
    parser.add_argument("--formats", nargs="+", choices=FORMATS, default=list(FORMATS))
    parser.add_argument("--megabytes", nargs="+", type=float, default=[0.01, 1, 500])
    args = parser.parse_args()
    print("| Format | MB | xgrad, one thread | xgrad | Python | Python / xgrad |\n|---|---|---|---|---|---|")
    for name in args.formats:
        write, read = FORMATS[name]
        for megabytes in args.megabytes:
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder, f"data.{name}")
                write(path, int(megabytes * 1e6))
                alone, ours = (
                    float(subprocess.check_output([args.program, path], env=os.environ | threads))
                    for threads in [{"XGRAD_THREADS": "1"}, {}]
                )
                theirs = least_seconds(read, path)
            times = " | ".join(f"{float(f'{1e3 * seconds:.3g}'):g}" for seconds in [alone, ours, theirs])
            print(f"| {name} | {megabytes:g} | {times} | {theirs / ours:.1f} |", flush=True)


if __name__ == "__main__":
    main()
