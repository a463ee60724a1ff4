#!/usr/bin/env python3
"""Sets xgrad's transforms beside torch.func's, and its peak memory beside PyTorch's.

    transforms.py PATH

PATH is xgrad's bench/transforms. Each figure is taken in a process of its own, and PyTorch gets its best
thread count. Peak memory is how far the work raises the process's resident memory.
"""

import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import workloads
from compare import ENV, HERE, PEERS, THREADS
from peers import median_seconds
from workloads import Array, Parameters


def peak_megabytes(call: Callable[[], object]) -> float:
    def peak() -> float:
        words = Path("/proc/self/status").read_text().split()
        return int(words[words.index("VmHWM:") + 1]) / 1024

    Path("/proc/self/clear_refs").write_text("5")  # Starts the peak again from what is resident now.
    before = peak()
    call()
    return peak() - before


def per_sample_us() -> float:
    import torch
    import torch.nn.functional as N

    params, batch, _ = workloads.build("mlp")
    p, (x, y) = {k: torch.from_numpy(v) for k, v in params.items()}, map(torch.from_numpy, batch)

    def loss(p: Parameters, x: Array, y: Array) -> Array:
        h = N.linear(x, p["l1.weight"], p["l1.bias"]).relu()
        return N.cross_entropy(N.linear(h, p["l2.weight"], p["l2.bias"]), y)

    gradients = torch.func.vmap(torch.func.grad(loss), in_dims=(None, 0, 0))
    return 1e6 * median_seconds(lambda: gradients(p, x, y), 0.5)


def hessian_us() -> float:
    import torch

    hessian = torch.func.hessian(lambda x: (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum())
    x = torch.rand(100, dtype=torch.float64)
    return 1e6 * median_seconds(lambda: hessian(x), 0.5)


def cnn3d_mb() -> float:
    import torch
    from torch import nn

    def block(c_in: int, c_out: int) -> list[Array]:
        return [nn.Conv3d(c_in, c_out, 3, padding=1), nn.ReLU(inplace=True), nn.MaxPool3d(2)]

    model = nn.Sequential(*block(1, 16), *block(16, 32), nn.Flatten(), nn.Dropout(0.2), nn.Linear(2048, 10))
    model.to(memory_format=torch.channels_last_3d)
    x, y = torch.rand(80, 1, 16, 16, 16).to(memory_format=torch.channels_last_3d), torch.randint(10, (80,))

    def steps(rows: int) -> None:
        for _ in range(3):
            torch.autograd.grad(
                nn.functional.cross_entropy(model(x[:rows]), y[:rows]), list(model.parameters())
            )

    steps(1)  # Loading the kernels' code is not what is being measured.
    return peak_megabytes(lambda: steps(80))


IN_TORCH = {f.__name__: f for f in (per_sample_us, hessian_us, cnn3d_mb)}


def output_of(*command: object) -> str:
    return subprocess.check_output(list(map(str, command)), env=ENV, text=True)


def main() -> None:
    if len(sys.argv) == 3:
        import torch

        torch.set_num_threads(int(sys.argv[2]))
        print(IN_TORCH[sys.argv[1]]())
        return
    if len(sys.argv) != 2 or sys.argv[1].startswith("-"):
        sys.exit(__doc__)
    for name in output_of(sys.argv[1]).split():
        row = f"{name:<24} xgrad {float(output_of(sys.argv[1], name)):9.1f}"
        if name in IN_TORCH:
            runs = [output_of(PEERS / "torch/bin/python", HERE / "transforms.py", name, t) for t in THREADS]
            row += f"   PyTorch {min(map(float, runs)):9.1f}"
        print(row, flush=True)


if __name__ == "__main__":
    main()
