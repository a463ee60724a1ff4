"""Writes answers/FAMILY.txt: what PyTorch gives for each entry of the op table, in float64.

    python tests/ops/make_answers.py build/tests/ops/list_entries [FAMILY...]

A line holds an entry's name, a number of rows, and then a fingerprint of each output and of the
gradient by each real input. A fingerprint is a kind of dtype, a shape, and a few weighted sums to
which every element contributes. checks.cpp takes the same ones.
"""

import argparse
import ast
import runpy
import subprocess
import warnings
from collections import defaultdict
from pathlib import Path

import numpy as np
import torch

HERE = Path(__file__).parent
SUMS = 3
WEIGHT_STREAM, FINGERPRINT_STREAM = 100, 200


def noise(stream, count):
    bits = np.arange(count, dtype=np.uint64) + np.uint64((stream << 32) + 1)
    for _ in range(3):
        bits = (bits ^ bits >> np.uint64(31)) * np.uint64(0x9E3779B97F4A7C15)
    return (bits >> np.uint64(40)) * 2.0**-24


def filled(stream, kind, shape, low, high):
    values = torch.tensor(low + (high - low) * noise(stream, int(np.prod(shape)))).reshape(shape)
    if kind == "f":
        return values.float().double().requires_grad_()
    return values.floor().to(torch.bool if kind == "b" else torch.int64)


def fingerprint(x):
    kind = "f" if x.is_floating_point() else "b" if x.dtype == torch.bool else "i"
    terms = x.detach().double().flatten().numpy() * (1 + noise(FINGERPRINT_STREAM, x.numel()))
    sums = [f"{terms[k::SUMS].sum():.13g}" for k in range(min(SUMS, x.numel()))]
    return " ".join([f"{kind}({','.join(map(str, x.shape))})", *sums])


def answer(twin, specs, rows):
    inputs = [
        filled(stream, kind, [rows if size < 0 else size for size in shape], low, high)
        for stream, (kind, shape, low, high) in enumerate(specs)
    ]
    outputs = twin(*inputs)
    outputs = [torch.as_tensor(y) for y in (outputs if isinstance(outputs, (tuple, list)) else [outputs])]
    terms = [
        (y * filled(WEIGHT_STREAM + k, "f", y.shape, -1, 1).detach()).sum()
        for k, y in enumerate(outputs)
        if y.requires_grad
    ]
    if terms:
        sum(terms).backward()
    gradients = [torch.zeros_like(x) if x.grad is None else x.grad for x in inputs if x.requires_grad]
    return " ".join(map(fingerprint, outputs + gradients))


def main():
    parser = argparse.ArgumentParser(description="Writes the answer files of the op table.")
    parser.add_argument("list_entries", help="the program built from list_entries.cpp")
    parser.add_argument("families", nargs="*", help="all by default")
    args = parser.parse_args()
    torch.set_default_dtype(torch.float64)
    torch.set_num_threads(1)
    warnings.filterwarnings("ignore", ".*degrees of freedom")  # Empty inputs have none.

    entries = defaultdict(list)
    for line in subprocess.check_output([args.list_entries], text=True).splitlines():
        family, *entry = ast.literal_eval(line)
        entries[family].append(entry)

    for family in args.families or entries:
        twins = runpy.run_path(str(HERE / "table" / f"{family}.py"))["TWINS"]
        lines = []
        for name, all_rows, specs in entries[family]:
            for rows in all_rows:
                try:
                    lines.append(f"{name} {rows} {answer(twins[name], specs, rows)}\n")
                except (RuntimeError, IndexError, ValueError):
                    if rows > 0:
                        raise
                    lines.append(f"{name} {rows} refused\n")
        (HERE / "answers" / f"{family}.txt").write_text("".join(lines))


if __name__ == "__main__":
    main()
