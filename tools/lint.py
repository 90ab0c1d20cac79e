"""Checks the format and runs the linters, after a release build with the tests. With --format, reformats instead."""

import argparse
import hashlib
import json
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build/release"
COMMANDS = BUILD / "lint/compile_commands.json"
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


def inputs_by_unit() -> dict[Path, list[Path]]:
    """For each file that the compiler is given, the project's files that went into its object."""
    inputs = {}
    for record in output_of("ninja", "-C", BUILD, "-t", "deps").strip().split("\n\n"):
        # ccache writes them relative to the build folder.
        paths = [Path(os.path.normpath(BUILD / line.strip())) for line in record.splitlines()[1:]]
        if paths:
            inputs[paths[0]] = [path for path in paths if path.is_relative_to(ROOT)]
    return inputs


def parts_of(unit: Path) -> list[Path]:
    """The project's sources in what the compiler is given, which may be a file of CMake's that includes several."""
    if not unit.is_relative_to(BUILD):
        return [unit]
    return [Path(name) for name in re.findall(r'#include "(.+)"', unit.read_text())]


def commands_and_inputs() -> Iterator[tuple[dict[str, str], list[Path]]]:
    """As if each source were compiled alone, which also shows that it includes what it needs."""
    inputs = inputs_by_unit()
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        unit = Path(entry["file"])
        headers = [path for path in inputs[unit] if path.suffix == ".h"]
        for source in parts_of(unit):
            command = entry["command"].replace(str(unit), str(source))
            yield entry | {"file": str(source), "command": command}, [source, *headers]


def tidy(source: Path, settings: str, inputs: list[Path]) -> bool:
    """Runs clang-tidy, unless it has passed the same inputs before."""
    digest = hashlib.sha256(settings.replace(str(ROOT), "").encode())
    own_checks = [folder / ".clang-tidy" for folder in source.parents if folder.parent.is_relative_to(ROOT)]
    for path in inputs + [path for path in own_checks if path.exists()]:
        digest.update(path.read_bytes())
    passed = CACHE / digest.hexdigest()
    if passed.exists():
        return True
    command = [*CLANG_TIDY, "-p", str(COMMANDS.parent), str(source)]
    process = subprocess.run(command, capture_output=True, text=True, check=False)
    if process.returncode != 0:
        print(process.stdout or process.stderr, flush=True)
        return False
    passed.touch()
    return True


def tidy_all() -> bool:
    CACHE.mkdir(parents=True, exist_ok=True)
    settings = output_of(*CLANG_TIDY, "--version") + (ROOT / ".clang-tidy").read_text()
    sources = list(commands_and_inputs())
    COMMANDS.parent.mkdir(exist_ok=True)
    COMMANDS.write_text(json.dumps([entry for entry, _ in sources]))
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = [
            pool.submit(tidy, Path(entry["file"]), settings + entry["command"], inputs) for entry, inputs in sources
        ]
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
