#!/usr/bin/env python3
"""Packs stripped executables and the shared libraries that they load, for gpu_check.py.

The GPU's machine supplies glibc and NVIDIA's libraries, so the archive omits them.
"""

import argparse
import re
import subprocess
import tempfile
from pathlib import Path

SUPPLIED_BY_TARGET = re.compile(r"lib(c|m|dl|rt|pthread|mvec)\.so|lib(cuda|cudart|cudnn|cublas|nvrtc)")


def list_libraries(binary: Path) -> dict[str, Path]:
    """Maps each library's soname to its path."""
    listing = subprocess.check_output(["ldd", binary], text=True)
    pairs = re.findall(r"^\s*(lib\S+) => (/\S+)", listing, re.MULTILINE)
    return {name: Path(path) for name, path in pairs if not SUPPLIED_BY_TARGET.match(name)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("archive", type=Path)
    parser.add_argument("binaries", type=Path, nargs="+")
    args = parser.parse_args()

    files = {binary.name: binary for binary in args.binaries}
    for binary in args.binaries:
        files |= list_libraries(binary)
    args.archive.parent.mkdir(exist_ok=True)
    temporary_archive = args.archive.with_suffix(".tmp")
    with tempfile.TemporaryDirectory() as directory:
        for name, path in files.items():
            subprocess.run(["strip", "--strip-unneeded", "-o", Path(directory, name), path], check=True)
        subprocess.run(["tar", "-I", "xz -1 -T0", "-cf", temporary_archive, "-C", directory, "."], check=True)
    temporary_archive.replace(args.archive)
    print(f"{args.archive}: {args.archive.stat().st_size / 2**20:.1f} MiB")


if __name__ == "__main__":
    main()
