#!/usr/bin/env python3
"""Prints the compiler's arguments for CUDA 13 and cuDNN 9 on one line, and the linker's on the next.

The argument is a folder to look for cuDNN in first, or is empty. Then come the toolkit and NVIDIA's Python wheels,
which Meson cannot search since they have no unversioned libraries.
"""

import os
import sys
from pathlib import Path

LIBRARIES = {
    "cudnn.h": "libcudnn.so.9",
    "cuda_runtime_api.h": "libcudart.so.13",
    "cublasLt.h": "libcublasLt.so.13",
    "nvrtc.h": "libnvrtc.so.13",
}


def find(header: str, library: str, roots: list[Path]) -> tuple[Path, Path]:
    for root in roots:
        for folder in ("lib64", "lib"):
            if (root / "include" / header).exists() and (root / folder / library).exists():
                return root / "include", root / folder / library
    sys.exit(f"{header} and {library} are in none of {', '.join(map(str, roots))}")


def main() -> None:
    toolkit = Path(os.environ.get("CUDA_PATH") or os.environ.get("CUDA_HOME") or "/usr/local/cuda")
    wheels = [Path(folder, "nvidia", name) for folder in sys.path[1:] for name in ("cudnn", "cu13")]
    roots = [toolkit, *filter(Path.exists, wheels)]
    named = [Path(sys.argv[1]).absolute()] if sys.argv[1] else roots
    found = [
        find(header, library, named if header == "cudnn.h" else roots)
        for header, library in LIBRARIES.items()
    ]
    if not any((include / "crt").exists() for include, _ in found):
        sys.exit("CUDA's headers have no crt folder; install the wheel nvidia-cuda-crt")
    print("\t".join(dict.fromkeys(f"-isystem{include}" for include, _ in found)))
    print(
        "\t".join(
            dict.fromkeys(part for _, path in found for part in (str(path), f"-Wl,-rpath,{path.parent}"))
        )
    )


main()
