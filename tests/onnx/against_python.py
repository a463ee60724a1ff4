"""Exchanges models with PyTorch and ONNX Runtime. It is not among the tests, since it needs
torch, onnx, onnxscript, onnxruntime, safetensors and huggingface_hub, and `minilm` downloads 90 MB.

Usage: ninja -C build tests/onnx/bridge
       python tests/onnx/against_python.py build/tests/onnx/bridge [export] [import] [minilm] [time]
"""

import logging
import os
import statistics
import subprocess
import sys
import tempfile
import timeit
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from safetensors.numpy import load_file, save_file

BRIDGE, *CHECKS = sys.argv[1:]
random = np.random.default_rng(0)


def bridge(*args, threads=2):
    return subprocess.check_output([BRIDGE, *args], env=os.environ | {"XGRAD_THREADS": str(threads)})


def in_xgrad(model, inputs):
    save_file(inputs, folder / "in")
    bridge("run", model, folder / "in", folder / "out")
    return load_file(folder / "out")


def session_of(model, threads=1):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model, options)


def error_of(got, expected):
    """As a share of the largest expected element, or of 1."""
    assert (got.shape, got.dtype) == (expected.shape, expected.dtype), (got, expected)
    got, expected = got.astype("f8"), expected.astype("f8")
    finite = np.isfinite(expected)
    np.testing.assert_array_equal(got[~finite], expected[~finite])
    return np.abs(got[finite] - expected[finite]).max(initial=0) / np.abs(expected[finite]).max(initial=1)


def check_export():
    bridge("export", folder)
    for group in ["workloads", "ops"]:
        errors = {}
        for model in sorted((folder / group).rglob("model.onnx")):
            name = str(model.parent.relative_to(folder))
            try:
                onnx.checker.check_model(model, full_check=True)
                session = session_of(model)
                for case in map(load_file, filter(Path.is_file, model.parent.glob("[0-9]*"))):
                    outputs = session.run(None, {port.name: case[port.name] for port in session.get_inputs()})
                    found = [error_of(y, case[f"output_{i}"]) for i, y in enumerate(outputs)]
                    errors[name] = max(errors.get(name, 0), *found)
            except Exception as error:
                print(name, error)
                errors[name] = np.inf
        print(f"{len(errors)} exported {group} in ONNX Runtime: largest error {max(errors.values()):.1e}")
        assert all(error < 1e-4 for error in errors.values()), {
            k: e for k, e in errors.items() if not e < 1e-4
        }


def check_import():
    import pytorch_models
    import torch

    logging.getLogger("torch.onnx").setLevel(logging.ERROR)

    for name, module, make_input, batch_axis in pytorch_models.all_models():
        # Exporters rename, transpose and reorder weights, so each is known by its value, which no other has.
        parameters = list(module.parameters())
        count = sum(p.numel() for p in parameters)
        values = random.permutation(np.linspace(-0.2, 0.2, count + count % 2, dtype="f4"))[:count]
        torch.nn.utils.vector_to_parameters(torch.tensor(values), parameters)

        for p in parameters:
            p.data = p.data.clone()
        order = np.argsort(values)

        x = make_input(5)
        y = module.eval()(x)
        cotangent = torch.randn_like(y)
        expected = torch.cat([g.flatten() for g in torch.autograd.grad(y, parameters, cotangent)]).numpy()
        for dynamo in [False, True]:
            path = folder / f"{name}.onnx"
            varying = (
                {"dynamic_shapes": [{batch_axis: "batch"}], "verbose": False}
                if dynamo
                else {"dynamic_axes": {"x": {batch_axis: "batch"}}}
            )
            torch.onnx.export(
                module,
                (make_input(3),),
                path,
                input_names=["x"],
                output_names=["y"],
                dynamo=dynamo,
                **varying,
            )
            got = in_xgrad(path, {"x": x.numpy(), "cotangent": cotangent.contiguous().numpy()})
            names = [key.removeprefix("parameter ") for key in got if key.startswith("parameter ")]
            weights, slopes = (
                np.concatenate([got[f"{kind} {n}"].ravel() for n in names])
                for kind in ["parameter", "gradient"]
            )
            assert np.array_equal(np.unique(weights), values[order]), (
                f"{name}: the parameters differ: {names}"
            )
            gradient = np.bincount(order[np.searchsorted(values[order], weights)], slopes).astype("f4")
            errors = error_of(got["y"], y.detach().numpy()), error_of(gradient, expected)
            exporter = "dynamo" if dynamo else "TorchScript"
            print(f"{name} from {exporter}: errors {errors[0]:.1e} in outputs, {errors[1]:.1e} in gradients")
            assert max(errors) < 1e-4


def minilm():
    from huggingface_hub import hf_hub_download

    return hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")


def sentences(batch, length):
    """Random tokens. All but the first sentence end in padding."""
    lengths = np.array([length, *random.integers(1, length, batch - 1)])
    return {
        "input_ids": random.integers(30522, size=(batch, length)),
        "attention_mask": (np.arange(length) < lengths[:, None]).astype("i8"),
        "token_type_ids": np.zeros((batch, length), "i8"),
    }


def check_minilm():
    bridge("resave", minilm(), folder / "again.onnx")
    onnx.checker.check_model(folder / "again.onnx")
    original, again = session_of(minilm()), session_of(folder / "again.onnx")
    for shape in [(1, 16), (3, 41), (8, 128)]:
        inputs = sentences(*shape)
        expected = original.run(None, inputs)[0]
        error = np.abs(in_xgrad(minilm(), inputs)["last_hidden_state"] - expected).max()
        print(f"MiniLM on {shape} tokens: largest difference from ONNX Runtime {error:.1e}")
        assert error < 1e-4
        assert np.array_equal(again.run(None, inputs)[0], expected)


def time_minilm():
    for threads in [1, 2]:
        for shape in [(1, 16), (1, 128), (8, 128)]:
            inputs = sentences(*shape)
            save_file(inputs, folder / "in")
            ours = float(bridge("time", minilm(), folder / "in", threads=threads))
            session = session_of(minilm(), threads)
            timer = timeit.Timer(lambda s=session, x=inputs: s.run(None, x))
            calls = max(1, int(0.02 / min(timer.repeat(3, 1))))
            theirs = statistics.median(timer.repeat(21, calls)) / calls
            del session, timer
            print(
                f"{shape} tokens, {threads} threads: xgrad {1e3 * ours:.2f} ms, ONNX Runtime {1e3 * theirs:.2f} ms"
            )


checks = {"export": check_export, "import": check_import, "minilm": check_minilm, "time": time_minilm}
with tempfile.TemporaryDirectory() as scratch:
    folder = Path(scratch)
    for check in CHECKS or checks:
        checks[check]()
