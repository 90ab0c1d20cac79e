"""Checks the format and runs the linters, after a release build with the tests. With --format, reformats instead."""

import argparse
import hashlib
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build/release"
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "fulltilt-lint"
CLANG_FORMAT = "clang-format-19"
# Compiler warnings are left to the build, whose flags and standard library are GCC's.
# From version 22, clang-tidy does not look through system headers, which took three quarters of its time.
CLANG_TIDY = ["clang-tidy-22", "--quiet", "--extra-arg=-w"]
RUFF = [sys.executable, "-m", "ruff"]


def output_of(*command: str | Path) -> str:
    return subprocess.check_output(command, cwd=ROOT, text=True)


def succeeds(*command: str | Path) -> bool:
    return subprocess.run(command, cwd=ROOT, check=False).returncode == 0


def cpp_files() -> list[str]:
    names = output_of("git", "ls-files", "--cached", "--others", "--exclude-standard", "*.cpp", "*.h").splitlines()
    return [name for name in names if (ROOT / name).exists()]


def inputs_by_source() -> dict[Path, list[Path]]:
    """For each file that is compiled, which may unite a folder's, the project's files that went into its object."""
    inputs = {}
    for record in output_of("ninja", "-C", BUILD, "-t", "deps").strip().split("\n\n"):
        # ccache writes them relative to the build folder.
        paths = [Path(os.path.normpath(BUILD / line.strip())) for line in record.splitlines()[1:]]
        if paths:
            inputs[paths[0]] = [path for path in paths if path.is_relative_to(ROOT)]
    return inputs


def tidy(source: Path, settings: str, inputs: list[Path]) -> bool:
    """Runs clang-tidy, unless it has passed the same inputs before."""
    # clang-tidy would not find the tests' own checks from a file in the build folder.
    is_test = source.is_relative_to(ROOT / "tests") or source.is_relative_to(BUILD / "tests")
    checks = ROOT / "tests/.clang-tidy" if is_test else ROOT / ".clang-tidy"
    digest = hashlib.sha256(settings.replace(str(ROOT), "").encode())
    for path in [checks, *inputs]:
        digest.update(path.read_bytes().replace(bytes(ROOT), b""))
    passed = CACHE / digest.hexdigest()
    if passed.exists():
        return True
    command = [*CLANG_TIDY, f"--config-file={checks}", "-p", str(BUILD), str(source)]
    process = subprocess.run(command, capture_output=True, text=True, check=False)
    if process.returncode != 0:
        print(process.stdout or process.stderr, flush=True)
        return False
    passed.touch()
    return True


def tidy_all() -> bool:
    CACHE.mkdir(parents=True, exist_ok=True)
    settings = output_of(*CLANG_TIDY, "--version") + (ROOT / ".clang-tidy").read_text()
    inputs = inputs_by_source()
    entries = json.loads((BUILD / "compile_commands.json").read_text())
    commands = {Path(entry["file"]): entry["command"] for entry in entries}
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = [pool.submit(tidy, path, settings + command, inputs[path]) for path, command in commands.items()]
    return all(result.result() for result in results)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--format", action="store_true")
    if parser.parse_args().format:
        results = [succeeds(CLANG_FORMAT, "-i", *cpp_files()), succeeds(*RUFF, "format", "--quiet")]
    else:
        results = [
            succeeds(CLANG_FORMAT, "--dry-run", "--Werror", *cpp_files()),
            succeeds(*RUFF, "format", "--check"),
            succeeds(*RUFF, "check"),
            succeeds(sys.executable, "-m", "mypy"),
            tidy_all(),
        ]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
