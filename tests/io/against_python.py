"""Exchanges files with Python's safetensors. It needs torch, numpy and safetensors.

Usage: ninja -C build tests/io/exchange && python tests/io/against_python.py build/tests/io/exchange
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import safetensors.torch
import torch

DTYPES = [
    "bool",
    "uint8",
    "int8",
    "int16",
    "uint16",
    "int32",
    "uint32",
    "int64",
    "uint64",
    "float16",
    "bfloat16",
    "float32",
    "float64",
]


def xgrad(*arguments):
    return subprocess.check_output([sys.argv[1], *arguments], text=True)


def raw(tensor):
    return tensor.dtype, tensor.shape, tensor.flatten().view(torch.uint8).tolist()


def check_tensors(ours, theirs):
    sent = {
        f"{name} {shape}": (torch.randn(shape) * 40).int().to(getattr(torch, name))
        for name in DTYPES
        for shape in [(), (0, 3), (7,), (2, 3, 5)]
    }
    every_pattern = torch.arange(-(2**15), 2**15).short()
    sent |= {
        f'every "é" {kind}': every_pattern.clone().view(kind) for kind in [torch.float16, torch.bfloat16]
    }
    metadata = {"format": "pt", "note": 'two\n"lines" 😀'}
    safetensors.torch.save_file(sent, theirs, metadata)
    xgrad("convert", theirs, ours)
    with safetensors.safe_open(ours, "pt") as file:
        assert file.metadata() == metadata
        for name, tensor in sent.items():
            assert raw(file.get_tensor(name)) == raw(tensor), name
            seen = file.get_tensor(name + " as float64")
            torch.testing.assert_close(seen, tensor.double(), rtol=0, atol=0, equal_nan=True, msg=name)
    print(f"{len(sent)} tensors agree in both directions")


def check_model(ours, theirs):
    def new_model():
        return torch.nn.Sequential(torch.nn.Linear(3, 5), torch.nn.Tanh(), torch.nn.Linear(5, 1))

    x = torch.tensor([1.0, 2.0, 3.0])
    for dtype in [torch.float32, torch.float16, torch.bfloat16]:
        model, returned = new_model().to(dtype), new_model()
        safetensors.torch.save_file(model.state_dict(), theirs)
        expected = model.float()(x).item()
        assert abs(float(xgrad("model", theirs, ours)) - expected) < 1e-5
        returned.load_state_dict(safetensors.torch.load_file(ours))
        assert returned(x).item() == expected
    print("a model agrees in both directions")


torch.manual_seed(0)
with tempfile.TemporaryDirectory() as folder:
    paths = Path(folder, "xgrad.safetensors"), Path(folder, "python.safetensors")
    check_tensors(*paths)
    check_model(*paths)
