#!/usr/bin/env python3
"""How a training step's time and memory grow at ten times the batch, depth or sequence length.

    scaling.py XGRAD_BENCH [WORKLOAD ...]

Memory is how far the steps raise the resident size. The arithmetic grows tenfold, or a little less where
part of a model does not grow, except that attention grows with the square of the length.
"""

import json
import subprocess
import sys

USUAL = {
    "tiny_mlp": {"batch": 32, "depth": 1},
    "mlp": {"batch": 64},
    "cnn2d": {"batch": 32},
    "cnn3d": {"batch": 8},
    "lstm": {"batch": 16, "steps": 32},
    "gpt": {"batch": 8, "depth": 2, "steps": 32},
    "pinn": {"batch": 256},
}


def measure(program: str, mode: str, workload: str, *sizes: str) -> tuple[float, float]:
    command = [program, mode, workload, "--rounds=9", *sizes]
    found = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    return found["step_us"], found["peak_mb"]


def main() -> None:
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(USUAL):
        sys.exit(__doc__)
    for workload in sys.argv[2:] or USUAL:
        for mode in ("eager", "compile"):
            time, memory = measure(sys.argv[1], mode, workload)
            for name, size in USUAL[workload].items():
                longer, more = measure(sys.argv[1], mode, workload, f"{name}={10 * size}")
                print(
                    f"{workload:<9}{mode:<8}{name:<6}{time:7.1f} to {longer:7.1f} us ({longer / time:4.1f}x)"
                    f"{memory:7.1f} to {more:5.1f} MB ({more / memory:4.1f}x)"
                )


if __name__ == "__main__":
    main()
