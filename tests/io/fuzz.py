"""Fuzzes the file readers under ASan and UBSan. It needs clang 19 with its runtime, and all that `./dev test` builds.

Usage: python3 tests/io/fuzz.py BUILD SECONDS [csv] [npy] [npz] [safetensors] [onnx]
"""

import os
import struct
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
READERS = ["csv_cells", "csv_layout", "csv_read", "npy", "npz", "safetensors", "safetensors_header"]
READERS += [f"onnx/{name}" for name in ["proto", "external_data"]]
READERS += [f"onnx/import/{name}" for name in ["load", "patterns", "plan", "rule", "weights"]]
ONNX_TESTS = Path("/usr/share/libonnx-testdata/data")
CLANG = ["clang++-22", "-std=c++23", "-O1", "-g1", "-fsanitize=fuzzer,address,undefined"]
CLANG += ["-fno-sanitize=vptr", "-fno-sanitize-recover=all", "-fwrapv", "-D_GLIBCXX_ASSERTIONS"]
CLANG += ["-DONNX_ML=1", "-DONNX_NAMESPACE=onnx"]


def build_fuzzer(library, folder):
    """Only the readers are compiled again. The rest comes from the library."""
    sources = [ROOT / f"src/io/{name}.cpp" for name in READERS] + [ROOT / "tests/io/fuzz.cpp"]
    objects = [folder / f"{source.stem}.o" for source in sources]
    includes = [f"-I{ROOT / name}" for name in ["include", "src", "tests"]]
    built = (library / "libxgrad.so").stat().st_mtime
    for source, output in zip(sources, objects, strict=True):
        if not output.exists() or output.stat().st_mtime < max(built, source.stat().st_mtime):
            subprocess.check_call([*CLANG, *includes, "-c", source, "-o", output])
    libraries = [f"-{flag}{path}" for path in [library, library / "io/onnx"] for flag in ["L", "Wl,-rpath,"]]
    libraries += ["-lxgrad-onnx", "-lxgrad", "-lzip", "-lonnx_proto", "-lprotobuf"]
    subprocess.check_call([*CLANG, *objects, *libraries, "-o", folder / "fuzzer"])


def npy(descr, order, shape, size):
    header = repr({"descr": descr, "fortran_order": order, "shape": shape}).encode()
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header + bytes(size)


def write_seeds(kind, corpus):
    header = b'{"__metadata__":{"k":"v"},"a":{"dtype":"BOOL","shape":[2,3],"data_offsets":[0,6]}}'
    tables = ["a,b\n1.5,-2\n3,4\n", 'Title\r\n\r\na;b\r\n"1.234,5";NA\r\nTotal;1', "sep=|\n# a|b\ntrue|1e9"]
    seeds = {
        "csv": [(table + "\n" * padding).encode() for table in tables for padding in range(4)],
        "npy": [npy("<f4", False, (2, 3), 24), npy(">i2", True, (1, 2, 3), 12), npy("|b1", False, (), 1)],
        "npz": [],
        "onnx": [
            path.read_bytes() for path in ONNX_TESTS.glob("*/*/model.onnx") if path.stat().st_size < 4096
        ],
        "safetensors": [struct.pack("<Q", len(header)) + header + bytes(6)],
    }
    for number, seed in enumerate(seeds[kind]):
        (corpus / str(number)).write_bytes(seed)
    for method in [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED] if kind == "npz" else []:
        with zipfile.ZipFile(corpus / str(method), "w", method) as archive:
            for number, seed in enumerate(seeds["npy"]):
                archive.writestr(f"{number}.npy", seed)


build, seconds, *kinds = sys.argv[1:]
work = Path(build).resolve() / "fuzz"
work.mkdir(exist_ok=True)
build_fuzzer(work.parent / "src", work)
for kind in kinds:
    (work / kind).mkdir(exist_ok=True)
    write_seeds(kind, work / kind)
    limits = [f"-max_total_time={seconds}", "-timeout=90", "-malloc_limit_mb=64"]
    environment = os.environ | {"XGRAD_FUZZ_FORMAT": kind}
    subprocess.check_call([work / "fuzzer", *limits, kind], cwd=work, env=environment)
