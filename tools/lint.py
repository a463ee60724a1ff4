"""Runs the formatters and linters. `./dev lint` installs them and calls this."""

import argparse
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
NEVER_EDITED = (
    "tests/api/check.hpp",
    "tests/api/core.cpp",
    "tests/api/transforms.cpp",
    "tests/api/compile.cpp",
    "tests/api/modern.cpp",
)


def llvm(tool: str) -> str:
    """Debian names LLVM's tools by version, and conda-forge does not."""
    return shutil.which(f"{tool}-22") or tool


def run(command: list[str], files: list[str]) -> bool:
    """Runs a tool on the files, if there are any, and shows its output only if it fails."""
    if not files:
        return True
    done = subprocess.run(
        command + files, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False
    )
    if done.returncode != 0:
        print(f"{done.stdout}{Path(command[0]).name} failed", flush=True)
    return done.returncode == 0


def project_files() -> list[str]:
    command = ["git", "ls-files", "--cached", "--others", "--exclude-standard"]
    listed = subprocess.check_output(command, cwd=ROOT, text=True).splitlines()
    return [name for name in listed if (ROOT / name).is_file()]


def is_shell(name: str) -> bool:
    with (ROOT / name).open("rb") as file:
        return file.readline(80).startswith(b"#!/usr/bin/env bash")


def get_unit_path(entry: dict[str, str]) -> Path:
    return Path(entry["directory"], entry["file"]).resolve()


def list_sources(entry: dict[str, str]) -> list[str]:
    """The project's names for the sources of a translation unit, of which a unity build has several."""
    unit = get_unit_path(entry)
    paths = re.findall(r"#include ?<(.*)>", unit.read_text()) if "-unity" in unit.name else [unit]
    return [os.path.relpath(Path(entry["directory"], path).resolve(), ROOT) for path in paths]


def hash_translation_unit(entry: dict[str, str], salt: bytes) -> str:
    """Hashes a source's preprocessed text, with its comments and the flags that compile it."""
    command = re.sub(r" -MD| -(MQ|MF|o) \S+", "", entry["command"]).removeprefix("/usr/bin/ccache")
    text = subprocess.run(
        f"{command} -E -C", shell=True, cwd=entry["directory"], capture_output=True, check=True
    )
    return hashlib.sha256((salt + command.encode() + text.stdout).replace(bytes(ROOT), b"")).hexdigest()


def clang_tidy(build: Path, files: list[str]) -> bool:
    """Checks each source once, though a vector source is compiled for several instruction sets.

    A source that passed before is skipped if it, its headers and the checks are unchanged.
    """
    entries = json.loads((build / "compile_commands.json").read_text())
    by_name = {name: entry for entry in entries for name in list_sources(entry)}
    by_unit = {get_unit_path(by_name[name]): by_name[name] for name in files if name in by_name}
    for entry in by_unit.values():  # The precompiled header is another compiler's.
        entry["command"] = re.sub(r"-include(-pch)? \S*(standard|vector)\.hpp\S*", "", entry["command"])
    cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "xgrad-clang-tidy")
    cache.mkdir(parents=True, exist_ok=True)
    version = subprocess.check_output([llvm("clang-tidy"), "--version"])
    # Clang would otherwise take the system's standard library, which may be older than the compiler's.
    compiler = json.loads((build / "meson-info/intro-compilers.json").read_text())["host"]["cpp"]["exelist"]
    libgcc = Path(subprocess.check_output([*compiler, "-print-libgcc-file-name"], text=True).strip())
    options = [
        "--quiet",
        "--config-file=.clang-tidy",
        f"--extra-arg=--gcc-install-dir={libgcc.parent.resolve()}",
    ]
    salt = version + " ".join(options).encode() + (ROOT / ".clang-tidy").read_bytes()

    def check_unit(unit: Path) -> bool:
        marker = cache / hash_translation_unit(by_unit[unit], salt)
        command = [llvm("clang-tidy"), *options, "-p", database]
        if not marker.exists() and run(command, [str(unit)]):
            marker.touch()
        return marker.exists()

    with tempfile.TemporaryDirectory() as database, ThreadPoolExecutor(os.cpu_count()) as pool:
        Path(database, "compile_commands.json").write_text(json.dumps(list(by_unit.values())))
        results = list(pool.map(check_unit, by_unit))
    return all(results)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev lint", description="Checks format and style.")
    parser.add_argument("files", nargs="*", type=Path, help="files or folders; by default, all")
    parser.add_argument("--build", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--fix", action="store_true", help="rewrite the format, and skip clang-tidy")
    args = parser.parse_args()

    chosen = [path.resolve() for path in args.files] or [ROOT]
    files = [
        f for f in project_files() if f not in NEVER_EDITED and any(map((ROOT / f).is_relative_to, chosen))
    ]
    if not files:
        parser.error("none of the project's files is named")
    cpp = [f for f in files if f.endswith((".cpp", ".hpp"))]
    python = [f for f in files if f.endswith(".py")]

    results = [
        run([llvm("clang-format"), *(["-i"] if args.fix else ["--dry-run", "--Werror"])], cpp),
        run(["ruff", "check", *(["--fix"] if args.fix else [])], python),
        run(["ruff", "format", *([] if args.fix else ["--diff"])], python),
        run(["mypy"], [f for f in python if not f.startswith("tests/")]),
        run(["shellcheck"], [f for f in files if is_shell(f)]),
        args.fix or clang_tidy(args.build, cpp),
    ]
    print(f"lint: {len(files)} files,", "clean" if all(results) else "with faults")
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
