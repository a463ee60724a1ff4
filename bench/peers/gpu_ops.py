#!/usr/bin/env python3
"""The cases of ../gpu_ops.cpp in PyTorch, without TF32. The optional argument selects cases by name."""

import json
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias

import torch
import torch.nn.functional as F
from peers import median_seconds
from workloads import Array

Shapes: TypeAlias = Sequence[Sequence[int]]
Function: TypeAlias = Callable[..., Array]


def list_cases() -> Iterator[tuple[str, Shapes, Function]]:
    for exponent in (12, 18, 22, 26):
        yield f"relu 2^{exponent}", [[1 << exponent]], torch.relu
        yield f"dropout 2^{exponent}", [[1 << exponent]], lambda x: F.dropout(x, 0.3)
        yield f"sin 2^{exponent}", [[1 << exponent]], torch.sin
    for batch, channels, side in ((8, 16, 16), (2, 32, 64), (2, 32, 128)):
        shapes = [(batch, channels, side, side, side), (channels, channels, 3, 3, 3)]
        yield f"conv3d {batch}x{channels}x{side}^3", shapes, lambda x, w: F.conv3d(x, w, padding=1)
    indices = torch.randint(0, 50000, (131072,), device="cuda")
    volumes = (2, 32, 64, 64, 64)
    yield "matmul 2048", [(2048, 2048)] * 2, torch.matmul
    yield "softmax 8192x1024", [(8192, 1024)], lambda x: x.softmax(-1)
    yield "layer_norm 8192x1024", [(8192, 1024), [1024], [1024]], lambda x, *p: F.layer_norm(x, [1024], *p)
    yield (
        "batch_norm 64x64x56^2",
        [(64, 64, 56, 56), [64], [64]],
        lambda x, weight, bias: F.batch_norm(x, None, None, weight, bias, training=True),
    )
    yield "instance_norm 2x32x64^3", [volumes], F.instance_norm
    yield "max_pool3d 2x32x64^3", [volumes], lambda x: F.max_pool3d(x, 2)
    yield "trilinear 2x32x32^3", [(2, 32, 32, 32, 32)], lambda x: F.interpolate(x, None, 2, "trilinear")
    yield "column sum 65536x256", [(65536, 256)], lambda x: x.sum(0)
    yield "transpose 4096^2", [(4096, 4096)], lambda x: x.t().contiguous()
    yield "cumsum 4096^2", [(4096, 4096)], lambda x: x.cumsum(1)
    yield "embedding 131072x64", [(50000, 64)], lambda x: F.embedding(indices, x)
    yield (
        "attention 8x8x1024x64",
        [(8, 8, 1024, 64)] * 3,
        lambda *x: F.scaled_dot_product_attention(*x, is_causal=True),
    )


def measure_seconds(shapes: Shapes, function: Function) -> float:
    inputs = [torch.randn(shape, device="cuda", requires_grad=True) for shape in shapes]
    cotangent = torch.randn(function(*inputs).shape, device="cuda")

    def step() -> Array:
        loss = (function(*inputs) * cotangent).sum()
        torch.autograd.grad(loss, inputs)
        return loss.detach()

    return median_seconds(step, 0.05)


def main() -> None:
    torch.backends.cudnn.allow_tf32 = False
    for name, shapes, function in list_cases():
        if re.search("".join(sys.argv[1:]), name):
            print(json.dumps({"case": name, "us": 1e6 * measure_seconds(shapes, function)}), flush=True)


if __name__ == "__main__":
    main()
